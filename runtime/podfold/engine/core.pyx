# cython: language_level=3, cdivision=True, auto_pickle=False, binding=False
"""The loops that touch every pair. They are in `compiled/`, and are best read in this order:

memory.pxd   `Bytes`, `Column` and `Batch`, which hold the pairs
codecs/      keys and values as bytes, and as blocks, Arrow arrays and text
sort/        partition, sort and merge, which see only bytes
calls/       map, reduce, combine and join, which call users' functions or make their arguments
folds/       the built-in aggregators, on encoded values

The files are compiled as one module so that the small helpers are inlined. Any of them may use
`memory.pxd` and `memory.pxi`. Whatever else a file uses is listed at its top and
comes from a file that is included before it, which a test checks. `core.pxd` is what other compiled
modules may use.

The compiler does not check memory accesses here. These rules keep them safe:

- Encoded data is parsed through `Reader`, which raises `CorruptData` at the end of its span.
- `Bytes.grow` makes room before a write. It may move the buffer, which invalidates every `Span`
  and pointer into it.
- `Column.at` aborts the process on a row that is out of range, so a row number that comes from
  Python goes through `Column.checked` first.
- `load_start`, `equal`, `hash_of`, `KeyTable`, `Column.append` and Streaming's `put_short` go up to
  `SLACK` bytes past the end of a span. Give them only spans inside a `Bytes`, which has that many
  spare bytes. A span of a Python object has none, so copy it with `Bytes.put_span` first.
- Sorting, hashing, merging and regrouping index raw pointers, within sizes that they computed.

`tools/test sanitizers` runs the tests with AddressSanitizer and UndefinedBehaviorSanitizer.
Numbers in memory are taken to be little-endian.
"""

cimport cython
from cpython cimport datetime as pydatetime
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_New
from cpython.unicode cimport (
    PyUnicode_AsUTF8AndSize, PyUnicode_DATA, PyUnicode_DecodeUTF8, PyUnicode_GET_LENGTH
)
from libc.math cimport INFINITY, fabs, floor, isfinite, isnan, nextafter, signbit
from libc.stdint cimport (
    INT32_MAX, INT64_MAX, INT64_MIN, UINT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
)
from libc.string cimport memchr, memcmp, memcpy, memset

import numbers
import pickle

from podfold.agg.base import Gathered
from podfold.engine import rare_keys
from podfold.engine.zones import name_of_zone, zone_named
from podfold.errors import BadYield, CorruptData, JobError, WrongCombiner, excerpt

include "compiled/memory.pxi"
include "compiled/iterators.pxi"

include "compiled/codecs/calendar.pxi"
include "compiled/codecs/keys.pxi"
include "compiled/codecs/key_numbers.pxi"
include "compiled/codecs/values.pxi"
include "compiled/codecs/flat.pxi"
include "compiled/codecs/blocks.pxi"
include "compiled/codecs/arrays.pxi"
include "compiled/codecs/text.pxi"

include "compiled/sort/hash_table.pxi"
include "compiled/sort/partition.pxi"
include "compiled/sort/sort.pxi"
include "compiled/sort/regroup.pxi"
include "compiled/sort/merge.pxi"

include "compiled/calls/progress.pxi"
include "compiled/calls/select.pxi"
include "compiled/calls/map.pxi"
include "compiled/calls/verbs.pxi"
include "compiled/calls/reduce.pxi"
include "compiled/calls/combine.pxi"
include "compiled/calls/join.pxi"
include "compiled/calls/broadcast.pxi"

include "compiled/folds/fold.pxi"
include "compiled/folds/folder.pxi"
include "compiled/folds/table.pxi"
