"""One suite of laws for every built-in aggregator, and each one's answer."""

import bisect
import datetime as dt
import functools
import math
import random
import statistics
from collections import OrderedDict, namedtuple
from dataclasses import dataclass
from decimal import Decimal, localcontext
from fractions import Fraction

import datasketches
import numpy as np
import pytest

from podfold import Aggregator, agg
from podfold.agg import core, distinct
from podfold.agg.identity import identity
from podfold.errors import BadYield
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
    "count_distinct": (agg.count_distinct(), lambda values: len(set(values))),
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


def test_a_small_distinct_count_is_exact_where_a_sketch_would_miss_a_value():
    values = [24182, 25628]  # A sketch gives these two one hash.
    padding = [f"user-{n}" for n in range(254)]
    assert result(agg.approx_distinct(), values + padding) == 256
    assert result(agg.approx_distinct(), [*values, *padding, "one too many"]) == 256


@pytest.mark.parametrize("count", [256, 257, 768, 769, 1536, 1537, 3000, 40_000])
def test_a_distinct_count_is_the_librarys_own_from_one_size_on_however_it_is_split(count):
    distinct, values = agg.approx_distinct(), [f"user-{n}" for n in range(count)] * 2
    sketch, union = sketch_of(values), datasketches.hll_union(14)
    union.update(sketch)
    union.update(sketch)
    expected = count if count <= 256 else round(union.get_estimate())
    for size in (16, 256, 257, 2000, len(values)):
        states = [distinct.lift_all(values[at : at + size]) for at in range(0, len(values), size)]
        merged = distinct.merge_all(states)
        assert (bool(merged[1]), distinct.finish(merged)) == (count > 256, expected)
        assert (
            distinct.finish(functools.reduce(distinct.merge, [*states[:200], merged])) == expected
        )


def test_a_distinct_count_is_lawful_around_the_size_where_it_becomes_a_sketch():
    check_laws(agg.approx_distinct(), list(range(300)))


def sketch_of(values):
    sketch = datasketches.hll_sketch(14, datasketches.HLL_8)
    for value in values:
        sketch.update(identity(value))
    return sketch


def test_values_are_hashed_as_the_library_hashes_their_identities():
    texts = ["abcdefg"[n % 7] * n for n in range(140)] + [f"a{chr(n)}" for n in range(300)]
    others = ["'\"", "\ud800", "\U0001f600", np.str_("a"), -1, 2**70, 0.5, True, b"", (1, "a")]
    for value in texts + others:
        coupon = core.coupons(core.hash_values([value], identity))
        assert coupon == sketch_of([value]).serialize_compact()[-4:], ascii(value)


def test_quantiles_are_within_one_percent_in_rank():
    values = [random.Random(n).lognormvariate(3, 2) for n in range(20_000)]
    fractions, ordered = [n / 100 for n in range(101)], sorted(values)

    def ranks(estimates):
        return [bisect.bisect(ordered, each) / len(values) for each in estimates]

    assert ranks(result(agg.quantiles(*fractions), values)) == pytest.approx(fractions, abs=0.01)
    check_laws(agg.quantiles(0, 1), values[:500])


@pytest.mark.parametrize(
    "equal",
    [
        [Decimal("1.5"), Decimal("1.500"), 1.5, np.float32(1.5), np.longdouble(1.5)],
        [Decimal("0.1"), Decimal("0.100")],
        [10**30 + 1, Decimal(f"{10**30 + 1}.0")],
        [("a", [1]), ("a", [Decimal("1.0")])],
        [dt.datetime(2020, 1, 1), np.datetime64("2020-01-01", "ns")],
        [dt.datetime.fromisoformat(f"2020-01-01T0{n}:00+0{n}:00") for n in range(3)],
    ],
)
def test_equal_values_count_as_one(equal):
    assert result(agg.approx_distinct(), equal) == 1


def test_close_values_count_apart():
    values = [0.1, Decimal("0.1"), Decimal("0.1" + "0" * 40 + "1"), 1, True, "1", (1,), [1]]
    values += [dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)]
    assert result(agg.approx_distinct(), values) == len(values)


def test_a_union_has_one_nan():
    found = result(agg.union(), [math.nan, 1.5, ("a", math.nan)] * 1000)
    assert sorted(map(repr, found)) == ["('a', nan)", "1.5", "nan"]


@pytest.mark.parametrize("pair", [[True, 1], [0.0, False], [("a", 1), ("a", True)], [np.True_, 1]])
def test_a_union_does_not_merge_a_bool_with_a_number(pair):
    for values in (pair, pair[::-1], [pair]):
        with pytest.raises(BadYield, match="would merge True with 1"):
            result(agg.union(), values)


def test_a_union_keeps_the_same_one_of_equal_numbers_in_any_order():
    values = [1.0, 1, Decimal("2.5"), 2.5, False, (True, 3), (True, 3.0)]
    for some in (values, values[::-1]):
        found = sorted(map(repr, result(agg.union(), some)))
        assert found == ["(True, 3.0)", "1", "Decimal('2.5')", "False"]


def test_count_distinct_is_exact_once_its_values_are_packed(monkeypatch):
    monkeypatch.setattr(distinct, "MOST_LOOSE", 50)
    monkeypatch.setattr(distinct, "BUCKETS", 4)
    rng, count = random.Random(0), agg.count_distinct()
    values = [rng.choice([int, str, "{}\n\ud83d".format])(rng.randrange(900)) for _ in range(6000)]
    states = [count.lift_all(values[start : start + 20]) for start in range(0, len(values), 20)]
    while len(states) > 1:
        states.append(count.merge(*(states.pop(rng.randrange(len(states))) for _ in "ab")))
    assert count.finish(states[0]) == result(count, values) == len(set(values))


def test_many_distinct_values_take_a_few_bytes_each(monkeypatch):
    monkeypatch.setattr(distinct, "MOST_LOOSE", 20_000)
    count, values = agg.count_distinct(), [f"user-{n}" for n in range(25_000)]
    loose, buckets = count.merge_all([count.lift_all(values) for _ in range(12)])
    assert not loose
    assert sum(len(each) for bucket in buckets for each in bucket) < 20 * len(values)


@pytest.mark.parametrize("digits", [3, 28])
def test_decimals_do_not_depend_on_the_context(digits):
    large = Decimal("12345678901.123456789012345678")
    values = [large, Decimal("1e-18"), 1] * 700
    with localcontext(prec=digits):
        found = result(agg.row(total=agg.sum(), mean=agg.mean()), values)
        merged = agg.sum().merge(large, large)
        variance = result(agg.variance(), [Decimal(0), Decimal("1000.5")])
    assert Fraction(found["total"]) == sum(map(Fraction, values))
    assert str(found["mean"]) == "4115226300.707818929670781893"
    assert (merged, variance) == (Decimal("24691357802.246913578024691356"), 500500.125)


@pytest.mark.parametrize(
    ("values", "mean"),
    [
        (["0.01", "0.00", "0.00"], "0.003333"),
        (["9000000000.00"], "9000000000.000000"),
        (["-2", "0", "0"], "-0.6667"),
        (["1e-18", "0"], "1E-18"),
        (["Infinity", "1"], "Infinity"),
    ],
)
def test_a_mean_of_decimals_has_four_more_places_up_to_18(values, mean):
    assert str(result(agg.mean(), list(map(Decimal, values)))) == mean


class Compared(int):
    times = 0

    def __lt__(self, other):
        Compared.times += 1
        return int(self) < int(other)


def test_the_top_values_take_n_log_k_comparisons():
    top, values = agg.top(1000), [Compared(n * 7919 % 10_000) for n in range(10_000)]
    Compared.times = 0
    state = top.lift_all(values[:20])
    for start in range(20, len(values), 20):
        state = top.merge(state, top.lift_all(values[start : start + 20]))
    assert top.finish(state) == list(range(9999, 8999, -1))
    assert Compared.times < 3 * len(values) * math.log2(1000)


def test_equal_top_values_win_by_rule():
    values = [1, 1.0, True] * 5 + [2, 0]
    for seed in range(5):
        random.Random(seed).shuffle(values)
        assert repr(result(agg.top(7), values)) == "[2, True, True, True, True, True, 1.0]"


@pytest.mark.parametrize(
    ("aggregator", "values", "message"),
    [
        (agg.sum(), [np.array([1, 2])] * 3, r"agg.sum\(\) cannot take array.*of your own"),
        (agg.sum(), [{"a": 1}] * 3, r'agg.sum\(of="FIELD"\)'),
        (agg.sum(), [Decimal(1), Decimal(1), 0.5], r"agg.sum\(\) cannot take .*0.5"),
        (agg.sum(), [Decimal("1e5000"), 1], "over 1,000 digits"),
        (agg.mean(), [10**400] * 3, r"agg.mean\(\) cannot take .*too large"),
        (agg.min(), [1, 2, "a"], r"agg.min\(\) cannot take .*'a'.*compare"),
        (agg.top(1, key=lambda row: row["a"]), [{"a": 1}, {"a": None}], "returned None"),
        (agg.max(key=lambda row: row["a"]), [{"a": 1}, {"a": None}], "returned None"),
        (agg.top(1), [(1, {"a": n}) for n in range(3)], "give a `key`"),
        (agg.top(1), [1, math.nan, 2], "NaN has no rank"),
        (agg.union(), [{"a": 1}] * 3, "hashable"),
        (agg.bit_or(), [1, 2, 0.5], "0.5.*integers"),
    ],
)
def test_a_value_that_cannot_be_taken_is_named(aggregator, values, message):
    with pytest.raises(BadYield, match=message):
        result(aggregator, values)


@pytest.mark.parametrize("place", [0, 5])
@pytest.mark.parametrize(
    "member", [agg.sum(), agg.max(), agg.mean(), agg.variance(), agg.top(2), agg.quantiles(0.5)]
)
def test_a_none_is_skipped_in_a_row_and_refused_outside(member, place):
    values = [None if n == place else n for n in range(6)]
    expected = {"n": 6, "ms": result(member, [n for n in values if n is not None])}
    row = agg.row(n=agg.count(), ms=member)
    assert result(row, values) == result(row, [{"ms": n} for n in values]) == expected
    with pytest.raises(BadYield, match=r"None.*in the mapper"):
        result(member, values)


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
