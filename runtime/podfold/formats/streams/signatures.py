"""Knowing compressed data and binary formats by their first bytes.

Text may start with the same letters as a format does, as `ORCHID` and `GIF89a is old` do. So a
signature counts only in data that also has a control character which text does not use.
"""

import re
import zlib

from podfold.formats.streams.compression import CODECS

# Hive separates fields with the bytes 1 to 3, and others do with 28 to 31. Logs have escapes.
_CONTROLS = rb"[\0\x04-\x08\x0e-\x19]"
_SAMPLE_BYTES = 4096

_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b\x08",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ\0",
}
_FORMATS = {
    "a Parquet file": rb"PAR1\x15",
    "a zip archive or a workbook": rb"PK(\x03\x04|\x05\x06|\x07\x08)",
    "a tar archive": rb".{257}ustar(\x0000|  \0)",
    "a 7z archive": rb"7z\xbc\xaf\x27\x1c",
    "a RAR archive": rb"Rar!\x1a\x07",
    "LZO data": rb"\x89LZO\0",
    "LZMA data": rb"\x5d\0\0..(\xff{8}|.{5}\0\0\0)\0",
    "data from Unix's compress": rb"\x1f\x9d",
    "LZ4 data in the legacy framing": rb"\x02\x21\x4c\x18",
    "Snappy data in a framing other than Hadoop's": rb"\xff\x06\0\0sNaPpY|\x82SNAPPY\0",
    "an Avro file": rb"Obj\x01.*avro\.schema",
    "an ORC file": rb"ORC(?![ -~]{3}).{0,32}" + _CONTROLS,
    "a Hadoop SequenceFile": rb"SEQ[\x04-\x06]",
    "a Hive RCFile": rb"RCF\x01[\0\x01]",
    "an Arrow file": rb"ARROW1\0\0|\xff{4}...\0\x10\0\0\0",
    "an SQLite database": rb"SQLite format 3\0",
    "an HDF5 file": rb"\x89HDF\r\n",
    "a NumPy array": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x04\x05]\x95",
    "an old Excel or Word file": rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "a PDF document": rb"%PDF-\d\.\d\s*[\r\n]",
    "a PNG image": rb"\x89PNG\r\n",
    "a JPEG image": rb"\xff\xd8\xff",
    "a GIF image": rb"GIF8[79]a.{0,6}" + _CONTROLS,
    "a TIFF image": rb"II\*\0|MM\0\*",
    "a WebP, WAV or AVI file": rb"RIFF.{4}(WEBP|WAVE|AVI )",
    "an MP4 or HEIF file": rb"\0\0\0.ftyp",
    "a compiled program": rb"\x7fELF",
}
# These have no signature. But `example.com.br` may well be text, so a suffix is not enough either.
_SUFFIXES = {".br": "Brotli data", ".lzo_deflate": "LZO data"}


def compression_in(top: bytes) -> str | None:
    """The value of `compression` that reads a file which starts so."""
    if name := _match(_COMPRESSIONS, top):
        return name
    if top.startswith(b"\0"):  # Hadoop's framing has no signature, so it is tried.
        return next((name for name in ("snappy", "lz4") if _expands(name, top)), None)
    return "deflate" if _is_zlib(top[:_SAMPLE_BYTES]) else None


def format_in(top: bytes, url: str) -> str | None:
    """What a binary file that starts so is called, such as "a tar archive"."""
    by_suffix = _SUFFIXES.get(url[url.rfind(".") :].lower())
    return _match(_FORMATS, top) or (by_suffix if by_suffix and not is_plain_text(top) else None)


def is_plain_text(top: bytes) -> bool:
    sample = top[:_SAMPLE_BYTES]
    return not re.search(_CONTROLS, sample) and "\ufffd" not in sample.decode(errors="replace")[:-1]


def is_noise(top: bytes) -> bool:
    """Whether the bytes have as many different control characters as compressed data has."""
    sample = top[:_SAMPLE_BYTES]
    controls = re.findall(_CONTROLS, sample)
    return len(set(controls)) >= 8 and len(controls) > len(sample) / 25


def _match(signatures: dict[str, bytes], top: bytes) -> str | None:
    for name, signature in signatures.items():
        if re.match(signature, top, re.DOTALL) and re.search(_CONTROLS, top):
            return name
    return None


def _expands(compression: str, top: bytes) -> bool:
    try:
        return bool(CODECS[compression].decompressor(top).decompress(top))
    except Exception:  # each library has its own class
        return False


def _is_zlib(sample: bytes) -> bool:
    """Its signature is only two bytes, such as `x^`, so the data is tried too."""
    if not re.match(rb"x[\x01\x5e\x9c\xda]", sample):
        return False
    archive = zlib.decompressobj()
    try:
        archive.decompress(sample)
    except zlib.error:
        return False
    return archive.eof or (len(sample) == _SAMPLE_BYTES and not is_plain_text(sample))
