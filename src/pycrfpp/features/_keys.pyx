"""Hash names, whether they are written out or are pieces that a template's plan points to."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from pycrfpp.features._hashing cimport PRIME, SILENT, Piece, followed_by, key_of, piece_of, reduced
from pycrfpp.support.memory cimport address, int32s_of, int64s_of
from pycrfpp.text._tokens cimport TableView, cell_at, view_of

import numpy as np

cdef enum:
    WINDOW = 64  # tokens whose keys are composed side by side
    SHORT_LINE = 8  # macros; a longer line is composed the slow way
    SHORT_PIECE = 16  # bytes; to copy exactly so many takes two instructions and no call
    USUAL_NAME = 48  # bytes, which few templates' names exceed on average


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


cdef inline void compose_inside(uint64_t* keys, int64_t count, const Piece* cells, int64_t slots,
                                const Step* steps, int64_t step_count, Piece first,
                                const Piece* literals) noexcept nogil:
    """Compose a line of at most SHORT_LINE macros, for tokens where all read inside the sequence.

    `literals` follow the cells, or are NULL if they and `first` are empty. Callers pass constants
    where they can, so that the compiler unrolls the inner loop.
    """
    cdef const Piece* sources[SHORT_LINE]
    cdef int64_t m, t
    cdef uint64_t key
    cdef Piece cell
    for m in range(step_count):
        sources[m] = cells + steps[m].row * slots + steps[m].slot
    for t in range(count):
        key = first.digest
        for m in range(step_count):
            cell = sources[m][t * slots]
            key = followed_by(key, cell) if m or literals else cell.power + cell.digest
            if literals and literals[m].power != 1:
                key = followed_by(key, literals[m])
        keys[t] = reduced(key if step_count > 1 or literals else (key & PRIME) + (key >> 61))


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
        text = literals.text.tobytes() + bytes(SHORT_PIECE)
        self.owners = columns, first_steps, steps, literals, pieces, text
        self.text_size = len(text)
        self.columns, self.first_steps = int32s_of(columns), int32s_of(first_steps)
        self.steps, self.literals = <Step*>int32s_of(steps), <Piece*><char*>pieces
        self.text, self.offsets = <uint8_t*>address(text, 1), int64s_of(literals.offsets)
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
        cdef const Step* steps = self.steps + self.first_steps[line]
        cdef const Piece* literals = self.literals + self.lines + self.first_steps[line]
        cdef int64_t m, t, step_count = self.first_steps[line + 1] - self.first_steps[line]
        cdef int64_t inside = 0, outside = count if step_count <= SHORT_LINE else 0
        cdef Piece first = self.literals[line]
        cdef bint is_bare = first.power == 1
        for m in range(step_count):
            inside = max(inside, -start - steps[m].row)
            outside = min(outside, 0 if steps[m].anchor else length - start - steps[m].row)
            is_bare &= literals[m].power == 1
        if inside >= outside:
            inside = outside = 0
        for t in range(inside):
            keys[t] = key_at(self, line, cells, length, start + t)
        for t in range(outside, count):
            keys[t] = key_at(self, line, cells, length, start + t)
        keys, count, cells = keys + inside, outside - inside, cells + (start + inside) * self.slots
        if is_bare and step_count == 1:  # the contexts of tagging are bare
            compose_inside(keys, count, cells, self.slots, steps, 1, first, NULL)
        elif is_bare and step_count == 2:
            compose_inside(keys, count, cells, self.slots, steps, 2, first, NULL)
        elif is_bare and step_count == 3:
            compose_inside(keys, count, cells, self.slots, steps, 3, first, NULL)
        elif step_count == 1:
            compose_inside(keys, count, cells, self.slots, steps, 1, first, literals)
        elif count:
            compose_inside(keys, count, cells, self.slots, steps, step_count, first, literals)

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
        cdef int64_t i, s, t, m, at, line, length, text_size = len(table.text)
        cdef const Step* step
        cdef Output out = Output(NULL, 0, USUAL_NAME * chosen.shape[0])
        while True:  # a second time if the names are longer than that
            text = np.empty(out.room, np.uint8)
            out.text = <uint8_t*>address(text, 1)
            with nogil:
                s = out.size = 0
                for i in range(chosen.shape[0]):
                    t, line = chosen[i] // self.lines, chosen[i] % self.lines
                    while sequences[s + 1] <= t:
                        s += 1
                    length = sequences[s + 1] - sequences[s]
                    self.put_literal(&out, line)
                    for m in range(self.first_steps[line], self.first_steps[line + 1]):
                        step = self.steps + m
                        at = position(step, t - sequences[s], length)
                        if 0 <= at < length:
                            span = cell_at(&source, sequences[s] + at, self.columns[step.slot])
                            put(&out, source.text, text_size, span[0], span[1])
                        else:
                            self.put_literal(&out, self.padding(step, at, length))
                        self.put_literal(&out, self.lines + m)
                    ends[i + 1] = out.size
            if out.size <= out.room:
                return text[: out.size], offsets
            out.room = out.size

    cdef inline int64_t padding(self, const Step* step, int64_t at, int64_t length) noexcept nogil:
        """Return the literal for a position outside the sequence."""
        return step.padding + (max(at, -self.reach) if at < 0 else min(at - length, self.reach - 1))

    cdef inline void put_literal(self, Output* out, int64_t i) noexcept nogil:
        put(out, self.text, self.text_size, self.offsets[i], self.offsets[i + 1])


cdef inline uint64_t key_at(Plan plan, int64_t line, const Piece* cells, int64_t length,
                            int64_t t) noexcept nogil:
    """Return a line's key at any position."""
    cdef uint64_t key = plan.literals[line].digest
    cdef const Step* step
    cdef int64_t m, at
    for m in range(plan.first_steps[line], plan.first_steps[line + 1]):
        step = plan.steps + m
        at = position(step, t, length)
        key = followed_by(key, cells[at * plan.slots + step.slot] if 0 <= at < length
                          else plan.literals[plan.padding(step, at, length)])
        key = followed_by(key, plan.literals[plan.lines + m])
    return reduced(key)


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


cdef inline void put(Output* out, const uint8_t* text, int64_t text_size, int64_t start,
                     int64_t stop) noexcept nogil:
    """Append text[start:stop], or only count it if there is no room."""
    cdef int64_t size = out.size, length = stop - start
    if length <= SHORT_PIECE <= min(text_size - start, out.room - size):
        memcpy(out.text + size, text + start, SHORT_PIECE)
    elif 0 < length <= out.room - size:
        memcpy(out.text + size, text + start, length)
    out.size = size + length
