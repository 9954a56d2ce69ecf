"""What an aggregator is."""

import functools
from abc import ABC, abstractmethod
from typing import Any


class Aggregator(ABC):
    """Folds a key's values in the mappers, and finishes them in the reducer.

    Values, states and the result may be of three types: a mean lifts a number to (sum, count),
    merges those, and finishes by dividing. `merge` must give the same result for any order and
    grouping; `podfold.testing.check_laws` tests that.
    """

    @abstractmethod
    def lift(self, value: Any) -> Any:
        """The state of one value."""

    @abstractmethod
    def merge(self, a: Any, b: Any) -> Any:
        """The state of both. Neither is used again, so it may change and return either."""

    def finish(self, state: Any) -> Any:
        """The key's result."""
        return state


class Builtin(Aggregator):
    """One of ours: known to be lawful, and often able to lift many values in one go."""

    # The engine's compiled twin, which takes plain numbers and has the same states.
    compiled_fold: str | None = None

    def lift(self, value: Any) -> Any:
        return self.lift_all([value])

    @abstractmethod
    def lift_all(self, values: list[Any]) -> Any:
        """The state of one or more values."""


def lift_all(aggregator: Aggregator, values: list[Any]) -> Any:
    if isinstance(aggregator, Builtin):
        return aggregator.lift_all(values)
    return functools.reduce(aggregator.merge, map(aggregator.lift, values))
