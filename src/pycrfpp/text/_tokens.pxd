cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from pycrfpp.support.memory cimport address, int32s_of, int64s_of
from pycrfpp.text._growing cimport Growing


cdef struct TableView:  # the arrays of a `Table`, which documents them
    const uint8_t* text
    const int32_t* cells
    const int32_t* rows
    const int64_t* sequences
    int64_t count  # of the sequences


@cython.final
cdef class Tokens:
    cdef Growing text, cells, rows, sequences
    cdef str encoding  # None for UTF-8
    cdef int64_t count  # of the tokens
    cdef int64_t fewest_cells  # in a row
    cdef bint has_text

    cdef int clear(self) except -1
    cdef int add_numbered(self, sequence, int64_t number) except -1
    cdef int add_sequence(self, sequence) except -1
    cdef int add_cell(self, cell) except -1
    cdef int add_characters(self, str text, Py_ssize_t start, Py_ssize_t stop,
                            bint substitutes) except -1
    cdef int add_line(self, line, int64_t columns) except -1
    cdef int split_line(self, Py_ssize_t start, Py_ssize_t stop, int64_t columns) except -1
    cdef int split_text(self) except -1
    cdef int keep_first(self, int64_t count) except -1
    cdef int end_row(self) except -1
    cdef TableView view(self) noexcept
    cdef TableView view_as_one(self) except *


cdef inline TableView view_of(table) except *:
    return TableView(<const uint8_t*>address(table.text, 1), int32s_of(table.cells),
                     int32s_of(table.rows), int64s_of(table.sequences), len(table.sequences) - 1)


cdef inline const int32_t* cell_at(const TableView* table, int64_t token,
                                   int64_t column) noexcept nogil:
    """Return the start and the stop of a cell in the text."""
    return table.cells + 2 * (table.rows[token] + column)
