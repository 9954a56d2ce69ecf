"""What the compiled core should do, in the plainest Python."""

import datetime as dt
import math
from decimal import Decimal
from fractions import Fraction

from hypothesis import strategies as st

MASK = 2**64 - 1


def rank(key):
    """Sorts as keys do, and is equal where they are one key."""
    if key is None:
        return (0,)
    if isinstance(key, bool):
        return (1, key)
    if isinstance(key, int | float | Decimal):
        if key != key:
            return (2, 1)
        return (2, 0, float(key) if abs(key) == math.inf else Fraction(key))
    if isinstance(key, tuple):
        return (10, [*map(rank, key)])
    if isinstance(key, dt.datetime):
        return (7 if key.tzinfo is None else 8, key)
    return ({str: 3, bytes: 4, dt.date: 5, dt.time: 6, dt.timedelta: 9}[type(key)], key)


def key_hash(data):
    def mix(state):
        state = state * 0x9E3779B97F4A7C15 & MASK
        return state ^ state >> 32

    state = mix(len(data) + 1)
    for start in range(0, len(data), 8):
        state = mix(state ^ int.from_bytes(data[start : start + 8], "little"))
    return mix(state)


def partition(data, partitions):
    return (key_hash(data) >> 32) * partitions >> 32


def near(centres):
    return st.builds(int.__add__, st.sampled_from(centres), st.integers(-1100, 1100))


numbers = st.one_of(
    st.integers(-3, 3),
    st.integers(),
    near([2**53, -(2**53), 2**63, -(2**63), 2**64, 10**400, -(10**400)]),
    st.floats(),
    st.sampled_from([0.0, -0.0, 1.0, 0.1, 2.0**53, 2.0**63, Decimal("0.1"), Decimal("1.00")]),
    st.decimals(-(10**20), 10**20, places=3),
)
scalars = st.one_of(
    st.none(),
    st.booleans(),
    numbers,
    st.text(st.sampled_from("a\0\x01é\ud7a3\udc80\uffff😀"), max_size=12),
    st.lists(st.sampled_from([0, 1, 255]), max_size=12).map(bytes),
    st.dates(),
    st.times(),
    st.datetimes(),
    st.datetimes(
        dt.datetime(1900, 1, 1), timezones=st.just(dt.timezone(dt.timedelta(hours=2)))
    ).filter(lambda moment: moment.year < 9999),
    st.timedeltas(),
)
keys = st.recursive(scalars, lambda items: st.lists(items, max_size=3).map(tuple), max_leaves=5)
values = st.recursive(
    scalars,
    lambda items: st.one_of(
        st.lists(items, max_size=3),
        st.lists(items, max_size=3).map(tuple),
        st.dictionaries(st.text(max_size=3), items, max_size=3),
        st.frozensets(st.integers(0, 5)),
    ),
    max_leaves=6,
)
# Few letters and long shared starts, so that ties reach every depth of the sort.
byte_strings = st.builds(
    bytes.__add__,
    st.sampled_from([b"", b"shared", b"a long start that many of the keys share"]),
    st.lists(st.sampled_from([0, 1, 97, 255]), max_size=17).map(bytes),
)
