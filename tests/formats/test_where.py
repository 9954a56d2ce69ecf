"""Which partitions a `where` selects."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from podfold.coordinator.incremental.reuse import pack
from podfold.errors import JobError, ManifestError
from podfold.protocol.pieces import Entry, Piece
from podfold.spec import Input, parse_spec
from podfold.spec.bounds import Bounds
from podfold.spec.cron.template import with_time
from podfold.tables.where import Where


def selected(bounds, values, **types):
    where = Where({"c": bounds}, types, "where")
    return [value for value in values if where.contains({"c": value})]


@pytest.mark.parametrize(
    ("bounds", "inside", "outside"),
    [
        (Bounds("5"), ["5", "09", "10", "23"], ["2", "-7", None, "NULL", ""]),
        (Bounds(-2, 3), ["-1", "03"], ["-3", "10"]),
        (Bounds(in_=["8", 10]), ["08", "10"], ["80", "online", "8b", "201105"]),
        (Bounds(in_=["1.1", "a1", "NULL"]), ["1.1", "a1", "NULL"], ["1.10", "a01", None]),
        (Bounds(in_=[]), [], ["1"]),
        (Bounds("2026-03-09"), ["2026-3-9", "2026-3-10", "2026-11-01"], ["2026-03-08"]),
        (Bounds("20260301"), ["20260301"], ["20260228"]),
        (Bounds("v2", "v10"), ["v2", "v9", "v10"], ["v1", "v11"]),
        (Bounds("a", "f"), ["eu-west-1", "de"], ["us"]),
    ],
)
def test_untyped_digits_are_numbers(bounds, inside, outside):
    assert selected(bounds, inside + outside) == inside


@pytest.mark.parametrize(
    ("bounds", "value"),
    [
        *[(Bounds(b), "2026-03-01") for b in ("03.03.2026", "03-03-2026", "20260303", "March")],
        *[(Bounds(to=b), "20260301") for b in ("2026", "202603", "03032026", "2026-03-03")],
        (Bounds(to="2026-03"), "2026-03-01"),
        (Bounds(in_=["2026-03-01", "02.03.2026"]), "2026-03-01"),
        (Bounds("1.9"), "1.10"),
        (Bounds("5"), "unknown"),
    ],
)
def test_a_bound_of_another_shape_is_refused(bounds, value):
    with pytest.raises(JobError, match=f"not shaped like the value '{value}'"):
        selected(bounds, [value])


@pytest.mark.parametrize("bounds", [Bounds(22, "02"), Bounds("2026-03-12", "2026-3-2")])
def test_a_range_that_ends_before_it_starts_is_refused(bounds):
    with pytest.raises(ManifestError, match="comes after"):
        selected(bounds, [])


def test_dates_that_do_not_start_with_the_year_can_only_be_listed():
    assert selected(Bounds(in_=["1-3-2026"]), ["01-03-2026", "03-01-2026"]) == ["01-03-2026"]
    with pytest.raises(JobError, match="no certain order"):
        selected(Bounds("01-03-2026"), ["02-02-2026"])


def test_a_window_over_several_columns_is_a_span_of_time():
    chance = random.Random(1)
    hours = [datetime(2025, 12, 30) + timedelta(hours=7 * n) for n in range(150)]
    for _ in range(20):
        first, last, listed = *sorted(chance.sample(hours, 2)), chance.sample(hours, 99)
        spelt = [f"{time:%Y-%m/%d/%H}" for time in (first, last, *listed)]
        where = Where({"m/d/h": Bounds(*spelt[:2], spelt[2:])}, {"h": "int64"}, "where")
        for time in hours:
            folder = {"m": f"{time:%Y-%m}", "d": str(time.day)}
            inside = first <= time <= last and time in listed
            assert where.contains(folder | {"h": str(time.hour)}) == inside
            assert where.may_contain(folder) or not inside
            assert not where.contains(folder)


def test_a_window_needs_a_value_for_each_column():
    with pytest.raises(ManifestError, match="each of its 2 columns"):
        Where({"day/hour": Bounds("2026-03-01")}, {}, "where")


def test_files_are_kept_together_only_if_they_leave_a_window_together():
    input = Input("in", partition_by=["d", "h"], where={"d/h": Bounds("1/1")})
    urls = ["d=1/h=1/x/a", "d=1/h=1/y/a", "d=1/h=2/x/a"]
    files = [Entry(url, 1, "", partition=url[:8]) for url in urls]
    splits = pack(0, input, [Piece(file, 0, 1) for file in files], 1 << 20, dict.fromkeys(files, 0))
    assert [len(split.pieces) for split in splits] == [2, 1]


def for_a_tick(**where):
    input = {"url": "in", "partitionBy": ["day", "hour"], "where": where}
    spec = {"inputs": {"a": input}, "output": {"url": "out"}, "code": "x"}
    spec["params"] = {"hour": "$(time-4h:%H)"}
    return with_time(parse_spec(spec), datetime(2026, 3, 2, 2, tzinfo=UTC), UTC).inputs["a"].where


@pytest.mark.parametrize(
    ("day", "hour"),
    [
        ({"from": "$(time-4h:%F)"}, {"from": "$(time-4h:%H)"}),
        ({"from": "$(time-4h:%F)"}, {"from": "$(params.hour)"}),
        ({"in": ["$(time:%F)"]}, {"from": "$(time-4h:%H)"}),
        ({"to": "$(time:%F)"}, {"to": "$(time:%H)"}),
    ],
)
def test_ranges_that_move_apart_are_refused(day, hour):
    with pytest.raises(ManifestError, match="bounds day and hour apart"):
        for_a_tick(day=day, hour=hour)


def test_one_hour_or_fixed_hours_may_be_bounded_apart():
    day, hour = (dict.fromkeys(["from", "to"], f"$(time-4h:{each})") for each in ("%F", "%H"))
    assert for_a_tick(day=day, hour=hour)["hour"] == Bounds("22", "22")
    assert for_a_tick(day={"from": day["from"]}, hour={"from": 9})["day"] == Bounds("2026-03-01")
