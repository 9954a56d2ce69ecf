"""What a run may write to a table with a log, and which of its files go. These are pure."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa
from msgspec.structs import asdict, replace

from podfold.coordinator.output.partitions import Coverage, replaced_partitions, where_of
from podfold.coordinator.state.errors import Failed
from podfold.formats.arrow.column_types import arrow_types
from podfold.formats.parquet.field_ids import ids_of
from podfold.formats.parquet.projection import plain
from podfold.protocol.table_files import Placement, TableFiles
from podfold.spec import Output
from podfold.tables.lake.log import NewFile, TableChange, TableVersion
from podfold.tables.lake.source import type_text
from podfold.tables.layout import Partition


@dataclass(frozen=True)
class LakeTarget:
    output: Output  # plain Parquet, with the table's columns and partitions if it exists

    def wider_types(self, own: bytes | None = None) -> bytes | None:
        return own


def existing(version: TableVersion | None) -> TableVersion | None:
    return None if version is None or version.is_placeholder else version


def files_for(
    wanted: Output,
    declared: pa.Schema | None,
    table: TableVersion | None,
    placement: Placement,
    url: str,
    setting: str,
) -> TableFiles:
    """The settings with which tasks write. `wanted` has the manifest's."""
    partition_by = table.partition_by if table else wanted.partition_by
    columns, named = declared, placement.columns_among(partition_by)
    lacking = [name for name in named if declared and name not in declared.names]
    if lacking and not table:
        raise Failed(
            "InvalidSpec",
            f"the new table {url} needs a type for its partition column {lacking[0]!r}; declare "
            f"it in `{setting}.schema`",
        )
    if table:
        if table.obstacles:
            raise Failed(
                "InvalidSpec",
                f"podfold cannot write the table {url} rightly, since it has "
                f"{' and '.join(table.obstacles)}; write another table, and merge that into it",
            )
        columns = table.columns
        ours = pa.schema([*(declared or columns), *map(columns.field, lacking)])
        if problem := difference(table, ours, wanted.partition_by or partition_by):
            raise Failed(
                "InvalidSpec",
                f"the table {url} {problem}; correct or remove `{setting}.schema` and "
                f"`{setting}.partitionBy`, write to a new URL, or alter the table first",
            )
    types = {field.name: type_text(field.type) for field in columns or ()}
    by_partition = wanted.if_exists == "ReplacePartitions" and (partition_by or setting == "output")
    try:
        if columns and _types(pa.schema(arrow_types(types))) != _types(columns):
            raise ValueError("the name of a nested field cannot be declared")
        # Text that the job has not declared is spelt as in the run that created the table.
        untyped = {name for name in partition_by if types.get(name) == "string"} - {*wanted.columns}
        if placement.numbered is not None:  # Such files hold these columns too.
            untyped = set()
        return replace(
            TableFiles(**asdict(wanted), placement=placement),
            format="parquet",
            schema=[{name: text} for name, text in types.items() if name not in untyped] or None,
            partition_by=partition_by,
            if_exists="ReplacePartitions" if by_partition else "Fail",
        )
    except ValueError as error:
        raise Failed("InvalidSpec", f"podfold cannot write the table {url}: {error}") from None


def with_partitions(columns: pa.Schema, partition_by: Sequence[str]) -> pa.Schema:
    """With the partition columns of text, which `files_for` has left without a type."""
    texts = (pa.field(name, pa.string()) for name in partition_by if name not in columns.names)
    return pa.schema([*columns, *texts])


def difference(table: TableVersion, columns: pa.Schema, partition_by: list[str]) -> str | None:
    theirs, ours = _types(table.columns), _types(columns)
    for name in theirs | ours:
        if name not in theirs:
            return f"has no column {name!r}"
        if theirs[name] != ours.get(name):
            found = type_text(ours[name]) if name in ours else "nothing"
            return f"has {name!r} as {type_text(theirs[name])}, where the job has {found}"
    if table.partition_by != partition_by:
        return f"is partitioned by {', '.join(table.partition_by) or 'nothing'}"
    return None


def misfit(table: TableVersion, change: TableChange) -> str | None:
    """A name may have been dropped and given again, to another column or another transform."""
    if table.placement.partitions != change.placement.partitions:
        return "computes its partitions in another way"
    ids = ids_of(table.columns)
    if table.placement.numbered and any(f.statistics.field_ids != ids for f in change.added):
        return "has other columns under the same names"
    return None


def replaced_files(
    table: TableVersion | None,
    mode: str,
    files: TableFiles,
    written: Collection[Partition],
    covered: Coverage,
) -> list[str]:
    if table is None or mode in ("Fail", "Append"):
        return []
    going = set(table.files.values())
    if files.if_exists == "ReplacePartitions":
        # In a table, the texts 05 and 5 are two partitions, though `where` may name both at once.
        compared = files.with_partition_types()
        types = dict.fromkeys(files.partition_by, "string") | compared.columns
        typed, where = replace(files, schema=types, where={}), where_of(compared, "")
        rewritten = replaced_partitions(going, written, typed, "", Coverage() if where else covered)
        going = {*rewritten, *(each for each in going if where and where.contains(dict(each)))}
    return sorted(name for name, partition in table.files.items() if partition in going)


def column_with_nulls(table: TableVersion, files: Sequence[NewFile]) -> str | None:
    """One that must have a value, and is not known to have one in every row."""

    def is_filled(name: str, file: NewFile) -> bool:
        if known := file.statistics.columns.get(name):
            return not known.nulls
        return dict(file.partition).get(name) is not None

    required = (field.name for field in table.columns if not field.nullable)
    return next((name for name in required if not all(is_filled(name, f) for f in files)), None)


def _types(schema: pa.Schema) -> dict[str, pa.DataType]:
    return {field.name: plain(field.type) for field in schema}
