"""The writers of a partitioned output: rows to batches, batches to folders, folders to files.

They hold back every row until they are closed. Then `files` yields each folder with a function that
writes its file, which must be called before the next folder is taken.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa

from podfold.formats.arrow.column_types import arrow_types, dump_schema
from podfold.formats.arrow.to_text import content_of, spread
from podfold.formats.fields import row_of
from podfold.formats.json.write import JsonWriter
from podfold.formats.registry import open_table, writes_lines
from podfold.formats.streams.lines import BLOCK_BYTES
from podfold.formats.table_writer import BatchingWriter, BatchSpool, write_table
from podfold.formats.writer import Closed, PartWriter
from podfold.spec import Output
from podfold.tables.partitioned.folders import Numbers, PartitionFolders
from podfold.tables.partitioned.sorter import FolderSorter, array_of

Files = Iterator[tuple[str, Callable[[BinaryIO], None]]]


def open_partitioned(
    output: Output, setting: str = "output"
) -> "PartitionedLines | PartitionedTable":
    """`setting` is the place of the table's settings in the manifest."""
    kind = PartitionedLines if writes_lines(output) else PartitionedTable
    return kind(output, PartitionFolders(output, setting))


class SortingWriter(BatchingWriter):
    """Batches wait in a spool until their types are known, and are then sorted into folders."""

    folders: PartitionFolders
    sorter: FolderSorter
    _schema: pa.Schema  # of the files
    _spool: BatchSpool | None  # None if the types are declared

    @abstractmethod
    def _sort(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        """Take this schema for the files, and give the batches to the sorter."""

    def add(self, batch: pa.RecordBatch) -> None:
        if self._spool:
            self._spool.write(batch)
        else:
            self._sort(self._schema, [batch])

    def close(self) -> Closed:
        self.flush()
        if self._spool:
            return self._spool.empty_into(self._sort)
        return Closed(written=True, schema=dump_schema(self._schema))

    def files(self) -> Files:
        for number, batches in self.sorter.by_folder():
            yield self.folders.paths[number], partial(self._write_file, batches)

    def _write_file(self, batches: Iterator[pa.RecordBatch], sink: BinaryIO) -> None:
        write_table(partial(open_table, sink, self._output), self._schema, batches)


class PartitionedTable(SortingWriter):
    """The columns are inferred from all of a task's rows, so that all of its files agree.

    As a batch arrives, its partition columns are replaced by each row's folder number. So too many
    partitions are noticed at once, and those columns need no common type.
    """

    def __init__(self, output: Output, folders: PartitionFolders) -> None:
        self.folders, self.sorter = folders, FolderSorter()
        self._declared = output.columns
        self._schema = pa.schema(self._without_partitions(arrow_types(output.columns)))  # of files
        self._number = pa.field(folders.columns[0], pa.int32())
        self._spool = None if output.columns else BatchSpool(self, carried=[self._number])
        untyped = [name for name in folders.columns if name not in output.columns]
        if output.columns:
            types = dict.fromkeys(folders.columns, "string") | output.columns
            output = msgspec.structs.replace(output, schema=[{n: t} for n, t in types.items()])
        super().__init__(output, labels=untyped, spelt=folders.spelt)

    def add(self, batch: pa.RecordBatch) -> None:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        numbers = {self._number.name: array_of(self.folders.of_batch(batch))}
        numbered = pa.record_batch(self._without_partitions(columns) | numbers)
        super().add(numbered)

    def files(self) -> Files:
        if self.rows:
            self.folders.require_columns(set(self._declared).union(*self.neighbours))
        yield from super().files()

    def _sort(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        self._schema = schema
        for batch in batches if schema.names else ():  # Without any, `files` refuses the rows.
            self.sorter.add(batch[self._number.name].to_numpy(), batch.select(schema.names))

    def _without_partitions(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        return {name: each for name, each in columns.items() if name not in self.folders.columns}


class PartitionedLines(PartWriter):
    """JSON Lines without a schema. Rows need not be alike, so they are sorted as finished lines."""

    def __init__(self, output: Output, folders: PartitionFolders) -> None:
        self._output, self.folders, self.sorter = output, folders, FolderSorter()
        self._known: set[object] = set()  # the columns that any row has

    def write_records(self, records: Iterable[object]) -> None:
        numbers: list[int] = []
        lines, size = [], 0
        for record in records:
            row = dict(row_of(record))
            self._known.update(row)
            number = self.folders.of_row(row)
            for name in self.folders.columns:
                row.pop(name, None)
            lines.append(JsonWriter.line_of(row))
            numbers.append(number)
            size += len(lines[-1])
            if size >= BLOCK_BYTES:
                self._add(np.array(numbers, np.int32), pa.array(lines, pa.binary()))
                numbers, lines, size = [], [], 0
        self._add(np.array(numbers, np.int32), pa.array(lines, pa.binary()))

    def write_batch(self, batch: pa.RecordBatch) -> None:
        from podfold.formats.arrow.to_json import json_lines  # It loads Arrow's slowest module.

        batch = spread(batch)
        self._known.update(batch.schema.names)
        rest = [name for name in batch.schema.names if name not in self.folders.columns]
        self._add(self.folders.of_batch(batch), json_lines(batch.select(rest)))

    def close(self) -> Closed:
        return Closed(written=bool(self.rows), schema=None)

    def files(self) -> Files:
        if self.rows:
            self.folders.require_columns(self._known)
        for number, batches in self.sorter.by_folder():
            yield self.folders.paths[number], partial(self._write_file, batches)

    def _add(self, numbers: Numbers, lines: pa.Array) -> None:
        if len(lines):
            self.rows += len(lines)
            self.sorter.add(numbers, pa.record_batch([lines], ["line"]))

    def _write_file(self, batches: Iterator[pa.RecordBatch], sink: BinaryIO) -> None:
        writer = JsonWriter(sink, self._output)
        for batch in batches:
            writer.write_lines(bytes(content_of(batch["line"])), len(batch))
        writer.close()
