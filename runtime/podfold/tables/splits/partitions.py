"""An input's partition columns: which of a file's folders are columns, and which `where` keeps."""

from podfold.errors import JobError, excerpt
from podfold.formats.registry import FORMATS
from podfold.protocol.pieces import Entry
from podfold.spec import Input
from podfold.tables.folder_names import folder_values, parse_folder_name
from podfold.tables.splits import globs
from podfold.tables.where import Where


class Partitions:
    """Those below `root`, which is the input's URL up to its first wildcard."""

    def __init__(self, input: Input, name: str, root: str) -> None:
        self._input, self._setting, self._root = input, f"inputs.{name}", root
        self._where = Where(input.where, input.types, f"{self._setting}.where")
        named = input.partition_by
        if named is None:
            named = [*self._where.columns, *input.types, *(input.columns or ())]
        self._in_root = {
            column: folder for column, folder in _by_column(root) if column in set(named)
        }

    def is_hidden(self, name: str) -> bool:
        """As in Spark, a partition column's name may start with an underscore."""
        if not globs.is_hidden(name):
            return False
        if (parsed := parse_folder_name(name)) is None:
            return True
        if self._input.partition_by is None:
            return globs.is_hidden(name.lstrip("_"))
        return parsed[0] not in self._input.partition_by

    def is_settled(self, folder: str) -> bool:
        """Whether a folder's URL has every column of `where`, so that nothing below can differ."""
        return self._where.columns <= folder_values(self.of(folder)).keys()

    def admits(self, url: str) -> bool:
        """Whether a file or a folder is within `where`, as far as its path has the columns."""
        return not self._input.where or self._where.may_contain(folder_values(self.of(url)))

    def of(self, url: str) -> str:
        """The folders of a URL that are columns, as a path.

        Of two with one name the outer counts, as the month does in Azure's y=/m=/d=/h=/m=.
        """
        listed, below = self._input.partition_by, dict[str, str]()
        for column, folder in _by_column(url[len(self._root) :]):
            if listed is None or column in listed:
                below.setdefault(column, folder)
        for column in below.keys() & self._in_root.keys() if listed else ():
            if below[column] != self._in_root[column]:
                raise JobError(
                    f"{url} has both {self._in_root[column]} and {below[column]}; for the first, "
                    f"end {self._setting}.url above it and select it with `where`, and for the "
                    f"second, remove {self._setting}.partitionBy"
                )
        return "".join(f"{folder}/" for folder in (self._in_root | below).values())


def _by_column(path: str) -> list[tuple[str, str]]:
    folders = path.split("/")[:-1]
    return [(parsed[0], each) for each in folders if (parsed := parse_folder_name(each))]


def check_folders(file: Entry, input: Input, name: str) -> None:
    """Refuse a file that lies outside the folders of a partition column."""
    present = folder_values(file.partition)
    for column in input.partition_by or input.where_columns:
        if column not in present:
            others, setting = folder_values(file.url), f"inputs.{name}"
            field = "partitionBy" if input.partition_by else "where"
            raise JobError(
                f"{file.url} is in no folder named {column}=VALUE"
                + (f", only in those of {', '.join(others)}" if others else "")
                + f"; correct {setting}.{field}, leave the file out of {setting}.url, or set "
                f"{setting}.allowMissingColumns to make it null"
            )


def partition_remedy(column: str, file: Entry, input: Input, name: str) -> str | None:
    """What to say of a column that a job misses, if the folders of a file's URL have it."""
    if column in folder_values(file.partition) or column not in folder_values(file.url):
        return None
    if not FORMATS[input.format].has_rows:
        return None
    return (
        f"{excerpt(column)} is in the names of the input's folders; add it to "
        f"inputs.{name}.partitionBy to make it a column"
    )
