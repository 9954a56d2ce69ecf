"""Columns in the names of folders, `where`, and columns that some files lack."""

import io
import os
from datetime import date, timedelta

import duckdb
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from jobs import write_files
from podfold.client.manifest import load_job
from podfold.errors import JobError, ManifestError
from podfold.spec import Input
from podfold.spec.bounds import Bounds
from podfold.store.files import FileStore
from podfold.tables.folder_names import NULL_MARKER, folder_name, parse_folder_name
from podfold.tables.source import list_input
from podfold.tables.splits.listing import check_files

ODD_VALUES = ["a/b", "a=b", "100%", "%41", "a b", "a+b", "é", "..", "_x", None]


def content(format, **row):
    if format == "parquet":
        pq.write_table(pa.Table.from_pylist([row]), sink := io.BytesIO())
        return sink.getvalue()
    if format == "csv":
        return f"{','.join(row)}\n{','.join(row.values())}\n"
    return repr(row).replace("'", '"')


def rows(read, folder, batches=False, **settings):
    chunks = read.chunks(str(folder), batches=batches, **settings)
    return [row for c in chunks for row in (c.records.to_pylist() if batches else c.records)]


def listed(folder, store=None, **settings):
    input = Input(str(folder), **settings)
    files = list_input(store or FileStore(), input, "in")
    check_files(files, input, "in")
    return [file.url.removeprefix(f"{folder}/") for file in files]


@pytest.mark.parametrize("value", ODD_VALUES)
def test_a_folders_name_gives_its_value_back(value):
    name = folder_name("k", value)
    assert "/" not in name
    assert parse_folder_name(name) == ("k", value)


@pytest.mark.parametrize("batches", [False, True])
@pytest.mark.parametrize("format", ["csv", "jsonl", "json", "parquet"])
def test_folders_become_columns_and_win_over_the_files_own(read, tmp_path, format, batches):
    write_files(
        tmp_path,
        {
            "day=2026-03-01/_hour=05/f": content(format, a="x", day="not a date"),
            f"day={NULL_MARKER}/_hour=007/f": content(format, a="y"),
        },
    )
    settings = {"format": format, "partition_by": ["day", "_hour"], "types": {"day": "date"}}
    assert rows(read, tmp_path, batches, **settings) == [
        {"a": "x", "day": date(2026, 3, 1), "_hour": "05"},
        {"a": "y", "day": None, "_hour": "007"},
    ]
    assert rows(read, tmp_path, batches, columns=["_hour"], **settings) == [
        {"_hour": "05", "day": date(2026, 3, 1)},
        {"_hour": "007", "day": None},
    ]


@pytest.mark.parametrize("batches", [False, True])
@pytest.mark.parametrize("format", ["csv", "jsonl", "json", "parquet"])
def test_folders_below_the_url_are_columns_by_default(read, tmp_path, format, batches):
    folder = tmp_path / "env=prod"
    files = {"n=NULL/_k=p/f": {"a": "x"}, "n=07/f": {"a": "y"}, "n=own/f": {"a": "z", "n": "3"}}
    write_files(folder, {path: content(format, **row) for path, row in files.items()})

    def found(url=folder, **settings):
        return rows(read, url, batches, format=format, **settings)

    whole = [{"a": "y", "n": "07"}, {"a": "x", "n": "NULL", "_k": "p"}, {"a": "z", "n": "3"}]
    assert found() == found(folder / "n=*") == found(folder / "{n=07/f,n=NULL,n=own}") == whole
    assert found(columns=["a"]) == [{"a": "y"}, {"a": "x"}, {"a": "z"}]
    assert found(columns=["n"], types={"n": "int64"}) == [{"n": 7}, {"n": None}, {"n": 3}]
    assert found(partition_by=[]) == [{"a": "y"}, {"a": "z", "n": "3"}]
    assert found(where={"n": Bounds(in_=[7])}) == whole[:1]
    assert found(folder / "n=07") == [{"a": "y"}]
    named = found(folder / "n=07", columns=["env", "a"])
    assert [list(row.items()) for row in named] == [[("env", "prod"), ("a", "y")]]


@pytest.mark.parametrize("batches", [False, True])
def test_a_folder_stands_in_for_a_field_that_some_rows_lack(read, tmp_path, batches):
    write_files(tmp_path, {"n=1/f": '{"n": 2}\n{}\n'})
    settings = {"format": "jsonl", "types": {"n": "int64"}}
    assert rows(read, tmp_path, batches, **settings) == [{"n": 2}, {"n": 1}]


def test_a_folder_of_the_wrong_type_matters_only_to_a_row_that_lacks_the_field(read, tmp_path):
    settings = {"format": "jsonl", "types": {"n": "int64"}}
    write_files(tmp_path, {"n=x/f": '{"n": 2}\n'})
    assert rows(read, tmp_path, **settings) == [{"n": 2}]
    write_files(tmp_path, {"n=x/f": '{"n": 2}\n{"n": null}\n'})
    with pytest.raises(JobError, match="rename its n= folder"):
        rows(read, tmp_path, **settings)


def test_of_two_folders_with_one_name_the_outer_counts(read, tmp_path):
    write_files(tmp_path, {f"y=2026/m={m}/d=01/m=00/f": "{}" for m in ("02", "03")})
    settings = {"format": "jsonl", "partition_by": ["m"]}
    assert rows(read, tmp_path, **settings) == [{"m": "02"}, {"m": "03"}]
    assert listed(tmp_path, where={"m": Bounds(3)}) == ["y=2026/m=03/d=01/m=00/f"]
    with pytest.raises(JobError, match="has both m=03 and m=00"):
        rows(read, tmp_path / "y=2026/m=03", **settings)


def test_a_table_that_duckdb_wrote_is_read(read, tmp_path):
    table = pa.table({"n": range(len(ODD_VALUES)), "p": ODD_VALUES})
    duckdb.connect().from_arrow(table).write_parquet(str(tmp_path / "t"), partition_by=["p"])
    found = rows(read, tmp_path / "t", format="parquet", partition_by=["p"])
    assert sorted(found, key=lambda row: row["n"]) == table.to_pylist()


def test_a_table_that_pyarrow_wrote_is_read(read, tmp_path):
    table = pa.table({"n": range(len(ODD_VALUES)), "k": ODD_VALUES})
    pyarrow.dataset.write_dataset(
        table, tmp_path, format="parquet", partitioning=["k"], partitioning_flavor="hive"
    )
    found = rows(read, tmp_path, format="parquet", partition_by=["k"])
    assert sorted(found, key=lambda row: row["n"]) == table.to_pylist()


@pytest.mark.parametrize(
    ("bounds", "types", "expected"),
    [
        (Bounds(from_="10"), {}, ["10"]),
        (Bounds(from_="10"), {"n": "int64"}, ["10"]),
        (Bounds(from_=2, to=9), {"n": "int64"}, ["02", "9"]),
        (Bounds(to="3"), {"n": "string"}, ["02", "10"]),
        (Bounds(in_=[2, "10"]), {"n": "int64"}, ["02", "10"]),
        (Bounds(in_=["02", "9"], to="5"), {}, ["02"]),
    ],
)
def test_where_compares_as_the_declared_type(tmp_path, bounds, types, expected):
    write_files(tmp_path, {f"a=1/n={n}/f": "" for n in ("02", "9", "10", NULL_MARKER)})
    found = listed(tmp_path, partition_by=["n"], where={"n": bounds}, types=types)
    assert found == [f"a=1/n={n}/f" for n in expected]


def test_one_day_of_three_years_costs_two_listings(tmp_path):
    class Counting(FileStore):
        def list_level(self, folder):
            if os.path.isdir(folder):
                folders.append(folder.removeprefix(str(tmp_path)))
            return super().list_level(folder)

    folders, days = [], (date(2024, 1, 1) + timedelta(n) for n in range(3 * 365))
    write_files(tmp_path, {f"day={day}/f": "" for day in days})
    where = {"day": Bounds(in_=["2025-06-01"])}
    assert listed(tmp_path, Counting(), partition_by=["day"], where=where) == ["day=2025-06-01/f"]
    assert folders == ["/", "/day=2025-06-01/"]


def test_a_window_over_several_columns_enters_only_its_folders(tmp_path):
    days = [date(2025, 12, 29) + timedelta(n) for n in range(40)]
    write_files(tmp_path, {f"y={d.year}/m={d.month}/d={d.day}/f": "" for d in days})
    write_files(tmp_path, {"y=2026/m=3/d=not a day/f": ""})
    where = {"y/m/d": Bounds("2025/12/31", "2026/01/02")}
    found = listed(tmp_path, partition_by=["y", "m", "d"], where=where)
    assert found == ["y=2025/m=12/d=31/f", "y=2026/m=1/d=1/f", "y=2026/m=1/d=2/f"]


def test_where_works_in_every_store(folder_url, store):
    root = folder_url.rstrip("/")
    for name in ["d=1/h=1/a", "d=é 2/h=1/a", "d=é 2/h=2/a", "d=é 2/h=2/_b", "d=é 2_$folder$"]:
        store.put(f"{root}/{name}", b"")
    settings = {
        "partition_by": ["d", "h"],
        "where": {"d": Bounds(in_=["é 2"]), "h": Bounds(in_=["2"])},
    }
    for url in (root, f"{root}/d=é 2", f"{root}/*/*/a", f"{root}/d=é 2/h=2/a"):
        files = list_input(store, Input(url, **settings), "in")
        assert [file.url for file in files] == [f"{root}/d=é 2/h=2/a"]
    assert list_input(store, Input(f"{root}/d=1", **settings), "in") == []


def test_a_file_outside_the_partitions_is_refused_unless_it_may_be_null(read, tmp_path):
    write_files(tmp_path, {"day=1/f": "{}", "stray": "{}"})
    settings = {"format": "jsonl", "partition_by": ["day"]}
    for where in ({}, {"day": Bounds("1")}):
        with pytest.raises(JobError, match="stray is in no folder named day=VALUE"):
            listed(tmp_path, where=where, **settings)
    settings["allow_missing_columns"] = True
    assert rows(read, tmp_path, **settings) == [{"day": "1"}, {"day": None}]
    assert listed(tmp_path, where={"day": Bounds("1")}, **settings) == ["day=1/f"]


def test_a_folder_or_a_bound_of_another_type_is_named(tmp_path):
    write_files(tmp_path, {"n=x/f": ""})
    settings = {"partition_by": ["n"], "types": {"n": "int64"}}
    with pytest.raises(JobError, match=r"inputs\.in\.where\.n cannot be compared with .* n='x'"):
        listed(tmp_path, where={"n": Bounds(1)}, **settings)
    with pytest.raises(ManifestError, match=r"inputs\.in\.where\.n has 'soon'"):
        listed(tmp_path, where={"n": Bounds("soon")}, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("partitionBy: [], where: {day: {to: x}}", "not in `partitionBy`"),
        ("partitionBy: [h], types: {h: string}, where: {h: {to: 05}}", "put the value in quotes"),
        ("where: {doy: {in: [07, 045]}}", "YAML reads 045 as another number"),
        ("partitionBy: [day], where: {day: {}}", "at least one of"),
        ("partitionBy: [day], where: {day: {since: x}}", "the fields are from, to, in"),
        ("partitionBy: [day], types: {day: list<int>}", "cannot hold a list"),
        ("partitionBy: [day, day]", "no column twice"),
    ],
)
def test_wrong_settings_are_refused(tmp_path, settings, message):
    with pytest.raises(ManifestError, match=message):
        input_of(tmp_path, settings)


def input_of(folder, settings):
    (folder / "job.yaml").write_text(
        "apiVersion: mapreduce.podfold/v1alpha1\nkind: MapReduceJob\nspec: {code: x, output: "
        f"{{url: out}}, inputs: {{a: {{url: in, {settings}}}}}}}"
    )
    return load_job(folder / "job.yaml").spec.inputs["a"]


def test_a_bound_may_be_an_unquoted_date_or_a_placeholder(tmp_path):
    settings = "partitionBy: [d], types: {d: date}, where: {d: {from: 2026-03-01, to: $(params.d)}}"
    assert input_of(tmp_path, settings).where == {"d": Bounds("2026-03-01", "$(params.d)")}


@pytest.mark.parametrize("batches", [False, True])
@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_a_named_column_of_the_folders_points_to_partition_by(read, tmp_path, format, batches):
    write_files(tmp_path, {"day=1/f": content(format, a="x")})
    with pytest.raises(JobError, match=r"add it to inputs\.in\.partitionBy"):
        rows(read, tmp_path, batches, format=format, columns=["a", "day"], partition_by=[])


@pytest.mark.parametrize("batches", [False, True])
@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize("columns", [None, ["tip", "id"], ["tip"]])
def test_a_column_that_a_file_lacks_may_be_null(read, tmp_path, format, batches, columns):
    write_files(tmp_path, {"a": content(format, id="1"), "b": content(format, id="2", tip="3")})
    settings = {"format": format, "types": {"tip": "int64"}, "columns": columns}
    with pytest.raises(JobError, match="allowMissingColumns"):
        rows(read, tmp_path, batches, **settings)
    found = rows(read, tmp_path, batches, allow_missing_columns=True, **settings)
    whole = [{"id": "1", "tip": None}, {"id": "2", "tip": 3}]
    assert [list(row.items()) for row in found] == [
        [(name, row[name]) for name in columns or row] for row in whole
    ]
