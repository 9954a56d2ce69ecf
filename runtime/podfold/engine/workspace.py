"""What an attempt gives the engine: limits, a folder for spills, and counters."""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from podfold.engine.combine_policy import Policies, new_policies
from podfold.spec import Combine, Shuffle, parse_quantity

MAX_BLOCK_BYTES = 256 << 10  # A block and its compressed twin stay in the processor's cache.
MAX_DEFAULT_BUFFER_BYTES = 192 << 20


def buffer_bytes_for(shuffle: Shuffle, task_memory_bytes: int) -> int:
    """Unless it is set, a quarter of the task's memory: the rest is the user's and Python's."""
    if shuffle.sort_buffer is not None:
        return int(parse_quantity(shuffle.sort_buffer))
    return min(MAX_DEFAULT_BUFFER_BYTES, task_memory_bytes // 4)


@dataclass
class Workspace:
    folder: Path
    buffer_bytes: int
    shuffle: Shuffle = field(default_factory=Shuffle)
    combine: Combine = field(default_factory=Combine)
    # These outlive the attempt, so that the step's next task need not learn the same again.
    policies: Policies = field(default_factory=new_policies)
    counters: Counter[str] = field(default_factory=Counter)
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    @property
    def spill_bytes(self) -> int:
        return self.buffer_bytes * self.shuffle.spill_percent // 100

    @property
    def block_bytes(self) -> int:
        """The size of a batch. A merge holds one of each run, and all must fit in the buffer."""
        return max(4 << 10, min(MAX_BLOCK_BYTES, self.buffer_bytes // self.shuffle.merge_factor))

    def new_path(self) -> Path:
        return self.folder / f"spill-{next(self._numbers)}"
