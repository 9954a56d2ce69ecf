"""Incremental runs: a run maps only new and changed files, and its output is that of a full run.

A run remembers results, and never progress. Each map task's output is kept, and a
catalogue says which pieces of which files went into it. The next run lists all of its input, takes
the output whose files are unchanged as accepted work, and maps the rest. So new, late, rewritten
and deleted files, and a moving window, are one case. Reducers run again, but see `parts`.
`protocol.keeping` says which steps can reuse their work, and what is kept of each.

    catalogue     what is kept, and its stored format
    reuse         which of a step's kept output counts, what is left to map, and which splits
                  are mapped again as a spot check
    lineage       the same across steps, where one reads another's records
    compaction    which bundles are merged, so that a reducer never has many to read
    records       kept bundles as the scheduler's accepted work, and back
    fingerprint   all that map output depends on besides its input
    surroundings  the same for what earlier steps give a mapper, such as side datasets
    keeper        acts on those decisions
    parts         which output files stay, since their reduce task has the same input as before
    summary       what a run says about it
    kept_folder   the folder of kept data, and which run may write it
"""
