"""`format: file`: a record is the path of a local copy of a whole file, for a library to read."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from podfold import counters
from podfold.errors import JobError
from podfold.formats.reading import Chunk, Reading
from podfold.formats.streams.lines import stream
from podfold.formats.streams.signatures import compression_in

_LONGEST_NAME_BYTES = 255


def read(reading: Reading) -> Iterator[Chunk]:
    """The copy is removed when the next chunk is asked for, so a task holds one at a time."""
    if reading.batches:
        raise JobError(
            f"{reading.setting}.format is file, whose records are paths and make no Arrow batch; "
            "read it with `.map`, not `.map_batches`"
        )
    name = reading.blob.entry.url.rpartition("/")[2]
    if name in ("", ".", "..") or "\0" in name or len(os.fsencode(name)) > _LONGEST_NAME_BYTES:
        raise reading.fault("has a name that no local file can have; rename it")
    # Only the mapper knows what the file is, unless its name and its first bytes agree on a codec.
    codec = reading.on_damage and reading.compression
    is_archive = codec and compression_in(reading.first_bytes()) == codec.name
    damage = reading.damage if is_archive else None
    size = damage.sound_bytes if damage else reading.blob.entry.size
    with TemporaryDirectory(dir=counters.current.folder) as folder:
        path = Path(folder, name)
        with path.open("wb") as copy:
            copy.writelines(stream(reading.blob, 0, size, reading.block_bytes))
        reading.read_bytes = reading.blob.entry.size
        if size or not damage:
            yield replace(reading.chunk_of_lines([path], [0]), damaged=bool(damage))
    if damage:
        raise damage
