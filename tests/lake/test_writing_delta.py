"""A run adds one commit to a Delta table. The deltalake library checks what it has written."""

import datetime as dt
import json
from decimal import Decimal
from unittest import mock

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from delta_tables import column, commit, data_file, metadata, protocol, query, with_vector
from in_process import run_in_process
from podfold.coordinator.lake.sink import LakeSink
from podfold.store.files import FileStore

pytestmark = pytest.mark.slow

COPY = "def job(rows):\n    return rows.map_batches(lambda batch: batch)"
DAYS = {"n": [1, 2, 3], "day": ["a", "b", "c"]}


@pytest.fixture
def table(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def write(tmp_path):
    def write(rows, meanwhile=lambda: None, code=COPY, more=None, **output):
        pq.write_table(pa.table(rows), tmp_path / "in.parquet")
        return run_in_process(
            tmp_path,
            lambda task: meanwhile() and False,
            code=code,
            inputs={"rows": {"url": "in.parquet", "format": "parquet"}},
            output={"url": "out", "format": "delta"} | output,
            **more or {},
        )

    return write


def numbers(table, where="true"):
    return sorted(row["n"] for row in query(table, f"select n from t where {where}"))


def version(table):
    return deltalake.DeltaTable(table).version()


def our_files(table):
    return list(table.rglob("part-*-run-*.parquet"))


def append(table, **rows):
    return lambda: deltalake.write_deltalake(table, pa.table(rows), mode="append")


def test_each_mode_is_one_commit(write, table):
    assert write(DAYS, partitionBy=["day"]).succeeded
    assert (version(table), numbers(table)) == (0, [1, 2, 3])
    assert write(DAYS).reason == "OutputExists"
    assert write({"n": [4], "day": ["a"]}, ifExists="Append").succeeded
    assert (version(table), numbers(table, "day = 'a'")) == (1, [1, 4])
    assert write({"n": [5], "day": ["a"]}, ifExists="ReplacePartitions").succeeded
    assert (version(table), numbers(table)) == (2, [2, 3, 5])

    rows, where = {"n": [6, 7], "day": ["b", "a"]}, {"day": {"from": "b"}}
    outcome = write(rows, ifExists="ReplacePartitions", where=where)
    assert (version(table), numbers(table)) == (3, [5, 6])
    assert outcome.counters["rowsOutsideWhere"] == 1
    assert write({"n": [8], "day": [None]}, ifExists="Replace").succeeded
    assert (version(table), query(table)) == (4, [{"n": 8, "day": None}])
    assert not (table / "_podfold" / "intents").exists()


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("string", "a b/50%+é:=#?"),
        ("int32", -5),
        ("bool", True),
        ("float64", 1.5),
        ("float64", float("inf")),
        ("decimal(9, 8)", Decimal("0.00000010")),
        ("decimal(5, 2)", Decimal("1.50")),
        ("date", dt.date(2026, 3, 1)),
        ("timestamp", dt.datetime(2026, 3, 1, 5, 0, 0, 120000)),
        ("timestamp[us, UTC]", dt.datetime(2026, 3, 1, 5, tzinfo=dt.UTC)),
    ],
)
@pytest.mark.parametrize("is_declared", [True, False])
def test_a_partition_keeps_its_type_and_value(write, table, kind, value, is_declared):
    schema = [{"p": kind}, {"n": "int64"}] if is_declared else None
    assert write({"p": [value, None], "n": [1, 2]}, schema=schema, partitionBy=["p"]).succeeded
    outcome = write({"p": [value], "n": [3]}, ifExists="ReplacePartitions")
    assert outcome.succeeded, outcome.message
    assert query(table, "select p, n from t where n > 2 or n < 2") == [{"p": value, "n": 3}]
    assert query(table, "select n from t where p is null") == [{"n": 2}]


def test_statistics_never_hide_a_row(write, table):
    at = dt.datetime(2026, 3, 1, 0, 0, 0, 1500, dt.UTC)
    rows = {
        "n": [1, 2],
        "x": [1.0, float("nan")],
        "text": ["a", "z" * 40],
        "huge": ["a", "z" * 5000],
        "at": [at, None],
        "price": [Decimal("0.10"), Decimal("1234567890123456789.01")],
        "day": [dt.date(2026, 3, 1)] * 2,
        "nested": [[{"a": 1}], None],
    }
    assert write(rows).succeeded
    lines = (table / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    assert json.loads(json.loads(lines[-1])["add"]["stats"]) == {
        "numRecords": 2,
        "minValues": {"n": 1, "text": "a", "at": "2026-03-01T00:00:00.001Z", "day": "2026-03-01"},
        "maxValues": {
            "n": 2,
            "text": "z" * 32 + "\U0010ffff",
            "at": "2026-03-01T00:00:00.002Z",
            "day": "2026-03-01",
        },
        "nullCount": {"n": 0, "x": 0, "text": 0, "huge": 0, "at": 1, "price": 0, "day": 0},
    }
    for where in (f"text = '{'z' * 40}'", "huge > 'y'", "price > 5", "at is null"):
        assert numbers(table, where) == [2], where
    assert numbers(table, "at = '2026-03-01T00:00:00.0015Z'") == [1]


def test_replacing_removes_a_file_with_a_deletion_vector(write, table):
    file = with_vector(table, data_file(table, "a.parquet", {"n": [1, 2]}), [0])
    commit(table, protocol("deletionVectors"), metadata(column("n", "long")), {"add": file})
    assert write({"n": [3]}, ifExists="Replace").succeeded
    assert numbers(table) == [3]


N = column("n", "long")


@pytest.mark.parametrize(
    ("actions", "output", "message"),
    [
        ([metadata(N, settings={"delta.constraints.big": "n > 5"})], {}, "constraints"),
        ([metadata(column("n", "long", **{"delta.invariants": "{}"}))], {}, "constraints"),
        ([metadata(column("n", "long", **{"delta.generationExpression": "1"}))], {}, "generated"),
        ([metadata(N, settings={"delta.appendOnly": "true"})], {}, "appendOnly"),
        ([metadata(N, settings={"delta.columnMapping.mode": "name"})], {}, "column mapping"),
        (
            [{"protocol": protocol()["protocol"] | {"writerFeatures": ["rowTracking"]}}],
            {},
            "rowTracking",
        ),
        ([], {"schema": {"n": "int32"}}, "has 'n' as int64, where the job has int32"),
        ([], {"schema": {"n": "int64", "m": "int64"}}, "has no column 'm'"),
        ([], {"partitionBy": ["n"]}, "is partitioned by nothing"),
        ([], {"ifExists": "ReplacePartitions"}, "needs partitions"),
        ([], {"schema": {"n": "uint64"}}, "cannot hold"),
    ],
)
def test_what_cannot_be_written_is_refused_before_any_work(write, table, actions, output, message):
    commit(table, protocol("columnMapping"), metadata(N))
    commit(table, {"commitInfo": {}}, *actions)
    outcome = write(
        {"n": [1]}, lambda: pytest.fail("a task ran"), **{"ifExists": "Replace"} | output
    )
    assert not outcome.succeeded
    assert message in outcome.message


def test_a_folder_of_plain_files_does_not_become_a_table(write, table):
    assert write(DAYS, format="parquet").succeeded
    assert "is no delta table" in write(DAYS, ifExists="Replace").message


@pytest.mark.parametrize(
    ("rows", "message"),
    [({"n": [2, None]}, "no null in 'n'"), ({"n": [2], "m": [1]}, "'m'"), ({"n": ["x"]}, "int64")],
)
def test_rows_that_do_not_fit_leave_the_table_as_it_was(write, table, rows, message):
    schema = pa.schema([pa.field("n", pa.int64(), nullable=False)])
    deltalake.write_deltalake(table, pa.table({"n": [1]}, schema))
    outcome = write(rows, ifExists="Append")
    assert message in outcome.message
    assert (outcome.succeeded, version(table), our_files(table)) == (False, 0, [])


@pytest.mark.parametrize(
    ("mode", "day", "expected"),
    [
        ("Append", "a", [1, 2, 3, 8, 9]),
        ("ReplacePartitions", "b", [2, 3, 8, 9]),
        ("ReplacePartitions", "a", [1, 2, 3, 9]),
        ("Replace", "b", [1, 2, 3, 9]),
    ],
)
def test_another_writers_commit_is_never_lost(write, table, mode, day, expected):
    deltalake.write_deltalake(table, pa.table(DAYS), partition_by="day")
    outcome = write({"n": [8], "day": ["a"]}, append(table, n=[9], day=[day]), ifExists=mode)
    assert numbers(table) == expected
    assert outcome.succeeded == (8 in expected) == bool(our_files(table))
    assert outcome.succeeded or "another writer changed the table" in outcome.message


def test_an_append_that_loses_the_race_for_the_log_takes_the_next_place(write, table):
    append(table, n=[1])()
    rivals, put = [append(table, n=[2])], FileStore.put

    def racing(self, url, *args, **kwargs):
        if "_delta_log" in url and rivals:
            rivals.pop()()
        return put(self, url, *args, **kwargs)

    with mock.patch.object(FileStore, "put", racing):
        assert write({"n": [3]}, ifExists="Append").succeeded
    assert (version(table), numbers(table)) == (2, [1, 2, 3])


def test_several_tables_each_get_a_commit(write, table):
    code = "def job(rows):\n    return {'all': rows, 'odd': rows.filter(lambda r: r['n'] % 2)}"
    tables = {"odd": {"format": "delta", "partitionBy": ["day"]}}
    for _ in range(2):
        outcome = write(DAYS, code=code, tables=tables, ifExists="Append")
        assert outcome.succeeded, outcome.message
    assert numbers(table / "all") == [1, 1, 2, 2, 3, 3]
    assert numbers(table / "odd") == [1, 1, 3, 3]


def test_a_checkpoint_stands_for_the_commits_before_it(write, table):
    for n in range(12):
        mode = "Replace" if n == 8 else "Append"
        assert write({"n": [n], "day": ["a"]}, ifExists=mode, partitionBy=["day"]).succeeded
    for number in range(10):
        (table / "_delta_log" / f"{number:020}.json").unlink()
    assert write({"n": [12], "day": ["b"]}, ifExists="Append").succeeded
    assert numbers(table) == [8, 9, 10, 11, 12]


def test_what_a_table_cannot_do_is_refused_in_the_manifest(write):
    with pytest.raises(ValueError, match="Append needs a table"):
        write(DAYS, format="parquet", ifExists="Append")
    with pytest.raises(ValueError, match="whole result"):
        write(DAYS, ifExists="Append", more={"incremental": {"enabled": True}})
    with pytest.raises(ValueError, match=r"the table .* is .* and the output is "):
        write(DAYS, tables={"plain": {"format": "parquet"}})


def test_files_of_a_limited_size_are_all_committed_or_all_removed(write, table):
    rows = {"n": range(40_000), "day": ["a"] * 40_000}
    assert write(rows, maxFileSize="64Ki").succeeded
    files = our_files(table)
    assert len(files) > 1
    assert numbers(table) == list(range(40_000))
    rival = append(table, n=[-1], day=["b"])
    assert write(rows, rival, maxFileSize="64Ki", ifExists="Replace").reason == "OutputChanged"
    assert our_files(table) == files


@pytest.mark.parametrize("code", [COPY, "def job(rows):\n    return rows.map(lambda row: [row])"])
@pytest.mark.parametrize("value", [5, dt.date(2026, 3, 1), 1.0, True])
def test_a_job_can_append_to_the_table_that_it_created(write, table, code, value):
    for n in (1, 2):
        outcome = write({"n": [n], "p": [value]}, code=code, ifExists="Append", partitionBy=["p"])
        assert outcome.succeeded, outcome.message
    assert repr(query(table)) == repr([{"n": 1, "p": value}, {"n": 2, "p": value}])
    assert all(pq.read_schema(file).names == ["n"] for file in our_files(table))


def test_plain_files_do_not_replace_a_table(write, table):
    assert write(DAYS).succeeded
    assert write(DAYS, format="parquet", ifExists="Replace").reason == "OutputExists"
    assert numbers(table) == [1, 2, 3]


def test_partitions_of_text_are_told_apart_as_text(write, table):
    settings = {"partitionBy": ["p"], "ifExists": "ReplacePartitions"}
    assert write({"n": [1, 2], "p": ["05", "7"]}, **settings).succeeded
    assert write({"n": [3], "p": ["5"]}, **settings).succeeded
    assert numbers(table) == [1, 2, 3]
    assert write({"n": [4], "p": ["05"]}, **settings, where={"p": {"in": [5]}}).succeeded
    assert numbers(table) == [2, 4]


def test_only_an_existing_table_gives_a_type_to_a_partition_that_the_schema_lacks(write, table):
    rows, settings = {"n": [1], "p": [5]}, {"partitionBy": ["p"], "ifExists": "Append"}
    outcome = write(rows, lambda: pytest.fail("a task ran"), schema={"n": "int64"}, **settings)
    assert "needs a type for its partition column 'p'" in outcome.message
    assert write(rows, **settings).succeeded
    assert write(rows, schema={"n": "int64"}, **settings).succeeded
    assert query(table) == [{"n": 1, "p": 5}] * 2


@pytest.mark.parametrize(("key", "total"), [("m", "total"), ("n", "m")])
def test_columns_that_the_job_names_are_checked_before_any_work(write, table, key, total):
    code = (
        "from podfold import agg\ndef job(rows):\n"
        "    pairs = rows.map(lambda row: [(row['n'], 1)])\n"
        "    return pairs.aggregate(agg.row({}=agg.count())).rows('{}').filter(bool)"
    )
    assert write(DAYS, code=code.format("total", "n")).succeeded
    code = code.format(total, key)
    outcome = write(DAYS, lambda: pytest.fail("a task ran"), code=code, ifExists="Append")
    assert "rows have the column 'm', which the table" in outcome.message


@pytest.mark.parametrize("was_seen", [True, False])
def test_files_of_an_older_version_stay_when_the_log_forgets_their_run(write, table, was_seen):
    with mock.patch.object(LakeSink, "tidy"):  # as if its coordinator had died after the commit
        assert write({"n": [1]}).succeeded
    (file,) = our_files(table)
    if was_seen:
        assert write({"n": [2]}, ifExists="Append").succeeded
    deltalake.write_deltalake(table, pa.table({"n": [3]}), mode="overwrite")
    # Transactions and tombstones both expire, each after a time that the table chooses.
    expired = ('{"txn"', '{"add"', '{"remove"') if was_seen else ('{"txn"',)
    for entry in table.glob("_delta_log/*.json"):
        lines = entry.read_text().splitlines(keepends=True)
        entry.write_text("".join(line for line in lines if not line.startswith(expired)))
    assert write({"n": [4]}, ifExists="Append").succeeded
    assert file.exists()


def test_a_checkpoint_that_must_have_typed_statistics_is_left_to_other_writers(write, table):
    commit(table, protocol(), metadata(N, settings={"delta.checkpoint.writeStatsAsStruct": "true"}))
    for _ in range(10):
        commit(table, {"commitInfo": {}})
    assert write({"n": [1]}, ifExists="Append").succeeded
    assert not list(table.glob("_delta_log/*checkpoint*"))
