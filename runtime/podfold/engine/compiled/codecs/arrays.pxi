# Arrow's buffers to encoded columns and back, with the same bytes as for Python objects.
# `nulls`, where given, has one byte for each row.
#
# Uses codecs/calendar.pxi: EARLIEST, LATEST
# Uses codecs/keys.pxi: INT64_LIMIT, KEY_AWARE_DATETIME, KEY_BYTES, KEY_DATE, KEY_END, KEY_FALSE,
#     KEY_NAIVE_DATETIME, KEY_NONE, KEY_NUMBER, KEY_STR, KEY_TUPLE, is_whole, put_double_key,
#     put_escaped, put_integer_key, put_moment_key, take_double_key, take_escaped
# Uses codecs/values.pxi: VALUE_BYTES, VALUE_DATE, VALUE_DATETIME, VALUE_DICT, VALUE_FALSE,
#     VALUE_FLOAT, VALUE_INT, VALUE_NONE, VALUE_STR, encode_values, put_counted, put_double,
#     put_integer, put_moment, put_string, take_double, take_integer, take_string


cdef inline bint put_null(Column out, const uint8_t[::1] nulls, Py_ssize_t row, bint key) except -1:
    if nulls is None or not nulls[row]:
        return False
    out.data.put(KEY_NONE if key else VALUE_NONE)
    out.end_row()
    return True


ctypedef fused Offset:
    int32_t
    int64_t


def encode_nulls(Py_ssize_t rows, *, bint key):
    cdef Column out = Column()
    cdef Py_ssize_t row
    if rows < 0:
        raise ValueError("a count of rows cannot be negative")
    memset(out.data.grow(rows), KEY_NONE if key else VALUE_NONE, rows)
    cdef int64_t* ends = <int64_t*>out.offsets.grow(8 * rows)
    for row in range(rows):
        ends[row] = row + 1
    out.rows = rows
    return out


def encode_strings(
    const Offset[::1] offsets not None,
    const uint8_t[::1] data not None,
    const uint8_t[::1] nulls,
    *,
    bint text,
    bint key,
):
    cdef Column out = Column()
    cdef Span whole = span_of(data), string
    cdef Py_ssize_t row, rows = offsets.shape[0] - 1
    if rows <= 0:
        return out
    cdef const Offset* starts = &offsets[0]
    cdef Py_ssize_t first = starts[0], last = starts[rows]
    if not 0 <= first <= last <= whole.size:
        raise IndexError(rows)
    cdef bint has_zeros = key and memchr(whole.data + first, 0, last - first) != NULL
    cdef uint8_t tag = VALUE_STR if text else VALUE_BYTES
    if key:
        tag = KEY_STR if text else KEY_BYTES
    cdef uint8_t* target
    out.offsets.reserve(8 * (rows + 1))
    out.data.reserve(last - first + 3 * rows)
    for row in range(rows):
        if put_null(out, nulls, row, key):
            continue
        if not first <= starts[row] <= starts[row + 1] <= last:
            raise IndexError(row)
        string = Span(whole.data + starts[row], starts[row + 1] - starts[row])
        if not key:
            put_string(out.data, tag, string)
        elif has_zeros or string.size > SLACK or whole.size - starts[row] < SLACK:
            out.data.put(tag)
            put_escaped(out.data, string)
        else:  # The same, with no call to look for zeros or to copy.
            target = out.data.grow(string.size + 3)
            memcpy(target + 1, string.data, SLACK)
            target[0], target[string.size + 1], target[string.size + 2] = tag, 0, 1
        out.end_row()
    return out


def encode_integers(const int64_t[::1] items not None, const uint8_t[::1] nulls, *, bint key):
    cdef Column out = Column()
    cdef Py_ssize_t row
    for row in range(items.shape[0]):
        if not put_null(out, nulls, row, key):
            if key:
                put_integer_key(out.data, items[row])
            else:
                put_integer(out.data, items[row])
            out.end_row()
    return out


def encode_floats(const double[::1] items not None, const uint8_t[::1] nulls, *, bint key):
    cdef Column out = Column()
    cdef Py_ssize_t row
    for row in range(items.shape[0]):
        if not put_null(out, nulls, row, key):
            if key:
                put_double_key(out.data, items[row], True)
            else:
                put_double(out.data, items[row])
            out.end_row()
    return out


def encode_moments(
    const int64_t[::1] items not None,
    const uint8_t[::1] nulls,
    int64_t unit,
    bytes zone,
    *,
    bint key,
):
    """Times, in units of `unit` microseconds since 1970; None if Python could not hold one.

    `zone` is None for dates. Otherwise it is empty, or the name of a zone that is always at UTC.
    """
    cdef Column out = Column()
    cdef Py_ssize_t row
    cdef uint8_t key_tag = KEY_AWARE_DATETIME if zone else KEY_NAIVE_DATETIME, tag = VALUE_DATETIME
    if unit < 1:
        raise ValueError("a unit is at least a microsecond")
    cdef int64_t least = EARLIEST // unit, most = LATEST // unit
    if zone is None:
        key_tag, tag, zone = KEY_DATE, VALUE_DATE, b""
    for row in range(items.shape[0]):
        if put_null(out, nulls, row, key):
            continue
        if not least <= items[row] <= most:
            return None
        if key:
            put_moment_key(out.data, key_tag, items[row] * unit)
        else:
            put_moment(out.data, tag, items[row] * unit, zone)
        out.end_row()
    return out


def encode_booleans(const uint8_t[::1] items not None, const uint8_t[::1] nulls, *, bint key):
    cdef Column out = Column()
    cdef Py_ssize_t row
    for row in range(items.shape[0]):
        if not put_null(out, nulls, row, key):
            out.data.put((KEY_FALSE if key else VALUE_FALSE) + (items[row] != 0))
            out.end_row()
    return out


def encode_records(list names not None, list fields not None, Py_ssize_t rows, *, bint key):
    """A struct's encoded fields as one column: of tuples for a key, of dicts for a value."""
    cdef Bytes head = Bytes()
    if key:
        return concatenate_rows([bytes([KEY_TUPLE]), *fields, bytes([KEY_END])], rows)
    put_counted(head, VALUE_DICT, len(names))
    parts = [bytes_of(head.whole())]
    for name, field in zip(encode_values(names), fields):
        parts += [name, field]
    return concatenate_rows(parts, rows)


cdef struct Scalar:
    # A key or value that needs no Python object. `tag` is a value's, or -1 for anything else.
    int tag
    int64_t integer
    double real
    Span text


cdef inline Scalar scalar_of(Span span, bint key) except *:
    cdef Reader reader = reader_of(span)
    cdef uint8_t tag = take(&reader, 1)[0]
    cdef Scalar scalar = Scalar(-1, 0, 0, span)
    cdef bint has_zeros
    if not key and VALUE_INT <= tag <= VALUE_BYTES:
        scalar.tag = tag
        if tag == VALUE_INT:
            scalar.integer = take_integer(&reader)
        elif tag == VALUE_FLOAT:
            scalar.real = take_double(&reader)
        else:
            scalar.text = take_string(&reader)
    elif key and (tag == KEY_STR or tag == KEY_BYTES):
        scalar.text = take_escaped(&reader, &has_zeros)
        # ED starts a lone surrogate, which is no valid UTF-8, and also some Hangul, which is.
        if not has_zeros and (tag == KEY_BYTES or not memchr(span.data, 0xED, span.size)):
            scalar.tag = VALUE_STR if tag == KEY_STR else VALUE_BYTES
    elif key and tag == KEY_NUMBER:
        scalar.real = take_double_key(&reader)
        if take(&reader, 1)[0] == 0 and fabs(scalar.real) < INT64_LIMIT:
            scalar.tag = VALUE_INT if is_whole(scalar.real) else VALUE_FLOAT
            scalar.integer = <int64_t>scalar.real
    return scalar


def decode_scalars(Column column not None, *, bint key):
    """An Arrow type's name and its buffers, if all rows are of one plain type; otherwise None."""
    if column.rows == 0 or column.data.size > INT32_MAX:
        return None
    cdef Bytes offsets = Bytes(), data = Bytes()
    cdef int tag = scalar_of(column.at(0), key).tag
    cdef Scalar scalar
    cdef Py_ssize_t row
    cdef int32_t* ends = <int32_t*>offsets.grow(4 * (column.rows + 1))
    ends[0] = 0
    data.reserve(8 * column.rows if tag <= VALUE_FLOAT else column.data.size)
    for row in range(column.rows):
        scalar = scalar_of(column.at(row), key)
        if scalar.tag != tag or tag < 0:
            return None
        if tag == VALUE_INT:
            data.put_word(scalar.integer)
        elif tag == VALUE_FLOAT:
            data.put_span(Span(<const uint8_t*>&scalar.real, 8))
        else:
            data.put_span(scalar.text)
            ends[row + 1] = data.size
    if tag <= VALUE_FLOAT:
        return "int64" if tag == VALUE_INT else "float64", [data]
    return "string" if tag == VALUE_STR else "binary", [offsets, data]


def lines_to_strings(bytes block not None):
    """The offsets and the bytes of an Arrow string array, from lines that each end in LF."""
    cdef Bytes offsets = Bytes(), data = Bytes()
    cdef const uint8_t* start = block
    cdef const uint8_t* end = start + len(block)
    cdef const uint8_t* line_end
    data.enlarge(len(block))
    offsets.grow_zeros(4)
    while (line_end := <const uint8_t*>memchr(start, c"\n", end - start)) != NULL:
        data.put_span(Span(start, line_end - start))
        (<int32_t*>offsets.grow(4))[0] = data.size
        start = line_end + 1
    return offsets, data
