"""Work out once for each type all that depends on one cell. lookup.py has the terms."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from pycrfpp._scorer cimport Scorer
from pycrfpp.features._derive cimport COPY, Deriver, Speller
from pycrfpp.features._hashing cimport Piece, followed_by, multiply_add, piece_of, quick_key
from pycrfpp.features._table cimport GROUP, KEY_WORDS, KeyTable, find_numbers
from pycrfpp.inference._contexts cimport PRESENT
from pycrfpp.inference._lookup cimport NEAR, POSITIONS, WINDOW, Lookup
from pycrfpp.kernels cimport Firings, Read
from pycrfpp.support.memory cimport allocate, allocate_floats, int32s_of, prefetch
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._tokens cimport TableView, cell_at

cdef enum:
    MOST_BYTES = 64 << 20  # in a table of types; 200,000 words with 49 labels
    SPARE_KEYS = 1 << 12  # make a small table emptier, for shorter probes
    CACHED_WORDS = 1 << 13  # in the records that are worked out together, so that they stay cached

cdef int64_t[WINDOW] IN_ORDER = range(WINDOW)

cdef struct Miss:  # a token whose type is not in the table
    uint64_t key
    int32_t token
    int32_t first  # the first miss of the same type


@cython.final
cdef class TypeTable:
    """The types of one column. Each is filled in when it is first met.

    The model knows a type if one of the `evidence` lines has a context for it. There is room for
    `known` of those, and for the first `others` of the rest, since a text's common words come
    early. Further types are worked out in each call. Threads may share the table: it changes only
    while the GIL is held, and a type that is stored neither moves nor changes.

    `lookup` finds the rows from the cells that `deriver` makes. `markers` has those cells for the
    rows just outside a sequence.
    """

    def __cinit__(self, int64_t column, Deriver deriver, Lookup lookup, kept, list literals, sums,
                  evidence, list markers, int64_t known, int64_t others, int64_t labels):
        cdef dict memory = {}
        cdef Piece* pieces = <Piece*>allocate(memory, "literals", len(kept) * sizeof(Piece))
        hash_all(pieces, literals)
        self.owners, self.markers = (kept, sums, evidence, memory), markers
        self.column, self.labels, self.deriver, self.lookup = column, labels, deriver, lookup
        self.derived = 1 if deriver is None else deriver.width
        self.kept, self.literals, self.kept_count = int32s_of(kept), pieces, len(kept)
        self.sums, self.sum_count = int32s_of(sums), len(sums)
        self.row_count = lookup.lines - int(sums.sum())
        self.evidence, self.evidence_count = int32s_of(evidence), len(evidence)
        self.first_row = self.kept_count * sizeof(Piece) // 4
        self.first_sum = aligned(self.first_row + self.row_count)
        self.words = aligned(self.first_sum + self.sum_count * labels)
        self.room, self.others = min(known + others, MOST_BYTES // (4 * self.words)), others
        self.numbers = KeyTable(1, self.room + min(self.room, <int64_t>SPARE_KEYS))
        self.types = <uint32_t*>allocate(memory, "types", 4 * self.room * self.words)

    def __len__(self):
        return self.numbers.size


@cython.final
cdef class TypeFinder:
    """One thread's workspace for a table of types. It works out those that the table lacks."""

    def __cinit__(self, TypeTable table, Scorer scorer, int64_t margin):
        cdef int64_t k, group = min(max(CACHED_WORDS // table.words, 2 * NEAR), <int64_t>WINDOW)
        self.table, self.scorer, self.speller, self.seen = table, scorer, Speller(), KeyTable(1)
        self.memory, self.misses, self.new_types = Growing(), Growing(), Growing()
        self.group, self.margin = group, margin
        self.arrays = arrays = {}
        cdef int64_t cells = table.derived, probes = table.lookup.count
        self.pieces = <Piece*>allocate(arrays, "pieces", group * cells * sizeof(Piece))
        # Its first half has the records that the probes find, and its second half their keys.
        self.found = <const uint32_t**>allocate(arrays, "found", 16 * probes * POSITIONS)
        self.rows = <int32_t*>allocate(arrays, "rows", 4 * (group * table.lookup.lines + 1))
        self.offsets = <int64_t*>allocate(arrays, "offsets", 8 * (group + 1))
        self.sums = allocate_floats(arrays, "sums", group * table.sum_count * scorer.lattice.width)
        cdef uint32_t* markers = <uint32_t*>allocate(arrays, "markers", 8 * NEAR * table.words)
        hash_all(self.pieces, table.markers)
        look_up(self, 2 * NEAR)
        for k in range(2 * NEAR):
            write_record(self, markers + k * table.words, k)
        for k in range(margin):
            self.markers[k] = markers + (NEAR + k) * table.words
            self.markers[margin + k] = markers + (NEAR - margin + k) * table.words

    # `start`, `find` and `finish` set `types` for some input. Token t has the position
    # positions[t], and the types of markers fill the gaps between sequences.

    cdef int start(self, const TableView* table, const int64_t* positions) except -1:
        cdef int64_t s, end = positions[table.sequences[table.count]]
        cdef Type* types = 2 * NEAR + <Type*>self.memory.refill(sizeof(Type) * (end + 4 * NEAR))
        # A copy of constant size is quicker. Tokens and later gaps overwrite the excess.
        for s in range(table.count + 1 if self.margin else 0):
            memcpy(types + positions[table.sequences[s]] - 2 * self.margin, self.markers,
                   sizeof(self.markers))
        self.types, self.misses.size = types, 0
        return 0

    cdef int find(self, const TableView* view, const int64_t* positions, int64_t first,
                  int64_t count) except -1:
        """Look in the table for the cells of at most GROUP tokens."""
        cdef TableView table = view[0]  # copies, which the compiler knows that no store changes
        cdef int64_t k, missed = 0, words = self.table.words, column = self.table.column
        cdef Miss* misses = <Miss*>self.misses.extend(sizeof(Miss) * count)
        cdef Type* types = self.types
        cdef Type stored = self.table.types
        cdef const int32_t* span
        cdef uint64_t[GROUP] keys
        cdef int32_t[GROUP] numbers
        for k in range(count):
            span = cell_at(&table, first + k, column)
            keys[k] = quick_key(table.text, span[0], span[1])
        find_numbers(&self.table.numbers.slots, keys, numbers, count)
        for k in range(count):
            types[positions[first + k]] = stored + numbers[k] * words
            prefetch(stored + numbers[k] * words)
            misses[missed].key, misses[missed].token = keys[k], <int32_t>(first + k)
            missed += numbers[k] < 0
        self.misses.size -= sizeof(Miss) * (count - missed)
        return 0

    cdef int64_t finish(self, const TableView* table, const int64_t* positions) except -2:
        """Work out the types that were missed. Return a token that did not decode, or -1."""
        cdef int64_t missed = self.misses.size // sizeof(Miss)
        return read_new(self, table, positions, <Miss*>self.misses.start, missed) if missed else -1


cdef inline int64_t aligned(int64_t words) noexcept:
    """Round up to 16 bytes, so that a piece or a short row lies in one cache line."""
    return (words + 3) // 4 * 4


cdef int hash_all(Piece* out, strings) except -1:
    cdef bytes string
    cdef int64_t k
    for k, string in enumerate(strings):
        out[k] = piece_of(string, 0, len(string))
    return 0


cdef int64_t read_new(TypeFinder finder, const TableView* table, const int64_t* positions,
                      Miss* misses, int64_t missed) except -2:
    """Work out the types of the misses, each type once."""
    cdef TypeTable known = finder.table
    cdef int64_t k, n, count = 0, undecoded = -1
    cdef Miss* waiting[WINDOW]
    cdef bint[WINDOW] decoded
    cdef uint32_t* slot
    cdef uint32_t* record
    cdef const int32_t* span
    finder.seen.reset(2 * missed + 8)
    for k in range(missed):
        slot = finder.seen.insert(misses[k].key) + KEY_WORDS
        slot[0] = slot[0] or <uint32_t>k + 1
        misses[k].first = slot[0] - 1
    cdef uint32_t* spare = <uint32_t*>finder.new_types.refill(4 * finder.seen.size * known.words)
    for k in range(missed):
        if misses[k].first == k:
            span = cell_at(table, misses[k].token, known.column)
            waiting[count] = misses + k
            decoded[count] = derive(finder, finder.pieces + count * known.derived, table.text,
                                    span[0], span[1])
            if undecoded < 0 and not decoded[count]:
                undecoded = misses[k].token
            count += 1
        if count == finder.group or k == missed - 1:
            look_up(finder, count)
            for n in range(count):  # one that did not decode is not stored, so it is reported again
                record = new_record(finder, waiting[n].key, n) if decoded[n] else NULL
                if not record:
                    record, spare = spare, spare + known.words
                write_record(finder, record, n)
                finder.types[positions[waiting[n].token]] = record
            count = 0
    for k in range(missed):
        finder.types[positions[misses[k].token]] = finder.types[
            positions[misses[misses[k].first].token]]
    return undecoded


cdef inline int derive(TypeFinder finder, Piece* out, const uint8_t* text, int64_t start,
                       int64_t stop) except -1:
    """Hash what each macro makes of a cell. Return whether the cell decoded."""
    if finder.table.deriver is None:
        out[0] = piece_of(text, start, stop)
        return True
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


cdef inline uint32_t row_found(const uint32_t** found, Read read, int64_t n) noexcept:
    return found[read.place + n][read.word]


cdef void look_up(TypeFinder finder, int64_t count) noexcept:
    """Find the rows and the sums of so many types, whose derived cells are in `pieces`."""
    cdef TypeTable table = finder.table
    cdef const Read* reads = table.lookup.reads
    cdef int64_t s
    table.lookup.find(finder.found, <uint64_t*>(finder.found + table.lookup.count * POSITIONS),
                      finder.pieces, count, 0, count)
    for s in range(table.sum_count):
        sum_lines(finder, finder.sums + s * finder.group * finder.scorer.lattice.width, reads,
                  table.sums[s], count)
        reads += table.sums[s]


cdef inline void sum_lines(TypeFinder finder, float* out, const Read* reads, int64_t lines,
                           int64_t count) noexcept:
    """out[n] = the sum of the weights that some reads find for type n."""
    cdef Scorer scorer = finder.scorer
    cdef const float* blank = <float*>scorer.lattice.blank
    cdef int64_t n, k, fired = 0, width = scorer.lattice.width
    cdef Firings firings = Firings(finder.offsets, finder.rows, NULL)
    cdef uint32_t row
    if finder.table.lookup.has_weights[0]:
        scorer.kernels.sum_found(out, blank, 0, finder.found, reads, lines, IN_ORDER, count,
                                 scorer.lattice.labels, width)
        return
    for n in range(count):
        for k in range(lines):
            row = row_found(finder.found, reads[k], n)
            finder.rows[fired] = <int32_t>row - 1
            fired += row != 0
        finder.offsets[n + 1] = fired
    scorer.kernels.sum_features(out, blank, &scorer.weights, &firings, 0, count, width)


cdef inline uint32_t* new_record(TypeFinder finder, uint64_t key, int64_t n) noexcept:
    """Return room in the table for type n of the last look-up, or NULL if it gets none."""
    cdef TypeTable table = finder.table
    cdef bint is_known = False
    cdef int64_t k, number = table.numbers.size
    for k in range(table.evidence_count):
        is_known |= finder.found[table.lookup.reads[table.evidence[k]].place + n][PRESENT] != 0
    if number == table.room or not (is_known or table.others):
        return NULL
    cdef uint32_t* slot = table.numbers.insert(key) + KEY_WORDS
    if slot[0]:
        return NULL  # another thread stored it while this one was deriving
    slot[0], table.others = <uint32_t>number + 1, table.others - (not is_known)
    return table.types + number * table.words


cdef inline void write_record(TypeFinder finder, uint32_t* record, int64_t n) noexcept:
    """Write type n of the last look-up."""
    cdef TypeTable table = finder.table
    cdef const Read* unsummed = table.lookup.reads + table.lookup.lines - table.row_count
    cdef int64_t k, labels = table.labels, width = finder.scorer.lattice.width
    cdef Piece cell
    for k in range(table.kept_count):
        cell = finder.pieces[n * table.derived + table.kept[k]]
        (<Piece*>record)[k] = Piece(followed_by(cell.digest, table.literals[k]),
                                    multiply_add(cell.power, table.literals[k].power, 0))
    for k in range(table.row_count):
        record[table.first_row + k] = row_found(finder.found, unsummed[k], n)
    for k in range(table.sum_count):
        memcpy(record + table.first_sum + k * labels,
               finder.sums + (k * finder.group + n) * width, 4 * labels)
