"""The files that a run has written for each of its tables. A single output is the table ""."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from podfold import formats
from podfold.coordinator.state import RunContext
from podfold.coordinator.state.retrying_store import RetryingStore
from podfold.errors import Conflict, plural
from podfold.protocol.pieces import Entry
from podfold.protocol.products import Part, Upload, schema_of
from podfold.spec import Output
from podfold.tables.layout import folder_of


@dataclass(frozen=True)
class WrittenTable:
    name: str
    output: Output
    files: dict[str, Upload | Entry]  # by path below the output folder
    schema: bytes | None
    rows: int

    @property
    def uploads(self) -> list[Upload]:
        return [file for file in self.files.values() if isinstance(file, Upload)]

    @property
    def kept(self) -> list[Entry]:
        """As in `Part`."""
        return [file for file in self.files.values() if isinstance(file, Entry)]


@dataclass(frozen=True)
class Keepable:
    """What a sink says of the files that earlier runs wrote for a table."""

    allows: Callable[[str], bool]  # whether the file at a URL may stay, if it is unchanged
    definition: object = None  # what decides their content besides the manifest


def gather(context: RunContext, name: str, parts: Sequence[Part]) -> WrittenTable:
    """The tasks' files. Without partitions, a task that wrote none gets an empty one."""
    run, store, layout = context.run, context.store, context.layout
    output = run.spec.output.of_table(name)
    urls = (layout.part_url(index, output, name) for index in range(len(parts) or 1))
    by_url = dict(zip(urls, parts or [Part()], strict=True))
    schema = schema_of(parts)
    # A Streaming task writes no file only where Hadoop's lazy output would write none.
    fills_gaps = not (output.partition_by or (run.spec.streaming and parts))
    empty: dict[str, Upload] = {}
    if gaps := [url for url, part in by_url.items() if fills_gaps and not part.uploads]:
        empty = store.upload_all(gaps, formats.empty_part(output, schema), root=layout.url)
    files: list[Upload | Entry] = []
    for url, part in by_url.items():
        files += [empty[url]] if url in empty else part.files
    by_path = {layout.path_of(file.url): file for file in files}
    return WrittenTable(name, output, by_path, schema, sum(part.rows for part in parts))


def confirm_kept(store: RetryingStore, files: Sequence[Entry]) -> None:
    for file in store.changed(files):
        raise Conflict(f"{file.url} was changed or removed while the job ran; run the job again")


def describe(url: str, tables: Sequence[WrittenTable], kept: Iterable[str], outside: int) -> str:
    """The first line of a successful run's message. `kept` has the old files that stay."""
    if tables[0].name:
        each = (f"{t.name} ({plural(t.rows, 'row')}, {_files(t)})" for t in tables)
        text = f"wrote {plural(len(tables), 'table')} to {url}: {', '.join(each)}"
    else:
        text = f"wrote {_files(tables[0])} to {url}"
    if folders := set(map(folder_of, kept)):
        text += f", and kept {plural(len(folders), 'other partition')}"
    if count := sum(len(table.kept) for table in tables):
        text += f"; kept {plural(count, 'unchanged file')}"
    if outside:
        text += f"; dropped {plural(outside, 'row')} outside `where`"
    return text


def _files(table: WrittenTable) -> str:
    files = plural(len(table.uploads), "file")
    if not table.output.partition_by:
        return files
    folders = {folder_of(upload.url) for upload in table.uploads}
    return f"{files} in {plural(len(folders), 'partition')}"
