"""Add up gradients. NumPy's `out[places] += rows` makes two copies, and holds the GIL."""

from cython cimport floating
from libc.stdint cimport int64_t


def add_rows(floating[:, ::1] out, const int64_t[::1] places, const floating[:, ::1] rows):
    cdef Py_ssize_t i, j, width = out.shape[1]
    cdef floating* target
    cdef const floating* row
    with nogil:
        for i in range(places.shape[0]):
            target, row = &out[places[i], 0], &rows[i, 0]
            for j in range(width):
                target[j] += row[j]
