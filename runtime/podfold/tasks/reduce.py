"""The reduce task: one partition of every bundle is merged, and goes through the reducer."""

import time
from collections.abc import Iterator

from podfold.attempt.context import Attempt
from podfold.attempt.pace import Work
from podfold.engine.core import Batch, count_new_keys
from podfold.protocol.products import Part, Stored
from podfold.protocol.tasks import ReduceTask
from podfold.shuffle import fetch_partition
from podfold.steps.base import StepCode
from podfold.steps.chunks import Lines, Records
from podfold.steps.python.shares import own_groups
from podfold.tasks.outputs import write_output
from podfold.tasks.program import Program


def run_reduce(attempt: Attempt, task: ReduceTask, program: Program) -> Part | Stored:
    chunks = _reduced(attempt, task, program.steps[task.step])
    return write_output(attempt, task, program, chunks, "reduceOutputRecords")


def _reduced(attempt: Attempt, task: ReduceTask, step: StepCode) -> Iterator[Records | Lines]:
    counters, share, started = attempt.workspace.counters, task.share, time.monotonic()
    sorted_run, records = fetch_partition(
        task, attempt.store, step.combiner, attempt.workspace, attempt.read_ahead
    )
    keys_of, latest = step.divisible_keys(), Batch()

    def read(batch: Batch) -> Batch:
        nonlocal latest
        latest = batch
        return batch

    def count_keys() -> int:
        """The partition is taken to be like its latest batch."""
        assert keys_of
        if share and not share.is_last:
            return share.stop - share.first
        keys = keys_of(latest)
        estimate = records * count_new_keys(keys, None) // max(1, len(keys))
        return max(1, estimate - (share.first if share else 0))

    def counted(batch: Batch) -> Batch:
        counters["reduceInputRecords"] += len(batch)
        counters["reduceInputBytes"] += batch.data_bytes
        attempt.fraction = counters["reduceInputRecords"] / pairs
        return batch

    sorted_run, pairs = map(read, sorted_run), records
    if share and keys_of:
        sorted_run = own_groups(sorted_run, share, keys_of)
        pairs = max(1, records * (share.stop - share.first) // share.total)
    work = Work(count_keys, pairs=pairs, read_seconds=time.monotonic() - started)
    is_chosen = step.shape.partitions or attempt.run.spec.shuffle.partitions
    with attempt.pace.measuring(work if keys_of and not is_chosen else None):
        yield from step.reduce(attempt, map(counted, attempt.pace.reading(sorted_run)))
