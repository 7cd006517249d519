# Split bytes into characters, in any encoding that has no shift state.
#
# A character is the shortest run of bytes that decodes. Python is asked about a run when it is
# first seen, and the answer is kept in a table of fixed size, where a newer one may replace it.

cdef enum:
    WIDEST = 4  # bytes in a character
    HASH_BITS = 15
    ESCAPED = 0xDC00  # plus a byte that does not decode, as in Python's surrogateescape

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
@cython.internal
cdef class Alphabet:
    """Threads may share one: an answer is stored whole, and used, while the GIL is held."""

    cdef str encoding
    cdef Answer* answers

    def __cinit__(self, str encoding):
        self.encoding = encoding
        self.answers = <Answer*>PyMem_Calloc(256 + (1 << HASH_BITS), sizeof(Answer))
        if not self.answers:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.answers)

    cdef inline int read(self, const uint8_t* text, Py_ssize_t left, Character* out) except -1:
        """Read one character. Return whether it decoded; if not, it is a single byte."""
        cdef uint64_t run = 1
        cdef Answer* answer
        cdef Py_ssize_t size
        for size in range(1, min(left, <Py_ssize_t>WIDEST) + 1):
            run = run << 8 | text[size - 1]
            answer = self.answers + (text[0] if size == 1 else 256 + spread(run, HASH_BITS))
            if answer.run != run:
                self.ask((<const char*>text)[:size], run, answer)
            if size == 1 or answer.decodes:
                out[0] = answer.character
            if answer.decodes:
                return True
        return False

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


cdef object OTHER = characters.KINDS.index("other")


cdef inline uint64_t spread(uint64_t value, int bits) noexcept nogil:
    return (value * 0x9E3779B97F4A7C15ULL) >> (64 - bits)
