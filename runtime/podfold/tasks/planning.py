"""The tasks that tell the coordinator what it needs to know to plan a step."""

from msgspec.structs import replace

from podfold import formats
from podfold.attempt.context import Attempt
from podfold.attempt.pace import TaskPace
from podfold.protocol.products import Finding, Listing
from podfold.protocol.tasks import ListTask, SampleTask, SurveyTask
from podfold.shuffle.key_sample import KeySample, windows
from podfold.shuffle.range_partition import pack_sample
from podfold.tables.source import list_input
from podfold.tasks.program import Program

MOST_SAMPLE_WINDOWS = 100


def run_list(attempt: Attempt, task: ListTask) -> Listing:
    """Only a pod on a node can see that node's files."""
    files = list_input(attempt.store, attempt.run.spec.inputs[task.input], task.input)
    return Listing([replace(file, node=task.node) for file in files])


def run_survey(attempt: Attempt, task: SurveyTask) -> Finding:
    """A line end inside quotes ends no CSV record, so the quotes decide where a split may start."""
    source = attempt.run.spec.inputs[task.input]
    return Finding(formats.survey(attempt.blob(task.piece), task.piece, source))


def run_sample(attempt: Attempt, task: SampleTask, program: Program) -> Finding:
    """Map a few stretches of the split; or all of it, if those yield too few keys."""
    step = program.steps[task.step]
    source, splits = step.shape.sources[task.split.branch], [task.split]
    if isinstance(source, str) and not task.split.share:
        count = min(MOST_SAMPLE_WINDOWS, max(16, task.count // 80))
        splits.insert(0, windows(task.split, attempt.run.spec.inputs[source], count))
    for split in splits:
        sample = KeySample(max(1, task.count))
        attempt.workspace.counters.clear()
        attempt.pace = TaskPace(is_trial=split != task.split)
        for batch in step.map_to_pairs(attempt, split):
            sample.add(batch.keys)
        if split == task.split or sample.seen >= task.count // 10:
            break
    scale = max(1, task.split.size) / max(1, split.size)
    return Finding(pack_sample(sample, step.users_key, scale))
