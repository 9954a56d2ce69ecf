"""Sorting more pairs than memory holds.

Every pair is two byte strings, and key bytes compare as the keys do, so nothing here needs to know
what kind of job it serves. Pairs move in batches. A `Sorter` gathers them in a bounded buffer and
spills sorted runs; `merging` makes one run of many; `combining` shrinks runs on the way. The loops
over single pairs are compiled: see `core.pyx`.
"""
