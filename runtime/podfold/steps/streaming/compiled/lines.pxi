# Lines of undecoded bytes to pairs and back, for Streaming. A block's lines all end in LF.


cdef inline Span between(const uint8_t* start, const uint8_t* end) noexcept:
    return Span(start, end - start)


cdef inline Bytes copy_of(bytes text):
    """A copy that has the spare bytes which `equal` and `Column.append` may read."""
    cdef Bytes copy = Bytes()
    copy.put_span(Span(text, len(text)))
    return copy


cdef inline int append_bytes(Column column, bytes text) except -1:
    column.data.put_span(Span(text, len(text)))
    return column.end_row()


cdef inline Span separator_of(bytes separator) except *:
    if not separator:
        raise ValueError("a separator cannot be empty")
    return Span(separator, len(separator))


cdef inline const uint8_t* find_byte(
    const uint8_t* start, const uint8_t* end, uint8_t byte
) noexcept:
    """The byte's first place, or `end`. Most fields are short, so two words are tried inline."""
    cdef uint64_t word, found, ones = 0x0101010101010101
    cdef int _
    for _ in range(2):
        if end - start < 8:
            break
        word = load_word(start) ^ (ones * byte)
        found = (word - ones) & ~word & (ones << 7)
        if found:
            return start + (63 - leading_zeros(found & -found)) // 8
        start += 8
    cdef const uint8_t* place = <const uint8_t*>memchr(start, byte, end - start)
    return end if place == NULL else place


cdef inline const uint8_t* find_separator(
    const uint8_t* start, const uint8_t* end, Span separator
) noexcept:
    """The separator's first place, or `end`."""
    while True:
        start = find_byte(start, end, separator.data[0])
        if end - start < separator.size:
            return end
        if separator.size == 1 or memcmp(start, separator.data, separator.size) == 0:
            return start
        start += 1


cdef inline Span take_line(Reader* reader) except *:
    cdef Span line = between(reader.next, find_byte(reader.next, reader.end, c"\n"))
    take(reader, line.size + 1)
    return line


def split_lines(bytes block not None, bytes separator not None, Py_ssize_t key_fields):
    """Each line as a pair. A key ends at separator number `key_fields`; with 0, never."""
    cdef Bytes text = copy_of(block)
    cdef Reader reader = reader_of(text.whole())
    cdef Span mark = separator_of(separator), line
    cdef Batch batch = Batch()
    cdef const uint8_t *end
    cdef const uint8_t *key_end
    cdef const uint8_t *value
    cdef Py_ssize_t _
    while reader.next < reader.end:
        line = take_line(&reader)
        key_end = end = line.data + line.size
        value = line.data if key_fields else end
        for _ in range(key_fields):
            key_end = find_separator(value, end, mark)
            value = end if key_end == end else key_end + mark.size
            if key_end == end:
                break
        batch.append(between(line.data, key_end), between(value, end))
    return batch


cdef inline uint8_t* put_short(uint8_t* target, Span span) noexcept:
    """Copy from one `Bytes` into another, and return the end. It may write into what follows."""
    if span.size <= SLACK:
        memcpy(target, span.data, SLACK)
    else:
        memcpy(target, span.data, span.size)
    return target + span.size


def join_lines(Batch batch not None, bytes separator):
    """Each pair as a line; with no separator, its key alone."""
    cdef Bytes out = Bytes(), mark = copy_of(separator or b"")
    cdef Column keys = batch.keys, values = batch.values
    cdef Py_ssize_t row, size = keys.data.size + keys.rows * (mark.size + 1)
    cdef uint8_t* target = out.grow(size + (0 if separator is None else values.data.size))
    for row in range(keys.rows):
        target = put_short(target, keys.at(row))
        if separator is not None:
            target = put_short(put_short(target, mark.whole()), values.at(row))
        target[0] = c"\n"
        target += 1
    return bytes_of(out.whole())


def lines_by_offset(bytes block not None, int64_t offset):
    """Each line as the value of its offset. Here a line has the end that it has in its file."""
    cdef Batch batch = Batch()
    cdef bytes line
    for line in block.splitlines(True):
        text = line if offset else line.removeprefix(b"\xef\xbb\xbf")  # a byte order mark
        if text:
            put_decimal(batch.keys.data, offset)
            batch.keys.end_row()
            append_bytes(batch.values, text.rstrip(b"\r\n"))
        offset += len(line)
    return batch


@cython.final
cdef class GivenKeys:
    """The keys that a combiner was given, by which the lines that it prints are split again.

    No count of fields could do that: a key may have fewer than the others, or hold the separator.
    """

    cdef KeyTable table
    cdef Py_ssize_t longest

    def __cinit__(self):
        self.table = KeyTable()

    def add(self, Column keys not None):
        cdef Column distinct = Column()
        cdef Py_ssize_t row
        for row in range(keys.rows):
            if row == 0 or not equal(keys.at(row - 1), keys.at(row)):
                distinct.append(keys.at(row))
                self.longest = max(self.longest, keys.at(row).size)
        self.table.assign(distinct)

    cdef inline bint has(self, Span key) except -1:
        return self.table.number_of(key) >= 0

    cdef Py_ssize_t key_size(self, Span line, Span separator) except -2:
        """The size of the longest given key that starts the line before a separator, or -1."""
        cdef const uint8_t* end = line.data + min(line.size, self.longest + separator.size)
        cdef const uint8_t* place = find_separator(line.data, end, separator)
        cdef Py_ssize_t size = -1
        while place < end:
            if self.has(between(line.data, place)):
                size = place - line.data
            place = find_separator(place + 1, end, separator)
        return size

    def split_lines(self, bytes block not None, list separators not None):
        """The pairs, up to a line that has no given key; and that line, or None."""
        cdef Bytes text = copy_of(block)
        cdef Reader reader = reader_of(text.whole())
        cdef Batch batch = Batch()
        cdef Span line, mark
        cdef Py_ssize_t size
        while reader.next < reader.end:
            line = take_line(&reader)
            for separator in separators:
                mark = separator_of(separator)
                size = self.key_size(line, mark)
                if size >= 0:
                    break
            else:
                if not self.has(line):
                    return batch, bytes_of(line)
                size, mark = line.size, Span(NULL, 0)
            batch.append(
                Span(line.data, size), between(line.data + size + mark.size, line.data + line.size)
            )
        return batch, None
