"""A word count for the cluster tests, with an answer that is worked out here."""

import random
from collections import Counter

_random = random.Random(1)
FILES = {
    f"{index:02}.txt": "".join(
        " ".join(f"w{_random.randrange(40)}" for _ in range(8)) + "\n" for _ in range(10)
    )
    for index in range(12)
}
WORDS = Counter(word for text in FILES.values() for word in text.split())
EXPECTED = sorted(f"{word}\t{count}" for word, count in WORDS.items())
EXACT_COUNTERS = {
    "mapInputRecords": 120,
    "mapOutputRecords": WORDS.total(),
    "reduceInputGroups": len(WORDS),
    "reduceOutputRecords": len(WORDS),
}

CODE = """
import time
import podfold

def job(lines, *, line_seconds="0", key_seconds="0"):
    def words(line):
        time.sleep(float(line_seconds))
        podfold.Counter("lines").add()
        for word in line.split():
            yield word, 1

    def add(word, counts):
        yield word, sum(counts)

    def total(word, counts):
        time.sleep(float(key_seconds))
        yield word, sum(counts)

    return lines.map(words).reduce(total, combiner=add)
"""


def upload(namespace):
    for name, text in FILES.items():
        namespace.put(f"in/{name}", text.encode())


def word_count(namespace, *, map_seconds=0, reduce_seconds=0, mode="ObjectStore", replicas=2):
    """A spec with about 12 maps and 4 reduces, each of which takes that long."""
    pods = {"replicas": replicas, "resources": {"requests": {"cpu": "200m"}}}
    return {
        "inputs": {"lines": {"url": f"{namespace.url}/in/", "splitSize": 340}},
        "code": CODE,
        "params": {"line_seconds": str(map_seconds / 10), "key_seconds": str(reduce_seconds / 10)},
        "shuffle": {"mode": mode, "partitions": 4},
        "mapper": pods,
        "reducer": pods,
    }


def assert_exact(job, seconds=120):
    status = job.succeeded(seconds)
    assert job.lines() == EXPECTED
    assert status["counters"].items() >= EXACT_COUNTERS.items()
    assert status["userCounters"] == {"lines": 120}
    return status
