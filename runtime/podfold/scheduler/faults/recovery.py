"""What each failure costs, and which tasks run again.

    the fault                                    its limit, after which the job fails
    the user's code raises, hangs or crashes     `maxAttempts` for each task
    a container dies with several tasks in it    none; each runs alone from then on
    a store or a node does not answer            the outage's length: see outages.py
    a map's output or a bundle is lost           `MAX_LOSSES` for each task
    a pod is evicted for filling its node        see evictions.py
    a pod is taken away for any other reason     none

A failed bundle counts against the maps in it, since it is they that can run again.
"""

import math
from collections.abc import Sequence

from podfold.protocol.pods import EndedPod
from podfold.protocol.products import Bundle, BundleList
from podfold.protocol.reports import POLL_SECONDS, Failure
from podfold.protocol.run import Run
from podfold.scheduler.accepted import Accepted, AcceptedWork, Notice
from podfold.scheduler.faults import evictions
from podfold.scheduler.faults.outages import MAX_SETBACKS, OUTAGE_SECONDS, Outages
from podfold.scheduler.stage import Stage
from podfold.scheduler.state import Ending, HeldOutputs, Task, TaskAttempt, Worker
from podfold.scheduler.workers import FAILURES_TO_EXCLUDE, WorkerPool

MAX_LOSSES = 10
# How long a job's failure waits for the operator to report why a container died.
CAUSE_SECONDS = 10.0


class Recovery:
    """Handles the faults of one stage."""

    def __init__(self, stage: Stage, run: Run, accepted: AcceptedWork, pool: WorkerPool) -> None:
        self._stage = stage
        self._job = run.spec
        self._accepted = accepted
        self._pool = pool
        self.outages = Outages()
        # By pod, the attempts that were lost with it. Why it ended may be reported only later.
        self._interrupted: dict[str, list[TaskAttempt]] = {}
        # Tasks' last attempts whose container died of an unknown cause, and when.
        self._unexplained: dict[TaskAttempt, float] = {}

    # --- Failed attempts

    def fail(self, attempt: TaskAttempt, failure: Failure, now: float) -> None:
        outcome: Ending = "lost" if failure.kind == "lost" else "failed"
        log = (failure.log or failure.message) if failure.kind in ("final", "charged") else ""
        self._stage.end(attempt, outcome, now, failure.message, log)
        match failure.kind:
            case "final":
                self._stage.fail_job(failure.reason, failure.message)
            case "charged" if failure.lost and self._job.incremental.enabled:
                self._stage.lost_records = failure.lost  # The coordinator will start again.
                self._stage.fail_job(failure.reason, failure.message)
            case "charged":
                self._charge_node(attempt)
                for task in attempt.tasks:
                    self._charge(task, attempt.worker.node, failure)
            case "unavailable":
                self._postpone(attempt, failure, now)
            case "lost" if attempt.outputs:
                self._lose_held_output(attempt, failure)
            case "lost":
                self._count_loss(attempt.task, failure.message)
                self._stage.redo(attempt.task)
                self._lose_bundles(self._lost_with(failure.lost, now), failure.message, now)

    def abandon(self, attempt: TaskAttempt, cause: str, now: float) -> None:
        """An attempt has vanished through no fault of its own."""
        self._stage.end(attempt, "lost", now, cause)
        for task in attempt.tasks:
            self._stage.redo(task)

    def _charge_node(self, attempt: TaskAttempt) -> None:
        node = attempt.worker.node
        if self._pool.note_failure(node, attempt.tasks[0]):
            message = (
                f"{FAILURES_TO_EXCLUDE} tasks in a row failed on node {node}; it is excluded "
                "while other nodes have workers"
            )
            self._accepted.add(Notice(message))

    def _charge(self, task: Task, node: str, failure: Failure) -> None:
        task.failures += 1
        task.excluded_nodes |= {node}
        task.unavailable_since = None
        if task.failures >= self._job.max_attempts:
            times = "once" if task.failures == 1 else f"{task.failures} times"
            prefix = f"{task.kind} {task.index} failed {times}"
            self._stage.fail_job(failure.reason, f"{prefix}: {failure.message}")
        self._stage.redo(task)

    def _postpone(self, attempt: TaskAttempt, failure: Failure, now: float) -> None:
        """Try again after a pause, unless the outage has lasted too long."""
        stage, task = self._stage, attempt.tasks[0]
        waited = self.outages.note_failure(attempt, task, now)
        if task.setbacks >= MAX_SETBACKS:
            message = f"gave up after {task.setbacks} tries: {failure.message}"
            stage.fail_job(failure.reason, message)
        elif task.home and not attempt.outputs:
            if waited > self._job.locality.node_timeout_seconds:
                self.fail_node(task.home, failure.message)
        elif waited > OUTAGE_SECONDS:
            stage.fail_job(failure.reason, f"gave up after {waited:.0f} s: {failure.message}")
        not_before = now + task.pause_seconds
        if attempt.outputs:
            # The bundle could not be stored, but its map outputs are still on the worker's disk.
            attempt.worker.held = HeldOutputs([*attempt.outputs, *attempt.worker.held])
            attempt.worker.bundle_after = not_before
        elif not task.attempts:
            stage.queue.add(task, not_before=not_before)

    def fail_node(self, node: str, cause: str) -> None:
        self._stage.fail_job(
            "NodeUnavailable",
            f"the input on node {node} could not be read for "
            f"{self._job.locality.node_timeout_seconds} s: {cause}. Bring the node back, leave it "
            "out with the input's `nodeSelector`, or raise `locality.nodeTimeoutSeconds`",
        )

    # --- Lost data

    def _lose_held_output(self, bundle: TaskAttempt, failure: Failure) -> None:
        """One of a bundle's map outputs is damaged. The others wait for the next bundle."""
        for output in bundle.outputs:
            if output.attempt.id == failure.lost:
                self._count_loss(output.attempt.task, failure.message)
                self._stage.redo(output.attempt.task)
            else:
                bundle.worker.held.append(output)
        if failure.lost not in {output.attempt.id for output in bundle.outputs}:
            self._stage.fail_job(failure.reason, failure.message)

    def _lost_with(self, url: str, now: float) -> list[Accepted]:
        """The bundle at a URL and, if its pod has gone silent, the others that were there."""
        for work in self._stage.winners():
            if isinstance(work.product, Bundle | BundleList) and work.product.url == url:
                worker = self._pool.workers.get(work.pod)
                alive = worker and now - worker.heard < 3 * POLL_SECONDS
                neighbours = self._stage.on_sidecars.get(work.pod, [])
                return list(neighbours) if work in neighbours and not alive else [work]
        return []

    def lose_sidecar(self, pod: str, cause: str, now: float) -> None:
        """Give up the bundles on a pod's disk, if it has any."""
        self._lose_bundles(list(self._stage.on_sidecars.get(pod, ())), cause, now)

    def _lose_bundles(self, bundles: Sequence[Accepted], cause: str, now: float) -> None:
        if bundles:
            for task in self._stage.revoke(bundles, cause, now):
                self._count_loss(task, cause)

    def _count_loss(self, task: Task, cause: str) -> None:
        task.losses += 1
        if task.losses >= MAX_LOSSES:
            self._stage.fail_job(
                "ShuffleLost",
                f"the data of {task.kind} {task.index} was lost {task.losses} times: {cause}",
            )

    # --- Lost workers

    def lose_worker(self, worker: Worker, cause: str, now: float, *, restarted: bool) -> None:
        """Run its tasks again. A crash is charged only to one that is known to have run alone.

        On cgroup v2 the kernel kills the whole container for one task's use of memory, and nothing
        tells which task that was.
        """
        crash = self._pool.crash_of(worker, restarted=restarted)
        attempts = list(worker.running.values())
        self._interrupted[worker.pod] = []
        for attempt in attempts:
            if crash and len(attempts) > 1:
                self._suspect(attempt, crash, now)
            elif crash and attempt.seen:
                is_last = attempt.task.failures + 1 >= self._job.max_attempts
                if is_last and worker.ending is None and not attempt.outputs:
                    self._await_cause(attempt, crash, now)
                else:
                    self.fail(attempt, crash, now)
            else:
                self.abandon(attempt, cause, now)
                if attempt.seen:
                    self._interrupted[worker.pod].append(attempt)
        for output in worker.held:
            self._stage.redo(output.attempt.task)
        worker.held = HeldOutputs()

    def _suspect(self, attempt: TaskAttempt, crash: Failure, now: float) -> None:
        suspects = self._stage.queue.suspects
        for task in attempt.tasks:
            if task in suspects:  # Its bundle ran beside other tasks. This must end somewhere.
                self._count_loss(task, crash.message)
            suspects.add(task)
        self.abandon(attempt, f"{crash.message}; each of its tasks now runs alone", now)

    def _await_cause(self, attempt: TaskAttempt, crash: Failure, now: float) -> None:
        """A restarted container may report before the operator has said why it died."""
        self._stage.end(attempt, "failed", now, crash.message, crash.message)
        self._stage.queue.add(attempt.task, not_before=math.inf)
        self._unexplained[attempt] = now

    def explain(self, pod: str) -> None:
        """The operator has reported how a pod's container died."""
        self._settle([each for each in self._unexplained if each.worker.pod == pod])

    def stop_awaiting_causes(self, now: float) -> None:
        self._settle([each for each, at in self._unexplained.items() if now - at > CAUSE_SECONDS])

    def _settle(self, attempts: Sequence[TaskAttempt]) -> None:
        for attempt in attempts:
            del self._unexplained[attempt]
            crash = self._pool.crash_of(attempt.worker, restarted=True)
            if crash and attempt.task.waiting:  # Otherwise another attempt of it has succeeded.
                self._charge(attempt.task, attempt.worker.node, crash)

    def note_eviction(self, ending: EndedPod) -> None:
        """Count an eviction for node pressure against the tasks that its lost worker ran."""
        stage = self._stage
        for attempt in self._interrupted.pop(ending.name, ()):
            for task in attempt.tasks:
                task.evictions += 1
                stage.queue.exclude(task, attempt.worker.node)
                verdict = evictions.verdict(task, ending, self._job.max_attempts)
                if verdict and not task.done:
                    stage.fail_job(verdict.reason, verdict.message)
