"""Sorting more pairs than memory holds.

Every pair is two byte strings, and key bytes compare as the keys do, so nothing here needs to know
what kind of job it serves. Pairs move in batches.

    map_output_buffer   gathers a map task's pairs in `buffers`, and spills them as sorted runs
    partition           which reducer gets a key
    combine             where a combiner may shrink a sorted run, and whether it should
    merge               one sorted run out of many
    consolidate         one file out of many, by merging or by copying their runs
    indexed_file        the format of spills, map outputs and bundles, made of `blocks`

The loops over single pairs are compiled: see `core.pyx`.
"""
