"""After the work: what each table's commit will add and remove. No reader sees a change yet."""

from collections.abc import Callable, Mapping, Sequence

import msgspec
import pyarrow as pa
from msgspec import UNSET

from podfold.coordinator import bad_records
from podfold.coordinator.lake import targets
from podfold.coordinator.lake.intents import Columns, Intent
from podfold.coordinator.lake.logs import Logs
from podfold.coordinator.output import tables
from podfold.coordinator.output.partitions import Coverage
from podfold.errors import plural
from podfold.formats.arrow.column_types import arrow_types, dump_schema, load_schema
from podfold.protocol.history import FORMAT_VERSION, SuccessMarker
from podfold.protocol.pieces import Entry
from podfold.protocol.pods import Outcome
from podfold.protocol.products import Part, Upload, schema_of
from podfold.protocol.table_files import TableFiles, placement_of
from podfold.spec import Output
from podfold.tables.folder_names import folder_values
from podfold.tables.lake.log import BadTable
from podfold.tables.layout import Partition


class TablePlan(msgspec.Struct, frozen=True):
    files: TableFiles
    uploads: list[Upload]
    replaced: list[str]  # by name, as in `TableVersion.files`
    kept: list[Entry]  # as in `Part`: those of them that replace themselves

    @property
    def removed(self) -> list[str]:
        urls = {file.url for file in self.kept}
        return [name for name in self.replaced if name not in urls]


class LakeCommit(msgspec.Struct, frozen=True):
    intent: Intent
    plans: dict[str, TablePlan]
    skipped: Upload | None  # the bad records
    outcome: Outcome


def prepare(
    logs: Logs,
    parts: Mapping[str, Sequence[Part]],
    inputs: Mapping[str, Sequence[Entry]],
    keep: Callable[[], str],
) -> LakeCommit:
    context, run = logs.context, logs.context.run
    written = [_gather(logs, name, each) for name, each in parts.items()]
    covered = Coverage.of_inputs(run.spec.inputs, inputs)
    plans, columns, outputs = {}, {}, context.shared.scheduler.outputs
    partitions = {t.name: {partition_of(f, t.output) for f in t.files.values()} for t in written}
    for table in written:
        name = table.name
        files, own = outputs[name], partitions[name]
        seen = covered.and_also(p for n, each in partitions.items() if n != name for p in each)
        base = logs.base(name)
        replaced = targets.replaced_files(base, logs.mode, files, own, seen)
        plans[name] = TablePlan(files, table.uploads, replaced, table.kept)
        schema = dump_schema(_schema(logs, table))
        identity = base.identity if base else ""
        columns[name] = Columns(schema, files.partition_by, files.placement, identity)
    skipped, about_skipped = bad_records.upload(context)
    outside = context.shared.scheduler.accepted.counters["rowsOutsideWhere"]
    about = tables.describe(logs.url(""), written, (), outside)
    if count := sum(len(plan.removed) for plan in plans.values()):
        about += f"; replaced {plural(count, 'file')}"
    lines = ["; ".join(filter(None, [about, keep()])), about_skipped]
    outcome = context.counted(Outcome(True, "\n".join(filter(None, lines))))
    marker = SuccessMarker(
        FORMAT_VERSION,
        run.id,
        [],
        outcome.counters,
        outcome.user_counters,
        sorted(filter(None, parts)) or UNSET,
        format=run.spec.output.format,
    )
    return LakeCommit(Intent(context.layout.tag, columns, marker), plans, skipped, outcome)


def _gather(logs: Logs, name: str, parts: Sequence[Part]) -> tables.WrittenTable:
    """The log has the columns, so a task without rows needs no file."""
    layout, files = logs.context.layout, logs.context.shared.scheduler.outputs[name]
    by_path = {layout.path_of(f.url): f for part in parts if part.rows for f in part.files}
    rows = sum(part.rows for part in parts)
    return tables.WrittenTable(name, files, by_path, schema_of(parts), rows)


def _schema(logs: Logs, table: tables.WrittenTable) -> pa.Schema:
    own = pa.schema(arrow_types(table.output.columns))
    if not (own or (table.schema and (own := load_schema(table.schema)))):
        raise BadTable(
            f"the new table {logs.url(table.name)} has no rows to take its columns from; "
            "declare them in the output's `schema`"
        )
    named = placement_of(table.output).columns_among(table.output.partition_by)
    whole = targets.with_partitions(own, named)
    return whole if table.output.columns else logs.log(table.name).columns_for(whole)


def partition_of(file: Upload | Entry, files: Output) -> Partition:
    return tuple(folder_values(file.url.removeprefix(placement_of(files).folder)).items())
