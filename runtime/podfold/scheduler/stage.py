"""The tasks of one stage: which of them can run, which result counts, and what is revoked.

    waiting -> running -> accepted
                  |          ^
                  +-> held --+      a map that shuffles is accepted with its bundle

The first attempt of a task to finish wins, and any other is cancelled. A group's tasks, such as the
reducers, start when all work of the groups that it needs is accepted. A task that is recut leaves
its group, so nothing that it did can count.

Revocation follows the same dependencies. When a bundle is lost its maps run again, and they may
send their records to other partitions than before. A reducer that read the old bundle and one that
reads the new could then both count a record, or both miss it. So all work that descends from the
lost bundle's group is revoked with it, and runs again.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from podfold.errors import BadYield
from podfold.protocol.pods import Outcome
from podfold.protocol.products import Bundle, Held, Product
from podfold.protocol.reports import Success
from podfold.protocol.run import Run
from podfold.protocol.tasks import MapTask, ReduceTask
from podfold.protocol.tasks import Task as Work
from podfold.scheduler import locality, recutting, results
from podfold.scheduler.accepted import Accepted, AcceptedWork, Ended, Recut, Revoked
from podfold.scheduler.groups import StageSpec, TaskGroup, group_name
from podfold.scheduler.state import Ending, HeldOutput, Task, TaskAttempt
from podfold.scheduler.task_queue import TaskQueue
from podfold.scheduler.workers import WorkerPool
from podfold.spec.pods import Role
from podfold.spec.urls import SIDECAR, scheme_of


class Stage:
    def __init__(self, spec: StageSpec, run: Run, accepted: AcceptedWork, pool: WorkerPool) -> None:
        """Work that `accepted` already has for this stage is not done again."""
        self.spec = spec
        self._run = run
        self.moved_at = 0.0  # when it began, or an attempt last ended
        self._accepted = accepted
        self._pool = pool
        self.queue = TaskQueue(run, pool)
        self.failure: Outcome | None = None
        self.lost_records = ""  # the URL of an earlier step's file, if it failed for lack of that
        self.groups = {group.name: TaskGroup(group) for group in spec.groups()}
        self._last = list(self.groups.values())[-1]
        self.current = self.groups[spec.kind]  # the last of the open groups
        self.unread: Counter[str] = Counter()  # for each node, its tasks that are not done
        self.on_sidecars: dict[str, list[Accepted]] = {}  # accepted bundles, by pod
        for work in self.winners():
            self._enter(work)
        self._open_ready_groups()

    @property
    def role(self) -> Role:
        """Whose tasks can run now."""
        return self.current.spec.role

    @property
    def reducing(self) -> bool:
        return self.current.spec.kind == "reduce"

    @property
    def finished(self) -> bool:
        return self._last.complete

    def winners(self) -> list[Accepted]:
        return list(self._accepted.by_stage[self.spec.name].values())

    def products(self) -> list[Product]:
        """Of a finished stage's last group. A recut map or reduce task still has just one."""
        of_recut: defaultdict[int, dict[tuple[int, ...], Product]] = defaultdict(dict)
        products: dict[int, Product] = {}
        for work in self._winners_of(self._last):
            task = self._last.tasks[work.indices[0]].work
            if not isinstance(task, MapTask | ReduceTask):
                products[work.indices[0]] = work.product
            elif task.branching:
                of_recut[task.index][task.branching] = work.product
            else:
                products[task.index] = work.product
        for index, each in of_recut.items():
            products[index] = recutting.joined([each[place] for place in sorted(each)])
        return [products[index] for index in sorted(products)]

    def fail_job(self, reason: str, message: str) -> None:
        """The first failure is the one that is reported."""
        self.failure = self.failure or Outcome(False, message, reason)

    # --- One task

    def succeed(self, attempt: TaskAttempt, result: Success, now: float) -> None:
        task = attempt.task
        self.end(attempt, "succeeded", now)
        for loser in list(task.attempts):
            self.end(loser, "superseded", now, f"the attempt {attempt.id} finished first")
        self.queue.discard(task)
        if task.kind != "bundle":  # The maps in a bundle have been done since they were held.
            self._set_done(task, True)
        if isinstance(result.product, Held):
            attempt.worker.held.append(HeldOutput(attempt, result, result.product.size, now))
            return
        work = results.record_of(self.spec.name, attempt, result)
        if message := results.too_many_counters(work, self._accepted):
            self.fail_job(BadYield.reason, message)
            return
        self._accepted.add(work)
        self._enter(work)
        if self._group_of(work).complete:
            self._open_ready_groups()

    def recut(self, recut: Recut, now: float) -> None:
        """Replace a task that is not done."""
        group = self.groups[recut.kind]
        task = group.tasks[recut.index]
        for attempt in list(task.attempts):
            count = len(recut.splits or recut.shares)
            self.end(attempt, "superseded", now, f"it would take long, so {count} tasks share it")
        self._accepted.add(recut)
        self._replace(group, recut)

    def _replace(self, group: TaskGroup, recut: Recut) -> None:
        task = group.tasks[recut.index]
        assert isinstance(task.work, recutting.Divisible)
        for work in recutting.replacements(task.work, recut):
            self._add(group, work)
        del group.tasks[task.index]
        self.queue.discard(task)
        task.done = True  # Late news of its attempts must not fail the job.
        if task.home:
            self.unread[task.home] -= 1

    def redo(self, task: Task) -> None:
        """Have a task run again, unless another attempt of it is still running."""
        self._set_done(task, False)
        if not task.attempts:
            self.queue.add(task)

    def end(
        self, attempt: TaskAttempt, outcome: Ending, now: float, message: str = "", log: str = ""
    ) -> None:
        """Free an attempt's slot. If it still runs, the worker's next orders stop it."""
        attempt.task.attempts.remove(attempt)
        self._pool.release(attempt, now, cancel=outcome == "superseded")
        self.moved_at = now
        record = results.history_of(self._run, self.spec, attempt, outcome, now, message)
        self._accepted.add(Ended(record, log))

    def _set_done(self, task: Task, done: bool) -> None:
        if task.done == done:
            return
        task.done = done
        change = 1 if done else -1
        group = self.groups[group_name(task.kind, task.round)]
        group.done += change
        group.done_weight += change * task.weight
        if task.home:
            self.unread[task.home] -= change

    # --- Dependencies

    def _group_of(self, work: Accepted) -> TaskGroup:
        return self.groups["map" if work.kind == "bundle" else group_name(work.kind, work.round)]

    def _winners_of(self, group: TaskGroup) -> list[Accepted]:
        found = (work for work in self.winners() if self._group_of(work) is group)
        return sorted(found, key=lambda work: work.indices[0])

    def _enter(self, work: Accepted) -> None:
        self._group_of(work).accepted.update(work.indices)
        if _is_on_sidecar(work):
            self.on_sidecars.setdefault(work.pod, []).append(work)

    def _is_ready(self, group: TaskGroup) -> bool:
        return all(self.groups[name].complete for name in group.spec.needs)

    def _open_ready_groups(self) -> None:
        for group in self.groups.values():
            if not group.is_open and self._is_ready(group):
                self._open(group)
            if group.is_open:
                self.current = group

    def _open(self, group: TaskGroup) -> None:
        spec = group.spec
        inputs = [work for name in spec.needs for work in self._winners_of(self.groups[name])]
        group.is_open = True
        for work in spec.make_tasks(inputs):
            self._add(group, work)
        for recut in self._accepted.recuts[self.spec.name]:
            if recut.kind == spec.kind and recut.index in group.tasks:
                self._replace(group, recut)
        for task in group.tasks.values():
            if isinstance(task.work, ReduceTask) and not task.done:
                self._accept_if_kept(task, task.work.recipe)

    def _accept_if_kept(self, task: Task, recipe: str) -> None:
        if kept := self.spec.kept.get(recipe):
            self._accepted.add(work := replace(kept, stage=self.spec.name, indices=[task.index]))
            self._enter(work)
            self.queue.discard(task)
            self._set_done(task, True)

    def _add(self, group: TaskGroup, work: Work) -> None:
        spec, index = group.spec, group.next_index
        task = Task(spec.kind, index, work, locality.home_of(work), spec.role, spec.round)
        task.replicas = locality.replicas_of(work)
        group.tasks[index] = task
        if task.home:
            self.unread[task.home] += 1
        if index in group.accepted:
            self._set_done(task, True)
        else:
            self.queue.add(task)

    # --- Revocation

    def revoke(self, lost: Sequence[Accepted], cause: str, now: float) -> list[Task]:
        """Take back lost work, and all that descends from it. Returns the tasks that were lost."""
        descendants = self._descendants({self._group_of(work).spec.name for work in lost})
        lost = [work for work in lost if self._group_of(work) not in descendants]
        revoked = [*lost, *(work for group in descendants for work in self._winners_of(group))]
        for group in descendants:
            self._close(group, f"a bundle was lost: {cause}", now)
        # This must be one record. If the journal ended between two, a successor would find the
        # bundle revoked but its reducers accepted, and would keep their output.
        self._accepted.add(Revoked(self.spec.name, [work.attempt for work in revoked], cause))
        for work in revoked:
            self._group_of(work).accepted.difference_update(work.indices)
            if _is_on_sidecar(work):
                self.on_sidecars[work.pod].remove(work)
        tasks = [self._group_of(work).tasks[index] for work in lost for index in work.indices]
        for task in tasks:
            self.redo(task)
        self.current = [group for group in self.groups.values() if group.is_open][-1]
        return tasks

    def _descendants(self, names: set[str]) -> list[TaskGroup]:
        """The groups that need any of these, directly or through others."""
        found, tainted = [], set(names)
        for name, group in self.groups.items():
            if tainted.intersection(group.spec.needs):
                found.append(group)
                tainted.add(name)
        return found

    def _close(self, group: TaskGroup, cause: str, now: float) -> None:
        """Drop a group's tasks. They name inputs that no longer count, so they are made anew."""
        for task in group.tasks.values():
            self.queue.discard(task)
            for attempt in list(task.attempts):
                self.end(attempt, "superseded", now, cause)
            if task.home and not task.done:
                self.unread[task.home] -= 1
        group.is_open, group.tasks, group.done, group.done_weight = False, {}, 0, 0

    # --- Invariants

    def validate(self) -> None:
        """Recompute all that is kept up to date for speed's sake, and assert that it agrees."""
        for kind, group in self.groups.items():
            indices = [index for work in self._winners_of(group) for index in work.indices]
            assert sorted(indices) == sorted(group.accepted), f"the accepted {kind} tasks differ"
            assert group.is_open == self._is_ready(group), f"{kind} is open at the wrong time"
            assert group.is_open or not indices, f"{kind} work has outlived its input"
            done = [task.weight for task in group.tasks.values() if task.done]
            assert (group.done, group.done_weight) == (len(done), sum(done)), (
                f"{kind} is miscounted"
            )
        assert self.current is [group for group in self.groups.values() if group.is_open][-1]
        assert self.finished == all(group.complete for group in self.groups.values())
        tasks = [task for group in self.groups.values() for task in group.tasks.values()]
        unread = Counter(task.home for task in tasks if task.home and not task.done)
        assert self.unread == unread, "the nodes' unread tasks are miscounted"
        listed = [work.attempt for bundles in self.on_sidecars.values() for work in bundles]
        expected = [work.attempt for work in self.winners() if _is_on_sidecar(work)]
        assert sorted(listed) == sorted(expected), "the sidecars' bundles differ"
        self.queue.validate(tasks)

    def validate_tasks(self) -> None:
        """Assert that each task is in one state. This holds until the stage fails or is stopped."""
        workers = self._pool.workers.values()
        running = [attempt for worker in workers for attempt in worker.running.values()]
        outputs = [output for worker in workers for output in worker.held]
        outputs += [output for attempt in running for output in attempt.outputs]
        held = Counter(output.attempt.task for output in outputs)
        attempts = {attempt for attempt in running if attempt.task.kind == "bundle"}
        for group in self.groups.values():
            for task in group.tasks.values():
                name = f"{task.kind} {task.index}"
                copies = held[task] + (task.index in group.accepted)
                assert copies == task.done, f"{name} has {copies} results"
                pending = task.waiting or bool(task.attempts)
                assert pending != task.done, f"{name} must be either done or on its way"
                attempts.update(task.attempts)
        assert attempts == set(running), "tasks and workers disagree about what runs"


def _is_on_sidecar(work: Accepted) -> bool:
    return isinstance(work.product, Bundle) and scheme_of(work.product.url) is SIDECAR
