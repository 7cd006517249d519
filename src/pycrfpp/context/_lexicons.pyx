"""Find the names of lexicons among tokens.

A name must match however it was split into tokens: "L'Express" may be one token or three. So both
names and sentences are first *joined*. Their tokens are put end to end, with a space only between
two letters or digits of a script that has case, where it tells "to by" from "Toby".
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy

from pycrfpp.features._alphabet cimport Alphabet, Character
from pycrfpp.support.memory cimport address, int64s_of
from pycrfpp.text._growing cimport Growing

import numpy as np

from pycrfpp.features import characters

cdef int SPACED = sum([1 << characters.KINDS.index(kind)
                       for kind in ("upper", "lower", "digit")])

cdef enum:
    MOST_TOKENS = 32  # in a match, which keeps the search linear whatever the lexicon holds


def join(words, Alphabet alphabet):
    """Join some `Strings`. Return the text, and [words, 2] where each starts and stops in it."""
    cdef const uint8_t* text = <const uint8_t*>address(words.text, 1)
    cdef const int64_t[::1] offsets = words.offsets
    cdef Matcher matcher = Matcher(alphabet)
    cdef int64_t t
    for t in range(offsets.shape[0] - 1):
        matcher.add(text + offsets[t], offsets[t + 1] - offsets[t])
    spans = matcher.spans.array(np.dtype(np.int64)).reshape(-1, 2)
    return matcher.text.array(np.dtype(np.uint8)), spans


@cython.final
cdef class Matcher:
    """One thread's workspace. Add the tokens, in lower case, and then find the names."""

    def __cinit__(self, Alphabet alphabet):
        self.alphabet, self.text, self.spans = alphabet, Growing(), Growing()
        self.offsets, self.codes = Growing(), Growing()

    cdef void clear(self) noexcept:
        self.text.size = self.spans.size = self.is_spaced = 0

    cdef int add(self, const uint8_t* token, int64_t size) except -1:
        cdef Character character
        cdef int64_t at = 0
        while at < size:
            self.alphabet.read(token + at, size - at, &character)
            if not at and self.is_spaced and SPACED >> character.kind & 1:
                (<char*>self.text.extend(1))[0] = b" "
            self.is_spaced = SPACED >> character.kind & 1
            at += character.sizes[0]
        self.spans.add_int64(self.text.size)
        memcpy(self.text.extend(size), token, size)
        return self.spans.add_int64(self.text.size)

    cdef int find(self, lexicons, const int64_t* sequences, int64_t count) except -1:
        """Search each of `count` sequences for the names of some `Lexicons`."""
        names = lexicons.names
        cdef const uint8_t* text = <const uint8_t*>address(names.text, 1)
        cdef const int64_t* offsets = int64s_of(names.offsets)
        cdef const uint16_t* owners = <const uint16_t*>address(lexicons.owners, 2)
        cdef const int64_t* spans = <const int64_t*>self.spans.start
        cdef const uint8_t* wanted
        cdef int64_t s, first, last, size, low, high = len(names.offsets) - 1
        self.codes.size = 0
        for s in range(count):
            for first in range(sequences[s], sequences[s + 1]):
                wanted, low = <const uint8_t*>self.text.start + spans[2 * first], 0
                for last in range(first, min(first + MOST_TOKENS, sequences[s + 1])):
                    size = spans[2 * last + 1] - spans[2 * first]
                    low = first_not_below(text, offsets, low, high, wanted, size)
                    while low < high and offsets[low + 1] - offsets[low] == size:
                        if memcmp(text + offsets[low], wanted, size):
                            break
                        self.cover(first, last, owners[low])
                        low += 1
                    if (low == high or offsets[low + 1] - offsets[low] < size
                            or memcmp(text + offsets[low], wanted, size)):
                        break  # no longer name begins with these tokens
        return self.group_by_token(sequences[count])

    cdef int cover(self, int64_t first, int64_t last, int64_t lexicon) except -1:
        """Note a code for each token of a name. Until they are sorted, the token is above it."""
        cdef int64_t t, place
        for t in range(first, last + 1):
            if t == first:
                place = SINGLE if t == last else BEGINNING
            else:
                place = END if t == last else INSIDE
            self.codes.add_int64(t << 32 | (PLACES * lexicon + place))
        return 0

    cdef int group_by_token(self, int64_t tokens) except -1:
        cdef int64_t* offsets = <int64_t*>self.offsets.refill(8 * (tokens + 1))
        cdef int64_t t, k = 0, kept = 0, previous = -1, count = self.codes.size // 8
        cdef int64_t* found = <int64_t*>self.codes.extend(0) - count  # never NULL
        qsort(found, count, 8, compare)
        offsets[0] = 0
        for t in range(tokens):
            while k < count and found[k] >> 32 == t:
                if found[k] != previous:
                    previous = found[k]
                    found[kept] = previous - (t << 32)
                    kept += 1
                k += 1
            offsets[t + 1] = kept
        return 0


cdef int compare(const void* first, const void* second) noexcept nogil:
    cdef int64_t a = (<const int64_t*>first)[0], b = (<const int64_t*>second)[0]
    return (a > b) - (a < b)


cdef inline int64_t first_not_below(const uint8_t* text, const int64_t* offsets, int64_t low,
                                    int64_t high, const uint8_t* wanted, int64_t size) noexcept:
    cdef int64_t middle, length
    cdef int order
    while low < high:
        middle = (low + high) // 2
        length = offsets[middle + 1] - offsets[middle]
        order = memcmp(text + offsets[middle], wanted, min(length, size))
        if order < 0 or (order == 0 and length < size):
            low = middle + 1
        else:
            high = middle
    return low
