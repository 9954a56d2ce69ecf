# Records as lines of text. Strings, bytes and integers are written here; `text_of`, the format's
# own rule, is called for everything else.
#
# Uses iterators.pxi: EXHAUSTED, next_of
# Uses codecs/keys.pxi: int64_of, key_of, utf8_of
# Uses codecs/values.pxi: VALUE_BYTES, VALUE_INT, VALUE_STR, value_of
# Uses codecs/arrays.pxi: Scalar, scalar_of

cdef extern from "Python.h":
    object PyUnicode_New(Py_ssize_t size, Py_UCS4 greatest)


cdef int put_decimal(Bytes out, int64_t number) except -1:
    cdef uint8_t[20] digits
    cdef uint64_t rest = -<uint64_t>number if number < 0 else <uint64_t>number
    cdef int start = 20
    while rest or start == 20:
        start -= 1
        digits[start] = c"0" + rest % 10
        rest //= 10
    if number < 0:
        out.put(c"-")
    return out.put_span(Span(&digits[start], 20 - start))


cdef inline int put_field(Bytes out, field, text_of) except -1:
    cdef Span text
    cdef int64_t integer
    if type(field) is str and utf8_of(<str>field, &text):
        return out.put_span(text)
    if type(field) is int and int64_of(field, &integer):
        return put_decimal(out, integer)
    cdef bytes rendered = text_of(field)
    return out.put_span(Span(rendered, len(rendered)))


cdef inline bint has_line_break(Span text) noexcept:
    if memchr(text.data, c"\n", text.size):
        return True
    return memchr(text.data, c"\r", text.size) != NULL


cdef inline int check_pair(Bytes out, Py_ssize_t start, Py_ssize_t tab) except -1:
    """Refuse the pair that was written from `start` on, if it would not be read back as one."""
    cdef const uint8_t* pair = out.data + start
    if memchr(pair, c"\t", tab - start):
        problem = "key has a tab"
    elif has_line_break(Span(pair, out.size - start)):
        part = "key" if has_line_break(Span(pair, tab - start)) else "value"
        problem = f"{part} has a line break"
    else:
        return 0
    key = bytes_of(Span(pair, tab - start)).decode(errors="backslashreplace")
    raise BadYield(
        f"text output cannot hold the pair with the key {excerpt(key)}: its {problem}; "
        "remove that, or set `output.format` to jsonl, csv or parquet"
    )


def render_records(records, text_of, Py_ssize_t block_bytes):
    """Take records from an iterator until a block is full. Returns it, and how many it holds."""
    cdef Bytes out = Bytes()
    cdef Py_ssize_t rows = 0, start, tab
    while out.size < block_bytes and (record := next_of(records)) is not EXHAUSTED:
        if isinstance(record, tuple) and len(<tuple>record) == 2:
            start = out.size
            put_field(out, (<tuple>record)[0], text_of)
            tab = out.size
            out.put(c"\t")
            put_field(out, (<tuple>record)[1], text_of)
            check_pair(out, start, tab)
        else:
            put_field(out, record, text_of)
        out.put(c"\n")
        rows += 1
    return bytes_of(out.whole()), rows


cdef inline int put_encoded_field(Bytes out, Span span, bint key, text_of) except -1:
    cdef Scalar scalar = scalar_of(span, key)
    if scalar.tag == VALUE_STR or scalar.tag == VALUE_BYTES:
        return out.put_span(scalar.text)
    if scalar.tag == VALUE_INT:
        return put_decimal(out, scalar.integer)
    return put_field(out, key_of(span) if key else value_of(span), text_of)


def render_pairs(Batch batch not None, text_of):
    cdef Bytes out = Bytes()
    cdef Py_ssize_t row, start, tab
    out.reserve(batch.size())
    for row in range(batch.keys.rows):
        start = out.size
        put_encoded_field(out, batch.keys.at(row), True, text_of)
        tab = out.size
        out.put(c"\t")
        put_encoded_field(out, batch.values.at(row), False, text_of)
        check_pair(out, start, tab)
        out.put(c"\n")
    return bytes_of(out.whole())


def ascii_lines(str text not None):
    """Each line that ends in LF, without it. Twice as fast as `str.split`, for ASCII only."""
    if not PyUnicode_IS_COMPACT_ASCII(text):
        raise ValueError("the text is not ASCII")
    cdef const char* start = <const char*>PyUnicode_DATA(text)
    cdef const char* end = start + PyUnicode_GET_LENGTH(text)
    cdef const char* line_feed
    cdef list lines = []
    while (line_feed := <const char*>memchr(start, c"\n", end - start)) != NULL:
        line = PyUnicode_New(line_feed - start, 127)
        memcpy(PyUnicode_DATA(line), start, line_feed - start)
        lines.append(line)
        start = line_feed + 1
    return lines


def count_line_feeds(bytes block not None):
    """Several times faster than `bytes.count`."""
    cdef const char* start = block
    cdef const char* end = start + len(block)
    cdef Py_ssize_t count = 0
    while (start := <const char*>memchr(start, c"\n", end - start)) != NULL:
        start += 1
        count += 1
    return count
