# The parts of `memory.pxd` that are not inlined: allocation, and the methods that Python calls.

cdef extern from *:
    """
    #include <sys/mman.h>
    static void ask_for_huge_pages(void *data, size_t size) {
    #ifdef MADV_HUGEPAGE
        size_t into_page = (size_t)data % getpagesize();
        madvise((char *)data - into_page, size + into_page, MADV_HUGEPAGE);
    #endif
    }
    """
    void ask_for_huge_pages(void*, size_t)

cdef enum:
    # Large buffers are read at random, and with small pages most reads would miss the TLB.
    HUGE_PAGE_BYTES = 2 << 20


cdef object cut_short():
    return CorruptData("an encoded pair is cut short")


cdef inline Span span_of(const uint8_t[::1] view):
    if view.shape[0] == 0:
        return Span(<const uint8_t*>b"", 0)
    return Span(&view[0], view.shape[0])


@cython.final
cdef class Bytes:
    """A growable buffer, which Arrow can use without a copy."""

    def __cinit__(self):
        self.enlarge(48)

    def __dealloc__(self):
        PyMem_Free(self.data)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.size, True, flags)
        self.views += 1

    def __releasebuffer__(self, Py_buffer* view):
        self.views -= 1

    cdef int enlarge(self, Py_ssize_t capacity) except -1:
        if self.views:
            raise BufferError("a buffer cannot grow while it is being viewed")
        cdef void* data = PyMem_Realloc(self.data, capacity + SLACK)
        if data == NULL:
            raise MemoryError()
        self.data, self.capacity = <uint8_t*>data, capacity
        if capacity >= HUGE_PAGE_BYTES:
            ask_for_huge_pages(data, capacity + SLACK)
        return 0


@cython.final
cdef class Indexes:
    """Numbers of rows, groups or partitions."""

    def __cinit__(self, items=()):
        self.memory = Bytes()
        for item in items:
            self.append(item)

    def __len__(self):
        return self.count()

    def __getitem__(self, Py_ssize_t index):
        if not 0 <= index < self.count():
            raise IndexError(index)
        return self.items()[index]

    def extend(self, Indexes other not None):
        if other is self:
            raise ValueError("indexes cannot be extended by themselves")
        self.memory.put_span(other.memory.whole())


@cython.final
cdef class Column:
    """Byte strings in the layout of Arrow's large_binary: their bytes, and 64-bit offsets."""

    def __cinit__(self, items=()):
        self.offsets, self.data = Bytes(), Bytes()
        self.offsets.put_word(0)
        for item in items:
            self.data.put_span(span_of(item))
            self.end_row()

    def __len__(self):
        return self.rows

    def __getitem__(self, Py_ssize_t row):
        return bytes_of(self.at(self.checked(row)))

    @property
    def nbytes(self):
        return self.size()

    def extend(self, Column other not None):
        if other is self:
            raise ValueError("a column cannot be extended by itself")
        cdef int64_t* theirs = <int64_t*>other.offsets.data + 1
        cdef int64_t* ours = <int64_t*>self.offsets.grow(8 * other.rows)
        cdef int64_t shift = self.data.size
        cdef Py_ssize_t row
        for row in range(other.rows):
            ours[row] = theirs[row] + shift
        self.data.put_span(other.data.whole())
        self.rows += other.rows

    def reserve(self, double factor):
        """Make room for so many times what it holds. Memory that is not yet used costs nothing."""
        self.offsets.reserve(<Py_ssize_t>(factor * self.offsets.size))
        self.data.reserve(<Py_ssize_t>(factor * self.data.size))

    def inverted(self):
        """Every bit flipped. Keys then sort in reverse, since none is the start of another."""
        cdef Column result = Column()
        result.extend(self)
        invert(result.data, 0)
        return result


cdef struct Part:
    const uint8_t* data
    const int64_t* offsets
    Py_ssize_t step  # 0 if its first row stands for all


def concatenate_rows(list parts not None, Py_ssize_t rows):
    """Each row is that row of every part, joined. A part that is `bytes` is the same in all."""
    cdef Column result = Column(), column
    cdef Bytes memory = Bytes()
    cdef list columns = [Column([each]) if type(each) is bytes else each for each in parts]
    cdef Py_ssize_t row, at, width = len(columns), size = 0
    cdef Part* sources = <Part*>memory.grow(width * sizeof(Part))
    if rows < 0:
        raise ValueError("a count of rows cannot be negative")
    for at in range(width):
        is_shared = type(parts[at]) is bytes
        if not (is_shared or (isinstance(parts[at], Column) and len(parts[at]) >= rows)):
            raise ValueError("every part must be bytes, or a column with enough rows")
        column = columns[at]
        sources[at] = Part(column.data.data, <int64_t*>column.offsets.data, not is_shared)
        size += rows * column.data.size if is_shared else sources[at].offsets[rows]
    cdef uint8_t* start = result.data.grow(size)
    cdef uint8_t* target = start
    cdef int64_t* ends = <int64_t*>result.offsets.grow(8 * rows)
    cdef const int64_t* offsets
    for row in range(rows):
        for at in range(width):
            offsets = sources[at].offsets + row * sources[at].step
            size = offsets[1] - offsets[0]
            if size <= SLACK:
                memcpy(target, sources[at].data + offsets[0], SLACK)
            else:
                memcpy(target, sources[at].data + offsets[0], size)
            target += size
        ends[row] = target - start
    result.rows = rows
    return result


@cython.final
cdef class Batch:
    """Encoded pairs."""

    def __cinit__(self, Column keys=None, Column values=None):
        self.keys = Column() if keys is None else keys
        self.values = Column() if values is None else values
        if self.keys.rows != self.values.rows:
            raise ValueError("a batch needs as many values as keys")

    def __len__(self):
        return self.keys.rows

    @property
    def nbytes(self):
        """The memory that it takes."""
        return self.size()

    @property
    def data_bytes(self):
        """The keys and values alone."""
        return self.keys.data.size + self.values.data.size

    def extend(self, Batch other not None):
        self.keys.extend(other.keys)
        self.values.extend(other.values)
