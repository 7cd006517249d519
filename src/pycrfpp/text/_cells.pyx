"""The byte loops that make tables. See table.py for the arrays."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t

import numpy as np

from pycrfpp.errors import DataError, LimitError

include "growing.pxi"


cdef inline bint is_space(uint8_t byte) noexcept nogil:
    return (byte == c" ") | (byte == c"\t") | (byte == c"\r")


def count_lines(const uint8_t[::1] text):
    cdef Py_ssize_t i
    cdef int32_t count = 0
    with nogil:
        for i in range(text.shape[0]):
            count += text[i] == c"\n"
    return count


def last_break(const uint8_t[::1] text, Py_ssize_t start, bytes filler):
    """Return the end of the last whole line after `start` that has only `filler` bytes, or 0."""
    cdef Py_ssize_t i, end = 0
    cdef uint8_t[256] is_filler = [0] * 256
    for i in filler:
        is_filler[i] = True
    for i in range(text.shape[0] - 1, start - 1, -1):
        if text[i] == c"\n":
            if end:
                return end
            end = i + 1
        elif not is_filler[text[i]]:
            end = 0
    return end


def split(const uint8_t[::1] text):
    """Split whole lines at runs of white space. Return cells, rows, sequences and lines.

    The first loop has no branch that depends on the text, since cell lengths cannot be predicted.
    """
    cdef Py_ssize_t size = text.shape[0], line_count = count_lines(text)
    bounds_array = np.empty(size + 2, np.int32)
    rows_array = np.empty(line_count + 2, np.int32)
    lines_array = np.empty(line_count, np.int32)
    sequences_array = np.empty(line_count + 1, np.int64)
    cdef int32_t[::1] bounds = bounds_array, rows = rows_array, lines = lines_array
    cdef int64_t[::1] sequences = sequences_array
    cdef Py_ssize_t i, bound = 0, line = 0, row = 0, sequence = 0
    cdef bint inside = False, was_inside
    with nogil:
        rows[0] = sequences[0] = 0
        for i in range(size):
            was_inside, inside = inside, not (is_space(text[i]) | (text[i] == c"\n"))
            bounds[bound] = <int32_t>i
            bound += inside != was_inside
            rows[line + 1] = <int32_t>(bound >> 1)
            line += text[i] == c"\n"
        for line in range(line_count):
            if rows[line + 1] > rows[row]:
                lines[row], rows[row + 1] = <int32_t>line, rows[line + 1]
                row += 1
            elif row > sequences[sequence]:
                sequence += 1
                sequences[sequence] = row
        if row > sequences[sequence]:
            sequence += 1
            sequences[sequence] = row
    return (bounds_array[:bound].reshape(-1, 2), rows_array[:row + 1],
            sequences_array[:sequence + 1], lines_array[:row])


def pack(sequences, str encoding, int64_t first_sequence):
    """Copy sequences from memory. Return text, cells, rows, sequences, and whether any cell was a
    str beyond ASCII. A token is a row of cells or a single cell; a str is a sequence of those.
    """
    cdef Growing text = Growing(), cells = Growing(), rows = Growing(), offsets = Growing()
    cdef int64_t tokens = 0, start = 0, number = first_sequence
    cdef bint has_text = False
    rows.add_int32(0)
    offsets.add_int64(0)
    try:
        for sequence in sequences:
            if isinstance(sequence, (bytes, dict)):
                raise TypeError("a sequence is a list of tokens, or a str of characters")
            for token in sequence:
                if isinstance(token, (str, bytes)):
                    has_text |= add_cell(text, cells, token, encoding)
                elif isinstance(token, (dict, set)):
                    raise TypeError("with a template, a token is a list of columns or a string")
                else:
                    for cell in token:
                        has_text |= add_cell(text, cells, cell, encoding)
                rows.add_int32(<int32_t>(cells.size // 8))
                tokens += 1
            offsets.add_int64(tokens)
            start, number = tokens, number + 1
    except (TypeError, UnicodeError) as error:
        raise DataError(f"sequence {number}, token {tokens - start}: {error}") from None
    return (text.array(UINT8), cells.array(INT32).reshape(-1, 2), rows.array(INT32),
            offsets.array(INT64), has_text)


cdef inline int add_cell(Growing text, Growing cells, cell, str encoding) except -1:
    cells.add_int32(<int32_t>text.size)
    cdef int has_text = text.add_text(cell, encoding)
    if text.size > INT32_MAX // 2 or cells.size > INT32_MAX:
        raise LimitError("a sequence is over the limit of 1 GiB")
    cells.add_int32(<int32_t>text.size)
    return has_text


def width_range(const int32_t[::1] rows):
    """Return the fewest and the most cells in a row."""
    cdef int32_t fewest = INT32_MAX, most = 0
    cdef Py_ssize_t row
    for row in range(rows.shape[0] - 1):
        fewest = min(fewest, rows[row + 1] - rows[row])
        most = max(most, rows[row + 1] - rows[row])
    return fewest, most


def join_spans(const uint8_t[::1] text, const int64_t[::1] starts, const int64_t[::1] offsets):
    """Return the spans that begin at `starts`, end to end, where `offsets` says."""
    joined = np.empty(offsets[starts.shape[0]], np.uint8)
    cdef uint8_t[::1] out = joined
    cdef Py_ssize_t i
    with nogil:
        for i in range(starts.shape[0]):
            if offsets[i + 1] > offsets[i]:
                memcpy(&out[offsets[i]], &text[starts[i]], offsets[i + 1] - offsets[i])
    return joined


def name_labels(const int32_t[::1] labels, const int64_t[::1] sequences, tuple names):
    """Return a list of label names for each sequence."""
    cdef Py_ssize_t s, t
    return [[names[labels[t]] for t in range(sequences[s], sequences[s + 1])]
            for s in range(sequences.shape[0] - 1)]
