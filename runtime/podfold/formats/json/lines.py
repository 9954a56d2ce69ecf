"""JSON Lines: one object a line. Blank lines are passed over.

A block is first decoded at once, which works if all its lines are good records. Only if that fails
is it taken line by line, to find the bad records and keep the rest.
"""

import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec

from podfold.formats import core
from podfold.formats.reading import Chunk, Reading, WrongSetting, failures
from podfold.formats.streams.lines import cut_lines, with_lf
from podfold.spec.column_types import ColumnType, parse_type

Row = dict[str, Any]
Decoders = dict[str, Callable[[bytes], Any]]

# A block that cannot be decoded at once is tried again in parts of this size.
_PART_BYTES = 48 * 1024
# The start of an array of objects or of an indented object, unless the next line is a record.
_OTHER_LAYOUT = re.compile(rb'\s*(?:(?P<array>\[)(?![^\n]*\]\s*\n\{)\s*\{|\{[ \r]*\n[ \t]+")')


def read(reading: Reading) -> Iterator[Chunk]:
    return parse(reading, map(with_lf, reading.blocks(reading.input.skip_rows)))


def parse(reading: Reading, blocks: Iterable[bytes]) -> Iterator[Chunk]:
    first, input = 0, reading.input
    if not input.allow_missing_columns:
        named = frozenset([*(input.columns or ()), *input.types])
        reading.absent = named.difference(reading.constants)
    decode = _by_columns if reading.batches else _by_rows
    for block in blocks:
        first += yield from _chunks(reading, block, first, decode)


def _chunks(
    reading: Reading, block: bytes, first: int, decode: Callable[[Reading, bytes], Any]
) -> Generator[Chunk, None, int]:
    """A block's chunk, unless it has no good record. Returns the number of its lines."""
    numbers: Sequence[int]
    try:
        records = decode(reading, reading.to_utf8(block))
        count = len(records)
        numbers = range(first, first + count)
    except (ValueError, RecursionError) as error:
        may_cut = isinstance(error, core.TooSparse) or not reading.batches
        if may_cut and len(parts := list(cut_lines(block, _PART_BYTES))) > 1:
            count = 0
            for part in parts:
                count += yield from _chunks(reading, part, first + count, decode)
            return count
        lines = block.split(b"\n")[:-1]
        good = _salvage(reading, lines, first)
        records, numbers, count = list(good.values()), list(good), len(lines)
        reading.absent = reading.absent.difference(*records)
        if columns := reading.input.columns:
            records = [{name: row.get(name) for name in columns} for row in records]
        if reading.batches or reading.input.types:
            records, numbers = _typed(reading, records, numbers, block, first)
    if numbers:
        yield reading.chunk_of_lines(records, numbers)
    return count


def _by_rows(reading: Reading, block: bytes) -> core.JsonRows:
    """Raises `ValueError` if any line is invalid, or needs the slow path, as for a bare NaN."""
    input, exact = reading.input, _decoders(reading.input.types)
    declared = {n: exact.get(n) for n in input.types if n in (input.columns or input.types)}
    rows = core.JsonRows(block, input.columns or None, declared)
    reading.absent = frozenset(name for name in reading.absent if not rows.has_field(name))
    if declared:
        from podfold.formats.arrow.column_types import arrow_types
        from podfold.formats.arrow.from_builder import built_array
        from podfold.formats.arrow.to_python import values_of

        types = arrow_types(input.types)
        for name, column in rows.typed.items():
            rows.set_column(name, values_of(built_array(column, types[name], name)))
    return rows


def _by_columns(reading: Reading, block: bytes) -> Any:
    """A batch. Raises `ValueError` as `_by_rows` does, and also for a repeated key."""
    from podfold.formats.arrow.column_types import arrow_types
    from podfold.formats.arrow.from_builder import built_batch, built_names

    named = list(dict.fromkeys(reading.input.columns or ()))
    table, types = _built(reading, block, named or None), arrow_types(reading.input.types)
    if named and (unread := list(reading.absent.difference(named))):  # in `types`, not `columns`
        _built(reading, block, unread)
    return built_batch(table, named or list(dict.fromkeys([*built_names(table), *types])), types)


def _built(reading: Reading, block: bytes, names: list[str] | None) -> core.ColumnBuilder:
    """The named columns. Those that a line has are no longer absent."""
    table = core.json_columns(block, names, _decoders(reading.input.types))
    if reading.absent:
        reading.absent = reading.absent.difference(*table.layouts())
    return table


def _salvage(reading: Reading, lines: Sequence[bytes], first: int) -> dict[int, Row]:
    """The good rows by line number. The others are reported."""
    good, exact = {}, _decoders(reading.input.types)
    remedy = f"write one whole object a line, or change {reading.setting}.format"
    as_json = f"set {reading.setting}.format to json"
    for number, line in enumerate(lines, first):
        if not line.strip():
            continue
        problem: str | Exception
        try:
            row = _loads(text := reading.decode(line))
            if isinstance(row, dict):
                _restore_digits(row, text, exact)
                good[number] = row
                continue
            if reading.input.format == "json":
                problem = "this is JSON, but not an object; correct it, or use `format: file`"
            elif isinstance(row, list) and all(isinstance(item, dict) for item in row):
                problem = WrongSetting(f"this is a JSON array, not an object; {as_json}")
            else:
                problem = f"this is JSON, but not an object; {remedy}"
        except UnicodeError as error:
            problem = error
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at")  # Some of Python's messages end in that word.
            problem = f"this is not JSON ({cause} at column {error.colno}); {remedy}"
            if cause == "Extra data" and error.doc.lstrip()[0] == error.doc[error.pos] == "{":
                problem = WrongSetting(
                    f"this is not JSON Lines, but values run together; {as_json}"
                )
        except (ValueError, RecursionError):
            problem = "this is nested too deeply, or has a number of over 4,300 digits; correct it"
        if reading.input.format == "jsonl" and (layout := _other_layout(reading)):
            raise reading.fault(f"is {layout}, not JSON Lines; {as_json}")
        reading.reject(number, line, problem)
    return good


def _loads(text: str) -> Any:
    """msgspec is quicker, but Python's own parser accepts the bare NaN that Python writes."""
    try:
        return msgspec.json.decode(text)
    except ValueError:
        return json.loads(text)


def _other_layout(reading: Reading) -> str | None:
    """Skipping the bad lines of such a file would keep a few of its records and drop the rest."""
    if not reading.input.skip_rows and (start := _OTHER_LAYOUT.match(reading.top)):
        return "a JSON array" if start["array"] else "indented JSON"
    return None


def _typed(
    reading: Reading, rows: list[Row], numbers: Sequence[int], block: bytes, first: int
) -> tuple[Any, Sequence[int]]:
    """Rows with the declared types applied, as a batch if one is wanted, and their lines."""
    from podfold.formats.arrow.column_types import Unfit, arrow_types
    from podfold.formats.arrow.from_python import batch_of, names_in
    from podfold.formats.arrow.to_python import rows_of

    types = arrow_types(reading.input.types)
    declared = [name for name in types if name in (reading.input.columns or types)]
    names = list(dict.fromkeys([*names_in(rows), *declared])) if reading.batches else declared

    def convert(rows: list[Row], names: list[str]) -> Any:
        batch = batch_of(rows, names, types)
        return batch if reading.batches else rows_of(batch)

    try:
        converted = convert(rows, names)
    except Unfit as unfit:
        bad = failures(lambda start, end: convert(rows[start:end], declared), 0, len(rows))
        if not bad:
            raise reading.fault(
                f"from {reading.place(first)} on cannot be one batch: {unfit}; declare the "
                f"column in {reading.setting}.types, or leave it out of {reading.setting}.columns"
            ) from None
        lines = block.split(b"\n")
        for row, error in bad.items():
            problem = f"{error}; correct it, or change {reading.setting}.types"
            reading.reject(numbers[row], lines[numbers[row] - first], problem)
        kept = [row for row in range(len(rows)) if row not in bad]
        return _typed(reading, [rows[n] for n in kept], [numbers[n] for n in kept], block, first)
    if reading.batches:
        return converted, numbers
    for fields, typed in zip(rows, converted, strict=False):
        fields.update(typed)
    return rows, numbers


# --- Numbers with a declared type, which must not be rounded to a float on the way


def _unrounded(text: str) -> float | str:
    """A float if it gives the same number back. Or else the text, which the type then parses."""
    number = float(text)
    with suppress(ArithmeticError):  # an exponent beyond any type
        if repr(number) == text or Decimal(repr(number)) == Decimal(text):
            return number
    return text


_decode_unrounded = msgspec.json.Decoder(float_hook=_unrounded).decode


def _decode_scalar(text: bytes) -> Any:
    """An array or an object can only become a string here, in which numbers must stay numbers."""
    return msgspec.json.decode(text) if text[0] in b"[{" else _decode_unrounded(text)


def _decoders(types: Mapping[str, str]) -> Decoders:
    """For each column that needs its own, what decodes one of its values."""
    kinds = {name: parse_type(text) for name, text in types.items()}
    return {
        name: _decode_unrounded if kind.members else _decode_scalar
        for name, kind in kinds.items()
        if _has_decimal(kind) or not (kind.members or kind.name.startswith("float"))
    }


def _restore_digits(row: dict[str, Any], line: str, exact: Decoders) -> None:
    """For a row that was decoded as a whole, from a line that only Python's parser may accept."""
    names = [n for n in exact if type(row.get(n)) is float or exact[n] is _decode_unrounded]
    if names:
        again = json.loads(line, parse_float=_unrounded)
        row.update({name: again[name] for name in names if name in row})


def _has_decimal(kind: ColumnType) -> bool:
    return kind.name == "decimal" or any(_has_decimal(member) for _, member in kind.members)
