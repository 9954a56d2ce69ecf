"""A job for each verb whose memory growth.py measures. Each writes one record for each line."""

from podfold import Counter, agg

ROUNDS = 2


def next_round(pair):
    key, (done, line) = pair
    Counter("unfinished").add(done + 1 < ROUNDS)
    yield key, (done + 1, line)


def iterate(lines):
    def one_round(pairs):
        return pairs.map(next_round).reduce(lambda key, values: ((key, each) for each in values))

    pairs = lines.map(lambda line: [(line[:16], (0, line))])
    last = pairs.iterate(one_round, until_zero="unfinished", limit=ROUNDS)
    return last.map(lambda pair: [pair[0]])


def repartition(lines):
    return lines.repartition(2).map(lambda line: [line[:16]])


def side(lines):
    """The side datasets are counts by first digit, so their size is fixed."""
    pairs = lines.map(lambda line: [(line[0], line)])
    counts = pairs.aggregate(agg.count())
    matches = pairs.join(counts, broadcast=True)
    return matches.map(lambda match, all: [(match[0], len(all))], side={"all": counts})


def write(lines):
    return lines.map(lambda line: [{"part": "a" if line[0] < "c" else "b", "line": line}])


def read(rows):
    return rows.map(lambda row: [row["line"][:16]])


def job(data, *, which):
    return {each.__name__: each for each in (iterate, repartition, side, write, read)}[which](data)
