"""The compiled join, filter, rows and decoding of dicts against plain Python."""

from collections import OrderedDict, namedtuple
from copy import copy, deepcopy
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from itertools import count, takewhile
from random import Random

import pytest

from podfold.dataset.verbs import rows_map
from podfold.engine import core
from podfold.engine.buffers import sorted_run
from podfold.engine.spooled_values import HeldBatches
from podfold.errors import BadYield

Point = namedtuple("Point", "x y")

# Some are copied as they are, and the others by being encoded.
VALUES = [
    *[None, True, 2**70, float("nan"), -0.0, "\ud800", b"b", [1], (1, [2]), Point(1, [2])],
    *[{}, {"a": 1, 2: None, "é": 0.5}, {"a": [1]}, {"a": {"b": 1}}, {(1, 2): 3}, OrderedDict(a=1)],
]


def sides(seed):
    random = Random(seed)
    for _ in "lr":
        yield [(int(random.paretovariate(0.4)), deepcopy(random.choice(VALUES))) for _ in range(90)]


def spoil(value):
    for item in (
        value.values() if isinstance(value, dict) else value if type(value) is tuple else ()
    ):
        spoil(item)
    if isinstance(value, dict | list):
        value.clear()


def described(matches):
    """No later match may see what is done to an earlier one."""
    for match in matches:
        yield repr(match)
        spoil(match)


@pytest.mark.parametrize(("batch_bytes", "held_bytes"), [(40, 1), (40, 300), (40, 9999), (9999, 1)])
@pytest.mark.parametrize("keep_left", [False, True])
@pytest.mark.parametrize("keep_right", [False, True])
def test_a_join_gives_what_nested_loops_give(keep_left, keep_right, batch_bytes, held_bytes):
    lefts, rights = sides(4)
    expected = [(k, (a, b)) for k, a in lefts for other, b in rights if k == other]
    expected += [(k, (a, None)) for k, a in lefts if keep_left and k not in dict(rights)]
    expected += [(k, (None, b)) for k, b in rights if keep_right and k not in dict(lefts)]
    batches = []
    for side, mark in zip((lefts, rights), core.SIDE_MARKS, strict=True):
        batch = core.encode_pairs(iter(side), 1 << 20)
        batches.append(core.Batch(core.concatenate_rows([batch.keys, mark], 90), batch.values))
    hold = partial(HeldBatches, most_bytes=held_bytes)
    joined = core.Joined(sorted_run(batches, 99), keep_left, keep_right, hold, batch_bytes)
    assert sorted(described(joined)) == sorted(map(repr, expected))
    assert joined.count == len(dict(lefts + rights))


@pytest.mark.parametrize("keep_left", [False, True])
def test_a_lookup_gives_what_nested_loops_give_in_their_order(keep_left):
    lefts, rights = sides(7)
    lefts += [Point(f"key {n}", n) for n in range(0, 900, 7)]
    rights += [(f"key {n}", n) for n in range(600)]
    expected = [
        repr((k, (a, b)))
        for k, a in lefts
        for b in [b for other, b in rights if k == other] or [None] * keep_left
    ]
    unread = iter(rights)
    lookup = core.Lookup(takewhile(len, (core.encode_pairs(unread, 500) for _ in count())))
    # A pair, its value or the value's fields may be the mapper's, and must be none the worse.
    for pairs in (lefts, ((k, a) for k, a in lefts), ((k, copy(a)) for k, a in lefts), lefts):
        assert list(described(lookup.join(pairs, keep_left, lambda *_: None))) == expected


def test_a_lookup_gives_its_last_match_a_left_value_that_nothing_else_holds():
    made = []

    def row():
        made.append(id(fields := {"a": 1}))
        return fields

    lookup = core.Lookup([core.encode_pairs(iter([("k", 0), ("k", 1)]), 99)])
    matches = list(lookup.join((("k", row()) for _ in "1"), False, lambda *_: None))
    assert [id(left) in made for _, (left, _) in matches] == [False, True]


def test_a_lookup_tells_of_each_key_unless_it_is_like_an_earlier_one():
    noon, met = datetime(2026, 1, 1, 12), []
    unlike = [1, 1.5, 1.0, True, None, "a", b"a", (), (1,), (1.0,), ((1,),), (1, 1), noon.date()]
    unlike += [noon, noon.replace(tzinfo=UTC), Decimal(1), Decimal("1.0")]
    unlike += [(Decimal(1),), (Decimal("1.0"),), Point(1, 1), Point(1, 1.0)]
    pairs = [(key, 0) for key in [*unlike, 2, 2.5, 2.0, "b", (2.0,)]]
    assert not list(core.Lookup([]).join(pairs, False, lambda key, _: met.append(key)))
    assert repr(met) == repr(unlike)


def test_a_filter_keeps_what_pythons_keeps_and_does_not_stop_early():
    records = Random(5).choices([0, 1, "", "a", None, [0]], k=99)
    assert list(core.Filtered(lambda record: record, records)) == list(filter(None, records))
    with pytest.raises(RuntimeError, match=r"next\(\) raised StopIteration"):
        list(core.Filtered(next, [iter([])]))


@pytest.mark.parametrize("names", [(), ("k",), ("value",), ("k", "a")])
def test_pairs_are_named_as_python_names_them(names):
    for key in ["a", None, (), (1,), (1, (2, 3))]:
        for value in [1, None, (1, 2), [], {}, {"a": 1, 2: [3]}, {"b": {"k": 1}}, Point(1, 2)]:
            try:
                expected = rows_map(names).function((key, value)) * 2
            except BadYield:
                expected = None
            found = core.name_rows(core.encode_pairs(iter([(key, value)] * 2), 1 << 20), names)
            assert repr(found) == repr(None if isinstance(value, Point) else expected)


def test_dicts_keep_their_names_however_many_and_alike_they_are():
    random = Random(6)

    def name():
        start = random.choice(["", "a shared start ", "x" * 70])
        return start + "".join(random.choices("ab\0é", k=random.randrange(6)))

    rows = [{name(): 1, name(): {name(): 2}, n: 3} for n in range(3000)]
    assert core.decode_values(core.encode_values(rows)) == rows
