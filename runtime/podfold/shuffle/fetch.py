"""The reduce side: fetch a partition of every bundle, and merge it into one sorted run.

Small segments gather in memory. When they fill the buffer they are merged, combined and spilled.
Large ones go straight to disk, where nothing is combined any more. So do those with very large
pairs, whose merge needs the memory.
"""

import contextlib
import shutil
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from podfold.engine import indexed_file
from podfold.engine.combine import Combiner, CombiningPoint
from podfold.engine.core import Batch, note_progress
from podfold.engine.indexed_file import COPY_BYTES, DiskFile, IndexedFile, Segment
from podfold.engine.merge import is_bulky, merge, spill_run
from podfold.engine.workspace import Workspace
from podfold.errors import CorruptData, NotFound, StoreUnavailable
from podfold.prefetch import prefetch
from podfold.protocol.products import Bundle
from podfold.protocol.tasks import ReduceTask
from podfold.sealing import Seal
from podfold.shuffle.bundle_list import bundles_of
from podfold.shuffle.read_ahead import ReadAhead
from podfold.spec.urls import SIDECAR, scheme_of
from podfold.store import Store

PARALLEL_FETCHES = 4
# Small segments cost mostly the wait for an answer, and more of them fit in memory at once.
PARALLEL_SMALL_FETCHES = 16


class _FetchedSegment(NamedTuple):
    segment: Segment
    in_memory: bool


def fetch_partition(
    task: ReduceTask,
    store: Store,
    combiner: Combiner | None,
    workspace: Workspace,
    read_ahead: ReadAhead,
) -> tuple[Iterator[Batch], int]:
    """The task's partitions together in key order, and how many records that is."""
    point = CombiningPoint("reduce", combiner, workspace)
    in_memory: list[Segment] = []
    on_disk: list[Segment] = []
    held_bytes = held_records = disk_records = 0
    bundles = bundles_of(task, store)
    read_ahead.begin(task, bundles, workspace.buffer_bytes // 8)
    # Each reducer starts at another bundle, so that they do not all crowd one sidecar.
    first = task.index % max(1, len(bundles))
    bundles = bundles[first:] + bundles[:first]
    largest = max((bundle.segment_bytes(task.partitions) for bundle in bundles), default=0)
    are_small = largest * len(task.span) <= workspace.buffer_bytes // (4 * PARALLEL_SMALL_FETCHES)
    threads = PARALLEL_SMALL_FETCHES if are_small else PARALLEL_FETCHES
    small_bytes = workspace.buffer_bytes // (2 * threads)
    fetch = partial(_fetch, task, store, workspace, read_ahead, small_bytes)
    for segment, small in prefetch(fetch, bundles, threads=threads, ahead=threads):
        workspace.counters["reduceShuffleBytes"] += segment.size
        note_progress(1)
        if not small:
            on_disk += segment.sorted_runs()
            disk_records += segment.records
            continue
        in_memory += segment.sorted_runs()
        held_bytes += segment.size
        held_records += segment.records
        if held_bytes >= workspace.spill_bytes or len(in_memory) > workspace.shuffle.merge_factor:
            on_disk.append(spill_run(point.apply(merge(in_memory, workspace)), workspace))
            disk_records += on_disk[-1].records
            in_memory, held_bytes, held_records = [], 0, 0
    return merge(in_memory + on_disk, workspace), held_records + disk_records


def _fetch(
    task: ReduceTask,
    store: Store,
    workspace: Workspace,
    read_ahead: ReadAhead,
    small_bytes: int,
    bundle: Bundle,
) -> _FetchedSegment:
    def read(start: int, end: int) -> bytes:
        with blamed_on(bundle):
            return store.read(bundle.url, start, end)

    is_remote = scheme_of(bundle.url).is_remote
    read_index, read_segment = read_ahead.readers(bundle, read) if is_remote else (read, read)
    indexed = IndexedFile(read_index, Seal(bundle.url), bundle.size, task.partitions, bundle.url)
    segment = indexed.joined(task.span)
    if segment.size <= small_bytes and not is_bulky(segment, workspace):
        data = read_segment(segment.start, segment.end) if segment.size else b""
        copy = segment.from_copy(indexed_file.in_memory(data), segment.start)
        return _FetchedSegment(copy, in_memory=True)
    if not is_remote:
        return _FetchedSegment(segment, in_memory=False)  # It is on a disk already.
    file = DiskFile(workspace.new_path(), temporary=True)
    with (
        blamed_on(bundle),
        store.open(bundle.url, segment.start, segment.end) as source,
        file.path.open("wb") as sink,
    ):
        shutil.copyfileobj(source, sink, COPY_BYTES)
    return _FetchedSegment(segment.from_copy(file.read, segment.start), in_memory=False)


@contextlib.contextmanager
def blamed_on(bundle: Bundle) -> Iterator[None]:
    """A store comes back, and is waited for. A sidecar's pod may not."""
    try:
        yield
    except (NotFound, StoreUnavailable) as error:
        if isinstance(error, NotFound) or scheme_of(bundle.url) is SIDECAR:
            raise CorruptData(str(error), bundle.url) from None
        raise
