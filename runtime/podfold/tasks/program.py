"""A job's code as steps. Every process builds them anew, so no code is ever pickled."""

from collections.abc import Sequence
from dataclasses import dataclass

from podfold.protocol.run import Pod, Run
from podfold.protocol.tasks import StepShape
from podfold.store import Store
from podfold.tasks import environment
from podfold.tasks.python import load_steps
from podfold.tasks.step import StepCode


@dataclass(frozen=True)
class Program:
    steps: Sequence[StepCode]

    @property
    def shapes(self) -> list[StepShape]:
        return [step.shape for step in self.steps]


def load_program(run: Run, pod: Pod, store: Store) -> Program:
    """Changes this process's working directory and import path to the job's."""
    environment.enter(run, pod)
    files = environment.side_files(run, pod, store)
    return Program(load_steps(run.spec, files))
