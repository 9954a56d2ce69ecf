# Growable memory: bytes, row numbers, columns of byte strings, and batches of pairs.
#
# This file has the layouts and the methods that run for every pair. It is compiled into each module
# that uses it, so that the C compiler can inline them there. The other methods are in `memory.pxi`.

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy, memset

cdef extern from *:
    """
    // Left to itself, the compiler finds Cython's code too long to inline.
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))

    #define big_endian __builtin_bswap64
    #define leading_zeros __builtin_clzll
    // Without the empty statement, GCC drops any function that does nothing but prefetch.
    #define prefetch(address) do { __builtin_prefetch(address); __asm__ volatile(""); } while (0)
    #define add_overflows __builtin_add_overflow
    """
    uint64_t big_endian(uint64_t)
    int leading_zeros(uint64_t)
    void prefetch(const void*)
    bint unlikely(bint)
    bint add_overflows(int64_t, int64_t, int64_t*)

cdef extern from "Python.h":
    void Py_FatalError(const char*)

cdef enum:
    # Spare bytes after every buffer, so that a short string can be read or copied as whole words.
    SLACK = 16
    LOOK_AHEAD = 16  # how many rows early a loop prefetches what it will read
    FIRST_ROWS = 64
    MOST_RESERVED = 1 << 19  # bytes that a buffer may be given on a guess


cdef struct Span:
    const uint8_t* data
    Py_ssize_t size


cdef inline uint64_t load_word(const uint8_t* data) noexcept:
    cdef uint64_t word
    memcpy(&word, data, 8)
    return word


cdef inline uint64_t load_start(Span span) noexcept:
    """Up to eight bytes of a span in a `Bytes`, padded with zeros."""
    cdef uint64_t word = load_word(span.data)
    return word if span.size >= 8 else word & ((<uint64_t>1 << (8 * span.size)) - 1)


cdef inline bint equal(Span a, Span b) noexcept:
    """Whether two spans have the same bytes. Each must lie in a `Bytes`."""
    if a.size != b.size or load_start(a) != load_start(b):
        return False
    if a.size <= 16:
        return a.size <= 8 or load_word(a.data + a.size - 8) == load_word(b.data + a.size - 8)
    return memcmp(a.data, b.data, a.size) == 0


cdef inline int compare(Span a, Span b) noexcept:
    """Negative if `a` sorts first, and positive if `b` does. A prefix sorts first."""
    cdef int order = memcmp(a.data, b.data, min(a.size, b.size))
    return order if order else (a.size > b.size) - (a.size < b.size)


cdef inline bytes bytes_of(Span span):
    return PyBytes_FromStringAndSize(<const char*>span.data, span.size)


@cython.final
cdef class Bytes:
    cdef uint8_t* data
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t capacity
    cdef int views

    cdef int enlarge(self, Py_ssize_t capacity) except -1

    cdef inline uint8_t* grow(self, Py_ssize_t count) except NULL:
        """Grow by `count` bytes, which the caller fills."""
        if unlikely(self.size + count > self.capacity):
            self.enlarge(max(self.size + count, 2 * self.capacity))
        self.size += count
        return self.data + self.size - count

    cdef inline int reserve(self, Py_ssize_t capacity) except -1:
        """Make room at once. A buffer that grows step by step is copied at every step."""
        return self.enlarge(capacity) if capacity > self.capacity else 0

    cdef inline uint8_t* grow_zeros(self, Py_ssize_t count) except NULL:
        return <uint8_t*>memset(self.grow(count), 0, count)

    cdef inline int put(self, uint8_t byte) except -1:
        self.grow(1)[0] = byte
        return 0

    cdef inline int put_word(self, uint64_t word) except -1:
        memcpy(self.grow(8), &word, 8)
        return 0

    cdef inline int put_span(self, Span span) except -1:
        memcpy(self.grow(span.size), span.data, span.size)
        return 0

    cdef inline int put_varint(self, uint64_t number) except -1:
        while number >= 0x80:
            self.put(number & 0x7F | 0x80)
            number >>= 7
        return self.put(number)

    cdef inline Span whole(self) noexcept:
        return Span(self.data, self.size)


cdef inline void invert(Bytes buffer, Py_ssize_t start) noexcept:
    cdef uint8_t* data = buffer.data
    cdef Py_ssize_t index
    for index in range(start, buffer.size):
        data[index] = ~data[index]


cdef struct Reader:
    const uint8_t* next
    const uint8_t* end


cdef inline Reader reader_of(Span span) noexcept:
    return Reader(span.data, span.data + span.size)


# Returns the error for `take` to raise, since code in a .pxd cannot import its class.
cdef object cut_short()


cdef inline const uint8_t* take(Reader* reader, uint64_t count) except NULL:
    if count > <uint64_t>(reader.end - reader.next):
        raise cut_short()
    reader.next += count
    return reader.next - count


cdef inline uint64_t take_varint(Reader* reader) except? 0xBAD:
    cdef uint64_t number = 0, byte = 0x80
    cdef int shift = 0
    while byte & 0x80 and shift < 64:
        byte = take(reader, 1)[0]
        number |= (byte & 0x7F) << shift
        shift += 7
    return number


@cython.final
cdef class Indexes:
    cdef readonly Bytes memory

    cdef inline Py_ssize_t count(self) noexcept:
        return self.memory.size >> 2

    cdef inline uint32_t* items(self) noexcept:
        return <uint32_t*>self.memory.data

    cdef inline uint32_t* grow(self, Py_ssize_t count) except NULL:
        return <uint32_t*>self.memory.grow(4 * count)

    cdef inline int append(self, uint32_t item) except -1:
        self.grow(1)[0] = item
        return 0


@cython.final
cdef class Column:
    cdef readonly Bytes offsets, data
    cdef Py_ssize_t rows

    cdef inline Py_ssize_t checked(self, Py_ssize_t row) except -1:
        """Raise IndexError for a row number from Python that would make `at` abort."""
        if <size_t>row >= <size_t>self.rows:
            raise IndexError(row)
        return row

    cdef inline Span at(self, Py_ssize_t row) noexcept:
        # Only a bug in compiled code can pass such a row. If this raised, every caller would have
        # to ask Python after each call whether it had.
        if <size_t>row >= <size_t>self.rows:
            Py_FatalError("a row number is out of range")
        cdef int64_t* offsets = <int64_t*>self.offsets.data + row
        return Span(self.data.data + offsets[0], offsets[1] - offsets[0])

    cdef inline int end_row(self) except -1:
        """What was put into `data` since the last row becomes a row."""
        self.offsets.put_word(self.data.size)
        self.rows += 1
        return 0

    cdef inline int append(self, Span span) except -1:
        """Add a span of a `Bytes` as a row. For speed, a short one is copied as `SLACK` bytes."""
        if span.size <= SLACK:
            memcpy(self.data.grow(span.size), span.data, SLACK)
        else:
            self.data.put_span(span)
        return self.end_row()

    cdef inline Py_ssize_t size(self) noexcept:
        return self.data.size + self.offsets.size

    cdef inline int scale_up(self, double factor) except -1:
        self.offsets.reserve(<Py_ssize_t>min(factor * self.offsets.size, MOST_RESERVED))
        return self.data.reserve(<Py_ssize_t>min(factor * self.data.size, MOST_RESERVED))


@cython.final
cdef class Batch:
    cdef readonly Column keys, values
    cdef public bint numbers_noted  # of its keys, as in `codecs/key_numbers.pxi`

    cdef inline int append(self, Span key, Span value) except -1:
        self.keys.append(key)
        return self.values.append(value)

    cdef inline Py_ssize_t size(self) noexcept:
        return self.keys.size() + self.values.size()

    cdef inline int make_room(self, Py_ssize_t batch_bytes) except -1:
        """Call after each pair. The first pairs tell how much room the whole batch will need."""
        if unlikely(self.keys.rows == FIRST_ROWS):
            self.keys.scale_up(1.125 * batch_bytes / self.size())
            self.values.scale_up(1.125 * batch_bytes / self.size())
        return 0

    cdef inline bint is_full(self, Py_ssize_t batch_bytes) except -1:
        self.make_room(batch_bytes)
        return self.size() >= batch_bytes
