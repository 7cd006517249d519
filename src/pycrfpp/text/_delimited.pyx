"""Split lines at a delimiter, and read quoted cells. See table.py for the arrays."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.text._cells import count_lines

cdef enum:
    SAMPLE_ROWS = 100  # enough to tell whether the labels are quoted


def split(chunk, uint8_t delimiter, int64_t columns, bint comments):
    """Return text, cells, rows, sequences and lines. A quoted cell is rewritten in place.

    Blank cells at the end of a row are dropped, apart from the first `columns`. A row of blank
    cells ends a sequence, but a line of spaces is a token if both model and text have one column.
    With `comments`, a line that starts with "# " may hold open quotes and tabs.
    """
    text_array = np.frombuffer(chunk.text, np.uint8).copy()
    cdef uint8_t[::1] view = text_array
    cdef uint8_t* text = &view[0]
    cdef int64_t line, line_count = count_lines(view), at = 0, cell = 0, row = 0, sequence = 0
    cells_array = np.empty((line_count + chunk.text.count(delimiter), 2), np.int32)
    rows_array, lines_array = np.zeros(line_count + 1, np.int32), np.empty(line_count, np.int32)
    sequences_array = np.zeros(line_count + 1, np.int64)
    cdef int32_t[:, ::1] cells = cells_array
    cdef int32_t[::1] rows = rows_array, lines = lines_array
    cdef int64_t start = 0, stop = 0, filled
    cdef int64_t[::1] sequences = sequences_array
    cdef bint all_quoted, is_token, is_strict
    cdef bint one_column = columns == 1 and cells.shape[0] == line_count
    with nogil:
        for line in range(line_count):
            cell = filled = rows[row]
            all_quoted = True
            is_strict = delimiter != c"\t" and not (
                comments and text[at] == c"#" and text[at + 1] == c" ")
            while cell == rows[row] or text[at - 1] != c"\n":
                start, stop = at, quoted_end(text, at, delimiter)
                all_quoted &= stop > 0
                # Between tabs, a cell of two quotes is empty only in a row where all are quoted.
                if stop and (stop - start > 2 or delimiter != c"\t"
                             or all_quoted and (cell > rows[row] or quoted_next(text, stop))):
                    at, stop = stop + 1, unquote(text, start, stop)
                elif text[start] == c'"' and is_strict:
                    with gil:
                        raise refusal(chunk, line, "a quote is left open, or the delimiter is "
                                      'wrong. The token " is """"; a cell holds no line break')
                else:
                    while text[at] != delimiter and text[at] != c"\n":
                        at += 1
                    at, stop = at + 1, at
                if is_strict and holds_tab(text, start, stop):
                    with gil:
                        raise refusal(chunk, line, "a cell holds a tab. For a file with tabs "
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


def is_quoted(table):
    """Tell whether a table that was split at white space came from a writer that quotes cells.

    Such a writer quotes a whole column, or else just the cells that hold a quote, a comma or a
    space. It never leaves a quote bare, as corpora do.
    """
    cdef const uint8_t[::1] view = table.text
    cdef const int32_t[:, ::1] cells = table.cells
    cdef const int32_t[::1] rows = table.rows
    cdef const uint8_t* text = &view[0]
    cdef int64_t row, start, stop, firsts = 0, lasts = 0, needed = 0, bare = 0
    cdef int64_t count = rows.shape[0] - 1
    with nogil:
        for row in range(count):
            start = cells[rows[row], 0]
            if text[start] == c'"':
                stop = quoted_end(text, start, c" ") or quoted_end(text, start, c"\t")
                if stop - start > 2 and cells[rows[row], 1] - start > 1:  # not " " O
                    firsts += 1
                    needed += text[stop] == c"\t" and needs_quotes(text, start + 1, stop - 1)
                elif not (stop and text[stop] == c"\t" and quoted_next(text, stop)):
                    bare += 1  # and not the empty row of a writer that quotes every cell
            if row < SAMPLE_ROWS:
                start = cells[rows[row + 1] - 1, 0]
                lasts += quoted_end(text, start, c"\t") - start > 2
    whole_column = 2 * firsts > count or 2 * lasts > min(count, SAMPLE_ROWS)
    return not bare and (needed > 0 or whole_column and cells.shape[0] > 1)


cdef inline bint needs_quotes(const uint8_t* text, int64_t start, int64_t stop) noexcept nogil:
    while start < stop and text[start] not in b'", ':
        start += 1
    return start < stop


cdef object refusal(chunk, int64_t line, str cause):
    return DataError(f"{chunk.source}:{chunk.line + line}: {cause}")


cdef inline int64_t quoted_end(const uint8_t* text, int64_t at, uint8_t delimiter) noexcept nogil:
    """Return the end of a well-formed quoted cell, or 0: corpora also hold bare quotes."""
    if text[at] != c'"':
        return 0
    at += 1
    while text[at] != c"\n" and not text[at] == delimiter == c"\t":
        if text[at] == c'"' and text[at + 1] != c'"':
            at += 1
            while text[at] == c" " != delimiter:
                at += 1
            return at if text[at] == delimiter or text[at] == c"\n" else 0
        at += 1 + (text[at] == c'"')
    return 0


cdef inline bint quoted_next(const uint8_t* text, int64_t stop) noexcept nogil:
    return text[stop] == c"\t" and quoted_end(text, stop + 1, c"\t")


cdef inline int64_t unquote(uint8_t* text, int64_t start, int64_t stop) noexcept nogil:
    """Move a quoted cell's contents to its start, and return their end."""
    cdef int64_t at = start + 1
    while text[stop - 1] == c" ":
        stop -= 1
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
