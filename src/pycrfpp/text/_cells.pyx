"""The byte loops that make tables. See table.py for the arrays."""

from cpython.unicode cimport PyUnicode_Decode
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memchr, memcpy

from pycrfpp.support.memory cimport address

import numpy as np


cdef inline bint is_space(uint8_t byte) noexcept nogil:
    return (byte == c" ") | (byte == c"\t") | (byte == c"\r")


def count_lines(const uint8_t[::1] text):
    cdef Py_ssize_t i
    cdef int32_t count = 0
    with nogil:
        for i in range(text.shape[0]):
            count += text[i] == c"\n"
    return count


def find_byte(const uint8_t[::1] text, uint8_t byte):
    """Return the byte's first position, or -1."""
    cdef const void* found = memchr(&text[0], byte, text.shape[0]) if text.shape[0] else NULL
    return <const uint8_t*>found - &text[0] if found else -1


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


def width_range(rows):
    """Return the fewest and the most cells in a row."""
    cdef const int32_t* starts = <const int32_t*>address(rows, 4)
    cdef int32_t fewest = INT32_MAX, most = 0
    cdef Py_ssize_t row
    for row in range(len(rows) - 1):
        fewest = min(fewest, starts[row + 1] - starts[row])
        most = max(most, starts[row + 1] - starts[row])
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


def name_labels(labels, sequences, tuple names):
    """Return a list of label names for each sequence."""
    cdef const int32_t* numbers = <const int32_t*>address(labels, 4)
    cdef const int64_t* starts = <const int64_t*>address(sequences, 8)
    cdef Py_ssize_t s, t
    return [[names[numbers[t]] for t in range(starts[s], starts[s + 1])]
            for s in range(len(sequences) - 1)]


def decode_cells(table, str encoding):
    """Return all the cells as str. Bytes that do not decode are kept, as surrogates."""
    cdef const uint8_t[::1] text = table.text
    cdef const int32_t[:, ::1] cells = table.cells
    cdef bytes codec = encoding.encode()
    cdef Py_ssize_t i
    return [PyUnicode_Decode(<const char*>&text[0] + cells[i, 0], cells[i, 1] - cells[i, 0], codec,
                             "surrogateescape") for i in range(cells.shape[0])]


def decode_rows(table, str encoding, bint labelled):
    """Return a list of str for each row, or a dict if the cells have values; and their labels."""
    cdef const int32_t[::1] rows = table.rows
    cdef const float[::1] values = table.values
    cdef list cells = decode_cells(table, encoding), tokens = [], labels = []
    cdef Py_ssize_t row, cell, stop
    cdef dict features
    for row in range(rows.shape[0] - 1):
        stop = rows[row + 1] - labelled
        if values is None:
            tokens.append(cells[rows[row]:stop])
        else:
            features = {}
            for cell in range(rows[row], stop):
                features[cells[cell]] = features.get(cells[cell], 0.0) + values[cell]
            tokens.append(features)
        if labelled:
            labels.append(cells[stop])
    return tokens, labels
