"""Split bytes into characters, in any encoding that has no shift state.

A character is the shortest run of bytes that decodes. Python is asked about a run when it is
first seen, and the answer is kept in a table of fixed size, where a newer one may replace it.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from pycrfpp.features import characters

cdef enum:
    ESCAPED = 0xDC00  # plus a byte that does not decode, as in Python's surrogateescape

cdef object OTHER = characters.KINDS.index("other")


@cython.final
cdef class Alphabet:
    """Threads may share one: an answer is stored whole, and used, while the GIL is held."""

    def __cinit__(self, str encoding):
        self.encoding = encoding
        self.answers = <Answer*>PyMem_Calloc(256 + (1 << HASH_BITS), sizeof(Answer))
        if not self.answers:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.answers)

    cdef int ask(self, bytes data, uint64_t run, Answer* stored) except -1:
        cdef Answer answer
        cdef bytes spelling
        cdef int i
        memset(&answer, 0, sizeof(Answer))
        described = characters.describe(data, self.encoding)
        answer.run, answer.decodes = run, described is not None
        code, kind, lower, shape = described or (ESCAPED + data[0], OTHER, data, data)
        answer.character.code, answer.character.kind = code, kind
        for i, spelling in enumerate((data, lower if len(lower) <= WIDEST else data, shape)):
            memcpy(answer.character.spellings[i], <const char*>spelling, len(spelling))
            answer.character.sizes[i] = len(spelling)
        stored[0] = answer
        return 0
