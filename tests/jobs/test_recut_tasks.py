"""A job gives the same records, counters and bad records however its tasks are recut."""

import gzip
import json
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from in_process import run_in_process
from podfold.attempt.pace import TaskPace
from podfold.formats import reading
from podfold.protocol.pieces import Share, Split
from podfold.protocol.tasks import MapTask, ReduceTask, SampleTask
from podfold.scheduler.accepted import Recut
from podfold.scheduler.stage import Stage

pytestmark = pytest.mark.slow

ROWS = [{"n": n, "word": f"w{n % 37}"} for n in range(200)]
SHARES = [Share(0, 1, 90), Share(1, 23, 90), Share(23, 24, 90), Share(24, 90, 90)]
CODE = """
import podfold
from podfold import agg

def checked(row):
    podfold.Counter("seen").add()
    if row["n"] % 50 == 7:
        raise ValueError("unlucky")
    yield row

def pair(row):
    yield row["word"], row["n"]

def listed(key, values):
    podfold.Counter("keys").add()
    yield key, list(values)

def job(rows):
    return {}
"""
JOBS = {
    "map": "rows.map(checked)",
    "batches": "rows.map_batches(lambda batch: batch)",
    "reduce": "rows.map(checked).map(pair).reduce(listed, order_by=lambda n: n)",
    "aggregate": "rows.map(pair).aggregate(agg.sum()).rows('word')",
    "sort": "rows.map(pair).sort(reverse=True).sort()",
    "join": "rows.map(pair).aggregate(agg.count()).join(rows.map(pair).aggregate(agg.sum()))",
    "stored batches": "(b := rows.map_batches(lambda b: b)).map(pair).union(b.map(pair)).sort()",
    "tables": "{'a': (good := rows.map(checked)), 'b': good.map(pair)}",
}


def write_input(folder, shape):
    folder.mkdir()
    if shape == "parquet":
        pq.write_table(pa.Table.from_pylist(ROWS), folder / "rows.parquet")
        return {"url": "in", "format": "parquet"}
    lines = [json.dumps(row) for row in ROWS]
    for at in (150, 23, 0):
        lines.insert(at, "{broken")
    if shape == "gzip":
        (folder / "rows.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    for n in range(0, len(lines) * (shape == "files"), 21):
        (folder / f"{n:03}").write_text("\n".join(lines[n : n + 21]))
    return {"url": "in", "format": "jsonl"}


def recut_every_task(monkeypatch):
    open_group = Stage._open

    def open_and_recut(stage, group):
        open_group(stage, group)
        for task in [] if group.is_recut else list(group.tasks.values()):
            work, name = task.work, stage.spec.name
            if isinstance(work, MapTask | SampleTask) and not task.done:
                splits = [Split(work.split.branch, work.split.pieces, each) for each in SHARES]
                stage.recut(Recut(name, task.kind, task.index, splits), 0)
            elif isinstance(work, ReduceTask):
                stage.recut(Recut(name, "reduce", task.index, shares=SHARES), 0)

    monkeypatch.setattr(Stage, "_open", open_and_recut)
    monkeypatch.setattr(reading, "BLOCK_BYTES", 300)


def result(folder, name, job, rows, **spec):
    output = {"url": name, "format": "jsonl", "ifExists": "Replace"}
    spec |= {"inputs": {"rows": rows}, "output": output, "maxBadRecords": 20}
    outcome = run_in_process(folder, code=CODE.format(JOBS[job]), **spec)
    assert outcome.succeeded, outcome.message
    exact = ("mapInputRecords", "badRecords", "reduceInputGroups", "reduceOutputRecords")
    parts = sorted((folder / name).rglob("part-*"))
    bad = (folder / name).glob("_podfold/bad-records")
    return outcome, {
        "records": [line for part in parts for line in part.read_text().splitlines()],
        "bad": sorted(line for each in bad for line in each.read_text().splitlines()),
        "counters": ([outcome.counters.get(each) for each in exact], outcome.user_counters),
    }


@pytest.mark.parametrize(
    ("job", "shape"),
    [(job, "files") for job in JOBS]
    + [(job, shape) for job in ("map", "batches") for shape in ("gzip", "parquet")],
)
def test_recut_tasks_give_what_whole_ones_do(job, shape, tmp_path, monkeypatch):
    rows = write_input(tmp_path / "in", shape)
    _, whole = result(tmp_path, "whole", job, rows)
    recut_every_task(monkeypatch)
    assert result(tmp_path, "recut", job, rows)[1] == whole
    assert whole["records"]
    assert list(tmp_path.glob("recut/**/part-00000-001.jsonl"))


def test_a_sorts_recut_sample_gives_partitions_of_the_same_sizes(tmp_path, monkeypatch):
    rows, three = write_input(tmp_path / "in", "gzip"), {"shuffle": {"partitions": 3}}
    _, whole = result(tmp_path, "whole", "sort", rows, **three)
    recut_every_task(monkeypatch)
    assert result(tmp_path, "recut", "sort", rows, **three)[1] == whole
    for prefix in ("part-00000*", "part-00001*", "part-00002*"):
        sizes = [
            sum(part.stat().st_size for part in (tmp_path / name).glob(prefix))
            for name in ("whole", "recut")
        ]
        assert 0 < sizes[0] == pytest.approx(sizes[1], rel=0.05)


def test_kept_shares_are_checked_and_reused_or_else_all_mapped_again(tmp_path, monkeypatch):
    rows, kept = write_input(tmp_path / "in", "gzip"), {"incremental": {"enabled": True}}
    with monkeypatch.context() as patch:
        recut_every_task(patch)
        _, first = result(tmp_path, "out", "reduce", rows, **kept)
    outcome, second = result(tmp_path, "out", "reduce", rows, **kept)
    assert outcome.counters["reusedMaps"] == len(SHARES)
    next(tmp_path.glob("out/_podfold/kept/*map-0-00002-*[0-9]")).unlink()
    outcome, third = result(tmp_path, "out", "reduce", rows, **kept)
    assert "reusedMaps" not in outcome.counters
    assert first == second == third


@pytest.mark.parametrize(
    ("chain", "spec", "counts"),
    [
        ("rows.map(pair).reduce(listed)", {}, [200, 37]),
        ("rows.map(pair).reduce(listed, partition_by=len)", {}, [200]),
        ("rows.map(pair).reduce(listed)", {"shuffle": {"partitions": 1}}, [200]),
        ("rows.map(pair).reduce(listed)", {"splitSize": "1Mi"}, [37]),
    ],
)
def test_a_task_counts_its_records_unless_the_job_has_fixed_it(
    chain, spec, counts, tmp_path, monkeypatch
):
    found, read = [], TaskPace.reading

    def counting(pace, chunks):
        for number, chunk in enumerate(read(pace, chunks)):
            if pace.work and not number:
                while (count := pace.work.count()) is None:
                    time.sleep(0.001)
                found.append(count)
            yield chunk

    monkeypatch.setattr(TaskPace, "reading", counting)
    rows = write_input(tmp_path / "in", "files") | {"splitSize": spec.get("splitSize")}
    settings = {"inputs": {"rows": rows}, "shuffle": spec.get("shuffle", {}), "maxBadRecords": 3}
    outcome = run_in_process(tmp_path, code=CODE.format(chain), output={"url": "out"}, **settings)
    assert outcome.succeeded
    assert found == counts
