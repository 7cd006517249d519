cimport cython
from libc.stdint cimport int32_t, int64_t

from pycrfpp._lattice cimport Lattice
from pycrfpp._scorer cimport Scorer


@cython.final
cdef class AgreeingLabellings:
    cdef Scorer scorer  # its lattice has the same chains, at the same positions
    cdef int32_t* likeliest  # [N] each position's known label, or else its most likely one
    cdef int32_t* no_labels  # [N] all -1
    cdef float* sums  # [N, L]

    cdef int reserve(self, int64_t size) except -1
    cdef void decode(self, Lattice free, const int64_t* chain_tokens) noexcept nogil
    cdef const float* add_marginals(self, const float* stored, int64_t start, int64_t stop,
                                    float weight) noexcept nogil
