"""Find the features of a template's context lines. plan.py plans them.

Unlike other lines, these fire at few tokens, and there they may give several features. A feature's
key is composed from those of its values (see features/_hashing.pxd), so its name is written out
only if somebody asks for it.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from pycrfpp.context._lexicons cimport PLACES, Matcher
from pycrfpp.context._values cimport Value, Values
from pycrfpp.features._alphabet cimport Character
from pycrfpp.features._hashing cimport followed_by, piece_of, reduced
from pycrfpp.features._table cimport KEY_WORDS, KeyTable, find_numbers
from pycrfpp.support.memory cimport int32s_of, int64s_of
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._tokens cimport TableView, Tokens, view_of

import numpy as np

cdef enum:
    MOST_OTHERS = 8  # %elsewhere reads this many occurrences. Reading 32 gained next to nothing.
    MOST_CHARACTERS = 40  # %ngram reads no further, so that an address or a hash stays cheap

cdef object INT64 = np.dtype(np.int64), UINT64 = np.dtype(np.uint64), UINT8 = np.dtype(np.uint8)

# These are the rows of a plan's tables. plan.py says what their fields mean.
cdef struct Line:
    int32_t literal, first_step, last_step, capital, chain

cdef struct Step:
    int32_t row, anchor, source, ngram, matcher, lexicon, literal

cdef struct Chain:
    int32_t source, capital


@cython.final
cdef class Namer:
    """One thread's workspace, for a `plan.Plan`."""

    cdef object plan
    cdef const Line* lines
    cdef const Step* steps
    cdef const Chain* chains
    cdef int64_t line_count, chain_count, padding, outside, titled
    cdef Values values
    cdef list matchers

    # The table at hand
    cdef const int64_t* sequences
    cdef int64_t tokens
    cdef Growing owners  # [tokens] each one's sequence
    cdef Growing links  # [chains, tokens, 2] the same word's occurrence before and after, or -1
    cdef KeyTable latest  # from a word to its last occurrence, while the links are made

    # The feature at hand
    cdef int64_t token, first, last  # where the macros are read, and the bounds of its sequence
    cdef int64_t distinct_from  # a key that repeats one from this place on is dropped; or -1
    cdef Growing chosen  # [steps] the value that each step gave

    cdef Growing keys, offsets
    cdef const int64_t* wanted  # the places among `keys` whose names are to be written, or NULL
    cdef int64_t wanted_count, skipped  # how many are left, and the keys before those in `keys`
    cdef Growing text, ends  # the names

    def __cinit__(self, plan):
        self.plan, self.values = plan, Values(plan)
        self.lines, self.line_count = <const Line*>int32s_of(plan.lines), len(plan.lines)
        self.chains, self.chain_count = <const Chain*>int32s_of(plan.chains), len(plan.chains)
        self.steps = <const Step*>int32s_of(plan.steps)
        self.padding, self.outside, self.titled = plan.padding, plan.outside, plan.titled
        self.matchers = [Matcher(self.values.deriver.alphabet) for _ in plan.matched]
        self.owners, self.links, self.latest = Growing(), Growing(), KeyTable(1)
        self.chosen, self.keys, self.offsets = Growing(), Growing(), Growing()
        self.chosen.extend(len(plan.steps) * sizeof(Value))

    def find_keys(self, table, horizons, dict given):
        """Return [tokens + 1] each token's first key, and the keys.

        `horizons` has the first token of each sequence's document, or is None if each sequence is
        its own. `given` replaces the values of some sources, token by token.
        """
        cdef TableView view = view_of(table)
        self.read(&view, int64s_of(horizons), given)
        self.write_table()
        offsets, keys = self.offsets.array(INT64), self.keys.array(UINT64)
        self.offsets, self.keys = Growing(), Growing()
        return offsets, keys

    def find_rows(self, Tokens tokens, KeyTable index, int32_t first_row, Growing offsets,
                  Growing rows):
        """Fill `offsets` and `rows` as `Firings` has them. Each sequence is its own document."""
        cdef TableView view = tokens.view()
        self.read(&view, NULL, None)
        self.write_table()
        cdef int64_t t, k, kept = 0, count = self.keys.size // 8
        cdef const int64_t* ends = <const int64_t*>self.offsets.start
        cdef int64_t* kept_ends = <int64_t*>offsets.refill(self.offsets.size)
        cdef int32_t* numbers = <int32_t*>rows.refill(4 * count)
        cdef int32_t number
        find_numbers(&index.slots, <const uint64_t*>self.keys.start, numbers, count)
        kept_ends[0] = 0
        for t in range(self.tokens):
            for k in range(ends[t], ends[t + 1]):
                number = numbers[k]
                numbers[kept] = first_row + number
                kept += number >= 0
            kept_ends[t + 1] = kept

    def spell(self, table, horizons, dict given, const int64_t[::1] offsets,
              const int64_t[::1] wanted):
        """Return the text and offsets of the names of some keys, whose places must be rising.

        The first three arguments are those of `find_keys`, and `offsets` is what it returned.
        """
        cdef TableView view = view_of(table)
        cdef int64_t t
        self.read(&view, int64s_of(horizons), given)
        text, ends = self.text, self.ends = Growing(), Growing()
        self.ends.add_int64(0)
        self.wanted_count = wanted.shape[0]
        self.wanted = &wanted[0] if self.wanted_count else NULL
        for t in range(self.tokens):
            if self.wanted and self.wanted[0] < offsets[t + 1]:
                self.keys.size, self.skipped = 0, offsets[t]
                self.write_token(t)
        self.text = self.ends = None
        return (<Growing>text).array(UINT8), (<Growing>ends).array(INT64)

    # Reading a table

    cdef int read(self, const TableView* table, const int64_t* horizons, dict given) except -1:
        cdef int64_t s, t, n, source
        cdef Matcher matcher
        cdef Value word
        self.sequences, self.tokens = table.sequences, table.sequences[table.count]
        self.wanted = NULL
        self.values.read(table, given)
        cdef int32_t* owners = <int32_t*>self.owners.refill(4 * self.tokens)
        for s in range(table.count):
            for t in range(table.sequences[s], table.sequences[s + 1]):
                owners[t] = <int32_t>s
        cdef int64_t size = 8 * self.tokens * self.chain_count
        memset(self.links.refill(size), -1, size)
        for n in range(self.chain_count):
            self.link(n, horizons if horizons else table.sequences)
        for n, matcher in enumerate(self.matchers):
            source = self.plan.matched[n]
            matcher.clear()
            for t in range(self.tokens):
                word = self.values.value(self.values.at(t, source))
                matcher.add(self.values.text() + word.start, word.size)
            matcher.find(self.plan.lexicons, table.sequences, table.count)
        return 0

    cdef int link(self, int64_t number, const int64_t* horizons) except -1:
        """Link the tokens of each document that have the same value of a chain's source."""
        cdef Chain chain = self.chains[number]
        cdef int32_t* links = <int32_t*>self.links.start + 2 * self.tokens * number
        cdef const int32_t* owners = <const int32_t*>self.owners.start
        cdef uint32_t* latest
        cdef int64_t t, before
        cdef uint64_t key = 0
        self.latest.reset(2 * self.tokens + 1)
        for t in range(self.tokens):
            if self.values.is_capital(t) or not chain.capital:
                if chain.source >= 0:
                    key = followed_by(1, self.values.value(self.values.at(t, chain.source)).piece)
                latest = self.latest.insert(reduced(key)) + KEY_WORDS
                before, latest[0] = <int64_t>latest[0] - 1, <uint32_t>t + 1
                if before >= horizons[owners[t]]:
                    links[2 * t], links[2 * before + 1] = <int32_t>before, <int32_t>t
        return 0

    # Writing its features

    cdef int write_table(self) except -1:
        cdef int64_t* offsets = <int64_t*>self.offsets.refill(8 * (self.tokens + 1))
        cdef int64_t t
        self.keys.size = offsets[0] = 0
        for t in range(self.tokens):
            self.write_token(t)
            offsets[t + 1] = self.keys.size // 8
            if t % 1024 == 1023:
                PyErr_CheckSignals()
        return 0

    cdef int write_token(self, int64_t token) except -1:
        cdef bint is_capital = self.values.is_capital(token)
        cdef const Line* line
        cdef int64_t k
        for k in range(self.line_count):
            line = self.lines + k
            if line.capital and not is_capital:
                continue
            if line.chain >= 0:
                self.write_elsewhere(line, token)
            else:
                self.distinct_from = -1
                self.write_line(line, token)
        return 0

    cdef inline int write_elsewhere(self, const Line* line, int64_t token) except -1:
        """Write the line at the nearest other occurrences, taking the two sides in turn."""
        cdef const int32_t* links = <int32_t*>self.links.start + 2 * self.tokens * line.chain
        cdef int64_t[2] reached = [links[2 * token], links[2 * token + 1]]
        cdef int64_t side = 0, found = 0
        self.distinct_from = self.keys.size // 8
        while found < MOST_OTHERS and max(reached[0], reached[1]) >= 0:
            if reached[side] >= 0:
                self.write_line(line, reached[side])
                reached[side] = links[2 * reached[side] + side]
                found += 1
            side = 1 - side
        return 0

    cdef inline int write_line(self, const Line* line, int64_t token) except -1:
        cdef const int64_t* bounds = self.sequences + (<const int32_t*>self.owners.start)[token]
        self.token, self.first, self.last = token, bounds[0], bounds[1]
        return self.write_from(line, line.first_step,
                               followed_by(1, self.values.value(line.literal).piece))

    cdef int write_from(self, const Line* line, int64_t number, uint64_t key) except -1:
        """Finish a key in every way that the line's steps allow, from this number on."""
        cdef const Step* step
        cdef int64_t at
        cdef int32_t value
        while number < line.last_step:
            step = self.steps + number
            at = self.token + step.row
            if step.anchor:
                at = step.row + (self.first if step.anchor > 0 else self.last - 1)
            if not self.first <= at < self.last:
                at -= self.first if at < self.first else self.last
                value = <int32_t>(self.padding + at)
            elif step.matcher >= 0:
                return self.write_places(line, number, key, at)
            else:
                value = self.values.at(at, step.source)
                if step.ngram:
                    return self.write_ngrams(line, number, key, self.values.value(value))
            key = self.extended(key, number, self.values.value(value))
            number += 1
        return self.finish(line, reduced(key))

    cdef inline uint64_t extended(self, uint64_t key, int64_t number, Value value) noexcept:
        """Append a step's value, and the literal after it."""
        (<Value*>self.chosen.start)[number] = value
        cdef Value literal = self.values.value(self.steps[number].literal)
        key = followed_by(key, value.piece)
        return followed_by(key, literal.piece) if literal.size else key

    cdef int write_ngrams(self, const Line* line, int64_t number, uint64_t key,
                          Value word) except -1:
        cdef int64_t[MOST_CHARACTERS + 1] starts
        cdef int64_t i, count = 0, length = self.steps[number].ngram, stop = word.start + word.size
        cdef Character character
        cdef Value ngram
        starts[0] = word.start
        while starts[count] < stop and count < MOST_CHARACTERS:
            self.values.deriver.alphabet.read(self.values.text() + starts[count],
                                              stop - starts[count], &character)
            starts[count + 1] = starts[count] + character.sizes[0]
            count += 1
        for i in range(count - length + 1):
            ngram = Value(piece_of(self.values.text(), starts[i], starts[i + length]), starts[i],
                          starts[i + length] - starts[i])
            self.write_from(line, number + 1, self.extended(key, number, ngram))
        return 0

    cdef int write_places(self, const Line* line, int64_t number, uint64_t key,
                          int64_t token) except -1:
        """Give a token its place in each name that covers it, or else O."""
        cdef const Step* step = self.steps + number
        cdef Matcher matcher = <Matcher>self.matchers[step.matcher]
        cdef const int64_t* offsets = <const int64_t*>matcher.offsets.start
        cdef int64_t k, code, value = self.outside
        for k in range(offsets[token], offsets[token + 1]):
            code = (<const int64_t*>matcher.codes.start)[k]
            if step.lexicon < 0:
                value = self.titled + code
            elif step.lexicon == code // PLACES:
                value = self.outside + 1 + code % PLACES
            else:
                continue
            self.write_from(line, number + 1,
                            self.extended(key, number, self.values.value(<int32_t>value)))
        if value == self.outside:
            self.write_from(line, number + 1,
                            self.extended(key, number, self.values.value(<int32_t>value)))
        return 0

    cdef inline int finish(self, const Line* line, uint64_t key) except -1:
        cdef int64_t k, count = self.keys.size // 8
        for k in range(self.distinct_from if self.distinct_from >= 0 else count, count):
            if (<const uint64_t*>self.keys.start)[k] == key:
                return 0
        self.keys.add_int64(<int64_t>key)
        while self.wanted and self.wanted[0] == self.skipped + count:
            self.write_name(line)
            self.wanted_count -= 1
            self.wanted = self.wanted + 1 if self.wanted_count else NULL
        return 0

    cdef int write_name(self, const Line* line) except -1:
        cdef int64_t number
        self.put(self.values.value(line.literal))
        for number in range(line.first_step, line.last_step):
            self.put((<const Value*>self.chosen.start)[number])
            self.put(self.values.value(self.steps[number].literal))
        return self.ends.add_int64(self.text.size)

    cdef inline int put(self, Value value) except -1:
        memcpy(self.text.extend(value.size), self.values.text() + value.start, value.size)
        return 0
