"""A stage with a third group of tasks, which merge bundles in pairs before the reducers start."""

from dataclasses import dataclass, replace

import pytest

from podfold.protocol.products import Bundle
from podfold.protocol.reports import Success
from podfold.scheduler import GroupSpec, StageSpec
from scheduling import Bench

FULL = 1 << 30  # A map output of this size is a bundle by itself.


@dataclass
class MergeTask:
    bundles: list


def merge_in_pairs(inputs):
    bundles = [work.product for work in inputs]
    return [MergeTask(bundles[n : n + 2]) for n in range(0, len(bundles), 2)]


class MergingStageSpec(StageSpec):
    def groups(self):
        maps, reducers = super().groups()
        merges = GroupSpec("merge", merge_in_pairs, expected_tasks=1, needs=("map",))
        return [maps, merges, replace(reducers, needs=("merge",))]


def inputs_of(worker):
    worker.report()
    return [bundle.url for bundle in next(iter(worker.assignments.values())).task.bundles]


def merge(worker):
    worker.report()
    attempt, _ = worker.assignments.popitem()
    url = f"s3://b/{attempt}"
    worker.report(Success(attempt, Bundle(url, 1), {"merges": 1}))
    return url


def mapped():
    bench = Bench(4, partitions=2, spec_type=MergingStageSpec)
    mapper, reducer = bench.worker("m"), bench.worker("r", "reducer")
    mapper.finish(8, size=FULL)
    return bench, mapper, reducer


def counts(bench):
    return [bench.counters[name] for name in ("maps", "merges", "reduces")]


def test_each_group_waits_for_the_one_that_it_needs_and_reads_its_work():
    bench, mapper, reducer = mapped()
    first = merge(mapper)
    assert (mapper.doing, reducer.doing) == (["merge 1"], [])
    second = merge(mapper)
    assert inputs_of(reducer) == [first, second]
    reducer.finish(2)
    assert bench.stage.finished
    assert counts(bench) == [4, 2, 2]


def test_a_lost_merge_revokes_the_reducers_but_not_the_maps():
    bench, mapper, reducer = mapped()
    kept, lost = merge(mapper), merge(mapper)
    reducer.finish()
    reducer.fail("lost", lost=lost)
    assert (mapper.doing, reducer.doing, counts(bench)) == (["merge 1"], [], [4, 1, 0])
    again = merge(mapper)
    assert inputs_of(reducer) == [kept, again]


def test_a_lost_bundle_revokes_all_groups_that_descend_from_it():
    bench, mapper, reducer = mapped()
    bundle = inputs_of(mapper)[1]
    merge(mapper), merge(mapper)
    reducer.finish()
    reducer.fail("lost", lost=bundle)
    assert (mapper.doing, reducer.doing, counts(bench)) == (["map 1"], [], [3, 0, 0])
    mapper.finish(2)
    merge(mapper), merge(mapper)
    reducer.finish(2)
    assert bench.stage.finished
    assert counts(bench) == [4, 2, 2]


def test_a_successor_goes_on_in_the_middle_group():
    bench, mapper, _ = mapped()
    merge(mapper)
    bench.hand_over()
    assert (mapper.doing, counts(bench)) == (["merge 1"], [4, 1, 0])


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda stage: stage.groups["map"].accepted.pop(), "accepted map tasks differ"),
        (lambda stage: stage.unread.update(["n1"]), "unread tasks are miscounted"),
        (lambda stage: stage.queue.discard(stage.current.tasks[1]), "merge 1 must be either"),
        (lambda stage: stage.current.tasks[0].attempts.clear(), "merge 0 must be either"),
    ],
)
def test_validation_finds_state_that_is_out_of_step(spoil, complaint):
    bench, _, _ = mapped()
    spoil(bench.stage)
    with pytest.raises(AssertionError, match=complaint):
        bench.scheduler.validate()
