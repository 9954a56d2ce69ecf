"""The one table of URL schemes. Code asks a scheme what it can do, and never compares prefixes."""

import os
import re
from dataclasses import dataclass
from typing import Literal

# What a manifest uses a URL for. Scratch counts as output.
Use = Literal["input", "file", "output"]


@dataclass(frozen=True)
class Scheme:
    name: str
    form: str = ""  # how a message spells such a URL
    pattern: str = ""  # what follows `name://` in a well-formed one
    cluster_uses: tuple[Use, ...] = ()  # what a manifest on a cluster may use it for
    is_object_store: bool = False  # reached with the settings and credentials in `storage`
    is_remote: bool = False  # read over the network, where each request takes a while

    @property
    def prefix(self) -> str:
        return f"{self.name}://"


_ANY_USE: tuple[Use, ...] = ("input", "file", "output")

S3 = Scheme("s3", "s3://BUCKET/path", "[^/]", _ANY_USE, is_object_store=True, is_remote=True)
AZURE = Scheme("az", "az://CONTAINER/path", "[^/]", _ANY_USE, is_object_store=True, is_remote=True)
GCS = Scheme("gs", "gs://BUCKET/path", "[^/]", _ANY_USE, is_object_store=True, is_remote=True)
HDFS = Scheme("hdfs", "hdfs://HOST/path", "[^/]", _ANY_USE, is_object_store=True, is_remote=True)
PVC = Scheme("pvc", "pvc://CLAIM/path", r"[a-z0-9][-.a-z0-9]*(/|\Z)", _ANY_USE)
NODE = Scheme("node", "node:///path", "/", ("input",))
# sidecar://HOST:PORT/path, which only podfold writes. A request to it carries the run's token.
SIDECAR = Scheme("sidecar", is_remote=True)
PATH = Scheme("")  # a plain path on this machine
UNKNOWN = Scheme("?")

SCHEMES = (S3, AZURE, GCS, HDFS, PVC, NODE, SIDECAR)
HADOOPS_S3 = ("s3a", "s3n")  # its names for the scheme
_BY_NAME = {scheme.name: scheme for scheme in SCHEMES}


def scheme_of(url: str) -> Scheme:
    named = re.match(r"([\w+:-]+)://", url)
    return _BY_NAME.get(named[1], UNKNOWN) if named else PATH


def with_plain_s3(url: str) -> str:
    return re.sub(f"^({'|'.join(HADOOPS_S3)})://", S3.prefix, url)


def from_hadoop(location: str) -> str:
    """A file's location in a table's log, in podfold's own spelling."""
    return re.sub("^file:/+", "/", with_plain_s3(location))


def cluster_schemes(use: Use) -> list[Scheme]:
    return [scheme for scheme in SCHEMES if use in scheme.cluster_uses]


def works_on_cluster(url: str, use: Use) -> bool:
    return any(re.match(scheme.prefix + scheme.pattern, url) for scheme in cluster_schemes(use))


def cluster_forms(use: Use) -> str:
    """For a message, such as "s3://BUCKET/path or pvc://CLAIM/path"."""
    *others, last = (scheme.form for scheme in cluster_schemes(use))
    return f"{', '.join(others)} or {last}"


def without_links(url: str) -> str:
    return os.path.realpath(url) if url.startswith("/") else url
