"""Jobs that return a dict of datasets."""

import json
import re

import duckdb
import pytest

from in_process import run_in_process
from jobs import podfold, run_job
from podfold.dataset import Dataset
from podfold.dataset.cutting import cut_into_steps
from podfold.dataset.fusion import fuse
from podfold.dataset.graph import Node
from podfold.errors import ManifestError
from podfold.spec import Input, JobSpec, Output
from podfold.spec.outputs import OutputTable
from podfold.steps.python import load_steps

ROWS = [{"day": f"0{n % 3}", "n": n} for n in range(30)]
FILES = {f"{k}.jsonl": "".join(f"{json.dumps(r)}\n" for r in ROWS[k::2]) for k in range(2)}
INPUTS = {"lines": {"url": "in", "format": "jsonl", "splitSize": 400}}


def lines_of(job, table):
    files = json.loads((job.output / table / "_SUCCESS").read_text())["files"]
    return sorted(line for f in files for line in (job.output / table / f).read_text().splitlines())


@pytest.mark.slow
def test_tables_share_one_reading_and_their_common_work_and_commit_together(tmp_path):
    code = """
        import podfold
        from podfold import agg

        def doubled(row):
            podfold.Counter("doubled").add()
            row["n"] *= 2
            yield row

        def spoil(row):
            yield row.pop("n")

        def job(lines):
            shared = lines.map(doubled)
            sums = shared.map(lambda row: [(row["day"], row["n"])]).aggregate(agg.sum())
            return {
                "numbers": shared.map(spoil),
                "table": shared,
                "sums": sums,
                "days": sums.map(lambda pair: [pair[0]]),
                "counts": lines.map(lambda row: [(row["n"] % 2, 1)]).aggregate(agg.sum()),
                "none": lines.filter(lambda row: False),
            }
    """
    tables = {"table": {"format": "parquet", "partitionBy": ["day"]}}
    job = run_job(tmp_path, code, FILES, inputs=INPUTS, output={"url": "out", "tables": tables})
    assert job.success["userCounters"] == {"doubled": 30}
    assert job.success["tables"] == ["counts", "days", "none", "numbers", "sums", "table"]
    assert lines_of(job, "numbers") == sorted(str(2 * n) for n in range(30))
    assert lines_of(job, "sums") == ["00\t270", "01\t290", "02\t310"]
    assert lines_of(job, "days") == ["00", "01", "02"]
    assert lines_of(job, "counts") == ["0\t15", "1\t15"]
    assert lines_of(job, "none") == []
    found = duckdb.sql(f"select day, n from '{job.output}/table/*/*.parquet' order by n").fetchall()
    assert found == [(row["day"], 2 * row["n"]) for row in ROWS]
    parts = {str(path.relative_to(job.output)) for path in job.output.rglob("part-*")}
    assert set(job.success["files"]) == parts
    assert podfold("report", job.output / "table", cwd=tmp_path).returncode == 0
    for shown in (podfold("status", job.output).stdout, (tmp_path / "report.html").read_text()):
        assert re.search(r"table \(30 rows, \d files in 3 partitions\)", shown)

    (history,) = (job.output / "_podfold/history").iterdir()
    steps = json.loads(history.read_text())["steps"]
    read = [
        s["counters"].get("mapInputRecords", 0) for s in steps if s["label"].startswith("lines")
    ]
    assert read == [5 * 30, 0, 0]  # The first step's tasks feed five mappers.
    assert "table (30 rows, 6 files in 3 partitions)" in podfold("status", job.output).stdout
    checked = podfold("check", tmp_path / "job.yaml")
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.slow
def test_a_table_that_cannot_be_written_is_named_and_no_table_is_committed(tmp_path):
    code = """
        def job(lines):
            mixed = lines.map(lambda row: [(1, row["n"] or "none")]).sort()
            return {"fine": lines, "mixed": mixed}
    """
    job = run_job(tmp_path, code, FILES, inputs=INPUTS, output={"url": "out", "format": "parquet"})
    assert "in the table mixed: the output cannot be written" in job.error
    assert "`output.tables.mixed.schema`" in job.error
    assert [path.name for path in job.output.iterdir()] == ["_podfold"]


@pytest.mark.slow
def test_a_bad_line_is_skipped_once_and_a_mapper_skips_only_for_its_own_table(tmp_path):
    code = """
        def job(lines):
            return {"all": lines, "most": lines.map(lambda r: [1 // r["n"]])}
    """
    job = run_job(tmp_path, code, FILES | {"2.jsonl": "{\n"}, inputs=INPUTS, maxBadRecords=2)
    assert job.counters["badRecords"] == 2
    assert [len(lines_of(job, table)) for table in ("all", "most")] == [30, 29]


@pytest.mark.parametrize("types", [{}, {"items": "list<int64>"}])
def test_a_mapper_that_changes_a_json_row_changes_it_for_no_other_table(tmp_path, types):
    (tmp_path / "in").write_text('{"n": 1, "items": [1, 2]}\n' * 3)
    code = """
def spoil(row):
    yield {"n": row.pop("n"), "last": row["items"].pop()}

def job(rows):
    return {"a": rows.map(spoil), "b": rows.map(spoil), "c": rows.map(spoil)}
"""
    inputs = {"rows": {"url": "in", "format": "jsonl", "types": types}}
    output = {"url": "out", "format": "jsonl"}
    outcome = run_in_process(tmp_path, code=code, inputs=inputs, output=output)
    assert outcome.succeeded, outcome.message
    parts = (tmp_path / "out").rglob("part-*")
    rows = [json.loads(line) for part in parts for line in part.read_text().splitlines()]
    assert rows == [{"n": 1, "last": 2}] * 9


def test_only_steps_that_can_share_a_reading_are_fused():
    def same(record):
        return record

    logs, other = Dataset(Node("logs")), Dataset(Node("other"))
    tables = {
        "a": logs.map(same).join(other),
        "b": logs.map_batches(same),
        "c": logs.map(same),
    }
    steps = fuse(cut_into_steps({name: each._node for name, each in tables.items()}))
    assert [(step.label, step.fused) for step in steps] == [
        ("logs -> map(same)", False),
        ("logs -> map(same) -> table c", True),
        ("step 1 + other -> join(inner) -> table a", False),
        ("logs -> map_batches(same) -> table b", False),
    ]


@pytest.mark.parametrize(
    ("returned", "problem"),
    [
        ("{}", "returned {}; return the dataset"),
        ("{'../up': lines}", "names a table '../up'; use up to 100 letters"),
        ("{'_hidden': lines}", "names a table '_hidden'"),
        ("{'day=1': lines}", "names a table 'day=1'"),
        ("{1: lines}", "names a table 1"),
        ("{'a': [1]}", "returned [1] as the table a"),
        ("{'a': lines, 'A': lines}", "differ only in case"),
        ("{'b': lines}", "`output.tables` has a, but job() returns the tables b"),
        ("lines", "`output.tables` has a, but job() returns a single dataset"),
    ],
)
def test_a_wrong_dict_of_tables_is_refused(returned, problem):
    output = Output("/out", tables={"a": OutputTable()})
    spec = JobSpec({"lines": Input("/in")}, output, code=f"def job(lines): return {returned}")
    with pytest.raises(ManifestError) as raised:
        load_steps(spec, {})
    assert problem in str(raised.value)
