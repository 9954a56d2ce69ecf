"""Failing a run as soon as a side dataset has outgrown its limit, before any task loads it."""

from collections.abc import Callable, Sequence

from podfold.coordinator.state.errors import Failed
from podfold.protocol.products import Fused, Stored
from podfold.protocol.shapes import MOST_SIDE_BYTES, StepShape, steps_in_tasks_of
from podfold.scheduler import Accepted


def check_side_sizes(
    shapes: Sequence[StepShape], first: int, winners: Callable[[], Sequence[Accepted]]
) -> None:
    """`winners` are those so far of the step `first`, and of the steps that are fused with it."""
    readers = {side: step for step, shape in enumerate(shapes) for side in shape.sides}
    for at, step in enumerate(steps_in_tasks_of(first, shapes)):
        if step not in readers:
            continue
        products = (work.product for work in winners())
        own = (each.products[at] if isinstance(each, Fused) else each for each in products)
        if sum(each.data_bytes for each in own if isinstance(each, Stored)) > MOST_SIDE_BYTES:
            raise Failed(
                "Data",
                f"step {step + 1} ({shapes[step].label}) gives over {MOST_SIDE_BYTES >> 20} MiB of "
                f"records, too much for every task of step {readers[step] + 1} to hold as a side "
                "dataset or a broadcast; keep fewer records or fields, or use .join without "
                "`broadcast`",
            )
