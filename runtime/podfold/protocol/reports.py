"""Between a worker and the coordinator.

POST /work takes a `Report` and answers with `Orders`. The coordinator holds its answer until it
has news or `POLL_SECONDS` have passed, and the worker hangs up as soon as it has news itself.
"""

from typing import Literal

from podfold.protocol.observations import Observations
from podfold.protocol.products import Product
from podfold.protocol.run import Message
from podfold.protocol.table_files import TableFiles
from podfold.protocol.tasks import (
    Task,
)
from podfold.protocol.usage import Glimpse, Usage
from podfold.spec.pods import Role

POLL_SECONDS = 2.0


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
