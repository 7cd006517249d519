"""Parse the items of CRFsuite's data files. See table.py for the arrays."""

from cpython.conversion cimport PyOS_string_to_double
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from pycrfpp import limits
from pycrfpp.text._cells import count_lines
from pycrfpp.text.encodings import shown


def split(chunk, bint labelled, bint tagged):
    """Return text, cells, rows, sequences, lines and values. Escapes are undone in place.

    A row has a line's attributes, then its label if `labelled`. If the file is `tagged`, a line's
    last field is a predicted label, which has no value.
    """
    text_array = np.frombuffer(chunk.text, np.uint8).copy()
    cdef uint8_t[::1] view = text_array
    cdef uint8_t* text = &view[0]
    cdef int64_t line, line_count = count_lines(view), cell = 0, row = 0, sequence = 0
    cells_array = np.empty((line_count + chunk.text.count(b"\t"), 2), np.int32)
    values_array = np.ones(len(cells_array), np.float32)
    rows_array, lines_array = np.zeros(line_count + 1, np.int32), np.empty(line_count, np.int32)
    sequences_array = np.zeros(line_count + 1, np.int64)
    cdef int32_t[:, ::1] cells = cells_array
    cdef float[::1] values = values_array
    cdef int32_t[::1] rows = rows_array, lines = lines_array
    cdef int64_t[::1] sequences = sequences_array
    cdef int32_t at = 0, start, stop, end, colon, label_start, label_stop
    cdef double most = limits.VALUE
    for line in range(line_count):
        label_start = label_stop = -1
        while label_start < 0 or text[at - 1] != c"\n":
            start = stop = at
            while text[stop] != c"\t" and text[stop] != c"\n":
                stop += 1
            at = stop + 1
            while start < stop and text[start] == c" ":
                start += 1
            while start < stop and text[stop - 1] == c" ":
                stop -= 1
            end = unescape(text, start, stop, &colon, label_start >= 0 and not tagged)
            if label_start < 0:
                label_start, label_stop = start, end
            elif start < stop:
                if colon + 1 < stop:
                    values[cell] = <float>value_of(chunk, start, colon + 1, stop, most)
                cells[cell, 0], cells[cell, 1] = start, end
                cell += 1
        if cell > rows[row] or label_stop > label_start:
            if labelled:
                cells[cell, 0], cells[cell, 1] = label_start, label_stop
                cell += 1
            lines[row], rows[row + 1] = <int32_t>line, <int32_t>cell
            row += 1
        elif row > sequences[sequence]:
            sequence += 1
            sequences[sequence] = row
    if row > sequences[sequence]:
        sequence += 1
        sequences[sequence] = row
    return (text_array, cells_array[:cell], rows_array[:row + 1], sequences_array[:sequence + 1],
            lines_array[:row], values_array[:cell])


cdef inline int32_t unescape(uint8_t* text, int32_t at, int32_t stop, int32_t* colon,
                             bint has_value) noexcept nogil:
    """Undo the escapes of a field's name, and return its end. `colon` gets its end before that."""
    cdef int32_t out = at
    while at < stop and not (has_value and text[at] == c":"):
        at += text[at] == c"\\" and at + 1 < stop and text[at + 1] in b":\\"
        text[out] = text[at]
        out, at = out + 1, at + 1
    colon[0] = at
    return out


cdef double value_of(chunk, int32_t field, int32_t start, int32_t stop, double most) except? -1:
    cdef bytes data = chunk.text
    cdef const char* text = data
    cdef char* end = NULL
    cdef double value = 0
    cdef int32_t at = start
    while at < stop and c"0" <= text[at] <= c"9":  # whole numbers are common, and quickly read
        value, at = 10 * value + (text[at] - c"0"), at + 1
    if at < stop:
        try:
            value = PyOS_string_to_double(text + start, &end, NULL)  # unlike strtod, in any locale
        except ValueError:
            pass
    if at < stop and end != text + stop or not fabs(value) <= most:
        raise chunk.error(field, f"in {shown(data[field:stop])}, what follows the colon is not a "
                          f"number from -{most:g} to {most:g}. Write a colon in a name as \\:")
    return value
