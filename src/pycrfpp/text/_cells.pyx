"""The byte loops that make tables. See table.py for the arrays."""

from cpython.unicode cimport PyUnicode_Decode
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy, memset

from pycrfpp.support.memory cimport address
from pycrfpp.text.naming cimport names_of

import numpy as np

cdef enum:
    STRIDE = 8  # bytes, which make one byte of bits
    BLOCK = 1024  # bytes that are marked at a time

cdef int32_t[256][STRIDE] SET_BITS  # of each byte, in rising order
cdef uint8_t[256] BIT_COUNTS


cdef void list_bits() noexcept:
    cdef int byte, bit
    for byte in range(256):
        for bit in range(8):
            if byte >> bit & 1:
                SET_BITS[byte][BIT_COUNTS[byte]] = bit
                BIT_COUNTS[byte] += 1


list_bits()


cdef inline bint is_space(uint8_t byte) noexcept nogil:
    """GCC would turn four comparisons into a branch, and then not vectorise the loop."""
    return min(<uint8_t>(byte ^ c" "), <uint8_t>(byte ^ c"\t"), <uint8_t>(byte ^ c"\r"),
               <uint8_t>(byte ^ c"\n")) == 0


def count_lines(const uint8_t[::1] text):
    cdef Py_ssize_t i, start, count = 0
    cdef uint8_t some
    with nogil:
        for start in range(0, text.shape[0], 240):  # a sum in one byte fills whole vectors
            some = 0
            for i in range(start, min(start + 240, text.shape[0])):
                some += text[i] == c"\n"
            count += some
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
    """Split whole lines at runs of white space. Return cells, rows, sequences and lines."""
    cdef Py_ssize_t size = text.shape[0], line_count = count_lines(text)
    bounds_array = np.empty(size + 2 + STRIDE, np.int32)
    rows_array = np.empty(line_count + 2, np.int32)
    lines_array = np.empty(line_count + 1, np.int32)
    sequences_array = np.empty(line_count + 1, np.int64)
    cdef int32_t[::1] bounds = bounds_array, rows = rows_array, lines = lines_array
    cdef int64_t[::1] sequences = sequences_array
    cdef Py_ssize_t i, cell, count, breaks, line = 0, row = 0, sequence = 0
    with nogil:
        count = find_bounds(&bounds[0], &text[0], size) // 2
        bounds[2 * count], rows[0], sequences[0] = <int32_t>size, 0, 0
        for i in range(bounds[0]):
            line += text[i] == c"\n"
        for cell in range(count):  # in most files, only an empty line takes a branch here
            breaks = bounds[2 * cell + 1] < size and text[bounds[2 * cell + 1]] == c"\n"
            for i in range(bounds[2 * cell + 1] + 1, bounds[2 * cell + 2]):
                breaks += text[i] == c"\n"
            lines[row], rows[row + 1] = <int32_t>line, <int32_t>(cell + 1)
            line, row = line + breaks, row + (breaks > 0)
            if breaks > 1:
                sequence += 1
                sequences[sequence] = row
        if row > sequences[sequence]:
            sequence += 1
            sequences[sequence] = row
    return (bounds_array[:2 * count].reshape(-1, 2), rows_array[:row + 1],
            sequences_array[:sequence + 1], lines_array[:row])


cdef Py_ssize_t find_bounds(int32_t* out, const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Write each place where a cell starts or stops, and count them. `out` needs STRIDE to spare.

    Cell lengths cannot be predicted, so there is no branch on the text. A loop that compilers
    vectorise marks the bytes of cells, and then a table turns eight marks at a time into places.
    """
    cdef uint8_t[BLOCK + STRIDE] marks
    cdef Py_ssize_t i, k, start, length, count = 0
    cdef uint64_t word
    cdef uint32_t bits, last = 0
    cdef uint8_t changes
    for start from 0 <= start < size by BLOCK:
        length = min(size - start, <Py_ssize_t>BLOCK)
        for i in range(length):
            marks[i] = not is_space(text[start + i])
        memset(marks + length, 0, STRIDE)
        for i from 0 <= i < length by STRIDE:
            memcpy(&word, marks + i, STRIDE)
            bits = <uint32_t>(word * 0x0102040810204080ULL >> 56)  # each byte's mark becomes a bit
            changes, last = <uint8_t>(bits ^ (bits << 1 | last)), bits >> 7
            for k in range(STRIDE):
                out[count + k] = <int32_t>(start + i) + SET_BITS[changes][k]
            count += BIT_COUNTS[changes]
    return count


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
    cdef Py_ssize_t s
    return [names_of(names, numbers + starts[s], starts[s + 1] - starts[s])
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
