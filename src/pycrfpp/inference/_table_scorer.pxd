cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from pycrfpp._scorer cimport Scorer
from pycrfpp.features._hashing cimport Piece
from pycrfpp.inference._lookup cimport Lookup
from pycrfpp.kernels cimport Read
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._tokens cimport TableView


cdef struct Rows:  # room for the `Firings` of one batch
    int64_t* offsets
    int32_t* rows


@cython.final
cdef class TableScorer:
    cdef Scorer scorer
    cdef Lookup listed, direct, edges  # these three fields and the next two are those of `Lookups`
    cdef int64_t margin
    cdef bint joins
    cdef object owners
    cdef PyObject** finders  # a TypeFinder for each column
    cdef int64_t finder_count
    cdef const uint32_t** found  # [probes, finders and direct lines, POSITIONS]
    cdef uint64_t* keys  # [probes, POSITIONS]
    cdef Read* weight_reads  # [direct lines] where `found` has their weights
    cdef Growing position_memory, piece_memory, state_memory, edge_memory
    cdef const int64_t* positions  # [tokens + 1]
    cdef Piece* pieces  # [positions, slots] of one run
    cdef Rows state_rows, edge_rows
    cdef TableView table

    cdef int64_t read(self, const TableView* table) except -2
    cdef void buildLattice(self, int64_t first, int64_t last) noexcept nogil
