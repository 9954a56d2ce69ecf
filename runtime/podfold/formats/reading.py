"""What every reader starts from, a `Reading`, and what it gives: chunks and bad records."""

import math
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, getincrementaldecoder
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from podfold.counters import current
from podfold.errors import excerpt
from podfold.formats.streams.content import (
    Content,
    OnDamage,
    codec_name,
    is_bytewise,
    transcode,
)
from podfold.formats.streams.fetching import fetch_ahead
from podfold.formats.streams.lines import BLOCK_BYTES, line_blocks, line_range, lines_before, stream
from podfold.formats.streams.signatures import is_noise
from podfold.privacy import harmless
from podfold.protocol.pieces import Entry, Piece
from podfold.spec import Input
from podfold.store import Blob

BATCH_BYTES = 2 * 1024 * 1024
_MOST_BYTES_TO_COUNT = 256 * 1024 * 1024

# It is told the Arrow type of each column of a file that lists its columns, even if it has no rows.
OnFile = Callable[[Entry, Mapping[str, Any]], None]


@dataclass(frozen=True)
class Chunk:
    """One or more consecutive records of one file."""

    file: str
    records: Any  # a list of str, dict or Path, a `core.JsonRows` or a pyarrow.RecordBatch
    place: Callable[[int], str]  # a record's index -> "line 1,234"; may read the file again
    done_bytes: int  # of the split
    absent: frozenset[str] = frozenset()  # as in `Reading`
    damaged: bool = False  # Its record is a whole file, which may end anywhere.


@dataclass(frozen=True)
class BadRecord:
    file: str
    place: str
    text: str  # the whole record, with undecodable bytes written as \xNN
    problem: str  # the cause and the remedy

    @property
    def message(self) -> str:
        return f"{self.file} {self.place}: {self.problem}. The record is {excerpt(self.text)}"


class MisreadRecord(BadRecord):
    """A record that another setting would read, so that nobody is advised to skip it."""


class WrongSetting(ValueError):
    """The problem of a `MisreadRecord`."""


@dataclass
class Reading(Content):
    """One piece while it is read. Lines are numbered from 0 at the first that `blocks` gives."""

    batches: bool
    on_bad: Callable[[BadRecord], None]
    earlier_bytes: int  # of the split's other pieces
    on_file: OnFile
    # The file's table sets these: the columns that it gives to the rows, and its advice on one
    # that is missing.
    constants: Collection[str] = ()
    remedy_for: Callable[[str], str | None] = lambda column: None
    read_bytes: int = 0
    skipped_lines: int = 0
    # In JSON, the fields that the input names and that no record of the piece has had so far.
    absent: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        # `codec` and `errors` decode what `blocks` gives. That is the file's own bytes if lines can
        # be cut in its encoding. Any other encoding, such as UTF-16, has become UTF-8 by then.
        self.codec, self.errors = codec_name(self.input.encoding), self.input.encoding_errors
        if not is_bytewise(self.codec):
            self.codec = "utf-8"
            self.errors = "strict" if self.errors == "strict" else "surrogatepass"

    @property
    def block_bytes(self) -> int:
        if self.batches:
            return BATCH_BYTES
        # A list of records should fit in the processor's cache, but JSON's are made one at a time.
        return 4 * BLOCK_BYTES if self.input.format == "jsonl" else BLOCK_BYTES

    @cached_property
    def top(self) -> bytes:
        """The start of the file's content. It costs a request, so it serves to explain errors."""
        return self.checked_top().removeprefix(BOM_UTF8)

    def content(self) -> Iterator[bytes]:
        """A whole file's content in blocks that may end anywhere, for `decode` or `to_utf8`."""
        return self._content(0, self.blob.entry.size)

    def blocks(self, skip: int) -> Iterator[bytes]:
        """The piece's whole lines, less the file's first `skip`, for `decode` or `to_utf8`."""
        self.skipped_lines = skip
        start, end = line_range(self.blob, self.piece)
        content = self._content(start, end)
        return line_blocks(content, self.blob, start, skip=skip, block_bytes=self.block_bytes)

    def decode(self, data: bytes) -> str:
        return data.decode(self.codec, self.errors)

    def to_utf8(self, data: bytes) -> bytes:
        """Valid UTF-8, as Arrow needs it. Raises `UnicodeError`."""
        if data.isascii():
            return data
        text = self.decode(data)
        return data if (self.codec, self.errors) == ("utf-8", "strict") else text.encode()

    def chunk(self, records: Any, place: Callable[[int], str]) -> Chunk:
        done_bytes = self.earlier_bytes + min(self.read_bytes, self.piece.end - self.piece.start)
        return Chunk(self.blob.name, records, place, done_bytes, self.absent)

    def chunk_of_lines(self, records: Any, lines: Sequence[int]) -> Chunk:
        return self.chunk(records, lambda row: self.place(lines[row]))

    def place(self, line: int) -> str:
        if self.input.format in ("json", "file"):
            return f"record {line + 1:,}"
        if self.piece.start > _MOST_BYTES_TO_COUNT:
            return f"line {line + 1:,} counting from byte {self._first_byte:,}"
        return f"line {max(self._earlier_lines, self.skipped_lines) + line + 1:,}"

    def reject(self, line: int, record: bytes, problem: str | Exception) -> None:
        """Report a bad record. If this returns, the caller leaves the record out."""
        if self.piece.start:
            _ = self.top  # A binary file is refused by name, whichever of its pieces is read first.
        text = record.rstrip(b"\r\n").decode(self.codec, "backslashreplace")
        kind = MisreadRecord if isinstance(problem, WrongSetting) else BadRecord
        self.on_bad(kind(self.blob.name, self.place(line), text, self.explain(problem)))

    def explain(self, problem: str | Exception) -> str:
        if isinstance(problem, UnicodeDecodeError):
            return harmless(
                f"this is not valid {self.input.encoding}; set {self.setting}.encoding to the "
                f"file's own, such as cp1252, latin-1 or utf-16, or {self.setting}.encodingErrors "
                "to replace"
            )
        if isinstance(problem, UnicodeEncodeError):
            return harmless(
                f"Arrow cannot hold undecodable text; set {self.setting}.encoding to the file's "
                f"own, or {self.setting}.encodingErrors to replace or backslashreplace"
            )
        return str(problem)

    def check_is_text(self, top: bytes) -> None:
        super().check_is_text(top)
        # These would otherwise be skipped line by line as bad records, or be read as nonsense by
        # someone who is told to try another encoding.
        if not is_bytewise(self.input.encoding) or self.input.compression == "none":
            return
        if top.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) and self.errors != "surrogateescape":
            raise self.fault(
                f"is UTF-16 or UTF-32; set {self.setting}.encoding to utf-16 or utf-32"
            )
        if self.errors == "strict" and is_noise(top):
            try:
                getincrementaldecoder(self.codec)().decode(top)
            except UnicodeError:
                raise self.fault(f"is binary data, not text; {self.as_file}") from None

    def check_columns(self, present: Sequence[str]) -> None:
        """Refuse a file that lacks a column which the input names, unless that is allowed."""
        input, setting = self.input, self.setting
        for field, names in (("columns", input.columns or []), ("types", input.types)):
            for name in names:
                if name in present or name in self.constants or input.allow_missing_columns:
                    continue
                remedy = f"correct {setting}.{field}"
                has_header = input.format == "csv" and input.column_names is None
                alike = [each for each in present if each.strip().lower() == name.strip().lower()]
                if alike:  # Allowing it to be missing would drop that column's values.
                    remedy += f", which must spell it {excerpt(alike[0])}"
                elif has_header and set(present).isdisjoint(names):
                    # The header may be a record, and then missing columns would give only nulls.
                    remedy += (
                        f". If those are values, the file has no header: set {setting}.columnNames."
                        f" If they are its columns, set {setting}.allowMissingColumns"
                    )
                else:
                    remedy += f", or set {setting}.allowMissingColumns"
                raise self.fault(
                    f"has no column {excerpt(name)}, only {excerpt(list(present), 500)}; "
                    + (self.remedy_for(name) or remedy)
                )

    @cached_property
    def _first_byte(self) -> int:
        return line_range(self.blob, self.piece)[0]

    @cached_property
    def _earlier_lines(self) -> int:
        return lines_before(self.blob, self._first_byte) if self.piece.start else 0

    def _counted(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        for block in blocks:
            self.read_bytes += len(block)
            yield block

    def _content(self, start: int, end: int) -> Iterator[bytes]:
        stored = stream(self.blob, start, end, self.block_bytes)
        blocks = self.unpacked(self._counted(stored), self.block_bytes)
        return blocks if is_bytewise(self.input.encoding) else self._transcoded(blocks)

    def _transcoded(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        try:
            yield from transcode(blocks, self.input.encoding, self.input.encoding_errors)
        except UnicodeError as error:
            raise self.fault(
                f"is not {self.input.encoding} ({error}); set {self.setting}.encoding to the "
                "file's own, such as utf-8 or utf-16-le"
            ) from None


def readings(
    pieces: Sequence[tuple[Blob, Piece]],
    input: Input,
    name: str,
    *,
    sequential: bool,
    batches: bool,
    on_bad: Callable[[BadRecord], None],
    on_file: OnFile,
    on_damage: OnDamage | None,
) -> Iterator[Reading]:
    """A split's pieces in turn. `sequential` is as in `fetch_ahead`."""
    done_bytes = 0
    for blob, piece in fetch_ahead(pieces, sequential=sequential):
        current.on_open(blob.name)
        yield Reading(
            blob, piece, input, name, batches, on_bad, done_bytes, on_file, on_damage=on_damage
        )
        done_bytes += piece.end - piece.start


def failures(parse: Callable[[int, int], object], start: int, end: int) -> dict[int, ValueError]:
    """The records that fail alone, found by dividing each range on which `parse` fails."""
    if start == end:
        return {}
    try:
        parse(start, end)
    except ValueError as error:
        if end - start == 1:
            return {start: error.with_traceback(None)}
    else:
        return {}
    found: dict[int, ValueError] = {}
    step = math.ceil((end - start) / 8)
    for first in range(start, end, step):
        found |= failures(parse, first, min(first + step, end))
    return found
