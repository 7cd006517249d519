"""Build CRFsuite's string table, which it calls a constant quark database (CQDB).

All numbers have 32 bits, and offsets count from the start of the table. In order, it has:

    a header          "CQDB", the size, flags, a byte order mark, the count, the array's offset
    256 directories   the offset of each hash table, and its number of slots
    the records       a string's number, its length with a NUL, and its text with the NUL
    256 hash tables   slots of a hash and a record's offset, or zeros; half of them are empty
    the array         each record's offset

The lowest byte of a string's hash chooses the table, and the rest chooses the first slot to probe.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

import struct

import numpy as np

cdef enum:
    TABLES = 256
    HEADER_BYTES = 24
    BYTE_ORDER_MARK = 0x62445371
    RECORD_EXTRA = 9  # the number, the length and the NUL
    STEP = 12  # the bytes that the hash takes in one step

FIRST_RECORD = HEADER_BYTES + 8 * TABLES


def size_of(strings):
    """Return the size of a table in bytes. Each string has two slots and an entry in the array."""
    return FIRST_RECORD + len(strings.text) + len(strings) * (RECORD_EXTRA + 2 * 8 + 4)


def build(strings):
    """Return the table of some strings. Its size must be under 4 GiB."""
    cdef const uint8_t[::1] text = strings.text
    cdef const int64_t[::1] offsets = strings.offsets
    cdef int64_t i, at = FIRST_RECORD, count = len(strings)
    table = np.zeros(size_of(strings), np.uint8)
    hashes, places = np.empty(count, np.uint32), np.empty(count, np.uint32)
    cdef uint8_t[::1] out = table
    cdef uint32_t[::1] hash_view = hashes, place_view = places
    cdef uint32_t[2] head
    with nogil:
        for i in range(count):
            head[0], head[1] = <uint32_t>i, <uint32_t>(offsets[i + 1] - offsets[i] + 1)
            memcpy(&out[at], head, 8)
            if head[1] > 1:
                memcpy(&out[at + 8], &text[offsets[i]], head[1] - 1)
            hash_view[i], place_view[i] = lookup3(&out[at + 8], head[1]), <uint32_t>at
            at += 8 + head[1]

    sizes = 2 * np.bincount(hashes % TABLES, minlength=TABLES)
    firsts = np.cumsum(sizes) - sizes
    slots = filled_slots(hashes, places, firsts.astype(np.int64), sizes.astype(np.int64))
    directories = np.column_stack([np.where(sizes, at + 8 * firsts, 0), sizes]).astype(np.uint32)
    array_start = at + slots.nbytes
    struct.pack_into("<4s5I", table, 0, b"CQDB", len(table), 0, BYTE_ORDER_MARK, count,
                     array_start if count else 0)
    table[HEADER_BYTES:FIRST_RECORD] = directories.reshape(-1).view(np.uint8)
    table[at:array_start] = slots.reshape(-1).view(np.uint8)
    table[array_start:] = places.view(np.uint8)
    return table


cdef filled_slots(const uint32_t[::1] hashes, const uint32_t[::1] places,
                  const int64_t[::1] firsts, const int64_t[::1] sizes):
    """Return the hash tables end to end, given each one's first slot and number of slots."""
    result = np.zeros((2 * hashes.shape[0], 2), np.uint32)
    cdef uint32_t[:, ::1] slots = result
    cdef int64_t i, slot, first, size
    with nogil:
        for i in range(hashes.shape[0]):
            first, size = firsts[hashes[i] % TABLES], sizes[hashes[i] % TABLES]
            slot = (hashes[i] // TABLES) % <uint32_t>size
            while slots[first + slot, 1]:
                slot = slot + 1 if slot + 1 < size else 0
            slots[first + slot, 0], slots[first + slot, 1] = hashes[i], places[i]
    return result


# The rotations of Bob Jenkins's hash lookup3 ("hashlittle"), which is in the public domain.
cdef int[6] MIXING = [4, 6, 8, 16, 19, 4]
cdef int[7] FINISHING = [14, 11, 25, 16, 4, 14, 24]


cdef inline uint32_t rotated(uint32_t word, int bits) noexcept nogil:
    return word << bits | word >> (32 - bits)


cdef inline uint32_t lookup3(const uint8_t* text, uint32_t size) noexcept nogil:
    """Hash at least one byte. Each round changes one of three words, and they then change roles."""
    cdef uint32_t a = <uint32_t>0xDEADBEEFU + size, b = a, c = a
    cdef uint32_t[3] words
    cdef int step
    while size > STEP:
        memcpy(words, text, STEP)
        a, b, c = a + words[0], b + words[1], c + words[2]
        for step in range(6):
            a, b, c = b, c + b, (a - c) ^ rotated(c, MIXING[step])
        text, size = text + STEP, size - STEP
    memset(words, 0, STEP)
    memcpy(words, text, size)
    a, b, c = a + words[0], b + words[1], c + words[2]
    for step in range(7):
        a, b, c = b, (c ^ b) - rotated(b, FINISHING[step]), a
    return b
