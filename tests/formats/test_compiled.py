"""The formats' compiled loops, each against plain Python on seeded random input."""

import contextlib
import enum
import gzip
import json
import random
import struct
import zlib
from collections import namedtuple
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from podfold.errors import JobError
from podfold.formats import core
from podfold.formats.arrow.column_types import Unfit, arrow_types
from podfold.formats.arrow.from_builder import built_batch, built_names
from podfold.formats.arrow.from_python import batch_of, names_in
from podfold.formats.arrow.to_json import json_lines
from podfold.formats.arrow.to_python import python_values
from podfold.formats.arrow.to_text import render, render_values
from podfold.formats.csv.dialect import CsvDialect
from podfold.formats.csv.quoting import Quoting
from podfold.formats.fields import captured
from podfold.formats.json import lines as jsonl
from podfold.formats.json.write import JsonWriter
from podfold.formats.streams.compression import CODECS, decompress

Point = namedtuple("Point", "x y")
Colour = enum.Enum("Colour", {"RED": "red", "ONE": 1})
FIRST, LAST = datetime.min, datetime.max
NAMES = ["a", "b", "c", "é", 'q"\n']
DECLARED = [
    *["int64", "int8", "float64", "string", "binary", "bool", "date", "decimal(38, 2)"],
    *["timestamp", "timestamp[ms, UTC]", "list<int64>", "list<string>", "map<string, string>"],
    "struct<b: string, a: float64, c: string>",
]


def moment(rng):
    return FIRST + timedelta(microseconds=rng.randrange((LAST - FIRST) // datetime.resolution))


JSON_SCALARS = [
    lambda rng: rng.random() < 0.5,
    lambda rng: rng.randrange(-200, 200),
    lambda rng: rng.choice([-1, 1]) * (rng.choice([2**63, 10**18, 2**53]) + rng.randrange(-3, 2)),
    lambda rng: round(rng.uniform(-1, 1) * 10 ** rng.randrange(9), rng.randrange(12)),
    lambda rng: rng.choice([-0.0, 1.0, 1e-7, 1e22, 5e-324, rng.random()]),
    lambda rng: "".join(rng.choices("abc é€😀", k=rng.randrange(20))),
    lambda rng: "".join(rng.choices('abcdefgh"\\/\n\0\x7f', k=rng.randrange(20))),
    lambda rng: rng.choice(["2025-01-02", "2025-01-02T03:04:05Z", "7"]),
]
SCALARS = [
    *JSON_SCALARS,
    lambda rng: rng.choice(["text", "text", "\udc80"]),
    lambda rng: rng.randbytes(rng.randrange(4)),
    lambda rng: moment(rng).date(),
    moment,
    lambda rng: moment(rng).replace(tzinfo=rng.choice([UTC] * 5 + [ZoneInfo("UTC")])),
    lambda rng: datetime(2025, 1, 2, tzinfo=rng.choice([UTC, timezone(timedelta(hours=1)), None])),
    lambda rng: rng.choice([time(1, 2), timedelta(3), Decimal("1.50")]),
    lambda rng: rng.choice(
        [Colour.RED, Colour.ONE, Point(1, "y"), {2, 1}, {1: "x"}, {"\udc80": 1}]
    ),
]


def source_of_values(rng, scalars, depth=0):
    """A function whose values mostly have one type, as a real column's do."""
    kind = rng.choice(["scalar"] * (2 + 3 * depth) + ["dict", "list", "tuple"])
    if kind == "scalar":
        make = rng.choice(scalars)
    elif kind == "dict":
        make = source_of_rows(rng, scalars, depth + 1)
    else:
        item, container = source_of_values(rng, scalars, depth + 1), {"list": list, "tuple": tuple}

        def make(rng):
            return container[kind](item(rng) for _ in range(rng.randrange(4)))

    nulls, strays = rng.choice([0, 0.3, 0.9]), rng.choice([0, 0, 0, 0.1])

    def value(rng):
        if rng.random() < nulls:
            return None
        return (rng.choice(scalars) if rng.random() < strays else make)(rng)

    return value


def source_of_rows(rng, scalars, depth=0):
    names = rng.sample(NAMES, rng.randrange(depth == 0, 4))
    fields = {name: source_of_values(rng, scalars, depth) for name in names}
    missing, shuffled = rng.choice([0, 0.3]), rng.choice([0, 0.3])

    def row(rng):
        order = rng.sample(names, len(names)) if rng.random() < shuffled else names
        return {name: fields[name](rng) for name in order if rng.random() >= missing}

    return row


def random_rows(rng, scalars):
    row = source_of_rows(rng, scalars)
    return [row(rng) for _ in range(rng.randrange(1, 20))]


def random_types(rng):
    return {name: rng.choice(DECLARED) for name in rng.sample(NAMES, rng.choice([0, 0, 1, 2]))}


def built(rows):
    builder = core.ColumnBuilder()
    assert not builder.add_records(iter(rows), 1 << 40, None, False)
    return builder


def outcome(make, *arguments):
    try:
        batch = make(*arguments)
    except Unfit as error:
        return str(error)
    batch.validate(full=True)
    return batch


def test_the_builder_gives_back_its_rows_and_makes_the_batch_that_python_makes():
    rng, batches = random.Random(1), 0
    for _ in range(1000):
        rows, types = random_rows(rng, SCALARS), arrow_types(random_types(rng))
        builder, copies = built(rows), captured(rows)
        assert repr(builder.values()) == repr(copies)
        assert builder.layouts() == set(map(tuple, rows))
        names = built_names(builder)
        assert names == names_in(copies)
        expected = outcome(batch_of, copies, names, types)
        assert outcome(built_batch, builder, names, types) == expected, (rows, types)
        batches += isinstance(expected, pa.RecordBatch)
    assert 400 < batches < 900


def test_usual_rows_are_kept_as_no_objects_and_need_no_note():
    row = {"t": datetime.now(UTC), "pair": (1, [date.max]), "inner": {"colour": Colour.RED}}
    builder, notes = core.ColumnBuilder(), []
    rows = [row, {}, {"inner": None}, dict(reversed(row.items())), {"t": 1}, row]
    builder.add_records(iter(rows), 1 << 20, notes.append, False)
    assert notes == [4, 5]
    kinds = {name: column.kind for name, column in builder.columns.items()}
    assert kinds == {"t": "object", "pair": "tuple", "inner": "dict"}


@pytest.mark.parametrize(
    "value", ["x" * 1000, [0] * 200, {1: "x" * 1000}, [Decimal(1)] * 20, [None] * 200]
)
def test_the_builder_stops_at_a_number_of_bytes(value):
    builder, rows = core.ColumnBuilder(), iter([{"a": value}] * 1000)
    assert builder.add_records(rows, 100_000, None, False)
    assert 40 < len(builder) <= 100
    assert len(builder) + len(list(rows)) == 1000


def test_a_row_that_fails_half_way_leaves_nothing_behind():
    builder = built([{"a": 1, "b": [1]}])
    with pytest.raises(JobError, match="cannot hold"):
        builder.add_records(iter([{"a": 2, "b": [2, object()]}]), 1000, None, False)
    builder.add_records(iter([{"a": 3}]), 1 << 20, None, False)
    assert builder.values() == [{"a": 1, "b": [1]}, {"a": 3}]


def test_an_object_may_empty_its_row_while_it_is_copied():
    class Meddler:
        def tolist(self):
            row.clear()
            return [1]

    row = {"".join("ab"): Meddler(), "c": 2}
    assert built([row]).values() == [{"ab": [1]}]


def test_very_wide_and_very_deep_rows_come_back_whole():
    deep = 1
    for _ in range(50):
        deep = [{"a": deep}]
    for row in ({"a": deep}, {str(number): number for number in range(2100)}):
        assert built([{"a": None}, row]).values() == [{"a": None}, row]


# --- JSON


def json_line(rng, row):
    separators = rng.choice([(",", ":"), (", ", ": "), ("\t, ", " :\t")])
    line = json.dumps(row, ensure_ascii=rng.random() < 0.3, separators=separators)
    return rng.choice(["", "", " "]) + line + rng.choice(["", "", " "])


def damaged(rng, line):
    at = rng.randrange(len(line))
    put = rng.choice([*'"\\{}[],:.-+eE019 tu\0\x1f', "", "", "NaN", '"a":1,', "\\ud800"])
    return line[:at] + put + line[at + rng.randrange(2) :]


def test_json_columns_hold_what_python_decodes_and_accept_no_line_that_it_refuses():
    rng, accepted = random.Random(2), 0
    for trial in range(6000):
        lines = [json_line(rng, row) for row in random_rows(rng, JSON_SCALARS)[:4]]
        if is_damaged := trial % 4:
            lines[-1] = damaged(rng, lines[-1])
        block = "".join(f"{line}\n" for line in lines).encode()
        names = rng.choice([None, rng.sample(NAMES, 2)])
        try:
            table = core.json_columns(block, names, {NAMES[0]: json.loads})
        except ValueError:
            assert is_damaged, block
            continue
        accepted += 1
        rows = list(map(json.loads, lines))
        wanted = [{n: v for n, v in row.items() if names is None or n in names} for row in rows]
        assert repr(table.values()) == repr(wanted), block
    assert 2000 < accepted < 4000


def assert_rows_are_pythons(lines, names):
    rows = core.JsonRows("".join(f"{line}\n" for line in lines).encode(), names, {})
    wanted = [{n: row.get(n) for n in names or row} for row in map(json.loads, lines)]
    assert repr(list(rows)) == repr(rows[:]) == repr(wanted), lines
    assert repr(rows[-1]) == repr(wanted[-1])
    assert not names or all(rows.has_field(name) for line in lines for name in json.loads(line))


def test_json_rows_are_what_python_decodes_and_include_no_line_that_it_refuses():
    rng, accepted = random.Random(2), 0
    for trial in range(3000):
        lines = [json_line(rng, row) for row in random_rows(rng, JSON_SCALARS)[:4] * 2]
        if is_damaged := trial % 2:
            lines[-1] = damaged(rng, lines[-1])
        names = rng.choice([None, rng.sample(NAMES, 2)])
        try:
            core.JsonRows("".join(f"{line}\n" for line in lines).encode(), names, {})
        except ValueError:
            assert is_damaged, lines
            continue
        accepted += 1
        assert_rows_are_pythons(lines, names)
    assert 1500 < accepted < 2500


@pytest.mark.parametrize("names", [None, ["b", "a", "missing"]])
@pytest.mark.parametrize(
    "lines",
    [
        ['{"a":1,"b":2}'] * 3 + ['{"b":3,"a":4}', '{"a":5}', "{}", '{"a":6,"b":7,"c":8}'],
        ['{"a":1,"b":2,"a":3}', '{"a":{"x":1},"\\u0061":{"y":2,"y":3}}', '{"a" :1,"b":""}'],
        ['{"a":"\\ud800","b":1e999}', '{"a":[1e999,"\\udc00"],"b":-0.0}', '{"a":-0,"b":"é"}'],
        [f'{{"a":{2**64},"b":{-(2**63) - 1},"c":0.1234567890123456789,"d":["x"]}}'],
        [json.dumps({"a": {f"k{n}": n}, f"k{n}": {"x": n}, "b": n}) for n in range(600)],
        [json.dumps({**dict.fromkeys(map(str, range(600))), "a": {"x": 1}})] * 3,
    ],
    ids=["layouts", "repeats", "odd values", "long numbers", "names as data", "wide"],
)
def test_unusual_json_rows_are_what_python_decodes(lines, names):
    assert_rows_are_pythons(lines, names)


@pytest.mark.parametrize("columns", [None, ["b", "a"]])
def test_a_typed_field_is_found_among_any_number_of_others(read, columns):
    rows = [{**{f"k{n}.{m}": [m] for m in range(9)}, "a": str(n), "b": n} for n in range(200)]
    del rows[150]["a"]
    content = "".join(f"{json.dumps(row)}\n" for row in rows).encode()
    typed = [row | {"a": row["b"] if "a" in row else None} for row in rows]
    found = read(content, format="jsonl", columns=columns, types={"a": "int64"})
    assert repr(found) == repr([{name: row[name] for name in columns or row} for row in typed])


def test_the_last_value_of_a_repeated_typed_field_counts(read):
    found = read(b'{"a":"1","a":"2"}\n{"a":"3"}\n', format="jsonl", types={"a": "int64"})
    assert found == [{"a": 2}, {"a": 3}]


@pytest.mark.parametrize("names", [None, ["a", "b"]])
def test_changing_a_json_row_changes_no_other(names):
    rows = core.JsonRows(b'{"a":{"x":1},"b":[1]}\n' * 4, names, {})
    for row in rows:
        assert row == {"a": {"x": 1}, "b": [1]}
        row["a"].clear()
        row["b"].clear()
        row.clear()


@pytest.mark.parametrize("names", [None, ["b"]])
@pytest.mark.parametrize(
    "line",
    [
        *(b"", b"{", b'{"a', b'{"a":"\\', b'{"a":"\\u12', b'{"a":tru', b'{"a":1e', b"{}{}"),
        *(b'{"a":\n1}', b'{"a":01}', b'{"a":1.}', b'{"a":[1,]}', b'{"b":1,"b":2}', b"[]"),
        pytest.param(b'{"a":' + b"[" * 100_000, id="deep"),
        pytest.param(b'{"a":' + b"1" * 5000 + b"}", id="long"),
    ],
)
def test_a_doubtful_line_is_declined_even_in_a_field_that_is_passed_over(line, names):
    with pytest.raises(ValueError, match="not plain JSON"):
        core.json_columns(b'{"a":null,"b":null}\n' + line + b"\n", names, {})
    if line != b'{"b":1,"b":2}':
        with pytest.raises(ValueError, match="not plain JSON"):
            core.JsonRows(b'{"a":null,"b":null}\n' + line + b"\n", names, {})


def test_reading_a_block_at_once_and_line_by_line_agree(read, monkeypatch):
    def decline(source, block):
        raise ValueError

    def found(content, **settings):
        bad = []
        try:
            return repr(read.placed(content, format="jsonl", on_bad=bad.append, **settings)), bad
        except JobError as error:
            return str(error), bad

    rng = random.Random(3)
    for _ in range(200):
        rows = random_rows(rng, JSON_SCALARS)
        content = "\n".join(json_line(rng, row) for row in rows).encode()
        settings = {"types": random_types(rng), "batches": rng.random() < 0.5}
        settings["columns"] = rng.choice([None, rng.sample(NAMES, 3)])
        with monkeypatch.context() as patch:
            patch.setattr(jsonl, "_by_columns", decline)
            patch.setattr(jsonl, "_by_rows", decline)
            expected = found(content, **settings)
        assert found(content, **settings) == expected, (content, settings)


def test_lines_are_numbered_across_the_parts_of_a_block(read, monkeypatch):
    monkeypatch.setattr(jsonl, "_PART_BYTES", 10)
    bad = []
    content = b'{"n":1}\n{"n":2}\n\n{"n":4}\n{"n"\n{"n":6}\n{"n":7}'
    found = read.placed(content, format="jsonl", on_bad=bad.append)
    assert found == [({"n": n}, f"line {n}") for n in (1, 2, 4, 6, 7)]
    assert [each.place for each in bad] == ["line 5"]


# --- Arrow to Python


@pytest.mark.parametrize("zone", [None, "UTC", "+05:30", "America/New_York"])
@pytest.mark.parametrize(("unit", "per_second"), [("s", 1), ("ms", 1000), ("us", 10**6)])
def test_timestamps_are_those_of_arrow(unit, per_second, zone):
    rng, kind = random.Random(4), pa.timestamp(unit, zone)
    first, end = -62135596800 * per_second, 253402300800 * per_second
    ticks = [rng.randrange(first + 10**11 // 10**6 * per_second, end // 2) for _ in range(200)]
    ticks += [None, -1, 0, 1730613600 * per_second]  # The last is in an hour that comes twice.
    rng.shuffle(ticks)
    column = pa.array(ticks, kind)[3:]
    assert repr(python_values(column)) == repr(column.to_pylist())
    for edge in (first - 1, first, end - 1, end, 2**63 - 1, -(2**63)):
        column, results = pa.array([edge], kind), []
        for convert in (python_values, pa.Array.to_pylist):
            results.append("overflow")
            with contextlib.suppress(OverflowError):
                results[-1] = convert(column)
        assert results[0] == results[1]


def test_each_day_of_a_cycle_of_leap_years_goes_to_arrow_and_back():
    ordinals = [1, *range(date(1899, 1, 1).toordinal(), date(2301, 1, 1).toordinal()), 3652059]
    days = list(map(date.fromordinal, ordinals))
    column = built_batch(built({"day": day} for day in days), ["day"], {})["day"]
    assert column == pa.array(days)
    assert python_values(column) == days
    for beyond in (-719163, 2932897):
        with pytest.raises(OverflowError):
            python_values(pa.array([beyond], pa.date32()))


def test_structs_are_those_of_arrow():
    rng = random.Random(5)
    for _ in range(300):
        rows = captured(random_rows(rng, SCALARS))
        with contextlib.suppress(Unfit):
            column = batch_of(rows, names_in(rows), {}).to_struct_array()[rng.randrange(2) :]
            assert repr(python_values(column)) == repr(column.to_pylist())


def test_columns_are_written_as_each_of_their_values_is():
    rng, checked = random.Random(7), 0
    scalars = [*SCALARS, lambda rng: struct.unpack("d", rng.randbytes(8))[0]]
    scalars += [lambda rng: rng.choice([float("nan"), float("-inf"), 1e16, 1e-5, 0.1])]
    scalars += [lambda rng: "".join(chr(rng.randrange(130)) for _ in range(rng.randrange(20)))]
    for _ in range(400):
        rows = captured(random_rows(rng, scalars))
        with contextlib.suppress(Unfit):
            batch = batch_of(rows, names_in(rows), {})[rng.randrange(2) :]
            for column in batch.columns:
                assert render(column) == render_values(column.to_pylist())
            lines = list(map(JsonWriter.line_of, batch.to_struct_array().to_pylist()))
            assert json_lines(batch).to_pylist() == lines
            checked += 1
    assert checked > 150


@pytest.mark.parametrize(
    ("column", "problem"),
    [
        (pa.array([2**60], pa.timestamp("ms")), "a year outside"),
        (pa.array([2**30], pa.date32()), "a year outside"),
        (pa.array([b"\xff"]).view(pa.string()), "not UTF-8"),
    ],
)
def test_a_value_that_python_cannot_hold_is_not_written_as_json(column, problem):
    with pytest.raises(JobError, match=f"the column 'a'.*{problem}"):
        json_lines(pa.record_batch({"a": column}))


# --- CSV and gzip


def test_the_scan_of_quotes_agrees_with_the_groups():
    rng = random.Random(6)
    for _ in range(3000):
        block = bytes(rng.choices(b'a,"""\\\r\n', k=rng.randrange(14)))
        dialect = CsvDialect(escape=rng.choice(["", "\\"]))
        quoting = Quoting(block, dialect, starts_quoted=rng.random() < 0.5)
        assert quoting.ends_quoted == quoting.is_quoted(len(block)), block
        assert quoting.closes_early == bool(len(quoting.early_closes)), block


@pytest.mark.parametrize("special", ["é", "\x7f", " ", '"', "\\", "\x1f"])
def test_a_special_byte_is_noticed_anywhere_in_a_name_or_a_string(special):
    def decoded(text):
        return core.json_columns(text.encode(), None, {}).values()

    for size in range(36):
        for at in range(size):
            text = "a" * at + special + "a" * (size - at - 1)
            rows = [{"a" * size: text}, {text: "a" * size}]  # The first name is the one expected.
            lines = [json.dumps(row, ensure_ascii=False) + "\n" for row in rows]
            assert decoded("".join(lines)) == rows
            if special in '"\x1f':
                with pytest.raises(ValueError, match="not plain JSON"):
                    decoded(f'{{"a":"{text}"}}\n')


@pytest.mark.parametrize("size", [1, 7, 100, 5050, 10_000])
def test_decompressed_blocks_have_the_size_that_was_asked_for(size):
    parts = [random.Random(count).randbytes(count) for count in range(101)]
    blocks = decompress(map(gzip.compress, parts), CODECS["gzip"], "file", size)
    whole = b"".join(parts)
    assert list(blocks) == [whole[start : start + size] for start in range(0, len(whole), size)]


@pytest.mark.parametrize("flags", range(32))
def test_any_gzip_header_may_be_cut_anywhere(flags):
    optional = {4: b"\x06\0BC\x02\0ab", 8: b"name\0", 16: b"comment\0"}
    header = b"\x1f\x8b\x08%c\0\0\0\0\0\0" % flags
    header += b"".join(field for flag, field in optional.items() if flags & flag)
    header += struct.pack("<H", zlib.crc32(header) & 0xFFFF) if flags & 2 else b""
    data = 2 * (header + gzip.compress(b"line\n")[10:])
    for cut in range(len(data)):
        blocks = decompress([data[:cut], data[cut:]], CODECS["gzip"], "file", 100)
        assert list(blocks) == [b"line\nline\n"]
