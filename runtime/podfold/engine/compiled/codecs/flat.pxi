# Values that can be copied without being encoded and decoded, with the same result. A value is
# flat if it is constant, or a dict of constants, as most rows are.


cdef inline bint is_constant(value) noexcept:
    kind = type(value)
    return kind is str or kind is int or kind is float or kind is bool or value is None


cdef bint is_flat(value) except -1:
    if type(value) is not dict:
        return is_constant(value)
    for name, item in (<dict>value).items():
        if not (is_constant(name) and is_constant(item)):
            return False
    return True


cdef inline object copy_of_flat(value):
    return (<dict>value).copy() if type(value) is dict else value
