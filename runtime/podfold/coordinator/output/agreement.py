"""The checks that a run's files make one table with those that stay, and with its siblings'.

JSON Lines is not checked, since its files have no columns of their own. A run may add columns to
a table but not drop any, and takes the table's wider types. So the files of the latest run have all
columns and types. _SUCCESS names one of those, and a run that agrees with it need open no other.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from podfold import formats
from podfold.coordinator.output.previous import Previous
from podfold.coordinator.output.siblings import sibling_files
from podfold.coordinator.state.errors import Failed
from podfold.coordinator.state.retrying_store import RetryingStore
from podfold.errors import Conflict, NotFound, StoreError, StoreUnavailable
from podfold.protocol.pieces import Entry
from podfold.protocol.run import Run
from podfold.spec import Output
from podfold.store import Blob
from podfold.tables.layout import folder_of, split_folder

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Neighbours:
    """The files that will be read together with those that a run writes for one table."""

    store: RetryingStore
    output: Output  # the table's own settings
    setting: str  # their place in the manifest
    widest: list[Entry]  # the one that _SUCCESS names, if any
    staying: list[Entry]  # one of each partition
    siblings: list[Entry]

    def wider_types(self, own: bytes | None = None) -> bytes | None:
        """Their types, which an inferred column takes if its own is narrower."""
        files = [*(self.widest or self.staying), *self.siblings]
        if self.output.format != "parquet" or self.output.schema or not files:
            return own
        from podfold.tables.stored_columns import widest_types  # It imports Arrow.

        found = self._columns(files)
        return widest_types(found.values(), own) if found else own

    def check(self, schema: bytes | None) -> None:
        """`schema` is that of the run's files, or None for the declared one."""
        if not (self.staying or self.siblings):
            return
        ours = formats.empty_part(self.output, schema)
        if not self.widest or self._differences(ours, self.widest, may_lack=False):
            for difference in self._differences(ours, self.staying, may_lack=False):
                raise Failed(
                    "Data",
                    f"the new partitions disagree with those that stay: {difference}; "
                    f"{self._remedy}. To drop or change a column, write the whole table again with "
                    "`ifExists: Replace`",
                )
        for difference in self._differences(ours, self.siblings, may_lack=True):
            raise Failed(
                "Data",
                f"the output is one folder of a larger table, and disagrees with another: "
                f"{difference}; {self._remedy}. To change a column, declare its new type and write "
                "every folder again, in a new place or after you have deleted the old ones",
            )

    @property
    def _remedy(self) -> str:
        if self.output.schema:
            return f"correct `{self.setting}.schema`"
        return f"declare the columns in `{self.setting}.schema`, so that every run writes the same"

    def _differences(self, part: bytes, files: Iterable[Entry], *, may_lack: bool) -> list[str]:
        from podfold.tables.stored_columns import columns_of_part, difference

        ours = columns_of_part(part, self.output)
        return [
            f"{text} in {url}"
            for url, theirs in self._columns(files).items()
            if (text := difference(ours, theirs, self.output.format, may_lack=may_lack))
        ]

    def _columns(self, files: Iterable[Entry]) -> dict[str, "pa.Schema"]:
        """By URL, in order."""
        from podfold.tables.stored_columns import columns_of_file

        found = {}

        def read(file: Entry) -> None:
            with suppress(Conflict, NotFound):  # Another run is replacing that sibling.
                blob = Blob(self.store.plain, file, file.url)
                found[file.url] = columns_of_file(blob, self.output.format)

        self.store.retry_all([partial(read, file) for file in files])
        return dict(sorted(found.items()))


def neighbours(
    run: Run, store: RetryingStore, previous: Previous, table: str, staying: Collection[str]
) -> Neighbours:
    """`staying` has the paths of the old files that stay, in any table."""
    output, setting = run.spec.output.of_table(table), run.spec.output.setting_of(table)
    if output.format not in ("csv", "parquet"):
        return Neighbours(store, output, setting, [], [], [])
    own = (path for path in staying if split_folder(folder_of(path))[0] == table)
    by_folder = {folder_of(path): previous.files[path] for path in own if previous.files[path].size}
    try:
        siblings = store.retry(sibling_files, store.plain, run.output_url, table, output.format)
    except StoreError as error:
        if isinstance(error, StoreUnavailable):
            raise
        if not output.schema:
            raise Failed(
                "Storage",
                f"the output is one folder of a larger table, whose columns cannot be learnt: "
                f"{error}. Let the job list the table's folder, or declare `{setting}.schema`",
            ) from None
        siblings = []
    latest = previous.widest.get(table, "")
    widest = [previous.files[latest]] if by_folder and latest in previous.files else []
    return Neighbours(store, output, setting, widest, list(by_folder.values()), siblings)
