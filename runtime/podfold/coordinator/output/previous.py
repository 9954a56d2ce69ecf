"""What an output folder holds before a commit, and the record that a commit leaves while it works.

A commit removes only files that something vouches for: a _SUCCESS, or the record of an earlier
commit. A commit that is abandoned halfway leaves no _SUCCESS, and some partitions with both old
and new files. So it first publishes a record of all those files and of the folders that it will
change, and the clean-up removes such records only once there is a _SUCCESS again.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import msgspec

from podfold.coordinator.state import RunContext
from podfold.coordinator.state.retrying_store import RetryingStore
from podfold.errors import StoreError
from podfold.protocol.pieces import Entry
from podfold.protocol.products import Upload
from podfold.tables.layout import (
    MARKER,
    OutputLayout,
    folder_of,
    is_part,
    is_visible,
    join,
    nested_outputs,
    outer_folder,
    split_folder,
    with_outer_folders,
)

MAX_MARKER_BYTES = 256 << 20  # A larger _SUCCESS is not podfold's.
RECORD_VERSION = 2


class _OldMarker(msgspec.Struct):
    files: frozenset[str] | None = None  # Hadoop and Spark list none.
    tables: frozenset[str] = frozenset()
    widest: dict[str, str] = {}


class _CommitRecord(msgspec.Struct):
    version: int
    run: str
    folders: list[str]
    files: list[str] | None = None  # Version 1 lacks them.


@dataclass(frozen=True)
class Previous:
    """All paths are below the output folder."""

    files: dict[str, Entry]  # all except those in _podfold/
    vouched: frozenset[str] = frozenset()  # the data files that a commit may remove
    tables: frozenset[str] = frozenset()  # those in the old _SUCCESS
    torn: frozenset[str] = frozenset()  # the folders that an abandoned commit may have changed
    nested: frozenset[str] = frozenset()  # the folders that are other jobs' outputs
    widest: dict[str, str] = field(default_factory=dict)  # as in `SuccessMarker`
    companions: list[Entry] = field(default_factory=list)  # private files of the old result


def read_previous(layout: OutputLayout, store: RetryingStore, tables: Collection[str]) -> Previous:
    """`tables` are those that the job writes."""
    listing = store.files(layout.url)
    files = {layout.path_of(file.url): file for file in listing if not layout.is_private(file.url)}
    nested = nested_outputs(files)
    visible = {p for p in files if is_visible(p) and not outer_folder(folder_of(p), nested)}
    root = _marker(store, files[MARKER]) if MARKER in files else _OldMarker(frozenset())
    vouched, torn = _vouched_by(root, "", visible), set[str]()
    for file in listing:
        if MARKER not in files and layout.is_commit_record(file.url):
            record = _record(store, file.url)
            torn.update(record.folders)
            vouched.update(record.files or ())
            if record.files is None:
                for table in {"", *tables, *(split_folder(each)[0] for each in record.folders)}:
                    vouched |= _vouched_by(_OldMarker(), table, visible)
    # Other tools, and jobs that wrote one table or partition each, leave markers further down.
    below: dict[str, list[str]] = {}
    for path in visible - vouched:
        table, partition = split_folder(folder_of(path))
        if partition is not None and table in tables:
            for folder in with_outer_folders([path]):
                below.setdefault(folder, []).append(path)
    for folder, paths in below.items():
        if marker := files.get(join(folder, MARKER)):
            vouched |= _vouched_by(_marker(store, marker), folder, paths)
    companions = [file for file in listing if layout.is_companion(file.url)]
    return Previous(
        files, frozenset(vouched & visible), root.tables, frozenset(torn), nested, root.widest,
        companions,
    )  # fmt: skip


def _vouched_by(marker: _OldMarker, folder: str, paths: Iterable[str]) -> set[str]:
    """A marker that lists nothing stands for the part files in its folder and its partitions."""
    if marker.files is not None:
        return {join(folder, path) for path in marker.files}
    prefix = f"{folder}/" if folder else ""
    return {
        path
        for path in paths
        if is_part(path)
        and path.startswith(prefix)
        and all("=" in name for name in path.removeprefix(prefix).split("/")[:-1])
    }


def _marker(store: RetryingStore, file: Entry) -> _OldMarker:
    data = store.get(file.url) if 0 < file.size < MAX_MARKER_BYTES else None
    try:
        return msgspec.json.decode(data or b"", type=_OldMarker)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return _OldMarker()


def _record(store: RetryingStore, url: str) -> _CommitRecord:
    if (data := store.get(url)) is None:
        return _CommitRecord(RECORD_VERSION, "", [], [])
    try:
        return msgspec.json.decode(data, type=_CommitRecord)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StoreError(
            f"{url}, which says what an abandoned commit has changed, is damaged or from a later "
            f"release ({error}); delete the output folder, and write the whole table again"
        ) from None


def upload_record(
    context: RunContext, url: str, folders: Iterable[str], files: Iterable[str]
) -> Upload:
    """It is an upload, so a coordinator that has been replaced cannot add one later."""
    record = _CommitRecord(RECORD_VERSION, context.run.id, sorted(folders), sorted(files))
    return context.store.upload(url, msgspec.json.encode(record))


def remove_records(context: RunContext) -> None:
    """Only for a run that has published its _SUCCESS."""
    store = context.store
    if records := store.files(OutputLayout(context.run.output_url).commits_url):
        # If we were replaced before that listing, it may hold the record of a later run's commit,
        # and then this renewal fails.
        context.lease.renew()
        store.retry(store.plain.delete_all, [file.url for file in records])
