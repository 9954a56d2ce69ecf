"""What the coordinator knows of a job's steps, without running its code."""

from collections.abc import Sequence

from podfold.protocol.run import Message

MOST_SIDE_BYTES = 64 << 20  # of one side dataset, encoded; as objects it takes several times that


class FileSplits(Message, frozen=True):
    """Hadoop's way with input: no split holds more than one file."""

    maps: int | None = None  # how many splits the input should make, if its files allow
    least_bytes: int = 1
    lines: int | None = None  # if set, every split has this many


class Loop(Message, frozen=True):
    """The steps that have it are one round. They follow one another, and run again and again."""

    start: int  # the step that they read. From the second round on, their last stands for it.
    until_zero: str  # a counter's name
    limit: int


class StepShape(Message, frozen=True):
    """All that the coordinator knows of a step. Steps run in order."""

    label: str  # for people: "map(words) -> reduce(total)"
    sources: list[str | int]  # for each branch, an input's name or an earlier step's index
    shuffles: bool  # false for a map-only step
    ranged: bool = False  # a total sort, whose partitions come from a sample
    partitions: int | None = None  # set where the program itself decides
    file_splits: FileSplits | None = None
    table: str | None = None  # which of several outputs it writes
    # This map-only step has no tasks of its own. Those of the step before it run it too, so that
    # the records which both need are read once.
    fused: bool = False
    relays: bool = False  # What it writes is not mapped again, and its reader counts it.
    traced: bool = False  # It relays a table's rows with their origins; see `steps.rewrite`.
    calls: list[int] = []  # the numbers of its maps' calls in job(), as in `Sighting`
    map_pool: str | None = None  # whose pods must run its map tasks; then it has no shuffle
    reduce_pool: str | None = None  # whose pods must run its reduce tasks
    sides: list[int] = []  # earlier steps whose whole output each of its tasks holds in memory
    map_sides: list[int] = []  # those of them that its mappers take
    dealt: list[int] = []  # the branches whose source's tasks a `repartition` has chosen
    loop: Loop | None = None
    folder_parts: tuple[int, ...] = ()  # the parts of its key that become its table's folders
    builtin_reduce: bool = False  # Its reduce tasks call none of the job's code, but for combining.
    columns: list[str] = []  # those that each of its rows is known to have

    @property
    def needs(self) -> list[int]:
        """The earlier steps whose output it reads."""
        return [*(source for source in self.sources if isinstance(source, int)), *self.sides]


def tables_of_steps(shapes: Sequence[StepShape]) -> dict[int, str]:
    """The table that each step writes, if any. A job's only output is the last step's table ""."""
    named = {step: shape.table for step, shape in enumerate(shapes) if shape.table is not None}
    return named or {len(shapes) - 1: ""}


def columns_of_tables(shapes: Sequence[StepShape]) -> dict[str, list[str]]:
    return {table: shapes[step].columns for step, table in tables_of_steps(shapes).items()}


def steps_in_tasks_of(step: int, shapes: Sequence[StepShape]) -> range:
    """A step, and those that are fused with it."""
    end = step + 1
    while end < len(shapes) and shapes[end].fused:
        end += 1
    return range(step, end)
