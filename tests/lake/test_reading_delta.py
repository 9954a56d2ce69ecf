"""A Delta table as an input gives the rows of one version, or is refused."""

import datetime as dt
import sys

import deltalake
import msgspec
import pyarrow as pa
import pytest

from delta_tables import column, commit, data_file, metadata, protocol, query, with_vector
from podfold.errors import JobError
from podfold.spec import Input
from podfold.store import Blob
from podfold.store.files import FileStore
from podfold.tables.source import source_of

STORE = FileStore(str)


@pytest.fixture
def table(tmp_path):
    return tmp_path / "table"


def source_for(table, **settings):
    return source_of(msgspec.convert({"url": str(table), "format": "delta"} | settings, Input), "t")


def read(table, split_bytes=1 << 30, **settings):
    """Rows and batches must agree."""
    source = source_for(table, **settings)
    pieces = source.cut(source.snapshot(STORE).files, split_bytes)
    blobs = [(Blob(STORE, piece.file, piece.file.url), piece) for piece in pieces]
    rows, batches = (list(source.read(blobs, batches=b, on_bad=pytest.fail)) for b in (False, True))
    rows = [row for chunk in rows for row in chunk.records]
    assert rows == [row for c in batches for row in c.records.to_pylist(maps_as_pydicts="strict")]
    return rows


def test_only_the_latest_version_counts_with_or_without_a_checkpoint(table):
    days = ["a b/c", "50%", "é=+", None]
    deltalake.write_deltalake(table, pa.table({"n": [1, 2, 3, 4], "d": days}), partition_by="d")
    deltalake.write_deltalake(table, pa.table({"n": [5], "d": ["50%"]}), mode="append")
    deltalake.DeltaTable(table).delete("n = 2")
    assert sorted(read(table), key=str) == query(table) != []

    deltalake.DeltaTable(table).create_checkpoint()
    for entry in sorted((table / "_delta_log").glob("*.json"))[:-1]:
        entry.unlink()
    deltalake.DeltaTable(table).update({"n": "n + 10"}, predicate="n = 1")
    assert sorted(row["n"] for row in read(table)) == [3, 4, 5, 11]


def test_where_compares_typed_partitions_and_opens_no_other(table):
    rows = pa.table({"n": [1, 2, 3], "hour": [9, 10, 11], "day": [dt.date(2026, 3, 1)] * 3})
    deltalake.write_deltalake(table, rows, partition_by=["day", "hour"])
    next(table.glob("*/hour=11/*")).unlink()
    where = {"hour": {"from": 9, "to": 10}, "day": {"in": ["2026-03-01"]}}
    assert read(table, where=where, columns=["hour"]) == [{"hour": 10}, {"hour": 9}]
    with pytest.raises(JobError, match="is partitioned by day, hour"):
        read(table, where={"n": {"from": 1}})
    with pytest.raises(JobError, match="no partition within `where`"):
        read(table, where={"hour": {"from": 12}})
    with pytest.raises(JobError, match="has no column 'm'"):
        read(table, columns=["m"])


@pytest.mark.parametrize("inline", [False, True])
def test_deleted_rows_are_left_out_of_every_piece(table, inline):
    file = data_file(table, "a.parquet", {"n": range(1000)}, row_group_size=100)
    commit(table, protocol("deletionVectors"), metadata(column("n", "long")), {"add": file})
    gone = [0, 99, *range(300, 400), 999]
    commit(table, {"add": with_vector(table, file, gone, inline)}, {"remove": file})
    expected = [{"n": n} for n in range(1000) if n not in gone]
    assert read(table, split_bytes=1000) == expected
    assert query(table) == sorted(expected, key=str)


def test_a_damaged_vector_or_a_missing_library_is_refused(table, monkeypatch):
    file = with_vector(table, data_file(table, "a.parquet", {"n": [1, 2]}), [0])
    commit(table, protocol("deletionVectors"), metadata(column("n", "long")), {"add": file})
    vector = next(table.glob("*.bin"))
    vector.write_bytes(vector.read_bytes()[:-6] + b"\1" + vector.read_bytes()[-5:])
    with pytest.raises(JobError, match=r"deletion vector of .* is damaged"):
        read(table)
    monkeypatch.setitem(sys.modules, "pyroaring", None)
    with pytest.raises(JobError, match=r"`pip install 'pyroaring>=[.0-9]+'`"):
        read(table)


@pytest.mark.parametrize("mode", ["name", "id"])
def test_columns_may_be_swapped_dropped_added_and_widened(table, mode):
    def field(name, kind, id):
        stored = name if mode == "name" else f"unrelated-{id}"
        return pa.field(stored, kind, metadata={"PARQUET:field_id": str(id)})

    inner = pa.list_(pa.struct([field("x", pa.float32(), 5)]))
    fields = [field("a", pa.int32(), 1), field("b", pa.int64(), 2), field("c", pa.int64(), 3)]
    schema = pa.schema([*fields, field("s", inner, 4)])
    rows = pa.table([[1, 1], [2, 2], [3, 3], [[(0.5,), None], None]], schema=schema)
    members = [column("y", "double", "x", 5), column("x", "long", "new-x", 8)]
    items = {"type": "array", "elementType": {"type": "struct", "fields": members}}
    columns = [column("b", "long", "a", 1), column("a", "long", "b", 2)]
    columns += [column("c", "long", "new-c", 6), column("t", items, "s", 4)]
    columns += [column("p", "integer", "old-p", 7)]
    commit(
        table,
        protocol("columnMapping", "typeWidening"),
        metadata(*columns, partitions=["p"], settings={"delta.columnMapping.mode": mode}),
        {"add": data_file(table, "a.parquet", rows, {"old-p": "7"})},
    )
    same = {"b": 1, "a": 2, "c": None, "p": 7}
    assert read(table) == [same | {"t": [{"y": 0.5, "x": None}, None]}, same | {"t": None}]


def test_a_partition_time_without_a_zone_must_be_declared(table):
    file = data_file(table, "a.parquet", {"n": [1]}, {"at": "2026-03-01 05:00:00"})
    columns = column("n", "long"), column("at", "timestamp")
    commit(table, protocol(), metadata(*columns, partitions=["at"]), {"add": file})
    with pytest.raises(JobError, match="writer's time zone"):
        read(table)
    assert read(table, columns=["n"]) == [{"n": 1}]
    at = dt.datetime(2026, 3, 1, 5, tzinfo=dt.UTC)
    assert read(table, types={"at": "timestamp[us, UTC]"}) == [{"n": 1, "at": at}]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (protocol("catalogManaged"), "needs catalogManaged"),
        ({"protocol": {"minReaderVersion": 4, "minWriterVersion": 7}}, "reader version 4"),
        (metadata(column("n", "variant")), "'n' .* has the type variant"),
        ({"add": {"path": "../other/a.parquet"}}, "outside its folder"),
        ({"add": {"path": "file:///other/a.parquet"}}, "outside its folder"),
        ({"add": 1}, r"01\.json, which says .* cannot be read"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(table, action, message):
    commit(table, protocol(), metadata(column("n", "long")))
    assert read(table) == []
    commit(table, action)
    with pytest.raises(JobError, match=message):
        read(table)


def test_a_gap_in_the_log_is_refused(table):
    for n in range(3):
        deltalake.write_deltalake(table, pa.table({"n": [n]}), mode="append")
    (table / "_delta_log" / f"{1:020}.json").unlink()
    with pytest.raises(JobError, match=r"01\.json, which says"):
        read(table)


def test_the_wrong_format_is_refused_either_way(table):
    data_file(table, "a.parquet", {"n": [1]})
    with pytest.raises(JobError, match="is no delta table"):
        read(table)
    commit(table, protocol(), metadata(column("n", "long")))
    with pytest.raises(JobError, match="with `format: delta`"):
        read(table, format="parquet")


def test_a_file_is_removed_however_its_absolute_path_is_spelt(table):
    old, new = (data_file(table, f"{n}.parquet", {"n": [n]}) for n in (1, 2))
    path = f"{table}/1.parquet"
    commit(table, protocol(), metadata(column("n", "long")), {"add": old | {"path": path}})
    commit(table, {"remove": {"path": f"file://{path}", "dataChange": True}}, {"add": new})
    assert read(table) == [{"n": 2}]
