"""What output and scratch need of a store: conditional writes, and uploads that stay unseen."""

import io
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from podfold.protocol.pieces import Entry
from podfold.protocol.products import Upload
from podfold.store.reading import ReadStore

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

CONDITIONS_REMEDY = "use one with conditional writes, such as AWS S3 or SeaweedFS 4.18 or later"
# Below an output or a scratch folder, where a store keeps unpublished files or its records of them.
# `list` does not show what is in there.
UPLOADS = "_podfold/uploads"


def usual_root(url: str) -> str:
    """The output or scratch folder of a file that is not in a subfolder of it."""
    head, private, _ = url.rpartition("/_podfold/")
    return head if private else url.rpartition("/")[0]


class Writer(io.RawIOBase):
    """A file on its way to a URL. Closing it only drops what `finish` has not handed over."""

    size = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    @abstractmethod
    def write(self, data: "ReadableBuffer", /) -> int: ...

    @abstractmethod
    def finish(self) -> Upload:
        """Make the content durable, but leave it to be published by someone else."""

    @abstractmethod
    def save(self, *, durable: bool) -> Entry:
        """Make the file visible now. Only for a URL that no other attempt writes."""


class Store(ReadStore):
    @abstractmethod
    def put(
        self, url: str, data: bytes, *, if_absent: bool = False, if_match: str | None = None
    ) -> str:
        """Write a small file durably and whole, and return its ETag. Raises `Conflict`."""

    @abstractmethod
    def delete(self, url: str, *, if_match: str | None = None) -> None:
        """Remove a file, unless it is gone already or has another ETag."""

    def delete_all(self, urls: Sequence[str]) -> None:
        """Remove files of one store and bucket, in as few requests as it allows."""
        for url in urls:
            self.delete(url)

    @abstractmethod
    def remove_folder(self, folder: str) -> None:
        """Remove everything below a folder."""

    @abstractmethod
    def prune(self, folder: str, *, subfolders: bool) -> None:
        """Remove a folder if it is empty, after its empty `subfolders`. It never fails."""

    @abstractmethod
    def create(self, url: str, attempt: str, *, root: str | None = None) -> Writer:
        """Start a file of any size. Until it is published, `uploads(root)` finds it."""

    @abstractmethod
    def publish(self, upload: Upload, *, replacing: str | None = None) -> None:
        """Put an upload where there is nothing, or the file with the ETag `replacing`.

        Publishing twice is harmless. Any other file in its place raises `Conflict`.
        """

    @abstractmethod
    def uploads(self, folder: str) -> Iterator[Upload]:
        """The unpublished uploads that were created with this root. They are good for `abort`."""

    @abstractmethod
    def abort(self, upload: Upload) -> None:
        """Drop an upload, unless it has been published or dropped already."""
