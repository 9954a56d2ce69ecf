"""Reading a byte range over a connection that may drop."""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from podfold.errors import StoreUnavailable

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class Body(Protocol):
    def read(self, amount: int, /) -> bytes: ...
    def close(self) -> None: ...


def range_header(start: int, end: int | None) -> str:
    return f"bytes={start}-{'' if end is None else end - 1}"


class ResumingRange(io.RawIOBase):
    """Asks again from where it was, as long as each connection brings something.

    Servers hang up on a slow reader, and a slow mapper is one.
    """

    _body: Body | None = None

    def __init__(
        self,
        url: str,
        request: Callable[[int], tuple[Body, int]],
        start: int,
        dropped: tuple[type[Exception], ...],
    ) -> None:
        """`request(start)` returns the body from there on, and its length."""
        self._url, self._request, self._dropped = url, request, dropped
        self._position = self._connected_at = start
        self._body, length = request(start)
        self._end = start + length

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        if size < 0:
            return self.readall()
        while (wanted := min(size, self._end - self._position)) > 0:
            assert self._body is not None
            try:
                data = self._body.read(wanted)
            except self._dropped:
                data = b""
            if data:
                self._position += len(data)
                return data
            if self._position == self._connected_at:
                raise StoreUnavailable(f"the connection broke while reading {self._url}")
            self._body.close()
            self._body, _ = self._request(self._position)
            self._connected_at = self._position
        return b""

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(self._end - self._position), b""))

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        view = memoryview(buffer)
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if self._body is not None:
            self._body.close()
        super().close()
