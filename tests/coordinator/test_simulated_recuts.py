import pytest

from podfold.protocol.reports import Outlook
from podfold.protocol.run import Run
from podfold.protocol.shapes import StepShape
from podfold.spec import Input, JobSpec, Output, Pods
from simulation.job import Job
from simulation.scenario import NODES, OUTPUT
from simulation.worker import RECORDS_PER_FILE, Worker
from simulation.world import World

FILES, RECORD_SECONDS = 8, 10
RECORDS = FILES * RECORDS_PER_FILE


class SlowWorker(Worker):
    def _records(self, task):
        share = task.split.share
        return share.stop - share.first if share else RECORDS

    def duration(self, task):
        return RECORD_SECONDS * self._records(task)

    def _outlook(self, task):
        return None if task.branching else Outlook(self.duration(task), self._records(task))


@pytest.mark.parametrize(("expense", "pods"), [(0, 1), (1, 6)])
def test_one_expensive_split_brings_all_the_pods_that_the_job_may_have(expense, pods):
    spec = JobSpec({"in": Input("s3://bucket/in")}, Output(OUTPUT), code="", mapper=Pods(6))
    shapes = [StepShape("", ["in"], False)]
    job = Job(World(0), Run("run", "run", spec), shapes, nodes=NODES, files=FILES)
    job.worker_type, job.expense = SlowWorker, expense
    job.start()
    job.world.run(RECORDS * RECORD_SECONDS / pods + 30)
    assert job.outcome.counters["mapInputRecords"] == RECORDS
    ended = job.coordinator.scheduler.accepted.ended.values()
    assert len({each.attempt.pod for each in ended}) == pods
