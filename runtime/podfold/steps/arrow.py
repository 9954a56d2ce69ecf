"""Arrow batches to and from encoded pairs and Python objects."""

import struct
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa

from podfold.engine import core
from podfold.engine.core import Batch, Column
from podfold.engine.zones import name_of_zone
from podfold.errors import BadYield, excerpt
from podfold.formats import core as formats_core
from podfold.formats.arrow.column_types import is_list
from podfold.formats.arrow.to_python import BeyondPython, values_of
from podfold.formats.arrow.to_text import is_pairs, is_text

_NOTED_ITEMS = 10  # of a list in a key
_OFFSET_CODES = {pa.string(): "i", pa.binary(): "i", pa.large_string(): "q", pa.large_binary(): "q"}
_MICROSECONDS = {"day": 86_400_000_000, "s": 1_000_000, "ms": 1000, "us": 1}
_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def encode_pairs(table: pa.RecordBatch, batch_bytes: int) -> Iterator[Batch]:
    """The same bytes as for equal Python objects, so that both kinds of key meet."""
    if not is_pairs(table):
        raise BadYield(
            f"(key, value) pairs are needed here, but the batch has the columns "
            f"{table.schema.names}; return exactly `key` and `value`, which may be structs"
        )
    step = max(1, len(table) * batch_bytes // (table.nbytes + 16 * len(table) + 1))
    for start in range(0, len(table), step):
        rows = table.slice(start, step)
        yield Batch(encode_keys(rows["key"]), encode(rows["value"], key=False))


def encode_keys(array: pa.Array) -> Column:
    core.note_key_numbers(_example_key(array.type))
    return encode(array, key=True)


def _example_key(kind: pa.DataType) -> object:
    """A key that has the type's kinds of number in their places."""
    if pa.types.is_dictionary(kind):
        return _example_key(kind.value_type)
    if pa.types.is_struct(kind):
        return tuple(_example_key(field.type) for field in kind)
    if is_list(kind):
        return (_example_key(kind.value_type),) * _NOTED_ITEMS
    if pa.types.is_decimal(kind):
        return Decimal(1).scaleb(-kind.scale)
    return 0 if pa.types.is_integer(kind) else 0.0 if pa.types.is_floating(kind) else None


def encode(array: pa.Array, *, key: bool) -> Column:
    kind = array.type
    if pa.types.is_null(kind):
        return core.encode_nulls(len(array), key=key)
    nulls = _items(array.is_null().cast(pa.uint8()), "B") if array.null_count else None
    if pa.types.is_dictionary(kind):
        return encode(array.dictionary_decode(), key=key)
    if pa.types.is_struct(kind) and nulls is None:
        fields = [encode(field, key=key) for field in array.flatten()]
        return core.encode_records(kind.names, fields, len(array), key=key)
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return core.encode_integers(_items(_as(array, pa.int64()), "q"), nulls, key=key)
    if pa.types.is_floating(kind):
        return core.encode_floats(_items(_as(array, pa.float64()), "d"), nulls, key=key)
    if pa.types.is_boolean(kind):
        return core.encode_booleans(_items(array.cast(pa.uint8()), "B"), nulls, key=key)
    if (moments := _encode_moments(array, nulls, key=key)) is not None:
        return moments
    if kind in _WITHOUT_VIEWS:
        return encode(array.cast(_WITHOUT_VIEWS[kind]), key=key)
    if kind in _OFFSET_CODES:
        offsets = _items(array, _OFFSET_CODES[kind], extra=1)
        data = memoryview(array.buffers()[2] or b"").cast("B")
        return core.encode_strings(offsets, data, nulls, text=is_text(kind), key=key)
    if key:
        return core.encode_keys(map(_as_key, _values_of(array, "key")))
    return core.encode_values(_values_of(array, "value"))


def _encode_moments(array: pa.Array, nulls: memoryview | None, *, key: bool) -> Column | None:
    """Dates and timestamps; None for those that only Python can convert, or refuse."""
    kind = array.type
    if kind == pa.date32():
        days = _items(array.view(pa.int32()).cast(pa.int64()), "q")
        return core.encode_moments(days, nulls, _MICROSECONDS["day"], None, key=key)
    if not pa.types.is_timestamp(kind):
        return None
    # A key is an instant. A value keeps its zone.
    if not key and kind.tz not in (None, "UTC", "+00:00"):
        return None
    try:
        if kind.unit == "ns":
            array = array.cast(kind := pa.timestamp("us", kind.tz))
        zone = b"UTC" if key and kind.tz else name_of_zone(pa.scalar(0, kind).as_py().tzinfo)
    except pa.ArrowInvalid:
        return None
    if zone is None:
        return None
    return core.encode_moments(_items(array, "q"), nulls, _MICROSECONDS[kind.unit], zone, key=key)


def _values_of(array: pa.Array, name: str) -> list[Any]:
    try:
        return values_of(array, name)
    except BeyondPython as error:
        raise BadYield(f"in a batch, {error}; round the column, or cast it") from None


def _as(array: pa.Array, kind: pa.DataType) -> pa.Array:
    return array if array.type == kind else array.cast(kind)


def _items(array: pa.Array, code: Any, extra: int = 0) -> Any:
    items = memoryview(array.buffers()[1]).cast("B")
    width = struct.calcsize(code)
    return items[array.offset * width : (array.offset + len(array) + extra) * width].cast(code)


def _as_key(value: object) -> object:
    """A struct or a list is a tuple."""
    if isinstance(value, dict | list):
        return tuple(map(_as_key, value.values() if isinstance(value, dict) else value))
    return value


def decode_pairs(batch: Batch) -> pa.RecordBatch | None:
    """None unless the keys are all of one plain type, and the values too."""
    arrays = {}
    for name, column in (("key", batch.keys), ("value", batch.values)):
        if (scalars := core.decode_scalars(column, key=name == "key")) is None:
            return None
        kind, buffers = pa.type_for_alias(scalars[0]), map(pa.py_buffer, scalars[1])
        arrays[name] = pa.Array.from_buffers(kind, len(batch), [None, *buffers])
    return pa.RecordBatch.from_pydict(arrays)


def objects_of(table: pa.RecordBatch) -> Iterable[Any]:
    names = table.schema.names
    if len(set(names)) < len(names):
        raise BadYield(f"a batch has two columns of one name, in {excerpt(names)}; rename one")
    if is_pairs(table):
        keys = map(_as_key, _values_of(table["key"], "key"))
        return zip(keys, _values_of(table["value"], "value"), strict=True)
    columns = list(map(_values_of, table.columns, names))
    return formats_core.dicts_of(names, columns, len(table)) if holds_rows(table) else columns[0]


def holds_rows(table: pa.RecordBatch) -> bool:
    """Whether its records are dicts, and not pairs or lines."""
    return not is_pairs(table) and table.schema.names != ["line"]
