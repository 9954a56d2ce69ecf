"""The store that a run uses: each URL goes to the backend for its scheme."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import BinaryIO

from podfold.errors import ManifestError, StoreError
from podfold.extras import missing_extra
from podfold.protocol.pieces import Entry
from podfold.protocol.products import Upload
from podfold.protocol.run import NODE_FOLDER, PVC_FOLDER, Run
from podfold.protocol.topology import FileBlock, Topology
from podfold.spec import Storage
from podfold.spec.storage import InputStorage
from podfold.spec.urls import AZURE, HDFS, NODE, PVC, S3, SIDECAR, Scheme, cluster_forms, scheme_of
from podfold.store.access import Access, access_of
from podfold.store.committing import Store, Writer
from podfold.store.files import FileStore
from podfold.store.reading import ReadStore
from podfold.store.sidecar_client import open_sidecar

_object_stores: dict[Hashable, Store] = {}
_lock = threading.Lock()


def open_store(run: Run, token: str = "", node: str = "") -> Store:
    """Only sidecars ask for the run's `token`, and only HDFS for this pod's `node`."""
    return _Router(run, token, node)


def prepare_store(run: Run) -> None:
    """Build the clients that the run needs now, so that forked processes inherit them."""
    spec = run.spec
    urls = [run.output_url, run.scratch_url, *spec.files.values()]
    sources = [(url, None) for url in urls] + [(i.url, i.storage) for i in spec.inputs.values()]
    for url, own in sources:
        if (scheme := scheme_of(url)).is_object_store:
            _connect(scheme, access_of(run, own))


def _connect(scheme: Scheme, access: Access) -> Store:
    return object_store(scheme, access.storage, access.secret, anonymous=access.anonymous)


def object_store(
    scheme: Scheme,
    storage: Storage,
    secret: Mapping[str, str] | None = None,
    *,
    anonymous: bool = False,
) -> Store:
    """One for each process and its forks: importing and building it takes 0.4 s or more.

    `secret` holds a Secret's keys. Without it, the credentials are this process's own.
    """
    key = scheme, storage, None if secret is None else frozenset(secret.items()), anonymous
    with _lock:
        if key not in _object_stores:
            _object_stores[key] = _class_of(scheme)(storage, secret, anonymous=anonymous)
        return _object_stores[key]


def _class_of(scheme: Scheme) -> Callable[..., Store]:
    if scheme is S3:
        from podfold.store.s3 import S3Store

        return S3Store
    if scheme is HDFS:
        from podfold.store.hdfs.store import HdfsStore

        return HdfsStore
    try:
        if scheme is AZURE:
            from podfold.store.blobs.azure import AzureStore

            return AzureStore
        from podfold.store.blobs.google import GoogleStore

        return GoogleStore
    except ImportError as error:
        extra = "azure" if scheme is AZURE else "gcs"
        raise StoreError(f"{missing_extra(scheme.prefix, extra)} ({error})") from None


def local_path(run: Run, url: str) -> str:
    """Where a URL that names a file lies in this pod, or on this machine."""
    scheme, rest = scheme_of(url), url.partition("://")[2]
    local = run.local_folder is not None
    if url.startswith("/"):
        return url
    if scheme is NODE and rest.startswith("/"):
        return rest if local else _on_node(url, rest, run.node_paths)
    if scheme is PVC and not local and ".." not in rest.split("/"):
        return f"{PVC_FOLDER}/{rest}"
    if scheme is PVC and local:
        raise ManifestError(f"{url} exists only on a cluster; name a path with --input or --output")
    raise ManifestError(f"cannot use {url}; write {cluster_forms('input')}")


def _on_node(url: str, path: str, roots: list[str]) -> str:
    resolved = os.path.realpath(NODE_FOLDER + path)
    if not any(f"{resolved}/".startswith(f"{NODE_FOLDER}{root.rstrip('/')}/") for root in roots):
        raise ManifestError(
            f"{url} leads outside the chart's nodePaths ({', '.join(roots) or 'none'}), or is an "
            "absolute symbolic link; name the files themselves, below one of those folders"
        )
    return resolved


class _Router(Store):
    def __init__(self, run: Run, token: str, node: str, own: InputStorage | None = None) -> None:
        self._run, self._token, self._node, self._own = run, token, node, own
        self._distance = partial(Topology(run.node_addresses, run.racks).distance, node)
        self._access = access_of(run, own)
        self._of_inputs: dict[str, ReadStore] = {}
        self._roots = run.output_url, run.scratch_url
        self._files = FileStore(lambda url: local_path(run, url))

    def _of(self, url: str) -> Store:
        scheme = scheme_of(url)
        if not scheme.is_object_store:
            return self._files
        # A Secret's keys may be rotated, even while we read them. Two equal readings are whole.
        access = self._access
        while (again := access_of(self._run, self._own)) != access:
            self._access = access = again
        return _connect(scheme, access).seen_from(self._distance)

    def access(self) -> Access:
        return access_of(self._run, self._own)

    def for_input(self, name: str) -> ReadStore:
        if name not in self._of_inputs:
            own = self._run.spec.inputs[name].storage
            self._of_inputs[name] = _Router(self._run, self._token, self._node, own)
        return self._of_inputs[name]

    def stat(self, url: str) -> Entry | None:
        return self._of(url).stat(url)

    def list(self, folder: str) -> Iterator[Entry]:
        return self._of(folder).list(folder)

    def list_level(self, folder: str) -> Iterator[Entry | str]:
        return self._of(folder).list_level(folder)

    def blocks(self, file: Entry) -> Sequence[FileBlock]:
        return self._of(file.url).blocks(file)

    def open(
        self, url: str, start: int = 0, end: int | None = None, *, etag: str | None = None
    ) -> BinaryIO:
        if scheme_of(url) is SIDECAR:
            return open_sidecar(url, start, end, etag, self._token)
        return self._of(url).open(url, start, end, etag=etag)

    def put(
        self, url: str, data: bytes, *, if_absent: bool = False, if_match: str | None = None
    ) -> str:
        return self._of(url).put(url, data, if_absent=if_absent, if_match=if_match)

    def delete(self, url: str, *, if_match: str | None = None) -> None:
        self._of(url).delete(url, if_match=if_match)

    def delete_all(self, urls: Sequence[str]) -> None:
        if urls:
            self._of(urls[0]).delete_all(urls)

    def remove_folder(self, folder: str) -> None:
        self._of(folder).remove_folder(folder)

    def prune(self, folder: str, *, subfolders: bool) -> None:
        self._of(folder).prune(folder, subfolders=subfolders)

    def create(self, url: str, attempt: str, *, root: str | None = None) -> Writer:
        roots = (folder for folder in self._roots if url.startswith(f"{folder}/"))
        return self._of(url).create(url, attempt, root=root or next(roots, None))

    def publish(self, upload: Upload, *, replacing: str | None = None) -> None:
        self._of(upload.url).publish(upload, replacing=replacing)

    def uploads(self, folder: str) -> Iterator[Upload]:
        return self._of(folder).uploads(folder)

    def abort(self, upload: Upload) -> None:
        self._of(upload.url).abort(upload)
