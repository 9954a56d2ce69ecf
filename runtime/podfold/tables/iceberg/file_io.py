"""pyiceberg's files, through podfold's own stores. So it needs no credentials and no endpoint."""

import io
from dataclasses import dataclass, field
from typing import Any, cast

from pyiceberg.io import FileIO, InputFile, OutputFile

from podfold.spec.locations import HADOOPS_AZURE
from podfold.spec.urls import AZURE, from_hadoop
from podfold.store import ReadStore, Store

STORE = "podfold.store"  # a property, since that is all that pyiceberg gives a FileIO


def store_url(location: str) -> str:
    """Nothing in a location is escaped, as in podfold's own URLs."""
    if found := HADOOPS_AZURE.fullmatch(location):
        return f"{AZURE.prefix}{found[1]}{found[3]}"
    return from_hadoop(location)


def location_of(url: str, account: str | None) -> str:
    """A folder as other engines spell it."""
    if url.startswith(AZURE.prefix) and account:
        container, slash, path = url.removeprefix(AZURE.prefix).partition("/")
        return f"abfss://{container}@{account}.dfs.core.windows.net{slash}{path}"
    return f"file://{url}" if url.startswith("/") else url


@dataclass
class Files:
    store: ReadStore
    written: dict[str, int] = field(default_factory=dict)  # sizes by URL

    def io(self) -> "StoreIO":
        return StoreIO({STORE: self})


class StoreIO(FileIO):
    def new_input(self, location: str) -> "_File":
        return _File(self.properties[STORE], location)

    def new_output(self, location: str) -> "_File":
        return self.new_input(location)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        url = store_url(location if isinstance(location, str) else location.location)
        self.properties[STORE].store.delete(url)


class _File(InputFile, OutputFile):
    def __init__(self, files: Files, location: str) -> None:
        super().__init__(location)
        self._files, self._url = files, store_url(location)

    def __len__(self) -> int:
        return self._files.written[self._url]

    def exists(self) -> bool:
        return self._files.store.stat(self._url) is not None

    def open(self, seekable: bool = True) -> Any:
        return io.BytesIO(self._files.store.read(self._url))

    def to_input_file(self) -> InputFile:
        return self

    def create(self, overwrite: bool = False) -> Any:
        """Every name has a UUID in it, so none is ever written twice."""
        return _Content(self._files, self._url)


class _Content:
    """It is stored when it is closed, and never by the garbage collector."""

    def __init__(self, files: Files, url: str) -> None:
        self._files, self._url, buffer = files, url, io.BytesIO()
        self.write, self.tell, self._value = buffer.write, buffer.tell, buffer.getvalue

    def close(self) -> None:
        self._files.written[self._url] = self.tell()
        cast(Store, self._files.store).put(self._url, self._value())

    def __enter__(self) -> "_Content":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.close()
