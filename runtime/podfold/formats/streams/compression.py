"""Compressed streams, in and out. The libraries do the work; this gives them one shape.

Their file objects are not used, because some of them take a cut-short or damaged archive for a
shorter one.
"""

import bz2
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from isal import isal_zlib

from podfold.errors import DamagedFile
from podfold.formats.streams.hadoop_framing import (
    HadoopDecompressor,
    HadoopLz4Compressor,
    expand_lz4,
    expand_snappy,
)

_GZIP_WBITS = 31
_USUAL_GZIP_FLAGS = (b"\x00", b"\x08")  # no optional field in the header, or only a file name
_LONGEST_ZSTD_WINDOW = 1 << 31  # that of `zstd --long=31`


class Undecodable(DamagedFile):
    """A file is damaged, or is not compressed as it is said to be."""


@dataclass(frozen=True)
class Codec:
    name: str
    suffix: str
    decompressor: Callable[[bytes], Any]  # for an archive that starts with these bytes
    # How much to decompress at a time, so that even the best ratio yields about 32 MiB.
    feed_bytes: int
    padded: bool = False  # Its own tool allows zeros after an archive.


def _gzip_decompressor(start: bytes) -> Any:
    """ISA-L is much faster than zlib, but refuses some rarer headers if they come in parts."""
    return (isal_zlib if start[3:4] in _USUAL_GZIP_FLAGS else zlib).decompressobj(_GZIP_WBITS)


def _zstd_decompressor(start: bytes) -> Any:
    import zstandard

    return zstandard.ZstdDecompressor(max_window_size=_LONGEST_ZSTD_WINDOW).decompressobj()


def _lz4_decompressor(start: bytes) -> Any:
    import lz4.frame

    # A frame starts with the byte 4, or a skippable one with 80 to 95. In Hadoop's framing that
    # would be the start of a block of 64 to 80 MiB, or of over 1 GiB.
    if start[0] == 4 or start[0] >> 4 == 5:
        return lz4.frame.LZ4FrameDecompressor()
    return HadoopDecompressor(expand_lz4)


CODECS = {
    codec.name: codec
    for codec in [
        Codec("gzip", ".gz", _gzip_decompressor, 32 * 1024, padded=True),
        Codec("deflate", ".deflate", lambda _: isal_zlib.decompressobj(), 32 * 1024),
        Codec("bzip2", ".bz2", lambda _: bz2.BZ2Decompressor(), 64),
        Codec("zstd", ".zst", _zstd_decompressor, 1024),
        Codec("lz4", ".lz4", _lz4_decompressor, 32 * 1024),
        Codec("xz", ".xz", lambda _: lzma.LZMADecompressor(lzma.FORMAT_XZ), 4096, padded=True),
        Codec("snappy", ".snappy", lambda _: HadoopDecompressor(expand_snappy), 32 * 1024),
    ]
}
_BY_SUFFIX = {codec.suffix: codec for codec in CODECS.values()}


def codec_of(url: str, compression: str | None = None) -> Codec | None:
    """The codec that an input's `compression` names, or else the one that the suffix does."""
    if compression is not None:
        return CODECS.get(compression)
    return _BY_SUFFIX.get(url[url.rfind(".") :].lower())


def decompress(
    blocks: Iterable[bytes], codec: Codec, file: str, size: int, *, may_be_cut: bool = False
) -> Iterator[bytes]:
    """The content of one archive or of several joined, in blocks of `size` bytes."""
    held: list[bytes] = []
    room = size
    for data in _expand(blocks, codec, file, may_be_cut):
        start = 0
        while len(data) - start >= room:
            block = b"".join([*held, memoryview(data)[start : start + room]])
            held, start, room = [], start + room, size
            yield block
        if rest := data[start:]:
            held.append(rest)
            room -= len(rest)
    if held:
        yield b"".join(held)


def _expand(blocks: Iterable[bytes], codec: Codec, file: str, may_be_cut: bool) -> Iterator[bytes]:
    """A checksum comes at an archive's end, so nothing of one that fails is known to be sound."""
    archive: Any = None
    fed_bytes = archive_start = 0
    for block in blocks:
        for start in range(0, len(block), codec.feed_bytes):
            data = block[start : start + codec.feed_bytes]
            fed_bytes += len(data)
            while data:
                if archive and archive.eof and codec.padded and not (data := data.lstrip(b"\0")):
                    break
                if not archive or archive.eof:
                    archive, archive_start = codec.decompressor(data), fed_bytes - len(data)
                try:
                    content = archive.decompress(data)
                except MemoryError:
                    raise
                except Exception as error:  # each library has its own class
                    raise Undecodable(
                        f"{file} is damaged, or is not {codec.name} data ({error}); replace it",
                        archive_start,
                    ) from None
                yield content
                data = archive.unused_data if archive.eof else b""
    if archive and not (archive.eof or may_be_cut):
        message = f"{file} is cut short: its {codec.name} data has no end; replace the file"
        raise DamagedFile(message, fed_bytes)


class Compressor:
    """Writes one archive to a sink. The same content always gives the same bytes."""

    def __init__(self, sink: BinaryIO, compression: str | None) -> None:
        self._sink = sink
        self._archive: Any = None
        match compression:
            case "gzip":
                self._archive = zlib.compressobj(wbits=_GZIP_WBITS)
            case "deflate":
                self._archive = zlib.compressobj()
            case "bzip2":
                self._archive = bz2.BZ2Compressor()
            case "zstd":
                import zstandard

                self._archive = zstandard.ZstdCompressor(write_checksum=True).compressobj()
            case "lz4":
                self._archive = HadoopLz4Compressor()

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._sink.write(self._archive.compress(data) if self._archive else data)

    def finish(self) -> None:
        if self._archive:
            self._sink.write(self._archive.flush())
