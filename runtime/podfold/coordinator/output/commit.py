"""Making the winners' parts visible, and then _SUCCESS.

`prepare` lists every part as an unpublished upload, and says what each will replace. Once that
`Commit` is in the journal, any coordinator can `carry_out` all of it, any number of times.

Even _SUCCESS is an upload. So a run that takes the output over needs only to abort the uploads it
finds, and whoever held the output before can add nothing more to it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import msgspec
from msgspec import UNSET

from podfold.coordinator import bad_records
from podfold.coordinator.output import replacing, tables
from podfold.coordinator.output.agreement import neighbours
from podfold.coordinator.output.checks import objection
from podfold.coordinator.output.partitions import Coverage
from podfold.coordinator.output.previous import read_previous, upload_record
from podfold.coordinator.state import RunContext
from podfold.coordinator.state.lease import LeaseLost
from podfold.coordinator.state.retrying_store import RetryingStore
from podfold.errors import Conflict
from podfold.protocol.history import FORMAT_VERSION, SuccessMarker
from podfold.protocol.pieces import Entry
from podfold.protocol.pods import Outcome
from podfold.protocol.products import Part, Upload
from podfold.tables.layout import (
    MARKER,
    OutputLayout,
    folder_of,
    join,
    split_folder,
    with_outer_folders,
)

MOST_MARKER_UPLOADS = 3


class Commit(msgspec.Struct, frozen=True):
    uploads: list[Upload]
    marker: SuccessMarker
    old: dict[str, str]  # the ETags of the files to replace or remove, by URL
    outcome: Outcome
    record: Upload  # names the files and folders that change
    tables: list[str] = []  # of several outputs, those that this run wrote
    kept: list[Entry] = []  # as in `Part`


def prepare(
    context: RunContext,
    parts: Mapping[str, Sequence[Part]],
    inputs: Mapping[str, Sequence[Entry]],
    keep: Callable[[], str],
) -> Commit:
    """`parts` has what the tasks wrote for each table, and `inputs` the files that they read.

    `keep` replaces the kept data, and so is called only once nothing can refuse the commit. What it
    returns continues the first line of the message.
    """
    run, store, layout = context.run, context.store, context.layout
    accepted = context.shared.scheduler.accepted
    previous = read_previous(layout, store, parts.keys())
    if refusal := objection(run, previous.files.values(), context.lease.record):
        raise refusal
    written = [tables.gather(context, name, each) for name, each in parts.items()]
    by_path = {path: file for table in written for path, file in table.files.items()}
    read = Coverage.of_inputs(run.spec.inputs, inputs)
    fates = replacing.decide(previous, run.spec.output, parts.keys(), by_path.keys(), read)
    widest = {table: path for table, path in previous.widest.items() if path in fates.kept}
    for table in (table for table in written if table.files and table.schema):
        neighbours(run, store, previous, table.name, fates.kept).check(table.schema)
        if table.output.partition_by:
            widest[table.name] = next(iter(table.files))

    # The sort is stable, so a folder's parts stay in their tasks' order even past part-99999.
    paths = sorted([*by_path, *fates.kept], key=folder_of)
    skipped, about_skipped = bad_records.upload(context)
    uploads = [*(each for table in written for each in table.uploads), *filter(None, [skipped])]
    if layout.tag:  # If a late delete takes _SUCCESS, the next run must still know the parts.
        uploads.append(upload_record(context, layout.parts_list_url, [], paths))
    kept = {path: file for path, file in by_path.items() if isinstance(file, Entry)}
    going = [previous.files[path] for path in fates.removed if path not in kept]
    record = upload_record(
        context,
        f"{layout.commits_url}/{run.id}-{context.shared.id}",
        set(map(folder_of, {*by_path, *fates.removed} - kept.keys())),
        {*paths, *fates.removed},
    )

    about_reuse = keep()
    outside = accepted.counters["rowsOutsideWhere"]
    about_output = tables.describe(run.output_url, written, fates.kept, outside)
    lines = [
        f"{about_output}; {about_reuse}" if about_reuse else about_output,
        about_skipped,
    ]
    outcome = context.counted(Outcome(True, "\n".join(filter(None, lines))))
    names = sorted({*parts, *(split_folder(folder_of(path))[0] for path in fates.kept)} - {""})
    marker = SuccessMarker(
        FORMAT_VERSION,
        run.id,
        paths,
        outcome.counters,
        outcome.user_counters,
        names or UNSET,
        widest or UNSET,
    )
    old = {file.url: file.etag for file in [*going, *previous.companions]}
    return Commit(
        uploads, marker, old, outcome, record, list(filter(None, parts)), [*kept.values()]
    )


def carry_out(context: RunContext, commit: Commit) -> None:
    """Each call names the version that it replaces, so a late repeat of it changes nothing."""
    store, lease, layout = context.store, context.lease, OutputLayout(context.run.output_url)
    leftovers = dict(commit.old)

    def delete(urls: Iterable[str]) -> None:
        calls = [partial(store.delete_version_once, url, leftovers.pop(url)) for url in urls]
        store.retry_all(calls, lease.confirm)

    def publish(upload: Upload) -> Callable[[], None]:
        return partial(store.plain.publish, upload, replacing=leftovers.pop(upload.url, None))

    tables.confirm_kept(store, commit.kept)
    store.retry(publish(commit.record))
    if old_marker := leftovers.pop(layout.marker_url, None):
        store.delete_version(layout.marker_url, old_marker)
    delete([url for url in leftovers if url.endswith(f"/{MARKER}")])
    store.retry_all(list(map(publish, commit.uploads)), lease.confirm)
    delete(list(leftovers))
    _prune_emptied_folders(store, layout, commit)
    markers = {
        layout.url_of(join(table, MARKER)): _table_marker(commit.marker, table)
        for table in commit.tables
    }
    _publish_markers(markers | {layout.marker_url: commit.marker}, context)


def abandon(store: RetryingStore, commit: Commit) -> None:
    _abort(store, [commit.record, *commit.uploads])


def outcome_in_marker(store: RetryingStore, url: str, run_id: str) -> Outcome | None:
    data = store.get(OutputLayout(url).marker_url)
    try:
        marker = msgspec.json.decode(data or b"", type=SuccessMarker)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None  # There is none, or it is another tool's.
    if marker.run != run_id:
        return None
    message = f"the output is in {url}"
    return Outcome(True, message, counters=marker.counters, user_counters=marker.user_counters)


def _prune_emptied_folders(store: RetryingStore, layout: OutputLayout, commit: Commit) -> None:
    old = (layout.path_of(url) for url in commit.old if not layout.is_private(url))
    emptied = with_outer_folders(old) - with_outer_folders(commit.marker.files)
    for folder in sorted(emptied, reverse=True):
        store.retry(store.plain.prune, layout.url_of(folder), subfolders=False)


def _table_marker(marker: SuccessMarker, table: str) -> SuccessMarker:
    """The counters are the whole job's, so only the output's own _SUCCESS has them."""
    prefix = f"{table}/"
    paths = [path.removeprefix(prefix) for path in marker.files if path.startswith(prefix)]
    return SuccessMarker(marker.version, marker.run, paths, {}, {})


def _publish_markers(markers: Mapping[str, SuccessMarker], context: RunContext) -> None:
    """Upload each _SUCCESS, renew the lease, and publish them in order.

    AWS refuses to complete an upload whose key was written or deleted after the upload began. So
    _SUCCESS cannot be uploaded with the parts, before the old one is deleted. And if a predecessor
    wakes and repeats that delete, the upload may be spoilt and has to be made again.

    The renewal keeps the fence. A run that took the lease before it makes it fail. A run that takes
    the lease after it finds the uploads, and aborts them.
    """
    store, root = context.store, context.run.output_url
    pending = {url: msgspec.json.encode(marker) + b"\n" for url, marker in markers.items()}

    def publish(upload: Upload) -> bool:
        try:
            store.retry(store.plain.publish, upload)
        except Conflict:
            store.retry(store.plain.abort, upload)
            # A predecessor of this run may have published its own copy.
            if (found := store.get(upload.url)) not in (None, pending[upload.url]):
                raise
            return found is not None
        return True

    for _ in range(MOST_MARKER_UPLOADS):
        uploads = {url: store.upload(url, data, root=root) for url, data in pending.items()}
        try:
            context.lease.renew()
            for url, upload in uploads.items():
                if not publish(upload):
                    break
                del pending[url]
        except (LeaseLost, Conflict):
            _abort(store, (uploads[url] for url in pending))
            raise
        if not pending:
            return
        _abort(store, (uploads[url] for url in pending))
    url = next(iter(pending))
    raise Conflict(f"the store refused {url} {MOST_MARKER_UPLOADS} times; run the job again")


def _abort(store: RetryingStore, uploads: Iterable[Upload]) -> None:
    store.retry_all([partial(store.plain.abort, upload) for upload in uploads])
