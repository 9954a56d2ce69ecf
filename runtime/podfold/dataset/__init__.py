"""What `job()` works with. Each method adds a node to a graph, and nothing runs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NoReturn, get_args

from podfold.agg import Aggregator
from podfold.dataset import graph
from podfold.errors import excerpt

_Reducer = Callable[[Any, Iterator[Any]], Iterable[Any] | None]


class Dataset:
    """Records that a job will have: an input, or what is computed from inputs."""

    def __init__(self, node: graph.Node) -> None:
        self._node = node

    def map(self, function: Callable[[Any], Iterable[Any] | None]) -> "Dataset":
        """`function(record)` yields, or returns a list of, any number of records."""
        return self._then(graph.Map(_callable("map", function), batches=False))

    def map_batches(self, function: Callable[[Any], Any]) -> "Dataset":
        """`function(pyarrow.RecordBatch)` returns one. Columns `key` and `value` make pairs."""
        return self._then(graph.Map(_callable("map_batches", function), batches=True))

    def reduce(
        self,
        function: _Reducer,
        *,
        combiner: _Reducer | None = None,
        order_by: Callable[[Any], Any] | None = None,
        reverse: bool = False,
        partition_by: Callable[[Any], Any] | None = None,
    ) -> "Dataset":
        """`function(key, values)` yields records, and meets its keys in ascending order.

        A `combiner` has the same shape and yields `(key, value)`. It may run any number of times,
        on any of a key's values. Values come in no order, unless `order_by(value)` gives one,
        which `reverse` turns round. Keys with equal `partition_by(key)` share a reducer.
        """
        options = {"combiner": combiner, "order_by": order_by, "partition_by": partition_by}
        for name, option in options.items():
            if option is not None:
                _callable(name, option)
        if combiner is not None and order_by is not None:
            raise ValueError("a combiner would undo the order that order_by gives; drop one")
        if reverse and order_by is None:
            raise ValueError("reverse turns order_by round; to reverse keys use sort(reverse=True)")
        function = _callable("reduce", function)
        return self._then(graph.Reduce(function, combiner, order_by, reverse, partition_by))

    def aggregate(self, aggregator: Aggregator) -> "Dataset":
        """Yields `(key, result)`, with an aggregator from `podfold.agg` or one of your own."""
        methods = [getattr(aggregator, name, None) for name in ("lift", "merge", "finish")]
        if isinstance(aggregator, type) or not all(methods):
            raise TypeError(
                f"aggregate takes an object with lift, merge and finish, not "
                f"{excerpt(aggregator)}; write for instance aggregate(agg.sum())"
            )
        return self._then(graph.Aggregate(aggregator))

    def join(
        self, other: "Dataset", how: Literal["inner", "left", "right", "outer"] = "inner"
    ) -> "Dataset":
        """Yields `(key, (left, right))` for each match. A side without one is None."""
        if not isinstance(other, Dataset):
            raise TypeError(f"join takes another dataset, not {excerpt(other)}")
        if how not in get_args(graph.How):
            raise ValueError(f"how is {how!r}; use one of {', '.join(get_args(graph.How))}")
        return Dataset(graph.Node(graph.Join(how), (self._node, other._node)))

    def sort(self, reverse: bool = False) -> "Dataset":
        """The pairs in key order, across all part files."""
        return self._then(graph.Sort(reverse))

    def __iter__(self) -> NoReturn:
        raise TypeError("job() only describes the work, so a dataset has no records yet; use .map")

    def _then(self, operation: graph.Map | graph.Shuffle) -> "Dataset":
        return Dataset(graph.Node(operation, (self._node,)))


def _callable(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    if not callable(function):
        raise TypeError(f"{name} takes a function, not {excerpt(function)}")
    return function
