"""Tables with logs as a sink. The files are published first, since no reader sees them until then.

A commit leaves two marks in the log: the run's ID, and the tag that is in its files' names. Every
try loads the log, gives up if the run's mark is there, and adds to exactly the version it loaded.
So a run commits once, however often its coordinators try.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from podfold.coordinator.lake import checks, targets
from podfold.coordinator.lake.intents import Intent, Intents, is_tagged
from podfold.coordinator.lake.logs import CommitRefused, Logs
from podfold.coordinator.lake.preparing import LakeCommit, TablePlan, partition_of, prepare
from podfold.coordinator.output import commit
from podfold.coordinator.output.partitions import Coverage
from podfold.coordinator.output.tables import Keepable, confirm_kept
from podfold.coordinator.state import RunContext
from podfold.coordinator.state.errors import Failed
from podfold.coordinator.state.lease import LeaseRecord
from podfold.errors import Conflict
from podfold.formats.arrow.column_types import dump_schema, load_schema
from podfold.protocol.history import SuccessMarker
from podfold.protocol.pieces import Entry
from podfold.protocol.pods import Outcome
from podfold.protocol.products import Part, Upload
from podfold.spec import Output
from podfold.store import Blob
from podfold.tables.lake.log import NewFile, TableChange, TableLog, TableVersion
from podfold.tables.lake.statistics import statistics_of
from podfold.tables.layout import MARKER, OutputLayout, join


class LakeSink:
    def __init__(self, context: RunContext, open_log: Callable[[str, Output], TableLog]) -> None:
        self.context, self.logs = context, Logs(context, open_log)
        self._intents = Intents(self.logs)

    def objection(self, lease: LeaseRecord | None) -> Failed | None:
        """Only `inspect` knows the tables, and a fence may have to come first."""
        return None

    def inspect(self, names: Mapping[str, Collection[str]]) -> Mapping[str, targets.LakeTarget]:
        context = self.context
        scheduler = context.shared.scheduler
        scheduler.tag = f"{context.run.id}-{context.lease.record.founder}"
        for intent in self._intents.all():
            self._intents.settle(intent, fence=True)
        if "" not in names and self.logs.load(""):
            raise Failed(
                "OutputExists",
                f"{self.logs.url('')} is a table, and cannot hold others; change `output.url`",
            )
        scheduler.outputs = {name: checks.files_for(self.logs, name, names[name]) for name in names}
        return {name: targets.LakeTarget(files) for name, files in scheduler.outputs.items()}

    def keepable(self, name: str) -> Keepable:
        """Those that the table has, with none of their rows deleted."""
        base = self.logs.base(name)
        urls = set(base.files if base else ())
        table = base or self.logs.load(name)  # This run may have created it.
        columns = table and (dump_schema(table.columns), table.partition_by, table.placement)
        return Keepable(urls.__contains__, columns)

    def prepare(
        self,
        parts: Mapping[str, Sequence[Part]],
        inputs: Mapping[str, Sequence[Entry]],
        keep: Callable[[], str],
    ) -> LakeCommit:
        return prepare(self.logs, parts, inputs, keep)

    def recall(self) -> LakeCommit | None:
        return self.context.journal.recall("commit", LakeCommit)

    # --- Committing

    def commit(self, prepared: LakeCommit) -> None:
        store, lease, intent = self.context.store, self.context.lease, prepared.intent
        self._intents.put(intent)
        journal = self.context.journal
        try:
            if refusal := journal.recall("refused", str):
                raise CommitRefused(refusal)
            confirm_kept(store, [file for plan in prepared.plans.values() for file in plan.kept])
            publishing = [partial(store.plain.publish, each) for each in _uploads(prepared)]
            store.retry_all(publishing, lease.confirm)
            changes = {name: self._change(name, prepared) for name in prepared.plans}
            for name in list(changes)[1:]:  # so that a conflict seldom splits the tables
                self._is_pending(name, self.logs.load(name), changes[name], prepared.plans[name])
            for name, change in changes.items():
                self.logs.add_to_log(
                    name, change, partial(self._is_pending, plan=prepared.plans[name])
                )
        except Conflict as error:
            journal.note("refused", str(error))  # No successor may commit files that we remove.
            journal.flush()
            lease.renew()
            # Unless this run has had another coordinator, nobody can be about to commit it.
            self._intents.settle(intent, fence=lease.record.epoch > 0)
            raise

    def _change(self, name: str, prepared: LakeCommit) -> TableChange:
        store, plan, intent = self.context.store, prepared.plans[name], prepared.intent
        files = {}

        def measure(upload: Upload) -> None:
            blob = Blob(store.plain, Entry(upload.url, upload.size, ""), upload.url)
            partition = partition_of(upload, plan.files)
            files[upload.url] = NewFile(upload.url, upload.size, partition, statistics_of(blob))

        store.retry_all([partial(measure, u) for u in plan.uploads], self.context.lease.confirm)
        columns, added = intent.tables[name], [files[upload.url] for upload in plan.uploads]
        marks = [intent.marker.run, intent.tag]
        schema = load_schema(columns.schema)
        return TableChange(
            marks, columns.placement, schema, columns.partition_by, added, plan.removed
        )

    def _is_pending(
        self, name: str, latest: TableVersion | None, change: TableChange, plan: TablePlan
    ) -> bool:
        """Raises `CommitRefused` if the change no longer fits the table."""
        if latest and self.logs.has_this_run(latest):
            return False
        url, problem = self.logs.url(name), None
        if table := targets.existing(latest):
            if column := targets.column_with_nulls(table, change.added):
                raise CommitRefused(f"the table {url} allows no null in {column!r}; give it values")
            problem = targets.difference(table, change.columns, change.partition_by)
            problem = problem or targets.misfit(table, change)
            if table.obstacles or self.logs.mode == "Fail":
                problem = f"has {table.obstacles[0]}" if table.obstacles else "exists"
        written = {partition_of(file, plan.files) for file in plan.kept}
        written |= {file.partition for file in change.added}
        if not problem and (
            targets.replaced_files(table, self.logs.mode, plan.files, written, Coverage())
            != plan.replaced
        ):
            problem = "has other rows in what this run would replace"
        if problem:
            raise CommitRefused(
                f"another writer changed the table {url} while the job ran, and it now {problem}; "
                "nothing was committed to it, so run the job again"
            )
        return True

    # --- Afterwards

    def committed(self, run_id: str) -> Outcome | None:
        url = self.context.run.output_url
        for intent in self._intents.all():
            if (marker := intent.marker).run == run_id and self._intents.is_whole(intent):
                counts = {"counters": marker.counters, "user_counters": marker.user_counters}
                return replace(Outcome(True, f"the output is in {url}"), **counts)
        return commit.outcome_in_marker(self.context.store, url, run_id)

    def abandon(self, prepared: LakeCommit) -> None:
        store = self.context.store
        store.retry_all([partial(store.plain.abort, each) for each in _uploads(prepared)])

    def abort_uploads(self) -> None:
        """A table's files may lie outside the job's folder, or deeper in it than a folder's do."""
        store, run = self.context.store, self.context.run
        folders = {each.placement.folder for each in self.context.shared.scheduler.outputs.values()}
        found = {u.handle: u for each in {run.output_url, *folders} for u in store.uploads(each)}
        self.context.lease.renew()  # Unless we still hold it, these may be a successor's.
        own = (upload for upload in found.values() if is_tagged(upload.url, f"{run.id}-"))
        store.retry_all([partial(store.plain.abort, upload) for upload in own])

    def tidy(self) -> None:
        """_SUCCESS only tells podfold's own commands which run was the last."""
        store, layout = self.context.store, OutputLayout(self.context.run.output_url)
        for intent in self._intents.all():
            if (marker := intent.marker).run != self.context.run.id:
                continue
            for name, each in self._markers(intent).items():
                old = store.retry(store.plain.stat, url := layout.url_of(join(name, MARKER)))
                self.context.lease.renew()
                with suppress(Conflict):
                    put = partial(store.plain.put, url, msgspec.json.encode(each) + b"\n")
                    store.retry(put, if_absent=not old, if_match=old.etag if old else None)
            private = store.retry(lambda: list(store.plain.list_level(f"{layout.private_url}/")))
            self.context.lease.renew()
            for url in (each.url for each in private if isinstance(each, Entry)):
                if layout.is_bad_records(url) and marker.run not in url:
                    store.retry(store.plain.delete, url)
            if not intent.is_confirmed:  # An earlier try may have committed files of its own.
                self._intents.remove_unused_files(intent, fence=False)
            self._intents.delete(intent)
            for name in intent.tables:
                store.retry(self.logs.log(name).tidy)

    def _markers(self, intent: Intent) -> dict[str, SuccessMarker]:
        """By folder: one for each of several tables, and then the whole output's."""
        loaded = {name: self.logs.load(name) for name in intent.tables}
        urls = {name: table.url for name, table in loaded.items() if table and table.url}
        bare = replace(intent.marker, counters={}, user_counters={}, tables=UNSET)
        own = {n: replace(bare, versions={"": urls[n]} if urls else UNSET) for n in intent.tables}
        return own | {"": replace(intent.marker, versions=urls or UNSET)}


def _uploads(prepared: LakeCommit) -> list[Upload]:
    parts = (upload for plan in prepared.plans.values() for upload in plan.uploads)
    return [*parts, *filter(None, [prepared.skipped])]
