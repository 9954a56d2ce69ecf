"""Combiners, and the points at which they may run."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from podfold.agg.plans import FoldPlan
from podfold.engine.combine_policy import is_useless
from podfold.engine.core import Batch
from podfold.engine.workspace import Workspace


class Combiner(ABC):
    # What `core.Folds` can do in its place, for plain numbers.
    fold: FoldPlan | None = None
    # Whether its output may stay in the buffer, to be combined again with what comes later.
    in_table: bool = False
    # Whether it gives only keys that it was given. A run then stays sorted if only a stretch of it
    # is combined.
    keeps_keys: bool = False

    @abstractmethod
    def combine(self, sorted_run: Iterator[Batch], workspace: Workspace) -> Iterator[Batch]:
        """A sorted run in, a sorted run out, whose keys belong to the same partition."""


@dataclass
class Tally:
    records: int = 0
    bytes: int = 0

    def add(self, batch: Batch) -> Batch:
        self.records += len(batch)
        self.bytes += batch.data_bytes
        return batch

    def counting(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        return map(self.add, batches)


class CombiningPoint:
    """One of spill, merge, node and reduce, with its own policy and counters."""

    def __init__(self, name: str, combiner: Combiner | None, workspace: Workspace) -> None:
        self._name, self._workspace = name, workspace
        self._combiner = None if workspace.combine.mode == "Never" else combiner
        self._policy = workspace.policies[name]
        # A trial of the combiner may end after a batch, but a merge goes on to the partition's end.
        self._merging = workspace.policies[f"merging for {name}"]

    @property
    def combiner(self) -> Combiner | None:
        """The combiner, if it should run now."""
        paused = self._workspace.combine.mode == "Auto" and self._policy.paused
        return None if paused else self._combiner

    @property
    def repays_merging(self) -> bool:
        """Whether runs should be merged now, only so that the combiner can run."""
        paused = self._workspace.combine.mode == "Auto" and self._merging.paused
        return self.combiner is not None and not paused

    def merged(self, taken: int, given: int) -> None:
        self._merging.combined(taken, given)

    def copied(self, records: int) -> None:
        self._merging.skipped(records)
        self.skipped(records)

    def apply(self, sorted_run: Iterator[Batch]) -> Iterator[Batch]:
        is_auto = self._workspace.combine.mode == "Auto"
        if is_auto and self._combiner is not None and self._combiner.keeps_keys:
            return self._apply_in_stretches(sorted_run)
        return self._apply_to_all(sorted_run, Tally(), Tally())

    def _apply_in_stretches(self, sorted_run: Iterator[Batch]) -> Iterator[Batch]:
        """A run may hold all of a task's records, so a trial or a pause may end in its middle."""
        for first in sorted_run:
            taken, given = Tally(), Tally()
            rest = () if self._policy.paused else _while_useful(sorted_run, taken, given)
            yield from self._apply_to_all(chain([first], rest), taken, given)

    def _apply_to_all(
        self, sorted_run: Iterator[Batch], taken: Tally, given: Tally
    ) -> Iterator[Batch]:
        if (combiner := self.combiner) is None:
            yield from taken.counting(sorted_run)
            self.skipped(taken.records)
        else:
            yield from given.counting(combiner.combine(taken.counting(sorted_run), self._workspace))
            self.combined(taken, given)

    def combined(self, taken: Tally, given: Tally) -> None:
        self._policy.combined(taken.records, given.records)
        counters = self._workspace.counters
        for side, tally in (("Input", taken), ("Output", given)):
            counters[f"combine{side}Records"] += tally.records
            counters[f"{self._name}Combine{side}Records"] += tally.records
            counters[f"{self._name}Combine{side}Bytes"] += tally.bytes

    def skipped(self, records: int) -> None:
        if self._combiner is not None:
            self._policy.skipped(records)
            self._workspace.counters["combineSkippedRecords"] += records


def _while_useful(sorted_run: Iterator[Batch], taken: Tally, given: Tally) -> Iterator[Batch]:
    """A combiner's output lags behind its input, so this errs on the side of going on."""
    while not is_useless(taken.records, given.records):
        if (batch := next(sorted_run, None)) is None:
            return
        yield batch
