"""How files, Azure and Google's store keep an upload unseen, and publish it.

An upload is written under a random name in `_podfold/uploads/`. Publishing gives its content a
second name, on the condition that this name is free or holds the expected file. Aborting deletes
the staged file, and then nobody can publish it any more.
"""

import contextlib
import os
from abc import abstractmethod
from collections.abc import Iterator

from podfold.errors import Conflict, NotFound
from podfold.protocol.products import Upload
from podfold.store.committing import UPLOADS, Store, Writer, usual_root


class StagingStore(Store):
    """An upload's handle is the staged file's URL. Its one tag identifies the content anywhere."""

    def create(self, url: str, attempt: str, *, root: str | None = None) -> Writer:
        staged = f"{root or usual_root(url)}/{UPLOADS}/{os.urandom(8).hex()}"
        return self._stage(Upload(url, attempt, 0, staged, []))

    def publish(self, upload: Upload, *, replacing: str | None = None) -> None:
        # Whoever comes second fails here, and finds below that the work is done.
        with contextlib.suppress(Conflict, NotFound):
            self._place(upload, replacing)
        if not self._settle(upload):
            raise Conflict(f"{upload.url} is not the file that this run wrote")

    def uploads(self, folder: str) -> Iterator[Upload]:
        """A staged file does not know where it is bound, so its own URL stands in."""
        for file in self.list(f"{folder.rstrip('/')}/{UPLOADS}"):
            yield Upload(file.url, "", file.size, file.url, [])

    def abort(self, upload: Upload) -> None:
        self.delete(upload.handle)

    @abstractmethod
    def _stage(self, upload: Upload) -> Writer:
        """Start writing the staged file."""

    @abstractmethod
    def _place(self, upload: Upload, replacing: str | None) -> None:
        """Give the staged content its own URL. Raises `Conflict` or `NotFound`."""

    @abstractmethod
    def _settle(self, upload: Upload) -> bool:
        """Whether the upload's URL has its content. If so, it is whole and durable on return."""
