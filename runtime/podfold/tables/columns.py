"""Columns that are not in a file: those of its folders, and named ones that it may lack.

A format's reader knows nothing of them, and its chunks are completed here. A folder that
`partitionBy` names replaces the file's column of that name. Any other only stands in for it.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from podfold.errors import JobError, excerpt
from podfold.formats.core import JsonRows
from podfold.formats.reading import Chunk
from podfold.formats.registry import FORMATS
from podfold.protocol.pieces import Entry
from podfold.spec import Input
from podfold.tables.folder_names import folder_values, typed_array, typed_value
from podfold.tables.splits.partitions import partition_remedy
from podfold.tables.where import Texts

if TYPE_CHECKING:
    import pyarrow as pa

Parse = Callable[[str | None, str, str], Any]


class AddedColumns:
    def __init__(self, input: Input, name: str, *, batches: bool) -> None:
        self._input, self._name, self._batches = input, name, batches
        self._has_rows = FORMATS[input.format].has_rows
        self._is_json = input.format in ("jsonl", "json")
        self._listed = input.partition_by or []
        may_lack = self._has_rows and input.allow_missing_columns
        self._optional = (input.columns or list(input.types)) if may_lack else []
        self._order = input.columns and list(dict.fromkeys(input.columns + self._listed))

    @cached_property
    def files_own(self) -> Input:
        """The settings for a format's reader.

        If `columns` leaves it nothing to read, it reads everything, since the rows still count.
        """
        input, outside = self._input, self._listed
        return msgspec.structs.replace(
            input,
            columns=[name for name in input.columns or () if name not in outside] or None,
            types={name: kind for name, kind in input.types.items() if name not in outside},
            where={},
        )

    def complete(self, chunks: Iterator[Chunk], file: Entry) -> Iterator[Chunk]:
        """The chunks of a file, with the columns added."""
        if self._is_json and not self._input.allow_missing_columns:
            for column in {*(self._input.columns or ()), *self._input.types}:
                if remedy := partition_remedy(column, file, self._input, self._name):
                    chunks = self._requiring(column, remedy, chunks)
        texts = dict.fromkeys(self._listed) | folder_values(file.partition)
        texts = {name: text for name, text in texts.items() if name in (self._order or texts)}
        if not (self._has_rows and (texts or self._optional)):
            return chunks
        add = self._add_to_batch if self._batches else self._add_to_rows
        return (replace(chunk, records=add(chunk.records, texts, file)) for chunk in chunks)

    def _requiring(self, column: str, remedy: str, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """In JSON a missing field is null, which would hide that a column is only in the path."""
        file, found = None, False
        for chunk in chunks:
            file, records = chunk.file, chunk.records
            if self._batches:
                known = column in records.schema.names
                found = found or (known and records[column].null_count < len(records))
            else:
                found = found or any(row.get(column) is not None for row in records)
            yield chunk
        if file and not found:
            raise JobError(f"{file} has no value for the field {excerpt(column)}; {remedy}")

    def _add_to_rows(self, rows: Any, texts: Texts, file: Entry) -> Any:
        if isinstance(rows, JsonRows):
            if self.files_own.columns or not self._order:
                with suppress(JobError):  # An unreadable folder matters only if a row needs it.
                    return self._add_lazily(rows, texts, file)
            rows = list(rows)
        # Outside JSON, the rows of one chunk all have a column, or all lack it.
        for name, text in texts.items():
            if name in self._listed or not (self._is_json or name in rows[0]):
                lacking = rows
            else:
                lacking = [row for row in rows if row.get(name) is None] if self._is_json else []
            value = self._read(typed_value, name, text, file) if lacking else None
            for row in lacking:
                row[name] = value
        if self._order:
            if self.files_own.columns and self._order == list(rows[0]):
                return rows
            return [{name: row.get(name) for name in self._order} for row in rows]
        if missing := {name: None for name in self._optional if name not in rows[0]}:
            for row in rows:
                row.update(missing)
        return rows

    def _add_lazily(self, rows: JsonRows, texts: Texts, file: Entry) -> JsonRows:
        values = {name: self._read(typed_value, name, text, file) for name, text in texts.items()}
        for name, value in values.items():
            if name in self._listed:
                rows.set_column(name, [value] * len(rows))
            else:
                rows.set_default(name, value)
        if self._order:
            rows.set_order(self._order)
        return rows

    def _add_to_batch(self, batch: "pa.RecordBatch", texts: Texts, file: Entry) -> "pa.RecordBatch":
        import pyarrow as pa

        from podfold.formats.arrow.column_types import arrow_types

        types = arrow_types(self._input.types)
        undeclared = pa.string() if self._input.format == "csv" else pa.null()
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name, text in texts.items():
            own = None if name in self._listed else columns.get(name)
            if own is not None and not (self._is_json and own.null_count):
                continue
            value = self._read(typed_array, name, text, file)[0]
            if own is None or own.null_count == len(own):
                columns[name] = pa.repeat(value, len(batch))
            elif own.type == value.type:
                columns[name] = own.fill_null(value)
            else:
                raise JobError(
                    f"{file.url} has the field {excerpt(name)} as {own.type}, and its folder gives "
                    f"text to the rows that lack it; declare it in inputs.{self._name}.types"
                )
        for name in self._optional:
            if name not in columns:
                columns[name] = pa.nulls(len(batch), types.get(name, undeclared))
        names = self._order or list(columns)
        return pa.RecordBatch.from_arrays([columns[name] for name in names], names)

    def _read(self, read: Parse, column: str, text: str | None, file: Entry) -> Any:
        try:
            return read(text, self._input.types.get(column, "string"), column)
        except ValueError as error:
            raise JobError(
                f"the path {file.url} cannot be read: {error}; rename its {column}= folder, or "
                f"change inputs.{self._name}.types"
            ) from None
