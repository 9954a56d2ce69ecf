"""A job's steps on the calling thread, for `run_job`, `podfold run --sample` and `podfold check`.

It is the coordinator's own `StepRunner` and scheduler. Whenever they would wait for workers, the
real tasks run instead. Callers differ in what the tasks read, a `Feed`, and in what becomes of
their records, a `Tap`. Nothing is committed, and whatever the job's code raises reaches the caller.
"""

import contextlib
import itertools
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from podfold import counters
from podfold.attempt.context import Attempt
from podfold.attempt.failures import explain
from podfold.attempt.folders import Folders
from podfold.attempt.skipping import commonest_problem, records
from podfold.attempt.verdict import verdicts
from podfold.coordinator.bad_records import about_damage
from podfold.coordinator.sink import sink_of
from podfold.coordinator.state import RunContext
from podfold.coordinator.state.clock import Clock
from podfold.coordinator.state.errors import Failed
from podfold.coordinator.state.journal import Journal
from podfold.coordinator.state.lease import Lease
from podfold.coordinator.state.plans import StepPlan
from podfold.coordinator.state.retrying_store import RetryingStore
from podfold.coordinator.state.shared import SharedState
from podfold.coordinator.steps import StepRunner
from podfold.engine import core
from podfold.engine.workspace import Workspace
from podfold.errors import JobError
from podfold.local.sampling import inputs_only_for_sides
from podfold.privacy import whole
from podfold.protocol.pieces import Split
from podfold.protocol.pods import Poll
from podfold.protocol.reports import Assignment, Report, Result, Success
from podfold.protocol.run import Pod, Run
from podfold.protocol.shapes import columns_of_tables
from podfold.protocol.sightings import FileDamage, MapperFate
from podfold.protocol.tasks import MapTask, ReduceTask, Task
from podfold.spec import JobSpec
from podfold.steps.chunks import Lines, Objects, Records
from podfold.store import open_store
from podfold.tasks.dispatch import run_task
from podfold.tasks.program import Program, Tap

BUFFER_BYTES = 1 << 20  # which makes batches small, so that a sample stops near its size


@dataclass
class Feed:
    """What a run reads. Unless lists are given, that is a sample of the inputs' files."""

    given: Mapping[str, list[Any]] | None = None  # by input
    record_limit: Callable[[MapTask], int | None] = lambda task: None
    # A step's plan, from one in which each branch is one split, and there is one partition at most.
    plan: Callable[[int, StepPlan], StepPlan] = lambda step, plan: plan
    one_round: bool = False  # of each loop, which need not settle on what the feed leaves out


@dataclass
class Collector(Tap):
    """Keeps the records that steps give, each as it was when it was yielded."""

    steps: Iterable[int]
    writes: bool  # Whether they also go into files, which shows if they fit the output's format.
    _by_task: dict[tuple[int, int], list[Records | Lines]] = field(default_factory=dict)

    def chunks_of(self, step: int) -> Iterator[Records | Lines]:
        for (each, _), chunks in sorted(self._by_task.items()):
            if each == step:
                yield from chunks

    def records(
        self, index: int, steps: Iterable[int], chunks: Iterable[tuple[int, Records | Lines]]
    ) -> Iterator[tuple[int, Records | Lines]]:
        # A task that runs again, with wider types, replaces what it gave before.
        self._by_task |= {(step, index): [] for step in steps if step in self.steps}
        for step, chunk in chunks:
            if (kept := self._by_task.get((step, index))) is None:
                yield step, chunk
            elif not isinstance(chunk, Objects):
                kept.append(chunk)
                yield from [(step, chunk)] * self.writes
            elif self.writes:
                kept.append(Objects(copies := list[Any]()))
                yield step, chunk._replace(records=_copying(chunk.records, copies))
            else:
                kept.append(Objects(core.decode_values(core.encode_values(chunk.records))))


def _copying(originals: Iterable[Any], copies: list[Any]) -> Iterator[Any]:
    for record in originals:
        copies += core.decode_values(core.encode_values([record]))
        yield record


class InlineWorker(Clock):
    """A run's only worker, which works while the coordinator sleeps.

    Its time stands still during a task, or a stop in a debugger would look like a lost pod.
    """

    def __init__(self, run: Run, name: str, attempt: Callable[[Assignment], Result]) -> None:
        super().__init__()
        self.shared = SharedState(run, name, self)
        self._attempt, self._results = attempt, list[Result]()
        self._now, self._sequence = time.time(), itertools.count()

    def now(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        shared, name = self.shared, self.shared.id
        if shared.waiting_for or not shared.answers_workers.is_set():
            time.sleep(seconds)
            self._now += seconds
            return
        report = Report(name, "", next(self._sequence), "node", None, 2, results=self._results)
        shared.status(Poll([name], {"mapper": 1, "reducer": 1}))
        shared.receive(report, lambda: None)
        self._results = [self._attempt(each) for each in shared.orders(name).start]


class _NoLease(Lease):
    def confirm(self) -> None:
        """Nobody else knows the temporary folder."""


class _NoJournal(Journal):
    def flush(self) -> None:
        """There will be no successor to read it."""


class InProcessRun:
    def __init__(self, run: Run, pod: Pod) -> None:
        self.run, self.pod, self.store = run, pod, open_store(run)
        self.latest: Attempt | None = None  # which is the one that failed, if any did
        self.user_counters: Mapping[str, int] = {}
        self._maps_and_reduces: dict[tuple[type, int, int], Attempt] = {}

    def run_steps(self, program: Program, feed: Feed) -> None:
        worker = InlineWorker(self.run, "local", lambda each: self._run_task(each, program, feed))
        shared = worker.shared
        store = RetryingStore(self.store, self.run, shared)
        lease = _NoLease(self.run, store, shared)
        journal = _NoJournal(self.run, lease, store, shared)
        context = RunContext(self.run, shared, store, lease, journal)
        shapes = [replace(shape, file_splits=None) for shape in program.shapes]
        if feed.one_round:  # No counter has the empty name.
            shapes = [replace(s, loop=s.loop and replace(s.loop, until_zero="")) for s in shapes]

        def revise(step: int, plan: StepPlan) -> StepPlan:
            branches = itertools.groupby(plan.splits, lambda split: split.branch)
            splits = [Split(n, [p for s in group for p in s.pieces]) for n, group in branches]
            return feed.plan(step, StepPlan(splits, min(plan.partitions, 1)))

        self.user_counters = shared.scheduler.accepted.user_counters
        try:
            around = sink_of(context).inspect(columns_of_tables(shapes))
            StepRunner(context, shapes, None, around, revise=revise).run_steps()
        except Failed as failed:
            where = "in the sample, " if feed.given is None else ""
            raise JobError(where + whole(str(failed))) from None

    def new_attempt(self, task: Task, name: str = "") -> Attempt:
        folder, spec = Path(tempfile.mkdtemp(dir=self.pod.work_folder)), self.run.spec
        workspace = Workspace(folder, BUFFER_BYTES, spec.shuffle, spec.combine)
        counters.current.counts, counters.current.folder = {}, str(folder)
        return Attempt(name or folder.name, task, self.run, self.pod, self.store, workspace)

    def explain(self, error: BaseException) -> str:
        return explain(error, self.latest.place if self.latest else None)

    def warnings(self) -> list[str]:
        """Of skipped records, and of what would fail a run whose whole input was the sample."""
        attempts = self._maps_and_reduces.values()
        tallies = [attempt.skipped.tally for attempt in attempts]
        seen = [each for attempt in attempts for each in attempt.sightings]
        lines = [f"in the sample, {v.message}" for v in verdicts(seen, lambda: tallies)]
        if damaged := {each.subject for each in seen if isinstance(each, FileDamage)}:
            lines.append(f"`maxBadFiles` {about_damage(damaged)}")
        if count := sum(tally.count for tally in tallies):
            lines.append(f"`maxBadRecords` skipped {records(count)}. {commonest_problem(tallies)}")
        return lines

    def _run_task(self, assignment: Assignment, program: Program, feed: Feed) -> Success:
        task = assignment.task
        attempt = self.latest = self.new_attempt(task, assignment.attempt)
        attempt.given, attempt.outputs = feed.given, assignment.outputs
        if isinstance(task, MapTask):
            source = program.shapes[task.step].sources[task.split.branch]
            if source not in inputs_only_for_sides(program.shapes):
                attempt.record_limit = feed.record_limit(task)
        if isinstance(task, MapTask | ReduceTask):
            self._maps_and_reduces[type(task), task.step, task.index] = attempt
        success = run_task(attempt, program)
        if feed.given is not None:
            return success
        # A field or a kind of key that a sample lacks may be in the rest of the input.
        fates = tuple(s for s in success.observations.sightings if isinstance(s, MapperFate))
        return replace(success, observations=replace(success.observations, sightings=fates))


@contextlib.contextmanager
def in_process(name: str, spec: JobSpec, code_folder: Path) -> Iterator[InProcessRun]:
    """The spec's inputs and files must be absolute. Its output and scratch are left alone."""
    before = vars(counters.current).copy()
    with tempfile.TemporaryDirectory(prefix="podfold-") as folder:
        spec = replace(
            spec,
            # Files stay whole, so that none has to be surveyed for where it can be cut.
            inputs={key: replace(each, split_size="1Ti") for key, each in spec.inputs.items()},
            output=spec.output.in_folder(f"{folder}/output"),
            storage=replace(spec.storage, scratch=None),
        )
        pod = Pod("", name, "", "", work_folder=folder)
        Folders(pod).held.mkdir()
        try:
            yield InProcessRun(Run("sample", name, spec, local_folder=str(code_folder)), pod)
        finally:
            vars(counters.current).update(before)
