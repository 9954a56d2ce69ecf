# The syntax of JSON, within one line. Whatever is doubtful raises `ValueError`, and the caller then
# leaves the whole block to the JSON libraries, which accept more and say what is wrong.
#
# The block ends in a line feed. No token or space may hold one, so each loop stops there at the
# latest, and only a read of several bytes at once has to check for the block's end.
#
# Uses builder.pxi: BOOLEAN, INTEGER, Kind, MOST_LEVELS, NOTHING, OBJECTS, REAL, TEXT

cdef extern from *:
    """
    // GCC and Clang make this a few vector instructions on any processor that has them.
    static CYTHON_INLINE int plain_bytes_of_16(const uint8_t *text) {
        uint8_t bytes __attribute__((vector_size(16)));
        uint64_t found[2];
        memcpy(&bytes, text, 16);
        __typeof__(bytes < 0x20) special = (bytes < 0x20) | (bytes == 0x22) | (bytes == 0x5C);
        memcpy(found, &special, 16);
        if (found[0]) return __builtin_ctzll(found[0]) >> 3;
        return found[1] ? 8 + (__builtin_ctzll(found[1]) >> 3) : 16;
    }
    """
    int plain_bytes_of_16(const uint8_t*)

cdef enum:
    MOST_NUMBER_BYTES = 100
    MOST_INTEGER_DIGITS = 18  # These always fit in 63 bits,
    MOST_REAL_DIGITS = 15  # and these in a double, so that dividing it by ten's power rounds once.

cdef double[16] POWERS_OF_TEN = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15
]


cdef struct Token:
    Kind kind  # OBJECTS for a valid value that is left to msgspec
    Span text  # of a string, without its quotes
    int64_t integer
    double real


cdef int decline() except -1:
    raise ValueError("this is not plain JSON")


cdef inline uint8_t next_byte(Reader* reader) noexcept:
    """Move past spaces."""
    while reader.next[0] == c" " or reader.next[0] == c"\t":
        reader.next += 1
    return reader.next[0]


cdef inline bint take_if(Reader* reader, uint8_t byte) noexcept:
    if reader.next[0] != byte and next_byte(reader) != byte:
        return False
    reader.next += 1
    return True


cdef inline bint expect(Reader* reader, uint8_t byte) except -1:
    return take_if(reader, byte) or decline()


cdef inline bint goes_on(Reader* reader, uint8_t closer) except -1:
    """After an item of an array or an object: whether another follows."""
    return take_if(reader, c",") or not expect(reader, closer)


cdef inline bint same_bytes(const uint8_t* a, const char* b, Py_ssize_t size) noexcept:
    """A `memcmp` of a fixed size needs no call, and two that overlap cover most names."""
    if 8 <= size <= 16:
        return memcmp(a, b, 8) == 0 and memcmp(a + size - 8, b + size - 8, 8) == 0
    if 4 <= size < 8:
        return memcmp(a, b, 4) == 0 and memcmp(a + size - 4, b + size - 4, 4) == 0
    return memcmp(a, b, size) == 0


cdef inline bint take_exactly(Reader* reader, const char* text, Py_ssize_t size) noexcept:
    if reader.end - reader.next <= size or not same_bytes(reader.next, text, size):
        return False
    reader.next += size
    return True


cdef inline const uint8_t* plain_text_end(const uint8_t* at, const uint8_t* end) noexcept:
    """The first quote, backslash or control character."""
    cdef int count
    while end - at >= 16:
        count = plain_bytes_of_16(at)
        if count < 16:
            return at + count
        at += 16
    while at < end and at[0] >= 0x20 and at[0] != c'"' and at[0] != c"\\":
        at += 1
    return at


cdef inline int take_string(Reader* reader, Token* token) except -1:
    """After the opening quote."""
    cdef const uint8_t* at = plain_text_end(reader.next, reader.end)
    token.kind = TEXT
    while at[0] != c'"':
        token.kind = OBJECTS
        at = plain_text_end(escape_end(at), reader.end)
    token.text = Span(reader.next, at - reader.next)
    reader.next = at + 1
    return 0


cdef const uint8_t* escape_end(const uint8_t* at) except NULL:
    cdef int digit
    if at[0] != c"\\" or at[1] not in b'"\\/bfnrtu':
        decline()
    if at[1] != c"u":
        return at + 2
    for digit in range(2, 6):
        if at[digit] not in b"0123456789abcdefABCDEF":
            decline()
    return at + 6


cdef inline Py_ssize_t take_digits(Reader* reader, uint64_t* number) except -1:
    """Append at least one digit to a number, which may wrap around. Returns their count."""
    cdef const uint8_t* at = reader.next
    cdef uint64_t value = number[0]
    while c"0" <= at[0] <= c"9":
        value = value * 10 + (at[0] & 15)
        at += 1
    cdef Py_ssize_t count = at - reader.next
    number[0], reader.next = value, at
    return count if 0 < count <= MOST_NUMBER_BYTES else decline()


cdef inline int take_number(Reader* reader, Token* token) except -1:
    cdef bint negative = reader.next[0] == c"-"
    cdef uint64_t number = 0
    reader.next += negative
    cdef Py_ssize_t whole = take_digits(reader, &number), fraction
    if whole > 1 and reader.next[-whole] == c"0":
        decline()
    token.kind = OBJECTS
    if reader.next[0] == c".":
        reader.next += 1
        fraction = take_digits(reader, &number)
        if whole + fraction <= MOST_REAL_DIGITS:
            token.kind, token.real = REAL, <double>number / POWERS_OF_TEN[fraction]
            token.real = -token.real if negative else token.real
    elif whole <= MOST_INTEGER_DIGITS:
        token.kind, token.integer = INTEGER, -<int64_t>number if negative else <int64_t>number
    if reader.next[0] in b"eE":
        reader.next += 2 if reader.next[1] in b"+-" else 1
        take_digits(reader, &number)
        token.kind = OBJECTS
    return 0


cdef inline int take_value(Reader* reader, Token* token, int level) except -1:
    """Check the next value, and move past it."""
    cdef uint8_t first = next_byte(reader)
    if first == c'"':
        reader.next += 1
        return take_string(reader, token)
    if c"0" <= first <= c"9" or first == c"-":
        return take_number(reader, token)
    if first == c"{" or first == c"[":
        token.kind = OBJECTS
        return take_nested(reader, level)
    if take_exactly(reader, "null", 4):
        token.kind = NOTHING
    elif take_exactly(reader, "true", 4) or take_exactly(reader, "false", 5):
        token.kind, token.integer = BOOLEAN, first == c"t"
    else:
        decline()
    return 0


cdef int take_nested(Reader* reader, int level) except -1:
    cdef Token token
    cdef uint8_t closer = c"}" if reader.next[0] == c"{" else c"]"
    if level >= MOST_LEVELS:
        decline()
    reader.next += 1
    cdef bint more = not take_if(reader, closer)
    while more:
        if closer == c"}":
            expect(reader, c'"')
            take_string(reader, &token)
            expect(reader, c":")
        take_value(reader, &token, level + 1)
        more = goes_on(reader, closer)
    return 0
