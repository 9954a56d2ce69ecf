"""An output's part files, as records or as one text. Rows get their partition's columns."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from podfold.errors import JobError
from podfold.formats import BadRecord, Chunk, text_of
from podfold.formats.streams.compression import codec_of, decompress
from podfold.formats.streams.lines import BLOCK_BYTES
from podfold.protocol.pieces import Piece
from podfold.spec import Input
from podfold.store import Blob
from podfold.tables.layout import OutputLayout, folder_of, format_of, split_folder
from podfold.tables.source import source_of_file

Columns = dict[str, str | None]  # those that a part's folders name


def columns_of(layout: OutputLayout, part: Blob) -> Columns:
    folder = "" if part.entry.columns else folder_of(layout.path_of(part.url))
    return dict(split_folder(folder)[1] or ())


def format_of_part(part: Blob) -> str | None:
    return "parquet" if part.entry.columns else format_of(part.url)


def records_of(part: Blob, columns: Columns) -> Iterator[Any]:
    for chunk in chunks_of(part, batches=False):
        yield from (row | columns for row in chunk.records) if columns else chunk.records


def chunks_of(part: Blob, *, batches: bool) -> Iterator[Chunk]:
    def refuse(record: BadRecord) -> None:
        raise JobError(record.message)

    format: Any = format_of_part(part) or "text"
    errors = "surrogateescape" if format == "text" else "strict"
    input = Input(part.url, format, encoding_errors=errors)
    pieces = [(part, Piece(part.entry, 0, part.entry.size))] if part.entry.size else []
    return source_of_file(part.entry, input).read(pieces, batches=batches, on_bad=refuse)


def text_of_parts(layout: OutputLayout, parts: list[Blob]) -> Iterator[bytes]:
    """Decompressed. CSV keeps only its first header, and Parquet becomes JSON Lines.

    Text is not parsed and written again, which could change how a value is spelt.
    """
    for number, part in enumerate(parts):
        columns = columns_of(layout, part)
        match format_of_part(part):
            case "parquet":
                yield from (text_of(row) + b"\n" for row in records_of(part, columns))
            case "csv":
                records = _csv_records(_lines(part))
                if (header := next(records, None)) and number == 0:
                    yield header + _csv_ending(columns)
                ending = _csv_ending(columns.values())
                yield from (record + ending for record in records)
            case "jsonl" if columns:
                fields = text_of(columns)[1:] + b"\n"
                starts = (line.rstrip()[:-1] for line in _lines(part) if line.strip())
                yield from (start + (b"" if start == b"{" else b",") + fields for start in starts)
            case _:
                yield from _text(part)


def blocks_of(part: Blob) -> Iterator[bytes]:
    if part.entry.size:
        with part.open() as stream:
            yield from iter(lambda: stream.read(BLOCK_BYTES), b"")


def _text(part: Blob) -> Iterator[bytes]:
    codec = codec_of(part.url)
    return decompress(blocks_of(part), codec, part.name, BLOCK_BYTES) if codec else blocks_of(part)


def _lines(part: Blob) -> Iterator[bytes]:
    rest = b""
    for block in _text(part):
        *lines, rest = (rest + block).split(b"\n")
        yield from lines
    if rest:
        yield rest


def _csv_records(lines: Iterable[bytes]) -> Iterator[bytes]:
    """A record ends at the first line end that is outside quotes."""
    held, quotes = [], 0
    for line in lines:
        held.append(line)
        quotes += line.count(b'"')
        if quotes % 2 == 0:
            yield b"\n".join(held)
            held = []
    if held:
        yield b"\n".join(held)


def _csv_ending(fields: Iterable[str | None]) -> bytes:
    def quoted(field: str) -> str:
        return '"' + field.replace('"', '""') + '"' if re.search('[",\r\n]', field) else field

    return text_of("".join(f",{quoted(field or '')}" for field in fields) + "\n")
