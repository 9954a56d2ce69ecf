"""Decoding a Parquet row group in bounded memory.

Arrow takes the size of a batch in rows, and keeps a page and a dictionary for each open column.
That leaves two ways for a file to exhaust memory:

- A value that is stored once may stand in every row, so a few kilobytes decode to gigabytes. The
  number of rows that are decoded at once therefore allows for the longest value in each dictionary.
- Thousands of columns keep gigabytes of pages open. Such a group is decoded a band of columns at a
  time into temporary files, from which the rows are put together again.
"""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from podfold import counters
from podfold.store import Blob

MOST_DECODED_BYTES = 32 << 20  # at once, if every row held the longest values
MOST_OPEN_BYTES = 256 << 20  # for the open columns; a band takes a quarter of this
_BUFFER_BYTES = 2 << 20  # for each column, so that a row group need not fit in memory
_PAGE_BYTES = 1 << 20  # what writers allow a page or a dictionary by default
_SAMPLED_ROWS = 128

ColumnChunks = dict[int, pq.ColumnChunkMetaData]  # by the index of their leaf in the schema


class GroupReader:
    def __init__(self, blob: Blob, columns: Sequence[str] | None) -> None:
        """Of `columns`, those that the file has are read; or all, if it has none of them."""
        self._source = _Seekable(blob)
        self._file = self._open()
        self.metadata = self._file.metadata
        self.paths: list[list[str]] = self._file.reader.column_paths
        self.schema = self._file.schema_arrow
        self.types = {field.name: field.type for field in self.schema}
        self.names: list[str] = self.schema.names
        self.select(columns)

    def select(self, columns: Sequence[str] | None) -> None:
        self._columns = [name for name in columns or () if name in self.names] or None
        # A nested column has a leaf for each of its fields.
        self._leaves: dict[str, list[int]] = defaultdict(list)
        wanted = set(self._columns or self.names)
        for leaf, path in enumerate(self.paths):
            if path[0] in wanted:
                self._leaves[path[0]].append(leaf)

    def batches(self, index: int, batch_bytes: int, most_rows: int) -> Iterator[pa.RecordBatch]:
        """A row group in batches of about `batch_bytes`, as far as its stored size tells."""
        group = self.metadata.row_group(index)
        chunks = {leaf: group.column(leaf) for each in self._leaves.values() for leaf in each}
        fitting = batch_bytes * group.num_rows // max(group.total_byte_size, 1)
        rows = max(1, min(most_rows, fitting, group.num_rows))
        bands = self._bands(chunks)
        # `_safe_rows` may read the start of a column to find its longest value. Those bytes are
        # kept, so that decoding need not fetch them again. A group with several bands has too many
        # columns for that.
        self._source.forget()
        self._source.keeping = len(bands) == 1
        safe_rows = self._safe_rows(index, chunks, rows)
        self._source.keeping = False
        if len(bands) == 1:
            batches = self._decode(index, safe_rows, self._columns)
        else:
            batches = self._decode_in_bands(index, safe_rows, bands)
        return _joined(batches, batch_bytes, rows) if safe_rows < rows else batches

    def is_int96(self, name: str) -> bool:
        leaves = [self.metadata.schema.column(leaf) for leaf in self._leaves.get(name, ())]
        return [(leaf.path, leaf.physical_type) for leaf in leaves] == [(name, "INT96")]

    def nanoseconds(self, index: int, name: str) -> pa.Array:
        """An INT96 column of a row group in full precision. It is wrong outside 1677 to 2262."""
        file = self._open(metadata=self.metadata, int96_unit="ns")
        return file.read_row_group(index, [name], use_threads=False)[name].combine_chunks()

    def _open(self, int96_unit: str = "us", **options: object) -> pq.ParquetFile:
        """Spark's and Hive's INT96 timestamps have any year, which nanoseconds cannot hold."""
        return pq.ParquetFile(
            self._source,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit=int96_unit,
            page_checksum_verification=True,
            **options,
        )

    def _decode(
        self, index: int, rows: int, columns: Sequence[str] | None
    ) -> Iterator[pa.RecordBatch]:
        for batch in self._file.iter_batches(rows, [index], columns, use_threads=False):
            yield batch.select(columns) if columns else batch

    # --- Long values

    def _safe_rows(self, index: int, chunks: ColumnChunks, rows: int) -> int:
        """How many of `rows` can be decoded at once, whichever values they hold."""
        count, row_bytes = self.metadata.row_group(index).num_rows, 0.0
        for leaf, chunk in chunks.items():
            per_row = chunk.num_values / count  # more than one in a list
            value_bytes = 8
            if chunk.physical_type == "FIXED_LEN_BYTE_ARRAY":
                value_bytes = self.metadata.schema.column(leaf).length
            elif chunk.physical_type == "BYTE_ARRAY" and (bound := _repeatable_bytes(chunk)):
                harmless = bound * per_row * rows * len(chunks) <= MOST_DECODED_BYTES
                value_bytes += bound if harmless else self._longest_value(index, leaf, rows)
            row_bytes += value_bytes * per_row
        return max(1, min(rows, int(MOST_DECODED_BYTES / max(row_bytes, 1))))

    def _longest_value(self, index: int, leaf: int, rows: int) -> int:
        """The length of the longest value in the chunk's dictionary, or else in its first rows."""
        chunk, rows = self.metadata.row_group(index).column(leaf), min(rows, _SAMPLED_ROWS)
        # Arrow cannot read delta encodings as a dictionary.
        file = self._file if "DELTA_" in " ".join(chunk.encodings) else self._encoded
        batches = file.reader.iter_batches(rows, [index], [leaf], use_threads=False)
        lengths = (_longest_in(batch.column(0)) for batch in batches)
        # The whole dictionary comes with the first value, but empty lists have none.
        return next(filter(None, lengths), 0)

    @cached_property
    def _encoded(self) -> pq.ParquetFile:
        """The same file, read without expanding its dictionaries."""
        leaves = list(range(self.metadata.num_columns))
        return self._open(
            metadata=self.metadata, read_dictionary=leaves, arrow_extensions_enabled=False
        )

    # --- Many columns

    def _bands(self, chunks: ColumnChunks) -> list[list[str]]:
        """The columns, in groups that can each be open at once."""
        sizes = {
            name: sum(_open_bytes(chunks[leaf]) for leaf in self._leaves[name])
            for name in self._columns or self.names
        }
        # Columns are chosen by name, so two of one name cannot be told apart.
        if sum(sizes.values()) <= MOST_OPEN_BYTES or len(sizes) < len(self._columns or self.names):
            return [list(sizes)]
        bands: list[list[str]] = []
        room = -1
        for name, size in sizes.items():
            if size > room:
                bands.append([])
                room = MOST_OPEN_BYTES // 4
            bands[-1].append(name)
            room -= size
        return bands

    def _decode_in_bands(
        self, index: int, rows: int, bands: list[list[str]]
    ) -> Iterator[pa.RecordBatch]:
        schema = self._file.schema_arrow
        with ExitStack() as files:
            readers = []
            for band in bands:
                file = files.enter_context(TemporaryFile(dir=counters.current.folder))
                with pa.ipc.new_stream(file, pa.schema(map(schema.field, band))) as stream:
                    for batch in self._decode(index, rows, band):
                        stream.write_batch(batch)
                file.seek(0)
                readers.append(pa.ipc.open_stream(file))
            whole = pa.schema((f for reader in readers for f in reader.schema), schema.metadata)
            for parts in zip(*readers, strict=True):
                columns = [column for part in parts for column in part.columns]
                yield pa.RecordBatch.from_arrays(columns, schema=whole)


def _repeatable_bytes(chunk: pq.ColumnChunkMetaData) -> int:
    """A bound on the length of a value that can be repeated without being stored again."""
    if chunk.is_stats_set and chunk.statistics.null_count == chunk.num_values:
        return 0
    size: int = chunk.total_uncompressed_size
    if "DELTA_BYTE_ARRAY" in chunk.encodings:
        return size
    # Indexes into a dictionary take under 4 bytes each. With more than that, the dictionary soon
    # overflowed and most values are stored in full, so the stored size is a fair guide.
    dictionary_bytes = chunk.data_page_offset - (chunk.dictionary_page_offset or 0)
    overflowed = chunk.total_compressed_size - dictionary_bytes > 4 * chunk.num_values + 1024
    return size if "_DICTIONARY" in " ".join(chunk.encodings) and not overflowed else 0


def _longest_in(array: pa.Array) -> int:
    """The length of the longest string or binary value, at any depth."""
    if isinstance(array, pa.ExtensionArray):
        return _longest_in(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return _longest_in(array.dictionary)
    if isinstance(array, pa.StructArray):
        return max(_longest_in(array.field(n)) for n in range(array.type.num_fields))
    if array.type.num_fields:
        return _longest_in(array.values)
    if not len(array):
        return 0
    if array.type not in (pa.string(), pa.binary()):
        return int(array.nbytes // len(array))
    # Not pyarrow.compute, whose import takes longer than reading a small file.
    return int(np.diff(np.frombuffer(array.buffers()[1], np.int32, len(array) + 1)).max())


def _open_bytes(chunk: pq.ColumnChunkMetaData) -> int:
    """About what Arrow holds of an open column: its buffer, a page and the dictionary."""
    page_bytes = min(chunk.total_uncompressed_size, _PAGE_BYTES)
    return int(min(chunk.total_compressed_size, _BUFFER_BYTES) + 2 * page_bytes)


def _joined(batches: Iterable[pa.RecordBatch], size: int, rows: int) -> Iterator[pa.RecordBatch]:
    """Small batches joined, so that one long value in a dictionary does not make all tiny."""
    waiting: list[pa.RecordBatch] = []
    waiting_bytes = waiting_rows = 0
    for batch in batches:
        waiting.append(batch)
        waiting_bytes += batch.get_total_buffer_size()
        waiting_rows += len(batch)
        if waiting_bytes >= size or waiting_rows + len(batch) > rows:
            yield pa.concat_batches(waiting) if len(waiting) > 1 else batch
            waiting, waiting_bytes, waiting_rows = [], 0, 0
    if waiting:
        yield pa.concat_batches(waiting)


class _Seekable(io.RawIOBase):
    """A blob as a file, in which each read is one request for just those bytes."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._position = 0
        self.keeping = False  # While this is set, what is read is kept to be read once more.
        self._kept: dict[tuple[int, int], bytes] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = (0, self._position, self._blob.entry.size)[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        start, end = self._position, self._blob.entry.size
        self._position = end = end if size < 0 else min(start + size, end)
        if start >= end:
            return b""
        data = self._kept.pop((start, end), None) or self._blob.read(start, end)
        if self.keeping:
            self._kept[start, end] = data
        return data

    def forget(self) -> None:
        self._kept.clear()
