import msgspec
import pytest

from podfold.coordinator import sizing
from podfold.protocol.pieces import Entry, Piece, Split
from podfold.protocol.shapes import StepShape
from podfold.spec import Input, JobSpec, Output, Pods, Shuffle

MIB = 1 << 20
SPEC = JobSpec({"in": Input("/in")}, Output("/out"), code="")
SHUFFLE = StepShape("", ["in"], shuffles=True)


@pytest.mark.parametrize(
    ("mebibytes", "partitions"),
    [(0, 1), (15, 1), (16, 2), (256, 4), (2048, 16), (10_240, 40), (1 << 30, 2000)],
)
def test_default_partitions_follow_the_data(mebibytes, partitions):
    assert sizing.partitions(SPEC, SHUFFLE, mebibytes * MIB) == partitions


def test_the_programs_partitions_beat_the_manifests():
    spec = msgspec.structs.replace(SPEC, shuffle=Shuffle(partitions=7))
    assert sizing.partitions(spec, SHUFFLE, 0) == 7
    assert sizing.partitions(spec, StepShape("", ["in"], shuffles=True, partitions=3), 0) == 3


def test_splits_depend_on_the_workers_only_where_the_output_cannot_show_it():
    def sizes(shape):
        specs = (msgspec.structs.replace(SPEC, mapper=Pods(replicas)) for replicas in (2, 16))
        return [sizing.split_bytes(spec, shape, 256 * MIB) // MIB for spec in specs]

    assert sizes(SHUFFLE) == [64, 8]
    assert sizes(StepShape("", ["in"], shuffles=False)) == [32, 32]
    assert sizes(StepShape("", ["in"], shuffles=True, ranged=True)) == [32, 32]


@pytest.mark.parametrize("small_splits", [3, 1000])
def test_a_sample_is_drawn_in_proportion_to_size(small_splits):
    sizes = [100] * small_splits + [100 * small_splits]
    splits = [Split(0, [Piece(Entry("file", size, ""), 0, size)]) for size in sizes]
    counts = sizing.sample_counts(splits, 400)
    assert len(counts) <= sizing.SAMPLED_SPLITS
    assert sum(counts.values()) == pytest.approx(40_000, abs=32)
    assert counts[small_splits] == 20_000
