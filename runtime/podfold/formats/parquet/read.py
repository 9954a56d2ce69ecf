"""Reading Parquet. A row group belongs to the piece that holds its middle byte."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from podfold.errors import DamagedFile, JobError
from podfold.formats.arrow.calendars import UnknownInstant
from podfold.formats.arrow.column_types import Unfit, arrow_types
from podfold.formats.arrow.from_python import Types, convert
from podfold.formats.arrow.to_python import rows_of
from podfold.formats.arrow.to_text import shown_row
from podfold.formats.parquet.legacy_calendar import LegacyCalendar
from podfold.formats.parquet.projection import Projection, plain
from podfold.formats.parquet.row_groups import GroupReader
from podfold.formats.reading import BATCH_BYTES, BadRecord, Chunk, Reading, failures
from podfold.formats.streams.lines import BLOCK_BYTES
from podfold.formats.streams.signatures import is_plain_text

Columns = dict[str, pa.Array]


def read(reading: Reading, projection: Projection | None = None) -> Iterator[Chunk]:
    types = arrow_types(reading.input.types)
    for numbers, batch, nanoseconds in _batches(reading, types, projection):
        decode = partial(_decoded, types=types, as_batch=reading.batches)
        try:
            records = decode(batch, nanoseconds)
        except Unfit:
            kept = _good_rows(reading, decode, batch, nanoseconds, numbers)
            rows = pa.array(kept, pa.int64())
            records = decode(batch.take(rows), {n: c.take(rows) for n, c in nanoseconds.items()})
            numbers = [numbers[row] for row in kept]
        if numbers:
            yield reading.chunk(records, partial(_place, numbers))


def _place(numbers: Sequence[int], row: int) -> str:
    return f"row {numbers[row] + 1:,}"


def _batches(
    reading: Reading, types: Types, projection: Projection | None
) -> Iterator[tuple[Sequence[int], pa.RecordBatch, Columns]]:
    """The piece's batches, each with the positions of its rows in the file.

    INT96 timestamps come in microseconds, as in Spark. Those that are declared in nanoseconds come
    a second time, in that unit.
    """
    piece = reading.piece
    wanted = (BATCH_BYTES, 65536) if reading.batches else (BLOCK_BYTES, 4096)  # bytes and rows
    with _explained(reading):
        file = GroupReader(reading.blob, reading.input.columns)
        calendar = LegacyCalendar(file.metadata, file.paths)
        fine = [name for name, kind in types.items() if getattr(kind, "unit", None) == "ns"]
        own = file.types
        if projection:
            names, fine = projection.stored_columns(file.schema), []
            file.select(list(names.values()) or file.names[:1])  # The rows still count.
            own = {field.name: plain(field.type) for field in projection.schema}
        reading.on_file(piece.file, own)
    end = 0
    for index in range(file.metadata.num_row_groups):
        # Damage ends only its row group, so that the result does not depend on the file's pieces.
        with reading.until_damage(), _explained(reading):
            group = file.metadata.row_group(index)
            first, end = end, end + group.num_rows
            start, size = _extent(group)
            middle = min(start + size // 2, piece.file.size - 1)
            if not (group.num_rows and piece.start <= middle < piece.end):
                continue
            reading.check_columns(file.names)
            exact = {n: file.nanoseconds(index, n) for n in filter(file.is_int96, fine)}
            row = first
            for batch in map(calendar.corrected, file.batches(index, *wanted)):
                done = start + size * (row + len(batch) - first) // group.num_rows
                reading.read_bytes = max(reading.read_bytes, done - piece.start)
                if projection:
                    yield *projection.rows(batch, names, row), {}
                else:
                    slices = {n: c.slice(row - first, len(batch)) for n, c in exact.items()}
                    yield range(row, row + len(batch)), batch, slices
                row += len(batch)


@contextmanager
def _explained(reading: Reading) -> Iterator[None]:
    try:
        yield
    except UnknownInstant as error:
        raise reading.fault(error.problem(reading.setting)) from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the disk's fault, not the file's
            raise
        top = reading.first_bytes()
        is_other = not b"PAR1".startswith(top[:4]) and (is_plain_text(top) or reading.name_of(top))
        is_damage = not (is_other or isinstance(error, pa.ArrowNotImplementedError))
        raise reading.fault(
            f"is damaged, or is not Parquet ({str(error).strip()}); replace the file, or change "
            f"{reading.setting}.format",
            DamagedFile if is_damage else JobError,
        ) from None


def _extent(group: pq.RowGroupMetaData) -> tuple[int, int]:
    """A row group's offset and size in the file."""
    columns = [group.column(index) for index in range(group.num_columns)]
    if not columns:
        return 0, 0
    start = columns[0].dictionary_page_offset or columns[0].data_page_offset
    return max(start, 0), sum(column.total_compressed_size for column in columns)


def _decoded(batch: pa.RecordBatch, nanoseconds: Columns, *, types: Types, as_batch: bool) -> Any:
    """A batch or dicts, with the declared types. Raises `Unfit`."""
    if types:
        names = batch.schema.names
        columns = [convert(batch[n], types[n], n) if n in types else batch[n] for n in names]
        # The microseconds have just been converted, so these years all fit nanoseconds.
        columns = [nanoseconds.get(n, column) for n, column in zip(names, columns, strict=True)]
        batch = pa.RecordBatch.from_arrays(columns, names)
    return batch if as_batch else rows_of(batch)


def _good_rows(
    reading: Reading,
    decode: Callable[[pa.RecordBatch, Columns], Any],
    batch: pa.RecordBatch,
    nanoseconds: Columns,
    numbers: Sequence[int],
) -> list[int]:
    """The others are reported."""

    def decode_range(start: int, end: int) -> None:
        decode(batch[start:end], {name: each[start:end] for name, each in nanoseconds.items()})

    bad = failures(decode_range, 0, len(batch))
    for row, error in bad.items():
        text = repr(shown_row(batch, row))
        problem = f"{error}; correct it, or change {reading.setting}.types"
        reading.on_bad(BadRecord(reading.blob.name, _place(numbers, row), text, problem))
    return [row for row in range(len(batch)) if row not in bad]
