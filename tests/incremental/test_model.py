"""Incremental runs in the simulation, against a model of a full run."""

import itertools

import pytest

from podfold.coordinator.incremental import reuse
from podfold.protocol.pieces import Entry
from simulation.pipeline import LOGS, Pipeline, simulate_pipeline


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param(range(40), marks=pytest.mark.slow),
        pytest.param(range(40, 2000), marks=pytest.mark.soak),
    ],
    ids=["some", "many"],
)
def test_every_run_gives_a_full_runs_output_whatever_changes_or_fails(seeds):
    jobs = [job for seed in seeds for job in simulate_pipeline(seed)]
    outcomes = [job.outcome for job in jobs if not job.abandoned]
    assert len(outcomes) < len(jobs)
    assert sum("reusedMaps" in each.counters for each in outcomes) > len(outcomes) / 4
    for words in ("code changed", "another result", "is damaged", "another run was using"):
        assert any(words in each.message for each in outcomes)


def filled(hours, *, has_window=False, graph="a shuffle"):
    """A pipeline that has run once."""
    pipeline = Pipeline(1)
    pipeline.has_window, pipeline.kept_apart, pipeline.graph = has_window, True, graph
    for _ in range(hours):
        pipeline.add_hour()
    pipeline.run(pipeline.new_job())
    return pipeline


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["crash", "abandon"])
@pytest.mark.parametrize(
    "graph", ["a shuffle", pytest.param("a pool's step", marks=pytest.mark.soak)]
)
def test_a_kill_at_any_store_call_costs_at_most_the_new_files(fault, graph):
    for call in itertools.count(1):
        pipeline = filled(7, graph=graph)
        old = {file.url for file in pipeline.store.list(LOGS)}
        pipeline.add_hour()
        job = pipeline.new_job()
        job.store_faults[call] = fault
        pipeline.run(job)
        assert not old & (job.mapped | pipeline.run(pipeline.new_job()).mapped)
        if job.store_calls < call:
            break
    assert call > 50


@pytest.mark.parametrize("has_window", [False, True])
def test_a_change_costs_only_its_own_folder_or_day(has_window):
    pipeline = filled(70, has_window=has_window)

    def mapped_after(change, *args):
        change(*args)
        return pipeline.run(pipeline.new_job()).mapped

    assert len(mapped_after(pipeline.add_hour)) == 1
    assert len(mapped_after(pipeline.add_file, 4)) == 1
    url = pipeline.store.list(LOGS)[20].url
    folder = url.rsplit("/", 2 if has_window else 1)[0]
    assert all(each.startswith(folder) for each in mapped_after(pipeline.write, url))
    assert all(each.startswith(folder) for each in mapped_after(pipeline.store.delete, url))
    assert not mapped_after(setattr, pipeline, "first_day", 2)


def test_a_read_only_run_reuses_but_changes_nothing():
    pipeline = filled(9)
    pipeline.add_hour()
    pipeline.store.delete(pipeline.store.list(LOGS)[0].url)
    backfill = pipeline.new_job("backfill", read_only=True)
    before = pipeline.kept_files(backfill)
    assert len(pipeline.run(backfill).mapped) == 1
    assert pipeline.kept_files(backfill) == before


def test_changed_code_is_found_without_the_spot_check(monkeypatch):
    the_spot_check_is_left_out(monkeypatch.setattr)
    pipeline = filled(3)
    pipeline.version += 1
    assert len(pipeline.run(pipeline.new_job()).mapped) == 3


def a_rewritten_file_passes_for_the_old(patch):
    patch(Entry, "__eq__", lambda a, b: a.url == b.url)
    patch(Entry, "__hash__", lambda file: hash(file.url))


def the_spot_check_is_left_out(patch):
    patch(reuse, "spot_checks", lambda *_: [])


def the_lost_piece_of_a_large_file_is_forgotten(patch):
    choose = reuse.choose

    def forgetful(*args):
        chosen = choose(*args)
        return reuse.Reuse(chosen.trees, [[] for _ in chosen.pieces], chosen.files)

    patch(reuse, "choose", forgetful)


@pytest.mark.slow
@pytest.mark.parametrize(
    "plant",
    [
        a_rewritten_file_passes_for_the_old,
        the_spot_check_is_left_out,
        the_lost_piece_of_a_large_file_is_forgotten,
    ],
)
def test_a_planted_fault_is_found(plant, monkeypatch):
    plant(monkeypatch.setattr)
    with pytest.raises(AssertionError, match="records are lost, doubled or stale"):
        all(map(simulate_pipeline, range(100)))


@pytest.mark.slow
def test_a_late_file_out_of_its_place_is_found(monkeypatch):
    monkeypatch.setattr(reuse, "scattered", lambda *_: [])
    with pytest.raises(AssertionError, match="the order differs"):
        all(map(simulate_pipeline, range(100)))
