"""What the readers of Hadoop's formats share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from podfold.errors import DamagedFile
from podfold.formats.reading import BadRecord, Chunk, Reading, failures
from podfold.formats.streams.compression import CODECS, decompress
from podfold.formats.streams.content import Content
from podfold.formats.streams.lines import BLOCK_BYTES
from podfold.formats.streams.signatures import is_plain_text

MOST_BLOCK_BYTES = 256 << 20  # stored or expanded. Writers aim at 1 MB or less.


class Malformed(Exception):
    """Bytes that the format does not allow."""


class CutShort(Malformed):
    """They end too soon."""


class BlockTooLarge(Exception):
    pass


class Cursor:
    """Bytes in memory, so that no length in them can claim more than there is."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    @property
    def left(self) -> int:
        return len(self._data) - self.position

    def take(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        if size < 0:
            raise Malformed("a length is negative")
        if self.position > len(self._data):
            raise CutShort(f"{size:,} bytes are needed where {len(self._data) - start:,} are left")
        return self._data[start : self.position]

    def varint(self) -> int:
        """Seven bits to a byte, the lowest first."""
        number = 0
        for shift in range(0, 70, 7):
            (byte,) = self.take(1)
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise Malformed("a number has no end")

    def finish(self) -> None:
        if self.left:
            raise Malformed(f"{self.left:,} bytes are left over")


def expanded(data: bytes, codec: str) -> bytes:
    content = bytearray()
    try:
        for block in decompress([data], CODECS[codec], "", BLOCK_BYTES):
            content += block
            if len(content) > MOST_BLOCK_BYTES:
                raise BlockTooLarge
    except DamagedFile:
        raise Malformed(f"its {codec} data does not decompress") from None
    return bytes(content)


def refuse_other_format(content: Content, top: bytes, magic: bytes, title: str) -> None:
    """A sound file of another kind is a mistake in the job, and so never counts as damaged."""
    if magic.startswith(top[: len(magic)]):
        return
    if kind := content.name_of(top) or (is_plain_text(top) and "text"):
        raise content.fault(f"is {kind}, not {title}; read it with an input of its own format")


@contextmanager
def damage_in(content: Content, place: str) -> Iterator[None]:
    try:
        yield
    except Malformed as error:
        problem = f"is damaged or cut short in {place} ({error}); replace the file"
        raise content.fault(problem, DamagedFile) from None
    except BlockTooLarge:
        raise content.fault(
            f"has a block that is larger than the limit of {MOST_BLOCK_BYTES >> 20} MiB, in "
            f"{place}; write the file again with smaller blocks"
        ) from None


def good_chunks(
    reading: Reading,
    rows: Any,
    decode: Callable[[Any], Any],
    place: Callable[[int], str],
    show: Callable[[int], object],
) -> Iterator[Chunk]:
    """A list or a batch, decoded. Each row on which that raises `ValueError` is a bad record."""
    try:
        records = decode(rows)
    except ValueError:
        bad = failures(lambda start, end: decode(rows[start:end]), 0, len(rows))
        if not bad:
            raise
    else:
        yield reading.chunk(records, place)
        return

    def between(start: int, end: int) -> Iterator[Chunk]:
        if start < end:
            yield reading.chunk(decode(rows[start:end]), lambda row: place(start + row))

    start = 0
    for row, error in bad.items():
        yield from between(start, row)
        start, problem = row + 1, reading.explain(error)
        if not isinstance(error, UnicodeError):
            problem += f"; correct it, or change {reading.setting}.types"
        reading.on_bad(BadRecord(reading.blob.name, place(row), repr(show(row)), problem))
    yield from between(start, len(rows))
