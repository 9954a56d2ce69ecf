"""Bytes to blocks of whole lines, with no Python call per line. A line ends at LF, CRLF or CR.

A piece owns each line that follows a line end within its range, and the first piece owns the
first line. That is Hadoop's rule: every line has one owner wherever the cuts fall.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import islice

from podfold.engine.core import count_line_feeds
from podfold.errors import DamagedFile, JobError
from podfold.protocol.pieces import Piece
from podfold.store import Blob

BLOCK_BYTES = 256 * 1024
MAX_RECORD_BYTES = 64 * 1024 * 1024
TOO_LONG = f"is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB"

FIRST_PEEK_BYTES = 16 * 1024
_LINE_END = re.compile(rb"\r\n?|\n")


def whole_lines(blocks: Iterable[bytes], origin: str) -> Iterator[bytes]:
    """Any stream of bytes as blocks of whole lines. Each line ends in LF."""
    return map(with_lf, _cut_at_line_ends(blocks, origin, 0))


def with_lf(block: bytes) -> bytes:
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return block if block.endswith(b"\n") else block + b"\n"


def cut_lines(block: bytes, size: int) -> Iterator[bytes]:
    """Lines that end in LF, in parts that are just over `size` bytes."""
    start = 0
    while start < len(block):
        end = block.find(b"\n", start + size) + 1 or len(block)
        yield block[start:end]
        start = end


def count_lines(block: bytes) -> int:
    return count_line_feeds(with_lf(block)) if block else 0


def line_blocks(
    blocks: Iterator[bytes],
    blob: Blob,
    start: int,
    *,
    skip: int = 0,
    keep_bom: bool = False,
    block_bytes: int = BLOCK_BYTES,
) -> Iterator[bytes]:
    """The content of a `line_range` as lines with their ends, less the file's first `skip`."""
    blocks = _topped_up(_cut_at_line_ends(blocks, blob.name, start), block_bytes // 2)
    if start == 0 and not keep_bom:
        blocks = _without_bom(blocks)
    if skip:
        blocks = drop_lines(blocks, skip - lines_before(blob, start, at_most=skip))
    return blocks


def stored_blocks(blob: Blob) -> Iterator[bytes]:
    """Every byte of an uncompressed file, in blocks of whole lines."""
    return _cut_at_line_ends(stream(blob, 0, blob.entry.size, BLOCK_BYTES), blob.name, 0)


def top_blocks(blob: Blob, end: int) -> Iterator[bytes]:
    """The lines above an offset in an uncompressed file, for a reader that may need only a few."""
    return _without_bom(_cut_at_line_ends(peek(blob, 0, end), blob.name, 0))


def lines_before(blob: Blob, offset: int, at_most: int | None = None) -> int:
    count = 0
    for block in top_blocks(blob, offset):
        count += count_lines(block)
        if at_most is not None and count >= at_most:
            return at_most
    return count


def drop_lines(blocks: Iterator[bytes], count: int) -> Iterator[bytes]:
    while count and (block := next(blocks, b"")):
        ends = [match.end() for match in islice(_LINE_END.finditer(block), count)]
        count -= len(ends)
        if not count and ends[-1] < len(block):
            yield block[ends[-1] :]
    yield from blocks


def line_range(blob: Blob, piece: Piece) -> tuple[int, int]:
    """Where the first line that a piece owns begins, and where its last one ends."""
    start = _next_line(blob, piece.start, piece.end) if piece.start else 0
    if start is None:
        return piece.end, piece.end
    end = _next_line(blob, piece.end, piece.end + MAX_RECORD_BYTES + 1)
    # With no line end in reach, the file ends first, or the reader will refuse the line.
    return start, end or min(piece.file.size, piece.end + MAX_RECORD_BYTES + 1)


def _next_line(blob: Blob, start: int, end: int) -> int | None:
    """The offset after the first line end that begins within a range."""
    offset = start
    for block in peek(blob, start, min(end, blob.entry.size)):
        if (found := _first_line_end(block)) < len(block):
            offset += found
            pair = block[found : found + 2]
            if pair == b"\r":
                pair = blob.read(offset, min(offset + 2, blob.entry.size))
            return offset + (2 if pair == b"\r\n" else 1)
        offset += len(block)
    return None


def _first_line_end(block: bytes) -> int:
    """The block's length if it has none. This is many times faster than a regular expression."""
    return min(found if (found := block.find(end)) >= 0 else len(block) for end in b"\n\r")


def stream(blob: Blob, start: int, end: int, block_bytes: int) -> Iterator[bytes]:
    if start < end:
        with blob.open(start, end) as stream:
            while start < end and (block := stream.read(min(block_bytes, end - start))):
                start += len(block)
                yield block


def peek(blob: Blob, start: int, end: int) -> Iterator[bytes]:
    """A range in growing requests, so that stopping early wastes little."""
    size = FIRST_PEEK_BYTES
    while start < end:
        yield blob.read(start, min(start + size, end))
        start += size
        size = min(size * 4, 16 * BLOCK_BYTES)


def _cut_at_line_ends(blocks: Iterable[bytes], origin: str, offset: int) -> Iterator[bytes]:
    held: list[bytes | memoryview] = []  # one line's beginning, or a line whose CR awaits an LF
    held_bytes = 0
    after_cr = False
    for block in filter(None, blocks):
        if after_cr and not block.startswith(b"\n"):
            yield b"".join(held)
            held, held_bytes = [], 0
        if held_bytes + len(block) > MAX_RECORD_BYTES:
            line_bytes = held_bytes + _first_line_end(block)
            if after_cr and block.startswith(b"\n"):
                line_bytes -= 1  # The CR that is held belongs to the line's end.
            if line_bytes > MAX_RECORD_BYTES:
                raise JobError(
                    f"{origin}: the line at byte {offset - held_bytes:,} {TOO_LONG}; "
                    "break it into shorter lines"
                )
        offset += len(block)
        after_cr = block.endswith(b"\r")
        last_lf = block.rfind(b"\n")
        cut = max(last_lf, block.rfind(b"\r", last_lf + 1, len(block) - 1)) + 1
        if cut:
            lines = b"".join([*held, memoryview(block)[:cut]])
            held, held_bytes = [], 0
            yield lines
        held.append(block[cut:])
        held_bytes += len(block) - cut
    if held_bytes:
        yield b"".join(held)


def _topped_up(blocks: Iterator[bytes], least: int) -> Iterator[bytes]:
    """Join a short block to the next, so that a small file without a final LF is one block."""
    for block in blocks:
        try:
            following = next(blocks, b"") if len(block) < least else b""
        except DamagedFile:
            yield block
            raise
        yield block + following


def _without_bom(blocks: Iterator[bytes]) -> Iterator[bytes]:
    if first := next(blocks, b"").removeprefix(BOM_UTF8):
        yield first
    yield from blocks
