"""One indexed file out of several: a map task's spills, or a pod's map outputs."""

from collections.abc import Sequence

from podfold.engine.combine import CombiningPoint
from podfold.engine.indexed_file import IndexedFile, IndexedWriter
from podfold.engine.merge import merge
from podfold.engine.workspace import Workspace


def consolidate(
    files: Sequence[IndexedFile],
    writer: IndexedWriter,
    point: CombiningPoint,
    workspace: Workspace,
    *,
    merge_runs: bool,
) -> None:
    """Runs are merged only where combining repays it, or with `merge_runs`.

    Otherwise their blocks are copied as they are, still compressed. The reducer merges anyway.
    """
    for partition in range(files[0].partitions):
        segments = [segment for file in files if (segment := file.segment(partition)).size]
        records, before = sum(segment.records for segment in segments), writer.records
        may_merge = merge_runs or point.repays_merging
        runs = [run for segment in segments for run in segment.sorted_runs()] if may_merge else []
        if point.repays_merging or len(runs) > 1:
            writer.write_run(point.apply(merge(runs, workspace)))
            point.merged(records, writer.records - before)
        else:
            for segment in segments:
                writer.copy(segment)
            point.copied(records)
        writer.end_partition()
    writer.finish()
