import pytest

from podfold.protocol.pieces import Share
from podfold.protocol.products import Part
from podfold.protocol.reports import Outlook
from scheduling import Bench

FOUR_PODS = {"replicas": 4, "resources": {"requests": {"cpu": 2}}}


def slow_start(outlook, maps=1, partitions=0, mapper=FOUR_PODS):
    bench = Bench(maps, partitions, mapper=mapper, reducer=FOUR_PODS)
    worker = bench.worker("n1", slots=2)
    worker.outlook = outlook
    bench.wait(2)
    worker.outlook = None
    worker.report()
    return bench, worker


def shares(bench):
    return [task.work.split.share for task in bench.stage.current.tasks.values()]


def test_a_long_task_is_replaced_and_more_pods_are_asked_for():
    bench, worker = slow_start(Outlook(200, 4000))
    assert worker.doing == ["map 1", "map 2"]
    assert shares(bench) == [Share(n, n + 250, 4000) for n in range(0, 4000, 250)]
    assert bench.wanted() == {("mapper", None): 4}
    assert bench.poll().progress.maps == 16


def test_slow_tasks_that_began_together_are_replaced_together():
    bench = Bench(2, 0, mapper=FOUR_PODS)
    worker = bench.worker("n1", slots=2)
    worker.outlook = Outlook(200, 4000)
    worker.report()
    bench.scheduler.tick(1)
    assert [recut.index for recut in bench.scheduler.accepted.recuts["step/0"]] == [0, 1]


def test_a_task_without_an_outlook_asks_for_one_pod():
    bench, worker = slow_start(None)
    assert worker.doing == ["map 0"]
    assert bench.wanted() == {("mapper", None): 1}


@pytest.mark.parametrize(
    "case",
    [
        {"outlook": Outlook(9, 4000)},
        {"outlook": Outlook(200, 1)},
        {"outlook": Outlook(200, 4000, read_seconds=30)},
        {"outlook": Outlook(200, 4000, between_pieces=True)},
        {"outlook": Outlook(200, 4000), "maps": 3},
        {"outlook": Outlook(200, 4000), "mapper": {"replicas": 1}},
    ],
    ids=["short", "one record", "slow to read", "one whole file", "others wait", "one slot"],
)
def test_a_task_runs_on_where_more_would_not_help(case):
    bench, _ = slow_start(**case)
    assert not bench.scheduler.accepted.recuts["step/0"]


def test_a_result_that_comes_after_the_recut_does_not_count():
    bench = Bench(1, 0, mapper=FOUR_PODS)
    worker = bench.worker("n1")
    worker.outlook = Outlook(200, 4000)
    worker.report()
    late = worker.success()
    bench.scheduler.tick(1)
    worker.report(late)
    assert not bench.counters["maps"]


def test_a_successor_goes_on_with_the_new_tasks():
    bench, worker = slow_start(Outlook(200, 4000))
    worker.finish(5)
    before = shares(bench)
    bench.hand_over()
    assert shares(bench) == before
    worker.finish(11)
    assert bench.counters["maps"] == 16
    assert bench.stage.products() == [Part()]


def test_the_new_tasks_of_a_nodes_file_belong_to_that_node():
    bench, _ = slow_start(Outlook(200, 4000), maps=["n1"])
    assert bench.stage.unread == {"n1": 16}


def test_a_long_reducer_is_replaced_too():
    bench, mapper = slow_start(None, partitions=1)
    mapper.finish(2)
    bench.worker("r1", "reducer").outlook = Outlook(200, 4000)
    bench.wait(2)
    assert bench.wanted()["reducer", None] == 4
