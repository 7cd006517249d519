"""Work out once for each type all that depends on one cell. lookup.py has the terms."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from pycrfpp._scorer cimport Scorer
from pycrfpp.features._derive cimport COPY, Deriver, Speller
from pycrfpp.features._hashing cimport Piece, key_of, piece_of
from pycrfpp.features._table cimport KEY_WORDS, KeyTable, home, probe
from pycrfpp.inference._lookup cimport NEAR, POSITIONS, WINDOW, Lookup
from pycrfpp.kernels cimport Firings, Read
from pycrfpp.support.memory cimport allocate, allocate_floats, int32s_of
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._tokens cimport TableView, cell_at

cdef enum:
    MOST_BYTES = 64 << 20  # in a table of types; 200,000 words with 49 labels


@cython.final
cdef class TypeTable:
    """The types of one column that the model knows. Each is filled in when it is first met.

    The model knows a type if one of the `evidence` lines has a feature for it. Other types are
    worked out in each call, and never stored. Threads may share the table: it changes only while
    the GIL is held, and a type that is stored neither moves nor changes.

    `lookup` finds the rows from the cells that `deriver` makes, of which some are `kept`.
    `markers` has those cells for the rows just outside a sequence.
    """

    def __cinit__(self, int64_t column, Deriver deriver, Lookup lookup, kept, sums, evidence,
                  markers, int64_t room, int64_t labels):
        cdef dict memory = {}
        self.owners, self.markers = (kept, sums, evidence, memory), markers
        self.column, self.labels, self.deriver, self.lookup = column, labels, deriver, lookup
        self.kept, self.kept_count = int32s_of(kept), len(kept)
        self.sums, self.sum_count = <Sum*>int32s_of(sums), len(sums)
        self.evidence, self.evidence_count = int32s_of(evidence), len(evidence)
        self.first_piece = 2 * self.sum_count
        self.first_row = self.first_piece + self.kept_count * sizeof(Piece) // 4
        self.words = self.first_row + (lookup.lines + 1) // 2 * 2
        self.room = min(room, MOST_BYTES // (4 * (self.words + self.sum_count * labels)))
        self.numbers = KeyTable(1, self.room)
        self.types = <uint32_t*>allocate(memory, "types", 4 * self.room * self.words)
        self.weights = allocate_floats(memory, "weights", self.room * self.sum_count * labels)

    def __len__(self):
        return self.numbers.size


@cython.final
cdef class TypeFinder:
    """One thread's way to a table of types, with room for those that are not in it."""

    def __cinit__(self, TypeTable table, Scorer scorer):
        self.table, self.scorer, self.speller, self.seen = table, scorer, Speller(), KeyTable(1)
        self.memory, self.keys, self.misses = Growing(), Growing(), Growing()
        self.pieces, self.found, self.firings = Growing(), Growing(), Growing()
        self.new_types, self.new_weights = Growing(), Growing()
        cdef Piece* pieces = <Piece*>self.pieces.refill(len(table.markers) * sizeof(Piece))
        cdef bytes marker
        cdef int64_t k
        for k, marker in enumerate(table.markers):
            pieces[k] = piece_of(marker, 0, len(marker))
        cdef uint32_t* types = work_out(self, pieces, 2 * NEAR)
        for k in range(2 * NEAR):
            self.markers[k] = types + k * table.words
        self.marker_memory = self.new_types, self.new_weights
        self.new_types, self.new_weights = Growing(), Growing()

    cdef int64_t read(self, const TableView* table) except -2:
        """Set `types`. Return the first token whose cell did not decode, or -1."""
        cdef int64_t t, number, missed = 0, tokens = table.sequences[table.count]
        cdef int64_t words = self.table.words
        cdef uint64_t* keys = <uint64_t*>self.keys.refill(8 * tokens)
        cdef int32_t* misses = <int32_t*>self.misses.refill(12 * tokens + 4)
        cdef const int32_t* span
        self.types = <Type*>self.memory.refill(sizeof(Type) * tokens)
        for t in range(tokens):
            span = cell_at(table, t, self.table.column)
            keys[t] = key_of(table.text, span[0], span[1])
            home(&self.table.numbers.slots, keys[t])
        for t in range(tokens):
            number = probe(&self.table.numbers.slots, keys[t])[KEY_WORDS]
            self.types[t], misses[missed] = self.table.types + (number - 1) * words, <int32_t>t
            missed += number == 0
        return read_new(self, table, keys, misses, missed) if missed else -1


cdef int64_t read_new(TypeFinder finder, const TableView* table, const uint64_t* keys,
                      int32_t* misses, int64_t missed) except -2:
    """Work out the types of the tokens in `misses`, which has room for two more lists as long."""
    cdef TypeTable known = finder.table
    cdef int32_t* numbers = misses + missed  # each miss's new type
    cdef int32_t* firsts = numbers + missed  # each new type's first token
    cdef int64_t k, undecoded = -1, width = known.deriver.width
    cdef uint32_t* slot
    cdef const int32_t* span
    finder.seen.reset(3 * missed)
    for k in range(missed):
        slot = finder.seen.insert(keys[misses[k]]) + KEY_WORDS
        if not slot[0]:
            slot[0], firsts[finder.seen.size - 1] = <uint32_t>finder.seen.size, misses[k]
        numbers[k] = slot[0] - 1
    cdef int64_t count = finder.seen.size
    cdef Piece* pieces = <Piece*>finder.pieces.refill(count * width * sizeof(Piece))
    for k in range(count):
        span = cell_at(table, firsts[k], known.column)
        if not derive(finder, pieces + k * width, table.text, span[0], span[1]):
            undecoded = firsts[k] if undecoded < 0 else undecoded
            firsts[k] = -1  # it is not stored, so that it is reported again
    cdef uint32_t* types = work_out(finder, pieces, count)
    for k in range(missed):
        finder.types[misses[k]] = types + numbers[k] * known.words
    for k in range(count):
        if firsts[k] >= 0:
            store(known, keys[firsts[k]], types + k * known.words)
    return undecoded


cdef inline int derive(TypeFinder finder, Piece* out, const uint8_t* text, int64_t start,
                       int64_t stop) except -1:
    """Hash what each macro makes of a cell. Return whether the cell decoded."""
    cdef Deriver deriver = finder.table.deriver
    cdef Speller speller = finder.speller
    cdef bint decoded = speller.split(deriver.alphabet, text + start, stop - start)
    cdef int64_t k
    speller.out.refill(8)  # hashing is quicker with a word before the text
    for k in range(deriver.width):  # for now, `out` holds each result's start and stop
        out[k].digest = speller.out.size
        if deriver.recipes[k].action != COPY:
            speller.apply(deriver.recipes + k)
        out[k].power = speller.out.size
    for k in range(deriver.width):
        if deriver.recipes[k].action == COPY:
            out[k] = piece_of(text, start, stop)
        else:
            out[k] = piece_of(<uint8_t*>speller.out.start, out[k].digest, out[k].power)
    return decoded


cdef uint32_t* work_out(TypeFinder finder, const Piece* pieces, int64_t count) except NULL:
    """Return some types, given their derived cells. They are looked up as one sequence."""
    cdef TypeTable table = finder.table
    cdef Lookup lookup = table.lookup
    cdef uint32_t* types = <uint32_t*>finder.new_types.refill(4 * count * table.words)
    cdef uint64_t* keys = <uint64_t*>finder.found.refill(16 * lookup.count * POSITIONS)
    cdef const uint32_t** found = <const uint32_t**>(keys + lookup.count * POSITIONS)
    cdef int64_t n, k, size, start = 0
    cdef uint32_t* new
    cdef Read read
    while start < count:
        size = min(<int64_t>WINDOW, count - start)
        lookup.find(found, keys, pieces, count, start, size)
        for n in range(size):
            new = types + (start + n) * table.words
            for k in range(table.kept_count):
                (<Piece*>(new + table.first_piece))[k] = pieces[
                    (start + n) * table.deriver.width + table.kept[k]]
            for k in range(lookup.lines):
                read = lookup.reads[k]
                new[table.first_row + k] = found[read.place + n][read.word]
        start += size
    if table.sum_count:
        sum_weights(finder, types, count)
    return types


cdef int sum_weights(TypeFinder finder, uint32_t* types, int64_t count) except -1:
    cdef TypeTable table = finder.table
    cdef Scorer scorer = finder.scorer
    cdef int64_t n, s, k, fired = 0, sums = count * table.sum_count, width = scorer.lattice.width
    cdef float* weights = <float*>finder.new_weights.refill(4 * sums * width)
    cdef int64_t* offsets = <int64_t*>finder.firings.refill(
        8 * (sums + 1) + 4 * (count * table.lookup.lines + 1))
    cdef int32_t* rows = <int32_t*>(offsets + sums + 1)
    cdef const uint32_t* found
    offsets[0] = 0
    for n in range(count):
        found = types + n * table.words + table.first_row
        for s in range(table.sum_count):
            for k in range(table.sums[s].lines):
                rows[fired] = <int32_t>found[k] - 1
                fired += found[k] != 0
            found += table.sums[s].lines
            offsets[n * table.sum_count + s + 1] = fired
            (<float**>(types + n * table.words))[s] = weights + (n * table.sum_count + s) * width
    cdef Firings firings = Firings(offsets, rows, NULL)
    scorer.kernels.sum_features(weights, <float*>scorer.lattice.blank, &scorer.weights, &firings, 0,
                                sums, width)
    return 0


cdef inline void store(TypeTable table, uint64_t key, Type new) noexcept:
    """Copy a type into the table, if the model knows it and there is room."""
    cdef bint is_known = not table.evidence_count
    cdef int64_t k, number = table.numbers.size
    for k in range(table.evidence_count):
        is_known |= new[table.first_row + table.evidence[k]] != 0
    if not is_known or number == table.room:
        return
    cdef uint32_t* slot = table.numbers.insert(key) + KEY_WORDS
    if slot[0]:
        return  # another thread stored it while this one was deriving
    slot[0] = <uint32_t>number + 1
    cdef uint32_t* stored = table.types + number * table.words
    memcpy(stored, new, 4 * table.words)
    for k in range(table.sum_count):
        (<float**>stored)[k] = table.weights + (number * table.sum_count + k) * table.labels
        memcpy((<float**>stored)[k], (<float**>new)[k], 4 * table.labels)
