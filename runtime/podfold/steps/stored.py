"""A step's records in scratch or in kept data, for later steps to read."""

import pickle
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise

from podfold.attempt.context import Attempt
from podfold.engine import core
from podfold.engine.core import Batch, Column
from podfold.engine.indexed_file import IndexedWriter, Segment, in_memory
from podfold.errors import CorruptData, LostRecords, NotFound
from podfold.protocol.pieces import Piece
from podfold.protocol.products import Stored
from podfold.sealing import Seal
from podfold.steps.chunks import Lines, Objects, Records, Table, objects_of
from podfold.store import Blob

# Not sized from memory, since where the pieces end decides a later step's splits and parts.
STORED_BATCH_BYTES = 256 << 10
STORED_PIECE_BYTES = 2 << 20  # compressed; later steps pack these into splits
# Encoded pairs are stored as they are. Any other record is stored as a value with an empty key, and
# an Arrow batch as one value, whose key is this and its number of rows.
_TABLE_KEY = b"\xff"


class StoredWriter:
    def __init__(self, attempt: Attempt, url: str, stack: ExitStack) -> None:
        """Closing `stack` drops the file, unless it is finished."""
        self._sink = stack.enter_context(attempt.store.create(url, attempt.id))
        self._writer = IndexedWriter(self._sink, Seal(url), attempt.workspace.shuffle.compression)
        self._cuts = [0]
        self.rows = self._data_bytes = 0

    def write(self, chunk: Records | Lines) -> None:
        assert not isinstance(chunk, Lines), "only a Streaming step makes lines, and it is the last"
        for batch in storable(chunk):
            self._writer.write_run([batch])
            self._data_bytes += batch.data_bytes
            self.rows += len(chunk.batch if isinstance(chunk, Table) else batch)
            if self._writer.size - self._cuts[-1] >= STORED_PIECE_BYTES:
                self._cuts.append(self._writer.size)

    def finish(self) -> Stored:
        if self._writer.size == 0:
            return Stored([])
        # Durable, since the step that could make it again is over by the time it is read.
        file = self._sink.save(durable=True)
        pieces = [Piece(file, a, b) for a, b in pairwise([*self._cuts, file.size]) if a < b]
        return Stored(pieces, self._data_bytes)


def storable(chunk: Records) -> Iterator[Batch]:
    if isinstance(chunk, Batch):
        yield chunk
    elif isinstance(chunk, Table):
        import pyarrow as pa

        # A slice would be pickled with all that it is a slice of.
        compact = pa.concat_batches([chunk.batch])
        yield Batch(Column([b"%b%d" % (_TABLE_KEY, len(compact))]), Column([pickle.dumps(compact)]))
    else:
        records = iter(chunk.records)
        while len(batch := core.encode_any(records, STORED_BATCH_BYTES)):
            yield batch


def read_stored(blob: Blob, piece: Piece) -> Iterator[Batch]:
    """It asks for no version of the file: the seal tells, and a `chmod` then does no harm."""
    url = piece.file.url
    try:
        copy = in_memory(blob.store.read(url, piece.start, piece.end))
        segment = Segment(blob.read, Seal(url), piece.start, piece.end)
        yield from segment.from_copy(copy, piece.start).batches()
    except (NotFound, CorruptData):
        raise LostRecords(url) from None


def rows_in(batch: Batch) -> int:
    key = batch.keys[0]
    return int(key.removeprefix(_TABLE_KEY)) if key.startswith(_TABLE_KEY) else len(batch)


def restored(batch: Batch) -> tuple[Records, int]:
    """The records that `storable` was given, as new objects, and how many there are."""
    if batch.keys[0].startswith(_TABLE_KEY):
        table = pickle.loads(batch.values[0])
        return Table(table), len(table)
    return batch if batch.keys[0] else Objects(core.decode_values(batch.values)), len(batch)


def framed(batch: Batch) -> Iterator[bytes]:
    """Each pair as bytes, for a digest."""
    pairs = zip(batch.keys, batch.values, strict=True)
    return (b"%d %d %b%b" % (len(key), len(value), key, value) for key, value in pairs)


def comparable(batch: Batch) -> Iterator[bytes]:
    """The same of a stored batch. Equal Arrow batches may differ in the bytes under a null."""
    if not batch.keys[0].startswith(_TABLE_KEY):
        return framed(batch)
    values = core.encode_values(objects_of(restored(batch)[0]))
    return (b"%d %b" % (len(value), value) for value in values)
