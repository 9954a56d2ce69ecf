"""S3 as a store.

An unpublished file is a multipart upload that has not been completed: no reader sees it, and
another process can complete it.
"""

import contextlib
import io
import itertools
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, BinaryIO

import boto3
import botocore.config
import botocore.exceptions as boto_errors
import urllib3.exceptions

from podfold.errors import Conflict, NotFound, StoreError, StoreUnavailable
from podfold.protocol.tasks import Entry, Upload
from podfold.spec import Storage
from podfold.store.base import CONDITIONS_REMEDY, Store, Writer
from podfold.store.ranges import Body, ResumingRange, range_header

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer
    from mypy_boto3_s3 import S3Client

PART_BYTES = 8 << 20
PARTS_IN_FLIGHT = 2
_DROPPED = (
    boto_errors.ConnectionError,
    boto_errors.HTTPClientError,
    boto_errors.IncompleteReadError,
    urllib3.exceptions.HTTPError,
)
_CREDENTIALS = (
    "check the credentials and their rights: the Secret in `storage.secretName`, or for a local "
    "run AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
)


def _locate(url: str) -> dict[str, Any]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def _below(folder: str) -> dict[str, Any]:
    bucket, _, prefix = f"{folder.rstrip('/')}/".removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Prefix": prefix}


@contextlib.contextmanager
def _explained(action: str, url: str) -> Iterator[None]:
    failed = f"cannot {action} {url}"
    try:
        yield
    except boto_errors.ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        if code == "NoSuchBucket":
            raise StoreError(
                f"{failed}: there is no such bucket; create it or fix the URL"
            ) from None
        if status == 404:
            raise NotFound(f"{failed}: it is not there") from None
        if status in (409, 412):
            raise Conflict.changed(url) from None
        if status in (401, 403):
            raise StoreError(f"{failed}: access denied ({code}); {_CREDENTIALS}") from None
        if status == 501:
            raise StoreError(f"{failed}: the store lacks a feature; {CONDITIONS_REMEDY}") from None
        if status in (408, 429) or status >= 500:
            raise StoreUnavailable(f"{failed}: the store answers {status} {code}") from None
        raise StoreError(f"{failed}: {error}; check `storage`") from None
    except (boto_errors.NoCredentialsError, boto_errors.PartialCredentialsError):
        raise StoreError(f"{failed}: no credentials were found; {_CREDENTIALS}") from None
    except _DROPPED as error:
        raise StoreUnavailable(f"{failed}: {error}; check `storage.endpoint`") from None
    except boto_errors.BotoCoreError as error:
        raise StoreError(f"{failed}: {error}; check the URL and `storage`") from None


class S3Store(Store):
    def __init__(self, storage: Storage, session: boto3.Session | None = None) -> None:
        """Without a `session`, the credentials are this process's own."""
        config = botocore.config.Config(
            connect_timeout=5,
            read_timeout=20,
            retries={"mode": "standard", "total_max_attempts": 3},
            max_pool_connections=16,
            # Many S3 look-alikes reject the newer checksums. Requests are signed or sent over TLS.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        try:
            self._client: S3Client = (session or boto3.Session()).client(
                "s3", endpoint_url=storage.endpoint, region_name=storage.region, config=config
            )
        except (ValueError, boto_errors.BotoCoreError) as error:
            raise StoreError(f"cannot use S3: {error}; check `storage`") from None
        # A child keeps the client, which is slow to build, but must not share its connections.
        os.register_at_fork(before=self._client.close)

    def stat(self, url: str) -> Entry | None:
        if url.endswith("/") or not _locate(url)["Key"]:
            return None
        with contextlib.suppress(NotFound), _explained("read", url):
            head = self._client.head_object(**_locate(url))
            return Entry(url, head["ContentLength"], head["ETag"])
        return None

    def list(self, folder: str) -> Iterator[Entry]:
        place = _below(folder)
        with _explained("list", folder):
            for page in self._client.get_paginator("list_objects_v2").paginate(**place):
                for item in page.get("Contents", []):
                    if not item["Key"].endswith("/"):
                        url = f"s3://{place['Bucket']}/{item['Key']}"
                        yield Entry(url, item["Size"], item["ETag"])

    def open(
        self, url: str, start: int = 0, end: int | None = None, *, etag: str | None = None
    ) -> BinaryIO:
        def request(position: int) -> tuple[Body, int]:
            nonlocal etag
            options: dict[str, Any] = _locate(url) | ({"IfMatch": etag} if etag else {})
            if position or end is not None:
                options["Range"] = range_header(position, end)
            with _explained("read", url):
                try:
                    response = self._client.get_object(**options)
                except boto_errors.ClientError as error:
                    if error.response.get("Error", {}).get("Code") == "InvalidRange":
                        return io.BytesIO(), 0  # It starts past the end.
                    raise
            etag = response["ETag"]  # A resumed read must meet the same object.
            return response["Body"], response["ContentLength"]

        if end is not None and end <= start:
            return io.BytesIO()
        return io.BufferedReader(ResumingRange(url, request, start, _DROPPED))

    def put(
        self, url: str, data: bytes, *, if_absent: bool = False, if_match: str | None = None
    ) -> str:
        options: dict[str, Any] = _locate(url) | ({"IfNoneMatch": "*"} if if_absent else {})
        options |= {"IfMatch": if_match} if if_match else {}
        try:
            with _explained("write", url):
                return self._client.put_object(Body=data, **options)["ETag"]
        except NotFound:  # AWS's answer to If-Match on a missing key.
            raise Conflict.changed(url) from None

    def delete(self, url: str, *, if_match: str | None = None) -> None:
        options: dict[str, Any] = _locate(url) | ({"IfMatch": if_match} if if_match else {})
        with contextlib.suppress(Conflict, NotFound), _explained("remove", url):
            self._client.delete_object(**options)

    def remove_folder(self, folder: str) -> None:
        keys = iter([_locate(entry.url)["Key"] for entry in self.list(folder)])
        while batch := [*itertools.islice(keys, 1000)]:
            with _explained("remove", folder):
                answer = self._client.delete_objects(
                    Bucket=_below(folder)["Bucket"],
                    Delete={"Objects": [{"Key": key} for key in batch], "Quiet": True},
                )
            for error in answer.get("Errors", []):
                raise StoreError(f"cannot remove {folder}: {error.get('Code')}; {_CREDENTIALS}")

    def prune(self, folder: str) -> None:
        """S3 has no folders of its own."""

    def create(self, url: str, attempt: str) -> Writer:
        return _S3Writer(self._client, url, attempt)

    def publish(self, upload: Upload, *, replacing: str | None = None) -> None:
        options = _locate(upload.url)
        options |= {"IfMatch": replacing} if replacing else {"IfNoneMatch": "*"}
        try:
            with _explained("write", upload.url):
                _complete(self._client, upload, options)
        except (Conflict, NotFound):
            # Someone may have completed this very upload before: the metadata tells.
            with contextlib.suppress(NotFound), _explained("read", upload.url):
                metadata = self._client.head_object(**_locate(upload.url))["Metadata"]
                lowered = {name.lower(): text for name, text in metadata.items()}
                if lowered.get("writer") == upload.tags[0]:
                    return
            raise Conflict(f"{upload.url} is not the file that this run wrote") from None

    def uploads(self, folder: str) -> Iterator[Upload]:
        place = _below(folder)
        with _explained("list the uploads in", folder):
            for page in self._client.get_paginator("list_multipart_uploads").paginate(**place):
                for item in page.get("Uploads", []):
                    yield Upload(
                        f"s3://{place['Bucket']}/{item['Key']}", "", 0, item["UploadId"], []
                    )

    def abort(self, upload: Upload) -> None:
        with contextlib.suppress(NotFound), _explained("abort the upload of", upload.url):
            self._client.abort_multipart_upload(UploadId=upload.handle, **_locate(upload.url))


def _complete(client: "S3Client", upload: Upload, options: dict[str, Any]) -> str:
    return client.complete_multipart_upload(
        UploadId=upload.handle,
        MultipartUpload={
            "Parts": [{"PartNumber": n, "ETag": tag} for n, tag in enumerate(upload.tags[1:], 1)]
        },
        **options,
    )["ETag"]


class _S3Writer(Writer):
    """Sends parts in the background. Its upload's tags are its own mark, then the parts' ETags."""

    def __init__(self, client: "S3Client", url: str, attempt: str) -> None:
        self._client, self._url, self._attempt = client, url, attempt
        self._tags = [os.urandom(12).hex()]
        self._upload_id: str | None = None
        self._unsent: list[bytes] = []
        self._sent_bytes = 0
        self._sending: deque[Future[str]] = deque()
        self._pool = ThreadPoolExecutor(PARTS_IN_FLIGHT)

    def write(self, data: "ReadableBuffer", /) -> int:
        self._unsent.append(block := bytes(data))
        self.size += len(block)
        # Parts grow with the file, so that S3's 10,000 of them hold over 400 GiB.
        if self.size - self._sent_bytes >= PART_BYTES * (1 + len(self._tags) // 1000):
            self._send()
        return len(block)

    def finish(self) -> Upload:
        if self._unsent or self._upload_id is None:
            self._send()
        self._wait(leaving=0)
        assert self._upload_id is not None
        handle, self._upload_id = self._upload_id, None
        return Upload(self._url, self._attempt, self.size, handle, self._tags)

    def save(self, *, durable: bool) -> Entry:
        place = _locate(self._url)
        with _explained("write", self._url):
            if self._upload_id is None:
                etag = self._client.put_object(Body=b"".join(self._unsent), **place)["ETag"]
            else:
                etag = _complete(self._client, self.finish(), place)
        return Entry(self._url, self.size, etag)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        if self._upload_id is not None:
            # If this fails too, the coordinator aborts the upload when the run ends.
            with contextlib.suppress(StoreError), _explained("abort", self._url):
                self._client.abort_multipart_upload(UploadId=self._upload_id, **_locate(self._url))
            self._upload_id = None
        super().close()

    def _send(self) -> None:
        if self._upload_id is None:
            with _explained("write", self._url):
                self._upload_id = self._client.create_multipart_upload(
                    Metadata={"writer": self._tags[0]}, **_locate(self._url)
                )["UploadId"]
        self._wait(leaving=PARTS_IN_FLIGHT - 1)
        number = len(self._tags) + len(self._sending)
        part, self._unsent, self._sent_bytes = b"".join(self._unsent), [], self.size
        self._sending.append(self._pool.submit(self._send_part, self._upload_id, number, part))

    def _send_part(self, upload_id: str, number: int, part: bytes) -> str:
        with _explained("write", self._url):
            return self._client.upload_part(
                UploadId=upload_id, PartNumber=number, Body=part, **_locate(self._url)
            )["ETag"]

    def _wait(self, *, leaving: int) -> None:
        while len(self._sending) > leaving:
            self._tags.append(self._sending.popleft().result())
