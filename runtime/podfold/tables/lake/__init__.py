"""What Delta and Iceberg share: tables of Parquet files, of which a log says which count.

log          what a sink needs of a table's log
statistics   what a written file's footer proves
source       cuts and reads the files that a table's log has listed
deletes      the positions of a file's deleted rows
"""
