import collections
import dataclasses
import datetime as dt
import enum
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oracle
from podfold.engine import core
from podfold.errors import BadYield, CorruptData
from podfold.steps import arrow


def encoded(key):
    return core.encode_keys([key])[0]


@settings(max_examples=150)
@given(st.lists(oracle.keys, max_size=8) | st.lists(oracle.numbers, max_size=12))
def test_key_bytes_compare_as_the_keys_do(keys):
    column = core.encode_keys(keys)
    for a, a_bytes, a_inverted in zip(keys, column, column.inverted(), strict=True):
        for b, b_bytes, b_inverted in zip(keys, column, column.inverted(), strict=True):
            assert (a_bytes == b_bytes) == (oracle.rank(a) == oracle.rank(b))
            assert (a_bytes < b_bytes) == (oracle.rank(a) < oracle.rank(b))
            assert (a_inverted > b_inverted) == (a_bytes < b_bytes)


@settings(max_examples=150)
@given(oracle.keys, st.binary(max_size=4))
def test_a_key_comes_back_equal_whatever_follows_it(key, rest):
    column = core.Column([encoded(key) + rest])
    assert oracle.rank(core.decode_keys(column)[0]) == oracle.rank(key)
    pairs = core.split_keys(column)
    assert (pairs.keys[0], pairs.values[0]) == (encoded(key), rest)


def test_equal_numbers_are_one_key_delivered_as_the_integer():
    same = [1, 1.0, Decimal("1.00"), np.int8(1), np.float32(1), enum.IntEnum("E", "a").a]
    assert {repr(key) for key in core.decode_keys(core.encode_keys(same))} == {"1"}
    assert len({encoded(key) for key in [1, 1.0, True, "1", None, (1,)]}) == 5


def test_subclasses_are_their_plain_keys():
    point = collections.namedtuple("point", "x y")
    colour = enum.StrEnum("colour", "red")
    assert encoded((point(1, 2), colour.red, np.bool_(True))) == encoded(((1, 2), "red", True))


@pytest.mark.parametrize(
    ("key", "equal"),
    [
        (np.longdouble(1.5), 1.5),
        (np.longdouble("nan"), float("nan")),
        (np.longdouble(2**62) + 1, int(np.longdouble(2**62) + 1)),
        (np.datetime64("2020-01-01T00:00:01", "ns"), dt.datetime(2020, 1, 1, 0, 0, 1)),
        (np.datetime64("2020-01-01"), dt.date(2020, 1, 1)),
        (np.timedelta64(3000, "ns"), dt.timedelta(microseconds=3)),
        (np.array(7), 7),
        (Decimal("sNaN"), float("nan")),
    ],
    ids=repr,
)
def test_an_unusual_scalar_is_the_equal_python_key(key, equal):
    assert encoded(key) == encoded(equal)


def test_a_long_double_key_keeps_every_bit():
    third = np.longdouble(1) / 3
    [key] = core.decode_keys(core.encode_keys([third]))
    assert key.as_integer_ratio() == third.as_integer_ratio()


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (np.datetime64(1, "ns"), "finer than a microsecond"),
        (np.timedelta64(1, "ns"), "finer than a microsecond"),
        (np.datetime64("12000-01-01"), "cannot hold"),
        (np.timedelta64(1, "M"), "cannot hold"),
        (np.clongdouble(1), "cannot be a key"),
        (dt.datetime.max.replace(tzinfo=dt.timezone(dt.timedelta(hours=-5))), "years 1 to 9999"),
        (dt.datetime.min.replace(tzinfo=dt.timezone(dt.timedelta(hours=5))), "years 1 to 9999"),
    ],
    ids=repr,
)
def test_a_key_that_would_not_come_back_equal_is_refused(key, message):
    with pytest.raises(BadYield, match=message):
        encoded(key)


FROZEN = [
    (None, "01", 637),
    (True, "03", 578),
    (0, "04800000000000000000", 747),
    (-1.5, "044007ffffffffffff00", 316),
    (2**53 + 1, "04c3400000000000000100ff0200ff010001", 483),
    ("", "050001", 694),
    ("the", "057468650001", 632),
    ("caf\xe9\0", "05636166c3a900ff0001", 748),
    (b"the", "067468650001", 881),
    (dt.date(1970, 1, 2), "078000ff00ff00ff141dd76000ff0001", 742),
    (("user", 7), "0c0575736572000104c01c0000000000000000", 999),
]


@pytest.mark.parametrize(("key", "key_bytes", "partition"), FROZEN)
def test_keys_stay_in_the_partition_that_they_have_always_had(key, key_bytes, partition):
    assert encoded(key).hex() == key_bytes
    assert core.hash_partitions(core.encode_keys([key]), 1000)[0] == partition


@pytest.mark.parametrize("key", [[1], {"a": 1}, {1}, object(), 1j, 10**5000], ids=type)
def test_what_cannot_be_a_key_is_named(key):
    with pytest.raises(BadYield, match="cannot be a key"):
        encoded(key)


@given(st.lists(oracle.values, max_size=5))
def test_values_come_back_with_their_types(values):
    assert repr(core.decode_values(core.encode_values(values))) == repr(values)


USUAL_ROW = {"id": 1, "a long name, of over sixteen bytes": [2], "é": {"x": 1, "y": 2, "z": 3}}
NAMES = st.sampled_from([*USUAL_ROW, "i", "idx", "a long name, of over sixteen bytez", 1, "\udc80"])


@settings(max_examples=40)
@given(st.lists(st.dictionaries(NAMES, st.sampled_from([None, "id", USUAL_ROW]), max_size=4)))
def test_a_dict_comes_back_whatever_names_the_rows_before_it_had(rows):
    rows = [each for row in rows for each in [*[USUAL_ROW] * 70, *[row] * 70]]
    decoded = core.decode_values(core.encode_values(rows))
    assert repr(decoded) == repr(rows)
    assert len(set(map(id, decoded))) == len(rows)


def test_a_row_that_is_cut_short_raises_after_rows_with_its_names():
    whole = core.encode_values([USUAL_ROW])[0]
    core.decode_values(core.Column([whole] * 200))
    for size in range(len(whole)):
        with pytest.raises(CorruptData):
            core.decode_values(core.Column([whole[:size], whole[size:]]))


def test_plain_values_and_states_are_stored_without_pickle():
    values = [7, core.Partial(7), {7: [7]}, core.Partial((0.5, 7)), "a", b"a", None]
    assert [len(row) for row in core.encode_values(values)] == [2, 3, 8, 14, 3, 3, 1]


def test_a_list_that_holds_itself_comes_back():
    cycle = []
    cycle.append(cycle)
    [value] = core.decode_values(core.encode_values([cycle]))
    assert value[0] is value


def test_links_back_to_the_top_are_stored_once_also_in_a_state():
    parent = {"children": []}
    parent["children"] += [{"parent": parent} for _ in range(6)]
    column = core.encode_values(["before", core.Partial(parent), "after"])
    assert len(column[1]) < 200
    before, partial, after = core.decode_values(column)
    assert (before, after) == ("before", "after")
    assert [child["parent"] is partial.state for child in partial.state["children"]] == [True] * 6


def nested(depth):
    value = "bottom"
    for level in range(depth):
        value = [value] if level % 2 else {0: value}
    return value


@pytest.mark.parametrize("depth", [19, 20, 21, 900, 1000])
def test_a_value_as_deep_as_json_can_be_comes_back(depth):
    [value] = core.decode_values(core.encode_values([nested(depth)]))
    for _ in range(depth):
        value = value[0]
    assert value == "bottom"


def test_a_deeper_value_is_refused():
    with pytest.raises(BadYield, match="nested too deeply"):
        core.encode_values([nested(100_000)])


def test_a_value_of_a_local_class_is_refused_with_the_remedy():
    @dataclasses.dataclass
    class Local:
        x: int

    with pytest.raises(BadYield, match="top level"):
        core.encode_values([Local(1)])


def test_a_value_is_captured_when_it_is_yielded():
    def growing():
        items = []
        for number in range(3):
            items.append(number)
            yield "key", items

    batch = core.encode_pairs(growing(), 1 << 20)
    assert core.decode_values(batch.values) == [[0], [0, 1], [0, 1, 2]]


@given(oracle.keys, oracle.values, st.data())
def test_bytes_that_are_cut_short_raise_rather_than_read_on(key, value, data):
    batch = core.encode_pairs(iter([(key, value)]), 1)
    for whole, decode in [
        (batch.keys[0], lambda cut: core.decode_keys(core.Column([cut]))),
        (batch.values[0], lambda cut: core.decode_values(core.Column([cut]))),
        (bytes(core.pack_batch(batch)), core.unpack_batch),
    ]:
        with pytest.raises(CorruptData):
            decode(whole[: data.draw(st.integers(0, len(whole) - 1))])


@given(st.lists(st.tuples(oracle.keys, oracle.values), max_size=5))
def test_encoded_pairs_are_written_as_their_objects_are(pairs):
    def text_of(field):
        if isinstance(field, str):
            return field.encode(errors="backslashreplace")
        return field if isinstance(field, bytes) else ascii(field).encode()

    batch = core.encode_pairs(iter(pairs), 1 << 20)
    objects = [*zip(core.decode_keys(batch.keys), core.decode_values(batch.values), strict=True)]
    expected = b"".join(text_of(key) + b"\t" + text_of(value) + b"\n" for key, value in objects)
    assert core.render_pairs(batch, text_of) == expected
    assert core.render_records(iter(objects), text_of, 1 << 20) == (expected, len(pairs))


@given(st.text("ab \n\r\0\x7f"))
def test_ascii_lines_are_those_that_split_finds(text):
    assert core.ascii_lines(text) == text.split("\n")[:-1]


@pytest.mark.parametrize("kind", ["string", "large_string", "binary", "large_binary", "null"])
@pytest.mark.parametrize("rare", ["é", "a\0b", "\0"])
def test_any_slice_of_arrows_strings_is_encoded_as_pythons_are(kind, rare):
    texts = [rare, None, *("abcdefghijklmnopqrs"[:size] for size in range(19)), None, rare, "z"]
    whole = pa.nulls(len(texts)) if kind == "null" else pa.array(texts).cast(kind)
    for start in range(len(whole) + 1):
        for array in (whole[start:], whole[1:start]):
            assert [*arrow.encode(array, key=True)] == [*core.encode_keys(array.to_pylist())]
            assert [*arrow.encode(array, key=False)] == [*core.encode_values(array.to_pylist())]
