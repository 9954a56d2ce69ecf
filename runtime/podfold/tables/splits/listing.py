"""Which files an input names: one file, all below a folder, or those that a glob matches."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from podfold.errors import JobError, ManifestError
from podfold.protocol.pieces import Entry
from podfold.spec import Input
from podfold.spec.bounds import Bounds
from podfold.store import ReadStore
from podfold.tables.folder_names import folder_values
from podfold.tables.splits import globs, outputs, table_logs
from podfold.tables.splits.partitions import Partitions, check_folders
from podfold.tables.splits.scope import Found, Scope, parent_of


class InputNotFound(JobError):
    reason = "InputNotFound"


class Listed(Struct, frozen=True):
    files: list[Entry]  # sorted
    markers: list[Entry]  # the _SUCCESS of each podfold output that they lie in


@contextmanager
def _about_names() -> Iterator[None]:
    """A listing reads no record, so the job's status may have the whole of its error."""
    try:
        yield
    except JobError as error:
        error.cause = None
        raise


@_about_names()
def find_input(store: ReadStore, input: Input, name: str) -> Listed:
    """A glob that matches a folder takes all that is below it. Raises `Uncommitted`."""
    urls = globs.alternatives(input.url)
    store = store.for_input(name) if input.storage else store
    # What exists under the very name, braces and all, comes before any glob.
    scopes = [_locate(store, input.url, input, name, as_glob=not urls)]
    if urls and not scopes[0][1]:
        scopes = [_locate(store, url, input, name, as_glob=True) for url in urls]
    parts = [_what_counts(*each) for each in scopes]
    files = {file for part in parts for file in part.files}
    markers = {marker for part in parts for marker in part.markers}
    if input.allow_missing_columns:  # Such a file's value is null, which is in no range.
        bounded = set(input.where_columns)
        files = {file for file in files if bounded <= folder_values(file.partition).keys()}

    def finished(entries: set[Entry]) -> list[Entry]:
        own = (replace(each, input=name if input.storage else "") for each in entries)
        return sorted(map(_with_utf8_name, own), key=lambda file: file.url)

    return Listed(finished(files), finished(markers))


@_about_names()
def check_side_file(store: ReadStore, url: str) -> None:
    """Refuse one that is a podfold output, or lies in one, unless that is whole."""
    outputs.committed(*_locate(store, url, Input(url), "", as_glob=False))


def _described(where: Mapping[str, Bounds]) -> str:
    return ", ".join(
        f"{column} {word} {bound!r}"
        for column, each in where.items()
        for word, bound in (("from", each.from_), ("to", each.to), ("in", each.in_))
        if bound is not None
    )


@_about_names()
def check_files(files: Sequence[Entry], input: Input, name: str) -> None:
    """Refuse an input's files, from all nodes together, before any of them is read."""
    if not files and "$(time" in input.url:
        raise ManifestError(
            f"`inputs.{name}.url` has $(time…), which only a CronMapReduceJob fills in; write the "
            "value itself, or use $(params.NAME)"
        )
    if not files and not input.allow_empty:
        raise InputNotFound(
            f"the input {input.url} matches no file (names that start with _ or . are skipped, as "
            f"is what a _SUCCESS or a table's log leaves out); check `inputs.{name}.url`"
            + (f" and `inputs.{name}.where` ({_described(input.where)})" if input.where else "")
            + f", or set `inputs.{name}.allowEmpty` if it may be empty"
        )
    for choice in () if input.allow_empty else globs.unmatched(input.url, [f.url for f in files]):
        raise InputNotFound(
            f"{choice!r} in the input {input.url} matches no file; correct `inputs.{name}.url`, "
            f"or set `inputs.{name}.allowEmpty` if that may be"
        )
    if not input.allow_missing_columns:
        for file in files:
            check_folders(file, input, name)


def covers(input_url: str, url: str) -> bool:
    """Whether an input lies below the folder `url`, or could read files that are put there."""
    return any(
        globs.matches(globs.names_of(each), globs.names_of(url), folder=True)
        for each in (input_url, *globs.alternatives(input_url))
    )


def _locate(
    store: ReadStore, url: str, input: Input, name: str, *, as_glob: bool
) -> tuple[Scope, Found]:
    names = globs.names_of(url)

    def scope_at(depth: int, *, is_file: bool = False) -> Scope:
        root = fixed = "/".join(names[:depth]) + "/"
        while not f"{input.url}/".startswith(fixed):  # The URL is one of those in braces.
            fixed = parent_of(fixed)
        return Scope(store, root, names[depth:], Partitions(input, name, fixed), is_file)

    if not url.endswith("/") and (file := store.stat(url)):
        return scope_at(len(names) - 1, is_file=True), [file]
    wild = [depth for depth, each in enumerate(names) if as_glob and globs.WILDCARD.search(each)]
    # The deepest folder that exists is the root, so `sales [old]` is a name before it is a glob.
    for depth in [len(names), *reversed(wild)]:
        if found := (scope := scope_at(depth)).walk():
            break
    return scope, found


def _what_counts(scope: Scope, found: Found) -> Listed:
    sinks = {}
    if not scope.is_file:
        table_logs.refuse_tables(scope, found)
        if sinks := table_logs.spark_sinks(scope, found):
            found = scope.walk()  # Only a listing after the log has all of its last batch.
    found, markers = outputs.committed(scope, found)
    files = table_logs.in_sinks(scope.files(found), sinks)
    files = table_logs.committed_by_databricks(scope.store, files, found)
    files = [replace(file, partition=scope.partitions.of(file.url)) for file in files]
    return Listed(files, markers)


def _with_utf8_name(file: Entry) -> Entry:
    """A file's name travels in messages and in the journal, which hold only Unicode."""
    try:
        file.url.encode()
    except UnicodeEncodeError:
        name = file.url.encode(errors="surrogateescape").decode(errors="backslashreplace")
        raise JobError(
            f"the name of the input file {name} is not UTF-8; rename the file, or leave it out of "
            "the input's `url`"
        ) from None
    return file
