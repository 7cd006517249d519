"""The tables of the hash function, which _hashing.pxd describes."""

from libc.stdint cimport uint64_t

cdef uint64_t BASE = 0x12D5C3A98B7E64F1  # any large number would do


cdef void fill_tables() noexcept:
    cdef int distance, byte
    POWERS[0] = 1
    for distance in range(STEP):
        POWERS[distance + 1] = multiply_add(POWERS[distance], BASE, 0)
        for byte in range(256):
            TERMS[distance][byte] = reduced(multiply_add(POWERS[distance], byte, 0))


fill_tables()
