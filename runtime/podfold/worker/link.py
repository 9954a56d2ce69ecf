"""The worker's line to whichever coordinator is the run's latest."""

import contextlib
import http.client
import logging
import socket
import time

import msgspec

from podfold.errors import CorruptData, JobError
from podfold.protocol.reports import POLL_SECONDS, Orders, Report
from podfold.protocol.run import Pod, Run
from podfold.sealing import Seal
from podfold.store import Store

ANSWER_SECONDS = POLL_SECONDS + 5
RETRY_SECONDS = 0.5

log = logging.getLogger(__name__)


class Link:
    """Sends a report without waiting for the answer, so the worker can watch its slots too."""

    def __init__(self, run: Run, pod: Pod, store: Store) -> None:
        self._run, self._pod, self._store = run, pod, store
        self._address = pod.coordinator
        self._connection: http.client.HTTPConnection | None = None
        self._sent_at: float | None = None
        self._retry_at = 0.0
        self._logged: set[str] = set()  # the troubles since the last answer

    def give_up_if_late(self) -> None:
        """If an answer is overdue, hang up and look in the store for a later coordinator."""
        if self._sent_at is not None and time.monotonic() - self._sent_at > ANSWER_SECONDS:
            self._fail(f"no answer for {ANSWER_SECONDS:g} s")

    @property
    def awaited(self) -> socket.socket | None:
        """The socket on which an answer is due."""
        return self._connection.sock if self._connection and self._sent_at else None

    @property
    def is_free(self) -> bool:
        return self.awaited is None and time.monotonic() >= self._retry_at

    def send(self, report: Report) -> None:
        try:
            if self._connection is None:
                self._connection = http.client.HTTPConnection(self._address, timeout=ANSWER_SECONDS)
            headers = {"Authorization": f"Bearer {self._pod.token}"}
            self._connection.request("POST", "/work", msgspec.json.encode(report), headers)
            self._sent_at = time.monotonic()
        except (OSError, http.client.HTTPException) as error:
            self._fail(repr(error))

    def receive(self) -> Orders | None:
        assert self._connection is not None
        self._sent_at = None
        try:
            response = self._connection.getresponse()
            body = response.read()
            if response.status == http.HTTPStatus.OK:
                self._logged.clear()
                return msgspec.json.decode(body, type=Orders)
            if response.status != http.HTTPStatus.SERVICE_UNAVAILABLE:  # It is still starting.
                self._fail(f"status {response.status}")
        except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
            self._fail(repr(error))
        return None

    def hang_up(self) -> None:
        """Forget the awaited answer. The next one will say all that it would have."""
        if self._connection is not None:
            self._connection.close()
        self._connection = self._sent_at = None

    def _fail(self, cause: str) -> None:
        self._log_once(f"cannot reach the coordinator at {self._address}: {cause}")
        self.hang_up()
        self._retry_at = time.monotonic() + RETRY_SECONDS
        try:
            addresses = [entry.url for entry in self._store.list(self._run.addresses_url)]
            for url in sorted(addresses, reverse=True):
                # Whoever planted an address would get the run's token, and give the orders.
                with contextlib.suppress(CorruptData):
                    self._address = Seal(url).open(self._store.read(url)).decode()
                    return
        except JobError as error:
            self._log_once(f"cannot look for another coordinator: {error}")

    def _log_once(self, trouble: str) -> None:
        if trouble not in self._logged:
            self._logged.add(trouble)
            log.info("%s", trouble)
