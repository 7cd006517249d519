cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from pycrfpp._lattice cimport Chain
from pycrfpp._scorer cimport Scorer
from pycrfpp.features._hashing cimport Piece
from pycrfpp.inference._lookup cimport Lookup
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._tokens cimport TableView


cdef struct Rows:  # room for the `Firings` of one sequence
    int64_t* offsets
    int32_t* rows


@cython.final
cdef class TableScorer:
    cdef Scorer scorer
    cdef Lookup states, edges
    cdef object owners
    cdef const int32_t* copied  # the columns that are hashed where they stand
    cdef PyObject** finders  # a TypeFinder for each of the other columns
    cdef int64_t copied_count, finder_count
    cdef const uint32_t** found  # [probes and finders, POSITIONS]
    cdef uint64_t* keys  # as many
    cdef Growing piece_memory, state_memory, edge_memory
    cdef Piece* pieces  # [tokens, slots] of one sequence
    cdef Rows state_rows, edge_rows
    cdef TableView table
    cdef bint sums_directly  # without listing the rows first

    cdef int64_t read(self, const TableView* table) except -2
    cdef const Chain* buildLattice(self, int64_t first, int64_t last) noexcept nogil
