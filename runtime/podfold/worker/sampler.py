"""Inside a slot's process: sampling what the running attempt does and uses.

A thread, unlike a timer's signal, cannot interrupt a system call in the job's libraries.
"""

import os
import resource
import sys
import threading
import time
from collections import Counter, defaultdict

from podfold.protocol.usage import ACTIVITIES, Usage
from podfold.worker.processes import consumption, starved_seconds
from podfold.worker.stacks import Doing, doing

SAMPLE_SECONDS = 0.025
CPU_SHARE = 0.015
# The sampler waits this long for the interpreter's lock. With Python's 5 ms, it would nearly always
# get the lock at the task's next read or write instead, and blame that for all the time.
# A shorter wait would be costly, since the sampler wakes this often during a long C call.
SWITCH_SECONDS = 0.001
MOST_NAMES = 20
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Account:
    """Of one attempt."""

    def __init__(self, counters: Counter[str]) -> None:
        self._counters = counters
        self._latest = Doing("other")
        self._seconds = defaultdict[str, float](float)
        self._sampled_at = time.monotonic()
        self._cpu_before, self._record_before = _cpu_seconds(), _record_bytes()
        self._starved_before = starved_seconds(os.getpid())
        self._peak_bytes = 0

    @property
    def place(self) -> str:
        name, place = self._latest
        return place or ACTIVITIES.get(name, name)

    def add(self, found: Doing) -> None:
        """A call that keeps the interpreter's lock delays the sample, which then weighs more."""
        now = time.monotonic()
        self._seconds[found.name] += now - self._sampled_at
        self._latest, self._sampled_at = found, now

    def usage(self) -> Usage:
        """Each call also looks at the memory in use."""
        now, record = consumption(os.getpid()), _record_bytes()
        # The kernel's record is exact, but may have been set by an earlier attempt.
        exact = record if record > self._record_before else 0
        self._peak_bytes = max(self._peak_bytes, now.resident_bytes, exact)
        longest = sorted(self._seconds.copy().items(), key=lambda each: -each[1])[:MOST_NAMES]
        return Usage(
            round(_cpu_seconds() + now.childrens_cpu_seconds - self._cpu_before, 3),
            round(starved_seconds(os.getpid()) - self._starved_before, 3),
            self._peak_bytes,
            self._counters["reduceInputRecords"] or self._counters["mapInputRecords"],
            {name: round(seconds, 3) for name, seconds in longest},
        )


class Sampler:
    """Made on the thread that runs the attempts."""

    def __init__(self) -> None:
        self.account: Account | None = None  # while an attempt runs
        self._thread = threading.get_ident()
        sys.setswitchinterval(SWITCH_SECONDS)

    def sample_for(self, seconds: float) -> None:
        """On another thread. If that has used up its share of the CPU time, it samples once."""
        end = time.monotonic() + seconds
        may_hurry = time.thread_time() < CPU_SHARE * time.process_time()
        samples = round(seconds / SAMPLE_SECONDS) if may_hurry else 1
        for _ in range(samples):
            time.sleep(seconds / samples)
            if account := self.account:
                account.add(doing(sys._current_frames()[self._thread]))
            if time.monotonic() >= end:  # Long C calls have delayed the samples.
                break


def _cpu_seconds() -> float:
    """Of this process, and of its children that have ended."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + ended.ru_utime + ended.ru_stime


def _record_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MAXRSS_UNIT
