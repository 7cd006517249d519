"""Loops over the rows of a table: find those that may be no tokens, drop rows, choose columns.

See table.py for the arrays. In a table from a file, the text after any cell holds a line feed.
"""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcmp

import numpy as np


cdef enum:
    CASE_BIT = 32  # by which the two cases of an ASCII letter differ


cpdef enum Kind:
    TOKEN
    DOCSTART
    NEWDOC  # "# newdoc", alone or with an id
    METADATA  # "# key = value"
    HASH  # starts with "#", and may be a comment or a token
    ANGLE  # starts with "<", and may be markup or a token


def classify(table, int32_t word):
    """Return each row's Kind, or None if all are tokens. `word` is the column of the words."""
    cdef const uint8_t[::1] view = table.text
    cdef const int32_t[:, ::1] cells = table.cells
    cdef const int32_t[::1] rows = table.rows, lines = table.lines
    kinds_array = np.zeros(rows.shape[0] - 1, np.uint8)
    cdef uint8_t[::1] kinds = kinds_array
    cdef const uint8_t* text = &view[0]
    cdef const uint8_t* line
    cdef int64_t row, cell
    cdef bint found = False
    with nogil:
        for row in range(kinds.shape[0]):
            cell = rows[row]
            line = text + cells[cell, 0]
            if line[0] == c"#":
                kinds[row] = kind_of_hash(line)
                # The usual hashtag needs no second look: it has the form of the token above it.
                if (kinds[row] == HASH and line[1] != c" " and row and not kinds[row - 1]
                        and lines[row] == lines[row - 1] + 1
                        and rows[row + 1] - cell == cell - rows[row - 1]
                        and text[cells[cell, 1]] == text[cells[rows[row - 1], 1]]):
                    kinds[row] = TOKEN
            elif line[0] == c"<":
                kinds[row] = ANGLE
            elif starts_with(line, b"-DOCSTART-") or (
                    word and cell + word < rows[row + 1]
                    and starts_with(text + cells[cell + word, 0], b"-DOCSTART-")):
                kinds[row] = DOCSTART
            found |= kinds[row]
    return kinds_array if found else None


cdef inline bint starts_with(const uint8_t* text, const char* prefix) noexcept nogil:
    while prefix[0] and text[0] == prefix[0]:
        text, prefix = text + 1, prefix + 1
    return not prefix[0]


cdef inline bint is_letter(uint8_t byte) noexcept nogil:
    return c"a" <= byte | CASE_BIT <= c"z"


cdef inline Kind kind_of_hash(const uint8_t* line) noexcept nogil:
    if starts_with(line, b"# newdoc") and not is_letter(line[8]):
        return NEWDOC
    if starts_with(line, b"# newpar") and not is_letter(line[8]):
        return METADATA
    if line[1] != c" " or not is_letter(line[2]):
        return HASH
    line += 2
    while line[0] > c" ":
        line += 1
    return METADATA if starts_with(line, b" =") and line[2] <= c" " else HASH


def line_spans(const uint8_t[::1] text, const int32_t[::1] offsets):
    """Return [offsets, 2]: the start and end, with its line feed, of the line around each."""
    spans_array = np.empty((offsets.shape[0], 2), np.int64)
    cdef int64_t[:, ::1] spans = spans_array
    cdef int64_t i, start, stop
    with nogil:
        for i in range(offsets.shape[0]):
            start = stop = offsets[i]
            while start and text[start - 1] != c"\n":
                start -= 1
            while text[stop] != c"\n":
                stop += 1
            spans[i, 0], spans[i, 1] = start, stop + 1
    return spans_array


def rows_of(table, const int64_t[::1] tokens):
    """Return the cells of some rows, as lists of bytes."""
    cdef const uint8_t[::1] text = table.text
    cdef const int32_t[:, ::1] cells = table.cells
    cdef const int32_t[::1] rows = table.rows
    cdef int64_t i, cell
    return [[PyBytes_FromStringAndSize(<const char*>&text[0] + cells[cell, 0],
                                       cells[cell, 1] - cells[cell, 0])
             for cell in range(rows[tokens[i]], rows[tokens[i] + 1])]
            for i in range(tokens.shape[0])]


def drop(table, const uint8_t[::1] dropped, const uint8_t[::1] breaks):
    """Return cells, rows, sequences and lines without some rows. `breaks` may be None."""
    cdef const int32_t[:, ::1] cells = table.cells
    cdef const int32_t[::1] rows = table.rows, lines = table.lines
    cdef const int64_t[::1] sequences = table.sequences
    arrays = (np.empty_like(table.cells), np.zeros_like(table.rows),
              np.empty(rows.shape[0], np.int64), np.empty_like(table.lines))
    cdef int32_t[:, ::1] new_cells = arrays[0]
    cdef int32_t[::1] new_rows = arrays[1], new_lines = arrays[3]
    cdef int64_t[::1] new_sequences = arrays[2]
    cdef int64_t s, t, old, cell = 0, row = 0, sequence = 0
    cdef bint starts, has_breaks = breaks is not None
    with nogil:
        for s in range(sequences.shape[0] - 1):
            starts = True
            for t in range(sequences[s], sequences[s + 1]):
                starts |= has_breaks and breaks[t] != 0
                if dropped[t]:
                    continue
                new_sequences[sequence] = row
                sequence, starts = sequence + starts, False
                for old in range(rows[t], rows[t + 1]):
                    new_cells[cell, 0], new_cells[cell, 1] = cells[old, 0], cells[old, 1]
                    cell += 1
                new_lines[row], new_rows[row + 1] = lines[t], <int32_t>cell
                row += 1
        new_sequences[sequence] = row
    return arrays[0][:cell], arrays[1][:row + 1], arrays[2][:sequence + 1], arrays[3][:row]


def select(const int32_t[:, ::1] cells, const int32_t[::1] rows, const int32_t[::1] columns):
    """Return the cells of some columns, row by row. A negative column counts from a row's end."""
    chosen_array = np.empty(((rows.shape[0] - 1) * columns.shape[0], 2), np.int32)
    cdef int32_t[:, ::1] chosen = chosen_array
    cdef int64_t row, i, cell, out = 0
    with nogil:
        for row in range(rows.shape[0] - 1):
            for i in range(columns.shape[0]):
                cell = rows[row + (columns[i] < 0)] + columns[i]
                chosen[out, 0], chosen[out, 1] = cells[cell, 0], cells[cell, 1]
                out += 1
    return chosen_array


def changes(table, int32_t column):
    """Mark the rows whose cell in a column is not blank, and differs from the last such cell.

    A negative column counts from a row's end. A row that lacks the column counts as blank.
    """
    cdef const uint8_t[::1] view = table.text
    cdef const int32_t[:, ::1] cells = table.cells
    cdef const int32_t[::1] rows = table.rows
    marks_array = np.zeros(rows.shape[0] - 1, bool)
    cdef uint8_t[::1] marks = marks_array
    cdef const uint8_t* text = &view[0]
    cdef int64_t row, cell, start, size, last_start = 0, last_size = 0
    with nogil:
        for row in range(marks.shape[0]):
            cell = rows[row + (column < 0)] + column
            if not rows[row] <= cell < rows[row + 1]:
                continue
            start, size = cells[cell, 0], cells[cell, 1] - cells[cell, 0]
            if size and text[start] != c" ":
                marks[row] = last_size > 0 and (
                    size != last_size or memcmp(text + start, text + last_start, size) != 0)
                last_start, last_size = start, size
    return marks_array


def find_last(const uint8_t[::1] text, const int32_t[:, :] spans, uint8_t byte):
    """Return the last position of a byte in each span, or -1."""
    found_array = np.empty(spans.shape[0], np.int32)
    cdef int32_t[::1] found = found_array
    cdef int64_t i
    cdef int32_t at
    with nogil:
        for i in range(spans.shape[0]):
            at = spans[i, 1] - 1
            while at >= spans[i, 0] and text[at] != byte:
                at -= 1
            found[i] = at if at >= spans[i, 0] else -1
    return found_array


def find_rows(table, list wanted, bytes prefix):
    """Return the tokens whose row is `wanted`, in any letter case.

    It may also have `prefix` before it, and empty cells after it.
    """
    cdef const uint8_t[::1] text = table.text
    cdef const int32_t[:, ::1] cells = table.cells
    cdef const int32_t[::1] rows = table.rows
    cdef int64_t row, i, count = len(wanted)
    cdef bytes expected, marked = prefix + wanted[0]
    cdef const int32_t* span
    found = []
    for row in range(rows.shape[0] - 1):
        if rows[row + 1] - rows[row] < count:
            continue
        for i in range(rows[row + 1] - rows[row]):
            span, expected = &cells[rows[row] + i, 0], <bytes>wanted[i] if i < count else b""
            if not (holds(&text[0], span, expected) or i == 0 and holds(&text[0], span, marked)):
                break
        else:
            found.append(row)
    return found


cdef inline bint holds(const uint8_t* text, const int32_t* span, bytes cell) noexcept:
    cdef const uint8_t* letters = cell
    cdef int32_t i
    if span[1] - span[0] != len(cell):
        return False
    for i in range(span[1] - span[0]):
        if text[span[0] + i] != letters[i] and not (
                is_letter(letters[i]) and text[span[0] + i] == letters[i] ^ CASE_BIT):
            return False
    return True
