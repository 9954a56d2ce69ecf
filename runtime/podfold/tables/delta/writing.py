"""A Delta table as an output. A commit is the log's next file, written only if it is absent."""

import json
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from urllib.parse import quote

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from podfold.protocol.table_files import Placement
from podfold.spec import Output
from podfold.store import Store
from podfold.tables.delta import checkpoint
from podfold.tables.delta.actions import Action, File, Metadata, Protocol, Transaction, unwritable
from podfold.tables.delta.log import Snapshot, commit_url, load
from podfold.tables.delta.schema import UTC_TIME, DeltaColumns, arrow_schema, described
from podfold.tables.delta.source import has_zone, partition_of
from podfold.tables.lake.log import NewFile, TableChange, TableVersion, file_name
from podfold.tables.lake.statistics import FileStatistics

_PREFIX = "podfold-"  # of a mark, which is kept as an application's transaction
_PLACEHOLDER = "podfold.placeholder"
_INDEXED_COLUMNS = 32  # as in Spark
_BOUND_CHARACTERS = 32
_EXACT_DIGITS = 15  # Some readers parse a decimal's bound as a float.
_RULES = {
    '"delta.invariants"': "constraints",
    '"__CHAR_VARCHAR_TYPE_STRING"': "constraints on the length of text",
    '"delta.generationExpression"': "generated columns",
    '"delta.identity.': "identity columns",
}


@dataclass(frozen=True)
class DeltaLog:
    store: Store
    url: str
    output: Output  # the table's settings, with the job's `ifExists`

    def load(self, version: str | None = None) -> TableVersion | None:
        table = load(self.store, self.url, None if version is None else int(version))
        if table is None:
            return None
        columns = DeltaColumns(table)
        return TableVersion(
            str(table.version),
            pa.schema(
                columns.field(name).with_nullable(each.get("nullable", True))
                for name, each in columns.described.items()
            ),
            table.metadata.partition_columns,
            {
                _name(table, file): tuple(partition_of(file, table, columns).items())
                for file in table.files.values()
            },
            {each.removeprefix(_PREFIX) for each in table.transactions},
            list(self._obstacles(table, columns)),
            _PLACEHOLDER in (table.metadata.configuration or {}) and not table.files,
            table,
            self.placement(),
            former_files=[f"{self.url}/{path}" for path, _, _ in table.removed],
        )

    def placement(self) -> Placement:
        return Placement(self.url)

    def _obstacles(self, table: Snapshot, columns: DeltaColumns) -> Iterator[str]:
        metadata, mode = table.metadata, self.output.if_exists
        yield from (f"the feature {name}" for name in unwritable(table.protocol))
        schema = metadata.schema_string or ""
        yield from (rule for sign, rule in _RULES.items() if sign in schema)
        if any(key.startswith("delta.constraints.") for key in metadata.configuration or ()):
            yield "constraints"
        if columns.mapping != "none":
            yield "column mapping"
        if metadata.setting("appendOnly") == "true" and mode != "Append":
            yield "delta.appendOnly, which allows only `ifExists: Append`"
        for name, each in columns.described.items():
            inside = json.dumps(each["type"])
            required = not (each.get("nullable", True) or isinstance(each["type"], str))
            if required or re.search(r'"(nullable|containsNull|valueContainsNull)": false', inside):
                yield f"a constraint against nulls in the nested column {name!r}"
        if mode == "ReplacePartitions" and not self.output.schema:
            for name in metadata.partition_columns:
                texts = (partition_of(file, table, columns)[name] for file in table.files.values())
                if columns.field(name).type == UTC_TIME and not all(map(has_zone, texts)):
                    yield f"times without a zone in {name!r} (declare `schema` if they are in UTC)"

    def columns_for(self, schema: pa.Schema) -> pa.Schema:
        return arrow_schema(schema)

    def commit(self, base: TableVersion | None, change: TableChange) -> None:
        now = int(time.time() * 1000)
        table: Snapshot | None = base.own if base else None
        info = {
            "timestamp": now,
            "operation": "WRITE",
            "operationParameters": {"mode": "Overwrite" if change.removed else "Append"},
            "isBlindAppend": self.output.if_exists == "Append",
            "engineInfo": "podfold",
        }
        actions = [Action(commit_info=info)]
        if base is None or (base.is_placeholder and not change.is_fence):
            actions += _creation(change, table, now)
        actions += [Action(txn=Transaction(_PREFIX + mark, 1, now)) for mark in change.marks]
        if table and (removed := set(change.removed)):
            going = (file for file in table.files.values() if _name(table, file) in removed)
            actions += [Action(remove=_removal(file, now)) for file in going]
        actions += [Action(add=self._addition(file, change.columns, now)) for file in change.added]
        url = commit_url(self.url, table.version + 1 if table else 0)
        self.store.put(url, msgspec.json.Encoder().encode_lines(actions), if_absent=True)

    def tidy(self) -> None:
        if (table := load(self.store, self.url)) and checkpoint.is_due(table):
            checkpoint.write(self.store, table, time.time())

    def _addition(self, file: NewFile, columns: pa.Schema, now: int) -> File:
        values = {name: _value(text, columns.field(name).type) for name, text in file.partition}
        path = quote(file.url.removeprefix(f"{self.url}/"), safe="/=")
        return File(path, True, values, file.size, now, stats=_statistics(file.statistics))


def _name(table: Snapshot, file: File) -> str:
    vector = file.deletion_vector
    return file_name(table.url_of(file.path), [str(vector)] if vector else [])


def _creation(change: TableChange, placeholder: Snapshot | None, now: int) -> list[Action]:
    schema = json.dumps(described(change.columns))
    protocol = placeholder.protocol if placeholder else Protocol(1, 2)
    if '"timestamp_ntz"' in schema:
        protocol = Protocol(3, 7, ["timestampNtz"], ["timestampNtz"])
    metadata = Metadata(
        placeholder.metadata.id if placeholder else str(uuid.uuid4()),
        {"provider": "parquet", "options": {}},
        change.partition_by,
        schema,
        {_PLACEHOLDER: "true"} if change.is_fence else {},
        created_time=now,
    )
    return [Action(protocol=protocol), Action(meta_data=metadata)]


def _removal(file: File, now: int) -> File:
    """It keeps the deletion vector, without which it would name another file."""
    gone = replace(file, data_change=True, deletion_timestamp=now, extended_file_metadata=True)
    return replace(gone, modification_time=None, stats=None)


def _value(text: str | None, kind: pa.DataType) -> str | None:
    if text and pa.types.is_timestamp(kind):
        moment = datetime.fromisoformat(text)
        if kind.tz:
            return f"{moment.isoformat(timespec='microseconds')}Z"
        return moment.isoformat(" ", "microseconds")
    if text and pa.types.is_floating(kind):  # as Java spells them
        return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(text.lower(), text)
    return text


def _statistics(file: FileStatistics) -> str:
    columns = dict(list(file.columns.items())[:_INDEXED_COLUMNS])
    bounds = {name: _bounds(*each.bounds) for name, each in columns.items() if each.bounds}
    statistics = {
        "numRecords": file.rows,
        "minValues": {name: each[0] for name, each in bounds.items() if each},
        "maxValues": {name: each[1] for name, each in bounds.items() if each},
        "nullCount": {name: each.nulls for name, each in columns.items()},
    }
    return msgspec.json.encode(statistics).decode()


def _bounds(least: object, greatest: object) -> tuple[object, object] | None:
    """As the log can hold them. They may be wider than the values, but never narrower."""
    match least, greatest:
        case bool(), bool():
            return None
        case str(low), str(high):
            if len(high) <= _BOUND_CHARACTERS:
                return low[:_BOUND_CHARACTERS], high
            if high[_BOUND_CHARACTERS] < "\U0010ffff":
                return low[:_BOUND_CHARACTERS], high[:_BOUND_CHARACTERS] + "\U0010ffff"
        case datetime() as first, datetime() as last:
            with suppress(OverflowError):
                return _milliseconds(first), _milliseconds(last + timedelta(microseconds=999))
        case Decimal() as small, Decimal() as large:
            if all(len(each.as_tuple().digits) <= _EXACT_DIGITS for each in (small, large)):
                return msgspec.Raw(f"{small:f}"), msgspec.Raw(f"{large:f}")
        case int() | date(), _:
            return least, greatest
    return None


def _milliseconds(moment: datetime) -> str:
    if moment.tzinfo:
        return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return moment.isoformat(timespec="milliseconds")
