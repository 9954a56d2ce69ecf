from scheduling import Bench


def test_a_split_waits_for_its_node_and_then_for_its_rack():
    bench = Bench(["n1"] * 5, partitions=0)
    home, near, far = (bench.worker(node) for node in ("n1", "n2", "n3"))
    bench.wait(2)
    assert (home.doing, near.doing, far.doing) == (["map 0"], [], [])
    bench.wait(1)
    assert (near.doing, far.doing) == (["map 1"], [])
    bench.wait(3)
    assert far.doing == ["map 2"]
    sidecars = [each.sidecar for w in (home, near, far) for each in w.assignments.values()]
    assert sidecars == [None, "n1:7071", "n1:7071"]
    for worker in (home, near, far):
        worker.finish()
    assert [bench.counters[f"{tier}Maps"] for tier in ("dataLocal", "rackLocal", "offRack")] == [
        1
    ] * 3


def test_there_is_no_wait_for_a_rack_without_other_nodes():
    bench = Bench(["n3"] * 2)
    bench.worker("n3")
    far = bench.worker("n1")
    bench.wait(3)
    assert far.doing == ["map 1"]


def test_evenly_spread_data_is_read_locally():
    bench = Bench(["n1", "n2", "n3"] * 20, partitions=0)
    bench.finish_at_random([bench.worker(node) for node in ("n1", "n2", "n3")])
    assert bench.counters["dataLocalMaps"] >= 54


def test_a_missing_node_is_waited_for_by_name_and_then_fails_the_job():
    bench = Bench(["n1", "n2"], locality={"nodeTimeoutSeconds": 60})
    bench.worker("n1").finish(2)
    bench.wait(60)
    assert bench.poll().message == "waiting for a mapper on node n2"
    assert bench.wanted() == {("mapper", "n2"): 1}
    bench.wait(2)
    assert "node n2 could not be read for 60 s" in bench.stage.failure.message


def test_a_mapper_stays_while_others_read_from_its_node():
    bench = Bench(["n1"] * 2, partitions=0, speculation=False)
    home, helper = bench.worker("n1"), bench.worker("n2")
    bench.wait(3)
    home.finish()
    bench.wait(60)
    assert helper.doing == ["map 1"]
    assert not home.orders.dismissed


def test_fewer_replicas_than_nodes_take_turns_and_bundle_into_the_store():
    bench = Bench(["n1", "n2"], mapper={"replicas": 1}, shuffle={"mode": "Sidecar"})
    assert bench.wanted() == {("mapper", "n1"): 1}
    first = bench.worker("n1")
    first.finish(2)
    assert bench.wanted() == {("mapper", "n2"): 1}
    first.report()
    assert first.orders.dismissed
    assert bench.counters["maps"] == 1


def test_pods_are_wanted_by_the_slot_and_up_to_replicas():
    mapper = {"replicas": 3, "resources": {"requests": {"cpu": 4}}}
    assert Bench(5, mapper=mapper).wanted() == {("mapper", None): 2}
    assert Bench(500, mapper=mapper).wanted() == {("mapper", None): 3}


def test_a_tiny_job_asks_for_both_roles_at_once():
    assert Bench(1).wanted() == {("mapper", None): 1, ("reducer", None): 1}


def test_reducers_are_wanted_once_no_map_waits():
    bench = Bench(3, partitions=2)
    mapper = bench.worker("m", slots=2)
    assert ("reducer", None) not in bench.wanted()
    mapper.finish()
    assert bench.wanted()["reducer", None] == 2


def test_mappers_leave_after_the_last_map_unless_they_are_still_needed():
    def leaves(**options):
        bench = Bench(1, **options)
        mapper = bench.worker("m")
        mapper.finish(2)
        bench.wait(1)
        return mapper.orders.dismissed

    assert leaves()
    assert not leaves(shuffle={"mode": "Sidecar"})
    assert not leaves(last=False)


def test_lowering_replicas_lets_running_work_finish():
    bench = Bench(9)
    first, second = bench.worker("m1"), bench.worker("m2")
    assert bench.wanted(mappers=1) == {("mapper", None): 1}
    second.finish()
    assert second.doing == ["bundle 1"]
    second.finish()
    bench.wait(1)
    assert (first.orders.dismissed, second.orders.dismissed) == (False, True)


def test_mappers_reduce_only_while_reducers_have_no_room():
    bench = Bench(1, partitions=2, shuffle={"mode": "Sidecar"})
    mapper = bench.worker("m")
    mapper.finish(2)
    assert mapper.doing == []
    bench.poll(blocked=["reducer"])
    assert mapper.doing == ["reduce 0"]
    mapper.report(mapper.success())
    assert mapper.doing == ["reduce 1"]


def test_the_coordinator_stands_in_only_if_no_pod_fits_and_never_for_a_node():
    def stranded(maps, blocked):
        bench = Bench(maps)
        bench.poll(blocked=blocked)
        return bench.scheduler.stranded

    assert stranded(1, ["mapper", "reducer"])
    assert not stranded(1, ["mapper"])
    assert not stranded(["n1"], ["mapper", "reducer"])


def test_a_node_is_not_given_up_while_its_mapper_waits_for_a_quota():
    bench = Bench(["n1"], partitions=0, locality={"nodeTimeoutSeconds": 100})
    bench.scheduler.observe(bench.listing(queued=True), bench.now)
    bench.wait(300)
    bench.poll()
    bench.wait(59)
    assert bench.stage.failure is None
    bench.wait(3)
    assert bench.stage.failure.reason == "NodeUnavailable"


def test_a_node_is_not_given_up_while_the_runs_own_busy_pod_may_hold_its_room():
    bench = Bench(["n1", "n2"], partitions=0, locality={"nodeTimeoutSeconds": 100})
    mapper = bench.worker("m", node="n1")
    bench.wait(300)
    mapper.finish()
    bench.wait(59)
    assert (bench.stage.failure, mapper.orders.dismissed) == (None, True)
    bench.wait(3)
    assert bench.stage.failure.reason == "NodeUnavailable"
