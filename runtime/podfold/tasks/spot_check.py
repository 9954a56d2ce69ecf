"""Mapping a split's first records apart, to tell whether a later run's mappers would differ.

The fingerprint cannot see the clock, the network, or a file that a C library opens. So a map task
whose output is kept also notes a digest of what its first records give, and a later run compares.

A step whose records are not kept leaves nothing for its readers to be checked on. So what its own
check gives goes to scratch as a sample, both times, and they are checked on that.
"""

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import xxhash

from podfold import counters
from podfold.attempt.context import Attempt
from podfold.engine import core
from podfold.engine.core import Batch, Column
from podfold.engine.workspace import Workspace
from podfold.errors import LostRecords, StoreError
from podfold.protocol.keeping import is_passing
from podfold.protocol.observations import Spot
from podfold.protocol.pieces import Piece, Share, Split
from podfold.protocol.products import Finding, Product, Stored
from podfold.protocol.tasks import MapTask, SpotCheckTask
from podfold.steps.chunks import Lines, Records
from podfold.steps.stored import StoredWriter, comparable, framed, storable
from podfold.tasks.program import Program

# An expensive mapper gets fewer records, but at least one.
MOST_RECORDS = 1_000
SECONDS = 0.1
MOST_OUTPUTS = 20_000


def take_spot(
    attempt: Attempt, task: MapTask, program: Program, product: Product, seconds: float
) -> Spot:
    """`seconds` is how long the whole split took."""
    allowed = max(SECONDS, seconds / 100)
    rate = attempt.workspace.counters["mapInputRecords"] / max(seconds, 1e-6)
    records = max(1, min(MOST_RECORDS, int(rate * allowed)))
    stored = product.file if isinstance(product, Stored) else None
    check = SpotCheckTask(task.step, task.split, records, MOST_OUTPUTS, stored, task.sides)
    # One record may be a whole file, so the time limits the outputs too.
    return _spot(attempt, check, program, time.monotonic() + allowed)


def run_spot_check(attempt: Attempt, task: SpotCheckTask, program: Program) -> Finding:
    return Finding(_spot(attempt, task, program, math.inf).digest)


def _spot(attempt: Attempt, task: SpotCheckTask, program: Program, deadline: float) -> Spot:
    """It leaves no trace in the attempt's counters or its bad records."""
    counts, counters.current.counts = counters.current.counts, {}
    digest, left = xxhash.xxh3_128(), task.outputs
    compare = framed if program.shapes[task.step].shuffles else comparable
    with ExitStack() as stack:
        sample = None
        if task.stored and is_passing(task.step, program.shapes):
            sample = StoredWriter(attempt, _sample_url(attempt, task.stored.url), stack)
        try:
            for batch in _outputs(attempt, task, program):
                if sample:
                    sample.write(batch)
                for record in itertools.islice(compare(batch), left):
                    digest.update(record)
                    left -= 1
                if not left or (left < task.outputs and time.monotonic() > deadline):
                    break
            else:
                left = 0  # Any further output of a later run is a difference.
        except (StoreError, LostRecords):
            raise
        except Exception as error:  # A command may need its input whole. The failure is its result.
            digest.update(type(error).__name__.encode())
            left = 0
        finally:
            counters.current.counts, counters.current.file = counts, None
        if sample:
            sample.finish()
    return Spot(task.records, task.outputs - left, digest.digest())


def _outputs(attempt: Attempt, task: SpotCheckTask, program: Program) -> Iterator[Batch]:
    run, folder, step = attempt.run, attempt.workspace.folder / "spot", program.steps[task.step]
    folder.mkdir()
    split, source = task.split, step.shape.sources[task.split.branch]
    if is_passing(source, program.shapes):
        file = attempt.store.stat(_sample_url(attempt, split.pieces[0].file.url))
        split = Split(split.branch, [Piece(file, 0, file.size)] if file else [])
    if isinstance(source, int):
        first = split.share.first if split.share else 0
        stop = first + task.records
        split = Split(split.branch, split.pieces, Share(first, stop, stop + 1))
    trial = Attempt(
        attempt.id,
        MapTask(task.step, 0, split, partitions=1, sides=task.sides),
        run,
        attempt.pod,
        attempt.store,
        Workspace(folder, attempt.workspace.buffer_bytes, run.spec.shuffle, run.spec.combine),
        attempt.sidecar,
        record_limit=task.records,
    )
    if step.shape.shuffles:
        return step.map_to_pairs(trial, split)
    return (batch for chunk in step.map_only(trial, split) for batch in _batches(chunk))


def _batches(chunk: Records | Lines) -> Iterable[Batch]:
    if not isinstance(chunk, Lines):
        return storable(chunk)
    # Where a command's output is cut into blocks is chance.
    lines = chunk.block.splitlines()
    return [Batch(Column(b"" for _ in lines), core.encode_values(lines))] if lines else []


def _sample_url(attempt: Attempt, stored_url: str) -> str:
    return f"{attempt.run.scratch_url}/samples/{xxhash.xxh3_128_hexdigest(stored_url.encode())}"
