"""What a sink needs of one table's log. Any call may raise `StoreUnavailable`, and be repeated."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa

from podfold.errors import JobError
from podfold.protocol.table_files import Placement
from podfold.tables.lake.statistics import FileStatistics
from podfold.tables.layout import Partition


class BadTable(JobError):
    """Its message quotes no record."""

    cause = None


def file_name(url: str, deletes: Iterable[str]) -> str:
    """It changes when rows are deleted from the file. A whole file's name is its URL."""
    return "\0".join([url, *deletes])


def url_in(name: str) -> str:
    return name.partition("\0")[0]


@dataclass(frozen=True)
class TableVersion:
    name: str  # for `load`
    columns: pa.Schema  # A column that must have a value is not nullable.
    partition_by: list[str]
    files: Mapping[str, Partition]  # by `file_name`
    marks: Collection[str]  # that any commit so far has left
    obstacles: list[str]  # what it has that we cannot write rightly, such as "constraints"
    is_placeholder: bool  # A fence has created it, so it counts as no table.
    own: Any  # Only its log looks inside.
    placement: Placement
    url: str = ""  # by which an input can read this version without the table's catalog
    former_files: Collection[str] = ()  # URLs that older versions have, if marks can expire
    identity: str = ""  # where another table can take its name, and leave its files in use


@dataclass(frozen=True)
class NewFile:
    url: str
    size: int
    partition: Partition  # as the names of its folders have it
    statistics: FileStatistics


@dataclass(frozen=True)
class TableChange:
    marks: Sequence[str]
    placement: Placement  # by which the files were written
    columns: pa.Schema  # These two count only if the change creates the table.
    partition_by: list[str]
    added: Sequence[NewFile] = ()
    removed: Collection[str] = ()  # keys of `TableVersion.files`
    is_fence: bool = False


class TableLog(Protocol):
    def load(self, version: str | None = None) -> TableVersion | None:
        """The latest version, unless another is named. None if there is no table."""

    def placement(self) -> Placement:
        """For a table that does not exist yet."""

    def columns_for(self, schema: pa.Schema) -> pa.Schema:
        """The columns of a new table for such rows. Raises `BadTable` if it cannot hold them."""

    def commit(self, base: TableVersion | None, change: TableChange) -> None:
        """One try. It raises `Conflict`, and changes nothing, unless `base` is the latest."""

    def tidy(self) -> None:
        """After a commit, whatever keeps the log quick to read."""
