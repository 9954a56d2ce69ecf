"""Column types: those that a manifest declares, and how those of batches and parts compare."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from podfold.errors import JobError
from podfold.spec.data import ColumnType, parse_type

DECIMAL_DIGITS = 38


class Unfit(ValueError):
    """Values that no single type holds, or that the declared one does not."""


def arrow_types(declared: Mapping[str, str]) -> dict[str, pa.DataType]:
    return {name: _arrow_type(parse_type(text)) for name, text in declared.items()}


def _arrow_type(kind: ColumnType) -> pa.DataType:
    members = [(name, _arrow_type(member)) for name, member in kind.members]
    match kind.name:
        case "list":
            return pa.list_(members[0][1])
        case "map":
            return pa.map_(members[0][1], members[1][1])
        case "struct":
            return pa.struct(members)
        case "decimal":
            return pa.decimal128(int(kind.parameters["digits"]), int(kind.parameters["scale"]))
        case "timestamp":
            return pa.timestamp(kind.parameters.get("unit", "us"), kind.parameters.get("zone"))
    names = {"date": "date32", "time": "time64[us]", "duration": "duration[us]"}
    return pa.type_for_alias(names.get(kind.name, kind.name))


def merge_fields(
    first: Iterable[pa.Field], second: Iterable[pa.Field], path: str = ""
) -> list[tuple[str, pa.DataType]]:
    """Columns that hold the rows of both, with no value changed. Raises `Unfit`."""
    merged = {field.name: field.type for field in first}
    for field in second:
        known = merged.get(field.name, pa.null())
        merged[field.name] = _merge(known, field.type, path + field.name)
    return list(merged.items())


def _merge(first: pa.DataType, second: pa.DataType, path: str) -> pa.DataType:
    both = (first, second)
    if first == second or second == pa.null():
        return first
    if first == pa.null():
        return second
    if all(map(pa.types.is_struct, both)):
        return pa.struct(merge_fields(first, second, f"{path}."))
    if all(map(pa.types.is_list, both)):
        return pa.list_(_merge(first.value_type, second.value_type, path))
    if all(map(pa.types.is_map, both)):
        keys = _merge(first.key_type, second.key_type, path)
        return pa.map_(keys, _merge(first.item_type, second.item_type, path))
    if all(map(pa.types.is_decimal128, both)):
        return pa.decimal128(DECIMAL_DIGITS, max(first.scale, second.scale))
    raise Unfit(f"the column {path!r} holds both {first} and {second}")


def check_same_columns(parts: Mapping[str, bytes]) -> None:
    """Order does not count, since readers match columns by name."""
    (first_part, first), *others = (
        (part, {field.name: field.type for field in load_schema(schema)})
        for part, schema in parts.items()
    )
    for other_part, other in others:
        for name in first | other:
            if _shape(first.get(name)) != _shape(other.get(name)):
                raise JobError(
                    f"the output's parts differ: the column {name!r} is "
                    f"{_describe(first.get(name))} in {first_part} but "
                    f"{_describe(other.get(name))} in {other_part}; declare every column in "
                    "`output.schema`"
                )


def load_schema(schema: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(schema))


def _shape(kind: pa.DataType | None) -> object:
    if isinstance(kind, pa.StructType):
        return {field.name: _shape(field.type) for field in kind}
    if isinstance(kind, pa.ListType | pa.LargeListType):
        return [_shape(kind.field(0).type)]
    return str(kind)


def _describe(kind: pa.DataType | None) -> str:
    if kind is None:
        return "missing"
    return "always null" if kind == pa.null() else str(kind)
