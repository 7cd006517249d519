"""Write out the names of the features of a template's context lines. lines.py plans them.

Unlike other lines, these fire at few tokens, and there they may give several features. So their
names are simply written to a buffer, and hashed afterwards.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcmp, memcpy

from pycrfpp.features._alphabet cimport Alphabet, Character
from pycrfpp.support.memory cimport address, int32s_of, int64s_of
from pycrfpp.text._growing cimport Growing

import numpy as np

from pycrfpp.features import characters

cdef enum:
    MOST_OTHERS = 8  # %elsewhere reads this many occurrences. Reading 32 gained next to nothing.
    MOST_CHARACTERS = 40  # %ngram reads no further, so that an address or a hash stays cheap

cdef object INT64 = np.dtype(np.int64), UINT8 = np.dtype(np.uint8)
# The kinds of character that may begin a name, as bits: capitals, and letters that have no case.
cdef int INITIALS = sum([1 << characters.KINDS.index(kind) for kind in (
    "upper", "han", "hannumeral", "hiragana", "katakana", "hangul", "letter")])

cdef struct Line:  # a row of `lines`
    int32_t literal  # the one that begins its names
    int32_t first_step
    int32_t last_step
    int32_t capital  # whether it has %capital
    int32_t elsewhere  # whether it has %elsewhere

cdef struct Step:  # a row of `steps`: one macro, and the literal after it
    int32_t row
    int32_t anchor  # as in `Macro`
    int32_t column  # which `Values` it reads, or -1 if it writes nothing
    int32_t ngram  # the length of its n-grams, or 0 for whole values
    int32_t literal

cdef struct Values:  # a view of a `lines.Values`
    const uint8_t* text
    const int32_t* spans
    int64_t stride
    const int64_t* offsets


@cython.final
cdef class Namer:
    """The work on one table.

    `literals` ends with the markers for the rows outside a sequence, of which literal `padding`
    is the first after it. `columns` has the `Values` that the steps read.
    """

    cdef const int32_t[:, ::1] lines, steps
    cdef const uint8_t* literal_text
    cdef const int64_t* literal_offsets
    cdef int64_t padding
    cdef Alphabet alphabet
    cdef object owners
    cdef Values* columns
    cdef Growing name, text, ends  # the name being written, and all that are finished
    cdef int64_t token, first, last  # where the macros are read, and the bounds of its sequence
    cdef int64_t distinct_from  # a name that repeats one from this number on is dropped; or -1

    def __cinit__(self, lines, steps, literals, int64_t padding, Alphabet alphabet, list columns):
        cdef Growing views = Growing()
        cdef Py_ssize_t i
        self.lines, self.steps, self.padding, self.alphabet = lines, steps, padding, alphabet
        self.literal_text = <const uint8_t*>address(literals.text, 1)
        self.literal_offsets = int64s_of(literals.offsets)
        self.columns = <Values*>views.extend(len(columns) * sizeof(Values))
        for i, values in enumerate(columns):
            self.columns[i] = view_of(values)
        self.owners = literals, columns, views
        self.name, self.text, self.ends = Growing(), Growing(), Growing()

    def names(self, const int64_t[::1] sequences, const uint8_t[::1] is_capital,
              const int32_t[:, :, ::1] links):
        """Return each token's first name, and the text and offsets of the names.

        `is_capital` is from `find_capitals`, and `links` is from `link_occurrences`.
        """
        cdef int64_t s, t, k, count = sequences.shape[0] - 1
        cdef const Line* line
        firsts = np.zeros(sequences[count] + 1, np.int64)
        cdef int64_t[::1] first_names = firsts
        self.ends.add_int64(0)
        for s in range(count):
            for t in range(sequences[s], sequences[s + 1]):
                for k in range(self.lines.shape[0]):
                    line = <const Line*>&self.lines[k, 0]
                    if (line.capital or line.elsewhere) and not is_capital[t]:
                        continue
                    if line.elsewhere:
                        self.write_elsewhere(line, t, sequences, links)
                    else:
                        self.token, self.first, self.last = t, sequences[s], sequences[s + 1]
                        self.distinct_from = -1
                        self.write_line(line)
                first_names[t + 1] = self.count()
        return firsts, self.text.array(UINT8), self.ends.array(INT64)

    cdef inline int64_t count(self) noexcept:
        return self.ends.size // sizeof(int64_t) - 1

    cdef int write_elsewhere(self, const Line* line, int64_t token, const int64_t[::1] sequences,
                             const int32_t[:, :, ::1] links) except -1:
        """Write the line at the nearest other occurrences, taking the two sides in turn."""
        cdef int64_t[2] reached = [token, token]
        cdef int64_t sequence, side = 0, found = 0
        self.distinct_from = self.count()
        while found < MOST_OTHERS and max(reached[0], reached[1]) >= 0:
            if reached[side] >= 0:
                self.token = reached[side] = links[reached[side], line.capital, side]
                if self.token >= 0:
                    sequence = links[self.token, SEQUENCE, 0]
                    self.first, self.last = sequences[sequence], sequences[sequence + 1]
                    self.write_line(line)
                    found += 1
            side = 1 - side
        return 0

    cdef inline int write_line(self, const Line* line) except -1:
        self.name.size = 0
        self.put_literal(line.literal)
        return self.write_from(line.first_step, line.last_step)

    cdef int write_from(self, int64_t number, int64_t last) except -1:
        """Finish the name at hand in every way that the steps [number, last) allow."""
        if number == last:
            return self.finish()
        cdef const Step* step = <const Step*>&self.steps[number, 0]
        if step.column < 0:
            return self.write_value(NULL, 0, number, last)
        cdef int64_t v, at = self.token + step.row
        if step.anchor:
            at = step.row + (self.first if step.anchor > 0 else self.last - 1)
        if not self.first <= at < self.last:
            v = self.padding + (at - self.first if at < self.first else at - self.last)
            return self.write_value(self.literal_text + self.literal_offsets[v],
                                    self.literal_offsets[v + 1] - self.literal_offsets[v],
                                    number, last)
        cdef const Values* values = self.columns + step.column
        cdef const int32_t* span
        for v in range(values.offsets[at] if values.offsets else at,
                       values.offsets[at + 1] if values.offsets else at + 1):
            span = values.spans + v * values.stride
            if step.ngram:
                self.write_ngrams(values.text + span[0], span[1] - span[0], number, last)
            else:
                self.write_value(values.text + span[0], span[1] - span[0], number, last)
        return 0

    cdef int write_ngrams(self, const uint8_t* word, int64_t size, int64_t number,
                          int64_t last) except -1:
        cdef int64_t[MOST_CHARACTERS + 1] starts
        cdef int64_t i, count = 0, length = (<const Step*>&self.steps[number, 0]).ngram
        cdef Character character
        starts[0] = 0
        while starts[count] < size and count < MOST_CHARACTERS:
            self.alphabet.read(word + starts[count], size - starts[count], &character)
            starts[count + 1] = starts[count] + character.sizes[0]
            count += 1
        for i in range(count - length + 1):
            self.write_value(word + starts[i], starts[i + length] - starts[i], number, last)
        return 0

    cdef inline int write_value(self, const uint8_t* value, int64_t size, int64_t number,
                                int64_t last) except -1:
        cdef int64_t before = self.name.size
        put(self.name, value, size)
        self.put_literal((<const Step*>&self.steps[number, 0]).literal)
        self.write_from(number + 1, last)
        self.name.size = before
        return 0

    cdef inline int put_literal(self, int64_t literal) except -1:
        cdef const int64_t* span = self.literal_offsets + literal
        return put(self.name, self.literal_text + span[0], span[1] - span[0])

    cdef int finish(self) except -1:
        cdef const int64_t* ends = <const int64_t*>self.ends.start
        cdef int64_t n, size = self.name.size
        for n in range(self.distinct_from, self.count() if self.distinct_from >= 0 else -1):
            if ends[n + 1] - ends[n] == size:
                if not memcmp(self.text.start + ends[n], self.name.start, size):
                    return 0
        put(self.text, self.name.start, size)
        return self.ends.add_int64(self.text.size)


cdef inline int put(Growing buffer, const void* text, int64_t size) except -1:
    if size:
        memcpy(buffer.extend(size), text, size)
    return 0


cdef Values view_of(values) except *:
    return Values(<const uint8_t*>address(values.text, 1), int32s_of(values.spans),
                  2 * values.stride, int64s_of(values.offsets))


def find_capitals(words, Alphabet alphabet):
    """Return for each of some `Strings` whether it begins as a name may."""
    cdef const uint8_t* text = <const uint8_t*>address(words.text, 1)
    cdef const int64_t[::1] offsets = words.offsets
    cdef Character character
    cdef Py_ssize_t t
    result = np.zeros(offsets.shape[0] - 1, np.uint8)
    cdef uint8_t[::1] out = result
    for t in range(out.shape[0]):
        if offsets[t] < offsets[t + 1]:
            alphabet.read(text + offsets[t], offsets[t + 1] - offsets[t], &character)
            out[t] = INITIALS >> character.kind & 1
    return result


cdef enum:
    SEQUENCE = 2  # the row of a token's links that holds the number of its sequence


def link_occurrences(const int32_t[::1] words, const uint8_t[::1] is_capital,
                     const int64_t[::1] sequences, const int64_t[::1] horizons):
    """Link the tokens of a document that are the same word. Words are numbered below len(words).

    `horizons` has, for each sequence, the first token of its document. In the result,
    [t, 0] are the occurrences before and after token t, or -1, and [t, 1] the same among capitals.
    """
    result = np.full((words.shape[0], 3, 2), -1, np.int32)
    cdef int32_t[:, :, ::1] links = result
    cdef int32_t[:, ::1] latest = np.full((words.shape[0], 2), -1, np.int32)
    cdef int64_t s, t, chain, before
    with nogil:
        for s in range(horizons.shape[0]):
            for t in range(sequences[s], sequences[s + 1]):
                links[t, <int>SEQUENCE, 0] = <int32_t>s
                for chain in range(1 + is_capital[t]):
                    before = latest[words[t], chain]
                    if before >= horizons[s]:
                        links[t, chain, 0], links[before, chain, 1] = <int32_t>before, <int32_t>t
                    latest[words[t], chain] = <int32_t>t
    return result
