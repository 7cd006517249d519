"""Hash names, whether they are written out or are pieces that a template's plan points to."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from pycrfpp.features._hashing cimport (SILENT, Piece, followed_by, key_of, multiply_add, piece_of,
                                        reduced)
from pycrfpp.support.memory cimport address, int32s_of, int64s_of
from pycrfpp.text._tokens cimport TableView, cell_at, view_of

import numpy as np

cdef enum:
    WINDOW = 64  # tokens whose keys are composed side by side


def hash_strings(strings):
    cdef const uint8_t* text = <const uint8_t*>address(strings.text, 1)
    cdef const int64_t* offsets = <const int64_t*>address(strings.offsets, 8)
    cdef Py_ssize_t i, count = len(strings.offsets) - 1
    keys = np.empty(count, np.uint64)
    cdef uint64_t* out = <uint64_t*>address(keys, 8)
    with nogil:
        for i in range(count):
            out[i] = key_of(text, offsets[i], offsets[i + 1])
    return keys


cdef inline int64_t position(const Step* step, int64_t t, int64_t length) noexcept nogil:
    if step.anchor:
        return step.row + (0 if step.anchor > 0 else length - 1)
    return t + step.row


cdef inline void append(uint64_t* keys, int64_t count, const Piece* cells, int64_t stride,
                        Piece literal, bint bare) noexcept nogil:
    """Add to each key its cell and then a literal. `bare` keys are of no text, and not read."""
    cdef int64_t t
    cdef uint64_t key
    cdef Piece cell
    for t in range(count):
        cell = cells[t * stride]
        key = multiply_add(1, cell.power, cell.digest) if bare else followed_by(keys[t], cell)
        keys[t] = reduced(followed_by(key, literal) if literal.power != 1 else key)


@cython.final
cdef class Plan:
    """Some template lines, as expansion.py compiled them.

    Line k is literal k, then for each of its steps m a cell and literal `lines + m`. Outside the
    sequence a cell is literal `step.padding - d` at d rows before, or `step.padding + d - 1` at d
    rows after. A distance over `reach` counts as `reach`.
    """

    def __cinit__(self, columns, first_steps, steps, literals, int64_t reach, bint on_edges):
        cdef Py_ssize_t i
        pieces = bytearray(len(literals) * sizeof(Piece))
        self.owners = columns, first_steps, steps, literals, pieces
        self.columns, self.first_steps = int32s_of(columns), int32s_of(first_steps)
        self.steps, self.literals = <Step*>int32s_of(steps), <Piece*><char*>pieces
        self.text, self.offsets = <uint8_t*>address(literals.text, 1), int64s_of(literals.offsets)
        self.lines, self.slots = len(first_steps) - 1, len(columns)
        self.reach, self.skip = reach, on_edges
        for i in range(len(literals)):
            self.literals[i] = piece_of(self.text, self.offsets[i], self.offsets[i + 1])
        for i in range(self.lines):
            self.literals[i].digest = followed_by(1, self.literals[i])

    cdef void compose(self, uint64_t* keys, int64_t line, const Piece* cells, int64_t length,
                      int64_t start, int64_t count) noexcept nogil:
        """Write a line's keys at `count` positions from `start`, which may lie outside the
        sequence. cells[length, slots] are the sequence's own.
        """
        cdef const Step* step
        cdef Piece literal
        cdef int64_t m, t, at, inside, outside, first_step = self.first_steps[line]
        cdef int64_t last_step = self.first_steps[line + 1], slots = self.slots
        cdef bint bare = self.literals[line].power == 1 and first_step < last_step
        for t in range(0 if bare else count):
            keys[t] = reduced(self.literals[line].digest)
        for m in range(first_step, last_step):
            step, literal = self.steps + m, self.literals[self.lines + m]
            at = position(step, start, length)
            if step.anchor:
                append(keys, count, cells + at * slots + step.slot if 0 <= at < length else
                       self.literals + self.padding(step, at, length), 0, literal, bare)
            else:
                inside = min(max(-at, 0), count)
                outside = min(max(length - at, inside), count)
                for t in range(inside):
                    append(keys + t, 1, self.literals + self.padding(step, at + t, length), 0,
                           literal, bare)
                append(keys + inside, outside - inside, cells + (at + inside) * slots + step.slot,
                       slots, literal, bare)
                for t in range(outside, count):
                    append(keys + t, 1, self.literals + self.padding(step, at + t, length), 0,
                           literal, bare)
            bare = False

    def keys(self, table):
        """Return each token's first place in the keys, and the key of each line at each token."""
        cdef TableView view = view_of(table)
        cdef int64_t s, t, slot, tokens = view.sequences[view.count]
        cdef const int32_t* span
        offsets, keys = np.empty(tokens + 1, np.int64), np.empty(tokens * self.lines, np.uint64)
        room = bytearray(tokens * self.slots * sizeof(Piece))
        cdef int64_t* starts = int64s_of(offsets)
        cdef uint64_t* out = <uint64_t*>address(keys, 8)
        cdef Piece* pieces = <Piece*><char*>room
        with nogil:
            for t in range(tokens + 1):
                starts[t] = t * self.lines
            for t in range(tokens):
                for slot in range(self.slots):
                    span = cell_at(&view, t, self.columns[slot])
                    pieces[t * self.slots + slot] = piece_of(view.text, span[0], span[1])
            for s in range(view.count):
                t = view.sequences[s]
                compose_all(self, out + t * self.lines, pieces + t * self.slots,
                            view.sequences[s + 1] - t)
        return offsets, keys

    def spell(self, table, const int64_t[::1] chosen):
        """Return the text and offsets of the names at some rising indices into `keys`."""
        cdef TableView source = view_of(table)
        cdef const int64_t* sequences = source.sequences
        cdef const int32_t* span
        offsets = np.zeros(chosen.shape[0] + 1, np.int64)
        cdef int64_t[::1] ends = offsets
        cdef uint8_t[::1] view
        cdef uint8_t* out = NULL
        cdef int64_t i, s, t, m, at, line, length, size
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
                        step = self.steps + m
                        at = position(step, t - sequences[s], length)
                        if 0 <= at < length:
                            span = cell_at(&source, sequences[s] + at, self.columns[step.slot])
                            size = put(out, size, source.text, span[0], span[1])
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
        return put(out, size, self.text, self.offsets[i], self.offsets[i + 1])


cdef void compose_all(Plan plan, uint64_t* out, const Piece* cells, int64_t length) noexcept nogil:
    """Write the keys [length, lines] of one sequence."""
    cdef uint64_t[WINDOW] keys
    cdef int64_t line, t, count, start = 0, lines = plan.lines
    while start < length:
        count = min(<int64_t>WINDOW, length - start)
        for line in range(lines):
            plan.compose(keys, line, cells, length, start, count)
            for t in range(count):
                out[(start + t) * lines + line] = keys[t]
        start += count
    for line in range(lines if plan.skip and length else 0):
        out[line] = SILENT


cdef inline int64_t put(uint8_t* out, int64_t size, const uint8_t* text, int64_t start,
                        int64_t stop) noexcept nogil:
    if out and stop > start:
        memcpy(out + size, text + start, stop - start)
    return size + stop - start
