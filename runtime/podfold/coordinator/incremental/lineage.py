"""Reuse across steps. A map-only step's tasks each store one file, which its readers take as input.

So a reader's leaves name those files, as the first step's name the input's, and `reuse` decides
for both alike. A file whose records were not kept (see `protocol.keeping`) is only a name. Its
leaf counts while every reader has kept output for all of it, and is otherwise mapped again.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from podfold.coordinator.incremental import reuse
from podfold.coordinator.incremental.catalogue import Tree, leaves
from podfold.protocol.keeping import is_passing
from podfold.protocol.pieces import Entry
from podfold.protocol.shapes import StepShape


def usable(
    shapes: Sequence[StepShape],
    trees: Mapping[int, Sequence[Tree]],
    inputs: Mapping[str, Sequence[Entry]],
    intact: Collection[str],
    lost: Collection[str],
) -> set[str]:
    """Those of the `intact` names that may be used. `lost` has URLs that could not be read."""
    names, all_leaves = set(intact), [leaf for each in trees.values() for leaf in leaves(each)]
    for step in (step for step in trees if not shapes[step].shuffles):
        listings = [inputs.get(str(source), ()) for source in shapes[step].sources]
        names -= {leaf.bundle.name for leaf in reuse.scattered(trees[step], listings)}
    while True:
        names -= {leaf.bundle.name for leaf in all_leaves if leaf.file and leaf.file.url in lost}
        if not (lost := _missed(shapes, trees, inputs, names)):
            return names


def _missed(
    shapes: Sequence[StepShape],
    trees: Mapping[int, Sequence[Tree]],
    inputs: Mapping[str, Sequence[Entry]],
    names: Collection[str],
) -> set[str]:
    """The URLs of the files that some step would have to map, but that are only names."""
    files: dict[str | int, Sequence[Entry]] = dict(inputs.items())
    missed = set()
    for step in sorted(trees):
        sources = shapes[step].sources
        chosen = reuse.choose(trees[step], [files[source] for source in sources], names)
        files[step] = _files_of(chosen.trees)
        for source, whole, pieces in zip(sources, chosen.files, chosen.pieces, strict=True):
            if is_passing(source, shapes):
                missed |= {file.url for file in [*whole, *(piece.file for piece in pieces)]}
    return missed


def _files_of(trees: Iterable[Tree]) -> list[Entry]:
    return [leaf.file for leaf in leaves(trees) if leaf.file]
