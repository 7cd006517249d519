"""Split bytes into characters, in any encoding that has no shift state.

A character is the shortest run of bytes that decodes. Python is asked about a run when it is
first seen, and the answer is kept in a table of fixed size, where a newer one may replace it.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from pycrfpp.features import characters

cdef enum:
    ESCAPED = 0xDC00  # plus a byte that does not decode, as in Python's surrogateescape

cdef object OTHER = characters.KINDS.index("other")
cdef Character[RANGES] UNIFORM  # with the first code of each range
cdef uint32_t[RANGES] LAST_CODES
cdef uint8_t[0x10000] IS_NUMERAL


@cython.final
cdef class Alphabet:
    """Threads may share one: an answer is stored whole, and used, while the GIL is held."""

    def __cinit__(self, str encoding):
        self.encoding, self.is_utf8 = encoding, encoding == "utf-8"
        self.answers = <Answer*>PyMem_Calloc(256 + (1 << HASH_BITS), sizeof(Answer))
        if not self.answers:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.answers)

    cdef bint read_uniform(self, const uint8_t* text, Character* out) noexcept:
        """Read three bytes of UTF-8, if they spell a character of a uniform range."""
        cdef uint32_t code = (text[0] - 0xE0) << 12 | (text[1] & 0x3F) << 6 | text[2] & 0x3F
        cdef int k
        if text[1] >> 6 != 2 or text[2] >> 6 != 2:
            return False
        for k in range(RANGES):
            if UNIFORM[k].code <= code <= LAST_CODES[k] and not IS_NUMERAL[code]:
                out[0] = UNIFORM[k]
                out.code = code
                memcpy(out.spellings[<int>OWN], text, 3)
                memcpy(out.spellings[<int>LOWER], text, 3)
                return True
        return False

    cdef int ask(self, bytes data, uint64_t run, Answer* stored) except -1:
        described = characters.describe(data, self.encoding)
        cdef Character character = character_of(
            data, described or (ESCAPED + data[0], OTHER, data, data))
        stored[0] = Answer(run, described is not None, character)
        return 0


cdef Character character_of(bytes data, tuple described) except *:
    cdef Character character
    cdef bytes spelling
    cdef int i
    memset(&character, 0, sizeof(Character))
    character.code, character.kind, lower, shape = described
    for i, spelling in enumerate((data, lower if len(lower) <= WIDEST else data, shape)):
        memcpy(character.spellings[i], <const char*>spelling, len(spelling))
        character.sizes[i] = len(spelling)
    return character


cdef int describe_ranges() except -1:
    cdef int k
    for k, (first, last) in enumerate(characters.UNIFORM_RANGES):
        data = chr(ord(first) + 1).encode()  # the first is the numeral for one
        UNIFORM[k] = character_of(data, characters.describe(data, "utf-8"))
        UNIFORM[k].code, LAST_CODES[k] = ord(first), ord(last)
    for numeral in characters.HAN_NUMERALS:
        IS_NUMERAL[ord(numeral)] = True
    return 0


describe_ranges()
