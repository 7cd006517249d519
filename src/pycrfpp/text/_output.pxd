cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from pycrfpp.text._tokens cimport TableView


cdef struct Results:  # for S sequences with T tokens in all
    int64_t ranks
    const int32_t* labels  # [ranks, T]
    const double* scores  # [S, ranks], minus infinity for a rank that does not exist
    const double* log_z  # [S], or NULL to print no headings
    const float* marginals  # [T, L], or NULL to print none
    bint ranked  # a heading gives the rank
    bint every_label  # all the marginals are printed, after the chosen label's

cdef struct Skipped:  # the skipped lines that are still to be printed; see table.py
    const uint8_t* text
    const int64_t* offsets
    const int64_t* places
    int64_t count


@cython.final
cdef class Printer:
    cdef object owners
    cdef const uint8_t* name_text
    cdef const int64_t* name_offsets
    cdef int64_t count, name_bytes, label_bytes

    cdef int64_t most_bytes(self, const TableView* table, int64_t text_bytes,
                            const Results* results) noexcept
    cdef uint8_t* put(self, uint8_t* out, const TableView* table, int64_t text_bytes,
                      const Results* results, const Skipped* lines) noexcept nogil
