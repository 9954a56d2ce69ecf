"""Which attempt runs where, and which result counts.

The scheduler does no I/O and reads no clock. Workers' reports, the operator's polls and the time
go in; orders for workers, wanted pods and records for the journal come out. Read it in this order:

    groups        what a stage is made of: groups of tasks, and which group needs which
    merging       the rounds of merges that may come between maps and reducers
    reduce_ranges which partitions each reduce task takes
    state         tasks, attempts and workers
    stage         a task's life: waiting, running, held, accepted, and perhaps revoked
    scheduler     the events, and the loop that fills free slots
    accepted      the journal's records, which are all that outlives a coordinator
    results       the records that an attempt becomes
    progress      how far a step has come, and how long it may still take

Where and when tasks run:

    task_queue    which waiting task a free slot gets, with `replicas` for the blocks of HDFS
    locality      where a task's input lies, and how near to it an attempt runs
    bundling      when a worker's map outputs become a bundle
    speculation   when a straggler gets a second attempt
    recutting     when a task that would take long is replaced by several
    workers       who is alive, who may run what, and whose orders have changed
    autoscaling   which pods to ask for, and which to dismiss

What goes wrong:

    faults/       what each failure costs, and which tasks run again
    polls         how a late poll from the operator is recognized
"""

from podfold.scheduler.accepted import (
    Accepted,
    AcceptedWork,
    Ended,
    Joined,
    JournalRecord,
    Note,
    Notice,
    Revoked,
)
from podfold.scheduler.bundling import SMALL_SEGMENT_BYTES
from podfold.scheduler.faults.outages import OUTAGE_SECONDS
from podfold.scheduler.groups import GroupSpec, StageSpec
from podfold.scheduler.merging import Mergeable
from podfold.scheduler.scheduler import Scheduler
from podfold.scheduler.stage import Stage

__all__ = [
    "OUTAGE_SECONDS",
    "SMALL_SEGMENT_BYTES",
    "Accepted",
    "AcceptedWork",
    "Ended",
    "GroupSpec",
    "Joined",
    "JournalRecord",
    "Mergeable",
    "Note",
    "Notice",
    "Revoked",
    "Scheduler",
    "Stage",
    "StageSpec",
]
