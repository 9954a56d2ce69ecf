"""Output files that stay from run to run, in the simulation, against a model of a full run."""

import itertools

import pytest

from podfold.coordinator import planning
from podfold.coordinator.incremental import parts
from podfold.coordinator.output import tables
from podfold.coordinator.output.tables import Keepable
from podfold.coordinator.sink import FolderSink
from podfold.coordinator.state.retrying_store import RetryingStore
from simulation.daily import OUTPUT, DailyPipeline, parts_in
from simulation.pipeline import simulate_pipeline


def simulate(seed):
    return simulate_pipeline(seed, kind=DailyPipeline)


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param(range(10), marks=pytest.mark.slow),
        pytest.param(range(10, 100), marks=pytest.mark.soak),
    ],
    ids=["some", "many"],
)
def test_every_run_gives_a_full_runs_output_whatever_befalls_the_old_files(seeds):
    outcomes = [job.outcome for seed in seeds for job in simulate(seed) if not job.abandoned]
    assert sum("unchanged file" in each.message for each in outcomes) > len(outcomes) / 10


def new_job(pipeline):
    job = pipeline.new_job()
    job.expense = 0  # A task that is recut keeps no files.
    return job


def filled():
    """A pipeline that has written three days."""
    pipeline = DailyPipeline(1)
    pipeline.has_window, pipeline.kept_apart, pipeline.reducer = True, True, None
    pipeline.run(new_job(pipeline))
    return pipeline


def test_only_the_days_that_have_changed_are_reduced():
    pipeline = filled()

    def reduced_after(change, *args):
        change(*args)
        return pipeline.run(new_job(pipeline)).reduced

    assert reduced_after(pipeline.add_hour) == {"0002"}
    assert reduced_after(pipeline.add_file, 4) == {"0001"}
    assert reduced_after(pipeline.store.delete, parts_in(pipeline.store, OUTPUT)[0]) == {"0000"}
    assert not reduced_after(setattr, pipeline, "first_day", 1)
    assert reduced_after(setattr, pipeline, "schema", "b") == {"0001", "0002"}


def with_fault_at_each_store_call(fault):
    for call in itertools.count(1):
        pipeline = filled()
        pipeline.add_hour()
        job = new_job(pipeline)
        job.store_faults[call] = fault
        pipeline.run(job)
        yield job, pipeline
        if job.store_calls < call:
            break
    assert call > 50


@pytest.mark.soak
@pytest.mark.parametrize("fault", ["crash", "abandon", "tamper"])
def test_after_a_fault_at_any_store_call_files_are_right_and_soon_stay_again(fault):
    for job, pipeline in with_fault_at_each_store_call(fault):
        pipeline.run(new_job(pipeline))
        assert fault != "crash" or job.reduced == {"0002"}
        assert not pipeline.run(new_job(pipeline)).reduced


def the_recipe_lacks_the_leaves(patch):
    patch(parts, "compress", lambda *_: [])


def the_outputs_settings_do_not_count(patch):
    patch(parts.KeptParts, "_settings", lambda *_: "")


def the_jobs_own_reducer_is_trusted(patch):
    patch(planning, "keeps_parts", lambda *_: True)


def a_file_of_the_same_size_passes_for_the_old(patch):
    def changed(store, files):
        found = store.stat_all(file.url for file in files)
        return [
            file for file in files if file.url not in found or found[file.url].size != file.size
        ]

    patch(RetryingStore, "changed", changed)


def files_stay_after_an_abandoned_commit(patch):
    patch(FolderSink, "keepable", lambda *_: Keepable(lambda url: True))


@pytest.mark.slow
@pytest.mark.parametrize(
    "plant",
    [
        the_recipe_lacks_the_leaves,
        the_outputs_settings_do_not_count,
        the_jobs_own_reducer_is_trusted,
        a_file_of_the_same_size_passes_for_the_old,
        files_stay_after_an_abandoned_commit,
    ],
)
def test_a_planted_fault_is_found(plant, monkeypatch):
    plant(monkeypatch.setattr)
    with pytest.raises(AssertionError, match=r"stale|_SUCCESS is wrong"):
        all(map(simulate, range(100)))


@pytest.mark.slow
def test_a_commit_that_does_not_look_at_the_kept_files_is_found(monkeypatch):
    monkeypatch.setattr(tables, "confirm_kept", lambda *_: None)
    with pytest.raises(AssertionError, match=r"stale|_SUCCESS is wrong"):
        all(with_fault_at_each_store_call("tamper"))
