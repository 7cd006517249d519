cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from pycrfpp.features._hashing cimport Piece
from pycrfpp.features._keys cimport Plan
from pycrfpp.features._table cimport Slots
from pycrfpp.kernels cimport Read

cdef enum:
    NEAR = 4  # lines share a probe if they stand within so many rows of its middle
    WINDOW = 120  # tokens that are looked up together, so that their waits for memory overlap
    POSITIONS = WINDOW + 2 * NEAR

cdef struct Probe:  # a look-up that is made at each position
    Slots slots
    int64_t first  # the lowest offset of the lines that share it
    int64_t span  # the highest offset less the lowest


@cython.final
cdef class Lookup:
    cdef object owners
    cdef Plan plan  # with a line for each probe
    cdef Probe* probes
    cdef Read* reads
    cdef int64_t count, lines  # of the probes and of the reads

    cdef void find(self, const uint32_t** found, uint64_t* keys, const Piece* cells, int64_t length,
                   int64_t start, int64_t count) noexcept nogil
