"""Inside a slot's process: load the job once, then run one attempt after another."""

import contextlib
import faulthandler
import gc
import logging
import mmap
import os
import shutil
import signal
import struct
import sys
import threading
import time
import zlib
from collections import defaultdict
from multiprocessing.connection import Connection

import msgspec

from podfold.attempt.context import Attempt
from podfold.attempt.failures import failure_of
from podfold.attempt.folders import Folders
from podfold.code import environment
from podfold.code.dependencies import Dependencies
from podfold.counters import current
from podfold.engine.combine_policy import Policies, new_policies
from podfold.engine.core import note_progress
from podfold.engine.workspace import Workspace, buffer_bytes_for
from podfold.errors import StoreError
from podfold.protocol.reports import Assignment, Outlook, Result, Success
from podfold.protocol.run import Pod, Run
from podfold.protocol.tasks import PoolCheckTask
from podfold.protocol.usage import Glimpse
from podfold.shuffle import ReadAhead
from podfold.store import Store, open_store
from podfold.tasks.dispatch import run_task
from podfold.tasks.program import Program, build_program
from podfold.worker.peephole import Peephole
from podfold.worker.sampler import Account, Sampler

# A `Running` in memory that the worker shares: the fraction done, a count of progress, the records
# read, a checksum of the ID of the attempt that has an `Outlook`, and the fields of that.
PROGRESS = struct.Struct("dQqqdqd??")
BEAT_SECONDS = 0.25

log = logging.getLogger(__name__)


class Child:
    def __init__(self, run: Run, pod: Pod, progress: mmap.mmap, peephole: Peephole) -> None:
        self._run, self._pod, self._progress = run, pod, progress
        self._peephole, self._sampler = peephole, Sampler()
        self._store: Store = open_store(run, pod.token, pod.node)
        self._around: environment.Surroundings | None = None
        self._dependencies: Dependencies | None = None
        self._program: Program | None = None
        self._attempt: Attempt | None = None
        self._read_ahead = ReadAhead()
        self._policies = defaultdict[int | None, Policies](new_policies)  # by step

    def serve(self, connection: Connection, worker_pid: int) -> None:
        faulthandler.enable(2)  # A crash in a library then leaves a traceback in the log.
        threading.Thread(target=self._beat, args=(worker_pid,), daemon=True).start()
        self._peephole.answer_signals()
        current.on_open = self._peephole.post_file
        # Load while the coordinator is still planning. If it fails, the first attempt will say so.
        try:
            self._load()
        except Exception:
            log.info("the job does not load, and is tried again with the first task")
        while True:
            assignment = msgspec.msgpack.decode(connection.recv_bytes(), type=Assignment)
            result = self._attempt_task(assignment)
            sys.stdout.flush()
            sys.stderr.flush()
            connection.send_bytes(msgspec.msgpack.encode(result))

    def _load(self) -> Program:
        run, pod, store = self._run, self._pod, self._store
        if self._around is None or self._dependencies is None:
            self._around = environment.enter(run, pod, store)
            self._dependencies = Dependencies(run, pod, store, self._around)
        if self._program is None:
            self._program = build_program(run, pod, self._around)
            # Records are short-lived and rarely in cycles; what is loaded now stays for good.
            gc.freeze()
            gc.set_threshold(50_000, 20, 100)
        return self._program

    def _attempt_task(self, assignment: Assignment) -> Result:
        run, pod = self._run, self._pod
        workspace = Workspace(
            Folders(pod).attempts / assignment.attempt,
            buffer_bytes_for(run.spec.shuffle, pod.memory_bytes // pod.slots),
            run.spec.shuffle,
            run.spec.combine,
            self._policies[getattr(assignment.task, "step", None)],
        )
        self._attempt = attempt = Attempt(
            assignment.attempt,
            assignment.task,
            run,
            pod,
            self._store,
            workspace,
            assignment.sidecar,
            self._read_ahead,
            assignment.tag,
            assignment.outputs,
        )
        self._sampler.account = account = Account(workspace.counters)
        result: Result
        try:
            workspace.folder.mkdir()
            result = self._run_task(attempt)
        except BaseException as error:  # sys.exit() in a mapper is a failure too.
            result = failure_of(attempt.id, error, attempt.place, attempt.input_files)
        finally:
            self._attempt = self._sampler.account = None
            shutil.rmtree(workspace.folder, ignore_errors=True)
        return msgspec.structs.replace(result, usage=account.usage())

    def _run_task(self, attempt: Attempt) -> Success:
        try:
            success = run_task(attempt, self._load())
        except Exception:
            # An edit that broke the task explains more than the error that it led to.
            with contextlib.suppress(StoreError, OSError):
                self._confirm_code()
            raise
        attempt.place = None
        if isinstance(attempt.task, PoolCheckTask) and self._dependencies:
            self._dependencies.look_at(attempt.task.names)
        self._confirm_code()
        return success

    def _confirm_code(self) -> None:
        if self._dependencies:
            self._dependencies.confirm()

    def _beat(self, worker_pid: int) -> None:
        while os.getppid() == worker_pid:
            fraction, records, owner, outlook = 0.0, 0, -1, Outlook(0, 0)
            if attempt := self._attempt:
                fraction, records = attempt.fraction, attempt.workspace.counters["mapInputRecords"]
                if found := attempt.pace.outlook(time.monotonic(), note_progress()):
                    owner, outlook = zlib.crc32(attempt.id.encode()), found
                if account := self._sampler.account:
                    self._peephole.post(attempt.id, Glimpse(account.usage(), account.place))
            else:
                self._peephole.post("", Glimpse(place="" if self._program else "loading code"))
            fields = fraction, note_progress(), records, owner, *msgspec.structs.astuple(outlook)
            PROGRESS.pack_into(self._progress, 0, *fields)
            self._sampler.sample_for(BEAT_SECONDS)
        os.killpg(0, signal.SIGKILL)  # The worker was killed, and could not end this process.
