"""What an input needs of a store. Any call may raise `StoreUnavailable`, and can be repeated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO, Self

from podfold.protocol.pieces import Entry
from podfold.protocol.topology import DataNode, FileBlock
from podfold.spec import Storage
from podfold.spec.urls import NODE
from podfold.store.access import Access


class ReadStore(ABC):
    @abstractmethod
    def stat(self, url: str) -> Entry | None:
        """The file at exactly this URL; None for a folder or for nothing."""

    @abstractmethod
    def list(self, folder: str) -> Iterator[Entry]:
        """Every file below a folder, at any depth and in any order."""

    @abstractmethod
    def list_level(self, folder: str) -> Iterator[Entry | str]:
        """The files directly in a folder, and its subfolders' URLs, which end in a slash."""

    @abstractmethod
    def open(
        self, url: str, start: int = 0, end: int | None = None, *, etag: str | None = None
    ) -> BinaryIO:
        """Stream a byte range. Raises `NotFound`, or `Conflict` if the ETag is another."""

    def read(
        self, url: str, start: int = 0, end: int | None = None, *, etag: str | None = None
    ) -> bytes:
        with self.open(url, start, end, etag=etag) as stream:
            return stream.read()

    def blocks(self, file: Entry) -> Sequence[FileBlock]:
        """Where a file's bytes lie, in order. Only HDFS tells."""
        return []

    def seen_from(self, distance: Callable[[DataNode], int]) -> Self:
        """The same store, which reads each block from its nearest replica."""
        return self

    def access(self) -> Access:
        """The run's settings and Secret, for a service beside the store, such as a catalog."""
        return Access(Storage(), None)

    def for_input(self, name: str) -> "ReadStore":
        """The same URLs as an input with a `storage` of its own means them."""
        return self


@dataclass(frozen=True)
class Blob:
    """One version of one file. Reading it after it has changed raises `Conflict`."""

    store: ReadStore
    entry: Entry
    url: str  # where this process reaches it, which is a sidecar for another node's file

    @property
    def name(self) -> str:
        """The file as people know it."""
        if self.entry.node is None:
            return self.entry.url
        return self.entry.url.replace(NODE.prefix, NODE.prefix + self.entry.node, 1)

    def open(self, start: int = 0, end: int | None = None) -> BinaryIO:
        return self._reader.open(self.url, start, end, etag=self.entry.etag or None)

    def read(self, start: int = 0, end: int | None = None) -> bytes:
        return self._reader.read(self.url, start, end, etag=self.entry.etag or None)

    def blocks(self) -> Sequence[FileBlock]:
        return self._reader.blocks(self.entry)

    @property
    def _reader(self) -> ReadStore:
        return self.store.for_input(self.entry.input) if self.entry.input else self.store
