"""Split lines at a delimiter, and read quoted cells. See table.py for the arrays."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.text._cells import count_lines


def split(block, uint8_t delimiter, int64_t columns):
    """Return text, cells, rows, sequences and lines. A quoted cell is rewritten in place.

    Blank cells at the end of a row are dropped, apart from the first `columns`. A row of blank
    cells ends a sequence, but a line of spaces is a token if both model and text have one column.
    """
    text_array = np.frombuffer(block.text, np.uint8).copy()
    cdef uint8_t[::1] view = text_array
    cdef uint8_t* text = &view[0]
    cdef int64_t line, line_count = count_lines(view), at = 0, cell = 0, row = 0, sequence = 0
    cells_array = np.empty((line_count + block.text.count(delimiter), 2), np.int32)
    rows_array, lines_array = np.zeros(line_count + 1, np.int32), np.empty(line_count, np.int32)
    sequences_array = np.zeros(line_count + 1, np.int64)
    cdef int32_t[:, ::1] cells = cells_array
    cdef int32_t[::1] rows = rows_array, lines = lines_array
    cdef int64_t start, stop, filled
    cdef int64_t[::1] sequences = sequences_array
    cdef bint all_quoted, is_token, one_column = columns == 1 and cells.shape[0] == line_count
    with nogil:
        for line in range(line_count):
            cell = filled = rows[row]
            all_quoted = True
            while cell == rows[row] or text[at - 1] != c"\n":
                start, stop = at, quoted_end(text, at, delimiter)
                all_quoted &= stop > 0
                # Between tabs, a cell of two quotes is empty only in a row where all are quoted.
                if stop and (stop - start > 2 or delimiter != c"\t"
                             or all_quoted and (cell > rows[row] or quoted_next(text, stop))):
                    at, stop = stop + 1, unquote(text, start, stop)
                elif text[start] == c'"' and delimiter != c"\t":
                    with gil:
                        raise refusal(block, line, "a quote is left open, or the delimiter is "
                                      'wrong. The token " is """"; a cell holds no line break')
                else:
                    while text[at] != delimiter and text[at] != c"\n":
                        at += 1
                    at, stop = at + 1, at
                if delimiter != c"\t" and holds_tab(text, start, stop):
                    with gil:
                        raise refusal(block, line, "a cell holds a tab. For a file with tabs "
                                      "between columns, use --delimiter tab")
                if trim(text, start, stop, &cells[cell, 0]):
                    filled = cell + 1
                cell += 1
            is_token = filled > rows[row] or one_column and stop > start
            if is_token:
                lines[row] = <int32_t>line
                rows[row + 1] = <int32_t>max(filled, min(cell, rows[row] + columns))
                row += 1
            if row > sequences[sequence] and (not is_token or line + 1 == line_count):
                sequence += 1
                sequences[sequence] = row
    return (text_array, cells_array[:rows[row]], rows_array[:row + 1],
            sequences_array[:sequence + 1], lines_array[:row])


cdef object refusal(block, int64_t line, str cause):
    return DataError(f"{block.source}:{block.line + line}: {cause}")


cdef inline int64_t quoted_end(const uint8_t* text, int64_t at, uint8_t delimiter) noexcept nogil:
    """Return the end of a well-formed quoted cell, or 0: corpora also hold bare quotes."""
    if text[at] != c'"':
        return 0
    at += 1
    while text[at] != c"\n" and not text[at] == delimiter == c"\t":
        if text[at] == c'"' and text[at + 1] != c'"':
            return at + 1 if text[at + 1] == delimiter or text[at + 1] == c"\n" else 0
        at += 1 + (text[at] == c'"')
    return 0


cdef inline bint quoted_next(const uint8_t* text, int64_t stop) noexcept nogil:
    return text[stop] == c"\t" and quoted_end(text, stop + 1, c"\t")


cdef inline int64_t unquote(uint8_t* text, int64_t start, int64_t stop) noexcept nogil:
    """Move a quoted cell's contents to its start, and return their end."""
    cdef int64_t at = start + 1
    while at < stop - 1:
        text[start] = text[at]
        start, at = start + 1, at + 1 + (text[at] == c'"')
    return start


cdef inline bint holds_tab(const uint8_t* text, int64_t start, int64_t stop) noexcept nogil:
    while start < stop and text[start] != c"\t":
        start += 1
    return start < stop


cdef inline bint trim(const uint8_t* text, int64_t start, int64_t stop,
                      int32_t* span) noexcept nogil:
    """Write the cell's span without outer spaces, unless it is blank. Return whether it is not."""
    while start < stop and text[stop - 1] == c"\r":  # from a pasted Windows file
        stop -= 1
    span[0], span[1] = <int32_t>start, <int32_t>stop
    while start < stop and text[start] == c" ":
        start += 1
    while start < stop and text[stop - 1] == c" ":
        stop -= 1
    if start < stop:
        span[0], span[1] = <int32_t>start, <int32_t>stop
    return start < stop
