"""The kinds of task. Each says all that a worker needs in order to run it."""

from typing import Literal

from podfold.protocol.pieces import Entry, Piece, Share, Sides, Split
from podfold.protocol.products import Bundle
from podfold.protocol.run import Message
from podfold.protocol.types import KnownTypes

TaskKind = Literal["list", "survey", "sample", "map", "bundle", "merge", "reduce"]
# How near to its input a map ran: on the same node, in the same rack, or further away.
LocalityLevel = Literal["dataLocal", "rackLocal", "offRack"]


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
