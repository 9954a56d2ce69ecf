"""What tasks report of the types that they inferred, and what they are told of other tasks'.

Schemas are in Arrow's serialized form. `coordinator/types.py` explains how tasks come to agree.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

import msgspec

from podfold.protocol.run import Message

# A place in a shuffle's keys, a kind of number that was there, and a decimal's scale.
KeyNumber = tuple[int, Literal["int", "float", "whole float", "decimal"], int]
# What a site gets. Batches have types of their own, and the columns of the rest are inferred.
# A broadcast join gets "keys", whose type is not a schema but a list of `KeyNumber`s in JSON.
Shape = Literal["lines", "pairs", "rows", "batches", "table", "keys"]


class Site(Message, frozen=True, order=True):
    """A place where records become columns: a call of `.map_batches`, or an output table."""

    shape: Shape
    call: int = 0  # Its number in the job's graph, which is greater than those before it.
    table: str = ""


class Seen(Message, frozen=True):
    """One attempt's columns at one site."""

    site: Site
    found: bytes  # what its own records need
    wider: bytes | None = None  # what it made of them, if that is more
    whole: bool = True  # If not, it stopped calling or writing there, and must run again.

    @property
    def used(self) -> bytes:
        return self.wider or self.found


class FoundTypes(Message, frozen=True):
    seen: frozenset[Seen] = frozenset()
    read: frozenset[bytes] = frozenset()  # the input's columns that have a float32 or a map
    keys: frozenset[KeyNumber] = frozenset()

    @property
    def is_provisional(self) -> bool:
        """Whether it is plain, without a look into the schemas, that some task must run again."""
        inferred = {(s.site, s.used) for s in self.seen if s.site.shape not in ("batches", "keys")}
        return len(dict(inferred)) < len(inferred) or not all(each.whole for each in self.seen)


class KnownTypes(Message, frozen=True):
    agreed: tuple[tuple[Site, bytes], ...] = ()
    read: frozenset[bytes] = frozenset()  # as earlier tasks found them
    keys: frozenset[KeyNumber] = frozenset()  # for a reducer, as the step's map tasks found them


def dump_numbers(numbers: Iterable[KeyNumber]) -> bytes:
    return msgspec.json.encode(sorted(numbers))


def load_numbers(data: bytes | None) -> frozenset[KeyNumber]:
    return msgspec.json.decode(data or b"[]", type=frozenset[KeyNumber])


def are_mixed(numbers: Iterable[KeyNumber]) -> bool:
    """Whether some place has several kinds or scales, so that one key cannot tell its own type."""
    places = [place for place, kind, _ in numbers if kind != "whole float"]
    return len(set(places)) < len(places)


def found_by_all(found: Iterable[FoundTypes]) -> FoundTypes:
    return _union(frozenset(found))


@lru_cache  # Most tasks find the same, and the coordinator then holds it once.
def _union(distinct: frozenset[FoundTypes]) -> FoundTypes:
    return FoundTypes(
        frozenset(seen for each in distinct for seen in each.seen),
        frozenset(schema for each in distinct for schema in each.read),
        frozenset(number for each in distinct for number in each.keys),
    )
