"""Other tools' records of which files in a folder count. They are followed, or refused."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

import msgspec

from podfold.errors import JobError
from podfold.protocol.pieces import Entry
from podfold.spec.base import LOGGED_FORMATS
from podfold.store import ReadStore
from podfold.tables.splits.scope import Found, Scope, in_threads, name_of, owner_of, parent_of

_DELTA = re.compile(r"/_delta_log/")
# Hudi's partitions need not be `name=value` folders, but each has a file of that name.
_HUDI = re.compile(r"/\.hoodie(/|_partition_metadata)")
_HIVE_ACID = re.compile(r"/(base|(delete_)?delta_[0-9]{7,})_[0-9]{7,}(_v?[0-9]+)*/")
_ICEBERG = re.compile(r"/metadata/(?:v\d+|\d+-[-0-9a-f]+)(?:\.gz)?\.metadata\.json")
_SPARK_SINK = re.compile(r"/_spark_metadata/")
_SPARK_BATCH = re.compile(r"(?P<number>[0-9]+)(?P<compact>\.compact)?")
_DATABRICKS_MARKER = re.compile(r"/_(?P<state>started|committed)_(?P<id>(vacuum)?[0-9]+)\Z")
_DATABRICKS_PART = re.compile(r"-tid-([0-9]+)-")


class _SinkFile(msgspec.Struct):
    path: str
    action: str = "add"


class _Transaction(msgspec.Struct):
    added: frozenset[str] = frozenset()
    removed: frozenset[str] = frozenset()


def refuse_tables(scope: Scope, found: Found) -> None:
    """Their folders keep files whose rows were deleted or replaced."""
    around = scope.table_folders()
    tables = {
        "Delta": _folders(scope, found, _DELTA, "_delta_log/"),
        "Hudi": _folders(scope, found, _HUDI, ".hoodie/"),
        "Hive ACID": scope.folders_with(_HIVE_ACID, found),
        "Iceberg": scope.folders_with(_ICEBERG, found),
    }
    # An Iceberg table has its files in data/, beside metadata/. The listing may have seen neither.
    unseen = [each for each in found if isinstance(each, str) and name_of(each) == "metadata"]
    if name_of(around[-1]) == "data" and (table := parent_of(around[-1])):
        unseen += filter(scope.has_folder, [f"{table}metadata/"])
    for folder in unseen:
        if any(_ICEBERG.search(file.url) for file in scope.store.list(folder)):
            tables["Iceberg"].add(parent_of(folder))
    for format, folders in tables.items():
        for file in scope.files(found) if folders else ():
            table = owner_of(file.url, folders)
            if table and not file.url.startswith(f"{table}metadata/"):
                remedy = "export the table as plain Parquet"
                if format.lower() in LOGGED_FORMATS:
                    remedy = f"name the table in the input's `url`, with `format: {format.lower()}`"
                raise JobError(
                    f"{table} belongs to a table in the {format} format, which also keeps files "
                    f"whose rows were deleted or replaced; {remedy}"
                )


def spark_sinks(scope: Scope, found: Found) -> dict[str, set[str]]:
    """For each folder that Structured Streaming writes, the names of its committed files.

    The log has whole URLs, which are wrong once the folder is copied, and each name has a UUID.
    """
    folders = _folders(scope, found, _SPARK_SINK, "_spark_metadata/")
    return {each: _sink_names(scope.store, f"{each}_spark_metadata/") for each in folders}


def in_sinks(files: list[Entry], sinks: dict[str, set[str]]) -> list[Entry]:
    def counts(file: Entry) -> bool:
        sink = owner_of(file.url, sinks)
        return not sink or name_of(file.url) in sinks[sink]

    return list(filter(counts, files)) if sinks else files


def _sink_names(store: ReadStore, log: str) -> set[str]:
    """A compact file stands for its own batch and all before it."""
    batches, first = {}, 0
    for file in store.list(log):
        if batch := _SPARK_BATCH.fullmatch(file.url.removeprefix(log)):
            batches[int(batch["number"])] = file.url
            first = max(first, int(batch["number"]) if batch["compact"] else 0)
    names = set()
    for number in range(first, max(batches, default=-1) + 1):
        if number not in batches:
            raise JobError(f"{log} lacks the batch {number}, so nothing says which files count")
        with _decoding(batches[number]), store.open(batches[number]) as lines:
            if lines.readline().strip() != b"v1":
                raise msgspec.DecodeError("its version is not v1")
            for line in filter(bytes.strip, lines):
                entry = msgspec.json.decode(line, type=_SinkFile)
                names.add(name := unquote(name_of(entry.path)))
                if entry.action == "delete":
                    names.remove(name)
    return names


def committed_by_databricks(store: ReadStore, files: list[Entry], found: Found) -> list[Entry]:
    """Each write leaves `_started_ID` in a folder, and then `_committed_ID` with its files."""
    folders = {parent_of(file.url) for file in files}
    started, commits = set(), {}
    for url in (each.url for each in found if isinstance(each, Entry)):
        if (marker := _DATABRICKS_MARKER.search(url)) and parent_of(url) in folders:
            started.add(write := (parent_of(url), marker["id"]))
            if marker["state"] == "committed":
                commits[write] = url

    def read(url: str) -> _Transaction:
        with _decoding(url):
            return msgspec.json.decode(store.read(url), type=_Transaction)

    added, removed = {}, defaultdict[str, set[str]](set)
    for write, transaction in zip(commits, in_threads(read, [*commits.values()]), strict=True):
        added[write] = transaction.added
        removed[write[0]] |= transaction.removed

    def counts(file: Entry) -> bool:
        folder, name = parent_of(file.url), name_of(file.url)
        part = _DATABRICKS_PART.search(name)
        write = (folder, part[1] if part else "")
        is_committed = write not in started or name in added.get(write, ())
        return is_committed and name not in removed[folder]

    return list(filter(counts, files)) if started else files


def _folders(scope: Scope, found: Found, sign: re.Pattern[str], name: str) -> set[str]:
    """Those that have a log of this name, inside the listing or above the root's partition."""
    above = [each for each in scope.table_folders()[1:] if scope.has_folder(each + name)]
    return {*above, *scope.folders_with(sign, found)}


@contextmanager
def _decoding(url: str) -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise JobError(
            f"{url}, which says which of the input's files count, cannot be read ({error}); "
            "restore it, or copy the right files to another folder"
        ) from None
