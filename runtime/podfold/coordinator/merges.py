"""Which bundles are merged before the reducers start.

Every reducer makes two requests of every bundle, however little it finds there. A job that combines
well makes many small bundles, and its reducers would do little but wait. A merge task also makes
two requests of a bundle, but gets many partitions with them.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from podfold.protocol.products import Bundle
from podfold.protocol.tasks import MergeTask
from podfold.scheduler import SMALL_SEGMENT_BYTES, Mergeable

# Below this many requests, reading the bundles directly is quicker than merging them first.
MANY_READS = 20_000
LEAST_BUNDLES = 8
MOST_BUNDLES = 64  # in one merge
# A task keeps what it has fetched on its disk, and an entry for each segment in memory. A group of
# bundles that has more than this is shared among tasks, by ranges of partitions.
TASK_BYTES = 256 << 20
TASK_SEGMENTS = 1 << 17


def count_rounds(maps: int, partitions: int) -> int:
    """As many as it would take if each map became a small bundle. A round may have no tasks."""
    rounds, bundles = 0, maps
    while bundles >= LEAST_BUNDLES and 2 * bundles * partitions >= MANY_READS:
        rounds, bundles = rounds + 1, math.ceil(bundles / MOST_BUNDLES)
    return rounds


def choose_merges(step: int, partitions: int, bundles: Sequence[Mergeable]) -> list[MergeTask]:
    """One round. Only bundles that hold the same partitions are merged with each other."""
    small: defaultdict[range, list[Bundle]] = defaultdict(list)
    for bundle in (each.bundle for each in bundles):
        if bundle.segment_bytes(partitions) < SMALL_SEGMENT_BYTES:
            small[range(*bundle.only or (0, partitions))].append(bundle)
    peers = {span: found for span, found in small.items() if len(found) >= LEAST_BUNDLES}
    if sum(2 * len(span) * len(found) for span, found in peers.items()) < MANY_READS:
        return []
    return [
        MergeTask(step, partitions, group, None if only == (0, partitions) else only)
        for span, found in peers.items()
        for group, only in _shares(found, span)
    ]


def _shares(bundles: list[Bundle], span: range) -> Iterator[tuple[list[Bundle], tuple[int, int]]]:
    """All groups are cut at the same partitions, so that the next round can merge their results."""
    count = math.ceil(len(bundles) / MOST_BUNDLES)
    groups = [bundles[first::count] for first in range(count)]
    most_bytes = max(sum(bundle.size for bundle in group) for group in groups)
    load = max(most_bytes / TASK_BYTES, len(groups[0]) * len(span) / TASK_SEGMENTS)
    ranges = min(math.ceil(load), len(span))
    cuts = [span.start + len(span) * n // ranges for n in range(ranges + 1)]
    return itertools.product(groups, itertools.pairwise(cuts))
