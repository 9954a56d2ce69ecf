"""A large job without faults or data, to time the coordinator and to count the shuffle's requests.

Its workers keep only sizes. They count what a real one would ask of S3, but without reading ahead,
which can only lower the count.
"""

import math
from collections import Counter
from dataclasses import dataclass
from unittest.mock import patch

from podfold.protocol import tasks
from podfold.protocol.products import Bundle, BundleList, Held
from podfold.protocol.reports import POLL_SECONDS, Success
from podfold.protocol.run import Run
from podfold.protocol.shapes import StepShape
from podfold.spec import Input, JobSpec, Output, Pods, Shuffle
from podfold.store.s3_uploads import PART_BYTES
from simulation import coordinator
from simulation.job import Job
from simulation.worker import Worker
from simulation.world import World

READS_OF_A_BUNDLE = 2  # its index, and then the partitions that are wanted


def writes_of(size):
    """A multipart upload is also begun and completed."""
    return 1 if size <= PART_BYTES else math.ceil(size / PART_BYTES) + 2


@dataclass(frozen=True)
class Workload:
    map_seconds: float = 2
    map_bytes: int = 16 << 20  # of a map's output
    combined_bytes: float = math.inf  # what a combiner leaves of any amount of output
    spare_bytes: int = 100 << 30  # on each pod's disk
    # How long the coordinator holds a report that gets no news. Longer is quicker to simulate.
    hold_seconds: float = POLL_SECONDS


class _EmptyWorker(Worker):
    def __init__(self, job, *args):
        super().__init__(job, *args)
        self.spare_bytes = job.workload.spare_bytes
        self.patience_seconds = job.workload.hold_seconds + 0.5

    def duration(self, task):
        usual = self.job.workload.map_seconds if isinstance(task, tasks.MapTask) else 2
        return usual * self.world.random.uniform(0.5, 1.5)

    def perform(self, assignment):
        job, attempt = self.job, assignment.attempt
        job.counts["decisions"] += 1
        match task := assignment.task:
            case tasks.MapTask():
                product = Held(job.workload.map_bytes)
            case tasks.BundleTask():
                job.counts["bundles"] += 1
                product = self._bundle_of(attempt, len(task.held) * job.workload.map_bytes)
            case tasks.MergeTask():
                job.counts.update(merges=1, reads=READS_OF_A_BUNDLE * len(task.bundles))
                size = sum(bundle.segment_bytes(task.partitions) for bundle in task.bundles)
                count = len(range(*task.only or (0, task.partitions)))
                product = self._bundle_of(attempt, size * count, task.only)
            case tasks.ListBundlesTask():
                job.counts["writes"] += 1
                job.listed = Counter(bundle.only for bundle in task.bundles)
                product = BundleList(attempt)
            case tasks.ReduceTask():
                job.counts["reads"] += self._reads_of(task)
                product = self._write(assignment, [])
        return Success(attempt, product, {"mapInputRecords": 1})

    def _bundle_of(self, attempt, size, only=None):
        job = self.job
        share = len(range(*only)) / job.run.spec.shuffle.partitions if only else 1
        size = math.ceil(min(size, job.workload.combined_bytes * share))
        job.counts["writes"] += writes_of(size)
        return Bundle(f"{job.run.scratch_url}/{attempt}", size, only)

    def _reads_of(self, task):
        if task.list_url is None:
            return READS_OF_A_BUNDLE * len(task.bundles)
        listed = self.job.listed.items()
        bundles = sum(count for only, count in listed if not only or task.index in range(*only))
        return 1 + READS_OF_A_BUNDLE * bundles


def simulate_large_job(splits, workers, partitions, workload=Workload()):
    """Returns how many decisions, bundles, merges, reads and writes there were."""
    spec = JobSpec(
        inputs={"in": Input("s3://bucket/in", split_size=1)},
        output=Output("s3://bucket/out"),
        code="",
        shuffle=Shuffle(partitions=partitions),
        mapper=Pods(workers),
        reducer=Pods(workers),
    )
    world, shapes = World(0), [StepShape("", ["in"], shuffles=True)]
    nodes = [f"node-{n}" for n in range(workers)]
    job = Job(world, Run("large", "large", spec), shapes, nodes=nodes, files=splits)
    job.worker_type, job.workload, job.counts = _EmptyWorker, workload, Counter()
    job.validates, job.listed = False, None
    job.start()
    with patch.object(coordinator, "POLL_SECONDS", workload.hold_seconds):
        world.run(86_400)
    assert job.outcome.succeeded
    tasks_run = job.outcome.counters["mapInputRecords"] + bool(job.listed)
    assert tasks_run == job.counts["decisions"]
    return job.counts
