"""S3's multipart uploads: writing one, completing it, and finding those that are still open.

MinIO lists uploads by exact key, or else from one server's memory, and never by folder. A run that
takes an output over must find its predecessor's uploads without knowing their keys. So on such a
store each upload gets a small record in `_podfold/uploads/` before it has any content.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from podfold.errors import NotFound, StoreError, StoreUnavailable
from podfold.protocol.pieces import Entry
from podfold.protocol.products import Upload
from podfold.spec.urls import S3
from podfold.store.committing import UPLOADS
from podfold.store.pacing import Pace
from podfold.store.piecewise import PiecewiseWriter
from podfold.store.s3_errors import explained

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

# Cloudflare R2 wants all parts but the last to have one size, so they do up to 39 GiB. Past that
# they are larger, so that S3's 10,000 parts hold over 400 GiB.
PART_BYTES = 8 << 20
EQUAL_PARTS = 5000
LATE_PART_BYTES = 80 << 20
PARTS_IN_FLIGHT = 2


def locate(url: str) -> dict[str, Any]:
    bucket, _, key = url.removeprefix(S3.prefix).partition("/")
    return {"Bucket": bucket, "Key": key}


def below(folder: str) -> dict[str, Any]:
    place = locate(f"{folder.rstrip('/')}/")
    return {"Bucket": place["Bucket"], "Prefix": place["Key"]}


class MultipartUploads:
    def __init__(self, client: "S3Client", pace: Pace) -> None:
        self.client, self._pace = client, pace
        self._lists_by_folder: bool | None = None  # learnt from this process's first upload

    def put(self, url: str, data: bytes, conditions: dict[str, Any]) -> str:
        """A file that is small enough to need no upload."""
        with self._pace.changing(url), explained("write", url):
            return self.client.put_object(Body=data, **locate(url), **conditions)["ETag"]

    def begin(self, url: str, attempt: str, root: str) -> Upload:
        """An upload without parts. Its first tag is a mark that the finished object will carry."""
        mark = os.urandom(12).hex()
        with explained("write", url):
            answer = self.client.create_multipart_upload(Metadata={"writer": mark}, **locate(url))
        upload = Upload(url, attempt, 0, answer["UploadId"], [mark])
        try:
            if self._lists_by_folder is None:
                listed = self._listed(url.rpartition("/")[0])
                self._lists_by_folder = any(each.handle == upload.handle for each in listed)
            if not self._lists_by_folder:
                upload = msgspec.structs.replace(upload, record=f"{root}/{UPLOADS}/{mark}")
                self.put(upload.record, msgspec.json.encode(upload), {})
        except StoreError:
            with contextlib.suppress(StoreError):
                self.abort(upload)
            raise
        return upload

    def complete(self, upload: Upload, conditions: dict[str, Any]) -> str:
        numbered = enumerate(upload.tags[1:], 1)
        with self._pace.changing(upload.url), explained("write", upload.url):
            return self.client.complete_multipart_upload(
                UploadId=upload.handle,
                MultipartUpload={"Parts": [{"PartNumber": n, "ETag": tag} for n, tag in numbered]},
                **locate(upload.url),
                **conditions,
            )["ETag"]

    def abort(self, upload: Upload) -> None:
        with contextlib.suppress(NotFound), explained("abort the upload of", upload.url):
            self.client.abort_multipart_upload(UploadId=upload.handle, **locate(upload.url))
        self.forget(upload)

    def forget(self, upload: Upload) -> None:
        """Remove the record of an upload that has been completed or aborted."""
        if url := upload.record:
            with contextlib.suppress(NotFound), self._pace.changing(url), explained("remove", url):
                self.client.delete_object(**locate(url))

    def open_below(self, folder: str, records: list[Entry]) -> Iterator[Upload]:
        found = {upload.handle: upload for upload in self._listed(folder)}
        for file in records:
            with contextlib.suppress(NotFound, msgspec.DecodeError), explained("read", file.url):
                body = self.client.get_object(**locate(file.url))["Body"].read()
                upload = msgspec.json.decode(body, type=Upload)
                # Anyone who can write here can forge a record, so it must not lead elsewhere.
                if upload.url.startswith(f"{folder.rstrip('/')}/"):
                    found[upload.handle] = msgspec.structs.replace(upload, record=file.url)
        return iter(found.values())

    def _listed(self, folder: str) -> Iterator[Upload]:
        place = below(folder)
        with explained("list the uploads in", folder):
            for page in self.client.get_paginator("list_multipart_uploads").paginate(**place):
                for item in page.get("Uploads", []):
                    url = f"{S3.prefix}{place['Bucket']}/{item['Key']}"
                    yield Upload(url, "", 0, item["UploadId"], [])


class _Parts:
    """An upload's tags are its own mark, and then its parts' ETags."""

    def __init__(self, uploads: MultipartUploads, upload: Upload) -> None:
        self._uploads, self.upload = uploads, upload
        self._etags: dict[int, str] = {}

    def send(self, number: int, data: bytes) -> None:
        with explained("write", self.upload.url):
            self._etags[number] = self._uploads.client.upload_part(
                UploadId=self.upload.handle, PartNumber=number, Body=data, **locate(self.upload.url)
            )["ETag"]

    def complete(self) -> None:
        """S3's own completion would show the object, so that is left to whoever publishes it."""
        self.upload.tags.extend(etag for _, etag in sorted(self._etags.items()))

    def drop(self) -> None:
        self._uploads.abort(self.upload)


class S3Writer(PiecewiseWriter[_Parts]):
    def __init__(self, uploads: MultipartUploads, url: str, attempt: str, root: str) -> None:
        super().__init__(PARTS_IN_FLIGHT)
        self._uploads, self._url, self._attempt, self._root = uploads, url, attempt, root

    def _begin(self) -> _Parts:
        return _Parts(self._uploads, self._uploads.begin(self._url, self._attempt, self._root))

    def _piece_bytes(self) -> int:
        return PART_BYTES if self._count < EQUAL_PARTS else LATE_PART_BYTES

    def finish(self) -> Upload:
        return msgspec.structs.replace(self._complete().upload, size=self.size)

    def save(self, *, durable: bool) -> Entry:
        if self._pieces is None:
            etag = self._uploads.put(self._url, bytes(self._unsent), {})
            return Entry(self._url, self.size, etag)
        upload = self.finish()
        try:
            etag = self._uploads.complete(upload, {})
        except NotFound as error:
            # Some stores say this when boto3 repeats a completion whose answer was lost.
            raise StoreUnavailable(str(error)) from None
        self._uploads.forget(upload)
        return Entry(self._url, self.size, etag)
