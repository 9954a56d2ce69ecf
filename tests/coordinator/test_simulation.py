import itertools

import pytest
from msgspec import json

from podfold.coordinator.output import commit
from podfold.coordinator.planning import needed_after
from podfold.coordinator.state.journal import Journal
from podfold.coordinator.state.lease import Lease
from podfold.errors import StoreError
from podfold.protocol.pieces import Share
from podfold.protocol.run import Run
from podfold.protocol.shapes import StepShape
from podfold.scheduler import AcceptedWork, recutting
from podfold.scheduler.faults.recovery import Recovery
from podfold.scheduler.stage import Stage
from podfold.scheduler.workers import WorkerPool
from podfold.spec import Input, JobSpec, Output
from simulation.coordinator import _FaultyStore
from simulation.job import Job
from simulation.scale import simulate_large_job
from simulation.scenario import NODES, OUTPUT, simulate
from simulation.world import MemoryStore, World


@pytest.mark.slow
def test_every_record_counts_once_and_the_job_ends_whatever_fails():
    endings = {simulate(seed).outcome.reason for seed in range(400)}
    assert endings >= {"", "UserCode", "Stopped"}


def quiet_job(name="first", world=None, *, replace=False, shuffles=(True,)):
    world = world or World(0)
    output = Output(OUTPUT, if_exists="Replace" if replace else "Fail")
    spec = JobSpec({"in": Input(f"s3://bucket/{name}", split_size=1)}, output, code="")
    shapes = [StepShape("", [n - 1 if n else "in"], each) for n, each in enumerate(shuffles)]
    return Job(world, Run(name, name, spec), shapes, nodes=NODES, files=2)


def run_all(*jobs, seconds=900):
    for job in jobs:
        job.start()
    jobs[0].world.run(seconds)
    return [job.outcome for job in jobs]


def test_an_output_that_is_committed_just_before_the_lease_is_taken_is_refused_at_once(monkeypatch):
    job, take = quiet_job(), Lease.take

    def take_late(lease, found):
        job.world.store.put(f"{OUTPUT}/_SUCCESS", b"")
        take(lease, found)

    monkeypatch.setattr(Lease, "take", take_late)
    assert run_all(job)[0].reason == "OutputExists"
    assert not job.coordinator.began_loading


def test_a_job_that_is_slow_to_load_keeps_its_output():
    slow = quiet_job()
    slow.loading_seconds = 26
    rival = quiet_job("second", slow.world, replace=True)
    slow.world.after(22, rival.start)
    assert run_all(slow)[0].succeeded
    assert rival.outcome.reason == "OutputInUse"


def test_a_run_that_dies_after_its_commit_does_not_replace_a_later_runs_output():
    first = quiet_job(replace=True)
    world, second = first.world, quiet_job("second", first.world, replace=True)

    def die_and_stay_down(url):
        if url.endswith("/_SUCCESS"):
            world.store.on_change = first._replace_coordinator = lambda *_: None
            world.after(30, second.start)
            world.after(90, delattr, first, "_replace_coordinator")
            first.coordinator.kill()

    world.store.on_change = die_and_stay_down
    assert run_all(first)[0].succeeded
    assert second.outcome.succeeded
    assert json.decode(world.store.read(f"{OUTPUT}/_SUCCESS"))["run"] == "second"


def test_a_late_delete_that_spoils_the_markers_upload_is_survived(monkeypatch):
    job, publish, spoilt = quiet_job(), MemoryStore.publish, []

    def after_a_delete(store, upload, **options):
        if upload.url.endswith("_SUCCESS") and not spoilt:
            spoilt.append(upload)
            store.delete(upload.url, if_match="the old marker's")
        publish(store, upload, **options)

    monkeypatch.setattr(MemoryStore, "publish", after_a_delete)
    assert run_all(job)[0].succeeded
    assert spoilt
    assert job.world.store.stat(f"{OUTPUT}/_SUCCESS")
    assert not job.world.store.staged


def test_scratch_holds_no_more_than_a_steps_input_and_output():
    job, most = quiet_job(shuffles=[True] * 6), set()
    store = job.world.store

    def count_steps(_):
        most.add(len({url.split("/")[-2] for url in store.files if "/steps/" in url}))

    store.on_change = count_steps
    assert run_all(job)[0].succeeded
    assert max(most) == 2


def test_scratch_that_cannot_be_removed_between_steps_fails_nothing(monkeypatch):
    def refuse(*_, **__):
        raise StoreError("it is busy")

    job = quiet_job(shuffles=[True] * 3)
    monkeypatch.setattr(_FaultyStore, "delete_all", refuse)
    assert run_all(job)[0].succeeded


def test_a_step_is_kept_until_its_last_reader_is_done():
    shapes = [StepShape("", sources, True) for sources in (["in"], [0], [1, 1], [0, 2])]
    assert [needed_after(step, shapes) for step in range(4)] == [
        {0, 1, 2},
        {0, 1, 2},
        {0, 2},
        set(),
    ]


def test_a_history_that_cannot_be_written_is_reported_and_the_rest_is_cleaned(monkeypatch):
    job, put = quiet_job(), MemoryStore.put

    def refuse_history(store, url, *args, **options):
        if "/history/" in url:
            raise StoreError("access denied")
        return put(store, url, *args, **options)

    monkeypatch.setattr(MemoryStore, "put", refuse_history)
    (outcome,) = run_all(job)
    assert outcome.succeeded
    assert "so the run has no history: access denied" in outcome.message
    assert not job.world.store.list(f"{OUTPUT}/_podfold")


def test_the_log_tells_of_a_takeover_and_of_a_lost_bundle(caplog):
    job = quiet_job()
    store, lost = job.world.store, []

    def lose_the_first_bundle(url):
        if "/shuffle/" in url and not lost:
            lost.append(url.rpartition("/")[2])
            store.delete(url)

    store.on_change = lose_the_first_bundle
    job.world.after(1, lambda: job.coordinator.kill())
    with caplog.at_level("INFO", "podfold"):
        assert run_all(job)[0].succeeded
    assert "took over from the coordinator first-coordinator0" in caplog.text
    assert f"the work of {lost[0]} must be done again" in caplog.text


def test_a_seed_repeats_exactly():
    def attempts():
        return [each.scheduler.accepted.ended for each in simulate(7).coordinators]

    assert attempts() == attempts()


def test_a_large_job_needs_few_more_decisions_than_it_has_tasks():
    assert 2040 < simulate_large_job(splits=2000, workers=20, partitions=40)["decisions"] < 2300


def reducers_survive_a_lost_bundle(patch):
    revoke = Stage.revoke

    def revoke_only_bundles(stage, lost, cause, now):
        stage._winners_of = lambda _: []
        tasks = revoke(stage, lost, cause, now)
        del stage._winners_of
        return tasks

    patch(Stage, "revoke", revoke_only_bundles)


def revoked_work_stays_in_the_counters(patch):
    patch(AcceptedWork, "_revoke", lambda *_: None)


def silent_workers_are_never_given_up(patch):
    patch(WorkerPool, "expired", lambda *_: ())
    patch(Recovery, "lose_worker", lambda *_, **__: None)


def any_pod_stands_in_for_a_gpu(patch):
    patch(WorkerPool, "serves", lambda *_: True)


def shares_overlap(patch):
    patch(Share, "holds", lambda share, n: share.first <= n and (n <= share.stop or share.is_last))


def the_last_share_trusts_the_count(patch):
    patch(Share, "holds", lambda share, number: share.first <= number < share.stop)


def shares_are_joined_out_of_order(patch):
    joined = recutting.joined
    patch(recutting, "joined", lambda products: joined(products[::-1]))


def success_is_published_first(patch):
    carry_out = commit.carry_out

    def marker_first(context, decided):
        if not decided.old:
            marker = json.encode(decided.marker) + b"\n"
            context.store.retry(context.store.plain.put, f"{OUTPUT}/_SUCCESS", marker)
        carry_out(context, decided)

    patch(commit, "carry_out", marker_first)


def the_marker_is_staged_before_the_old_one_is_deleted(patch):
    carry_out = commit.carry_out

    def stage_first(context, decided):
        upload = context.store.upload(f"{OUTPUT}/_SUCCESS", json.encode(decided.marker) + b"\n")
        context.store.upload = lambda *_, **__: upload
        carry_out(context, decided)

    patch(commit, "carry_out", stage_first)


def no_timer_renews_the_lease(patch):
    patch(Lease, "_on_timer", lambda _: False)


def the_commit_is_not_journaled(patch):
    note = Journal.note
    patch(Journal, "note", lambda self, key, value: key == "commit" or note(self, key, value))


def a_live_lease_is_taken(patch):
    patch(Lease, "_may_take", lambda *_: True)


def the_lease_fences_nobody(patch):
    swap = Lease._swap

    def swap_regardless(lease):
        entry = lease._store.plain.stat(lease.url)
        lease._etag = entry and entry.etag
        swap(lease)

    patch(Lease, "_swap", swap_regardless)


@pytest.mark.slow
@pytest.mark.parametrize(
    "plant",
    [
        reducers_survive_a_lost_bundle,
        revoked_work_stays_in_the_counters,
        silent_workers_are_never_given_up,
        any_pod_stands_in_for_a_gpu,
        shares_overlap,
        the_last_share_trusts_the_count,
        shares_are_joined_out_of_order,
        success_is_published_first,
        the_marker_is_staged_before_the_old_one_is_deleted,
        no_timer_renews_the_lease,
        the_commit_is_not_journaled,
        a_live_lease_is_taken,
        the_lease_fences_nobody,
    ],
)
def test_a_planted_fault_is_found(plant, monkeypatch):
    # The checks on the output must find it, without help from the scheduler's own assertions.
    monkeypatch.setattr(Job, "validates", False)
    plant(monkeypatch.setattr)
    broken = next(itertools.filterfalse(passes, range(3000)), None)
    monkeypatch.undo()
    assert broken is not None
    assert passes(broken)


def passes(seed):
    try:
        simulate(seed)
    except AssertionError:
        return False
    return True
