"""A job on a simulated cluster: its operator, its pods and its coordinators."""

import itertools

from podfold.code.fingerprint import changes
from podfold.coordinator.incremental.catalogue import Versions
from podfold.errors import StoreUnavailable
from podfold.protocol.pieces import Entry
from podfold.protocol.pods import EndedPod, Poll
from podfold.protocol.tasks import MapTask, ReduceTask
from simulation.coordinator import Coordinator
from simulation.worker import Worker, records_of

POLL_SECONDS = 2
# A coordinator that has been silent for this long is replaced, though it may still be there.
SILENCE_SECONDS = 10


class Job:
    worker_type = Worker
    validates = True  # the scheduler's invariants, after each poll and each result

    def __init__(self, world, run, shapes, *, nodes, files, quota=None):
        self.world, self.run, self.shapes = world, run, shapes
        self.nodes, self.quota = nodes, quota
        self.replicas = {role: pods.replicas for role, pods in run.spec.roles.items()}
        self.gpus = 2  # in the cluster; each pod that wants any takes one
        self.gpus_busy_until = 0
        url = run.spec.inputs["in"].url
        homes = run.input_nodes.get("in", [None])
        self.files = [Entry(f"{url}/{n}", 1, "", world.random.choice(homes)) for n in range(files)]
        for file in self.files:
            if file.node is None:
                world.store.put(file.url, b"x")
        self.pods = {}
        self.coordinators = []
        self.stop = None
        self.outcome = None
        self.store_faults = {}  # by the number of the call
        self.store_calls = 0
        self.flaky_maps = 0
        self.poisoned = False
        self.crashed = set()  # the reasons that the crashes which struck would be given
        self.loading_seconds = 0
        self.expense = 0  # the chance that a task's code is slow enough to have it recut
        self.long_seconds = 0  # if set, the first map takes this long...
        self.blips = 0  # ...and this many of its attempts end in a moment's outage
        self._stand_in = None
        self._ended, self._blocked = [], []
        self._heard = 0
        self._poll, self._stamp = None, ""
        self._serials = itertools.count()

    @property
    def coordinator(self):
        return self.coordinators[-1]

    def new_name(self, kind):
        return f"{self.run.id}-{kind}{next(self._serials)}"

    def files_on(self, node):
        return [file for file in self.files if file.node == node]

    def records(self):
        return sorted(record for file in self.files for record in records_of(self.run.id, file))

    def versions(self):
        return Versions({"the job's code": self.run.spec.code})

    def changes_since(self, kept):
        return changes(kept.declared, self.versions().declared)

    def fault_at_store_call(self):
        self.store_calls += 1
        return self.store_faults.get(self.store_calls)

    def dies_in_delete(self, url):
        """Whether the coordinator is killed now, while its delete is held up on the way."""
        return False

    def mapper_fails(self, task):
        self.flaky_maps -= 1
        return self.flaky_maps >= 0 or (self.poisoned and task.index == 0)

    def is_long(self, task):
        first = isinstance(task, MapTask) and (task.step, task.index) == (0, 0)
        return first and self.long_seconds > 0

    def check_blip(self, task):
        if self.blips and self.is_long(task):
            self.blips -= 1
            raise StoreUnavailable("the store was down for a moment")

    def start(self):
        self._replace_coordinator()
        self.world.after(1, self._reconcile)

    def _replace_coordinator(self):
        self.coordinators.append(Coordinator(self, self.new_name("coordinator")))
        self._heard = self.world.time
        self._end_stand_in()

    def _end_stand_in(self):
        if self._stand_in:
            self.remove_pod(self._stand_in)

    def remove_pod(self, worker, cause=None):
        worker.alive = False
        self.pods.pop(worker.pod, None)
        if cause:
            self._ended.append(EndedPod(worker.pod, cause))

    def _reconcile(self):
        coordinator = self.coordinator
        if self.outcome:
            return
        if coordinator.reachable:
            self._heard = self.world.time
            if self.stop:
                self.world.send(coordinator.request_stop, self.stop)
            seen = [*self.pods], self.replicas, [*self._ended], [*self._blocked]
            self._poll = Poll(*seen, after=self._stamp)
            self.world.send(self._answer, coordinator, self._poll)
        elif not coordinator.alive or self.world.time - self._heard > SILENCE_SECONDS:
            self._replace_coordinator()
        self.world.after(POLL_SECONDS, self._reconcile)

    def _answer(self, coordinator, poll):
        if coordinator.reachable:
            self.world.send(self._act, coordinator, poll, coordinator.status(poll))
            coordinator.validate()

    def _act(self, coordinator, poll, status):
        if poll is not self._poll or coordinator is not self.coordinator:
            return  # The operator has given up waiting for this answer.
        self._poll, self._stamp = None, status.stamp
        if status.outcome:
            self.outcome = status.outcome
            self.world.swept.add(self.run.id)
            self._end_stand_in()
            for zombie in self.coordinators[:-1]:
                self.world.after(80, zombie.kill)
            for worker in [*self.pods.values()]:
                self.remove_pod(worker)
            return
        for pod in status.lost_pods:
            if self.pods.pop(pod, None):  # Its node is cut off, so the worker may live on.
                self._ended.append(EndedPod(pod, "disrupted"))
        self._create_pods(status.wanted)
        if coordinator.scheduler.stranded and not (self._stand_in and self._stand_in.alive):
            self._stand_in = self.worker_type(self, self.new_name("own"), self.nodes[0], None)

    def has_gpu(self, role):
        return role is not None and bool(self.run.spec.roles[role].resources.limits)

    def _has_free_gpu(self):
        taken = sum(self.has_gpu(worker.role) for worker in self.pods.values())
        return taken < self.gpus and self.world.time >= self.gpus_busy_until

    def check_place(self, task, role):
        """A pool's tasks run in its pods, which run no others, and no task goes without its GPU."""
        own = "reducer" if isinstance(task, ReduceTask) else "mapper"
        if isinstance(task, MapTask | ReduceTask):
            shape = self.shapes[task.step]
            if pool := shape.reduce_pool if own == "reducer" else shape.map_pool:
                own = f"pool-{pool}"
        is_special = (
            each and (each.startswith("pool-") or self.has_gpu(each)) for each in (own, role)
        )
        assert role == own or not any(is_special), f"a task of a {own} ran in a {role}"

    def _create_pods(self, all_wanted):
        self._blocked = []
        for wanted in all_wanted:
            peers = [worker for worker in self.pods.values() if worker.role == wanted.role]
            missing = wanted.count - sum(worker.pinned == wanted.node for worker in peers)
            for _ in range(min(missing, self.replicas[wanted.role] - len(peers))):
                if self.quota is not None and len(self.pods) >= self.quota:
                    break
                if self.has_gpu(wanted.role) and not self._has_free_gpu():
                    break
                node = wanted.node or self.world.random.choice(self.nodes)
                worker = self.worker_type(self, self.new_name(wanted.role), node, wanted.role)
                worker.pinned = wanted.node
                self.pods[worker.pod] = worker
                peers.append(worker)
            if not peers:
                self._blocked.append(wanted.role)
