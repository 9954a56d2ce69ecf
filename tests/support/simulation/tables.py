"""One seed: runs that replace partitions of the same tables, and are abandoned as they commit.

A run's coordinator may crash with nobody to succeed it, or freeze and wake under a later run. Each
_SUCCESS must still stand over whole partitions, and only over those of runs that committed.
Half of the stores ignore the condition on a delete, and a delete may arrive minutes late.
"""

from collections import defaultdict

from msgspec import json

from podfold.coordinator.state.lease import read_lease
from podfold.coordinator.state.shared import Phase
from podfold.protocol.products import Part
from podfold.protocol.run import Run
from podfold.protocol.shapes import StepShape
from podfold.spec import Input, JobSpec, Output, Shuffle
from podfold.spec.outputs import OutputTable
from podfold.tables.layout import OutputLayout
from simulation.job import Job
from simulation.worker import Worker
from simulation.world import World

OUTPUT = "s3://bucket/out"
LEASED = f"{OUTPUT}/other"  # another job's output, which looks like a table but for its lease
PARTITIONS = ["p=a", "p=b", "p=c"]


class _TableWorker(Worker):
    def _write(self, assignment, records):
        table, uploads = self.job.shapes[assignment.task.step].table, []
        for folder, own in self.job.by_folder(table, records).items():
            layout = OutputLayout(OUTPUT, assignment.tag)
            url = layout.part_url(assignment.task.index, self.job.run.spec.output, folder)
            writer = self.world.store.create(url, assignment.attempt)
            writer.write(json.encode(own))
            uploads.append(writer.finish())
        return Part(uploads)


class _TableJob(Job):
    worker_type = _TableWorker

    def __init__(self, world, name, tables, if_exists, fault):
        pick = world.random.choice
        entries = {"flat": OutputTable("jsonl")} if "flat" in tables else {}
        output = Output(OUTPUT, "jsonl", if_exists=if_exists, partition_by=["p"], tables=entries)
        inputs = {"in": Input(f"s3://bucket/{name}", split_size=1)}
        spec = JobSpec(inputs, output, code="", shuffle=Shuffle(partitions=pick([1, 2, 3])))
        shapes = [StepShape("", ["in"], pick([True, False]), table=table) for table in tables]
        super().__init__(world, Run(name, name, spec), shapes, nodes=["node"], files=pick([1, 3]))
        self.partitions = world.random.sample(PARTITIONS, pick([1, 2, 3]))
        self.fault, self._calls_left = fault, world.random.randrange(1, 30)
        self.has_successors = not fault or pick([False, False, True])

    def by_folder(self, table, records):
        if table == "flat":
            return {table: records}
        folders = defaultdict(list)
        for record in records:
            partition = self.partitions[int(record[-1]) % len(self.partitions)]
            folders[f"{table}/{partition}" if table else partition].append(record)
        return folders

    def folders(self):
        by_table = (self.by_folder(shape.table, self.records()) for shape in self.shapes)
        return {folder: records for each in by_table for folder, records in each.items()}

    def fault_at_store_call(self):
        if self.coordinators[0].phase not in (Phase.COMMITTING, Phase.ENDING):
            return None
        self._calls_left -= 1
        return self.fault if self._calls_left == 0 else None

    def dies_in_delete(self, url):
        at_risk = self.fault == "late delete" and len(self.coordinators) == 1
        return at_risk and "/scratch/" not in url and self.world.random.random() < 0.25

    def _replace_coordinator(self):
        if self.has_successors or not self.coordinators:
            super()._replace_coordinator()


def simulate_tables(seed):
    """Raises AssertionError if a promise is broken. Returns the runs' outcomes."""
    world = World(seed)
    store, pick = world.store, world.random.choice
    tables = pick([[None], ["t", "flat"]])
    store.ignores_conditions_on_deletes = pick([False, True])
    jobs, expected = [], {}  # the records that each folder should have

    committed = [-1]  # indexes into `jobs`

    def abandoned(job):
        return jobs[committed[-1] + 1 : jobs.index(job)]

    def check_change(url):
        if url.startswith(f"{OUTPUT}/") and "/_podfold/" not in url:
            if url == f"{OUTPUT}/_SUCCESS" and store.stat(url):
                run_id = json.decode(store.read(url))["run"]
                (job,) = (each for each in jobs if each.run.id == run_id)
                if job.run.spec.output.if_exists == "Replace":
                    expected.clear()
                for folder in _emptied_on_request(store, abandoned(job), expected):
                    del expected[folder]
                expected.update(job.folders())
                committed.append(jobs.index(job))
            _check_markers(store, tables, expected)

    store.on_change = check_change
    store.put(f"{LEASED}/_podfold/claim", b"")
    others = store.create(f"{LEASED}/part-00000", "").finish()
    try:
        for number in range(4):
            faults = ["crash", "freeze", "freeze", "lost reply", "late delete", "late delete", None]
            fault = pick(faults) if number else None
            if_exists = pick(["Replace", "ReplacePartitions", "ReplacePartitions"])
            jobs.append(_TableJob(world, f"run{number}", tables, if_exists, fault))
            jobs[-1].start()
            world.run(pick([28, 32, 40]))
        world.run(150)
        # Whatever those have left, a run that writes everything puts it right.
        jobs.append(last := _TableJob(world, "last", tables, "ReplacePartitions", None))
        last.partitions = PARTITIONS
        last.start()
        world.run(40)
        assert last.outcome, "the last run never ended"
        assert last.outcome.succeeded, last.outcome
        assert expected == last.folders()
        assert read_lease(store, f"{OUTPUT}/_podfold/claim")[0] is None, "the lease is left"
        assert not store.list(f"{OUTPUT}/_podfold/commits"), "a commit's record is left"
        assert [*store.staged] == [others.handle], "the fence missed an upload, or hit another's"
    finally:
        for job in jobs:
            for coordinator in job.coordinators:
                coordinator.dispose()
    return [job.outcome for job in jobs]


def _emptied_on_request(store, abandoned, folders):
    """An abandoned Replace may have removed the whole of a partition that it had no rows for."""
    replaces = [job for job in abandoned if job.run.spec.output.if_exists == "Replace"]
    return [
        folder
        for folder in folders
        if not store.list(f"{OUTPUT}/{folder}")
        and any(folder not in job.folders() for job in replaces)
    ]


def _check_markers(store, tables, expected):
    for folder in {OUTPUT, *(f"{OUTPUT}/{table}" for table in tables if table)}:
        if not store.stat(f"{folder}/_SUCCESS"):
            # A late delete can take a _SUCCESS, the one name that must be used again.
            whole = store.stat(f"{OUTPUT}/_SUCCESS") and not store.ignores_conditions_on_deletes
            assert not whole, "a table lacks its own _SUCCESS"
            continue
        listed = json.decode(store.read(f"{folder}/_SUCCESS"))["files"]
        parts = sorted(file.url for file in store.list(folder) if "/part-" in file.url)
        assert parts == [f"{folder}/{path}" for path in listed], "_SUCCESS lists other parts"
        if folder == OUTPUT:
            found = defaultdict(list)
            for path in listed:
                found[path.rpartition("/")[0]] += json.decode(store.read(f"{OUTPUT}/{path}"))
            whole = {name: sorted(records) for name, records in found.items()}
            assert whole == expected, "_SUCCESS stands over a torn table"
