"""Running a job's steps, one stage after another.

A successor walks the same path as its predecessor. It finds each decision in the journal, and a
stage whose work is all accepted finishes at once. So it arrives where work is left.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import count, groupby
from typing import TypeVar

from podfold import formats
from podfold.attempt.verdict import verdicts
from podfold.coordinator import bad_records, loops, planning
from podfold.coordinator.blocks import BlockLayout
from podfold.coordinator.incremental.keeper import Keeper
from podfold.coordinator.incremental.surroundings import digest_of
from podfold.coordinator.inputs import list_inputs
from podfold.coordinator.output.file_limit import check_file_count, share_of_files, withheld
from podfold.coordinator.side_limit import check_side_sizes
from podfold.coordinator.sink import TargetTable
from podfold.coordinator.state import RunContext
from podfold.coordinator.state.errors import Failed
from podfold.coordinator.state.plans import StepPlan, map_reduce_name, turn_of
from podfold.coordinator.types import TypeAgreement
from podfold.errors import LostRecords, StoreError
from podfold.protocol.pieces import Entry, Piece, Sides
from podfold.protocol.products import Finding, Fused, Listing, Part, Product, Stored, schema_of
from podfold.protocol.shapes import Loop, StepShape, steps_in_tasks_of, tables_of_steps
from podfold.protocol.sightings import Sighting
from podfold.protocol.types import KnownTypes
from podfold.scheduler import StageSpec
from podfold.scheduler.accepted import Accepted, Revoked
from podfold.store import Blob
from podfold.tables.source import source_of
from podfold.tables.splits.cutting import cut_by_lines

T = TypeVar("T")

_log = logging.getLogger(__name__)


class StepRunner:
    def __init__(
        self,
        context: RunContext,
        shapes: Sequence[StepShape],
        keeper: Keeper | None,
        around: Mapping[str, TargetTable],
        *,
        revise: Callable[[int, StepPlan], StepPlan] = lambda step, plan: plan,
    ) -> None:
        """A run in one process uses `revise` to read only a sample."""
        self._context, self._keeper, self._revise = context, keeper, revise
        self._spec, self._store, self._journal = context.run.spec, context.store, context.journal
        self._shapes, self._around = shapes, around
        self._types = TypeAgreement(cache(lambda name: around[name].wider_types()))
        self.files: dict[str, list[Entry]] = {}  # of each input
        self._stored: dict[int, list[Piece]] = {}  # what finished steps wrote, while it is needed
        self._written: dict[str, list[Part]] = {}  # by table
        self._sightings: set[Sighting] = set()  # of the finished steps
        self.rounds: list[int] = []  # of each finished loop
        self._round, self._is_replay = 0, False  # of the loop that is running

    def run_steps(self) -> dict[str, list[Part]]:
        """What the tasks wrote for each table."""
        # All inputs are listed first, so that a misspelt one fails the job before any work.
        self.files = list_inputs(self._context, self._shapes)
        for step, shape in enumerate(self._shapes):
            for source in shape.sources:
                if isinstance(source, str) and source not in self.files:
                    self.files[source] = self._list_on_nodes(step, source)
        if self._keeper:
            self._keeper.decide(self.files)
        for loop, steps in groupby(range(len(self._shapes)), lambda n: self._shapes[n].loop):
            if loop:
                self._run_loop(loop, list(steps))
            else:
                self._run_in_order(steps)
        if self._keeper:
            self._keeper.check_pools()
        return self._written

    def _run_loop(self, loop: Loop, steps: list[int]) -> None:
        for round in count(1):
            self._round, key = round, f"loop/{loop.start}.{round}"
            # A predecessor that got further has removed this round's shuffles, and the steps'
            # folders now hold those of a later round.
            self._is_replay = self._journal.recall(key, bool) is not None
            self._run_in_order(steps)
            added = Counter[str]()
            for work in (work for step in steps for work in self._winners(step)):
                added.update(work.user_counters)
            changed = partial(self._differ, loop.start, steps[-1])
            goes_on = self._journal.once(
                key, bool, partial(loops.goes_on, loop, round, added, changed)
            )
            if round == 1 and not self._is_replay:
                self._journal.flush()
                self._remove_stored(loop.start)
            if not goes_on:
                break
            self._stored[loop.start] = self._stored.pop(steps[-1])
        self.rounds.append(self._round)
        self._round, self._is_replay = 0, False

    def _differ(self, *steps: int) -> bool:
        """Whether these steps have stored different records."""

        def checksum(piece: Piece) -> int:
            self._context.shared.check_stop()
            return self._store.retry(loops.checksum, self._store.plain, piece)

        return len({sum(map(checksum, self._stored[step])) for step in steps}) > 1

    def _run_in_order(self, numbers: Iterable[int]) -> None:
        tables = tables_of_steps(self._shapes)
        for first in (step for step in numbers if not self._shapes[step].fused):
            steps = steps_in_tasks_of(first, self._shapes)
            for step, products in _by_step(steps, self._run_step(first)).items():
                if (table := tables.get(step)) is not None:
                    self._written[table] = self._parts(table, _only(Part, products))
                else:
                    stored = _only(Stored, products)
                    self._stored[step] = [piece for each in stored for piece in each.pieces]
            if steps.stop < len(self._shapes) and not self._is_replay:
                self._remove_what_was_read(steps)

    def _winners(self, step: int) -> list[Accepted]:
        """Of the step's current round."""
        shared, name = self._context.shared, map_reduce_name(step, self._round)
        with shared.lock:
            return list(shared.scheduler.accepted.by_stage.get(name, {}).values())

    def _sides(self, step: int) -> Sides:
        return {side: self._stored[side] for side in self._shapes[step].sides}

    def _parts(self, table: str, parts: list[Part]) -> list[Part]:
        """A table without rows gets empty files, which must agree with their neighbours too."""
        if any(part.rows for part in parts) or self._around[table].output.partition_by:
            return parts
        own = schema_of(parts)
        schema = self._around[table].wider_types(own)
        return parts if schema == own else [Part(schema=schema)] * (len(parts) or 1)

    def _run_step(self, step: int) -> list[Product]:
        products = self._run_stages(step)
        self._judge(step)
        return products

    def _judge(self, step: int) -> None:
        """Fail for what all tasks saw, except of the calls that a later step makes too."""
        end = steps_in_tasks_of(step, self._shapes).stop
        later = {call for shape in self._shapes[end:] for call in shape.calls}
        self._sightings.update(
            seen for w in self._winners(step) for seen in w.observations.sightings
        )
        settled = (each for each in self._sightings if each.call not in later)
        for verdict in verdicts(settled, partial(bad_records.tallies, self._context)):
            raise Failed(*verdict)

    def _run_stages(self, step: int) -> list[Product]:
        if self._keeper and step in self._keeper.steps:
            plan = self._plan_with_reuse(step, self._keeper)
        else:
            plan = self._plan(step)
        cuts = b""
        if self._shapes[step].ranged and plan.partitions > 1:
            cuts = self._choose_cuts(step, plan)
        stage = partial(
            planning.map_reduce_stage,
            self._spec,
            self._shapes,
            step,
            self._round,
            plan,
            cuts,
            self._sides(step),
        )
        tables = sum(bool(each.output.partition_by) for each in self._around.values())
        return self._run_until_settled(
            stage, share_of_files(tables, plan.partitions or len(plan.splits))
        )

    def _run_until_settled(
        self, stage: Callable[[KnownTypes, int | None], StageSpec], share: int | None
    ) -> list[Product]:
        """Some tasks run again once the whole stage's types, or its count of files, are known."""
        shared, keeper = self._context.shared, self._keeper
        while True:
            spec = stage(self._types.known, share)
            products = self._run_stage(keeper.with_kept_parts(spec) if keeper else spec)
            with shared.lock:
                winners = list(shared.scheduler.accepted.by_stage[spec.name].values())
            if keeper and (again := keeper.parts.withdraw_changed(winners)):
                cause = "the files that it wrote in an earlier run have changed"
            elif again := withheld(winners):
                share, cause = None, "its many files had to be counted first"
            elif again := self._types.too_narrow(winners):
                cause = "wider types were found elsewhere; declaring the types would save this"
            else:
                return products
            with shared.lock:
                shared.scheduler.accepted.add(Revoked(spec.name, again, cause))

    def _run_stage(self, spec: StageSpec) -> list[Product]:
        """Hand a stage to the scheduler, and keep the journal while the HTTP threads drive it."""
        shared = self._context.shared
        stage = shared.begin(planning.in_pools(spec, self._shapes[spec.step], self._spec.pools))
        while True:
            with shared.lock:
                finished, failure = stage.finished, stage.failure
            shared.check_stop()
            bad_records.check_limit(self._context)
            check_file_count(self._spec.output, shared.scheduler.accepted.counters)
            if failure and stage.lost_records:
                raise LostRecords(stage.lost_records)
            if spec.kind == "map":
                check_side_sizes(self._shapes, spec.step, partial(self._winners, spec.step))
            if failure:
                raise Failed(failure.reason, failure.message)
            if finished:
                return stage.products()
            self._context.lease.confirm()
            if shared.terminated_at:
                self._journal.flush()  # The process is about to end.
            self._journal.flush_if_due()
            shared.wait()

    def _list_on_nodes(self, step: int, name: str) -> list[Entry]:
        if (files := self._journal.recall(f"files/{name}", list[Entry])) is not None:
            return files
        stage = planning.list_stage(step, name, self._context.run.input_nodes.get(name, ()))
        listings = _only(Listing, self._run_stage(stage))
        files = [file for listing in listings for file in listing.files]
        source_of(self._spec.inputs[name], name).check(files)
        self._journal.note(f"files/{name}", files)
        return files

    def _plan(self, step: int) -> StepPlan:
        key = f"plan/{turn_of(step, self._round)}"
        if (plan := self._journal.recall(key, StepPlan)) is not None:
            return plan
        shape = self._shapes[step]
        total_bytes = sum(map(self._size, shape.sources))
        sizes = planning.split_sizes(self._spec, shape, total_bytes)
        branches = [
            self._cut_input(step, source, self.files[source], size)
            if isinstance(source, str)
            else self._stored[source]
            for source, size in zip(shape.sources, sizes, strict=True)
        ]
        plan = self._revise(step, planning.plan_step(self._spec, shape, total_bytes, branches))
        self._journal.note(key, plan)
        return plan

    def _plan_with_reuse(self, step: int, keeper: Keeper) -> StepPlan:
        """Plan a step of an incremental job, and accept the kept output that still counts."""
        spec, shape, journal = self._spec, self._shapes[step], self._journal
        stored = {s: self._stored[s] for s in shape.sources if isinstance(s, int)}
        files = [
            self.files[s] if isinstance(s, str) else [*dict.fromkeys(p.file for p in stored[s])]
            for s in shape.sources
        ]
        sides = [self._stored[side] for side in shape.map_sides]
        digest = partial(digest_of, self._store, sides, self._types.known.read if stored else ())
        reuse = keeper.choose(step, files, journal.once(f"surroundings/{step}", str, digest))
        keeper.look_into_pool(step, lambda n: self._run_stage(planning.pool_check_stage(step, n)))
        check = partial(planning.spot_check_stage, step, self._sides(step))
        keeper.spot_check(step, lambda each: _only(Finding, self._run_stage(check(each))))
        keeper.check_pools()

        def make_plan() -> StepPlan:
            # Only the new input counts, so that all mappers share it however much is kept.
            new_bytes = sum(file.size for each in reuse.files for file in each)
            sizes = planning.split_sizes(spec, shape, new_bytes)
            branches = [
                [*reuse.pieces[n], *self._cut_input(step, source, reuse.files[n], sizes[n])]
                if isinstance(source, str)
                else stored[source]
                for n, source in enumerate(shape.sources)
            ]
            return planning.plan_reusing_step(
                spec, shape, reuse, files, sizes, branches, keep=keeper.writes
            )

        plan = journal.once(f"plan/{step}", StepPlan, make_plan)
        keeper.enter(step, plan)
        return plan

    def _size(self, source: str | int) -> int:
        if isinstance(source, str):
            return sum(file.size for file in self.files[source])
        return sum(piece.end - piece.start for piece in self._stored[source])

    def _cut_input(self, step: int, name: str, files: list[Entry], size: int) -> list[Piece]:
        """An input's files as pieces of about `size` bytes, each of which can be read alone."""
        source = self._spec.inputs[name]
        if (wanted := self._shapes[step].file_splits) and wanted.lines:
            blobs = (Blob(self._store.plain, file, file.url) for file in files)
            cut = (self._store.retry(cut_by_lines, blob, source, wanted.lines) for blob in blobs)
            return [piece for pieces in cut for piece in pieces]
        layout = BlockLayout(self._context, files)
        pieces = layout.placed(layout.cut(source_of(source, name), size))
        unsure = [i for i, piece in enumerate(pieces) if formats.needs_survey(piece, source)]
        found: dict[int, bytes] = {}
        if unsure:
            stage = planning.survey_stage(step, name, [pieces[i] for i in unsure])
            findings = _only(Finding, self._run_stage(stage))
            found = {i: finding.data for i, finding in zip(unsure, findings, strict=True)}
        surveys = [found.get(i) for i in range(len(pieces))]
        return layout.placed(formats.align_pieces(pieces, surveys, source))

    def _choose_cuts(self, step: int, plan: StepPlan) -> bytes:
        """The keys between a sort's partitions, from a sample of its map output."""
        from podfold.shuffle.range_partition import choose_cuts  # Only a sort pays for the import.

        key = f"cuts/{turn_of(step, self._round)}"
        if (cuts := self._journal.recall(key, bytes)) is not None:
            return cuts
        stage = planning.sample_stage(step, self._round, plan, self._sides(step))
        findings = _only(Finding, self._run_stage(stage))
        cuts = choose_cuts([finding.data for finding in findings], plan.partitions)
        self._journal.note(key, cuts)
        return cuts

    def _remove_what_was_read(self, steps: range) -> None:
        """Remove a finished step's shuffle, and the output of steps that nothing else will read."""
        # A successor runs again whatever the journal does not show as accepted. So the step's
        # tasks must be in the journal before their input goes.
        self._journal.flush()
        self._try(
            self._store.plain.remove_folder, f"{self._context.run.scratch_url}/shuffle/{steps[0]}"
        )
        needed = planning.needed_after(steps[-1], self._shapes)
        if self._round == 1 and (loop := self._shapes[steps[-1]].loop):
            needed.add(loop.start)  # The decision to go on may compare the records.
        for source in sorted(self._stored.keys() - needed):
            self._remove_stored(source)

    def _remove_stored(self, step: int) -> None:
        # By name, not by folder: if the run has lost its lease and started over, that folder
        # also holds files that are still needed and cannot be made again.
        urls = sorted({piece.file.url for piece in self._stored.pop(step)})
        own = [url for url in urls if url.startswith(f"{self._context.run.scratch_url}/")]
        self._try(self._store.plain.delete_all, own)  # The others are kept for later runs.

    def _try(self, remove: Callable[[T], None], what: T) -> None:
        """It only saves space. The clean-up at the end tries again, and warns if it is refused."""
        try:
            self._store.retry(remove, what)
        except StoreError as error:
            _log.info("scratch stays until the run ends: %s", error)


def _by_step(steps: range, products: list[Product]) -> dict[int, list[Product]]:
    if len(steps) == 1:
        return {steps[0]: products}
    fused = _only(Fused, products)
    return {step: [each.products[n] for each in fused] for n, step in enumerate(steps)}


def _only(kind: type[T], products: Sequence[Product]) -> list[T]:
    matching: list[T] = [product for product in products if isinstance(product, kind)]
    assert len(matching) == len(products), f"a task did not produce a {kind.__name__}"
    return matching
