"""What is kept between runs, as a forest for each step.

A leaf is one map task's output. A merged bundle is a shortcut for its children, which stay: when a
file below it changes, or leaves the window, they serve in its place and nothing more is mapped.

A bundle's name is never used twice, and each leaf names the exact versions of its input files. So a
catalogue stays true however old it is and whoever wrote it last. At worst its bundles are gone.
"""

from collections.abc import Iterable, Iterator

import msgspec

from podfold.code.fingerprint import Fingerprint, Observed
from podfold.errors import CorruptData
from podfold.protocol.observations import Observations
from podfold.protocol.pieces import Entry, Split
from podfold.protocol.products import Stored
from podfold.protocol.run import Message
from podfold.sealing import Seal

# Of the catalogue, and of the bundles and bad records that it names. Raise it when the encoding of
# keys, values or an aggregator's state changes, or the partition that a key goes to.
KEPT_VERSION = 6

_TITLE = b"podfold catalogue "


class Unusable(Exception):
    """Says why a stored catalogue cannot be read."""


class KeptFile(Message, frozen=True):
    name: str  # in the kept folder
    size: int  # 0 if there is no file, and the name only tells its leaf from others


class Leaf(Message, frozen=True, tag=True):
    bundle: KeptFile
    split: Split
    counters: dict[str, int] = {}  # noqa: RUF012
    user_counters: dict[str, int] = {}  # noqa: RUF012
    bad_records: KeptFile | None = None
    observations: Observations = Observations()
    stored: Stored | None = None  # A map-only step has this, and `bundle` names its file, if kept.

    @property
    def file(self) -> Entry | None:
        return self.stored.file if self.stored else None


class Shortcut(Message, frozen=True, tag=True):
    bundle: KeptFile
    children: list["Leaf | Shortcut"]
    counters: dict[str, int] = {}  # noqa: RUF012
    user_counters: dict[str, int] = {}  # noqa: RUF012


Tree = Leaf | Shortcut


class Versions(Message, frozen=True):
    """The fingerprint under which bundles were made."""

    declared: Fingerprint = {}  # noqa: RUF012
    observed: Observed = Observed()
    pools: dict[str, Observed] = {}  # noqa: RUF012


class Catalogue(Message, frozen=True):
    versions: Versions = Versions()
    runs: int = 0  # that have written it, which moves the spot check on
    steps: dict[int, list[Tree]] = {}  # noqa: RUF012
    surroundings: dict[int, str] = {}  # noqa: RUF012  # by step; see `surroundings`
    pool_images: dict[str, set[str]] = {}  # noqa: RUF012  # their IDs, by pool

    def names(self) -> set[str]:
        """Of all the files that it needs."""
        trees = [tree for forest in self.steps.values() for tree in forest]
        bad_records = {leaf.bad_records.name for leaf in leaves(trees) if leaf.bad_records}
        return {each.bundle.name for each in subtrees(trees)} | bad_records


def subtrees(trees: Iterable[Tree]) -> Iterator[Tree]:
    for tree in trees:
        yield tree
        if isinstance(tree, Shortcut):
            yield from subtrees(tree.children)


def leaves(trees: Iterable[Tree]) -> Iterator[Leaf]:
    return (each for each in subtrees(trees) if isinstance(each, Leaf))


def encode_catalogue(catalogue: Catalogue, url: str) -> bytes:
    """A line with the version, and then JSON, sealed."""
    title = b"%s%d" % (_TITLE, KEPT_VERSION)
    return b"%s\n%s" % (title, Seal(url).close(msgspec.json.encode(catalogue), title))


def decode_catalogue(data: bytes, url: str) -> Catalogue:
    title, _, body = data.partition(b"\n")
    if title.startswith(_TITLE) and title != b"%s%d" % (_TITLE, KEPT_VERSION):
        raise Unusable("is of another version of podfold")
    try:
        return msgspec.json.decode(Seal(url).open(body, title), type=Catalogue)
    except CorruptData:
        raise Unusable("is damaged, or was sealed with another key") from None
    except msgspec.DecodeError:
        raise Unusable("is of another version of podfold") from None
