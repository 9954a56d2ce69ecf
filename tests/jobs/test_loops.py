"""`.iterate` runs its rounds until a counter stays at zero."""

import inspect
import json
from functools import partial

import pytest

from in_process import run_in_process
from podfold import Counter, agg
from podfold.errors import JobError
from podfold.protocol.tasks import MapTask, ReduceTask
from podfold.testing import run_job

pytestmark = pytest.mark.slow


def halve(n):
    Counter("changed").add(n > 1)
    yield max(1, n // 2)


def halving(numbers, limit=1000, until_zero="changed"):
    return numbers.iterate(lambda each: each.map(halve), until_zero=until_zero, limit=limit)


def test_labels_spread_over_links_that_are_computed_once():
    calls = []

    def both_ways(link):
        calls.append(link)
        return [link, link[::-1]]

    def least(node, labels):
        labels = list(labels)
        own = next(label for label, is_own in labels if is_own)
        Counter("changed").add(min(labels)[0] < own)
        yield node, min(labels)[0]

    def spread(edges, labels):
        offers = labels.join(edges.map(both_ways)).map(lambda m: [(m[1][1], (m[1][0], False))])
        return offers.union(labels.map(lambda p: [(p[0], (p[1], True))])).reduce(least)

    def job(nodes, edges):
        labels = nodes.map(lambda node: [(node, node)])
        return labels.iterate(partial(spread, edges), until_zero="changed", limit=50)

    edges = [(0, 1), (1, 2), (2, 3), (5, 4)]
    assert dict(run_job(job, nodes=range(7), edges=edges)) == dict(enumerate([0, 0, 0, 0, 4, 4, 6]))
    assert calls == edges


def test_the_last_round_that_the_limit_allows_must_add_nothing():
    assert run_job(lambda numbers: halving(numbers, limit=4), numbers=[8]) == [1]
    with pytest.raises(JobError, match="round 3 still added 1 to the counter 'changed'; raise"):
        run_job(lambda numbers: halving(numbers, limit=3), numbers=[8])


@pytest.mark.parametrize("name", ["changes", "moved"])
def test_a_misspelt_counter_is_refused(name):
    with pytest.raises(JobError, match=rf"watches the counter '{name}', but .* 'changed'"):
        run_job(lambda numbers: halving(numbers, until_zero=name), numbers=[8])


@pytest.mark.parametrize("pairs", [[], [("b", [1, "b"]), ("a", {"n": 2.5})]])
@pytest.mark.parametrize("f", [lambda d: d.sort(), lambda d: d.map(lambda pair: [pair])])
def test_a_round_that_changes_no_record_need_not_use_its_counter(pairs, f):
    found = run_job(lambda pairs: pairs.iterate(f, until_zero="n", limit=2), pairs=pairs)
    assert dict(found) == dict(pairs)


def test_loops_follow_one_another_and_their_start_stays_what_it_was():
    def job(numbers):
        start = numbers.map(lambda n: [n + 1])
        again = halving(halving(start).map(lambda n: [n * 20]).union(start))
        return {"again": again, "start": start}

    assert run_job(job, numbers=[7]) == {"again": [1, 1], "start": [8]}


def test_a_loop_repeats_no_step_that_was_described_after_its_start():
    def job(pairs, numbers):
        start = pairs.aggregate(agg.sum())
        others = halving(numbers).map(lambda n: [("k", n)])
        return start.iterate(partial(one_less, others), until_zero="less", limit=9)

    assert run_job(job, pairs=[("k", 3)], numbers=[64]) == [("k", 0)]


def test_a_loop_keeps_what_it_reads_when_its_start_shares_an_earlier_steps_tasks(tmp_path):
    code = """
from functools import partial
from podfold import Counter, agg

def job(lines):
    ones = lines.map(lambda line: [(line, 1)]).aggregate(agg.min())
    start = lines.map(lambda line: [(line, 3)])
    return {"t": start.iterate(partial(one_less, ones), until_zero="less", limit=9)}
""" + inspect.getsource(one_less)
    (tmp_path / "in").write_text("k\n")
    outcome = run_in_process(
        tmp_path, inputs={"lines": {"url": "in"}}, output={"url": "out"}, code=code
    )
    assert outcome.succeeded, outcome.message
    assert (tmp_path / "out/t/part-00000").read_text() == "k\t0\n"


def one_less(steps, pairs):
    def less(match):
        key, (n, step) = match
        Counter("less").add(n > 0)
        yield key, n - step * (n > 0)

    return pairs.join(steps).map(less)


def leaking(numbers):
    inside = []
    numbers = numbers.iterate(lambda d: inside.append(d) or d, until_zero="n", limit=2)
    return numbers.union(*inside)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda numbers: numbers.iterate(halving, until_zero="n", limit=2), "nested loops"),
        (lambda numbers: numbers.iterate(lambda _: numbers, until_zero="n", limit=2), "not depend"),
        (leaking, "used after the loop"),
    ],
)
def test_a_loop_without_one_meaning_is_refused(job, message):
    with pytest.raises(JobError, match=message):
        run_job(job, numbers=[1])


def test_a_round_may_use_its_own_dataset_as_a_side():
    def without_greatest(numbers):
        def drop(n, greatest):
            Counter("dropped").add(is_dropped := n > 2 and [n] == greatest)
            return [] if is_dropped else [n]

        return numbers.map(drop, side={"greatest": numbers.top(1)})

    def job(numbers):
        rest = numbers.iterate(without_greatest, until_zero="dropped", limit=9)
        return rest.map(lambda n: [("sum", n)]).aggregate(agg.sum())

    assert run_job(job, numbers=range(6)) == [("sum", 3)]


CODE = """
from podfold import Counter

def halve(key, values):
    n = sum(values)
    Counter("changed").add(n > 1)
    yield key, max(1, n // 2)

def job(lines):
    pairs = lines.map(lambda line: [(line, int(line))])
    return pairs.iterate(lambda each: each.reduce(halve), until_zero="changed", limit=1000)
"""


def run_halving(folder, kill_at):
    (folder / "in").write_text("32\n3\n")
    spec = {"inputs": {"lines": {"url": "in"}}, "output": {"url": "out"}, "code": CODE}
    outcome = run_in_process(folder, kill_at, **spec)
    assert outcome.succeeded, outcome.message
    assert (folder / "out/part-00000").read_text() == "3\t1\n32\t1\n"
    assert outcome.user_counters == {"changed": 6}
    assert "iterated for 6 rounds, and the counters cover all rounds" in outcome.message


def test_only_one_rounds_data_is_kept_and_the_history_folds_the_rounds(tmp_path):
    stored = []

    def look(task):
        if isinstance(task, ReduceTask):
            stored.append(len(list(tmp_path.glob("out/**/steps/*/*"))))

    run_halving(tmp_path, look)
    assert stored == [1] * 6
    (history,) = tmp_path.glob("out/_podfold/**/*.history")
    steps = json.loads(history.read_text())["steps"]
    assert [(step["loop"], step["rounds"]) for step in steps] == [(None, 0), (0, 6), (None, 0)]
    assert steps[1]["partitionRecords"] == [12]


@pytest.mark.parametrize("tasks", range(1, 15))
def test_a_new_coordinator_goes_on_in_the_same_round(tmp_path, tasks):
    seen = []

    def kill_at(task):
        seen.extend([task] * isinstance(task, MapTask | ReduceTask))
        return len(seen) == tasks

    run_halving(tmp_path, kill_at)
    assert len(seen) == tasks
