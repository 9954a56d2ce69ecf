"""Parquet, in and out. Read in this order:

read              which row groups a piece owns, and their rows as chunks
row_groups        decoding one row group in bounded memory
legacy_calendar   the old dates in files of Spark 2
projection        a file's rows with the columns that its table has now
write             batches as row groups, with `field_ids` if their table wants them
"""
