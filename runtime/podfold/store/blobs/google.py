"""Google Cloud Storage. A staged object is published by a conditional compose.

An object's generation serves as its ETag, because Google applies real ETags only to reads.
"""

import contextlib
import http.client
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import requests
import urllib3.exceptions
from google.api_core.exceptions import GoogleAPICallError, RetryError
from google.auth import exceptions as auth_errors
from google.auth.credentials import AnonymousCredentials
from google.cloud.storage import Blob, Client, fileio
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.retry import DEFAULT_RETRY
from google.oauth2 import service_account

from podfold.errors import NotFound, StoreError, StoreUnavailable
from podfold.protocol.pieces import Entry
from podfold.protocol.products import Upload
from podfold.spec import Storage
from podfold.spec.urls import GCS
from podfold.store.blobs.base import MARK, BlobStore, is_passing, locate, refusal
from podfold.store.blobs.sessions import make_patient
from podfold.store.connections import CONNECT_SECONDS, SILENT_SECONDS
from podfold.store.pacing import Pace
from podfold.store.piecewise import PIECE_BYTES, Pieces

KEY_FILE = "key.json"
RETRY_SECONDS = 8.0  # for which the SDK repeats a request
_ABSENT = 0  # as the generation in a condition
_PERMISSIONS = {
    "read": "storage.objects.get",
    "list": "storage.objects.list",
    "write": "storage.objects.create and storage.objects.delete",
    "remove": "storage.objects.delete",
}
_CREDENTIALS = (
    f"check the credentials: the pod's workload identity, {KEY_FILE} in the Secret of "
    "`storage.secretName`, or for a local run `gcloud auth application-default login`"
)
_LOST = "Google has lost some or all of the upload, which must start again"
_DROPPED = (
    ConnectionError,
    DataCorruption,
    auth_errors.TransportError,
    http.client.HTTPException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
)


class GoogleStore(BlobStore):
    def __init__(
        self, storage: Storage, secret: Mapping[str, str] | None = None, *, anonymous: bool = False
    ) -> None:
        # The SDK would ask for each bucket's metadata in a thread, only to label its traces.
        os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
        key = (secret or {}).get(KEY_FILE)
        credentials = AnonymousCredentials() if anonymous else _account_of(key) if key else None
        with _explained("use", GCS.prefix):
            self._client = Client(project=None, credentials=credentials)
        make_patient(self._client._http)
        self._client._http._auth_request.session.hooks["response"].append(_raise_if_passing)
        self.pace = Pace(limited=True)
        self._patience: dict[str, Any] = {
            "timeout": (CONNECT_SECONDS, SILENT_SECONDS),
            "retry": DEFAULT_RETRY.with_delay(0.5, 2.0).with_timeout(RETRY_SECONDS),
        }
        # A child keeps the client, but must not share its connections.
        os.register_at_fork(before=self._client.close)

    def _blob(self, url: str) -> Blob:
        bucket, name = locate(url)
        return self._client.bucket(bucket).blob(name)

    def _described(self, url: str) -> Blob:
        with _explained("read", url):
            blob = self._blob(url)
            blob.reload(**self._patience)
        return blob

    def _head(self, url: str) -> Entry | None:
        blob = self._described(url)
        return Entry(url, blob.size, str(blob.generation))

    def _listed(self, prefix: str, delimiter: str | None) -> Iterator[Entry | str]:
        bucket, start = locate(prefix)
        fields = "items(name,size,generation),prefixes,nextPageToken"
        with _explained("list", prefix):
            listing = self._client.list_blobs(
                bucket, prefix=start, delimiter=delimiter, fields=fields, **self._patience
            )
            for blob in listing:
                if not blob.name.endswith("/"):
                    url = f"{GCS.prefix}{bucket}/{blob.name}"
                    yield Entry(url, blob.size, str(blob.generation))
        yield from (f"{GCS.prefix}{bucket}/{name}" for name in listing.prefixes)

    def fetch(self, url: str, start: int, end: int, etag: str | None) -> tuple[bytes, str]:
        with _explained("read", url):
            blob = self._blob(url)
            # Unless it is raw, Google unpacks an object that is marked as gzip, and ignores ranges.
            data = blob.download_as_bytes(
                start=start,
                end=end - 1,
                raw_download=True,
                checksum=None,
                if_generation_match=_generation(etag),
                **self._patience,
            )
        return data, str(blob.generation)

    def _put(self, url: str, data: bytes, if_absent: bool, if_match: str | None) -> str:
        expected = _ABSENT if if_absent else _generation(if_match)
        with self.pace.changing(url), _explained("write", url):
            blob = self._blob(url)
            blob.upload_from_string(
                data, "application/octet-stream", if_generation_match=expected, **self._patience
            )
        return str(blob.generation)

    def _delete(self, url: str, if_match: str | None) -> None:
        with self.pace.changing(url), _explained("remove", url):
            self._blob(url).delete(if_generation_match=_generation(if_match), **self._patience)

    def prune(self, folder: str, *, subfolders: bool) -> None:
        """A bucket's folders are not objects, so no listing shows them."""

    def begin(self, url: str) -> Pieces:
        stream = _Stream(self._blob(url), PIECE_BYTES, checksum="crc32c", **self._patience)
        return _Resumable(self, stream, url)

    def _place(self, upload: Upload, replacing: str | None) -> None:
        with self.pace.changing(upload.url), _explained("write", upload.url):
            blob = self._blob(upload.url)
            blob.content_type, blob.metadata = "application/octet-stream", {MARK: upload.tags[0]}
            blob.compose(
                [self._blob(upload.handle)],
                if_generation_match=_generation(replacing) or _ABSENT,
                **self._patience,
            )

    def _settle(self, upload: Upload) -> bool:
        with contextlib.suppress(NotFound):
            return bool((self._described(upload.url).metadata or {}).get(MARK) == upload.tags[0])
        return False


class _Stream(fileio.BlobWriter):  # type: ignore[misc]
    def __del__(self) -> None:
        """The SDK's own would complete an abandoned upload, with whatever it had been given."""


class _Resumable:
    def __init__(self, store: GoogleStore, stream: _Stream, url: str) -> None:
        self._store, self._stream, self._url = store, stream, url

    def send(self, number: int, data: bytes) -> None:
        with _explained("write", self._url):
            self._stream.write(data)

    def complete(self) -> None:
        with self._store.pace.changing(self._url), _explained("write", self._url):
            self._stream.close()
        # The SDK does not notice if Google confirms only a part of the last piece.
        if self._store.stat(self._url) is None:
            raise StoreUnavailable(f"cannot write {self._url}: {_LOST}")

    def drop(self) -> None:
        """An unfinished upload is in no listing, and Google discards it after a week."""


def _generation(etag: str | None) -> int | None:
    return None if etag is None else int(etag)


def _account_of(key: str) -> Any:
    """Other kinds of credential file can name programs to run, so they are refused."""
    try:
        return service_account.Credentials.from_service_account_info(json.loads(key))
    except (ValueError, AttributeError):
        raise StoreError(
            f"{KEY_FILE} in the Secret is not a service account's key; make one with "
            "`gcloud iam service-accounts keys create`"
        ) from None


@contextlib.contextmanager
def _explained(action: str, url: str) -> Iterator[None]:
    failed = f"cannot {action} {url}"
    try:
        yield
    except (GoogleAPICallError, InvalidResponse) as error:
        status = error.response.status_code if error.response is not None else error.code
        detail = _message_of(error)
        # Only the pieces of a resumable upload are sent with PUT.
        if status in (308, 404, 410) and error.response.request.method == "PUT":
            raise StoreUnavailable(f"{failed}: {_LOST}") from None
        if status == 404 and (action == "list" or "bucket does not exist" in detail):
            problem = "there is no such bucket; create it or fix the URL"
            raise StoreError(f"{failed}: {problem}") from None
        remedy = f"allow {_PERMISSIONS[action]}, or {_CREDENTIALS}"
        raise refusal(action, url, status, detail, remedy) from None
    except RetryError as error:
        raise StoreUnavailable(f"{failed}: {_message_of(error.cause)}") from None
    except _DROPPED as error:
        raise StoreUnavailable(f"{failed}: {error}") from None
    except auth_errors.InvalidOperation:  # After a 401, the SDK tries to renew no credentials.
        raise StoreError(f"{failed}: the bucket is not public; leave out `anonymous`") from None
    except auth_errors.GoogleAuthError as error:
        if error.retryable or _got_no_answer(error):
            raise StoreUnavailable(f"{failed}: no token was issued: {error.args[0]}") from None
        raise StoreError(f"{failed}: {error.args[0]}; {_CREDENTIALS}") from None
    except ValueError as error:
        if "stream is in unexpected state" in str(error):  # A piece was confirmed only in part.
            raise StoreUnavailable(f"{failed}: {_LOST}") from None
        raise StoreError(f"{failed}: {error} Check the URL") from None


def _raise_if_passing(response: requests.Response, **_: object) -> None:
    """Most kinds of credential would take such an answer from a token service for a refusal."""
    if is_passing(response.status_code):
        raise requests.ConnectionError(f"the token service answers {response.status_code}")


def _got_no_answer(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, requests.RequestException):
        error = error.__cause__
    return error is not None


def _message_of(error: Any) -> str:
    """Google's own words. The SDK wraps them in the request's URL, or in the whole answer."""
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        return str(error.response.json()["error"]["message"])
    return str(error)
