# Joining pairs with a right side that is held in memory. Its values stay encoded, which is small,
# and gives each match objects of its own.
#
# Uses iterators.pxi: EXHAUSTED
# Uses codecs/keys.pxi: is_whole, key_of, put_key
# Uses codecs/values.pxi: VALUE_NONE, put_value, take_value, value_of
# Uses codecs/flat.pxi: copy_of_flat, is_flat
# Uses sort/hash_table.pxi: KeyTable, hash_of
# Uses calls/progress.pxi: progress
# Uses calls/map.pxi: next_record_of, pair_of

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(PyObject*)
    PyObject* PyTuple_GET_ITEM(PyObject*, Py_ssize_t)

cdef uint8_t NO_MATCH = VALUE_NONE


cdef inline bint has_only_reference(PyObject* record) noexcept:
    """Whether it is a pair whose value only the caller can reach, which then needs no copy."""
    if Py_REFCNT(record) > 1 or type(<object>record) is not tuple or len(<tuple>record) != 2:
        return False
    return Py_REFCNT(PyTuple_GET_ITEM(record, 1)) == 1


cdef object shape_of(key):
    """Keys of one shape are of one kind, and have the same kinds of number. None if unsure."""
    kind = type(key)
    if kind is str or kind is int or kind is bytes or kind is bool or key is None:
        return kind
    if kind is float:
        return is_whole(key)
    if kind is tuple:
        shapes = tuple([shape_of(item) for item in <tuple>key])
        return None if None in shapes else shapes
    return kind if pydatetime.PyDate_CheckExact(key) else None


@cython.final
cdef class Lookup:
    """A hash table that is laid out for few cache misses, which are most of a lookup's cost.

    A key's entry is a word with two sizes, the key, and all its values in the order in which they
    came. The entries of a bucket lie side by side.
    """

    cdef Bytes entries
    cdef Indexes starts  # of each bucket's entries, and then their end
    cdef uint64_t mask

    def __cinit__(self, batches):
        table, values, numbers = KeyTable(), Column(), Indexes()
        for batch in batches:
            numbers.extend(table.assign(batch.keys))
            values.extend(batch.values)
        self.entries, self.starts = Bytes(), Indexes()
        self.mask = (1 << (len(table.keys) // 2).bit_length()) - 1
        self.fill(table.keys, values, numbers)

    cdef int fill(self, Column keys, Column values, Indexes numbers) except -1:
        """A counting sort. `numbers` has each value's row in `keys`."""
        cdef Py_ssize_t row, size = 8 * keys.rows + keys.data.size + values.data.size
        if size > UINT32_MAX:
            raise JobError("the right side of a join has over 4 GiB; leave `broadcast` out")
        cdef uint8_t* entries = self.entries.grow(size)
        cdef uint32_t* starts = <uint32_t*>self.starts.memory.grow_zeros(4 * (self.mask + 2))
        # For each key, first the size of its values, and then where the next of them goes.
        cdef Bytes memory = Bytes()
        cdef uint32_t* places = <uint32_t*>memory.grow_zeros(4 * keys.rows)
        cdef uint32_t* start
        cdef uint64_t bucket, sizes
        cdef Span key, value
        for row in range(values.rows):
            places[numbers.items()[row]] += values.at(row).size
        for row in range(keys.rows):
            starts[hash_of(keys.at(row)) & self.mask] += 8 + keys.at(row).size + places[row]
        for bucket in range(self.mask + 1):
            starts[bucket + 1] += starts[bucket]
        for row in range(keys.rows):
            key = keys.at(row)
            start, sizes = starts + (hash_of(key) & self.mask), key.size << 32 | places[row]
            start[0] -= 8 + key.size + places[row]
            memcpy(entries + start[0], &sizes, 8)
            memcpy(entries + start[0] + 8, key.data, key.size)
            places[row] = start[0] + 8 + key.size
        for row in range(values.rows):
            value, start = values.at(row), places + numbers.items()[row]
            memcpy(entries + start[0], value.data, value.size)
            start[0] += value.size
        return 0

    cdef inline Span bucket_of(self, Span key) noexcept:
        """Its entries arrive in the cache while the caller does something else."""
        cdef uint32_t* start = self.starts.items() + (hash_of(key) & self.mask)
        prefetch(self.entries.data + start[0])
        prefetch(self.entries.data + start[1])
        return Span(self.entries.data + start[0], start[1] - start[0])

    cdef inline Span values_in(self, Span bucket, Span key) noexcept:
        cdef const uint8_t* entry = bucket.data
        cdef Span own, values
        while entry < bucket.data + bucket.size:
            own = Span(entry + 8, load_word(entry) >> 32)
            values = Span(own.data + own.size, <uint32_t>load_word(entry))
            if equal(own, key):
                return values
            entry = values.data + values.size
        return Span(entry, 0)

    def join(self, records, bint keep_left, meet):
        """Yields `(key, (left, right))`, as `Joined` does.

        `meet(key, decoded key)` is told of at least one key of each shape. It returns None, or a
        function that gives a decoded key back its kind of number.
        """
        global progress
        cdef Bytes key_bytes = Bytes(), left_bytes = Bytes()
        cdef dict restorers = {}  # by shape
        cdef Span bucket, values
        cdef Reader matches
        cdef bint flat, is_ours
        records = iter(records)
        while (record := next_record_of(records)) is not EXHAUSTED:
            progress += 1
            is_ours = has_only_reference(<PyObject*>record)
            given, left = pair_of(record)
            key_bytes.size = left_bytes.size = 0
            put_key(key_bytes, given, 0)
            bucket = self.bucket_of(key_bytes.whole())
            key, shape, flat = key_of(key_bytes.whole()), shape_of(given), is_flat(left)
            if shape is None or (restore := restorers.get(shape, EXHAUSTED)) is EXHAUSTED:
                restore = restorers[shape] = meet(given, key)
            values = self.values_in(bucket, key_bytes.whole())
            if not (values.size or keep_left):
                continue
            matches = reader_of(values if values.size else Span(&NO_MATCH, 1))
            if restore is not None:
                key = restore(key)
            if not flat:
                put_value(left_bytes, left)
            while matches.next < matches.end:
                progress += 1
                right = take_value(&matches)
                if not flat:
                    own = value_of(left_bytes.whole())
                else:
                    own = left if is_ours and matches.next == matches.end else copy_of_flat(left)
                yield key, (own, right)
