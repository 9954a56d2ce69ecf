"""One request for several small partitions of a bundle.

A slot runs one reducer after another, and each would wait twice for every bundle: for its index
entry, and for its segment. Where segments are small, a request brings the following partitions too,
and the slot's next reducers find theirs in memory. A bundle never changes, so no copy goes stale.
"""

from collections.abc import Collection
from dataclasses import dataclass

from podfold.engine.indexed_file import ReadRange
from podfold.protocol.products import Bundle
from podfold.protocol.tasks import ReduceTask

MAX_WINDOW_BYTES = 1 << 20  # More would take longer to arrive than another request does.


@dataclass
class Window:
    """The bytes that the last request brought of a bundle's index, or of its segments."""

    start: int = 0
    data: bytes = b""

    def reader(self, read: ReadRange, least_bytes: int, file_bytes: int) -> ReadRange:
        def through_window(start: int, end: int) -> bytes | memoryview:
            if not self.start <= start <= end <= self.start + len(self.data):
                if end - start >= least_bytes:
                    return read(start, end)
                self.data = bytes(read(start, min(start + least_bytes, file_bytes)))
                self.start = start
            return self.data[start - self.start : end - self.start]

        return through_window


class ReadAhead:
    """One for each slot. Threads may share it, as long as each reads bundles of its own."""

    def __init__(self) -> None:
        self._windows: dict[str, tuple[Window, Window]] = {}
        self._window_bytes = 0
        self._last: ReduceTask | None = None
        self._stride = 0

    def begin(self, task: ReduceTask, bundles: Collection[Bundle], memory_bytes: int) -> None:
        """Other slots take the partitions in between, so the last gap suggests the next one."""
        last, self._last = self._last, task
        self._stride = task.span[0] - last.span[0] if last and last.step == task.step else 0
        self._window_bytes = min(MAX_WINDOW_BYTES, memory_bytes // (2 * len(bundles) or 1))
        urls = {bundle.url for bundle in bundles}
        self._windows = {url: pair for url, pair in self._windows.items() if url in urls}

    def clear(self) -> None:
        self._windows, self._last = {}, None

    def readers(self, bundle: Bundle, read: ReadRange) -> tuple[ReadRange, ReadRange]:
        """For the bundle's index, and for its segments."""
        assert self._last is not None
        gap_bytes = self._stride * bundle.segment_bytes(self._last.partitions)
        if self._stride <= 0 or 2 * gap_bytes > self._window_bytes:
            return read, read  # The slot's next partition would probably lie beyond the window.
        index, segments = self._windows.setdefault(bundle.url, (Window(), Window()))
        return (
            index.reader(read, self._window_bytes, bundle.size),
            segments.reader(read, self._window_bytes, bundle.size),
        )
