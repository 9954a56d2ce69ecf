"""What a stage is made of: groups of tasks, and which group needs which.

A step that shuffles has two groups. Between them come any rounds of merges and, if the bundles are
many, one task that stores their list. Every other stage has one group.

    map  <--needs--  merge 1  <--needs--  merge 2  <--needs--  list  <--needs--  reduce

A group's tasks are made only when all work of the groups that it needs is accepted, since that work
is their input. A new kind of task is one more `GroupSpec` in `StageSpec.groups`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from podfold.protocol import tasks
from podfold.protocol.pieces import Sides
from podfold.protocol.products import BundleList
from podfold.protocol.tasks import ListBundlesTask, MergeTask, ReduceTask, TaskKind
from podfold.protocol.types import KnownTypes, found_by_all
from podfold.scheduler.accepted import Accepted
from podfold.scheduler.merging import MergeRound, unmerged
from podfold.scheduler.reduce_ranges import ReduceRanges
from podfold.scheduler.state import Task
from podfold.spec.pods import Role

MOST_BUNDLES_IN_A_TASK = 100


@dataclass(frozen=True)
class GroupSpec:
    """Tasks of one kind that can all run at once."""

    kind: TaskKind
    # It is given the accepted work of the groups in `needs`, in the order of their tasks. A
    # successor of the coordinator calls it again, and must get the same tasks.
    make_tasks: Callable[[Sequence[Accepted]], Sequence[tasks.Task]]
    expected_tasks: int  # so that pods can be asked for before the tasks are made
    needs: tuple[str, ...] = ()  # by name
    role: Role = "mapper"  # Groups that can run at the same time must have the same one.
    round: int = 0  # tells the groups of one kind apart

    @property
    def name(self) -> str:
        return group_name(self.kind, self.round)


def group_name(kind: TaskKind, round: int) -> str:
    return f"{kind} {round}" if round else kind


@dataclass(frozen=True)
class StageSpec:
    """A stage: tasks that can start at once and, if they shuffle, the reducers that follow."""

    name: str  # its key in the journal
    step: int
    kind: TaskKind
    tasks: Sequence[tasks.Task]
    partitions: int = 0
    zones: Sequence[str | None] = ()  # for each branch of a map stage, its input's zone
    last: bool = False  # no stage follows, so workers need not stay for one
    merge_rounds: Sequence[MergeRound] = ()
    types: KnownTypes = field(default_factory=KnownTypes)  # for each `ReduceTask`
    most_files: int | None = None  # likewise
    sides: Sides = field(default_factory=dict)  # likewise
    round: int = 0  # of its loop, from 1
    role: Role = "mapper"  # of the pods that run `tasks`
    reduce_role: Role = "reducer"
    ranges: ReduceRanges | None = None  # Without it, each partition has its own reduce task.
    # Given their input, it names the reduce tasks. Those that are in `kept` need not run.
    with_recipes: Callable[[Sequence[Accepted], list[ReduceTask]], list[ReduceTask]] | None = None
    kept: Mapping[str, Accepted] = field(default_factory=dict)  # by recipe

    @property
    def expected_reducers(self) -> int:
        return self.ranges.planned if self.ranges else self.partitions

    def groups(self) -> list[GroupSpec]:
        """Each comes after those that it needs, and the last one depends on all the others."""
        groups = [GroupSpec(self.kind, lambda _: self.tasks, len(self.tasks), role=self.role)]
        if not self.partitions:
            return groups
        for round, choose in enumerate(self.merge_rounds, 1):
            needs = tuple(group.name for group in groups)
            groups.append(GroupSpec("merge", partial(_merge_tasks, choose), 0, needs, round=round))
        if self.partitions > 1 and len(self.tasks) > MOST_BUNDLES_IN_A_TASK:
            needs = tuple(group.name for group in groups)
            groups.append(GroupSpec("list", self._list_tasks, 0, needs))
        needs = tuple(group.name for group in groups)
        return [
            *groups,
            GroupSpec(
                "reduce", self._reduce_tasks, self.expected_reducers, needs, self.reduce_role
            ),
        ]

    def _list_tasks(self, inputs: Sequence[Accepted]) -> list[ListBundlesTask]:
        bundles = [each.bundle for each in unmerged(inputs)]
        are_many = len(bundles) > MOST_BUNDLES_IN_A_TASK
        return [ListBundlesTask(self.step, bundles)] if are_many else []

    def _reduce_tasks(self, inputs: Sequence[Accepted]) -> list[ReduceTask]:
        made = self._plain_reduce_tasks(inputs)
        return self.with_recipes(inputs, made) if self.with_recipes else made

    def _plain_reduce_tasks(self, inputs: Sequence[Accepted]) -> list[ReduceTask]:
        found = found_by_all(work.observations.types for work in inputs)
        if found.is_provisional:
            return []  # The coordinator will have some maps run again, and then comes back here.
        types = KnownTypes(self.types.agreed, self.types.read | found.read, found.keys)
        task = partial(
            ReduceTask,
            self.step,
            partitions=self.partitions,
            types=types,
            most_files=self.most_files,
            sides=self.sides,
        )
        spans = [range(n, n + 1) for n in range(self.partitions)]
        if self.ranges:
            spans = self.ranges.choose(inputs)
        # The index names a task's files, so it must not shift where those may stay.
        indices = [span.start for span in spans] if self.with_recipes else range(len(spans))
        each_task = [
            partial(task, n, only=(span.start, span.stop) if self.ranges else None)
            for n, span in zip(indices, spans, strict=True)
        ]
        if inputs and isinstance(listed := inputs[-1].product, BundleList):
            return [make(bundles=[], list_url=listed.url) for make in each_task]
        bundles = [each.bundle for each in unmerged(inputs)]
        ranged = any(bundle.only for bundle in bundles)  # If none is, all tasks share one list.
        return [
            make(bundles=[each for each in bundles if each.holds_any(span)] if ranged else bundles)
            for make, span in zip(each_task, spans, strict=True)
        ]


def _merge_tasks(choose: MergeRound, inputs: Sequence[Accepted]) -> Sequence[MergeTask]:
    return choose(unmerged(inputs))


@dataclass(eq=False, slots=True)
class TaskGroup:
    """How far a group has come. It is open while all work that it needs is accepted."""

    spec: GroupSpec
    is_open: bool = False
    # By index, and empty unless it is open. One that was recut is gone, and leaves a gap.
    tasks: dict[int, Task] = field(default_factory=dict)
    accepted: set[int] = field(default_factory=set)  # the indices of its accepted tasks
    done: int = 0  # how many of its tasks are accepted or held
    done_weight: int = 0  # the sum of their weights

    @property
    def next_index(self) -> int:
        return next(reversed(self.tasks), -1) + 1

    @property
    def is_recut(self) -> bool:
        return self.next_index > len(self.tasks)

    @property
    def unaccepted(self) -> int:
        return len(self.tasks) - len(self.accepted) if self.is_open else self.spec.expected_tasks

    @property
    def complete(self) -> bool:
        return self.is_open and len(self.accepted) == len(self.tasks)
