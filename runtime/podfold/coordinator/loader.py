"""Loading the job in a child process, which sends back only its steps and its fingerprint.

So none of the job's code runs in the coordinator. Code that crashes, or that never returns and
holds the GIL, fails the run with a message, and the coordinator cleans up as after any failure.
"""

import contextlib
import faulthandler
import fcntl
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

import msgspec

from podfold.attempt.process_group import ProcessGroup
from podfold.code.fingerprint import Observed
from podfold.coordinator.state.errors import Failed
from podfold.coordinator.state.shared import SharedState
from podfold.errors import JobError, StoreUnavailable
from podfold.privacy import packed
from podfold.protocol.run import Pod, Run
from podfold.protocol.shapes import StepShape
from podfold.store import open_store

# A short `taskTimeoutSeconds` is chosen for tasks, and must leave time to import a large library.
LEAST_LOAD_SECONDS = 10.0
_POLL_SECONDS = 0.2
_OWN_FRAMES = (str(Path(__file__).parents[1]), "<frozen ")


class Importing(msgspec.Struct, tag=True):
    """pip and the downloads are done. They may take any time, but what follows may not."""


class Loaded(msgspec.Struct, tag=True):
    shapes: list[StepShape]
    fingerprint: Observed
    params: list[str]  # those that job() took


class NotLoaded(msgspec.Struct, tag=True):
    reason: str
    message: str
    unavailable: bool  # The store did not answer, so the child waits to be asked again.


class Loader:
    def __init__(self, run: Run, pod: Pod, listener: socket.socket) -> None:
        """Forks, so make it before any thread that takes locks has started."""
        self._timeout_seconds = run.spec.task_timeout_seconds and max(
            run.spec.task_timeout_seconds, LEAST_LOAD_SECONDS
        )
        self._loaded: Loaded | None = None
        self._stack = tempfile.TemporaryFile(dir=pod.work_folder)  # noqa: SIM115
        self._connection, childs_end = multiprocessing.Pipe()
        lifeline, self._lifeline = os.pipe()
        sys.stdout.flush()
        pid = os.fork()
        if pid == 0:
            listener.close()
            self._connection.close()
            os.close(self._lifeline)
            _become_child(run, pod, childs_end, lifeline, self._stack.fileno())
        self._child = ProcessGroup(pid)
        childs_end.close()
        os.close(lifeline)

    def load(self, shared: SharedState) -> Loaded:
        """Have the child load the job. After `StoreUnavailable` it may be called again."""
        if self._loaded is None:
            with contextlib.suppress(OSError):  # If the child has died, `_receive` finds that out.
                self._connection.send_bytes(b"")
        deadline = None
        while self._loaded is None:
            shared.check_stop()
            match self._receive():
                case Importing() if self._timeout_seconds:
                    deadline = time.monotonic() + self._timeout_seconds
                case Loaded() as loaded:
                    self._loaded = loaded
                    self.close()
                case NotLoaded(reason, message, unavailable):
                    raise StoreUnavailable(message) if unavailable else Failed(reason, message)
                case None if deadline is not None and time.monotonic() > deadline:
                    raise self._stuck()
                case None if shared.terminated_at:
                    shared.wait()  # This ends in `Superseded`, unless a Stop comes in time.
        return self._loaded

    def close(self) -> int:
        """End the child and whatever it started, and return its exit code."""
        if self._connection.closed:
            return 0
        exit_code = self._child.end()
        self._connection.close()
        self._stack.close()
        os.close(self._lifeline)
        return exit_code

    def _receive(self) -> Importing | Loaded | NotLoaded | None:
        ended = self._child.has_ended()
        try:
            if self._connection.poll(_POLL_SECONDS):
                message: Importing | Loaded | NotLoaded = msgspec.msgpack.decode(
                    self._connection.recv_bytes(), type=Importing | Loaded | NotLoaded
                )
                return message
        except (EOFError, OSError):
            raise self._crashed() from None
        if ended:
            raise self._crashed()
        return None

    def _stuck(self) -> Failed:
        os.kill(self._child.pid, signal.SIGUSR1)
        time.sleep(_POLL_SECONDS)
        place = self._place()
        self.close()
        return Failed(
            "TaskTimeout",
            f"the job's imports and job() have not returned after {self._timeout_seconds:g} s; "
            "job() should only describe the steps, so move slow work into a mapper, or raise "
            f"`taskTimeoutSeconds`{place}",
        )

    def _crashed(self) -> Failed:
        place, exit_code = self._place(), self.close()
        how = f"exited with code {exit_code}"
        if exit_code < 0:
            how = f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"
        return Failed(
            "UserCode",
            f"the process that ran the job's imports and job() {how}; look there for a crash in a "
            f"library, os._exit() or a lack of memory{place}",
        )

    def _place(self) -> str:
        """The innermost frames that the child's `faulthandler` has written, outermost first."""
        lines = os.pread(self._stack.fileno(), 1 << 16, 0).decode(errors="replace").splitlines()
        frames = [line for line in lines if line.startswith('  File "')]
        theirs = [line for line in frames if not line.partition('"')[2].startswith(_OWN_FRAMES)]
        return "\n".join([". It was at:", *reversed(theirs[:10])]) if theirs else ""


def _become_child(
    run: Run, pod: Pod, connection: Connection, lifeline: int, stack: int
) -> NoReturn:
    try:
        os.setpgid(0, 0)
        # When the coordinator dies, the kernel closes its end of this pipe and sends our group
        # SIGIO, which ends it. A thread that watched for that could be kept waiting for the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        faulthandler.enable(stack, all_threads=False)
        faulthandler.register(signal.SIGUSR1, stack, all_threads=False)
        while True:
            connection.recv_bytes()
            answer = _load(run, pod, connection)
            sys.stdout.flush()
            sys.stderr.flush()
            connection.send_bytes(msgspec.msgpack.encode(answer))
    except (EOFError, ConnectionError):
        pass  # The coordinator has gone.
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _load(run: Run, pod: Pod, connection: Connection) -> Loaded | NotLoaded:
    from podfold.attempt.failures import printable
    from podfold.code import environment
    from podfold.code.dependencies import Dependencies
    from podfold.tasks.program import build_program

    store = open_store(run)
    try:
        around = environment.enter(run, pod, store)
        dependencies = Dependencies(run, pod, store, around)
        connection.send_bytes(msgspec.msgpack.encode(Importing()))
        program = build_program(run, pod, around)
        used, recent = dependencies.fingerprint()
        return Loaded(program.shapes, Observed(used.strict, used.loose | recent), [*program.params])
    except JobError as error:
        message = printable(packed(error.text))
        return NotLoaded(error.reason, message, isinstance(error, StoreUnavailable))
