"""Find the names of lexicons among tokens.

A name must match however it was split into tokens: "L'Express" may be one token or three. So both
names and sentences are first *joined*. Their tokens are put end to end, with a space only between
two letters or digits of a script that has case, where it tells "to by" from "Toby".
"""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcmp, memcpy

from pycrfpp.features._alphabet cimport Alphabet, Character
from pycrfpp.support.memory cimport address
from pycrfpp.text._growing cimport Growing

import numpy as np

from pycrfpp.features import characters

cdef object INT32 = np.dtype(np.int32), UINT8 = np.dtype(np.uint8)
cdef int SPACED = sum([1 << characters.KINDS.index(kind)
                       for kind in ("upper", "lower", "digit")])

cdef enum:
    MOST_TOKENS = 32  # in a match, which keeps the search linear whatever the lexicon holds


def join(words, Alphabet alphabet):
    """Join some `Strings`. Return the text, and [words, 2] where each starts and stops in it."""
    cdef const uint8_t* text = <const uint8_t*>address(words.text, 1)
    cdef const int64_t[::1] offsets = words.offsets
    cdef Growing out = Growing()
    cdef Character character
    cdef int64_t t, at, size
    cdef bint is_spaced = False  # is the last character so far
    result = np.empty((offsets.shape[0] - 1, 2), np.int64)
    cdef int64_t[:, ::1] spans = result
    for t in range(spans.shape[0]):
        at, size = offsets[t], offsets[t + 1] - offsets[t]
        while at < offsets[t + 1]:
            alphabet.read(text + at, offsets[t + 1] - at, &character)
            if at == offsets[t] and is_spaced and SPACED >> character.kind & 1:
                (<char*>out.extend(1))[0] = b" "
            is_spaced = SPACED >> character.kind & 1
            at += character.sizes[0]
        spans[t, 0], spans[t, 1] = out.size, out.size + size
        if size:
            memcpy(out.extend(size), text + offsets[t], size)
    return out.array(UINT8), result


def find(names, joined, const int64_t[:, ::1] spans, const int64_t[::1] sequences):
    """Return [matches, 3]: a first token, the token after the last, and the number of a name.

    `names` are sorted `Strings`, and `joined` and `spans` are from `join`.
    """
    cdef const uint8_t* text = <const uint8_t*>address(joined, 1)
    cdef const uint8_t* name_text = <const uint8_t*>address(names.text, 1)
    cdef const int64_t[::1] offsets = names.offsets
    cdef Growing matches = Growing()
    cdef int64_t s, first, last, size, low, count = offsets.shape[0] - 1
    cdef const uint8_t* wanted
    for s in range(sequences.shape[0] - 1):
        for first in range(sequences[s], sequences[s + 1]):
            wanted, low = text + spans[first, 0], 0
            for last in range(first, min(first + MOST_TOKENS, sequences[s + 1])):
                size = spans[last, 1] - spans[first, 0]
                low = first_not_below(name_text, &offsets[0], low, count, wanted, size)
                while low < count and offsets[low + 1] - offsets[low] == size:
                    if memcmp(name_text + offsets[low], wanted, size):
                        break
                    matches.add_int32(<int32_t>first)
                    matches.add_int32(<int32_t>last + 1)
                    matches.add_int32(<int32_t>low)
                    low += 1
                if (low == count or offsets[low + 1] - offsets[low] < size
                        or memcmp(name_text + offsets[low], wanted, size)):
                    break  # no longer name begins with these tokens
    return matches.array(INT32).reshape(-1, 3)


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
