"""A table with a log as an input. Each kind adds `snapshot`, which lists one version's files.

An `Entry` then says all that decides its rows: the table's columns, the file's constants and its
deletes. So no task opens the log, and an incremental run maps a file again if any of them changes.
"""

import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec

import pyarrow as pa
from msgspec.structs import replace

from podfold.errors import JobError, ManifestError, excerpt
from podfold.extras import missing_extra
from podfold.formats.arrow.column_types import arrow_types, dump_schema, load_schema
from podfold.formats.parquet.projection import STORED_NAMES, Projection, constant, plain
from podfold.formats.parquet.read import read
from podfold.formats.reading import BadRecord, Chunk, OnFile, readings
from podfold.formats.streams.content import OnDamage
from podfold.protocol.pieces import Entry, Piece
from podfold.spec import Input
from podfold.store import Blob
from podfold.tables.folder_names import folder_values
from podfold.tables.lake.deletes import deleted_rows
from podfold.tables.splits.cutting import cut_files
from podfold.tables.splits.listing import InputNotFound
from podfold.tables.where import Where


def require(extra: str, *libraries: str) -> None:
    """Refuse before any work what a task would find missing."""
    if not all(map(find_spec, libraries)):
        raise ManifestError(missing_extra("this table", extra))


def type_text(kind: pa.DataType) -> str:
    """As a manifest would declare it."""
    if pa.types.is_struct(kind):
        return f"struct<{', '.join(f'{each.name}: {type_text(each.type)}' for each in kind)}>"
    if pa.types.is_map(kind):
        return f"map<{type_text(kind.key_type)}, {type_text(kind.item_type)}>"
    if kind.num_fields:
        return f"list<{type_text(kind.value_type)}>"
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision}, {kind.scale})"
    if pa.types.is_timestamp(kind):
        return f"timestamp[{kind.unit}{', UTC' if kind.tz else ''}]"
    names = {"float": "float32", "double": "float64", "date32[day]": "date", "time64[us]": "time"}
    return names.get(str(kind), str(kind))


@dataclass(frozen=True)
class LakeSource:
    input: Input
    name: str

    # --- For `snapshot`

    def chosen(self, names: Sequence[str]) -> Sequence[str]:
        """Of the table's columns, those to read."""
        input = self.input
        for field, named in (("columns", input.columns or []), ("types", input.types)):
            for name in named:
                if name not in names and not input.allow_missing_columns:
                    raise ManifestError(
                        f"the table {input.url} has no column {name!r}, only "
                        f"{excerpt(list(names), 500)}; correct inputs.{self.name}.{field}, or set "
                        f"inputs.{self.name}.allowMissingColumns"
                    )
        return input.columns or list(dict.fromkeys([*names, *input.types]))

    def packed(self, fields: Mapping[str, pa.Field], names: Sequence[str]) -> bytes:
        """For `Entry.columns`. The fields have the metadata that a `Projection` takes."""
        schema = pa.schema(fields.get(name) or _missing(name) for name in names)
        return zlib.compress(dump_schema(schema))

    def where(self, partitions: Mapping[str, pa.DataType]) -> Where:
        """`partitions` has the columns whose value is the same throughout each file."""
        setting = f"inputs.{self.name}.where"
        for column in self.input.where_columns:
            if column not in partitions:
                raise ManifestError(
                    f"{setting} has {column!r}, but the table {self.input.url} is partitioned by "
                    f"{', '.join(partitions) or 'nothing'}; filter the records in the job's code"
                )
        typed = {name: type_text(kind) for name, kind in partitions.items() if kind != pa.string()}
        return Where(self.input.where, typed | self.input.types, setting)

    def refuse_nothing(self, files: Collection[Entry], *, exists: bool) -> None:
        """A table without rows is certain, but a missing table or partition may be a mistake."""
        input, setting = self.input, f"inputs.{self.name}"
        if not (files or input.allow_empty or (exists and not input.where)):
            problem = "has no partition within `where`" if exists else f"is no {input.format} table"
            raise InputNotFound(
                f"the input {input.url} {problem}; check `{setting}.{'where' if exists else 'url'}`"
                f", or set `{setting}.allowEmpty` if it may be empty"
            )

    # --- As a `TableSource`

    def check(self, files: Sequence[Entry]) -> None:
        """`snapshot` has seen them all, since no such table lies on the nodes."""

    def cut(self, files: Sequence[Entry], split_bytes: int) -> list[Piece]:
        return cut_files(files, self._of_files, split_bytes)

    def read(
        self,
        pieces: Sequence[tuple[Blob, Piece]],
        *,
        batches: bool,
        on_bad: Callable[[BadRecord], None],
        on_file: OnFile = lambda file, columns: None,
        on_damage: OnDamage | None = None,
    ) -> Iterator[Chunk]:
        for reading in readings(
            pieces,
            self._of_files,
            self.name,
            sequential=False,
            batches=batches,
            on_bad=on_bad,
            on_file=on_file,
            on_damage=on_damage,
        ):
            schema = _unpacked(reading.piece.file.columns)
            constants = _constants(reading.piece.file, schema)
            with reading.until_damage():
                yield from read(reading, Projection(schema, constants, deleted_rows(reading.blob)))

    def without_rows(self, file: Entry, own: Mapping[str, pa.DataType] | None) -> pa.Schema:
        types = arrow_types(self.input.types)
        return pa.schema(
            (f.name, types.get(f.name, plain(f.type))) for f in _unpacked(file.columns)
        )

    @cached_property
    def _of_files(self) -> Input:
        return replace(self.input, format="parquet", allow_missing_columns=True)


def _missing(name: str) -> pa.Field:
    """A file may still have a dropped column of this name."""
    return pa.field(name, pa.null(), metadata={STORED_NAMES: "[]"})


@lru_cache(maxsize=8)
def _unpacked(columns: bytes) -> pa.Schema:
    return load_schema(zlib.decompress(columns))


def _constants(file: Entry, schema: pa.Schema) -> dict[str, pa.Scalar]:
    texts = folder_values(file.partition)
    try:
        return {f.name: constant(texts[f.name], f.type) for f in schema if f.name in texts}
    except pa.ArrowInvalid as error:
        raise JobError(
            f"the table's log gives {file.url} a partition value of the wrong type: {error}"
        ) from None
