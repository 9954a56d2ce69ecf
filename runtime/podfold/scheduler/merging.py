"""Rounds of merge tasks between a step's maps and its reducers.

Whoever plans the stage decides what each round merges. A bundle that a merge has read is not read
again, so a round that takes a range of a bundle's partitions must take all of its other ranges too.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from podfold.protocol.products import Bundle
from podfold.protocol.tasks import MergeTask
from podfold.scheduler.accepted import Accepted


@dataclass(frozen=True)
class Mergeable:
    """An accepted bundle that no merge has read."""

    bundle: Bundle
    first_map: int  # the lowest index of the map tasks whose output it holds
    maps: int  # how many those are
    counters: Mapping[str, int]  # of the work that made it


# Given the bundles in the order of their first maps. A successor must get the same tasks from it.
MergeRound = Callable[[Sequence[Mergeable]], Sequence[MergeTask]]


def unmerged(accepted: Sequence[Accepted]) -> list[Mergeable]:
    """The bundles that hold each pair of a step once. A merge must come after what it has read."""
    found: dict[str, Mergeable] = {}
    for work in accepted:
        if isinstance(bundle := work.product, Bundle):
            sources = [found[url] for url in work.merged]
            first = min((each.first_map for each in sources), default=work.indices[0])
            maps = sum(each.maps for each in sources) or len(work.indices)
            found[bundle.url] = Mergeable(bundle, first, maps, work.counters)
    read = {url for work in accepted for url in work.merged}
    left = (each for url, each in found.items() if url not in read)
    return sorted(left, key=lambda each: each.first_map)
