"""What a sample must not cut short. Half a side dataset would make its lookups fail."""

from collections.abc import Callable, Iterable, Sequence

from podfold.protocol.shapes import StepShape, tables_of_steps


def steps_for_sides(shapes: Sequence[StepShape]) -> set[int]:
    sides = (side for shape in shapes for side in shape.sides)
    return _with_earlier(sides, shapes, lambda shape: shape.needs)


def inputs_only_for_sides(shapes: Sequence[StepShape]) -> set[str | int]:
    """These are read whole. An input that is also mapped gives both uses the same sample."""
    main = _with_earlier(tables_of_steps(shapes), shapes, lambda shape: shape.sources)
    sampled = {source for step in main for source in shapes[step].sources}
    sources = {source for shape in shapes for source in shape.sources}
    return {source for source in sources - sampled if isinstance(source, str)}


def _with_earlier(
    steps: Iterable[int],
    shapes: Sequence[StepShape],
    read_by: Callable[[StepShape], Iterable[str | int]],
) -> set[int]:
    found = set(steps)
    for step in reversed(range(len(shapes))):
        if step in found:
            found.update(each for each in read_by(shapes[step]) if isinstance(each, int))
    return found
