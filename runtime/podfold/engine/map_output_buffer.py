"""The map side: buffer, sort, combine, spill, and at the end make one file of the spills."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from podfold.engine.buffers import GroupingBuffer, PlainBuffer
from podfold.engine.combine import Combiner, CombiningPoint, Tally
from podfold.engine.consolidate import consolidate
from podfold.engine.core import Batch
from podfold.engine.indexed_file import DiskFile, IndexedFile, IndexedWriter
from podfold.engine.partition import Partitioner
from podfold.engine.workspace import Workspace
from podfold.sealing import Seal

# A buffer of this size gets all its room at once. Each doubling would copy it into new pages.
RESERVE_FROM_BYTES = 2 << 20
MOST_UNMERGED_SPILLS = 4  # Each is one more run for every reducer to merge.


class MapOutputBuffer:
    def __init__(
        self, partitioner: Partitioner, combiner: Combiner | None, workspace: Workspace, seal: Seal
    ) -> None:
        """The spills have the output's `seal` too, since a single one becomes the output."""
        self._seal = seal
        self._partitioner, self._combiner, self._workspace = partitioner, combiner, workspace
        self._point = CombiningPoint("spill", combiner, workspace)
        self._spills: list[DiskFile] = []
        self._buffer = self._new_buffer()
        self._taken = Tally()  # since the last spill

    def add(self, batch: Batch) -> None:
        before, limit = self._buffer.nbytes, self._workspace.spill_bytes
        self._buffer.add(self._taken.add(batch))
        if before < RESERVE_FROM_BYTES <= (size := self._buffer.nbytes):
            self._buffer.reserve(1.125 * limit / size)
        if self._buffer.nbytes >= limit and not (
            self._fold_in_table() and self._buffer.nbytes < limit // 2
        ):
            self._spill()

    def finish(self, path: Path, *, merge_runs: bool = False) -> None:
        """With `merge_runs`, each partition gets one sorted run, however few the spills are."""
        if self._taken.records or not self._spills:
            self._spill()
        if len(self._spills) == 1:
            self._spills[0].path.rename(path)
            return
        workspace = self._workspace
        enough = len(self._spills) >= workspace.combine.min_spills
        point = CombiningPoint("merge", self._combiner if enough else None, workspace)
        files = [
            IndexedFile.on_disk(file, self._seal, self._partitioner.count) for file in self._spills
        ]
        merge_runs = merge_runs or len(files) > MOST_UNMERGED_SPILLS
        with self._writing(path) as writer:
            consolidate(files, writer, point, workspace, merge_runs=merge_runs)
        self._spills.clear()

    def _new_buffer(self) -> PlainBuffer | GroupingBuffer:
        combiner = self._point.combiner
        if combiner is None:
            return PlainBuffer(self._partitioner)
        return GroupingBuffer(self._partitioner, combiner.fold)

    def _sorted_runs(self) -> Iterator[Iterator[Batch]]:
        sorted_runs = self._buffer.sorted_runs(self._workspace.block_bytes)
        if (combiner := self._point.combiner) is None:
            return sorted_runs
        return (combiner.combine(sorted_run, self._workspace) for sorted_run in sorted_runs)

    def _fold_in_table(self) -> bool:
        """Make room by turning an aggregator's logged values into one state for each key."""
        buffer, combiner = self._buffer, self._point.combiner
        if not (isinstance(buffer, GroupingBuffer) and combiner and combiner.in_table):
            return False
        if buffer.repeats < 4:
            return False  # The keys fill the table, not their values.
        sorted_runs, self._buffer = self._sorted_runs(), self._new_buffer()
        for sorted_run in sorted_runs:
            for batch in sorted_run:
                self._buffer.add(batch)
        return True

    def _spill(self) -> None:
        given = Tally()
        self._spills.append(DiskFile(self._workspace.new_path(), temporary=True))
        with self._writing(self._spills[-1].path) as writer:
            for sorted_run in self._sorted_runs():
                writer.write_run(given.counting(sorted_run))
                writer.end_partition()
            writer.finish()
        if self._point.combiner is None:
            self._point.skipped(self._taken.records)
        else:
            self._point.combined(self._taken, given)
        self._workspace.counters["spills"] += bool(self._taken.records)
        self._buffer, self._taken = self._new_buffer(), Tally()

    @contextmanager
    def _writing(self, path: Path) -> Iterator[IndexedWriter]:
        with path.open("wb") as sink:
            writer = IndexedWriter(sink, self._seal, self._workspace.shuffle.compression)
            yield writer
        self._workspace.counters["spilledRecords"] += writer.records
