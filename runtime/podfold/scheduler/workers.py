"""The workers: who is alive, who may run what, and whose orders have changed.

A worker's request stays open until there is news for it. All news is collected here, and the
coordinator answers the requests of the pods that `take_news` names.
"""

from collections import defaultdict
from collections.abc import Iterator

from podfold.protocol.pods import EndedPod, Poll
from podfold.protocol.reports import Failure, Report
from podfold.protocol.run import Run
from podfold.scheduler.state import Task, TaskAttempt, Worker
from podfold.spec.pods import Role, pool_of, section_of

# A worker that has sent no report for this long is given up for lost.
HEARTBEAT_TIMEOUT_SECONDS = 20.0
# A node is excluded once this many different tasks have failed there with no success in between.
FAILURES_TO_EXCLUDE = 3


class WorkerPool:
    def __init__(self, run: Run) -> None:
        self._local = run.local_folder is not None
        # Pools, and roles with extended resources such as GPUs. Their tasks run only in their own
        # pods, which run nothing else and leave as soon as their tasks are done.
        self.dedicated = {
            role
            for role, pods in run.spec.roles.items()
            if pool_of(role) or pods.resources.extended
        }
        self.workers: dict[str, Worker] = {}
        self.gone: set[str] = set()  # pods that were deleted, though they may still be heard
        self.blocked: set[Role] = set()  # roles for which the cluster has no room
        self.queued = False  # whether the mappers wait their turn, which is no node's fault
        self.surplus: set[Worker] = set()  # beyond a lowered `replicas`, but perhaps still serving
        self._endings: dict[str, list[EndedPod]] = {}  # by pod, in the order of their arrival
        self._news: set[str] = set()  # pods whose orders have changed
        self._past_incarnations: set[tuple[str, str]] = set()
        # Workers that are not dismissed, oldest first.
        self._by_role: defaultdict[Role | None, dict[str, Worker]] = defaultdict(dict)
        self._by_node: defaultdict[str, dict[str, Worker]] = defaultdict(dict)
        self._failed_on: defaultdict[str, set[Task]] = defaultdict(set)

    def is_stale(self, report: Report) -> bool:
        """Whether a later report from the same pod has overtaken this one."""
        worker = self.workers.get(report.pod)
        if worker and worker.incarnation == report.incarnation:
            return report.sequence < worker.sequence
        return (report.pod, report.incarnation) in self._past_incarnations

    def join(self, report: Report, answers_before: int, now: float) -> Worker:
        worker = Worker(
            pod=report.pod,
            incarnation=report.incarnation,
            node=report.node,
            role=report.role,
            slots=report.slots,
            sidecar=report.sidecar,
            heard=now,
            busy_at=now,
            answers_before=answers_before,
        )
        self.workers[worker.pod] = worker
        self._by_role[worker.role][worker.pod] = worker
        self._by_node[worker.node][worker.pod] = worker
        if worker.role and worker.pod in self.gone:
            self.dismiss(worker)
        return worker

    def dismiss(self, worker: Worker) -> None:
        worker.dismissed = True
        self.notify(worker)
        self._by_role[worker.role].pop(worker.pod, None)
        self._by_node[worker.node].pop(worker.pod, None)

    def remove(self, worker: Worker, *, restarted: bool = False) -> None:
        self.dismiss(worker)
        del self.workers[worker.pod]
        if restarted:
            self._past_incarnations.add((worker.pod, worker.incarnation))

    def assign(self, attempt: TaskAttempt) -> None:
        worker = attempt.worker
        worker.running[attempt.id] = attempt
        worker.quiet = False
        self.notify(worker)

    def release(self, attempt: TaskAttempt, now: float, *, cancel: bool) -> None:
        """Free an attempt's slot. With `cancel` it is still running, and must stop at once."""
        worker = attempt.worker
        del worker.running[attempt.id]
        worker.busy_at = now
        if cancel:
            self.notify(worker)

    def notify(self, worker: Worker) -> None:
        self._news.add(worker.pod)

    def take_news(self) -> list[str]:
        pods = sorted(self._news)
        self._news.clear()
        return pods

    def validate(self) -> None:
        """Assert that no worker is overbooked, and that the indexes list the right workers."""
        for worker in self.workers.values():
            assert worker.free_slots >= 0, f"{worker.pod} has more attempts than slots"
            assert not (worker.quiet and worker.running), f"{worker.pod} is quiet but runs a task"
        active = {worker for worker in self.workers.values() if not worker.dismissed}
        for index in (self._by_role.values(), self._by_node.values()):
            assert {worker for peers in index for worker in peers.values()} == active

    def of_role(self, role: Role | None) -> list[Worker]:
        return list(self._by_role[role].values())

    def reads_disks(self, worker: Worker) -> bool:
        """Only mapper pods mount the nodes' folders."""
        return worker.role == "mapper" or self._local

    def host(self, node: str) -> Worker | None:
        """The worker that reads a node's disks, and serves them to other nodes."""
        return next(filter(self.reads_disks, self._by_node[node].values()), None)

    def serves(self, worker: Worker, role: Role) -> bool:
        """Workers stand in for a role that gets no pod, so that no quota can deadlock a job."""
        if worker.role == role or self._local:
            return True
        if self.dedicated & {role, worker.role}:
            return False
        if worker.role is None:
            return not self._by_role["mapper"] and not self._by_role["reducer"]
        return role in self.blocked and not self._by_role[role]

    def has_alternative(self, worker: Worker, excluded_nodes: frozenset[str]) -> bool:
        """Whether a peer could run its tasks, on a node that neither task nor job excludes."""
        peers = (peer for peer in self._by_role[worker.role].values() if peer not in self.surplus)
        return any(
            peer.node not in excluded_nodes and not self._is_excluded(peer.node) for peer in peers
        )

    def note_failure(self, node: str, task: Task) -> bool:
        """Returns whether this failure is the one that excludes the node."""
        before = self._is_excluded(node)
        self._failed_on[node].add(task)
        return self._is_excluded(node) and not before

    def note_success(self, node: str) -> None:
        self._failed_on.pop(node, None)

    def _is_excluded(self, node: str) -> bool:
        return len(self._failed_on.get(node, ())) >= FAILURES_TO_EXCLUDE

    def avoids(self, worker: Worker) -> bool:
        """Whether its node is excluded, and another can take over its tasks."""
        return self._is_excluded(worker.node) and self.has_alternative(worker, frozenset())

    def avoided_nodes(self) -> list[str]:
        """The excluded nodes, unless the job has seen no other."""
        excluded = sorted(filter(self._is_excluded, self._failed_on))
        others = any(peers and node not in excluded for node, peers in self._by_node.items())
        return excluded if others else []

    def expired(self, now: float) -> Iterator[Worker]:
        return (
            each
            for each in list(self.workers.values())
            if now - each.heard > HEARTBEAT_TIMEOUT_SECONDS
        )

    def note_ending(self, ending: EndedPod) -> bool:
        """Whether it is news. Polls repeat a container's last crash while its pod lives."""
        known = self._endings.setdefault(ending.name, [])
        if ending in known:
            return False
        known.append(ending)
        if worker := self.workers.get(ending.name):
            worker.ending = ending
        return True

    def missing_from(self, poll: Poll, answers_before: int) -> list[Worker]:
        """The workers whose pods a poll shows to be gone, however late it has arrived."""
        pods, ended = set(poll.pods), {pod.name for pod in poll.ended}

        def is_gone(worker: Worker) -> bool:
            # A listing proves nothing about a pod that first reported after it was made. And a
            # worker without a role may be the coordinator's own, which is in no listing.
            was_due = worker.dismissed or worker.answers_before < answers_before
            return worker.pod in ended or (worker.role is not None and was_due)

        return [each for each in self.workers.values() if each.pod not in pods and is_gone(each)]

    def crash_of(self, worker: Worker, *, restarted: bool) -> Failure | None:
        """The failure of a worker's attempts, if its container died and was not just taken away."""
        ending = worker.ending or EndedPod(worker.pod, "disrupted")
        if restarted and worker.pod in self._endings:
            # A container often restarts before the operator reports why. It most likely died of
            # the same cause as the time before.
            ending = self._endings[worker.pod][-1]
        if ending.cause == "disrupted" and not restarted:
            return None
        resources = f"{section_of(worker.role or 'mapper')}.resources"
        if ending.cause == "memory":
            reason = "OutOfMemory"
            what = f"ran out of memory; raise `{resources}.limits.memory`"
        elif ending.cause == "disk":
            reason = "DiskFull"
            what = f"ran out of disk; raise `{resources}.limits.ephemeral-storage`"
        else:
            reason = "WorkerCrashed"
            is_known = self._local or worker.pod in self._endings
            what = "crashed" if is_known else "crashed or ran out of memory"
        detail = f" ({ending.message})" if ending.message else ""
        return Failure("", "charged", reason, f"the worker {worker.pod} {what}{detail}")
