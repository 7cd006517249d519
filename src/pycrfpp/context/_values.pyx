"""What the macros of context lines make of cells.

A *type* is a distinct cell, such as a word, and a *source* is a macro's function of one column.
A source's value for a type is computed when it is first needed, and kept for later calls.
Values have numbers. The plan's constant strings come first, in their own order.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from pycrfpp.features._derive cimport COPY, Recipe, Speller
from pycrfpp.features._hashing cimport followed_by, piece_of, quick_key, reduced
from pycrfpp.features._table cimport KEY_WORDS, KeyTable, Slots, probe
from pycrfpp.support.memory cimport int32s_of
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._tokens cimport TableView, cell_at

from pycrfpp import limits
from pycrfpp.features import characters

cdef enum:
    # The types are forgotten between two calls once they take more bytes than this. That is room
    # for the commonest 20,000 words or so.
    MOST_KEPT = 1 << 22
    FIRST_SLOTS = 1024

# The kinds of character that may begin a name, as bits: capitals, and letters that have no case.
cdef int INITIALS = sum([1 << characters.KINDS.index(kind) for kind in (
    "upper", "han", "hannumeral", "hiragana", "katakana", "hangul", "letter")])


@cython.final
cdef class Values:
    """One thread's workspace, for a `plan.Plan`."""

    def __cinit__(self, plan):
        cdef KeyTable words
        cdef Source* view
        cdef int64_t start, n
        self.plan, self.deriver, self.speller = plan, plan.deriver, Speller()
        self.values, self.records, self.types = Growing(), Growing(), Growing()
        self.owner, self.known_types, self.spelled = Growing(), KeyTable(1), -1
        self.source_count, self.column_count = len(plan.sources), len(plan.columns)
        self.sources = <Source*>self.owner.extend(self.source_count * sizeof(Source))
        for n, source in enumerate(plan.sources):
            view = self.sources + n
            view.column, view.recipe, view.lower = source.column, source.recipe, source.lower
            view.constants, view.tries_own_case = int32s_of(source.constants), source.tries_own_case
            view.words, words = NULL, source.words
            if words is not None:
                view.words = &words.slots
        self.speller.out.extend(0)
        for constant in plan.constants:
            start = self.speller.out.size
            self.speller.put(<bytes>constant, len(constant))
            self.add_value(start)
        self.constant_count, self.constant_bytes = len(plan.constants), self.speller.out.size

    cdef int read(self, const TableView* table, dict given) except -1:
        """Find the types of a table's cells. `given` has [tokens] values for some sources."""
        cdef int64_t n, t, column, tokens = table.sequences[table.count]
        cdef int32_t* types = <int32_t*>self.types.refill(4 * tokens * self.column_count)
        cdef const int32_t* cell
        cdef uint32_t* slot
        if (self.records.size + self.speller.out.size - self.constant_bytes + self.values.size
                - self.constant_count * <int64_t>sizeof(Value) > MOST_KEPT):
            self.values.size = self.constant_count * sizeof(Value)
            self.speller.out.size, self.records.size, self.spelled = self.constant_bytes, 0, -1
            self.known_types.reset(FIRST_SLOTS)
        for n in range(self.source_count):
            self.sources[n].given = int32s_of(given.get(n)) if given else NULL
        for n, column in enumerate(self.plan.columns):
            for t in range(tokens):
                cell = cell_at(table, t, column)
                self.known_types.make_room(1)
                slot = self.known_types.insert(quick_key(table.text, cell[0], cell[1])) + KEY_WORDS
                if not slot[0]:
                    slot[0] = self.add_type(table.text + cell[0], cell[1] - cell[0]) + 1
                types[t * self.column_count + n] = slot[0] - 1
        return 0

    cdef int32_t add_type(self, const uint8_t* cell, int64_t size) except -1:
        """Return where the new type's record starts, which is its number."""
        cdef int64_t start = self.speller.out.size, width = HEAD + self.source_count
        cdef int32_t type_ = checked(self.records.size // 4 + width) - <int32_t>width
        memset(self.records.extend(4 * width), -1, 4 * width)
        self.speller.put(<const char*>cell, size)
        self.record(type_)[<int>CELL] = self.add_value(start)
        self.spell(type_)
        self.record(type_)[<int>IS_CAPITAL] = size and INITIALS >> self.speller.token[0].kind & 1
        return type_

    cdef int32_t add_value(self, int64_t start) except -1:
        """Make a value of the text from `start` on, and return its number."""
        cdef int64_t stop = self.speller.out.size
        (<Value*>self.values.extend(sizeof(Value)))[0] = Value(
            piece_of(self.text(), start, stop), start, stop - start)
        return checked(self.values.size // sizeof(Value) - 1)

    cdef int spell(self, int32_t type_) except -1:
        cdef Value cell = self.value(self.record(type_)[<int>CELL])
        if self.spelled != type_:
            self.speller.split(self.deriver.alphabet, self.text() + cell.start, cell.size)
            self.spelled = type_
        return 0

    cdef int32_t compute(self, int32_t type_, int64_t number) except -1:
        cdef const Source* source = self.sources + number
        cdef int32_t place = 0, cell = self.record(type_)[<int>CELL]
        if source.words:
            if source.tries_own_case:
                place = self.find_in(source.words, cell)
            if not place:
                place = self.find_in(source.words, self.of_type(type_, source.lower))
            return source.constants[place]
        cdef const Recipe* recipe = self.deriver.recipes + source.recipe
        if recipe.action == COPY:
            return cell
        cdef int64_t start = self.speller.out.size
        self.spell(type_)
        self.speller.apply(recipe)
        return self.add_value(start)

    cdef int32_t find_in(self, const Slots* words, int32_t value) noexcept:
        """Return a value's place among some words, from 1, or 0 if it is not there."""
        return probe(words, reduced(followed_by(1, self.value(value).piece)))[<int>KEY_WORDS]


cdef inline int32_t checked(int64_t count) except -1:
    if count > INT32_MAX:
        limits.check(count, INT32_MAX, "values of context macros in one batch")
    return <int32_t>count
