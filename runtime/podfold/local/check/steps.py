"""Running the steps that need a test on a sample of the input, and testing each on its pairs."""

import contextlib
import math
import os
import signal
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from podfold.attempt.context import Attempt
from podfold.coordinator.state.plans import StepPlan
from podfold.engine.core import Batch
from podfold.errors import StoreError
from podfold.local.check.explain import Remark, remark_on
from podfold.local.check.trials import Subject, search
from podfold.local.in_process import Feed, InProcessRun
from podfold.local.sampling import inputs_only_for_sides, steps_for_sides
from podfold.protocol.pieces import Split
from podfold.protocol.shapes import steps_in_tasks_of
from podfold.protocol.tasks import MapTask, ReduceTask
from podfold.shuffle.key_sample import windows
from podfold.spec import Input, JobSpec
from podfold.steps.base import StepCode
from podfold.tasks.program import Program, Tap

MOST_FILES, MOST_SPLITS = 256, 8
PAIRS_PER_WINDOW = 400
TELLING_VALUES = 3  # A mean of means needs this many to go wrong.


class StepReport(NamedTuple):
    summary: str  # what was done
    remarks: list[Remark]


class _TooLong(BaseException):
    """Neither the job's code nor a trial catches it, as they would an Exception."""


class _Sample(Tap):
    """Chooses what each step reads, and keeps about `size` of the pairs that it maps that to."""

    def __init__(self, spec: JobSpec, program: Program, size: int) -> None:
        self._inputs, self._shapes, self._size = spec.inputs, program.shapes, size
        self._shares: dict[int, int] = {}  # of each of a step's tasks
        self._pairs = defaultdict[int, dict[int, list[Batch]]](dict)  # by step and task
        self.needed = {n for n, step in enumerate(program.steps) if step.users_part()}
        for step, shape in reversed(list(enumerate(self._shapes))):
            if not self.needed.isdisjoint(steps_in_tasks_of(step, self._shapes)):
                self.needed |= {step, *shape.needs}
        self._whole_inputs = inputs_only_for_sides(self._shapes)
        self._whole_steps = steps_for_sides(self._shapes)

    def plan(self, step: int, plan: StepPlan) -> StepPlan:
        if step not in self.needed:
            return StepPlan([], 0)
        splits: list[Split] = []
        for split in plan.splits:
            name = self._shapes[step].sources[split.branch]
            if isinstance(name, str) and name not in self._whole_inputs:
                splits += self._spread(split, self._inputs[name])
            else:
                splits.append(split)
        self._shares[step] = math.ceil(self._size / max(1, len(splits)))
        return StepPlan(splits, plan.partitions)

    def _spread(self, split: Split, input: Input) -> list[Split]:
        """Stretches from all over an input."""
        some = Split(split.branch, split.pieces[:: math.ceil(len(split.pieces) / MOST_FILES)])
        pieces = windows(some, input, max(1, self._size // PAIRS_PER_WINDOW)).pieces
        each = math.ceil(len(pieces) / MOST_SPLITS)
        return [Split(split.branch, pieces[at : at + each]) for at in range(0, len(pieces), each)]

    def share(self, task: MapTask) -> int:
        return self._shares[task.step]

    def pairs(self, attempt: Attempt, task: MapTask, batches: Iterable[Batch]) -> Iterator[Batch]:
        kept = self._pairs[task.step][task.index] = []
        left = self.share(task)
        for batch in batches:
            if left > 0:
                kept.append(batch)
            yield batch
            if (left := left - len(batch)) <= 0 and task.step not in self._whole_steps:
                return

    def pairs_of(self, step: int) -> list[Batch]:
        return [batch for _, batches in sorted(self._pairs[step].items()) for batch in batches]


def check_steps(
    here: InProcessRun, program: Program, size: int, tolerance: float
) -> Iterator[StepReport]:
    """A report for each step, up to one that cannot be run."""
    sample, spec = _Sample(here.run.spec, program, size), here.run.spec
    feed = Feed(record_limit=sample.share, plan=sample.plan, one_round=True)
    try:
        with _unattended(spec):
            here.run_steps(replace(program, tap=sample), feed)
        failed, failure = None, []
    except StoreError:
        raise
    except (Exception, SystemExit, _TooLong) as error:
        if here.latest is None:
            raise
        failed, failure = getattr(here.latest.task, "step", 0), [_fault(here, error)]
        in_reducer = isinstance(here.latest.task, ReduceTask) and not isinstance(error, _TooLong)
    for index, step in enumerate(program.steps):
        if index == failed and not in_reducer:
            yield StepReport("it failed", failure)
        elif (own := step.users_part()) is None:
            ran = "run for a later step" if index in sample.needed else "not run"
            remarks = failure if index == failed else []
            yield StepReport(f"no reducer or aggregator of yours to test; {ran}", remarks)
        else:
            summary, remarks = _test(here, index, own, sample.pairs_of(index), tolerance)
            # A counterexample says more than the error of a reducer that relies on its combiner.
            is_explained = index != failed or any(remark.is_fault for remark in remarks)
            yield StepReport(summary, remarks if is_explained else failure)
        if index == failed:
            return


def _test(
    here: InProcessRun, index: int, own: StepCode, batches: Sequence[Batch], tolerance: float
) -> StepReport:
    groups: dict[bytes, list[bytes]] = {}
    for batch in batches:
        for key, value in zip(batch.keys, batch.values, strict=True):
            groups.setdefault(key, []).append(value)
    sample = f"{sum(map(len, batches)):,} pairs"
    subject = Subject(own, here.new_attempt(ReduceTask(index, 0, 1, [])))
    try:
        with _unattended(here.run.spec):
            remark = remark_on(search(subject, groups, tolerance), subject)
    except _TooLong as error:
        remark = _fault(here, error)
    if own.combiner is None:
        return StepReport(f"{sample}, reordered; it has no combiner", [remark] if remark else [])
    if not remark and max(map(len, groups.values())) < TELLING_VALUES:
        advice = f"no key has {TELLING_VALUES} values in the sample, so this proves little"
        remark = Remark(False, f"{advice}; raise --sample")
    tried = "with the combiner off, once, repeated, regrouped and reordered"
    return StepReport(f"{sample}, {tried}", [remark] if remark else [])


def _fault(here: InProcessRun, error: BaseException) -> Remark:
    return Remark(True, str(error) if isinstance(error, _TooLong) else here.explain(error))


@contextlib.contextmanager
def _unattended(spec: JobSpec) -> Iterator[None]:
    """Trials repeat whatever the job's code prints, so nobody would see a debugger's prompt."""

    def give_up(*_: object) -> None:
        raise _TooLong(
            f"the job's code had not ended after {spec.task_timeout_seconds} s; look for an "
            "endless loop, lower --sample, or raise `taskTimeoutSeconds`"
        )

    with (
        open(os.devnull, "r+", encoding="utf-8", errors="replace") as nowhere,
        contextlib.redirect_stdout(nowhere),
        contextlib.redirect_stderr(nowhere),
    ):
        stdin, sys.stdin = sys.stdin, nowhere
        handler = signal.signal(signal.SIGALRM, give_up)
        signal.alarm(spec.task_timeout_seconds)
        try:
            yield
        finally:
            signal.alarm(0)
            signal.signal(signal.SIGALRM, handler)
            sys.stdin = stdin
