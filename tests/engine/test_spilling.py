"""The sorter, bundles and the fetch together, with buffers so small that everything spills."""

import io
import random

import pytest

from podfold.engine import core
from podfold.engine.indexed_file import DiskFile, IndexedFile, IndexedWriter, Segment
from podfold.engine.map_output_buffer import MapOutputBuffer
from podfold.engine.merge import bulky_width
from podfold.engine.partition import Partitioner
from podfold.engine.workspace import Workspace
from podfold.errors import CorruptData
from podfold.protocol.products import Bundle
from podfold.protocol.tasks import ReduceTask
from podfold.sealing import Seal
from podfold.shuffle import ReadAhead, fetch_partition, write_bundle
from podfold.spec import Shuffle
from podfold.steps.python.reduce import FunctionCombiner

PARTITIONS = 3


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "spills").mkdir()
    return Workspace(tmp_path / "spills", 64 << 10, Shuffle(merge_factor=3))


def map_output(pairs, path, workspace, **options):
    sorter = MapOutputBuffer(
        Partitioner(PARTITIONS, lambda keys: core.hash_partitions(keys, PARTITIONS)),
        None,
        workspace,
        Seal(path.name),
    )
    records = iter(pairs)
    while len(batch := core.encode_pairs(records, workspace.block_bytes)):
        sorter.add(batch)
    sorter.finish(path, **options)
    return IndexedFile.on_disk(DiskFile(path), Seal(path.name), PARTITIONS, path.name)


def bundle_of(outputs, url, store, workspace, combiner=None):
    with store.create(url, "attempt") as sink:
        write_bundle(outputs, sink, Seal(url), combiner, workspace)
        return Bundle(url, sink.save(durable=False).size)


def decoded(batches):
    return [
        pair
        for batch in batches
        for pair in zip(core.decode_keys(batch.keys), core.decode_values(batch.values), strict=True)
    ]


@pytest.mark.parametrize("sizes", [[0], [20_000, 0, 7], [150] * 24], ids=["none", "large", "small"])
def test_every_pair_reaches_its_reducer_once_in_key_order(
    sizes, workspace, store, folder_url, tmp_path
):
    chance = random.Random(1)
    splits = [[(chance.randrange(5000), chance.random()) for _ in range(n)] for n in sizes]
    if sizes[0] > 1000:
        splits[2].append((-1, "a record larger than the buffer" * 10_000))
    outputs = [map_output(pairs, tmp_path / f"{n}", workspace) for n, pairs in enumerate(splits)]
    bundles = [
        bundle_of(outputs[start : start + 2], f"{folder_url}/{start}", store, workspace)
        for start in range(0, len(outputs), 2)
    ]
    received = []
    for index in range(PARTITIONS):
        task = ReduceTask(0, index, PARTITIONS, bundles)
        run, records = fetch_partition(task, store, None, workspace, ReadAhead())
        pairs = decoded(run)
        assert len(pairs) == records
        assert [key for key, _ in pairs] == sorted(key for key, _ in pairs)
        received += pairs
    assert sorted(received) == sorted(pair for pairs in splits for pair in pairs)
    del run
    assert [*workspace.folder.iterdir()] == []


@pytest.mark.parametrize(("merge_runs", "runs"), [(False, 2), (True, 1)])
def test_a_bundle_can_make_one_run_of_its_maps(merge_runs, runs, workspace, tmp_path):
    pairs = [(key, key) for key in range(100)]
    outputs = [map_output(pairs[n::2], tmp_path / f"{n}", workspace) for n in range(2)]
    with (tmp_path / "bundle").open("wb") as sink:
        write_bundle(outputs, sink, Seal("bundle"), None, workspace, merge_runs=merge_runs)
    bundle = IndexedFile.on_disk(DiskFile(tmp_path / "bundle"), Seal("bundle"), PARTITIONS)
    segments = bundle.segments(range(PARTITIONS))
    assert [len(each.sorted_runs()) for each in segments] == [runs] * PARTITIONS
    assert sorted(pair for each in segments for pair in decoded(each.batches())) == pairs


@pytest.mark.parametrize(
    ("count", "merge_runs", "runs"), [(2000, False, 2), (2000, True, 1), (8000, False, 1)]
)
def test_only_a_few_spills_stay_unmerged(count, merge_runs, runs, workspace, tmp_path):
    pairs = [(n * 7 % count, n) for n in range(count)]
    output = map_output(pairs, tmp_path / "out", workspace, merge_runs=merge_runs)
    found = [segment.sorted_runs() for segment in output.segments(range(PARTITIONS))]
    assert [len(each) for each in found] == [runs] * PARTITIONS
    with (tmp_path / "bundle").open("wb") as sink:
        write_bundle([output], sink, Seal("bundle"), None, workspace, merge_runs=True)
    bundle = IndexedFile.on_disk(DiskFile(tmp_path / "bundle"), Seal("bundle"), PARTITIONS)
    merged = [decoded(each.batches()) for each in bundle.segments(range(PARTITIONS))]
    assert all(run == sorted(run) for run in merged)
    assert sorted(pair for run in merged for pair in run) == sorted(pairs)


@pytest.mark.parametrize(("second", "runs"), [(1200, [1, 2]), (0, [1, 1])])
def test_a_bundle_stops_merging_while_combining_removes_nothing(second, runs, tmp_path):
    workspace = Workspace(tmp_path, 1 << 20)
    keys = [range(1200), range(second, second + 1200)]
    outputs = [
        map_output([(key, 1) for key in each], tmp_path / f"{n}", workspace)
        for n, each in enumerate(keys)
    ]
    combiner = FunctionCombiner(lambda key, values: [(key, sum(values))])
    with (tmp_path / "bundle").open("wb") as sink:
        write_bundle(outputs, sink, Seal("bundle"), combiner, workspace)
    bundle = IndexedFile.on_disk(DiskFile(tmp_path / "bundle"), Seal("bundle"), PARTITIONS)
    segments = bundle.segments(range(PARTITIONS))
    assert [len(each.sorted_runs()) for each in segments][:2] == runs
    assert sum(value for each in segments for _, value in decoded(each.batches())) == 2400


def test_a_buffer_that_has_reserved_its_room_takes_pairs_of_any_shape(tmp_path):
    pairs = [(n, b"x" * 1000) for n in range(3000)] + [
        ("k" * 1000 + str(n), n) for n in range(9000)
    ]
    output = map_output(pairs, tmp_path / "out", Workspace(tmp_path, 16 << 20))
    found = [
        pair for each in output.segments(range(PARTITIONS)) for pair in decoded(each.batches())
    ]
    assert (len(found), dict(found)) == (len(pairs), dict(pairs))


def test_no_merge_reads_more_runs_than_the_merge_factor(workspace, tmp_path, monkeypatch):
    widths = []

    def merged(sources, batch_bytes):
        widths.append(len(sources))
        return core.Merged(sources, batch_bytes)

    monkeypatch.setattr("podfold.engine.merge.Merged", merged)
    map_output(((n % 997, n) for n in range(20_000)), tmp_path / "out", workspace)
    assert workspace.counters["spills"] > 9
    assert max(widths) == 3


@pytest.mark.parametrize("maps", [1, 24], ids=["spills", "map outputs"])
@pytest.mark.parametrize("combiner", [None, FunctionCombiner(lambda key, values: [(key, *values)])])
def test_no_merge_holds_more_large_values_than_fit_in_the_buffer(
    maps, combiner, store, folder_url, tmp_path, monkeypatch
):
    held = []

    def merged(sources, batch_bytes):
        runs = [list(source) for source in sources]
        held.append(sum(max(batch.nbytes for batch in run) for run in runs))
        return core.Merged(runs, batch_bytes)

    monkeypatch.setattr("podfold.engine.merge.Merged", merged)
    workspace = Workspace(tmp_path, 256 << 10, Shuffle(spill_percent=20))
    pairs = [(key, b"x" * 60_000) for key in range(24)]
    outputs = [map_output(pairs[n::maps], tmp_path / f"{n}", workspace) for n in range(maps)]
    bundle = bundle_of(outputs, f"{folder_url}/bundle", store, workspace, combiner)
    tasks = [ReduceTask(0, index, PARTITIONS, [bundle]) for index in range(PARTITIONS)]
    runs = [
        decoded(fetch_partition(task, store, None, workspace, ReadAhead())[0]) for task in tasks
    ]
    assert all(run == sorted(run) for run in runs)
    assert sorted(pair for run in runs for pair in run) == pairs
    assert max(held) <= workspace.buffer_bytes // 2


@pytest.mark.parametrize(
    ("batch_bytes", "width"),
    [([], 0), ([50, 25, 25], 0), ([30] * 9, 3), ([1] * 200, 8), ([500] * 3, 2), ([500] * 2, 0)],
)
def test_bulky_runs_are_merged_as_many_at_a_time_as_fit(batch_bytes, width):
    assert bulky_width(batch_bytes, room_bytes=100, factor=8) == width


def test_a_lower_spill_percent_spills_sooner(tmp_path):
    def spills(percent):
        workspace = Workspace(tmp_path, 1 << 20, Shuffle(spill_percent=percent))
        map_output(((n, n) for n in range(100_000)), tmp_path / "out", workspace)
        return workspace.counters["spills"]

    assert 1.7 < spills(40) / spills(80) < 2.2


@pytest.mark.parametrize("codec", ["lz4", "zstd", "none"])
def test_every_flipped_bit_is_found_and_blamed_on_its_producer(codec):
    sink = io.BytesIO()
    writer = IndexedWriter(sink, Seal("file"), codec)
    for runs in ([[1, 2], [3]], [], [[4]]):
        for keys in runs:
            writer.write_run(core.encode_pairs(iter([(key, "value")]), 1) for key in keys)
        writer.end_partition()
    writer.finish()

    def read_all(data):
        file = IndexedFile(
            lambda start, end: data[start:end], Seal("file"), len(data), 3, "producer"
        )
        runs = [file.segment(partition).sorted_runs() for partition in range(3)]
        return [[[key for key, _ in decoded(run.batches())] for run in each] for each in runs]

    whole = sink.getvalue()
    assert read_all(whole) == [[[1, 2], [3]], [], [[4]]]
    for bit in range(8 * len(whole)):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(CorruptData) as caught:
            read_all(bytes(damaged))
        assert caught.value.origin == "producer"


def test_a_segment_that_is_cut_short_is_corrupt():
    with pytest.raises(CorruptData):
        next(Segment(lambda start, end: b"", Seal("file"), 0, 100).batches())


@pytest.mark.parametrize("url", ["{folder}/gone", "sidecar://127.0.0.1:9/bundles/gone"])
def test_a_bundle_that_cannot_be_had_is_lost(url, workspace, store, folder_url):
    bundle = Bundle(url.format(folder=folder_url), 1000)
    with pytest.raises(CorruptData) as caught:
        fetch_partition(ReduceTask(0, 0, 1, [bundle]), store, None, workspace, ReadAhead())
    assert caught.value.origin == bundle.url
