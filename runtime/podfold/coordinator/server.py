"""The coordinator as a process: HTTP, signals, and a worker of its own when no pod fits."""

import gc
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from http import HTTPStatus

import msgspec

from podfold.code.pins import Pins
from podfold.coordinator.driver import Driver
from podfold.coordinator.incremental.fingerprint import JobAsLoaded
from podfold.coordinator.loader import Loader
from podfold.coordinator.state.clock import Clock
from podfold.coordinator.state.shared import SharedState
from podfold.http_server import TokenHandler, TokenServer
from podfold.protocol.live import Live, Look
from podfold.protocol.pods import Outcome, Poll, Stop
from podfold.protocol.reports import POLL_SECONDS, Report
from podfold.protocol.run import Pod, Run
from podfold.protocol.shapes import StepShape
from podfold.store import open_store

MAX_BODY_BYTES = 256 << 20  # A node's listing of a million files fits.
IDLE_CONNECTION_SECONDS = 60
# How long the outcome waits for a poll. After that the termination message has to carry it.
LINGER_SECONDS = 5.0
# Nearly all of a large job's objects stay until it ends. By default the collector would spend a
# seventh of the coordinator's time on looking through them.
GC_THRESHOLDS = 50_000, 20, 100

_log = logging.getLogger(__name__)


def serve(
    run: Run, pod: Pod, listener: socket.socket, on_outcome: Callable[[], object] = lambda: None
) -> Outcome:
    """Coordinate a run, on the main thread. Raises `Superseded` if it is left to a successor."""
    with closing(Loader(run, pod, listener)) as loader:
        gc.set_threshold(*GC_THRESHOLDS)
        shared, store = SharedState(run, secrets.token_hex(4), Clock()), open_store(run)
        server = _CoordinatorServer(shared, pod, listener)

        def load_shapes() -> Sequence[StepShape]:
            loaded = loader.load(shared)
            Pins(run, store).agree(loaded.fingerprint)
            return loaded.shapes

        def job_as_loaded() -> JobAsLoaded:
            loaded = loader.load(shared)
            while run.local_folder is None and not shared.polled:  # A poll names the image.
                shared.check_stop()
                shared.pause(0.1)
            return JobAsLoaded(
                run, store, loaded.shapes, loaded.fingerprint, loaded.params, shared.images
            )

        def on_sigterm(*_: object) -> None:
            shared.terminated_at = shared.terminated_at or shared.clock.now()

        signal.signal(signal.SIGTERM, on_sigterm)
        driver = Driver(
            run,
            store,
            shared,
            address=server.address,
            load_shapes=load_shapes,
            job_as_loaded=job_as_loaded,
        )
        server.live_view = driver.live_view
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            outcome = driver.drive()
            on_outcome()
            server.outcome_fetched.wait(LINGER_SECONDS)
            return outcome
        finally:
            server.end_stand_in()


class _CoordinatorServer(TokenServer):
    live_view: Callable[[Look], Live]

    def __init__(self, shared: SharedState, pod: Pod, listener: socket.socket) -> None:
        super().__init__(listener, pod.token, _CoordinatorHandler)
        self._shared = shared
        self._pod = pod
        self._stand_in: subprocess.Popen[bytes] | None = None
        self.outcome_fetched = threading.Event()
        self.address = pod.address(listener.getsockname()[1])

    def answer(self, path: str, body: bytes) -> tuple[HTTPStatus, object]:
        shared = self._shared
        match path:
            case "/work":
                report, news = msgspec.json.decode(body, type=Report), threading.Event()
                if not shared.answers_workers.wait(POLL_SECONDS):
                    return HTTPStatus.SERVICE_UNAVAILABLE, {}
                shared.receive(report, news.set)
                news.wait(POLL_SECONDS)
                return HTTPStatus.OK, shared.orders(report.pod)
            case "/status":
                status = shared.status(msgspec.json.decode(body, type=Poll))
                self._start_stand_in()
                return HTTPStatus.OK, status
            case "/live":
                return HTTPStatus.OK, self.live_view(msgspec.json.decode(body, type=Look))
            case "/stop":
                shared.request_stop(msgspec.json.decode(body, type=Stop))
                return HTTPStatus.OK, {}
        return HTTPStatus.NOT_FOUND, {}

    def _start_stand_in(self) -> None:
        """With no room for any worker pod, run a worker here. So a quota cannot deadlock jobs."""
        with self._shared.lock:
            running = self._stand_in is not None and self._stand_in.poll() is None
            if running or not self._shared.scheduler.stranded:
                return
            environment = os.environ | {
                "PODFOLD_NAME": f"{self._pod.name}-worker",
                "PODFOLD_COORDINATOR": self.address,
            }
            for name in ("PODFOLD_ROLE", "PODFOLD_SIDECAR_PORT"):
                environment.pop(name, None)
            _log.info("no worker pod has room, so the coordinator starts a worker of its own")
            command = [sys.executable, "-P", "-m", "podfold.worker"]
            self._stand_in = subprocess.Popen(command, env=environment)

    def end_stand_in(self) -> None:
        if self._stand_in:
            self._stand_in.kill()
            self._stand_in.wait()


class _CoordinatorHandler(TokenHandler):
    server: _CoordinatorServer
    protocol_version = "HTTP/1.1"
    timeout = IDLE_CONNECTION_SECONDS

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            return self.refuse(HTTPStatus.LENGTH_REQUIRED, "Content-Length is needed")
        if int(length) > MAX_BODY_BYTES:
            return self.refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the body is too large")
        try:
            status, message = self.server.answer(self.path, self.rfile.read(int(length)))
        except msgspec.DecodeError as error:
            _log.warning("cannot read a request for %r: %s", self.path, error)
            return self.refuse(HTTPStatus.BAD_REQUEST, str(error))
        self.reply(status, msgspec.json.encode(message), "application/json")
        if getattr(message, "outcome", None):
            self.server.outcome_fetched.set()
        return None
