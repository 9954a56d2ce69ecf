"""One bundle out of several, each of which is fetched with two requests."""

import shutil
from functools import partial

from podfold.engine.combine import Combiner, CombiningPoint
from podfold.engine.core import note_progress
from podfold.engine.indexed_file import (
    COPY_BYTES,
    DiskFile,
    IndexedFile,
    IndexedWriter,
    ReadRange,
    Segment,
    Sink,
    in_memory,
)
from podfold.engine.merge import merge
from podfold.engine.workspace import Workspace
from podfold.prefetch import prefetch
from podfold.protocol.products import Bundle
from podfold.protocol.tasks import MergeTask
from podfold.sealing import Seal
from podfold.shuffle.fetch import PARALLEL_SMALL_FETCHES, blamed_on
from podfold.store import Store


def merge_bundles(
    task: MergeTask,
    store: Store,
    sink: Sink,
    seal: Seal,
    combiner: Combiner | None,
    workspace: Workspace,
) -> None:
    wanted = range(*task.only or (0, task.partitions))
    fetch = partial(_fetch, task, wanted, store, workspace)
    threads = PARALLEL_SMALL_FETCHES
    fetched = list(prefetch(fetch, task.bundles, threads=threads, ahead=threads))
    point = CombiningPoint("node", combiner if workspace.combine.per_node else None, workspace)
    writer = IndexedWriter(sink, seal, workspace.shuffle.compression)
    for partition in range(task.partitions):
        segments = [each[partition] for each in fetched if partition in each]
        if runs := [run for segment in segments for run in segment.sorted_runs()]:
            writer.write_run(point.apply(merge(runs, workspace)))
        writer.end_partition()
    writer.finish()


def _fetch(
    task: MergeTask, wanted: range, store: Store, workspace: Workspace, bundle: Bundle
) -> dict[int, Segment]:
    """A bundle's segments by partition, in memory or on this pod's disk."""
    with blamed_on(bundle):
        read = partial(store.read, bundle.url)
        indexed = IndexedFile(read, Seal(bundle.url), bundle.size, task.partitions, bundle.url)
        segments = indexed.segments(wanted)
        start, end = segments[0].start, segments[-1].end
        if start == end:
            return {}
        copy: ReadRange
        if end - start <= workspace.buffer_bytes // (2 * len(task.bundles)):
            copy = in_memory(read(start, end))
        else:
            file = DiskFile(workspace.new_path(), temporary=True)
            with store.open(bundle.url, start, end) as source, file.path.open("wb") as to:
                shutil.copyfileobj(source, to, COPY_BYTES)
            copy = file.read
    note_progress(1)
    return {
        partition: each.from_copy(copy, start)
        for partition, each in zip(wanted, segments, strict=True)
    }
