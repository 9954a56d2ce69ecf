"""What an operation that shuffles has to say: its keys, its partitioner and its reducer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from podfold.attempt.context import Attempt
from podfold.dataset import graph
from podfold.engine import core
from podfold.engine.combine import Combiner
from podfold.engine.core import Batch, Column
from podfold.engine.partition import Partitioner, hash_partitioner
from podfold.protocol.tasks import MapTask
from podfold.steps.chunks import Records, Table, objects_of
from podfold.steps.python.key_numbers import restorer, with_restored_keys


class ShuffledOperation(ABC):
    combiner: Combiner | None = None
    ranged = False  # whether its partitions are ranges of keys, cut from a sample

    def all_pairs(self, attempt: Attempt, chunks: Iterable[Records], side: int) -> Iterator[Batch]:
        for chunk in chunks:
            yield from self.pairs(chunk, side, attempt.workspace.block_bytes)

    def pairs(self, chunk: Records, side: int, batch_bytes: int) -> Iterator[Batch]:
        """What the mapper yielded, as key bytes that sort in the order which `reduce` needs."""
        return encode_pairs(chunk, batch_bytes)

    def partitioner(self, task: MapTask) -> Partitioner:
        return hash_partitioner(task.partitions)

    @abstractmethod
    def reduce(self, attempt: Attempt, sorted_run: Iterator[Batch]) -> Iterator[Records]:
        """The records for one partition. Counts reduceInputGroups."""

    def reduced(self, attempt: Attempt, sorted_run: Iterator[Batch]) -> Iterator[Records]:
        """The same, with the kinds of number that the keys had."""
        restore = restorer(attempt.types.known.keys)
        return with_restored_keys(self.reduce(attempt, sorted_run), restore)

    def ascending(self, keys: Column) -> Column:
        """Key bytes from `pairs` in the form that can be decoded."""
        return keys

    def describe_values(self, values: Column) -> list[Any]:
        """Value bytes from `pairs` as the job's code knows them."""
        return core.decode_values(values)

    def users_part(self) -> graph.Shuffle | None:
        """What `podfold check` is to test: the operation without what podfold itself provides."""
        return None


def encode_pairs(
    chunk: Records,
    batch_bytes: int,
    order_by: Callable[[Any], Any] | None = None,
    reverse: bool = False,
) -> Iterator[Batch]:
    """Encoded pairs and Arrow batches become Python objects only for `order_by`."""
    if isinstance(chunk, Batch) and order_by is None:
        if not chunk.numbers_noted:
            core.note_encoded_key_numbers(chunk.keys)
        yield chunk
    elif isinstance(chunk, Table) and order_by is None:
        from podfold.steps import arrow

        yield from arrow.encode_pairs(chunk.batch, batch_bytes)
    else:
        records = iter(objects_of(chunk))
        while len(batch := core.encode_pairs(records, batch_bytes, order_by, reverse)):
            yield batch
