"""Find the words of CoNLL-U. See conllu.py for their columns, and table.py for the arrays."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.text._cells import count_lines
from pycrfpp.text.encodings import shown

cdef enum:
    FIELDS = 9  # after the word's number


def split(block, int64_t label):
    """Return cells, rows, sequences and lines. `label` is the field that each row ends with."""
    cdef const uint8_t[::1] view = block.text
    cdef const uint8_t* text = &view[0]
    cdef int64_t line, start, stop, end = -1, row = 0, sequence = 0, line_count = count_lines(view)
    # A word has a tab before each field, and `find_fields` may write to one more row.
    cells_array = np.empty((block.text.count(b"\t") // FIELDS + 1, FIELDS + 1, 2), np.int32)
    lines_array = np.empty(line_count, np.int32)
    sequences_array = np.zeros(line_count + 1, np.int64)
    cdef int32_t[:, :, ::1] cells = cells_array
    cdef int32_t[::1] lines = lines_array
    cdef int64_t[::1] sequences = sequences_array
    with nogil:
        for line in range(line_count):
            start = end = end + 1
            while text[end] != c"\n":
                end += 1
            stop = end
            while start < stop and is_space(text[start]):
                start += 1
            while start < stop and is_space(text[stop - 1]):
                stop -= 1
            if find_fields(text, start, stop, &cells[row, 0, 0]):
                cells[row, FIELDS, 0] = cells[row, label, 0]
                cells[row, FIELDS, 1] = cells[row, label, 1]
                lines[row] = <int32_t>line
                row += 1
            elif start < stop and not is_skipped(text, start):
                with gil:
                    raise DataError(
                        f"{block.source}:{block.line + line}: {shown(block.text[start:stop])} is "
                        "not CoNLL-U. A word has a number and nine more fields, with tabs between "
                        "them")
            if row > sequences[sequence] and (start == stop or line + 1 == line_count):
                sequence += 1
                sequences[sequence] = row
    return (cells_array[:row].reshape(-1, 2), np.arange(row + 1, dtype=np.int32) * (FIELDS + 1),
            sequences_array[:sequence + 1], lines_array[:row])


cdef inline bint is_space(uint8_t byte) noexcept nogil:
    return byte == c" " or c"\t" <= byte <= c"\r"


cdef inline int64_t after_number(const uint8_t* text, int64_t at) noexcept nogil:
    while c"0" <= text[at] <= c"9":
        at += 1
    return at


cdef inline bint find_fields(const uint8_t* text, int64_t start, int64_t stop,
                             int32_t* spans) noexcept nogil:
    """Return whether a line is a word's. If it is, `spans` has the ends of each of its fields."""
    cdef int64_t field, at = after_number(text, start)
    for field in range(FIELDS):
        if at >= stop or text[at] != c"\t":
            return False
        at += 1
        spans[2 * field] = <int32_t>at
        while at < stop and text[at] != c"\t":
            at += 1
        spans[2 * field + 1] = <int32_t>at
    return at == stop


cdef inline bint is_skipped(const uint8_t* text, int64_t start) noexcept nogil:
    """A comment, a multiword token (1-2) or an empty node (1.1)."""
    cdef int64_t end, middle = after_number(text, start)
    if middle == start or text[middle] not in b"-.":
        return text[start] == c"#"
    end = after_number(text, middle + 1)
    return end > middle + 1 and text[end] == c"\t"
