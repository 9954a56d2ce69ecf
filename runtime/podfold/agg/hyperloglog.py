"""`approx_distinct`. Only a process that meets a key with many values loads `datasketches`."""

import struct
from typing import Any

from podfold.agg import core
from podfold.agg.base import Checked
from podfold.agg.identity import COUNTABLE, identity

LOG2_REGISTERS = 14  # a standard error of 1.04 / sqrt(2**14), or 0.8%
REGISTERS = 2**LOG2_REGISTERS
MOST_EXACT_VALUES = 256  # of a key whose count is exact
HASH_BYTES, COUPON_BYTES = 16, 4

# The stored form of a sketch is the same in every language of Apache DataSketches. A large one is a
# header and its registers. A small one is a header and its coupons, so two are merged by joining
# those. This header says: 3 words, version 1, HyperLogLog, the registers, 2**5 slots to start with,
# compact, and a set that will become a byte for each register. Its last word is the count.
_SET_HEADER = bytes([3, 1, 7, LOG2_REGISTERS, 5, 8, 0, 9])
_FLAGS_AT, _OUT_OF_ORDER = 5, 16
MOST_IN_A_SET = REGISTERS * 3 // 32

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
        import datasketches

        # Without this flag, the estimate would depend on the order in which the values came.
        flagged = bytearray(sketch)
        flagged[_FLAGS_AT] |= _OUT_OF_ORDER
        return round(float(datasketches.hll_sketch.deserialize(bytes(flagged)).get_estimate()))

    def _of_nothing(self) -> int:
        return 0


def _state(hashes: bytes, sketches: list[bytes]) -> State:
    if not sketches and (few := core.without_repeats(hashes, MOST_EXACT_VALUES)) is not None:
        return few, b""
    large = [each for each in sketches if len(each) > REGISTERS]
    small = [each[4 * each[0] :] for each in sketches if len(each) <= REGISTERS]
    coupons, step = b"".join([core.coupons(hashes), *small]), MOST_IN_A_SET * COUPON_BYTES
    sketches = large + [_set_of(coupons[at : at + step]) for at in range(0, len(coupons), step)]
    return b"", sketches[0] if len(sketches) == 1 else _union(sketches)


def _set_of(coupons: bytes) -> bytes:
    return _SET_HEADER + struct.pack("<I", len(coupons) // COUPON_BYTES) + coupons


def _union(sketches: list[bytes]) -> bytes:
    import datasketches

    union = datasketches.hll_union(LOG2_REGISTERS)
    for sketch in sketches:
        union.update(datasketches.hll_sketch.deserialize(sketch))
    # A byte for each register is quicker to merge than four bits, and the shuffle compresses it.
    return bytes(union.get_result(datasketches.HLL_8).serialize_compact())
