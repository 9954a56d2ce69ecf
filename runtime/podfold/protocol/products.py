"""What tasks produce."""

from collections.abc import Iterable

from podfold.protocol.pieces import Entry, Piece
from podfold.protocol.run import Message


class Upload(Message, frozen=True):
    """A whole file that no reader sees until it is published."""

    url: str
    attempt: str
    size: int
    handle: str  # the multipart upload's ID, or the staged file's path
    tags: list[str]  # the parts' ETags, or the staged file's
    record: str = ""  # the URL of a file that stands for it, where a store cannot list uploads


class Listing(Message, frozen=True, tag=True):
    files: list[Entry]


class Finding(Message, frozen=True, tag=True):
    """A survey's or a sample's result, which the coordinator passes on without reading."""

    data: bytes


class Held(Message, frozen=True, tag=True):
    """A map output on its worker's disk. It counts only once a bundle has taken it in."""

    size: int


class Bundle(Message, frozen=True, tag=True):
    """Map outputs in one indexed file: in the store, or at a sidecar:// URL."""

    url: str
    size: int
    only: tuple[int, int] | None = None  # if set, it holds just this range of partitions

    def holds_any(self, partitions: range) -> bool:
        first, stop = self.only or (partitions.start, partitions.stop)
        return first < partitions.stop and partitions.start < stop

    def segment_bytes(self, partitions: int) -> float:
        """The mean size of the partitions that it holds, out of so many."""
        return self.size / (self.only[1] - self.only[0] if self.only else partitions)


class BundleList(Message, frozen=True, tag=True):
    """A file in scratch that names the bundles for a step's reducers."""

    url: str


class Stored(Message, frozen=True, tag=True):
    """A task's records for later steps, in scratch, cut into pieces that can be read alone."""

    pieces: list[Piece]
    data_bytes: int = 0  # before compression

    @property
    def file(self) -> Entry | None:
        """An attempt writes one, unless it has no records."""
        return self.pieces[0].file if self.pieces else None


class Part(Message, frozen=True, tag=True):
    """A task's share of the job's output."""

    # One for each partition, or else one. Empty when the task wrote no file: a table without rows
    # cannot know its columns, so the coordinator writes it from the other parts' schema.
    uploads: list[Upload] = []
    schema: bytes | None = None  # Without rows, what it would have been, if that is known.
    rows: int = 0
    withheld: bool = False  # It needs more than `most_files`, and so has written none.
    kept: list[Entry] = []  # In place of uploads: an earlier run's files, which have the same rows.

    @property
    def files(self) -> list[Upload | Entry]:
        return [*self.uploads, *self.kept]


def schema_of(parts: Iterable[Part]) -> bytes | None:
    """The parts that have rows have agreed on theirs. Failing those, any other may know one."""
    schemas = (part.schema for part in sorted(parts, key=lambda part: not part.rows))
    return next(filter(None, schemas), None)


class Fused(Message, frozen=True, tag=True):
    """What a task wrote for each of the fused steps that it ran."""

    products: list[Stored | Part]


Product = Listing | Finding | Held | Bundle | BundleList | Stored | Part | Fused
