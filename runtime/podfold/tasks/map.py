"""The map task: a split's records go through the mapper, into one sorted and partitioned file."""

import shutil
from typing import cast

from podfold.attempt.context import Attempt
from podfold.attempt.folders import Folders
from podfold.engine.indexed_file import COPY_BYTES, DiskFile, IndexedFile
from podfold.engine.map_output_buffer import MapOutputBuffer
from podfold.protocol.history import HOT_KEY_SAMPLE
from podfold.protocol.products import Bundle, Fused, Held, Part, Stored
from podfold.protocol.shapes import steps_in_tasks_of
from podfold.protocol.tasks import MapTask
from podfold.sealing import Seal
from podfold.shuffle.key_sample import KeySample, hottest_keys
from podfold.steps.python.fused import map_fused
from podfold.steps.python.step import PythonStep
from podfold.steps.rewrite import traced
from podfold.tasks.bundle import kept_url, store_bundle
from podfold.tasks.outputs import write_output, write_outputs
from podfold.tasks.program import Program


def run_map(attempt: Attempt, task: MapTask, program: Program) -> Held | Bundle:
    """The output stays on this pod's disk until a bundle task takes it, unless it is to be kept."""
    step, counters = program.steps[task.step], attempt.workspace.counters
    seal = Seal(kept_url(attempt) if task.keep else attempt.id)
    buffer = MapOutputBuffer(step.partitioner(task), step.combiner, attempt.workspace, seal)
    sample = KeySample(HOT_KEY_SAMPLE)
    for batch in program.tap.pairs(attempt, task, step.map_to_pairs(attempt, task.split)):
        counters["mapOutputRecords"] += len(batch)
        counters["mapOutputBytes"] += batch.data_bytes
        sample.add(batch.keys)
        buffer.add(batch)
    attempt.place = None
    path = attempt.workspace.new_path() if task.keep else Folders(attempt.pod).held / attempt.id
    buffer.finish(path, merge_runs=task.keep)  # Kept output is read by many runs.
    if task.groups > 1:
        output = IndexedFile.on_disk(DiskFile(path), seal, task.partitions)
        width = task.partitions // task.groups
        spans = (range(first, first + width) for first in range(0, task.partitions, width))
        attempt.group_bytes = tuple(output.joined(span).size for span in spans)
    attempt.hot_keys = hottest_keys(sample, step.describe_keys)
    if not task.keep:
        return Held(path.stat().st_size)
    with path.open("rb") as file:
        return store_bundle(
            attempt,
            task.step,
            lambda sink, _: shutil.copyfileobj(file, sink, COPY_BYTES),
            keep=True,
        )


def run_map_only(attempt: Attempt, task: MapTask, program: Program) -> Part | Stored | Fused:
    """A step without a shuffle has no reducers, so its mappers write its output."""
    if len(steps := steps_in_tasks_of(task.step, program.shapes)) > 1:
        return _run_fused(attempt, task, program, steps)
    step = program.steps[task.step]
    chunks = step.map_only(attempt, task.split)
    if step.shape.traced:
        chunks = traced(attempt, step, chunks)
    return write_output(attempt, task, program, chunks, "mapOutputRecords")


def _run_fused(attempt: Attempt, task: MapTask, program: Program, steps: range) -> Fused:
    """Records that only these steps read go from one to the next in memory."""
    shapes = program.shapes
    read_later = {source for shape in shapes[steps.stop :] for source in shape.needs}
    wanted = [step for step in steps if shapes[step].table or step in read_later]
    branches = {step: cast(PythonStep, program.steps[step]).step.branches[0] for step in steps}
    chunks = map_fused(attempt, branches, wanted, task.split)
    products = write_outputs(attempt, task.index, program, wanted, chunks, "mapOutputRecords")
    return Fused([products.get(step, Stored([])) for step in steps])
