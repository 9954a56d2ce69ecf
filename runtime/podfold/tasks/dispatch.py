"""Running one attempt at a task of any kind."""

import time

from podfold import counters
from podfold.attempt.context import Attempt
from podfold.attempt.failures import printable
from podfold.engine import core
from podfold.protocol import tasks
from podfold.protocol.observations import Observations, Spot
from podfold.protocol.products import Finding, Product
from podfold.protocol.reports import Success
from podfold.tasks.bundle import run_bundle, run_list_bundles
from podfold.tasks.map import run_map, run_map_only
from podfold.tasks.merge import run_merge
from podfold.tasks.planning import run_list, run_sample, run_survey
from podfold.tasks.program import Program
from podfold.tasks.reduce import run_reduce
from podfold.tasks.spot_check import run_spot_check, take_spot


def run_task(attempt: Attempt, program: Program) -> Success:
    counters.current.counts, counters.current.file = {}, None
    counters.current.folder = str(attempt.workspace.folder)
    if not isinstance(attempt.task, tasks.ReduceTask):
        attempt.read_ahead.clear()
    core.take_key_numbers()  # A failed attempt may have left some.
    attempt.types.may_run_again = True
    started, task, spot = time.monotonic(), attempt.task, Spot()
    product = _product(attempt, program)
    types = attempt.types.found(core.take_key_numbers())
    if isinstance(task, tasks.MapTask) and task.keep and attempt.run.spec.incremental.verify:
        spot = take_spot(attempt, task, program, product, time.monotonic() - started)
    hot_keys = tuple((printable(key), count) for key, count in attempt.hot_keys)
    return Success(
        attempt.id,
        product,
        counters={name: n for name, n in attempt.workspace.counters.items() if n > 0},
        user_counters={printable(name): n for name, n in counters.current.counts.items()},
        bad_records_url=attempt.save_bad_records(),
        observations=Observations(
            hot_keys, tuple(attempt.sightings), types, spot, group_bytes=attempt.group_bytes
        ),
    )


def _product(attempt: Attempt, program: Program) -> Product:
    match task := attempt.task:
        case tasks.ListTask():
            return run_list(attempt, task)
        case tasks.SurveyTask():
            return run_survey(attempt, task)
        case tasks.SampleTask():
            return run_sample(attempt, task, program)
        case tasks.SpotCheckTask():
            return run_spot_check(attempt, task, program)
        case tasks.PoolCheckTask():
            return Finding(b"")  # The slot's process looks, since it keeps the fingerprint.
        case tasks.MapTask(partitions=0):
            return run_map_only(attempt, task, program)
        case tasks.MapTask():
            return run_map(attempt, task, program)
        case tasks.BundleTask():
            return run_bundle(attempt, task, program)
        case tasks.MergeTask():
            return run_merge(attempt, task, program)
        case tasks.ListBundlesTask():
            return run_list_bundles(attempt, task)
        case tasks.ReduceTask():
            return run_reduce(attempt, task, program)
