# Match Wapiti's regular expressions in time that is linear in the token's length.
#
# A pattern is a row of items, so a set of them fits one word (see patterns.py). A backward pass
# finds live[i]: the items from which the rest of the pattern matches at character i. A forward
# walk then makes each choice that a backtracking matcher would end up with, and never goes back.

from libc.stdint cimport uint32_t, uint64_t

from pycrfpp.features._alphabet cimport Character


cdef struct Pattern:
    uint64_t first, optional, repeated, literal
    uint32_t[64] codes
    uint64_t[16] by_kind
    bint at_start, at_end

cdef struct Span:
    Py_ssize_t start, stop


cdef inline uint64_t items_taking(const Pattern* pattern, const Character* character) noexcept:
    cdef uint64_t items = pattern.by_kind[character.kind], rest = pattern.literal
    cdef int bit = 0
    while rest:
        items |= (rest & (pattern.codes[bit] == character.code)) << bit
        rest >>= 1
        bit += 1
    return items


cdef inline uint64_t with_skips(uint64_t live, uint64_t skippable) noexcept:
    """Add the items that reach a live one by matching nothing. A carry runs along each such row."""
    cdef uint64_t nearest = (live << 1) & skippable
    return live | nearest | (((nearest + skippable) ^ skippable) & skippable)


cdef inline Span search(const Pattern* pattern, const Character* token, Py_ssize_t length,
                        uint64_t* live) noexcept:
    """Return the leftmost match, or a start of -1. `live` has room for length + 1 words."""
    cdef uint64_t skippable = pattern.optional | pattern.repeated, going_on, item = pattern.first
    cdef Py_ssize_t i, start = 0
    live[length] = with_skips(1, skippable)
    for i in range(length - 1, -1, -1):
        going_on = ((live[i + 1] << 1) & ~pattern.repeated) | (live[i + 1] & pattern.repeated)
        going_on &= items_taking(pattern, token + i)
        live[i] = with_skips(going_on | (not pattern.at_end), skippable)

    while not live[start] & item:
        if pattern.at_start or start == length:
            return Span(-1, -1)
        start += 1
    i = start
    while item > 1:
        if item & pattern.repeated:  # takes as little as it can
            while not live[i] & (item >> 1):
                i += 1
        elif i < length and item & items_taking(pattern, token + i) & (live[i + 1] << 1):
            i += 1  # an optional item takes its character whenever the rest still matches
        item >>= 1
    return Span(start, i)
