"""A scheduler with scripted workers, for tests that tell the story of one race."""

import random

from podfold.protocol import tasks
from podfold.protocol.pieces import Entry, Piece, Split
from podfold.protocol.pods import Poll
from podfold.protocol.products import Bundle, Held, Part
from podfold.protocol.reports import Failure, Report, Running, Success
from podfold.protocol.run import Run
from podfold.protocol.usage import Glimpse
from podfold.scheduler import Scheduler, StageSpec
from podfold.spec import parse_spec

RACKS = {"n1": "a", "n2": "a", "n3": "b"}


class Bench:
    def __init__(self, maps, partitions=1, *, last=True, spec_type=StageSpec, **spec):
        """`maps` is a number, or for input on the nodes' disks each map's node.

        For HDFS, each is a tuple of the nodes that hold the map's block.
        """
        places = [None] * maps if isinstance(maps, int) else maps
        homes = [None if isinstance(each, tuple) else each for each in places]
        base = {"inputs": {"in": {"url": "s3://b/in"}}, "output": {"url": "s3://b/out"}, "code": ""}
        self.spec = parse_spec(base | spec)
        nodes = {"in": sorted(set(homes) - {None})}
        self.run = Run("run", "job", self.spec, input_nodes=nodes, racks=RACKS)
        self.scheduler = Scheduler(self.run, "first")
        self.now = 0.0
        self.pods = {}
        pieces = [
            Piece(Entry("file", 1, "", home), 0, 1, () if home else place or ())
            for home, place in zip(homes, places, strict=True)
        ]
        work = [
            tasks.MapTask(0, index, Split(0, [piece]), partitions)
            for index, piece in enumerate(pieces)
        ]
        self.stage_spec = spec_type("step/0", 0, "map", work, partitions, [None], last)
        self.stage = self.scheduler.begin(self.stage_spec, self.now)

    @property
    def counters(self):
        return self.scheduler.accepted.counters

    def hand_over(self):
        """Replace the scheduler with one that knows only the journal."""
        records = self.scheduler.accepted.take_unwritten()
        self.scheduler = Scheduler(self.run, "next")
        for record in records:
            self.scheduler.accepted.replay(record)
        self.stage = self.scheduler.begin(self.stage_spec, self.now)

    def worker(self, pod, role="mapper", node=None, slots=1):
        self.pods[pod] = worker = ScriptedWorker(self, pod, role, node or pod, slots)
        worker.report()
        return worker

    def listing(self, *, without=(), ended=(), blocked=(), mappers=None, queued=False):
        """The poll of an operator that has just had an answer, and then listed the pods."""
        stamp = self.scheduler.status(1, self.now).stamp
        for worker in without:
            del self.pods[worker.pod]
        replicas = {
            "mapper": mappers or self.spec.mapper.replicas,
            "reducer": self.spec.reducer.replicas,
        }
        return Poll([*self.pods], replicas, [*ended], [*blocked], queued, after=stamp)

    def poll(self, **listing):
        self.scheduler.observe(self.listing(**listing), self.now)
        self.scheduler.validate()
        return self.scheduler.status(1, self.now)

    def wanted(self, **poll):
        return {(each.role, each.node): each.count for each in self.poll(**poll).wanted}

    def wait(self, seconds):
        for _ in range(seconds):
            self.now += 1
            self.scheduler.tick(self.now)
            self.scheduler.validate()
            for worker in self.pods.values():
                if not worker.silent:
                    worker.report()

    def finish_at_random(self, workers):
        """Until the stage ends, each second most of the workers finish a task."""
        chance = random.Random(0).random
        while not self.stage.finished:
            self.wait(1)
            for worker in workers:
                if worker.doing and chance() < 0.7:
                    worker.finish()


class ScriptedWorker:
    def __init__(self, bench, pod, role, node, slots):
        self.bench, self.pod, self.role, self.node, self.slots = bench, pod, role, node, slots
        self.incarnation = "first"
        self.sequence = 0
        self.assignments = {}
        self.silent = False
        self.stuck = False
        self.fraction = 0
        self.outlook = None
        self.glimpse = Glimpse()
        self.spare_bytes = 100 << 30

    def message(self, *results):
        self.sequence += 1
        progress = 0 if self.stuck else self.sequence
        running = [
            Running(each, self.fraction, progress, 0, self.outlook, self.glimpse)
            for each in self.assignments
        ]
        return Report(
            self.pod,
            self.incarnation,
            self.sequence,
            self.node,
            self.role,
            self.slots,
            f"{self.pod}:7071",
            running,
            [*results],
            self.spare_bytes,
        )

    def report(self, *results):
        scheduler = self.bench.scheduler
        scheduler.receive(self.message(*results), self.bench.now)
        scheduler.validate()
        self.orders = orders = scheduler.orders(self.pod)
        self.assignments = {
            attempt: each for attempt, each in self.assignments.items() if attempt in orders.keep
        } | {each.attempt: each for each in orders.start}
        if orders.start:
            self.report()

    @property
    def doing(self):
        """Its tasks after a fresh report, such as ["map 3", "bundle 0"]."""
        self.report()
        names = (attempt.split("-") for attempt in self.assignments)
        return [f"{kind} {int(index)}" for kind, _, index, *_ in names]

    def success(self, size=1):
        attempt = next(iter(self.assignments))
        match self.assignments.pop(attempt).task:
            case tasks.MapTask(partitions=partitions):
                product = Held(size) if partitions else Part()
                return Success(attempt, product, {"maps": 1})
            case tasks.BundleTask(to_store=to_store):
                sidecar = self.bench.spec.shuffle.mode == "Sidecar" and not to_store
                url = f"sidecar://{self.pod}/{attempt}" if sidecar else f"s3://b/{attempt}"
                return Success(attempt, Bundle(url, 1), {"bundles": 1})
        return Success(attempt, Part(), {"reduces": 1})

    def finish(self, count=1, size=1):
        for _ in range(count):
            self.report()
            self.report(self.success(size))

    def fail(self, kind="charged", message="boom", lost=""):
        self.report()
        attempt = next(iter(self.assignments))
        del self.assignments[attempt]
        self.report(Failure(attempt, kind, "UserCode", message, lost=lost))

    def restart(self):
        self.incarnation += "+"
        self.assignments = {}
        self.report()
