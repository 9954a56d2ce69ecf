"""The rows of a file that its table has deleted, by their positions."""

import struct
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from podfold.errors import JobError
from podfold.formats.parquet.row_groups import GroupReader
from podfold.formats.reading import BATCH_BYTES
from podfold.protocol.pieces import Deletes, Entry
from podfold.store import Blob, ReadStore

if TYPE_CHECKING:
    from pyroaring import BitMap64

_MAGIC = struct.pack("<I", 1681511377)
_LISTED = ["file_path", "pos"]


def deleted_rows(blob: Blob) -> Callable[[int, int], NDArray[np.int64]] | None:
    """A function from a range of positions to those in it that are deleted."""
    file = blob.entry
    if not file.deletes:
        return None
    from pyroaring import BitMap64

    store = blob.store.for_input(file.input) if file.input else blob.store
    each = ((_listed if one.rows_of else _vector)(store, one, file.url) for one in file.deletes)
    gone = BitMap64.union(BitMap64(), *each)
    return lambda start, stop: np.array((gone & BitMap64(range(start, stop))).to_array(), np.int64)


def _listed(store: ReadStore, deletes: Deletes, of: str) -> "BitMap64":
    """One file may serve many. Its row groups' bounds on the path say which of them to fetch."""
    import pyarrow.compute as pc
    from pyroaring import BitMap64

    gone, path = BitMap64(), deletes.rows_of
    try:
        file = GroupReader(Blob(store, Entry(deletes.url, deletes.end, ""), deletes.url), _LISTED)
        leaf = [each[0] for each in file.paths].index("file_path")
        for index in range(file.metadata.num_row_groups):
            paths = file.metadata.row_group(index).column(leaf).statistics
            if paths is None or not paths.has_min_max or paths.min <= path <= paths.max:
                for batch in file.batches(index, BATCH_BYTES, 65536):
                    own = pc.equal(batch["file_path"], path)
                    gone.update(batch["pos"].filter(own).to_pylist())
    except (pa.ArrowInvalid, OSError, KeyError, ValueError) as error:
        raise JobError(
            f"{deletes.url}, which lists the deleted rows of {of}, is damaged ({error}); restore "
            "it, or restore an earlier version of the table"
        ) from None
    return gone


def _vector(store: ReadStore, deletes: Deletes, of: str) -> "BitMap64":
    """Both formats store a length, a magic number, a Roaring bitmap and a checksum."""
    from pyroaring import BitMap64

    data, is_sound = deletes.inline, True
    if deletes.url:
        framed = store.read(deletes.url, deletes.start, deletes.end)
        data = framed[4:-4]
        is_sound = framed[:4] + framed[-4:] == struct.pack(">II", len(data), zlib.crc32(data))
    if not (is_sound and data.startswith(_MAGIC)):
        raise JobError(
            f"the deletion vector of {of}, in {deletes.url or 'the log'}, is damaged; restore it, "
            "or restore an earlier version of the table"
        )
    return BitMap64.deserialize(data[len(_MAGIC) :])
