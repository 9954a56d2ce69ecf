"""Inside a slot's process: load the job once, then run one attempt after another."""

import contextlib
import faulthandler
import gc
import mmap
import os
import shutil
import signal
import struct
import sys
import threading
import time
from multiprocessing.connection import Connection

import msgspec

from podfold.engine.core import pulse
from podfold.engine.workspace import Workspace, buffer_bytes_for
from podfold.protocol.run import Pod, Run
from podfold.protocol.tasks import Assignment, Result
from podfold.store import Store, open_store
from podfold.tasks import Program, load_program
from podfold.tasks.attempt import Attempt
from podfold.tasks.failures import failure_of
from podfold.tasks.folders import Folders
from podfold.tasks.running import run_task

PROGRESS = struct.Struct("dQ")  # fraction and pulse, in memory that the worker shares
BEAT_SECONDS = 0.25


class Child:
    def __init__(self, run: Run, pod: Pod, progress: mmap.mmap) -> None:
        self._run, self._pod, self._progress = run, pod, progress
        self._store: Store = open_store(run, pod.token)
        self._program: Program | None = None
        self._attempt: Attempt | None = None

    def serve(self, connection: Connection, worker_pid: int) -> None:
        # A slot has one core. numpy and Arrow would start a thread for each of the machine's.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        faulthandler.enable(2)  # A crash in a library then leaves a traceback in the log.
        threading.Thread(target=self._beat, args=(worker_pid,), daemon=True).start()
        # Load while the coordinator is still planning. If it fails, the first attempt will say so.
        with contextlib.suppress(Exception):
            self._load()
        while True:
            assignment = msgspec.msgpack.decode(connection.recv_bytes(), type=Assignment)
            result = self._attempt_task(assignment)
            sys.stdout.flush()
            sys.stderr.flush()
            connection.send_bytes(msgspec.msgpack.encode(result))

    def _load(self) -> Program:
        if self._program is None:
            self._program = load_program(self._run, self._pod, self._store)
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
        )
        self._attempt = attempt = Attempt(
            assignment.attempt,
            assignment.task,
            run,
            pod,
            self._store,
            workspace,
            assignment.sidecar,
        )
        try:
            workspace.folder.mkdir()
            return run_task(attempt, self._load())
        except BaseException as error:  # sys.exit() in a mapper is a failure too.
            return failure_of(attempt.id, error, attempt.place)
        finally:
            self._attempt = None
            shutil.rmtree(workspace.folder, ignore_errors=True)

    def _beat(self, worker_pid: int) -> None:
        while os.getppid() == worker_pid:
            attempt = self._attempt
            PROGRESS.pack_into(self._progress, 0, attempt.fraction if attempt else 0, pulse())
            time.sleep(BEAT_SECONDS)
        os.killpg(0, signal.SIGKILL)  # The worker was killed, and could not end this process.
