"""The record of a commit that has begun, and the removal of files that no log came to have.

A coordinator may stand still just before its write, and lose the lease. It has stored an `Intent`
by then. The next run finds that, and takes the log's next place with an empty commit, a fence. Only
then may it remove the files.
"""

from dataclasses import dataclass
from functools import partial

import msgspec
from msgspec.structs import replace

from podfold.coordinator.lake.logs import Logs
from podfold.formats.arrow.column_types import load_schema
from podfold.protocol.history import SuccessMarker
from podfold.protocol.table_files import Placement
from podfold.tables.lake.log import BadTable, TableChange, TableVersion, url_in
from podfold.tables.layout import (
    OutputLayout,
    folder_of,
    is_own_part,
)


class Columns(msgspec.Struct, frozen=True):
    schema: bytes
    partition_by: list[str]
    placement: Placement
    identity: str = ""  # of the table, if it existed


class Intent(msgspec.Struct, frozen=True):
    """What another run needs, to learn whether this one committed, or to see that it never does."""

    tag: str
    tables: dict[str, Columns]
    marker: SuccessMarker
    # A later run has seen the commit in every log. The logs may forget its marks from then on.
    is_confirmed: bool = False


@dataclass(frozen=True)
class Intents:
    logs: Logs

    def all(self) -> list[Intent]:
        store = self.logs.context.store
        found = (store.get(each.url) for each in store.files(self._folder))
        try:
            return [msgspec.json.decode(data, type=Intent) for data in found if data]
        except msgspec.DecodeError as error:
            raise BadTable(f"{self._folder} is damaged ({error}); remove it") from None

    def put(self, intent: Intent) -> None:
        store = self.logs.context.store
        store.retry(store.plain.put, f"{self._folder}/{intent.tag}", msgspec.json.encode(intent))

    def delete(self, intent: Intent) -> None:
        store = self.logs.context.store
        store.retry(store.plain.delete, f"{self._folder}/{intent.tag}")

    def is_whole(self, intent: Intent) -> bool:
        versions = map(self.logs.load, intent.tables)
        return intent.is_confirmed or all(v and intent.marker.run in v.marks for v in versions)

    def settle(self, intent: Intent, *, fence: bool) -> None:
        """Undo a commit that was not made. A whole commit's intent stays, as its record."""
        if intent.is_confirmed:
            return
        self.remove_unused_files(intent, fence=fence)
        if self.is_whole(intent):
            self.put(replace(intent, is_confirmed=True))
        else:
            store, folder = self.logs.context.store, self.logs.context.run.output_url
            store.retry(store.plain.delete, OutputLayout(folder, intent.tag).bad_records_url)
            self.delete(intent)

    def remove_unused_files(self, intent: Intent, *, fence: bool) -> None:
        store, fenced = self.logs.context.store, f"{intent.tag}-fenced"

        def is_open(name: str, latest: TableVersion | None, change: TableChange) -> bool:
            marks = latest.marks if latest else ()
            return fence and intent.marker.run not in marks and fenced not in marks

        for name, columns in intent.tables.items():
            empty = TableChange(
                [fenced],
                columns.placement,
                load_schema(columns.schema),
                columns.partition_by,
                is_fence=True,
            )
            latest = self.logs.add_to_log(name, empty, is_open)
            # A table that was renamed has taken its marks along, and may have these files.
            is_same = columns.identity == (latest.identity if latest else "")
            is_ours = not columns.identity and intent.marker.run == self.logs.context.run.id
            if (is_same or is_ours) and not (latest and intent.tag in latest.marks):
                names = [*latest.files, *latest.former_files] if latest else []
                named = set(map(url_in, names))
                urls = {file.url for file in store.files(columns.placement.folder)} - named
                own = sorted(url for url in urls if is_tagged(url, intent.tag))
                store.retry_all([partial(store.plain.delete, url) for url in own])
                for folder in sorted(set(map(folder_of, own)), reverse=True):
                    store.plain.prune(folder, subfolders=False)

    @property
    def _folder(self) -> str:
        return f"{self.logs.context.run.private_url}/intents"


def is_tagged(path: str, tag: str = "") -> bool:
    return is_own_part(path) and f"-run-{tag}" in path.rpartition("/")[2]
