"""What an input's file holds: its bytes decompressed, and refused if they are not text.

A refusal never advises `compression: none` on its own. That turns the check off for the whole
input, so a compressed file beside this one would be read as text.
"""

import codecs
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain

from podfold.engine.core import note_progress
from podfold.errors import DamagedFile, JobError
from podfold.formats.streams.compression import Codec, Undecodable, codec_of, decompress
from podfold.formats.streams.lines import (
    BLOCK_BYTES,
    FIRST_PEEK_BYTES,
    line_blocks,
    line_range,
    peek,
    stream,
    with_lf,
)
from podfold.formats.streams.signatures import compression_in, format_in, is_plain_text
from podfold.privacy import PrivateText
from podfold.protocol.pieces import Piece
from podfold.spec import Input
from podfold.store import Blob

# In these encodings, a byte below 128 is always that ASCII character.
_BYTEWISE = ("utf-8", "ascii", "iso8859-", "cp125", "cp437", "cp85", "koi8-", "mac-roman")
_MARK = "podfold.mark"
_READABLE = {
    "a Parquet file": "parquet",
    "an ORC file": "orc",
    "an Avro file": "avro",
    "a Hadoop SequenceFile": "sequencefile",
}

OnDamage = Callable[[str, str], None]  # It is told a file's name, and its problem.


@dataclass
class Content:
    """One piece of a file of the input `name`."""

    blob: Blob
    piece: Piece
    input: Input
    name: str
    on_damage: OnDamage | None = field(default=None, kw_only=True)  # Without it, damage is raised.

    @property
    def setting(self) -> str:
        return f"inputs.{self.name}"

    @property
    def compression(self) -> Codec | None:
        return codec_of(self.blob.entry.url, self.input.compression)

    @contextmanager
    def until_damage(self) -> Iterator[None]:
        """Damage ends the block, and is reported, if the job allows any."""
        try:
            yield
        except DamagedFile as error:
            if self.on_damage is None:
                raise
            self.on_damage(self.blob.name, str(error))

    @cached_property
    def damage(self) -> DamagedFile | None:
        """If any is allowed, it is looked for first, or wrong records could come before it."""
        if self.on_damage and (codec := self.compression):
            stored = stream(self.blob, 0, self.blob.entry.size, BLOCK_BYTES)
            try:
                for _ in self._expanded(stored, codec, BLOCK_BYTES):
                    note_progress(1)
            except DamagedFile as error:
                return error
        return None

    def lines(self) -> Iterator[bytes]:
        """The piece's lines, undecoded, in blocks. Each line ends in LF."""
        start, end = line_range(self.blob, self.piece)
        content = self.unpacked(stream(self.blob, start, end, BLOCK_BYTES))
        with self.until_damage():
            yield from map(with_lf, line_blocks(content, self.blob, start))

    def lines_with_offsets(self) -> Iterator[tuple[bytes, int]]:
        """Blocks of lines exactly as the file has them, each with the offset of its start."""
        offset, end = line_range(self.blob, self.piece)
        content = self.unpacked(stream(self.blob, offset, end, BLOCK_BYTES))
        with self.until_damage():
            for block in line_blocks(content, self.blob, offset, keep_bom=True):
                yield block, offset
                offset += len(block)

    def unpacked(self, stored: Iterator[bytes], block_bytes: int = BLOCK_BYTES) -> Iterator[bytes]:
        """The content of the piece's stored bytes. A file's first piece checks that it is text."""
        blocks = self._decompressed(stored, block_bytes)
        first = next(blocks, b"")
        if self.piece.start == 0:
            if len(first) < FIRST_PEEK_BYTES and self.piece.end < self.piece.file.size:
                self.checked_top()
            else:
                self.check_is_text(first)
        yield first
        yield from blocks

    def first_bytes(self) -> bytes:
        return next(peek(self.blob, 0, self.blob.entry.size), b"")

    def checked_top(self) -> bytes:
        """Read and check the start of the file's content, wherever the piece lies."""
        stored = peek(self.blob, 0, self.blob.entry.size)
        top = next(self._decompressed(stored, FIRST_PEEK_BYTES), b"")
        self.check_is_text(top)
        return top

    def check_is_text(self, top: bytes) -> None:
        if self.input.compression == "none":
            return
        if not self.compression:
            self._refuse_known(top)
        elif inner := self.name_of(top):
            raise self.fault(f"holds {inner} in its {self.compression.name} data; {self.as_file}")

    def fault(self, problem: str, kind: type[JobError] = JobError) -> JobError:
        """The error for a fault of the whole file."""
        public = f"cannot be read with the settings of {self.setting}"
        return kind(PrivateText(problem, public).after(f"{self.blob.name} "))

    @property
    def as_file(self) -> str:
        return f"convert it, or let a Python job read it with `format: file` in {self.setting}"

    def name_of(self, top: bytes) -> str | None:
        compression = compression_in(top)
        return f"{compression} data" if compression else format_in(top, self.blob.name)

    def _refuse_known(self, top: bytes) -> None:
        if compression := compression_in(top):
            raise self.fault(
                f"is {compression} data; set {self.setting}.compression to {compression}, or keep "
                "such files in an input of their own if the others differ"
            )
        kind = format_in(top, self.blob.name)
        if kind in _READABLE:
            remedy = f"let a Python job read it with `format: {_READABLE[kind]}` in {self.setting}"
            if _READABLE[kind] == "sequencefile":
                remedy += ", or give a Streaming job the input format SequenceFileAsTextInputFormat"
            raise self.fault(f"is {kind}; {remedy}")
        if kind:
            raise self.fault(f"is {kind}, not text; {self.as_file}")

    def _decompressed(self, stored: Iterator[bytes], block_bytes: int) -> Iterator[bytes]:
        if not (codec := self.compression):
            yield from stored
        elif damage := self.damage:
            sound = stream(self.blob, 0, damage.sound_bytes, block_bytes)
            yield from decompress(sound, codec, self.blob.name, block_bytes, may_be_cut=True)
            raise damage
        else:
            yield from self._expanded(stored, codec, block_bytes)

    def _expanded(self, stored: Iterator[bytes], codec: Codec, block_bytes: int) -> Iterator[bytes]:
        top = next(stored, b"")
        try:
            yield from decompress(chain([top], stored), codec, self.blob.name, block_bytes)
        except Undecodable:
            if compression_in(top) == codec.name:
                raise
            self._refuse_known(top)
            if not is_plain_text(top):
                raise
            raise self.fault(
                f"is plain text, not {codec.name} data; "
                + (
                    f"read it through an input without {self.setting}.compression"
                    if self.input.compression
                    else f"drop {codec.suffix} from its name, or, if no file of the input is "
                    f"compressed, set {self.setting}.compression to none"
                )
            ) from None


@cache
def codec_name(encoding: str) -> str:
    """Python's own name for an encoding. The BOM is dropped before any codec sees it."""
    return codecs.lookup(encoding).name.removesuffix("-sig")


def is_bytewise(encoding: str) -> bool:
    """Whether text in this encoding can be cut into lines before it is decoded."""
    return codec_name(encoding).startswith(_BYTEWISE)


def transcode(blocks: Iterable[bytes], encoding: str, errors: str) -> Iterator[bytes]:
    """A stream as UTF-8. What does not decode comes out as invalid UTF-8, in its own line."""
    for text in codecs.iterdecode(blocks, encoding, _MARK if errors == "strict" else errors):
        yield text.encode("utf-8", "surrogatepass")


def _mark(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "\udcff", error.end


codecs.register_error(_MARK, _mark)
