"""How many requests a reducer makes, and that it gets the same pairs however it makes them."""

import io

import pytest

from podfold.engine import core
from podfold.engine.indexed_file import IndexedWriter
from podfold.engine.workspace import Workspace
from podfold.errors import CorruptData
from podfold.protocol.products import Bundle
from podfold.protocol.tasks import ReduceTask
from podfold.sealing import Seal
from podfold.shuffle import ReadAhead, encode_bundles, fetch_partition
from simulation.world import MemoryStore

PARTITIONS = 40
LIST = "s3://b/list"


class Slot(MemoryStore):
    """Runs reducers one after another, on a store of its own."""

    def __init__(self, folder, buffer_bytes=64 << 20):
        super().__init__()
        self.workspace, self.read_ahead = Workspace(folder, buffer_bytes), ReadAhead()
        self.requests = []

    def open(self, *args, **options):
        self.requests.append(args)
        return super().open(*args, **options)

    def bundle(self, name, only=None):
        sink = io.BytesIO()
        writer = IndexedWriter(sink, Seal(f"s3://b/{name}"), "none")
        for partition in range(PARTITIONS):
            writer.write_run([core.encode_pairs(iter([(name, f"{partition:0200}")]), 1 << 20)])
            writer.end_partition()
        writer.finish()
        self.put(f"s3://b/{name}", sink.getvalue())
        return Bundle(f"s3://b/{name}", writer.size, only)

    def reduce(self, index, bundles, list_url=None):
        """The names of the bundles that gave it a pair."""
        task = ReduceTask(0, index, PARTITIONS, bundles, list_url)
        run = list(fetch_partition(task, self, None, self.workspace, self.read_ahead)[0])
        values = [value for batch in run for value in core.decode_values(batch.values)]
        assert set(map(int, values)) == {index}
        return "".join(key for batch in run for key in core.decode_keys(batch.keys))


@pytest.mark.parametrize(
    ("buffer_bytes", "indices", "requests"),
    [
        (64 << 20, range(PARTITIONS), 2 + 2),
        (128 << 10, range(PARTITIONS), 2 + 1 + 3),  # The segments take three windows of 4 KiB.
        (128 << 10, range(0, PARTITIONS, 10), 2 * 4),  # A window would not reach the next.
        (64 << 20, [5, 3, 3], 2 * 3),
    ],
)
def test_one_request_serves_a_slots_next_partitions(tmp_path, buffer_bytes, indices, requests):
    slot = Slot(tmp_path, buffer_bytes)
    bundles = [slot.bundle("a"), slot.bundle("b")]
    assert {slot.reduce(index, bundles) for index in indices} == {"ab"}
    assert len(slot.requests) == requests * len(bundles)


def test_a_bundle_that_was_made_again_is_not_served_from_memory(tmp_path):
    slot = Slot(tmp_path)
    first, again = [slot.bundle("a")], [slot.bundle("b")]
    assert [slot.reduce(0, first), slot.reduce(1, first), slot.reduce(2, again)] == [*"aab"]


def test_a_reducer_reads_the_listed_bundles_that_hold_its_partition(tmp_path):
    slot = Slot(tmp_path)
    slot.put(LIST, encode_bundles([slot.bundle("a", (0, 3)), slot.bundle("b")], Seal(LIST)))
    assert [slot.reduce(index, [], LIST) for index in (2, 3)] == ["ab", "b"]


def test_a_list_that_is_damaged_or_gone_is_blamed(tmp_path):
    slot = Slot(tmp_path)
    data = encode_bundles([slot.bundle("a")], Seal(LIST))
    for damaged in (None, b"", data[:-1], data[:20] + bytes([data[20] ^ 1]) + data[21:]):
        if damaged is not None:
            slot.put(LIST, damaged)
        with pytest.raises(CorruptData) as raised:
            slot.reduce(0, [], LIST)
        assert raised.value.origin == LIST
