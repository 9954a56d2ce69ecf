"""The work that a run has accepted.

`AcceptedWork` changes only by records, and the journal stores those records in order. Every prefix
of them is a consistent state, so a coordinator that replays any prefix just has some work to redo.
The records' class names are stored as their tags, and so must not change.
"""

from collections import Counter, defaultdict
from itertools import dropwhile

import msgspec

from podfold.protocol.history import AttemptRecord
from podfold.protocol.observations import Observations
from podfold.protocol.pieces import Share, Split
from podfold.protocol.products import Bundle, Product
from podfold.protocol.run import Message
from podfold.protocol.sightings import FileDamage
from podfold.protocol.tasks import TaskKind


class Accepted(Message, frozen=True, tag=True):
    """The winning attempt of a task. A bundle wins for all the maps in it."""

    stage: str
    kind: TaskKind
    indices: list[int]
    attempt: str
    pod: str
    product: Product
    counters: dict[str, int] = {}  # noqa: RUF012
    user_counters: dict[str, int] = {}  # noqa: RUF012
    bad_records_urls: list[str] = []  # noqa: RUF012
    observations: Observations = Observations()
    round: int = 0  # of a merge
    merged: list[str] = []  # noqa: RUF012  # the URLs of the bundles that a merge has read
    recipe: str = ""  # as in `ReduceTask`


class Revoked(Message, frozen=True, tag=True):
    """Accepted attempts that no longer count, such as lost bundles and their readers."""

    stage: str
    attempts: list[str]
    cause: str = ""


class Recut(Message, frozen=True, tag=True):
    """A task is replaced by several, which get its group's next indices.

    It is never revoked: the new tasks cover the old one's input, however often they run.
    """

    stage: str
    kind: TaskKind
    index: int
    splits: list[Split] = []  # noqa: RUF012  # of a map or a sample
    shares: list[Share] = []  # noqa: RUF012  # of a reduce task


class Ended(Message, frozen=True, tag=True):
    """An attempt, for the run's history."""

    attempt: AttemptRecord
    log: str = ""


class Joined(Message, frozen=True, tag=True):
    """A pod has reported. If a successor hears nothing from it, it is lost and not starting up."""

    pod: str


class Notice(Message, frozen=True, tag=True):
    """An event for the log that no other record shows, such as the loss of an idle worker."""

    message: str


class Note(Message, frozen=True, tag=True):
    """A decision that a successor must not make differently, such as a step's splits."""

    key: str
    value: msgspec.Raw


class Restarted(Message, frozen=True, tag=True):
    """No accepted work counts any longer, and nor do the notes from one on."""

    message: str
    since: str  # that note's key


JournalRecord = Accepted | Revoked | Recut | Restarted | Ended | Joined | Notice | Note


class AcceptedWork:
    def __init__(self) -> None:
        self.by_stage: defaultdict[str, dict[str, Accepted]] = defaultdict(dict)  # stage, attempt
        self.recuts: defaultdict[str, list[Recut]] = defaultdict(list)  # by stage
        self.ended: dict[str, Ended] = {}
        self.pods: set[str] = set()
        self.notes: dict[str, msgspec.Raw] = {}
        # Sums over `by_stage`, so a repeated or revoked attempt never shows in them.
        self.counters: Counter[str] = Counter()
        self.user_counters: Counter[str] = Counter()
        self._unwritten: list[JournalRecord] = []

    def add(self, record: JournalRecord) -> None:
        self.replay(record)
        self._unwritten.append(record)

    def take_unwritten(self) -> list[JournalRecord]:
        records, self._unwritten = self._unwritten, []
        return records

    def replay(self, record: JournalRecord) -> None:
        match record:
            case Accepted():
                self.by_stage[record.stage][record.attempt] = record
                self.counters.update(record.counters)
                self.user_counters.update(record.user_counters)
            case Revoked():
                for attempt in record.attempts:
                    self._revoke(self.by_stage[record.stage].pop(attempt), record.cause)
                # Summed afresh, since subtraction would keep the names that only revoked work had.
                self.user_counters.clear()
                for stage in self.by_stage.values():
                    for work in stage.values():
                        self.user_counters.update(work.user_counters)
            case Recut():
                self.recuts[record.stage].append(record)
            case Restarted():
                self.recuts.clear()
                for name, stage in self.by_stage.items():
                    self.replay(Revoked(name, list(stage), record.message))
                for key in dropwhile(lambda key: key != record.since, list(self.notes)):
                    del self.notes[key]
            case Ended():
                self.ended[record.attempt.attempt] = record
            case Joined():
                self.pods.add(record.pod)
            case Note():
                self.notes[record.key] = record.value

    def _revoke(self, work: Accepted, cause: str) -> None:
        self.counters.subtract(work.counters)
        if ended := self.ended.get(work.attempt):
            outcome = "lost" if isinstance(work.product, Bundle) else "superseded"
            self.replay(
                Ended(msgspec.structs.replace(ended.attempt, outcome=outcome, message=cause))
            )

    def damaged_files(self) -> dict[str, str]:
        """Each with one problem, however many tasks and steps have read it."""
        winners = [work for stage in [*self.by_stage.values()] for work in [*stage.values()]]
        seen = (each for work in winners for each in work.observations.sightings)
        return dict(sorted((s.subject, s.problem) for s in seen if isinstance(s, FileDamage)))

    def winners(self, stage: str, kind: TaskKind) -> list[Accepted]:
        """A stage's accepted work of one kind, in the order of its tasks."""
        found = (work for work in self.by_stage.get(stage, {}).values() if work.kind == kind)
        return sorted(found, key=lambda work: work.indices[0])
