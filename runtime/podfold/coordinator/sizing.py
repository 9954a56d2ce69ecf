"""How large the splits are, how many partitions there are, and which splits a sort samples.

These depend on the data alone wherever they shape the output, so that a laptop and a cluster write
the same files. Only expensive code changes that: `scheduler.recutting` then divides its tasks.
"""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Sequence

from podfold.protocol.pieces import Split
from podfold.protocol.shapes import FileSplits, StepShape
from podfold.spec import JobSpec

MIB = 1 << 20
MAX_DEFAULT_PARTITIONS = 2000
SAMPLED_SPLITS = 32


def split_bytes(spec: JobSpec, shape: StepShape, total_bytes: int) -> int:
    # A map-only step's splits are its parts, and a sort's decide its sample.
    shapes_output = shape.ranged or not shape.shuffles
    splits = 8 if shapes_output else 2 * spec.mapper.replicas * spec.mapper.slots
    size, wanted = max(math.ceil(total_bytes / splits), 4 * MIB), shape.file_splits or FileSplits()
    if wanted.maps:
        size = total_bytes // wanted.maps
    return max(min(size, 128 * MIB), wanted.least_bytes, 1)


def partitions(spec: JobSpec, shape: StepShape, total_bytes: int) -> int:
    if not shape.shuffles:
        return 0
    if chosen := shape.partitions or spec.shuffle.partitions:
        return chosen
    least = 2 if total_bytes >= 16 * MIB else 1
    for_speed = min(math.ceil(total_bytes / (64 * MIB)), 16)
    for_size = math.ceil(total_bytes / (256 * MIB))
    return min(max(least, for_speed, for_size), MAX_DEFAULT_PARTITIONS)


def sample_counts(splits: Sequence[Split], partition_count: int) -> dict[int, int]:
    """How many keys to draw from which splits, so that every byte is equally likely."""
    keys = max(100 * partition_count, 10_000)
    sizes = [max(1, split.size) for split in splits]
    total = sum(sizes)
    if len(splits) <= SAMPLED_SPLITS:
        return {index: math.ceil(keys * size / total) for index, size in enumerate(sizes)}
    ends = list(itertools.accumulate(sizes))
    points = ((n + 0.5) * total / SAMPLED_SPLITS for n in range(SAMPLED_SPLITS))
    hits = Counter(bisect.bisect(ends, point) for point in points)
    return {index: math.ceil(keys * count / SAMPLED_SPLITS) for index, count in hits.items()}
