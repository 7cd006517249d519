# A table from the keys of contexts to their records. lookup.py has the terms.
#
# The records lie end to end, in the order in which the model first names their contexts. Record 0
# is all zeros, and stands for each context that the model lacks. A record is 32-bit words:
#
#     uint64_t key
#     uint32_t present      a bit for each of the table's P prefixes that has a feature here
#     uint32_t rows[P]      each feature's row plus 1, or else 0
#
# Where rows are short, a record has `float weights[P, L]` in place of `rows`, from the next
# multiple of 16 bytes on.
#
# The index is a hash table with linear probing. An entry is a record's number in its low bits, and
# more bits of the key's hash above them; or 0 if it is empty. So the index is small enough to stay
# in the cache, and a search reads at most the one record that it is looking for.

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

cdef enum:
    PRESENT = 2  # its place in a record
    MOST_KEYS = 128  # that are found together


cdef struct Contexts:
    uint32_t* index
    int64_t entries
    uint32_t number_mask
    uint32_t* records
    int64_t words  # in a record


@cython.final
cdef class ContextTable:
    cdef Contexts view
    cdef dict arrays
    cdef readonly int64_t size  # the contexts that it holds
    cdef int64_t capacity
    cdef readonly int64_t first_word, step  # where the first prefix is in a record, and the next

    cdef int reserve(self, int64_t capacity) except -1


cdef void start_searches(const Contexts* table, const uint64_t* keys, const uint32_t** found,
                         int64_t count) noexcept nogil
cdef void find_records(const Contexts* table, const uint64_t* keys, const uint32_t** found,
                       int64_t count) noexcept nogil
cdef void check_records(const Contexts* table, const uint64_t* keys, const uint32_t** found,
                        int64_t count) noexcept nogil
