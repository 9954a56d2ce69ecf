"""Arrow columns, for every format that uses them. Each module imports pyarrow. In reading order:

column_types   declared types, and the one type that holds the values of two
spark_types    Spark's names for them
from_python    Python values as columns, with no value changed
from_builder   the same columns, from the buffers of the compiled builder
fitting        a batch with the types of other batches, or of its input
from_text      text as a declared type, in the spellings that other tools write
to_python      columns as Python values
to_text        columns as lines of text, and back
to_json        rows as lines of JSON
calendars      the old dates of Spark 2 and Hive, in today's calendar
"""
