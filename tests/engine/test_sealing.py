"""What is sealed opens only where it was written, and only under the same key."""

import io
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from podfold import sealing
from podfold.engine import core
from podfold.engine.indexed_file import IndexedFile, IndexedWriter, in_memory
from podfold.engine.workspace import Workspace
from podfold.errors import CorruptData, LostRecords
from podfold.local.key import lasting_secret
from podfold.protocol.pieces import Piece
from podfold.protocol.products import Bundle
from podfold.protocol.tasks import ReduceTask
from podfold.sealing import Seal
from podfold.shuffle import ReadAhead, fetch_partition
from podfold.steps.stored import read_stored
from podfold.store import Blob
from simulation.world import MemoryStore

URL = "s3://b/bundle"
unpickled = []


def note(number):
    unpickled.append(number)
    return number


class Loud:
    def __init__(self, number):
        self.number = number

    def __reduce__(self):
        return note, (self.number,)


def written(name=URL, first=0):
    """Two partitions of two blocks each, and the size of a block."""
    sink = io.BytesIO()
    writer = IndexedWriter(sink, Seal(name), "none")
    for numbers in ((first, first + 1), (first + 2, first + 3)):
        writer.write_run(core.encode_pairs(iter([("ann", Loud(n))]), 1) for n in numbers)
        writer.end_partition()
    block_bytes = writer.size // 4
    writer.finish()
    return sink.getvalue(), block_bytes


def under_another_key():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sealing, "_secret", "another")
        return written()[0]


def with_entries_swapped(data, size):
    middle = (len(data) + 4 * size) // 2
    return data[: 4 * size] + data[middle:] + data[4 * size : middle]


BLOCK_DAMAGE = {
    "changed": lambda data, size: data[:30] + bytes([data[30] ^ 1]) + data[31:],
    "reordered": lambda data, size: data[size : 2 * size] + data[:size] + data[2 * size :],
    "from another partition": lambda data, size: data[2 * size : 4 * size] + data[2 * size :],
    "from another file": lambda data, size: written("s3://b/other", 4)[0][:size] + data[size:],
    "swapped": lambda data, size: written("s3://b/other", 4)[0],
    "foreign": lambda data, size: under_another_key(),
    "truncated": lambda data, size: data[: size - 1],
}


@pytest.mark.parametrize("damage", [*BLOCK_DAMAGE, "index"])
def test_a_bundle_that_is_not_as_written_is_lost_and_never_unpickled(damage, tmp_path):
    store, (data, size) = MemoryStore(), written()

    def values(content):
        store.put(URL, content)
        unpickled.clear()
        task = ReduceTask(0, 0, 2, [Bundle(URL, len(data))])
        run, _ = fetch_partition(task, store, None, Workspace(tmp_path, 1 << 20), ReadAhead())
        return [value for batch in run for value in core.decode_values(batch.values)]

    assert values(data) == unpickled == [0, 1]
    with pytest.raises(CorruptData) as raised:
        values(BLOCK_DAMAGE.get(damage, with_entries_swapped)(data, size))
    assert (raised.value.origin, unpickled) == (URL, [])


@pytest.mark.parametrize("damage", BLOCK_DAMAGE)
def test_a_stored_step_that_is_not_as_written_gives_no_batch(damage):
    store, (data, size) = MemoryStore(), written()

    def first_batch(content):
        store.put(URL, content)
        file = store.stat(URL)
        return next(read_stored(Blob(store, file, URL), Piece(file, 0, 2 * size)))

    assert core.decode_values(first_batch(data).values) == [0]
    with pytest.raises(LostRecords):
        first_batch(BLOCK_DAMAGE[damage](data, size))


def test_a_copy_is_sealed_anew_and_blames_a_damaged_source():
    def copy(data):
        source = IndexedFile(in_memory(data), Seal(URL), len(data), 2, "source")
        sink = io.BytesIO()
        writer = IndexedWriter(sink, Seal("copy"), "none")
        writer.copy(source.segment(0))
        writer.end_partition()
        writer.finish()
        return IndexedFile(in_memory(sink.getvalue()), Seal("copy"), writer.size, 1).segment(0)

    data, size = written()
    assert [core.decode_values(batch.values) for batch in copy(data).batches()] == [[0], [1]]
    with pytest.raises(CorruptData, match="source"):
        copy(BLOCK_DAMAGE["changed"](data, size))


def test_the_same_content_under_the_same_name_never_looks_the_same():
    (first, size), (second, _) = written(), written()
    assert b"ann" not in first
    assert sum(a == b for a, b in zip(first[10:size], second[10:size], strict=True)) < size / 4


def test_a_stream_is_whole_and_in_order_or_corrupt(monkeypatch):
    monkeypatch.setattr(sealing, "FRAME_BYTES", 3)
    frames = list(Seal(URL).close_stream([b"abcdef", b"", b"g"]))

    def opened(data):
        return list(Seal(URL).open_stream(io.BytesIO(data)))

    whole = b"".join(frames)
    assert opened(whole) == [b"abc", b"def", b"g"]
    cut = [whole[:end] for end in range(len(whole))]
    for damaged in (*cut, b"".join(frames[1:]), b"".join(frames[::-1]), b"\xff" * 99):
        with pytest.raises(CorruptData):
            opened(damaged)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("PODFOLD_KEY")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_runs_that_start_at_once_share_one_private_key(cache, monkeypatch):
    with ThreadPoolExecutor(16) as pool:
        (secret,) = set(pool.map(lambda _: lasting_secret(), range(16)))
    assert (cache / "podfold/key").read_text() == secret
    assert len(secret) == 64
    assert stat.S_IMODE((cache / "podfold/key").stat().st_mode) == 0o600
    monkeypatch.setenv("PODFOLD_KEY", "given")
    assert lasting_secret() == "given"


def test_no_key_is_kept_without_a_cache_folder(cache, tmp_path, monkeypatch):
    cache.touch()
    assert lasting_secret() is None
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)  # as for a user without a home
    assert lasting_secret() is None
    assert os.listdir(tmp_path) == ["cache"]


def test_pods_without_a_key_seal_with_their_token(cache, monkeypatch):
    monkeypatch.setenv("PODFOLD_TOKEN", "token")
    code = "from podfold.sealing import Seal; print(Seal('name').close(b'text').hex())"
    sealed = subprocess.check_output([sys.executable, "-c", code], text=True)
    monkeypatch.setattr(sealing, "_secret", "token")
    assert Seal("name").open(bytes.fromhex(sealed)) == b"text"
