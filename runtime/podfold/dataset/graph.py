"""A job's graph of operations, and the steps that `cutting` makes of it."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from podfold.agg import Aggregator
from podfold.protocol.shapes import Loop

How = Literal["inner", "left", "right", "outer"]

_MOST_LABELLED_MAPS = 20


@dataclass(frozen=True)
class Map:
    function: Callable[[Any], Any]
    batches: bool
    label: str | None = None  # in place of "map(name)"; empty for a map that is part of a verb
    pool: str | None = None
    size: int | None = None  # of each batch
    side_names: tuple[str, ...] = ()  # The datasets are its node's parents, after the first.
    # `cut_into_steps` sets these. After a union, several branches have the same call.
    call: int = 0  # its number, alike in every process
    inputs: frozenset[str] = frozenset()  # from which its records are made
    sides: tuple[int, ...] = ()  # the steps that store its side datasets
    # A task sets these on its own copy; see `steps.python.chain`.
    yields_batches: bool = False  # An Arrow batch that it yields stands for its rows.
    filler: Any = None

    @property
    def may_skip(self) -> bool:
        """Whether `maxBadRecords` can cover it, and the maps after it."""
        return not self.batches


@dataclass(frozen=True)
class Reduce:
    function: Callable[..., Any]
    combiner: Callable[..., Any] | None = None
    order_by: Callable[[Any], Any] | None = None
    reverse: bool = False
    partition_by: Callable[[Any], Any] | None = None
    partitions: int | None = None  # whatever the manifest says
    pool: str | None = None


@dataclass(frozen=True)
class Aggregate:
    aggregator: Aggregator
    label: str | None = None  # in place of "aggregate(name)"
    partitions: int | None = None


@dataclass(frozen=True)
class Join:
    how: How
    partitions: int | None = None


@dataclass(frozen=True)
class Sort:
    reverse: bool
    partitions: int | None = None


@dataclass(frozen=True)
class Repartition:
    partitions: int


Shuffle = Reduce | Aggregate | Join | Sort | Repartition


class Round:
    """The dataset that a loop's function gets: its parent at first, and then the last result."""


@dataclass(frozen=True)
class Iterate:
    """The end of a loop. Its parent is a round's result."""

    round: "Node"
    until_zero: str
    limit: int


class Union:
    """Its parents' branches all go into whichever step reads it."""


@dataclass(frozen=True)
class Write:
    table: str | None  # None for a job's only output


@dataclass(frozen=True, eq=False)
class Node:
    operation: str | Map | Shuffle | Union | Round | Iterate | Write  # a string names an input
    parents: tuple["Node", ...] = ()
    # A node is made after its parents, so this orders any graph, alike in every process.
    serial: int = field(default_factory=itertools.count().__next__)


@dataclass(frozen=True)
class Branch:
    source: str | int  # an input's name, or an earlier step's index
    maps: tuple[Map, ...] = ()
    rereads: bool = False  # An earlier branch reads the input alike, and reports its bad records.
    side: int = 0  # 1 on the right of a join
    inputs: tuple[str, ...] = ()  # from which its records come, if no shuffle lies between
    skips: bool = False  # Nor does a batch, so `maxBadRecords` covers its first maps.
    dealt: bool = False  # Its source is a repartition, or maps that follow one.
    relayed: bool = False  # Its source is a step that `relays`.
    follows: "Branch | None" = None  # that of its source, if one task runs both

    @property
    def reads_batches(self) -> bool:
        """Whether an input is read as Arrow batches, and not as records. Nothing else decides."""
        return bool(self.maps) and self.maps[0].batches

    @property
    def pool(self) -> str | None:
        return self.maps[-1].pool if self.maps else None


@dataclass(frozen=True)
class Step:
    """Mappers run a branch's maps. Reducers run the shuffle's own code, and then `after`."""

    branches: tuple[Branch, ...]
    shuffle: Shuffle | None = None
    after: tuple[Map, ...] = ()
    table: str | None = None  # which of several outputs it writes
    fused: bool = False  # It runs in the tasks of the step before it; see `fusion`.
    feeds_shuffle: bool = False  # Its records are pairs, which the next step only shuffles.
    relays: bool = False  # It is the first half of a later step's branch; see `fusion`.
    loop: Loop | None = None
    folder_parts: tuple[int, ...] = ()  # as in `StepShape`

    @property
    def maps(self) -> list[Map]:
        return [*(each for branch in self.branches for each in branch.maps), *self.after]

    @property
    def calls(self) -> list[int]:
        return sorted({each.call for each in self.maps})

    @property
    def sides(self) -> list[int]:
        return sorted({side for each in self.maps for side in each.sides})

    @property
    def map_pool(self) -> str | None:
        return self.branches[0].pool

    @property
    def reduce_pool(self) -> str | None:
        if self.after:
            return self.after[0].pool
        return self.shuffle.pool if isinstance(self.shuffle, Reduce) else None

    @property
    def label(self) -> str:
        sides = [" -> ".join([_source(b.source), *_labels(b.maps)]) for b in self.branches]
        rest = [self.shuffle, *self.after] if self.shuffle else []
        table = [f"table {self.table}"] if self.table else []
        return " -> ".join([" + ".join(sides), *_labels(rest), *table])


def _source(source: str | int) -> str:
    return source if isinstance(source, str) else f"step {source + 1}"


def _labels(operations: Iterable[Map | Shuffle]) -> list[str]:
    labels = list(filter(None, map(_label, operations)))
    if len(labels) > _MOST_LABELLED_MAPS:
        labels[_MOST_LABELLED_MAPS:] = [f"{len(labels) - _MOST_LABELLED_MAPS:,} more"]
    return labels


def _label(operation: Map | Shuffle) -> str:
    match operation:
        case Map(label=str(label), sides=sides):
            return " with ".join([label, *map(_source, sides)])
        case Aggregate(label=str(label)):
            return label
        case Map(function, batches, pool=pool, side_names=names, sides=sides):
            read = dict(zip(names, map(_source, sides), strict=True))
            return _call("map_batches" if batches else "map", function, {**read, "pool": pool})
        case Reduce(function, combiner, pool=pool):
            options = {"combiner": combiner and name_of(combiner), "pool": pool}
            return _call("reduce", function, options)
        case Aggregate(aggregator):
            return f"aggregate({name_of(aggregator)})"
        case Join(how):
            return f"join({how})"
        case Sort(reverse):
            return "sort(reverse)" if reverse else "sort()"
        case Repartition(partitions):
            return f"repartition({partitions})"


def _call(verb: str, function: object, options: Mapping[str, object]) -> str:
    given = (f"{name}={value}" for name, value in options.items() if value)
    return f"{verb}({', '.join([name_of(function), *given])})"


def name_of(code: object) -> str:
    name: str = getattr(code, "__name__", type(code).__name__)
    if name == "<lambda>" and (compiled := getattr(code, "__code__", None)):
        return f"<lambda line {compiled.co_firstlineno}>"
    return name
