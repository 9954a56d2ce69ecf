"""The real driver, desk and scheduler as a coroutine that sleeps in simulated time."""

from functools import partial

from greenlet import greenlet

from podfold.coordinator.desk import Desk, Superseded
from podfold.coordinator.driver import Driver
from podfold.errors import StoreUnavailable
from podfold.protocol.tasks import POLL_SECONDS


class Coordinator(Desk):
    def __init__(self, job, name):
        super().__init__(job.run, name)
        self.job, self.world = job, job.world
        self.alive = True
        self.frozen_until = 0
        self._alarm = None  # names the one wake-up that counts
        self._interruptible = False
        self._coroutine = greenlet(self._main)
        self._set_alarm(0.5)

    @property
    def reachable(self):
        return self.alive and self.world.time >= self.frozen_until

    def _main(self):
        job = self.job
        driver = Driver(
            job.run, _FaultyStore(self), self, address=self.id, load_shapes=lambda: job.shapes
        )
        try:
            self.outcome = driver.drive()
        except Superseded:
            self.alive = False

    def kill(self):
        self.alive = False
        if greenlet.getcurrent() is self._coroutine:
            self._coroutine.parent.switch()

    def freeze(self, seconds):
        self.frozen_until = self.world.time + seconds
        if greenlet.getcurrent() is self._coroutine:
            self.spend(seconds)

    def dispose(self):
        if self._coroutine:
            self._coroutine.throw()

    def now(self):
        return self.world.time

    def spend(self, seconds):
        self._set_alarm(seconds)
        self._coroutine.parent.switch()

    def _sleep(self, seconds):
        self._interruptible = True
        self.spend(seconds)
        self._interruptible = False

    def _wake(self):
        if self._interruptible:
            self._set_alarm(0)

    def _set_alarm(self, seconds):
        self._alarm = object()
        self.world.after(seconds, self._resume, self._alarm)

    def _resume(self, alarm):
        if alarm is self._alarm and self.reachable:
            self._coroutine.switch()
        elif alarm is self._alarm and self.alive:
            self._set_alarm(self.frozen_until - self.world.time + 0.001)

    def work(self, report, reply):
        """What the server does with POST /work."""
        if not self.reachable or not self.ready.is_set():
            return
        unanswered = [report]

        def answer():
            if unanswered and self.reachable:
                self.world.send(reply, unanswered.pop(), self.orders(report.pod))

        self.receive(report, answer)
        if unanswered:
            self.world.after(POLL_SECONDS, answer)


class _FaultyStore:
    """A coordinator's way to the store. The job's faults strike before and after each call."""

    def __init__(self, coordinator):
        self._coordinator = coordinator
        self._store = coordinator.world.store

    def __getattr__(self, name):
        return partial(self._call, getattr(self._store, name))

    def remove_folder(self, folder):
        for entry in self.list(folder):  # It can be cut short, as on a real store.
            self.delete(entry.url)

    def _call(self, method, *args, **kwargs):
        coordinator = self._coordinator
        coordinator.world.check_store()
        fault = coordinator.job.fault_at_store_call()
        if fault == "crash":
            coordinator.kill()
        elif fault == "freeze":
            coordinator.freeze(coordinator.world.random.choice([12, 18, 25, 40, 70]))
        elif fault == "slow":
            coordinator.spend(3)
        self._note_sweeps(method.__name__, args[0])
        result = method(*args, **kwargs)
        if fault == "lost reply":
            raise StoreUnavailable("the answer was lost")
        return result

    def _note_sweeps(self, method, url):
        world, run = self._coordinator.world, self._coordinator.job.run
        if method == "uploads" and url == run.output_url:
            # Either a run's own clean-up, or its taking the output over from the other run.
            ending = self._coordinator.scheduler.closed
            world.swept |= {run.id} if ending else {"first", "second"} - {run.id}
        elif method == "create" or (method == "put" and url.startswith(run.scratch_url)):
            world.note_write(run.id)
        elif method == "put" and self._coordinator is not self._coordinator.job.coordinator:
            ended = run.id in world.swept or not world.store.stat(url)
            world.late_write |= url.endswith("/claim") and ended
