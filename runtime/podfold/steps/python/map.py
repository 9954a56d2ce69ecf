"""Reading a split, and passing its records through the mappers. Start at `map_split`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

from podfold import counters
from podfold.attempt.context import Attempt
from podfold.attempt.pace import Work
from podfold.dataset.graph import Branch, Map
from podfold.engine import core
from podfold.errors import excerpt
from podfold.formats import Chunk
from podfold.formats.core import JsonRows
from podfold.formats.writer import Origin
from podfold.privacy import PrivateText, harmless
from podfold.protocol.pieces import Split
from podfold.steps.chunks import Objects, Records, Table, objects_of
from podfold.steps.python.chain import finish_maps, start_branch
from podfold.steps.python.mappers import Watched, apply_maps, only_counts
from podfold.steps.python.shares import own_batches, own_chunks, work_of
from podfold.steps.python.skip import skipping_maps, until_damage
from podfold.steps.stored import read_stored, restored, rows_in
from podfold.tables.source import source_of


def map_split(attempt: Attempt, branch: Branch, split: Split) -> Iterator[Records]:
    return (chunk for _, chunk in map_branches(attempt, [branch], split))


def map_branches(
    attempt: Attempt, branches: Sequence[Branch], split: Split
) -> Iterator[tuple[int, Records]]:
    """Read a split once for branches that share its source. Each chunk has its branch's index."""
    branches = [start_branch(attempt, branch) for branch in branches]
    if isinstance(source := branches[0].source, int):
        yield from _map_stored(attempt, branches, split)
    elif attempt.given is not None:
        yield from _map_given(attempt, source, attempt.given[source], branches)
    else:
        yield from _map_input(attempt, source, branches, split)
    for number, branch in enumerate(branches):
        yield from zip(repeat(number), finish_maps(attempt, branch.maps))


def _read_input(
    attempt: Attempt, name: str, split: Split, *, batches: bool, rereads: bool
) -> Iterator[Chunk]:
    """The task's own records."""
    spec, share = attempt.run.spec, split.share
    input = spec.inputs[name]
    read = partial(
        source_of(input, name).read,
        attempt.blobs(split),
        batches=batches,
        on_damage=attempt.on_damage,
    )

    def sizes() -> Iterator[int]:
        return (len(chunk.records) for chunk in read(on_bad=lambda record: None))

    work: Work | None = work_of(attempt, split, sizes)
    if input.split_size is not None:
        work = None  # The user has chosen the tasks.
    elif input.format == "file":
        work = Work(lambda: len(split.pieces), between_pieces=True)
    is_anothers = rereads or (share and not share.is_last and spec.max_bad_records)
    on_bad = (lambda record: None) if is_anothers else attempt.skip_unreadable
    chunks = own_chunks(read(on_bad=on_bad, on_file=attempt.types.note_file), share)
    with attempt.pace.measuring(work):
        for chunk in attempt.pace.reading(chunks):
            attempt.pace.advance(len(chunk.records))
            yield chunk
            attempt.fraction = _fraction(attempt, split, chunk.done_bytes / max(1, split.size))


def _fraction(attempt: Attempt, split: Split, read: float) -> float:
    share = split.share
    return attempt.pace.reached / (share.stop - share.first) if share else read


def _map_input(
    attempt: Attempt, name: str, branches: Sequence[Branch], split: Split
) -> Iterator[tuple[int, Records]]:
    batches, rereads = branches[0].reads_batches, all(branch.rereads for branch in branches)
    is_json = attempt.run.spec.inputs[name].format in ("json", "jsonl")
    for chunk in _read_input(attempt, name, split, batches=batches, rereads=rereads):
        if (left := attempt.records_left) is not None:
            chunk = replace(chunk, records=chunk.records[:left])
        attempt.workspace.counters["mapInputRecords"] += len(chunk.records) * len(branches)
        attempt.count_read(0 if rereads else len(chunk.records))
        attempt.sightings.note_absent(-1, f"`columns` or `types` of the input {name}", chunk.absent)
        attempt.origin = Origin(chunk.file, chunk.place, attempt.skip)
        counters.current.file = chunk.file
        for number, branch in enumerate(branches):
            if batches:
                attempt.place = _place_of_batch(chunk)
                mapped = apply_maps(attempt, branch.maps, [Table(chunk.records, is_json)])
            else:
                last = number == len(branches) - 1
                own = chunk if last else replace(chunk, records=_copies(chunk.records))
                mapped = _map_records(attempt, own, branch)
            yield from zip(repeat(number), mapped)
        attempt.place = None
        if attempt.records_left == 0:
            break
    counters.current.file = None


def _map_given(
    attempt: Attempt, name: str, records: list[Any], branches: Sequence[Branch]
) -> Iterator[tuple[int, Records]]:
    counters.current.file = name
    for number, branch in enumerate(branches):
        yield from zip(
            repeat(number), apply_maps(attempt, branch.maps, [Objects(_copies(records))])
        )


def _copies(records: Iterable[Any]) -> Any:
    """A mapper may change its record, which the next branch must not see."""
    if isinstance(records, JsonRows) and not records.typed:
        return records  # Each pass makes new ones.
    return core.decode_values(core.encode_values(records))


def _place_of_batch(chunk: Chunk) -> Callable[[], str]:
    last = len(chunk.records) - 1
    return lambda: harmless(
        f"in the batch of {chunk.file} from {chunk.place(0)} to {chunk.place(last)}"
    )


def _map_records(attempt: Attempt, chunk: Chunk, branch: Branch) -> Iterator[Records]:
    watched = Watched(chunk.records)
    attempt.place = lambda: _on_record(watched).after(f"in {chunk.file} {chunk.place(watched.row)}")
    if chunk.damaged:
        branch = until_damage(branch)
    maps = skipping_maps(attempt, branch, lambda: chunk.place(watched.row))
    mapped = apply_maps(attempt, maps, [Objects(watched)])
    if any(each.batches for each in maps):
        return mapped
    return (
        each if isinstance(each, Table) else Objects(objects_of(each), lambda: watched.row)
        for each in mapped
    )


def _map_stored(
    attempt: Attempt, branches: Sequence[Branch], split: Split
) -> Iterator[tuple[int, Records]]:
    if inputs := branches[0].inputs:
        # A stored record may still be bad, but no longer knows its file or its line.
        urls = " or ".join(attempt.run.spec.inputs[name].url for name in inputs)
        attempt.origin = Origin(urls, lambda _: "record 1", attempt.skip)
    for batch in _read_stored(attempt, split):
        for number, branch in enumerate(branches):
            yield from zip(repeat(number), map_stored_batch(attempt, branch, batch))


def _read_stored(attempt: Attempt, split: Split) -> Iterator[core.Batch]:
    """The task's own records."""
    blobs = attempt.blobs(split)

    def sizes() -> Iterator[int]:
        return (rows_in(batch) for each in blobs for batch in read_stored(*each))

    def read() -> Iterator[core.Batch]:
        for done, each in enumerate(blobs, 1):
            yield from read_stored(*each)
            attempt.fraction = _fraction(attempt, split, done / len(blobs))

    with attempt.pace.measuring(work_of(attempt, split, sizes)):
        for batch in attempt.pace.reading(own_batches(read(), split.share)):
            attempt.pace.advance(rows_in(batch))
            yield batch


def map_stored_batch(attempt: Attempt, branch: Branch, batch: core.Batch) -> Iterator[Records]:
    """Each branch decodes records of its own, since it may change them."""
    (chunk, rows), origin = restored(batch), attempt.origin
    attempt.workspace.counters["mapInputRecords"] += 0 if branch.relayed else rows
    maps: Sequence[Map] = branch.maps
    if origin is not None:
        maps = skipping_maps(attempt, branch, lambda: f"{origin.place(0)} or after")
    place = f"in the output of step {int(branch.source) + 1}"
    attempt.place = lambda: harmless(place)
    if maps and not (maps[0].batches or only_counts(maps[0]) or isinstance(chunk, Table)):
        watched = Watched(list(objects_of(chunk)))
        attempt.place = lambda: _on_record(watched).after(place)
        chunk = Objects(watched)
    return apply_maps(attempt, maps, [chunk])


def _on_record(watched: Watched) -> PrivateText:
    return PrivateText(f", on the record {excerpt(watched.record)}")
