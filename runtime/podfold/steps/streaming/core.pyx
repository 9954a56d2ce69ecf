# cython: language_level=3, cdivision=True, auto_pickle=False, binding=False
"""Streaming's loops over lines. They are in `compiled/`, and are best read in this order:

lines       lines to pairs and back
hadoop      Hadoop's partitioners and its key-field comparator
aggregate   the built-in reducer `aggregate`

They work on the engine's batches, so the rules of memory in `engine/core.pyx` hold here too.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport fabs, isfinite, isnan, sqrt
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy

from podfold.engine.core cimport (
    SLACK, Batch, Bytes, Column, Indexes, KeyTable, Reader, Span, big_endian, bytes_of, equal,
    invert, leading_zeros, load_word, put_decimal, put_escaped, reader_of, take
)

from podfold.errors import BadYield, excerpt

include "compiled/lines.pxi"
include "compiled/hadoop.pxi"
include "compiled/aggregate.pxi"
