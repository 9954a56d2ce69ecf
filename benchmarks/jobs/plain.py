"""The benchmark jobs on plain Python functions. `which` picks one."""

from collections.abc import Iterator

import mappers

from podfold import Dataset, agg


def total(word: str, counts: Iterator[int]) -> Iterator[tuple[str, int]]:
    yield word, sum(counts)


def add_up(url: str, tallies: Iterator[tuple[int, int]]) -> Iterator[tuple[str, tuple[int, int]]]:
    latency = count = 0
    for part, weight in tallies:
        latency += part
        count += weight
    yield url, (latency, count)


def mean(url: str, tallies: Iterator[tuple[int, int]]) -> Iterator[tuple[str, float]]:
    for _, (latency, count) in add_up(url, tallies):
        yield url, latency / count


def sessions(user: str, timestamps: Iterator[int]) -> Iterator[str]:
    for first, last, events in mappers.sessions(timestamps):
        yield f"{user}\t{first}\t{last}\t{events}"


def job(lines: Dataset, *, which: str) -> Dataset:
    return {
        "wordcount": lines.map(mappers.words).reduce(total, combiner=total),
        "wordcount-sum": lines.map(mappers.words).aggregate(agg.sum()),
        "sort": lines.map(mappers.records).sort(),
        "mean": lines.map(mappers.latencies).reduce(mean, combiner=add_up),
        "sessions": lines.map(mappers.visits).reduce(sessions, order_by=lambda time: time),
    }[which]
