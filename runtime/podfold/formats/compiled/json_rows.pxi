# JSON Lines as dicts, each of which is made only when it is asked for.
#
# A block is checked at once, so that a bad line is found before a mapper has seen any row. That
# pass notes each wanted value in a cell, and making a row from its cells cannot fail. The row is
# then used and freed while it is in the processor's cache, and the next one reuses its memory.
#
# Uses builder.pxi: BOOLEAN, ColumnBuilder, DICT, INTEGER, Kind, MOST_LEVELS, NOTHING, OBJECTS,
#     REAL, TEXT, str_of
# Uses json_tokens.pxi: Token, decline, expect, goes_on, next_byte, take_exactly, take_if,
#     take_nested, take_string, take_value
# Uses json_lines.pxi: decode_value, object_of, read_value, reader_of_lines

cdef extern from "Python.h":
    str PyUnicode_New(Py_ssize_t, Py_UCS4)

cdef enum:
    MOST_MEMBERS = 512  # in one block. With more, the names are probably data, and seldom repeat.
    HINT_BITS = 10


cdef union Payload:
    const uint8_t* text
    int64_t integer
    double real
    PyObject* template  # of a dict, or NULL


cdef struct Cell:
    PyObject* member  # NULL for a row
    Kind kind  # OBJECTS for JSON that is left to msgspec
    uint32_t size  # the bytes of the text, or the members of a dict, whose cells follow
    Payload payload


@cython.final
@cython.internal
cdef class Member:
    cdef str name
    cdef bytes spelling  # the name in JSON, from its first quote to the colon
    cdef Py_ssize_t number
    cdef Py_ssize_t follower  # the number of the member that came next last time
    cdef bint is_wanted
    cdef Shape inner
    cdef ColumnBuilder column  # that takes its values, if it is typed
    cdef object decode


@cython.final
@cython.internal
cdef class Shape:
    """What the objects at one place in the rows have had. It owns what their cells point to."""

    cdef list members  # Member 0 has no name, and stands before the first of each object.
    cdef dict by_name
    cdef dict template  # the usual names. Copying it saves a dict from growing.
    cdef bint is_named  # Then each dict has just the template's names.
    cdef bint is_searched  # for certain names, so that every name must be looked at
    cdef Py_ssize_t first_width

    def __cinit__(self):
        self.members, self.by_name = [Member()], {}

    cdef PyObject* template_for(self, Py_ssize_t width) except? NULL:
        """For an object that had the first `width` members, in their order.

        Names are interned, as those in a mapper's code are, so that it finds them by address.
        """
        cdef Member member
        if not self.first_width:
            self.first_width = width
            return NULL
        if width != self.first_width:
            return NULL
        if self.template is None:
            self.template = {}
            for member in self.members[1 : width + 1]:
                member.name = intern(member.name)
                self.template[member.name] = None
        return <PyObject*>self.template


@cython.final
cdef class JsonRows:
    """A block's lines as a sequence of dicts, which have just the `names` unless that is None.

    The fields in `decoders` go to the columns in `typed`, as in `json_columns`, and then need a
    `set_column`. Raises `ValueError` for a block that is bad, and for some that are unusual.
    """

    cdef bytes block
    cdef bint is_ascii
    cdef Shape shape
    cdef Bytes cells
    cdef Indexes starts  # each row's first cell
    cdef Py_ssize_t members  # of all shapes
    cdef dict columns  # values by name, in place of the lines' own
    cdef dict defaults
    cdef dict decoders
    cdef readonly dict typed
    cdef uint32_t[1 << HINT_BITS] hints  # by a name's hash, the number of its member last time

    def __cinit__(self, bytes block not None, names, dict decoders not None):
        cdef ColumnBuilder column
        cdef Reader reader = reader_of_lines(block)
        self.block, self.is_ascii = block, block.isascii()
        self.shape, self.cells, self.starts = Shape(), Bytes(), Indexes()
        self.columns, self.defaults = {}, {}
        self.decoders, self.typed = decoders, {name: ColumnBuilder() for name in decoders}
        self.shape.is_searched = names is not None or bool(decoders)
        if names is not None:
            self.shape.is_named, self.shape.template = True, dict.fromkeys(map(intern, names))
        while reader.next < reader.end:
            if next_byte(&reader) != c"{":
                decline()
            self.starts.append(self.cells.size // sizeof(Cell))
            self.note_object(&reader, self.shape, NULL, 0)
            expect(&reader, c"\n")
            for column in self.typed.values():
                if column.rows < self.starts.count():
                    column.add_null()

    def __len__(self):
        return self.starts.count()

    def __iter__(self):
        return UnreadRows(self)

    def __getitem__(self, index):
        chosen = range(len(self))[index]
        return [self.row(at) for at in chosen] if type(chosen) is range else self.row(chosen)

    def has_field(self, str name):
        """Whether any line has this field. It is known only with `names` or `decoders`."""
        return name in self.shape.by_name

    def set_column(self, str name not None, list values not None):
        """Give each row its value of a field, whether or not the line has one."""
        if len(values) != len(self):
            raise ValueError("a column needs a value for each row")
        self.columns[intern(name)] = values

    def set_default(self, str name not None, value):
        """Give this value to each row in which the field is missing or None."""
        self.defaults[intern(name)] = value

    def set_order(self, names):
        """For rows with `names`: all of those and any more, in a new order."""
        self.shape.template.clear()  # The cells point to this very dict.
        self.shape.template.update(dict.fromkeys(map(intern, names)))

    # --- Checking the lines

    cdef inline bint is_crowded(self, Shape shape) noexcept:
        return self.members > MOST_MEMBERS and not shape.is_searched

    cdef int note_object(self, Reader* reader, Shape shape, PyObject* owner, int level) except -1:
        """At the opening brace."""
        cdef const uint8_t* start = reader.next
        cdef Py_ssize_t first = self.cells.size, count = 0, unusual = 0
        cdef Member member = <Member>shape.members[0]
        cdef Token token
        cdef Cell* cell
        cdef bint in_order = True
        if level >= MOST_LEVELS:
            decline()
        self.cells.grow(sizeof(Cell))
        reader.next += 1
        cdef bint more = not take_if(reader, c"}")
        while more and not self.is_crowded(shape):
            member = self.take_name(reader, shape, member)
            if member.is_wanted:
                count += 1
                in_order &= member.number == count
                unusual += self.note_value(reader, member, level + 1)
            else:
                take_value(reader, &token, level + 1)
            more = goes_on(reader, c"}")
        if more:
            reader.next = start
            take_nested(reader, level)
        cell = <Cell*>(self.cells.data + first)
        cell.member, cell.kind, cell.size = owner, DICT, count
        if shape.is_named:
            cell.payload.template = <PyObject*>shape.template
        elif more or unusual > 1 + count // 4:  # One call of msgspec is quicker than many.
            cell.kind, cell.size, cell.payload.text = OBJECTS, reader.next - start, start
            self.cells.size = first + sizeof(Cell)
        else:
            cell.payload.template = shape.template_for(count) if in_order else NULL
        return 0

    @cython.boundscheck(False)
    @cython.wraparound(False)
    cdef inline Member take_name(self, Reader* reader, Shape shape, Member previous):
        """It is usually the one that followed `previous` last time, and need not be decoded."""
        cdef Member member = <Member>shape.members[previous.follower]
        next_byte(reader)
        if not take_spelling(reader, member):
            member = self.take_other_name(reader, shape)
            previous.follower = member.number
        return member

    cdef Member take_other_name(self, Reader* reader, Shape shape):
        cdef const uint8_t* start = reader.next
        cdef Token token
        expect(reader, c'"')
        take_string(reader, &token)
        cdef uint32_t* hint = self.hints + hint_of(token.text)
        cdef Reader again = Reader(start, reader.end)
        if hint[0] < len(shape.members) and take_spelling(&again, <Member>shape.members[hint[0]]):
            reader.next = again.next
            return <Member>shape.members[hint[0]]
        name = object_of(&token, start, reader.next, decode_value)
        expect(reader, c":")
        cdef Member member = shape.by_name.get(name) or self.new_member(shape, name)
        member.spelling, hint[0] = bytes_of(Span(start, reader.next - start)), member.number
        return member

    cdef Member new_member(self, Shape shape, str name):
        cdef Member member = Member()
        member.is_wanted = not shape.is_named or name in shape.template
        member.name = intern(name) if shape.is_named and member.is_wanted else name
        member.number = len(shape.members)
        if shape is self.shape:
            member.column, member.decode = self.typed.get(name), self.decoders.get(name)
        shape.members.append(member)
        shape.by_name[name] = member
        self.members += 1
        return member

    cdef inline bint note_value(self, Reader* reader, Member member, int level) except -1:
        """Returns whether it is an array, a string with escapes or a long number."""
        if next_byte(reader) == c"{" and member.column is None:
            if member.inner is None:
                member.inner = Shape()
            return self.note_object(reader, member.inner, <PyObject*>member, level)
        cdef const uint8_t* start = reader.next
        cdef Token token
        if member.column is None:
            take_value(reader, &token, level)
        elif member.column.rows < self.starts.count():
            read_value(reader, member.column, member.decode)
            token.kind = NOTHING
        else:
            decline()  # The line has it twice.
        cdef Cell* cell = <Cell*>self.cells.grow(sizeof(Cell))
        cell.member, cell.kind = <PyObject*>member, token.kind
        if token.kind == TEXT:
            cell.payload.text, cell.size = token.text.data, token.text.size
        elif token.kind == INTEGER or token.kind == BOOLEAN:
            cell.payload.integer = token.integer
        elif token.kind == REAL:
            cell.payload.real = token.real
        else:
            cell.payload.text, cell.size = start, reader.next - start
        return token.kind == OBJECTS

    # --- Making rows

    cdef inline object row(self, Py_ssize_t at):
        cdef Cell* cell = <Cell*>self.cells.data + self.starts.items()[at]
        row = self.take(&cell)
        for name, values in self.columns.items():
            PyDict_SetItem(row, name, (<list>values)[at])
        for name, value in self.defaults.items():
            if (<dict>row).get(name) is None:
                PyDict_SetItem(row, name, value)
        return row

    cdef inline object take(self, Cell** unread):
        cdef Cell* cell = unread[0]
        unread[0] += 1
        if cell.kind == TEXT:
            if not self.is_ascii:
                return str_of(Span(cell.payload.text, cell.size))
            text = PyUnicode_New(cell.size, 127)
            memcpy(PyUnicode_DATA(text), cell.payload.text, cell.size)
            return text
        if cell.kind == INTEGER:
            return cell.payload.integer
        if cell.kind == REAL:
            return cell.payload.real
        if cell.kind == DICT:
            return self.take_dict(cell, unread)
        if cell.kind == BOOLEAN:
            return <bint>cell.payload.integer
        return decoded(Span(cell.payload.text, cell.size)) if cell.kind == OBJECTS else None

    cdef object take_dict(self, Cell* cell, Cell** unread):
        fields = PyDict_Copy(<object>cell.payload.template) if cell.payload.template else {}
        cdef PyObject* member
        cdef uint32_t _
        for _ in range(cell.size):
            member = unread[0].member
            PyDict_SetItem(fields, (<Member>member).name, self.take(unread))
        return fields


@cython.final
@cython.internal
cdef class UnreadRows:
    cdef JsonRows rows
    cdef Py_ssize_t taken

    def __cinit__(self, JsonRows rows not None):
        self.rows = rows

    def __iter__(self):
        return self

    def __next__(self):
        if self.taken == self.rows.starts.count():
            raise StopIteration
        self.taken += 1
        return self.rows.row(self.taken - 1)

    def __length_hint__(self):
        return self.rows.starts.count() - self.taken


cdef inline bint take_spelling(Reader* reader, Member member) noexcept:
    return member.number and take_exactly(
        reader, PyBytes_AS_STRING(member.spelling), PyBytes_GET_SIZE(member.spelling)
    )


cdef inline uint32_t hint_of(Span name) noexcept:
    cdef uint32_t hashed = 0
    cdef Py_ssize_t at
    for at in range(name.size):
        hashed = hashed * 33 + name.data[at]
    return hashed & ((1 << HINT_BITS) - 1)


cdef object decoded(Span span):
    """Valid JSON. msgspec refuses a lone surrogate and a number beyond a float's range."""
    try:
        return decode_value(bytes_of(span))
    except ValueError:
        return json.loads(str_of(span))
