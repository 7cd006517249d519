"""Copy tokens from Python's objects into the arrays of a table."""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_KIND, PyUnicode_READ
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcpy

from pycrfpp.support.memory cimport prefetch
from pycrfpp.text._growing cimport Growing

import numpy as np

from pycrfpp.errors import DataError, LimitError

cdef object UINT8 = np.dtype(np.uint8), INT32 = np.dtype(np.int32), INT64 = np.dtype(np.int64)


@cython.final
cdef class Tokens:
    """A table that is being filled. Once cleared, it is filled again in the same memory."""

    def __cinit__(self, str encoding):
        self.text, self.cells, self.rows = Growing(), Growing(), Growing()
        self.sequences, self.encoding = Growing(), None if encoding == "utf-8" else encoding
        self.clear()

    cdef int clear(self) except -1:
        self.text.size = self.cells.size = self.rows.size = self.sequences.size = 0
        self.count, self.fewest_cells, self.has_text = 0, INT32_MAX, False
        self.rows.add_int32(0)
        return self.sequences.add_int64(0)

    cdef int add_numbered(self, sequence, int64_t number) except -1:
        """Add a sequence, which errors call by this number."""
        cdef int64_t start = self.count
        try:
            return self.add_sequence(sequence)
        except (TypeError, UnicodeError) as error:
            raise DataError(f"sequence {number}, token {self.count - start}: {error}") from error

    cdef inline int add_sequence(self, sequence) except -1:
        """A token is a row of cells or a single cell. A str is a sequence of characters."""
        cdef Py_ssize_t k
        if isinstance(sequence, str):
            self.add_characters(<str>sequence, 0, len(<str>sequence), False)
            return self.sequences.add_int64(self.count)
        if isinstance(sequence, (bytes, dict)):
            raise TypeError("a sequence is a list of tokens, or a str of characters")
        if not isinstance(sequence, list) and hasattr(sequence, "columns"):
            sequence = np.asarray(sequence)  # a data frame would give its columns' names
        for k in range(len(<list>sequence) if type(sequence) is list else 0):
            prefetch(PyList_GET_ITEM(sequence, k))  # the strings may lie anywhere in memory
        for token in sequence:
            if isinstance(token, (str, bytes)):
                self.add_cell(token)
            elif isinstance(token, (dict, set)):
                raise TypeError("with a template, a token is a list of columns or a string")
            elif isinstance(token, (list, tuple)) or np.iterable(token):
                for cell in token:
                    self.add_cell(cell)
            else:
                raise TypeError(f"{token!r:.60} is of type {type(token).__name__}, not a string")
            self.end_row()
        return self.sequences.add_int64(self.count)

    cdef inline int add_cell(self, cell) except -1:
        cdef int32_t* span = <int32_t*>self.cells.extend(8)
        span[0] = <int32_t>self.text.size
        self.has_text |= self.text.add_text(cell, self.encoding)
        check_size(max(self.text.size, self.cells.size // 2))
        span[1] = <int32_t>self.text.size
        return 0

    cdef inline int end_row(self) except -1:
        cdef int32_t stop = <int32_t>(self.cells.size // 8)
        self.fewest_cells = min(self.fewest_cells, stop - (<int32_t*>self.rows.start)[self.count])
        self.count += 1
        return self.rows.add_int32(stop)

    cdef int add_characters(self, str text, Py_ssize_t start, Py_ssize_t stop,
                            bint substitutes) except -1:
        """Add a token for each character of text[start:stop], with no str made for it.

        One that the encoding lacks is an error or, if `substitutes`, becomes ASCII's SUB.
        """
        check_size(max(self.text.size, self.cells.size // 2) + 4 * (stop - start))
        while start < stop:
            start = add_utf8_characters(self, text, start, stop)
            if start < stop:
                character = text[start]
                if substitutes:
                    character = character.encode(self.encoding or "utf-8", "ignore") or b"\x1a"
                    self.has_text = True
                self.add_cell(character)
                self.end_row()
                start += 1
        return 0

    cdef int add_line(self, line, int64_t columns) except -1:
        """Add a row from a line of text, unless it has too few columns. Return whether it was."""
        cdef Py_ssize_t start = self.text.size
        cdef bint has_text = self.text.add_text(line, self.encoding)
        cdef Py_ssize_t end = self.text.size, stop = end
        self.text.size = start  # until the line proves good
        check_size(end)
        while stop - start > 1 and self.text.start[stop - 1] in b"\r\n":
            stop -= 1  # but a line end alone is a token
        if not self.split_line(start, stop, columns):
            return False
        self.text.size, self.has_text = end, self.has_text | has_text
        return True

    cdef int split_line(self, Py_ssize_t start, Py_ssize_t stop, int64_t columns) except -1:
        """As `add_line`, for a span of the text. Cells are parted by spaces and tabs."""
        cdef Py_ssize_t i, found = 0, size = self.cells.size
        cdef int32_t* bounds = <int32_t*>self.cells.extend(4 * (stop - start + 2))
        cdef const char* text = self.text.start
        cdef bint inside = False, was_inside
        for i in range(start, stop):  # with no branch, since cell lengths cannot be predicted
            was_inside, inside = inside, (text[i] != c" ") & (text[i] != c"\t")
            bounds[found] = <int32_t>i
            found += inside != was_inside
        bounds[found] = <int32_t>stop
        found += inside
        self.cells.size = size
        if found < 2 * max(columns, 1):
            return False
        self.cells.size += 4 * found
        self.end_row()
        return True

    cdef int split_text(self) except -1:
        """Make rows of the lines in `text`, and end a sequence at each line that has no cells."""
        cdef Py_ssize_t stop, start = 0, size = self.text.size
        cdef int64_t first = 0
        cdef const char* end
        check_size(size)
        while start < size:
            end = <const char*>memchr(self.text.start + start, c"\n", size - start)
            stop = end - self.text.start if end else size
            if (not self.split_line(start, stop, 1) or stop + 1 >= size) and self.count > first:
                first = self.count
                self.sequences.add_int64(first)
            start = stop + 1
        return 0

    cdef int keep_first(self, int64_t count) except -1:
        """Keep so many rows, as one sequence."""
        self.count, self.rows.size = count, 4 * (count + 1)
        self.cells.size = 8 * (<int32_t*>self.rows.start)[count]
        self.view_as_one()
        return 0

    cdef TableView view(self) noexcept:
        """The view holds until more is added."""
        return TableView(<uint8_t*>self.text.start, <int32_t*>self.cells.start,
                         <int32_t*>self.rows.start, <int64_t*>self.sequences.start,
                         self.sequences.size // 8 - 1)

    cdef TableView view_as_one(self) except *:
        """Make all the rows one sequence."""
        self.sequences.size = 8
        self.sequences.add_int64(self.count)
        return self.view()

    def __len__(self):
        return self.count

    def cell(self, Py_ssize_t row, Py_ssize_t column):
        cdef TableView table = self.view()
        if not (0 <= row < self.count and 0 <= column < table.rows[row + 1] - table.rows[row]):
            raise IndexError(f"there is no column {column} in a token {row}")
        cdef const int32_t* span = cell_at(&table, row, column)
        return self.text.start[span[0]:span[1]]

    def packed(self):
        """Return what `pack` would. The arrays are copies, so more may be added."""
        return (self.text.copy(UINT8), self.cells.copy(INT32).reshape(-1, 2),
                self.rows.copy(INT32), self.sequences.copy(INT64), self.has_text)


def pack(sequences, str encoding, int64_t first_sequence):
    """Return a table's text, cells, rows and sequences, and whether a str was beyond ASCII."""
    cdef Tokens tokens = Tokens(encoding)
    for number, sequence in enumerate(sequences, first_sequence):
        tokens.add_numbered(sequence, number)
    return (tokens.text.array(UINT8), tokens.cells.array(INT32).reshape(-1, 2),
            tokens.rows.array(INT32), tokens.sequences.array(INT64), tokens.has_text)


cdef inline int check_size(int64_t size) except -1:
    if size > INT32_MAX // 2:
        raise LimitError("a sequence is over the limit of 1 GiB")
    return 0


cdef Py_ssize_t add_utf8_characters(Tokens self, str text, Py_ssize_t start,
                                    Py_ssize_t stop) except -1:
    """Do `add_characters` up to a character that needs a codec, and return where that is.

    Those are surrogates, which stand for bytes, and in another encoding all beyond ASCII.
    """
    cdef const void* data = PyUnicode_DATA(text)
    cdef int kind = PyUnicode_KIND(text)
    cdef uint32_t code, last = 0x10FFFF if self.encoding is None else 0x7F
    cdef int32_t size = <int32_t>self.text.size, cell = <int32_t>(self.cells.size // 8)
    cdef uint8_t* out = <uint8_t*>self.text.extend(4 * (stop - start)) - size
    cdef int32_t* spans = <int32_t*>self.cells.extend(8 * (stop - start))
    cdef int32_t* rows = <int32_t*>self.rows.extend(4 * (stop - start))
    cdef Py_ssize_t n = 0, first_byte = size
    while start + n < stop:
        code = PyUnicode_READ(kind, data, start + n)
        if code > last or 0xD800 <= code < 0xE000:
            break
        spans[2 * n] = size
        size += put_utf8(out + size, code)
        spans[2 * n + 1], rows[n] = size, <int32_t>(cell + n + 1)
        n += 1
    self.count += n
    self.text.size, self.cells.size, self.rows.size = size, 8 * (cell + n), 4 * (self.count + 1)
    self.has_text |= size - first_byte > n
    self.fewest_cells = min(self.fewest_cells, 1) if n else self.fewest_cells
    return start + n


cdef inline int32_t put_utf8(uint8_t* out, uint32_t code) noexcept:
    """Write a character where there is room for four bytes, and return its size."""
    if code < 0x80:
        out[0] = <uint8_t>code
        return 1
    cdef int32_t size = 2 + (code >= 0x800) + (code >= 0x10000)
    cdef uint32_t word = (  # the last byte is the highest
        code << 24 & 0x3F000000 | code << 10 & 0x3F0000 | code >> 4 & 0x3F00 | code >> 18
        | 0x80808080U) >> 8 * (4 - size)
    word |= <uint8_t>(0xF00 >> size)  # it starts with as many ones as there are bytes
    memcpy(out, &word, 4)
    return size
