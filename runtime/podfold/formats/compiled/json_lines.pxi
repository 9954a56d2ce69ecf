# Blocks of JSON Lines, in valid UTF-8 and with a line feed after each line.
#
# Uses builder.pxi: BOOLEAN, ColumnBuilder, DICT, Field, INTEGER, LIST, NOTHING, OBJECTS, REAL,
#     TEXT, str_of
# Uses json_tokens.pxi: Token, decline, expect, goes_on, next_byte, take_exactly, take_if,
#     take_string, take_value

cdef object decode_value = msgspec.json.Decoder().decode


cdef Reader reader_of_lines(bytes block) except *:
    if not block.endswith(b"\n"):
        raise ValueError("a block of lines must end in a line feed")
    cdef const uint8_t* start = block
    return Reader(start, start + len(block))


def json_columns(bytes block not None, names, dict decoders not None):
    """The lines as a column of dicts, with only the named fields unless `names` is None.

    The other fields are checked all the same.
    For some fields, `decoders` has what decodes an array, an object or a long number.
    Raises `ValueError` for a block that is bad, and for some that are merely unusual.
    """
    cdef Reader reader = reader_of_lines(block)
    cdef ColumnBuilder table = ColumnBuilder()
    table.become(DICT)
    for name in names or ():
        if table.field_after(table.fields[0], name, True) is None:
            decline()
    while reader.next < reader.end:
        expect(&reader, c"{")
        read_fields(&reader, table, names is None, decoders)
        expect(&reader, c"\n")
    return table


cdef int read_fields(Reader* reader, ColumnBuilder column, bint wants_all, dict decoders) except -1:
    """After the opening brace."""
    cdef Token token
    cdef Py_ssize_t start = column.layout_numbers.count()
    cdef Field field = column.fields[0]
    cdef bint more = not take_if(reader, c"}")
    while more:
        field = read_name(reader, column, field, wants_all, decoders)
        expect(reader, c":")
        if field.column is None:
            take_value(reader, &token, column.level + 1)
        elif column.enter(field):
            read_value(reader, field.column, field.decode)
        else:
            decline()
        more = goes_on(reader, c"}")
    column.end_fields(start)
    return 0


cdef inline Field read_name(
    Reader* reader, ColumnBuilder column, Field previous, bint wants_all, dict decoders
):
    """It is usually the one that followed `previous` last time, and then need not be decoded."""
    cdef Field field = <Field>column.fields[previous.follower]
    cdef Token token
    next_byte(reader)
    if field.spelling is not None and take_exactly(reader, field.spelling, len(field.spelling)):
        return field
    cdef const uint8_t* start = reader.next
    expect(reader, c'"')
    take_string(reader, &token)
    name = object_of(&token, start, reader.next, decode_value)
    field = column.field_after(previous, name, wants_all)
    if field is None:
        decline()
    field.spelling = bytes_of(Span(start, reader.next - start))
    field.decode = decoders.get(name) if decoders else None
    return field


cdef int read_value(Reader* reader, ColumnBuilder column, decode) except -1:
    cdef Token token
    cdef uint8_t first = next_byte(reader)
    cdef const uint8_t* start = reader.next
    cdef bint more
    if first == c"{" and decode is None and column.takes(DICT):
        reader.next += 1
        return read_fields(reader, column, True, None)
    if first == c"[" and decode is None and column.takes(LIST):
        reader.next += 1
        more = not take_if(reader, c"]")
        while more:
            read_value(reader, column.items, None)
            more = goes_on(reader, c"]")
        return column.end_offset(column.items.rows)
    take_value(reader, &token, column.level)
    if add_token(column, &token):
        return 0
    value = object_of(&token, start, reader.next, decode or decode_value)
    if column.held == OBJECTS or not column.add_usual(value):
        column.add_object(value)
    return 0


cdef inline bint add_token(ColumnBuilder column, Token* token) except -1:
    if token.kind == TEXT:
        return column.add_span(TEXT, token.text)
    if token.kind == INTEGER:
        return column.add_slot(INTEGER, &token.integer, 8)
    if token.kind == REAL:
        return column.add_slot(REAL, &token.real, 8)
    if token.kind == BOOLEAN:
        return column.add_slot(BOOLEAN, &token.integer, 1)
    return token.kind == NOTHING and column.add_null()


cdef inline object object_of(Token* token, const uint8_t* start, const uint8_t* end, decode):
    if token.kind == TEXT:
        return str_of(token.text)
    if token.kind == INTEGER:
        return token.integer
    if token.kind == REAL:
        return token.real
    if token.kind == BOOLEAN:
        return <bint>token.integer
    return decode(bytes_of(Span(start, end - start)))
