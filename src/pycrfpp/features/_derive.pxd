cimport cython
from libc.stdint cimport int32_t, uint8_t

from pycrfpp.features._alphabet cimport Alphabet, Character, Spelling
from pycrfpp.features.matching cimport Pattern, Span
from pycrfpp.text._growing cimport Growing

cdef enum Action:
    COPY, PREFIX, SUFFIX, OUTLINE, TYPE, TEST, MATCH

cdef struct Recipe:  # for one derived column
    int32_t column  # the one that it is made from
    Action action
    Spelling spelling
    Py_ssize_t length
    Pattern pattern


@cython.final
cdef class Deriver:
    cdef Alphabet alphabet
    cdef Recipe* recipes
    cdef Py_ssize_t width


@cython.final
cdef class Speller:
    cdef Growing out, storage, scratch
    cdef Character* token  # the one at hand, in `storage`
    cdef Py_ssize_t length

    cdef int split(self, Alphabet alphabet, const uint8_t* text, Py_ssize_t size) except -1
    cdef int apply(self, const Recipe* recipe) except -1
    cdef int put(self, const char* text, Py_ssize_t size) except -1
    cdef int put_span(self, Span span, int spelling) except -1
    cdef int put_shape(self, Py_ssize_t longest_run) except -1
    cdef int put_type(self) except -1
