# Folding values as they are yielded, before any sort. Only numbers fit here.
#
# Uses codecs/values.pxi: VALUE_PARTIAL
# Uses folds/fold.pxi: Fold, Lifted, Rule, absorb, fits, lift
# Uses folds/folder.pxi: Folder

cdef enum:
    FOLDS_AHEAD = 48  # Folding a row is so quick that `LOOK_AHEAD` would not cover a cache miss.


cdef inline bint fold_single(Rule* rule, Fold* fold, Span value) except -1:
    """What `Folder.read` and `Folder.add` do for a lone member, but in registers."""
    cdef Reader reader = reader_of(value)
    cdef Lifted lifted
    cdef bint is_state = take(&reader, 1)[0] == VALUE_PARTIAL
    if not is_state:
        reader.next -= 1
    if not (lift(rule, &reader, is_state, &lifted) and fits(rule, fold, None, &lifted)):
        return False
    absorb(rule, fold, None, &lifted)
    return True


@cython.final
cdef class Folds:
    """The folds of each group of a `KeyTable`."""

    cdef Folder folder
    cdef Bytes folds

    def __cinit__(self, plan):
        self.folder, self.folds = Folder(plan), Bytes()

    @property
    def nbytes(self):
        return self.folds.size

    def add(
        self,
        Indexes groups not None,
        Column values not None,
        Indexes declined_groups not None,
        Column declined_values not None,
    ):
        cdef Folder folder = self.folder
        cdef Py_ssize_t row, rows = groups.count()
        cdef Py_ssize_t member, width = folder.width, stride = width * sizeof(Fold)
        cdef uint32_t* group_of = groups.items()
        cdef uint32_t last = 0
        cdef uint8_t* ahead
        cdef Fold* folds
        cdef bint taken
        if rows != values.rows or declined_groups is groups:
            raise ValueError("every value needs a group, and those declined a list of their own")
        for row in range(rows):
            last = max(last, group_of[row])
        if rows:
            self.folds.grow_zeros(max(0, last * stride + stride - self.folds.size))
        cdef uint8_t* first = self.folds.data
        for row in range(rows):
            if row + FOLDS_AHEAD < rows:
                ahead = first + group_of[row + FOLDS_AHEAD] * stride
                for member in range(width):
                    prefetch(ahead + member * sizeof(Fold))
                prefetch(ahead + stride - 1)
            folds = <Fold*>(first + group_of[row] * stride)
            if folder.is_row:
                taken = folder.read(values.at(row), False) and folder.add(folds, False)
            else:
                taken = fold_single(folder.rules, folds, values.at(row))
            if not taken:
                declined_groups.append(group_of[row])
                declined_values.append(values.at(row))

    def flush(self, Indexes groups not None, Column values not None):
        """Append each group's state, and start again."""
        cdef Py_ssize_t group, stride = self.folder.width * sizeof(Fold)
        cdef Fold* folds
        for group in range(self.folds.size // stride):
            folds = <Fold*>(self.folds.data + group * stride)
            if folds.used:
                groups.append(group)
                self.folder.move_state(folds, values)
        self.folds = Bytes()
