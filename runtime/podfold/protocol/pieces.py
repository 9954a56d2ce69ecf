"""Files, and the parts of them that tasks read."""

from podfold.protocol.run import Message


class Deletes(Message, frozen=True):
    """A deletion vector, which lies in a byte range of a file, or else in its table's log."""

    url: str = ""
    start: int = 0
    end: int = 0
    inline: bytes = b""
    rows_of: str = ""  # If set, the file is Parquet with paths and positions, and this path counts.


class Entry(Message, frozen=True):
    """A file or an object."""

    url: str
    size: int
    etag: str  # changes whenever the content does; empty for a file that a table's log lists
    node: str | None = None  # for node://, whose disk it is on
    input: str = ""  # the input whose own `storage` reaches it, if the job's does not
    changed_ns: int = 0  # on a file system its ctime, which moves even if a rewrite keeps the rest
    partition: str = ""  # of an input's file, the constants of its rows, as "day=1/hour=05/"
    columns: bytes = b""  # in a table with a log, those to read, and where files keep them
    deletes: tuple[Deletes, ...] = ()


class Piece(Message, frozen=True):
    """The records of one file that belong to a byte range."""

    file: Entry
    start: int
    end: int
    replicas: tuple[str, ...] = ()  # on HDFS, the nodes whose DataNodes hold most of the range
    alone: bool = False  # It shares no split, since its neighbours lie on other DataNodes.


Sides = dict[int, list[Piece]]  # the stored output of each of a step's `sides`


class Share(Message, frozen=True):
    """A range of a split's readable records, or of a partition's keys, numbered from 0.

    Its task reads from the start, and passes over what is not its own. The last share goes on to
    the end, whatever `total` says, and reports all records that cannot be read.
    """

    first: int
    stop: int
    total: int

    @property
    def is_last(self) -> bool:
        return self.stop == self.total

    def holds(self, number: int) -> bool:
        return self.first <= number and (number < self.stop or self.is_last)


class Split(Message, frozen=True):
    """One map task's input. Its pieces all lie on the same node, or on none."""

    branch: int  # an index into the step's sources
    pieces: list[Piece]
    share: Share | None = None

    @property
    def size(self) -> int:
        """The sizes of a split's shares add up to its own."""
        size = sum(piece.end - piece.start for piece in self.pieces)
        if share := self.share:
            return size * share.stop // share.total - size * share.first // share.total
        return size
