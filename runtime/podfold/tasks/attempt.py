"""One attempt at a task: what it may use, and how far it has got."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from podfold.engine.workspace import Workspace
from podfold.errors import JobError
from podfold.formats import BadRecord
from podfold.protocol.run import Pod, Run
from podfold.protocol.tasks import Piece, Split, Task
from podfold.store import Blob, Store


@dataclass
class Attempt:
    id: str
    task: Task
    run: Run
    pod: Pod
    store: Store
    workspace: Workspace
    sidecar: str | None = None  # serves the split's files, if they are on another node
    fraction: float = 0
    # Says which record or key the user's code is at. Called only to explain a failure.
    place: Callable[[], str] | None = None

    def blob(self, piece: Piece) -> Blob:
        url = piece.file.url
        if self.sidecar is not None and piece.file.node is not None:
            url = f"http://{self.sidecar}/node{url.removeprefix('node://')}"
        return Blob(self.store, piece.file, url)

    def blobs(self, split: Split) -> list[tuple[Blob, Piece]]:
        return [(self.blob(piece), piece) for piece in split.pieces]

    def skip(self, record: BadRecord) -> None:
        """Set a bad record aside, or fail if there are too many for this attempt alone."""
        allowed, counters = self.run.spec.max_bad_records, self.workspace.counters
        if counters["badRecords"] >= allowed:
            remedy = (
                f"That is one more bad record than the {allowed:,} that `maxBadRecords` allows."
                if allowed
                else "To skip and save records such as this one, set `maxBadRecords`."
            )
            raise JobError(f"{record.message}\n{remedy}")
        counters["badRecords"] += 1
        fields = {name: printable(text) for name, text in vars(record).items()}
        with self._bad_records_path.open("ab") as file:
            file.write(msgspec.json.encode(fields) + b"\n")

    def save_bad_records(self) -> str | None:
        if not self._bad_records_path.exists():
            return None
        with self.store.create(f"{self.run.scratch_url}/bad/{self.id}", self.id) as writer:
            for block in _blocks_of(self._bad_records_path):
                writer.write(block)
            return writer.save(durable=True).url

    @property
    def _bad_records_path(self) -> Path:
        return self.workspace.folder / "bad-records"


def printable(text: str) -> str:
    """Without the lone surrogates of undecodable bytes, which JSON cannot carry."""
    return text.encode(errors="backslashreplace").decode()


def _blocks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(1 << 20), b"")
