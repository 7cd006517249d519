"""Build, factor and solve with the small dense Hessians of hessian.py.

LAPACK is not used, because its results depend on the number of threads that it picks.
"""

from libc.math cimport sqrt
from libc.stdint cimport int64_t

import numpy as np


def build(const float[:, ::1] values, const double[:, ::1] marginals, const double[::1] weights,
          const int64_t[::1] columns, const int64_t[::1] labels):
    """Return the lower triangle of H [n, n], for n weights in order of their `labels`.

        H[a, b] = sum over tokens of weight * x[a] * x[b] * p[a] * ([a and b share a label] - p[b])

    Here x[a] = values[token, columns[a]] and p[a] = marginals[token, labels[a]].
    """
    cdef int64_t t, a, j, first, size = columns.shape[0]
    result = np.zeros((size, size))
    cdef double[:, ::1] out = result
    cdef double[::1] x = np.empty(size), px = np.empty(size)
    cdef double scale, others = 0
    with nogil:
        for t in range(values.shape[0]):
            first = 0
            for a in range(size if weights[t] else 0):
                if not a or labels[a] != labels[a - 1]:
                    first, others = a, 1 - marginals[t, labels[a]]
                    if others < 0.5:  # 1 - p would lose its digits
                        others = 0
                        for j in range(marginals.shape[1]):
                            others += marginals[t, j] if j != labels[a] else 0
                x[a] = values[t, columns[a]]
                px[a] = x[a] * marginals[t, labels[a]]
                scale = weights[t] * px[a]
                if scale:
                    add_scaled(&out[a, 0], &px[0], -scale, first)
                    add_scaled(&out[a, first], &x[first], scale * others, a + 1 - first)
    return result


cdef inline void add_scaled(double* out, const double* other, double scale,
                            int64_t count) noexcept nogil:
    cdef int64_t j
    for j in range(count):
        out[j] += scale * other[j]


def factor(double[:, ::1] matrix, const double[::1] least):
    """Overwrite the lower triangle of H with a lower triangular R such that H = R'R (Cholesky).

    A pivot that rounding has pushed below its `least` is raised to it.
    """
    cdef int64_t a, b
    cdef double pivot
    with nogil:
        for a in range(matrix.shape[0] - 1, -1, -1):
            matrix[a, a] = pivot = sqrt(max(matrix[a, a], least[a]))
            for b in range(a):
                matrix[a, b] /= pivot
            for b in range(a):
                if matrix[a, b]:
                    add_scaled(&matrix[b, 0], &matrix[a, 0], -matrix[a, b], b + 1)


def solve(const double[:, ::1] root, double[:, ::1] vectors):
    """Overwrite each row v of `vectors` with the inverse of R'R times v."""
    cdef int64_t k, a, b, size = root.shape[0]
    cdef double total
    with nogil:
        for k in range(vectors.shape[0]):
            for a in range(size - 1, -1, -1):
                vectors[k, a] /= root[a, a]
                add_scaled(&vectors[k, 0], &root[a, 0], -vectors[k, a], a)
            for a in range(size):
                total = vectors[k, a]
                for b in range(a):
                    total -= root[a, b] * vectors[k, b]
                vectors[k, a] = total / root[a, a]
