"""The records of a task that has only a share of what it reads, and how a task counts its own."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, chain, compress, islice, pairwise
from typing import TypeVar

from podfold.attempt.context import Attempt
from podfold.attempt.pace import Work
from podfold.engine import core
from podfold.engine.core import Batch, Column
from podfold.formats import Chunk
from podfold.protocol.pieces import Share, Split
from podfold.steps.chunks import Table
from podfold.steps.stored import restored, rows_in, storable

# A split with more is divided between them, which needs no count and reads nothing twice.
MANY_PIECES = 32

T = TypeVar("T")


def work_of(attempt: Attempt, split: Split, sizes: Callable[[], Iterable[int]]) -> Work:
    """`sizes` reads the split once more, and gives the length of each chunk."""
    if share := split.share:
        return Work(lambda: share.stop - share.first)
    if len(split.pieces) <= MANY_PIECES:
        return Work(attempt.pace.counter(sizes))

    def estimate() -> int | None:
        return round(attempt.pace.reached / attempt.fraction) if attempt.fraction else None

    return Work(estimate, between_pieces=True)


def own_chunks(chunks: Iterable[Chunk], share: Share | None) -> Iterable[Chunk]:
    def cut(chunk: Chunk, start: int, stop: int) -> Chunk:
        records = chunk.records[start:stop]
        return replace(chunk, records=records, place=lambda row: chunk.place(start + row))

    return _own(chunks, share, lambda chunk: len(chunk.records), cut) if share else chunks


def own_batches(stored: Iterable[Batch], share: Share | None) -> Iterable[Batch]:
    def cut(batch: Batch, start: int, stop: int) -> Batch:
        if isinstance(chunk := restored(batch)[0], Table):
            return next(storable(Table(chunk.batch[start:stop])))
        return Batch(*(Column(islice(each, start, stop)) for each in (batch.keys, batch.values)))

    return _own(stored, share, rows_in, cut) if share else stored


def _own(
    chunks: Iterable[T], share: Share, size: Callable[[T], int], cut: Callable[[T, int, int], T]
) -> Iterator[T]:
    passed = 0
    for chunk in chunks:
        length = size(chunk)
        start = max(0, share.first - passed)
        stop = length if share.is_last else min(length, share.stop - passed)
        if start < stop:
            yield chunk if stop - start == length else cut(chunk, start, stop)
        passed += length
        if passed >= share.stop and not share.is_last:
            return


def own_groups(
    sorted_run: Iterable[Batch], share: Share, keys_of: Callable[[Batch], Column]
) -> Iterator[Batch]:
    """The pairs of a share of the keys. A key's pairs may lie in several batches."""
    begun, previous = 0, None
    for batch in filter(len, sorted_run):
        keys = keys_of(batch)
        end = begun + core.count_new_keys(keys, previous)
        if end > share.first:
            changes = (a != b for a, b in pairwise(chain([previous], keys)))
            numbers = islice(accumulate(changes, initial=begun - 1), 1, None)
            if any(own := list(map(share.holds, numbers))):
                yield Batch(*(Column(compress(each, own)) for each in (batch.keys, batch.values)))
        if end > share.stop and not share.is_last:
            return
        begun, previous = end, keys[len(keys) - 1]
