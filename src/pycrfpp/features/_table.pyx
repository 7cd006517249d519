"""Probe the hash table that index.py owns, and pass over arrays of feature numbers.

The table is uint32[capacity, 3], with linear probing. It always has an empty slot.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from pycrfpp.support.memory cimport address, prefetch, writable

import numpy as np

cdef struct Slot:
    uint32_t[2] key
    uint32_t number  # one more than the feature's number; 0 in an empty slot

cdef uint64_t SILENT = <uint64_t>-1  # stands where a feature does not fire
cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL
cdef enum:
    AHEAD = 64  # probes in flight
    GROUP = 512


cdef inline uint64_t home(uint64_t key, uint64_t capacity) noexcept nogil:
    return ((key * GOLDEN) >> 32) * capacity >> 32


cdef inline uint64_t key_in(const Slot* slot) noexcept nogil:
    cdef uint64_t key
    memcpy(&key, slot.key, 8)
    return key


cdef inline Slot* probe(Slot* slots, uint64_t capacity, uint64_t key) noexcept nogil:
    """Return the slot that holds the key, or the empty one where it belongs."""
    cdef uint64_t i = home(key, capacity)
    while (key_in(slots + i) != key) & (slots[i].number != 0):
        i = i + 1 if i + 1 < capacity else 0
    return slots + i


cdef inline void prefetch_home(const Slot* slots, uint64_t capacity, uint64_t key) noexcept nogil:
    cdef const Slot* slot = slots + home(key, capacity)
    prefetch(slot)
    prefetch(<const char*>slot + 3 * sizeof(Slot) - 1)


def find(table, wanted):
    """Return each key's number, or -1.

    How far a probe goes cannot be predicted, so a group of keys takes one step at a time, and
    those that are not settled go on a list.
    """
    cdef int64_t i, j, at, left, unsettled, start = 0, capacity = len(table), count = len(wanted)
    numbers = np.empty(count, np.int32)
    cdef int32_t* out = <int32_t*>address(numbers, 4)
    cdef const Slot* slots = <const Slot*>address(table, 4)
    cdef const uint64_t* keys = <const uint64_t*>address(wanted, 8)
    cdef int64_t[GROUP] open_keys, open_slots
    with nogil:
        for i in range(min(count, <int64_t>AHEAD)):
            prefetch_home(slots, capacity, keys[i])
        while start < count:
            left = 0
            for i in range(start, min(start + GROUP, count)):
                if i + AHEAD < count:
                    prefetch_home(slots, capacity, keys[i + AHEAD])
                open_keys[left], open_slots[left] = i, home(keys[i], capacity)
                left += not settles(slots + open_slots[left], keys[i], &out[i])
            while left:
                unsettled, left = left, 0
                for j in range(unsettled):
                    i, at = open_keys[j], open_slots[j] + 1 if open_slots[j] + 1 < capacity else 0
                    open_keys[left], open_slots[left] = i, at
                    left += not settles(slots + at, keys[i], &out[i])
            start += GROUP
    return numbers


cdef inline bint settles(const Slot* slot, uint64_t key, int32_t* number) noexcept nogil:
    number[0] = <int32_t>slot.number - 1
    return (key_in(slot) == key) | (slot.number == 0)


def insert(uint32_t[:, ::1] table, int64_t size, const uint64_t[::1] keys, int32_t[::1] out):
    """Number new keys from `size` on, and write each key's number. Return where new ones were."""
    news = np.empty(keys.shape[0], np.int64)
    cdef int64_t[::1] new = news
    cdef Slot* slots = <Slot*>&table[0, 0]
    cdef Slot* slot
    cdef int64_t i, added = 0, capacity = table.shape[0], count = keys.shape[0]
    with nogil:
        for i in range(count):
            if i + AHEAD < count:
                prefetch_home(slots, capacity, keys[i + AHEAD])
            slot = probe(slots, capacity, keys[i])
            if not slot.number and keys[i] != SILENT:
                new[added] = i
                added += 1
                memcpy(slot.key, &keys[i], 8)
                slot.number = <uint32_t>(size + added)
            out[i] = <int32_t>slot.number - 1
    return news[:added]


def rehash(const uint32_t[:, ::1] old, uint32_t[:, ::1] new):
    cdef const Slot* slots = <const Slot*>&old[0, 0]
    cdef Py_ssize_t i
    with nogil:
        for i in range(old.shape[0]):
            if slots[i].number:
                probe(<Slot*>&new[0, 0], new.shape[0], key_in(slots + i))[0] = slots[i]


def renumber(offsets, numbers, values, const int32_t[::1] mapping, int64_t factor, int64_t base):
    """In place, turn each number n into base + factor * mapping[n]. Return how many are left.

    Negative numbers, before or after the mapping, are dropped. `mapping` and `values` may be None.
    """
    cdef int64_t* ends = <int64_t*>writable(offsets, 8)
    cdef int32_t* out = <int32_t*>writable(numbers, 4)
    cdef float* amounts = <float*>writable(values, 4)
    cdef int64_t t, k, number, start = 0, kept = 0, count = len(offsets)
    cdef bint mapped = mapping is not None
    with nogil:
        for t in range(1, count):
            for k in range(start, ends[t]):
                number = out[k]
                if mapped and number >= 0:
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
        value = (value ^ (value >> 31)) * GOLDEN
    return value ^ (value >> 31)
