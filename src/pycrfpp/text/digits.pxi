# Write numbers as text. Each function returns the end of what it wrote.

cdef uint8_t[200] PAIRS = list(b"".join([b"%02d" % pair for pair in range(100)]))


cdef inline uint8_t* put_byte(uint8_t* out, uint8_t byte) noexcept nogil:
    out[0] = byte
    return out + 1


cdef inline uint8_t* put_digits(uint8_t* out, unsigned int value, int count) noexcept nogil:
    """Write an even number of digits, with leading zeros."""
    cdef int pair
    for pair in range(count // 2):
        memcpy(out + count - 2 - 2 * pair, PAIRS + 2 * (value % 100), 2)
        value //= 100
    return out + count


cdef inline uint8_t* put_integer(uint8_t* out, int64_t value) noexcept nogil:
    if value >= 10:
        out = put_integer(out, value // 10)
    return put_byte(out, c"0" + value % 10)
