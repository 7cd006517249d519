cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from pycrfpp._scorer cimport Scorer
from pycrfpp.features._derive cimport Deriver, Speller
from pycrfpp.features._hashing cimport Piece
from pycrfpp.features._table cimport KeyTable
from pycrfpp.inference._lookup cimport Lookup
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._tokens cimport TableView

# All that is known of a type is one record of 32-bit words:
#
#     Piece    kept[K]     the hashes that lines which read several cells are composed from
#     uint32_t rows[R]     for lines that read this cell alone, the row plus 1, or else 0
#     float    sums[S, L]  for groups of such lines, the sum of their weights instead
ctypedef const uint32_t* Type


@cython.final
cdef class TypeTable:
    cdef object owners, markers
    cdef int64_t column, labels
    cdef Deriver deriver  # None if macros only copy the cell
    cdef int64_t derived  # how many cells they make of it
    cdef Lookup lookup  # with the lines of each sum in turn, and then the R others
    cdef const int32_t* kept  # [K] derived cells
    cdef const Piece* literals  # [K] that follow them
    cdef const int32_t* sums  # [S] how many lines each has
    cdef const int32_t* evidence
    cdef int64_t kept_count, row_count, sum_count, evidence_count
    cdef readonly int64_t first_row, first_sum  # in a record
    cdef int64_t words  # in a record

    cdef KeyTable numbers  # from the key of a cell to the number of its type
    cdef int64_t room  # how many types fit
    cdef int64_t others  # how many more that the model does not know may be stored
    cdef uint32_t* types  # [room, words]


@cython.final
cdef class TypeFinder:
    cdef TypeTable table
    cdef Scorer scorer
    cdef Speller speller
    cdef KeyTable seen
    cdef dict arrays
    cdef Growing memory, misses, new_types
    cdef Piece* pieces  # [group, derived cells]
    cdef int64_t group  # how many new types are worked out together
    cdef const uint32_t** found
    cdef int32_t* rows  # [group, lines]
    cdef int64_t* offsets  # [group + 1]
    cdef float* sums  # [S, group, W]
    cdef int64_t margin
    cdef Type[8] markers  # those after a sequence, then those before the next
    cdef Type* types  # [positions] of the last table that was read, with a margin before it too

    cdef int start(self, const TableView* table, const int64_t* positions) except -1
    cdef int find(self, const TableView* table, const int64_t* positions, int64_t first,
                  int64_t count) except -1
    cdef int64_t finish(self, const TableView* table, const int64_t* positions) except -2
