"""How long an attempt will take, if the job's own code is what makes it slow.

The task says how far it has got, once for each chunk. Another thread looks at that a few times a
second, so a cheap job pays nothing for each record. `scheduler.recutting` acts on the result.
"""

import contextlib
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from podfold.protocol.reports import Outlook

# Code is expensive if it takes this long for a record, and this many times as long as the reading.
EXPENSIVE_SECONDS = 100e-6
EXPENSIVE_READINGS = 50
# A call that has not returned gives no speed. After this long it is taken for expensive. A single
# record gets longer, since the first may only be loading a model.
BATCH_SECONDS = 5.0
RECORD_SECONDS = 30.0

T = TypeVar("T")


@dataclass
class Work:
    """What a task has to get through. In a reduce task, its records are the keys."""

    count: Callable[[], int | None]  # its records, or None while that is not known
    between_pieces: bool = False  # as in `Outlook`
    pairs: int = 0  # that belong to a reduce task's keys
    read_seconds: float = 0  # as in `Outlook`


@dataclass
class TaskPace:
    work: Work | None = None  # None unless the task is at work that may be divided
    is_trial: bool = False  # The task is at other records than its own, so they tell nothing.
    position: Callable[[], int] | None = None  # the records so far, if they come in no chunks
    reached: int = 0  # the records in all chunks so far
    _chunk: int = 0  # those in the latest
    _taken: Callable[[], float] | None = None  # how much of it the code has been given, up to 1
    _in_batches: int | None = None  # the position, while records that were taken wait in batches
    _batched: int = 0  # the position up to which none wait
    _is_reading: bool = False
    _read_seconds: float = 0  # of CPU, since the first record
    # Only the watching thread uses these.
    _began: float | None = None
    _moved: tuple[float, int] = (0, 0)  # when the position last changed, and to what
    _worked: tuple[float, int] = (0, 0)  # likewise for the count of progress
    _speeds: deque[float] = field(default_factory=lambda: deque(maxlen=21))  # seconds a record

    # --- For the task

    @contextlib.contextmanager
    def measuring(self, work: Work | None) -> Iterator[None]:
        self.work = None if self.is_trial else work
        try:
            yield
        finally:
            self.work = None

    def reading(self, chunks: Iterable[T]) -> Iterator[T]:
        """The same chunks. The time that they take to come is not the code's."""
        unread, is_first = iter(chunks), True
        while True:
            self._is_reading, started = True, time.thread_time()
            chunk = next(unread, None)
            self._is_reading, seconds = False, time.thread_time() - started
            if chunk is None:
                return
            if not is_first:
                self._read_seconds += seconds
            elif self.work:
                self.work.read_seconds += seconds
            is_first = False
            yield chunk

    def advance(self, records: int) -> None:
        """The code is about to be given a chunk of so many."""
        self.reached, self._chunk, self._taken = self.reached + records, records, None

    def follow(self, taken: Callable[[], float]) -> None:
        """It is given them one by one."""
        self._taken = taken

    def spreading(self, batches: Sequence[T]) -> Iterator[T]:
        """The records taken since the last call are in these, so each is a part of the way."""
        if self._in_batches is not None or not batches:
            yield from batches
            return
        start, self._batched = self._batched, self._position()
        for number, batch in enumerate(batches, 1):
            self._in_batches = start + (self._batched - start) * number // len(batches)
            yield batch
        self._in_batches = None

    # --- For the watching thread

    def outlook(self, now: float, progress: int) -> Outlook | None:
        """`progress` is a count that changes whenever the attempt does any work."""
        if (work := self.work) is None or not (position := self._position()):
            return None
        if self._began is None:
            self._began, self._moved, self._worked = now, (now, position), (now, progress)
        if progress != self._worked[1]:
            self._worked = now, progress
        since, before = self._moved
        if position > before:
            self._speeds.append((now - since) / (position - before))
        if position != before:  # It goes back when records turn out to wait in batches.
            self._moved = since, before = now, position
        if self._is_reading or now - self._began < EXPENSIVE_READINGS * self._read_seconds:
            return None
        in_hand = self._chunk or position
        waited = now - self._worked[0]
        patience = max(BATCH_SECONDS if in_hand > 1 else RECORD_SECONDS, since - self._began)
        if is_stuck := position >= self.reached and waited >= patience:
            speed = waited / in_hand
        else:  # The median ignores a model that loads, a hot key, and a pause of the machine.
            speed = statistics.median_low(self._speeds) if len(self._speeds) > 1 else 0
        if speed < EXPENSIVE_SECONDS or (records := work.count()) is None:
            return None
        if speed * records < EXPENSIVE_SECONDS * work.pairs:
            return None
        left = max(2 * waited if is_stuck else 0, speed * (records - position))
        reading = 0 if work.between_pieces else work.read_seconds
        return Outlook(left, records, reading, work.between_pieces, is_stuck)

    def _position(self) -> int:
        if (in_batches := self._in_batches) is not None:
            return in_batches
        if self.position:
            return self.position()
        taken = self._taken
        return self.reached - (round(self._chunk * (1 - taken())) if taken else 0)

    def counter(self, sizes: Callable[[], Iterable[int]]) -> Callable[[], int | None]:
        """A `Work.count` whose first call starts to add up `sizes`, on a thread of its own."""
        counted: list[int] = []

        def count() -> None:
            total = 0
            # If the input cannot be read, the task will find that out, and say why.
            with contextlib.suppress(Exception):
                for size in sizes():
                    if (work := self.work) is None:
                        return
                    total += size
                    work.read_seconds = time.thread_time()
                counted.append(total)

        thread = threading.Thread(target=count, name="count", daemon=True)

        def result() -> int | None:
            if thread.ident is None:
                thread.start()
            return counted[0] if counted else None

        return result
