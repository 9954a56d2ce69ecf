"""Rearranging the steps of a job with several outputs, so that shared records are read once.

Map-only steps that read the same source, or one another's records, become neighbours that are
`fused`: one task reads a split, and gives each of them the records. A shuffle has only one output.
So if it shares an input with another step, the maps before it become a step that can be fused.

The exact counters stay those of the steps as they were, since an incremental job is not fused.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from podfold.dataset.graph import Branch, Map, Step
from podfold.protocol.shapes import Loop

# Records and Arrow batches come from different readers, so each form is a reading of its own.
_Reading = tuple[str | int, bool]


def fuse(steps: Sequence[Step]) -> list[Step]:
    numbered = _with_shared_readings_apart(steps)
    groups: dict[_Reading | int, list[int]] = {}
    group_of: dict[str | int, _Reading] = {}
    for number, step in numbered.items():
        if _is_fusible(step):
            (branch,) = step.branches
            group_of[number] = group_of.get(branch.source, _reading(branch))
            if isinstance(branch.source, int) and branch.source in group_of:
                (follows,) = numbered[branch.source].branches
                numbered[number] = replace(step, branches=(replace(branch, follows=follows),))
        groups.setdefault(group_of.get(number, number), []).append(number)

    # A step only moves forward to its group's first, which needs the same source as it does.
    order = [number for group in groups.values() for number in group]
    places: dict[str | int, int] = {number: place for place, number in enumerate(order)}
    firsts = {group[0] for group in groups.values()}

    return [replace(_renumbered(numbered[n], places), fused=n not in firsts) for n in order]


def _renumbered(step: Step, places: Mapping[str | int, int]) -> Step:
    def of_maps(maps: Sequence[Map]) -> tuple[Map, ...]:
        return tuple(replace(each, sides=tuple(places[n] for n in each.sides)) for each in maps)

    branches = tuple(
        replace(branch, source=places.get(branch.source, branch.source), maps=of_maps(branch.maps))
        for branch in step.branches
    )
    loop = step.loop and Loop(places[step.loop.start], step.loop.until_zero, step.loop.limit)
    return replace(step, branches=branches, after=of_maps(step.after), loop=loop)


def _with_shared_readings_apart(steps: Sequence[Step]) -> dict[int, Step]:
    """The steps in order, by their old numbers. New ones are numbered past those."""
    readers = Counter(_reading(branch) for step in steps for branch in step.branches)
    numbered: dict[int, Step] = {}

    def apart(branch: Branch) -> Branch:
        if isinstance(branch.source, int) or readers[_reading(branch)] == 1 or _stays(branch):
            return branch
        numbered[number := len(steps) + len(numbered)] = Step((branch,), relays=True)
        return replace(branch, source=number, maps=(), rereads=False, relayed=True)

    for number, step in enumerate(steps):
        branches = step.branches if _is_fusible(step) else tuple(map(apart, step.branches))
        numbered[number] = replace(step, branches=branches)
    return numbered


def _is_fusible(step: Step) -> bool:
    is_simple = step.shuffle is None and len(step.branches) == 1
    return is_simple and not step.loop and not _stays(step.branches[0])


def _stays(branch: Branch) -> bool:
    """Whether it needs other pods than its neighbours, or the output of other steps."""
    return any(each.pool or each.sides for each in branch.maps)


def _reading(branch: Branch) -> _Reading:
    return branch.source, isinstance(branch.source, str) and branch.reads_batches
