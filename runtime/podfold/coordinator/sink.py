"""The output as a sink: it prepares a commit, carries it out, and says whether a run committed.

The lease, the journal and the history are the same for every kind, and only `sink_of` knows the
kinds. `output/` has the workings of a folder, and `lake/` those of tables with logs.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from podfold.coordinator.output import checks, commit, previous
from podfold.coordinator.output.tables import Keepable
from podfold.coordinator.state import RunContext
from podfold.coordinator.state.errors import Failed
from podfold.coordinator.state.lease import LeaseRecord
from podfold.protocol.pieces import Entry
from podfold.protocol.pods import Outcome
from podfold.protocol.products import Part
from podfold.spec import Output

Parts = Mapping[str, Sequence[Part]]  # what the tasks wrote, by table
Inputs = Mapping[str, Sequence[Entry]]  # the files that they read, by input


class Prepared(Protocol):
    """A struct with all that any coordinator needs to commit. Only its own sink looks inside."""

    @property
    def outcome(self) -> Outcome: ...


class TargetTable(Protocol):
    """What the steps must know of a table before they write it."""

    @property
    def output(self) -> Output: ...

    def wider_types(self, own: bytes | None = None) -> bytes | None:
        """The types that it has already, which an inferred column takes if its own is narrower."""


class TableSink(Protocol):
    def objection(self, lease: LeaseRecord | None) -> Failed | None:
        """Why `ifExists` forbids this run, if it does."""

    def inspect(self, tables: Mapping[str, Collection[str]], /) -> Mapping[str, TargetTable]:
        """Before any work, refuse tables that cannot be written. Each has its known columns."""

    def keepable(self, table: str, /) -> Keepable:
        """Which of a table's old files may be `Part.kept`."""

    def prepare(self, parts: Parts, inputs: Inputs, keep: Callable[[], str]) -> Prepared:
        """Change nothing that a reader sees. Call `keep` once nothing can refuse the commit."""

    def recall(self) -> Prepared | None:
        """What the driver has noted in the journal as "commit"."""

    def commit(self, prepared: Any, /) -> None:
        """Any of the run's coordinators may repeat this. Raises `Conflict` if it cannot be done."""

    def committed(self, run_id: str) -> Outcome | None:
        """Did this run commit? The answer comes from the output, since the journal may be gone."""

    def abandon(self, prepared: Any, /) -> None:
        """Drop what is still unpublished, after the lease has gone to another run."""

    def abort_uploads(self) -> None:
        """Drop this run's unfinished ones, where the lease does not look for them."""

    def tidy(self) -> None:
        """After a commit, remove what only an unfinished one needs."""


def sink_of(context: RunContext) -> TableSink:
    format, store = context.run.spec.output.format, context.store.plain
    if format == "delta":
        from podfold.coordinator.lake.sink import LakeSink  # They import Arrow.
        from podfold.tables.delta.writing import DeltaLog

        return LakeSink(context, partial(DeltaLog, store))
    if format == "iceberg":
        from podfold.coordinator.lake.sink import LakeSink
        from podfold.tables.iceberg.source import require_libraries

        require_libraries()
        from podfold.tables.iceberg.writing import IcebergLog

        return LakeSink(context, partial(IcebergLog, store, context.run.output_url, {}))
    return FolderSink(context)


@dataclass(frozen=True)
class FolderSink:
    """Part files, which are whole while _SUCCESS lists them."""

    context: RunContext

    def objection(self, lease: LeaseRecord | None) -> Failed | None:
        run = self.context.run
        return checks.objection(run, checks.existing_output(run, self.context.store), lease)

    def inspect(self, tables: Collection[str]) -> Mapping[str, TargetTable]:
        return checks.refuse_unfit_folder(self.context, tables)

    def keepable(self, table: str) -> Keepable:
        """None after an abandoned commit, since one of its deletes may still be on its way."""
        is_settled = not self.context.store.files(self.context.layout.commits_url)
        return Keepable(lambda url: is_settled)

    def prepare(self, parts: Parts, inputs: Inputs, keep: Callable[[], str]) -> Prepared:
        return commit.prepare(self.context, parts, inputs, keep)

    def recall(self) -> Prepared | None:
        return self.context.journal.recall("commit", commit.Commit)

    def committed(self, run_id: str) -> Outcome | None:
        return commit.outcome_in_marker(self.context.store, self.context.run.output_url, run_id)

    def abandon(self, prepared: commit.Commit) -> None:
        commit.abandon(self.context.store, prepared)

    def commit(self, prepared: commit.Commit) -> None:
        commit.carry_out(self.context, prepared)

    def abort_uploads(self) -> None:
        """The lease finds them all."""

    def tidy(self) -> None:
        previous.remove_records(self.context)
