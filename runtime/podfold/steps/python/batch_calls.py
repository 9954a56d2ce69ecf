"""Calling a function of `.map_batches`, with the types that all of its batches are to have.

A task widens each batch to what it has met so far. When a later batch needs more than the earlier
ones got, the task will have to run again, so from there on it only infers types.
"""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import groupby
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from podfold import counters
from podfold.attempt.context import Attempt
from podfold.attempt.failures import located
from podfold.dataset.graph import Map, name_of
from podfold.engine import core
from podfold.engine.core import Batch
from podfold.errors import BadYield, excerpt
from podfold.formats.agreed_types import unfit_message
from podfold.formats.arrow.column_types import (
    TOO_DEEP,
    Unfit,
    check_depth,
    dump_schema,
    leaves,
    load_schema,
    merged,
)
from podfold.formats.arrow.fitting import as_read, schema_for, widened
from podfold.formats.arrow.from_builder import built_batch, built_names
from podfold.formats.arrow.from_python import TOO_SPARSE
from podfold.formats.core import ColumnBuilder, NestedTooDeeply, TooSparse
from podfold.formats.task_types import TaskTypes
from podfold.formats.writer import Origin
from podfold.protocol.types import Seen, Shape, Site
from podfold.steps import arrow
from podfold.steps.chunks import Records, Table, objects_of, tables_of
from podfold.steps.python.filling import BATCH_BYTES, Shaped, joined


def map_batches(attempt: Attempt, each: Map, chunk: Records) -> Iterator[Table]:
    batches, is_table = _batches_of(chunk, attempt.types), isinstance(chunk, Table)
    if each.filler is not None:
        if each.size or not is_table:
            for shaped in batches:
                full = list(each.filler.add(*shaped))
                yield from map_filled(attempt, each, attempt.pace.spreading(full))
            return
        yield from map_filled(attempt, each, each.filler.rest())
    is_json = isinstance(chunk, Table) and chunk.inferred
    for shaped in batches:
        # The attempt's place names a record, unless the chunk was read as a batch.
        yield from _map_batch(each, shaped, attempt.types, is_placed=is_table, may_gain=is_json)


def map_filled(attempt: Attempt, each: Map, batches: Iterable[Shaped]) -> Iterator[Table]:
    """These batches come from no one file or record, so none is named while they are mapped."""
    urls = " or ".join(attempt.run.spec.inputs[name].url for name in sorted(each.inputs))
    for shaped in batches:
        place, origin, file = attempt.place, attempt.origin, counters.current.file
        attempt.place = counters.current.file = None
        attempt.origin = origin and Origin(urls, lambda _: "record 1", origin.on_bad)
        yield from _map_batch(each, shaped, attempt.types, is_placed=False, may_gain=True)
        attempt.place, attempt.origin, counters.current.file = place, origin, file


def _map_batch(
    each: Map, shaped: Shaped, types: TaskTypes, *, is_placed: bool, may_gain: bool
) -> Iterator[Table]:
    """`may_gain` says whether other records may give it more columns."""
    shape, batch = shaped
    site = Site(shape, each.call)
    key = site, dump_schema(batch.schema) if shape == "batches" else b""
    for given in _with_wide_types(batch, key, types, is_sized=each.size is not None):
        try:
            with nullcontext() if is_placed else _in_batch(each, len(given)):
                result = call(each, given)
        except (KeyError, pa.ArrowException):
            # Other records may have the field that these lack, or a value for their nulls.
            may_widen = may_gain or pa.null() in leaves(pa.struct(given.schema))
            if not (may_widen and types.may_run_again and types.agreed(site) is None):
                raise
            types.seen[key] = replace(types.seen[key], whole=False)
            break
        types.returned[each.call] = result.schema
        yield from tables_of(result)


def call(each: Map, batch: pa.RecordBatch) -> pa.RecordBatch | pa.Table:
    core.note_progress(1)
    result = each.function(batch)
    if not isinstance(result, pa.RecordBatch | pa.Table):
        raise BadYield(
            f"{name_of(each.function)}() returned {excerpt(result)}; a function for map_batches "
            "returns a pyarrow.RecordBatch"
        )
    return result


def _in_batch(each: Map, rows: int) -> Any:
    return located(lambda: f"in {name_of(each.function)}(), on a batch of {rows:,} records")


def _with_wide_types(
    batch: pa.RecordBatch, key: tuple[Site, bytes], types: TaskTypes, *, is_sized: bool
) -> Iterator[pa.RecordBatch]:
    """Notes the batch's types. Yields nothing if the task has to run again."""
    site, before = key[0], types.seen.get(key)
    try:
        found = merged([load_schema(before.found), batch.schema]) if before else batch.schema
        used = schema_for(site.shape, found, types.agreed(site))
        whole = before is None or (before.whole and load_schema(before.used) == used)
        wider = None if used == found else dump_schema(used)
        types.seen[key] = Seen(site, dump_schema(found), wider, whole)
        core.note_progress(1)
        if whole or not types.may_run_again:
            yield from [joined([batch], used)] if is_sized else widened(batch, used)
    except Unfit as error:
        raise BadYield(unfit_message(site, error)) from None


def _batches_of(chunk: Records, types: TaskTypes) -> Iterator[Shaped]:
    """Strings are the column `line`, pairs `key` and `value`, and other records rows."""
    if isinstance(chunk, Table):
        yield "rows" if chunk.inferred else "batches", chunk.batch
    elif isinstance(chunk, Batch) and (batch := arrow.decode_pairs(chunk)) is not None:
        yield "pairs", as_read(batch, types.of_inputs())
    else:
        for shape, records in groupby(objects_of(chunk), _shape_of):
            if shape == "lines":
                records = ({"line": line} for line in records)
            elif shape == "pairs":
                records = ({"key": key, "value": value} for key, value in records)
            for batch in _built(records, Site(shape)):
                yield shape, as_read(batch, types.of_inputs())


def _shape_of(record: object) -> Shape:
    if type(record) is tuple and len(record) == 2:
        return "pairs"
    return "lines" if isinstance(record, str) else "rows"


def _built(records: Iterable[Any], site: Site) -> Iterator[pa.RecordBatch]:
    unread, more = iter(records), True
    while more:
        rows = ColumnBuilder()
        try:
            more = rows.add_records(unread, BATCH_BYTES, None, False)
        except NestedTooDeeply as error:
            problem = f"one of the columns {excerpt(error.args[0])} holds itself, or {TOO_DEEP}"
            raise BadYield(unfit_message(site, problem)) from None
        except TooSparse:
            raise BadYield(unfit_message(site, TOO_SPARSE)) from None
        if len(rows):
            yield _batch_of(rows, site)


def _batch_of(rows: ColumnBuilder, site: Site) -> pa.RecordBatch:
    for name in (names := built_names(rows)):
        if not isinstance(name, str):
            raise BadYield(f"{excerpt(name)} cannot name a column for map_batches; use a string")
    try:
        batch = built_batch(rows, names, {})
        check_depth(batch.schema)
    except Unfit as error:
        raise BadYield(unfit_message(site, error)) from None
    return batch
