"""The built-in aggregators that estimate, in a few kilobytes for each key.

A state is a sketch from `datasketches`, serialized: each is made of many values at once.
"""

import math
from dataclasses import dataclass
from typing import Any

import datasketches

from podfold.agg.base import Builtin
from podfold.agg.exact import plain

LOG2_REGISTERS = 14  # a standard error of 1.04 / sqrt(2**14), or 0.8%
COMPRESSION = 200


def _identity(value: object) -> str:
    """Text that is equal for equal values. The sketch itself would ignore an empty string."""
    if isinstance(value, tuple):
        return f"({','.join(map(_identity, plain([*value])))})"
    if isinstance(value, float) and value.is_integer():
        return repr(int(value))
    if isinstance(value, set | frozenset | dict) or type(value).__repr__ is object.__repr__:
        raise TypeError(f"a {type(value).__name__} cannot be counted; yield it as a str or tuple")
    return repr(value)


class ApproxDistinct(Builtin):
    def lift_all(self, values: list[Any]) -> bytes:
        sketch = datasketches.hll_sketch(LOG2_REGISTERS)
        for identity in set(map(_identity, plain(values))):
            sketch.update(identity)
        return bytes(sketch.serialize_compact())

    def merge(self, a: bytes, b: bytes) -> bytes:
        union = datasketches.hll_union(LOG2_REGISTERS)
        for state in (a, b):
            union.update(datasketches.hll_sketch.deserialize(state))
        return bytes(union.get_result().serialize_compact())

    def finish(self, state: bytes) -> int:
        return round(float(datasketches.hll_sketch.deserialize(state).get_estimate()))


@dataclass
class Quantiles(Builtin):
    fractions: tuple[float, ...]

    def lift_all(self, values: list[Any]) -> bytes:
        digest = datasketches.tdigest_double(COMPRESSION)
        for value in values:
            if not math.isfinite(value):
                raise ValueError(f"{value} has no place among quantiles; leave it out")
            digest.update(float(value))
        return bytes(digest.serialize())

    def merge(self, a: bytes, b: bytes) -> bytes:
        digest = datasketches.tdigest_double.deserialize(a)
        digest.merge(datasketches.tdigest_double.deserialize(b))
        return bytes(digest.serialize())

    def finish(self, state: bytes) -> list[float]:
        digest = datasketches.tdigest_double.deserialize(state)
        return [digest.get_quantile(fraction) for fraction in self.fractions]
