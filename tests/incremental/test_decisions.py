"""The fingerprint, the catalogue's format, and how many bundles compaction leaves."""

import random

import msgspec
import pytest

from podfold.code import declared
from podfold.code.fingerprint import Observed, changes
from podfold.coordinator import history
from podfold.coordinator.incremental import compaction
from podfold.coordinator.incremental.catalogue import (
    Catalogue,
    KeptFile,
    Leaf,
    Shortcut,
    Unusable,
    Versions,
    decode_catalogue,
    encode_catalogue,
    leaves,
)
from podfold.coordinator.incremental.fingerprint import JobAsLoaded
from podfold.coordinator.incremental.reuse import choose, place_of, spot_checks
from podfold.protocol.pieces import Entry, Piece, Split
from podfold.protocol.products import Bundle
from podfold.protocol.run import Run
from podfold.protocol.shapes import StepShape
from podfold.scheduler import Mergeable
from podfold.spec import JobSpec
from simulation.pipeline import Pipeline
from simulation.world import MemoryStore

LOGS = {"url": "s3://b/logs", "format": "jsonl", "partitionBy": ["day"]}
SPEC = {
    "inputs": {"logs": LOGS},
    "output": {"url": "s3://b/out"},
    "code": "old",
    "params": {"taken": "1", "placed": "1"},
    "incremental": {"enabled": True},
    "maxBadRecords": 5,
}


def fingerprint(image_id="sha256:1", pod="mapper-0", **fields):
    spec = msgspec.convert(SPEC | fields, JobSpec)
    shapes, loaded = [StepShape("", ["logs"], True)], Observed(declared.of_job(spec, {}))
    job = JobAsLoaded(
        Run("r", "r", spec), MemoryStore(), shapes, loaded, ["taken"], {pod: image_id}
    )
    return job.versions().declared


def with_main(**container):
    return {"podTemplate": {"spec": {"containers": [{"name": "main", **container}]}}}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"inputs": {"logs": LOGS | {"where": {"day": {"from": "2026"}}, "splitSize": 9}}}, None),
        ({"output": {"url": "s3://b/2026", "format": "csv"}}, None),
        ({"params": {"taken": "1", "placed": "2"}}, None),
        ({"maxBadRecords": 9, "mapper": {"replicas": 9}, "runId": "again"}, None),
        ({"shuffle": {"mode": "Sidecar", "compression": "zstd"}}, None),
        ({"incremental": {"enabled": True, "readOnly": True}}, None),
        ({"podTemplate": {"spec": {"nodeSelector": {"disk": "ssd"}}}}, None),
        ({"pod": "mapper-1"}, None),
        ({"image_id": "sha256:2"}, "the image"),
        ({"code": "new"}, "the job's code"),
        ({"params": {"taken": "2", "placed": "1"}}, "the parameter taken"),
        ({"inputs": {"logs": LOGS | {"columns": ["url"]}}}, "`inputs.logs.columns`"),
        ({"incremental": {"enabled": True, "version": "2"}}, "`incremental.version`"),
        ({"shuffle": {"partitions": 3}}, "`shuffle.partitions`"),
        ({"maxBadRecords": "1%"}, "`maxBadRecords`"),
        ({"image": "other"}, "`image`"),
        ({"requirements": ["other"]}, "`requirements`"),
        (with_main(env=[{"name": "A", "value": "b"}]), "`podTemplate`"),
    ],
)
def test_only_what_map_output_depends_on_changes_the_fingerprint(fields, named):
    assert changes(fingerprint(), fingerprint(**fields)) == ([named] if named else [])


def leaf_of(file):
    return Leaf(KeptFile(f"{file.url}.{file.etag}", 1), Split(0, [Piece(file, 0, file.size)]))


@pytest.mark.parametrize(("splits", "runs"), [(0, 1), (2, 1), (3, 1), (10, 4)])
def test_the_spot_check_comes_to_every_split_in_turn(splits, runs):
    trees = [leaf_of(Entry(str(n), 1, "x")) for n in range(splits)]
    turns = [[leaf.bundle.name for leaf in spot_checks(trees, 5 + run)] for run in range(runs)]
    assert {name for turn in turns for name in turn} == {leaf.bundle.name for leaf in trees}
    assert all(len(turn) == len(set(turn)) == min(splits, 3) for turn in turns)


def test_no_damage_to_a_catalogue_goes_unnoticed():
    catalogue = Catalogue(Versions({"a": "b"}), 1, {0: [leaf_of(Entry("a", 1, "x"))]})
    data = encode_catalogue(catalogue, "/kept")
    assert decode_catalogue(data, "/kept") == catalogue
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            with pytest.raises(Unusable):
                decode_catalogue(damaged, "/kept")


def after_a_run(trees, files, serials):
    """The forest that a run leaves, by the real decisions but with no store and no tasks."""
    reuse = choose(trees, [files], Catalogue(steps={0: trees}).names())
    roots = {tree.bundle.name: tree for tree in [*reuse.trees, *map(leaf_of, reuse.files[0])]}
    for _ in range(compaction.level(len(files))):
        places = {name: [place_of(x.split) for x in leaves([roots[name]])] for name in roots}
        ordered = sorted(roots, key=lambda name: min(places[name]))
        bundles = [Mergeable(Bundle(name, 1), 0, len(places[name]), {}) for name in ordered]
        for merge in compaction.choose_compactions(0, 16, bundles):
            name = f"merge.{next(serials)}"
            roots[name] = Shortcut(KeptFile(name, 1), [roots.pop(x.url) for x in merge.bundles])
    return [*roots.values()]


@pytest.mark.parametrize(
    ("window_hours", "runs"),
    [(120, 250), *(pytest.param(hours, 1000, marks=pytest.mark.soak) for hours in (720, 1000))],
)
def test_a_reducer_reads_at_most_40_bundles_despite_late_and_rewritten_files(window_hours, runs):
    rng, serials = random.Random(1), iter(range(10_000))
    files, trees, most = {}, [], 0
    for hour in range(runs):
        oldest = max(0, hour - hour % 24 - window_hours)
        urls = [f"{hour:04}/log"]
        if rng.random() < 0.1:
            urls.append(f"{rng.randint(oldest, hour):04}/{rng.choice(['log', 'late'])}")
        files |= {url: Entry(url, 1, str(hour)) for url in urls}
        listed = [file for url, file in files.items() if url >= f"{oldest:04}"]
        trees = after_a_run(trees, listed, serials)
        most = max(most, len(trees))
    assert most <= 40


def test_only_the_history_of_old_incremental_runs_is_removed(monkeypatch):
    monkeypatch.setattr(history, "MAX_REPEATED_RUNS", 2)
    pipeline, own = Pipeline(1), "s3://bucket/out/_podfold"
    pipeline.store.put(f"{own}/history/plain.json", b"{}")
    runs = []
    for _ in range(4):
        pipeline.add_hour()
        runs.append(pipeline.run(pipeline.new_job()).run.id)
        pipeline.store.put(f"{own}/logs/{runs[-1]}/attempt.log", b"")
    names = {file.url.rpartition("/")[2] for file in pipeline.store.list(f"{own}/history")}
    assert names == {"plain.json", "expiring", *(f"{run}.history" for run in runs[2:])}
    assert {file.url.split("/")[-2] for file in pipeline.store.list(f"{own}/logs")} == {*runs[2:]}
