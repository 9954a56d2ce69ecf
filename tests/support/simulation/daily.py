"""The pipeline with a folder of output for each day, whose files a run may leave as they are.

Each written record also names the output's schema and what the reducer added, so a file that should
have been written again shows. Besides all that befalls any pipeline, someone removes and rewrites
output files, and other jobs write the output, or die with a delete still on its way.
"""

from collections import Counter, defaultdict
from functools import partial

from msgspec import json
from msgspec.structs import replace

from podfold.coordinator.state.shared import Phase
from podfold.protocol import tasks
from podfold.protocol.products import Part
from podfold.protocol.reports import Success
from podfold.protocol.shapes import StepShape
from podfold.spec.bounds import Bounds
from podfold.spec.job import Incremental
from podfold.tables.layout import OutputLayout
from simulation.pipeline import IncrementalJob, KeepingWorker, Pipeline
from simulation.worker import own

OUTPUT = "s3://bucket/out"


def day_of(record):
    return record.partition("/day=")[2][:4]


def parts_in(store, folder):
    return sorted(file.url for file in store.list(folder) if "/part-" in file.url)


class DailyWorker(KeepingWorker):
    def perform(self, assignment):
        task = assignment.task
        if isinstance(task, tasks.ReduceTask):
            return self._reduce(assignment)
        result = super().perform(assignment)
        if isinstance(task, tasks.MapTask) and task.groups > 1:
            sizes = Counter(n * task.groups // task.partitions for n, _ in self._pairs)
            group_bytes = tuple(sizes[group] for group in range(task.groups))
            return replace(
                result, observations=replace(result.observations, group_bytes=group_bytes)
            )
        return result

    def _partitioned(self, task, records):
        """Some days share a group."""
        width, draw = task.partitions // task.groups, self.world.random.randrange
        self._pairs = [(int(day_of(r)) % 5 % task.groups * width + draw(width), r) for r in records]
        return self._pairs

    def _reduce(self, assignment):
        attempt, task, run = assignment.attempt, assignment.task, self.job.run
        pairs = self._fetch_all(self._bundles_of(task))
        records = own(sorted(record for n, record in pairs if n in task.span), task.share)
        by_day, uploads = defaultdict(list), []
        for record in records:
            by_day[day_of(record)].append([self.job.stamp, record])
        layout = OutputLayout(run.output_url, assignment.tag)
        for day, rows in by_day.items():
            url = layout.part_url(task.index, run.spec.output, "", f"day={day}", task.branching)
            writer = self.world.store.create(url, attempt)
            writer.write(json.encode(rows))
            uploads.append(writer.finish())
        self.job.reduced.update(by_day)
        return Success(attempt, Part(uploads), {"reduceOutputRecords": len(records)})


class DailyJob(IncrementalJob):
    worker_type = DailyWorker

    def __init__(self, pipeline, run, files):
        is_builtin = pipeline.reducer is None
        shape = StepShape("", ["in"], True, folder_parts=(0,), builtin_reduce=is_builtin)
        super().__init__(pipeline.world, run, [shape], files, pipeline.hidden)
        self._pipeline = pipeline
        self.stamp = f"{run.spec.output.schema} {pipeline.reducer}"
        self.reduced = set()  # the days that any attempt has written
        self.dies_deleting = False
        self._touched = set()  # the URLs that someone has tampered with while it ran

    def fault_at_store_call(self):
        fault = super().fault_at_store_call()
        # Once the commit has begun, no run could make up for it.
        is_early = all(
            each.phase in (Phase.TAKING_OVER, Phase.RUNNING) for each in self.coordinators
        )
        if fault == "tamper" and is_early:
            self._touched.update(self._pipeline.tamper(self.run.output_url))
        return fault

    def dies_in_delete(self, url):
        store = self.world.store
        if self.dies_deleting and "/part-" in url and (file := store.stat(url)):
            self._pipeline.late_deletes.append(partial(store.delete, url, if_match=file.etag))
            self.abandon()
            for each in self.coordinators:
                each.kill()
        return False

    def written(self):
        store, url = self.world.store, self.run.output_url
        marker = json.decode(store.read(f"{url}/_SUCCESS"))
        parts = sorted(f"{url}/{path}" for path in marker["files"])
        # A commit removes only the version that it saw, and leaves a later one to its writer.
        store.delete_all(sorted(self._touched - {*parts}))
        assert parts == parts_in(store, url), "_SUCCESS is wrong"
        rows = [row for url in parts for row in json.decode(store.read(url))]
        assert {stamp for stamp, _ in rows} <= {self.stamp}, "a file is stale"
        assert marker["counters"]["reduceOutputRecords"] == len(rows), "counters"
        return [record for _, record in rows]

    def check(self):
        if self._touched and self.outcome and self.outcome.reason == "Storage":
            self.abandoned = True
        else:
            super().check()


class DailyPipeline(Pipeline):
    def __init__(self, seed):
        super().__init__(seed)
        pick = self.random.choice
        self.store.ignores_conditions_on_deletes = pick([False, False, True])
        self.if_exists = pick(["Replace", "ReplacePartitions"])
        self.schema = "a"
        self.reducer = pick([None, None, None, 0])  # A job's own adds the time, which nobody sees.
        self.late_deletes = []
        for _ in range(7):
            self.add_hour()

    def change_something(self):
        pick = self.random.choice
        match pick(["input", "input", "input", "input", "schema", "tamper", "intrude", "intrude"]):
            case "input":
                super().change_something()
            case "schema":
                self.schema = pick("ab")
            case "tamper":
                self.tamper()
            case "intrude":
                self.intrude()

    def tamper(self, folder=OUTPUT):
        if not (parts := parts_in(self.store, folder)):
            return []
        url = self.random.choice(parts)
        self.store.put(url, self.store.read(url).replace(b"None", b"Oops"))  # of the same size
        if self.random.random() < 0.5:
            self.store.delete(url)
        return [url]

    def intrude(self):
        """Another job writes the output, with other code, and no kept data or its own."""
        run, pick = (ours := self.new_job()).run, self.random.choice
        incremental = Incremental(pick([False, True]), f"s3://bucket/state-{run.id}")
        spec = replace(run.spec, code="other", incremental=incremental)
        job = self.job_of(replace(run, spec=spec), ours.files)
        job.dies_deleting = pick([False, True])
        if not self.late_deletes:  # These are for the pipeline's own next run.
            self.run(job)

    def job_of(self, run, files):
        if self.reducer is not None:
            self.reducer += 1
        where = {"day": Bounds("0000")} if self.if_exists == "ReplacePartitions" else {}
        output = replace(
            run.spec.output,
            format="jsonl",
            schema=[{self.schema: "string"}],
            if_exists=self.if_exists,
            partition_by=["day"],
            where=where,
        )
        spec = replace(run.spec, output=output, shuffle=replace(run.spec.shuffle, partitions=None))
        return DailyJob(self, replace(run, spec=spec), files)

    def plan_fault(self, job):
        if self.random.random() < 0.25:
            job.store_faults[self.random.randrange(1, 80)] = "tamper"
        else:
            super().plan_fault(job)

    def run(self, *jobs):
        pending, self.late_deletes = self.late_deletes, []
        job = super().run(*jobs)
        for delete in pending:
            delete()
        if pending and not job.abandoned:
            job.check()
        return job
