"""Making one sorted run of many, within a bound on memory.

A merge holds one batch of each run that it reads, and it reads at most `mergeFactor` runs. That
bounds its memory unless a run is bulky: it has a pair that is larger than a batch should be. Bulky
runs are first merged with each other, a few at a time, until one batch of each fits in memory.
"""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence

from podfold.engine.core import Batch, Merged
from podfold.engine.indexed_file import DiskFile, IndexedWriter, Segment
from podfold.engine.workspace import Workspace
from podfold.sealing import Seal


def pass_widths(sorted_runs: int, factor: int) -> list[int]:
    """How many runs each merge takes, until one last merge can take the rest.

    Only the first is narrow. It gets the smallest runs, so the least data is written twice.
    """
    full, rest = divmod(max(0, sorted_runs - factor), factor - 1)
    return [rest + 1] * bool(rest) + [factor] * full


def bulky_width(batch_bytes: Sequence[int], room_bytes: int, factor: int) -> int:
    """How many bulky runs to merge next, from the first on, given each one's largest batch.

    It is 0 once they all fit in the room together. A merge takes two runs even if they do not fit.
    """
    if len(batch_bytes) <= 2 or sum(batch_bytes) <= room_bytes:
        return 0
    fitting = sum(total <= room_bytes for total in itertools.accumulate(batch_bytes[:factor]))
    return max(2, fitting)


def is_bulky(sorted_run: Segment, workspace: Workspace) -> bool:
    # A batch ends with the pair that fills it, so an ordinary one is a little over `block_bytes`.
    return sorted_run.largest_batch_bytes > 2 * workspace.block_bytes


def merge(sorted_runs: Sequence[Segment], workspace: Workspace) -> Iterator[Batch]:
    bulky = [each for each in sorted_runs if is_bulky(each, workspace)]
    # The other half of the buffer is for the copies that are made to decompress and to write.
    room_bytes, factor = workspace.buffer_bytes // 2, workspace.shuffle.merge_factor
    while width := bulky_width(
        [sorted_run.largest_batch_bytes for sorted_run in bulky], room_bytes, factor
    ):
        bulky.append(spill_run(_merge_in_passes(bulky[:width], workspace), workspace))
        del bulky[:width]
    ordinary = [each for each in sorted_runs if not is_bulky(each, workspace)]
    return _merge_in_passes(ordinary + bulky, workspace)


def _merge_in_passes(sorted_runs: Sequence[Segment], workspace: Workspace) -> Iterator[Batch]:
    waiting = [
        (sorted_run.size, number, sorted_run) for number, sorted_run in enumerate(sorted_runs)
    ]
    heapq.heapify(waiting)
    widths = pass_widths(len(sorted_runs), workspace.shuffle.merge_factor)
    for number, width in enumerate(widths, len(sorted_runs)):
        smallest = [heapq.heappop(waiting)[2] for _ in range(width)]
        merged = spill_run(_merge_in_passes(smallest, workspace), workspace)
        heapq.heappush(waiting, (merged.size, number, merged))
    sources = [sorted_run.batches() for _, _, sorted_run in waiting]
    return sources[0] if len(sources) == 1 else Merged(sources, workspace.block_bytes)


def spill_run(batches: Iterable[Batch], workspace: Workspace) -> Segment:
    file = DiskFile(workspace.new_path(), temporary=True)
    seal = Seal(str(file.path))
    with file.path.open("wb") as sink:
        writer = IndexedWriter(sink, seal, workspace.shuffle.compression)
        writer.write_run(batches)
    workspace.counters["spilledRecords"] += writer.records
    largest = writer.largest_batch_bytes
    return Segment(file.read, seal, 0, writer.size, writer.records, largest_batch_bytes=largest)
