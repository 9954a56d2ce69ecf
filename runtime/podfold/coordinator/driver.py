"""A run from top to bottom: take it over, run its steps, commit, and clean up.

There is no separate recovery. Every coordinator starts here, and skips what it finds done.
"""

from collections.abc import Callable, Sequence

from podfold.coordinator import history, inputs
from podfold.coordinator.cleanup import Cleanup
from podfold.coordinator.incremental.keeper import Keeper, Versioned
from podfold.coordinator.loops import about_rounds
from podfold.coordinator.sink import Prepared, sink_of
from podfold.coordinator.state import RunContext, open_context
from podfold.coordinator.state.errors import failure
from podfold.coordinator.state.lease import LeaseLost
from podfold.coordinator.state.shared import Phase, SharedState
from podfold.coordinator.steps import StepRunner
from podfold.coordinator.takeover import take_over
from podfold.errors import Conflict, JobError
from podfold.protocol.live import Live, Look
from podfold.protocol.pods import Outcome
from podfold.protocol.run import Run
from podfold.protocol.shapes import StepShape, columns_of_tables
from podfold.store import Store


class Driver:
    def __init__(
        self,
        run: Run,
        store: Store,
        shared: SharedState,
        *,
        address: str,
        load_shapes: Callable[[], Sequence[StepShape]],
        job_as_loaded: Callable[[], Versioned],
    ) -> None:
        self._context: RunContext = open_context(run, store, shared)
        self._sink = sink_of(self._context)
        self._cleanup = Cleanup(self._context, self._sink)
        self._address = address
        self._load_shapes = load_shapes
        self._job_as_loaded = job_as_loaded
        self._keeper: Keeper | None = None  # if this coordinator has run an incremental job's steps

    def drive(self) -> Outcome:
        """Returns how the run ended, or raises `Superseded`."""
        try:
            outcome = self._run_and_clean_up()
        except JobError as error:
            # Nothing was cleaned up, so a later run can go on from what is in the store.
            outcome = failure(error)
        finally:
            self._context.lease.stop_timer()
        outcome = self._cleanup.with_warnings(outcome)
        # A local run tells only the terminal, and a cluster's tells the job's status.
        outcome = outcome.whole() if self._context.run.local_folder else outcome.public()
        self._context.shared.finish(outcome)
        return outcome

    def live_view(self, look: Look) -> Live:
        """Any thread may call this."""
        return history.live_view(self._context, look)

    def _run_and_clean_up(self) -> Outcome:
        try:
            outcome = self._run()
            self._cleanup.conclude(outcome)
            return outcome
        except LeaseLost as lost:
            # Whatever outcome we had reached does not count: only the lease's holder decides it.
            return self._cleanup.withdraw(lost)

    def _run(self) -> Outcome:
        context = self._context
        try:
            if outcome := take_over(context, self._sink, self._cleanup, self._address):
                return outcome
            decided = self._sink.recall() or self._run_steps()
            self._commit(decided)
            return decided.outcome
        except JobError as error:
            if not _ends_the_run(error, context.shared.phase):
                raise
            with context.shared.lock:
                return context.counted(failure(error))

    def _run_steps(self) -> Prepared:
        context = self._context
        inputs.wait_for_side_files(context)
        shapes = context.store.retry(self._load_shapes)
        context.shared.steps = len(shapes)
        context.journal.once("labels", list[str], lambda: [shape.label for shape in shapes])
        if loops := {step: shape.loop.start for step, shape in enumerate(shapes) if shape.loop}:
            context.journal.once("loops", dict[int, int], lambda: loops)
        around = self._sink.inspect(columns_of_tables(shapes))
        while True:
            if context.run.spec.incremental.enabled:
                self._keeper = Keeper(context, shapes, self._job_as_loaded(), self._sink)
            steps = StepRunner(context, shapes, keeper := self._keeper, around)
            try:
                parts = steps.run_steps()
                break
            except JobError as error:
                if keeper and keeper.start_over(error):
                    continue
                if not (replaced := inputs.replaced_output(context, error)):
                    raise
                inputs.start_over(context, replaced)

        def keep() -> str:
            about_reuse = keeper.keep() if keeper else ""
            return "; ".join(filter(None, [about_rounds(steps.rounds), about_reuse]))

        decided = self._sink.prepare(parts, steps.files, keep)
        context.shared.check_stop()
        context.journal.note("commit", decided)
        return decided

    def _commit(self, decided: Prepared) -> None:
        context = self._context
        context.shared.phase = Phase.COMMITTING
        context.journal.flush()
        # A successor normally stops us by taking the journal's next entry. But if it has finished
        # the run and deleted the journal, our write succeeds again. It has replaced the lease too,
        # so renewing that proves that nobody took over.
        context.lease.begin_commit()
        context.shared.stop_tasks()
        self._sink.commit(decided)
        if self._keeper:
            self._keeper.parts.record()


def _ends_the_run(error: JobError, phase: Phase) -> bool:
    """Whether the run has failed for good, so that its scratch and uploads may be removed.

    A commit that has begun may have replaced some of the old files already. If the store fails
    then, the journal and the uploads must stay, so that a later coordinator can finish it. Only a
    file that somebody else has changed makes that impossible. While taking over, we do not know yet
    whether a commit has begun.
    """
    return phase is Phase.RUNNING or (phase is Phase.COMMITTING and isinstance(error, Conflict))
