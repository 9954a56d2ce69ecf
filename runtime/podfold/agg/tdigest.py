"""`quantiles`. The state of many values is a t-digest from `datasketches`, serialized."""

import math
from dataclasses import dataclass
from typing import Any

import datasketches
import numpy as np

from podfold.agg.base import Checked

COMPRESSION = 800  # The error in rank is up to 0.6% near the median. With 200 it is 2.4%.
MOST_EXACT_VALUES = 1000  # of a key whose quantiles are exact


@dataclass
class Quantiles(Checked):
    """The state is a list of the values themselves, until there are too many."""

    name, takes = "quantiles", "finite numbers"
    most_gathered = 256
    fractions: tuple[float, ...]

    def merge_all(self, states: list[Any]) -> list[float] | bytes | None:
        values = [value for state in states if isinstance(state, list) for value in state]
        if not (digests := [state for state in states if isinstance(state, bytes)]):
            return _bounded(values) if values else None
        digest = _digest(values)
        for state in digests:
            digest.merge(_digest(state))
        return bytes(digest.serialize())

    def _lift_all(self, values: list[Any]) -> list[float] | bytes:
        if not all(map(math.isfinite, values)):
            raise ValueError("it has no place among quantiles")
        return _bounded(list(map(float, values)))

    def _merge(self, a: list[float] | bytes, b: list[float] | bytes) -> list[float] | bytes | None:
        return self.merge_all([a, b])

    def _finish(self, state: list[float] | bytes) -> list[float]:
        if isinstance(state, list):
            state.sort()
            return [_interpolated(state, fraction) for fraction in self.fractions]
        return list(map(_digest(state).get_quantile, self.fractions))


def _bounded(values: list[float]) -> list[float] | bytes:
    return values if len(values) <= MOST_EXACT_VALUES else bytes(_digest(values).serialize())


def _digest(state: list[float] | bytes) -> Any:
    if isinstance(state, bytes):
        return datasketches.tdigest_double.deserialize(state)
    digest = datasketches.tdigest_double(COMPRESSION)
    if state:
        digest.update(np.array(state, np.float64))
    return digest


def _interpolated(ordered: list[float], fraction: float) -> float:
    """SQL's percentile_cont. Adding 0.0 turns -0.0 into 0.0, since either may sort first."""
    place = fraction * (len(ordered) - 1)
    below, above, share = ordered[math.floor(place)], ordered[math.ceil(place)], place % 1
    return (below if below == above else below * (1 - share) + above * share) + 0.0
