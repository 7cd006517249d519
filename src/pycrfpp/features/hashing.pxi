# A name's key is a polynomial hash modulo the prime 2^61 - 1, so that keys compose:
#
#     key(a + b) = key(a) * BASE^len(b) + digest(b),    key("") = 1, digest("") = 0
#
# Equal strings get equal keys however they were put together, which is CRF++'s rule. Two given
# strings of n bytes collide for at most n of the 2^61 bases. No key is ever saved.

cdef extern from *:
    """
    #define PRIME ((UINT64_C(1) << 61) - 1)
    /* a * b + c modulo PRIME, left under 2^61 + 8. Each argument must be under that bound. */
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
    uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t c) nogil

cdef struct Piece:
    uint64_t digest
    uint64_t power  # BASE ** length

cdef uint64_t SILENT = <uint64_t>-1  # stands where a feature does not fire

# Seven bytes make one step, by a table of what each byte adds at each distance from the end.
cdef enum:
    STEP = 7
cdef uint64_t[STEP + 1] POWERS
cdef uint64_t[STEP][256] TERMS


cdef void fill_tables() noexcept:
    cdef int distance, byte
    POWERS[0] = 1
    for distance in range(STEP):
        POWERS[distance + 1] = multiply_add(POWERS[distance], <uint64_t>0x12D5C3A98B7E64F1, 0)
        for byte in range(256):
            TERMS[distance][byte] = reduced(multiply_add(POWERS[distance], byte, 0))


fill_tables()


cdef inline uint64_t reduced(uint64_t value) noexcept nogil:
    return value - PRIME if value >= PRIME else value


cdef inline uint64_t short_digest(const uint8_t* text, int64_t length) noexcept nogil:
    cdef uint64_t total = 0
    cdef int64_t i
    for i in range(length):
        total += TERMS[length - 1 - i][text[i]]
    return (total & PRIME) + (total >> 61)


cdef inline Piece piece_of(const uint8_t* text, int64_t length) noexcept nogil:
    cdef int64_t done = length % STEP
    cdef Piece piece = Piece(short_digest(text, done), POWERS[done])
    while done < length:
        piece.digest = multiply_add(piece.digest, POWERS[STEP], short_digest(text + done, STEP))
        piece.power = multiply_add(piece.power, POWERS[STEP], 0)
        done += STEP
    return piece


cdef inline uint64_t followed_by(uint64_t key, Piece piece) noexcept nogil:
    return multiply_add(key, piece.power, piece.digest)
