"""The worker's loop: report, wait for a slot or the coordinator, obey."""

import logging
import os
import shutil
import signal
import sys
from multiprocessing.connection import wait

from podfold.attempt.folders import Folders
from podfold.errors import JobError
from podfold.protocol.reports import Failure, Orders, Report, Result
from podfold.protocol.run import Pod, Run
from podfold.store import open_store
from podfold.store.routing import prepare_store
from podfold.worker.link import RETRY_SECONDS, Link
from podfold.worker.preload import preload
from podfold.worker.slot import Slot

EAGER_SLOTS = 2  # These load the job before any task has come. The others start when needed.

log = logging.getLogger(__name__)


def work(run: Run, pod: Pod) -> None:
    """Returns when the coordinator has dismissed this worker."""
    terminated = False

    def terminate(*_: object) -> None:
        nonlocal terminated
        terminated = True
        # If the signal arrives in a finalizer or during a fork, Python drops this exception. The
        # loop below then sees the flag, and raises it again.
        sys.exit(128 + signal.SIGTERM)

    def report_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        if not terminated:
            sys.__unraisablehook__(dropped)

    sys.unraisablehook = report_dropped
    signal.signal(signal.SIGTERM, terminate)
    try:
        prepare_store(run)
    except JobError as error:  # The first task to use the store will report it.
        log.warning("cannot open the store: %s", error)
    preload(run.spec, pod.slots)
    log.info("worker %s of run %s starts with %d slots", pod.name, run.id, pod.slots)
    worker = _Worker(run, pod)
    try:
        while not worker.dismissed:
            if terminated:
                terminate()
            worker.turn()
        log.info("the coordinator has dismissed this worker")
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        worker.close()


def _spare_bytes(folder: str) -> int:
    """A fifth stays free. Other pods may share the disk, and a kubelet evicts at 85 to 90% full."""
    disk = shutil.disk_usage(folder)
    return max(0, disk.free - disk.total // 5)


class _Worker:
    def __init__(self, run: Run, pod: Pod) -> None:
        self._run, self._pod, self._folders = run, pod, Folders(pod)
        # After a restart of the container, the coordinator has given up all that was here but the
        # bundles, which the sidecar went on serving.
        for folder in (self._folders.attempts, self._folders.held):
            shutil.rmtree(folder, ignore_errors=True)
        for folder in (self._folders.attempts, self._folders.held, self._folders.bundles):
            folder.mkdir(parents=True, exist_ok=True)
        self._link = Link(run, pod, open_store(run))
        self._slots = [Slot(run, pod, number) for number in range(min(EAGER_SLOTS, pod.slots))]
        self._incarnation = os.urandom(6).hex()
        self._sequence = 0
        self._results: list[Result] = []  # that no orders have answered yet
        self.dismissed = False

    def turn(self) -> None:
        self._link.give_up_if_late()
        if self._link.is_free:
            self._link.send(self._report())
        answer = self._link.awaited
        pipes = [pipe for slot in self._slots for pipe in (slot.connection, slot.output)]
        ready = wait([*pipes, answer] if answer else pipes, RETRY_SECONDS)
        if answer in ready and (orders := self._link.receive()) is not None:
            self._obey(orders)
        for slot in list(self._slots):
            if slot.output in ready:
                slot.relay_output()
            if slot.connection in ready or slot.has_died:
                self._collect(slot)

    def close(self) -> None:
        for slot in self._slots:
            slot.close()

    def _report(self) -> Report:
        self._sequence += 1
        pod = self._pod
        return Report(
            pod=pod.name,
            incarnation=self._incarnation,
            sequence=self._sequence,
            node=pod.node,
            role=pod.role,
            slots=pod.slots,
            sidecar=pod.address(pod.sidecar_port) if pod.sidecar_port else None,
            running=[slot.running() for slot in self._slots if slot.attempt is not None],
            results=self._results,
            spare_bytes=_spare_bytes(pod.work_folder),
        )

    def _collect(self, slot: Slot) -> None:
        result = slot.result()
        if isinstance(result, Failure):
            log.info("attempt %s failed (%s): %s", result.attempt, result.reason, result.message)
        if isinstance(result, Failure) and not slot.connection.closed:
            slot.close()  # Whatever state the failure left, the next attempt starts without it.
        if slot.connection.closed:
            self._slots.remove(slot)
        if result is not None:
            self._results.append(result)
            if self._link.awaited:
                self._link.hang_up()

    def _obey(self, orders: Orders) -> None:
        """These answer the latest report: a newer result would have hung up on them."""
        self._results, self.dismissed = [], orders.dismissed
        keep = {*orders.keep, *(assignment.attempt for assignment in orders.start)}
        for slot in [slot for slot in self._slots if slot.attempt and slot.attempt not in keep]:
            log.info("attempt %s is no longer wanted, and is stopped", slot.attempt)
            slot.close()
            self._slots.remove(slot)
        for folder in (self._folders.held, self._folders.bundles):
            for name in set(os.listdir(folder)) - keep:
                (folder / name).unlink()
        for name in set(os.listdir(self._folders.attempts)) - keep:
            shutil.rmtree(self._folders.attempts / name, ignore_errors=True)
        running = {slot.attempt for slot in self._slots}
        for assignment in orders.start:
            if assignment.attempt not in running:
                self._idle_slot().start(assignment)

    def _idle_slot(self) -> Slot:
        for slot in self._slots:
            if slot.attempt is None:
                return slot
        # A process that replaces another takes over its number, and so its GPUs.
        taken = {slot.number for slot in self._slots}
        number = min(set(range(len(taken) + 1)) - taken)
        self._slots.append(Slot(self._run, self._pod, number))
        return self._slots[-1]
