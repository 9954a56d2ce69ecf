"""The store as the coordinator uses it: every call waits out an outage."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import ParamSpec, TypeVar

from podfold.coordinator.state.shared import Phase, SharedState
from podfold.errors import DiskError, NotFound, StoreUnavailable
from podfold.protocol.pieces import Entry
from podfold.protocol.products import Upload
from podfold.protocol.run import Run
from podfold.scheduler import OUTAGE_SECONDS
from podfold.spec.urls import scheme_of
from podfold.store import Store
from podfold.store.probe import Traits

IMPATIENT_SECONDS = 5.0
ROUND_CALLS = 64

P = ParamSpec("P")
T = TypeVar("T")

_log = logging.getLogger(__name__)


class RetryingStore:
    def __init__(self, store: Store, run: Run, shared: SharedState) -> None:
        self.plain = store
        self._shared = shared
        local = run.local_folder is not None
        # To someone at a terminal, a store that is silent from the start is probably misspelt.
        self._startup_seconds = IMPATIENT_SECONDS if local else run.spec.startup_deadline_seconds
        self._gave_up = False
        # Of the output's store. An object store is taken to lack them until it is probed.
        is_files = not scheme_of(run.output_url).is_object_store
        self.traits = Traits(conditional_deletes=is_files, refuses_if_match_on_missing=is_files)

    @property
    def _patience_seconds(self) -> float:
        shared = self._shared
        if self._gave_up or (shared.stop and shared.phase is Phase.ENDING):
            return IMPATIENT_SECONDS
        return OUTAGE_SECONDS if shared.answers_workers.is_set() else self._startup_seconds

    def retry(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Repeat a call until the store answers. An unanswered one may have taken effect."""
        shared = self._shared
        started = shared.clock.now()
        while True:
            try:
                result = call(*args, **kwargs)
            except (StoreUnavailable, DiskError) as error:
                shared.check_stop()
                waited = shared.clock.now() - started
                if isinstance(error, DiskError) and waited >= IMPATIENT_SECONDS:
                    raise
                if waited >= self._patience_seconds:
                    self._gave_up = True
                    raise
                shared.waiting_for = f"waiting for the store: {error}"
                _log.info("%s", shared.waiting_for)
                shared.pause(min(max(waited / 2, 0.1), 5))
            else:
                shared.waiting_for = ""
                return result

    def retry_all(
        self, calls: Sequence[Callable[[], None]], before_round: Callable[[], None] = lambda: None
    ) -> None:
        """Make calls that do not depend on one another, several at a time, each until it works.

        They go in rounds, so that a dead store or a lost lease is noticed after only a few.
        """

        def make(pending: dict[int, Callable[[], None]], number: int) -> None:
            pending[number]()
            del pending[number]

        def make_all(pending: dict[int, Callable[[], None]]) -> None:
            self._shared.clock.in_parallel([partial(make, pending, number) for number in pending])

        for start in range(0, len(calls), ROUND_CALLS):
            before_round()
            self.retry(make_all, dict(enumerate(calls[start : start + ROUND_CALLS])))

    def stat_all(self, urls: Iterable[str]) -> dict[str, Entry]:
        """Those that exist."""
        found = {}

        def stat(url: str) -> None:
            if file := self.plain.stat(url):
                found[url] = file

        self.retry_all([partial(stat, url) for url in urls])
        return found

    def changed(self, files: Sequence[Entry]) -> list[Entry]:
        """Those that are gone, or have another ETag."""
        etags = {url: file.etag for url, file in self.stat_all(f.url for f in files).items()}
        return [file for file in files if etags.get(file.url) != file.etag]

    def get(self, url: str) -> bytes | None:
        try:
            return self.retry(self.plain.read, url)
        except NotFound:
            return None

    def files(self, folder: str) -> list[Entry]:
        return self.retry(lambda: list(self.plain.list(folder)))

    def uploads(self, folder: str) -> list[Upload]:
        return self.retry(lambda: list(self.plain.uploads(folder)))

    def remove_scratch(self, folder: str) -> None:
        try:
            for upload in self.uploads(folder):
                self.retry(self.plain.abort, upload)
        finally:  # The files can go even if the store refuses to list uploads.
            self.retry(self.plain.remove_folder, folder)

    def delete_version(self, url: str, etag: str | None) -> None:
        self.retry(self.delete_version_once, url, etag)

    def delete_version_once(self, url: str, etag: str | None) -> None:
        """Remove a file if it still has this ETag.

        Where the store ignores the condition we look first. Only a coordinator that stands still
        between those two requests can then remove a later version.
        """
        if not self.traits.conditional_deletes:
            file = self.plain.stat(url)
            if file is None or file.etag != etag:
                return
        self.plain.delete(url, if_match=etag)

    def upload(self, url: str, data: bytes, *, root: str | None = None) -> Upload:
        """Write a file that nobody sees until it is published."""
        return self.retry(self._upload_once, url, data, root)

    def upload_all(self, urls: Sequence[str], data: bytes, *, root: str) -> dict[str, Upload]:
        """The same content for each URL."""
        uploads: dict[str, Upload] = {}

        def upload(url: str) -> None:
            uploads[url] = self._upload_once(url, data, root)

        self.retry_all([partial(upload, url) for url in urls])
        return uploads

    def _upload_once(self, url: str, data: bytes, root: str | None) -> Upload:
        with self.plain.create(url, f"commit-{self._shared.id}", root=root) as writer:
            writer.write(data)
            return writer.finish()
