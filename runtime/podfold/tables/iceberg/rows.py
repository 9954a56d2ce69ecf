"""A task's rows, sorted into a table's partitions. Unlike a folder's, the files keep all columns.

So the columns get their types first, and each row's partition is computed from those.
"""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from podfold.errors import JobError, excerpt
from podfold.formats.arrow.column_types import arrow_types
from podfold.formats.parquet.field_ids import numbered
from podfold.formats.table_writer import BatchSpool
from podfold.protocol.table_files import PartitionField, TableFiles
from podfold.tables.iceberg.partitions import partition_text, result_type, stored_value
from podfold.tables.partitioned.folders import EMPTY_TEXT, PartitionFolders
from podfold.tables.partitioned.sorter import FolderSorter
from podfold.tables.partitioned.writers import SortingWriter


class PartitionedRows(SortingWriter):
    def __init__(self, output: TableFiles, setting: str) -> None:
        super().__init__(output)
        self.folders = PartitionFolders(output.with_partition_types(), setting)
        self.sorter, self._fields = FolderSorter(), output.placement.partitions
        self._schema = pa.schema(arrow_types(output.columns))
        self._spool = None if output.columns else BatchSpool(self)

    def _sort(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        self._schema = schema
        for batch in filter(len, batches):
            texts = {field.name: _texts(batch, field) for field in self._fields}
            self.sorter.add(self.folders.of_batch(pa.record_batch(texts)), batch)


def _texts(batch: pa.RecordBatch, field: PartitionField) -> pa.Array:
    """Each row's value, spelt as the table's own partitions are when they are listed."""
    name, *inner = field.path
    if name not in batch.schema.names or (batch[name].type.num_fields and not inner):
        raise JobError(
            f"`partitionBy` names {name!r}, which is not a column of single values among "
            f"{excerpt(batch.schema.names)}; correct the name, or declare it in `output.schema`"
        )
    column = pc.struct_field(batch[name], inner) if inner else batch[name]
    column = column.cast(numbered(pa.schema([(name, column.type)])).types[0])
    kind = result_type(field.transform, column.type)
    encoded = _transformed(column, field).dictionary_encode()
    texts = (partition_text(stored_value(v), field.transform, kind) for v in encoded.dictionary)
    spelt = [(text or "").encode(errors="surrogateescape") or EMPTY_TEXT for text in texts]
    return pa.array(spelt, pa.binary()).take(encoded.indices)


def _transformed(column: pa.Array, field: PartitionField) -> pa.Array:
    if field.transform == "identity":
        return column
    from pyiceberg.transforms import parse_transform  # It takes half a second.
    from pyiceberg.types import NestedField

    source = NestedField(0, field.name, field.source_type).field_type
    return parse_transform(field.transform).pyarrow_transform(source)(column)
