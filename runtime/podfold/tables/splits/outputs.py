"""Reading podfold's own outputs: exactly the files that `_SUCCESS` lists.

A commit removes the marker before it changes any file, and writes a new one last. So a listing that
is made between two looks at the same marker has the versions of one run. Tasks then read only
those versions, or fail.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from podfold.errors import Conflict, JobError, NotFound
from podfold.protocol.history import SuccessMarker
from podfold.protocol.pieces import Entry
from podfold.store import ReadStore
from podfold.tables.splits.scope import (
    Found,
    Scope,
    in_threads,
    name_of,
    owner_of,
    parent_of,
    unless_denied,
)

_PRIVATE, _MARKER = re.compile(r"/_podfold/"), re.compile(r"/_SUCCESS\Z")
_PART = re.compile(r"part-[0-9]{5}")
_MARKER_START = re.compile(rb'\{\s*"version":\s*[0-9]+,\s*"run":')


class Uncommitted(JobError):
    """An output is not whole. Only its lease tells whether that will pass."""

    reason = "InputUncommitted"
    cause = None

    def __init__(self, folder: str) -> None:
        super().__init__(
            f"{folder} has no _SUCCESS, and may hold both old and new files, because a run has not "
            "finished its commit there; run the job that writes it again"
        )
        self.folder = folder.rstrip("/")


class _Output(NamedTuple):
    marker: Entry | None = None
    files: frozenset[str] | None = None  # their URLs, if the marker is podfold's

    @property
    def is_foreign(self) -> bool:
        return self.marker is not None and self.files is None


def committed(scope: Scope, found: Found) -> tuple[Found, list[Entry]]:
    """A listing without the files that markers leave out, and those markers."""
    if scope.is_file and not _PART.match(scope.pattern[0]):
        return found, []
    outputs = _output_around(scope)
    inner = sorted(_folders_inside(scope, found) - outputs.keys())
    outputs |= zip(inner, in_threads(lambda each: _read(scope.store, each), inner), strict=True)
    outputs = {folder: each for folder, each in outputs.items() if not each.is_foreign}
    if not outputs:
        return found, []
    found = scope.walk()
    markers = [each.marker for each in outputs.values() if each.marker]
    check_markers(scope.store, markers)
    new = _folders_inside(scope, found) - {*inner, *outputs}
    unlisted = _unlisted(scope, found, outputs | dict.fromkeys(new, _Output()))
    return [each for each in found if each not in unlisted], markers


def _unlisted(scope: Scope, found: Found, outputs: dict[str, _Output]) -> set[Entry]:
    """Raises unless each output is whole, or has had no commit yet."""
    for folder, output in outputs.items():
        if not output.marker and scope.has_folder(f"{folder}_podfold/commits/"):
            raise Uncommitted(folder)
    present, unlisted = set(), set()
    for file in scope.files(found):
        present.add(file.url)
        if folder := owner_of(file.url, outputs):
            listed = outputs[folder].files
            if listed is None and _PART.match(name_of(file.url)):
                raise Uncommitted(folder)
            if listed is not None and file.url not in listed:
                unlisted.add(file)
    for folder, output in outputs.items():
        for url in filter(scope.takes, sorted((output.files or frozenset()) - present)):
            raise JobError(
                f"{url} is gone, although {folder}_SUCCESS lists it; run the job that writes it "
                "again, or delete _SUCCESS and _podfold/ there to read what is left"
            )
    return unlisted


def check_markers(store: ReadStore, markers: Iterable[Entry]) -> None:
    """Raises `Uncommitted` if a commit has begun since a marker was read."""

    def check(marker: Entry) -> None:
        now = (store.for_input(marker.input) if marker.input else store).stat(marker.url)
        if now is None or now.etag != marker.etag:
            raise Uncommitted(parent_of(marker.url))

    in_threads(check, list(markers))


def _folders_inside(scope: Scope, found: Found) -> set[str]:
    """Hadoop and Spark leave their markers empty, so those need no look."""
    with_content = [each for each in found if isinstance(each, Entry) and each.size]
    return scope.folders_with(_PRIVATE, found) | scope.folders_with(_MARKER, [*with_content])


def _output_around(scope: Scope) -> dict[str, _Output]:
    """The output that is the root, or has it as a table or a partition."""
    folders = scope.table_folders()
    for folder in filter(None, [*folders, parent_of(folders[-1])]):
        marker = None
        with unless_denied():
            marker = scope.store.stat(f"{folder}_SUCCESS")
        if marker:
            output = _read(scope.store, folder)
            in_table = any(url.startswith(folders[-1]) for url in output.files or ())
            return {folder: output} if folder in folders or in_table or not output.marker else {}
        if scope.has_folder(f"{folder}_podfold/"):
            return {folder: _Output()}
    return {}


def _read(store: ReadStore, folder: str) -> _Output:
    if (marker := store.stat(f"{folder}_SUCCESS")) is None or not marker.size:
        return _Output(marker)
    try:
        with store.open(marker.url, etag=marker.etag) as stream:
            if not _MARKER_START.match(start := stream.read(100)):
                return _Output(marker)
            paths = msgspec.json.decode(start + stream.read(), type=SuccessMarker).files
    except (Conflict, NotFound):
        raise Uncommitted(folder) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise JobError(
            f"{marker.url} is damaged ({error}); run the job that writes it again"
        ) from None
    return _Output(marker, frozenset(folder + path for path in paths))
