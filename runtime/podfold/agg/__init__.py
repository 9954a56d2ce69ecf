"""Aggregators for `Dataset.aggregate`. They combine in the mappers and never change the answer."""

from podfold.agg import exact as _exact
from podfold.agg.base import Aggregator

__all__ = [
    "Aggregator",
    "approx_distinct",
    "bit_or",
    "count",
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


def sum() -> Aggregator:
    """The total. Integers stay exact at any size."""
    return _exact.Sum()


def count() -> Aggregator:
    """How many values there are, whatever they are."""
    return _exact.Count()


def min() -> Aggregator:
    """The least value, or NaN if there is one."""
    return _exact.Min()


def max() -> Aggregator:
    """The greatest value, or NaN if there is one."""
    return _exact.Max()


def mean() -> Aggregator:
    """The sum divided by the count."""
    return _exact.Mean()


def variance(ddof: int = 1) -> Aggregator:
    """The sample's variance, or with `ddof=0` the population's. None for too few values."""
    return _exact.Variance(ddof)


def top(k: int) -> Aggregator:
    """A list of the `k` greatest values, greatest first."""
    if not isinstance(k, int) or k < 1:
        raise ValueError(f"top takes a whole number from 1 up, not {k!r}")
    return _exact.Top(k)


def bit_or() -> Aggregator:
    """The bits that are set in any of the integers."""
    return _exact.BitOr()


def union() -> Aggregator:
    """A set: of the items of values that are sets or lists, and of the other values themselves."""
    return _exact.Union()


def approx_distinct() -> Aggregator:
    """How many different values there are, by HyperLogLog. The standard error is 0.8%."""
    from podfold.agg.sketches import ApproxDistinct

    return ApproxDistinct()


def quantiles(*qs: float) -> Aggregator:
    """A list with an estimate of each quantile, by t-digest: within 1% in rank."""
    from podfold.agg.sketches import Quantiles

    if not qs or not all(isinstance(q, int | float) and 0 <= q <= 1 for q in qs):
        raise ValueError(f"quantiles takes fractions from 0 to 1, such as 0.99, not {qs!r}")
    return Quantiles(qs)


def row(**named: Aggregator) -> Aggregator:
    """A dict with each aggregator's result.

    Each gets the field of its name from a dict, a dataclass or a named tuple that has one, and
    otherwise the value.
    """
    if not named or not all(hasattr(each, "lift") for each in named.values()):
        raise TypeError("row takes aggregators by name, such as row(n=agg.count())")
    return _exact.Row(named)
