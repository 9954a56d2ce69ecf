"""When a task is replaced by several smaller ones, and which those are.

Splits and partitions are sized in bytes, which say nothing about expensive code. So an attempt
whose code is slow reports an `Outlook`. If it is on course to take long while the run could use
more slots, its work is dropped, and its input is divided: between its pieces if those are many or
are whole files, and otherwise into shares of its records.
"""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from podfold.protocol.pieces import Share, Split
from podfold.protocol.products import Fused, Part, Product, Stored, schema_of
from podfold.protocol.reports import Outlook
from podfold.protocol.tasks import MapTask, ReduceTask, SampleTask
from podfold.scheduler.accepted import Recut
from podfold.scheduler.groups import TaskGroup
from podfold.scheduler.state import TaskAttempt

LONG_SECONDS = 10.0  # A task with less time left runs on.
LEAST_SECONDS = 3.0  # for a new task
READINGS = 4  # A share reads what precedes it, so it must last this many times as long as that.
TASKS_FOR_A_SLOT = 2
MOST_WAYS = 1000  # A part's name has three digits for them.
MOST_WAYS_ON_A_GUESS = 16

Divisible = MapTask | ReduceTask | SampleTask


def count_ways(attempt: TaskAttempt, group: TaskGroup, slots: int, waiting: int, now: float) -> int:
    """How many tasks should do an attempt's work.

    `slots` counts all that the run may have, and `waiting` the tasks that have found none.
    """
    outlook, work = attempt.outlook, attempt.task.work
    if outlook is None or outlook.seconds_left < LONG_SECONDS:
        return 1
    if not isinstance(work, Divisible):
        return 1
    seconds = now - attempt.started + outlook.seconds_left
    # Further tasks would only wait too. But if those that wait are the small parts of a task like
    # this one, it would outlast them all, and the longer it runs the more a recut would waste.
    is_sibling = group.is_recut and not getattr(work, "branching", ())
    follows = is_sibling and outlook.seconds_left > 0.75 * seconds
    if waiting and not follows:
        return 1
    if not outlook.is_guess:
        least = max(LEAST_SECONDS, READINGS * outlook.read_seconds)
        ways = min(TASKS_FOR_A_SLOT * slots, int(seconds / least), MOST_WAYS)
    elif not group.done or is_sibling:
        ways = min(slots, MOST_WAYS_ON_A_GUESS)
    else:
        return 1  # Tasks like it have ended, so it may be about to.
    if not isinstance(work, ReduceTask) and outlook.between_pieces:
        ways = min(ways, len(work.split.pieces))
    else:
        ways = min(ways, outlook.records)
    others = 0 if follows else len(group.tasks) - group.done - 1
    at_once = min(ways, slots - others)
    # The new tasks start from the beginning, and must still end well before this one would.
    return ways if at_once > 1 and seconds / at_once < 0.75 * outlook.seconds_left else 1


def divide(stage: str, attempt: TaskAttempt, ways: int) -> Recut:
    task, outlook = attempt.task, attempt.outlook
    assert outlook
    if isinstance(task.work, MapTask | SampleTask):
        return Recut(stage, task.kind, task.index, splits=_splits(task.work.split, outlook, ways))
    assert isinstance(task.work, ReduceTask)
    shares = _shares(task.work.share, outlook.records, ways)
    return Recut(stage, "reduce", task.index, shares=shares)


def _splits(split: Split, outlook: Outlook, ways: int) -> list[Split]:
    if outlook.between_pieces:
        bounds = (len(split.pieces) * n // ways for n in range(ways + 1))
        return [Split(split.branch, split.pieces[a:b]) for a, b in pairwise(bounds)]
    return [replace(split, share=each) for each in _shares(split.share, outlook.records, ways)]


def _shares(whole: Share | None, records: int, ways: int) -> list[Share]:
    """They hold all of its records, even if `records` is only an estimate."""
    first = whole.first if whole else 0
    total = first + records
    if whole and not whole.is_last:
        records, total = whole.stop - first, whole.total
    bounds = (first + records * n // ways for n in range(ways + 1))
    return [Share(a, b, total) for a, b in pairwise(bounds)]


def replacements(work: Divisible, recut: Recut) -> Sequence[Divisible]:
    """They keep its `index`, which begins the names of its parts."""
    count = len(recut.splits or recut.shares)
    if isinstance(work, SampleTask):
        return [replace(work, split=split, count=work.count // count) for split in recut.splits]
    work = replace(work, most_files=work.most_files and work.most_files // count)
    places = [(*work.branching, n) for n in range(count)]
    if isinstance(work, MapTask):
        return [replace(work, split=recut.splits[n], branching=at) for n, at in enumerate(places)]
    work = replace(work, recipe="")
    return [replace(work, share=recut.shares[n], branching=at) for n, at in enumerate(places)]


def joined(products: Sequence[Product]) -> Product:
    """What a task would have produced, from the products of those that replaced it, in order."""
    if stored := [each for each in products if isinstance(each, Stored)]:
        return Stored(
            [piece for each in stored for piece in each.pieces],
            sum(each.data_bytes for each in stored),
        )
    if fused := [each.products for each in products if isinstance(each, Fused)]:
        of_steps = map(joined, zip(*fused, strict=True))
        return Fused([each for each in of_steps if isinstance(each, Stored | Part)])
    parts = [each for each in products if isinstance(each, Part)]
    return Part(
        [upload for part in parts for upload in part.uploads],
        schema_of(parts),
        sum(part.rows for part in parts),
        any(part.withheld for part in parts),
    )
