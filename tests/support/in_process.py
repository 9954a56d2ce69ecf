"""A whole run on one thread: the real coordinator, whose waits run the real tasks.

It takes a few hundredths of a second, since it starts no process and waits for no clock or disk.
"""

import tempfile
import uuid
from pathlib import Path
from unittest import mock

import msgspec

from podfold import counters
from podfold.attempt.context import Attempt
from podfold.attempt.failures import failure_of
from podfold.attempt.folders import Folders
from podfold.code.fingerprint import changes
from podfold.coordinator.driver import Driver
from podfold.coordinator.incremental.catalogue import Versions
from podfold.coordinator.state import lease
from podfold.engine.workspace import Workspace
from podfold.local import located_spec
from podfold.local.in_process import InlineWorker
from podfold.protocol.reports import Result
from podfold.protocol.run import Pod, Run
from podfold.spec import JobSpec
from podfold.steps.python import load_steps
from podfold.store import open_store
from podfold.tasks.dispatch import run_task
from podfold.tasks.program import program_of


class Killed(BaseException):
    pass


class _OnlyCodeChanges:
    def __init__(self, spec):
        self._declared = {"the job's code": spec.code or ""}

    def versions(self):
        return Versions(self._declared)

    def changes_since(self, kept):
        return changes(kept.declared, self._declared)


class _Working(InlineWorker):
    def __init__(self, run, program, folder, kill_at):
        self._run, self._program, self._kill_at = run, program, kill_at
        self._pod = Pod("", Path(folder).name, "node", "", work_folder=folder)
        Folders(self._pod).held.mkdir()
        super().__init__(run, self._pod.name, self._work)

    def repeat(self, seconds, action):
        pass

    def _work(self, assignment):
        if self._kill_at(assignment.task):
            raise Killed
        run, folder = self._run, Path(tempfile.mkdtemp(dir=self._pod.work_folder))
        workspace = Workspace(folder, 1 << 20, run.spec.shuffle, run.spec.combine)
        store = open_store(run)
        attempt = Attempt(assignment.attempt, assignment.task, run, self._pod, store, workspace)
        attempt.tag, attempt.outputs = assignment.tag, assignment.outputs
        try:
            result = run_task(attempt, self._program)
        except Exception as error:
            result = failure_of(attempt.id, error, attempt.place)
        return msgspec.json.decode(msgspec.json.encode(result), type=Result)


def new_run(folder, **spec):
    spec = located_spec(msgspec.convert({"maxAttempts": 1} | spec, JobSpec), folder)
    return Run(uuid.uuid4().hex, "test", spec, local_folder=str(folder))


def coordinate(run, kill_at=lambda task: False, store=None):
    """One coordinator's life. Only it uses `store`, and its tasks do not."""
    program = program_of(run.spec, *load_steps(run.spec, {}))
    with (
        tempfile.TemporaryDirectory() as work_folder,
        mock.patch("os.fsync"),
        mock.patch.object(counters.current, "folder", None),  # Later tests must not find it.
        mock.patch.object(lease, "this_process", return_value=None),  # It outlives each.
    ):
        return Driver(
            run,
            store or open_store(run),
            _Working(run, program, work_folder, kill_at).shared,
            address="",
            load_shapes=lambda: program.shapes,
            job_as_loaded=lambda: _OnlyCodeChanges(run.spec),
        ).drive()


def run_in_process(folder, kill_at=lambda task: False, **spec):
    """The outcome of a Python job whose paths start at `folder`.

    The first coordinator dies before a task for which `kill_at` is true, and a second goes on.
    """
    run = new_run(folder, **spec)
    try:
        return coordinate(run, kill_at)
    except Killed:
        return coordinate(run)
