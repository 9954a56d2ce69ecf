"""Avro's container files. Each stretch is a block: a count, a length, and the compressed records.

fastavro decodes the records. It is not given the file, since it can neither start at a marker nor
bound a block, and does not check Snappy's checksums.
"""

import io
import json
import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from podfold.errors import ManifestError, excerpt
from podfold.extras import missing_extra
from podfold.formats.arrow.calendars import SparkNotes, UnknownInstant, with_leaves
from podfold.formats.arrow.column_types import Unfit, arrow_types
from podfold.formats.arrow.from_python import convert, to_array, values_in
from podfold.formats.arrow.to_python import values_of
from podfold.formats.core import dicts_of
from podfold.formats.hadoop.avro_schema import AvroType, columns_of, counted_item
from podfold.formats.hadoop.binary import (
    MOST_BLOCK_BYTES,
    BlockTooLarge,
    Cursor,
    CutShort,
    Malformed,
    expanded,
    good_chunks,
)
from podfold.formats.hadoop.stretches import Stretch, read_header, record_groups
from podfold.formats.reading import Chunk, Reading
from podfold.formats.streams.hadoop_framing import expand_snappy

Row = dict[str, Any]

_MOST_EMPTY_RECORDS = 1 << 20  # in a block. Any other record takes at least a byte.


def read(reading: Reading) -> Iterator[Chunk]:
    if not reading.piece.end:
        return
    with reading.until_damage():
        file = read_header(reading, b"Obj\x01", "an Avro file", partial(_File, reading))
        decode = _Rows(reading, file).decoded
        for group in record_groups(reading, file.end, file.marker, file.block, reading.block_bytes):
            reading.check_columns(list(file.columns))
            reading.read_bytes, rows = group.end - reading.piece.start, group.records
            yield from good_chunks(reading, rows, decode, group.place, rows.__getitem__)


class _File:
    """What the header says."""

    def __init__(self, reading: Reading, header: Cursor) -> None:
        try:
            import fastavro
        except ImportError:
            raise ManifestError(missing_extra(f"{reading.setting}.format: avro", "avro")) from None

        fastavro.read.LOGICAL_READERS["record-counted"] = counted_item
        self._empty_items = 0  # in the block that is being decoded
        self.notes = _metadata(header)
        self.marker, self.end = header.take(16), header.position
        codec = self.notes.get(b"avro.codec", b"null").decode(errors="replace")
        if codec not in _CODECS:
            raise reading.fault(
                f"has the codec {excerpt(codec)}, but podfold reads only {', '.join(_CODECS)}; "
                "write the file again with one of those"
            )
        try:
            record, self.columns = columns_of(json.loads(self.notes[b"avro.schema"]), self._count)
            schema = fastavro.parse_schema({"type": "array", "items": record})
        except Exception as error:  # Any JSON may stand there.
            raise Malformed(f"its schema is not valid: {error!r}") from None
        self._reading, self._expand = reading, _CODECS[codec]
        self._decode = partial(
            fastavro.schemaless_reader,
            writer_schema=schema,
            handle_unicode_errors=reading.input.encoding_errors,
        )

    def _count(self) -> None:
        self._empty_items += 1
        if self._empty_items > _MOST_EMPTY_RECORDS:
            raise Malformed(f"their arrays claim over {_MOST_EMPTY_RECORDS:,} empty items")

    def block(self, stretch: Stretch) -> tuple[list[Row], int]:
        if stretch.is_last:
            if stretch.data:
                raise CutShort("the last block has no sync marker")
            return [], 0
        block = Cursor(stretch.data)
        count = _long(block)
        counted = stretch.data[: block.position]
        data = self._expand(block.take(_long(block)))
        block.finish()
        if not 0 <= count <= max(len(data), _MOST_EMPTY_RECORDS):
            raise Malformed(f"{len(data):,} bytes cannot hold {count:,} records")
        # With its count before it and a zero after it, a block is an array, which takes one call.
        array = io.BytesIO(counted + data + b"\0" * bool(count))
        self._empty_items = 0
        try:
            rows: Any = self._decode(array)
        except (MemoryError, Malformed):
            raise
        except UnicodeDecodeError:
            setting = f"{self._reading.setting}.encodingErrors"
            raise Malformed(f"a string is not UTF-8, which {setting} can allow") from None
        except Exception:
            raise Malformed("they do not follow the file's schema") from None
        if len(rows) != count or array.read(1):
            raise Malformed("they do not end where their block does")
        return rows, len(data) + count + self._empty_items


class _Rows:
    """Makes the job's records of fastavro's. A column goes through Arrow only if it has to."""

    def __init__(self, reading: Reading, file: _File) -> None:
        self._reading, self._spark = reading, SparkNotes(file.notes)
        self._declared = arrow_types(reading.input.types)
        named = [name for name in reading.input.columns or () if name in file.columns]
        self._columns = {name: file.columns[name] for name in named} or file.columns
        self._is_whole = list(self._columns) == list(file.columns)
        for name, column in self._columns.items():
            if column.arrow is None:
                self._check_untyped(name, column)
        own = {n: each.arrow for n, each in file.columns.items() if each.arrow is not None}
        reading.on_file(reading.piece.file, own)

    def _check_untyped(self, name: str, column: AvroType) -> None:
        setting = self._reading.setting
        problem = f"has a union, a recursive record or a huge decimal in the column {name!r}"
        if column.has_times:
            raise self._reading.fault(
                f"{problem}, with dates or times that cannot be told from numbers there; leave it "
                f"out of {setting}.columns"
            )
        if self._reading.batches and name not in self._declared:
            raise self._reading.fault(
                f"{problem}, which has no one Arrow type; declare it in {setting}.types, for "
                f"example as a string, or leave it out of {setting}.columns"
            )

    def decoded(self, rows: list[Row]) -> Any:
        """A batch or dicts. Raises `ValueError`."""
        names = list(self._columns)
        if self._reading.batches:
            return pa.record_batch([self._array(rows, name) for name in names], names)
        if self._is_whole and not any(map(self._needs_arrow, names)):
            return rows
        columns = [
            values_of(self._array(rows, n), n) if self._needs_arrow(n) else values_in(rows, n)
            for n in names
        ]
        return dicts_of(names, columns, len(rows))

    def _needs_arrow(self, name: str) -> bool:
        column = self._columns[name]
        is_changed = column.arrow is not None and (column.has_times or column.has_maps)
        return is_changed or name in self._declared

    def _array(self, rows: list[Row], name: str) -> pa.Array:
        values, column = values_in(rows, name), self._columns[name]
        if column.arrow is None:
            return to_array(values, self._declared[name], name)
        try:
            array = pa.array(values, column.arrow)
            if column.has_times:
                array.validate(full=True)  # A time of day may be any number.
        except (pa.ArrowInvalid, OverflowError) as error:
            raise Unfit(f"the column {name!r} does not fit its {column.arrow} ({error})") from None
        if column.has_times and self._spark.legacy_times:
            array = with_leaves(array, partial(self._corrected, name))
        return convert(array, self._declared[name], name) if name in self._declared else array

    def _corrected(self, name: str, leaf: pa.Array) -> pa.Array:
        if not (pa.types.is_date32(leaf.type) or getattr(leaf.type, "tz", None)):
            return leaf
        try:
            return self._spark.corrected(leaf, name)
        except UnknownInstant as error:
            raise self._reading.fault(error.problem(self._reading.setting)) from None


def _long(cursor: Cursor) -> int:
    number = cursor.varint()
    return number >> 1 ^ -(number & 1)


def _metadata(header: Cursor) -> dict[bytes, bytes]:
    notes = {}
    while count := _long(header):
        if count < 0:
            _long(header)  # the size of these entries
        for _ in range(abs(count)):
            name = header.take(_long(header))
            notes[name] = header.take(_long(header))
    return notes


def _inflated(data: bytes) -> bytes:
    """Python's writers leave part of zlib's checksum after the end, so that is allowed."""
    archive = zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        content = archive.decompress(data, MOST_BLOCK_BYTES + 1)
    except zlib.error:
        raise Malformed("its deflate data does not decompress") from None
    if len(content) > MOST_BLOCK_BYTES:
        raise BlockTooLarge
    if not archive.eof:
        raise CutShort("its deflate data has no end")
    return content


def _unsnapped(data: bytes) -> bytes:
    size = Cursor(data).varint()
    if size > 32 * len(data):  # Three bytes of Snappy stand for at most 64.
        raise Malformed(f"{len(data):,} bytes of Snappy data claim to hold {size:,}")
    if size > MOST_BLOCK_BYTES:
        raise BlockTooLarge
    try:
        content = expand_snappy(data[:-4], size)
    except (OSError, ValueError):
        raise Malformed("its Snappy data does not decompress") from None
    if zlib.crc32(content).to_bytes(4) != data[-4:]:
        raise Malformed("their checksum is wrong")
    return content


_CODECS: dict[str, Any] = {
    "null": bytes,
    "deflate": _inflated,
    "snappy": _unsnapped,
    "bzip2": partial(expanded, codec="bzip2"),
    "xz": partial(expanded, codec="xz"),
    "zstandard": partial(expanded, codec="zstd"),
}
