"""What the journal holds of a step: its plan, and the name under which its work is accepted."""

import msgspec

from podfold.protocol.pieces import Split


class StepPlan(msgspec.Struct, frozen=True):
    """A step's map tasks and its number of reduce tasks."""

    splits: list[Split]
    partitions: int
    keep: bool = False  # Its map output is kept for later runs.


def turn_of(step: int, round: int) -> str:
    """Names one running of a step. In a loop its rounds count from 1; any other has only 0."""
    return f"{step}.{round}" if round else str(step)


def map_reduce_name(step: int, round: int = 0) -> str:
    return f"step/{turn_of(step, round)}"
