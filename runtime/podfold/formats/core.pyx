# cython: language_level=3, cdivision=True, auto_pickle=False, binding=False
"""The formats' loops over every row. They are in `compiled/`, and are best read in this order:

calendar      the numbers that Arrow stores as dates and times
from_arrow    Arrow's dates and times as Python's, and columns as dicts
builder       Python values into Arrow's buffers
json_tokens   the syntax of JSON
json_lines    JSON Lines into the builder, with no Python object for a usual value
json_rows     JSON Lines as dicts, made one at a time
to_text       Arrow's floats, times and strings as text and JSON
csv_quotes    whether a block of CSV ends inside quotes

The module does not import Arrow: it takes and gives buffers. They are the engine's, so the rules
of memory in `engine/core.pyx` hold here too.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.datetime cimport date_new, datetime_new, datetime_tzinfo, import_datetime
from cpython.dict cimport PyDict_Copy, PyDict_Next, PyDict_SetItem
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.math cimport isfinite
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy, strlen

from podfold.engine.core cimport (
    Bytes, Civil, Indexes, Reader, Span, bytes_of, days_of, micros_of, set_day, set_moment
)

import json
from datetime import date, datetime, timezone
from sys import intern

import msgspec

from podfold.formats.fields import captured, json_of, row_of, text_of

import_datetime()

include "compiled/calendar.pxi"
include "compiled/from_arrow.pxi"
include "compiled/builder.pxi"
include "compiled/json_tokens.pxi"
include "compiled/json_lines.pxi"
include "compiled/json_rows.pxi"
include "compiled/to_text.pxi"
include "compiled/csv_quotes.pxi"
