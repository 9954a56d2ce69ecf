"""Values that can be read more than once, however many there are."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from itertools import chain, count, takewhile
from typing import Generic, TypeVar

from podfold import counters
from podfold.engine import core
from podfold.engine.core import Batch
from podfold.engine.indexed_file import IndexedWriter, Segment
from podfold.sealing import Seal

T = TypeVar("T")

BATCH_BYTES = 256 << 10


class Spool:
    """Batches in a nameless file."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        file = tempfile.TemporaryFile(dir=counters.current.folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        seal = Seal("spool")
        writer = IndexedWriter(file, seal, "lz4")
        for batch in batches:
            writer.write_run([batch])
        file.flush()
        self._segment = Segment(
            lambda start, end: os.pread(file.fileno(), end - start, start),
            seal,
            start=0,
            end=writer.size,
            records=writer.records,
        )

    def __len__(self) -> int:
        return self._segment.records

    def __iter__(self) -> Iterator[Batch]:
        yield from self._segment.batches()  # As a generator, it keeps the file open.


class HeldBatches:
    """Batches stay in memory until they take `most_bytes`, and any more go to a `Spool`."""

    _rest: Spool | tuple[()] = ()

    def __init__(self, batches: Iterator[Batch], most_bytes: int) -> None:
        self._first: list[Batch] = []
        for batch in batches:
            self._first.append(batch)
            if (most_bytes := most_bytes - batch.nbytes) <= 0:
                self._rest = Spool(batches)
                break

    def __iter__(self) -> Iterator[Batch]:
        return chain(self._first, self._rest)


class Kept(Generic[T]):
    """The first batch stays in memory, and any more go to a `Spool`."""

    _rest: Spool | tuple[()] = ()

    def __init__(self, values: Iterable[T]) -> None:
        remaining = iter(values)
        self._first = core.encode_any(remaining, BATCH_BYTES)
        if self._first.nbytes >= BATCH_BYTES:
            batches = (core.encode_any(remaining, BATCH_BYTES) for _ in count())
            self._rest = Spool(takewhile(len, batches))

    def __len__(self) -> int:
        return len(self._first) + len(self._rest)

    def __iter__(self) -> Iterator[T]:
        for batch in chain([self._first], self._rest):
            core.note_progress(1)
            yield from core.decode_values(batch.values)


def keep(values: Iterable[T]) -> Kept[T]:
    """Hold a reducer's values, on disk if they are many, for any number of passes and `len`."""
    return Kept(values)
