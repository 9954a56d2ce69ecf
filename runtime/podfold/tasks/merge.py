"""The merge task: a group of bundles, or a range of their partitions, becomes one bundle."""

from podfold.attempt.context import Attempt
from podfold.protocol.products import Bundle
from podfold.protocol.tasks import MergeTask
from podfold.shuffle import merge_bundles
from podfold.tasks.bundle import store_bundle
from podfold.tasks.program import Program


def run_merge(attempt: Attempt, task: MergeTask, program: Program) -> Bundle:
    combiner = program.steps[task.step].combiner
    stored = store_bundle(
        attempt,
        task.step,
        lambda sink, seal: merge_bundles(
            task, attempt.store, sink, seal, combiner, attempt.workspace
        ),
        keep=task.keep,
    )
    return Bundle(stored.url, stored.size, task.only)
