"""The operator: it turns each MapReduceJob into pods, and their state into the job's status.

    __main__   kopf's watches, which only wake a job in `queue`; `health` serves the probes
    reconcile  one pass over one job: look, decide, act, through `api` and `coordinators`
    survey     what the pods are doing, and by `diagnosis` why some are not
    decide     what the pass should do, as a pure function, with `staffing` and `status`
    pods       the pods of a run, from `admission`, `template` and `placement`

It never runs users' code and never sees their credentials or data. A job's status is its only
lasting memory, so it may stop after any write and go on from there.
"""
