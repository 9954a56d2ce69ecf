"""HDFS as a store.

It has no conditional writes by that name, but it has two things that make them. A rename is atomic,
and can refuse to replace a file. And a file can be named by its ID, a name that dies when the file
is replaced. So every file is staged and then renamed: to a free name, or onto one version's ID.

A file's ETag is its ID, length and modification time, since an append keeps the ID.
"""

import contextlib
import copy
import os
import pwd
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self
from urllib.parse import quote

from msgspec.structs import replace

from podfold.errors import Conflict, NotFound, StoreError, StoreUnavailable
from podfold.protocol.pieces import Entry
from podfold.protocol.products import Upload
from podfold.protocol.topology import DataNode, FileBlock
from podfold.spec import Storage
from podfold.spec.locations import name_nodes_of
from podfold.store.blobs.base import BlobStore, locate
from podfold.store.committing import Writer
from podfold.store.hdfs.web import TOKEN, USER, BadRequest, Request, WebHdfs
from podfold.store.piecewise import PiecewiseWriter

_Json = dict[str, Any]


class HdfsStore(BlobStore):
    def __init__(
        self, storage: Storage, secret: Mapping[str, str] | None = None, *, anonymous: bool = False
    ) -> None:
        self._storage = storage
        self._credentials = {} if anonymous else _credentials(secret)
        self._systems: dict[str, WebHdfs] = {}  # by the URL's host and port
        self._unpaged: set[WebHdfs] = set()
        self._distance: Callable[[DataNode], int] = lambda data_node: 0

    def seen_from(self, distance: Callable[[DataNode], int]) -> Self:
        seen = copy.copy(self)
        seen._distance = distance
        return seen

    def _web(self, url: str) -> WebHdfs:
        if (name := locate(url)[0]) not in self._systems:
            self._systems[name] = WebHdfs(name_nodes_of(url, self._storage), self._credentials)
        return self._systems[name]

    def _status(self, url: str, path: str | None = None) -> _Json:
        answer = self._web(url).call("GET", "GETFILESTATUS", url, path or _path(url))
        status: _Json = answer["FileStatus"]
        return status

    # --- Reading

    def _head(self, url: str) -> Entry | None:
        return _entry(url, self._status(url))

    def _listed(self, prefix: str, delimiter: str | None) -> Iterator[Entry | str]:
        for status in self._children(prefix):
            if not status["pathSuffix"]:  # A file is listed as itself.
                return
            url = prefix + status["pathSuffix"]
            if entry := _entry(url, status):
                yield entry
            else:
                yield from [f"{url}/"] if delimiter else self._listed(f"{url}/", None)

    def _children(self, url: str) -> list[_Json]:
        """Hadoop 3 lists a folder in pages, which spares the NameNode's memory."""
        web, path = self._web(url), _path(url)
        found: list[_Json] = []
        try:
            while web not in self._unpaged:
                after = {"startafter": found[-1]["pathSuffix"]} if found else {}
                try:
                    page = web.call("GET", "LISTSTATUS_BATCH", url, path, **after)
                except BadRequest:
                    self._unpaged.add(web)
                    break
                found += page["DirectoryListing"]["partialListing"]["FileStatuses"]["FileStatus"]
                if not page["DirectoryListing"]["remainingEntries"]:
                    return found
            return list(web.call("GET", "LISTSTATUS", url, path)["FileStatuses"]["FileStatus"])
        except NotFound:
            return []

    def blocks(self, file: Entry) -> list[FileBlock]:
        try:
            answer = self._locations(file.url, _path(file.url))
        except NotFound:
            raise Conflict.changed(file.url) from None
        if answer["isUnderConstruction"]:
            raise StoreError(
                f"{file.url} is still being written, so its length is not known; wait until it is "
                "closed, leave it out of the input, or run `hdfs debug recoverLease` on it"
            )
        # A negative ID is that of an erasure-coded group, of which no DataNode has a whole copy.
        return [
            FileBlock(*_range(block), [*map(_data_node, block["locations"])])
            for block in answer["locatedBlocks"]
            if block["block"]["blockId"] >= 0
        ]

    def _locations(self, url: str, path: str, **range: int) -> _Json:
        answer = self._web(url).call("GET", "GET_BLOCK_LOCATIONS", url, path, **range)
        located: _Json = answer["LocatedBlocks"]
        return located

    def fetch(self, url: str, start: int, end: int, etag: str | None) -> tuple[bytes, str]:
        etag = etag or _etag(self._status(url))
        path, end = _version_path(url, etag), min(end, int(etag.split("-")[1]))
        try:
            try:
                data = b"".join(self._read(url, path, start, end)) if start < end else b""
            finally:  # It may have been changed in place, which would also explain a failure.
                if _etag(self._status(url, path)) != etag:
                    raise Conflict.changed(url)
        except NotFound:
            raise Conflict.changed(url) from None
        return data, etag

    def _read(self, url: str, path: str, start: int, end: int) -> Iterator[bytes]:
        """Each block from its nearest replica, which a pod's address does not tell a NameNode."""
        web = self._web(url)
        while start < end:
            (block, *_) = self._locations(url, path, offset=start, length=1)["locatedBlocks"]
            near = sorted(block["locations"], key=lambda each: self._distance(_data_node(each)))
            stop = min(end, _range(block)[1])
            yield web.read([*map(web.server_of, near)], url, path, start, stop)
            start = stop

    # --- Writing

    def _stage(self, upload: Upload) -> Writer:
        return HdfsWriter(self, upload)

    def begin(self, url: str) -> "_Stream":
        folder, _, name = url.rpartition("/")
        self._make_folder(folder)
        path = _path(url)
        if not _is_plain(path):
            path = f"{_id_path(_etag(self._status(folder)))}/{name}"
        return _Stream(self, url, self._web(url).create(url, path))

    def _make_folder(self, url: str) -> None:
        try:
            self._web(url).call("PUT", "MKDIRS", url, _path(url))
        except Conflict:
            raise StoreError(f"cannot write below {url}: it is a file; name a folder") from None

    def _put(self, url: str, data: bytes, if_absent: bool, if_match: str | None) -> str:
        with self.create(url, "put") as writer:
            writer.write(data)
            upload = writer.finish()
        try:
            if if_match:
                self._rename_onto(upload, if_match)
            else:
                self._rename_to_name(upload, "NONE" if if_absent else "OVERWRITE")
        except (Conflict, NotFound):
            if not self._settle(upload):  # Otherwise a NameNode did it, and failed to answer.
                if self.stat(upload.handle) is None:
                    raise _swept_away(url) from None
                self.abort(upload)
                raise
        return upload.tags[0]

    def save(self, upload: Upload) -> Entry:
        try:
            self._rename_to_name(upload, "OVERWRITE")
        except NotFound:
            if not self._settle(upload):
                raise _swept_away(upload.url) from None
        return Entry(upload.url, upload.size, upload.tags[0])

    def _place(self, upload: Upload, replacing: str | None) -> None:
        if replacing is not None:
            with contextlib.suppress(Conflict, NotFound):
                self._rename_onto(upload, replacing)
                return
        self._rename_to_name(upload, "NONE")

    def _settle(self, upload: Upload) -> bool:
        return self._has_version(upload.url, upload.tags[0])

    def _has_version(self, url: str, etag: str) -> bool:
        """Asked before a file is changed by its ID, which would follow it if it was moved."""
        return (entry := self.stat(url)) is not None and entry.etag == etag

    def _rename_onto(self, upload: Upload, etag: str) -> None:
        if not self._has_version(upload.url, etag):
            raise Conflict.changed(upload.url)
        self._rename(upload, _id_path(etag), "OVERWRITE")

    def _rename_to_name(self, upload: Upload, option: str) -> None:
        try:
            self._rename(upload, _path(upload.url), option)
        except NotFound:
            self._status(upload.handle)  # An aborted upload must not leave folders behind.
            self._make_folder(upload.url.rpartition("/")[0])
            self._rename(upload, _path(upload.url), option)

    def _rename(self, upload: Upload, to: str, option: str) -> None:
        """Without an option, a failure would be silent, and a folder would take the file in."""
        url, staged = upload.url, _path(upload.handle)
        self._web(url).call("PUT", "RENAME", url, staged, destination=to, renameoptions=option)

    def _delete(self, url: str, if_match: str | None) -> None:
        if if_match is None or self._has_version(url, if_match):
            path = _id_path(if_match) if if_match else _path(url)
            self._web(url).call("DELETE", "DELETE", url, path)

    def remove_folder(self, folder: str) -> None:
        self._remove_folder(folder, recursive="true")

    def prune(self, folder: str, *, subfolders: bool) -> None:
        with contextlib.suppress(StoreError):
            for found in self.list_level(folder) if subfolders else ():
                if isinstance(found, str):
                    self.prune(found, subfolders=True)
            self._remove_folder(folder, recursive="false")

    def _remove_folder(self, url: str, recursive: str) -> None:
        with contextlib.suppress(NotFound):
            if self._status(url)["type"] == "DIRECTORY":
                self._web(url).call("DELETE", "DELETE", url, _path(url), recursive=recursive)


class _Stream:
    """A staged file's pieces go into one request, since appends fail on erasure-coded files."""

    def __init__(self, store: HdfsStore, url: str, request: Request) -> None:
        self._store, self._url, self._request = store, url, request

    def send(self, number: int, data: bytes) -> None:
        self._request.send(data)

    def complete(self) -> None:
        self._request.finish()

    def drop(self) -> None:
        self._request.close()
        self._store.delete(self._url)


class HdfsWriter(PiecewiseWriter[_Stream]):
    def __init__(self, store: HdfsStore, upload: Upload) -> None:
        super().__init__(in_flight=1)
        self._store, self._upload = store, upload

    def _begin(self) -> _Stream:
        return self._store.begin(self._upload.handle)

    def finish(self) -> Upload:
        staged = None
        with contextlib.suppress(NotFound):
            self._complete()
            staged = self._store.stat(self._upload.handle)
        if staged is None or staged.size != self.size:
            raise _swept_away(self._upload.url)
        return replace(self._upload, size=self.size, tags=[staged.etag])

    def save(self, *, durable: bool) -> Entry:
        return self._store.save(self.finish())


def _swept_away(url: str) -> StoreUnavailable:
    return StoreUnavailable(f"cannot write {url}: its staged file was removed or cut short")


def _credentials(secret: Mapping[str, str] | None) -> dict[str, str]:
    """A Secret that is for another store has neither key. An empty one allows no token."""
    keys = secret if secret and {USER, TOKEN} & secret.keys() else os.environ
    if (token := keys.get(TOKEN, "").strip()) and secret != {}:
        return {"delegation": token}
    with contextlib.suppress(KeyError):  # A pod's user may have no name.
        return {"user.name": keys.get(USER, "").strip() or pwd.getpwuid(os.getuid()).pw_name}
    return {}


def _path(url: str) -> str:
    names = [*filter(None, locate(url)[1].split("/"))]
    if {".", ".."} & set(names):
        raise StoreError(f"cannot use {url}: write its path without . and ..")
    return "/" + "/".join(names)


def _is_plain(path: str) -> bool:
    """Some DataNodes decode a path twice, so they get others by their IDs."""
    return quote(path, safe="/=") == path


def _id_path(etag: str) -> str:
    return f"/.reserved/.inodes/{etag.partition('-')[0]}"


def _version_path(url: str, etag: str) -> str:
    """A file in a snapshot has the ID of the live file, which may be gone."""
    path = _path(url)
    return path if "/.snapshot/" in path and _is_plain(path) else _id_path(etag)


def _etag(status: _Json) -> str:
    return f"{status['fileId']}-{status['length']}-{status['modificationTime']}"


def _entry(url: str, status: _Json) -> Entry | None:
    return None if status["type"] == "DIRECTORY" else Entry(url, status["length"], _etag(status))


def _range(block: _Json) -> tuple[int, int]:
    return block["startOffset"], block["startOffset"] + block["block"]["numBytes"]


def _data_node(location: _Json) -> DataNode:
    return DataNode(location["hostName"], location["ipAddr"])
