"""Hash tables, which _table.pxd describes, and passes over arrays of feature numbers."""

cimport cython
from libc.stdint cimport UINT32_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from pycrfpp.features._hashing cimport SILENT, scattered
from pycrfpp.support.memory cimport address, int32s_of, int64s_of, prefetch, writable

import numpy as np

cdef enum:
    AHEAD = 160  # probes in flight, which covers the time that memory takes to answer


@cython.final
cdef class KeyTable:
    """Holds so many numbers for each key. It starts half full at the `expected` keys."""

    def __cinit__(self, int64_t numbers, int64_t expected=0):
        self.slots.width = KEY_WORDS + numbers
        self.reset(2 * expected + 64)

    cdef int reset(self, int64_t capacity) except -1:
        """Remove all keys, and have this many slots."""
        capacity = min(capacity, <int64_t>UINT32_MAX)
        if self.owner is None or len(self.owner) < capacity * self.slots.width:
            self.owner = np.empty(capacity * self.slots.width, np.uint32)
            self.slots.words = <uint32_t*>int32s_of(self.owner)
        # Fresh pages of zeros would each fault twice: when a probe reads them, and when it writes.
        memset(self.slots.words, 0, 4 * capacity * self.slots.width)
        self.slots.capacity, self.size = capacity, 0
        return 0

    cdef int grow(self, int64_t size) except -1:
        """Move to a table that `size` keys would fill to a quarter."""
        cdef KeyTable new = KeyTable(self.slots.width - KEY_WORDS, 2 * size)
        cdef const uint32_t* slot
        cdef int64_t i, width = self.slots.width
        with nogil:
            for i in range(self.slots.capacity):
                slot = self.slots.words + i * width
                if stored_in(slot):
                    memcpy(probe(&new.slots, stored_in(slot) - 1), slot, 4 * width)
        self.slots, self.owner = new.slots, new.owner
        return 0

    def find(self, wanted):
        """Return each key's first number, or -1."""
        numbers = np.empty(len(wanted), np.int32)
        cdef const uint64_t* keys = <const uint64_t*>address(wanted, 8)
        cdef int32_t* out = int32s_of(numbers)
        cdef int64_t count = len(wanted)
        with nogil:
            find_numbers(&self.slots, keys, out, count)
        return numbers

    def number(self, const uint64_t[::1] keys, int32_t[::1] out):
        """Give new keys the next numbers, and write each key's. Return where the new ones were."""
        cdef int64_t i, k, first, size, absent, added = 0, count = keys.shape[0]
        cdef int64_t[GROUP] missing
        news = np.empty(count, np.int64)
        cdef int64_t* new = int64s_of(news)
        cdef uint32_t* slot
        self.make_room(count)
        with nogil:
            for first from 0 <= first < count by GROUP:
                # Most keys are known, and are found without a branch. The others then go in turn.
                size, absent = min(count - first, <int64_t>GROUP), 0
                find_numbers(&self.slots, &keys[first], &out[first], size)
                for i in range(first, first + size):
                    missing[absent] = i
                    absent += (out[i] < 0) & (keys[i] != SILENT)
                for k in range(absent):
                    i = missing[k]
                    slot = self.insert(keys[i])
                    if not slot[KEY_WORDS]:
                        slot[KEY_WORDS], new[added] = <uint32_t>self.size, i
                        added += 1
                    out[i] = <int32_t>slot[KEY_WORDS] - 1
        return news[:added]


cdef void finish_probes(const Slots* table, const uint64_t* keys, const uint32_t** found,
                        int64_t count) noexcept nogil:
    """Move each of at most GROUP probes from the key's home to the slot where it ends.

    How far a probe goes cannot be predicted, and a wrong guess costs more than the probe. So all
    the keys take one step at a time, and those that have not ended stay on a list.
    """
    cdef Slots slots = table[0]
    cdef int32_t[GROUP] running
    cdef int64_t i, j, left = 0
    for i in range(count):
        running[left] = <int32_t>i
        left += not ends_search(found[i], keys[i])
    while left:
        count, left = left, 0
        for j in range(count):
            running[left] = i = running[j]
            found[i] = next_slot(&slots, found[i])
            left += not ends_search(found[i], keys[i])


cdef void find_numbers(const Slots* slots, const uint64_t* keys, int32_t* out,
                       int64_t count) noexcept nogil:
    """Write each key's first number, or -1."""
    cdef const uint32_t* found[GROUP]
    cdef int64_t i, size
    while count:
        size = min(count, <int64_t>GROUP)
        for i in range(size):
            found[i] = home(slots, keys[i])
        finish_probes(slots, keys, found, size)
        for i in range(size):
            out[i] = <int32_t>found[i][KEY_WORDS] - 1
        keys, out, count = keys + size, out + size, count - size


def renumber(offsets, numbers, values, const int32_t[::1] mapping, int64_t factor, int64_t base):
    """In place, turn each number n into base + factor * mapping[n]. Return how many are left.

    Negative numbers, before or after the mapping, are dropped. `mapping` and `values` may be None.
    """
    cdef int64_t* ends = <int64_t*>writable(offsets, 8)
    cdef int32_t* out = <int32_t*>writable(numbers, 4)
    cdef float* amounts = <float*>writable(values, 4)
    cdef int64_t t, k, number, start = 0, kept = 0, count = len(offsets)
    cdef int64_t last = ends[count - 1] - 1
    cdef bint mapped = mapping is not None
    with nogil:
        for t in range(1, count):
            for k in range(start, ends[t]):
                number = out[k]
                if mapped and number >= 0:
                    prefetch(&mapping[out[min(k + AHEAD, last)]])
                    number = mapping[number]
                out[kept] = <int32_t>(base + factor * number)
                if amounts:
                    amounts[kept] = amounts[k]
                kept += number >= 0
            start, ends[t] = ends[t], kept
    return kept


def tally(const int64_t[::1] offsets, const int32_t[::1] numbers, const float[::1] values,
          uint64_t salt, uint64_t[:, ::1] totals):
    """Add to totals[n] the count of feature n, and a signature of its tokens and values."""
    cdef int64_t t, k, last = offsets[offsets.shape[0] - 1]
    cdef uint64_t token, mark
    cdef uint32_t bits
    cdef bint valued = values is not None
    with nogil:
        for t in range(offsets.shape[0] - 1):
            mark = token = scramble(salt + t + 1)
            for k in range(offsets[t], offsets[t + 1]):
                if k + AHEAD < last and numbers[k + AHEAD] >= 0:
                    prefetch(&totals[numbers[k + AHEAD], 0])
                if valued:
                    memcpy(&bits, &values[k], 4)
                    mark = scramble(token + bits)
                if numbers[k] >= 0:
                    totals[numbers[k], 0] += 1
                    totals[numbers[k], 1] += mark


cdef inline uint64_t scramble(uint64_t value) noexcept nogil:
    cdef int _round
    for _round in range(3):
        value = scattered(value ^ (value >> 31))
    return value ^ (value >> 31)
