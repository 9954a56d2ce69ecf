"""Side datasets: an earlier step's whole output, which a task's process decodes once and keeps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import xxhash

from podfold.attempt.context import Attempt
from podfold.engine import core
from podfold.errors import BadYield
from podfold.protocol.pieces import Piece, Sides
from podfold.protocol.shapes import MOST_SIDE_BYTES
from podfold.steps.chunks import Records, objects_of
from podfold.steps.stored import STORED_BATCH_BYTES, read_stored, restored

T = TypeVar("T")


@dataclass
class _Decoded:
    value: Any
    data_bytes: int


# By their form and their pieces, of which no name is used twice. The latest to be used is last.
_decoded: dict[tuple[object, tuple[Piece, ...]], _Decoded] = {}


def side_of(attempt: Attempt, step: int, form: Callable[[Iterator[Any]], T]) -> T:
    """What `form` makes of the step's records."""
    sides: Sides = attempt.task.sides  # type: ignore[union-attr]
    if (side := _decoded.pop(key := (form, tuple(sides[step])), None)) is None:
        _make_room(set(map(tuple, sides.values())))
        side = _Decoded(None, 0)
        side.value = form(
            each for chunk in _read(attempt, key[1], side) for each in objects_of(chunk)
        )
    _decoded[key] = side
    value: T = side.value
    return value


def _read(attempt: Attempt, pieces: tuple[Piece, ...], side: _Decoded) -> Iterator[Records]:
    for piece in pieces:
        for batch in read_stored(attempt.blob(piece), piece):
            side.data_bytes += batch.data_bytes
            core.note_progress(1)
            yield restored(batch)[0]


def _make_room(needed: set[tuple[Piece, ...]]) -> None:
    """Those of other steps stay only while they are small, for the next round of a loop."""
    others = [key for key in _decoded if key[1] not in needed]
    while sum(_decoded[key].data_bytes for key in others) > MOST_SIDE_BYTES // 8:
        del _decoded[others.pop(0)]


class SideList:
    """The list that all of a process's mappers share.

    If one changed it, the result would depend on which tasks the process had run before. No wrapper
    could guard objects of every class, so it is compared after each task instead.
    """

    def __init__(self, records: Iterator[Any]) -> None:
        self._records = list(records)
        self._digest = self._take_digest()
        self._lent_to: Attempt | None = None

    def lend(self, attempt: Attempt) -> list[Any]:
        self._lent_to = attempt
        return self._records

    def is_lent_to_another(self, attempt: Attempt) -> bool:
        return self._lent_to is not None and self._lent_to is not attempt

    def take_back(self, borrower: str) -> None:
        if self._take_digest() != self._digest:
            raise BadYield(
                f"{borrower} was changed, but all records that a process maps share it; have the "
                "mappers copy what they change, as with sorted(records) or dict(record)"
            )
        self._lent_to = None

    def _take_digest(self) -> bytes:
        digest, unread = xxhash.xxh3_128(), iter(self._records)
        while len(batch := core.encode_any(unread, STORED_BATCH_BYTES)):
            digest.update(b"".join(batch.values))
            core.note_progress(1)
        return digest.digest()


def side_list(attempt: Attempt, step: int) -> SideList:
    """One that an attempt never gave back, as it failed or was cut short, is decoded again."""
    for key, side in list(_decoded.items()):
        if key[0] is SideList and side.value.is_lent_to_another(attempt):
            del _decoded[key]
    return side_of(attempt, step, SideList)
