# Joining a sorted run in which each key's left values come just before its right ones. A byte
# behind the key tells the sides apart.
#
# Uses codecs/keys.pxi: key_of
# Uses codecs/values.pxi: value_of
# Uses codecs/flat.pxi: copy_of_flat, is_flat
# Uses calls/progress.pxi: progress
# Uses calls/reduce.pxi: Groups

cdef enum:
    LEFT_MARK = 1
    RIGHT_MARK = 2

SIDE_MARKS = (bytes([LEFT_MARK]), bytes([RIGHT_MARK]))


@cython.final
cdef class Joined:
    """Iterates over `(key, (left, right))`, each made of fresh values that a mapper may change.

    A key's left values stay encoded. If they fill several batches, `hold(batches)` returns
    something that gives the batches again each time it is iterated over.
    """

    cdef Groups groups
    cdef bint keep_left, keep_right
    cdef Py_ssize_t batch_bytes
    cdef object hold
    cdef readonly object key
    cdef readonly Py_ssize_t count  # of keys

    def __cinit__(self, batches, bint keep_left, bint keep_right, hold, Py_ssize_t batch_bytes):
        self.groups, self.keep_left, self.keep_right = Groups(batches), keep_left, keep_right
        self.hold, self.batch_bytes = hold, max(1, batch_bytes)

    def __iter__(self):
        global progress
        cdef Groups groups = self.groups
        cdef Bytes left_key = Bytes(), right = Bytes()
        cdef Batch batch
        cdef Py_ssize_t row
        cdef bint more = groups.begin(), is_matched, are_many, is_copied
        while more:
            self.count += 1
            self.key = key_of(groups.key_bytes.whole())
            if groups.key_bytes.data[groups.key_bytes.size - 1] == RIGHT_MARK:
                while self.keep_right and groups.has_value():
                    yield self.key, (None, groups.take())
                more = groups.begin()
                continue
            left_key.size = 0
            left_key.put_span(groups.key_bytes.whole())
            left_key.data[left_key.size - 1] = RIGHT_MARK
            batch = self.take_batch()
            are_many = batch.values.rows > 2
            lefts = self.hold(self._all_batches(batch)) if groups.has_value() else (batch,)
            more = groups.begin()
            is_matched = more and equal(left_key.whole(), groups.key_bytes.whole())
            while is_matched and groups.has_value():
                right.size = 0
                right.put_span(groups.batch.values.at(groups.row))
                groups.row += 1
                is_copied = are_many and is_flat(decoded := value_of(right.whole()))
                for batch in lefts:
                    for row in range(batch.values.rows):
                        progress += 1
                        own = copy_of_flat(decoded) if is_copied else value_of(right.whole())
                        yield self.key, (value_of(batch.values.at(row)), own)
            if is_matched:
                more = groups.begin()
            elif self.keep_left:
                for batch in lefts:
                    for row in range(batch.values.rows):
                        progress += 1
                        yield self.key, (value_of(batch.values.at(row)), None)

    def _all_batches(self, first):
        yield first
        while self.groups.has_value():
            yield self.take_batch()

    cdef Batch take_batch(self):
        """The group's next values, without keys."""
        global progress
        cdef Batch batch = Batch()
        while batch.values.data.size + 8 * batch.values.rows < self.batch_bytes:
            if not self.groups.has_value():
                break
            batch.values.append(self.groups.batch.values.at(self.groups.row))
            batch.keys.end_row()
            self.groups.row += 1
        progress += 1
        return batch
