"""A store made of a few requests on whole objects, each of which can have a condition."""

import contextlib
import io
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

from msgspec.structs import replace

from podfold.errors import Conflict, NotFound, StoreError, StoreUnavailable
from podfold.protocol.pieces import Entry
from podfold.protocol.products import Upload
from podfold.store.committing import UPLOADS, Writer
from podfold.store.piecewise import Pieces, PiecewiseWriter
from podfold.store.ranges import UNKNOWN_END, Body, ResumingRange
from podfold.store.staging import StagingStore

# The key in a published object's metadata that holds its upload's tag.
MARK = "writer"
# A reader often wants only a header, or the rest of a line. So its requests start small.
FIRST_READ_BYTES = 256 << 10
MOST_READ_BYTES = 16 << 20
DELETES_AT_ONCE = 8


class PastTheEnd(StoreError):
    """A 416: the range starts at or after the object's end."""


def locate(url: str) -> tuple[str, str]:
    """The bucket or container, and the object's name."""
    bucket, _, name = url.partition("://")[2].partition("/")
    return bucket, name


def is_passing(status: int) -> bool:
    return status in (408, 429) or status >= 500


def refusal(action: str, url: str, status: int, detail: str, remedy: str) -> StoreError:
    """What an HTTP status means in both stores. `remedy` is for a request that was denied."""
    failed = f"cannot {action} {url}"
    if is_passing(status):
        return StoreUnavailable(f"{failed}: the store answers {status} {detail}")
    if status == 404:
        return NotFound(f"{failed}: it is not there")
    if status == 412:
        return Conflict.changed(url)
    if status == 416:
        return PastTheEnd(failed)
    if status in (401, 403):
        return StoreError(f"{failed}: access denied ({detail}); {remedy}")
    return StoreError(f"{failed}: the store answers {status} {detail}; check the URL and `storage`")


class BlobStore(StagingStore):
    def stat(self, url: str) -> Entry | None:
        if locate(url)[1] and not url.endswith("/"):
            with contextlib.suppress(NotFound):
                return self._head(url)
        return None

    def list(self, folder: str) -> Iterator[Entry]:
        folder = folder.rstrip("/")
        files = self._objects(folder)
        if folder.endswith(f"/{UPLOADS}"):
            return files
        return (file for file in files if f"/{UPLOADS}/" not in file.url)

    def list_level(self, folder: str) -> Iterator[Entry | str]:
        # Azure may show one folder twice: as a prefix, and as a blob that stands for it.
        return iter(dict.fromkeys(self._listed(f"{folder.rstrip('/')}/", "/")))

    def _objects(self, folder: str) -> Iterator[Entry]:
        """Staged ones too."""
        listed = self._listed(f"{folder.rstrip('/')}/", None)
        return (each for each in listed if isinstance(each, Entry))

    def open(
        self, url: str, start: int = 0, end: int | None = None, *, etag: str | None = None
    ) -> BinaryIO:
        return io.BufferedReader(self._range(url, start, end, etag, FIRST_READ_BYTES))

    def read(
        self, url: str, start: int = 0, end: int | None = None, *, etag: str | None = None
    ) -> bytes:
        return self._range(url, start, end, etag, MOST_READ_BYTES).readall()

    def _range(
        self, url: str, start: int, end: int | None, etag: str | None, size: int
    ) -> ResumingRange:
        """One version of an object, in requests that grow. No connection waits for the reader."""

        def request(position: int) -> tuple[Body, int]:
            nonlocal etag, size
            wanted = position + size if end is None else min(position + size, end)
            size, data = min(4 * size, MOST_READ_BYTES), b""
            try:
                if position < wanted:
                    data, etag = self.fetch(url, position, wanted, etag)
            except PastTheEnd:
                # A shorter object may have replaced this one, which must not pass for its end.
                if (found := self.stat(url)) is None or etag not in (None, found.etag):
                    raise Conflict.changed(url) from None
            reached = position + len(data)
            return io.BytesIO(data), UNKNOWN_END if reached == wanted != end else reached

        return ResumingRange(url, request, start)

    def put(
        self, url: str, data: bytes, *, if_absent: bool = False, if_match: str | None = None
    ) -> str:
        try:
            return self._put(url, data, if_absent, if_match)
        except NotFound:
            raise Conflict.changed(url) from None

    def delete(self, url: str, *, if_match: str | None = None) -> None:
        with contextlib.suppress(Conflict, NotFound):
            self._delete(url, if_match)

    def delete_all(self, urls: Sequence[str]) -> None:
        with ThreadPoolExecutor(DELETES_AT_ONCE) as pool:
            for _ in pool.map(self.delete, urls):
                pass

    def remove_folder(self, folder: str) -> None:
        self.delete_all([file.url for file in self._objects(folder)])

    def _stage(self, upload: Upload) -> Writer:
        return BlobWriter(self, upload)

    @abstractmethod
    def begin(self, url: str) -> Pieces:
        """Start an object that is too large for one request."""

    @abstractmethod
    def fetch(self, url: str, start: int, end: int, etag: str | None) -> tuple[bytes, str]:
        """A range of the bytes as they are stored, and the object's ETag. Raises `PastTheEnd`."""

    @abstractmethod
    def _head(self, url: str) -> Entry | None:
        """Raises `NotFound`."""

    @abstractmethod
    def _listed(self, prefix: str, delimiter: str | None) -> Iterator[Entry | str]:
        """The files whose URLs start so, and any folders that the store shows."""

    @abstractmethod
    def _put(self, url: str, data: bytes, if_absent: bool, if_match: str | None) -> str: ...

    @abstractmethod
    def _delete(self, url: str, if_match: str | None) -> None: ...


class BlobWriter(PiecewiseWriter[Pieces]):
    def __init__(self, store: BlobStore, upload: Upload) -> None:
        super().__init__(in_flight=1)  # Google takes an object's pieces only in their order.
        self._store, self._upload = store, upload

    def _begin(self) -> Pieces:
        return self._store.begin(self._upload.handle)

    def finish(self) -> Upload:
        staged = self._upload.handle
        if self._pieces is None:
            self._store.put(staged, bytes(self._unsent))
        else:
            self._complete()
        return replace(self._upload, size=self.size, tags=[staged.rpartition("/")[2]])

    def save(self, *, durable: bool) -> Entry:
        store, url = self._store, self._upload.url
        if self._pieces is None:
            return Entry(url, self.size, store.put(url, bytes(self._unsent)))
        upload = self.finish()
        old = store.stat(url)
        store.publish(upload, replacing=old.etag if old else None)
        store.abort(upload)
        if (entry := store.stat(url)) is None:
            raise StoreUnavailable(f"{url} was removed as soon as it was written")
        return entry
