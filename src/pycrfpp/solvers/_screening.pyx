"""The loops of working_set.py, which finds the rows of weights that an L1 term leaves at zero.

`stored` is the stochastic solver's residuals, a row for each token. Their *gradient* is the sum,
for each feature, of its values times the residuals of its tokens.
"""

from libc.math cimport fabsf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from pycrfpp._scorer cimport firings_of, matrix_of
from pycrfpp.kernels cimport Firings, Matrix
from pycrfpp.support.memory cimport prefetch

import numpy as np

cdef enum:
    AHEAD = 160  # firings, which covers the time that memory takes to answer


cdef inline int64_t start_of(const Matrix* matrix, int64_t row) noexcept nogil:
    return matrix.offsets[row] if matrix.offsets else row * matrix.labels


cdef inline float largest_size(const float* values, int64_t count) noexcept nogil:
    """Sizes are in the order of their bits, and a compiler vectorises a maximum of integers."""
    cdef int32_t bits, most = 0
    cdef int64_t j
    cdef float largest
    for j in range(count):
        memcpy(&bits, values + j, 4)
        most = max(most, bits & 0x7FFFFFFF)
    memcpy(&largest, &most, 4)
    return largest


def largest_in_rows(weights):
    """Return the largest absolute value in each row."""
    cdef Matrix matrix = matrix_of(weights)
    cdef float[::1] out = np.empty(weights.rows, np.float32)
    cdef int64_t row, start
    with nogil:
        for row in range(out.shape[0]):
            start = start_of(&matrix, row)
            out[row] = largest_size(matrix.values + start, start_of(&matrix, row + 1) - start)
    return np.asarray(out)


def bound_gradient(const float[:, ::1] stored, firings, int64_t rows):
    """Return for each row a number that no entry of the gradient exceeds in size."""
    cdef Firings at = firings_of(firings)
    cdef float[::1] out = np.zeros(rows, np.float32)
    cdef int64_t t, k, last = at.offsets[stored.shape[0]] - 1
    cdef float size
    with nogil:
        for t in range(stored.shape[0]):
            size = largest_size(&stored[t, 0], stored.shape[1])
            for k in range(at.offsets[t], at.offsets[t + 1]):
                prefetch(&out[at.rows[min(k + AHEAD, last)]])
                out[at.rows[k]] += size * fabsf(at.values[k]) if at.values else size
    return np.asarray(out)


def add_gradient(const float[:, ::1] stored, firings, const int32_t[::1] places, target):
    """Add row r of the gradient to row places[r] of `target`, unless that is negative."""
    cdef Firings at = firings_of(firings)
    cdef Matrix matrix = matrix_of(target)
    cdef int64_t t, k, j, place, start, last = at.offsets[stored.shape[0]] - 1
    cdef const float* residual
    cdef float value
    with nogil:
        for t in range(stored.shape[0]):
            residual = &stored[t, 0]
            for k in range(at.offsets[t], at.offsets[t + 1]):
                prefetch(&places[at.rows[min(k + AHEAD, last)]])
                place = places[at.rows[k]]
                if place < 0:
                    continue
                start, value = start_of(&matrix, place), at.values[k] if at.values else 1
                if matrix.offsets:
                    for j in range(start, matrix.offsets[place + 1]):
                        matrix.values[j] += value * residual[matrix.columns[j]]
                else:
                    for j in range(matrix.labels):
                        matrix.values[start + j] += value * residual[j]


def copy_rows(source, target, const int32_t[::1] places):
    """Copy row n of `source` to row places[n] of `target`, unless that is negative.

    The two rows must have the same columns.
    """
    cdef Matrix old = matrix_of(source), new = matrix_of(target)
    cdef int64_t n, start
    with nogil:
        for n in range(places.shape[0]):
            if places[n] >= 0:
                start = start_of(&old, n)
                memcpy(new.values + start_of(&new, places[n]), old.values + start,
                       (start_of(&old, n + 1) - start) * sizeof(float))
