"""Between a worker and the coordinator.

POST /work takes a `Report` and answers with `Orders`. The coordinator holds its answer until it
has news or `POLL_SECONDS` have passed, and the worker hangs up as soon as it has news itself.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

from podfold.protocol.observations import Observations
from podfold.protocol.run import Message
from podfold.protocol.table_files import TableFiles
from podfold.protocol.types import KnownTypes
from podfold.protocol.usage import Glimpse, Usage
from podfold.spec.pods import Role

POLL_SECONDS = 2.0
MOST_SIDE_BYTES = 64 << 20  # of one side dataset, encoded; as objects it takes several times that

TaskKind = Literal["list", "survey", "sample", "map", "bundle", "merge", "reduce"]
# How near to its input a map ran: on the same node, in the same rack, or further away.
LocalityLevel = Literal["dataLocal", "rackLocal", "offRack"]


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


class Deletes(Message, frozen=True):
    """A deletion vector, which lies in a byte range of a file, or else in its table's log."""

    url: str = ""
    start: int = 0
    end: int = 0
    inline: bytes = b""
    rows_of: str = ""  # If set, the file is Parquet with paths and positions, and this path counts.


class Entry(Message, frozen=True):
    """A file or an object."""

    url: str
    size: int
    etag: str  # changes whenever the content does; empty for a file that a table's log lists
    node: str | None = None  # for node://, whose disk it is on
    input: str = ""  # the input whose own `storage` reaches it, if the job's does not
    changed_ns: int = 0  # on a file system its ctime, which moves even if a rewrite keeps the rest
    partition: str = ""  # of an input's file, the constants of its rows, as "day=1/hour=05/"
    columns: bytes = b""  # in a table with a log, those to read, and where files keep them
    deletes: tuple[Deletes, ...] = ()


class Piece(Message, frozen=True):
    """The records of one file that belong to a byte range."""

    file: Entry
    start: int
    end: int
    replicas: tuple[str, ...] = ()  # on HDFS, the nodes whose DataNodes hold most of the range
    alone: bool = False  # It shares no split, since its neighbours lie on other DataNodes.


Sides = dict[int, list[Piece]]  # the stored output of each of a step's `sides`


class Share(Message, frozen=True):
    """A range of a split's readable records, or of a partition's keys, numbered from 0.

    Its task reads from the start, and passes over what is not its own. The last share goes on to
    the end, whatever `total` says, and reports all records that cannot be read.
    """

    first: int
    stop: int
    total: int

    @property
    def is_last(self) -> bool:
        return self.stop == self.total

    def holds(self, number: int) -> bool:
        return self.first <= number and (number < self.stop or self.is_last)


class Split(Message, frozen=True):
    """One map task's input. Its pieces all lie on the same node, or on none."""

    branch: int  # an index into the step's sources
    pieces: list[Piece]
    share: Share | None = None

    @property
    def size(self) -> int:
        """The sizes of a split's shares add up to its own."""
        size = sum(piece.end - piece.start for piece in self.pieces)
        if share := self.share:
            return size * share.stop // share.total - size * share.first // share.total
        return size


class Upload(Message, frozen=True):
    """A whole file that no reader sees until it is published."""

    url: str
    attempt: str
    size: int
    handle: str  # the multipart upload's ID, or the staged file's path
    tags: list[str]  # the parts' ETags, or the staged file's
    record: str = ""  # the URL of a file that stands for it, where a store cannot list uploads


# --- What tasks produce


class Listing(Message, frozen=True, tag=True):
    files: list[Entry]


class Finding(Message, frozen=True, tag=True):
    """A survey's or a sample's result, which the coordinator passes on without reading."""

    data: bytes


class Held(Message, frozen=True, tag=True):
    """A map output on its worker's disk. It counts only once a bundle has taken it in."""

    size: int


class Bundle(Message, frozen=True, tag=True):
    """Map outputs in one indexed file: in the store, or at a sidecar:// URL."""

    url: str
    size: int
    only: tuple[int, int] | None = None  # if set, it holds just this range of partitions

    def holds_any(self, partitions: range) -> bool:
        first, stop = self.only or (partitions.start, partitions.stop)
        return first < partitions.stop and partitions.start < stop

    def segment_bytes(self, partitions: int) -> float:
        """The mean size of the partitions that it holds, out of so many."""
        return self.size / (self.only[1] - self.only[0] if self.only else partitions)


class BundleList(Message, frozen=True, tag=True):
    """A file in scratch that names the bundles for a step's reducers."""

    url: str


class Stored(Message, frozen=True, tag=True):
    """A task's records for later steps, in scratch, cut into pieces that can be read alone."""

    pieces: list[Piece]
    data_bytes: int = 0  # before compression

    @property
    def file(self) -> Entry | None:
        """An attempt writes one, unless it has no records."""
        return self.pieces[0].file if self.pieces else None


class Part(Message, frozen=True, tag=True):
    """A task's share of the job's output."""

    # One for each partition, or else one. Empty when the task wrote no file: a table without rows
    # cannot know its columns, so the coordinator writes it from the other parts' schema.
    uploads: list[Upload] = []
    schema: bytes | None = None  # Without rows, what it would have been, if that is known.
    rows: int = 0
    withheld: bool = False  # It needs more than `most_files`, and so has written none.
    kept: list[Entry] = []  # In place of uploads: an earlier run's files, which have the same rows.

    @property
    def files(self) -> list[Upload | Entry]:
        return [*self.uploads, *self.kept]


def schema_of(parts: Iterable[Part]) -> bytes | None:
    """The parts that have rows have agreed on theirs. Failing those, any other may know one."""
    schemas = (part.schema for part in sorted(parts, key=lambda part: not part.rows))
    return next(filter(None, schemas), None)


class Fused(Message, frozen=True, tag=True):
    """What a task wrote for each of the fused steps that it ran."""

    products: list[Stored | Part]


Product = Listing | Finding | Held | Bundle | BundleList | Stored | Part | Fused


# --- Tasks


class ListTask(Message, frozen=True, tag=True):
    """List a node:// input on the worker's own node. Produces a `Listing`."""

    input: str
    node: str


class SurveyTask(Message, frozen=True, tag=True):
    """Find where records can start in a piece of a large CSV file. Produces a `Finding`."""

    input: str
    piece: Piece


class SampleTask(Message, frozen=True, tag=True):
    """Draw about `count` of the keys that a split maps to. Produces a `Finding`."""

    step: int
    split: Split
    count: int
    sides: Sides = {}


class SpotCheckTask(Message, frozen=True, tag=True):
    """Map a split's first records again. Produces a `Finding` with the digest, as in `Spot`."""

    step: int
    split: Split
    records: int
    outputs: int
    stored: Entry | None = None  # the file that the split's task wrote, in a map-only step
    sides: Sides = {}


class PoolCheckTask(Message, frozen=True, tag=True):
    """Add what a pool's pod has to the run's fingerprint. Produces an empty `Finding`."""

    names: list[str]  # of the files and variables that the job's code used there before


class MapTask(Message, frozen=True, tag=True):
    """Produces `Held`; in a map-only step `Stored`, a `Part`, or several as `Fused`."""

    step: int
    index: int
    split: Split
    partitions: int  # 0 in a map-only step
    cuts: bytes = b""  # a ranged step's partition bounds
    keep: bool = False  # It is to serve later runs, so a shuffle's output is a `Bundle` of its own.
    types: KnownTypes = KnownTypes()
    most_files: int | None = None  # that it may write for one partitioned table
    sides: Sides = {}
    branching: tuple[int, ...] = ()  # its place among the new tasks, for each time it was recut
    groups: int = 1  # of partitions, as in `scheduler.reduce_ranges`


class BundleTask(Message, frozen=True, tag=True):
    """Make a `Bundle` of map outputs that this worker holds."""

    step: int
    held: list[str]  # their attempts
    partitions: int
    to_store: bool = False  # even in Sidecar mode, because this pod will have to make room
    merge: bool = False  # Each partition becomes one sorted run, even without a combiner.


class MergeTask(Message, frozen=True, tag=True):
    """Merge and combine a group of bundles, or a range of their partitions, into one `Bundle`."""

    step: int
    partitions: int
    bundles: list[Bundle]
    only: tuple[int, int] | None = None  # the first partition to take, and the one after the last
    keep: bool = False  # The result is to be kept for later runs.


class ListBundlesTask(Message, frozen=True, tag=True):
    """Store a list that is too long to be sent with every reduce task. Produces a `BundleList`."""

    step: int
    bundles: list[Bundle]


class ReduceTask(Message, frozen=True, tag=True):
    """Produces `Stored` or a `Part`."""

    step: int
    index: int
    partitions: int
    bundles: list[Bundle]
    list_url: str | None = None  # of a `BundleList`, which then stands for `bundles`
    types: KnownTypes = KnownTypes()
    most_files: int | None = None  # that it may write for one partitioned table
    sides: Sides = {}
    share: Share | None = None
    branching: tuple[int, ...] = ()  # as in `MapTask`
    only: tuple[int, int] | None = None  # as in `MergeTask`; unset, the partition of its index
    recipe: str = ""  # Tasks with the same one write the same rows, in whichever run.

    @property
    def span(self) -> range:
        return range(*self.only or (self.index, self.index + 1))


Task = (
    ListTask
    | SurveyTask
    | SampleTask
    | SpotCheckTask
    | PoolCheckTask
    | MapTask
    | BundleTask
    | MergeTask
    | ListBundlesTask
    | ReduceTask
)


class Assignment(Message, frozen=True):
    attempt: str  # unique in the run, across coordinators too, and safe as a file name
    task: Task
    sidecar: str | None = None  # host:port that serves the task's files, if on another node
    tag: str = ""  # as in `OutputLayout`
    outputs: dict[str, TableFiles] = {}  # by table


class Success(Message, frozen=True, tag=True):
    attempt: str
    product: Product
    counters: dict[str, int] = {}
    user_counters: dict[str, int] = {}
    bad_records_url: str | None = None  # skipped records, as JSON Lines in scratch
    observations: Observations = Observations()
    usage: Usage | None = None


class Failure(Message, frozen=True, tag=True):
    attempt: str
    # final        fails the job
    # charged      counts against maxAttempts
    # unavailable  the store or a sidecar did not answer, which costs no attempt
    # lost         the URL or the held map attempt in `lost` is missing or corrupt; the tasks that
    #              made it run again, which costs no attempt
    kind: Literal["final", "charged", "unavailable", "lost"]
    reason: str  # a word for the job's condition: UserCode, Data, Storage, OutOfMemory, ...
    message: str
    log: str = ""  # the end of what the attempt printed
    lost: str = ""  # With `charged`, the URL of an earlier step's records that could not be read.
    usage: Usage | None = None


Result = Success | Failure


class Outlook(Message, frozen=True):
    """Of a task whose code is expensive, and whose work may be divided."""

    seconds_left: float
    records: int  # in all; in a reduce task, an estimate of its keys
    read_seconds: float = 0  # that a share would spend on the records of others
    between_pieces: bool = False  # Its split is to be divided there, and not into shares.
    is_guess: bool = False  # Its code is in one long call, so its speed is not known.


class Running(Message, frozen=True):
    attempt: str
    fraction: float = 0  # of its work done
    progress: int = 0  # a count that changes whenever the attempt does any work
    records: int = 0  # that its mapper has read
    outlook: Outlook | None = None
    glimpse: Glimpse = Glimpse()


class Report(Message, frozen=True):
    """All that a worker has. A result is repeated until `Orders` have answered it."""

    pod: str
    incarnation: str  # new when the pod's container restarts, which loses all but its bundles
    sequence: int  # grows with each report, so that an overtaken one is ignored
    node: str
    role: Role | None
    slots: int
    sidecar: str | None = None  # host:port
    running: list[Running] = []
    results: list[Result] = []
    spare_bytes: int = 0  # how much more its disk can take before it is short of room


class Orders(Message, frozen=True):
    """All that the coordinator wants of a worker."""

    start: list[Assignment] = []  # repeated until a report shows them
    # Attempts to keep running, and those whose held output or sidecar bundle is still needed.
    # The worker stops or deletes every other one that it reported before.
    keep: list[str] = []
    dismissed: bool = False
