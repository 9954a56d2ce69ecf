"""One suite of laws for every built-in aggregator, and each one's answer."""

import bisect
import math
import random
import statistics
from collections import OrderedDict, namedtuple
from dataclasses import dataclass
from fractions import Fraction

import pytest

from podfold import Aggregator, agg
from podfold.testing import check_laws, run_job

_random = random.Random(7)
INTEGERS = [_random.randint(-50, 50) for _ in range(300)]
FLOATS = [_random.uniform(-1e3, 1e3) for _ in range(300)]
HUGE = [2**62, 2**63 - 1, 2**62, -5, 2**70, 2**62]
NUMBERS = {"integers": INTEGERS, "floats": FLOATS, "huge": HUGE, "mixed": [1, 1.0, 2.5, 0, -3, 2]}
ANSWERS = {
    "sum": (agg.sum(), sum),
    "count": (agg.count(), len),
    "min": (agg.min(), min),
    "max": (agg.max(), max),
    "mean": (agg.mean(), statistics.fmean),
    "variance": (agg.variance(), statistics.variance),
    "population variance": (agg.variance(ddof=0), lambda v: float(statistics.pvariance(v))),
    "top": (agg.top(3), lambda values: sorted(values, reverse=True)[:3]),
    "union": (agg.union(), set),
    "approx_distinct": (agg.approx_distinct(), lambda values: len(set(values))),
    "row": (agg.row(n=agg.count(), most=agg.max()), lambda v: {"n": len(v), "most": max(v)}),
}


def result(aggregator, values):
    def job(rows):
        return rows.map(lambda value: [("key", value)]).aggregate(aggregator)

    ((_, found),) = run_job(job, rows=values)
    return found


@pytest.mark.parametrize("numbers", NUMBERS)
@pytest.mark.parametrize("name", ANSWERS)
def test_it_is_lawful_and_right(name, numbers):
    (aggregator, answer), values = ANSWERS[name], NUMBERS[numbers]
    check_laws(aggregator, values)
    expected = answer(values)
    assert result(aggregator, values) == (
        pytest.approx(expected) if isinstance(expected, float) else expected
    )


def test_bits_are_lawful_and_right():
    check_laws(agg.bit_or(), [1, 4, 2**80, 1])
    assert result(agg.bit_or(), [1, 4, 2**80, 1]) == 2**80 + 5


def test_variance_stays_accurate_at_a_large_offset():
    for offset in (10**18, 1e9):
        values = [offset + number for number in INTEGERS]
        exact = statistics.variance(map(Fraction, values))
        assert result(agg.variance(), values) == pytest.approx(float(exact), rel=1e-12)


def test_a_nan_wins_wherever_it_stands():
    for values in ([math.nan, 1.0, 2.0], [1.0, 2.0, math.nan]):
        assert math.isnan(result(agg.min(), values))
        assert math.isnan(result(agg.max(), values))


def test_a_distinct_count_is_within_three_standard_errors():
    values = [f"user-{n % 60_000}" for n in range(100_000)]
    assert result(agg.approx_distinct(), values) == pytest.approx(60_000, rel=3 * 0.008)


def test_quantiles_are_within_one_percent_in_rank():
    values = [random.Random(n).lognormvariate(3, 2) for n in range(20_000)]
    fractions, ordered = (0, 0.01, 0.5, 0.9, 0.99, 1), sorted(values)

    def ranks(estimates):
        return [bisect.bisect(ordered, each) / len(values) for each in estimates]

    assert ranks(result(agg.quantiles(*fractions), values)) == pytest.approx(fractions, abs=0.01)
    check_laws(agg.quantiles(0, 1), values[:500])


def test_the_laws_catch_a_mean_of_means():
    class Halving(Aggregator):
        def lift(self, value):
            return value

        def merge(self, a, b):
            return (a + b) / 2

    with pytest.raises(AssertionError, match=r"\(sum, count\)"):
        check_laws(Halving(), [10, 20, 90])


@dataclass
class Hit:
    user: str
    ms: int


Pair = namedtuple("Pair", "user ms")


@pytest.mark.parametrize("kind", [dict, OrderedDict, Hit, Pair])
def test_a_row_gives_each_member_its_field(kind):
    hits = [("/", kind(user=user, ms=ms)) for user, ms in [("z", 10), ("a", 30), ("z", 20)]]
    row = agg.row(ms=agg.max(), user=agg.approx_distinct(), count=agg.count())
    found = run_job(lambda hits: hits.aggregate(row), hits=hits)
    assert found == [("/", {"ms": 30, "user": 2, "count": 3})]
