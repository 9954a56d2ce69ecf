"""Maps and mapper pods go to the nodes that hold the blocks, if they can."""

from fake_kubernetes import World
from podfold.protocol.pods import Status, Wanted
from podfold.protocol.run import Run
from scheduling import Bench


def test_a_block_goes_to_any_replica_at_once_then_to_their_rack_and_then_anywhere():
    bench = Bench([("n1", "n4")] * 5, partitions=0)
    workers = first, second, near, far = [bench.worker(n) for n in ("n1", "n4", "n2", "n3")]
    bench.wait(2)
    assert (first.doing, second.doing, near.doing, far.doing) == (["map 0"], ["map 1"], [], [])
    bench.wait(1)
    assert (near.doing, far.doing) == (["map 2"], [])
    bench.wait(3)
    assert far.doing == ["map 3"]
    for worker in workers:
        worker.finish()
    tiers = "dataLocal", "rackLocal", "offRack"
    assert [bench.counters[f"{tier}Maps"] for tier in tiers] == [2, 1, 1]


def test_evenly_spread_blocks_are_read_locally():
    bench = Bench([("n1", "n3"), ("n2", "n3"), ("n1", "n2")] * 20, partitions=0)
    bench.finish_at_random([bench.worker(node) for node in ("n1", "n2", "n3")])
    assert bench.counters["dataLocalMaps"] >= 57


def test_no_node_is_waited_for_and_a_lost_ones_blocks_are_read_elsewhere():
    bench = Bench([("n1",), ("n2",), ("n2",)], partitions=0, locality={"nodeTimeoutSeconds": 1})
    (wanted,) = bench.poll().wanted
    assert (wanted.node, wanted.near) == (None, ["n2", "n1"])
    lost, other = bench.worker("n1"), bench.worker("n3")
    bench.poll(without=[lost])
    bench.wait(6)
    other.finish(3)
    assert bench.stage.finished
    assert bench.counters["offRackMaps"] == 3


def test_new_mappers_are_spread_over_the_nodes_with_blocks_and_none_is_pinned():
    world = World(inputs={"logs": {"url": "hdfs://nn/logs"}}, mapper={"replicas": 3})
    world.start(Status("Mapping", wanted=[Wanted("mapper", 3, near=["node-3", "../x", "node-1"])]))
    firsts = []
    for pod in world.of_role("mapper"):
        (terms,) = pod["spec"]["affinity"]["nodeAffinity"].values()
        best = max(terms, key=lambda term: term["weight"])
        firsts += best["preference"]["matchFields"][0]["values"]
    assert firsts == ["node-3", "node-1", "node-3"]
    packed = pod["spec"]["containers"][0]["env"]
    (run,) = (Run.unpack(each["value"]) for each in packed if each["name"] == "PODFOLD_RUN")
    assert sorted(run.node_addresses) == ["node-1", "node-2", "node-3"]
