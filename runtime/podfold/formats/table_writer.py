"""Writing rows that share their columns: CSV, Parquet, and JSON Lines with a declared schema.

Rows become batches in a `BatchingWriter`, batches get one schema in a `BatchSpool`, and a
format's `TableFile` writes them. `TableWriter` joins the three for one file.
"""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from tempfile import SpooledTemporaryFile
from typing import Any

import pyarrow as pa

from podfold import counters
from podfold.errors import JobError, excerpt
from podfold.formats.agreed_types import unfit_message
from podfold.formats.arrow.column_types import (
    TOO_DEEP,
    Unfit,
    arrow_types,
    check_depth,
    column_order,
    count_leaves,
    dump_schema,
    leaves,
    load_schema,
    merged,
    storable,
    widened_by,
)
from podfold.formats.arrow.fitting import as_read, count_cells, count_values, schema_for, widened
from podfold.formats.arrow.from_builder import built_batch
from podfold.formats.arrow.from_python import TOO_SPARSE, batch_of, convert
from podfold.formats.arrow.to_text import is_text, render, shown_row, spread
from podfold.formats.core import ColumnBuilder, NestedTooDeeply, TooSparse
from podfold.formats.fields import text_of
from podfold.formats.reading import failures
from podfold.formats.writer import Closed, Origin, PartWriter, TableFile
from podfold.protocol.types import Site
from podfold.spec import Output

_PENDING_BYTES = 2 * 1024 * 1024  # As dicts, to find a bad one, the rows take up to ten times this.
_SPOOL_MEMORY_BYTES = 16 * 1024 * 1024
_STEADY_BYTES = 8 * 1024 * 1024  # Columns that held this many bytes of rows seldom change later.
_MOST_PENDING_CHUNKS = 8  # A pending row's origin may keep a block of the input in memory.
# Parquet's writer holds about a kilobyte for each column of each row group, and sparse keys make
# many of both from few values. These bound the cells for each value, and the cells times columns.
_MOST_SPARSENESS, _MOST_SPARSE_WORK = 50, 4e11

_RowOrigin = tuple[Origin | None, int | None]


class BatchingWriter(PartWriter):
    """Turns records and batches into batches whose values fit their columns, for `add`."""

    def __init__(
        self,
        output: Output,
        labels: Sequence[str] = (),
        spelt: Callable[[ColumnBuilder], ColumnBuilder] = lambda rows: rows,
    ) -> None:
        """Columns in `labels` need no common type. In records they become text, once `spelt`."""
        self._output, self._labels, self._spelt = output, labels, spelt
        self._types = arrow_types(output.columns)
        # Each row's first column, and each pair of columns that stood side by side in a row. These
        # decide the columns' order, and take less memory than every distinct list of names would.
        self.neighbours: set[Sequence[str]] = set()
        self._pending = ColumnBuilder()
        self._origins: dict[int, _RowOrigin] = {}  # of the pending rows that may be rejected
        self._pending_chunks = 0

    @abstractmethod
    def add(self, batch: pa.RecordBatch) -> None: ...

    def write_records(self, records: Iterable[object]) -> None:
        self._pending_chunks += bool(self._origins)
        if self._pending_chunks > _MOST_PENDING_CHUNKS:
            self.flush()
        origin, unread = self.origin, iter(records)
        row_in_input = origin and origin.row

        def note(row: int) -> None:
            self._origins[row] = origin, row_in_input() if row_in_input else None

        while self._take(unread, note if origin else None):
            self.flush()

    def _take(self, records: Iterator[object], note: Callable[[int], None] | None) -> bool:
        """Copy records until they end, or until it is time to flush, and then return true."""
        before = len(self._pending)
        try:
            # With no declared types, only a row that the builder keeps as objects can be rejected.
            return self._pending.add_records(records, _PENDING_BYTES, note, bool(self._types))
        except NestedTooDeeply as error:
            raise JobError(
                f"the output cannot be written: one of the columns {excerpt(error.args[0])} "
                f"{TOO_DEEP}"
            ) from None
        except TooSparse:
            raise JobError(_unwritable(TOO_SPARSE)) from None
        finally:
            self.rows += len(self._pending) - before

    def write_batch(self, batch: pa.RecordBatch) -> None:
        self.flush()
        if not len(batch):
            return
        self.rows += len(batch)
        batch = spread(batch)
        names = self._columns([batch.schema.names])

        def converted(rows: pa.RecordBatch) -> pa.RecordBatch:
            present = dict(zip(rows.schema.names, rows.columns, strict=True))
            columns = [self._column(name, present.get(name), len(rows)) for name in names]
            return pa.RecordBatch.from_arrays(columns, names)

        with pointing_to_schema():
            try:
                fitting = converted(batch)
            except Unfit:
                bad = failures(lambda start, end: converted(batch[start:end]), 0, len(batch))
                for row, error in bad.items():
                    self._reject((self.origin, None), shown_row(batch, row), error)
                kept = [row for row in range(len(batch)) if row not in bad]
                fitting = converted(batch.take(pa.array(kept, pa.int64())))
            self.add(fitting)

    def flush(self) -> None:
        """Pass on the records that wait."""
        if not len(self._pending):
            self._pending_chunks = 0
            return
        pending, self._pending = self._spelt(self._pending), ColumnBuilder()
        origins, self._origins, self._pending_chunks = self._origins, {}, 0
        names = self._columns(pending.layouts())
        as_text = names if self._is_untyped_csv else self._labels
        types = self._types or dict.fromkeys(as_text, pa.binary())
        with pointing_to_schema():
            try:
                fitting = built_batch(pending, names, types)
            except Unfit:
                rows, converted = pending.values(), partial(batch_of, names=names, types=types)
                bad = failures(lambda start, end: converted(rows[start:end]), 0, len(rows))
                for row, error in bad.items():
                    self._reject(origins.get(row, (None, None)), rows[row], error)
                # This raises again if the rows fit one by one, but not into one column.
                fitting = converted([each for row, each in enumerate(rows) if row not in bad])
            self.add(fitting if self._types else as_read(fitting, self.types.of_inputs()))

    def _reject(self, source: _RowOrigin, row: dict[str, Any], error: ValueError) -> None:
        """Report a row with a value that cannot be written. If this returns, it is left out."""
        origin, row_in_input = source
        if origin is None:
            which = f"of the key {excerpt(row['key'])}" if "key" in row else excerpt(row)
            raise Unfit(f"{error}, in the row {which}")
        text = text_of(row).decode(errors="backslashreplace")
        origin.reject(row_in_input, text, _unwritable(error))
        self.rows -= 1

    @property
    def _is_untyped_csv(self) -> bool:
        """Then every value is written as its own text, so a column may mix types."""
        return self._output.format == "csv" and not self._types

    def _columns(self, layouts: Collection[Sequence[Any]]) -> list[str]:
        """The columns to write for rows that have these fields."""
        for layout in layouts:
            self.neighbours.update([tuple(layout[:1]), *pairwise(layout)])
        names = column_order(layouts)
        for name in names:
            if not isinstance(name, str):
                raise JobError(f"the output's column name {excerpt(name)} must be a string")
            if self._types and name not in self._types:
                raise JobError(
                    f"a row has the column {excerpt(name)}, which `output.schema` lacks; "
                    "declare it there, or leave it out of the row"
                )
        if len(set(names)) < len(names):
            raise JobError(f"a batch has two columns of one name, in {excerpt(names)}; rename one")
        return list(self._types or names)

    def _column(self, name: str, column: pa.Array | None, rows: int) -> pa.Array:
        if column is None:
            return pa.nulls(rows, self._types[name])
        if name in self._labels:
            return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        if self._is_untyped_csv:
            return render(column)
        own = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        return convert(column, self._types.get(name, pa.string() if is_text(own) else own), name)


class BatchSpool:
    """Batches of any schemas wait here, in memory and then on disk, and come out with one.

    A file names its columns before its first row, yet a column may first appear in the last row.
    """

    def __init__(self, writer: BatchingWriter, carried: Sequence[pa.Field] = ()) -> None:
        """The `carried` columns stay with their rows, but are not the table's."""
        self._writer, self._carried = writer, carried
        self._file = SpooledTemporaryFile(_SPOOL_MEMORY_BYTES, dir=counters.current.folder)  # noqa: SIM115
        self._schema = pa.schema([])
        self._batches = self._cells = self._values = 0  # Cells include nulls, and values do not.

    def write(self, batch: pa.RecordBatch) -> None:
        before = self._schema
        if batch.schema != before:
            check_depth(batch.schema)
            self._schema = merged([before, batch.schema])
        rows = batch.to_struct_array()
        self._cells += count_cells(rows, rows.type)
        self._values += count_values(rows)
        self._check_sparseness(self._schema)
        self._keep(batch, is_wider=self._schema != before)

    def _keep(self, batch: pa.RecordBatch, *, is_wider: bool) -> None:
        with pa.ipc.new_stream(self._file, batch.schema) as stream:
            stream.write_batch(batch)
        self._batches += 1

    def empty_into(self, write: Callable[[pa.Schema, Iterator[pa.RecordBatch]], None]) -> Closed:
        """Unless there is no row, give `write` the table's schema and all batches."""
        with self._file, pointing_to_schema():
            if not self._writer.rows:
                return Closed(written=False, schema=None)
            if not self._schema.names:
                raise Unfit("no row has any column")
            found, stored = self._schemas()
            write(stored, self._read(pa.schema([*stored, *self._carried], stored.metadata)))
        return Closed(written=True, schema=dump_schema(stored), found=dump_schema(found))

    def _agreed(self) -> bytes | None:
        return self._writer.types.agreed(Site("table", table=self._writer.table))

    def _schemas(self) -> tuple[pa.Schema, pa.Schema]:
        """What the rows so far need, and what a file of them would have."""
        writer = self._writer
        own = {field.name: field for field in self._schema if field not in self._carried}
        found = pa.schema(own[name] for name in column_order(writer.neighbours) if name in own)
        agreed = schema_for("table", found, self._agreed())
        stored = storable(widened_by(agreed, writer.types.of_inputs(), only_nulls=True))
        self._check_sparseness(stored)
        return found, stored

    def _read(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        self._file.seek(0)
        for _ in range(self._batches):
            for batch in pa.ipc.open_stream(self._file):
                yield from widened(batch, schema)

    def _check_sparseness(self, schema: pa.Schema) -> None:
        width = count_leaves(pa.struct(schema))
        cells = max(self._cells, self._writer.rows * width)
        if cells > _MOST_SPARSENESS * self._values and cells * width > _MOST_SPARSE_WORK:
            raise Unfit(TOO_SPARSE)


class _FileSpool(BatchSpool):
    """The spool of one file. It begins the file once the columns have long stayed the same.

    That saves a pass over the disk. If a later row needs other columns after all, the task goes on
    only to find them, and runs again like any that used too narrow a type.
    """

    def __init__(self, writer: BatchingWriter, open_file: Callable[[pa.Schema], TableFile]) -> None:
        super().__init__(writer)
        self._open_file = open_file
        self._steady_from = 0  # a place in the spool
        self._begun: tuple[TableFile, pa.Schema] | None = None
        self._whole = True

    def _keep(self, batch: pa.RecordBatch, *, is_wider: bool) -> None:
        if self._begun:
            file, used = self._begun
            self._whole = self._whole and not (is_wider and self._schemas()[1] != used)
            for piece in widened(batch, used) if self._whole else ():
                file.write(piece)
            return
        super()._keep(batch, is_wider=is_wider)
        if is_wider:
            self._steady_from = self._file.tell()
        elif self._file.tell() - self._steady_from >= _STEADY_BYTES:
            self._steady_from = self._file.tell()
            self._consider_beginning()

    def _consider_beginning(self) -> None:
        """A second attempt never does. A column of nulls is likely to get a type yet."""
        if not self._writer.types.may_run_again or self._agreed() is not None:
            return
        _, stored = self._schemas()
        if stored.names and pa.null() not in leaves(pa.struct(stored)):
            self._begun = (file := self._open_file(stored)), stored
            with self._file:
                for batch in self._read(stored):
                    file.write(batch)

    def close(self) -> Closed:
        if not self._begun:
            return self.empty_into(partial(write_table, self._open_file))
        file, used = self._begun
        with pointing_to_schema():
            found, stored = self._schemas()
            file.close()
        whole = self._whole and stored == used
        return Closed(
            written=True, schema=dump_schema(stored), found=dump_schema(found), whole=whole
        )


class TableWriter(BatchingWriter):
    """One file. If `output.schema` declares its columns, batches need not wait."""

    def __init__(self, open_file: Callable[[pa.Schema], TableFile], output: Output) -> None:
        super().__init__(output)
        self._declared = pa.schema(self._types)
        self._next: TableFile | _FileSpool = (
            open_file(self._declared) if self._types else _FileSpool(self, open_file)
        )

    def add(self, batch: pa.RecordBatch) -> None:
        self._next.write(batch)

    def close(self) -> Closed:
        self.flush()
        if isinstance(self._next, _FileSpool):
            return self._next.close()
        with pointing_to_schema():
            self._next.close()
        return Closed(written=True, schema=dump_schema(self._declared))


def write_table(
    open_file: Callable[[pa.Schema], TableFile],
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
) -> None:
    with pointing_to_schema():
        file = open_file(schema)
        for batch in batches:
            file.write(batch)
        file.close()


def schema_without_rows(output: Output, schema: bytes | None) -> pa.Schema:
    # If nothing says what the columns would have been, DuckDB and pandas still need some.
    declared = arrow_types(output.columns or {"key": "string", "value": "string"})
    return storable(load_schema(schema)) if schema else pa.schema(declared)


@contextmanager
def pointing_to_schema() -> Iterator[None]:
    try:
        yield
    except (Unfit, pa.ArrowNotImplementedError) as error:
        raise JobError(_unwritable(error)) from None


def _unwritable(problem: object) -> str:
    return unfit_message(Site("table"), problem)
