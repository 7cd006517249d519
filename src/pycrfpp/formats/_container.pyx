"""The inner loops of container.py: the checksum's sums, and front coding."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef enum:
    LANES = 8  # independent sums, which the compiler keeps in vector registers
    ROW_BYTES = 4 * LANES
    PAGE_BYTES = 1 << 16  # short enough that no sum overflows
    LONGEST_PREFIX = 255  # its length is stored in one byte

PAGE = PAGE_BYTES


def page_sums(const uint8_t[::1] data):
    """Return Fletcher's two sums for each lane of each whole page, as [pages, 2, LANES]."""
    sums = np.empty((data.shape[0] // PAGE_BYTES, 2, LANES), np.uint64)
    cdef uint64_t[:, :, ::1] out = sums
    cdef Py_ssize_t page
    with nogil:
        for page in range(out.shape[0]):
            sum_page(&data[page * PAGE_BYTES], &out[page, 0, 0])
    return sums


cdef void sum_page(const uint8_t* page, uint64_t* out) noexcept nogil:
    cdef uint64_t[LANES] first, second
    cdef uint32_t word
    cdef Py_ssize_t row, lane
    for lane in range(LANES):
        first[lane] = second[lane] = 0
    for row in range(PAGE_BYTES // ROW_BYTES):
        for lane in range(LANES):
            memcpy(&word, page + row * ROW_BYTES + 4 * lane, 4)  # the data may not be aligned
            first[lane] += word
            second[lane] += first[lane]
    for lane in range(LANES):
        out[lane], out[LANES + lane] = first[lane], second[lane]


def shared_prefixes(const uint8_t[::1] text, const int64_t[::1] offsets):
    """Return how many bytes each string shares with the start of the one before it."""
    prefixes = np.zeros(offsets.shape[0] - 1, np.uint8)
    cdef uint8_t[::1] out = prefixes
    cdef int64_t i, shared, most
    with nogil:
        for i in range(1, out.shape[0]):
            most = min(offsets[i] - offsets[i - 1], offsets[i + 1] - offsets[i], LONGEST_PREFIX)
            shared = 0
            while shared < most and text[offsets[i - 1] + shared] == text[offsets[i] + shared]:
                shared += 1
            out[i] = <uint8_t>shared
    return prefixes


def restore_prefixes(const uint8_t[::1] prefixes, const uint8_t[::1] suffixes,
                     const int64_t[::1] offsets):
    """Return the text of the whole strings. The caller has checked that all the lengths fit."""
    text = np.empty(offsets[prefixes.shape[0]], np.uint8)
    cdef uint8_t[::1] out = text
    cdef int64_t i, k, previous = 0, taken = 0
    with nogil:
        for i in range(prefixes.shape[0]):
            for k in range(prefixes[i]):
                out[offsets[i] + k] = out[previous + k]
            for k in range(offsets[i] + prefixes[i], offsets[i + 1]):
                out[k] = suffixes[taken]
                taken += 1
            previous = offsets[i]
    return text
