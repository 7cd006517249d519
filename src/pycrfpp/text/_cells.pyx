"""The byte loops that make tables. See table.py for the arrays."""

cimport cython
from cpython.unicode cimport PyUnicode_Decode
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memchr, memcpy

from pycrfpp.support.memory cimport address
from pycrfpp.text._growing cimport Growing

import numpy as np

from pycrfpp.errors import DataError, LimitError

cdef object UINT8 = np.dtype(np.uint8), INT32 = np.dtype(np.int32), INT64 = np.dtype(np.int64)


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
            if not isinstance(sequence, (list, str)) and hasattr(sequence, "columns"):
                sequence = np.asarray(sequence)  # a data frame would give its columns' names
            for token in sequence:
                if isinstance(token, (str, bytes)):
                    has_text |= add_cell(text, cells, token, encoding)
                elif isinstance(token, (dict, set)):
                    raise TypeError("with a template, a token is a list of columns or a string")
                elif isinstance(token, (list, tuple)) or np.iterable(token):
                    for cell in token:
                        has_text |= add_cell(text, cells, cell, encoding)
                else:
                    raise TypeError(f"{token!r:.60} is of type {type(token).__name__}, "
                                    "not a string")
                rows.add_int32(<int32_t>(cells.size // 8))
                tokens += 1
            offsets.add_int64(tokens)
            start, number = tokens, number + 1
    except (TypeError, UnicodeError) as error:
        raise DataError(f"sequence {number}, token {tokens - start}: {error}") from error
    return (text.array(UINT8), cells.array(INT32).reshape(-1, 2), rows.array(INT32),
            offsets.array(INT64), has_text)


cdef inline int add_cell(Growing text, Growing cells, cell, str encoding) except -1:
    cells.add_int32(<int32_t>text.size)
    cdef int has_text = text.add_text(cell, encoding)
    if text.size > INT32_MAX // 2 or cells.size > INT32_MAX:
        raise LimitError("a sequence is over the limit of 1 GiB")
    cells.add_int32(<int32_t>text.size)
    return has_text


@cython.final
cdef class Lines:
    """One sequence that is given a line at a time, and split only at spaces and tabs."""

    cdef Growing text, cells, rows
    cdef str encoding
    cdef int64_t columns
    cdef bint has_text

    def __cinit__(self, int64_t columns, str encoding):
        self.text, self.cells, self.rows = Growing(), Growing(), Growing()
        self.columns, self.encoding = max(columns, 1), None if encoding == "utf-8" else encoding
        self.clear()

    def __len__(self):
        return self.rows.size // 4 - 1

    cpdef clear(self):
        self.text.size = self.cells.size = self.rows.size = self.has_text = 0
        self.rows.add_int32(0)

    def add(self, line):
        """Add a row, unless it has too few columns. Return whether it was added."""
        cdef Py_ssize_t i, start = self.text.size, first = self.cells.size
        cdef bint has_text = self.text.add_text(line, self.encoding), inside = False
        cdef const char* text = self.text.start
        cdef Py_ssize_t stop = self.text.size
        if stop > INT32_MAX // 2:
            self.text.size = start
            raise LimitError("a sequence is over the limit of 1 GiB")
        while stop - start > 1 and text[stop - 1] in b"\r\n":  # a line end alone is a token
            stop -= 1
        for i in range(start, stop + 1):
            if inside != (i < stop and text[i] not in b" \t"):
                self.cells.add_int32(<int32_t>i)
                inside = not inside
        if self.cells.size - first < 8 * self.columns:
            self.text.size, self.cells.size = start, first
            return False
        self.rows.add_int32(<int32_t>(self.cells.size // 8))
        self.has_text |= has_text
        return True

    def cell(self, Py_ssize_t row, Py_ssize_t column):
        cdef const int32_t* rows = <int32_t*>self.rows.start
        if not (0 <= row < len(self) and 0 <= column < rows[row + 1] - rows[row]):
            raise IndexError(f"there is no column {column} in a token {row}")
        cdef const int32_t* span = <int32_t*>self.cells.start + 2 * (rows[row] + column)
        return self.text.start[span[0]:span[1]]

    def packed(self):
        """Return what `pack` would. The arrays are copies, so more lines may be added."""
        return (self.text.copy(UINT8), self.cells.copy(INT32).reshape(-1, 2),
                self.rows.copy(INT32), np.array((0, len(self)), INT64), self.has_text)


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
