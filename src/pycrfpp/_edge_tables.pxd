# The potentials exp(path[t]) of edge features that read the input, straight from their weights.
#
# A token's *context* is the list of such features that fire at it. Tokens with the same context
# share one table, for as long as the weights stay the same and there is room.

cimport cython
from libc.stdint cimport int32_t, int64_t

from pycrfpp._lattice cimport Chain, Lattice
from pycrfpp.kernels cimport Firings, Matrix


@cython.final
cdef class EdgeTables:
    cdef dict arrays
    cdef Lattice lattice
    cdef int64_t size  # the floats from one table to the next: L * L, and then some zeros
    cdef int64_t count, capacity  # tables
    cdef float* tables  # [capacity, size]
    cdef int64_t* tokens  # [capacity] a token that has each table's context
    cdef int32_t* slots  # [mask + 1] for the hash of a context, the table last made for it
    cdef int64_t mask
    cdef float* shared  # [L, L] the scores of the edge features that fire everywhere

    cdef int reserve(self) except -1
    cdef void load_shared(self) noexcept nogil
    cdef bint give_potentials(self, Chain* chain, const Matrix* weights, const Firings* edges,
                              int64_t first) noexcept nogil
