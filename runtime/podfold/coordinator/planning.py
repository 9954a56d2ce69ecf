"""What a step's stages are. These are pure functions: `steps` fetches what they need.

A step takes up to four stages: list the files on the nodes, survey large CSV files for record
boundaries, sample a sort's keys, and then map and reduce.
"""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from itertools import groupby

from podfold.code.fingerprint import digest
from podfold.coordinator import merges, sizing
from podfold.coordinator.incremental import compaction, reuse
from podfold.coordinator.incremental.catalogue import Leaf, leaves
from podfold.coordinator.state.plans import StepPlan, map_reduce_name, turn_of
from podfold.protocol import tasks
from podfold.protocol.keeping import keeps_parts
from podfold.protocol.pieces import Entry, Piece, Sides, Split
from podfold.protocol.shapes import StepShape, tables_of_steps
from podfold.protocol.types import KnownTypes
from podfold.scheduler import StageSpec
from podfold.scheduler.reduce_ranges import GROUPS, KEPT_GROUPS, MOST_IN_A_KEPT_GROUP, ReduceRanges
from podfold.spec import JobSpec, parse_quantity
from podfold.spec.pods import role_of
from podfold.tables.splits.cutting import pack_pieces


def split_sizes(spec: JobSpec, shape: StepShape, total_bytes: int) -> list[int]:
    """For each of a step's branches, the bytes that one map task should read."""
    usual = sizing.split_bytes(spec, shape, total_bytes)
    chosen = (spec.inputs[s].split_size if isinstance(s, str) else None for s in shape.sources)
    return [int(parse_quantity(size or usual)) for size in chosen]


def plan_step(
    spec: JobSpec, shape: StepShape, total_bytes: int, branches: Sequence[Sequence[Piece]]
) -> StepPlan:
    """Pack each branch's pieces into splits."""
    sizes = split_sizes(spec, shape, total_bytes)
    splits = [
        Split(branch, group)
        for branch, pieces in enumerate(branches)
        for group in _pack(shape, branch, pieces, sizes[branch])
    ]
    return StepPlan(splits, sizing.partitions(spec, shape, total_bytes))


def _pack(shape: StepShape, branch: int, pieces: Sequence[Piece], size: int) -> list[list[Piece]]:
    # Each map task of a Streaming job has a part file, also if its output was kept.
    if branch in shape.dealt or (shape.file_splits and isinstance(shape.sources[branch], int)):
        of_tasks = [list(own) for _, own in groupby(pieces, lambda piece: piece.file)]
        if not shape.shuffles or shape.file_splits:
            return of_tasks
        return [packed for own in of_tasks for packed in pack_pieces(own, size)]
    return pack_pieces(pieces, 0 if shape.file_splits else size)


def plan_reusing_step(
    spec: JobSpec,
    shape: StepShape,
    chosen: reuse.Reuse,
    files: Sequence[Sequence[Entry]],
    sizes: Sequence[int],
    branches: Sequence[Sequence[Piece]],
    *,
    keep: bool,
) -> StepPlan:
    """The reused splits are in the plan too, so that they can be mapped again."""
    splits = [leaf.split for leaf in leaves(chosen.trees)]
    for n, (source, pieces) in enumerate(zip(shape.sources, branches, strict=True)):
        size = 0 if shape.file_splits else sizes[n]
        if isinstance(source, int):
            splits += reuse.pack_stored(n, pieces, chosen, size)
        else:
            stretches = {} if shape.shuffles else reuse.stretches(files[n], chosen.files[n])
            splits += reuse.pack(n, spec.inputs[source], pieces, size, stretches)
    partitions = shape.partitions or spec.shuffle.partitions or reuse.DEFAULT_PARTITIONS
    return StepPlan(reuse.in_order(splits, files), partitions if shape.shuffles else 0, keep)


def spot_check_stage(step: int, sides: Sides, chosen: Iterable[Leaf]) -> StageSpec:
    spots = ((leaf, leaf.observations.spot) for leaf in chosen)
    work = [
        tasks.SpotCheckTask(step, x.split, s.records, s.outputs, x.file, sides) for x, s in spots
    ]
    return StageSpec(f"spot check/{step}", step, "sample", work)


def pool_check_stage(step: int, names: list[str]) -> StageSpec:
    return StageSpec(f"pool check/{step}", step, "sample", [tasks.PoolCheckTask(names)])


def in_pools(stage: StageSpec, shape: StepShape, pools: Collection[str]) -> StageSpec:
    """Have the tasks that call a pool's functions run there. `run_job` has no `pools` at all."""
    if shape.map_pool and shape.map_pool in pools and stage.kind in ("map", "sample"):
        return dataclasses.replace(stage, role=role_of(shape.map_pool))
    if shape.reduce_pool and shape.reduce_pool in pools and stage.kind == "map":
        return dataclasses.replace(stage, reduce_role=role_of(shape.reduce_pool))
    return stage


def list_stage(step: int, input_name: str, nodes: Sequence[str]) -> StageSpec:
    work = [tasks.ListTask(input_name, node) for node in sorted(nodes)]
    return StageSpec(f"list/{input_name}", step, "list", work)


def survey_stage(step: int, input_name: str, pieces: Sequence[Piece]) -> StageSpec:
    """It is named by its pieces, so that steps which cut an input alike share one survey."""
    work = [tasks.SurveyTask(input_name, piece) for piece in pieces]
    return StageSpec(f"survey/{input_name}/{digest(pieces)}", step, "survey", work)


def sample_stage(step: int, round: int, plan: StepPlan, sides: Sides) -> StageSpec:
    counts = sizing.sample_counts(plan.splits, plan.partitions)
    work = [tasks.SampleTask(step, plan.splits[n], count, sides) for n, count in counts.items()]
    return StageSpec(f"sample/{turn_of(step, round)}", step, "sample", work, round=round)


def map_reduce_stage(
    spec: JobSpec,
    shapes: Sequence[StepShape],
    step: int,
    round: int,
    plan: StepPlan,
    cuts: bytes,
    sides: Sides,
    types: KnownTypes,
    most_files: int | None,
) -> StageSpec:
    ranges = _reduce_ranges(spec, shapes, step, plan)
    partitions, groups = (ranges.partitions, ranges.groups) if ranges else (plan.partitions, 1)
    task = partial(tasks.MapTask, step, sides=sides, groups=groups)
    maps = [
        task(index, split, partitions, cuts, plan.keep, types, most_files)
        for index, split in enumerate(plan.splits)
    ]
    zones = [spec.inputs[s].zone if isinstance(s, str) else None for s in shapes[step].sources]
    last = step == len(shapes) - 1
    choose, count = merges.choose_merges, merges.count_rounds(len(maps), plan.partitions)
    if plan.keep:
        choose, count = compaction.choose_compactions, compaction.level(len(maps))
    elif spec.shuffle.mode == "Sidecar":
        count = 0  # Merged bundles lie in the store, which this mode is chosen to avoid.
    rounds = [partial(choose, step, partitions)] * count
    name = map_reduce_name(step, round)
    return StageSpec(
        name,
        step,
        "map",
        maps,
        partitions,
        zones,
        last,
        rounds,
        types,
        most_files,
        sides=sides,
        round=round,
        ranges=ranges,
    )


def _reduce_ranges(
    spec: JobSpec, shapes: Sequence[StepShape], step: int, plan: StepPlan
) -> ReduceRanges | None:
    shape, planned = shapes[step], plan.partitions
    is_chosen = shape.partitions or spec.shuffle.partitions
    if planned <= 1 or is_chosen or step not in tables_of_steps(shapes):
        return None
    if spec.incremental.enabled and keeps_parts(step, shapes):
        return ReduceRanges(planned, KEPT_GROUPS, MOST_IN_A_KEPT_GROUP, apart=plan.keep)
    return ReduceRanges(planned, GROUPS if shape.folder_parts else 1)


def needed_after(step: int, shapes: Sequence[StepShape]) -> set[int]:
    """The steps whose output a later step reads, or the next round of this step's loop."""
    needed = {source for shape in shapes[step + 1 :] for source in shape.needs}
    if loop := shapes[step].loop:
        read = (source for shape in shapes if shape.loop == loop for source in shape.needs)
        needed.update(
            source for source in read if source != loop.start and shapes[source].loop != loop
        )
    return needed
