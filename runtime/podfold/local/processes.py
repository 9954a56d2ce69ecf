"""The operator's part, played on one machine: start the processes, watch them, and clean up."""

import contextlib
import http.client
import logging
import os
import secrets
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from pathlib import Path

import msgspec

from podfold.code.archive import left_out_of
from podfold.coordinator import Superseded, serve
from podfold.errors import JobError
from podfold.local.disk import work_folder
from podfold.local.door import leave_note
from podfold.protocol.pods import Outcome, Poll, Status, Stop
from podfold.protocol.run import Pod, Run
from podfold.store.routing import prepare_store
from podfold.worker import work
from podfold.worker.preload import preload

TASK_MEMORY_BYTES = 1 << 30
MOST_WORKER_RESTARTS = 10
POLL_SECONDS = 0.1
ENDING_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
INTERRUPTED = Stop("Interrupted", "interrupted; nothing was left behind", keep_history=False)

log = logging.getLogger(__name__)


def run_locally(run: Run, watch: Callable[[Status], None]) -> Outcome:
    """Run to the end, showing `watch` each status. Call it from a process with no other thread."""
    prepare_store(run)
    preload(run.spec, run.spec.mapper.slots)  # The coordinator and its loader share it too.
    try:
        return _supervise(run, watch)
    except KeyboardInterrupt:
        return Outcome(False, "interrupted twice; run it again to go on", "Interrupted")


def _supervise(run: Run, watch: Callable[[Status], None]) -> Outcome:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(work_folder())
        signals = stack.enter_context(_caught(*ENDING_SIGNALS))
        processes = stack.enter_context(contextlib.closing(_Processes()))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        pod = _pod(run, folder, listener)
        leave_note(run.id, pod)
        # The coordinator rings when it has the outcome, so a short job does not wait for a poll.
        bell, button = map(stack.enter_context, socket.socketpair())
        coordinator = processes.start(lambda: _coordinate(run, pod, listener, button))
        listener.close()
        if run.spec.shuffle.mode == "Sidecar":
            pod = _start_sidecar(run, pod, processes)
        worker = processes.start(lambda: work(run, pod), signal.SIGTERM)
        client = stack.enter_context(
            contextlib.closing(http.client.HTTPConnection(pod.coordinator))
        )
        started, restarts = time.monotonic(), 0
        while True:
            elapsed = time.monotonic() - started
            try:
                if (stop := _reason_to_stop(run, elapsed, bool(signals), restarts)) is not None:
                    _post(client, pod, "/stop", stop)
                poll = Poll([pod.name], {"mapper": 1, "reducer": 1})
                status = msgspec.json.decode(_post(client, pod, "/status", poll), type=Status)
            except (OSError, http.client.HTTPException):
                client.close()
                if (exit_code := processes.exit_code(coordinator)) is None:
                    # It is ending, or it closed a connection that was idle while we were stopped.
                    time.sleep(0.05)
                    continue
                status = Status("Finished", outcome=_left_outcome(pod, exit_code))
            watch(status)
            if status.outcome is not None:
                outcome = status.outcome
                return _with_remedy(run, outcome) if outcome.reason == "UserCode" else outcome
            if exit_code := processes.exit_code(worker):
                log.warning("the worker ended with code %d, and is started again", exit_code)
                worker = processes.start(lambda: work(run, pod), signal.SIGTERM)
                restarts += 1
            wait([bell], POLL_SECONDS)


def _reason_to_stop(run: Run, elapsed: float, interrupted: bool, restarts: int) -> Stop | None:
    deadline = run.spec.active_deadline_seconds
    if interrupted:
        return INTERRUPTED
    if deadline is not None and elapsed > deadline:
        return Stop("DeadlineExceeded", f"not done after {deadline} s; raise activeDeadlineSeconds")
    if restarts > MOST_WORKER_RESTARTS:
        return Stop("Crashed", "the worker process keeps dying; its errors are above")
    return None


def _coordinate(run: Run, pod: Pod, listener: socket.socket, button: socket.socket) -> None:
    """Like a pod's termination message, the file tells a parent that has missed the outcome."""
    outcome = serve(run, pod, listener, on_outcome=lambda: button.send(b"!"))
    Path(pod.work_folder, "outcome").write_bytes(msgspec.json.encode(outcome))


def _left_outcome(pod: Pod, exit_code: int) -> Outcome:
    if exit_code == 0:
        return msgspec.json.decode(Path(pod.work_folder, "outcome").read_bytes(), type=Outcome)
    message = f"the coordinator ended with code {exit_code}; run the job again to go on"
    return Outcome(False, message, "Crashed")


def _with_remedy(run: Run, outcome: Outcome) -> Outcome:
    with contextlib.suppress(JobError, OSError):
        remedy = left_out_of(outcome.message, run.spec, Path(run.local_folder or ""))
        return msgspec.structs.replace(outcome, message=outcome.message + remedy)
    return outcome


def _pod(run: Run, folder: str, listener: socket.socket) -> Pod:
    slots = run.spec.mapper.slots
    machine_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return Pod(
        token=secrets.token_hex(16),
        name=f"local-{os.getpid()}",  # A resumed run must know the old sidecar for gone.
        node=socket.gethostname(),
        ip="127.0.0.1",
        work_folder=folder,
        coordinator=f"127.0.0.1:{listener.getsockname()[1]}",
        slots=slots,
        memory_bytes=min(slots * TASK_MEMORY_BYTES, machine_bytes // 2),
    )


def _start_sidecar(run: Run, pod: Pod, processes: "_Processes") -> Pod:
    from podfold.sidecar import Sidecar

    with socket.create_server(("127.0.0.1", 0)) as listener:
        processes.start(lambda: Sidecar(run, pod, listener).serve_forever())
        return msgspec.structs.replace(pod, sidecar_port=listener.getsockname()[1])


def _post(client: http.client.HTTPConnection, pod: Pod, path: str, message: object) -> bytes:
    headers = {"Authorization": f"Bearer {pod.token}"}
    client.request("POST", path, msgspec.json.encode(message), headers)
    return client.getresponse().read()


@contextlib.contextmanager
def _caught(*signals: signal.Signals) -> Iterator[list[int]]:
    """The first signal is noted, and a second interrupts. One that nohup ignores stays ignored."""
    caught: list[int] = []

    def catch(number: int, _: object) -> None:
        caught.append(number)
        if len(caught) == 2:
            raise KeyboardInterrupt

    before = {
        each: signal.signal(each, catch)
        for each in signals
        if signal.getsignal(each) != signal.SIG_IGN or each == signal.SIGINT
    }
    try:
        yield caught
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


@dataclass
class _Processes:
    """Forked children that end with this process, even if it is killed."""

    _endings: dict[int, signal.Signals] = field(default_factory=dict)  # by process ID
    _lifeline: tuple[int, int] = field(default_factory=os.pipe)

    def start(self, main: Callable[[], object], ending: signal.Signals = signal.SIGKILL) -> int:
        """A child with children of its own needs an `ending` that lets it end them first."""
        sys.stdout.flush()
        # Until the child has its own handlers, ours would swallow the signal that is to end it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
        if pid := os.fork():
            self._endings[pid] = ending
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            return pid
        exit_code = 1
        try:
            # Ctrl-C reaches all of us. The parent alone acts on it, so that the run is cleaned up.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.dup2(2, 1)
            os.close(self._lifeline[1])
            threading.Thread(target=self._follow_parent, args=(ending,), daemon=True).start()
            main()
            exit_code = 0
        except Superseded as reason:
            print(reason, file=sys.stderr)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(exit_code)

    def _follow_parent(self, ending: signal.Signals) -> None:
        os.read(self._lifeline[0], 1)
        signal.pthread_kill(threading.main_thread().ident or 0, ending)

    def exit_code(self, pid: int) -> int | None:
        """Given once, when the child has ended."""
        if pid not in self._endings:
            return None
        ended, status = os.waitpid(pid, os.WNOHANG)
        self._endings.pop(ended, None)
        return os.waitstatus_to_exitcode(status) if ended else None

    def close(self) -> None:
        for pid, ending in self._endings.items():
            os.kill(pid, ending)
        for pid in self._endings:
            os.waitpid(pid, 0)
        for end in self._lifeline:
            os.close(end)
