"""One seed: a random job, random faults, and the checks that must hold whatever they were."""

from contextlib import ExitStack
from unittest.mock import patch

from msgspec import json, structs

from podfold.coordinator import merges
from podfold.coordinator.state.lease import LeaseRecord
from podfold.protocol.history import SuccessMarker
from podfold.protocol.pods import Stop
from podfold.protocol.run import Run
from podfold.protocol.shapes import StepShape
from podfold.scheduler import OUTAGE_SECONDS, bundling, groups
from podfold.spec import Input, JobSpec, Output, Pods, Shuffle
from podfold.spec.pods import Pool, Resources
from simulation.job import Job
from simulation.world import World

OUTPUT = "s3://bucket/out"
NODES = ["node-1", "node-2", "node-3"]
RACKS = {"node-1": "a", "node-2": "a", "node-3": "b"}
OLD_PARTS = [f"part-{index:05}" for index in range(3)]
TIME_LIMIT_SECONDS = 2000  # One straggling pod that has to do all the work can take 1,000.
MOST_LONG_ATTEMPTS = 100  # A long map may be recut into 7 shares, each of which may fail 12 times.


def simulate(seed):
    """Raises AssertionError if a promise is broken. Returns the job, for a look at how it went."""
    world = World(seed)
    with ExitStack() as stack:
        if world.random.random() < 0.25:
            for module, name, value in _limits_of_a_large_job(world.random.choice):
                stack.enter_context(patch.object(module, name, value))
        return _simulate(world)


def _limits_of_a_large_job(pick):
    """With these, a few bundles go through rounds of merges, and their list is stored."""
    return [
        (bundling, "BUNDLE_MAPS", pick([1, 2])),
        (merges, "MANY_READS", 0),
        (merges, "LEAST_BUNDLES", 2),
        (merges, "MOST_BUNDLES", pick([2, 3])),
        (merges, "TASK_SEGMENTS", pick([4, 100])),
        (groups, "MOST_BUNDLES_IN_A_TASK", pick([0, 2])),
    ]


def _simulate(world):
    chance = world.random.random
    replace = chance() < 0.5
    # Only a crash or the user's code may cost an attempt, so without those one is enough.
    blameless = chance() < 0.5
    job = _random_job(world, "first", replace, max_attempts=1 if blameless else 12)
    jobs = [job]
    job.start()
    job.poisoned = chance() < 0.05
    if chance() < 0.2:
        job.loading_seconds = world.random.choice([8, 26, 45])
    if chance() < 0.01:
        job.long_seconds, job.blips = OUTAGE_SECONDS + 30, 2
        world.after(world.random.uniform(0, 3 * OUTAGE_SECONDS), _strike, job, "outage")
    for _ in range(world.random.randrange(6)):
        _plan_fault(job, blameless)
    if chance() < 0.1:
        stop = Stop("Stopped", "stopped", keep_history=True)
        world.after(world.random.uniform(0, 12), setattr, job, "stop", stop)
    if chance() < 0.2:
        jobs.append(_random_job(world, "second", chance() < 0.7, max_attempts=1))
        world.after(world.random.uniform(0, 30), jobs[1].start)
        # The lease's fence matters only if its holder stands still while the rival runs.
        if chance() < 0.5:
            job.store_faults[world.random.randrange(1, 100)] = "freeze"
    if replace:
        for name in OLD_PARTS:
            world.store.put(f"{OUTPUT}/{name}", json.encode([name]))
        marker = SuccessMarker(1, "old", OLD_PARTS, {}, {})
        world.store.put(f"{OUTPUT}/_SUCCESS", json.encode(marker))

    records = {each.run.id: each.records() for each in jobs} | {"old": OLD_PARTS}
    committed = []

    # Merges take so little of a run's time that a fault at a random moment would seldom meet one.
    faults = ["corrupt"] * 4 + ["evict", "kill coordinator", "storm", "straggle"]
    at_merges = world.random.sample(faults, world.random.randrange(4))

    def check_change(url):
        if at_merges and ("/merge-" in url or "/list-" in url) and chance() < 0.5:
            world.after(world.random.uniform(0, 1.5), _strike, job, at_merges.pop())
        if url.rpartition("/")[0] == OUTPUT and (run_id := _whole_output(world.store, records)):
            committed.append(run_id)

    world.store.on_change = check_change
    try:
        world.run(TIME_LIMIT_SECONDS + MOST_LONG_ATTEMPTS * job.long_seconds)
        for each in jobs:
            _check_outcome(each, committed, rivalled=len(jobs) > 1)
        _check_remains(world.store, jobs, records, replace)
        if len(jobs) == 1 and job.outcome.succeeded:
            _check_order(job)
    finally:
        for each in jobs:
            for coordinator in each.coordinators:
                coordinator.dispose()
    return job


def _random_job(world, name, replace, max_attempts):
    pick = world.random.choice
    on_nodes = world.random.random() < 0.25
    resources = Resources({"cpu": pick([1, 2, 3])})
    with_gpu = Resources(limits={"example.com/gpu": 1})
    has_gpus = world.random.random() < 0.3
    sizes = [resources, with_gpu] if has_gpus else [resources]
    pools = [None, "a", "b"] if has_gpus else [None]
    expense = pick([0, 0, 0, 0.3, 0.8])
    url = "node:///logs" if on_nodes else f"s3://bucket/{name}"
    spec = JobSpec(
        inputs={"in": Input(url, split_size=pick([1, None]) if expense else 1)},
        output=Output(OUTPUT, if_exists="Replace" if replace else "Fail"),
        code="",
        shuffle=Shuffle(mode=pick(["ObjectStore", "Sidecar"]), partitions=pick([1, 2, 4])),
        mapper=Pods(pick([1, 2, 3, 3]), pick(sizes)),
        reducer=Pods(pick([1, 2]), pick(sizes)),
        pools={name: Pool(pick([1, 3]), pick(sizes), pick([None, 2])) for name in pools if name},
        max_attempts=max_attempts,
    )
    run = Run(name, name, spec, input_nodes={"in": NODES} if on_nodes else {}, racks=RACKS)
    shuffles = pick([[True], [True], [True], [False], [True, True], [True, False], [False] * 3])
    shapes = [StepShape("", [n - 1 if n else "in"], each) for n, each in enumerate(shuffles)]
    quota = pick([None, None, None, 2, 1, 1 if on_nodes else 0])
    if has_gpus:
        shapes = [
            structs.replace(each, **{"reduce_pool" if each.shuffles else "map_pool": pick(pools)})
            for each in shapes
        ]
        # Nobody can stand in for such pods, and a pool reads nodes' files through a mapper.
        quota = pick([None, 2, 2 if on_nodes else 1])
    job = Job(world, run, shapes, nodes=NODES, files=pick([1, 3, 6]), quota=quota)
    job.expense = expense
    job.gpus = pick([2, 3] if on_nodes else [1, 2])
    job.gpus_busy_until = world.time + pick([0, 0, 10, 60])
    return job


def _plan_fault(job, blameless):
    world, pick = job.world, job.world.random.choice
    if world.random.random() < 0.5:
        fault = pick(["crash", "crash", "freeze", "freeze", "lost reply", "slow"])
        job.store_faults[world.random.randrange(1, 100)] = fault
        return
    faults = ["evict", "evict", "cut off", "straggle", "corrupt", "outage", "storm", "scale down"]
    faults += ["kill coordinator", "end coordinator"] + ([] if blameless else ["crash", "raise"])
    world.after(job.loading_seconds + world.random.uniform(2, 12), _strike, job, pick(faults))


def _strike(job, fault):
    world, pick = job.world, job.world.random.choice
    worker = pick([*job.pods.values()] or [None])
    match fault:
        case "evict" if worker:
            job.remove_pod(worker, "disrupted")
        case "crash" if worker and pick([True, False]):
            job.remove_pod(worker, "memory")
            job.crashed.add("OutOfMemory")
        case "crash" if worker:
            worker.restart()
            job.crashed.add("WorkerCrashed")
        case "cut off" if worker:
            worker.frozen_until = world.time + pick([8, 23, 45])
        case "straggle" if worker:
            worker.slow = True
        case "corrupt":
            if worker and worker.bundles:
                worker.bundles.popitem()
            elif bundles := world.store.list(f"{job.run.scratch_url}/shuffle"):
                world.store.delete(pick(bundles).url)
        case "raise":
            job.flaky_maps = 2
        case "outage":
            world.outage_until = world.time + pick([3, 30])
        case "storm":
            world.stormy_until = world.time + 15
        case "scale down":
            job.replicas = dict.fromkeys(job.replicas, 1)
        case "kill coordinator":
            job.coordinator.kill()
        case "end coordinator":
            job.coordinator.terminated_at = world.time


def _whole_output(store, records):
    """The run whose _SUCCESS is there, after checking that the parts are exactly its records."""
    if not store.stat(f"{OUTPUT}/_SUCCESS"):
        return None
    marker = json.decode(store.read(f"{OUTPUT}/_SUCCESS"), type=SuccessMarker)
    parts = sorted(url for url in store.files if url.startswith(f"{OUTPUT}/part-"))
    assert parts == [f"{OUTPUT}/{name}" for name in marker.files], "_SUCCESS lists other parts"
    found = sorted(record for url in parts for record in json.decode(store.read(url)))
    assert found == records[marker.run], "records are lost, doubled or mixed"
    return marker.run


def _check_order(job):
    if not any(shape.shuffles for shape in job.shapes):
        store = job.world.store
        parts = sorted(url for url in store.files if url.startswith(f"{OUTPUT}/part-"))
        found = [record for url in parts for record in json.decode(store.read(url))]
        assert found == job.records(), "the input's order is lost"


def _check_outcome(job, committed, rivalled):
    outcome = job.outcome
    assert outcome, "the job never ended"
    if outcome.succeeded:
        assert committed.count(job.run.id) == 1, "success, but not exactly one commit"
        count = len(job.records())
        assert outcome.counters["mapInputRecords"] == count * len(job.shapes), "counters are off"
        shuffles = sum(shape.shuffles for shape in job.shapes)
        assert outcome.counters["reduceOutputRecords"] == count * shuffles, "counters are off"
        return
    causes = ["UserCode"] * job.poisoned + ["Stopped"] * bool(job.stop)
    if job.poisoned:
        causes += job.crashed  # A crash that struck may have taken the last attempt.
    # A job may be turned away, or lose a lease that it could not renew, but not a live one.
    first, *successors = job.coordinators
    lapsed = successors or first.frozen_until or job.world.outage_until
    if rivalled and (lapsed or not first.held_the_lease):
        causes.append("OutputInUse")
    if rivalled and (lapsed or not first.began_loading):
        causes.append("OutputExists")
    assert outcome.reason in causes, f"it failed without cause: {outcome}"
    assert rivalled or job.run.id not in committed, "failure, but the output was committed"


def _check_remains(store, jobs, records, had_output):
    if len(jobs) == 1 and not jobs[0].outcome.succeeded:
        assert _whole_output(store, records) == ("old" if had_output else None)
        assert had_output or not any("/part-" in url for url in store.files), "parts are left"
    # Two things can leave litter, as docs/operations.md says. One is a stop during an outage,
    # and then the outcome has to say so.
    world, outcome = jobs[0].world, jobs[0].outcome
    if jobs[0].stop and world.outage_until and "is left for the next run" in outcome.message:
        return
    # The other is a process that was given up for lost, and writes after the clean-up.
    own = [url for url in store.files if "/_podfold/" in url and url not in world.late_writes]
    litter = [url for url in own if "/history/" not in url and "/logs/" not in url]
    # A run that ends before it has probed the store releases its lease by a write.
    if (claim := f"{OUTPUT}/_podfold/claim") in litter:
        lease = json.decode(store.read(claim), type=LeaseRecord)
        if lease.released and not lease.deletable:
            litter.remove(claim)
    assert not litter, f"scratch is left: {litter}"
    assert store.staged.keys() <= world.late_writes, "uploads are left open"
