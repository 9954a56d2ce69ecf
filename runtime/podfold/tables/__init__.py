"""Tables: many files that are read or written as one. `formats` knows each file alone.

source            an input, which plans its pieces and reads them
splits/           from a folder's URL to its splits
lake/             tables whose log says which files count: `delta/` and `iceberg/`
folder_names      how a partition's folder is spelt, and the typed value in it
where             which partitions a `where` selects
columns           adds the columns that are not in a file: its folders', and missing ones
layout            the names in an output folder
partitioned/      sorts a task's rows into the folders of their partitions
stored_columns    the columns of a file that is there already

An output's sink needs the lease and the journal, and so is in `coordinator/sink.py`.
"""
