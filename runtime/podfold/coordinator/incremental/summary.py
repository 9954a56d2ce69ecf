"""What a run says about what it reused."""

from collections.abc import Collection, Mapping, Sequence

from podfold.coordinator.incremental.catalogue import Tree, leaves
from podfold.coordinator.incremental.reuse import place_of
from podfold.errors import plural
from podfold.protocol.keeping import obstacles
from podfold.protocol.pieces import Entry, Split
from podfold.protocol.shapes import StepShape

NOTHING_REUSABLE = (
    "no step of this job can reuse kept data, so every run maps all input. A step cannot if it "
    "sorts, if it also reads what a shuffle has made, or if it only copies its input; remove "
    "`incremental`"
)


def about_reuse(
    shapes: Sequence[StepShape],
    steps: Mapping[int, tuple[Sequence[Split], Sequence[Tree]]],
    why_none: str,
    with_new_surroundings: Collection[int],
) -> str:
    """`steps` has all the splits of each step that can reuse work, and the trees that it reused."""
    if not steps:
        return "mapped all input"
    files: set[Entry] = set()
    mapped: set[Entry] = set()
    for step, (splits, trees) in steps.items():
        reused = {place_of(leaf.split) for leaf in leaves(trees)}
        for split in (each for each in splits if _reads_input(shapes[step], each)):
            files.update(piece.file for piece in split.pieces)
            if place_of(split) not in reused:
                mapped.update(piece.file for piece in split.pieces)
    count = f"mapped {len(mapped):,} of {plural(len(files), 'input file')}"
    if why_none:
        return f"{count}, because {why_none}"
    # The count of files would mislead if another step has mapped all of their records anyway.
    in_full = {
        step: why
        for step, (shape, why) in enumerate(zip(shapes, obstacles(shapes), strict=True))
        if why and any(isinstance(source, str) for source in shape.sources)
    }
    for step in with_new_surroundings:
        what = "a side dataset" if shapes[step].map_sides else "the type of an input's column"
        in_full[step] = f"{what} changed"
    remarks = [f"; step {n + 1} read all of its input, because {why}" for n, why in in_full.items()]
    return "".join([count, *[", and reused the rest"] * (mapped != files), *remarks])


def spot_differs(step: int, shape: StepShape, split: Split) -> str:
    name = split.pieces[0].file.url if _reads_input(shape, split) else f"a task of step {step + 1}"
    return (
        f"the first records of {name} now give another result (if the mapper is random on "
        "purpose, set `incremental.verify: false`)"
    )


def _reads_input(shape: StepShape, split: Split) -> bool:
    return isinstance(shape.sources[split.branch], str)
