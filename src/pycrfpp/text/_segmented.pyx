"""Split UTF-8 words into characters with BMES labels. See table.py for the arrays."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from pycrfpp.text._cells import count_lines

LABELS = b"MBES"  # by 1 for a word's first character, plus 2 for its last


def split(bytes data):
    """Return cells [characters, 2, 2], sequences and lines. `data` is whole lines of valid UTF-8.

    The cells of the labels point to LABELS, as if that followed the data.
    """
    cdef const uint8_t* text = data
    cdef int32_t size = <int32_t>len(data), at = 0, step, line = 0
    cells_array = np.empty((size, 2, 2), np.int32)
    lines_array = np.empty(size, np.int32)
    sequences_array = np.zeros(count_lines(data) + 1, np.int64)
    cdef int32_t[:, :, ::1] cells = cells_array
    cdef int32_t[::1] lines = lines_array
    cdef int64_t[::1] sequences = sequences_array
    cdef int64_t row = 0, sequence = 0
    cdef bint is_first = True, is_last
    with nogil:
        while at < size:
            step = 1 + (text[at] >= 0xC0) + (text[at] >= 0xE0) + (text[at] >= 0xF0)
            if not is_space(text + at):
                is_last = is_space(text + at + step)
                cells[row, 0, 0], cells[row, 0, 1], lines[row] = at, at + step, line
                cells[row, 1, 0] = size + is_first + 2 * is_last
                cells[row, 1, 1] = cells[row, 1, 0] + 1
                row, is_first = row + 1, is_last
            elif text[at] == c"\n":
                line += 1
                if row > sequences[sequence]:
                    sequence += 1
                    sequences[sequence] = row
            at += step
    return cells_array[:row], sequences_array[:sequence + 1], lines_array[:row]


cdef inline bint is_space(const uint8_t* text) noexcept nogil:
    """ASCII's white space, the ideographic space (U+3000) or the no-break space (U+00A0)."""
    return (text[0] == c" " or c"\t" <= text[0] <= c"\r"
            or text[0] == 0xE3 and text[1] == 0x80 and text[2] == 0x80
            or text[0] == 0xC2 and text[1] == 0xA0)
