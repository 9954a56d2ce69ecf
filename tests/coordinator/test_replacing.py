"""Which old files a commit removes, keeps or refuses."""

import io
import json
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from podfold.coordinator.output.file_limit import check_file_count
from podfold.coordinator.output.partitions import Coverage
from podfold.coordinator.output.previous import read_previous
from podfold.coordinator.output.replacing import Fates, decide
from podfold.coordinator.state.errors import Failed
from podfold.protocol.pieces import Entry
from podfold.protocol.products import Upload
from podfold.spec import Input, Output
from podfold.spec.bounds import Bounds
from podfold.spec.outputs import OutputTable
from podfold.tables.layout import OutputLayout
from podfold.tables.stored_columns import columns_of_part, difference
from simulation.world import MemoryStore

UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
SPARKS = f"part-00000-{UUID}-c000.csv"
PART, OTHER_PART = "part-00000.csv", "part-00001.csv"


def fates(listed, written, if_exists="ReplacePartitions", tables=("",), also=(), read=(), **output):
    """`listed` are the files in a _SUCCESS, or None if there is none. `also` has other files."""
    files = dict.fromkeys(listed or (), "")
    if listed is not None:
        files["_SUCCESS"] = {"files": listed}
    files |= also if isinstance(also, dict) else dict.fromkeys(also, "")
    memory = MemoryStore()
    for path, content in files.items():
        memory.put(f"/out/{path}", json.dumps(content).encode() if content else b"")
    store = SimpleNamespace(files=memory.list, get=memory.read)
    previous = read_previous(OutputLayout("/out"), store, tables)
    entries = {"flat": OutputTable("csv")} if "flat" in tables else {}
    source = Input("/in", "jsonl", where=output.pop("input_where", {}), partition_by=["p"])
    output = {"partition_by": ["p"], "tables": entries} | output
    covered = Coverage.of_inputs({"in": source}, {"in": [Entry(f"/in/{p}/a", 1, "") for p in read]})
    return decide(
        previous, Output("/out", "csv", if_exists=if_exists, **output), tables, written, covered
    )


def record(folders, files=None):
    content = {"version": 2 if files else 1, "run": "a", "folders": folders, "files": files}
    return {"_podfold/commits/a-b": {name: each for name, each in content.items() if each}}


def parts(*values):
    return [f"p={value}/{PART}" for value in values]


def test_replace_removes_what_the_marker_lists_and_nothing_outside_the_folder():
    found = fates(["result", f"q=1/{PART}"], [PART], "Replace", also=["_notes", ".crc"])
    assert found == Fates(["_SUCCESS", f"q=1/{PART}", "result"], [])
    marker = {"_SUCCESS": {"files": ["../other", "_notes"]}, "_notes": ""}
    assert fates(None, [PART], "Replace", also=marker).removed == ["_SUCCESS"]


@pytest.mark.parametrize("if_exists", ["Replace", "ReplacePartitions"])
@pytest.mark.parametrize(
    "name", ["part-20260301.csv", OTHER_PART, f"p=1/{SPARKS}", "p=2/data_0.csv", "README.md"]
)
def test_a_file_that_no_marker_lists_is_refused(name, if_exists):
    for listed in (parts(1), None):
        with pytest.raises(Failed, match=f"holds '{name}', which no _SUCCESS lists"):
            fates(listed, parts(1), if_exists, also=[name])


@pytest.mark.parametrize(
    ("name", "removed"),
    [
        *[(name, True) for name in ("part-00000", "part-r-00001", "part-m-00000.deflate")],
        (f"day=1/hour=2/part-00000-{UUID}-c000.snappy.parquet", True),
        (f"part-00000-{UUID}.c000.csv.gz", True),
        (f"part-00000-{UUID}_00003.c000.zlib.orc", True),
        (f"part-r-00000-{UUID}.gz.parquet", True),
        (f"part-00000-tid-4711-{UUID}-12-1-c000.json", True),
        *[(name, False) for name in ("part-numbers.xlsx", "part-20260301.csv", "part-1.csv")],
        *[(name, False) for name in ("part-00000.bak", "part-12345.xlsx", "old/part-00000")],
    ],
)
def test_the_parts_of_a_finished_hadoop_or_spark_output_are_replaced(name, removed):
    if removed:
        assert fates(None, [], "Replace", also=["_SUCCESS", name]).removed == ["_SUCCESS", name]
    else:
        with pytest.raises(Failed, match="which no _SUCCESS lists"):
            fates(None, [], "Replace", also=["_SUCCESS", name])


def test_a_marker_in_a_partition_counts_but_not_one_in_another_subfolder():
    old = ["p=1/_SUCCESS", f"p=1/{SPARKS}", "p=2/_SUCCESS", f"p=2/{SPARKS}"]
    assert fates(None, parts(1), also=old) == Fates(old[:2], old[3:])
    with pytest.raises(Failed, match="holds 'backup/part-00000'"):
        fates([], [], "Replace", also=["backup/_SUCCESS", "backup/part-00000"])


def test_a_file_beside_several_tables_is_in_none_of_them():
    found = fates([f"t/p=1/{PART}"], [], "Replace", ["t"], also=["README.md", f"mine/{PART}"])
    assert found == Fates(["_SUCCESS", f"t/p=1/{PART}"], [])


@pytest.mark.parametrize("files", [[f"gone/{PART}"], None], ids=["version 2", "version 1"])
def test_replace_removes_what_an_abandoned_commit_wrote_for_other_tables(files):
    old = dict.fromkeys(["gone/_SUCCESS", f"gone/{PART}", f"mine/{PART}"], "")
    found = fates(None, [], "Replace", ["t"], also=old | record(["gone"], files))
    assert found == Fates([*old][:2], [])


@pytest.mark.parametrize("if_exists", ["Replace", "ReplacePartitions"])
@pytest.mark.parametrize(("also", "written"), [([], parts(1)), (parts(1), parts(2))])
def test_no_output_takes_in_another_jobs(also, written, if_exists):
    with pytest.raises(Failed, match="include 'p=1', which is another job's output"):
        fates([], written, if_exists, also=["p=1/_podfold/claim", *also])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a%20b", "a b"),
        ("05", "5"),
        ("1.0", "1"),
        ("1.0E10", "10000000000"),
        ("2026-03-01T05%3A00%3A00", "2026-03-01 05%3A00%3A00"),
        ("2026-03-01T06%3A00%3A00+01%3A00", "2026-03-01 05%3A00%3A00"),
    ],
)
def test_folders_that_readers_take_for_one_value_are_one_partition(old, new):
    assert fates(parts(old, 7), parts(new)) == Fates(["_SUCCESS", *parts(old)], parts(7))


def test_in_a_column_of_text_each_spelling_is_a_partition():
    assert fates(parts("05", "A1"), parts(5)).kept == parts("05", "A1")
    assert fates(parts("05"), parts(5), schema={"p": "string", "n": "int64"}).kept == parts("05")


@pytest.mark.parametrize(("old", "new"), [(["1.1"], ["1.10"]), ([], ["007", "7"])])
def test_spellings_that_may_be_one_value_or_two_need_a_declared_type(old, new):
    with pytest.raises(Failed, match=r"are one partition if .* `output\.schema`"):
        fates(parts(*old), parts(*new))
    assert fates(parts(*old), parts(*new), schema={"p": "string", "n": "int64"}).kept == parts(*old)


def test_where_removes_the_partitions_that_it_names_and_no_other():
    found = fates(parts(1, 2, 10), [], where={"p": Bounds(2, 9)}, read=["p=1", "p=2"])
    assert found == Fates(["_SUCCESS", *parts(2)], parts(1, 10))


@pytest.mark.parametrize("how", [{"read": ["p=02/hour=1"]}, {"input_where": {"p": Bounds(2)}}])
def test_without_where_a_partition_that_was_read_and_is_now_empty_is_refused(how):
    with pytest.raises(Failed, match=r"covers 'p=2' and has no rows .* `output\.where`"):
        fates(parts(1, 2, 3), parts(3), **how)
    assert fates(parts(1, 2), parts(2), **how).kept == parts(1)


def test_so_is_one_that_another_table_of_the_run_has_rows_for():
    with pytest.raises(Failed, match="covers 'bad/p=2' and has no rows"):
        fates([f"bad/p=2/{PART}"], [f"good/p=2/{PART}"], tables=["good", "bad"])


def test_a_table_without_partitions_is_replaced_whole_and_one_that_is_not_written_stays():
    kept, written = [f"old/{PART}", f"t/p=2/{PART}"], [f"flat/{PART}", f"t/p=1/{PART}"]
    markers = ["flat/_SUCCESS", "t/_SUCCESS", "old/_SUCCESS"]
    found = fates([f"flat/{OTHER_PART}", *kept], written, tables=["t", "flat"], also=markers)
    assert found == Fates(["_SUCCESS", markers[0], f"flat/{OTHER_PART}", markers[1]], kept)


@pytest.mark.parametrize(
    ("old", "problem"),
    [
        *[(old, "is not where") for old in (PART, f"q=1/{PART}", f"p=1/q=1/{PART}")],
        (f"table/p=1/{PART}", "is not where"),
        ("p=2/part-00000.parquet", "is not in the format csv"),
    ],
)
def test_files_that_would_spoil_the_table_are_refused(old, problem):
    with pytest.raises(Failed, match=problem):
        fates([old], parts(1))


@pytest.mark.parametrize("version", [1, 2])
def test_torn_partitions_must_be_replaced_or_gone(version):
    old, torn = parts(0, 1, 2, 3), ["p=1", "p=2", "p=3", "p=deleted"]
    also = dict.fromkeys(old, "") | record(torn, old if version == 2 else None)
    with pytest.raises(Failed, match="abandoned while it replaced 'p=2', 'p=3', which"):
        fates(None, old[1:2], also=also)
    assert fates(None, old[1:], also=also).kept == old[:1]


@pytest.mark.parametrize(
    ("path", "owned"),
    [
        *[(path, True) for path in (PART, f"p=1/q=2/{PART}", f"t/p=1/{PART}", "t/_SUCCESS")],
        *[(path, False) for path in (f"job/{PART}", f"job/p=1/{PART}", "job/_SUCCESS")],
        *[(path, False) for path in (f"a/b/{PART}", "p=1/video.mp4", "t/_podfold/scratch/x")],
    ],
)
def test_the_fence_covers_tables_and_partitions_but_not_a_job_that_has_a_lease_inside(path, owned):
    upload = Upload(f"s3://b/out/{path}", "", 0, "", [])
    assert OutputLayout("s3://b/out").owns(upload, leased={"job"}) is owned


def test_columns_that_differ_only_in_arrows_memory_agree():
    def columns(text, list_of):
        file = io.BytesIO()
        pq.write_table(pa.schema({"a": text, "b": list_of(text)}).empty_table(), file)
        return columns_of_part(file.getvalue(), Output("/out", "parquet"))

    small, large = columns(pa.string(), pa.list_), columns(pa.large_string(), pa.large_list)
    assert not difference(small, large, "parquet", may_lack=False)
    assert not difference(small, columns(pa.null(), pa.list_), "parquet", may_lack=False)
    assert "'a' is string" in difference(
        small, columns(pa.int8(), pa.list_), "parquet", may_lack=False
    )


def test_too_many_files_fail_the_job_and_name_the_columns():
    output = Output("/out", tables={"t": OutputTable("csv", partition_by=["user"])})
    check_file_count(output, {"partitionFiles": 100_000})
    with pytest.raises(Failed, match=r"more than 100,000 files, .* each value of 'user'"):
        check_file_count(output, {"partitionFiles": 100_001})
