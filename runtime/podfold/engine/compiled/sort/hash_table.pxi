# Finding equal keys without sorting them.

cdef enum:
    LOOKUP_ROWS = 128  # keys that are looked up together

cdef uint64_t LONG_KEY = <uint64_t>-1
# Sixteen bytes from the right place in these are a mask for a key of any smaller size.
cdef uint64_t[4] ONES_THEN_ZEROS = [<uint64_t>-1, <uint64_t>-1, 0, 0]


cdef inline uint64_t mix(uint64_t state) noexcept:
    state *= 0x9E3779B97F4A7C15ULL  # 2**64 divided by the golden ratio
    return state ^ (state >> 32)


cdef inline uint64_t hash_of(Span key) noexcept:
    """The same in every process and release, unlike Python's: test vectors freeze it."""
    cdef uint64_t state = mix(key.size + 1)
    while key.size > 0:
        state = mix(state ^ load_start(key))
        key = Span(key.data + 8, key.size - 8)
    return mix(state)


cdef inline KeyHead head_of(Span key) noexcept:
    """Short keys all take one path, since the processor would often guess their sizes wrong."""
    if key.size >= <Py_ssize_t>sizeof(KeyHead):
        return KeyHead(hash_of(key), LONG_KEY)
    cdef const uint8_t* mask = <const uint8_t*>ONES_THEN_ZEROS + sizeof(KeyHead) - key.size
    return KeyHead(
        load_word(key.data) & load_word(mask),
        load_word(key.data + 8) & load_word(mask + 8) | <uint64_t>key.size << 56,
    )


cdef inline uint64_t hash_of_head(KeyHead head) noexcept:
    return mix(mix(mix(head.first) ^ head.second))


cdef inline uint32_t number_in(KeyTable table, uint32_t slot) noexcept:
    return (slot & table.mask) - 1


cdef inline uint32_t* likely_slot(KeyTable table, uint64_t hashed, uint64_t index) noexcept:
    """The first from `index` on that is empty, or agrees with the hash."""
    cdef uint32_t* slots = <uint32_t*>table.slots.data
    index &= table.mask
    while slots[index] and <uint32_t>(slots[index] ^ hashed) > table.mask:
        index = (index + 1) & table.mask
    return slots + index


cdef inline bint holds_key(KeyTable table, uint32_t slot, Span key, KeyHead head) noexcept:
    cdef KeyHead* own = <KeyHead*>table.heads.data + number_in(table, slot)
    if (own.first ^ head.first) | (own.second ^ head.second):
        return False
    return head.second != LONG_KEY or equal(table.keys.at(number_in(table, slot)), key)


cdef inline uint32_t* own_slot(KeyTable table, uint32_t* slot, Span key, KeyHead head) noexcept:
    """The key's slot, or the empty one where it belongs. The search starts at a likely slot."""
    while slot[0] and not holds_key(table, slot[0], key, head):
        slot = likely_slot(table, hash_of_head(head), slot + 1 - <uint32_t*>table.slots.data)
    return slot


cdef inline void prefetch_keys(
    KeyTable table, KeyHead* heads, uint32_t** likely, Py_ssize_t count
) noexcept:
    """Set each key's likely slot.

    Finding a key misses the cache for its slot, then for its head, and if it is long, for its
    bytes. Each address depends on the read before it. So this takes one step for all the keys
    before it takes the next, which lets the misses overlap.
    """
    cdef uint64_t[LOOKUP_ROWS] hashes
    cdef Py_ssize_t row
    cdef bint any_long = False
    cdef Span key
    for row in range(count):
        hashes[row] = hash_of_head(heads[row])
        prefetch(<uint32_t*>table.slots.data + (hashes[row] & table.mask))
    for row in range(count):
        likely[row] = likely_slot(table, hashes[row], hashes[row])
        if likely[row][0]:
            prefetch(<KeyHead*>table.heads.data + number_in(table, likely[row][0]))
            if heads[row].second == LONG_KEY:
                prefetch(<int64_t*>table.keys.offsets.data + number_in(table, likely[row][0]))
                any_long = True
    for row in range(count if any_long else 0):
        if likely[row][0]:
            key = table.keys.at(number_in(table, likely[row][0]))
            prefetch(key.data)
            prefetch(key.data + key.size)


@cython.final
cdef class KeyTable:
    """Numbers distinct keys in the order in which they first appear.

    An open-addressing table, at most half full. A slot's bits under `mask` hold a key's number plus
    one. The others are from the key's hash, so most mismatches are seen without touching the key.
    """

    def __cinit__(self):
        self.keys, self.heads = Column(), Bytes()
        self.resize(2 * LOOKUP_ROWS)

    @property
    def nbytes(self):
        return self.keys.size() + self.heads.size + self.slots.size

    cdef int resize(self, uint64_t count) except -1:
        self.slots, self.mask = Bytes(), count - 1
        cdef uint32_t* slots = <uint32_t*>self.slots.grow_zeros(4 * count)
        cdef Py_ssize_t number
        cdef uint64_t hashed, index
        for number in range(self.keys.rows):
            hashed = hash_of_head((<KeyHead*>self.heads.data)[number])
            index = hashed & self.mask
            while slots[index]:
                index = (index + 1) & self.mask
            slots[index] = hashed & ~self.mask | (number + 1)
        return 0

    cdef Py_ssize_t number_of(self, Span key) noexcept:
        """-1 for a key that has none."""
        cdef KeyHead head = head_of(key)
        cdef uint64_t hashed = hash_of_head(head)
        cdef uint32_t slot = own_slot(self, likely_slot(self, hashed, hashed), key, head)[0]
        return <Py_ssize_t>(slot & self.mask) - 1

    def assign(self, Column keys not None):
        """Each row's key number."""
        cdef Indexes result = Indexes()
        cdef uint32_t* assigned = result.grow(keys.rows)
        cdef KeyHead[LOOKUP_ROWS] heads
        cdef uint32_t* likely[LOOKUP_ROWS]
        cdef uint32_t* slot
        cdef Py_ssize_t start, count, index
        for start in range(0, keys.rows, LOOKUP_ROWS):
            count = min(LOOKUP_ROWS, keys.rows - start)
            if <uint64_t>(self.keys.rows + count) > self.mask // 2:
                self.resize(2 * (self.mask + 1))
            for index in range(count):
                heads[index] = head_of(keys.at(start + index))
            prefetch_keys(self, heads, likely, count)
            for index in range(count):
                slot = own_slot(self, likely[index], keys.at(start + index), heads[index])
                if slot[0] == 0:
                    self.keys.append(keys.at(start + index))
                    self.heads.put_span(Span(<const uint8_t*>&heads[index], sizeof(KeyHead)))
                    slot[0] = hash_of_head(heads[index]) & ~self.mask | self.keys.rows
                assigned[start + index] = number_in(self, slot[0])
        return result
