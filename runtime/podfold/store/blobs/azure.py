"""Azure Blob Storage. A staged blob is published by a conditional Copy Blob."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any

import requests
from azure.core import MatchConditions, exceptions
from azure.core.pipeline.transport import RequestsTransport
from azure.storage.blob import BlobBlock, BlobClient, BlobProperties, BlobServiceClient, LinearRetry

from podfold.errors import Conflict, NotFound, StoreError, StoreUnavailable
from podfold.protocol.pieces import Entry
from podfold.protocol.products import Upload
from podfold.spec import Storage
from podfold.spec.urls import AZURE
from podfold.store.blobs.base import MARK, BlobStore, locate, refusal
from podfold.store.blobs.sessions import make_patient
from podfold.store.connections import CONNECT_SECONDS, SILENT_SECONDS
from podfold.store.piecewise import Pieces

CONNECTION_STRING = "AZURE_STORAGE_CONNECTION_STRING"
ACCOUNT_URL = "https://{}.blob.core.windows.net"
# How long one call waits for a copy. Its caller then says that it is waiting, and calls again.
COPY_SECONDS = 20.0
TRIES = 3  # of each request, by the SDK
_CREDENTIALS = (
    f"check the credentials: the pod's workload identity, or {CONNECTION_STRING} in the Secret "
    "of `storage.secretName` or among a local run's variables"
)


class AzureStore(BlobStore):
    def __init__(
        self, storage: Storage, secret: Mapping[str, str] | None = None, *, anonymous: bool = False
    ) -> None:
        session = requests.Session()
        make_patient(session)
        transport = RequestsTransport(
            session=session,
            session_owner=False,
            connection_timeout=CONNECT_SECONDS,
            read_timeout=SILENT_SECONDS,
        )
        text = (secret or {}).get(CONNECTION_STRING) or os.environ.get(CONNECTION_STRING)
        self._service = _connect(storage.account, text, anonymous, transport)
        # A child keeps the client, but must not share its connections.
        os.register_at_fork(before=session.close)

    def _blob(self, url: str) -> BlobClient:
        return self._service.get_blob_client(*locate(url))

    def _properties(self, url: str) -> BlobProperties:
        with _explained("read", url):
            return self._blob(url).get_blob_properties()

    def _head(self, url: str) -> Entry | None:
        blob = self._properties(url)
        return None if _is_folder(blob) else Entry(url, blob.size, _bare(blob.etag))

    def _listed(self, prefix: str, delimiter: str | None) -> Iterator[Entry | str]:
        container, start = locate(prefix)
        with _explained("list", prefix):
            client = self._service.get_container_client(container)
            walk = client.walk_blobs if delimiter else client.list_blobs
            for blob in walk(start or None, include=["metadata"]):
                url = f"{AZURE.prefix}{container}/{blob.name}"
                if isinstance(blob, BlobProperties) and not _is_folder(blob):
                    yield Entry(url, blob.size, _bare(blob.etag))
                elif url != prefix:
                    yield f"{url.removesuffix('/')}/" if isinstance(blob, BlobProperties) else url

    def fetch(self, url: str, start: int, end: int, etag: str | None) -> tuple[bytes, str]:
        with _explained("read", url):
            conditions = _if_match(etag)
            answer = self._blob(url).download_blob(
                start, end - start, decompress=False, **conditions
            )
            return answer.readall(), _bare(answer.properties.etag)

    def _put(self, url: str, data: bytes, if_absent: bool, if_match: str | None) -> str:
        with _explained("write", url):
            answer = self._blob(url).upload_blob(
                data, overwrite=not if_absent, validate_content=True, **_if_match(if_match)
            )
        return _bare(answer["etag"])

    def _delete(self, url: str, if_match: str | None) -> None:
        with _explained("remove", url):
            # Azure deletes no blob whose snapshots would stay.
            self._blob(url).delete_blob(delete_snapshots="include", **_if_match(if_match))

    def remove_folder(self, folder: str) -> None:
        super().remove_folder(folder)
        self.prune(folder, subfolders=True)

    def prune(self, folder: str, *, subfolders: bool) -> None:
        """Only an account with a hierarchical namespace has folders. It keeps those in use."""
        folder = folder.rstrip("/")
        with contextlib.suppress(StoreError):
            if not locate(folder)[1] or not _is_folder(self._properties(folder)):
                return
            below = self._listed(f"{folder}/", None) if subfolders else ()
            folders = [each.rstrip("/") for each in below if isinstance(each, str)]
            for url in sorted([folder, *folders], reverse=True):
                with contextlib.suppress(StoreError), _explained("remove", url):
                    self._blob(url).delete_blob()

    def begin(self, url: str) -> Pieces:
        return _Blocks(self._blob(url), url)

    def _place(self, upload: Upload, replacing: str | None) -> None:
        conditions = _if_match(replacing) or {"match_condition": MatchConditions.IfMissing}
        with _explained("write", upload.url):
            self._blob(upload.url).start_copy_from_url(
                self._blob(upload.handle).url, {MARK: upload.tags[0]}, **conditions
            )

    def _settle(self, upload: Upload) -> bool:
        """Azure may finish a copy after it has answered, and shows an empty blob until then."""
        deadline = time.monotonic() + COPY_SECONDS
        while time.monotonic() < deadline:
            try:
                blob = self._properties(upload.url)
            except NotFound:
                return False
            if blob.metadata.get(MARK) != upload.tags[0]:
                return False
            if blob.copy.status in ("failed", "aborted"):
                # The empty blob is ours, so we copy over it. If the upload has been aborted
                # meanwhile, we remove the blob, which would otherwise pass for a part.
                try:
                    self._place(upload, _bare(blob.etag))
                except NotFound:
                    self.delete(upload.url, if_match=_bare(blob.etag))
                except Conflict:
                    pass  # Another coordinator of this run was quicker.
            elif blob.copy.status != "pending":
                return True
            time.sleep(0.2)
        raise StoreUnavailable(f"Azure has not finished copying {upload.url} into place")


class _Blocks:
    def __init__(self, blob: BlobClient, url: str) -> None:
        self._blob, self._url = blob, url
        self._blocks: list[BlobBlock] = []

    def send(self, number: int, data: bytes) -> None:
        self._blocks.append(BlobBlock(f"{number:06}"))
        with _explained("write", self._url):
            self._blob.stage_block(self._blocks[-1].id, data, validate_content=True)

    def complete(self) -> None:
        with _explained("write", self._url):
            self._blob.commit_block_list(self._blocks)

    def drop(self) -> None:
        """Blocks cannot be deleted, but a commit discards those that it does not name."""
        with _explained("remove", self._url):
            self._blob.commit_block_list([])
            self._blob.delete_blob()


def _connect(
    account: str | None, connection_string: str | None, anonymous: bool, transport: Any
) -> BlobServiceClient:
    """A connection string serves unless `account` names another account than its own."""
    retries = LinearRetry(backoff=1, retry_total=TRIES - 1, random_jitter_range=1)
    options: dict[str, Any] = {"transport": transport, "retry_policy": retries}
    if connection_string:
        try:
            named = BlobServiceClient.from_connection_string(connection_string.strip(), **options)
        except (ValueError, KeyError):
            raise StoreError(
                f"{CONNECTION_STRING} is not a connection string; copy it again from the storage "
                "account's access keys"
            ) from None
        if account in (None, named.account_name):
            return BlobServiceClient(named.url.partition("?")[0], **options) if anonymous else named
    if account is None:
        raise StoreError(
            f"an {AZURE.prefix} URL names no storage account; set `storage.account`, or give "
            f"{CONNECTION_STRING} in the Secret of `storage.secretName` or as a local variable"
        )
    if not anonymous:
        from podfold.store.blobs.azure_identity import Identity

        options["credential"] = Identity(transport.session)
    return BlobServiceClient(ACCOUNT_URL.format(account), **options)


def _bare(etag: str) -> str:
    """A listing gives an ETag without its quotes."""
    return etag.strip('"')


def _if_match(etag: str | None) -> dict[str, Any]:
    return {"etag": f'"{etag}"', "match_condition": MatchConditions.IfNotModified} if etag else {}


def _is_folder(blob: BlobProperties) -> bool:
    flags = {name.lower(): value for name, value in (blob.metadata or {}).items()}
    return blob.name.endswith("/") or flags.get("hdi_isfolder") == "true"


@contextlib.contextmanager
def _explained(action: str, url: str) -> Iterator[None]:
    failed = f"cannot {action} {url}"
    try:
        yield
    except exceptions.AzureError as error:
        status = getattr(error, "status_code", None) or 0
        code = getattr(error, "error_code", None) or ""
        code, first_line = getattr(code, "value", code), str(error).partition("\n")[0]
        if isinstance(error, exceptions.ClientAuthenticationError) and not code:
            # The last credential that was tried says why, in the line before the SDK's advice.
            cause = str(error).partition("\nTo mitigate")[0].rpartition("\n\t")[2].splitlines()[0]
            raise StoreError(f"{failed}: no token was issued ({cause}); {_CREDENTIALS}") from None
        if status < 300:  # There was no answer, or its body broke off.
            raise StoreUnavailable(f"{failed}: {first_line}; check `storage.account`") from None
        if code == "ContainerNotFound" or (status == 404 and action == "list"):
            problem = "there is no such container; create it or fix the URL"
            raise StoreError(f"{failed}: {problem}") from None
        if code == "BlobArchived":
            problem = "the blob is archived, so rehydrate it or leave it out of the input"
            raise StoreError(f"{failed}: {problem}") from None
        if code in ("BlobAlreadyExists", "PendingCopyOperation"):
            raise Conflict.changed(url) from None
        role = "Reader" if action in ("read", "list") else "Contributor"
        remedy = f"grant the role Storage Blob Data {role}, or {_CREDENTIALS}"
        raise refusal(action, url, status, code or first_line, remedy) from None
