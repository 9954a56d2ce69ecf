# Keys as bytes that compare as the keys do. Equal keys get equal bytes, and no key's bytes are
# the start of another's, so more can follow a key without disturbing its order.
#
# These bytes decide a key's partition, so they are frozen by test vectors.
#
# Uses codecs/calendar.pxi: DAY, EARLIEST, LATEST, SECOND, micros_of, microseconds_of_date,
#     moment_at

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object)

cdef enum:
    KEY_END = 0  # closes a tuple; being least, it puts (1,) before (1, 2)
    KEY_NONE = 1
    KEY_FALSE = 2
    KEY_TRUE = 3
    # The greatest double that is not above the number; then 0, or 1 and an escaped remainder.
    KEY_NUMBER = 4
    KEY_STR = 5  # escaped UTF-8
    KEY_BYTES = 6  # escaped
    # 7 to 11 are dates and times, each with an escaped payload: see rare_keys.py.
    KEY_DATE = 7
    KEY_NAIVE_DATETIME = 9
    KEY_AWARE_DATETIME = 10
    KEY_TUPLE = 12
    MAX_KEY_DEPTH = 100

cdef uint64_t SIGN_BIT = <uint64_t>1 << 63
cdef double EXACT_LIMIT = 2.0 ** 53  # every integer up to this is a double
cdef double INT64_LIMIT = 2.0 ** 63


cdef inline Span take_escaped(Reader* reader, bint* has_zeros) except *:
    """The string as it is stored, without its end mark."""
    cdef const uint8_t* start = reader.next
    cdef const uint8_t* zero
    has_zeros[0] = False
    while True:
        zero = <const uint8_t*>memchr(reader.next, 0, reader.end - reader.next)
        reader.next = reader.end if zero == NULL else zero
        if take(reader, 2)[1] == 1:
            return Span(start, zero - start)
        has_zeros[0] = True


cdef bytes take_unescaped(Reader* reader):
    cdef bint has_zeros
    cdef bytes text = bytes_of(take_escaped(reader, &has_zeros))
    return text.replace(b"\0\xff", b"\0") if has_zeros else text


cdef inline int put_double_key(Bytes out, double number, bint exact) except -1:
    cdef uint64_t bits
    if number == 0:
        number = 0  # not -0.0
    memcpy(&bits, &number, 8)
    if isnan(number):
        bits = 0x7FF8000000000000  # one NaN, above infinity
    out.put(KEY_NUMBER)
    out.put_word(big_endian(~bits if bits & SIGN_BIT else bits | SIGN_BIT))
    return out.put(not exact)


cdef inline int put_integer_key(Bytes out, int64_t number) except -1:
    cdef double below = <double>number
    if below >= INT64_LIMIT or <int64_t>below > number:
        below = nextafter(below, -INFINITY)
    cdef int64_t rest = number - <int64_t>below  # under 1,024
    put_double_key(out, below, rest == 0)
    cdef uint8_t[4] remainder = [0, 2, rest >> 8, rest & 0xFF]  # as rare_keys.py writes it
    return put_escaped(out, Span(&remainder[0], 4)) if rest else 0


cdef int put_moment_key(Bytes out, uint8_t tag, int64_t microseconds) except -1:
    """As rare_keys.py writes it: the number plus 2**71 in nine bytes, escaped."""
    cdef uint8_t* target = out.grow(20)  # enough for eight zero bytes
    cdef int size = 2, shift
    target[0], target[1] = tag, 0x7F if microseconds < 0 else 0x80
    for shift in range(56, -8, -8):
        target[size], target[size + 1] = <uint64_t>microseconds >> shift & 0xFF, 0xFF
        size += 1 if target[size] else 2
    target[size], target[size + 1] = 0, 1
    out.size -= 18 - size
    return 0


cdef bint put_datetime_key(Bytes out, key) except -1:
    """False, with nothing written, if in UTC it is outside the years 1 to 9999."""
    cdef int64_t microseconds = micros_of(key)
    offset = None if pydatetime.datetime_tzinfo(key) is None else key.utcoffset()
    if offset is not None:
        microseconds -= pydatetime.timedelta_days(offset) * DAY
        microseconds -= pydatetime.timedelta_seconds(offset) * SECOND
        microseconds -= pydatetime.timedelta_microseconds(offset)
    if not EARLIEST <= microseconds <= LATEST:
        return False
    put_moment_key(out, KEY_NAIVE_DATETIME if offset is None else KEY_AWARE_DATETIME, microseconds)
    return True


cdef inline bint utf8_of(str text, Span* span) except -1:
    """False for a string with lone surrogates."""
    if not PyUnicode_IS_COMPACT_ASCII(text):
        return encoded_utf8_of(text, span)
    span[0] = Span(<const uint8_t*>PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text))
    return True


cdef bint encoded_utf8_of(str text, Span* span) except -1:
    try:
        span.data = <const uint8_t*>PyUnicode_AsUTF8AndSize(text, &span.size)
    except UnicodeEncodeError:
        return False
    return True


cdef inline bint int64_of(number, int64_t* result) except -1:
    cdef int overflow = 0
    result[0] = PyLong_AsLongLongAndOverflow(number, &overflow)
    return not overflow


cdef inline int put_key(Bytes out, key, int depth) except -1:
    cdef Span text
    if type(key) is not str or not utf8_of(<str>key, &text):
        return put_other_key(out, key, depth)
    out.put(KEY_STR)
    return put_escaped(out, text)


cdef int put_other_key(Bytes out, key, int depth) except -1:
    cdef int64_t integer
    if type(key) is str:
        out.put(KEY_STR)
        encoded = key.encode("utf-8", "surrogatepass")
        return put_escaped(out, span_of(encoded))
    if type(key) is int and int64_of(key, &integer):
        return put_integer_key(out, integer)
    if isinstance(key, tuple):
        if depth > MAX_KEY_DEPTH:
            raise BadYield(f"a key has tuples more than {MAX_KEY_DEPTH} deep; flatten it")
        out.put(KEY_TUPLE)
        for item in <tuple>key:
            put_key(out, item, depth + 1)
        return out.put(KEY_END)
    if isinstance(key, float):
        return put_double_key(out, key, True)
    if isinstance(key, bytes):
        out.put(KEY_BYTES)
        return put_escaped(out, Span(<bytes>key, len(<bytes>key)))
    if key is None or type(key) is bool:
        return out.put(KEY_NONE if key is None else KEY_TRUE if key else KEY_FALSE)
    if pydatetime.PyDate_CheckExact(key):
        return put_moment_key(out, KEY_DATE, microseconds_of_date(key))
    if pydatetime.PyDateTime_CheckExact(key) and put_datetime_key(out, key):
        return 0
    rare = rare_keys.encode(key)
    if type(rare) is rare_keys.Inexact:
        put_double_key(out, rare.below, False)
    elif type(rare) is rare_keys.Moment:
        out.put(rare.tag)
    else:
        return put_key(out, rare, depth)  # It is of a plain type, so this is the last conversion.
    return put_escaped(out, span_of(rare.payload))


cdef inline double take_double_key(Reader* reader) except? -1:
    cdef uint64_t bits = big_endian(load_word(take(reader, 8)))
    cdef double number
    bits = bits ^ SIGN_BIT if bits & SIGN_BIT else ~bits
    memcpy(&number, &bits, 8)
    return number


cdef object take_moment_key(Reader* reader, uint8_t tag):
    cdef uint64_t microseconds = 0  # The first of the nine bytes is shifted out.
    cdef int _
    for _ in range(9):
        microseconds = microseconds << 8 | take(reader, 1)[0]
        if not microseconds & 0xFF:
            take(reader, 1)
    take(reader, 2)
    zone = pydatetime.get_utc() if tag == KEY_AWARE_DATETIME else None
    return moment_at(<int64_t>microseconds, tag == KEY_DATE, zone)


cdef inline bint is_whole(double number) noexcept:
    return isfinite(number) and number == floor(number)


cdef inline bint take_key_end(Reader* reader) except -1:
    if take(reader, 1)[0] == KEY_END:
        return True
    reader.next -= 1
    return False


cdef object take_key(Reader* reader):
    cdef uint8_t tag = take(reader, 1)[0]
    cdef bint has_zeros
    cdef Span text
    cdef double number
    if tag == KEY_STR:
        text = take_escaped(reader, &has_zeros)
        if has_zeros:
            reader.next = text.data
            return take_unescaped(reader).decode("utf-8", "surrogatepass")
        return PyUnicode_DecodeUTF8(<char*>text.data, text.size, "surrogatepass")
    if tag == KEY_NUMBER:
        number = take_double_key(reader)
        if take(reader, 1)[0]:
            return rare_keys.Inexact(number, take_unescaped(reader)).number()
        if is_whole(number):
            return int(number)
        return number
    if tag == KEY_TUPLE:
        items = []
        while not take_key_end(reader):
            items.append(take_key(reader))
        return tuple(items)
    if tag <= KEY_TRUE:
        return None if tag == KEY_NONE else tag == KEY_TRUE
    if tag == KEY_BYTES:
        return take_unescaped(reader)
    if tag in (KEY_DATE, KEY_NAIVE_DATETIME, KEY_AWARE_DATETIME):
        return take_moment_key(reader, tag)
    return rare_keys.Moment(tag, take_unescaped(reader)).value()


cdef Span first_key(Span span) except *:
    """The key at the start of a row, without what follows it."""
    cdef Reader reader = reader_of(span)
    cdef bint has_zeros, has_payload
    cdef uint8_t tag
    cdef int depth = 0
    while True:
        tag = take(&reader, 1)[0]
        depth += (tag == KEY_TUPLE) - (tag == KEY_END)
        if tag == KEY_NUMBER:
            has_payload = take(&reader, 9)[8]  # the byte after the double
        else:
            has_payload = KEY_STR <= tag < KEY_TUPLE
        if has_payload:
            take_escaped(&reader, &has_zeros)
        if depth == 0:
            return Span(span.data, reader.next - span.data)


cdef inline object key_of(Span span):
    cdef Reader reader = reader_of(span)
    return take_key(&reader)


def encode_keys(keys):
    cdef Column column = Column()
    for key in keys:
        put_key(column.data, key, 0)
        column.end_row()
    return column


def decode_key(Column column not None, Py_ssize_t row):
    return key_of(column.at(column.checked(row)))


def decode_keys(Column column not None):
    """The first key of each row."""
    return [key_of(column.at(row)) for row in range(column.rows)]


def split_keys(Column column not None):
    """Each row's first key, and as its value whatever follows."""
    cdef Batch batch = Batch()
    cdef Span whole, key
    cdef Py_ssize_t row
    for row in range(column.rows):
        whole = column.at(row)
        key = first_key(whole)
        batch.append(key, Span(whole.data + key.size, whole.size - key.size))
        batch.make_room(column.size() + column.offsets.size)
    return batch
