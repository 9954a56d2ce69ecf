"""A step's list of bundles as a file, which all of its reducers read."""

import zlib
from collections.abc import Sequence

import msgspec

from podfold.errors import CorruptData, NotFound
from podfold.protocol.products import Bundle
from podfold.protocol.tasks import ReduceTask
from podfold.sealing import Seal
from podfold.store import Store


def encode_bundles(bundles: Sequence[Bundle], seal: Seal) -> bytes:
    """Their URLs differ little, so they compress well."""
    return seal.close(zlib.compress(msgspec.json.encode(bundles)))


def bundles_of(task: ReduceTask, store: Store) -> list[Bundle]:
    """Those that hold any of the task's partitions."""
    if task.list_url is None:
        return task.bundles
    try:
        data = Seal(task.list_url).open(store.read(task.list_url))
    except (NotFound, CorruptData) as error:
        raise CorruptData(str(error), task.list_url) from None
    bundles = msgspec.json.decode(zlib.decompress(data), type=list[Bundle])
    return [bundle for bundle in bundles if bundle.holds_any(task.span)]
