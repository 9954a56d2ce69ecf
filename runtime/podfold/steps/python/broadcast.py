"""`.join(broadcast=True)`: a mapper that looks each key up in the other side.

Keys meet as bytes, and come back from bytes, so that both happen as they do in a shuffle. Where
the left keys mix kinds of number, their type depends on all tasks' keys, so the tasks run again
once those are known.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from podfold.attempt.context import Attempt
from podfold.dataset.verbs import Broadcast
from podfold.engine import core
from podfold.engine.core import Batch
from podfold.protocol.sightings import KindOfKey
from podfold.protocol.types import KeyNumber, Seen, Site, are_mixed, dump_numbers, load_numbers
from podfold.steps.python.join import kind_of_key
from podfold.steps.python.key_numbers import Restore, numbers_in, restorer
from podfold.steps.python.sides import side_of
from podfold.steps.stored import STORED_BATCH_BYTES


class _RightSide:
    def __init__(self, records: Iterator[Any]) -> None:
        self.kinds: set[str] = set()
        self.lookup = core.Lookup(self._batches(records))
        # The task has mapped nothing yet, so all that were noted are this side's.
        self.numbers = core.take_key_numbers()

    def _batches(self, records: Iterator[Any]) -> Iterator[Batch]:
        while len(batch := core.encode_pairs(records, STORED_BATCH_BYTES)):
            self.kinds.update(filter(None, map(kind_of_key, core.decode_keys(batch.keys))))
            yield batch


def joiner(attempt: Attempt, each: Broadcast) -> Callable[[Iterable[Any]], Iterator[Any]]:
    """Unlike other mappers, it takes all of a chunk's records at once."""
    (step,) = each.sides
    right, seen = side_of(attempt, step, _RightSide), attempt.sightings.seen
    subject = f"the broadcast join with step {step + 1} (call {each.call + 1} in the job)"
    seen.update(KindOfKey(each.call, subject, 1, kind) for kind in right.kinds)
    site, found, may_differ = Site("keys", each.call), set[KeyNumber](), True
    told = load_numbers(agreed := attempt.types.agreed(site))

    @cache
    def restorer_for(numbers: frozenset[KeyNumber]) -> Restore | None:
        found.update(numbers)
        whole = found <= told or not are_mixed(found | told)
        attempt.types.seen[site, b""] = Seen(site, dump_numbers(found), agreed, whole)
        return restorer(right.numbers | told | numbers)

    def meet(given: Any, decoded: Any) -> Restore | None:
        nonlocal may_differ
        if may_differ and (kind := kind_of_key(decoded)):
            seen.add(KindOfKey(each.call, subject, 0, kind))
            may_differ = kind not in right.kinds
        return None if type(given) is str else restorer_for(frozenset(numbers_in(given)))

    def join(pairs: Iterable[Any]) -> Iterator[Any]:
        return right.lookup.join(pairs, each.keeps_unmatched, meet)

    return join
