"""Writing Parquet: batches are gathered in memory, and written a row group at a time."""

import io
import json
import math
from typing import TYPE_CHECKING, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from podfold.formats.arrow.column_types import load_schema
from podfold.formats.arrow.spark_types import scalar_name
from podfold.formats.parquet.field_ids import numbered
from podfold.protocol.table_files import placement_of
from podfold.spec import Output

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_ROW_GROUP_BYTES = 32 * 1024 * 1024
_BATCH_OVERHEAD_BYTES = 1024  # for each column, so that tiny batches cannot pile up
# What Spark reads these as, although a Delta table cannot hold them.
_SPARK_READS = {
    pa.duration("us"): "interval day to second",
    pa.uint8(): "short",
    pa.uint16(): "integer",
    pa.uint32(): "long",
    pa.uint64(): "decimal(20,0)",
    pa.string_view(): "string",
    pa.date64(): "date",
}


class ParquetFile:
    """Writes batches that all have one schema."""

    def __init__(self, sink: BinaryIO, output: Output, schema: pa.Schema) -> None:
        self._sink, self._encoded = sink, _EncodedBytes()
        self._numbered = _with_field_ids(schema, output)
        self._writer = pq.ParquetWriter(
            self._encoded,
            self._numbered or _with_spark_schema(schema),
            compression=output.compression or "snappy",
            write_page_checksum=True,
            store_decimal_as_integer=bool(self._numbered),  # as Iceberg's specification has it
        )
        self._group: list[pa.RecordBatch] = []
        self._group_bytes = 0
        # A file can end only where a row group does.
        self._most_group_bytes = min(_ROW_GROUP_BYTES, (output.max_file_bytes or math.inf) / 4)

    def write(self, batch: pa.RecordBatch) -> None:
        self._group.append(batch.cast(self._numbered) if self._numbered else batch)
        self._group_bytes += batch.nbytes + _BATCH_OVERHEAD_BYTES * batch.num_columns
        if self._group_bytes >= self._most_group_bytes:
            self._write_group()
            self._encoded.empty_into(self._sink)

    def close(self) -> None:
        self._write_group()
        self._writer.close()
        self._encoded.empty_into(self._sink)

    def _write_group(self) -> None:
        if self._group:
            self._writer.write_table(pa.Table.from_batches(self._group))
        self._group, self._group_bytes = [], 0


class _EncodedBytes(io.RawIOBase):
    """Holds what Arrow has encoded, until `ParquetFile` passes it on to the sink.

    Arrow's writer writes the file's footer when it is garbage collected. If it held the sink, then
    after a failure it would write to a sink that is closed, or make half a part look complete.
    """

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer", /) -> int:
        self._pieces.append(bytes(data))
        return len(self._pieces[-1])

    def empty_into(self, sink: BinaryIO) -> None:
        for piece in self._pieces:
            sink.write(piece)
        self._pieces.clear()


def _with_field_ids(schema: pa.Schema, output: Output) -> pa.Schema | None:
    """If its table wants them."""
    if (own := placement_of(output).numbered) is None:
        return None
    return load_schema(own) if own else numbered(schema)


def _with_spark_schema(schema: pa.Schema) -> pa.Schema:
    """Without its own schema in the footer, Spark reads a duration as a bare integer.

    Parquet has no such type, so Arrow and Spark each note its meaning in a key of their own.
    """
    if "duration[" not in str(pa.struct(schema)):
        return schema
    text = json.dumps(_described(pa.struct(schema)))
    return schema.with_metadata({"org.apache.spark.sql.parquet.row.metadata": text})


def _described(kind: pa.DataType) -> object:
    """What Spark has no type for is called binary. It then fails on that column, and only on it."""
    if pa.types.is_struct(kind):
        fields = [
            {"name": each.name, "type": _described(each.type), "nullable": True, "metadata": {}}
            for each in kind
        ]
        return {"type": "struct", "fields": fields}
    if pa.types.is_map(kind):
        keys, items = _described(kind.key_type), _described(kind.item_type)
        return {"type": "map", "keyType": keys, "valueType": items, "valueContainsNull": True}
    if kind.num_fields:
        return {"type": "array", "elementType": _described(kind.value_type), "containsNull": True}
    if pa.types.is_dictionary(kind):
        return _described(kind.value_type)
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    return scalar_name(kind) or _SPARK_READS.get(kind, "binary")
