cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from pycrfpp.features._derive cimport Deriver, Speller
from pycrfpp.features._hashing cimport Piece
from pycrfpp.features._table cimport KeyTable, Slots
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._tokens cimport TableView

cdef struct Value:  # a string, which is a span of `Values.text()`
    Piece piece
    int64_t start
    int64_t size

cdef struct Source:  # a view of a `plan.Source`
    int64_t column
    int64_t recipe
    int64_t lower
    const Slots* words
    const int32_t* constants
    bint tries_own_case
    const int32_t* given  # [tokens] in training, the constants that replace those of the list

cdef enum:  # A type's record has these numbers, and then the value of each source, or -1.
    CELL, IS_CAPITAL, HEAD


@cython.final
cdef class Values:
    cdef object plan
    cdef Deriver deriver
    cdef Speller speller  # its output is the text of all the values
    cdef Growing values, records, types, owner
    cdef KeyTable known_types  # from a cell to the start of its record
    cdef Source* sources
    cdef int64_t source_count, column_count, constant_count, constant_bytes
    cdef int32_t spelled  # the type that the speller holds, or -1

    cdef int read(self, const TableView* table, dict given) except -1
    cdef int32_t add_type(self, const uint8_t* cell, int64_t size) except -1
    cdef int32_t add_value(self, int64_t start) except -1
    cdef int spell(self, int32_t type_) except -1
    cdef int32_t compute(self, int32_t type_, int64_t source) except -1
    cdef int32_t find_in(self, const Slots* words, int32_t value) noexcept

    cdef inline const uint8_t* text(self) noexcept:
        """This holds until another value is computed."""
        return <const uint8_t*>self.speller.out.start

    cdef inline Value value(self, int32_t number) noexcept:
        return (<const Value*>self.values.start)[number]

    cdef inline int32_t* record(self, int32_t type_) noexcept:
        return <int32_t*>self.records.start + type_

    cdef inline int32_t type_at(self, int64_t token, int64_t column) noexcept:
        return (<const int32_t*>self.types.start)[token * self.column_count + column]

    cdef inline bint is_capital(self, int64_t token) noexcept:
        return self.record(self.type_at(token, 0))[<int>IS_CAPITAL]

    cdef inline int32_t of_type(self, int32_t type_, int64_t source) except -1:
        cdef int32_t number = self.record(type_)[HEAD + source]
        if number < 0:
            number = self.compute(type_, source)
            self.record(type_)[HEAD + source] = number
        return number

    cdef inline int32_t at(self, int64_t token, int64_t source) except -1:
        """Return the number of the value that a source has at a token."""
        if self.sources[source].given:
            return self.sources[source].given[token]
        return self.of_type(self.type_at(token, self.sources[source].column), source)
