# Hash tables from keys (see _hashing.pxd) to a few 32-bit numbers, with linear probing.
#
# A slot is two words that hold the key plus 1, and then the numbers. An empty slot is all zeros,
# and a table always has one. Users store each number plus 1. The slot that a probe ends at then
# gives the right answer whether the key is there or not: 0 means that there is no number.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from pycrfpp.features._hashing cimport scattered
from pycrfpp.support.memory cimport prefetch

cdef enum:
    KEY_WORDS = 2
    GROUP = 256  # the most keys whose probes are finished together

cdef struct Slots:
    uint32_t* words
    int64_t capacity  # in slots
    int64_t width  # words in a slot


@cython.final
cdef class KeyTable:
    cdef Slots slots
    cdef readonly int64_t size  # the keys that it holds
    cdef object owner

    cdef int reset(self, int64_t capacity) except -1
    cdef int grow(self, int64_t size) except -1

    cdef inline int make_room(self, int64_t more) except -1:
        """Make sure that so many new keys would leave the table at most 60% full."""
        if 5 * (self.size + more) > 3 * self.slots.capacity:
            self.grow(self.size + more)
        return 0

    cdef inline uint32_t* insert(self, uint64_t key) noexcept nogil:
        """Return the slot of a key, which is added if it is new. There must be room."""
        cdef uint32_t* slot = probe(&self.slots, key)
        self.size += stored_in(slot) == 0
        key += 1
        memcpy(slot, &key, 8)
        return slot


cdef inline uint64_t stored_in(const uint32_t* slot) noexcept nogil:
    cdef uint64_t stored
    memcpy(&stored, slot, 8)
    return stored


cdef inline uint32_t* home(const Slots* slots, uint64_t key) noexcept nogil:
    """Return the slot where the search for a key starts, and start loading it."""
    cdef uint64_t place = (scattered(key) >> 32) * <uint64_t>slots.capacity >> 32
    cdef uint32_t* slot = slots.words + place * slots.width
    prefetch(slot)
    prefetch(slot + slots.width + 1)  # its end, and the key of the next
    return slot


cdef inline bint ends_search(const uint32_t* slot, uint64_t key) noexcept nogil:
    return (stored_in(slot) == key + 1) | (stored_in(slot) == 0)


cdef inline uint32_t* next_slot(const Slots* slots, const uint32_t* slot) noexcept nogil:
    slot += slots.width
    return slots.words if slot == slots.words + slots.capacity * slots.width else <uint32_t*>slot


cdef inline uint32_t* probe(const Slots* slots, uint64_t key) noexcept nogil:
    """Return the slot that holds the key, or the empty one where it belongs."""
    cdef uint32_t* slot = home(slots, key)
    while not ends_search(slot, key):
        slot = next_slot(slots, slot)
    return slot


cdef void finish_probes(const Slots* slots, const uint64_t* keys, const uint32_t** found,
                        int64_t count) noexcept nogil
cdef void find_numbers(const Slots* slots, const uint64_t* keys, int32_t* out,
                       int64_t count) noexcept nogil
