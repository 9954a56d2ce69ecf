"""Reading from a store while the mapper works, so that it seldom waits for a request.

The start of each remote piece is fetched before its turn comes, and so are the bytes after its end,
in which its reader looks for its last line's end. While the mapper is at that start, a thread asks
for the rest, and then stays a few blocks ahead.
"""

import io
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

from podfold.formats.streams.lines import FIRST_PEEK_BYTES, stream
from podfold.protocol.pieces import Piece
from podfold.spec.urls import scheme_of
from podfold.store import Blob

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

THREADS = 8
PIECES_AHEAD = 32
BLOCK_BYTES = 1 << 20  # of each piece, so at most about 32 MiB are held
BLOCKS_AHEAD = 4


def fetch_ahead(
    pieces: Sequence[tuple[Blob, Piece]], *, sequential: bool
) -> Iterator[tuple[Blob, Piece]]:
    """The same pieces. Unless they are read from start to end, only small ones are fetched."""
    pool = ThreadPoolExecutor(THREADS, "fetch")  # starts no thread until it is used
    ahead: deque[tuple[Blob, Piece, dict[int, Future[bytes]]]] = deque()

    def take() -> tuple[Blob, Piece]:
        blob, piece, requests = ahead.popleft()
        fetched = {start: request.result() for start, request in requests.items()}
        return _FetchedBlob(blob.store, blob.entry, blob.url, fetched) if fetched else blob, piece

    try:
        for blob, piece in pieces:
            ranges = _ranges(piece, sequential) if scheme_of(blob.url).is_remote else []
            ahead.append((blob, piece, {a: pool.submit(blob.read, a, b) for a, b in ranges}))
            if len(ahead) == PIECES_AHEAD:
                yield take()
        while ahead:
            yield take()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _ranges(piece: Piece, sequential: bool) -> list[tuple[int, int]]:
    beyond = min(piece.end + FIRST_PEEK_BYTES, piece.file.size)
    if piece.end - piece.start <= BLOCK_BYTES:
        return [(piece.start, beyond)] if piece.start < piece.end else []
    ranges = [(piece.start, piece.start + BLOCK_BYTES), (piece.end, beyond)]
    return [(start, end) for start, end in ranges if sequential and start < end]


@dataclass(frozen=True)
class _FetchedBlob(Blob):
    """A blob of which some ranges are in memory."""

    fetched: dict[int, bytes]  # by their starts

    def open(self, start: int = 0, end: int | None = None) -> BinaryIO:
        end = self.entry.size if end is None else min(end, self.entry.size)
        head = self._in_memory(start, end)
        if start + len(head) >= end:
            return io.BytesIO(head)
        rest = stream(Blob(self.store, self.entry, self.url), start + len(head), end, BLOCK_BYTES)
        return io.BufferedReader(_StreamAhead(head, rest))

    def read(self, start: int = 0, end: int | None = None) -> bytes:
        end = self.entry.size if end is None else min(end, self.entry.size)
        head = self._in_memory(start, end)
        return head if start + len(head) >= end else super().read(start, end)

    def _in_memory(self, start: int, end: int) -> bytes:
        """As much of a range's beginning as has been fetched."""
        for first, content in self.fetched.items():
            if first <= start < first + len(content):
                return content[start - first : max(start, end) - first]
        return b""


class _StreamAhead(io.RawIOBase):
    """`head`, and then the blocks that a thread takes from `rest`."""

    def __init__(self, head: bytes, rest: Iterator[bytes]) -> None:
        self._block, self._rest = memoryview(head), rest
        self._thread = ThreadPoolExecutor(1, "fetch")
        self._next = deque(self._ask() for _ in range(BLOCKS_AHEAD))

    def _ask(self) -> Future[bytes]:
        return self._thread.submit(next, self._rest, b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        if not self._block:
            # A block that failed stays first, so that a second read cannot take it for the end.
            self._block = memoryview(self._next[0].result())
            self._next.popleft()
            self._next.append(self._ask())
        view = memoryview(buffer)
        count = min(len(view), len(self._block))
        view[:count], self._block = self._block[:count], self._block[count:]
        return count

    def close(self) -> None:
        """The request ends when the thread has finished its block and lets go of `rest`."""
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._rest = iter(())
        super().close()
