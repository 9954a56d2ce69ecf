"""A task's rows for a new table that has partitions and no declared columns.

A folder of files has only text for a partition's value, but a table has a type. So the rows wait
until all columns have types, and then go to the folders that a run with those types would choose.
"""

from collections.abc import Iterable

import pyarrow as pa

from podfold.formats.table_writer import BatchSpool
from podfold.spec import Output
from podfold.tables.delta.schema import arrow_schema
from podfold.tables.lake.source import type_text
from podfold.tables.partitioned.folders import PartitionFolders
from podfold.tables.partitioned.sorter import FolderSorter
from podfold.tables.partitioned.writers import Files, SortingWriter


class InferredPartitions(SortingWriter):
    def __init__(self, output: Output, setting: str) -> None:
        super().__init__(output)
        self.folders, self.sorter = PartitionFolders(output, setting), FolderSorter()
        self._setting, self._spool = setting, BatchSpool(self)

    def files(self) -> Files:
        if self.rows:
            self.folders.require_columns(set[str]().union(*self.neighbours))
        yield from super().files()

    def _sort(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        names = self.folders.columns
        typed = (f for f in schema if f.name in names and f.type not in (pa.null(), pa.string()))
        types = {f.name: type_text(f.type) for f in arrow_schema(pa.schema(typed))}
        self.folders = PartitionFolders(self._output, self._setting, types)
        self._schema = pa.schema(field for field in schema if field.name not in names)
        for batch in filter(len, batches) if self._schema.names else ():
            self.sorter.add(self.folders.of_batch(batch), batch.select(self._schema.names))
