"""Records between two operations. They come in chunks, each in whatever form it was made in.

A chunk changes form only when the next operation needs another, which is what keeps Arrow batches
and encoded pairs from ever becoming Python objects. A chunk may be lazy, and is used up before the
next is asked for.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from podfold.engine import core
from podfold.engine.core import Batch

if TYPE_CHECKING:
    import pyarrow as pa


class Objects(NamedTuple):
    records: Iterable[Any]
    # While they are taken one by one: the index, in its chunk, of the input's record that gave one.
    row_in_input: Callable[[], int] | None = None


class Table(NamedTuple):
    batch: "pa.RecordBatch"
    inferred: bool = False  # It is JSON, so its columns and types are those of its few records.


class Lines(NamedTuple):
    """Finished text, for a part file."""

    block: bytes
    rows: int


Records = Objects | Table | Batch


def tables_of(made: "pa.RecordBatch | pa.Table") -> Iterator[Table]:
    """Copies of what a job's function has made, since it may fill the same numpy array again."""
    import pyarrow as pa

    for batch in filter(len, made.to_batches() if isinstance(made, pa.Table) else [made]):
        own = pa.concat_batches([batch])  # This copies all but dictionaries.
        has_dictionary = "dictionary<" in str(pa.struct(batch.schema))
        yield Table(own.copy_to(pa.default_cpu_memory_manager()) if has_dictionary else own)


def objects_of(chunk: Records) -> Iterable[Any]:
    if isinstance(chunk, Objects):
        return chunk.records
    if isinstance(chunk, Batch):
        return zip(core.decode_keys(chunk.keys), core.decode_values(chunk.values), strict=True)
    from podfold.steps import arrow

    return arrow.objects_of(chunk.batch)
