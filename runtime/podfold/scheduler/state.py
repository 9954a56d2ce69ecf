"""What the scheduler keeps in memory. A successor rebuilds it from the journal and from reports."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from podfold.protocol import tasks
from podfold.protocol.pods import EndedPod
from podfold.protocol.reports import Assignment, Outlook, Success
from podfold.protocol.tasks import LocalityLevel, TaskKind
from podfold.protocol.usage import Glimpse
from podfold.spec.pods import Role

Ending = Literal["succeeded", "failed", "superseded", "lost"]


@dataclass(eq=False, slots=True)
class Task:
    kind: TaskKind
    index: int
    work: tasks.Task
    home: str | None = None  # the node whose disk has its input
    role: Role = "mapper"  # of the pods that should run it
    round: int = 0  # of a merge
    replicas: tuple[str, ...] = ()  # nodes that hold its input, though any other can read it
    attempts: list["TaskAttempt"] = field(default_factory=list)  # running; two while speculating
    waiting: bool = False  # in the queue
    done: bool = False  # accepted or, for a map, held
    speculated: bool = False
    failures: int = 0  # those that count against maxAttempts
    evictions: int = 0  # of its pod, for its node's lack of memory or disk
    losses: int = 0  # of its output
    unavailable_since: float | None = None
    pause_seconds: int = 0  # before its next attempt, in an outage
    setbacks: int = 0  # attempts that an outage ended after they had made steady progress
    excluded_nodes: frozenset[str] = frozenset()  # nodes where it failed or lags

    @property
    def weight(self) -> int:
        """Its share of its group's work, which for a map is the bytes that it reads."""
        return self.work.split.size if isinstance(self.work, tasks.MapTask) else 1


@dataclass(eq=False, slots=True)
class TaskAttempt:
    id: str
    task: Task
    worker: "Worker"
    assignment: Assignment
    started: float
    progressed_at: float  # when `progress` last changed
    locality: LocalityLevel | None = None
    outputs: "HeldOutputs | tuple[()]" = ()  # what a bundle is made of
    seen: bool = False  # in a report; until then every answer repeats the assignment
    progress: int = 0
    fraction: float = 0
    records: int = 0
    outlook: Outlook | None = None
    glimpse: Glimpse = Glimpse()  # noqa: RUF009
    waited: float = 0  # as in `AttemptRecord`

    @property
    def tasks(self) -> list[Task]:
        """What must run again if it is lost: its own task or, for a bundle, the maps in it."""
        return [output.attempt.task for output in self.outputs] or [self.task]


@dataclass(eq=False, slots=True)
class HeldOutput:
    """A finished map whose output is still on its worker's disk alone."""

    attempt: TaskAttempt
    result: Success
    size: int
    since: float


class HeldOutputs:
    """Oldest first. A worker may hold thousands, so what each report needs is kept up to date."""

    __slots__ = ("_outputs", "attempts", "records", "size")

    def __init__(self, outputs: Iterable[HeldOutput] = ()) -> None:
        self._outputs: list[HeldOutput] = []
        self.attempts: list[str] = []
        self.size = 0
        self.records = 0  # that their mappers have read
        for output in outputs:
            self.append(output)

    def append(self, output: HeldOutput) -> None:
        self._outputs.append(output)
        self.attempts.append(output.attempt.id)
        self.size += output.size
        self.records += output.result.counters.get("mapInputRecords", 0)

    @property
    def oldest(self) -> HeldOutput:
        return self._outputs[0]

    def __iter__(self) -> Iterator[HeldOutput]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)


@dataclass(eq=False, slots=True)
class Worker:
    """One life of a worker's container."""

    pod: str
    incarnation: str
    node: str
    role: Role | None
    slots: int
    sidecar: str | None
    heard: float  # when its last report came
    busy_at: float  # when it last had anything to do
    answers_before: int  # how many polls had been answered when it joined
    sequence: int = -1
    ending: EndedPod | None = None  # what the operator has reported since it was last heard
    running: dict[str, TaskAttempt] = field(default_factory=dict)
    held: HeldOutputs = field(default_factory=HeldOutputs)  # and not being bundled
    spare_bytes: int = 0  # on its disk, by its last report
    bundle_after: float = 0  # no bundle starts before then, since the last could not be stored
    # Since when it has found no work on its own node.
    starved_since: float | None = None
    # Its last report showed nothing running and it was given nothing since, so it writes nothing.
    quiet: bool = True
    dismissed: bool = False

    @property
    def free_slots(self) -> int:
        return self.slots - len(self.running)
