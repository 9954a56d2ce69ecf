"""The URLs that people write, in podfold's own spelling, or refused before any store is asked."""

import re

from msgspec.structs import replace

from podfold.errors import ManifestError
from podfold.privacy import without_passwords
from podfold.spec.catalogs import check_catalog, check_table
from podfold.spec.job import JobSpec
from podfold.spec.storage import Storage
from podfold.spec.urls import AZURE, HDFS, scheme_of, with_plain_s3

WEBHDFS_PORT = 9870
HADOOPS_AZURE = re.compile(r"(?:abfss?|wasbs?|az)://([^/@]+)@([^/.]+)[^/]*(.*)", re.DOTALL)
# S3 Express: a directory bucket, or an access point of one.
_DIRECTORY_BUCKET = re.compile(r"s3://[^/]+--xa?-s3(/|\Z)")


def with_usable_urls(spec: JobSpec) -> JobSpec:
    """Call it once the placeholders are filled in."""
    storage, kept = spec.storage, spec.incremental
    refuse_password("storage.endpoint", storage.endpoint)
    check_catalog(storage.catalog)
    check_table("output", spec.output.url, spec.output.format, storage)
    inputs = {}
    for name, each in spec.inputs.items():
        check_table(f"inputs.{name}", each.url, each.format, storage)
        if each.storage:
            refuse_password(f"inputs.{name}.storage.endpoint", each.storage.endpoint)
        inputs[name] = replace(each, url=usable_url(f"inputs.{name}.url", each.url))
    if storage.scratch:
        storage = replace(storage, scratch=_writable_url("storage.scratch", storage.scratch))
    if storage.warehouse:
        storage = replace(storage, warehouse=_writable_url("storage.warehouse", storage.warehouse))
    if kept.enabled and kept.url:
        kept = replace(kept, url=_writable_url("incremental.url", kept.url))
    spec = replace(
        spec,
        inputs=inputs,
        files={name: usable_url(f"files.{name}", url) for name, url in spec.files.items()},
        output=replace(spec.output, url=_writable_url("output.url", spec.output.url)),
        storage=storage,
        incremental=kept,
    )
    _refuse_shared_name_nodes(spec)
    return spec


def host_of(url: str) -> str:
    return re.sub(r":[0-9]*\Z", "", url.split("/")[2])


def name_nodes_of(url: str, storage: Storage) -> list[str]:
    given = [address.rstrip("/") for address in storage.name_nodes]
    return given or [f"http://{host_of(url)}:{WEBHDFS_PORT}"]


def _refuse_shared_name_nodes(spec: JobSpec) -> None:
    """Either one name leads to the wrong files, or an overlap of two URLs could go unnoticed."""
    job = spec.storage
    urls = [spec.output_folder, job.scratch or "", spec.incremental.url or "", *spec.files.values()]
    used = [(url, job) for url in urls]
    used += [(i.url, i.storage.over(job) if i.storage else job) for i in spec.inputs.values()]
    names: dict[str, str] = {}
    for url, storage in used:
        for address in name_nodes_of(url, storage) if scheme_of(url) is HDFS else ():
            name = "/".join(url.split("/")[:3])
            if names.setdefault(address, name) != name:
                raise ManifestError(
                    f"both {names[address]} and {name} would be reached at {address}; if they are "
                    "one file system, spell them alike, and otherwise give the input "
                    "`storage.nameNodes` of its own"
                )


def usable_url(field: str, url: str) -> str:
    start = re.match(r"[^/]+://([^/]*:[^@]*@|[^/]*)", url)  # An object's name may hold anything.
    if start and without_passwords(start[0]) != start[0]:
        raise _has_password(field)
    if found := HADOOPS_AZURE.fullmatch(url):
        container, account, path = found.groups()
        raise ManifestError(
            f"{field} is {url}; write {AZURE.prefix}{container}{path}, and set `storage.account: "
            f"{account}` or give that account's AZURE_STORAGE_CONNECTION_STRING"
        )
    if scheme_of(url) is HDFS:
        if not re.match(r"hdfs://([-.\w]+|\[[0-9a-fA-F:]+\])(:[0-9]+)?(/|\Z)", url, re.ASCII):
            raise ManifestError(
                f"{field} is {url}, which names no NameNode; write hdfs://HOST:PORT/path"
            )
        return re.sub("(?<!^hdfs:)//+", "/", url)  # Hadoop reads several slashes as one.
    return with_plain_s3(url)


def _writable_url(field: str, url: str) -> str:
    url = usable_url(field, url)
    if scheme_of(url) is AZURE and "./" in f"{url}/":
        raise ManifestError(
            f"{field} is {url}, but Azure drops the dot at the end of a folder's name; leave it out"
        )
    if _DIRECTORY_BUCKET.match(url):
        raise ManifestError(
            f"{field} is {url}, but podfold cannot write to a directory bucket of S3 Express One "
            "Zone; use a general purpose bucket"
        )
    return url


def refuse_password(field: str, endpoint: str | None) -> None:
    if "@" in (endpoint or ""):
        raise _has_password(field)


def _has_password(field: str) -> ManifestError:
    return ManifestError(
        f"{field} has a user name or a password in it; remove them, and give the credentials in "
        "the Secret of `storage.secretName`, or for a local run in the store's usual variables"
    )
