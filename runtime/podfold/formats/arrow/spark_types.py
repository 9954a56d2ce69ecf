"""Spark's names for Arrow's types. Delta's log uses them too."""

import pyarrow as pa

SCALARS = {
    "string": pa.string(),
    "binary": pa.binary(),
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    "void": pa.null(),
}
_NAMES = {kind: name for name, kind in SCALARS.items()}
_NAMES |= {pa.large_string(): "string", pa.large_binary(): "binary"}


def scalar_name(kind: pa.DataType) -> str | None:
    """None unless Spark has a type with the same values."""
    if pa.types.is_timestamp(kind) and kind.unit != "ns":
        return "timestamp" if kind.tz else "timestamp_ntz"
    return _NAMES.get(kind)
