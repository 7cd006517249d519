cimport cython
from libc.stdint cimport int64_t, uint8_t

from pycrfpp.features._alphabet cimport Alphabet
from pycrfpp.text._growing cimport Growing

cdef enum Place:  # of a token in a name. `plan.PLACES` has their letters.
    SINGLE, BEGINNING, INSIDE, END, PLACES


@cython.final
cdef class Matcher:
    cdef Alphabet alphabet
    cdef Growing text, spans  # the joined tokens, and each one's start and stop
    cdef bint is_spaced  # is the last character so far
    # What `find` found: for each token, a run of PLACES * lexicon + place, rising.
    cdef Growing offsets, codes

    cdef void clear(self) noexcept
    cdef int add(self, const uint8_t* token, int64_t size) except -1
    cdef int find(self, lexicons, const int64_t* sequences, int64_t count) except -1
    cdef int cover(self, int64_t first, int64_t last, int64_t lexicon) except -1
    cdef int group_by_token(self, int64_t tokens) except -1
