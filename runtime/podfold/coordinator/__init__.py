"""The process that runs one job: it plans, hands out tasks and commits the output.

Start with `driver`, which is the whole run from top to bottom. It calls these in turn:

    takeover    take the output's lease, and read what an earlier coordinator did
    loader      load the job's code in a child process, to learn its steps
    inputs      list the inputs once other jobs' commits are whole, and start over after a new one
    steps       run each step as stages for the scheduler, and again while `loops` says so
    planning    what those stages are: pure functions, with `sizing` for the numbers
    blocks      asks HDFS where an input's blocks lie
    types       makes a step's tasks agree on the types that they infer
    side_limit  refuses a side dataset that is too large
    merges      which small bundles are merged before the reducers start
    incremental/  what an incremental run reuses, and what it leaves for the next
    sink        prepare and commit the output, with the `bad_records`
    output/     how a folder does that: it publishes the winners' part files, then _SUCCESS
    lake/       how a table with a log does that: it adds one commit to the log
    cleanup     write the `history`, remove scratch and release the lease

`state/` holds what they all work with, and `server` is the process around them.

A coordinator may stop for good or for a while between any two store calls. docs/guarantees.md
says why the output is right all the same.
"""

from podfold.coordinator.server import serve
from podfold.coordinator.state.errors import Superseded
from podfold.coordinator.state.lease import killed_run

__all__ = ["Superseded", "killed_run", "serve"]
