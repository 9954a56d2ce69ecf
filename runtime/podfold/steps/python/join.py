"""`.join`: both sides go through one shuffle, and meet in the reducer.

Each key has its side's mark behind it, so a key's left rows arrive just before its right rows. The
left ones are kept, on disk if need be, and the right ones stream past them.
"""

from collections.abc import Iterator
from datetime import datetime, time
from functools import partial
from numbers import Number

from podfold.attempt.context import Attempt
from podfold.dataset import graph
from podfold.engine import core
from podfold.engine.core import Batch, Column
from podfold.engine.partition import Partitioner, hash_partitioner
from podfold.engine.spooled_values import BATCH_BYTES, HeldBatches
from podfold.errors import excerpt
from podfold.protocol.sightings import KindOfKey
from podfold.protocol.tasks import MapTask, ReduceTask
from podfold.steps.chunks import Objects, Records
from podfold.steps.python.shuffled import ShuffledOperation, encode_pairs

_USUAL_KINDS = {str: "str", int: "number"}


class JoinOperation(ShuffledOperation):
    def __init__(self, join: graph.Join) -> None:
        self._how = join.how

    def pairs(self, chunk: Records, side: int, batch_bytes: int) -> Iterator[Batch]:
        for batch in encode_pairs(chunk, batch_bytes):
            keys = core.concatenate_rows([batch.keys, core.SIDE_MARKS[side]], len(batch))
            yield Batch(keys, batch.values)

    def partitioner(self, task: MapTask) -> Partitioner:
        return hash_partitioner(task.partitions, first_key_only=True)

    def reduce(self, attempt: Attempt, sorted_run: Iterator[Batch]) -> Iterator[Records]:
        keep_left, keep_right = self._how in ("left", "outer"), self._how in ("right", "outer")
        sorted_run = _noting_kinds(attempt, iter(sorted_run))
        hold = partial(HeldBatches, most_bytes=attempt.workspace.buffer_bytes // 16)
        rows = core.Joined(sorted_run, keep_left, keep_right, hold, BATCH_BYTES)
        attempt.place = lambda: f"after the join, on the key {excerpt(rows.key)}"
        attempt.pace.position = lambda: rows.count
        yield Objects(rows)
        attempt.workspace.counters["reduceInputGroups"] += rows.count


def _noting_kinds(attempt: Attempt, sorted_run: Iterator[Batch]) -> Iterator[Batch]:
    """The same run. Its keys are looked at only until both sides have shown one kind."""
    assert isinstance(attempt.task, ReduceTask)
    subject, sides = f"the join in step {attempt.task.step + 1}", (set[str](), set[str]())
    for batch in sorted_run:
        marked = list(dict.fromkeys(batch.keys))
        for data, key in zip(marked, core.decode_keys(Column(marked)), strict=True):
            side = core.SIDE_MARKS.index(data[-1:])
            if (kind := kind_of_key(key)) and kind not in sides[side]:
                sides[side].add(kind)
                attempt.sightings.seen.add(KindOfKey(-1, subject, side, kind))
                if kind in sides[1 - side]:
                    yield batch
                    yield from sorted_run
                    return
        yield batch


def kind_of_key(key: object) -> str | None:
    """Keys of two kinds are never equal. None tells nothing, since any column may have nulls."""
    if type(key) in _USUAL_KINDS:
        return _USUAL_KINDS[type(key)]
    if isinstance(key, tuple):
        kinds = [kind for item in key if (kind := kind_of_key(item))]
        return f"({', '.join(kinds)})" if len(kinds) == len(key) else None
    if isinstance(key, Number) and not isinstance(key, bool):
        return "number"
    if isinstance(key, datetime | time) and key.tzinfo:
        return f"{type(key).__name__} with a zone"
    return None if key is None else type(key).__name__
