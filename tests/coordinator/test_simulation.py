import itertools

import pytest

from podfold.coordinator import commit
from podfold.coordinator.claim import Claim
from podfold.coordinator.journal import Journal
from podfold.scheduler import Ledger
from podfold.scheduler.fleet import Fleet
from podfold.scheduler.stage import Stage
from simulation.scale import simulate_large_job
from simulation.scenario import simulate


def test_every_record_counts_once_and_the_job_ends_whatever_fails():
    endings = {simulate(seed).outcome.reason for seed in range(400)}
    assert endings >= {"", "UserCode", "Stopped"}


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(3224, id="a rival commits just before the claim is taken"),
        pytest.param(19224, id="a retry shuns the only pod that is not surplus"),
    ],
)
def test_rare_seeds(seed):
    assert simulate(seed).outcome


def test_a_seed_repeats_exactly():
    def attempts():
        return [each.scheduler.ledger.ended for each in simulate(7).coordinators]

    assert attempts() == attempts()


def test_a_large_job_needs_few_more_decisions_than_it_has_tasks():
    assert 2040 < simulate_large_job(splits=2000, workers=20, partitions=40) < 2300


def reducers_survive_a_lost_bundle(patch):
    lose_bundles, winners = Stage.lose_bundles, Ledger.winners

    def lose_only_bundles(stage, bundles, cause, now):
        finished = len(winners(stage._ledger, stage.plan.name, "reduce"))
        stage._ledger.winners = lambda *_: []
        lose_bundles(stage, bundles, cause, now)
        del stage._ledger.winners
        if bundles:
            stage.unaccepted["reducer"] -= finished

    patch(Stage, "lose_bundles", lose_only_bundles)


def revoked_work_stays_in_the_counters(patch):
    patch(Ledger, "_revoke", lambda *_: None)


def silent_workers_are_never_given_up(patch):
    patch(Fleet, "expired", lambda *_: ())
    patch(Stage, "lose_worker", lambda *_: None)


def success_is_published_first(patch):
    carry_out = commit.carry_out

    def marker_first(decided, storage, keep_claim):
        if not decided.old:
            storage.retry(storage.store.publish, decided.marker)
        carry_out(decided, storage, keep_claim)

    patch(commit, "carry_out", marker_first)


def the_commit_is_not_journaled(patch):
    note = Journal.note
    patch(Journal, "note", lambda self, key, value: key == "commit" or note(self, key, value))


def a_live_claim_is_taken(patch):
    patch(Claim, "_may_take", lambda *_: True)


def the_claim_fences_nobody(patch):
    renew = Claim.renew

    def renew_regardless(claim):
        claim.look()
        renew(claim)

    patch(Claim, "renew", renew_regardless)


@pytest.mark.slow
@pytest.mark.parametrize(
    "plant",
    [
        reducers_survive_a_lost_bundle,
        revoked_work_stays_in_the_counters,
        silent_workers_are_never_given_up,
        success_is_published_first,
        the_commit_is_not_journaled,
        a_live_claim_is_taken,
        the_claim_fences_nobody,
    ],
)
def test_a_planted_fault_is_found(plant, monkeypatch):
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
