# Values as bytes: a tag for the common types, and pickle for the rest. Only a run's own tasks
# ever read them.
#
# Uses iterators.pxi: put_in_new_tuple, stopped
# Uses codecs/calendar.pxi: EARLIEST, micros_of, microseconds_of_date, moment_at
# Uses codecs/keys.pxi: int64_of, utf8_of

cdef enum:
    VALUE_NONE = 0
    VALUE_FALSE = 1
    VALUE_TRUE = 2
    VALUE_INT = 3  # a zigzag varint
    VALUE_FLOAT = 4
    VALUE_STR = 5  # these three: a length, then the bytes
    VALUE_BYTES = 6
    VALUE_PICKLE = 7
    VALUE_TUPLE = 8  # these four: a count, then the items
    VALUE_LIST = 9
    VALUE_DICT = 10
    VALUE_SET = 11  # Pickle's memo would take half as much memory again as a large set does.
    VALUE_PARTIAL = 12  # then the state
    VALUE_GATHERED = 13  # a count, then values that an aggregator has yet to lift
    # These two: a length, the microseconds since the year 1 in big-endian, and the zone's name.
    VALUE_DATE = 14
    VALUE_DATETIME = 15
    NAME_SLOT_BITS = 9
    LONGEST_KEPT_NAME = 64
    WIDEST_LAYOUT = 64
    MISSES_PER_LAYOUT = 61  # so that dicts whose names all differ pay little for the layouts
    USUAL_VALUE_DEPTH = 20  # A deeper value may hold itself, which only pickle can store.
    MAX_VALUE_DEPTH = 1000  # as deep as Python's JSON parser goes by default

# The zone of the last datetime, with its name. Most runs have only one.
cdef tuple last_zone = (None, b"")
# The names of dicts' fields that were decoded lately, by a hash of their bytes.
cdef list recent_names = [""] * (1 << NAME_SLOT_BITS)
# For each number of fields, the `Layout` of a recent dict.
cdef list layouts = [None] * (WIDEST_LAYOUT + 1)
cdef uint64_t layout_misses = 0


@cython.final
@cython.freelist(8)
cdef class Partial:
    """An aggregator's state, told apart from the values that it has yet to lift."""

    cdef readonly object state

    def __cinit__(self, state):
        self.state = state


cdef inline int put_integer(Bytes out, int64_t number) except -1:
    out.put(VALUE_INT)
    return out.put_varint((<uint64_t>number << 1) ^ <uint64_t>(number >> 63))


cdef inline int64_t take_integer(Reader* reader) except? -0xBAD:
    cdef uint64_t zigzag = take_varint(reader)
    return <int64_t>(zigzag >> 1) ^ -<int64_t>(zigzag & 1)


cdef inline int put_double(Bytes out, double number) except -1:
    out.put(VALUE_FLOAT)
    return out.put_span(Span(<const uint8_t*>&number, 8))


cdef inline double take_double(Reader* reader) except? -1:
    cdef double number
    memcpy(&number, take(reader, 8), 8)
    return number


cdef inline int put_counted(Bytes out, uint8_t tag, Py_ssize_t count) except -1:
    out.put(tag)
    return out.put_varint(count)


cdef inline int put_string(Bytes out, uint8_t tag, Span text) except -1:
    put_counted(out, tag, text.size)
    return out.put_span(text)


cdef inline Span take_string(Reader* reader) except *:
    cdef uint64_t size = take_varint(reader)
    return Span(take(reader, size), size)


cdef Span take_items(Reader* reader, uint64_t count) except *:
    """The bytes of the next `count` values, which are not decoded."""
    cdef const uint8_t* start = reader.next
    cdef uint8_t tag
    while count:
        tag = take(reader, 1)[0]
        count -= tag != VALUE_PARTIAL
        if tag == VALUE_INT:
            take_varint(reader)
        elif tag == VALUE_FLOAT:
            take(reader, 8)
        elif VALUE_STR <= tag <= VALUE_PICKLE or tag >= VALUE_DATE:
            take_string(reader)
        elif tag >= VALUE_TUPLE and tag != VALUE_PARTIAL:
            count += take_varint(reader) << (tag == VALUE_DICT)
    return Span(start, reader.next - start)


cdef inline int put_moment(Bytes out, uint8_t tag, int64_t microseconds, bytes zone) except -1:
    put_counted(out, tag, 8 + len(zone))
    out.put_word(big_endian(microseconds - EARLIEST))
    return out.put_span(Span(zone, len(zone)))


cdef bint put_datetime(Bytes out, value) except -1:
    """False, with nothing written, if it needs pickle: for its zone, or for a repeated hour."""
    global last_zone
    zone, known = pydatetime.datetime_tzinfo(value), last_zone
    if zone is not known[0]:
        known = last_zone = zone, name_of_zone(zone)
    if known[1] is None or pydatetime.datetime_fold(value):
        return False
    put_moment(out, VALUE_DATETIME, micros_of(value), known[1])
    return True


cdef object take_moment(Reader* reader, uint8_t tag):
    cdef Reader payload = reader_of(take_string(reader))
    cdef uint64_t microseconds = big_endian(load_word(take(&payload, 8))) + <uint64_t>EARLIEST
    cdef Span name = Span(payload.next, payload.end - payload.next)
    zone = zone_named(bytes_of(name)) if name.size else None
    return moment_at(<int64_t>microseconds, tag == VALUE_DATE, zone)


cdef inline int put_value(Bytes out, value) except -1:
    if type(value) is Partial:
        out.put(VALUE_PARTIAL)
        value = (<Partial>value).state
    cdef Py_ssize_t start = out.size
    return 0 if put_item(out, value, USUAL_VALUE_DEPTH) else put_deep_value(out, value, start)


cdef int put_deep_value(Bytes out, value, Py_ssize_t start) except -1:
    """Drop what was written from `start` on, and store the whole value in another way.

    Pickle must get the whole value, or else it would copy the parts that lead back to the top.
    It gives up at a few hundred levels, so a value that is deeper still is tried with tags again.
    """
    out.size = start
    if not (put_pickled(out, value) or put_item(out, value, MAX_VALUE_DEPTH)):
        raise BadYield(
            f"a {type(value).__name__} is nested too deeply to be stored; flatten it, for "
            "instance by yielding IDs in place of links between objects"
        )
    return 0


cdef inline bint put_item(Bytes out, value, int levels) except -1:
    """False, with a part of the value written, if it has more than `levels` levels."""
    cdef int64_t integer
    if type(value) is int and int64_of(value, &integer):
        put_integer(out, integer)
        return True
    return put_other_item(out, value, levels)


cdef bint put_other_item(Bytes out, value, int levels) except -1:
    cdef Span text
    if type(value) is str and utf8_of(<str>value, &text):
        put_string(out, VALUE_STR, text)
    elif type(value) is float:
        put_double(out, value)
    elif value is None or type(value) is bool:
        out.put(VALUE_NONE if value is None else VALUE_TRUE if value else VALUE_FALSE)
    elif type(value) is bytes:
        put_string(out, VALUE_BYTES, Span(<bytes>value, len(<bytes>value)))
    elif levels == 0:
        return False
    elif type(value) is tuple:
        put_counted(out, VALUE_TUPLE, len(<tuple>value))
        for item in <tuple>value:
            if not put_item(out, item, levels - 1):
                return False
    elif type(value) is list or type(value) is Gathered:
        put_counted(out, VALUE_LIST if type(value) is list else VALUE_GATHERED, len(<list>value))
        for item in <list>value:
            if not put_item(out, item, levels - 1):
                return False
    elif type(value) is dict:
        put_counted(out, VALUE_DICT, len(<dict>value))
        for name, item in (<dict>value).items():
            if not (put_item(out, name, levels - 1) and put_item(out, item, levels - 1)):
                return False
    elif type(value) is set:
        put_counted(out, VALUE_SET, len(<set>value))
        for item in <set>value:
            if not put_item(out, item, levels - 1):
                return False
    elif pydatetime.PyDate_CheckExact(value):
        put_moment(out, VALUE_DATE, microseconds_of_date(value), b"")
    elif not (pydatetime.PyDateTime_CheckExact(value) and put_datetime(out, value)):
        return put_pickled(out, value)
    return True


cdef bint put_pickled(Bytes out, value) except -1:
    """False, with nothing written, if the value is too deep for pickle."""
    cdef bytes pickled
    try:
        pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except RecursionError:
        return False
    except StopIteration as error:
        raise stopped("storing a value") from error
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise BadYield(
            f"the value {excerpt(value)} cannot be stored: {error}; yield plain data, or objects "
            "of a class that is defined at the top level of the code"
        ) from None
    put_string(out, VALUE_PICKLE, Span(pickled, len(pickled)))
    return True


cdef object unpickled(Span span):
    try:
        return pickle.loads(bytes_of(span))
    except StopIteration as error:
        raise stopped("loading a value") from error


cdef inline object take_value(Reader* reader):
    cdef uint8_t tag = take(reader, 1)[0]
    if tag == VALUE_INT:
        return take_integer(reader)
    return take_other_value(reader, tag)


cdef inline object take_name(Reader* reader):
    """A dict's key. Rows repeat theirs, and a string that is used again needs no new hash."""
    cdef uint8_t tag = take(reader, 1)[0]
    if tag != VALUE_STR:
        reader.next -= 1
        return take_value(reader)
    cdef Span text = take_string(reader)
    cdef uint64_t slot = (load_start(text) + text.size) * 0x9E3779B97F4A7C15ULL
    slot >>= 64 - NAME_SLOT_BITS
    name = recent_names[slot]
    if PyUnicode_GET_LENGTH(name) != text.size or memcmp(
        PyUnicode_DATA(name), text.data, text.size
    ):
        name = PyUnicode_DecodeUTF8(<char*>text.data, text.size, NULL)
        if text.size <= LONGEST_KEPT_NAME and PyUnicode_IS_COMPACT_ASCII(name):
            recent_names[slot] = name
    return name


cdef inline int take_fields(Reader* reader, uint64_t count, dict fields) except -1:
    cdef uint64_t _
    for _ in range(count):
        name = take_name(reader)
        fields[name] = take_value(reader)
    return 0


@cython.final
@cython.internal
cdef class Layout:
    """The names of a row. A copy of `template` has them already, and so never has to grow."""

    cdef dict template
    cdef list names
    cdef Column encoded

    def __cinit__(self, dict row):
        self.template, self.names, self.encoded = dict.fromkeys(row), list(row), encode_values(row)

    cdef inline bint takes_name(self, Reader* reader, Py_ssize_t at) noexcept:
        cdef Span name = self.encoded.at(at)
        if name.size > reader.end - reader.next or not equal(name, Span(reader.next, name.size)):
            return False
        reader.next += name.size
        return True


cdef dict take_dict(Reader* reader, Py_ssize_t count):
    global layout_misses
    cdef Layout layout = layouts[count] if count <= WIDEST_LAYOUT else None
    cdef Py_ssize_t at = 0
    cdef dict fields
    if layout is not None and layout.takes_name(reader, 0):
        fields = layout.template.copy()
        while at == 0 or layout.takes_name(reader, at):
            fields[layout.names[at]] = take_value(reader)
            at += 1
            if at == count:
                return fields
        fields = {name: fields[name] for name in layout.names[:at]}
    else:
        fields = {}
    take_fields(reader, count - at, fields)
    layout_misses += 1
    if layout_misses % MISSES_PER_LAYOUT == 0 and 0 < count <= WIDEST_LAYOUT:
        for name in fields:
            if type(name) is not str or len(name) > LONGEST_KEPT_NAME:
                return fields
        if len(fields) == count:
            layouts[count] = Layout(fields)
    return fields


cdef object take_other_value(Reader* reader, uint8_t tag):
    cdef Span text
    if tag == VALUE_FLOAT:
        return take_double(reader)
    if tag <= VALUE_TRUE:
        return None if tag == VALUE_NONE else tag == VALUE_TRUE
    if tag <= VALUE_PICKLE:
        text = take_string(reader)
        if tag == VALUE_STR:
            return PyUnicode_DecodeUTF8(<char*>text.data, text.size, NULL)
        return bytes_of(text) if tag == VALUE_BYTES else unpickled(text)
    if tag == VALUE_PARTIAL:
        return Partial.__new__(Partial, take_value(reader))
    if tag >= VALUE_DATE:
        return take_moment(reader, tag)
    cdef uint64_t at, count = take_varint(reader)
    if count > <uint64_t>(reader.end - reader.next):
        raise cut_short()
    if tag == VALUE_DICT:
        return take_dict(reader, count)
    if tag == VALUE_TUPLE:
        parts = PyTuple_New(count)
        for at in range(count):
            put_in_new_tuple(parts, at, take_value(reader))
        return parts
    if tag == VALUE_SET:
        return {take_value(reader) for at in range(count)}
    items = [take_value(reader) for at in range(count)]
    return items if tag == VALUE_LIST else Gathered(items)


cdef inline object value_of(Span span):
    cdef Reader reader = reader_of(span)
    return take_value(&reader)


def encode_values(values):
    cdef Column column = Column()
    for value in values:
        put_value(column.data, value)
        column.end_row()
    return column


def decode_values(Column column not None):
    return [value_of(column.at(row)) for row in range(column.rows)]
