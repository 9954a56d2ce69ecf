"""CSV. Fields are strings unless the input declares their types.

`quoting` cuts the bytes into blocks of whole records, and `parser` parses each block. Only a block
that fails is taken apart, to find its bad records and parse the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from podfold.formats.csv.dialect import CsvDialect
from podfold.formats.csv.header import CsvHeader, check_column_names, parse_header
from podfold.formats.csv.parser import CsvParser
from podfold.formats.csv.quoting import Quoting
from podfold.formats.reading import Chunk, Reading, WrongSetting, failures
from podfold.formats.streams.lines import (
    MAX_RECORD_BYTES,
    TOO_LONG,
    count_lines,
    drop_lines,
    top_blocks,
)
from podfold.protocol.pieces import Piece


@dataclass
class _Block:
    """Whole records."""

    data: bytes
    quoting: Quoting
    line: int  # of the first

    @cached_property
    def bounds(self) -> list[int]:
        """Where each record begins, blank ones too, and where the last one ends."""
        bounds = [0, *self.quoting.record_ends().tolist()]
        return bounds if bounds[-1] == len(self.data) else [*bounds, len(self.data)]

    def records(self) -> Iterator[tuple[int, bytes]]:
        """Each record with its line."""
        line = self.line
        for start, end in pairwise(self.bounds):
            record = self.data[start:end]
            yield line, record
            line += count_lines(record)

    @cached_property
    def row_lines(self) -> list[int]:
        return [line for line, record in self.records() if record.strip(b"\r\n")]


def read(reading: Reading) -> Iterator[Chunk]:
    skip, file = reading.input.skip_rows, reading.piece.file
    top = replace(reading, piece=Piece(file, 0, file.size), skipped_lines=skip)
    if reading.piece == top.piece:
        blocks = _blocks(reading, reading.blocks(skip))
        header, below = _take_header(reading, blocks)
        blocks = chain([below], blocks)
    elif (names := reading.input.column_names) and reading.piece.start:
        header, blocks = CsvHeader(names, len(names)), _blocks(reading, reading.blocks(skip))
    else:
        top.checked_top()
        lines = drop_lines(top_blocks(reading.blob, file.size), skip)
        header, below = _take_header(top, _blocks(top, lines))
        blocks = _blocks(reading, reading.blocks(skip + below.line))
    if header is None:
        return
    reading.on_file(file, dict.fromkeys(header.names, pa.string()))
    parser = CsvParser(reading, header)
    for block in blocks:
        if not block.data or (block.data.isspace() and reading.input.delimiter not in " \t"):
            continue
        reading.check_columns(header.names)
        try:
            records = None if block.quoting.closes_early else parser.parse(block.data)
        except ValueError:
            records = None
        if records is None:
            yield from _salvage(reading, parser, block)
        elif len(records):
            yield reading.chunk(records, partial(_place, reading, block))


def _place(reading: Reading, block: _Block, row: int) -> str:
    return reading.place(block.row_lines[row])


def _take_header(reading: Reading, blocks: Iterator[_Block]) -> tuple[CsvHeader | None, _Block]:
    """The first record that is not blank, and the rest of its block.

    With `columnNames`, no record is taken.
    """
    dialect = CsvDialect.of(reading.input)
    if names := reading.input.column_names:
        first = next(blocks, _Block(b"", Quoting(b"", dialect), 0))
        check_column_names(reading, names, first.data)
        return CsvHeader(names, len(names)), first
    header, line, rest = None, 0, b""
    for block in blocks:
        end = 0
        for line, record in block.records():
            end += len(record)
            if record.strip(f"\r\n\t {dialect.quote}{dialect.delimiter}".encode()):
                line, rest = line + count_lines(record), block.data[end:]
                header = parse_header(reading, record, rest)
                break
        if header:
            break
    return header, _Block(rest, Quoting(rest, dialect), line)


def _blocks(reading: Reading, lines: Iterator[bytes]) -> Iterator[_Block]:
    """Blocks of whole lines as blocks of whole records."""
    dialect = CsvDialect.of(reading.input)
    held = bytearray()  # a record whose quotes are still open, or whose line end is escaped
    line = 0
    # Most tab-separated files have no quoting, so two stray quotes would join the rows between.
    may_be_unquoted = dialect.delimiter == "\t" and reading.input.quote_char is None

    def fault(problem: str) -> Exception:
        remedy = _quote_remedy(reading)
        return reading.fault(f"{reading.place(line)}: a quoted field {problem}; {remedy}")

    for data in lines:
        quoting = Quoting(data, dialect, starts_quoted=bool(held and dialect.quote))
        if may_be_unquoted and (number := quoting.first_quoted_line()) is not None:
            raise reading.fault(
                f"{reading.place(line + number)}: a field starts with a quote that its line does "
                f'not close; set {reading.setting}.quoteChar to "" if quotes are ordinary '
                "characters, or to '\"' if a quoted field may span lines"
            )
        goes_on = quoting.ends_quoted or quoting.ends_escaped
        if held or goes_on:
            ends = quoting.record_ends()
            if held and len(held) + (ends[0] if len(ends) else len(data)) > MAX_RECORD_BYTES + 2:
                if not dialect.quote:
                    raise reading.fault(f"{reading.place(line)}: the record {TOO_LONG}; shorten it")
                raise fault(f"is never closed, or its record {TOO_LONG}")
            cut = int(ends.max(initial=0)) if goes_on else len(data)
            if not cut:
                held += data
                continue
            data, held = b"".join([held, data[:cut]]), bytearray(data[cut:])
            quoting = Quoting(data, dialect)
        yield _Block(data, quoting, line)
        line += count_lines(data)
    if held and dialect.quote:
        raise fault("is never closed")
    if held:
        yield _Block(bytes(held), Quoting(bytes(held), dialect), line)


def _quote_remedy(reading: Reading) -> str:
    quote, setting = reading.input.quote, reading.setting
    return (
        f"put quotes around the whole field, and write a quote inside it as {2 * quote}. If the "
        f"file writes \\{quote} for that, set {setting}.escapeChar to '\\'; if its quotes are "
        f'ordinary characters, set {setting}.quoteChar to ""'
    )


def _salvage(reading: Reading, parser: CsvParser, block: _Block) -> Iterator[Chunk]:
    """Report a block's bad records in order, and parse the others."""
    input = reading.input
    widths = np.diff(np.searchsorted(block.quoting.delimiters(), block.bounds)) + 1
    early_closes = np.diff(np.searchsorted(block.quoting.early_closes, block.bounds))
    bad: dict[int, tuple[bytes, str | Exception]] = {}
    good: dict[int, bytes] = {}
    for (line, record), width, early_close in zip(
        block.records(), widths, early_closes, strict=True
    ):
        if early_close:
            problem = "a field goes on after its closing quote"
            if not input.escape_char and f"\\{input.quote}".encode() in record:
                remedy = f"set {reading.setting}.escapeChar to '\\', as for Spark's files"
                bad[line] = record, WrongSetting(f"{problem}; {remedy}")
            elif count_lines(record) > 1:
                # Its first quote may be a stray one. Skipping it would drop all the rows between.
                raise reading.fault(
                    f"{reading.place(line)}: in a record of several lines, {problem}; "
                    + _quote_remedy(reading)
                )
            else:
                bad[line] = record, f"{problem}; {_quote_remedy(reading)}"
        elif width == parser.width and record.strip(b"\r\n"):
            good[line] = record
        elif not record.isspace():
            problem = (
                f"expected {parser.width} fields, found {width}; quote any field that holds the "
                f"delimiter, or check {reading.setting}.delimiter and {reading.setting}."
                + ("columnNames" if input.column_names else "skipRows")
            )
            bad[line] = record, problem

    lines, texts = list(good), list(good.values())
    unparsed = failures(lambda start, end: parser.parse(b"".join(texts[start:end])), 0, len(texts))
    bad |= {lines[row]: (good.pop(lines[row]), error) for row, error in unparsed.items()}
    for line in sorted(bad):
        reading.reject(line, *bad[line])
    if good:
        yield reading.chunk_of_lines(parser.parse(b"".join(good.values())), list(good))
