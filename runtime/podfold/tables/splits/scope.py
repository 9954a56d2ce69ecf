"""The part of a store that one URL names, and its listing.

Under `where`, folders are listed one level at a time, and only those within the bounds are entered.
Once a folder's path has every column of `where`, one listing takes all that is below it.
HDFS has no such listing, and may deny folders beside the input, so it is always listed by levels.
"""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from podfold.errors import DiskError, JobError, StoreUnavailable
from podfold.protocol.pieces import Entry
from podfold.spec.urls import HDFS, scheme_of
from podfold.store import ReadStore
from podfold.tables.folder_names import parse_folder_name
from podfold.tables.splits import globs
from podfold.tables.splits.partitions import Partitions

T = TypeVar("T")
R = TypeVar("R")

# Files, and the URLs of the folders that were seen but perhaps not entered. Those end in a slash.
Found = list[Entry | str]

_FOLDER_MARKERS = ("/", "_$folder$")  # empty objects that S3 consoles and Hadoop leave behind
_LISTING_THREADS = 8


@dataclass(frozen=True)
class Scope:
    store: ReadStore
    root: str  # a folder
    pattern: Sequence[str]  # what follows it in the URL
    partitions: Partitions
    is_file: bool = False  # The pattern is the name of one file.

    def walk(self) -> Found:
        def look(folder: str) -> Found:
            settled = self.partitions.is_settled(folder) and scheme_of(folder) is not HDFS
            return list(self.store.list(folder) if settled else self.store.list_level(folder))

        if self.is_file:
            return list(filter(None, [self.store.stat(self.root + self.pattern[0])]))
        found = level = look(self.root)
        while folders := [each for each in level if isinstance(each, str) and self.enters(each)]:
            level = [each for listing in in_threads(look, folders) for each in listing]
            found = found + level
        return found

    def enters(self, folder: str) -> bool:
        """Whether a folder below the root may hold files of the input."""
        names = folder[len(self.root) :].split("/")[:-1]
        fits = globs.matches(self.pattern, names, folder=True, hidden=self.partitions.is_hidden)
        return fits and self.partitions.admits(folder)

    def takes(self, url: str) -> bool:
        if not url.startswith(self.root) or url.endswith(_FOLDER_MARKERS):
            return False
        names, hidden = url[len(self.root) :].split("/"), self.partitions.is_hidden
        if self.is_file:
            return names == self.pattern and self.partitions.admits(url)
        fits = globs.matches(self.pattern, names, folder=False, hidden=hidden)
        return fits and self.partitions.admits(url)

    def files(self, found: Found) -> list[Entry]:
        return [each for each in found if isinstance(each, Entry) and self.takes(each.url)]

    def folders_with(self, sign: re.Pattern[str], found: Found) -> set[str]:
        """The entered folders that have something whose path from there starts with `sign`."""
        paths = ((each if isinstance(each, str) else each.url) for each in found)
        signs = filter(None, (sign.search(path, len(self.root) - 1) for path in paths))
        return set(filter(self.enters, {each.string[: each.start() + 1] for each in signs}))

    def table_folders(self) -> list[str]:
        """The root, and the folders above it as far as the first that is no partition."""
        folders = [self.root]
        while parse_folder_name(name_of(folders[-1])) and (parent := parent_of(folders[-1])):
            folders.append(parent)
        return folders

    def has_folder(self, folder: str) -> bool:
        with unless_denied():
            return next(iter(self.store.list_level(folder)), None) is not None
        return False


@contextmanager
def unless_denied() -> Iterator[None]:
    """A job may have the right to read its input and nothing around it."""
    try:
        yield
    except (StoreUnavailable, DiskError):
        raise
    except JobError:
        pass


def name_of(url: str) -> str:
    return globs.names_of(url)[-1]


def parent_of(url: str) -> str:
    """The folder that holds a file or a folder. A bucket and `/` have none."""
    is_top = re.fullmatch(r"(\w+://[^/]*)?/?", url)
    return "" if is_top else url[: url.rfind("/", 0, -1) + 1]


def owner_of(url: str, folders: Container[str]) -> str:
    """The innermost of the folders that has the file as data, and not under a hidden name."""
    while url and url not in folders:
        if globs.is_hidden(name := name_of(url)) and not parse_folder_name(name):
            return ""
        url = parent_of(url)
    return url


def in_threads(call: Callable[[T], R], items: Sequence[T]) -> list[R]:
    if len(items) < 2:
        return list(map(call, items))
    with ThreadPoolExecutor(_LISTING_THREADS, "list") as pool:
        return list(pool.map(call, items))
