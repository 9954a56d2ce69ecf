"""Writing one part file: the classes that each format's writer builds on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO, Protocol, cast

from podfold.formats.reading import BadRecord
from podfold.formats.streams.compression import Compressor
from podfold.formats.streams.lines import cut_lines
from podfold.formats.task_types import TaskTypes
from podfold.spec import Output

if TYPE_CHECKING:
    import pyarrow as pa

_WRITES_PER_FILE = 16  # at least, under `maxFileSize`. A file's size is looked at before each.


class SeriesSink(Protocol):
    """What a sink also has if its output has a `maxFileSize`. Its `tell` is of the current file."""

    def begin_next(self) -> None: ...


@dataclass(frozen=True)
class Closed:
    """What a writer knows of its part once it has written all of it."""

    written: bool  # false for a table that has no rows, and so cannot know its columns
    schema: bytes | None  # of a table's file
    found: bytes | None = None  # what its own rows need, if the schema was inferred
    whole: bool = True  # If not, the file began with too narrow a schema, and lacks rows.


@dataclass(frozen=True)
class Origin:
    """The chunk of an input from which the records that are being written were made."""

    file: str
    place: Callable[[int], str]
    on_bad: Callable[[BadRecord], None]  # raises, or returns to have the row left out
    row: Callable[[], int] | None = None  # whose output comes now; unset where that is not known

    def reject(self, row: int | None, text: str, problem: str) -> None:
        place = f"{self.place(0)} or after" if row is None else self.place(row)
        self.on_bad(BadRecord(self.file, place, text, problem))


class PartWriter(ABC):
    """Writes one part file to a sink, which stays open."""

    rows = 0
    origin: Origin | None = None  # Without one, a value that cannot be written fails the job.
    types, table = TaskTypes(), ""  # for inferring a schema

    @abstractmethod
    def write_records(self, records: Iterable[object]) -> None:
        """Encode or copy each record before taking the next: a job may yield one object again."""

    @abstractmethod
    def write_batch(self, batch: "pa.RecordBatch") -> None:
        """Write rows, or pairs if the columns are `key` and `value`."""

    @abstractmethod
    def close(self) -> Closed: ...


class LineWriter(PartWriter):
    """What text and JSON Lines share: each record is one line, written as it comes."""

    def __init__(self, sink: BinaryIO, output: Output) -> None:
        self._sink, self._compression, self._limit = sink, output.compression, output.max_file_bytes
        self._stream = Compressor(sink, output.compression)

    def write_lines(self, block: bytes | memoryview, rows: int) -> None:
        """Write records that are already lines, each with its LF."""
        self.rows += rows
        if self._limit is None:
            self._stream.write(block)
            return
        for lines in cut_lines(bytes(block), self._limit // _WRITES_PER_FILE):
            if self._sink.tell() >= self._limit:
                self._stream.finish()
                cast(SeriesSink, self._sink).begin_next()
                self._stream = Compressor(self._sink, self._compression)
            self._stream.write(lines)

    def close(self) -> Closed:
        self._stream.finish()
        return Closed(written=True, schema=None)


class TableFile(Protocol):
    """What a format supplies: a file that takes batches of one schema, known from the start."""

    def write(self, batch: "pa.RecordBatch") -> None: ...

    def close(self) -> None: ...


class TableFileSeries:
    """A `TableFile` that goes on in another file whenever one has reached the limit."""

    def __init__(self, open_file: Callable[[], TableFile], sink: BinaryIO, limit: int) -> None:
        self._open_file, self._sink, self._limit = open_file, sink, limit
        self._file = open_file()

    def write(self, batch: "pa.RecordBatch") -> None:
        step = max(1, len(batch) * self._limit // (_WRITES_PER_FILE * batch.nbytes or 1))
        for start in range(0, len(batch), step):
            if self._sink.tell() >= self._limit:
                self._file.close()
                cast(SeriesSink, self._sink).begin_next()
                self._file = self._open_file()
            self._file.write(batch.slice(start, step))

    def close(self) -> None:
        self._file.close()
