"""A file whose columns are inferred is begun before its last row, and ends as if it had waited."""

import random
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from in_process import run_in_process
from podfold.formats import open_writer, table_writer
from podfold.spec import Output

CODE = """
import datetime

def job(lines):
    return lines.map(lambda line: eval(line))
"""
USUAL = [{"id": n, "tags": ["a"], "at": {"day": date(2025, 1, n + 1)}} for n in range(6)]
LAST_ROWS = {
    "the same": USUAL[0],
    "fewer columns": {"id": 7},
    "nulls": {"id": None, "tags": [], "at": None},
    "a float": {"id": 0.5},
    "a new column": {"note": "late"},
    "a new field": {"at": {"hour": 3}},
    "another order": {"tags": ["b"], "id": 7},
}


@pytest.fixture(autouse=True)
def a_batch_a_row(monkeypatch):
    monkeypatch.setattr(table_writer, "_PENDING_BYTES", 1)


def written(folder, tasks, **output):
    (folder / "in").mkdir(parents=True)
    for number, rows in enumerate(tasks):
        (folder / "in" / f"{number}.txt").write_text(f"{rows!r}\n")
    inputs = {"lines": {"url": "in", "splitSize": f"{len(repr(tasks[0])) + 1}"}}
    outcome = run_in_process(folder, code=CODE, inputs=inputs, output={"url": "out", **output})
    assert outcome.succeeded, outcome.message
    return [path.read_bytes() for path in sorted((folder / "out").glob("part-*"))]


@pytest.mark.slow
@pytest.mark.parametrize("last", LAST_ROWS)
@pytest.mark.parametrize("others", [[], [USUAL]], ids=["alone", "beside another task"])
@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_the_files_are_those_of_a_writer_that_waits(tmp_path, monkeypatch, format, others, last):
    tasks = [[*USUAL, LAST_ROWS[last], *USUAL], *others]
    waited = written(tmp_path / "waited", tasks, format=format)
    monkeypatch.setattr(table_writer, "_STEADY_BYTES", 1)
    assert written(tmp_path / "early", tasks, format=format) == waited != []


def test_no_file_of_a_series_that_was_too_narrow_is_published(tmp_path, monkeypatch):
    monkeypatch.setattr(table_writer, "_STEADY_BYTES", 1)
    noise = random.Random(0).randbytes
    rows = [{"id": n, "noise": noise(200_000).hex()} for n in range(6)]
    parts = written(tmp_path, [[*rows, {"id": 0.5}]], format="parquet", maxFileSize="1Mi")
    ids = pa.concat_tables(pq.read_table(pa.BufferReader(part)) for part in parts)["id"]
    assert len(parts) > 1
    assert ids.to_pylist() == [0, 1, 2, 3, 4, 5, 0.5]


@pytest.mark.parametrize(
    ("rows", "may_run_again", "whole"),
    [
        ([{"a": 1}, {"a": 2}, {"a": 3}], True, True),
        ([{"a": 1}, {"a": 2}, {"a": 0.5}], True, False),
        ([{"a": 1}, {"a": 2}, {"a": 0.5}], False, True),
        ([{"a": None}, {"a": None}, {"a": 0.5}], True, True),
    ],
)
def test_only_steady_columns_that_widen_cost_an_attempt(monkeypatch, rows, may_run_again, whole):
    monkeypatch.setattr(table_writer, "_STEADY_BYTES", 1)
    writer = open_writer(pa.BufferOutputStream(), Output("out", format="parquet"))
    monkeypatch.setattr(writer.types, "may_run_again", may_run_again)
    writer.write_records(rows)
    assert writer.close().whole == whole
