# A name's key is a polynomial hash modulo the prime 2^61 - 1, so that keys compose:
#
#     key(a + b) = key(a) * BASE^len(b) + digest(b),    key("") = 1, digest("") = 0
#
# Equal strings get equal keys however they were put together, which is CRF++'s rule. Two given
# strings of n bytes collide for at most n of the 2^61 bases. No key is ever saved.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

cdef extern from * nogil:
    """
    #ifdef _MSC_VER
    #include <intrin.h>
    #endif
    #define PRIME ((UINT64_C(1) << 61) - 1)
    #define SILENT UINT64_MAX
    /* a * b + c modulo PRIME, left under 2^61 + 8. b and c must be under that bound, and
       a under twice it. */
    static inline uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t c) {
    #ifdef _MSC_VER
        uint64_t low = a * b, high = __umulh(a, b);
    #else
        unsigned __int128 product = (unsigned __int128)a * b;
        uint64_t low = (uint64_t)product, high = (uint64_t)(product >> 64);
    #endif
        uint64_t sum = (low & PRIME) + (high << 3 | low >> 61) + c;
        return (sum & PRIME) + (sum >> 61);
    }
    """
    const uint64_t PRIME
    const uint64_t SILENT  # no name's key: it stands where a feature does not fire
    uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t c)

cdef struct Piece:  # all that must be known of a string to append it to a key
    uint64_t digest
    uint64_t power  # BASE ** length

cdef enum:
    STEP = 7  # bytes hashed at a time; the sum of so many terms still fits a word

cdef uint64_t[STEP + 1] POWERS  # of the base
cdef uint64_t[STEP][256] TERMS  # what each byte adds to a digest, at each distance from the end


cdef inline uint64_t reduced(uint64_t value) noexcept nogil:
    return value - PRIME if value >= PRIME else value


cdef inline uint64_t word_before(const uint8_t* text, int64_t stop, int64_t length) noexcept nogil:
    """Return the `length` bytes before text[stop], which are at most STEP, at the top of a word.

    A CPU cannot predict the length. So, where the text allows, we read the whole word that ends
    there and zero the bytes that are not wanted.
    """
    cdef uint64_t word = 0
    cdef int64_t k
    if stop >= 8:
        memcpy(&word, text + stop - 8, 8)  # little-endian, as are all the supported platforms
        return word & ~(<uint64_t>-1 >> 8 * length)
    for k in range(stop - length, stop):
        word = word >> 8 | <uint64_t>text[k] << 56
    return word


cdef inline uint64_t short_digest(const uint8_t* text, int64_t stop, int64_t length) noexcept nogil:
    """Return the digest of the `length` bytes before text[stop]. A zero byte adds nothing."""
    cdef uint64_t word = word_before(text, stop, length), total = 0
    cdef int64_t distance
    for distance in range(STEP):
        total += TERMS[distance][<uint8_t>(word >> 8 * (7 - distance))]
    return (total & PRIME) + (total >> 61)


cdef inline Piece piece_of(const uint8_t* text, int64_t start, int64_t stop) noexcept nogil:
    """Hash text[start:stop]. Bytes from text[0] on may be read."""
    cdef int64_t length = min(stop - start, <int64_t>STEP)
    cdef Piece piece = Piece(short_digest(text, start + length, length), POWERS[length])
    start += STEP
    while start < stop:
        length = min(stop - start, <int64_t>STEP)
        piece.digest = multiply_add(piece.digest, POWERS[length],
                                    short_digest(text, start + length, length))
        piece.power = multiply_add(piece.power, POWERS[length], 0)
        start += STEP
    return piece


cdef inline uint64_t followed_by(uint64_t key, Piece piece) noexcept nogil:
    return multiply_add(key, piece.power, piece.digest)


cdef inline uint64_t key_of(const uint8_t* text, int64_t start, int64_t stop) noexcept nogil:
    cdef Piece piece = piece_of(text, start, stop)
    cdef uint64_t key = piece.power + piece.digest
    return reduced((key & PRIME) + (key >> 61))


cdef inline uint64_t quick_key(const uint8_t* text, int64_t start, int64_t stop) noexcept nogil:
    """Return a key of another kind, which does not compose, but takes a third of the time.

    It is a polynomial in the string's words, of which each holds STEP bytes and their number. So a
    short string is its own key.
    """
    cdef int64_t length = min(stop - start, <int64_t>STEP)
    cdef uint64_t key = word_before(text, start + length, length) >> 4 | length
    start += STEP
    while start < stop:
        length = min(stop - start, <int64_t>STEP)
        key = multiply_add(key, POWERS[1], word_before(text, start + length, length) >> 4 | length)
        start += STEP
    return key


cdef inline uint64_t scattered(uint64_t value) noexcept nogil:
    """Multiply by 2^64 over the golden ratio, after which the high bits depend on all bits."""
    return value * 0x9E3779B97F4A7C15ULL
