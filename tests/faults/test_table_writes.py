"""A fault after each store write in turn, for a job that replaces partitions of several tables.

The usual tests take every sixth write of the commit, on S3 behind AWS's rule. The soak tests take
every write of the run, on every kind of store.
"""

import itertools
import json
import signal

import pandas  # noqa: F401  Arrow would import it in every forked task.
import pytest

import podfold.tables.partitioned  # noqa: F401  Forked tasks then need not import Arrow.
from podfold.coordinator.state import lease
from probe_job import LINES, Site, until
from rig import Fault

OTHER_STORES = "files", "azure", "gcs", "hdfs"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize(
        ("folder_url", "since"),
        [
            pytest.param("s3", "/_podfold/commits/", marks=pytest.mark.s3),
            pytest.param("s3", "", marks=[pytest.mark.s3, pytest.mark.soak]),
            *(pytest.param(name, "", marks=pytest.mark.soak) for name in OTHER_STORES),
        ],
        indirect=["folder_url"],
    ),
]

HOOKS = """
def job(lines):
    rows = lines.map(lambda line: [{"p": line[0], "line": TAG + line}])
    return {"table": rows.filter(lambda row: row["p"] in %r), "flat": rows}
"""


class FaultSince(Fault):
    """Counts the writes from the first whose description has a text."""

    def __init__(self, effect, after, since):
        super().__init__(effect, after)
        self._since = since

    def _consider(self, description):
        if self._writes.value or self._since in description:
            super()._consider(description)


def spec(site, tag, partitions, if_exists="ReplacePartitions"):
    spec = site.spec(HOOKS % partitions, tag=tag, maxAttempts=1)
    del spec["inputs"]["lines"]["splitSize"]
    tables = {"table": {"format": "jsonl", "partitionBy": ["p"]}}
    spec["output"] |= {"format": "jsonl", "ifExists": if_exists, "tables": tables}
    return spec


def each_write(effect, folder_url, since, tmp_path):
    """The old table has the partitions b and c, in more files than a run writes."""
    for count in itertools.count(1, 6 if since else 1):
        site, fault = (
            Site(f"{folder_url}/{count}", tmp_path / str(count)),
            FaultSince(effect, count, since),
        )
        files = {
            f"table/p={p}/part-0000{n}.jsonl": [x for x in LINES if x[0] == p][n::2]
            for p, n in itertools.product("bc", range(2))
        }
        for path, lines in files.items():
            text = "".join(json.dumps({"line": f"old{line}"}) + "\n" for line in lines)
            site.store.put(f"{site.output}/{path}", text.encode())
        for folder in ("", "table/"):
            listed = {"files": [path.removeprefix(folder) for path in files]}
            site.store.put(f"{site.output}/{folder}_SUCCESS", json.dumps(listed).encode())
        yield site, fault
        if not fault.struck:
            assert count > 10
            return


def committed(site):
    """Whose each folder is; it must be whole and unmixed. None without _SUCCESS."""
    if not (marker := site.marker()):
        return None
    parts = sorted(name for name in site.files() if "/part-" in name)
    assert parts == [f"out/{path}" for path in marker["files"]]
    tags = {}
    for folder, paths in itertools.groupby(parts, lambda path: path.split("/")[-2]):
        text = b"".join(site.store.read(f"{site.url}/{path}") for path in paths)
        lines = sorted(json.loads(row)["line"] for row in text.splitlines())
        tags[folder] = tag = lines[0][:-2]
        assert lines == [tag + line for line in LINES if folder in ("flat", f"p={line[0]}")]
    return tags


def litter(site):
    return [name for name in site.litter() if not name.endswith((".jsonl", "/_SUCCESS"))] + [
        upload.url for upload in site.store.uploads(site.output)
    ]


OLD = {"p=b": "old", "p=c": "old"}
NEW = {"flat": "new", "p=a": "new", "p=b": "new", "p=c": "old"}


@pytest.mark.parametrize("effect", ["kill", pytest.param("lose the reply", marks=pytest.mark.soak)])
def test_a_commit_that_is_broken_off_after_any_write_is_finished(
    effect, folder_url, since, tmp_path, rigs
):
    for site, fault in each_write(effect, folder_url, since, tmp_path):
        rig = rigs(site, spec(site, "new", "ab"))
        rig.start_coordinator(fault)
        rig.start_worker()
        if not rig.finish():
            assert committed(site) in (OLD, None, NEW)
            rig.start_coordinator()
        assert rig.finish().succeeded, rig.outcome
        assert committed(site) == NEW
        assert litter(site) == []
        rig.close()


def test_a_run_that_is_abandoned_after_any_write_is_never_covered_up_and_harms_no_later_one(
    folder_url, since, tmp_path, rigs
):
    def later_run(*arguments):
        later = rigs(site, spec(site, *arguments), [(lease, "LEASE_SECONDS", 0)])
        later.start_coordinator()
        later.start_worker()
        outcome = later.finish()
        later.close()
        return outcome

    refusals = 0
    for site, fault in each_write("freeze", folder_url, since, tmp_path):
        rig = rigs(site, spec(site, "new", "ab"))
        zombie = rig.start_coordinator(fault)
        worker = rig.start_worker()
        rig.until(lambda zombie=zombie: zombie.frozen)
        rig.evict(worker)  # Or it could begin uploads after the later run has ended.
        before = committed(site)
        outcome = later_run("later", "c")
        if before is None:
            assert "abandoned while it replaced" in outcome.message
            assert "'table/p=b'" in outcome.message
            assert committed(site) is None
            assert later_run("later", "b", "Replace").succeeded
            expected, refusals = {"flat": "later", "p=b": "later"}, refusals + 1
        else:
            assert outcome.succeeded, outcome
            expected = before | {"flat": "later", "p=c": "later"}
        zombie.send(signal.SIGCONT)
        if fault.struck:
            until(lambda zombie=zombie: zombie.ended)
        assert committed(site) == expected
        assert litter(site) == []
        rig.close()
    assert refusals > 1
