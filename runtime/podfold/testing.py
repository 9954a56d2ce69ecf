"""For the unit tests of your own jobs and aggregators. Everything runs in the calling process."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from random import Random
from typing import Any, TypeVar, cast, overload

from podfold.agg.base import Aggregator, select
from podfold.attempt.context import Attempt
from podfold.dataset import Dataset
from podfold.engine import core
from podfold.engine.core import Batch
from podfold.local.check.arrangements import PLAIN
from podfold.local.check.comparing import TOLERANCE, Difference
from podfold.local.check.explain import remark_on
from podfold.local.check.trials import Subject, as_sorted_run, search
from podfold.local.in_process import Collector, Feed, InProcessRun, in_process
from podfold.protocol.shapes import tables_of_steps
from podfold.protocol.tasks import MapTask, ReduceTask
from podfold.spec import Combine, Input, JobSpec, Output
from podfold.steps.base import StepCode
from podfold.steps.chunks import Records, objects_of
from podfold.steps.python.load import steps_of
from podfold.tasks.program import Program

__all__ = ["check_laws", "run_job"]

_T = TypeVar("_T")
_LAW_ROUNDS = (2, 3, 3, 3, 4, 4, 5, 6, 8, 12, 20, 50, 1_000_000)


@overload
def run_job(job: Callable[..., Dataset[_T]], /, **arguments: Any) -> list[_T]: ...
@overload
def run_job(
    job: Callable[..., Mapping[str, Dataset[Any]]], /, **arguments: Any
) -> dict[str, list[Any]]: ...
def run_job(job: Callable[..., object], /, **arguments: Any) -> list[Any] | dict[str, list[Any]]:
    """The records that a job makes of inputs given as lists, as one reducer would write them.

    Name each of `job`'s parameters: `run_job(job, books=["a b", "b"], top="10")`. As in a real
    run, a combiner sees only some of the values, and they do not arrive in the input's order.
    A job with several outputs gives a dict, with each table's records.
    """
    parameters = inspect.signature(job).parameters.values()
    names = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY and p.name in arguments]
    keywords = {name: arguments.pop(name) for name in names}
    given: dict[str, list[Any]] = {}
    for name, records in arguments.items():
        if isinstance(records, str | bytes | dict):
            raise TypeError(f"the input {name} is a {type(records).__name__}; give a list of them")
        given[name] = list(records)
    steps = steps_of(job, list(arguments), keywords)
    sink = _Unevenly(steps)
    with _in_process(given) as here:
        here.run_steps(Program(steps, tap=sink), Feed(given))
    tables = {
        table: [each for chunk in sink.chunks_of(step) for each in objects_of(cast(Records, chunk))]
        for step, table in tables_of_steps([step.shape for step in steps]).items()
    }
    return tables.get("", tables)


def check_laws(
    aggregator: Aggregator,
    values: Iterable[Any],
    *,
    seed: int = 0,
    equal: Callable[[Any, Any], bool] | None = None,
) -> None:
    """Raise AssertionError if the order or the grouping of some of `values` changes the result.

    States are stored and read back between merges, as in a run. Floats may differ by 1e-9 of their
    size, and items that only change places are a warning; `equal(a, b)` replaces both rules.
    """
    (step,) = steps_of(lambda values: values.aggregate(aggregator), ["values"], {})
    selected = core.encode_values(select(aggregator, value) for value in values)
    groups = {core.encode_keys(["key"])[0]: list(selected)}
    if any(len(encoded) < 3 for encoded in groups.values()):
        raise ValueError("check_laws needs three values or more to group them in different ways")

    def compare(a: list[Any], b: list[Any]) -> Difference:
        assert equal is not None
        return Difference.NONE if core.is_true(equal(a[0][1], b[0][1]), equal) else Difference.REAL

    with _in_process([]) as here:
        subject = Subject(step, here.new_attempt(ReduceTask(0, 0, 1, [])))
        verdict = search(
            subject, groups, TOLERANCE, seed=seed, rounds=_LAW_ROUNDS, compare=equal and compare
        )
        remark = remark_on(verdict, subject)
        whole = subject.plain_result(PLAIN.place(groups, Random(seed)))
    if remark is not None and (remark.is_fault or isinstance(verdict.obstacle, str)):
        raise AssertionError(remark.text)
    if isinstance(whole, BaseException):
        raise whole
    if remark is not None:
        warnings.warn(remark.text, stacklevel=2)


def _in_process(names: Iterable[str]) -> AbstractContextManager[InProcessRun]:
    # Any one file gives an input the one task that then reads its list.
    inputs = {name: Input(__file__, "file") for name in names}
    spec = JobSpec(inputs, Output("/out"), code="", combine=Combine(mode="Never"))
    return in_process("test", spec, Path.cwd())


class _Unevenly(Collector):
    """As if each map were two tasks, of which the first combines and the second finishes first."""

    def __init__(self, steps: Sequence[StepCode]) -> None:
        super().__init__(tables_of_steps([step.shape for step in steps]), writes=False)
        self._code = steps

    def pairs(self, attempt: Attempt, task: MapTask, batches: Iterable[Batch]) -> Iterator[Batch]:
        pairs = [pair for batch in batches for pair in zip(batch.keys, batch.values, strict=True)]
        half = (len(pairs) + 1) // 2
        yield from as_sorted_run(pairs[half:])
        first, combiner = as_sorted_run(pairs[:half]), self._code[task.step].combiner
        yield from combiner.combine(first, attempt.workspace) if combiner and pairs else first
