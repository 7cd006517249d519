cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from pycrfpp._scorer cimport Scorer
from pycrfpp.features._derive cimport Deriver, Speller
from pycrfpp.features._hashing cimport Piece
from pycrfpp.features._table cimport KeyTable
from pycrfpp.inference._lookup cimport Lookup
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._tokens cimport TableView

# All that is known of a type is one run of words:
#
#     float*   sums[S]     the summed weights of its features, for each offset that has many
#     Piece    kept[K]     the derived cells that lines which read several cells need
#     uint32_t rows[R]     for each line that reads this cell alone, its row plus 1, or else 0
ctypedef const uint32_t* Type

cdef struct Sum:
    int32_t offset  # of the cell from the token
    int32_t lines  # how many; the first lines are those of the first sum, and so on


@cython.final
cdef class TypeTable:
    cdef object owners, markers
    cdef int64_t column, labels
    cdef Deriver deriver
    cdef Lookup lookup
    cdef const Sum* sums
    cdef const int32_t* kept
    cdef const int32_t* evidence
    cdef int64_t sum_count, kept_count, evidence_count
    cdef int64_t first_piece, words  # where the pieces start in a type, and its size
    cdef readonly int64_t first_row

    cdef KeyTable numbers  # from the key of a cell to the number of its type
    cdef int64_t room
    cdef uint32_t* types  # [room, words]
    cdef float* weights  # [room, S, L]


@cython.final
cdef class TypeFinder:
    cdef TypeTable table
    cdef Scorer scorer
    cdef Speller speller
    cdef KeyTable seen
    cdef Growing memory, keys, misses, pieces, found, firings, new_types, new_weights
    cdef object marker_memory
    cdef Type* types  # [tokens] of the last table that was read
    cdef Type[8] markers  # for the NEAR rows before a sequence, then those after it

    cdef int64_t read(self, const TableView* table) except -2
