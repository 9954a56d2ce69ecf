"""One seed: an incremental job that runs again and again, while its input changes and things fail.

The model of a full run is a few comprehensions over the files. Each byte of a file is a record that
names the file's version and the code that mapped it, so a stale, lost or doubled piece shows. The
code also depends on something that no fingerprint has, which only the spot check can find.
"""

import itertools

from msgspec import DecodeError, json

from podfold.attempt.skipping import Problem, SkipTally
from podfold.coordinator.incremental.catalogue import decode_catalogue
from podfold.errors import NotFound
from podfold.protocol import tasks
from podfold.protocol.keeping import keeps_records
from podfold.protocol.observations import Observations, Spot
from podfold.protocol.pieces import Piece
from podfold.protocol.products import Bundle, Finding, Held, Stored
from podfold.protocol.reports import Failure, Success
from podfold.protocol.run import Run
from podfold.protocol.shapes import StepShape
from podfold.sealing import Seal
from podfold.spec import Input, JobSpec, Output, Pods, Shuffle
from podfold.spec.bounds import Bounds
from podfold.spec.job import Incremental
from podfold.spec.pods import Resources
from simulation.job import Job
from simulation.scenario import NODES, TIME_LIMIT_SECONDS, _strike
from simulation.worker import Worker, own
from simulation.world import MemoryStore, World

LOGS = "s3://bucket/logs"
HOURS_IN_A_DAY = 3
BAD = ord("!")
# For each step, its sources and whether it shuffles. The last writes the output.
GRAPHS = {
    "a shuffle": [(["in"], True)],
    "two shuffles": [(["in"], True), ([0], True)],
    "map-only": [(["in"], False), ([0], False)],
    "a pool's step": [(["in"], False), ([0], False), ([1], False)],
    "records that only pass": [(["in"], False), ([0, 0], True)],
    "records that are kept too": [(["in"], False), ([0], True), ([0, 1], True)],
}


def read_piece(store, code, piece):
    """Its good records, and its bad ones."""
    data = store.read(piece.file.url, etag=piece.file.etag)
    good, bad = [], []
    for offset in range(piece.start, piece.end):
        record = f"{code} {piece.file.url} {piece.file.etag} {offset}"
        (bad if data[offset] == BAD else good).append(record)
    return good, bad


class KeepingWorker(Worker):
    def perform(self, assignment):
        attempt, task = assignment.attempt, assignment.task
        if isinstance(task, tasks.MergeTask) and task.keep:
            pairs = [pair for bundle in task.bundles for pair in self._fetch(bundle.url)]
            return Success(attempt, self._keep(attempt, pairs))
        if isinstance(task, tasks.MapTask):
            return self._map(assignment)
        if isinstance(task, tasks.SpotCheckTask):
            return Success(attempt, Finding(self._spot(task.split).digest))
        return super().perform(assignment)

    def _spot(self, split):
        return Spot(1, 1, f"{self.job.behaviour} {split.pieces[0]} {split.share}".encode())

    def _map(self, assignment):
        attempt, task = assignment.attempt, assignment.task
        store, run, good, bad = self.world.store, self.job.run, [], []
        for piece in task.split.pieces:
            if task.step == 0:
                found = read_piece(store, self.job.behaviour, piece)
                good, bad = good + found[0], bad + found[1]
                self.job.mapped.add(piece.file.url)
                continue
            try:
                good += self._fetch(piece.file.url)
            except NotFound:
                return Failure(attempt, "charged", "CorruptData", "gone", lost=piece.file.url)
        share = task.split.share
        good, bad = own(good, share), bad if not share or share.is_last else []
        product = self._output(assignment, good)
        bad_url = f"{run.scratch_url}/bad/{attempt}" if bad else None
        if bad:
            tally = json.encode(SkipTally(problems={"bad": Problem(len(bad), bad[0])}))
            lines = [line + b"\n" for line in (tally, *map(str.encode, bad))]
            store.put(bad_url, b"".join(Seal(bad_url).close_stream(lines)))
        counters = {"mapInputRecords": len(good), "badRecords": len(bad)}
        users, spot = {"bytes": 0 if task.step else len(good) + len(bad)}, self._spot(task.split)
        return Success(attempt, product, counters, users, bad_url, Observations(spot=spot))

    def _output(self, assignment, records):
        attempt, task = assignment.attempt, assignment.task
        if task.partitions:
            pairs = self._partitioned(task, records)
            if task.keep:
                return self._keep(attempt, pairs)
            self._held[attempt] = pairs
            return Held(1)
        if task.keep and keeps_records(task.step, self.job.shapes):
            file = self.world.store.stat(self._keep(attempt, records).url)
            return Stored([Piece(file, 0, file.size)])
        return self._write(assignment, records)

    def _partitioned(self, task, records):
        return [(self.world.random.randrange(task.partitions), each) for each in records]

    def _keep(self, attempt, pairs):
        url, data = f"{self.job.run.kept_url}/{self.job.run.id}.{attempt}", json.encode(pairs)
        self.world.store.put(url, data)
        return Bundle(url, len(data))

    def _fetch(self, url):
        try:
            return super()._fetch(url)
        except DecodeError:
            raise NotFound(url) from None  # as a block's seal would have it


class IncrementalJob(Job):
    worker_type = KeepingWorker

    def __init__(self, world, run, shapes, files, hidden):
        super().__init__(world, run, shapes, nodes=NODES, files=0)
        self.files = files
        self.behaviour = f"{run.spec.code}.{hidden}"
        self.mapped = set()  # the URLs of the files that any attempt has read
        self.abandoned = False

    def abandon(self):
        """As a laptop's run that is killed, and never resumed."""
        if not self.outcome:
            self.outcome = self.abandoned = True
            for each in (*self.coordinators, *self.pods.values()):
                each.alive = False

    def fault_at_store_call(self):
        fault = super().fault_at_store_call()
        if fault == "abandon":
            self.abandon()
            return "crash"
        return fault

    def written(self):
        store, prefix = self.world.store, f"{self.run.output_url}/part-"
        parts = sorted(url for url in store.files if url.startswith(prefix))
        return [record for url in parts for record in json.decode(store.read(url) or b"[]")]

    def check(self):
        """Its output, counters and bad records must be those of a full run."""
        store, run, outcome = self.world.store, self.run, self.outcome
        assert outcome, "the job never ended"
        assert outcome.succeeded, f"it failed: {outcome}"
        whole = (Piece(file, 0, file.size) for file in sorted(self.files, key=lambda f: f.url))
        found = [read_piece(store, self.behaviour, piece) for piece in whole]
        good, bad = ([record for each in found for record in each[side]] for side in (0, 1))
        copies = {"in": 1}  # of each record, in each step's output
        for step, shape in enumerate(self.shapes):
            copies[step] = sum(map(copies.get, shape.sources))
        records = self.written()
        assert sorted(records) == sorted(good * copies[step]), "records are lost, doubled or stale"
        assert records == good or any(each.shuffles for each in self.shapes), "the order differs"
        taken = len(good) * (sum(copies.values()) - 1)
        assert outcome.counters.get("mapInputRecords", 0) == taken, "counters"
        assert outcome.counters.get("badRecords", 0) == len(bad), "counters"
        assert outcome.user_counters.get("bytes", 0) == len(good) + len(bad), "users' counters"
        prefix = f"{run.private_url}/bad-records"
        saved = b"".join(store.read(url) for url in store.files if url.startswith(prefix))
        assert sorted(saved.decode().splitlines()) == sorted(bad), "the bad records differ"


class Pipeline:
    def __init__(self, seed):
        self.world = World(seed)
        self.store = self.world.store = MemoryStore()
        self.random = self.world.random
        self.hours, self.first_day, self.version = 0, 0, 0
        self.hidden = 0  # as the clock, or an answer from the network
        self.has_window = self.random.random() < 0.7
        self.kept_apart = self.random.random() < 0.7
        self.partitions, self.graph = self.random.choice([1, 3]), self.random.choice([*GRAPHS])
        self._names = itertools.count()

    # --- What happens between runs

    def write(self, url):
        self.store.put(url, bytes(self.random.choices(b"......!", k=self.random.randrange(1, 7))))

    def add_file(self, hour):
        day, hour = divmod(hour, HOURS_IN_A_DAY)
        self.write(f"{LOGS}/day={day:04}/hour={hour}/{next(self._names)}")

    def add_hour(self):
        self.add_file(self.hours)
        self.hours += 1

    def change_something(self):
        pick = self.random.choice
        files = [file.url for file in self.store.list(LOGS)]
        match pick(["hour", "hour", "day", "late", "rewrite", "delete", "window", "code"]):
            case "hour":
                self.add_hour()
            case "day":
                for _ in range(3 * HOURS_IN_A_DAY):
                    self.add_hour()
            case "late":
                self.add_file(self.random.randrange(self.hours))
            case "rewrite" if files:
                self.write(pick(files))
            case "delete" if files:
                self.store.delete(pick(files))
            case "window":
                self.first_day = max(0, self.first_day + pick([1, 1, -1]))
            case "code" if self.random.random() < 0.5:
                self.version = pick([0, 1, 2])
            case "code":
                self.hidden = pick([0, 1, 2])

    def damage(self, kept_url):
        if urls := [file.url for file in self.store.list(kept_url)]:
            url = self.random.choice([*urls, f"{kept_url}/catalogue"])
            data = self.store.files.get(url, (b"",))[0]
            self.store.put(url, self.random.choice([data[:-2], bytes(len(data))]))
            if self.random.random() < 0.3:
                self.store.delete(url)

    # --- Runs

    def new_job(self, output="out", *, read_only=False):
        pick, name = self.random.choice, f"run{next(self._names)}"
        first = f"{self.first_day:04}" if self.has_window else ""
        logs = Input(
            LOGS,
            split_size=pick([2, 3, "1Mi", "1Gi", "1Gi"]),
            partition_by=["day"],
            where={"day": Bounds(first)} if first else {},
            allow_empty=True,
        )
        spec = JobSpec(
            inputs={"in": logs},
            output=Output(f"s3://bucket/{output}", if_exists="Replace"),
            code=f"v{self.version}",
            incremental=Incremental(
                True, "s3://bucket/state" if self.kept_apart else None, read_only=read_only
            ),
            shuffle=Shuffle(mode=pick(["ObjectStore", "Sidecar"]), partitions=self.partitions),
            mapper=Pods(pick([1, 3]), Resources({"cpu": 3})),
            max_attempts=1,
            max_bad_records=10_000,
        )
        files = [file for file in self.store.list(LOGS) if file.url >= f"{LOGS}/day={first}"]
        job = self.job_of(Run(name, name, spec), files)
        job.expense = pick([0, 0, 0.5])
        return job

    def job_of(self, run, files):
        shapes = [StepShape("", *each) for each in GRAPHS[self.graph]]
        return IncrementalJob(self.world, run, shapes, files, self.hidden)

    def plan_fault(self, job):
        world, pick = self.world, self.random.choice
        if self.random.random() < 0.7:
            fault = pick(["crash", "crash", "abandon", "abandon", "freeze", "lost reply"])
            job.store_faults[self.random.randrange(1, 130)] = fault
        elif self.random.random() < 0.5:
            world.after(self.random.uniform(2, 12), self.damage, job.run.kept_url)
        else:
            world.after(self.random.uniform(2, 12), _strike, job, pick(["evict", "cut off"]))

    def run(self, *jobs):
        for number, job in enumerate(jobs):
            self.world.after(number and self.random.uniform(0, 10), job.start)
        try:
            self.world.run(TIME_LIMIT_SECONDS)
        finally:
            for coordinator in (each for job in jobs for each in job.coordinators):
                coordinator.dispose()
        self.world.time += 60  # An abandoned run's lease lapses.
        for job in jobs:
            if not job.abandoned:
                job.check()
        return jobs[0]

    def kept_files(self, job):
        return {file.url: file.etag for file in self.store.list(job.run.kept_url)}

    def catalogue(self, job):
        url = f"{job.run.kept_url}/catalogue"
        return decode_catalogue(self.store.read(url), url)


def simulate_pipeline(seed, runs=6, kind=Pipeline):
    """Raises AssertionError if a promise is broken. Returns the jobs that ran."""
    pipeline, jobs = kind(seed), []
    chance, count = pipeline.random.random, pipeline.random.randrange
    pipeline.add_hour()
    for _ in range(runs):
        for _ in range(count(4)):
            pipeline.change_something()
        together = [pipeline.new_job()]
        if pipeline.kept_apart and chance() < 0.3:
            # A rival has an output of its own, and may have other code and another window.
            pipeline.version, pipeline.first_day = pipeline.version + count(2), count(2)
            together.append(pipeline.new_job("rival", read_only=chance() < 0.3))
        if chance() < 0.2:
            pipeline.damage(together[0].run.kept_url)
        for job in together:
            for _ in range(count(3)):
                pipeline.plan_fault(job)
        pipeline.run(*together)
        jobs += together

    # Whatever has happened, one quiet run puts the kept data in order.
    quiet = pipeline.run(pipeline.new_job())
    names = {url.rpartition("/")[2] for url in pipeline.kept_files(quiet)}
    needed = {"claim", "catalogue", "parts", *pipeline.catalogue(quiet).names()}
    assert names <= needed, "garbage is left"
    assert not pipeline.run(pipeline.new_job()).mapped, "unchanged files were mapped"
    return jobs
