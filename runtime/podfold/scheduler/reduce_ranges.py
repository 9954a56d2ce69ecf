"""Which partitions each reduce task takes, where a step writes a table and nobody chose a number.

Partitions are fixed before the maps run, and for kept bundles long before. Only afterwards is the
size of the result known. So a task takes a range of partitions, and a small result is one file.

If the key has the columns of the output's `partitionBy`, their hash picks a group of partitions,
and the whole key's hash picks one of those:

    | group 0: 0 1 2 3 | group 1: 4 5 6 7 | ...

A group is divided only if it is large, so most folders get their rows from one task. Ranges are
found by halving. Where an incremental run may keep output files, no range spans two groups. A
little more input then leaves most ranges as they were, and each map's `group_bytes` tells to which
of them it adds nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from podfold.protocol.observations import sum_by_group
from podfold.scheduler.accepted import Accepted
from podfold.scheduler.merging import unmerged

GROUPS = 16  # A power of two, so that halving meets their bounds.
MOST_IN_A_GROUP = 128  # Each partition costs every map task a little.
# Where output files may stay, a change has all folders of its group written again.
KEPT_GROUPS, MOST_IN_A_KEPT_GROUP = 64, 4

# The bytes of bundles that one task may take. Each bundle may hold the same few keys, so the limit
# grows with the map output, beside which reducing them then takes no time to speak of.
LEAST_TASK_BYTES, MOST_TASK_BYTES = 4 << 20, 64 << 20
MAP_OUTPUT_SHARE = 1 / 256
LARGE_GROUP_BYTES = 32 << 20


@dataclass(frozen=True)
class ReduceRanges:
    planned: int  # the tasks that the step's input would need if nothing made it smaller
    groups: int = 1
    most_in_a_group: int = MOST_IN_A_GROUP
    apart: bool = False  # Each group has ranges of its own, and an empty one has none.

    @property
    def partitions(self) -> int:
        if self.groups == 1:
            return self.planned
        return self.groups * min(self.planned, self.most_in_a_group)

    def choose(self, inputs: Sequence[Accepted]) -> list[range]:
        total = sum(each.bundle.size for each in unmerged(inputs))
        mapped = sum(work.counters.get("mapOutputBytes", 0) for work in inputs)
        # Combining has gone on since the maps measured their groups, so these give only shares.
        weights = sum_by_group(work.observations.group_bytes for work in inputs)
        shares = [each / max(1, sum(weights)) for each in weights] or [1.0]
        task_bytes = min(max(mapped * MAP_OUTPUT_SHARE, LEAST_TASK_BYTES), MOST_TASK_BYTES)
        return self.divide([total * share for share in shares], task_bytes)

    def divide(self, group_bytes: Sequence[float], task_bytes: float) -> list[range]:
        width = self.partitions // len(group_bytes)
        large = max(task_bytes, LARGE_GROUP_BYTES, sum(group_bytes) / self.planned)

        def halves(span: range) -> Iterator[range]:
            size = sum(group_bytes[partition // width] for partition in span) / width
            in_one_group = self.groups > 1 and len(span) <= width
            if self.apart and not size:
                return
            limit = large if in_one_group else 0 if self.apart else task_bytes
            if len(span) == 1 or size <= limit:
                yield span
            else:
                yield from halves(span[: len(span) // 2])
                yield from halves(span[len(span) // 2 :])

        return list(halves(range(self.partitions))) or [range(1)]
