"""Which of a step's kept output still counts, and what is left to map."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from podfold.coordinator.incremental.catalogue import Leaf, Shortcut, Tree, leaves
from podfold.protocol.pieces import Entry, Piece, Split
from podfold.protocol.run import Message
from podfold.spec import Input
from podfold.spec.bounds import columns_of
from podfold.tables.folder_names import folder_values
from podfold.tables.splits.cutting import pack_pieces

# It cannot follow the input's size as other steps' does: bundles fit one number of partitions.
DEFAULT_PARTITIONS = 16

SPOT_CHECKS = 3  # of each step's reused splits, in one run

_Source = tuple[int, Entry]  # a branch, and one version of a file that it reads


class Reuse(Message, frozen=True):
    """Between them, these hold each byte of a step's input exactly once."""

    trees: list[Tree]  # whose own bundles are read
    pieces: list[list[Piece]]  # for each branch, what is mapped again with its old bounds
    files: list[list[Entry]]  # for each branch, what is still to be cut and mapped


def unchanged_leaves(trees: Iterable[Tree], branches: Sequence[Sequence[Entry]]) -> list[Leaf]:
    """Those whose files are all listed as they were. `branches` has each one's listing."""
    listed = {(branch, file) for branch, files in enumerate(branches) for file in files}
    pieces: defaultdict[_Source, list[Piece]] = defaultdict(list)
    found = _with_all_shares(
        leaf for leaf in leaves(trees) if listed.issuperset(_sources(leaf.split))
    )
    for leaf in filter(_stands_for_its_pieces, found):
        for piece in leaf.split.pieces:
            pieces[leaf.split.branch, piece.file].append(piece)
    # A leaf with a part of a file has no other file, so a file's leaves stand or fall together.
    whole = {source for source, of_file in pieces.items() if _cover_whole_file(of_file)}
    return [leaf for leaf in found if whole.issuperset(_sources(leaf.split))]


def choose(
    trees: Iterable[Tree], branches: Sequence[Sequence[Entry]], intact: Collection[str]
) -> Reuse:
    """Take the largest trees that hold only unchanged input. `intact` names the usable files."""
    trees = list(trees)
    unchanged = unchanged_leaves(trees, branches)
    # A share is not mapped again alone, so it counts only while all of its split's can be read.
    usable = _with_all_shares(
        leaf
        for leaf in unchanged
        if (leaf.bad_records is None or leaf.bad_records.name in intact)
        and (leaf.split.share is None or leaf.bundle.name in intact)
    )
    valid = {leaf.bundle.name for leaf in usable}

    def largest(tree: Tree) -> Iterator[Tree]:
        if tree.bundle.name in intact and all(leaf.bundle.name in valid for leaf in leaves([tree])):
            yield tree
        elif isinstance(tree, Shortcut):
            for child in tree.children:
                yield from largest(child)

    chosen = [each for tree in trees for each in largest(tree)]
    read = {leaf.bundle.name for leaf in leaves(chosen)}
    covered = {source for leaf in leaves(chosen) for source in _sources(leaf.split)}
    pieces: list[list[Piece]] = [[] for _ in branches]
    for leaf in filter(_stands_for_its_pieces, unchanged):
        # The rest of its file is in other leaves, so a new cut would lose or repeat records.
        if leaf.bundle.name not in read and covered.issuperset(_sources(leaf.split)):
            pieces[leaf.split.branch] += leaf.split.pieces
    files = [
        [file for file in listed if (branch, file) not in covered]
        for branch, listed in enumerate(branches)
    ]
    return Reuse(chosen, pieces, files)


def scattered(trees: Iterable[Tree], branches: Sequence[Sequence[Entry]]) -> Iterator[Leaf]:
    """Those with a newer file between their own. A map-only step would lose the input's order."""
    numbers = _numbers(branches)
    for leaf in leaves(trees):
        own = [numbers[source] for source in _sources(leaf.split) if source in numbers]
        if any(b - a not in (0, 1) for a, b in itertools.pairwise(own)):
            yield leaf


def in_order(splits: Iterable[Split], branches: Sequence[Sequence[Entry]]) -> list[Split]:
    """As the files are listed, which also makes neighbours tend to age together."""
    numbers = _numbers(branches)
    return sorted(splits, key=lambda s: (s.branch, numbers[next(_sources(s))], place_of(s)))


def _numbers(branches: Sequence[Sequence[Entry]]) -> dict[_Source, int]:
    return {(b, file): n for b, files in enumerate(branches) for n, file in enumerate(files)}


def spot_checks(
    trees: Iterable[Tree], runs: int, passing: Collection[int] = (), sampled: Collection[Entry] = ()
) -> list[Leaf]:
    """The reused splits whose turn it is, after so many runs.

    The `passing` branches can be checked only on the files that an earlier check has `sampled`.
    """
    ordered = sorted(leaves(trees), key=lambda leaf: place_of(leaf.split))
    free = [leaf for leaf in ordered if leaf.split.branch not in passing]
    turns = range(runs * SPOT_CHECKS, runs * SPOT_CHECKS + min(SPOT_CHECKS, len(free)))
    by_file = {next(_sources(leaf.split)): leaf for leaf in reversed(ordered)}
    bound = [leaf for (n, file), leaf in by_file.items() if n in passing and file in sampled]
    return [*(free[turn % len(free)] for turn in turns), *bound]


def pack_stored(
    branch: int, pieces: Iterable[Piece], reuse: Reuse, split_bytes: int
) -> list[Split]:
    """What is left to map of an earlier step's `pieces`. No split has pieces of two files."""
    files, again = set(reuse.files[branch]), set(reuse.pieces[branch])
    groups = itertools.groupby(pieces, lambda p: (p.file, p.file in files or p in again))
    return [
        Split(branch, packed)
        for (_, is_left), neighbours in groups
        if is_left
        for packed in pack_pieces(neighbours, split_bytes)
    ]


def stretches(listed: Sequence[Entry], new: Collection[Entry]) -> dict[Entry, int]:
    """A number for each file, which new files share if no other is listed between them."""
    groups = itertools.groupby(listed, set(new).__contains__)
    return {file: number for number, (_, files) in enumerate(groups) for file in files}


def pack(
    branch: int,
    input: Input,
    pieces: Iterable[Piece],
    split_bytes: int,
    stretch_of: Mapping[Entry, int],
) -> list[Split]:
    """Pack together only files of one stretch that will leave the input at the same time.

    Dropping them then makes no other file be mapped again. Files leave a window by the values of
    the columns that bound it, and otherwise a folder at a time.
    """
    ranges = [key for key, each in input.where.items() if (each.from_, each.to) != (None, None)]
    window = [column for key in ranges for column in columns_of(key)]

    def group(piece: Piece) -> object:
        if (piece.start, piece.end) != (0, piece.file.size):
            return piece
        if window:
            return [*map(folder_values(piece.file.partition).get, window)]
        return piece.file.url.rpartition("/")[0]

    return [
        Split(branch, packed)
        for _, neighbours in itertools.groupby(pieces, lambda p: (group(p), stretch_of.get(p.file)))
        for packed in pack_pieces(neighbours, split_bytes)
    ]


def place_of(split: Split) -> tuple[int, str, str, int, int]:
    """Tells a step's splits apart."""
    first, record = split.pieces[0], split.share.first if split.share else 0
    return split.branch, first.file.url, first.file.node or "", first.start, record


def _stands_for_its_pieces(leaf: Leaf) -> bool:
    """Of a split's shares, one does."""
    return leaf.split.share is None or leaf.split.share.is_last


def _with_all_shares(found: Iterable[Leaf]) -> list[Leaf]:
    """Without the shares of any split that lacks one."""
    by_split: defaultdict[tuple[int, tuple[Piece, ...]], list[Leaf]] = defaultdict(list)
    for leaf in found:
        by_split[leaf.split.branch, tuple(leaf.split.pieces)].append(leaf)

    def is_whole(siblings: list[Leaf]) -> bool:
        shares = [leaf.split.share for leaf in siblings if leaf.split.share]
        records = sum(share.stop - share.first for share in shares)
        return not shares or any(share.is_last and share.total == records for share in shares)

    return [leaf for siblings in by_split.values() if is_whole(siblings) for leaf in siblings]


def _sources(split: Split) -> Iterator[_Source]:
    return ((split.branch, piece.file) for piece in split.pieces)


def _cover_whole_file(pieces: Sequence[Piece]) -> bool:
    bounds = sorted((piece.start, piece.end) for piece in pieces)
    return [*(start for start, _ in bounds), pieces[0].file.size] == [0, *(e for _, e in bounds)]
