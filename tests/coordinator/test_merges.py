"""Merges before the reducers, and the shuffle's requests in large jobs."""

import random

import pytest

from podfold.coordinator import merges
from podfold.protocol.products import Bundle
from podfold.scheduler import Mergeable
from simulation.scale import Workload, simulate_large_job
from simulation.scenario import simulate

MIB = 1 << 20


def choose(sizes, partitions, only=None):
    bundles = [Mergeable(Bundle(str(n), size, only), n, 1, {}) for n, size in enumerate(sizes)]
    return merges.choose_merges(0, partitions, bundles)


@pytest.mark.parametrize(
    ("sizes", "partitions"),
    [([MIB] * 7, 10_000), ([MIB] * 49, 200), ([256 * MIB] * 500, 2000)],
    ids=["few bundles", "few reads", "large segments"],
)
def test_nothing_is_merged_unless_segments_are_many_and_small(sizes, partitions):
    assert choose(sizes, partitions) == []


@pytest.mark.parametrize("seed", range(20))
def test_a_round_takes_each_partition_of_each_small_bundle_once_in_tasks_of_bounded_size(seed):
    chance = random.Random(seed)
    partitions, only = chance.choice([(300, None), (10_000, None), (2000, (700, 1400))])
    span = range(*only or (0, partitions))
    sizes = [chance.randrange(1, len(span) * (80 << 10)) for _ in range(chance.randrange(60, 300))]
    taken = {str(n): [] for n, size in enumerate(sizes) if size < len(span) * (64 << 10)}
    for task in choose(sizes, partitions, only):
        wanted = range(*task.only or (0, partitions))
        size = sum(bundle.segment_bytes(partitions) for bundle in task.bundles) * len(wanted)
        assert size < 1.02 * merges.TASK_BYTES
        for bundle in task.bundles:
            taken[bundle.url].append(wanted)
    for ranges in taken.values():
        assert [each.start for each in ranges] == [span.start, *(r.stop for r in ranges[:-1])]
        assert ranges[-1].stop == span.stop


def test_a_sorts_reads_for_each_byte_do_not_grow_with_its_partitions():
    sort = Workload(map_bytes=256 * MIB)
    for splits, partitions in ((100, 128), (800, 1024)):
        counts = simulate_large_job(splits, 4, partitions, sort)
        assert splits * 256 <= counts["reads"] < splits * 256 * 1.1  # one for each MiB
        assert not counts["merges"]


def test_a_combining_jobs_many_small_bundles_are_merged():
    counts = simulate_large_job(700, 20, 1000, Workload(60, MIB, MIB, hold_seconds=15))
    assert counts["bundles"] > 250
    assert counts["reads"] < 2 * counts["bundles"] * 1000 / 20


@pytest.mark.slow
def test_the_simulations_faults_strike_merges_too():
    """Its own checks then show that every record still counts once."""
    jobs = map(simulate, range(400))
    ended = (each for job in jobs for each in job.coordinator.scheduler.accepted.ended.values())
    assert any((each.attempt.kind, each.attempt.outcome) == ("merge", "lost") for each in ended)
