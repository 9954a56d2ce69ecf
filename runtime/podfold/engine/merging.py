"""Making one sorted run of many, reading at most `mergeFactor` of them at a time."""

import heapq
from collections.abc import Iterable, Iterator, Sequence

from podfold.engine.core import Batch, Merged
from podfold.engine.runs import DiskFile, IndexedFile, IndexedWriter, Segment
from podfold.engine.workspace import Workspace


def pass_widths(runs: int, factor: int) -> list[int]:
    """How many runs each merge takes, until one last merge can take the rest.

    Only the first is narrow. It gets the smallest runs, so the least data is written twice.
    """
    full, rest = divmod(max(0, runs - factor), factor - 1)
    return [rest + 1] * bool(rest) + [factor] * full


def merge(runs: Sequence[Segment], workspace: Workspace) -> Iterator[Batch]:
    waiting = [(run.size, number, run) for number, run in enumerate(runs)]
    heapq.heapify(waiting)
    widths = pass_widths(len(runs), workspace.shuffle.merge_factor)
    for number, width in enumerate(widths, len(runs)):
        smallest = [heapq.heappop(waiting)[2] for _ in range(width)]
        merged = spill_run(merge(smallest, workspace), workspace)
        heapq.heappush(waiting, (merged.size, number, merged))
    sources = [run.batches() for _, _, run in waiting]
    return sources[0] if len(sources) == 1 else Merged(sources, workspace.block_bytes)


def spill_run(batches: Iterable[Batch], workspace: Workspace) -> Segment:
    file = DiskFile(workspace.new_path(), temporary=True)
    with file.path.open("wb") as sink:
        writer = IndexedWriter(sink, workspace.shuffle.compression)
        writer.write_run(batches)
    workspace.counters["spilledRecords"] += writer.records
    return Segment(file.read, 0, writer.size, writer.records)


def segments_by_partition(files: Sequence[IndexedFile]) -> Iterator[list[Segment]]:
    for partition in range(files[0].partitions):
        yield [segment for file in files if (segment := file.segment(partition)).size]
