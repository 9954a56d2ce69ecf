"""Incremental runs that leave output files as they are, against full runs."""

import json
import shutil
import sys
from types import SimpleNamespace

import deltalake
import pyarrow as pa
import pyarrow.dataset
import pytest

import iceberg_tables
from in_process import run_in_process
from jobs import write_files

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The pyarrow engine")]

EXACT = ("mapInputRecords", "reduceInputGroups", "reduceOutputRecords", "partitionFiles")
PRELUDE = """
import world
from podfold import agg

def by_page(row, **sides):
    yield (row["day"], row["url"]), row["ms"] * sum(sides.get("rates", [1]))

class Stamped(agg.Aggregator):
    def lift(self, value):
        return value
    def merge(self, a, b):
        return a + b
    def finish(self, state):
        return state + world.now

def job(logs, rates):
    rates = rates.map(lambda line: [int(line)])
    return """
SUM = "logs.map(by_page).aggregate(agg.sum()).rows('day', 'url')"
DAYS = ["a", "b", "c"]


class Report:
    def __init__(self, path, format, if_exists="Replace"):
        self.path, self.format, self.if_exists = path, format, if_exists
        self.catalog = iceberg_tables.catalog_in(path) if format == "iceberg" else None
        self.runs = 0
        self.before_task = lambda task: None
        write_files(path, {"rates": "1\n"})
        for day in DAYS:
            self.add(day, 0)

    def add(self, day, hour, ms=7):
        rows = "".join(json.dumps({"url": f"/{n}", "ms": ms}) + "\n" for n in range(2))
        write_files(self.path, {f"in/day={day}/{hour}": rows})

    def write(self, name, job=SUM, first="a", incremental=False, **output):
        logs = {"url": "in", "format": "jsonl", "partitionBy": ["day"]}
        settings = {"format": self.format, "partitionBy": ["day"], "ifExists": self.if_exists}
        outcome = run_in_process(
            self.path,
            self.before_task,
            code=PRELUDE + job,
            inputs={"logs": logs | {"where": {"day": {"from": first}}}, "rates": {"url": "rates"}},
            output={"url": f"iceberg://db/{name}" if self.catalog else name} | settings | output,
            incremental={"enabled": incremental, "url": "state"},
            storage=iceberg_tables.STORAGE if self.catalog else {},
        )
        assert outcome.succeeded, outcome.message
        return outcome

    def table(self, name):
        if self.catalog:
            rows = self.catalog.load_table(f"db.{name}").scan().to_arrow()
        elif self.format == "delta":
            rows = deltalake.DeltaTable(self.path / name).to_pyarrow_table()
        else:
            listed = json.loads((self.path / name / "_SUCCESS").read_text())["files"]
            assert sorted(self.path / name / each for each in listed) == self.files(name)
            rows = pyarrow.dataset.dataset(self.path / name, partitioning="hive").to_table()
        return rows.sort_by([("day", "ascending"), ("url", "ascending")])

    def files(self, name="out"):
        return sorted(self.path.glob(f"**/{name}/**/part-*"))

    def run(self, **settings):
        """The days that an incremental run writes. Its results must be those of a full run."""
        before = {(file, file.stat().st_ino, file.stat().st_mtime_ns) for file in self.files()}
        self.runs += 1
        self.outcome = self.write("out", incremental=True, **settings)
        full = self.write(name := f"full{self.runs}", **settings)
        assert self.table("out") == self.table(name)
        assert [self.outcome.counters[n] for n in EXACT] == [full.counters[n] for n in EXACT]
        after = {(file, file.stat().st_ino, file.stat().st_mtime_ns) for file in self.files()}
        return sorted(file.parent.name.removeprefix("day=") for file, *_ in after - before)


@pytest.fixture(autouse=True)
def world(monkeypatch):
    monkeypatch.setitem(sys.modules, "world", found := SimpleNamespace(now=0))
    return found


@pytest.mark.parametrize("if_exists", ["Replace", "ReplacePartitions"])
@pytest.mark.parametrize("format", ["parquet", "delta", "iceberg"])
def test_a_run_writes_only_the_days_whose_input_or_files_have_changed(tmp_path, format, if_exists):
    report = Report(tmp_path, format, if_exists)
    assert report.run() == DAYS
    report.add("c", 1)
    assert report.run() == ["c"]
    assert "wrote 1 file in 1 partition" in report.outcome.message
    assert "kept 2 unchanged files" in report.outcome.message
    assert report.run() == []
    report.files()[0].unlink()
    assert report.run() == ["a"]
    rewritten = next(file for file in report.files() if file.parent.name == "day=b")
    rewritten.write_bytes(bytes(rewritten.stat().st_size))
    assert report.run() == ["b"]
    report.write("out", SUM.replace("sum", "count"))
    assert report.run() == DAYS
    if if_exists == "Replace":
        assert report.run(first="b") == []


@pytest.mark.parametrize(
    "folder_url", [pytest.param("s3", marks=pytest.mark.s3), "azure", "gcs"], indirect=True
)
def test_files_stay_on_every_store(tmp_path, folder_url):
    report = Report(tmp_path, "parquet")
    report.write(folder_url, incremental=True)
    report.add("c", 1)
    assert "kept 2 unchanged files" in report.write(folder_url, incremental=True).message
    assert "kept 3 unchanged files" in report.write(folder_url, incremental=True).message


def test_replace_partitions_leaves_a_day_that_has_left_the_window(tmp_path):
    report = Report(tmp_path, "parquet", "ReplacePartitions")
    report.run()
    before = report.table("out")
    message = report.write("out", first="b", incremental=True).message
    assert "kept 1 other partition; kept 2 unchanged files" in message
    assert report.table("out") == before


@pytest.mark.parametrize("format", ["parquet", "delta"])
def test_other_code_settings_or_side_records_have_all_files_written(tmp_path, format):
    report = Report(tmp_path, format)
    report.run()
    assert report.run(job=SUM.replace("sum", "max")) == DAYS
    with_side = SUM.replace("by_page", "by_page, side={'rates': rates}")
    assert report.run(job=with_side) == DAYS
    assert report.run(job=with_side) == []
    write_files(tmp_path, {"rates": "2\n"})
    assert report.run(job=with_side) == DAYS
    assert report.run(job=with_side, compression="gzip") == DAYS


def test_the_files_have_a_full_runs_types_as_a_day_of_floats_comes_and_goes(tmp_path):
    report = Report(tmp_path, "parquet")
    report.run()
    report.add("d", 0, ms=0.5)
    assert report.run() == [*DAYS, "d"]
    assert report.run() == []
    shutil.rmtree(tmp_path / "in/day=d")
    assert report.run() == DAYS
    assert report.run(schema=[{"url": "string"}, {"value": "int32"}]) == DAYS


@pytest.mark.parametrize(
    "job",
    [
        SUM.replace("agg.sum()", "Stamped()"),
        SUM.replace("agg.sum()", "agg.row(value=Stamped())"),
        SUM.replace("aggregate(agg.sum())", "reduce(lambda key, _: [(key, world.now)])"),
        SUM + ".map(lambda row: [row | {'at': world.now}])",
        SUM + ".filter(lambda row: row['url'] != f'/{world.now}')",
    ],
)
def test_the_jobs_own_code_after_the_shuffle_runs_every_time(tmp_path, world, job):
    report = Report(tmp_path, "parquet")
    for world.now in (0, 1):
        assert report.run(job=job) == DAYS


def test_rows_that_someone_deleted_from_a_delta_table_come_back(tmp_path):
    report = Report(tmp_path, "delta")
    report.run()
    deltalake.DeltaTable(tmp_path / "out").delete("day = 'a' and url = '/0'")
    stray = pa.table({"day": ["b"], "url": ["/9"], "value": [1]})
    deltalake.write_deltalake(tmp_path / "out", stray, mode="append")
    assert report.run() == ["a"]


def test_a_delta_commit_is_refused_if_a_file_that_it_keeps_has_left_the_table(tmp_path):
    report = Report(tmp_path, "delta")
    report.run()
    report.add("c", 1)

    def delete(task):
        deltalake.DeltaTable(tmp_path / "out").delete("day = 'a'")

    report.before_task = delete
    with pytest.raises(AssertionError, match="another writer changed the table"):
        report.write("out", incremental=True)
    report.before_task = lambda task: None
    assert report.run() == ["a", "c"]


def test_each_of_several_tables_keeps_its_own_files(tmp_path):
    joined = "logs.map(by_page).join(logs.map(by_page)).rows('day', 'url')"
    job, report = f"{{'sums': {SUM}, 'pairs': {joined}}}", Report(tmp_path, "jsonl")
    report.write("out", job, incremental=True)
    report.add("c", 1)
    assert "kept 4 unchanged files" in report.write("out", job, incremental=True).message
    report.write("full", job)
    ours, full = ([f.read_text() for f in report.files(name)] for name in ("out", "full"))
    assert ours == full
    assert len(json.loads((tmp_path / "out/sums/_SUCCESS").read_text())["files"]) == 3


def test_an_iceberg_column_that_was_dropped_and_added_again_is_filled(tmp_path):
    report = Report(tmp_path, "iceberg")
    report.run()
    table = report.catalog.load_table("db.out")
    kind = table.schema().find_type("value")
    table.update_schema().delete_column("value").commit()
    table.update_schema().add_column("value", kind).commit()
    assert report.run() == DAYS


def test_an_iceberg_file_with_deleted_rows_does_not_stay(tmp_path):
    report = Report(tmp_path, "iceberg")
    report.run()
    table = report.catalog.load_table("db.out")
    iceberg_tables.delete_positions(table, {iceberg_tables.data_files(table)[0]: [0]})
    assert report.run() == ["a"]
