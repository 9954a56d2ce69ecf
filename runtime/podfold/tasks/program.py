"""A job's code as steps. Every process builds them anew, so no code is ever pickled."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from podfold.attempt.context import Attempt
from podfold.code import environment
from podfold.code.dependencies import Dependencies
from podfold.code.environment import Surroundings
from podfold.engine.core import Batch
from podfold.protocol.run import Pod, Run
from podfold.protocol.shapes import StepShape
from podfold.protocol.tasks import MapTask
from podfold.spec import JobSpec
from podfold.steps import python
from podfold.steps.base import StepCode
from podfold.steps.chunks import Lines, Records
from podfold.steps.rewrite import with_rewrites
from podfold.store import Store


class Tap:
    """What a task passes on goes through here, so that a run in one process can look at it."""

    def pairs(self, attempt: Attempt, task: MapTask, batches: Iterable[Batch]) -> Iterable[Batch]:
        return batches

    def records(
        self, index: int, steps: Iterable[int], chunks: Iterable[tuple[int, Records | Lines]]
    ) -> Iterable[tuple[int, Records | Lines]]:
        return chunks


@dataclass(frozen=True)
class Program:
    steps: Sequence[StepCode]
    # Those that job() took. The spec's other parameters only fill in URLs and `where`.
    params: Mapping[str, str] = field(default_factory=dict)
    tap: Tap = field(default_factory=Tap)

    @property
    def shapes(self) -> list[StepShape]:
        return [step.shape for step in self.steps]


def load_program(run: Run, pod: Pod, store: Store) -> Program:
    around = environment.enter(run, pod, store)
    Dependencies(run, pod, store, around)  # It refuses a file that the archive lacks.
    return build_program(run, pod, around)


def build_program(run: Run, pod: Pod, around: Surroundings) -> Program:
    """This is where the job's imports and its job() run."""
    if run.spec.streaming is None:
        return program_of(run.spec, *python.load_steps(run.spec, around.side_files))
    from podfold.steps.streaming.step import load_steps

    return program_of(run.spec, load_steps(run, pod, run.spec.streaming, around), {})


def program_of(spec: JobSpec, steps: Sequence[StepCode], params: Mapping[str, str]) -> Program:
    return Program(with_rewrites(steps) if spec.incremental.enabled else steps, params)
