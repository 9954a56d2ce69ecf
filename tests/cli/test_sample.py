"""`podfold run --sample`."""

import json
import pstats
import subprocess
import sys

import pytest

from jobs import podfold, write_files, write_manifest

pytestmark = pytest.mark.slow

FILES = {"in/1": "a b\nb\n", "in/2": "a\nz\n"}
TABLES = """
import podfold
from podfold import agg

def words(line):
    podfold.Counter("lines").add()
    print("mapping")
    return [(word, 1) for word in line.split()]

def job(lines):
    pairs = lines.map(words)
    return {"counts": pairs.aggregate(agg.sum()).rows("word"), "sorted": pairs.sort(reverse=True)}
"""


def sample(tmp_path, code, *, input=None, **spec):
    write_files(tmp_path, FILES)
    return podfold("run", write_manifest(tmp_path, code, **spec), "--sample", 3, input=input)


def test_it_prints_each_table_of_the_first_records_and_writes_nothing(tmp_path):
    tables = {"counts": {"format": "parquet", "partitionBy": ["word"]}}
    done = sample(tmp_path, TABLES, output={"url": "out", "tables": tables})
    _, *sections = done.stdout.split("==> ")
    printed = {title[:-4]: lines for title, *lines in map(str.splitlines, sections)}
    assert [json.loads(line) for line in printed["counts"]] == [
        {"word": "a", "value": 2},
        {"word": "b", "value": 2},
    ]
    assert printed["sorted"] == ["b\t1", "b\t1", "a\t1", "a\t1"]
    assert done.stderr.split()[-2:] == ["lines", "3"]
    assert not (tmp_path / "out").exists()


def test_it_samples_streaming_jobs_and_batches(tmp_path):
    streaming = {"mapper": "cut -c1", "reducer": "uniq -c"}
    assert sample(tmp_path, None, streaming=streaming).stdout.split() == ["2", "a", "1", "b"]
    code = "def job(lines): return lines.map_batches(lambda batch: batch)"
    rows = sample(tmp_path, code, output={"url": "out", "format": "csv"}).stdout.splitlines()
    assert [json.loads(row)["line"] for row in rows] == ["a b", "b", "a"]


def test_a_breakpoint_stops_in_the_mapper_and_quitting_ends_the_run(tmp_path):
    code = "def f(line):\n  breakpoint()\n  yield line\ndef job(lines): return lines.map(f)"
    done = sample(tmp_path, code, input="p line.upper()\nc\nc\nc\n")
    assert ("'A B'" in done.stderr, done.stdout) == (True, "a b\nb\na\n")
    done = sample(tmp_path, code, input="q\n", maxBadRecords=5)
    assert (done.returncode != 0, done.stdout) == (True, "")


def test_an_exception_is_shown_with_its_record(tmp_path):
    done = sample(tmp_path, "def job(lines): return lines.map(lambda line: [line[2]])")
    assert done.returncode == 1
    assert "IndexError" in done.stderr
    assert "in/1 line 2, on the record 'b'" in done.stderr


def test_a_file_that_the_job_leaves_open_is_flushed(tmp_path):
    code = f"""
    notes = open({str(tmp_path / "notes")!r}, "w")

    def job(lines):
        notes.write("loaded")
        return lines
    """
    assert sample(tmp_path, code).returncode == 0
    assert (tmp_path / "notes").read_text() == "loaded"


def test_a_profile_has_the_jobs_functions(tmp_path):
    write_files(tmp_path, FILES)
    profiler = [sys.executable, "-m", "cProfile", "-o", "profile", "-m", "podfold"]
    command = [*profiler, "run", write_manifest(tmp_path, TABLES), "--sample", "3"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    profile = pstats.Stats(str(tmp_path / "profile")).get_stats_profile()
    assert profile.func_profiles["words"].ncalls == "3"


def test_records_that_do_not_fit_the_outputs_schema_fail_it(tmp_path):
    code = "def job(lines): return lines.map(lambda line: [{'n': line}])"
    output = {"url": "out", "format": "parquet", "schema": {"n": "int64"}}
    done = sample(tmp_path, code, output=output)
    assert (done.returncode, "int64" in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(("then", "partitions"), [("", []), (".map_batches(lambda b: b)", ["p"])])
def test_it_does_not_print_a_row_that_the_schema_skips(tmp_path, then, partitions):
    rows = "lambda line: [{'n': 'x' if line == 'b' else str(len(line)), 'p': 'q'}]"
    schema = {"n": "int64", "p": "string"}
    output = {"url": "out", "format": "parquet", "schema": schema, "partitionBy": partitions}
    code = f"def job(lines): return lines.map({rows}){then}"
    done = sample(tmp_path, code, output=output, maxBadRecords=1)
    assert [json.loads(row)["n"] for row in done.stdout.splitlines()] == ["3", "1"]
    assert "skipped 1 record" in done.stderr
