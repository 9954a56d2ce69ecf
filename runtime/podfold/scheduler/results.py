"""The records that an attempt becomes: one for the history, and a winner's with its counters."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from podfold.errors import excerpt
from podfold.protocol.history import MOST_FILES, AttemptRecord
from podfold.protocol.observations import observed_by_all
from podfold.protocol.pods import MAX_COUNTERS
from podfold.protocol.reports import Success
from podfold.protocol.run import Run
from podfold.protocol.tasks import MapTask, MergeTask, ReduceTask, SampleTask, SpotCheckTask
from podfold.scheduler.accepted import Accepted, AcceptedWork
from podfold.scheduler.groups import StageSpec
from podfold.scheduler.state import Ending, TaskAttempt


def history_of(
    run: Run,
    stage: StageSpec,
    attempt: TaskAttempt,
    outcome: Ending | Literal["running"],
    now: float,
    message: str = "",
) -> AttemptRecord:
    task, worker, work = attempt.task, attempt.worker, attempt.task.work
    pieces = work.split.pieces if isinstance(work, MapTask | SampleTask | SpotCheckTask) else []
    own = f"{run.scratch_url}/", f"{run.kept_url}/"
    files = tuple({piece.file.url: 0 for piece in pieces if not piece.file.url.startswith(own)})
    return AttemptRecord(
        attempt=attempt.id,
        step=stage.step,
        kind=task.kind,
        index=task.index,
        node=worker.node,
        pod=worker.pod,
        started=attempt.started,
        ended=now,
        outcome=outcome,
        locality=attempt.locality,
        message=message,
        role=worker.role or task.role,
        round=stage.round,
        files=files[:MOST_FILES],
        file_count=len(files),
        usage=attempt.glimpse.usage,
        waited=round(attempt.waited, 3),
    )


def record_of(stage: str, attempt: TaskAttempt, result: Success) -> Accepted:
    """The record of a winner, with the counts of all the maps in it if it is a bundle."""
    kind, work = attempt.task.kind, attempt.task.work
    indices = sorted(output.attempt.task.index for output in attempt.outputs)
    parts = [(output.attempt, output.result) for output in attempt.outputs] + [(attempt, result)]
    if kind in ("list", "survey", "sample"):
        parts = []  # Maps will read the same records again, which would then count twice.
    counters = total(part.counters.items() for _, part in parts)
    counters.update(f"{each.locality}Maps" for each, _ in parts if each.locality)
    return Accepted(
        stage=stage,
        kind=kind,
        indices=indices or [attempt.task.index],
        attempt=attempt.id,
        pod=attempt.worker.pod,
        product=result.product,
        counters=dict(counters),
        user_counters=dict(total(part.user_counters.items() for _, part in parts)),
        bad_records_urls=[part.bad_records_url for _, part in parts if part.bad_records_url],
        observations=observed_by_all([part.observations for _, part in parts]),
        round=attempt.task.round,
        merged=[bundle.url for bundle in work.bundles] if isinstance(work, MergeTask) else [],
        recipe=work.recipe if isinstance(work, ReduceTask) else "",
    )


def too_many_counters(work: Accepted, accepted: AcceptedWork) -> str | None:
    """Why the job must fail, if this work takes it past the limit on users' counters.

    A task knows only its own counters, so it cannot enforce the job's limit itself.
    """
    new = work.user_counters.keys() - accepted.user_counters.keys()
    count = len(accepted.user_counters) + len(new)
    if not new or count <= MAX_COUNTERS:
        return None
    return (
        f"the job's tasks have {count} counters between them, such as {excerpt(min(new))}, "
        f"and a job may have {MAX_COUNTERS}; to count by something in the data, yield it as a key"
    )


def total(groups: Iterable[Iterable[tuple[str, int]]]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for group in groups:
        for name, count in group:
            sums[name] += count
    return sums
