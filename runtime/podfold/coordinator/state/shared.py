"""What the driver shares with the threads that answer workers and the operator.

One lock guards the scheduler, and nobody holds it during I/O. So tasks are still handed out while
the driver waits for the store.
"""

import enum
import threading
from collections.abc import Callable

from msgspec.structs import replace

from podfold.coordinator.state.clock import Clock
from podfold.coordinator.state.errors import Failed, Superseded
from podfold.coordinator.state.log import log_records
from podfold.privacy import public
from podfold.protocol.pods import Outcome, Poll, Status, Stop
from podfold.protocol.reports import Orders, Report
from podfold.protocol.run import Run
from podfold.scheduler import JournalRecord, Scheduler, Stage, StageSpec
from podfold.scheduler.accepted import Restarted

TICK_SECONDS = 0.5
# Deleting a job sends SIGTERM to its pods at about the time that the operator sends a Stop. So
# after a SIGTERM the coordinator waits this long to learn whether it should clean up or just go.
STOP_GRACE_SECONDS = 3.0


class Phase(enum.Enum):
    """Only the driver changes the phase, and only to a later one."""

    # A Stop must wait. The journal may hold a commit that a predecessor has half carried out, and
    # cleaning up would drop the uploads that are needed to finish it.
    TAKING_OVER = enum.auto()
    # The journal holds no commit. From here until the commit, a Stop or an error fails the run.
    RUNNING = enum.auto()
    # The commit is decided, and only ever rolls forward. This includes the clean-up after it.
    COMMITTING = enum.auto()
    # The run has ended without a commit by this coordinator, which is cleaning up.
    ENDING = enum.auto()
    FINISHED = enum.auto()


class SharedState:
    def __init__(self, run: Run, coordinator_id: str, clock: Clock) -> None:
        self.id = coordinator_id
        self.clock = clock
        self.lock = threading.RLock()
        self.scheduler = Scheduler(run, coordinator_id)
        self.phase = Phase.TAKING_OVER
        self.steps = 0
        self.images: dict[str, str] = {}  # as in `Poll`, of every pod so far
        self.pool_images: dict[str, set[str]] = {}  # likewise, by pool
        self.polled = False
        self.waiting_for = ""
        self.stop: Stop | None = None
        self.terminated_at: float | None = None
        self.outcome: Outcome | None = None  # set with the phase FINISHED
        # Orders tell a worker to delete every bundle that they do not name. A successor knows
        # which bundles its predecessor accepted only once it has reached the first unfinished
        # stage. If it answered before that, workers would delete bundles that are still needed.
        self.answers_workers = threading.Event()
        self._was_done = False
        self._unwritten: list[JournalRecord] = []  # logged, and not yet in the journal
        self._listeners: dict[str, Callable[[], None]] = {}  # wakes a pod's held request

    # --- For the driver

    def begin(self, spec: StageSpec) -> Stage:
        with self.lock:
            stage = self.scheduler.begin(spec, self.clock.now())
            if not stage.finished:
                self.answers_workers.set()
            self._spread_news()
        return stage

    def stop_tasks(self) -> None:
        """Cancel every attempt, and dismiss the workers."""
        if self.phase is not Phase.COMMITTING:
            self.phase = Phase.ENDING
        with self.lock:
            self.scheduler.close(self.clock.now())
            self.answers_workers.set()
            self._spread_news()
        self._log_records()

    def start_over(self, cause: str, *, since: str) -> None:
        """Cancel every attempt, and forget all accepted work and the notes from `since` on."""
        with self.lock:
            self.scheduler.start_over(Restarted(cause, since), self.clock.now())
            self._spread_news()

    def finish(self, outcome: Outcome) -> None:
        self.stop_tasks()
        self.outcome, self.phase = outcome, Phase.FINISHED

    def wait(self) -> None:
        """Let a moment pass, or less if something happens that the driver should see."""
        self.clock.sleep(TICK_SECONDS)
        now = self.clock.now()
        with self.lock:
            self.scheduler.tick(now)
            self._spread_news()
        self._log_records()
        if self.terminated_at and not self.stop and now - self.terminated_at > STOP_GRACE_SECONDS:
            raise Superseded("the coordinator was told to end; the run can be resumed")

    def pause(self, seconds: float) -> None:
        """Wait for the whole of `seconds`, unless the run is stopped."""
        end = self.clock.now() + seconds
        while self.clock.now() < end:
            self.check_stop()
            self.wait()

    def wait_for_workers(self, seconds: float) -> None:
        """After `stop_tasks`, wait until every worker has stopped writing, or for `seconds`."""
        end = self.clock.now() + seconds
        while not self._was_done and self.clock.now() < end:
            self.wait()

    def check_stop(self) -> None:
        if self.stop and self.phase is Phase.RUNNING:
            raise Failed(self.stop.reason, self.stop.message)

    def take_unwritten(self) -> list[JournalRecord]:
        self._log_records()
        records, self._unwritten = self._unwritten, []
        return records

    def _log_records(self) -> None:
        with self.lock:
            records = self.scheduler.accepted.take_unwritten()
        log_records(records)
        self._unwritten += records

    # --- For the server

    def receive(self, report: Report, wake: Callable[[], None]) -> None:
        """Take a report. `wake` is called once there is news for its worker."""
        with self.lock:
            if wake_overtaken := self._listeners.get(report.pod):
                wake_overtaken()
            self._listeners[report.pod] = wake
            self.scheduler.receive(report, self.clock.now())
            self._spread_news()

    def orders(self, pod: str) -> Orders:
        with self.lock:
            return self.scheduler.orders(pod)

    def status(self, poll: Poll) -> Status:
        with self.lock:
            self.images.update(poll.images)
            for pool, image in poll.pool_images:
                self.pool_images.setdefault(pool, set()).add(image)
            self.polled = True
            self.scheduler.observe(poll, self.clock.now())
            self._spread_news()
            status = self.scheduler.status(self.steps, self.clock.now())
        if outcome := self.outcome:
            return Status(
                "Finished",
                progress=status.progress,
                counters=outcome.counters,
                user_counters=outcome.user_counters,
                outcome=outcome,
            )
        return self._with_own_phase(status)

    def state(self) -> Status:
        """For an onlooker, whose question changes nothing."""
        with self.lock:
            return self._with_own_phase(self.scheduler.state(self.steps, self.clock.now()))

    def _with_own_phase(self, status: Status) -> Status:
        return replace(
            status,
            phase="Committing" if self.phase is Phase.COMMITTING else status.phase,
            message=public(self.waiting_for or status.message),
        )

    def request_stop(self, stop: Stop) -> None:
        self.stop = self.stop or stop
        self.clock.wake()

    def _spread_news(self) -> None:
        """Wake the requests of the workers whose orders have changed, and perhaps the driver."""
        for pod in self.scheduler.take_news():
            if wake := self._listeners.pop(pod, None):
                wake()
        done = self.scheduler.done
        if done and not self._was_done:
            self._was_done = True
            self.clock.wake()
        self._was_done = done
