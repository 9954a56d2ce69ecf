"""Hashing, sorting, merging and grouping, each against the obvious Python."""

import collections
import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
from podfold.engine import core
from podfold.engine.buffers import GroupingBuffer, PlainBuffer
from podfold.engine.merge import pass_widths
from podfold.engine.partition import Partitioner
from podfold.errors import BadYield, CorruptData


def batch_of(pairs):
    return core.Batch(core.Column(key for key, _ in pairs), core.Column(v for _, v in pairs))


def pairs_in(batches):
    return [pair for batch in batches for pair in zip(batch.keys, batch.values, strict=True)]


def cut(pairs, size):
    return [batch_of(pairs[start : start + size]) for start in range(0, len(pairs), size)]


@st.composite
def many_pairs(draw):
    """Enough for the radix sort, with each value telling where its pair was."""
    starts = draw(st.lists(oracle.byte_strings, min_size=1, max_size=20))
    chance = random.Random(draw(st.integers(0, 1000)))
    count = draw(st.sampled_from([0, 1, 20, 40, 1500]))
    return [
        (chance.choice(starts) + chance.randbytes(chance.randrange(3)), b"%d" % number)
        for number in range(count)
    ]


@given(st.lists(st.binary(max_size=40)), st.integers(1, 10_000))
def test_the_partition_hash_is_the_documented_one(keys, partitions):
    found = core.hash_partitions(core.Column(keys), partitions)
    assert [*found] == [oracle.partition(key, partitions) for key in keys]


@pytest.mark.parametrize("partitions", [2, 31, 64])
@pytest.mark.parametrize("make_key", [int, "user-{}".format, lambda n: n << 32])
def test_sequential_keys_spread_evenly(partitions, make_key):
    keys = core.encode_keys(map(make_key, range(100_000)))
    sizes = collections.Counter(core.hash_partitions(keys, partitions))
    assert max(sizes.values()) < 1.1 * len(keys) / partitions


@pytest.mark.parametrize("make_buffer", [PlainBuffer, lambda each: GroupingBuffer(each, None)])
@given(many_pairs(), st.integers(1, 5), st.sampled_from([1, 300, 1 << 20]))
def test_a_buffer_gives_each_partition_back_stably_sorted(make_buffer, pairs, count, batch_bytes):
    buffer = make_buffer(Partitioner(count, lambda keys: core.hash_partitions(keys, count)))
    for batch in cut(pairs, 100):
        buffer.add(batch)
    expected = [[] for _ in range(count)]
    for pair in sorted(pairs, key=lambda pair: pair[0]):
        expected[oracle.partition(pair[0], count)].append(pair)
    assert [pairs_in(run) for run in buffer.sorted_runs(batch_bytes)] == expected


@pytest.mark.parametrize("rows_at_once", [1, 1000])
def test_a_table_numbers_keys_as_a_dict_does(rows_at_once):
    """Short keys are padded and end in their size, so these differ only where that could hide."""
    chance = random.Random(0)
    keys = [fill * size for fill in (b"\0", b"\xff", b"a") for size in range(35)]
    keys += [key + bytes([last]) for key in keys for last in range(17)]
    keys += [chance.randbytes(chance.randrange(20)) for _ in range(20_000)]
    keys = chance.sample(2 * keys, 2 * len(keys))
    table, numbers = core.KeyTable(), {}
    for start in range(0, len(keys), rows_at_once):
        some = keys[start : start + rows_at_once]
        expected = [numbers.setdefault(key, len(numbers)) for key in some]
        assert [*table.assign(core.Column(some))] == expected
    assert [*table.keys] == [*numbers]


@given(st.lists(st.tuples(st.binary(max_size=40), st.binary(max_size=40))), st.binary(max_size=40))
def test_rows_are_concatenated_part_by_part(pairs, between):
    batch, some = batch_of(pairs), pairs[:-1]
    found = core.concatenate_rows([batch.keys, between, batch.values], len(some))
    assert [*found] == [key + between + value for key, value in some]


def test_keys_that_agree_for_megabytes_are_sorted():
    keys = [b"x" * 5_000_000 + end for end in (b"b", b"", b"a")]
    order, _ = core.sort_rows(core.Column(keys), core.Indexes([0, 0, 0]), 1)
    assert [*order] == [1, 2, 0]


def test_row_numbers_out_of_range_raise():
    column = core.Column([b"a"])
    with pytest.raises(IndexError):
        core.gather(core.Batch(column, column), core.Indexes([1]), 0, 1, 100)
    with pytest.raises(IndexError):
        core.sort_rows(column, core.Indexes([2]), 2)


@given(many_pairs(), st.integers(1, 9), st.integers(1, 50))
def test_merged_runs_are_one_sorted_run(pairs, runs, size):
    sources = [cut(sorted(pairs[start::runs]), size) for start in range(runs)]
    merged = pairs_in(core.Merged(sources, 500))
    assert [key for key, _ in merged] == sorted(key for key, _ in pairs)
    assert sorted(merged) == sorted(pairs)


@given(st.integers(0, 500), st.integers(2, 70))
def test_merge_passes_are_bounded_and_leave_the_last_one_full(runs, factor):
    widths = pass_widths(runs, factor)
    assert all(2 <= width <= factor for width in widths)
    assert runs - sum(width - 1 for width in widths) == min(runs, factor)


def sorted_run(pairs, size, **options):
    return cut(sorted(pairs_in([core.encode_pairs(iter(pairs), 1 << 30, **options)])), size)


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 60))), st.integers(1, 7), st.data())
def test_groups_cross_batches_and_skip_what_is_not_read(pairs, size, data):
    reverse, read = data.draw(st.booleans()), data.draw(st.sampled_from([0, 1, None]))
    run = sorted_run(pairs, size, order_by=lambda value: value, reverse=reverse)
    found = [
        (key, [*itertools.islice(values, read)])
        for key, values in core.Groups(run, first_key_only=True)
    ]
    assert found == [
        (key, sorted((v for k, v in pairs if k == key), reverse=reverse)[:read])
        for key in sorted({key for key, _ in pairs})
    ]


def test_values_refuse_a_second_pass_and_a_late_one():
    groups = core.Groups(sorted_run([("a", 1), ("a", 2), ("b", 3), ("c", 4)], 2))
    _, values = next(groups)
    assert (next(values), [*values]) == (1, [2])
    with pytest.raises(BadYield, match=r"podfold\.keep"):
        iter(values)
    _, late = next(groups)
    list(groups)
    with pytest.raises(BadYield, match="moved on"):
        next(late)


def test_a_reducer_cannot_swallow_a_failed_read():
    def run():
        yield from sorted_run([("a", 1)], 1)
        raise CorruptData("flipped")

    def careless(key, values):
        try:
            yield key, sum(values)
        except Exception:
            yield key, 0

    with pytest.raises(CorruptData):
        [*core.FlatMap(careless, core.Groups(run()), spread=True)]


def test_stop_iteration_from_a_mapper_does_not_end_the_input():
    with pytest.raises(RuntimeError, match="StopIteration"):
        [*core.FlatMap(lambda line: [next(iter(line))], ["a", "", "b"])]
