cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from pycrfpp.features._hashing cimport Piece


cdef struct Step:  # a macro
    int32_t row
    int32_t anchor  # 0 counts rows from the token, 1 from the first token and -1 from the last
    int32_t slot  # which of the plan's columns it reads
    int32_t padding  # the literal that stands for the first row after the sequence

cdef struct Output:  # names that are being spelled
    uint8_t* text
    int64_t size, room


@cython.final
cdef class Plan:
    cdef object owners
    cdef const int32_t* columns  # [slots] the columns that it reads
    cdef const int32_t* first_steps  # [lines + 1]
    cdef const Step* steps
    cdef const uint8_t* text  # of the literals
    cdef int64_t text_size
    cdef const int64_t* offsets
    cdef Piece* literals  # a line's first literal has its key in place of its digest
    cdef int64_t slots, reach, skip
    cdef readonly int64_t lines

    cdef void compose(self, uint64_t* keys, int64_t line, const Piece* cells, int64_t length,
                      int64_t start, int64_t count) noexcept nogil
    cdef int64_t padding(self, const Step* step, int64_t at, int64_t length) noexcept nogil
    cdef void put_literal(self, Output* out, int64_t i) noexcept nogil
