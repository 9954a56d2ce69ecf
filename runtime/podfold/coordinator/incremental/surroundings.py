"""What a step's mappers get from earlier steps besides their records, which only a run can tell."""

from collections.abc import Collection, Sequence

import xxhash

from podfold.coordinator.state.retrying_store import RetryingStore
from podfold.protocol.pieces import Piece
from podfold.steps.stored import comparable, read_stored
from podfold.store import Blob


def digest_of(
    store: RetryingStore, sides: Sequence[Sequence[Piece]], types_read: Collection[bytes]
) -> str:
    """It depends on the side datasets' records, and not on the tasks that happened to make them."""

    def read() -> str:
        digest = xxhash.xxh3_128(repr(sorted(types_read)).encode())
        for pieces in sides:
            digest.update(b"side")
            for piece in pieces:
                for batch in read_stored(Blob(store.plain, piece.file, piece.file.url), piece):
                    for record in comparable(batch):
                        digest.update(record)
        return digest.hexdigest()

    return store.retry(read)
