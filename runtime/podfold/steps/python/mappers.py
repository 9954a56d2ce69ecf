"""Applying a chain of `.map` and `.map_batches` to chunks of records.

The loop that calls a user's mapper for each record is `FlatMap`, in engine/compiled/calls/map.pxi.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Any

from podfold.agg.plans import selected_fields
from podfold.agg.rows import Row, reads_nothing
from podfold.attempt.context import Attempt
from podfold.attempt.failures import located
from podfold.dataset.graph import Map, name_of
from podfold.dataset.verbs import Broadcast, Filter, Rows, Select
from podfold.engine import core
from podfold.engine.core import Batch
from podfold.errors import excerpt
from podfold.steps.chunks import Objects, Records, Table, objects_of, tables_of
from podfold.steps.python.fields import FieldWatch


def apply_maps(
    attempt: Attempt, maps: Sequence[Map], chunks: Iterable[Records]
) -> Iterator[Records]:
    # A stack, since nested generators would make a long chain of maps reach the recursion limit.
    pending = [iter(chunks)]
    while pending:
        if (chunk := next(pending[-1], None)) is None:
            pending.pop()
        elif len(pending) > len(maps):
            yield chunk
        else:
            results = _apply(attempt, each := maps[len(pending) - 1], chunk)
            pending.append(_with_tables(results) if each.yields_batches else results)


def _with_tables(chunks: Iterable[Records]) -> Iterator[Records]:
    """The Arrow batches among the records become chunks."""
    for chunk in chunks:
        for are_tables, records in groupby(objects_of(chunk), _is_table):
            if are_tables:
                yield from chain.from_iterable(map(tables_of, records))
            else:
                yield Objects(records)


def rows_if_table(record: object) -> Iterator[Any]:
    return (row for chunk in _with_tables([Objects([record])]) for row in objects_of(chunk))


def _is_table(record: object) -> bool:
    pa = sys.modules.get("pyarrow")
    return pa is not None and isinstance(record, (pa.RecordBatch, pa.Table))


def _apply(attempt: Attempt, each: Map, chunk: Records) -> Iterator[Records]:
    if isinstance(each, Select):
        chunk = FieldWatch(attempt, each).watched(chunk)
    if each.batches:
        from podfold.steps.python.batch_calls import map_batches

        yield from map_batches(attempt, each, chunk)
    elif isinstance(chunk, Objects):
        records = Watched(chunk.records) if isinstance(chunk.records, list) else chunk.records
        if isinstance(records, Watched):
            attempt.pace.follow(records.taken)
        yield Objects(_mapped(each, records))
    elif (results := _apply_to_batch(each, chunk)) is not None:
        yield from results
    else:
        watched = Watched(list(objects_of(chunk)))
        attempt.pace.follow(watched.taken)
        yield Objects(_map_decoded(each, watched))


def _mapped(each: Map, records: Iterable[Any]) -> Iterator[Any]:
    if isinstance(each, Filter):
        return core.Filtered(each.function, records)
    if isinstance(each, Broadcast):
        matches: Iterator[Any] = each.function(records)
        return matches
    if isinstance(each, Select) and (fields := selected_fields(each.aggregator)) is not None:
        is_row = isinstance(each.aggregator, Row)
        return core.Selected(records, each.aggregator.select, fields, is_row=is_row)
    return core.FlatMap(each.function, records)


def only_counts(each: Map) -> bool:
    return isinstance(each, Select) and reads_nothing(each.aggregator)


def _apply_to_batch(each: Map, chunk: Table | Batch) -> Iterable[Records] | None:
    if isinstance(chunk, Batch):
        if only_counts(each):
            return [Batch(chunk.keys, core.encode_nulls(len(chunk), key=False))]
        rows = core.name_rows(chunk, each.names) if isinstance(each, Rows) else None
        return None if rows is None else [Objects(rows)]
    from podfold.steps.python.batches import apply_to_batch

    return apply_to_batch(each, chunk.batch)


def _map_decoded(each: Map, watched: "Watched") -> Iterator[Any]:
    with located(lambda: f"in {name_of(each.function)}(), on the record {excerpt(watched.record)}"):
        yield from _mapped(each, watched)


class Watched:
    """A chunk's records, and which of them the first mapper has got to."""

    def __init__(self, records: list[Any]) -> None:
        self._records = records
        self._unread = iter(records)

    def __iter__(self) -> Iterator[Any]:
        return self._unread

    @property
    def row(self) -> int:
        left: int = self._unread.__length_hint__()  # type: ignore[attr-defined]
        return max(0, len(self._records) - left - 1)

    def taken(self) -> float:
        return (self.row + 1) / max(1, len(self._records))

    @property
    def record(self) -> object:
        return self._records[self.row]
