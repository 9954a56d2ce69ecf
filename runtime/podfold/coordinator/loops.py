"""Whether a loop goes on. A round is the loop's steps, run once more under the same numbers."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import xxhash

from podfold.coordinator.state.errors import Failed
from podfold.engine import core
from podfold.engine.core import Batch
from podfold.errors import plural
from podfold.protocol.pieces import Piece
from podfold.protocol.shapes import Loop
from podfold.steps.chunks import objects_of
from podfold.steps.stored import read_stored, restored
from podfold.store import Blob, Store


def goes_on(loop: Loop, round: int, added: Mapping[str, int], changed: Callable[[], bool]) -> bool:
    """`added` is what this round, counted from 1, has added to each counter that it used.

    A first round that never used the counter has either settled or watches the wrong name, and
    only its records can tell which.
    """
    name, where = loop.until_zero, f"the loop that starts from step {loop.start + 1}"
    if round == 1 and name and name not in added and changed():
        others = f" (it used {', '.join(map(repr, sorted(added)))})" if added else ""
        raise Failed(
            "UserCode",
            f"{where} watches the counter {name!r}, but its first round changed the records and "
            f"never used that counter{others}; correct the name, or have the round call .add(0)",
        )
    if added.get(name) and round == loop.limit:
        raise Failed(
            "UserCode",
            f"{where} has not settled: round {round:,} still added {added[name]:,} to the counter "
            f"{name!r}; raise iterate's `limit`, or look for records that change for ever",
        )
    return bool(added.get(name))


def about_rounds(rounds: Sequence[int]) -> str:
    """For a run's message. `rounds` has a count for each loop."""
    each = " and ".join(plural(count, "round") for count in rounds)
    return each and f"iterated for {each}, and the counters cover all rounds"


def checksum(store: Store, piece: Piece) -> int:
    """The sum of its records' hashes, which depends on neither their order nor their pieces."""
    batches = read_stored(Blob(store, piece.file, piece.file.url), piece)
    return sum(xxhash.xxh3_128_intdigest(each) for batch in batches for each in _encoded(batch))


def _encoded(batch: Batch) -> Iterable[bytes]:
    """Each record as a value. It decodes no value, which may be of one of the job's classes."""
    if not batch.keys[0]:
        return batch.values
    if not isinstance(chunk := restored(batch)[0], Batch):
        return core.encode_values(objects_of(chunk))
    # A tuple ends with its last item, and None is one byte.
    starts = core.encode_values((key, None) for key in core.decode_keys(batch.keys))
    return (start[:-1] + value for start, value in zip(starts, batch.values, strict=True))
