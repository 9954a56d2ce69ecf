"""Inputs and side files that other jobs write: waiting for a commit, and noticing a later one."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from podfold.coordinator.state import RunContext
from podfold.coordinator.state.errors import Failed
from podfold.coordinator.state.lease import is_being_written
from podfold.errors import JobError, StoreError, StoreUnavailable
from podfold.protocol.pieces import Entry
from podfold.protocol.shapes import StepShape
from podfold.spec import Input
from podfold.spec.urls import NODE, scheme_of
from podfold.store import ReadStore
from podfold.tables.source import source_of
from podfold.tables.splits.listing import Listed, check_side_file
from podfold.tables.splits.outputs import Uncommitted, check_markers

MOST_RESTARTS = 3
WAIT_SECONDS = 1.0

T = TypeVar("T")

_log = logging.getLogger(__name__)


def wait_for_side_files(context: RunContext) -> None:
    store = context.store.plain
    for url in context.run.spec.files.values():
        _when_committed(context, partial(check_side_file, store, url), lambda: store)


def list_inputs(context: RunContext, shapes: Sequence[StepShape]) -> dict[str, list[Entry]]:
    """The files of all inputs but those on nodes, which only tasks can list."""
    store, inputs = context.store.plain, context.run.spec.inputs
    sources = dict.fromkeys(s for shape in shapes for s in shape.sources if isinstance(s, str))
    names = [name for name in sources if scheme_of(inputs[name].url) is not NODE]
    current = ""

    def list_all() -> dict[str, Listed]:
        nonlocal current
        listed = {}
        for current in names:
            source = source_of(inputs[current], current)
            listed[current] = source.snapshot(store)
            source.check(listed[current].files)
        for current in names[:-1]:  # Two of them may be tables of one output.
            check_markers(store, listed[current].markers)
        return listed

    def decide() -> dict[str, Listed]:
        return _when_committed(
            context, list_all, lambda: _store_of(store, inputs[current], current)
        )

    listed = context.journal.once("inputs", dict[str, Listed], decide)
    return {name: each.files for name, each in listed.items()}


def replaced_output(context: RunContext, error: JobError) -> str | None:
    """If a run failed to read a file, the output among its inputs that was replaced meanwhile."""
    if error.reason != StoreError.reason or isinstance(error, StoreUnavailable):
        return None
    listed = context.journal.recall("inputs", dict[str, Listed]) or {}
    markers = [marker for each in listed.values() for marker in each.markers]
    try:
        context.store.retry(check_markers, context.store.plain, markers)
    except Uncommitted as changed:
        return changed.folder
    return None


def start_over(context: RunContext, replaced: str) -> None:
    """Drop all work and decisions since the inputs were listed."""
    journal, shared = context.journal, context.shared
    restarts = (journal.recall("restarts", int) or 0) + 1
    if restarts > MOST_RESTARTS:
        raise Failed(
            "InputChanged",
            f"{replaced} was replaced {restarts} times while the job read it; write it less often, "
            "or give each of its runs an `output.url` of its own",
        )
    shared.start_over(f"{replaced} was replaced, so the run starts again", since="inputs")
    journal.note("restarts", restarts)


def _when_committed(
    context: RunContext, look: Callable[[], T], store_of: Callable[[], ReadStore]
) -> T:
    """A run may end between a look and the reading of its lease, so a refusal takes two looks."""
    shared, retry, unattended = context.shared, context.store.retry, ""
    while True:
        try:
            return retry(look)
        except Uncommitted as error:
            if retry(is_being_written, store_of(), error.folder, shared.clock.now()):
                unattended, shared.waiting_for = "", f"waiting for the commit in {error.folder}"
                _log.info("%s", shared.waiting_for)
                context.lease.confirm()
                shared.pause(WAIT_SECONDS)
            elif unattended == error.folder:
                raise
            else:
                unattended = error.folder


def _store_of(store: ReadStore, input: Input, name: str) -> ReadStore:
    return store.for_input(name) if input.storage else store
