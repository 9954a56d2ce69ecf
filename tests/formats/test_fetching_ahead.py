"""A remote piece is fetched ahead of its reader, which must get the same bytes."""

import random
import threading

import pytest

from podfold.errors import StoreUnavailable
from podfold.formats.streams import fetching
from podfold.protocol.pieces import Piece
from podfold.spec import Input
from podfold.store import Blob
from podfold.tables.source import source_of
from simulation.world import MemoryStore

URL = "s3://b/lines"
BLOCK = 40_000


class WatchedStore(MemoryStore):
    def __init__(self, content):
        super().__init__()
        self.put(URL, content)
        self.blob = Blob(self, self.stat(URL), URL)
        self.waits = []  # the requests that the reader made itself
        self.fails_from = len(content) + 2

    def open(self, url, start=0, end=None, *, etag=None):
        if threading.current_thread() is threading.main_thread():
            self.waits.append((start, end))
        if start >= self.fails_from:
            raise StoreUnavailable("it is down")
        return super().open(url, start, end, etag=etag)

    def pieces(self, size):
        file = self.blob.entry
        starts = range(0, file.size, size)
        return [(self.blob, Piece(file, start, min(start + size, file.size))) for start in starts]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(fetching, "BLOCK_BYTES", BLOCK)


@pytest.mark.parametrize("size", [20_000, BLOCK, BLOCK + 1, 3 * BLOCK, 1 << 20])
def test_every_line_is_read_once_and_the_reader_makes_no_request(size):
    chance = random.Random(size)
    lines = [chance.randbytes(chance.randrange(1, 200)).hex() for _ in range(2000)]
    store = WatchedStore("\n".join(lines).encode())
    chunks = source_of(Input(URL), "in").read(store.pieces(size), batches=False, on_bad=print)
    assert [line for chunk in chunks for line in chunk.records] == lines
    assert store.waits == []


def test_any_range_of_a_fetched_piece_has_the_files_bytes():
    chance = random.Random(0)
    store = WatchedStore(content := chance.randbytes(10 * BLOCK))
    for blob, piece in fetching.fetch_ahead(store.pieces(3 * BLOCK), sequential=True):
        edges = [0, piece.start, piece.start + BLOCK, piece.end, len(content)]
        for _ in range(50):
            start, end = (max(0, chance.choice(edges) + chance.randint(-1, 1)) for _ in range(2))
            with blob.open(start, end) as stream:
                assert stream.read() == blob.read(start, end) == content[start:end]


def test_a_failed_request_is_never_taken_for_the_end():
    store = WatchedStore(bytes(3 * BLOCK))
    store.fails_from = BLOCK
    [(blob, _)] = fetching.fetch_ahead(store.pieces(1 << 20), sequential=True)
    with blob.open() as stream:
        for _ in range(2):
            with pytest.raises(StoreUnavailable):
                stream.read()
