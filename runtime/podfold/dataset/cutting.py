"""Cutting a job's graph into MapReduce steps. Start at `cut_into_steps`.

Each shuffle is a step. Maps run in the tasks of a neighbouring shuffle, unless their records have
to be stored, which ends a step. Records are stored

    where a dataset is used twice, so that it is computed once;
    where the pool changes, so that a pool's pods do no other work;
    for a side dataset, which every task reads;
    on the way into a loop, and at the end of each round.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import groupby

from podfold.dataset.graph import (
    Branch,
    Iterate,
    Join,
    Map,
    Node,
    Repartition,
    Round,
    Shuffle,
    Step,
    Union,
    Write,
)
from podfold.dataset.ordering import in_order, loop_of_nodes
from podfold.dataset.verbs import Filter
from podfold.errors import ManifestError
from podfold.protocol.shapes import Loop

MOST_MAPS = 10_000  # in a row. Each is an iterator over the last, and takes room on the C stack.


def cut_into_steps(
    output: Node | Mapping[str, Node], whole_files: Collection[str] = ()
) -> list[Step]:
    """`whole_files` names the inputs whose records are the paths of a task's own copies."""
    outputs = [(None, output)] if isinstance(output, Node) else output.items()
    nodes = in_order([Node(Write(table), (node,)) for table, node in outputs])
    loops = loop_of_nodes(nodes)
    users = Counter(parent for node in nodes for parent in node.parents)
    # Every task reads a side dataset, and every round reads what comes from outside its loop.
    reread = {
        (node, at)
        for node in nodes
        for at, parent in enumerate(node.parents)
        if (isinstance(node.operation, Map) and at > 0)
        or (loops.get(node, node) is not node and loops.get(parent) is not loops[node])
    }
    to_store = {node.parents[at] for node, at in reread}
    cutter = _Cutter(whole_files)
    made: dict[Node, list[Branch]] = {}  # A node has one branch, or after a union several.
    stored: dict[Node, list[Branch]] = {}
    for call, node in enumerate(nodes):
        parents = [
            (stored if (node, at) in reread else made)[p] for at, p in enumerate(node.parents)
        ]
        branches = cutter.branches_of(node, parents, call)
        if users[node] > 1:
            if any(branch.maps for branch in branches):
                branches = [cutter.stored(branches)]
            cutter.closed.update(branch.source for branch in branches)
        made[node] = branches
        if node in to_store:
            stored[node] = [cutter.stored(branches)]
    return _with_dealt(_with_rereads(cutter.steps))


class _Cutter:
    def __init__(self, whole_files: Collection[str]) -> None:
        self.steps: list[Step] = []
        self.closed: set[str | int] = set()  # Nothing more may be appended to these steps.
        self._whole_files = whole_files
        self._inputs: dict[Node, frozenset[str]] = {}
        self._loop_start = 0

    def branches_of(self, node: Node, parents: list[list[Branch]], call: int) -> list[Branch]:
        inputs = frozenset(name for parent in node.parents for name in self._inputs[parent])
        self._inputs[node] = inputs
        match node.operation:
            case str(name):
                self._inputs[node] = frozenset([name])
                return [Branch(name, inputs=(name,), skips=True)]
            case Map() as each:
                sides = tuple(int(side.source) for (side,) in parents[1:])
                return self._mapped(
                    parents[0], replace(each, call=call, inputs=inputs, sides=sides)
                )
            case Union():
                return [branch for branches in parents for branch in branches]
            case Round():
                # All steps after the start are repeated, so it must be the latest.
                self.closed.update({each.source for each in parents[0]} - {len(self.steps) - 1})
                self._loop_start = self._own_step(parents[0])
                return [Branch(self._loop_start)]
            case Iterate(_, until_zero, limit):
                return [self._end_loop(parents[0], Loop(self._loop_start, until_zero, limit))]
            case Write(table):
                index = self._own_step(parents[0])
                self.steps[index] = replace(self.steps[index], table=table)
                return []
            case shuffle:
                return [self._shuffled(parents, shuffle)]

    def stored(self, branches: list[Branch]) -> Branch:
        """A branch that reads these branches' records from a step's output."""
        first = branches[0]
        if len(branches) == 1 and isinstance(first.source, int) and not first.maps:
            self.closed.add(first.source)
            return first
        return _reading_again(self._own_step(branches), branches)

    def _own_step(self, branches: list[Branch]) -> int:
        """A step whose output is these branches' records, and which nothing else reads yet."""
        if len({branch.pool for branch in branches}) > 1:
            branches = self._outside_pools(branches)
        if len(branches) == 1 and self._may_follow_shuffle(branches[0]):
            index = int(branches[0].source)
            self.steps[index] = replace(self.steps[index], after=branches[0].maps)
        else:
            index = len(self.steps)
            self.steps.append(Step(tuple(branches)))
        self.closed.add(index)
        return index

    def _may_follow_shuffle(self, branch: Branch) -> bool:
        """Whether its maps may run in the reducers of the step that it reads."""
        if isinstance(source := branch.source, str) or source in self.closed:
            return False
        if any(side > source for each in branch.maps for side in each.sides):
            return False
        step = self.steps[source]
        # The reducers of a repartition have no code of the job's, so any pool may run them.
        anywhere = isinstance(step.shuffle, Repartition)
        return anywhere or not branch.maps or branch.pool == step.reduce_pool

    def _mapped(self, branches: list[Branch], each: Map) -> list[Branch]:
        if any(len(branch.maps) >= MOST_MAPS for branch in branches):
            raise ManifestError(
                f"job() chains over {MOST_MAPS:,} calls such as .map and .filter; call "
                "their functions in a loop inside one mapper"
            )

        def must_end(branch: Branch) -> bool:
            return bool(branch.maps) and branch.pool != each.pool and not self._has_paths(branch)

        ready: list[Branch] = []
        for ends, group in groupby(branches, must_end):
            some = list(group)
            ready += [self.stored(some)] if ends else some
        return [replace(branch, maps=(*branch.maps, each)) for branch in ready]

    def _outside_pools(self, branches: list[Branch]) -> list[Branch]:
        result: list[Branch] = []
        for pool, group in groupby(branches, lambda branch: branch.pool):
            some = list(group)
            result += [self.stored(some)] if pool else some
        return result

    def _shuffled(self, parents: list[list[Branch]], shuffle: Shuffle) -> Branch:
        """No pool runs the mappers, so none waits for a combiner or maps a sort's sample."""
        if isinstance(shuffle, Repartition) and any(map(self._has_paths, parents[0])):
            raise ManifestError(
                "repartition cannot move the paths of a `format: file` input, since each is a "
                "task's own copy; read the files with .map first, or leave repartition out"
            )
        branches = tuple(
            self._mapped_in_reducer(replace(branch, side=side))
            for side, each in enumerate(parents)
            for branch in self._outside_pools(each)
        )
        self.steps.append(Step(branches, shuffle))
        return Branch(len(self.steps) - 1)

    def _mapped_in_reducer(self, branch: Branch) -> Branch:
        """A join's matches are large, and few maps keep them whole. So they are never stored.

        And to spread the maps that follow it is what a repartition is for.
        """
        if not self._may_follow_shuffle(branch):
            return branch
        step = self.steps[source := int(branch.source)]
        if not isinstance(step.shuffle, Join | Repartition):
            return branch
        self.steps[source] = replace(step, after=branch.maps, feeds_shuffle=True)
        return replace(branch, maps=())

    def _end_loop(self, result: list[Branch], loop: Loop) -> Branch:
        last = self._own_step(result)
        for index in range(loop.start + 1, last + 1):
            self.steps[index] = replace(self.steps[index], loop=loop)
        return Branch(last)

    def _has_paths(self, branch: Branch) -> bool:
        only_filtered = all(isinstance(each, Filter) for each in branch.maps)
        return branch.source in self._whole_files and only_filtered


def _reading_again(step: int, branches: list[Branch]) -> Branch:
    """The branch that reads what these have stored. To store a dataset changes no rule."""
    maps = [each for branch in branches for each in branch.maps]
    if not all(branch.inputs for branch in branches):
        return Branch(step)
    inputs = tuple(sorted({name for branch in branches for name in branch.inputs}))
    skips = all(branch.skips for branch in branches) and all(each.may_skip for each in maps)
    return Branch(step, inputs=inputs, skips=skips)


def _with_rereads(steps: list[Step]) -> list[Step]:
    readings: Counter[tuple[str | int, bool]] = Counter()

    def marked(branch: Branch) -> Branch:
        readings[reading := (branch.source, branch.reads_batches)] += 1
        return replace(branch, rereads=readings[reading] > 1)

    return [replace(step, branches=tuple(map(marked, step.branches))) for step in steps]


def _with_dealt(steps: list[Step]) -> list[Step]:
    dealt: set[int] = set()
    result = []
    for number, step in enumerate(steps):
        branches = tuple(replace(each, dealt=each.source in dealt) for each in step.branches)
        follows = step.shuffle is None and all(each.dealt for each in branches)
        if follows or isinstance(step.shuffle, Repartition):
            dealt.add(number)
        result.append(replace(step, branches=branches))
    return result
