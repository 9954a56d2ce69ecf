"""`approx_distinct`. Only a process that meets a key with many values imports `datasketches`."""

import struct
from typing import Any

from podfold.agg import core
from podfold.agg.base import Checked
from podfold.agg.identity import COUNTABLE, identity

LOG2_REGISTERS = 14  # a standard error of 1.04 / sqrt(2**14), or 0.8%
MOST_EXACT_VALUES = 256  # of a key whose count is exact
HASH_BYTES, COUPON_BYTES = 16, 4

# A small sketch is stored as a header and its coupons, in every language of Apache DataSketches.
# The header says: 3 words, version 1, HyperLogLog, its registers, a table of 2**5 slots to start
# with, compact, and a set that will become a byte for each register. Then comes the count.
_SET_HEADER = bytes([3, 1, 7, LOG2_REGISTERS, 5, 8, 0, 9])
MOST_IN_A_SET = 1024  # The format allows 1,536.

State = tuple[bytes, bytes]  # hashes, and a sketch; one of them is empty


class ApproxDistinct(Checked):
    """The state has a 128-bit hash of each different value, or if they are too many, a sketch.

    Too many stay so whatever is added. So whether a key is counted exactly depends only on its
    values, and not on how they were split.
    """

    name, takes = "approx_distinct", COUNTABLE
    most_gathered = 256

    def merge_all(self, states: list[Any]) -> State | None:
        if not (states := [state for state in states if state is not None]):
            return None
        hashes, sketches = zip(*states, strict=True)
        return _state(b"".join(hashes), [*filter(None, sketches)])

    def _lift_all(self, values: list[Any]) -> State:
        return _state(core.hash_values(values, identity), [])

    def _merge(self, a: State, b: State) -> State | None:
        return self.merge_all([a, b])

    def _finish(self, state: State) -> int:
        hashes, sketch = state
        if not sketch:
            return len(hashes) // HASH_BYTES
        # Registers that were never merged would use an estimator that depends on the order of
        # their values. A union with themselves changes nothing else.
        has_registers = len(sketch) > 2**LOG2_REGISTERS
        return round(float(_union([sketch] * (1 + has_registers)).get_estimate()))

    def _of_nothing(self) -> int:
        return 0


def _state(hashes: bytes, sketches: list[bytes]) -> State:
    if not sketches and (few := core.without_repeats(hashes, MOST_EXACT_VALUES)) is not None:
        return few, b""
    coupons, step = core.coupons(hashes), MOST_IN_A_SET * COUPON_BYTES
    sketches += [_small_sketch(coupons[at : at + step]) for at in range(0, len(coupons), step)]
    if len(sketches) == 1:
        return b"", sketches[0]
    import datasketches

    # A byte for each register is quicker to merge than four bits, and the shuffle compresses it.
    return b"", _union(sketches).get_result(datasketches.HLL_8).serialize_compact()


def _small_sketch(coupons: bytes) -> bytes:
    return _SET_HEADER + struct.pack("<I", len(coupons) // COUPON_BYTES) + coupons


def _union(sketches: list[bytes]) -> Any:
    import datasketches

    union = datasketches.hll_union(LOG2_REGISTERS)
    for sketch in sorted(sketches, key=len, reverse=True):  # The first is copied, and not added.
        union.update(datasketches.hll_sketch.deserialize(sketch))
    return union
