"""Compute what macros make of their cells, once for each distinct token of a table."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from pycrfpp.features._alphabet cimport LOWER, OWN, SHAPE, WIDEST, Alphabet, Character
from pycrfpp.features._hashing cimport quick_key
from pycrfpp.features._table cimport KEY_WORDS, KeyTable
from pycrfpp.features.matching cimport Span, search
from pycrfpp.text._growing cimport Growing

from functools import cache

import numpy as np

from pycrfpp.errors import LimitError
from pycrfpp.features import characters

cdef object UINT8 = np.dtype(np.uint8), INT32 = np.dtype(np.int32)

cdef dict ACTIONS = {
    "x": COPY, "lower": PREFIX, "prefix": PREFIX, "suffix": SUFFIX, "shape": OUTLINE,
    "type": TYPE, "t": TEST, "m": MATCH,
}
cdef object alphabet_of = cache(Alphabet)  # each takes a megabyte
cdef tuple KIND_NAMES = tuple(kind.encode() for kind in characters.KINDS)


@cython.final
cdef class Deriver:
    """Makes a column from each recipe: a column to read, a macro's name, length and pattern.

    Recipes that read the same column must stand together.
    """

    def __cinit__(self, list recipes, str encoding):
        cdef Recipe* recipe
        cdef Py_ssize_t i
        self.alphabet, self.width = alphabet_of(encoding), len(recipes)
        self.recipes = <Recipe*>PyMem_Calloc(self.width, sizeof(Recipe))
        if not self.recipes:
            raise MemoryError
        for i, (column, name, length, pattern) in enumerate(recipes):
            recipe, name = self.recipes + i, "lower" if name == "X" else name
            recipe.column, recipe.action = column, ACTIONS[name.lower()]
            recipe.spelling = LOWER if name == "lower" or name[0].isupper() else OWN
            recipe.length = length or (1 if name == "shape" else INT32_MAX)
            if pattern:
                recipe.pattern = pattern

    def __dealloc__(self):
        PyMem_Free(self.recipes)

    def derive(self, table):
        """Return the new table's text, cells and rows, and a token that did not decode, or -1."""
        cdef Job job = Job(table, self.alphabet, self.width)
        cdef Py_ssize_t start = 0, stop
        for stop in range(1, self.width + 1):
            if stop == self.width or self.recipes[stop].column != self.recipes[start].column:
                job.read_column(self.recipes, start, stop)
                start = stop
        return job.out.array(UINT8), job.new_cells, job.new_rows, job.undecoded


@cython.final
@cython.internal
cdef class Job:
    """The work on one table. The new text starts with the old, so that copied cells stay put."""

    cdef Alphabet alphabet
    cdef const uint8_t[::1] text
    cdef const int32_t[:, ::1] cells
    cdef const int32_t[::1] rows
    cdef Py_ssize_t tokens, width, undecoded
    cdef object new_cells, new_rows
    cdef int32_t[:, ::1] spans  # a view of new_cells
    cdef Speller speller
    cdef Growing out

    def __cinit__(self, table, Alphabet alphabet, Py_ssize_t width):
        self.text, self.cells, self.rows = table.text, table.cells, table.rows
        self.alphabet, self.width, self.undecoded = alphabet, width, -1
        self.tokens = self.rows.shape[0] - 1
        check_size((self.tokens + 1) * width)
        self.spans = self.new_cells = np.empty((self.tokens * width, 2), INT32)
        self.new_rows = np.arange(0, (self.tokens + 1) * width, width, INT32)
        self.speller = Speller()
        self.out = self.speller.out
        self.speller.put(<const char*>&self.text[0], self.text.shape[0])

    cdef int read_column(self, const Recipe* recipes, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef int32_t column = recipes[start].column
        cdef bint only_copied = stop == start + 1 and recipes[start].action == COPY
        cdef Growing owner = Growing()
        cdef int32_t* firsts = <int32_t*>owner.extend(4 * self.tokens)
        cdef const int32_t* cell
        cdef int32_t* spans
        cdef Py_ssize_t t, k
        if not only_copied:
            self.find_firsts(column, firsts)
        for t in range(self.tokens):
            cell, spans = &self.cells[self.rows[t] + column, 0], &self.spans[t * self.width, 0]
            if not only_copied:
                if firsts[t] < t:
                    memcpy(spans + 2 * start, &self.spans[firsts[t] * self.width + start, 0],
                           8 * (stop - start))
                    continue
                decoded = self.speller.split(self.alphabet, &self.text[cell[0]], cell[1] - cell[0])
                if not decoded and self.undecoded < 0:
                    self.undecoded = t
            for k in range(start, stop):
                if recipes[k].action == COPY:
                    spans[2 * k], spans[2 * k + 1] = cell[0], cell[1]
                else:
                    spans[2 * k] = <int32_t>self.out.size
                    self.speller.apply(recipes + k)
                    check_size(self.out.size)
                    spans[2 * k + 1] = <int32_t>self.out.size
        return 0

    cdef int find_firsts(self, int32_t column, int32_t* firsts) except -1:
        """Find for each token the first one that has the same cell."""
        cdef KeyTable seen = KeyTable(1, self.tokens)
        cdef const int32_t* cell
        cdef uint32_t* first
        cdef Py_ssize_t t
        with nogil:
            for t in range(self.tokens):
                cell = &self.cells[self.rows[t] + column, 0]
                first = seen.insert(quick_key(&self.text[0], cell[0], cell[1])) + KEY_WORDS
                first[0] = first[0] or <uint32_t>t + 1
                firsts[t] = first[0] - 1
        return 0


@cython.final
cdef class Speller:
    """One thread's workspace, which appends to `out` what each macro makes of one token."""

    def __cinit__(self):
        self.out, self.storage, self.scratch = Growing(), Growing(), Growing()

    cdef int split(self, Alphabet alphabet, const uint8_t* text, Py_ssize_t size) except -1:
        """Make some text the token at hand. Return whether all of it decoded."""
        cdef bint decoded = True
        cdef Py_ssize_t done = 0
        self.storage.size = self.length = 0
        self.token = <Character*>self.storage.extend(size * sizeof(Character))
        while done < size:
            decoded &= alphabet.read(text + done, size - done, self.token + self.length)
            done += self.token[self.length].sizes[<int>OWN]
            self.length += 1
        return decoded

    cdef int apply(self, const Recipe* recipe) except -1:
        """Apply any recipe but COPY, whose result the caller already has."""
        cdef Span span = Span(0, self.length)
        if self.length > 1000:  # thousands of macros may read one long token
            PyErr_CheckSignals()
        if recipe.action == OUTLINE:
            return self.put_shape(recipe.length)
        if recipe.action == TYPE:
            return self.put_type()
        if recipe.action == PREFIX:
            span.stop = min(self.length, recipe.length)
        elif recipe.action == SUFFIX:
            span.start = max(0, self.length - recipe.length)
        else:
            self.scratch.size = 0
            span = search(&recipe.pattern, self.token, self.length,
                          <uint64_t*>self.scratch.extend(8 * (self.length + 1)))
            if recipe.action == TEST:
                return self.put("true", 4) if span.start >= 0 else self.put("false", 5)
        return self.put_span(span, recipe.spelling)

    cdef inline int put(self, const char* text, Py_ssize_t size) except -1:
        if size:
            memcpy(self.out.extend(size), text, size)
        return 0

    cdef inline int put_span(self, Span span, int spelling) except -1:
        cdef char* out = <char*>self.out.extend(WIDEST * (span.stop - span.start))
        cdef Py_ssize_t i
        for i in range(span.start, span.stop):
            memcpy(out, self.token[i].spellings[spelling], WIDEST)
            out += self.token[i].sizes[spelling]
        self.out.size = out - self.out.start
        return 0

    cdef int put_shape(self, Py_ssize_t longest_run) except -1:
        cdef const uint8_t* last = NULL
        cdef const uint8_t* shape
        cdef Py_ssize_t i, run = 0
        for i in range(self.length):
            if self.token[i].sizes[<int>SHAPE]:
                shape = self.token[i].spellings[<int>SHAPE]
                run = run + 1 if last and memcmp(last, shape, WIDEST) == 0 else 1
                last = shape
                if run <= longest_run:
                    self.put_span(Span(i, i + 1), SHAPE)
        return 0

    cdef int put_type(self) except -1:
        cdef uint32_t kinds = 0
        cdef Py_ssize_t i
        cdef bytes name
        for i in range(self.length):
            kinds |= 1 << self.token[i].kind
        for name in KIND_NAMES:
            if not kinds:
                break
            if kinds & 1:
                self.put(name, len(name))
                self.put("+", kinds > 1)
            kinds >>= 1
        return 0


cdef inline int check_size(int64_t size) except -1:
    if size > INT32_MAX:
        raise LimitError("what the template's macros make of a sequence is over the limit of 2 GiB")
    return 0
