"""One key with 300 MB of values, in tasks that report the most memory that they ever held."""

import json

import pytest

from jobs import run_job

pytestmark = pytest.mark.slow

ROWS = 150_000
MOST_MEGABYTES = 120
HEAD = f"""
import resource
import podfold

def rows(line):
    key, count = line.split()
    for number in range(int(count)):
        yield key, (number * 7919 % int(count), "x" * 2000)
    assert megabytes() < {MOST_MEGABYTES}

def megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
"""


def run(folder, code, text, **spec):
    job = run_job(folder, HEAD + code, text, shuffle={"sortBuffer": "8Mi"}, maxAttempts=1, **spec)
    assert job.counters["spills"] > 30
    return {key: json.loads(value) for key, value in (line.split("\t") for line in job.lines)}


def test_one_users_values_arrive_in_order_and_can_be_kept_for_a_second_pass(tmp_path):
    code = """
def twice(user, values):
    values = podfold.keep(values)
    passes = [sum(n == place for place, (n, _) in enumerate(values)) for _ in range(2)]
    yield user, [len(values), *passes, megabytes()]

def job(lines):
    return lines.map(rows).reduce(twice, order_by=lambda value: value[0])
"""
    found = run(tmp_path, code, f"crawler {ROWS}\nreader 3\n")
    assert found["crawler"][:3] == [ROWS] * 3
    assert found["reader"][:3] == [3] * 3
    assert found["reader"][3] < MOST_MEGABYTES


def test_a_join_holds_neither_side_of_a_key(tmp_path):
    code = """
from podfold import agg

def numbers(match):
    key, ((left, _), (right, _)) = match
    yield key, {"n": 1, "sum": left + right, "memory": megabytes()}

def job(left, right):
    summary = agg.row(n=agg.count(), sum=agg.sum(), memory=agg.max())
    return left.map(rows).join(right.map(rows)).map(numbers).aggregate(summary)
"""
    text = {"left": f"a {ROWS}\nb 2\n", "right": f"a 2\nb {ROWS}\n"}
    found = run(tmp_path, code, text, inputs={side: {"url": f"in/{side}"} for side in text})
    for key in "ab":
        assert found[key].pop("memory") < MOST_MEGABYTES
        assert found[key] == {"n": 2 * ROWS, "sum": 2 * sum(range(ROWS)) + ROWS}


def test_kept_values_and_waiting_rows_lie_in_the_attempts_folder(tmp_path):
    code = """
        import contextlib, os
        import podfold

        def rows(key, values):
            kept = podfold.keep("x" * 1000 for _ in range(30_000))
            yield from ({"text": text, "key": key} for text in kept)
            for number in os.listdir("/proc/self/fd"):
                with contextlib.suppress(OSError):
                    if (path := os.readlink(f"/proc/self/fd/{number}")).endswith("(deleted)"):
                        yield {"text": path, "key": key}

        def job(lines):
            return lines.map(lambda line: [(line, 1)]).reduce(rows)
    """
    output = {"url": "out", "format": "csv", "partitionBy": ["key"]}
    job = run_job(tmp_path, code, "a\n", output=output)
    paths = [line for line in job.lines if "(deleted)" in line and "/dev/zero" not in line]
    assert len(paths) == 2
    assert all("/attempts/" in path for path in paths)
