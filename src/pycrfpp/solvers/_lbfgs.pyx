"""The passes of the solvers over their long vectors. Those of L-BFGS alone are in float32.

Each call does the slice [start, stop). It goes a piece at a time, so that every vector is read from
memory once.
"""

from cython cimport floating
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from pycrfpp.kernels cimport RowKernels, row_kernels

import numpy as np

from pycrfpp.kernels import variant_for

cdef enum:
    PIECE = 1024  # a piece of every vector fits in the first-level cache

cdef RowKernels FLOAT32 = row_kernels(variant_for(PIECE))[0]
cdef RowKernels FLOAT64 = row_kernels(variant_for(PIECE, float64=True))[0]


cdef inline double dot(const floating* a, const floating* b, int64_t count) noexcept nogil:
    cdef const RowKernels* kernels = &FLOAT32 if floating is float else &FLOAT64
    cdef int64_t j, whole = count & -kernels.lanes  # whole vectors; lanes is a power of two
    cdef floating total = 0
    if whole:
        kernels.dot_rows(&total, a, b, 1, whole)
    for j in range(whole, count):
        total += a[j] * b[j]
    return total


cdef inline double long_dot(const floating* a, const floating* b, int64_t count) noexcept nogil:
    cdef double total = 0
    while count > 0:
        total += dot(a, b, min(<int64_t>PIECE, count))
        a, b, count = a + PIECE, b + PIECE, count - PIECE
    return total


cdef inline void add_scaled(floating* out, const floating* other, floating factor,
                            int64_t count) noexcept nogil:
    cdef const RowKernels* kernels = &FLOAT32 if floating is float else &FLOAT64
    kernels.add_rows(out, 0, other, 0, factor, 1, count)


def inner(const floating[::1] a, const floating[::1] b):
    """Return a.b. Unlike BLAS's, the result does not depend on a number of threads."""
    cdef double total
    with nogil:
        total = long_dot(&a[0], &b[0], a.shape[0])
    return total


def penalty(const floating[::1] weights, const int64_t[::1] offsets, int64_t labels,
            const float[::1] l2, double l1, floating[::1] gradient, int64_t start, int64_t stop):
    """Return l1 |w| + l2[row] w^2 / 2 over some rows. Add the L2 part's slope to any `gradient`.

    `offsets` has the start of each row, or is None if each has all `labels`.
    """
    cdef bint sparse = offsets is not None, wanted = gradient is not None
    cdef double total = 0
    cdef int64_t row, j, first, last
    with nogil:
        while start < stop:
            row, start = start, start + 1
            while start < min(stop, row + PIECE // labels) and l2[start] == l2[row]:
                start += 1  # neighbours mostly have the same penalty, and make one longer loop
            first = offsets[row] if sparse else row * labels
            last = offsets[start] if sparse else start * labels
            total += l2[row] * long_dot(&weights[first], &weights[first], last - first) / 2
            if wanted:
                add_scaled(&gradient[first], &weights[first], l2[row], last - first)
            for j in range(first, last if l1 else first):
                total += l1 * fabs(weights[j])
    return total


def steepest(const float[::1] weights, const float[::1] gradient, double l1,
             float[::1] out, int64_t start, int64_t stop):
    """out = the smallest subgradient of the objective with its L1 term (Andrew and Gao, 2007)."""
    cdef int64_t j
    cdef float low, high, slope = <float>l1
    with nogil:
        for j in range(start, stop):
            low = gradient[j] + (slope if weights[j] > 0 else -slope)
            high = gradient[j] + (-slope if weights[j] < 0 else slope)
            out[j] = (low if low > 0 else 0) + (high if high < 0 else 0)


def differences(const float[::1] weights, const float[::1] old_weights,
                const float[::1] gradient, const float[::1] old_gradient, bint free_only,
                float[::1] move, float[::1] change, int64_t start, int64_t stop):
    """With `free_only`, ignore the change of gradient at weights that did not move."""
    cdef int64_t j
    cdef float step, rise
    with nogil:
        for j in range(start, stop):
            step, rise = weights[j] - old_weights[j], gradient[j] - old_gradient[j]
            move[j], change[j] = step, 0 if free_only & (step == 0) else rise


def history_products(const float[:, ::1] moves, const float[:, ::1] changes,
                     const float[::1] diagonal, const float[::1] slope,
                     const float[::1] change, int64_t start, int64_t stop):
    """For each pair (s, y), return s.g, y.Dg, s.c and y.Dc, for `slope` g and `change` c."""
    cdef float[PIECE] scaled_slope
    cdef float[PIECE] scaled_change
    cdef int64_t i, j, count
    products = np.zeros((4, moves.shape[0]))
    cdef double[:, ::1] out = products
    with nogil:
        while start < stop:
            count = min(<int64_t>PIECE, stop - start)
            for j in range(count):
                scaled_slope[j] = diagonal[start + j] * slope[start + j]
                scaled_change[j] = diagonal[start + j] * change[start + j]
            for i in range(moves.shape[0]):
                out[0, i] += dot(&moves[i, start], &slope[start], count)
                out[1, i] += dot(&changes[i, start], &scaled_slope[0], count)
                out[2, i] += dot(&moves[i, start], &change[start], count)
                out[3, i] += dot(&changes[i, start], &scaled_change[0], count)
            start += count
    return products


def combine_history(const float[:, ::1] moves, const float[:, ::1] changes,
                    const float[::1] diagonal, const float[::1] slope,
                    const double[::1] move_factors, const double[::1] change_factors,
                    double length, const float[::1] weights, float[::1] out, int64_t start,
                    int64_t stop):
    """out = -length D (g + changes' combination) - moves' combination. Return out.g.

    If `weights` are given, one that is zero may only move downhill.
    """
    cdef float[PIECE] piece
    cdef float[PIECE] moved
    cdef float of_change, of_move, factor = <float>-length
    cdef int64_t i, j, count
    cdef double total = 0
    cdef bint keep_signs = weights is not None
    with nogil:
        while start < stop:
            count = min(<int64_t>PIECE, stop - start)
            memcpy(piece, &slope[start], count * sizeof(float))
            memset(moved, 0, count * sizeof(float))
            for i in range(moves.shape[0]):
                of_change, of_move = <float>change_factors[i], <float>move_factors[i]
                for j in range(count):
                    piece[j] += of_change * changes[i, start + j]
                    moved[j] += of_move * moves[i, start + j]
            for j in range(count):
                piece[j] = piece[j] * (factor * diagonal[start + j]) - moved[j]
            if keep_signs:
                for j in range(count):
                    piece[j] = piece[j] if (
                        (weights[start + j] != 0) | (piece[j] * slope[start + j] < 0)) else 0
            memcpy(&out[start], piece, count * sizeof(float))
            total += dot(&piece[0], &slope[start], count)
            start += count
    return total


def advance(const float[::1] weights, const float[::1] direction, double length,
            bint stop_at_zero, float[::1] out, int64_t start, int64_t stop):
    """out = weights + length * direction. With `stop_at_zero`, no weight changes its sign."""
    cdef int64_t j
    cdef float value, factor = <float>length, floor = 0 if stop_at_zero else -INFINITY
    with nogil:
        for j in range(start, stop):
            value = weights[j] + factor * direction[j]
            out[j] = 0 if value * weights[j] < floor else value


def slope_along(const float[::1] weights, const float[::1] gradient, double l1,
                const float[::1] direction, int64_t start, int64_t stop):
    """Return the objective's derivative along `direction`. Under L1, zeros stay where they are."""
    cdef float[PIECE] piece
    cdef float weight, full, slope = <float>l1
    cdef int64_t j, count
    cdef double total = 0
    with nogil:
        if not l1:
            total, start = long_dot(&gradient[start], &direction[start], stop - start), stop
        while start < stop:
            count = min(<int64_t>PIECE, stop - start)
            for j in range(count):
                weight = weights[start + j]
                full = gradient[start + j] + (slope if weight > 0 else -slope)
                piece[j] = full if weight != 0 else 0
            total += dot(&piece[0], &direction[start], count)
            start += count
    return total
