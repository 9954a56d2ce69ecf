"""Where a job's output goes, and what it looks like."""

import re
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import asdict, replace

from podfold.spec.base import LOGGED_FORMATS, Quantity, Section, check_size, parse_quantity
from podfold.spec.bounds import Bounds, columns_of
from podfold.spec.column_types import check_types, parse_type

OutputFormat = Literal["text", "csv", "jsonl", "parquet", "delta", "iceberg"]

# A table's name is a folder's, which no reader may take for hidden, for a partition or for a file.
TABLE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")
TABLE_NAME_RULE = "use up to 100 letters, digits, - and _, and start with a letter or a digit"

_Format = Annotated[OutputFormat, Meta(description="How records are stored.")]
_Compression = Annotated[
    Literal["none", "gzip", "deflate", "bzip2", "zstd", "lz4", "snappy"] | None,
    Meta(description="Unset, Parquet uses snappy and the other formats none."),
]
_Schema = Annotated[
    dict[str, str] | list[dict[str, str]] | None,
    Meta(
        description="Each column's type, such as int64 or string: a list of `NAME: TYPE` in "
        "the columns' order, or a map for `key` and then the others by name. Unset, they are "
        "inferred."
    ),
]
_PartitionBy = Annotated[
    list[str],
    Meta(description="Columns that become NAME=VALUE folders, and are left out of the files."),
]
_Where = Annotated[
    dict[str, Bounds],
    Meta(
        description="With ReplacePartitions, the partitions that this run owns, as in an input's "
        "`where`. Those without rows are removed, and rows outside them are dropped and counted."
    ),
]
_MaxFileSize = Annotated[
    Quantity | None,
    Meta(description="A task begins another file at about this size, such as 256Mi."),
]


class OutputTable(Section, frozen=True):
    """How one of several outputs is stored. It inherits nothing from `output`."""

    format: _Format = "text"
    compression: _Compression = None
    schema: _Schema = None
    partition_by: _PartitionBy = []
    where: _Where = {}
    max_file_size: _MaxFileSize = None

    def __post_init__(self) -> None:
        _check_files(self)


class Output(Section, frozen=True):
    """The folder that receives the part files and then _SUCCESS."""

    url: Annotated[
        str,
        Meta(
            min_length=1,
            max_length=2048,
            description="A folder: s3://BUCKET/path, az://CONTAINER/path, gs://BUCKET/path, "
            "hdfs://HOST/path or pvc://CLAIM/path. A local run also takes a plain path, relative "
            "to the manifest. An Iceberg table is iceberg://NAMESPACE/TABLE.",
        ),
    ]
    format: _Format = "text"
    compression: _Compression = None
    schema: _Schema = None
    if_exists: Annotated[
        Literal["Fail", "Replace", "ReplacePartitions", "Append"],
        Meta(
            description="Whether earlier output is refused, or replaced when this run commits: "
            "all of it, or only the partitions that this run writes or `where` names. Append "
            "adds to a table with a log."
        ),
    ] = "Fail"
    partition_by: _PartitionBy = []
    tables: Annotated[
        dict[str, OutputTable],
        Meta(
            description="For a job that returns a dict of datasets, the settings of each by its "
            "name. One without an entry has the output's own."
        ),
    ] = {}
    where: _Where = {}
    max_file_size: _MaxFileSize = None

    def __post_init__(self) -> None:
        _check_files(self)
        for name in self.tables:
            if not TABLE_NAME.fullmatch(name):
                raise ValueError(f"{name!r} cannot name one of the `tables`; {TABLE_NAME_RULE}")
        partitioned = self.partition_by or any(t.partition_by for t in self.tables.values())
        has_log = self.format in LOGGED_FORMATS  # Then the table may supply its partitions.
        for name, table in self.tables.items():
            if table.format != self.format and (has_log or table.format in LOGGED_FORMATS):
                raise ValueError(
                    f"the table {name!r} is {table.format} and the output is {self.format}; "
                    "with Delta or Iceberg, give the output and every table the same `format`"
                )
        if self.if_exists == "Append" and not has_log:
            raise ValueError(
                f"Append needs a table with a log; set `format` to {' or '.join(LOGGED_FORMATS)}"
            )
        if self.if_exists == "ReplacePartitions" and not (partitioned or has_log):
            raise ValueError(
                "ReplacePartitions needs partitions; set `partitionBy`, or `ifExists: Replace`"
            )
        bounded = self.where or any(table.where for table in self.tables.values())
        if bounded and self.if_exists != "ReplacePartitions":
            raise ValueError(
                "`where` names the partitions to replace; set `ifExists: ReplacePartitions`, or "
                "remove it"
            )

    @property
    def columns(self) -> dict[str, str]:
        return _columns(self)

    @property
    def max_file_bytes(self) -> int | None:
        return None if self.max_file_size is None else int(parse_quantity(self.max_file_size))

    def of_table(self, name: str) -> "Output":
        """One table's settings as those of a plain output. A job's only output has the name ""."""
        own = asdict(self.tables[name]) if name in self.tables else {}
        partitioned = own.get("partition_by", self.partition_by) or self.format in LOGGED_FORMATS
        return replace(self, tables={}, if_exists=self.if_exists if partitioned else "Fail", **own)

    def in_folder(self, url: str) -> "Output":
        """The same rows as plain files, since a table's log may supply some of the settings."""
        if self.format not in LOGGED_FORMATS:
            return replace(self, url=url)
        tables = {name: replace(t, format="parquet", where={}) for name, t in self.tables.items()}
        return replace(self, url=url, format="parquet", if_exists="Fail", where={}, tables=tables)

    def setting_of(self, table: str) -> str:
        """Where a table's settings are in the manifest."""
        return f"output.tables.{table}" if table in self.tables else "output"


def _columns(files: Output | OutputTable) -> dict[str, str]:
    """The declared types in order. Kubernetes sorts a map, so its own order cannot count."""
    if isinstance(files.schema, list):
        return {name: text for entry in files.schema for name, text in entry.items()}
    return dict(sorted((files.schema or {}).items(), key=lambda it: (it[0] != "key", it[0])))


def _hint(files: Output | OutputTable) -> str:
    is_entry = isinstance(files, OutputTable)
    return " here, since an entry of `tables` inherits no setting from `output`" if is_entry else ""


def _check_files(files: Output | OutputTable) -> None:
    check_size("maxFileSize", files.max_file_size, "64Ki", "1Ti")
    has_log = files.format in LOGGED_FORMATS
    refused = ("bzip2", "deflate") if files.format == "parquet" or has_log else ("snappy",)
    if files.compression in refused:
        raise ValueError(
            f"{files.format} cannot be written with {files.compression}; "
            "set `compression` to zstd, gzip, lz4 or none"
        )
    if files.schema is not None:
        if files.format == "text":
            raise ValueError(
                "text has no `schema`; set `format` to csv, jsonl or parquet" + _hint(files)
            )
        if not files.schema:
            raise ValueError("`schema` is empty; name every column, or remove it")
        if isinstance(files.schema, list) and (
            any(len(entry) != 1 for entry in files.schema)
            or len(_columns(files)) < len(files.schema)
        ):
            raise ValueError(
                "write each entry of `schema` as one `- NAME: TYPE`, and no name twice"
            )
        check_types("schema", _columns(files))
    unknown = {c for key in files.where for c in columns_of(key)} - {*files.partition_by}
    if unknown and (files.partition_by or not has_log):
        raise ValueError(
            f"`where` has {min(unknown)!r}, which is not in `partitionBy`; add it there, or else "
            "filter the records in the job's code"
        )
    if files.partition_by:
        _check_partition_columns(files)


def _check_partition_columns(files: Output | OutputTable) -> None:
    names, declared = files.partition_by, _columns(files)
    if files.format == "text":
        raise ValueError(
            "text has no columns for `partitionBy`; set `format` to csv, jsonl or parquet"
        )
    if len(set(names)) < len(names):
        raise ValueError("`partitionBy` names a column twice; remove one")
    if declared and declared.keys() <= set(names):
        raise ValueError("`partitionBy` leaves no column of `schema` for the files; add another")
    for name in names:
        if not name or name.startswith(("_", ".")):
            raise ValueError(
                f"`partitionBy` has {name!r}, whose folders readers would skip as hidden; rename "
                "the column so that it starts with neither _ nor a dot"
            )
        if name in declared and parse_type(declared[name]).members:
            raise ValueError(
                f"`partitionBy` has {name!r}, but a folder's name cannot hold a {declared[name]}; "
                "choose a column of single values"
            )
