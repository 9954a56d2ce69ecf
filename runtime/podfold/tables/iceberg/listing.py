"""The files of a table's current snapshot as entries. What is not allowed here is refused."""

from collections.abc import Mapping, Sequence
from urllib.parse import quote

import pyarrow as pa
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.table.metadata import TableMetadata

from podfold.protocol.pieces import Deletes, Entry
from podfold.spec.catalogs import is_in_catalog
from podfold.store import ReadStore
from podfold.tables.folder_names import NULL_MARKER
from podfold.tables.iceberg import manifests
from podfold.tables.iceberg.catalog import Catalog, load_file
from podfold.tables.iceberg.file_io import Files, store_url
from podfold.tables.iceberg.manifests import LiveFile, PartitionColumn, partition_columns
from podfold.tables.iceberg.schema import TableColumns
from podfold.tables.lake.log import BadTable
from podfold.tables.lake.source import LakeSource
from podfold.tables.where import Where


def list_table(source: LakeSource, store: ReadStore) -> list[Entry]:
    url, own = source.input.url, source.name if source.input.storage else ""
    files = Files(store.for_input(own) if own else store)
    table = (
        Catalog(store.access(), files, url).load() if is_in_catalog(url) else load_file(files, url)
    )
    entries = _entries(source, table.metadata, files, own) if table else []
    source.refuse_nothing(entries, exists=table is not None)
    return entries


def _entries(source: LakeSource, metadata: TableMetadata, files: Files, own: str) -> list[Entry]:
    url, columns = source.input.url, TableColumns(metadata, source.input.url)
    if "encryption.key-id" in metadata.properties:
        raise _refusal(url, "encryption")
    names = source.chosen(list(columns.described))
    packed = source.packed({n: columns.field(n) for n in names if n in columns.described}, names)
    specs = {n: partition_columns(spec, metadata) for n, spec in metadata.specs().items()}
    latest = [*specs.values(), specs[metadata.default_spec_id]]
    selectable = {column.field.name: column for each in latest for column in each}
    where = source.where({name: _compared_as(each) for name, each in selectable.items()})
    entries = []
    for file in manifests.live_files(manifests.read_manifests(metadata, files), metadata):
        data, partitions = file.data, specs[file.data.spec_id]
        texts = {
            each.field.name: each.text(data)
            for each in partitions
            if each.field == selectable[each.field.name].field  # A name may be given again.
        }
        if _is_selected(where, texts, file, source):
            _check(file, url)
            entry = Entry(
                store_url(data.file_path),
                data.file_size_in_bytes,
                "",
                input=own,
                partition=_constants(partitions, data),
                columns=packed,
                deletes=tuple(_deletes(each, data) for each in file.deletes),
            )
            entries.append(entry)
    return entries


def _compared_as(column: PartitionColumn) -> pa.DataType:
    """Text without a type is compared by its shape, so a day cannot be taken for a month."""
    return pa.string() if column.field.transform in ("month", "hour") else column.kind


def _is_selected(
    where: Where, texts: Mapping[str, str | None], file: LiveFile, source: LakeSource
) -> bool:
    if not where.may_contain(texts):
        return False
    if missing := where.columns - texts.keys():
        raise BadTable(
            f"inputs.{source.name}.where cannot select by {min(missing)!r}, since "
            f"{file.data.file_path} was written when the table had other partitions; filter the "
            "records in the job's code, or rewrite such files, as Spark's rewrite_data_files does"
        )
    return True


def _check(file: LiveFile, url: str) -> None:
    if any(map(manifests.is_equality, file.deletes)):
        raise _refusal(url, "equality deletes")
    for each in (file.data, *file.deletes):
        if each.key_metadata:
            raise _refusal(url, "encryption")
        is_vector = each is not file.data and manifests.is_vector(each)
        if each.file_format != FileFormat.PARQUET and not is_vector:
            raise _refusal(url, f"files in the format {each.file_format.name}")


def _refusal(url: str, feature: str) -> BadTable:
    return BadTable(
        f"the table {url} has {feature}, which podfold does not implement; have another engine "
        "rewrite its files as plain Parquet, as Spark's rewrite_data_files does"
    )


def _constants(partitions: Sequence[PartitionColumn], file: DataFile) -> str:
    """A file that was taken over from Hive lacks the columns that it is partitioned by."""
    same = (c for c in partitions if c.field.transform == "identity" and not c.field.path[1:])
    return "".join(f"{_escaped(each.field.name)}={_escaped(each.text(file))}/" for each in same)


def _escaped(text: str | None) -> str:
    if text is None:
        return NULL_MARKER
    return quote(text, safe="", errors="surrogateescape").replace("__", "_%5F")


def _deletes(file: DataFile, data: DataFile) -> Deletes:
    url = store_url(file.file_path)
    if manifests.is_vector(file):
        return Deletes(url, *manifests.vector_range(file))
    return Deletes(url, 0, file.file_size_in_bytes, rows_of=data.file_path)
