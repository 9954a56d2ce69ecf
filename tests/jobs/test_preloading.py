"""What a run imports once, before it forks its slots."""

import gc
import json
import os

import msgspec
import pytest

from jobs import Finished, podfold, write_files, write_manifest
from podfold.code.fingerprint import ALL_VARIABLES, version_now
from podfold.spec import JobSpec
from podfold.worker.preload import preload, shared_modules


@pytest.mark.parametrize(
    ("input", "output", "more", "modules"),
    [
        ({"format": "jsonl"}, {"format": "jsonl"}, {}, []),
        ({"format": "jsonl", "types": {"n": "int64"}}, {}, {}, ["pyarrow.compute"]),
        ({"format": "csv"}, {}, {}, ["pyarrow.compute", "pyarrow.csv"]),
        ({}, {"tables": {"a": {"format": "parquet"}}}, {}, ["pyarrow.parquet"]),
        ({"format": "csv"}, {"format": "parquet"}, {"requirements": ["numpy==2.0.0"]}, []),
    ],
)
def test_arrow_is_shared_if_a_format_needs_it_and_the_job_brings_no_libraries(
    input, output, more, modules
):
    spec = {"module": "m", "inputs": {"i": {"url": "/i"} | input}, "output": {"url": "/o"} | output}
    assert shared_modules(msgspec.convert(spec | more, JobSpec)) == modules


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_slot_has_one_core_and_its_own_random_numbers_whoever_imports_arrow(
    tmp_path, monkeypatch, workers
):
    code = """
    import sys
    SHARED = "pyarrow" in sys.modules

    def look(row):
        import pyarrow
        pool = pyarrow.default_memory_pool().backend_name
        yield {"shared": SHARED, "cores": pyarrow.cpu_count(), "pool": pool}

    def job(rows):
        assert "numpy.random" not in sys.modules  # or all slots would draw the same numbers
        return rows.map(look)
    """
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("ARROW_DEFAULT_MEMORY_POOL", raising=False)
    write_files(tmp_path, {"in/a.csv": "n\n1\n"})
    inputs, output = {"rows": {"url": "in", "format": "csv"}}, {"url": "out", "format": "jsonl"}
    manifest = write_manifest(tmp_path, code, inputs=inputs, output=output)
    (line,) = Finished(podfold("run", manifest, f"--workers={workers}"), tmp_path / "out").lines
    assert json.loads(line) == {"shared": workers > 1, "cores": 1, "pool": "system"}


def test_the_variables_that_it_sets_are_in_no_fingerprint(monkeypatch):
    """A coordinator's pod lacks them, and would take that for a change in every incremental run."""
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(gc, "freeze", lambda: None)
    manifest = {"code": "pass", "inputs": {"rows": {"url": "/in"}}, "output": {"url": "/out"}}
    preload(msgspec.convert(manifest, JobSpec), slots=1)
    assert os.environ
    assert version_now(ALL_VARIABLES, os.environ) == version_now(ALL_VARIABLES, {})
