"""An input as a source: it plans the pieces for the coordinator, and reads them for the tasks.

What a task must know of a file travels with it, in its `Entry`. A format's reader gives the file's
own rows, and the source makes the table's rows of them. Only `source_of` knows the kinds.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol

from podfold.formats.reading import BadRecord, Chunk, OnFile, readings
from podfold.formats.registry import FORMATS, read_piece
from podfold.formats.streams.content import OnDamage
from podfold.protocol.pieces import Entry, Piece
from podfold.spec import Input
from podfold.store import Blob, ReadStore
from podfold.tables.columns import AddedColumns
from podfold.tables.folder_names import folder_values
from podfold.tables.splits.cutting import cut_files
from podfold.tables.splits.listing import Listed, check_files, find_input
from podfold.tables.splits.partitions import partition_remedy

if TYPE_CHECKING:
    import pyarrow as pa

    from podfold.tables.lake.source import LakeSource

    OwnColumns = Mapping[str, pa.DataType] | None


class TableSource(Protocol):
    def snapshot(self, store: ReadStore) -> Listed:
        """The files of one version, within `where`. The journal keeps it for the whole run."""

    def check(self, files: Sequence[Entry]) -> None:
        """Refuse the files, of all nodes together, before any of them is read."""

    def cut(self, files: Sequence[Entry], split_bytes: int) -> list[Piece]: ...

    def read(
        self,
        pieces: Sequence[tuple[Blob, Piece]],
        *,
        batches: bool,
        on_bad: Callable[[BadRecord], None],
        on_file: OnFile = ...,
        on_damage: OnDamage | None = None,
    ) -> Iterator[Chunk]:
        """A split's records in order. `on_bad` raises, or returns to have the record skipped."""

    def without_rows(self, file: Entry, own: "OwnColumns") -> "pa.Schema | None":
        """The columns that a file's rows would have, given what `on_file` was told, if anything."""


def source_of(input: Input, name: str) -> TableSource:
    if input.format == "delta":
        from podfold.tables.delta.source import DeltaSource  # It imports Arrow.

        return DeltaSource(input, name)
    if input.format == "iceberg":
        from podfold.tables.iceberg.source import IcebergSource

        return IcebergSource(input, name)
    return FolderSource(input, name)


def source_of_file(file: Entry, input: Input) -> "FolderSource | LakeSource":
    """One that can read a file which has been listed already."""
    if not file.columns:
        return FolderSource(input, "output")
    from podfold.tables.lake.source import LakeSource

    return LakeSource(input, "output")


def list_input(store: ReadStore, input: Input, name: str) -> list[Entry]:
    return source_of(input, name).snapshot(store).files


@dataclass(frozen=True)
class FolderSource:
    """The files that a URL names. Their constants are their `name=value` folders."""

    input: Input
    name: str

    def snapshot(self, store: ReadStore) -> Listed:
        return find_input(store, self.input, self.name)

    def check(self, files: Sequence[Entry]) -> None:
        check_files(files, self.input, self.name)

    def cut(self, files: Sequence[Entry], split_bytes: int) -> list[Piece]:
        return cut_files(files, self.input, split_bytes)

    def read(
        self,
        pieces: Sequence[tuple[Blob, Piece]],
        *,
        batches: bool,
        on_bad: Callable[[BadRecord], None],
        on_file: OnFile = lambda file, columns: None,
        on_damage: OnDamage | None = None,
    ) -> Iterator[Chunk]:
        input, name = self.input, self.name
        added = AddedColumns(input, name, batches=batches)
        for reading in readings(
            pieces,
            added.files_own,
            name,
            sequential=FORMATS[input.format].unit != "block",
            batches=batches,
            on_bad=on_bad,
            on_file=on_file,
            on_damage=on_damage,
        ):
            file = reading.piece.file
            reading.constants = folder_values(file.partition)
            reading.remedy_for = partial(partition_remedy, file=file, input=input, name=name)
            yield from added.complete(read_piece(reading), file)

    def without_rows(self, file: Entry, own: "OwnColumns") -> "pa.Schema | None":
        import pyarrow as pa

        from podfold.formats.arrow.column_types import arrow_types

        added = AddedColumns(self.input, self.name, batches=True)
        named = dict.fromkeys(added.files_own.columns or (), pa.null())
        own = named if own is None else own
        if not own or not FORMATS[self.input.format].has_rows:
            return None
        types = arrow_types(self.input.types)
        empty = pa.record_batch(
            {n: pa.nulls(0, types.get(n, own[n])) for n in named or own if n in own}
        )
        return next(added.complete(iter([Chunk(file.url, empty, str, 0)]), file)).records.schema
