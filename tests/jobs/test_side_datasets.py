"""`side=` and `join(broadcast=True)`: datasets that every task holds in memory."""

from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pytest

from in_process import run_in_process
from jobs import write_files
from podfold import agg
from podfold.coordinator import side_limit
from podfold.errors import JobError
from podfold.local.in_process import Collector, Feed, in_process
from podfold.spec import Input, JobSpec, Output
from podfold.steps.python import sides
from podfold.steps.python.load import steps_of
from podfold.tasks.program import Program
from podfold.testing import run_job

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
NAN = float("nan")


@pytest.mark.parametrize("how", ["inner", "left"])
@pytest.mark.parametrize(
    ("lefts", "rights"),
    [
        (["a", "b", "a", None], ["a", "a", None, "c"]),
        ([1, 2, True], [1.0, 3.0]),
        ([1.0, 2.0, 2.5, NAN], [1.0, NAN]),
        ([1.0, 2.0], [1]),
        ([1.0], []),
        ([1.0, 2], [1.0]),
        ([Decimal("1.0"), Decimal("2.125")], [Decimal(1)]),
        ([Decimal("1.0"), 2.5], [Decimal(1)]),
        ([Decimal("1.0"), Decimal("2.5")], [Decimal("1.00")]),
        ([(1.0, "a"), (2.0, "b")], [(1.0, "a")]),
        ([np.int64(1), np.int64(2)], [1]),
        ([np.float32(1)], [1.0]),
        ([NOON.astimezone(timezone(timedelta(hours=2)))], [NOON]),
        ([b"a", "a"], [b"a"]),
    ],
)
def test_a_broadcast_join_gives_what_a_shuffled_one_does(lefts, rights, how):
    def joined(broadcast):
        pairs = [[(key, [n]) for n, key in enumerate(keys)] for keys in (lefts, rights)]
        found = run_job(lambda a, b: a.join(b, how, broadcast=broadcast), a=pairs[0], b=pairs[1])
        return sorted(map(repr, found))

    assert joined(True) == joined(False)


@pytest.mark.parametrize("after", ["", ".distinct()"])
def test_a_broadcast_joins_keys_have_the_type_that_all_tasks_keys_need(tmp_path, after):
    write_files(tmp_path, {"in/a": "1.0\n", "in/b": "2.125\n", "in/c": "3\n"})
    code = f"""
from decimal import Decimal
def job(lines):
    left, right = (lines.map(lambda line: [(Decimal(line), 0)]) for _ in range(2))
    joined = left.join(right.filter(lambda pair: pair[0] != 2.125), broadcast=True)
    return joined.map(lambda match: [str(match[0])]){after}
"""
    inputs = {"lines": {"url": "in", "splitSize": 4}}
    outcome = run_in_process(tmp_path, inputs=inputs, output={"url": "out"}, code=code)
    assert outcome.succeeded, outcome.message
    lines = "".join(path.read_text() for path in sorted(tmp_path.glob("out/part-*"))).split()
    assert lines == ["1.000", "3.000"]


def test_a_broadcast_join_that_can_match_nothing_fails():
    with pytest.raises(JobError, match="left keys are str and its right keys are number"):
        run_job(lambda a, b: a.join(b, broadcast=True), a=[("1", 0)], b=[(1, 0)])


def test_a_broadcast_join_takes_only_pairs():
    with pytest.raises(JobError, match=r"pair is needed here, but the record is \['k', 0\]"):
        run_job(lambda a, b: a.join(b, broadcast=True), a=[["k", 0]], b=[("k", 0)])


def test_each_match_has_values_of_its_own():
    def grow(match):
        for value in match[1]:
            value.append(0)
        yield match[1]

    pairs = [("k", [])] * 2
    found = run_job(lambda a, b: a.join(b, broadcast=True).map(grow), a=pairs, b=pairs)
    assert found == [([0], [0])] * 4


def test_a_side_may_come_from_the_dataset_that_is_mapped():
    def job(words):
        counts = words.map(lambda word: [(word, 1)]).aggregate(agg.sum())
        total = counts.map(lambda pair: [(None, pair[1])]).aggregate(agg.sum())
        return counts.map(lambda pair, all: [(pair[0], pair[1] / all[0][1])], side={"all": total})

    assert run_job(job, words=list("abaa")) == [("a", 0.75), ("b", 0.25)]


@pytest.mark.parametrize("change", [list.pop, lambda rows: rows[0]["tags"].add(1)])
def test_a_mapper_that_changes_a_side_fails(change):
    def meddle(record, rows):
        change(rows)

    with pytest.raises(JobError, match=r"side dataset rows of meddle\(\) was changed"):
        run_job(lambda a, b: a.map(meddle, side={"rows": b}), a=[1], b=[{"tags": set()}])


def test_a_mapper_must_take_the_keyword():
    with pytest.raises(TypeError, match="cannot take a record and the side datasets rows"):
        run_job(lambda a: a.map(lambda record: [], side={"rows": a}), a=[1])


def run_with_side(folder, kill_at=lambda task: False, **spec):
    (folder / "in").write_text("".join(f"{n}\n" for n in range(100)))
    code = "job = lambda a, b: a.map(lambda n, b: [(n, len(b))], side={'b': b}).sort(partitions=1)"
    inputs = {"a": {"url": "in", "splitSize": 50}, "b": {"url": "in"}}
    return run_in_process(folder, kill_at, inputs=inputs, output={"url": "out"}, code=code, **spec)


def test_a_process_decodes_a_side_once(tmp_path, monkeypatch):
    reads, read = [], sides.read_stored
    monkeypatch.setattr(sides, "read_stored", lambda *each: reads.append(1) or read(*each))
    assert run_with_side(tmp_path).succeeded
    assert (tmp_path / "out/part-00000").read_text().count("\t100\n") == 100
    assert len(reads) == 1


def test_a_side_that_is_too_large_fails_before_any_task_reads_it(tmp_path, monkeypatch):
    monkeypatch.setattr(side_limit, "MOST_SIDE_BYTES", 100)
    steps = set()
    outcome = run_with_side(tmp_path, lambda task: steps.add(task.step))
    assert "too much for every task of step 2 to hold" in outcome.message
    assert steps == {0}


def test_a_sample_reads_an_input_whole_if_it_is_only_a_side(tmp_path):
    (tmp_path / "in").write_text("".join(f"{n}\n" for n in range(100)))
    inputs = {name: Input(str(tmp_path / "in")) for name in "ab"}
    steps = steps_of(lambda a, b: a.map(lambda n, b: [len(b)], side={"b": b}), ["a", "b"], {})
    sink = Collector([1], writes=False)
    with in_process("test", JobSpec(inputs, Output("/out"), code=""), tmp_path) as here:
        here.run_steps(Program(steps, tap=sink), Feed(record_limit=lambda task: 3))
    assert [n for chunk in sink.chunks_of(1) for n in chunk.records] == [100] * 3
