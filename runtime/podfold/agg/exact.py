"""The built-in aggregators whose results are exact, but for the last digits of floats."""

import datetime
import functools
import heapq
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from podfold.agg.base import Aggregator, Builtin, lift_all
from podfold.errors import excerpt

_PLAIN_NUMBERS = {int, float, bool}


def plain(values: list[Any]) -> list[Any]:
    """numpy's scalars as Python's, whose integers do not wrap."""
    if set(map(type, values)) <= _PLAIN_NUMBERS:
        return values
    return [value.item() if type(value).__module__ == "numpy" else value for value in values]


def _total(values: list[Any]) -> Any:
    start = datetime.timedelta() if isinstance(values[0], datetime.timedelta) else 0
    try:
        return sum(plain(values), start)
    except TypeError as error:
        remedy = "yield only numbers, and no None"
        if isinstance(values[0], Mapping):
            remedy = "yield numbers, or name one of the fields, as in agg.row(FIELD=agg.sum())"
        raise TypeError(f"cannot add up {excerpt(values)} ({error}); {remedy}") from None


def _rank(value: Any) -> tuple[Any, str]:
    """Equal values that print differently, such as 1 and 1.0, win by rule and not by arrival."""
    return value, repr(value)


class Sum(Builtin):
    compiled_fold = "sum"

    def lift_all(self, values: list[Any]) -> Any:
        return _total(values)

    def merge(self, a: Any, b: Any) -> Any:
        return a + b


class Count(Sum):
    compiled_fold = "count"

    def lift_all(self, values: list[Any]) -> int:
        return len(values)


class Min(Builtin):
    compiled_fold = "min"
    _pick: Callable[..., Any] = staticmethod(min)

    def lift_all(self, values: list[Any]) -> Any:
        # A NaN compares false with everything, so left alone it would win only by coming first.
        for value in values:
            if value != value:
                return value
        best = self._pick(values)
        ties = [value for value in values if value == best]
        return best if len(ties) == 1 else self._pick(ties, key=repr)

    def merge(self, a: Any, b: Any) -> Any:
        return self.lift_all([a, b])


class Max(Min):
    compiled_fold = "max"
    _pick = staticmethod(max)


class Mean(Builtin):
    """The state is (sum, count)."""

    compiled_fold = "mean"

    def lift_all(self, values: list[Any]) -> tuple[Any, int]:
        return _total(values), len(values)

    def merge(self, a: tuple[Any, int], b: tuple[Any, int]) -> tuple[Any, int]:
        return a[0] + b[0], a[1] + b[1]

    def finish(self, state: tuple[Any, int]) -> Any:
        return state[0] / state[1]


_Moments = tuple[int, Any, float, float]


@dataclass
class Variance(Builtin):
    """The state is the count, the mean, and M2: the sum of squared distances from the mean.

    The mean is held as one of the values plus a small float, so that an offset such as a timestamp
    in nanoseconds cancels exactly and costs no digits.
    """

    ddof: int

    def lift_all(self, values: list[Any]) -> _Moments:
        values = plain(values)
        distances = [float(value - values[0]) for value in values]
        mean = sum(distances) / len(values)
        return len(values), values[0], mean, sum((x - mean) * (x - mean) for x in distances)

    def merge(self, a: _Moments, b: _Moments) -> _Moments:
        (count_a, origin_a, mean_a, m2_a), (count_b, origin_b, mean_b, m2_b) = a, b
        count = count_a + count_b
        gap = float(origin_b - origin_a) + mean_b - mean_a
        m2 = m2_a + m2_b + gap * gap * count_a * count_b / count
        return count, origin_a, mean_a + gap * count_b / count, m2

    def finish(self, state: _Moments) -> float | None:
        count, _, _, m2 = state
        if count <= self.ddof:
            return None
        return m2 / (count - self.ddof) if math.isfinite(m2) else math.nan


@dataclass
class Top(Builtin):
    k: int

    def lift_all(self, values: list[Any]) -> list[Any]:
        if any(value != value for value in values):
            raise ValueError("NaN has no rank among the top values; leave it out in the mapper")
        least = heapq.nlargest(self.k, values)[-1]
        candidates = [value for value in values if not value < least]
        return heapq.nlargest(self.k, candidates, key=_rank)

    def merge(self, a: list[Any], b: list[Any]) -> list[Any]:
        return self.lift_all(a + b)


class BitOr(Builtin):
    def lift_all(self, values: list[Any]) -> int:
        return functools.reduce(operator.or_, map(operator.index, values), 0)

    def merge(self, a: int, b: int) -> int:
        return a | b


class Union(Builtin):
    def lift_all(self, values: list[Any]) -> set[Any]:
        items: set[Any] = set()
        for value in values:
            items.update(value if isinstance(value, set | frozenset | list) else (value,))
        return items

    def merge(self, a: set[Any], b: set[Any]) -> set[Any]:
        larger, smaller = (a, b) if len(a) >= len(b) else (b, a)
        larger |= smaller
        return larger


@dataclass
class Row(Builtin):
    """The state is a list of its members' states."""

    members: dict[str, Aggregator]

    def lift_all(self, values: list[Any]) -> list[Any]:
        return [
            lift_all(member, [_field(value, name) for value in values])
            for name, member in self.members.items()
        ]

    def merge(self, a: list[Any], b: list[Any]) -> list[Any]:
        return [each.merge(x, y) for each, x, y in zip(self.members.values(), a, b, strict=True)]

    def finish(self, state: list[Any]) -> dict[str, Any]:
        members = self.members.items()
        return {name: each.finish(part) for (name, each), part in zip(members, state, strict=True)}


def _field(value: Any, name: str) -> Any:
    """The value itself, unless it has a field of that name."""
    if isinstance(value, int | float | str):
        return value
    if isinstance(value, dict | Mapping):
        return value.get(name, value)
    names = getattr(value, "_fields", None) or getattr(value, "__dataclass_fields__", ())
    return getattr(value, name) if name in names else value


def users_part(aggregator: Aggregator) -> Aggregator | None:
    """An aggregator without the built-in ones, which are known to be lawful."""
    if not isinstance(aggregator, Row):
        return None if isinstance(aggregator, Builtin) else aggregator
    parts = {name: users_part(member) for name, member in aggregator.members.items()}
    own = {name: part for name, part in parts.items() if part is not None}
    return Row(own) if own else None
