"""Whether a run may write its output folder at all."""

from collections.abc import Collection

from podfold.coordinator.output import replacing
from podfold.coordinator.output.agreement import Neighbours, neighbours
from podfold.coordinator.output.previous import Previous, read_previous
from podfold.coordinator.state import RunContext
from podfold.coordinator.state.errors import Failed
from podfold.coordinator.state.lease import LeaseRecord
from podfold.coordinator.state.retrying_store import RetryingStore
from podfold.protocol.pieces import Entry
from podfold.protocol.run import Run
from podfold.tables.layout import MARKER, OutputLayout, is_own_part


def existing_output(run: Run, store: RetryingStore) -> list[Entry]:
    """What `ifExists: Fail` objects to."""
    if run.spec.output.if_exists != "Fail":
        return []
    layout = OutputLayout(run.output_url)
    return [file for file in store.files(layout.url) if not layout.is_private(file.url)]


def objection(run: Run, existing: Collection[Entry], lease: LeaseRecord | None) -> Failed | None:
    """What an unfinished commit of the same job has published is no output yet, and is replaced."""
    whole = any(file.url == OutputLayout(run.output_url).marker_url for file in existing)
    if lease and lease.filling and lease.name == run.name and not whole:
        existing = [f for f in existing if not (is_own_part(f.url) or f.url.endswith(f"/{MARKER}"))]
    if existing and run.spec.output.if_exists == "Fail":
        name = min(file.url for file in existing).removeprefix(f"{run.output_url}/")
        return Failed(
            "OutputExists",
            f"the output {run.output_url} already exists (it has {name}); remove it, change "
            "`output.url`, or set `output.ifExists: Replace`",
        )
    return None


def refuse_unfit_folder(context: RunContext, tables: Collection[str]) -> dict[str, Neighbours]:
    """Refuse now what the commit would refuse, as far as that does not depend on the rows."""
    run, store, output = context.run, context.store, context.run.spec.output
    previous = Previous({})
    if output.if_exists != "Fail":
        previous = read_previous(context.layout, store, tables)
        replacing.check_folder(previous, output, tables)
    around = {
        table: neighbours(run, store, previous, table, replacing.may_stay(previous, output, table))
        for table in tables
    }
    for each in around.values():
        if each.output.schema:
            each.check(None)
    return around
