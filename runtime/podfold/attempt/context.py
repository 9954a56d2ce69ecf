"""One attempt at a task: what it may use, and how far it has got."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from podfold.attempt.failures import printable
from podfold.attempt.pace import TaskPace
from podfold.attempt.skipping import Skipped, count_limit, public_form, too_many
from podfold.attempt.verdict import Sightings
from podfold.engine.workspace import Workspace
from podfold.errors import JobError
from podfold.formats import BadRecord, MisreadRecord
from podfold.formats.streams.content import OnDamage
from podfold.formats.task_types import TaskTypes
from podfold.formats.writer import Origin
from podfold.privacy import PrivateText
from podfold.protocol.pieces import Piece, Split
from podfold.protocol.run import Pod, Run
from podfold.protocol.sightings import FileDamage
from podfold.protocol.tasks import MapTask, SampleTask, SpotCheckTask, Task
from podfold.protocol.types import KnownTypes
from podfold.sealing import Seal
from podfold.shuffle import ReadAhead
from podfold.spec import Output
from podfold.spec.urls import NODE, SIDECAR
from podfold.store import Blob, Store


@dataclass
class Attempt:
    id: str
    task: Task
    run: Run
    pod: Pod
    store: Store
    workspace: Workspace
    sidecar: str | None = None  # serves the split's files, if they are on another node
    read_ahead: ReadAhead = field(default_factory=ReadAhead)  # passed on from the slot's last one
    tag: str = ""  # as in `OutputLayout`
    outputs: Mapping[str, Output] = field(default_factory=dict)  # as in `Assignment`
    fraction: float = 0
    pace: TaskPace = field(default_factory=TaskPace)
    hot_keys: list[tuple[str, int]] = field(default_factory=list)  # of a map task
    group_bytes: tuple[int, ...] = ()  # likewise, as in `Observations`
    sightings: Sightings = field(default_factory=Sightings)
    # Says which record or key the user's code is at. Called only to explain a failure.
    place: Callable[[], str] | None = None
    origin: Origin | None = None  # while the mappers are at a chunk of an input
    record_limit: int | None = None  # `podfold run --sample` reads only so many of an input
    given: Mapping[str, list[Any]] | None = None  # `run_job` has lists in place of inputs' files

    @property
    def records_left(self) -> int | None:
        """How many more records of an input it may read, or None for all."""
        if self.record_limit is None:
            return None
        return max(0, self.record_limit - self.workspace.counters["mapInputRecords"])

    @property
    def input_files(self) -> list[str]:
        task = self.task
        pieces = task.split.pieces if isinstance(task, MapTask | SampleTask | SpotCheckTask) else []
        names = {self.blob(piece).name for piece in pieces}
        return [name for name in names if not name.startswith(f"{self.run.scratch_url}/")]

    def blob(self, piece: Piece) -> Blob:
        url = piece.file.url
        if self.sidecar is not None and piece.file.node is not None:
            url = f"{SIDECAR.prefix}{self.sidecar}/node{url.removeprefix(NODE.prefix)}"
        return Blob(self.store, piece.file, url)

    def blobs(self, split: Split) -> list[tuple[Blob, Piece]]:
        return [(self.blob(piece), piece) for piece in split.pieces]

    @cached_property
    def types(self) -> TaskTypes:
        known = getattr(self.task, "types", KnownTypes())
        return TaskTypes(known, self.run.spec.inputs.values())

    @cached_property
    def skipped(self) -> Skipped:
        return Skipped(self.workspace.folder / "bad-records")

    def skip(self, record: BadRecord, error: Exception | None = None) -> None:
        """Set a bad record aside, or fail if there are too many for this attempt alone."""
        allowed, counters = self.run.spec.max_bad_records, self.workspace.counters
        if not allowed:
            remedy = "\nTo skip and save records such as this one, set `maxBadRecords`."
            remedy = "" if isinstance(record, MisreadRecord) else remedy
            raise JobError(
                PrivateText(record.message + remedy, public_form(record, error) + remedy)
            )
        counters["badRecords"] += 1
        self.skipped.add(record, error)
        if counters["badRecords"] > (limit := count_limit(allowed)):
            raise JobError(too_many(counters["badRecords"], limit, [self.skipped.tally]))

    def skip_unreadable(self, record: BadRecord) -> None:
        self.count_read(1)
        self.skip(record)

    @property
    def on_damage(self) -> OnDamage | None:
        def note(file: str, problem: str) -> None:
            self.sightings.seen.add(FileDamage(-1, printable(file), printable(problem)))
            self.workspace.counters["badFiles"] += 1  # The coordinator counts each file once.

        return note if self.run.spec.max_bad_files else None

    def count_read(self, records: int) -> None:
        """An input's records, good and bad, of which `maxBadRecords` may allow a share."""
        if isinstance(self.run.spec.max_bad_records, str):
            self.workspace.counters["readRecords"] += records

    def save_bad_records(self) -> str | None:
        if not self.skipped.tally.problems or not isinstance(self.task, MapTask):
            return None
        url = f"{self.run.scratch_url}/bad/{self.id}"
        with self.store.create(url, self.id) as writer:
            writer.writelines(Seal(url).close_stream(self.skipped.blocks()))
            return writer.save(durable=True).url
