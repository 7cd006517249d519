# Write numbers as text. Each function returns the end of what it wrote.

from libc.stdint cimport int64_t, uint8_t


cdef inline uint8_t* put_byte(uint8_t* out, uint8_t byte) noexcept nogil:
    out[0] = byte
    return out + 1


cdef inline uint8_t* put_digits(uint8_t* out, unsigned int value, int count) noexcept nogil:
    """Write an even number of digits, with leading zeros."""
    cdef int at
    cdef unsigned int pair
    for at in range(count - 2, -1, -2):  # two at a time, which halves the chain of divisions
        pair, value = value % 100, value // 100
        out[at], out[at + 1] = c"0" + pair // 10, c"0" + pair % 10
    return out + count


cdef inline uint8_t* put_integer(uint8_t* out, int64_t value) noexcept nogil:
    if value >= 10:
        out = put_integer(out, value // 10)
    return put_byte(out, c"0" + value % 10)
