"""Which values count as one, for `count_distinct` and `approx_distinct`."""

import datetime as dt
from decimal import Context, Decimal
from typing import Any

from podfold.agg.scalars import is_numpy, python_scalar

COUNTABLE = "strings, numbers, times, and tuples of those"
_PLAIN_TYPES = {str, int}
_SCALAR_TYPES = {str, int, bool, float}
_MOST_DIGITS = 4300  # of an integer that Python will print


def identities(values: list[Any]) -> set[str]:
    if set(map(type, values)) <= _PLAIN_TYPES:
        return set(map(repr, set(values)))
    return {identity(value) for value in values}


def identity(value: object) -> str:
    """Text that is equal for equal values."""
    if type(value) not in _SCALAR_TYPES and is_numpy(value):
        value = python_scalar(value)
    if type(value) in (str, int, bool):
        return repr(value)
    if isinstance(value, tuple | list):
        items = ",".join([identity(item) for item in value])
        return f"({items})" if isinstance(value, tuple) else f"[{items}]"
    if isinstance(value, str):
        return str.__repr__(value)
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, float):
        return repr(int(value)) if value.is_integer() else float.__repr__(value)
    if isinstance(value, Decimal):
        return _decimal_identity(value)
    if isinstance(value, dt.datetime):
        offset = value.utcoffset()
        elapsed = value.replace(tzinfo=None) - dt.datetime(1970, 1, 1) - (offset or dt.timedelta())
        nanoseconds = 1000 * (elapsed // dt.timedelta(microseconds=1))
        nanoseconds += getattr(value, "nanosecond", 0)  # pandas has them
        return f"{'local' if offset is None else 'UTC'} time {nanoseconds}"
    if isinstance(value, set | frozenset | dict) or type(value).__repr__ is object.__repr__:
        raise TypeError(f"a {type(value).__name__} cannot be counted")
    return repr(value)


def _decimal_identity(value: Decimal) -> str:
    if value.is_nan():
        return "nan"
    if Decimal(float(value)) == value:
        return identity(float(value))
    if value == value.to_integral_value() and value.adjusted() < _MOST_DIGITS:
        return repr(int(value))
    return repr(value.normalize(Context(prec=len(value.as_tuple().digits))))
