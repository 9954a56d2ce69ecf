"""An incremental job's map-only step that writes a table, as two steps.

The first maps, and its records are kept. The second has no code, and writes them all in every run.
So the table has a full run's order and types, and its settings may change without any mapping.

A row may turn out to be bad only when it is written. So the first step is `traced`: it stores its
records in parcels, which also say where in the input they came from.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NoReturn

from msgspec.structs import replace

from podfold.attempt.context import Attempt
from podfold.engine import core
from podfold.engine.core import Batch, Column
from podfold.formats.writer import Origin
from podfold.privacy import harmless
from podfold.protocol.keeping import ONLY_WRITES, obstacles
from podfold.protocol.pieces import Split
from podfold.protocol.shapes import StepShape
from podfold.protocol.tasks import MapTask
from podfold.steps.base import StepCode
from podfold.steps.chunks import Lines, Objects, Records, objects_of
from podfold.steps.python.mappers import Watched
from podfold.steps.stored import read_stored, restored, storable


@dataclass
class _Parcel:
    """It has a stored batch, or finished lines, or the columns of a task that had no rows."""

    keys: list[bytes] = field(default_factory=list)
    values: list[bytes] = field(default_factory=list)
    lines: Lines | None = None
    columns: bytes | None = None
    file: str | None = None
    places: list[str] = field(default_factory=list)  # of the chunk's start, then of each record


def with_rewrites(steps: Sequence[StepCode]) -> list[StepCode]:
    """The new steps come last, so that no other changes its number."""
    rewrites = []
    for number, obstacle in enumerate(obstacles([step.shape for step in steps])):
        step, shape = steps[number], steps[number].shape
        has_code = shape.calls or shape.file_splits  # Only a Streaming step has the second.
        if obstacle == ONLY_WRITES and has_code:
            rewrites.append(RewriteStep(number, step))
            step.shape = replace(shape, table=None, relays=True, traced=True)
    return [*steps, *rewrites]


def traced(
    attempt: Attempt, step: StepCode, chunks: Iterable[Records | Lines]
) -> Iterator[Records]:
    is_empty = True
    for chunk in chunks:
        for parcel in _parcels(chunk, attempt.origin):
            is_empty = False
            yield Objects([parcel])
    if is_empty:
        yield Objects([_Parcel(columns=step.columns_without_rows(attempt))])


def _parcels(chunk: Records | Lines, origin: Origin | None) -> Iterator[_Parcel]:
    if isinstance(chunk, Lines):
        yield _Parcel(lines=chunk)
    elif origin is None:
        yield from (_Parcel([*batch.keys], [*batch.values]) for batch in storable(chunk))
    else:
        rows: list[int] = []
        if isinstance(chunk, Objects) and (row := chunk.row_in_input):
            chunk = Objects(_noting(chunk.records, row, rows))
        for batch in storable(chunk):
            places = list(map(cache(origin.place), [0, *rows]))
            yield _Parcel([*batch.keys], [*batch.values], file=origin.file, places=places)
            rows.clear()


def _noting(records: Iterable[Any], row: Callable[[], int], rows: list[int]) -> Iterator[Any]:
    for record in records:
        rows.append(row())
        yield record


class RewriteStep(StepCode):
    def __init__(self, number: int, step: StepCode) -> None:
        table, file_splits = step.shape.table, step.shape.file_splits
        label = f"step {number + 1} -> {f'table {table}' if table else 'output'}"
        self.shape = StepShape(label, [number], False, file_splits=file_splits, table=table)
        self.writes_empty_parts = step.writes_empty_parts

    def map_only(self, attempt: Attempt, split: Split) -> Iterator[Records | Lines]:
        for done, parcels in enumerate(_parcels_by_piece(attempt, split), 1):
            for parcel in parcels:
                if parcel.lines:
                    yield parcel.lines
                elif parcel.keys:
                    yield _unpacked(attempt, parcel)
            attempt.fraction = done / len(split.pieces)

    def columns_without_rows(self, attempt: Attempt) -> bytes | None:
        assert isinstance(attempt.task, MapTask)
        pieces = _parcels_by_piece(attempt, attempt.task.split)
        return next((p.columns for parcels in pieces for p in parcels if p.columns), None)

    def map_to_pairs(self, *args: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError("it has no shuffle")

    partitioner = reduce = describe_keys = map_to_pairs


def _parcels_by_piece(attempt: Attempt, split: Split) -> Iterator[Iterator[_Parcel]]:
    for blob, piece in attempt.blobs(split):
        yield (p for batch in read_stored(blob, piece) for p in core.decode_values(batch.values))


def _unpacked(attempt: Attempt, parcel: _Parcel) -> Records:
    """Its records, with the attempt's origin and place as they were when these were made."""
    chunk, _ = restored(Batch(Column(parcel.keys), Column(parcel.values)))
    attempt.origin = attempt.place = None
    if (file := parcel.file) is None:
        return chunk
    places = parcel.places
    attempt.origin = Origin(file, places.__getitem__, attempt.skip)
    if len(places) == 1:
        attempt.place = lambda: harmless(f"in {file} {places[0]} or after")
        return chunk
    watched = Watched(list(objects_of(chunk)))
    attempt.place = lambda: harmless(f"in {file} {places[watched.row + 1]}")
    return Objects(watched, lambda: watched.row + 1)
