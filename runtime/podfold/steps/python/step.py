"""A step of a Python job: its branches' maps, perhaps a shuffle, and the maps after that."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from msgspec.structs import replace

from podfold.agg.rows import Row, users_part
from podfold.attempt.context import Attempt
from podfold.dataset import graph
from podfold.dataset.verbs import Filter, Rows
from podfold.engine import core
from podfold.engine.core import Batch, Column
from podfold.engine.partition import Partitioner, in_groups
from podfold.protocol.pieces import Split
from podfold.protocol.shapes import StepShape
from podfold.protocol.tasks import MapTask
from podfold.steps.base import StepCode
from podfold.steps.chunks import Records
from podfold.steps.python.aggregate import AggregateOperation
from podfold.steps.python.chain import finish_maps, start_maps
from podfold.steps.python.join import JoinOperation
from podfold.steps.python.key_numbers import restorer, with_restored_keys
from podfold.steps.python.map import map_split
from podfold.steps.python.mappers import apply_maps
from podfold.steps.python.reduce import ReduceOperation
from podfold.steps.python.repartition import RepartitionOperation
from podfold.steps.python.shuffled import ShuffledOperation, encode_pairs
from podfold.steps.python.sort import SortOperation
from podfold.steps.stored import STORED_BATCH_BYTES

_OPERATIONS: dict[type, Any] = {
    graph.Reduce: ReduceOperation,
    graph.Aggregate: AggregateOperation,
    graph.Join: JoinOperation,
    graph.Sort: SortOperation,
    graph.Repartition: RepartitionOperation,
}


def _known_columns(step: graph.Step) -> list[str]:
    """Without running the job's code, only a last `.rows` and the aggregator before it tell."""
    shuffle = step.shuffle
    maps = step.after if shuffle else step.branches[0].maps
    changing = [each for each in maps if not isinstance(each, Filter)]
    if not (changing and isinstance(last := changing.pop(), Rows)):
        return []
    aggregator = shuffle.aggregator if isinstance(shuffle, graph.Aggregate) else None
    if isinstance(aggregator, Row) and not changing:
        return [*last.names, *(member.name for member in aggregator.members)]
    return [*last.names]


def _has_builtin_reduce(step: graph.Step) -> bool:
    is_builtin = isinstance(step.shuffle, graph.Join) or (
        isinstance(step.shuffle, graph.Aggregate) and users_part(step.shuffle.aggregator) is None
    )
    return is_builtin and all(isinstance(each, Rows) for each in step.after)


class PythonStep(StepCode):
    _operation: ShuffledOperation  # A map-only step has none, and is never asked for one.

    def __init__(self, step: graph.Step) -> None:
        self.step, ranged = step, False
        if step.shuffle is not None:
            self._operation = _OPERATIONS[type(step.shuffle)](step.shuffle)
            self.combiner, ranged = self._operation.combiner, self._operation.ranged
        sources = [branch.source for branch in step.branches]
        partitions = step.shuffle.partitions if step.shuffle else None
        self.shape = StepShape(
            step.label,
            sources,
            step.shuffle is not None,
            ranged,
            partitions,
            table=step.table,
            fused=step.fused,
            relays=step.relays,
            calls=step.calls,
            map_pool=step.map_pool,
            reduce_pool=step.reduce_pool,
            sides=step.sides,
            map_sides=sorted({n for b in step.branches for each in b.maps for n in each.sides}),
            dealt=[n for n, branch in enumerate(step.branches) if branch.dealt],
            loop=step.loop,
            folder_parts=step.folder_parts,
            builtin_reduce=_has_builtin_reduce(step),
            columns=_known_columns(step),
        )

    def map_only(self, attempt: Attempt, split: Split) -> Iterator[Records]:
        return map_split(attempt, self.step.branches[split.branch], split)

    def map_to_pairs(self, attempt: Attempt, split: Split) -> Iterator[Batch]:
        branch = self.step.branches[split.branch]
        return self._operation.all_pairs(attempt, map_split(attempt, branch, split), branch.side)

    def partitioner(self, task: MapTask) -> Partitioner:
        if task.groups == 1:
            return self._operation.partitioner(task)
        within = replace(task, partitions=task.partitions // task.groups)
        return in_groups(self._operation.partitioner(within), task.groups, self.step.folder_parts)

    def reduce(self, attempt: Attempt, sorted_run: Iterator[Batch]) -> Iterator[Records]:
        reduced = _paced(attempt, self._operation.reduced(attempt, sorted_run))
        after = start_maps(attempt, self.step.after)
        chunks = apply_maps(attempt, after, reduced)
        chunks = chain(chunks, finish_maps(attempt, after))
        if not self.step.feeds_shuffle:
            return chunks
        return (each for chunk in chunks for each in _for_next_shuffle(chunk))

    def divisible_keys(self) -> Callable[[Batch], Column] | None:
        if isinstance(shuffle := self.step.shuffle, graph.Reduce) and shuffle.partition_by:
            return None  # It promises that some keys go to one task.
        return lambda batch: core.split_keys(self._operation.ascending(batch.keys)).keys

    def columns_without_rows(self, attempt: Attempt) -> bytes | None:
        from podfold.formats.arrow.column_types import dump_schema
        from podfold.steps.python.empty import columns_without_rows

        schema = columns_without_rows(attempt, self.step)
        return schema and dump_schema(schema)

    def describe_keys(self, keys: Column) -> list[str]:
        decoded = core.decode_keys(self._operation.ascending(keys))
        return [key if isinstance(key, str) else repr(key) for key in decoded]

    def users_key(self, key: bytes) -> bytes:
        pair = core.split_keys(self._operation.ascending(Column([key])))
        return key[: len(pair.keys[0])]

    def describe_values(self, values: Column) -> list[Any]:
        return self._operation.describe_values(values)

    def users_part(self) -> StepCode | None:
        own = self._operation.users_part() if self.shape.shuffles else None
        return None if own is None else PythonStep(graph.Step(self.step.branches, own))


def _paced(attempt: Attempt, chunks: Iterator[Records]) -> Iterator[Records]:
    for chunk in chunks:
        attempt.pace.advance(attempt.workspace.counters["reduceInputGroups"] - attempt.pace.reached)
        yield chunk


def _for_next_shuffle(chunk: Records) -> Iterator[Records]:
    """Encoded pairs go into a shuffle without being decoded. But their keys must lose no type."""
    for batch in encode_pairs(chunk, STORED_BATCH_BYTES):
        yield from with_restored_keys([batch], restorer(core.take_key_numbers()))
