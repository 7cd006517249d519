cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from pycrfpp.features._hashing cimport scattered

cdef enum:
    WIDEST = 4  # bytes in a character
    HASH_BITS = 15  # room for the characters that a Chinese text uses, with few collisions
    RANGES = 2  # see characters.UNIFORM_RANGES

cdef enum Spelling:
    OWN, LOWER, SHAPE

cdef struct Character:
    uint32_t code
    uint8_t[3][WIDEST] spellings  # padded with zeros
    uint8_t[3] sizes
    uint8_t kind

cdef struct Answer:
    uint64_t run  # a 1, then the run's bytes
    bint decodes
    Character character


@cython.final
cdef class Alphabet:
    cdef str encoding
    cdef Answer* answers  # one for each single byte, and then the hashed ones
    cdef bint is_utf8

    cdef bint read_uniform(self, const uint8_t* text, Character* out) noexcept
    cdef int ask(self, bytes data, uint64_t run, Answer* stored) except -1

    cdef inline int read(self, const uint8_t* text, Py_ssize_t left, Character* out) except -1:
        """Read one character. Return whether it decoded; if not, it is a single byte."""
        cdef uint64_t run = 1
        cdef Answer* answer
        cdef Py_ssize_t size
        if text[0] >= 0xE4 and left >= 3 and self.is_utf8 and self.read_uniform(text, out):
            return True
        for size in range(1, min(left, <Py_ssize_t>WIDEST) + 1):
            run = run << 8 | text[size - 1]
            answer = self.answers + (text[0] if size == 1 else
                                     256 + (scattered(run) >> (64 - HASH_BITS)))
            if answer.run != run:
                self.ask((<const char*>text)[:size], run, answer)
            if size == 1 or answer.decodes:
                out[0] = answer.character
            if answer.decodes:
                return True
        return False
