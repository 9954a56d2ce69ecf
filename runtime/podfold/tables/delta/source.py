"""A Delta table as an input. Only its log is listed, and none of its partitions."""

import base64
import re
import string
import uuid

from podfold.protocol.pieces import Deletes, Entry
from podfold.store import ReadStore
from podfold.tables.delta.actions import File, Vector
from podfold.tables.delta.log import Snapshot, load
from podfold.tables.delta.schema import UTC_TIME, DeltaColumns
from podfold.tables.folder_names import folder_name
from podfold.tables.lake.log import BadTable
from podfold.tables.lake.source import LakeSource, require
from podfold.tables.splits.listing import Listed

_ZONE = re.compile(r":.*(Z|[-+][0-9:]+)\Z")
_Z85_TO_BASE85 = str.maketrans(
    string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#",
    string.digits + string.ascii_letters.swapcase() + "!#$%&()*+-;<=>?@^_`{|}~",
)


class DeltaSource(LakeSource):
    def snapshot(self, store: ReadStore) -> Listed:
        own = self.name if self.input.storage else ""
        table = load(store.for_input(own) if own else store, self.input.url.rstrip("/"))
        files = self._files(table, own) if table else []
        self.refuse_nothing(files, exists=table is not None)
        if any(file.deletes for file in files):
            require("delta", "pyroaring")
        return Listed(sorted(files, key=lambda file: file.url), [])

    def _files(self, table: Snapshot, own: str) -> list[Entry]:
        columns = DeltaColumns(table)
        names = self.chosen(list(columns.described))
        packed = self.packed({n: columns.field(n) for n in names if n in columns.described}, names)
        partitions = {name: columns.field(name).type for name in table.metadata.partition_columns}
        where = self.where(partitions)
        used = {*names, *where.columns}
        times = [name for name, kind in partitions.items() if kind == UTC_TIME and name in used]
        files = []
        for file in table.files.values():
            texts = partition_of(file, table, columns)
            texts |= {name: self._with_zone(name, texts[name]) for name in times}
            if where.contains(texts):
                vector = file.deletion_vector
                entry = Entry(
                    table.url_of(file.path),
                    file.size or 0,
                    "",
                    input=own,
                    changed_ns=(file.modification_time or 0) * 1_000_000,
                    partition="".join(f"{folder_name(*each)}/" for each in texts.items()),
                    columns=packed,
                    deletes=(_deletes(table, vector),) if vector else (),
                )
                files.append(entry)
        return files

    def _with_zone(self, column: str, text: str | None) -> str | None:
        if has_zone(text):
            return text
        if "UTC" not in self.input.types.get(column, ""):
            raise BadTable(
                f"the table {self.input.url} has the partitions of {column!r} in its writer's time "
                f"zone, which it does not name; if that was UTC, set inputs.{self.name}.types."
                f"{column} to `timestamp[us, UTC]`, or else leave the column out of `columns`"
            )
        return f"{text}Z"


def has_zone(time: str | None) -> bool:
    return time is None or bool(_ZONE.search(time))


def partition_of(file: File, table: Snapshot, columns: DeltaColumns) -> dict[str, str | None]:
    """In Delta, an empty text is null whatever the type."""
    values, names = file.partition_values or {}, table.metadata.partition_columns
    return {name: values.get(columns.stored_name(name)) or None for name in names}


def _deletes(table: Snapshot, vector: Vector) -> Deletes:
    text = vector.path_or_inline_dv
    if vector.storage_type == "i":
        return Deletes(inline=_z85(text)[: vector.size_in_bytes])
    if vector.storage_type == "u":
        name = f"deletion_vector_{uuid.UUID(bytes=_z85(text[-20:]))}.bin"
        text = f"{text[:-20]}/{name}".lstrip("/")
    start = 1 if vector.offset is None else vector.offset  # The first byte is a version.
    return Deletes(table.url_of(text), start, start + 4 + vector.size_in_bytes + 4)


def _z85(text: str) -> bytes:
    return base64.b85decode(text.translate(_Z85_TO_BASE85))
