"""MapReduce itself. Start here, and read these three in turn to follow a record through a step:

    map        a split's records go through the mapper, into one sorted and partitioned file
    bundle     a pod's map outputs become one file, which the reducers can reach
    reduce     one partition of every bundle is merged, and goes through the reducer

The rest serves them:

    merge      several bundles become one, so that the reducers have fewer to read
    planning   the tasks that come before a step: list, survey and sample
    spot_check maps a few records again, to tell whether kept output still holds
    outputs    where a step's records go: into a part file, or into scratch for a later step
    dispatch   runs one attempt at a task of any kind
    program    loads the job's code into steps, which `podfold.steps` describes
"""

from podfold.tasks.program import Program, load_program

__all__ = ["Program", "load_program"]
