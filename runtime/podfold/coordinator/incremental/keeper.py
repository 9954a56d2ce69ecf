"""An incremental run's dealings with kept data. `reuse` and `lineage` make the decisions.

Kept output enters a step's stage as work that is already accepted. If a bundle turns out to be
damaged or gone, the scheduler runs its maps again, as for any other. If a step's stored records do,
that step is over. So the run starts again, and decides anew without them.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Protocol

from msgspec.structs import replace

from podfold.code.fingerprint import TOO_MANY, Observed, in_words, is_observed
from podfold.code.watching import MAX_FILES
from podfold.coordinator.incremental import lineage, records, reuse, summary
from podfold.coordinator.incremental.catalogue import (
    Catalogue,
    Leaf,
    Tree,
    Unusable,
    Versions,
    leaves,
    subtrees,
)
from podfold.coordinator.incremental.kept_folder import KeptFolder
from podfold.coordinator.incremental.parts import KeptParts
from podfold.coordinator.incremental.reuse import Reuse
from podfold.coordinator.sink import TableSink
from podfold.coordinator.state import RunContext
from podfold.coordinator.state.errors import Failed
from podfold.coordinator.state.plans import StepPlan, map_reduce_name
from podfold.errors import JobError, LostRecords, StoreError
from podfold.protocol.keeping import is_passing, obstacles
from podfold.protocol.pieces import Entry, Split
from podfold.protocol.products import Finding
from podfold.protocol.run import Message
from podfold.protocol.shapes import StepShape
from podfold.scheduler import Accepted, StageSpec
from podfold.tables.layout import OutputLayout

# Each lost file costs a new start. After this many, it is quicker to map everything.
LOSSES_TO_REUSE_NOTHING = 3
MOST_LOSSES = 10
IMAGE_SECONDS = 60  # for a poll to name the image of a pool's pod that has run a task

_log = logging.getLogger(__name__)


class Versioned(Protocol):
    """See `JobAsLoaded`, for which the simulation has a stand-in."""

    def versions(self) -> Versions: ...
    def changes_since(self, kept: Versions) -> list[str]: ...
    def changes_in_pool(self, pool: str, kept: Observed) -> list[str]: ...


class _Decision(Message, frozen=True):
    """What the steps may reuse. A successor finds it in the journal."""

    kept: Catalogue
    usable: set[str]  # of its names
    why_none: str  # why no kept data could be used at all, if so


class _Setbacks(Message, frozen=True):
    """What made the run start again."""

    losses: int = 0
    lost: frozenset[str] = frozenset()  # the URLs of stored records
    why_none: str = ""


class _Stale(JobError):
    """Reused output has turned out not to be what its mappers would give now."""


class Keeper:
    _decision: _Decision

    def __init__(
        self, context: RunContext, shapes: Sequence[StepShape], job: Versioned, sink: TableSink
    ) -> None:
        run = context.run
        self._context, self._job, self._shapes = context, job, shapes
        self._folder = KeptFolder(context)
        self.parts = KeptParts(context, shapes, self._folder, sink.keepable)
        self.steps = [step for step, why in enumerate(obstacles(shapes)) if not why]
        # For the steps that have begun:
        self._chosen: dict[int, list[Tree]] = {}
        self._plans: dict[int, StepPlan] = {}
        self._surroundings: dict[int, str] = {}  # as in `Catalogue`
        self._sampled: set[Entry] = set()  # the files whose leaves the spot check has taken
        inside = run.kept_url.startswith(f"{run.output_url}/")
        if inside and not OutputLayout(run.output_url).is_private(run.kept_url):
            raise Failed(
                "InvalidSpec",
                f"`incremental.url` lies in the output {run.output_url}; move it outside, or "
                "remove it to keep the data in the output's _podfold/",
            )

    @cached_property
    def writes(self) -> bool:
        """Whether this run's map output is kept. Otherwise it goes to scratch, as in any run."""
        read_only = self._context.run.spec.incremental.read_only
        return self._context.journal.once(
            "keeps", bool, lambda: not read_only and self._folder.claim()
        )

    # --- Before the steps

    def decide(self, inputs: Mapping[str, Sequence[Entry]]) -> None:
        """Choose what may be reused, given the files of each input."""
        journal = self._context.journal
        self._decision = journal.once("reuse", _Decision, lambda: self._decide(inputs))
        if why := self._decision.why_none:
            _log.info("all input is mapped, because %s", why)

    def _decide(self, inputs: Mapping[str, Sequence[Entry]]) -> _Decision:
        folder, writes, retry = self._folder, self.writes, self._context.store.retry
        sizes, setbacks = folder.sizes(), self._setbacks()
        try:
            kept, why_none = folder.read_catalogue(), f"nothing is kept in {folder.url} yet"
        except Unusable as error:
            kept, why_none = None, f"the catalogue in {folder.url} {error}"
        if writes:
            # What failed runs have left goes now, or it would pile up for as long as they fail.
            named, own = kept.names() if kept else set(), f"{self._context.run.id}."
            self._try(lambda: folder.remove(sizes, lambda n: n in named or n.startswith(own)))
        if kept is not None:
            changed = retry(self._job.changes_since, kept.versions)
            why_none = f"{in_words(changed)} changed" if changed else setbacks.why_none
        if kept is None or why_none:
            return _Decision(Catalogue(runs=kept.runs if kept else 0), set(), why_none)
        intact = self._intact([tree for each in kept.steps.values() for tree in each], sizes)
        usable = lineage.usable(self._shapes, kept.steps, inputs, intact, setbacks.lost)
        return _Decision(kept, usable, "")

    def _intact(self, trees: list[Tree], sizes: Mapping[str, int]) -> set[str]:
        bundles = (each.bundle for each in subtrees(trees))
        intact = {bundle.name for bundle in bundles if sizes.get(bundle.name, 0) == bundle.size}
        # Bad records are needed at the commit, when it is too late to map their files again. So
        # they are checked now, and copied to where no other run can remove them.
        wanted = [leaf.bad_records for leaf in leaves(trees) if leaf.bad_records]
        copies = self._folder.copy_all(
            [(self._folder.url_of(each.name), f"{self._bad_url}/{each.name}") for each in wanted]
        )
        return intact | {a.name for a, copy in zip(wanted, copies, strict=True) if a == copy}

    @property
    def _bad_url(self) -> str:
        return f"{self._context.run.scratch_url}/bad"

    # --- Before each step

    def choose(self, step: int, branches: Sequence[Sequence[Entry]], surroundings: str) -> Reuse:
        """What a step reuses, given the files that its sources have turned out to have."""
        self._surroundings[step] = surroundings
        trees = [] if self._has_new_surroundings(step) else self._decision.kept.steps.get(step, [])
        chosen = reuse.choose(trees, branches, self._decision.usable)
        self._chosen[step] = chosen.trees
        return chosen

    def _has_new_surroundings(self, step: int) -> bool:
        now = self._surroundings[step]
        return self._decision.kept.surroundings.get(step, now) != now

    def look_into_pool(self, step: int, look: Callable[[list[str]], object]) -> None:
        """Raises if the step's pool has changed, which only one of its own pods can show."""
        context, pool = self._context, self._shapes[step].map_pool or ""
        kept, shared = self._decision.kept.versions.pools.get(pool), context.shared
        if not self._chosen[step] or kept is None or context.run.local_folder:
            return

        def changes() -> list[str]:
            look(sorted(filter(is_observed, kept.both)))
            end = shared.clock.now() + IMAGE_SECONDS
            while pool not in shared.pool_images:
                if shared.clock.now() > end:
                    raise _Stale(f"the operator did not say which image the pool {pool} has")
                shared.check_stop()
                shared.pause(0.1)
            return context.store.retry(self._job.changes_in_pool, pool, kept)

        if changed := context.journal.once(f"pool/{step}", list[str], changes):
            raise _Stale(f"{in_words(changed)} changed")

    def spot_check(self, step: int, run: Callable[[list[Leaf]], list[Finding]]) -> None:
        """Raises if the kept output is not what the mappers would give now, as a few tell."""
        if not self._context.run.spec.incremental.verify:
            return
        sources = self._shapes[step].sources
        passing = {n for n, source in enumerate(sources) if is_passing(source, self._shapes)}
        trees, runs = self._chosen[step], self._decision.kept.runs
        if chosen := reuse.spot_checks(trees, runs, passing, self._sampled):
            self._sampled.update(leaf.file for leaf in chosen if leaf.file)
            for leaf, finding in zip(chosen, run(chosen), strict=True):
                if finding.data != leaf.observations.spot.digest:
                    raise _Stale(summary.spot_differs(step, self._shapes[step], leaf.split))

    def check_pools(self) -> None:
        """A pool's image is known only once one of its pods has run. Raises if it has changed."""
        now, kept = self._pool_images(), self._decision.kept.pool_images
        for step, trees in self._chosen.items():
            pool = self._shapes[step].map_pool
            if trees and pool and now.get(pool) != kept.get(pool):
                raise _Stale(f"the image of the pool {pool} changed")

    def _pool_images(self) -> dict[str, set[str]]:
        with self._context.shared.lock:
            seen = {pool: set(ids) for pool, ids in self._context.shared.pool_images.items()}
        return self._decision.kept.pool_images | seen

    def enter(self, step: int, plan: StepPlan) -> None:
        """Accept the output that a step reuses, unless a predecessor has done so."""
        self._plans[step] = plan
        shared, trees = self._context.shared, self._chosen[step]

        def accept() -> bool:
            name, urls = map_reduce_name(step), (self._folder.url, self._bad_url)
            with shared.lock:
                for work in records.as_accepted(name, trees, plan.splits, *urls):
                    shared.scheduler.accepted.add(work)
            return True

        self._context.journal.once(f"entered/{step}", bool, accept)

    def with_kept_parts(self, stage: StageSpec) -> StageSpec:
        return self.parts.offer(stage, self._chosen.get(stage.step, ()))

    # --- When kept data lets the run down

    def start_over(self, error: JobError) -> bool:
        """Drop all work and decisions, if the run can succeed with less reuse."""
        before = self._setbacks()
        if isinstance(error, _Stale):
            after = replace(before, why_none=str(error))
        elif isinstance(error, LostRecords) and before.losses < MOST_LOSSES:
            after = _Setbacks(before.losses + 1, before.lost | {error.url} | self._missed())
            if before.why_none or after.losses >= LOSSES_TO_REUSE_NOTHING:
                several = f"several files in {self._folder.url} were lost"
                after = replace(after, why_none=before.why_none or several)
        else:
            return False
        self._context.shared.start_over(f"{error}, so the run starts again", since="reuse")
        self._context.journal.note("setbacks", after)
        return True

    def _missed(self) -> set[str]:
        """Records that were not kept, but whose readers must now run again, as for wider types."""
        return {
            tree.split.pieces[0].file.url
            for step in self._plans
            for tree in self._revoked(step)
            if isinstance(tree, Leaf)
            and is_passing(self._shapes[step].sources[tree.split.branch], self._shapes)
        }

    def _setbacks(self) -> _Setbacks:
        return self._context.journal.recall("setbacks", _Setbacks) or _Setbacks()

    # --- After the last step

    def keep(self) -> str:
        """Leave this run's map output for the next. Returns what was mapped, and any warnings."""
        problems = [] if self.steps else [summary.NOTHING_REUSABLE]
        if self.writes:
            # A successor runs again whatever the journal does not show as accepted, so the
            # journal must be complete before any bundle goes.
            self._context.journal.flush()
            problems += filter(None, [self._try(self._write)])
        elif not self._context.run.spec.incremental.read_only:
            problems.append(self._in_use)
        about = summary.about_reuse(
            self._shapes,
            {step: (plan.splits, self._reused(step)) for step, plan in self._plans.items()},
            self._decision.why_none,
            list(filter(self._has_new_surroundings, self.steps)),
        )
        return "\n".join([about, *(f"Warning: {problem}" for problem in problems)])

    @property
    def _in_use(self) -> str:
        return (
            f"another run was using {self._folder.url}, so this one kept nothing; jobs that can "
            "run at the same time should each have an `incremental.url` of their own"
        )

    def _write(self) -> str | None:
        folder, run = self._folder, self._context.run
        versions = self._context.store.retry(self._job.versions)
        if TOO_MANY in versions.observed.loose:
            return (
                f"the job's code opened over {MAX_FILES:,} files, too many to watch for changes, "
                "so nothing was kept; name their folder under `files`"
            )
        fresh = {step: self._fresh(step) for step in self.steps}
        maps = (work for each in fresh.values() for work in each if work.kind == "map")
        with_bad = [work for work in maps if work.bad_records_urls]
        copies = folder.copy_all(
            [(w.bad_records_urls[0], folder.url_of(f"{run.id}.{w.attempt}.bad")) for w in with_bad]
        )
        bad_records = {w.attempt: copy for w, copy in zip(with_bad, copies, strict=True) if copy}
        # If a successor has finished the run and removed scratch, the copies above found nothing.
        # Renewing the lease then fails, before we write a catalogue that lacks them.
        self._context.lease.renew()
        if len(bad_records) < len(with_bad):
            return "some skipped records are missing from scratch, so nothing was kept"
        steps = {
            step: records.as_trees(run, work, self._reused(step), self._splits(step), bad_records)
            for step, work in fresh.items()
        }
        if not folder.claim():
            return self._in_use
        runs, images = self._decision.kept.runs + 1, self._pool_images()
        catalogue = Catalogue(versions, runs, steps, self._surroundings, images)
        folder.write_catalogue(catalogue)
        folder.remove(folder.sizes(), catalogue.names().__contains__)
        folder.abort_uploads()
        return None

    def _try(self, action: Callable[[], str | None]) -> str | None:
        """The output is right whatever becomes of the kept data, so this fails no run."""
        try:
            return action()
        except StoreError as error:
            _log.info("the kept data cannot be brought up to date: %s", error)
            return f"{self._folder.url} could not be brought up to date: {error}"

    def _winners(self, step: int) -> list[Accepted]:
        with self._context.shared.lock:
            return [
                *self._context.shared.scheduler.accepted.by_stage[map_reduce_name(step)].values()
            ]

    def _splits(self, step: int) -> list[Split]:
        """By the index of their map tasks."""
        recuts = self._context.shared.scheduler.accepted.recuts[map_reduce_name(step)]
        return [*self._plans[step].splits, *(split for each in recuts for split in each.splits)]

    def _fresh(self, step: int) -> list[Accepted]:
        chosen = {tree.bundle.name for tree in self._chosen[step]}
        return [work for work in self._winners(step) if work.attempt not in chosen]

    def _revoked(self, step: int) -> list[Tree]:
        accepted = {work.attempt for work in self._winners(step)}
        return [tree for tree in self._chosen[step] if tree.bundle.name not in accepted]

    def _reused(self, step: int) -> list[Tree]:
        """Those of the chosen trees that have not turned out to be damaged."""
        accepted = {work.attempt for work in self._winners(step)}
        return [tree for tree in self._chosen[step] if tree.bundle.name in accepted]
