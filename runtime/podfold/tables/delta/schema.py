"""Delta's types and Arrow's."""

import json
import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from podfold.formats.arrow.column_types import is_list
from podfold.formats.arrow.spark_types import SCALARS, scalar_name
from podfold.formats.parquet.projection import FIELD_ID, STORED_NAMES
from podfold.tables.delta.actions import Metadata, Protocol
from podfold.tables.delta.log import Snapshot
from podfold.tables.lake.log import BadTable

Json = dict[str, Any]

UTC_TIME = SCALARS["timestamp"]


class DeltaColumns:
    """A snapshot's columns. One of an unknown type is refused only when it is asked for."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._url, metadata, protocol = snapshot.url, snapshot.metadata, snapshot.protocol
        features = protocol.reader_features or ()
        may_map = protocol.min_reader_version == 2 or "columnMapping" in features
        self.mapping = (may_map and metadata.setting("columnMapping.mode")) or "none"
        if self.mapping not in ("none", "name", "id"):
            raise BadTable(f"the table {self._url} has the unknown column mapping {self.mapping}")
        try:
            self.described: dict[str, Json] = {
                each["name"]: each for each in json.loads(metadata.schema_string or "")["fields"]
            }
        except (ValueError, KeyError, TypeError):
            raise BadTable(f"the log of {self._url} has no valid schema; restore it") from None

    def field(self, name: str) -> pa.Field:
        return self._field(self.described[name], name)

    def stored_name(self, name: str) -> str:
        return self._stored_name(self.described[name])

    def _stored_name(self, field: Json) -> str:
        notes = {} if self.mapping == "none" else field.get("metadata") or {}
        return str(notes.get("delta.columnMapping.physicalName", field["name"]))

    def _field(self, field: Json, column: str) -> pa.Field:
        notes = {}
        if self.mapping != "none":
            notes[STORED_NAMES] = json.dumps([self._stored_name(field)])
        if self.mapping == "id":
            notes[FIELD_ID] = str(field["metadata"]["delta.columnMapping.id"])
        kind = self._type(field["type"], column)
        return pa.field(field["name"], kind, metadata=notes or None)

    def _type(self, kind: Any, column: str) -> pa.DataType:
        match kind:
            case {"type": "struct", "fields": fields}:
                return pa.struct(self._field(each, column) for each in fields)
            case {"type": "array", "elementType": element}:
                return pa.list_(self._type(element, column))
            case {"type": "map", "keyType": key, "valueType": value}:
                return pa.map_(self._type(key, column), self._type(value, column))
            case str() if kind in SCALARS:
                return SCALARS[kind]
            case str() if decimal := re.fullmatch(r"decimal\((\d+), *(\d+)\)", kind):
                return pa.decimal128(int(decimal[1]), int(decimal[2]))
        raise BadTable(
            f"the column {column!r} of the table {self._url} has the type {kind}, which podfold "
            "does not implement; an input can leave it out of its `columns`"
        )


def arrow_schema(schema: pa.Schema) -> pa.Schema:
    """What a table would give back for such rows."""
    snapshot = Snapshot("", 0, Protocol(1, 2), Metadata("", {}, [], json.dumps(described(schema))))
    return pa.schema(map(DeltaColumns(snapshot).field, schema.names))


def described(fields: Iterable[pa.Field], column: str = "") -> Json:
    """Raises `BadTable` for what a table without column mapping cannot hold."""
    members: dict[str, Json] = {}
    for field in fields:
        name = field.name
        if re.search(r"[ ,;{}()\n\t=]|\A\Z", name) or name.lower() in members:
            raise BadTable(
                f"a Delta table cannot have the name {name!r}; rename it, so that it has no space "
                "and none of ,;{}()= and differs from the others in more than case"
            )
        kind = _described_type(field.type, column or name)
        members[name.lower()] = {"name": name, "type": kind, "nullable": True, "metadata": {}}
    return {"type": "struct", "fields": list(members.values())}


def _described_type(kind: pa.DataType, column: str) -> Json | str:
    if pa.types.is_struct(kind):
        return described(kind, column)
    if pa.types.is_map(kind):
        key, value = (_described_type(each, column) for each in (kind.key_type, kind.item_type))
        return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    if is_list(kind):
        element = _described_type(kind.value_type, column)
        return {"type": "array", "elementType": element, "containsNull": True}
    if pa.types.is_decimal128(kind):
        return f"decimal({kind.precision},{kind.scale})"
    name = scalar_name(kind)
    if name is None or kind == pa.null():
        problem = "has only nulls" if kind == pa.null() else f"has the type {kind}"
        raise BadTable(
            f"the column {column!r} {problem}, which a Delta table cannot hold; declare another "
            "type in the output's `schema`"
        )
    return name
