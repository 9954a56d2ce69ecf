"""The neighbours of an output that is one folder of a larger table, such as `orders/day=3`."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import islice

from podfold.protocol.pieces import Entry
from podfold.store import Store
from podfold.tables.folder_names import parse_folder_name
from podfold.tables.layout import format_of, is_visible, join

# Each of these has agreed with its own neighbours, and a table may have thousands of folders.
MOST_SIBLINGS = 16


def sibling_files(store: Store, url: str, table: str, format: str) -> list[Entry]:
    """A file of the table from each of the nearest other folders. None if `url` is no partition."""
    names: list[str] = []
    root = url
    while parse_folder_name(root.rpartition("/")[2]) and not root.rpartition("/")[0].endswith("/"):
        root, _, name = root.rpartition("/")
        names.insert(0, name)
    folders = (folder for folder in _nearest_first(store, root, names) if folder != url)
    found = (_a_file(store, join(folder, table), format) for folder in folders)
    return list(filter(None, islice(found, MOST_SIBLINGS)))


def _nearest_first(store: Store, folder: str, names: Sequence[str]) -> Iterator[str]:
    if not names:
        yield folder
        return
    start = f"{folder}/{names[0].partition('=')[0]}="
    urls = sorted(
        each.rstrip("/")
        for each in store.list_level(folder)
        if isinstance(each, str) and each.startswith(start)
    )
    place = bisect(urls, f"{folder}/{names[0]}")
    for index in sorted(range(len(urls)), key=lambda index: abs(index + 0.5 - place)):
        yield from _nearest_first(store, urls[index], names[1:])


def _a_file(store: Store, folder: str, format: str) -> Entry | None:
    for file in store.list(folder):
        path = file.url.removeprefix(f"{folder}/")
        if file.size and is_visible(path) and format_of(path) == format:
            return file
    return None
