# Python values, copied as they come into buffers that Arrow can use as they are.
#
# A column takes the kind of its first value, and a nested one has columns of its own. When a value
# of another kind comes, or one that no kind holds, the column becomes a list of objects. Nothing is
# lost either way: `values` gives back what was added. So the builder refuses no value, and what a
# column may hold is decided in one place, `arrow/from_python.py`.
#
# A row gets a null for each field that only other rows have. With sparse keys, that padding can be
# thousands of times as large as the values, so it has a limit of its own.
#
# Uses calendar.pxi: date_of, datetime_of, is_utc

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object)
    void* PyUnicode_DATA(object)
    Py_ssize_t PyUnicode_GET_LENGTH(object)

cdef enum Kind:
    NOTHING, BOOLEAN, INTEGER, REAL, TEXT, BINARY, DAY, MOMENT, LIST, DICT, TUPLE, OBJECTS

cdef enum:
    MOST_LEVELS = 32
    MOST_FIELDS = 2000
    LEAST_ROW_BYTES = 256  # So a batch has few rows to pad, should its last bring many fields.
    MOST_PADDING = 1 << 24
    MOST_CONTENT_BYTES = 1 << 30  # Arrow's offsets have 32 bits.
    ROW_BYTES = 9  # at most, in one column, apart from text
    OBJECT_BYTES = 64  # about, apart from text

cdef list KIND_NAMES = "null bool int float str bytes date datetime list dict tuple object".split()


@cython.final
@cython.internal
cdef class Tally:
    """What all the columns of one table hold."""

    cdef Py_ssize_t size  # in bytes, except that a null of padding counts as one
    cdef Py_ssize_t padding
    cdef bint has_objects
    cdef bint in_float32  # The value that is being added came from numpy's float32.


@cython.final
@cython.internal
cdef class Field:
    cdef str name
    cdef ColumnBuilder column  # None for a field of JSON that is passed over
    cdef Py_ssize_t number
    cdef Py_ssize_t follower  # the number of the field that came next last time
    cdef bytes spelling  # the name in JSON, with its quotes
    cdef object decode  # for its values in JSON, if it has a decoder of its own


@cython.final
cdef class ColumnBuilder:
    cdef Kind held
    cdef Tally tally
    cdef int level
    cdef Py_ssize_t rows
    cdef Bytes present  # a byte for each row
    # For each row, the value itself; for a string or a list, where it ends in `content` or `items`;
    # for a dict or a tuple, where the numbers of its fields start in `layout_numbers`.
    cdef Bytes slots
    cdef Bytes content
    cdef readonly object zone  # of all the datetimes: None, or UTC
    cdef bint has_float64
    cdef readonly ColumnBuilder items
    cdef list objects
    # Field 0 has no name. It stands before the first field of each row, and ends each layout.
    cdef list fields
    cdef dict by_name
    cdef readonly dict columns
    cdef Indexes layout_numbers
    cdef Py_ssize_t last_layout

    def __cinit__(self, ColumnBuilder parent=None):
        self.tally = Tally() if parent is None else parent.tally
        self.level = 0 if parent is None else parent.level + 1
        self.present, self.slots = Bytes(), Bytes()

    def __len__(self):
        return self.rows

    @property
    def kind(self):
        if self.held == REAL and not self.has_float64:
            return "float32"
        return KIND_NAMES[<int>self.held]

    # --- Adding values

    def add_records(self, records, Py_ssize_t most_bytes, note, bint note_all):
        """Add an iterator's records as rows. Returns true if it stopped at a batch's size.

        Unless `note` is None, it is called with the number of each row from the first that has an
        object in any column. With `note_all`, it is called for the rows before that too.
        """
        for record in records:
            row = record if type(record) is dict else row_of(record)
            try:
                self.add(row)
            except BaseException as error:
                self.become_objects()  # This drops the fields of the row that was not finished.
                if isinstance(error, RecursionError):
                    raise NestedTooDeeply(list(row)) from None
                raise
            if note is not None and (note_all or self.tally.has_objects):
                note(self.rows - 1)
            if max(self.tally.size, self.rows * LEAST_ROW_BYTES) >= most_bytes:
                return True
        return False

    cdef int add(self, value) except -1:
        if self.add_usual(value):
            return 0
        copy = captured(value)
        if type(copy) is not type(value):  # such as an enum's value
            self.tally.in_float32 = is_float32(value)
            try:
                if self.add_usual(copy):
                    return 0
            finally:
                self.tally.in_float32 = False
        self.tally.size += weight(copy)
        return self.add_object(copy)

    cdef bint add_usual(self, value) except -1:
        """False if the column must be of objects to hold the value."""
        cdef Span span
        cdef int overflow
        cdef int64_t number
        cdef int32_t days
        cdef double real
        kind = type(value)
        if kind is str:
            if PyUnicode_IS_COMPACT_ASCII(value):
                span = Span(<const uint8_t*>PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value))
                return self.add_span(TEXT, span)
            try:
                span.data = <const uint8_t*>PyUnicode_AsUTF8AndSize(value, &span.size)
            except UnicodeEncodeError:
                return False
            return self.add_span(TEXT, span)
        if kind is int:
            number = PyLong_AsLongLongAndOverflow(value, &overflow)
            return not overflow and self.add_slot(INTEGER, &number, 8)
        if kind is float:
            real = PyFloat_AS_DOUBLE(value)
            return self.add_slot(REAL, &real, 8)
        if value is None:
            return self.add_null()
        if kind is bool:
            number = value is True
            return self.add_slot(BOOLEAN, &number, 1)
        if kind is dict:
            return self.takes(DICT) and self.add_dict(value)
        if kind is list:
            if not self.takes(LIST):
                return False
            for item in <list>value:
                self.items.add(item)
            return self.end_offset(self.items.rows)
        if kind is tuple:
            return self.takes(TUPLE) and self.add_dict(numbered(value))
        if kind is date:
            days = days_of(value)
            return self.add_slot(DAY, &days, 4)
        if kind is datetime:
            zone = datetime_tzinfo(value)
            if self.held == NOTHING and is_utc(zone):
                self.zone = zone
            number = micros_of(value)
            return zone is self.zone and self.add_slot(MOMENT, &number, 8)
        if kind is bytes:
            span = Span(<const uint8_t*>PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value))
            return self.add_span(BINARY, span)
        return False

    cdef inline bint add_slot(self, Kind kind, void* value, Py_ssize_t width) except -1:
        if not self.takes(kind):
            return False
        if kind == REAL and not self.tally.in_float32:
            self.has_float64 = True
        memcpy(self.slots.grow(width), value, width)
        return self.end_row(True)

    cdef inline bint add_span(self, Kind kind, Span span) except -1:
        if not self.takes(kind) or self.content.size + span.size > MOST_CONTENT_BYTES:
            return False
        self.content.put_span(span)
        self.tally.size += span.size
        return self.end_offset(self.content.size)

    cdef bint add_null(self) except -1:
        cdef Py_ssize_t width = slot_bytes(self.held)
        if self.held == OBJECTS:
            self.objects.append(None)
        elif has_offsets(self.held):
            self.slots.grow(4)
            self.numbers()[self.rows + 1] = self.numbers()[self.rows]
        else:
            self.slots.grow_zeros(width)
        self.end_row(False)
        if self.columns is not None:
            self.fill_missing()
        return True

    cdef int add_object(self, value) except -1:
        if self.held != OBJECTS:
            self.become_objects()
        self.objects.append(value)
        self.end_row(True)
        return 0

    cdef bint add_dict(self, dict value) except -1:
        cdef Py_ssize_t position = 0, start = self.layout_numbers.count()
        cdef PyObject* key
        cdef PyObject* item
        cdef Field field = self.fields[0], expected
        while PyDict_Next(value, &position, &key, &item):
            # These hold the two, since copying an object may run code that changes the dict.
            name, member = <object>key, <object>item
            expected = <Field>self.fields[field.follower]
            if type(name) is not str:
                return False
            if name is not expected.name and <str>name != expected.name:
                expected = self.field_after(field, name, True)
            field = expected
            if field is None or not self.enter(field):
                return False
            field.column.add(member)
        return self.end_fields(start)

    cdef Field field_after(self, Field previous, str name, bint wanted):
        """None if the name is new, and the column cannot have such a field."""
        cdef Field field = self.by_name.get(name)
        if field is None:
            if wanted and (len(self.columns) == MOST_FIELDS or not is_encodable(name)):
                return None
            field = Field()
            field.name, field.number = name, len(self.fields)
            self.fields.append(field)
            self.by_name[name] = field
            if wanted:
                self.columns[name] = field.column = ColumnBuilder(self)
                self.tally.size += len(name) + 8 * OBJECT_BYTES
                while field.column.rows < self.rows:
                    field.column.pad()
        previous.follower = field.number
        return field

    cdef inline bint enter(self, Field field) except -1:
        """Note that the row has this field next. False if it has had it already."""
        self.layout_numbers.append(field.number)
        return field.column.rows == self.rows

    cdef bint end_fields(self, Py_ssize_t start) except -1:
        """End a row whose layout begins at `start`. It shares an equal one with the row before."""
        self.layout_numbers.append(0)
        cdef uint32_t* numbers = self.layout_numbers.items()
        cdef Py_ssize_t count = self.layout_numbers.count() - start, last = self.last_layout
        if start - last == count and memcmp(numbers + last, numbers + start, 4 * count) == 0:
            self.layout_numbers.memory.size = 4 * start
        else:
            self.last_layout = start
            self.tally.size += 4 * count
        self.end_offset(self.last_layout)
        if count <= len(self.columns):
            self.fill_missing()
        return True

    cdef int fill_missing(self) except -1:
        cdef ColumnBuilder column
        for column in self.columns.values():
            if column.rows < self.rows:
                column.pad()
        return 0

    cdef inline bint pad(self) except -1:
        self.tally.padding += 1
        self.tally.size -= ROW_BYTES - 1
        if self.tally.padding > MOST_PADDING:
            raise TooSparse
        return self.add_null()

    cdef inline bint end_offset(self, Py_ssize_t offset) except -1:
        if offset > INT32_MAX:
            raise OverflowError("a column has too many items")
        (<int32_t*>self.slots.grow(4))[0] = offset
        return self.end_row(True)

    cdef inline bint end_row(self, bint present) except -1:
        self.present.put(present)
        self.rows += 1
        self.tally.size += ROW_BYTES
        return True

    # --- Changing kind

    cdef inline bint takes(self, Kind kind) except -1:
        return self.held == kind or (self.held == NOTHING and self.become(kind))

    cdef bint become(self, Kind kind) except -1:
        if kind >= LIST and self.level == MOST_LEVELS:
            return False
        self.held = kind
        self.slots.grow_zeros((self.rows + has_offsets(kind)) * slot_bytes(kind))
        if kind == TEXT or kind == BINARY:
            self.content = Bytes()
        elif kind == LIST:
            self.items = ColumnBuilder(self)
        elif kind == DICT or kind == TUPLE:
            self.fields, self.by_name, self.columns = [Field()], {}, {}
            self.layout_numbers = Indexes()
        return True

    cdef int become_objects(self) except -1:
        self.objects = self.values()
        self.held = OBJECTS
        self.content = self.items = self.columns = self.fields = self.by_name = None
        self.tally.size += self.rows * OBJECT_BYTES
        self.tally.has_objects = True
        return 0

    # --- Giving values back

    cpdef list values(self):
        if self.held == OBJECTS:
            return self.objects[:]
        return [self.value_at(row) for row in range(self.rows)]

    def layouts(self):
        """Each order of names that the dicts or tuples have."""
        if self.held == OBJECTS:
            return {tuple(row) for row in self.objects}
        cdef Py_ssize_t start = 0
        found = set()
        while self.columns is not None and start < self.layout_numbers.count():
            layout = self.layout_at(start)
            found.add(tuple([(<Field>field).name for field in layout]))
            start += len(layout) + 1
        return found

    def buffers(self):
        """The column's own buffers in Arrow's layout. No row can be added while they are in use."""
        validity = bits_of(self.present) if memchr(self.present.data, 0, self.rows) else None
        if self.held == DICT or self.held == TUPLE:
            return [validity]
        slots = bits_of(self.slots) if self.held == BOOLEAN else self.slots
        return [validity, slots] if self.content is None else [validity, slots, self.content]

    cdef inline int32_t* numbers(self) noexcept:
        return <int32_t*>self.slots.data

    cdef list layout_at(self, Py_ssize_t start):
        cdef uint32_t* number = self.layout_numbers.items() + start
        cdef list layout = []
        while number[0]:
            layout.append(self.fields[number[0]])
            number += 1
        return layout

    cdef object value_at(self, Py_ssize_t row):
        cdef int32_t* slot = self.numbers()
        cdef Field field
        cdef Span span
        if not 0 <= row < self.rows:
            raise IndexError(row)
        if not self.present.data[row]:
            return None
        if self.held == OBJECTS:
            return self.objects[row]
        if self.held == BOOLEAN:
            return <bint>self.slots.data[row]
        if self.held == INTEGER:
            return (<int64_t*>slot)[row]
        if self.held == REAL:
            return (<double*>slot)[row]
        if self.held == DAY:
            return date_of(slot[row])
        if self.held == MOMENT:
            return datetime_of((<int64_t*>slot)[row], 1, self.zone)
        if self.held == LIST:
            return [self.items.value_at(item) for item in range(slot[row], slot[row + 1])]
        if self.held == DICT:
            return {field.name: field.column.value_at(row) for field in self.layout_at(slot[row])}
        if self.held == TUPLE:
            return tuple([field.column.value_at(row) for field in self.layout_at(slot[row])])
        span = Span(self.content.data + slot[row], slot[row + 1] - slot[row])
        return str_of(span) if self.held == TEXT else bytes_of(span)


class NestedTooDeeply(Exception):
    """Its argument is the names of the row's fields."""


class TooSparse(ValueError):
    """The rows have so many different fields that their nulls would fill the memory."""


cdef bint is_float32(value) except -1:
    return type(value).__module__ == "numpy" and value.dtype.char in "fe"


cdef inline bint has_offsets(Kind kind) noexcept:
    return kind == TEXT or kind == BINARY or kind == LIST


cdef inline Py_ssize_t slot_bytes(Kind kind) noexcept:
    if kind == INTEGER or kind == REAL or kind == MOMENT:
        return 8
    return 0 if kind == NOTHING else 1 if kind == BOOLEAN else 4


cdef inline str str_of(Span span):
    return PyUnicode_DecodeUTF8(<const char*>span.data, span.size, NULL)


cdef Bytes bits_of(Bytes flags):
    cdef Bytes bits = Bytes()
    cdef uint8_t* data = bits.grow_zeros((flags.size + 7) // 8)
    cdef Py_ssize_t row
    for row in range(flags.size):
        data[row >> 3] |= flags.data[row] << (row & 7)
    return bits


cdef dict numbered(tuple items):
    return {f"_{number}": item for number, item in enumerate(items, 1)}


cdef bint is_encodable(str name) except -1:
    try:
        name.encode()
    except UnicodeEncodeError:
        return False
    return True


cdef Py_ssize_t weight(value) except -1:
    """About how much memory a captured value takes."""
    cdef Py_ssize_t size = OBJECT_BYTES
    kind = type(value)
    if kind is str or kind is bytes:
        size += len(value)
    elif kind is dict:
        for key, item in (<dict>value).items():
            size += weight(key) + weight(item)
    elif kind is list or kind is tuple:
        for item in value:
            size += weight(item)
    return size
