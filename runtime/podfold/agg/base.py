"""What an aggregator is."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from decimal import Inexact
from itertools import chain
from typing import Any, ClassVar, Self

from podfold.agg.decimals import MOST_DIGITS
from podfold.agg.fields import field_of, has_fields
from podfold.errors import BadYield, excerpt

# What Python raises for an operation on the wrong kind of value.
WRONG_VALUE = (TypeError, ValueError, ArithmeticError)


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


class Refused(BadYield):
    """A built-in aggregator was given a value that it cannot take."""


class Gathered(list[Any]):
    """In place of a state: values that the compiled core has gathered, and nothing has lifted."""


class Builtin(Aggregator):
    """One of ours: known to be lawful, and often able to lift many values in one go."""

    # The name of the engine's compiled version, which takes plain values and has the same states.
    compiled_fold: str | None = None
    # Without one: how many values are cheaper to keep as they are than as a state.
    most_gathered: ClassVar[int] = 0

    of: str | None = None  # the one field of a value that it reads, skipping None
    # Whether `of` is only its name in a row. It then takes a value without fields as it is.
    of_is_implied = False

    @property
    def selects(self) -> bool:
        """Whether `select` changes values."""
        return self.of is not None

    def select(self, value: Any) -> Any:
        """All that it needs of a value. A job drops the rest before the value is encoded."""
        if self.of is None or value is None:
            return value
        if has_fields(value):
            return field_of(value, self.of)
        if self.of_is_implied:
            return value
        raise Refused(
            f"of={self.of!r} cannot take {excerpt(value)}, which has no fields; yield a dict, a "
            "dataclass or a named tuple as the value, or leave `of` out"
        )

    def lift(self, value: Any) -> Any:
        return self.lift_all([self.select(value)])

    @abstractmethod
    def lift_all(self, values: list[Any]) -> Any:
        """The state of one or more values, each as `select` gave it."""

    def merge_all(self, states: list[Any]) -> Any:
        return functools.reduce(self.merge, states)

    def result_of(self, values: list[Any]) -> Any:
        """The result for a key that has only these values, none of which is to be skipped."""
        return self.finish(self.lift_all(values))


class Checked(Builtin):
    """A built-in aggregator that names the value that it cannot take.

    No frame of the job's code is on the stack, so a traceback would tell the user nothing.
    With `of`, the state is None for as long as every value has been skipped.
    """

    name: ClassVar[str]  # in `podfold.agg`
    takes: ClassVar[str] = "numbers"

    def reading(self, of: str | None) -> Self:
        if of is not None:
            if not isinstance(of, str):
                raise TypeError(f'of takes a field\'s name, such as of="ms", not {excerpt(of)}')
            self.of = of
        return self

    def lift_all(self, values: list[Any]) -> Any:
        if self.of is not None and not (values := [each for each in values if each is not None]):
            return None
        try:
            return self._lift_all(values)
        except WRONG_VALUE as error:
            raise self._refusal(self._culprits(values), error) from None

    def merge(self, a: Any, b: Any) -> Any:
        if self.of is not None and (a is None or b is None):
            return b if a is None else a
        try:
            return self._merge(a, b)
        except WRONG_VALUE as error:
            raise self._refusal([a, b], error) from None

    def finish(self, state: Any) -> Any:
        if self.of is not None and state is None:
            return self._of_nothing()
        try:
            return self._finish(state)
        except WRONG_VALUE as error:
            raise self._refusal([state], error) from None

    @abstractmethod
    def _lift_all(self, values: list[Any]) -> Any: ...

    @abstractmethod
    def _merge(self, a: Any, b: Any) -> Any: ...

    def _finish(self, state: Any) -> Any:
        return state

    def _of_nothing(self) -> Any:
        return None

    @property
    def _call(self) -> str:
        is_given = self.of is not None and not self.of_is_implied
        return f"agg.{self.name}({f'of={self.of!r}' if is_given else ''})"

    def _ranks_none(self, values: list[Any]) -> bool:
        return False

    def _culprits(self, values: list[Any]) -> list[Any]:
        """The first value that fails alone, or else the first that fails beside the very first."""
        alone, paired = [[value] for value in values], [[values[0], each] for each in values[1:]]
        for some in alone + paired:
            try:
                self._lift_all(some)
            except WRONG_VALUE:
                return some
        return values

    def _refusal(self, values: list[Any], error: Exception) -> Refused:
        shown = " with ".join(map(excerpt, values)) if len(values) <= 2 else excerpt(values)
        remedy = f"it takes {self.takes}"
        if any(value is None for value in values):
            remedy = "name a field with `of` to skip None, or leave such values out in the mapper"
        elif isinstance(error, Inexact):
            remedy = f"the exact result has over {MOST_DIGITS:,} digits, so round the values"
        elif self._ranks_none(values):
            remedy = "`key` returned None, which has no rank; filter such records out first"
        elif isinstance(values[0], Mapping) and self.of is None:
            remedy += f'; for a dict\'s field, name it, as in agg.{self.name}(of="FIELD")'
        elif getattr(values[0], "ndim", 0):
            remedy += "; for arrays, write an Aggregator of your own"
        return Refused(f"{self._call} cannot take {shown} ({error}); {remedy}")


def select(aggregator: Aggregator, value: Any) -> Any:
    return aggregator.select(value) if isinstance(aggregator, Builtin) else value


def lift_all(aggregator: Aggregator, values: list[Any]) -> Any:
    if isinstance(aggregator, Builtin):
        return aggregator.lift_all(values)
    # Not map(), which a StopIteration from `lift` would end as if the values had run out.
    return functools.reduce(aggregator.merge, (aggregator.lift(value) for value in values))


def merge_all(aggregator: Aggregator, states: list[Any]) -> Any:
    """One state out of one or more, of which any may be `Gathered`."""
    if Gathered in map(type, states):
        values = [*chain.from_iterable(state for state in states if type(state) is Gathered)]
        states = [state for state in states if type(state) is not Gathered]
        states.append(lift_all(aggregator, values))
    if isinstance(aggregator, Builtin):
        return aggregator.merge_all(states)
    return functools.reduce(aggregator.merge, states)


def finish(aggregator: Aggregator, state: Any) -> Any:
    if type(state) is not Gathered:
        return aggregator.finish(state)
    if isinstance(aggregator, Builtin):
        return aggregator.result_of(state)
    return aggregator.finish(lift_all(aggregator, state))
