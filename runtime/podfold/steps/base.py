"""What the tasks need from a step, whatever its code is written in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from podfold.attempt.context import Attempt
from podfold.engine.combine import Combiner
from podfold.engine.core import Batch, Column
from podfold.engine.partition import Partitioner
from podfold.protocol.pieces import Split
from podfold.protocol.shapes import StepShape
from podfold.protocol.tasks import MapTask
from podfold.steps.chunks import Lines, Records


class StepCode(ABC):
    shape: StepShape
    combiner: Combiner | None = None
    writes_empty_parts = True

    @abstractmethod
    def map_only(self, attempt: Attempt, split: Split) -> Iterator[Records | Lines]:
        """The output of a step without a shuffle. Counts mapInputRecords."""

    @abstractmethod
    def map_to_pairs(self, attempt: Attempt, split: Split) -> Iterator[Batch]:
        """Pairs whose key bytes sort as the reducer wants them. Counts mapInputRecords."""

    @abstractmethod
    def partitioner(self, task: MapTask) -> Partitioner: ...

    @abstractmethod
    def reduce(self, attempt: Attempt, sorted_run: Iterator[Batch]) -> Iterator[Records | Lines]:
        """The output of one sorted partition. Counts reduceInputGroups."""

    def divisible_keys(self) -> Callable[[Batch], Column] | None:
        """If several tasks may share a partition, what gives the keys that group its pairs."""
        return None

    @abstractmethod
    def describe_keys(self, keys: Column) -> list[str]:
        """Key bytes from `map_to_pairs` as people know them."""

    def users_key(self, key: bytes) -> bytes:
        """A ranged step's key bytes, without the value that follows to break ties."""
        return key

    def describe_values(self, values: Column) -> list[Any]:
        """Value bytes as the step's code knows them. Unless a step says otherwise, as text."""
        return [value.decode(errors="backslashreplace") for value in values]

    def columns_without_rows(self, attempt: Attempt) -> bytes | None:
        """The schema of an output for which the attempt had no row, if that can be known."""
        return None

    def users_part(self) -> "StepCode | None":
        """What `podfold check` is to test: the combiner and the reducer, unless they are ours."""
        return self if self.shape.shuffles else None
