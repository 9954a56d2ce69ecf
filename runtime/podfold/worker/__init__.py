"""A mapper or reducer pod's main process.

It asks the coordinator for tasks and runs each in a child process, a slot, so that code which
crashes takes only its own attempt with it. It decides nothing: it reports all that it has, and
makes that match the orders it gets. It has one thread, which makes forking safe.

Read `loop`, `slot` and `child`. Then `sampler`, `stacks` and `peephole` show how a task is watched,
and `preload` what the slots share.
"""

from podfold.worker.loop import work

__all__ = ["work"]
