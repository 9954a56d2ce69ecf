# cython: language_level=3, binding=False
"""The part of `approx_distinct` that touches every value.

`datasketches` takes values one call at a time, which costs ten times as much as hashing them. So
they are hashed here, exactly as it would. Numbers in memory are taken to be little-endian.
"""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DATA, PyUnicode_GET_LENGTH
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

cdef extern from *:
    bint PyUnicode_IS_ASCII(text)
    int leading_zeros "__builtin_clzll"(uint64_t word)

cdef enum:
    SEED = 9001  # that of every `datasketches` sketch
    SHORT_TEXT = 128
    SLOTS = 1024
    ADDRESS_BITS = 26


cdef packed struct Hash:
    uint64_t first, second


cdef inline uint64_t rotated(uint64_t word, int bits) noexcept:
    return word << bits | word >> (64 - bits)


cdef inline uint64_t avalanche(uint64_t word) noexcept:
    word = (word ^ word >> 33) * 0xFF51AFD7ED558CCDULL
    word = (word ^ word >> 33) * 0xC4CEB9FE1A85EC53ULL
    return word ^ word >> 33


cdef Hash murmur3(const char* text, size_t size) noexcept:
    """MurmurHash3_x64_128. Its last block is padded with zeros, and not mixed further."""
    cdef uint64_t c1 = 0x87C37B91114253D5ULL, c2 = 0x4CF5AD432745937FULL, a = SEED, b = SEED
    cdef size_t left = size
    cdef Hash block
    while True:
        block = Hash(0, 0)
        memcpy(&block, text + size - left, min(left, sizeof(Hash)))
        a ^= rotated(block.first * c1, 31) * c2
        block.second = rotated(block.second * c2, 33) * c1
        if left < sizeof(Hash):
            break
        a = (rotated(a, 27) + b) * 5 + 0x52DCE729
        b = (rotated(b ^ block.second, 31) + a) * 5 + 0x38495AB5
        left -= sizeof(Hash)
    b ^= block.second ^ size
    a = (a ^ size) + b
    a, b = avalanche(a), avalanche(a + b)
    return Hash(a + b, a + b + b)


cdef inline size_t quote(str text, char* out) noexcept:
    """Write `repr(text)` and return its size, or 0 if it is long or needs more than quotes."""
    cdef size_t at, size = PyUnicode_GET_LENGTH(text)
    cdef const char* letters = <const char*>PyUnicode_DATA(text)
    if size > SHORT_TEXT or not PyUnicode_IS_ASCII(text):
        return 0
    for at in range(size):
        if not c" " <= letters[at] <= c"~" or letters[at] == c"'" or letters[at] == c"\\":
            return 0
        out[at + 1] = letters[at]
    out[0] = out[size + 1] = c"'"
    return size + 2


def hash_values(values, identity):
    """The hash of each `identity(value)`, which for a string or an integer must be its `repr`."""
    cdef Py_ssize_t at, size, count = len(values)
    cdef bytes hashes = PyBytes_FromStringAndSize(NULL, count * sizeof(Hash))
    cdef Hash* out = <Hash*><char*>hashes
    cdef char[SHORT_TEXT + 2] quoted
    cdef const char* text
    for at in range(count):
        value = values[at]
        text, size = quoted, quote(<str>value, quoted) if type(value) is str else 0
        if not size:
            value = repr(value) if type(value) is str or type(value) is int else identity(value)
            text = PyUnicode_AsUTF8AndSize(value, &size)
        out[at] = murmur3(text, size)
    return hashes


def without_repeats(bytes hashes not None, size_t most):
    """None if more than `most` of them differ."""
    cdef const Hash* given = <const Hash*><const char*>hashes
    cdef Hash[SLOTS] found
    cdef uint16_t[SLOTS] numbers  # in `found`, from 1
    cdef size_t at, slot, count = 0
    if most >= SLOTS:
        raise ValueError("there is no room for so many hashes")
    memset(numbers, 0, sizeof(numbers))
    for at in range(len(hashes) // sizeof(Hash)):
        slot = given[at].first % SLOTS
        while numbers[slot] and memcmp(&found[numbers[slot] - 1], &given[at], sizeof(Hash)):
            slot = (slot + 1) % SLOTS
        if not numbers[slot]:
            if count == most:
                return None
            found[count] = given[at]
            count += 1
            numbers[slot] = count
    return PyBytes_FromStringAndSize(<char*>found, count * sizeof(Hash))


def coupons(bytes hashes not None):
    """What HyperLogLog needs of each hash, in four bytes: a register's number and a rank."""
    cdef const Hash* given = <const Hash*><const char*>hashes
    cdef size_t at, count = len(hashes) // sizeof(Hash)
    cdef bytes result = PyBytes_FromStringAndSize(NULL, count * sizeof(uint32_t))
    cdef uint32_t* out = <uint32_t*><char*>result
    cdef uint32_t rank
    for at in range(count):
        rank = leading_zeros(given[at].second | 2) + 1  # at most 63
        out[at] = rank << ADDRESS_BITS | given[at].first % (1 << ADDRESS_BITS)
    return result
