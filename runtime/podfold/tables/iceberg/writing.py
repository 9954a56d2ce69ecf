"""An Iceberg table as an output. A commit is one snapshot, on the condition that none came first.

Marks are table properties, since snapshots expire. A fence is a snapshot without files. If it has
to create the table, that has no columns, so the table's real ones can still be numbered from 1.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa
import xxhash
from pyiceberg.partitioning import PartitionField as SpecField
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.transforms import IdentityTransform, VoidTransform
from pyiceberg.types import IcebergType, MapType

from podfold.errors import Conflict, JobError, ManifestError, StoreUnavailable
from podfold.formats.arrow.column_types import dump_schema
from podfold.formats.parquet.field_ids import ids_of, numbered
from podfold.protocol.table_files import PartitionField, Placement
from podfold.spec import Output
from podfold.spec.catalogs import identifier_of
from podfold.store import Store
from podfold.tables.iceberg.catalog import Catalog, LoadedTable, load_file
from podfold.tables.iceberg.file_io import Files, store_url
from podfold.tables.iceberg.manifests import (
    LiveFile,
    Manifests,
    live_files,
    partition_columns,
    read_manifests,
)
from podfold.tables.iceberg.schema import TableColumns, iceberg_schema, members_of
from podfold.tables.iceberg.snapshots import NewSnapshot, data_files
from podfold.tables.lake.log import BadTable, TableChange, TableVersion, file_name

MOST_MARKS = 1000  # of the runs that share a lease; each leaves two
_MARKS = "podfold.commits."
_FIRST_PARTITION_ID = 1000

T = TypeVar("T")


@dataclass(frozen=True)
class IcebergLog:
    store: Store
    job_folder: str  # where the lease is
    loaded: dict[str, TableVersion]  # the last of each table, to spare reading its manifests again
    url: str
    output: Output  # the table's settings, with the job's `ifExists`

    def load(self, version: str | None = None) -> TableVersion | None:
        if len(identifier_of(self.url)) < 2:  # a namespace, for several tables
            return None
        files = Files(self.store)
        table = load_file(files, version) if version else self._catalog(files).load()
        if table is None:
            return None
        if self.url not in self.loaded or self.loaded[self.url].name != table.location:
            self.loaded[self.url] = self._version(table, files)
        return self.loaded[self.url]

    def _version(self, table: LoadedTable, files: Files) -> TableVersion:
        metadata, manifests = table.metadata, read_manifests(table.metadata, files)
        columns, live = TableColumns(metadata, self.url), live_files(manifests, metadata)
        schema = pa.schema(map(columns.field, columns.described))
        specs = {n: partition_columns(spec, metadata) for n, spec in metadata.specs().items()}
        current = tuple(each.field for each in specs[metadata.default_spec_id])
        names = [each.name for each in current]
        partitions = {}
        for file in live:
            own = {c.field: c.text(file.data) for c in specs[file.data.spec_id]}
            partitions[_name(file)] = tuple((f.name, own[f]) for f in current if f in own)
        obstacles = list(_obstacles(metadata, len(current)))
        by_partition = self.output.if_exists == "ReplacePartitions"
        if by_partition and any(len(each) < len(current) for each in partitions.values()):
            obstacles.append("files from a time when it had other partitions")
        marks = (text for key, text in metadata.properties.items() if key.startswith(_MARKS))
        location = _data_location(metadata)
        return TableVersion(
            table.location,
            pa.schema(f.with_nullable(columns.described[f.name].optional) for f in schema),
            names,
            partitions,
            {mark for text in marks for mark in text.split()},
            obstacles,
            not schema.names,
            (metadata, manifests),
            Placement(store_url(location), location, dump_schema(schema), current),
            store_url(table.location),
            identity=str(metadata.table_uuid),
        )

    def placement(self) -> Placement:
        if len(identifier_of(self.url)) < 2:
            raise ManifestError(f"output.url is {self.url}; write iceberg://NAMESPACE/TABLE")
        catalog = self._catalog(Files(self.store))
        table = catalog.load()
        metadata = table.metadata if table else catalog.stage(Schema(), PartitionSpec(), None)[0]
        location = f"{metadata.location.rstrip('/')}/data"
        partitions = tuple(PartitionField(name, (name,)) for name in self.output.partition_by)
        return Placement(store_url(location), location, b"", partitions)

    def columns_for(self, schema: pa.Schema) -> pa.Schema:
        iceberg_schema(columns := numbered(schema))
        return columns

    def commit(self, base: TableVersion | None, change: TableChange) -> None:
        files, placement = Files(self.store), change.placement
        catalog = self._catalog(files)
        metadata, requirements, updates = _beginning(catalog, base, change)
        if change.added:
            columns = TableColumns(metadata, self.url)
            ids = ids_of(map(columns.field, columns.described))
            if any(file.statistics.field_ids != ids for file in change.added):
                raise BadTable(f"the catalog numbers the columns of {self.url} in an unusual way")
        added = {placement.location + f.url.removeprefix(placement.folder): f for f in change.added}
        manifests: Manifests = base.own[1] if base else []
        going = set(change.removed)
        removed = {f.data.file_path for f in live_files(manifests, metadata) if _name(f) in going}
        snapshot = NewSnapshot(metadata, files).write(
            manifests, list(data_files(added, metadata)), removed, change.marks[0]
        )
        key = _MARKS + xxhash.xxh64_hexdigest(self.job_folder.encode())
        marks = [*metadata.properties.get(key, "").split(), *change.marks][-MOST_MARKS:]
        updates += [
            update.AddSnapshotUpdate(snapshot=snapshot),
            update.SetSnapshotRefUpdate.model_validate(_main(metadata, snapshot.snapshot_id)),
            update.SetPropertiesUpdate(updates={key: " ".join(marks)}),
        ]
        try:
            catalog.commit(metadata, requirements, updates)
        except StoreUnavailable:
            raise
        except JobError:
            # A proxy may have sent it twice, and a lost race has other names than Conflict too.
            latest = catalog.load()
            if not (latest and latest.metadata.snapshot_by_id(snapshot.snapshot_id)):
                for url in files.written:
                    self.store.delete(url)
            if latest and latest.location != (base and base.name):
                raise Conflict(f"another writer has just changed {self.url}") from None
            raise

    def tidy(self) -> None:
        """Expiring snapshots is left to whoever maintains the table."""

    def _catalog(self, files: Files) -> Catalog:
        return Catalog(self.store.access(), files, self.url)


def _beginning(
    catalog: Catalog, base: TableVersion | None, change: TableChange
) -> tuple[TableMetadata, list[update.TableRequirement], list[update.TableUpdate]]:
    """The table that gets the snapshot, the conditions, and the updates that make that table."""
    if base is None and change.is_fence:
        metadata, creating = catalog.stage(Schema(), PartitionSpec(), None)
        return metadata, [update.AssertCreate()], list(creating)
    if base is None:
        location = change.placement.location.removesuffix("/data")
        metadata, creating = catalog.stage(*_definition(change), location)
        return metadata, [update.AssertCreate()], list(creating)
    metadata = base.own[0]
    head = metadata.current_snapshot_id
    requirements: list[update.TableRequirement] = [
        update.AssertTableUUID(uuid=metadata.table_uuid),
        _made(update.AssertRefSnapshotId, ref=MAIN_BRANCH, snapshot_id=head),
        _made(update.AssertCurrentSchemaId, current_schema_id=metadata.current_schema_id),
        _made(update.AssertDefaultSpecId, default_spec_id=metadata.default_spec_id),
    ]
    if not base.is_placeholder or change.is_fence:
        return metadata, requirements, []
    schema, spec = _definition(change)
    defining: list[update.TableUpdate] = [
        _made(update.AddSchemaUpdate, schema_=schema.model_copy(update={"schema_id": 1})),
        _made(update.SetCurrentSchemaUpdate, schema_id=-1),
    ]
    if spec.fields:
        defining += [
            update.AddPartitionSpecUpdate(spec=PartitionSpec(*spec.fields, spec_id=1)),
            _made(update.SetDefaultSpecUpdate, spec_id=-1),
        ]
    return update.update_table_metadata(metadata, tuple(defining)), requirements, defining


def _definition(change: TableChange) -> tuple[Schema, PartitionSpec]:
    schema = iceberg_schema(numbered(change.columns))
    ids = {each.name: each.field_id for each in schema.fields}
    fields = (
        SpecField(ids[name], number, IdentityTransform(), name)
        for number, name in enumerate(change.partition_by, _FIRST_PARTITION_ID)
    )
    return schema, PartitionSpec(*fields)


def _made(kind: Callable[..., T], **fields: object) -> T:
    """A type checker knows these fields only by their names in JSON, which have hyphens."""
    return kind(**fields)


def _main(metadata: TableMetadata, snapshot_id: int) -> dict[str, object]:
    """The branch keeps its rules for retention."""
    old = metadata.refs[MAIN_BRANCH].model_dump() if MAIN_BRANCH in metadata.refs else {}
    return old | {
        "ref-name": MAIN_BRANCH,
        "type": SnapshotRefType.BRANCH,
        "snapshot-id": snapshot_id,
    }


def _obstacles(metadata: TableMetadata, known_partitions: int) -> Iterator[str]:
    if metadata.format_version > 2:
        yield f"format version {metadata.format_version}"
    if "encryption.key-id" in metadata.properties:
        yield "encryption"
    if known_partitions < sum(f.transform != VoidTransform() for f in metadata.spec().fields):
        yield "a partition transform that podfold does not implement"
    for each in metadata.schema().fields:
        is_nested = not each.field_type.is_primitive
        if is_nested and (each.required or _has_required(each.field_type)):
            yield f"a constraint against nulls in the nested column {each.name!r}"


def _has_required(kind: IcebergType) -> bool:
    members = members_of(kind)
    optional = members[1:] if isinstance(kind, MapType) else members  # No key can be null.
    return any(f.required for f in optional) or any(_has_required(f.field_type) for f in members)


def _data_location(metadata: TableMetadata) -> str:
    usual = f"{metadata.location.rstrip('/')}/data"
    return str(metadata.properties.get("write.data.path", usual)).rstrip("/")


def _name(file: LiveFile) -> str:
    return file_name(store_url(file.data.file_path), (each.file_path for each in file.deletes))
