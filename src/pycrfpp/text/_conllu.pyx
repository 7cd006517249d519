"""Find the words of CoNLL-U. See layouts/conllu.py for the columns and table.py for arrays."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcmp

import numpy as np

from pycrfpp.text._cells import count_lines
from pycrfpp.text.encodings import shown


def split(chunk, const int32_t[::1] columns, int64_t fields, bint numbered):
    """Return cells [words, columns, 2], sequences, lines, and the ends of documents.

    A word has at least this many `fields`, of which the first is its ID if it is `numbered`.
    `columns` are the fields wanted. The cell for a negative one is the byte after the text.
    """
    cdef const uint8_t[::1] view = chunk.text
    cdef const uint8_t* text = &view[0]
    cdef int64_t line, start, stop, end = -1, row = 0, sequence = 0, line_count = count_lines(view)
    cdef int64_t column, documents = 0
    most_words = min(line_count, view.shape[0] // fields)
    cells_array = np.empty((most_words, columns.shape[0], 2), np.int32)
    lines_array = np.empty(line_count, np.int32)
    sequences_array = np.zeros(line_count + 1, np.int64)
    ends_array = np.empty(line_count, np.int64)
    cdef int32_t[:, :, ::1] cells = cells_array
    cdef int32_t[::1] lines = lines_array, starts = np.empty(fields + 1, np.int32)
    cdef int64_t[::1] sequences = sequences_array, document_ends = ends_array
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
            if (start < stop and (not numbered or is_id(text, start))
                    and find_fields(text, start, stop, &starts[0], fields)):
                for column in range(columns.shape[0]):
                    if columns[column] < 0:
                        cells[row, column, 0] = <int32_t>view.shape[0]
                        cells[row, column, 1] = <int32_t>view.shape[0] + 1
                    else:
                        cells[row, column, 0] = starts[columns[column]]
                        cells[row, column, 1] = starts[columns[column] + 1] - 1
                lines[row] = <int32_t>line
                row += 1
            elif stop - start >= 8 and memcmp(text + start, b"# newdoc", 8) == 0:
                document_ends[documents] = sequence + (row > sequences[sequence])
                documents += 1
            elif start < stop and not is_skipped(text, start):
                with gil:
                    raise chunk.error(start, f"{shown(chunk.text[start:stop])} is not CoNLL-U. A "
                                      f"word has {fields} fields, with tabs between them")
            if row > sequences[sequence] and (start == stop or line + 1 == line_count):
                sequence += 1
                sequences[sequence] = row
    return (cells_array[:row], sequences_array[:sequence + 1], lines_array[:row],
            ends_array[:documents])


def find_values(const uint8_t[::1] text, const int32_t[:, :] fields, bytes prefix):
    """Return the span of what follows `prefix`, which is "KEY=", in each field of "a=b|c=d".

    It starts at -1 for a field that lacks the key.
    """
    values_array = np.full((fields.shape[0], 2), -1, np.int32)
    cdef int32_t[:, ::1] values = values_array
    cdef const char* key = prefix
    cdef int32_t start, stop, size = <int32_t>len(prefix)
    cdef int64_t i
    with nogil:
        for i in range(fields.shape[0]):
            start = stop = fields[i, 0]
            while stop < fields[i, 1]:
                while stop < fields[i, 1] and text[stop] != c"|":
                    stop += 1
                if stop - start >= size and memcmp(&text[start], key, size) == 0:
                    values[i, 0], values[i, 1] = start + size, stop
                    break
                start = stop = stop + 1
    return values_array


cdef inline bint is_space(uint8_t byte) noexcept nogil:
    return byte == c" " or c"\t" <= byte <= c"\r"


cdef inline int64_t after_number(const uint8_t* text, int64_t at) noexcept nogil:
    while c"0" <= text[at] <= c"9":
        at += 1
    return at


cdef inline bint is_id(const uint8_t* text, int64_t start) noexcept nogil:
    return text[after_number(text, start)] == c"\t"


cdef inline bint find_fields(const uint8_t* text, int64_t at, int64_t stop, int32_t* starts,
                             int64_t fields) noexcept nogil:
    """Write where each field starts, and one more would. Return whether the line has them all."""
    cdef int64_t field
    for field in range(fields):
        if at > stop:
            return False
        starts[field] = <int32_t>at
        while at < stop and text[at] != c"\t":
            at += 1
        at += 1
    starts[fields] = <int32_t>at
    return True


cdef inline bint is_skipped(const uint8_t* text, int64_t start) noexcept nogil:
    """A comment, a multiword token (1-2) or an empty node (1.1)."""
    cdef int64_t end, middle = after_number(text, start)
    if middle == start or text[middle] not in b"-.":
        return text[start] == c"#"
    end = after_number(text, middle + 1)
    return end > middle + 1 and text[end] == c"\t"
