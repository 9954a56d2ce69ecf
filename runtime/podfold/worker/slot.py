"""A slot as its worker sees it: a child process that runs one attempt at a time."""

import contextlib
import mmap
import multiprocessing
import os
import re
import signal
import sys
import traceback
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from podfold.attempt.failures import MEMORY_REMEDY
from podfold.attempt.folders import Folders
from podfold.attempt.process_group import ProcessGroup
from podfold.protocol.reports import Assignment, Failure, Outlook, Result, Running
from podfold.protocol.run import Pod, Run
from podfold.worker.child import PROGRESS, Child
from podfold.worker.devices import devices_of_pod, variables_of_slot
from podfold.worker.peephole import Peephole

LOG_BYTES = 32 << 10
MOST_COPIED_BYTES = 16 << 20


class Slot:
    def __init__(self, run: Run, pod: Pod, number: int) -> None:
        self.number = number  # which decides its GPUs
        self.attempt: str | None = None
        self._log = b""
        self._copy = Folders(pod).printed if run.local_folder else None
        self._oom_kills = _oom_kills()
        self._progress = mmap.mmap(-1, PROGRESS.size)
        self._peephole = Peephole()
        self.connection, childs_end = multiprocessing.Pipe()
        self.output, childs_output = os.pipe()
        worker_pid = os.getpid()
        pid = os.fork()
        if pid == 0:
            self.connection.close()
            count = run.spec.roles[pod.role].resources.devices if pod.role else 0
            os.environ |= variables_of_slot(number, pod.slots, devices_of_pod(count, os.environ))
            shared = self._progress, self._peephole
            _become_child(
                childs_output, lambda: Child(run, pod, *shared).serve(childs_end, worker_pid)
            )
        self._child = ProcessGroup(pid)
        childs_end.close()
        os.close(childs_output)
        os.set_blocking(self.output, False)

    def start(self, assignment: Assignment) -> None:
        self.attempt, self._log = assignment.attempt, b""
        self._peephole.reset()
        with contextlib.suppress(OSError):  # If the child has died, `result` will find that out.
            self.connection.send_bytes(msgspec.msgpack.encode(assignment))

    def running(self) -> Running:
        assert self.attempt is not None
        fraction, progress, records, owner, *outlook = PROGRESS.unpack(self._progress)
        is_own = owner == zlib.crc32(self.attempt.encode())  # and not left by the one before
        found = Outlook(*outlook) if is_own else None
        glimpse = self._peephole.look(self.attempt, self._child.pid)
        return Running(self.attempt, fraction, progress, records, found, glimpse)

    def relay_output(self) -> None:
        """What users' code prints goes to the pod's log, and its end into a failure's report."""
        with contextlib.suppress(BlockingIOError):
            data = os.read(self.output, 1 << 20)
            self._log = (self._log + data)[-LOG_BYTES:]
            with contextlib.suppress(OSError):
                sys.stderr.buffer.write(data)
                sys.stderr.buffer.flush()
            if self._copy and data:
                with contextlib.suppress(OSError), self._copy.open("ab") as copy:
                    if copy.tell() > MOST_COPIED_BYTES:
                        copy.truncate(0)
                    copy.write(data)

    @property
    def has_died(self) -> bool:
        return self._child.has_ended()

    def result(self) -> Result | None:
        """Call when `connection` is ready or the child has died. Then the slot is closed."""
        result: Result | None = None
        with contextlib.suppress(EOFError, OSError):
            if self.connection.poll():
                result = msgspec.msgpack.decode(self.connection.recv_bytes(), type=Result)
        self.relay_output()
        if result is None:
            status = self.close()
            if self.attempt is not None:
                result = _crash(self.attempt, status, _oom_kills() > self._oom_kills)
                if file := self._peephole.file:
                    result = replace(result, message=f"{result.message}. It last opened {file}")
        self.attempt = None
        if isinstance(result, Failure):
            return replace(result, log=self._log.decode(errors="replace") + result.log)
        return result

    def close(self) -> int:
        """End the child and whatever it started, and return its exit code."""
        exit_code = self._child.end()
        self.connection.close()
        os.close(self.output)
        self._peephole.close()
        return exit_code


def _become_child(output: int, serve: Callable[[], None]) -> NoReturn:
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        sys.stdout = sys.stderr = open(2, "w", 1, "utf-8", "backslashreplace")  # noqa: SIM115
        serve()
    except EOFError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _crash(attempt: str, exit_code: int, memory_ran_out: bool) -> Failure:
    if exit_code == -signal.SIGKILL and memory_ran_out:
        message = f"the task ran out of memory and was killed; {MEMORY_REMEDY}"
        return Failure(attempt, "charged", "OutOfMemory", message)
    how = f"exited with code {exit_code}"
    if exit_code < 0:
        how = f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"
    message = f"the task's process {how}; look in its log for a crash in a library or os._exit()"
    return Failure(attempt, "charged", "Crashed", message)


def _oom_kills() -> int:
    """How many processes this machine's kernel has killed for want of memory."""
    with contextlib.suppress(OSError):
        if found := re.search(r"oom_kill (\d+)", Path("/proc/vmstat").read_text()):
            return int(found[1])
    return 0
