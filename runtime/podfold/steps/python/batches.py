"""The built-in maps on a whole Arrow batch.

Each gives what the map's function would give record by record. Where it cannot, or where the
records are at fault, it returns None, and the function gets them after all.
"""

from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa

from podfold.agg.base import Builtin
from podfold.agg.plans import selected_fields
from podfold.agg.rows import OnField, Row, reads_nothing
from podfold.attempt.failures import located
from podfold.dataset.graph import Map, name_of
from podfold.dataset.verbs import Filter, Rows, Select
from podfold.engine import core
from podfold.engine.core import Batch, Column
from podfold.errors import excerpt
from podfold.formats.arrow.to_text import is_pairs
from podfold.steps import arrow
from podfold.steps.chunks import Records, Table

SELECTED_ROWS = 16_384  # in one encoded batch


def apply_to_batch(each: Map, batch: pa.RecordBatch) -> Iterable[Records] | None:
    if len(set(batch.schema.names)) < batch.num_columns:
        return None
    if isinstance(each, Filter):
        kept = _filter(each.function, batch)
        return [Table(kept)] if len(kept) else []
    if isinstance(each, Rows) and is_pairs(batch):
        return _rows(each.names, batch)
    if (
        isinstance(each, Select)
        and is_pairs(batch)
        and _can_select(each.aggregator, batch["value"])
    ):
        return _select(each.aggregator, batch)
    return None


def _filter(predicate: Callable[[Any], object], batch: pa.RecordBatch) -> pa.RecordBatch:
    records, mask = list(arrow.objects_of(batch)), list[bool]()
    with located(lambda: f"in {name_of(predicate)}(), on the record {excerpt(records[len(mask)])}"):
        for record in records:
            mask.append(core.is_true(predicate(record), predicate))
    core.note_progress(len(mask))
    return batch.filter(pa.array(mask, pa.bool_()))


def _rows(names: tuple[str, ...], pairs: pa.RecordBatch) -> list[Records] | None:
    key, value = pairs["key"], pairs["value"]
    parts = key.flatten() if _is_plain_struct(key) else [key]
    if _is_plain_struct(value):
        fields = list(zip(value.type.names, value.flatten(), strict=True))
    elif pa.types.is_struct(value.type):
        return None
    else:
        fields = [("value", value)]
    if len(parts) != len(names) or any(pa.types.is_nested(part.type) for part in parts):
        return None
    columns = dict([*zip(names, parts, strict=True), *fields])
    rows = pa.RecordBatch.from_pydict(columns)
    named_once = len(columns) == len(names) + len(fields)
    return [Table(rows)] if columns and named_once and arrow.holds_rows(rows) else None


def _select(aggregator: Builtin, pairs: pa.RecordBatch) -> Iterable[Records]:
    for start in range(0, len(pairs), SELECTED_ROWS):
        some = pairs.slice(start, SELECTED_ROWS)
        batch = Batch(arrow.encode_keys(some["key"]), _selected(aggregator, some["value"]))
        batch.numbers_noted = True  # by their Arrow type; their bytes cannot tell 2.0 from 2
        yield batch


def _can_select(aggregator: Builtin, values: pa.Array) -> bool:
    """Whether the values are all structs, or else no field is asked of them."""
    if _is_plain_struct(values) or reads_nothing(aggregator):
        return True
    fields = selected_fields(aggregator)
    takes_scalars = fields is not None and not any(needs_fields for _, needs_fields in fields)
    return takes_scalars and pa.types.is_primitive(values.type)


def _selected(aggregator: Builtin, values: pa.Array) -> Column:
    """`aggregator.select` of each value, encoded."""
    if reads_nothing(aggregator):
        return core.encode_nulls(len(values), key=False)
    if not isinstance(aggregator, Row):
        if aggregator.of is not None and _is_plain_struct(values):
            known = aggregator.of in values.type.names
            values = values.field(aggregator.of) if known else pa.nulls(len(values))
        if not (isinstance(aggregator, OnField) and isinstance(aggregator.inner, Builtin)):
            return arrow.encode(values, key=False)
        if not values.null_count and _can_select(aggregator.inner, values):
            return _selected(aggregator.inner, values)
        decoded = core.decode_values(arrow.encode(values, key=False))
        return core.encode_values([aggregator.select({aggregator.of: each}) for each in decoded])
    slots = [_selected(member.aggregator, values) for member in aggregator.members]
    # An encoded tuple is a header and then its items, of which each None takes one byte.
    header = core.encode_values([(None,) * len(slots)])[0][: -len(slots)]
    return core.concatenate_rows([header, *slots], len(values))


def _is_plain_struct(array: pa.Array) -> bool:
    return bool(pa.types.is_struct(array.type)) and not array.null_count
