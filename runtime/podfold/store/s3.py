"""S3 as a store.

An unpublished file is a multipart upload that has not been completed: no reader sees it, and
another process can complete it.
"""

import base64
import contextlib
import hashlib
import io
import os
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

import boto3
import botocore.config
import botocore.exceptions as boto_errors
import botocore.session
from botocore.awsrequest import AWSRequest

from podfold.errors import Conflict, NotFound, StoreError, StoreUnavailable
from podfold.protocol.pieces import Entry
from podfold.protocol.products import Upload
from podfold.spec import Storage
from podfold.spec.locations import refuse_password
from podfold.spec.urls import S3
from podfold.store.committing import UPLOADS, Store, Writer, usual_root
from podfold.store.connections import CONNECT_SECONDS, SILENT_SECONDS, patient
from podfold.store.pacing import Pace
from podfold.store.ranges import Body, ResumingRange, range_header
from podfold.store.s3_errors import DROPPED, Collision, Unsupported, explained, refusal
from podfold.store.s3_uploads import MultipartUploads, S3Writer, below, locate

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

R2_DOMAIN = ".r2.cloudflarestorage.com"
TRIES = 3  # of each request, by boto3
# A conditional write that collides with another request is tried this often before it is left to
# the caller, for whom a repeat may cost a whole task.
COLLISION_TRIES = 3


class S3Store(Store):
    def __init__(
        self, storage: Storage, secret: Mapping[str, str] | None = None, *, anonymous: bool = False
    ) -> None:
        config = botocore.config.Config(
            signature_version=botocore.UNSIGNED if anonymous else None,
            connect_timeout=CONNECT_SECONDS,
            read_timeout=SILENT_SECONDS,
            retries={"mode": "standard", "total_max_attempts": TRIES},
            max_pool_connections=16,
            # Many S3 look-alikes reject the newer checksums. Writes carry Content-MD5.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        try:
            self._client: S3Client = _session(secret).client(
                "s3", endpoint_url=storage.endpoint, region_name=storage.region, config=config
            )
        except boto_errors.CredentialRetrievalError as error:
            raise StoreUnavailable(f"cannot use S3: {error}") from None
        except (ValueError, boto_errors.BotoCoreError) as error:
            raise StoreError(f"cannot use S3: {error}; check `storage`") from None
        refuse_password("S3's endpoint, as in AWS_ENDPOINT_URL,", self._client.meta.endpoint_url)
        for operation in ("PutObject", "UploadPart", "DeleteObjects"):
            self._client.meta.events.register(f"before-sign.s3.{operation}", _add_content_md5)
        _make_patient(self._client)
        self._pace = Pace(limited=R2_DOMAIN in self._client.meta.endpoint_url.lower())
        self._uploads = MultipartUploads(self._client, self._pace)
        self._wants_quotes: bool | None = None  # around the ETag in If-Match
        # A child keeps the client, which is slow to build, but must not share its connections.
        os.register_at_fork(before=self._client.close)

    def stat(self, url: str) -> Entry | None:
        if url.endswith("/") or not locate(url)["Key"]:
            return None
        with contextlib.suppress(NotFound), explained("read", url):
            head = self._head(url)
            return Entry(url, head["ContentLength"], head["ETag"])
        return None

    def _head(self, url: str) -> Any:
        try:
            return self._client.head_object(**locate(url))
        except boto_errors.ClientError as error:
            # An answer to HEAD has no body, so only a GET learns why, as that a token has expired.
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in (400, 403):
                self._client.get_object(**locate(url))["Body"].close()
            raise

    def list(self, folder: str) -> Iterator[Entry]:
        return (file for file in self._objects(folder) if f"/{UPLOADS}/" not in file.url)

    def list_level(self, folder: str) -> Iterator[Entry | str]:
        return self._listed(folder, Delimiter="/")

    def _objects(self, folder: str) -> Iterator[Entry]:
        return (each for each in self._listed(folder) if isinstance(each, Entry))

    def _listed(self, folder: str, **options: Any) -> Iterator[Entry | str]:
        place = below(folder) | options
        bucket = f"{S3.prefix}{place['Bucket']}/"
        with explained("list", folder):
            for page in self._client.get_paginator("list_objects_v2").paginate(**place):
                yield from (bucket + each["Prefix"] for each in page.get("CommonPrefixes", []))
                for item in page.get("Contents", []):
                    if not item["Key"].endswith("/"):
                        yield Entry(bucket + item["Key"], item["Size"], item["ETag"])

    def open(
        self, url: str, start: int = 0, end: int | None = None, *, etag: str | None = None
    ) -> BinaryIO:
        def request(position: int) -> tuple[Body, int]:
            nonlocal etag
            options: dict[str, Any] = locate(url) | ({"IfMatch": etag} if etag else {})
            if position or end is not None:
                options["Range"] = range_header(position, end)
            with explained("read", url):
                try:
                    response = self._client.get_object(**options)
                except boto_errors.ClientError as error:
                    if error.response.get("Error", {}).get("Code") == "InvalidRange":
                        return io.BytesIO(), position  # It starts past the end.
                    raise
            etag = response["ETag"]  # A resumed read must meet the same object.
            return response["Body"], position + response["ContentLength"]

        if end is not None and end <= start:
            return io.BytesIO()
        return io.BufferedReader(ResumingRange(url, request, start, DROPPED))

    def put(
        self, url: str, data: bytes, *, if_absent: bool = False, if_match: str | None = None
    ) -> str:
        def request(conditions: dict[str, Any]) -> str:
            for pause in range(1, COLLISION_TRIES):
                with contextlib.suppress(Collision):
                    return self._put(url, data, conditions)
                time.sleep(random.uniform(0, 0.1 * pause))
            return self._put(url, data, conditions)

        return self._conditionally(url, if_match, request) if if_absent or if_match else request({})

    def _put(self, url: str, data: bytes, conditions: dict[str, Any]) -> str:
        try:
            return self._uploads.put(url, data, conditions)
        except NotFound:  # AWS's answer to If-Match on a missing key.
            raise Conflict.changed(url) from None

    def delete(self, url: str, *, if_match: str | None = None) -> None:
        def request(conditions: dict[str, Any]) -> str:
            with self._pace.changing(url), explained("remove", url):
                self._client.delete_object(**locate(url), **conditions)
            return ""

        with contextlib.suppress(Conflict, NotFound):
            try:
                self._conditionally(url, if_match, request) if if_match else request({})
            except Unsupported:
                request({})  # The probe has seen this too, so the coordinator has looked first.

    def delete_all(self, urls: Sequence[str]) -> None:
        for start in range(0, len(urls), 1000):
            batch = urls[start : start + 1000]
            bucket = locate(batch[0])["Bucket"]
            keys: Any = [{"Key": locate(url)["Key"]} for url in batch]
            with self._pace.changing(*batch), explained("remove", batch[0]):
                answer = self._client.delete_objects(
                    Bucket=bucket, Delete={"Objects": keys, "Quiet": True}
                )
            for error in answer.get("Errors", []):
                url = f"{S3.prefix}{bucket}/{error.get('Key')}"
                raise refusal("remove", url, 200, error.get("Code", ""), error.get("Message", ""))

    def remove_folder(self, folder: str) -> None:
        self.delete_all([entry.url for entry in self._objects(folder)])

    def prune(self, folder: str, *, subfolders: bool) -> None:
        """S3 has no folders of its own."""

    def create(self, url: str, attempt: str, *, root: str | None = None) -> Writer:
        return S3Writer(self._uploads, url, attempt, root or usual_root(url))

    def publish(self, upload: Upload, *, replacing: str | None = None) -> None:
        try:
            self._conditionally(upload.url, replacing, partial(self._uploads.complete, upload))
        except (Collision, Conflict, NotFound):
            # A completion that collided cannot be repeated. But in each of these cases, someone
            # may have completed this very upload before, and the metadata tells.
            if self._writer_of(upload.url) != upload.tags[0]:
                raise Conflict(f"{upload.url} is not the file that this run wrote") from None
        self._uploads.forget(upload)

    def _writer_of(self, url: str) -> str | None:
        with contextlib.suppress(NotFound), explained("read", url):
            metadata = self._head(url)["Metadata"]
            return {name.lower(): text for name, text in metadata.items()}.get("writer")
        return None

    def uploads(self, folder: str) -> Iterator[Upload]:
        records = [*self._objects(f"{folder.rstrip('/')}/{UPLOADS}")]
        return self._uploads.open_below(folder, records)

    def abort(self, upload: Upload) -> None:
        self._uploads.abort(upload)

    def _conditionally(
        self, url: str, etag: str | None, request: Callable[[dict[str, Any]], str]
    ) -> str:
        """Make a request that needs the object to have this ETag, or with None to be absent.

        HTTP wants an ETag in quotes, and so does Cloudflare R2. Some releases of Ceph refuse it
        unless they are left out, which shows when a request is refused whose ETag is right.
        """
        if etag is None:
            return request({"IfNoneMatch": "*"})
        try:
            answer = request({"IfMatch": etag.strip('"') if self._wants_quotes is False else etag})
        except Conflict:
            if self._wants_quotes is not None or (file := self.stat(url)) is None:
                raise
            if file.etag != etag:
                raise
            answer = request({"IfMatch": etag.strip('"')})
            self._wants_quotes = False
        if self._wants_quotes is None:
            self._wants_quotes = True
        return answer


def _session(secret: Mapping[str, str] | None) -> boto3.Session:
    if secret is None:
        return boto3.Session()
    names = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"
    key, password, token = (secret.get(name) or None for name in names)
    # The variables may hold another store's keys, which must not go to this endpoint.
    core = botocore.session.Session()
    core.get_component("credential_provider").remove("env")
    return boto3.Session(key, password, token, botocore_session=core)


def _make_patient(client: Any) -> None:
    """botocore has no setting for this. Its connections, direct or by proxy, are of these pools."""
    pools = client._endpoint.http_session._pool_classes_by_scheme
    for scheme, pool in pools.items():
        pools[scheme] = type(pool.__name__, (pool,), {"ConnectionCls": patient(pool.ConnectionCls)})


def _add_content_md5(request: AWSRequest, **_: object) -> None:
    """Object Lock wants a checksum with every write, and older stores this one with a delete."""
    body: Any = request.data
    content = body.getvalue() if isinstance(body, io.BytesIO) else body
    digest = hashlib.md5(content, usedforsecurity=False).digest()
    if "Content-MD5" not in request.headers:
        request.headers["Content-MD5"] = base64.b64encode(digest).decode()
