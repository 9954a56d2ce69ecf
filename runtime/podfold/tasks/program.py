"""A job's code as steps. Every process builds them anew, so no code is ever pickled."""

from collections.abc import Sequence
from dataclasses import dataclass

from podfold.protocol.run import Pod, Run
from podfold.protocol.tasks import StepShape
from podfold.store import Store
from podfold.tasks import environment, python
from podfold.tasks.step import StepCode


@dataclass(frozen=True)
class Program:
    steps: Sequence[StepCode]

    @property
    def shapes(self) -> list[StepShape]:
        return [step.shape for step in self.steps]


def load_program(run: Run, pod: Pod, store: Store) -> Program:
    """Changes this process's working directory and import path to the job's."""
    libraries = environment.enter(run, pod)
    files = environment.side_files(run, pod, store)
    if run.spec.streaming is None:
        return Program(python.load_steps(run.spec, files))
    from podfold.tasks import streaming

    return Program(streaming.load_steps(run, pod, run.spec.streaming, files, libraries))
