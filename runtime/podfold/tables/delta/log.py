"""From a Delta log to a snapshot: its last whole checkpoint, and then each later commit."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import unquote

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from podfold.errors import NotFound
from podfold.prefetch import prefetch
from podfold.spec.urls import from_hadoop
from podfold.store import ReadStore
from podfold.tables.delta.actions import Action, File, Metadata, Protocol, Transaction, unreadable
from podfold.tables.lake.log import BadTable

LOG = "_delta_log"
_READS_AT_ONCE = 16
_COMMIT = re.compile(r"([0-9]{20})\.json")
_CHECKPOINT = re.compile(
    r"(?P<version>[0-9]{20})\.checkpoint"
    r"(\.[0-9]{10}\.(?P<parts>[0-9]{10})|\.(?P<id>[-0-9a-f]{36}))?\.(parquet|json)"
)
_COLUMNS = [
    *(f"{kind}.{name}" for kind in ("add", "remove") for name in File.__struct_encode_fields__),
    *("metaData", "protocol", "txn", "sidecar.path"),
]

# A delete gives a file another vector. It removes the file with the old one and adds it with the
# new, in either order, so the path alone would not do.
Key = tuple[str, str, int | None]


@dataclass
class Snapshot:
    url: str
    version: int
    protocol: Protocol
    metadata: Metadata
    files: dict[Key, File] = field(default_factory=dict)
    removed: dict[Key, File] = field(default_factory=dict)
    transactions: dict[str, Transaction] = field(default_factory=dict)
    checkpoint: int = -1  # the version that it was replayed from

    def url_of(self, path: str) -> str:
        """Whoever can write the log could otherwise have us read whatever our credentials reach."""
        url = _decoded(path)
        if not re.match(r"/|\w+:/", url):
            url = f"{self.url}/{url}"
        if not url.startswith(f"{self.url}/") or "/../" in url.removeprefix(self.url):
            raise BadTable(
                f"the table {self.url} has a file outside its folder, as a shallow clone does: "
                f"{url}; read a deep clone of it"
            )
        return url


def commit_url(table: str, version: int) -> str:
    return f"{table}/{LOG}/{version:020}.json"


def load(store: ReadStore, table: str, version: int | None = None) -> Snapshot | None:
    """The latest version, unless another is named. None if there is no table."""
    listed = store.list_level(f"{table}/{LOG}/")
    names = [each.url.rpartition("/")[2] for each in listed if not isinstance(each, str)]
    checkpoints = _whole_checkpoints(names)
    versions = [int(match[1]) for name in names if (match := _COMMIT.fullmatch(name))]
    if not (versions or checkpoints):
        return None
    last = max([*versions, *checkpoints]) if version is None else version
    first = max((each for each in checkpoints if each <= last), default=-1)
    urls = [f"{table}/{LOG}/{name}" for name in checkpoints.get(first, ())]
    # By number, since a listing may show a commit that was made meanwhile, and miss the one before.
    urls += [commit_url(table, each) for each in range(first + 1, last + 1)]
    count = _READS_AT_ONCE
    entries = prefetch(partial(_actions, store, table), urls, threads=count, ahead=count)
    snapshot = _replay(table, last, (action for entry in entries for action in entry))
    snapshot.checkpoint = first
    if features := unreadable(snapshot.protocol):
        raise BadTable(
            f"the Delta table {table} needs {', '.join(features)}, which podfold does not "
            "implement; drop that feature from the table, or copy its rows to another"
        )
    return snapshot


def _whole_checkpoints(names: Iterable[str]) -> dict[int, list[str]]:
    found = defaultdict(list)
    for match in filter(None, map(_CHECKPOINT.fullmatch, names)):
        found[int(match["version"]), int(match["parts"] or 1), match["id"]].append(match[0])
    return {version: each for (version, parts, _), each in found.items() if len(each) == parts}


def _actions(store: ReadStore, table: str, url: str) -> list[Action]:
    try:
        data = store.read(url)
        if url.endswith(".json"):
            actions = msgspec.json.Decoder(Action).decode_lines(data)
        else:
            actions = msgspec.convert(list(_rows(data)), list[Action])
        if not data:
            raise ValueError("it is empty")
    except (NotFound, ValueError, OSError, msgspec.DecodeError, pa.ArrowException) as error:
        raise BadTable(
            f"{url}, which says which of the table's files count, cannot be read ({error}); "
            "restore it"
        ) from None
    for name in [unquote(each.sidecar.path).rpartition("/")[2] for each in actions if each.sidecar]:
        actions += _actions(store, table, f"{table}/{LOG}/_sidecars/{name}")
    return actions


def _rows(checkpoint: bytes) -> Iterator[dict[str, object]]:
    table = pq.ParquetFile(pa.BufferReader(checkpoint)).read(_COLUMNS, use_threads=False)
    for kind in table.column_names:
        for action in table[kind].drop_null().to_pylist(maps_as_pydicts="strict"):
            yield {kind: action}


def _replay(table: str, version: int, actions: Iterable[Action]) -> Snapshot:
    files: dict[Key, File] = {}
    removed: dict[Key, File] = {}
    protocol, metadata, transactions = None, None, {}
    for action in actions:
        if action.add:
            files[key := _key(action.add)] = action.add
            removed.pop(key, None)
        elif action.remove:
            removed[key := _key(action.remove)] = action.remove
            files.pop(key, None)
        elif action.txn:
            transactions[action.txn.app_id] = action.txn
        protocol, metadata = action.protocol or protocol, action.meta_data or metadata
    if not (protocol and metadata):
        raise BadTable(f"{table}/{LOG} lacks the table's protocol or schema; restore it")
    return Snapshot(table, version, protocol, metadata, files, removed, transactions)


def _decoded(path: str) -> str:
    """A file may be added as /a/b and removed as file:///a/b."""
    return from_hadoop(unquote(path))


def _key(file: File) -> Key:
    if vector := file.deletion_vector:
        return _decoded(file.path), vector.path_or_inline_dv, vector.offset
    return _decoded(file.path), "", None
