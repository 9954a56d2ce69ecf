"""The two ways to hold pairs until they spill. Both give them back sorted, by partition.

That is one sorted run for each partition. They must be read in turn, each to its end.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from podfold.agg.plans import FoldPlan
from podfold.engine import core
from podfold.engine.core import Batch, Column, Indexes
from podfold.engine.partition import Partitioner, hash_partitioner


class PlainBuffer:
    """Appends every pair, and sorts them all."""

    def __init__(self, partitioner: Partitioner) -> None:
        self._partitioner = partitioner
        self._pairs, self._partitions = Batch(), Indexes()

    @property
    def nbytes(self) -> int:
        """What it will take while it is being sorted."""
        return self._pairs.nbytes + len(self._pairs) * core.SORT_BYTES_PER_ROW

    def reserve(self, factor: float) -> None:
        self._pairs.keys.reserve(factor)
        self._pairs.values.reserve(factor)

    def add(self, batch: Batch) -> None:
        self._pairs.extend(batch)
        # This is quicker now than at the spill, since the keys are still in the processor's cache.
        self._partitions.extend(self._partitioner.assign(batch.keys))

    def sorted_runs(self, batch_bytes: int) -> Iterator[Iterator[Batch]]:
        order, ends = core.sort_rows(self._pairs.keys, self._partitions, self._partitioner.count)
        return _cut_by_partition(partial(core.gather, self._pairs, order), ends, batch_bytes)


class GroupingBuffer:
    """Keeps each key once, in a hash table, and sorts only the distinct keys.

    Each value is appended to a log, with the number of its key. With `fold`, a plain number is
    not even logged: it goes straight into its key's running sum, count, minimum or the like.
    """

    def __init__(self, partitioner: Partitioner, fold: FoldPlan | None) -> None:
        self._partitioner = partitioner
        self._table = core.KeyTable()
        self._folds = None if fold is None else core.Folds(fold)
        self._groups, self._values = Indexes(), Column()

    @property
    def nbytes(self) -> int:
        """What it will take while it is being sorted."""
        keys = self._table.nbytes + len(self._table.keys) * core.SORT_BYTES_PER_ROW
        log = self._values.nbytes + self._groups.memory.size
        log += len(self._values) * core.REGROUPING_BYTES_PER_ROW
        return keys + log + (0 if self._folds is None else 2 * self._folds.nbytes)

    @property
    def repeats(self) -> float:
        """Logged values for each key."""
        return len(self._values) / max(1, len(self._table.keys))

    def reserve(self, factor: float) -> None:
        self._values.reserve(factor)

    def add(self, batch: Batch) -> None:
        groups = self._table.assign(batch.keys)
        if self._folds is None:
            self._groups.extend(groups)
            self._values.extend(batch.values)
        else:
            self._folds.add(groups, batch.values, self._groups, self._values)

    def sorted_runs(self, batch_bytes: int) -> Iterator[Iterator[Batch]]:
        if self._folds is not None:
            self._folds.flush(self._groups, self._values)
        keys, partitioner = self._table.keys, self._partitioner
        order, ends = core.sort_rows(keys, partitioner.assign(keys), partitioner.count)
        regrouped = core.Regrouped(keys, self._groups, self._values, order, ends)
        return _cut_by_partition(regrouped.gather, regrouped.ends, batch_bytes)


def sorted_run(batches: Iterable[Batch], batch_bytes: int) -> Iterator[Batch]:
    """Sort pairs that are known to fit in memory."""
    buffer = PlainBuffer(hash_partitioner(1))
    for batch in batches:
        buffer.add(batch)
    return next(buffer.sorted_runs(batch_bytes))


def _cut_by_partition(
    gather: Callable[[int, int, int], Batch], ends: Indexes, batch_bytes: int
) -> Iterator[Iterator[Batch]]:
    def one_partition(start: int, end: int) -> Iterator[Batch]:
        while start < end:
            batch = gather(start, end, batch_bytes)
            start += len(batch)
            yield batch

    return map(one_partition, [0, *ends], ends)
