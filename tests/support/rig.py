"""A run's real coordinators, workers and sidecars as processes, with the test as their operator.

They are forked, which costs no imports, and their waits are shortened.
"""

import gc
import http.client
import itertools
import multiprocessing
import os
import signal
import socket
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from podfold.coordinator import Superseded, serve, server
from podfold.coordinator.state import lease, shared
from podfold.errors import StoreUnavailable
from podfold.protocol.pods import EndedPod, Outcome, Poll, Status
from podfold.protocol.run import Pod, Run
from podfold.scheduler import bundling
from podfold.sidecar import Sidecar
from podfold.spec import JobSpec
from podfold.store import files, routing, s3_uploads
from podfold.store.blobs.base import BlobWriter
from podfold.store.hdfs.store import HdfsWriter
from podfold.worker import link, loop, work
from probe_job import until

TOKEN = "the-token"
QUICK = [
    (server, "POLL_SECONDS", 0.2),
    (shared, "TICK_SECONDS", 0.1),
    (shared, "STOP_GRACE_SECONDS", 0.5),
    (link, "ANSWER_SECONDS", 1.5),
    (link, "RETRY_SECONDS", 0.05),
    (loop, "RETRY_SECONDS", 0.05),
    (bundling, "BUNDLE_MAPS", 1),
    (lease, "RENEW_SECONDS", 10),  # So that a run's writes hardly depend on the machine's speed.
]
WRITES = [
    (routing._Router, ["put", "delete", "remove_folder", "publish", "abort"]),
    (files._FileWriter, ["finish", "save"]),
    (s3_uploads.S3Writer, ["finish", "save"]),
    (BlobWriter, ["finish", "save"]),
    (HdfsWriter, ["finish", "save"]),
]
_forking = multiprocessing.get_context("fork")


class Process:
    def __init__(self, main, patches=()):
        def run():
            gc.freeze()
            sys.stdout = sys.stderr = sys.__stderr__
            for patch in patches:
                setattr(*patch)
            with suppress(Superseded):
                main()

        self._process = _forking.Process(target=run)
        self._process.start()
        self.pid = self._process.pid

    @property
    def ended(self):
        return self._process.exitcode is not None

    @property
    def frozen(self):
        with suppress(ChildProcessError):
            return bool(os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT))

    def send(self, number):
        if not self.ended:
            os.kill(self.pid, number)

    def end(self, number=signal.SIGKILL):
        self.send(number)
        self.send(signal.SIGCONT)
        self._process.join()


class Fault:
    """Strikes once, right after a store write: the nth, or the first whose description has a text.

    `effect` is "kill", "freeze" or "lose the reply". A write is described as "publish URL".
    """

    def __init__(self, effect, after):
        self._effect, self._after = effect, after
        self._writes = _forking.RawValue("i")
        self._struck = _forking.RawValue("b")
        self._thread = threading.local()
        self._lock = threading.Lock()
        self._writing = set()  # of threads

    @property
    def struck(self):
        return bool(self._struck.value)

    def patches(self):
        return [
            (kind, name, self._watch(name, getattr(kind, name)))
            for kind, names in WRITES
            for name in names
        ]

    def _watch(self, name, write):
        def watched(receiver, *args, **options):
            depth = getattr(self._thread, "depth", 0)
            self._thread.depth = depth + 1
            if depth == 0:
                with self._lock:
                    self._writing.add(threading.get_ident())
            try:
                result = write(receiver, *args, **options)
            finally:
                self._thread.depth = depth
                if depth == 0:
                    self._writing.discard(threading.get_ident())
            if depth == 0:
                subject = args[0] if args else result
                data = args[1] if name == "put" else ""
                with self._lock:
                    self._consider(f"{name} {getattr(subject, 'url', subject)} {data}")
            return result

        return watched

    def _consider(self, description):
        self._writes.value += 1
        after = self._after
        due = after in description if isinstance(after, str) else after == self._writes.value
        if due and not self.struck:
            self._struck.value = True
            if self._effect == "lose the reply":
                raise StoreUnavailable("the reply was lost")
            if self._effect == "freeze":
                # Another thread may hold a file's lock, for which a successor would rightly wait.
                until(lambda: not self._writing)
            os.kill(os.getpid(), signal.SIGKILL if self._effect == "kill" else signal.SIGSTOP)
            server.LINGER_SECONDS = 0.2  # Nobody polls one that wakes up.


def post(address, path, message, token=TOKEN):
    with closing(http.client.HTTPConnection(address, timeout=0.5)) as connection:
        body = message if isinstance(message, bytes) else msgspec.json.encode(message)
        connection.request("POST", path, body, {"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        return response.status, response.read()


class Rig:
    def __init__(self, site, spec, name, patches=()):
        self.run = Run(name, name, msgspec.convert(spec, JobSpec))
        self._folder = site.folder / name
        self.patches = [*QUICK, *patches]
        self._serials = itertools.count()
        self._processes = []
        self._ended = []
        self.workers, self.sidecars = {}, {}
        self.coordinator = self.address = self.status = None

    def _pod(self, kind, **settings):
        name = f"{kind}-{next(self._serials)}"
        (self._folder / name).mkdir(parents=True)
        return Pod(TOKEN, name, name, "127.0.0.1", str(self._folder / name), **settings)

    def _start(self, main, fault=None):
        self._processes.append(Process(main, self.patches + (fault.patches() if fault else [])))
        return self._processes[-1]

    def start_coordinator(self, fault=None):
        pod = self._pod("coordinator")
        self._last_words = Path(pod.work_folder, "outcome")

        def coordinate():
            self._last_words.write_bytes(msgspec.json.encode(serve(self.run, pod, listener)))

        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.address, self.status = pod.address(listener.getsockname()[1]), None
            self.coordinator = self._start(coordinate, fault)
        return self.coordinator

    def start_worker(self, fault=None, slots=1):
        """It takes tasks of both roles. Returns its pod's name."""
        pod = self._pod("worker", role="mapper", coordinator=self.address, slots=slots)
        if self.run.spec.shuffle.mode == "Sidecar":
            with socket.create_server(("127.0.0.1", 0)) as listener:
                pod = msgspec.structs.replace(pod, sidecar_port=listener.getsockname()[1])
                self.sidecars[pod.name] = self._start(
                    lambda: Sidecar(self.run, pod, listener).serve_forever()
                )
        self.workers[pod.name] = self._start(lambda: work(self.run, pod), fault)
        return pod.name

    def evict(self, pod):
        self.workers.pop(pod).end(signal.SIGTERM)
        if pod in self.sidecars:
            self.sidecars.pop(pod).end()
        self._ended.append(EndedPod(pod, "disrupted"))

    def poll(self):
        poll = Poll([*self.workers], {"mapper": 8, "reducer": 8}, self._ended, ["reducer"])
        if not self.workers:
            poll = Poll([], poll.replicas, self._ended)
        if not self.coordinator.frozen:
            with suppress(OSError, http.client.HTTPException):
                answer = post(self.address, "/status", poll)[1]
                self.status = msgspec.json.decode(answer, type=Status)

    @property
    def outcome(self):
        """Like a pod's termination message, the file serves if the last poll's answer came late."""
        if self.coordinator and self.coordinator.ended and self._last_words.exists():
            return msgspec.json.decode(self._last_words.read_bytes(), type=Outcome)
        return self.status and self.status.outcome

    def until(self, condition):
        """Poll until the condition holds or the run has ended."""
        until(lambda: self.poll() or condition() or self.outcome)

    def finish(self):
        self.until(lambda: self.coordinator.ended)
        return self.outcome

    def close(self):
        for worker in self.workers.values():
            worker.end(signal.SIGTERM)
        for process in self._processes:
            process.end()
