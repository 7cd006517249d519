"""The loops of layout.py over every firing."""

from libc.stdint cimport int32_t, int64_t

import numpy as np


def sum_pairs(firings, const int64_t[::1] tokens, const int32_t[::1] columns,
              const float[::1] weights, int64_t rows, int64_t labels):
    """Return each cell (row * labels + column) that some tokens touch, and the sum of its values.

    `tokens` come in order of their columns, so a row needs to recall only its latest cell.
    `weights` has a factor for each token, or is None.
    """
    cdef const int64_t[::1] offsets = firings.offsets
    cdef const int32_t[::1] fired = firings.rows
    cdef const float[::1] values = firings.values
    cdef int64_t i, t, k, size = 0, first = 0, found = 0
    cdef bint valued = values is not None, weighted = weights is not None
    cdef double weight
    for i in range(tokens.shape[0]):
        size += offsets[tokens[i] + 1] - offsets[tokens[i]]
    cells_array, sums_array = np.empty(size, np.int64), np.zeros(size)  # touched only as needed
    cdef int64_t[::1] cells = cells_array, latest = np.full(rows, -1, np.int64)
    cdef double[::1] sums = sums_array
    with nogil:
        for i in range(tokens.shape[0]):
            t = tokens[i]
            if i and columns[t] != columns[tokens[i - 1]]:
                first = found
            weight = weights[t] if weighted else 1
            for k in range(offsets[t], offsets[t + 1]):
                if latest[fired[k]] < first:
                    latest[fired[k]], cells[found] = found, fired[k] * labels + columns[t]
                    found += 1
                sums[latest[fired[k]]] += weight * values[k] if valued else weight
    return cells_array[:found].copy(), sums_array[:found].copy()


def drop_zeros(int64_t[::1] offsets, int32_t[::1] rows, float[::1] values):
    """Remove the entries of value 0, in place. Return how many are left, and if all are 1."""
    cdef int64_t t, k, start = 0, kept = 0, ones = 0
    cdef float value
    with nogil:
        for t in range(1, offsets.shape[0]):
            for k in range(start, offsets[t]):
                value = values[k]
                rows[kept], values[kept] = rows[k], value
                kept += value != 0
                ones += value == 1
            start, offsets[t] = offsets[t], kept
    return kept, ones == kept
