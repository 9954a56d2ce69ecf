"""Samples of a map task's keys: to cut a total sort into equal ranges, and to name the hottest."""

import collections
import random
from collections.abc import Callable, Iterator

from podfold.engine.core import Column
from podfold.protocol.pieces import Piece, Split
from podfold.spec import Input
from podfold.tables.splits.cutting import cut_files

MAX_KEY_BYTES = 2048  # The start of a key makes as good a cut as all of it.
WINDOW_BYTES = 8 << 10
HOT_KEYS = 10


class KeySample:
    """Between `size` and twice as many keys, all equally likely. The same keys on every run."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._random = random.Random(0)
        self._stride = 1  # each key stands for this many
        self._next_row = 0
        self.keys: list[bytes] = []
        self.seen = 0

    def add(self, column: Column) -> None:
        while self._next_row < len(column):
            self.keys.append(column[self._next_row][:MAX_KEY_BYTES])
            if len(self.keys) == 2 * self._size:
                self.keys = self._random.sample(self.keys, self._size)
                self._stride *= 2
            # Steps of random length cannot fall in with a pattern in the data.
            self._next_row += self._random.randrange(1, 2 * self._stride)
        self._next_row -= len(column)
        self.seen += len(column)


def hottest_keys(
    sample: KeySample, describe: Callable[[Column], list[str]]
) -> list[tuple[str, int]]:
    """The commonest keys as text, each with an estimate of its count."""
    whole = Column(key for key in sample.keys if len(key) < MAX_KEY_BYTES)
    commonest = collections.Counter(describe(whole)).most_common(HOT_KEYS)
    # A key that was drawn once or twice among many may be any key at all.
    least = 1 if sample.seen == len(sample.keys) else 3
    return [
        (key[:200], drawn * sample.seen // len(sample.keys))
        for key, drawn in commonest
        if drawn >= least
    ]


def windows(split: Split, input: Input, count: int) -> Split:
    """Short stretches spread evenly over a split, where its files can be read from any line."""
    if input.format not in ("text", "jsonl") or input.skip_rows:
        return split
    total = split.size

    def cut(piece: Piece) -> Iterator[Piece]:
        size = piece.end - piece.start
        wanted = max(1, count * size // max(1, total))
        if size <= 4 * wanted * WINDOW_BYTES or len(cut_files([piece.file], input, size // 2)) < 2:
            yield piece
            return
        for start in range(piece.start, piece.end - WINDOW_BYTES, size // wanted):
            yield Piece(piece.file, start, start + WINDOW_BYTES)

    return Split(split.branch, [window for piece in split.pieces for window in cut(piece)])
