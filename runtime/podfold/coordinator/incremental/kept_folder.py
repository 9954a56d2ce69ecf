"""The folder in which an incremental job keeps map output between runs.

    claim          names the run that may add and remove files here
    catalogue      see `podfold.coordinator.incremental.catalogue`
    parts          see `podfold.coordinator.incremental.parts`
    RUN.ATTEMPT    a bundle or a map-only task's records, or with `.bad` those that it skipped

All of them are sealed.

No output depends on the claim. Names are never used twice, and a run maps again whatever it finds
missing. The claim only keeps two runs from wasting time, by each removing what the other has just
written. It needs no renewal and no release: it holds while its run has the lease on its own output.
"""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import msgspec

from podfold.coordinator.incremental.catalogue import (
    Catalogue,
    KeptFile,
    decode_catalogue,
    encode_catalogue,
)
from podfold.coordinator.state import RunContext
from podfold.coordinator.state.lease import is_running
from podfold.coordinator.state.retrying_store import RetryingStore
from podfold.errors import Conflict, CorruptData, NotFound
from podfold.protocol.run import Run
from podfold.sealing import Seal

_CLAIM, _CATALOGUE = "claim", "catalogue"


class _Claim(msgspec.Struct, frozen=True):
    run: str
    output: str


def remove_disused(run: Run, store: RetryingStore) -> None:
    """Remove what the output's `_podfold/` keeps, if the job has stopped keeping data there."""
    in_use = run.spec.incremental.enabled and run.kept_url == run.own_kept_url
    if not in_use and store.retry(store.plain.stat, f"{run.own_kept_url}/{_CLAIM}"):
        store.remove_scratch(run.own_kept_url)


class KeptFolder:
    def __init__(self, context: RunContext) -> None:
        self._context, self._store = context, context.store
        self.url = context.run.kept_url

    def url_of(self, name: str) -> str:
        return f"{self.url}/{name}"

    def claim(self) -> bool:
        """Whether this run has the claim, which it takes unless another run is using it."""
        return self._store.retry(self._claim_once)

    def _claim_once(self) -> bool:
        run, store, url = self._context.run, self._store.plain, self.url_of(_CLAIM)
        ours = _Claim(run.id, run.output_url)
        if entry := store.stat(url):
            with contextlib.suppress(NotFound, CorruptData, msgspec.DecodeError):
                found = msgspec.json.decode(Seal(url).open(store.read(url)), type=_Claim)
                if found == ours:
                    return True
                if is_running(store, found.output, found.run, self._context.shared.clock.now()):
                    return False
        try:
            etag = entry.etag if entry else None
            data = Seal(url).close(msgspec.json.encode(ours))
            store.put(url, data, if_absent=etag is None, if_match=etag)
        except (Conflict, NotFound):
            return False
        return True

    def read_catalogue(self) -> Catalogue | None:
        """Raises `Unusable`."""
        data = self._store.get(url := self.url_of(_CATALOGUE))
        return None if data is None else decode_catalogue(data, url)

    def write_catalogue(self, catalogue: Catalogue) -> None:
        url = self.url_of(_CATALOGUE)
        self._store.retry(self._store.plain.put, url, encode_catalogue(catalogue, url))

    def sizes(self) -> dict[str, int]:
        """Of the bundles and bad records that are here, by name."""
        files = self._store.files(self.url)
        found = {file.url.removeprefix(f"{self.url}/"): file.size for file in files}
        return {name: size for name, size in found.items() if "." in name and "/" not in name}

    def remove(self, names: Iterable[str], is_needed: Callable[[str], bool]) -> None:
        """Remove the needless ones of files that were just listed, unless the claim has gone."""
        # If this coordinator was replaced before the listing, that may show its successor's files,
        # and then the renewal fails. A file that was written after the listing is not touched.
        if garbage := [self.url_of(name) for name in names if not is_needed(name)]:
            self._context.lease.renew()
            if self.claim():
                self._store.retry(self._store.plain.delete_all, garbage)

    def abort_uploads(self) -> None:
        """Drop what killed tasks were writing."""
        uploads = self._store.uploads(self.url)
        if uploads and self.claim():
            self._context.lease.renew()
            for upload in uploads:
                self._store.retry(self._store.plain.abort, upload)

    def copy_all(self, urls: Sequence[tuple[str, str]]) -> list[KeptFile | None]:
        """Copy from each first URL to its second. A missing or damaged file gives None."""
        copies: list[KeptFile | None] = [None] * len(urls)

        def copy(index: int) -> None:
            with contextlib.suppress(NotFound, CorruptData):
                copies[index] = self._copy(*urls[index])

        self._store.retry_all([partial(copy, index) for index in range(len(urls))])
        return copies

    def _copy(self, url: str, to: str) -> KeptFile:
        store = self._store.plain
        with store.open(url) as source, store.create(to, f"copy-{self._context.shared.id}") as sink:
            sink.writelines(Seal(to).close_stream(Seal(url).open_stream(source)))
            return KeptFile(to.rpartition("/")[2], sink.save(durable=True).size)
