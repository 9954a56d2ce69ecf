"""A value goes into a batch and out of it unchanged, or is refused by name."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from in_process import run_in_process
from podfold import agg
from podfold.errors import BadYield, JobError
from podfold.testing import run_job

DAY, NOON = dt.date(2020, 1, 1), dt.datetime(2020, 1, 1, 12)
ZONED = NOON.replace(tzinfo=dt.timezone(dt.timedelta(hours=5)))


def through_a_batch(records):
    return run_job(lambda rows: rows.map_batches(lambda batch: batch), rows=records)


@pytest.mark.parametrize(
    "values",
    [
        [1, 2.5, None],
        [1, Decimal("1.5")],
        [True, np.True_],
        [np.float32(0.5), 0.1, 2**24 + 1],
        [ZONED, NOON.replace(tzinfo=dt.UTC)],
        [[DAY], [], None],
        [{"a": [NOON], "b": None}, {"a": [], "b": b"b"}],
    ],
    ids=repr,
)
def test_values_of_one_kind_come_back_equal(values):
    rows = [{"v": value} for value in values]
    assert through_a_batch(rows) == rows


@pytest.mark.parametrize("keys", [[("a", 1), ("b", None)], [("a", b"b")], [("a", (True, 1))]])
def test_a_tuple_key_may_mix_types(keys):
    pairs = [(key, 1) for key in keys]
    assert repr(through_a_batch(pairs)) == repr(pairs)

    def job(rows):
        return rows.map_batches(lambda batch: batch).aggregate(agg.sum())

    assert repr(run_job(job, rows=pairs)) == repr(pairs)


def types_of(batch):
    return pa.record_batch({"line": [str(kind) for kind in batch.schema.types]})


def test_a_tuple_is_a_struct_as_in_an_output():
    found = run_job(lambda rows: rows.map_batches(types_of), rows=[(("a", "b"), ("a", 1))])
    assert found == ["struct<_1: string, _2: string>", "struct<_1: string, _2: int64>"]


def test_a_later_batch_widens_the_earlier_ones():
    rows = [{"price": 5}] * 9000 + [{"price": 0.5, "note": "late"}]
    found = run_job(lambda rows: rows.map_batches(types_of), rows=rows)
    assert found == ["double", "string"] * 2


def test_a_function_need_not_cope_with_a_batch_of_nulls():
    def lengths(batch):
        return pa.record_batch({"key": batch["n"], "value": pc.utf8_length(batch["name"])})

    rows = [{"n": 1, "name": None}, {"n": 2, "name": "ann"}]
    assert run_job(lambda rows: rows.map_batches(lengths).sort(), rows=rows) == [(1, None), (2, 3)]
    with pytest.raises(pa.ArrowNotImplementedError):
        run_job(lambda rows: rows.map_batches(lengths).sort(), rows=rows[:1])


def test_lines_pairs_and_rows_do_not_share_a_batch():
    records = ["a", ("b", 1), {"c": 2}, "d"]
    assert through_a_batch(records) == records


KEYS = [
    ([2.0, 3.0], [2.0, 3.0]),
    ([1e20, 0.5], [0.5, 1e20]),
    ([2, 2.5, 3.0], [2, 2.5, 3]),
    ([(1, (2.0, "a")), (2, (3.0, "b"))], [(1, (2.0, "a")), (2, (3.0, "b"))]),
    ([Decimal("2.00"), Decimal("0.1"), None], [None, Decimal("0.10"), Decimal("2.00")]),
    ([0, Decimal("0.50")], [0, Decimal("0.50")]),
    ([np.float32(2)], [2.0]),
]


@pytest.mark.parametrize(
    "shuffle",
    [
        lambda pairs: pairs.sort(),
        lambda pairs: pairs.aggregate(agg.sum()).sort(),
        lambda pairs: pairs.reduce(lambda key, values: [(None, key)]).map(lambda p: [p[::-1]]),
        lambda pairs: pairs.join(pairs).aggregate(agg.count()),
    ],
)
@pytest.mark.parametrize(("keys", "expected"), KEYS, ids=repr)
def test_a_key_keeps_its_kind_of_number(shuffle, keys, expected):
    found = run_job(lambda rows: shuffle(rows), rows=[(key, 1) for key in keys])
    assert repr([key for key, _ in found]) == repr(expected)


@pytest.mark.parametrize("shuffle", [lambda d: d.sort(), lambda d: d.aggregate(agg.sum())])
@pytest.mark.parametrize("key", [2, 2.0, (1, 2.0), Decimal("2.00"), ("a", Decimal("0.50"))])
def test_a_batchs_key_keeps_its_kind_of_number(shuffle, key):
    found = run_job(lambda rows: shuffle(rows.map_batches(lambda b: b)), rows=[(key, 1)])
    assert repr(found) == repr([(key, 1)])


@pytest.mark.parametrize("wrap", [lambda v: v, lambda v: [v], lambda v: {"a": (v,)}])
@pytest.mark.parametrize(
    "values",
    [
        [DAY, NOON],
        [DAY, 5],
        [NOON, ZONED],
        [0.5, True],
        [0.5, 2**53 + 1],
        ["a", b"b"],
        [dt.timedelta(1), 5],
        [ZONED.timetz()],
        [(1, 2), (1,)],
    ],
    ids=repr,
)
def test_what_arrow_would_change_is_refused(values, wrap):
    with pytest.raises(BadYield, match=r"for map_batches: the column 'v"):
        through_a_batch([{"v": wrap(value)} for value in values])


@pytest.mark.parametrize("value", [pd.Timestamp(1), pd.Timedelta(1)])
def test_nanoseconds_are_not_dropped(value):
    with pytest.raises(JobError, match="finer than a microsecond"):
        through_a_batch([{"v": value}])


def test_a_value_that_holds_itself_is_refused():
    parent = {"children": []}
    parent["children"] += [{"parent": parent} for _ in range(6)]
    with pytest.raises(BadYield, match="holds itself"):
        through_a_batch([{"v": parent}])


@pytest.mark.parametrize("then", [lambda d: d.sort(), lambda d: d.map(lambda pair: [pair])])
@pytest.mark.parametrize(
    "column",
    [
        pa.array([1], pa.time64("ns")),
        pa.array([{"a": [1]}], pa.struct({"a": pa.list_(pa.time64("ns"))})),
        pa.array([[("a", 1)]], pa.map_(pa.string(), pa.time64("ns"))),
        pa.array([10**12], pa.timestamp("s")),
    ],
    ids=lambda column: str(column.type),
)
def test_an_arrow_value_that_python_cannot_hold_is_refused(column, then):
    def job(rows):
        return then(rows.map_batches(lambda _: pa.record_batch({"key": [1], "value": column})))

    with pytest.raises(BadYield, match=r"column 'value'.*nanoseconds or a year"):
        run_job(job, rows=["a"])


REFILLING = """
import numpy as np
import pyarrow as pa

NUMBERS = np.zeros(1, np.int64)

def refill(number):
    NUMBERS[0] = int(number)
    coded = pa.DictionaryArray.from_arrays([0], NUMBERS)
    return pa.record_batch({"day": ["a"], "n": NUMBERS, "coded": coded})

def returned(lines):
    return lines.map_batches(lambda batch: refill(batch["line"][0].as_py()), size=1)

def yielded(files):
    return files.map(lambda path: map(refill, open(path)))

def job(lines):
    return """
TYPED = {"day": "string", "n": "int64", "coded": "int64"}


@pytest.mark.parametrize(
    ("dataset", "output"),
    [
        ("returned(lines)", {}),
        ("returned(lines)", {"schema": TYPED}),
        ("returned(lines)", {"schema": TYPED, "partitionBy": ["day"]}),
        ("returned(lines).map_batches(lambda batch: batch, size=3)", {}),
        ("yielded(lines)", {"schema": TYPED}),
    ],
)
def test_a_job_may_fill_the_array_behind_a_batch_again(tmp_path, dataset, output):
    (tmp_path / "in.txt").write_text("0\n1\n2\n")
    inputs = {"lines": {"url": "in.txt", "format": "file" if "yielded" in dataset else "text"}}
    output = {"url": "out", "format": "parquet", **output}
    outcome = run_in_process(tmp_path, code=REFILLING + dataset, inputs=inputs, output=output)
    assert outcome.succeeded, outcome.message
    rows = pq.read_table(tmp_path / "out").to_pylist()
    assert rows == [{"day": "a", "n": n, "coded": n} for n in range(3)]
