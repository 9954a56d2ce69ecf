"""The names in an output folder, and which of the files and uploads there are a job's own.

_SUCCESS                            lists the part files; the output is whole while it exists
part-00000.csv.gz                   a task's records
part-00000-003.csv.gz               or, if it was recut, those of one of the tasks that replaced it
part-00000-00001.csv.gz             under `maxFileSize`, a last number counts a task's files
day=2026-03-01/part-00000.parquet   those of its records that belong to one partition
NAME/                               one of several tables, with its own parts and _SUCCESS
_podfold/claim                      the lease of the run that is writing here
_podfold/commits/RUN-…              the files and folders that an unfinished commit changes
_podfold/history/RUN.history        what each run did
_podfold/history/expiring           the runs whose history is removed once enough others follow
_podfold/kept/                      an incremental job's kept data, unless it has another place
_podfold/logs/RUN/ATTEMPT.log       what a failed attempt printed
_podfold/bad-records                the records that the committed run skipped
_podfold/parts-run-TAG              a second list of the parts, on a store that needs tags

No private file has a data file's suffix, since the globs of DuckDB and Polars look in `_podfold/`.

A store that ignores the condition on a delete may carry one out long after its sender has died.
There the names of a run's files end in `-run-TAG`, so that no later run uses them again.

A path is what follows the output folder's URL. A subfolder that has a `_podfold/` of its own is
another job's output.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from podfold.formats import part_suffix
from podfold.protocol.products import Upload
from podfold.spec import Output
from podfold.tables.folder_names import parse_folder_name

MARKER = "_SUCCESS"
HISTORY_SUFFIXES = (".history", ".json")  # Up to 0.2.0, it was the second.

_FORMATS = "txt|csv|tsv|json|jsonl|parquet|orc|avro"
_CODECS = "gz|bz2|zst|zstd|lz4|lz4raw|lz4hadoop|snappy|deflate|zlib|lzo|lzo_deflate|br|xz"
_UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# podfold writes part-00000.csv.gz, and Hadoop also part-r-00000. Spark adds the write's UUID and
# a file's number, as in part-00000-UUID-c000.snappy.parquet.
_PART_NAME = re.compile(
    rf"part-([mr]-)?[0-9]{{5}}(-[0-9]{{3,}})*"
    rf"((-tid-[0-9]+)?-{_UUID}([-_][0-9]+)*([-.]c[0-9]{{3,}})?)?"
    rf"(\.({_FORMATS}|{_CODECS}))*"
)
_OWN_PART_NAME = re.compile(
    rf"part-[0-9]{{5,}}(-[0-9]{{3,}})*(-run-[\w.-]+)?(\.(csv|jsonl|parquet))?(\.({_CODECS}))?"
)
_SUFFIX = re.compile(rf"\.(csv|tsv|json|jsonl|parquet|orc|avro)(\.({_CODECS}))?$")

Partition = tuple[tuple[str, str | None], ...]  # each column with its value


@dataclass(frozen=True)
class OutputLayout:
    url: str  # the output folder, without a slash at its end
    tag: str = ""  # for the names of one run's files

    @property
    def marker_url(self) -> str:
        return f"{self.url}/{MARKER}"

    @property
    def private_url(self) -> str:
        return f"{self.url}/_podfold"

    @property
    def lease_url(self) -> str:
        return f"{self.private_url}/claim"

    @property
    def bad_records_url(self) -> str:
        return self._tagged(f"{self.private_url}/bad-records")

    @property
    def parts_list_url(self) -> str:
        return self._tagged(f"{self.private_url}/parts")

    @property
    def commits_url(self) -> str:
        return f"{self.private_url}/commits"

    @property
    def histories_url(self) -> str:
        return f"{self.private_url}/history"

    def history_urls(self, run_id: str) -> list[str]:
        """Where a run's history is written, and where it may have been."""
        return [f"{self.histories_url}/{run_id}{suffix}" for suffix in HISTORY_SUFFIXES]

    def part_url(
        self,
        index: int,
        output: Output,
        table: str = "",
        partition: str = "",
        branching: Iterable[int] = (),
        file: int = 0,
    ) -> str:
        number = "-".join([f"{index:05d}", *(f"{each:03d}" for each in branching)])
        if output.max_file_size is not None:  # The first has one too, to sort first in any locale.
            number += f"-{file:05d}"
        name = self._tagged(f"part-{number}") + part_suffix(output)
        return self.url_of(join(table, partition, name))

    def _tagged(self, name: str) -> str:
        return f"{name}-run-{self.tag}" if self.tag else name

    def url_of(self, path: str) -> str:
        return f"{self.url}/{path}"

    def path_of(self, url: str) -> str:
        return url.removeprefix(f"{self.url}/")

    def is_private(self, url: str) -> bool:
        """Whether a file is podfold's own, such as scratch or history, and not output."""
        return url.startswith(f"{self.private_url}/")

    def is_bad_records(self, url: str) -> bool:
        """Of any run. Up to 0.2.0, the name ended in .jsonl."""
        return url.startswith(f"{self.private_url}/bad-records")

    def is_companion(self, url: str) -> bool:
        """Whether a private file belongs to a result, and so goes when that is replaced."""
        return self.is_bad_records(url) or url.startswith(f"{self.private_url}/parts-")

    def is_commit_record(self, url: str) -> bool:
        return url.startswith((f"{self.commits_url}/", f"{self.private_url}/parts-"))

    def owns(self, upload: Upload, leased: Collection[str]) -> bool:
        """Whether an upload is bound for this output, given the subfolders that others have leased.

        An earlier run may have had other tables and partition columns, so any such names count.
        """
        path = self.path_of(upload.url)
        folder = folder_of(path)
        if not folder or self.is_private(upload.url):
            return True
        named = is_own_part(path) or path == join(folder, MARKER)
        return named and split_folder(folder)[1] is not None and not outer_folder(folder, leased)


def join(*names: str) -> str:
    return "/".join(filter(None, names))


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def with_outer_folders(paths: Iterable[str]) -> set[str]:
    """The subfolders of the output that hold these files, at any depth."""
    folders = {tuple(path.split("/")[:-1]) for path in paths}
    return {"/".join(names[:n]) for names in folders for n in range(1, len(names) + 1)}


def split_folder(folder: str) -> tuple[str, Partition | None]:
    """A folder's table, or "", and its partition; None if the rest is not all `name=value`."""
    names = folder.split("/") if folder else []
    table = names.pop(0) if names and "=" not in names[0] else ""
    pairs = list(filter(None, map(parse_folder_name, names)))
    partition = tuple((column, value or None) for column, value in pairs)
    return table, partition if len(pairs) == len(names) else None


def is_part(path: str) -> bool:
    """Whether a file has a name that podfold, Hadoop or Spark gives to part files."""
    return bool(_PART_NAME.fullmatch(path.rpartition("/")[2]))


def is_own_part(path: str) -> bool:
    return bool(_OWN_PART_NAME.fullmatch(path.rpartition("/")[2]))


def format_of(path: str) -> str | None:
    """The format of a file of rows, as far as its name tells."""
    suffix = _SUFFIX.search(path)
    return suffix and {"json": "jsonl"}.get(suffix[1], suffix[1])


def is_visible(path: str) -> bool:
    """Whether a tool that reads the folder takes this file for data."""
    hidden = any(name.startswith(("_", ".")) for name in path.split("/"))
    return not hidden and not path.endswith(("._COPYING_", "_$folder$"))


def nested_outputs(paths: Iterable[str]) -> frozenset[str]:
    return frozenset(path.partition("/_podfold/")[0] for path in paths if "/_podfold/" in path)


def leased_subfolders(paths: Iterable[str]) -> frozenset[str]:
    return nested_outputs(path for path in paths if path.endswith("/_podfold/claim"))


def outer_folder(folder: str, candidates: Collection[str]) -> str:
    """The candidate that is this folder or holds it, or "" if there is none."""
    while folder and folder not in candidates:
        folder = folder_of(folder)
    return folder
