"""The real driver, lease, journal and scheduler as a coroutine that sleeps in simulated time."""

from functools import partial

from greenlet import greenlet

from podfold.coordinator.driver import Driver
from podfold.coordinator.state.errors import Superseded
from podfold.coordinator.state.shared import SharedState
from podfold.errors import JobError, StoreUnavailable
from podfold.protocol.reports import POLL_SECONDS


class _Thread:
    """One of a coordinator's threads, as a coroutine."""

    def __init__(self, coordinator, main):
        self._coordinator, self._world = coordinator, coordinator.world
        self.coroutine = greenlet(main, parent=coordinator.event_loop)
        self.interruptible = False
        self._alarm = None  # names the one wake-up that counts

    def sleep(self, seconds):
        self.set_alarm(seconds)
        self.coroutine.parent.switch()

    def set_alarm(self, seconds):
        self._alarm = object()
        self._world.after(seconds, self._resume, self._alarm)

    def _resume(self, alarm):
        coordinator = self._coordinator
        if alarm is self._alarm and coordinator.reachable:
            self.coroutine.switch()
        elif alarm is self._alarm and coordinator.alive:
            self.set_alarm(coordinator.frozen_until - self._world.time + 0.001)


class _Lock:
    def __init__(self, coordinator):
        self._coordinator, self._taken = coordinator, False

    def __enter__(self):
        while self._taken and self._coordinator.alive:
            self._coordinator.spend(0.1)
        self._taken = True

    def __exit__(self, *_):
        self._taken = False


class Coordinator(SharedState):
    """It is its own clock."""

    def __init__(self, job, name):
        super().__init__(job.run, name, clock=self)
        self.job, self.world = job, job.world
        self.alive = True
        self.frozen_until = 0
        self.held_the_lease = self.began_loading = False
        self.event_loop = greenlet.getcurrent()
        self._threads = {}  # by coroutine
        self._driver = self._start_thread(self._main, after=0.5)

    @property
    def reachable(self):
        return self.alive and self.world.time >= self.frozen_until

    def _start_thread(self, main, *, after):
        thread = _Thread(self, main)
        self._threads[thread.coroutine] = thread
        thread.set_alarm(after)
        return thread

    def _main(self):
        job = self.job
        driver = Driver(
            job.run,
            _FaultyStore(self),
            self,
            address=self.id,
            load_shapes=self._load,
            job_as_loaded=lambda: job,
        )
        try:
            driver.drive()
        except Superseded:
            self.alive = False

    def _load(self):
        self.began_loading = True
        self.spend(self.job.loading_seconds)
        return self.job.shapes

    def kill(self):
        self.alive = False
        if greenlet.getcurrent() in self._threads:
            self.event_loop.switch()

    def freeze(self, seconds):
        self.frozen_until = self.world.time + seconds
        if greenlet.getcurrent() in self._threads:
            self.spend(seconds)

    def dispose(self):
        self.alive, self.job.store_faults = False, {}
        for coroutine in self._threads:
            if coroutine:
                coroutine.throw()

    def now(self):
        return self.world.time

    def spend(self, seconds):
        self._threads[greenlet.getcurrent()].sleep(seconds)

    def sleep(self, seconds):
        self._driver.interruptible = True
        self._driver.sleep(seconds)
        self._driver.interruptible = False

    def wake(self):
        if self._driver.interruptible:
            self._driver.set_alarm(0)

    def new_lock(self):
        return _Lock(self)

    def in_parallel(self, calls):
        """In a random order, so that a fault finds any subset of the calls made."""
        errors = []
        for call in self.world.random.sample(calls, len(calls)):
            try:
                call()
            except JobError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def repeat(self, seconds, action):
        def loop():
            while action():
                self.spend(seconds)

        self._start_thread(loop, after=seconds)

    def validate(self):
        if self.job.validates:
            self.scheduler.validate()

    def work(self, report, reply):
        """What the server does with POST /work."""
        if not self.reachable or not self.answers_workers.is_set():
            return
        unanswered = [report]

        def answer():
            if unanswered and self.reachable:
                self.world.send(reply, unanswered.pop(), self.orders(report.pod))

        self.receive(report, answer)
        if report.results:
            self.validate()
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

    def delete_all(self, urls):
        for url in urls:
            self.delete(url)

    def _call(self, method, *args, **kwargs):
        coordinator = self._coordinator
        coordinator.world.check_store()
        fault = coordinator.job.fault_at_store_call()
        if method.__name__ == "delete" and coordinator.job.dies_in_delete(args[0]):
            seconds = coordinator.world.random.uniform(20, 120)
            coordinator.world.after(seconds, partial(method, *args, **kwargs))
            fault = "crash"
        if fault == "crash":
            coordinator.kill()
        elif fault == "freeze":
            coordinator.freeze(coordinator.world.random.choice([12, 18, 25, 40, 70]))
        elif fault == "slow":
            coordinator.spend(3)
        result = method(*args, **kwargs)
        self._note(method.__name__, args[0], result, was_absent=kwargs.get("if_absent"))
        if fault == "lost reply":
            raise StoreUnavailable("the answer was lost")
        return result

    def _note(self, method, url, result, *, was_absent):
        world, run = self._coordinator.world, self._coordinator.job.run
        if method == "uploads" and url == run.output_url:
            # Either a run's own clean-up, or its taking the output over from the other run.
            ending = self._coordinator.scheduler.closed
            world.swept |= {run.id} if ending else {"first", "second"} - {run.id}
        elif method == "create":
            result.on_finish = partial(world.note_write, run.id)
        elif method == "put" and url.startswith(run.scratch_url):
            world.note_write(run.id, url)
        elif method == "publish" and url.url.startswith(run.scratch_url):  # by the probe
            world.note_write(run.id, url.url)
        elif method == "put" and url.endswith("/claim"):
            self._coordinator.held_the_lease = True
            # A coordinator that was given up for lost may take the lease after its run has ended.
            replaced = self._coordinator is not self._coordinator.job.coordinator
            if replaced and (run.id in world.swept or was_absent):
                world.late_writes.add(url)
