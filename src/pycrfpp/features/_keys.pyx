"""Hash names, whether they are written out or are pieces that a template's plan points to."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from pycrfpp.support.memory cimport address

import numpy as np

include "hashing.pxi"

cdef struct Step:  # one row of the plan: a macro
    int32_t row
    int32_t anchor  # 0 counts rows from the token, 1 from the first token and -1 from the last
    int32_t slot  # which of the plan's columns it reads
    int32_t padding  # the literal that stands for the first row after the sequence


def hash_strings(strings):
    cdef const uint8_t* text = <const uint8_t*>address(strings.text, 1)
    cdef const int64_t* offsets = <const int64_t*>address(strings.offsets, 8)
    cdef Py_ssize_t i, count = len(strings.offsets) - 1
    keys = np.empty(count, np.uint64)
    cdef uint64_t* out = <uint64_t*>address(keys, 8)
    with nogil:
        for i in range(count):
            out[i] = reduced(followed_by(1, piece_of(text + offsets[i],
                                                     offsets[i + 1] - offsets[i])))
    return keys


cdef inline int64_t position(const Step* step, int64_t t, int64_t length) noexcept nogil:
    if step.anchor:
        return step.row + (0 if step.anchor > 0 else length - 1)
    return t + step.row


@cython.final
cdef class Plan:
    """Some template lines, as expansion.py compiled them.

    Line k is literal k, then for each of its steps m a cell and literal `lines + m`. Outside the
    sequence a cell is literal `step.padding - d` at d rows before, or `step.padding + d - 1` at d
    rows after. A distance over `reach` counts as `reach`.
    """

    cdef const int32_t[::1] columns, first_steps
    cdef const int32_t[:, ::1] steps
    cdef const uint8_t[::1] text
    cdef const int64_t[::1] offsets
    cdef uint64_t[:, ::1] literals
    cdef int64_t reach, skip
    cdef readonly int64_t lines

    def __cinit__(self, columns, first_steps, steps, literals, int64_t reach, bint on_edges):
        cdef Py_ssize_t i
        self.columns, self.first_steps, self.steps = columns, first_steps, steps
        self.text, self.offsets, self.reach = literals.text, literals.offsets, reach
        self.lines, self.skip = len(first_steps) - 1, on_edges
        self.literals = np.empty((len(literals), 2), np.uint64)
        for i in range(len(literals)):
            (<Piece*>&self.literals[i, 0])[0] = piece_of(&self.text[0] + self.offsets[i],
                                                         self.offsets[i + 1] - self.offsets[i])
        for i in range(self.lines):
            self.literals[i, 0] = followed_by(1, (<Piece*>&self.literals[i, 0])[0])

    def keys(self, table):
        """Return each token's first place in the keys, and the key of each line at each token."""
        cdef const uint8_t* text = <const uint8_t*>address(table.text, 1)
        cdef const int32_t* cells = <const int32_t*>address(table.cells, 4)
        cdef const int32_t* rows = <const int32_t*>address(table.rows, 4)
        cdef const int64_t* sequences = <const int64_t*>address(table.sequences, 8)
        cdef int64_t s, t, slot, tokens = len(table.rows) - 1, count = len(table.sequences) - 1
        cdef int64_t slots = self.columns.shape[0]
        cdef const int32_t* span
        offsets, keys = np.empty(tokens + 1, np.int64), np.empty(tokens * self.lines, np.uint64)
        room = bytearray(tokens * slots * sizeof(Piece))
        cdef int64_t* starts = <int64_t*>address(offsets, 8)
        cdef uint64_t* out = <uint64_t*>address(keys, 8)
        cdef Piece* pieces = <Piece*><char*>room
        with nogil:
            for t in range(tokens + 1):
                starts[t] = t * self.lines
            for t in range(tokens):
                for slot in range(slots):
                    span = cells + 2 * <int64_t>(rows[t] + self.columns[slot])
                    pieces[t * slots + slot] = piece_of(text + span[0], span[1] - span[0])
            for s in range(count):
                self.combine(out + sequences[s] * self.lines, pieces + sequences[s] * slots,
                             sequences[s + 1] - sequences[s])
        return offsets, keys

    cdef void combine(self, uint64_t* out, const Piece* cells, int64_t length) noexcept nogil:
        """Compose the keys of one sequence, a step at a time over a window of its tokens."""
        cdef const Piece* literals = <Piece*>&self.literals[0, 0]
        cdef const Piece* cell
        cdef Piece literal
        cdef Step step
        cdef uint64_t[64] keys
        cdef int64_t line, m, t, at, count, start = 0
        cdef int64_t lines = self.lines, slots = self.columns.shape[0]
        while start < length:
            count = min(<int64_t>64, length - start)
            for line in range(lines):
                for t in range(count):
                    keys[t] = literals[line].digest
                for m in range(self.first_steps[line], self.first_steps[line + 1]):
                    step, literal = (<Step*>&self.steps[m, 0])[0], literals[lines + m]
                    for t in range(count):
                        at = position(&step, start + t, length)
                        cell = cells + at * slots + step.slot
                        if <uint64_t>at >= <uint64_t>length:
                            cell = literals + self.padding(&step, at, length)
                        keys[t] = followed_by(keys[t], cell[0])
                        if literal.power != 1:
                            keys[t] = followed_by(keys[t], literal)
                for t in range(count):
                    out[(start + t) * lines + line] = reduced(keys[t])
            start += count
        for line in range(lines if self.skip and length else 0):
            out[line] = SILENT

    def spell(self, table, const int64_t[::1] chosen):
        """Return the text and offsets of the names at some rising indices into `keys`."""
        cdef const uint8_t[::1] text = table.text
        cdef const int32_t[:, ::1] cells = table.cells
        cdef const int32_t[::1] rows = table.rows
        cdef const int64_t[::1] sequences = table.sequences
        offsets = np.zeros(chosen.shape[0] + 1, np.int64)
        cdef int64_t[::1] ends = offsets
        cdef uint8_t[::1] view
        cdef uint8_t* out = NULL
        cdef int64_t i, s, t, m, at, line, cell, length, size
        cdef const Step* step
        while True:  # once to measure and once to write
            with nogil:
                s = size = 0
                for i in range(chosen.shape[0]):
                    t, line = chosen[i] // self.lines, chosen[i] % self.lines
                    while sequences[s + 1] <= t:
                        s += 1
                    length = sequences[s + 1] - sequences[s]
                    size = self.put_literal(out, size, line)
                    for m in range(self.first_steps[line], self.first_steps[line + 1]):
                        step = <Step*>&self.steps[m, 0]
                        at = position(step, t - sequences[s], length)
                        if 0 <= at < length:
                            cell = rows[sequences[s] + at] + self.columns[step.slot]
                            size = put(out, size, &text[0], cells[cell, 0], cells[cell, 1])
                        else:
                            size = self.put_literal(out, size, self.padding(step, at, length))
                        size = self.put_literal(out, size, self.lines + m)
                    ends[i + 1] = size
            if out:
                return np.asarray(view)[:size], offsets
            view = np.empty(size + 1, np.uint8)
            out = &view[0]

    cdef inline int64_t padding(self, const Step* step, int64_t at, int64_t length) noexcept nogil:
        """Return the literal for a position outside the sequence."""
        return step.padding + (max(at, -self.reach) if at < 0 else min(at - length, self.reach - 1))

    cdef inline int64_t put_literal(self, uint8_t* out, int64_t size, int64_t i) noexcept nogil:
        return put(out, size, &self.text[0], self.offsets[i], self.offsets[i + 1])


cdef inline int64_t put(uint8_t* out, int64_t size, const uint8_t* text, int64_t start,
                        int64_t stop) noexcept nogil:
    if out and stop > start:
        memcpy(out + size, text + start, stop - start)
    return size + stop - start
