cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from pycrfpp.features._hashing cimport Piece
from pycrfpp.features._keys cimport Plan
from pycrfpp.inference._contexts cimport MOST_KEYS, Contexts
from pycrfpp.kernels cimport Read

cdef enum:
    NEAR = 4  # lines share a probe if they stand within so many rows of its middle
    POSITIONS = MOST_KEYS
    WINDOW = POSITIONS - 2 * NEAR  # positions looked up together, so that waits for memory overlap

cdef struct Probe:  # a look-up that is made at each position
    Contexts table
    int64_t first  # the lowest offset of the lines that share it
    int64_t span  # the highest offset less the lowest


@cython.final
cdef class Lookup:
    cdef object owners
    cdef Plan plan  # with a line for each probe
    cdef Probe* probes
    cdef int64_t count  # of the probes
    cdef Read* reads  # [lines] each finds a row plus 1, or 0 if the model lacks the feature
    cdef bint* has_weights  # [lines] whether it finds the weights themselves instead
    cdef int64_t lines

    cdef void find(self, const uint32_t** found, uint64_t* keys, const Piece* cells, int64_t length,
                   int64_t start, int64_t count) noexcept nogil
