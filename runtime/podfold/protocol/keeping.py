"""What an incremental job keeps of each step. The shape of the job's graph alone decides it.

A step can reuse earlier work if its records can be traced to input files: it reads inputs, or
map-only steps that can reuse theirs. Of a step that shuffles, the bundles are kept. Of a map-only
step, the records are kept only if some later step needs them all in every run. Otherwise its
readers' own kept output serves, and the new files' records pass through scratch.
"""

from collections.abc import Sequence

from podfold.protocol.shapes import StepShape, tables_of_steps

ONLY_WRITES = "it only writes records"


def obstacles(shapes: Sequence[StepShape]) -> list[str | None]:
    """For each step, why it runs in full, or None if it can reuse earlier work."""
    tables, found = tables_of_steps(shapes), list[str | None]()
    for step, shape in enumerate(shapes):
        earlier = [source for source in shape.sources if isinstance(source, int)]
        if shape.loop:
            found.append("it is part of a loop")
        elif any(found[source] or shapes[source].shuffles for source in earlier):
            found.append("it reads what a shuffle or a loop has made")
        elif shape.ranged:
            found.append("a sort's partitions depend on all of its input")
        else:
            found.append(ONLY_WRITES if step in tables and not shape.shuffles else None)
    return found


def keeps_records(step: int, shapes: Sequence[StepShape]) -> bool:
    """Of a map-only step that can reuse its work."""
    # When a side dataset changes, its reader maps all of its source again.
    return any(
        step in shape.sides or (step in shape.sources and (obstacle or shape.map_sides))
        for shape, obstacle in zip(shapes, obstacles(shapes), strict=True)
    )


def keeps_parts(step: int, shapes: Sequence[StepShape]) -> bool:
    """Whether a step may leave some of its output files as they are.

    A job's own reducer may read the clock or the network, and so runs in every run.
    """
    shape = shapes[step]
    return bool(shape.folder_parts) and shape.builtin_reduce and not obstacles(shapes)[step]


def is_passing(source: str | int, shapes: Sequence[StepShape]) -> bool:
    """Whether the source of a step that can reuse its work has only this run's new records."""
    return isinstance(source, int) and not keeps_records(source, shapes)
