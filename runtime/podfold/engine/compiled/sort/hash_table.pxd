# The layout of a table of keys. Its methods are in `hash_table.pxi`.

cdef struct KeyHead:
    # A short key itself, padded with zeros, and its size in the last byte. For a long key, its hash
    # and then `LONG_KEY`.
    uint64_t first, second


@cython.final
cdef class KeyTable:
    cdef readonly Column keys
    cdef Bytes heads  # of those keys
    cdef Bytes slots
    cdef uint64_t mask

    cdef int resize(self, uint64_t count) except -1

    cdef Py_ssize_t number_of(self, Span key) noexcept
