"""Without a setting, a small result is one file, and output follows its partitions."""

import json
from collections import Counter

import pytest

from in_process import run_in_process
from podfold.coordinator import sizing
from podfold.engine import core
from podfold.engine.partition import hash_partitioner, in_groups
from podfold.scheduler import reduce_ranges
from podfold.scheduler.reduce_ranges import GROUPS, ReduceRanges

pytestmark = pytest.mark.slow

MIB = 1 << 20
HEAD = "from podfold import agg\ndef job(logs):\n    pairs = logs.map(lambda r: [((r['url'], r['day']), 1)])\n"  # noqa: E501
JOBS = {
    "aggregate": "pairs.aggregate(agg.sum()).rows('url', 'day')",
    "reduce": "pairs.reduce(lambda key, ones: [(key, sum(ones))]).rows('url', 'day')",
    "sort": "pairs.aggregate(agg.sum()).sort().rows('url', 'day')",
}


@pytest.fixture(autouse=True)
def as_if_the_input_were_large(monkeypatch):
    monkeypatch.setattr(sizing, "MIB", 16)
    monkeypatch.setattr(sizing, "MAX_DEFAULT_PARTITIONS", 6)


def add_day(folder, day, urls=40):
    (folder / "in").mkdir(exist_ok=True)
    rows = [{"day": day, "url": f"/{n:05d}"} for n in range(urls)] * 2
    (folder / f"in/{day}").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [(f"day={day}", row["url"], 2) for row in rows[:urls]]


def run(folder, job="aggregate", by=("day",), **spec):
    """The number of files in each folder, and the rows in the order of the files."""
    outcome = run_in_process(
        folder,
        code=f"{HEAD}    return {JOBS[job]}",
        inputs={"logs": {"url": "in", "format": "jsonl", "splitSize": "1Mi"}},
        output={"url": "out", "format": "jsonl", "partitionBy": by, "ifExists": "Replace"},
        **spec,
    )
    assert outcome.succeeded, outcome.message
    files = sorted(folder.glob("out/**/part-*"))
    rows = [
        (file.parent.name if by else f"day={row['day']}", row["url"], row["value"])
        for file in files
        for row in map(json.loads, file.read_text().splitlines())
    ]
    return Counter(file.parent.name for file in files), rows


@pytest.mark.parametrize("incremental", [False, True])
@pytest.mark.parametrize("job", JOBS)
def test_a_small_result_is_one_file_in_key_order(tmp_path, job, incremental):
    expected = [row for day in range(3) for row in add_day(tmp_path, day)]
    files, rows = run(tmp_path, job, by=(), incremental={"enabled": incremental})
    assert files == {"out": 1}
    assert rows == sorted(expected, key=lambda row: (row[1], row[0]))


@pytest.mark.parametrize("job", ["aggregate", "reduce"])
def test_each_day_is_one_file_however_many_reducers_there_are(tmp_path, monkeypatch, job):
    monkeypatch.setattr(reduce_ranges, "LEAST_TASK_BYTES", 1)
    expected = []
    for days in (range(9), [9]):
        expected += [row for day in days for row in add_day(tmp_path, day)]
        files, rows = run(tmp_path, job, incremental={"enabled": True})
        assert set(files.values()) == {1}
        assert rows == expected
    assert len({file.name for file in tmp_path.glob("out/*/part-*")}) > 3


@pytest.mark.parametrize("incremental", [False, True])
def test_only_a_large_day_is_shared_among_reducers(tmp_path, monkeypatch, incremental):
    monkeypatch.setattr(reduce_ranges, "LEAST_TASK_BYTES", 1)
    monkeypatch.setattr(reduce_ranges, "LARGE_GROUP_BYTES", 10_000)
    expected = add_day(tmp_path, "large", urls=8000) + add_day(tmp_path, "small")
    files, rows = run(tmp_path, incremental={"enabled": incremental})
    assert files["day=large"] >= (4 if incremental else 6)
    assert files["day=small"] == 1
    assert sorted(rows) == expected


def test_a_chosen_number_of_partitions_stays(tmp_path):
    add_day(tmp_path, 1)
    assert run(tmp_path, shuffle={"partitions": 3})[0] == {"day=1": 3}


@pytest.mark.parametrize("planned", [2, 3, 16, 2000])
@pytest.mark.parametrize("sizes", [[0] * 16, [MIB] * 16, [1 << 40] + [MIB] * 15, [1 << 36] * 16])
def test_the_ranges_hold_each_partition_once(planned, sizes):
    ranges = ReduceRanges(planned, GROUPS)
    spans = ranges.divide(sizes, 4 * MIB)
    assert [n for span in spans for n in span] == list(range(ranges.partitions))
    assert len(spans) <= GROUPS + 2 * planned


def test_a_group_depends_only_on_the_named_parts_of_any_key():
    assign = in_groups(hash_partitioner(4), GROUPS, (1,)).assign
    others = [None, 2**70 + 1, "a\0b", (1, (2,)), b"", 1.5]
    for day in (*others, ()):
        keys = core.encode_keys([(other, day, other) for other in others])
        assert len({partition // 4 for partition in assign(keys)}) == 1
    assert max(assign(core.encode_keys([(), (1,), *others]))) < 4 * GROUPS
