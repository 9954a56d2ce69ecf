"""Aggregators for `Dataset.aggregate`. They combine in the mappers and never change the answer.

With `of`, an aggregator takes that field of each value, and skips None and missing fields as SQL
does. If nothing is left, counts give 0, `top` and `union` are empty, and the rest give None.
"""

from podfold.agg import distinct as _distinct
from podfold.agg import exact as _exact
from podfold.agg import rows as _rows
from podfold.agg.base import Aggregator

__all__ = [
    "Aggregator",
    "approx_distinct",
    "bit_or",
    "count",
    "count_distinct",
    "max",
    "mean",
    "min",
    "quantiles",
    "row",
    "sum",
    "top",
    "union",
    "variance",
]


def sum(*, of: str | None = None) -> Aggregator:
    """The total. Integers and decimals stay exact."""
    return _exact.Sum().reading(of)


def count(*, of: str | None = None) -> Aggregator:
    """How many values there are, whatever they are."""
    return _exact.Count().reading(of)


def min(*, of: str | None = None, key: _exact.Key | None = None) -> Aggregator:
    """The least value, by `key(value)` if given; NaN if there is one."""
    return _exact.Min(_checked(key)).reading(of)


def max(*, of: str | None = None, key: _exact.Key | None = None) -> Aggregator:
    """The greatest value, by `key(value)` if given; NaN if there is one."""
    return _exact.Max(_checked(key)).reading(of)


def mean(*, of: str | None = None) -> Aggregator:
    """The sum divided by the count."""
    return _exact.Mean().reading(of)


def variance(ddof: int = 1, *, of: str | None = None) -> Aggregator:
    """The sample's variance, or with `ddof=0` the population's. None for too few values."""
    return _exact.Variance(ddof).reading(of)


def top(k: int, *, of: str | None = None, key: _exact.Key | None = None) -> Aggregator:
    """A list of the `k` greatest values, by `key(value)` if given, greatest first."""
    if not isinstance(k, int) or k < 1:
        raise ValueError(f"top takes a whole number from 1 up, not {k!r}")
    return _exact.Top(k, _checked(key)).reading(of)


def bit_or(*, of: str | None = None) -> Aggregator:
    """The bits that are set in any of the integers."""
    return _exact.BitOr().reading(of)


def union(*, of: str | None = None) -> Aggregator:
    """A set: of the items of values that are sets or lists, and of the other values themselves."""
    return _distinct.SetUnion().reading(of)


def count_distinct(*, of: str | None = None) -> Aggregator:
    """How many different values there are, exactly. A key's different values must fit in memory."""
    return _distinct.CountDistinct().reading(of)


def approx_distinct(*, of: str | None = None) -> Aggregator:
    """How many different values there are, by HyperLogLog. The standard error is 0.8%."""
    from podfold.agg.hyperloglog import ApproxDistinct

    return ApproxDistinct().reading(of)


def quantiles(*qs: float, of: str | None = None) -> Aggregator:
    """A list of quantiles: exact for up to 1,000 values, and beyond that within 1% in rank."""
    from podfold.agg.tdigest import Quantiles

    if not qs or not all(isinstance(q, int | float) and 0 <= q <= 1 for q in qs):
        raise ValueError(f"quantiles takes fractions from 0 to 1, such as 0.99, not {qs!r}")
    return Quantiles(qs).reading(of)


def row(**named: Aggregator) -> Aggregator:
    """A dict with each aggregator's result.

    If the values have fields, one without `of` reads the field of its own name. But `count()` and
    those with `key` get the whole value.
    """
    if not named or not all(hasattr(each, "lift") for each in named.values()):
        raise TypeError("row takes aggregators by name, such as row(n=agg.count())")
    return _rows.Row(
        [
            _rows.Member(name, _rows.as_member(name, each), slot)
            for slot, (name, each) in enumerate(named.items())
        ]
    )


def _checked(key: _exact.Key | None) -> _exact.Key | None:
    if key is not None and not callable(key):
        raise TypeError(f'key takes a function, such as lambda row: row["ms"], not {key!r}')
    return key
