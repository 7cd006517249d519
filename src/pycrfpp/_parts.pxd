# Labels with parts. A row of weights then has a column for each of the L labels, followed by one
# for each of the P parts, and a label's score is its own plus those of its parts.

cimport cython
from libc.stdint cimport int64_t

from pycrfpp._lattice cimport Lattice
from pycrfpp.kernels.tables cimport Tiles


@cython.final
cdef class PartScorer:
    cdef dict arrays
    cdef Lattice lattice  # its rows have room for the L + P columns
    cdef int64_t count, width  # P, and P padded to whole vectors
    cdef float* members  # [P, W] 1 where a label has a part, and else 0
    cdef Tiles tiles, transposed  # of `members`
    cdef float* sums  # [some rows, width]
    cdef float* zeros  # [W]

    cdef void add_to_labels(self, float* rows, int64_t count) noexcept nogil
    cdef void sum_into(self, float* out, const float* rows, int64_t count) noexcept nogil
    cdef void sum_over_labels(self, float* rows, int64_t count) noexcept nogil
