"""The events that drive a run, and the loop that fills free slots.

A report costs time in proportion to its own size. Whatever needs a look at all workers, such as
time-outs and stragglers, waits for `tick`. Only a lost bundle touches all tasks.
"""

import itertools

from msgspec.structs import replace

from podfold.protocol.live import RunningTask
from podfold.protocol.pods import Poll, Progress, Status
from podfold.protocol.reports import Assignment, Failure, Orders, Report, Success
from podfold.protocol.run import Run
from podfold.protocol.table_files import TableFiles
from podfold.protocol.tasks import BundleTask
from podfold.protocol.usage import Glimpse
from podfold.scheduler import bundling, locality, recutting, results
from podfold.scheduler.accepted import AcceptedWork, Joined, Notice, Restarted
from podfold.scheduler.autoscaling import Autoscaler
from podfold.scheduler.faults.recovery import Recovery
from podfold.scheduler.groups import StageSpec
from podfold.scheduler.polls import Polls
from podfold.scheduler.progress import Meter
from podfold.scheduler.speculation import Speculation
from podfold.scheduler.stage import Stage
from podfold.scheduler.state import HeldOutputs, Task, TaskAttempt, Worker
from podfold.scheduler.workers import HEARTBEAT_TIMEOUT_SECONDS, WorkerPool
from podfold.spec.pods import Role, pool_of


class Scheduler:
    # `begin` makes these anew for each stage.
    _recovery: Recovery
    _speculation: Speculation
    _meter: Meter
    _bundle_bytes: int

    def __init__(self, run: Run, coordinator_id: str) -> None:
        self._run = run
        self._attempt_names = (f"{coordinator_id}-{n}" for n in itertools.count())
        self.accepted = AcceptedWork()
        self.pool = WorkerPool(run)
        self.stage: Stage | None = None
        self.closed = False
        self.tag = ""  # for the names of the run's output files, where they need one
        self.outputs: dict[str, TableFiles] = {}  # as in `Assignment`
        self._autoscaler = Autoscaler(run, self.pool)
        self._polls = Polls(coordinator_id)
        self._ticked = 0.0
        self._listening_since: float | None = None
        self._silent_pods: list[str] = []
        self._outage: tuple[float, str] = (0, "")  # the latest that a task ran into

    # --- From the coordinator

    def begin(self, spec: StageSpec, now: float) -> Stage:
        """Start on whatever part of a stage has not been accepted yet."""
        self.stage = Stage(spec, self._run, self.accepted, self.pool)
        self.stage.moved_at = now
        self._recovery = Recovery(self.stage, self._run, self.accepted, self.pool)
        self._speculation = Speculation()
        self._meter = Meter(self.stage)
        self._bundle_bytes = bundling.target_bytes(self._run, spec.partitions)
        for worker in self.pool.workers.values():
            worker.starved_since = None
        if self._listening_since is None and not self.stage.finished:
            self._listening_since = now
        self._fill_all(now)
        return self.stage

    def close(self, now: float) -> None:
        """Stop all attempts. Each worker is dismissed once it has shown that they have stopped."""
        self.closed = True
        self._stop_attempts("the run has ended", now)
        for worker in self.pool.workers.values():
            if worker.quiet:
                self.pool.dismiss(worker)

    def start_over(self, record: Restarted, now: float) -> None:
        """Stop all attempts, and drop all work. The workers stay for the next stage."""
        self._stop_attempts(record.message, now)
        self.accepted.add(record)
        self.stage = None

    def _stop_attempts(self, cause: str, now: float) -> None:
        for worker in self.pool.workers.values():
            for attempt in list(worker.running.values()):
                assert self.stage
                self.stage.end(attempt, "superseded", now, cause)
            worker.held = HeldOutputs()

    @property
    def done(self) -> bool:
        """Whether the stage is over or, once closed, whether every worker has stopped writing."""
        if self.closed:
            return all(worker.quiet for worker in self.pool.workers.values())
        return self._active_stage is None

    def take_news(self) -> list[str]:
        """The pods whose orders have changed since the last call."""
        return self.pool.take_news()

    def validate(self) -> None:
        """Assert the invariants. It looks at every task, so only tests call it."""
        self.pool.validate()
        if self.stage:
            self.stage.validate()
            if not self.closed and not self.stage.failure:
                self.stage.validate_tasks()

    def tick(self, now: float) -> None:
        if now - self._ticked > HEARTBEAT_TIMEOUT_SECONDS / 2:
            # This process was frozen or starved, and could not hear the workers. Their silence
            # says nothing about them, so their time-outs start again.
            for worker in self.pool.workers.values():
                for attempt in worker.running.values():
                    attempt.progressed_at += now - worker.heard
                worker.heard = now
        self._ticked = now
        for worker in self.pool.expired(now):
            self._remove(worker, f"it was silent for {HEARTBEAT_TIMEOUT_SECONDS:.0f} s", now)
        if stage := self._active_stage:
            self._recovery.stop_awaiting_causes(now)
            stage.queue.release_delayed(now)
            for worker in self.pool.workers.values():
                for attempt in list(worker.running.values()):
                    if attempt.id in worker.running:  # A recut ends both attempts of a task.
                        self._watch(stage, attempt, now)
            self._fill_all(now)
            self._autoscale(stage, now)

    @property
    def _active_stage(self) -> Stage | None:
        stage = self.stage
        return None if self.closed or not stage or stage.finished or stage.failure else stage

    def _watch(self, stage: Stage, attempt: TaskAttempt, now: float) -> None:
        """Time out an attempt that stands still, recut a long one, and back up a straggler."""
        spec, task, slots = self._run.spec, attempt.task, self._autoscaler.most_slots(stage.role)
        waiting = stage.queue.size
        # Measure up to the worker's last report, not up to now. The attempt may have moved since,
        # and a worker that is merely cut off must not cost its tasks an attempt.
        if 0 < spec.task_timeout_seconds < attempt.worker.heard - attempt.progressed_at:
            where = f" in {attempt.glimpse.place}" if attempt.glimpse.place else ""
            message = (
                f"it made no progress for {spec.task_timeout_seconds} s{where}; if one record or "
                "key can take that long, raise `taskTimeoutSeconds`"
            )
            self._recovery.fail(
                attempt, Failure(attempt.id, "charged", "TaskTimeout", message), now
            )
            self.pool.notify(attempt.worker)
        elif (ways := recutting.count_ways(attempt, stage.current, slots, waiting, now)) > 1:
            stage.recut(recutting.divide(stage.spec.name, attempt, ways), now)
        elif not waiting and spec.speculation and self._speculation.is_straggler(attempt, now):
            task.speculated = True
            task.excluded_nodes |= {attempt.worker.node}
            stage.queue.add(task)
            lag = f"{task.kind} {task.index} lags on node {attempt.worker.node}"
            self.accepted.add(Notice(f"{lag}, and gets a speculative attempt"))

    def _autoscale(self, stage: Stage, now: float) -> None:
        self._autoscaler.review(stage, now)
        if node := self._autoscaler.overdue_node(now):
            self._recovery.fail_node(node, "no mapper runs there")
        for worker in self._autoscaler.to_dismiss(stage, now):
            self._recovery.lose_sidecar(worker.pod, "its pod had to make room", now)
            self.pool.dismiss(worker)

    # --- From workers

    def receive(self, report: Report, now: float) -> None:
        if self.pool.is_stale(report):
            return
        worker = self.pool.workers.get(report.pod)
        if worker and worker.incarnation != report.incarnation:
            self._remove(worker, "its container restarted", now, restarted=True)
            worker = None
        if worker is None:
            worker = self.pool.join(report, self._polls.answers, now)
            self.accepted.add(Joined(report.pod))
        worker.heard, worker.sequence = now, report.sequence
        worker.spare_bytes = report.spare_bytes
        worker.ending = None  # It lives, so what has ended was an earlier container of its pod.
        if self.stage:
            self._reconcile(self.stage, worker, report, now)
        worker.quiet = not report.running and not worker.running
        if self.closed and worker.quiet:
            self.pool.dismiss(worker)
        if stage := self._active_stage:
            self._fill(stage, worker, now)
            if stage.queue.grown:
                self._fill_all(now)
        # It has an attempt to start or to stop, unless it shows just those that it should run.
        if worker.dismissed or worker.running.keys() != {each.attempt for each in report.running}:
            self.pool.notify(worker)

    def _reconcile(self, stage: Stage, worker: Worker, report: Report, now: float) -> None:
        """Take in results and progress. Those of attempts that have already ended are ignored."""
        for result in report.results:
            if attempt := worker.running.get(result.attempt):
                if result.usage:
                    attempt.glimpse = Glimpse(result.usage)
                if isinstance(result, Success):
                    stage.succeed(attempt, result, now)
                    self.pool.note_success(worker.node)
                    self._recovery.outages.note_success(attempt.task, now)
                    self._speculation.note_success(attempt, now)
                    self._outage = (0, "")
                else:
                    self._recovery.fail(attempt, result, now)
                    if result.kind == "unavailable":
                        where = f"node {attempt.task.home}: " if attempt.task.home else ""
                        self._outage = (now, f"waiting: {where}{result.message}")
        shown = {each.attempt: each for each in report.running}
        for attempt in list(worker.running.values()):
            if running := shown.get(attempt.id):
                if running.progress != attempt.progress:
                    attempt.progressed_at = now
                    self._recovery.outages.note_progress(attempt)
                attempt.seen, attempt.progress = True, running.progress
                attempt.fraction, attempt.records = running.fraction, running.records
                attempt.outlook, attempt.glimpse = running.outlook, running.glimpse
            elif attempt.seen:
                self._recovery.abandon(attempt, "its worker no longer runs it", now)

    def orders(self, pod: str) -> Orders:
        start: list[Assignment] = []
        keep: list[str] = []
        if worker := self.pool.workers.get(pod):
            for attempt in worker.running.values():
                keep.append(attempt.id)
                if attempt.outputs:
                    keep += attempt.outputs.attempts
                if not attempt.seen:
                    start.append(attempt.assignment)
            keep += worker.held.attempts
        if self.stage and pod in self.stage.on_sidecars:
            keep += [work.attempt for work in self.stage.on_sidecars[pod]]
        return Orders(start, keep, dismissed=worker is not None and worker.dismissed)

    def _remove(self, worker: Worker, cause: str, now: float, *, restarted: bool = False) -> None:
        detail = f": {worker.ending.message}" if worker.ending and worker.ending.message else ""
        message = f"lost the worker {worker.pod} on node {worker.node}: {cause}{detail}"
        if not worker.dismissed:
            self.accepted.add(Notice(message))
        self.pool.remove(worker, restarted=restarted)
        if self.stage:
            self._recovery.lose_worker(worker, message, now, restarted=restarted)

    # --- From the operator

    def observe(self, poll: Poll, now: float) -> None:
        pool, pods = self.pool, set(poll.pods)
        # Even an overtaken poll may be the only one to tell of an ending: the operator deletes an
        # ended pod as soon as it has an answer.
        for ending in poll.ended:
            if pool.note_ending(ending) and self._active_stage:
                self._recovery.explain(ending.name)
        for worker in pool.missing_from(poll, self._polls.date(poll)):
            pool.gone.add(worker.pod)
            self._remove(worker, "its pod is gone", now)
        for ending in poll.ended:
            if ending.pressure and self._active_stage:
                self._recovery.note_eviction(ending)
        if not self._polls.advance(poll):
            return
        pool.blocked, pool.queued = set(poll.blocked), poll.queued
        pool.gone = self.accepted.pods - pods - pool.workers.keys()
        if (
            self._listening_since is not None
            and now - self._listening_since > HEARTBEAT_TIMEOUT_SECONDS
        ):
            self._silent_pods = sorted((pods & self.accepted.pods) - pool.workers.keys())
        self._autoscaler.set_replicas(poll.replicas)
        if stage := self._active_stage:
            # If all reducers are already running, they may have fetched what they need from a
            # vanished sidecar. Its bundles are then given up only when a reducer misses one.
            if not stage.reducing or stage.queue.size:
                for pod in sorted(stage.on_sidecars.keys() - pods - pool.workers.keys()):
                    self._recovery.lose_sidecar(pod, f"the pod {pod} is gone", now)
            self._fill_all(now)
            self._autoscale(stage, now)

    def status(self, steps: int, now: float) -> Status:
        """The answer to a poll."""
        return replace(self.state(steps, now), stamp=self._polls.stamp())

    def state(self, steps: int, now: float) -> Status:
        stage, progress = self.stage, Progress(steps=steps)
        if stage and stage.spec.kind == "map":
            progress = self._meter.read(self.pool.workers.values(), steps, now)
        late = sorted(node for node, since in self._autoscaler.awaited.items() if now - since > 5)
        outage = self._outage[1] if now - self._outage[0] < 30 else ""
        reducing = stage is not None and stage.reducing
        return Status(
            phase="Reducing" if reducing else "Mapping" if progress.step else "Planning",
            message=f"waiting for a mapper on node {', '.join(late[:5])}" if late else outage,
            progress=progress,
            counters=dict(self.accepted.counters),
            user_counters=dict(self.accepted.user_counters),
            wanted=[] if self.closed else self._autoscaler.wanted(stage),
            lost_pods=self._silent_pods,
            avoid_nodes=self.pool.avoided_nodes(),
        )

    def running_tasks(self, now: float) -> list[RunningTask]:
        """The oldest first."""
        attempts = [each for one in self.pool.workers.values() for each in one.running.values()]
        return [
            RunningTask(
                results.history_of(self._run, self.stage.spec, each, "running", now),
                each.glimpse.place,
                max(0, each.worker.heard - each.progressed_at),
            )
            for each in sorted(attempts, key=lambda each: each.started)
            if self.stage
        ]

    @property
    def replicas(self) -> dict[Role, int]:
        return self._autoscaler.replicas

    @property
    def stranded(self) -> bool:
        """Whether tasks wait that no pod will come for, and that the coordinator could run."""
        stage = self._active_stage
        if stage is None or self.pool.workers or any(stage.unread.values()):
            return False
        wanted = {each.role for each in self._autoscaler.wanted(stage)}
        return wanted <= self.pool.blocked and stage.role not in self.pool.dedicated

    # --- Filling slots

    def _fill_all(self, now: float) -> None:
        if stage := self._active_stage:
            stage.queue.grown = False
            for worker in self.pool.workers.values():
                self._fill(stage, worker, now)

    def _fill(self, stage: Stage, worker: Worker, now: float) -> None:
        if not worker.free_slots:
            return
        takes_tasks = (
            not worker.dismissed
            and self.pool.serves(worker, stage.role)
            and not self._autoscaler.is_surplus(worker, stage)
        )
        # The one worker of a local run plays all of a pool's pods.
        most = self._autoscaler.most_slots(stage.role) if pool_of(stage.role) else worker.slots
        while len(worker.running) < min(worker.slots, most) and not stage.queue.runs_suspect(
            worker
        ):
            if bundling.is_full(worker, self._bundle_bytes, stage.spec.partitions, now):
                self._start_bundle(stage, worker, now)
            elif takes_tasks and stage.queue.size and (task := stage.queue.take(worker, now)):
                self._start(stage, task, worker, now)
            elif bundling.cannot_grow(worker, now):
                self._start_bundle(stage, worker, now)
            else:
                break

    def _start_bundle(self, stage: Stage, worker: Worker, now: float) -> None:
        outputs, worker.held = worker.held, HeldOutputs()
        spec = stage.spec
        # A pod that served bundles would keep its GPU idle, or the room that such a pod needs.
        has_dedicated = bool(self.pool.dedicated & {spec.role, spec.reduce_role})
        to_store = self._autoscaler.rotates or has_dedicated
        merge = bundling.merges_runs(self._run, len(spec.tasks))
        work = BundleTask(spec.step, outputs.attempts, spec.partitions, to_store, merge)
        task = Task("bundle", outputs.oldest.attempt.task.index, work)
        self._start(stage, task, worker, now).outputs = outputs

    def _start(self, stage: Stage, task: Task, worker: Worker, now: float) -> TaskAttempt:
        name = f"{task.kind}-{stage.spec.step}-{task.index:05}-{next(self._attempt_names)}"
        at_home = task.home == worker.node and self.pool.reads_disks(worker)
        host = self.pool.host(task.home) if task.home and not at_home else None
        sidecar = host.sidecar if host else None
        assignment = Assignment(name, task.work, sidecar, self.tag, self.outputs)
        level = locality.level(self._run, stage.spec.zones, task, worker.node)
        attempt = TaskAttempt(name, task, worker, assignment, now, now, level)
        is_new = worker.busy_at > stage.moved_at and not worker.running
        if is_new and not any(each.running for each in self.pool.workers.values()):
            attempt.waited = now - stage.moved_at
        task.attempts.append(attempt)
        self.pool.assign(attempt)
        return attempt
