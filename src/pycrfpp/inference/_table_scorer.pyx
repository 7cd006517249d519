"""From a table's cells to scores, by the plans of lookup.py. No feature's name is ever made.

The sequences are laid end to end, and the gap between two holds the markers that lines read outside
them. A *position* counts both tokens and markers:

    sequence 0      gap                     sequence 1
    He  ran  .      _B+1  _B+2  _B-2  _B-1  So  did  I
    0   1    2      3     4     5     6     7   8    9

A *run* is some sequences that are looked up as if they were one, so short ones share the overhead.
That is done for a *window* of positions at a time, in two steps. First `find` points to the record
of each context and each type. Then `sum_directly` adds the weights of the direct lines from those
records, and `fire` lists the rows of the other lines, which the scorer adds as it does in training.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from pycrfpp._decoder cimport batch_size, longest
from pycrfpp._scorer cimport Scorer
from pycrfpp.features._hashing cimport Piece
from pycrfpp.features._table cimport GROUP
from pycrfpp.inference._lookup cimport NEAR, POSITIONS, WINDOW, Lookup
from pycrfpp.inference._types cimport Type, TypeFinder
from pycrfpp.kernels cimport Firings, Read
from pycrfpp.support.memory cimport CACHE_LINE, allocate, prefetch
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._tokens cimport TableView

cdef struct Run:
    int64_t first, last  # tokens
    int64_t origin, length  # its first position, and how many it has


@cython.final
cdef class TableScorer:
    """One thread's workspace, which finds the features of sequences and adds up their weights.

    Any node features that the scorer's corpus already has are counted too. Their values must be 1.
    """

    def __cinit__(self, lookups, Scorer scorer):
        cdef dict memory = {}
        cdef list finders = [TypeFinder(table, scorer, lookups.margin) for table in lookups.types]
        self.scorer, self.owners, self.finder_count = scorer, (memory, finders), len(finders)
        self.listed, self.direct, self.edges = lookups.listed, lookups.direct, lookups.edges
        self.margin, self.joins = lookups.margin, lookups.joins
        cdef int64_t k, sources = self.finder_count + max(
            self.listed.count, self.direct.count, 0 if self.edges is None else self.edges.count)
        self.finders = <PyObject**>allocate(memory, "finders", 8 * self.finder_count)
        for k in range(self.finder_count):
            self.finders[k] = <PyObject*>finders[k]
        self.keys = <uint64_t*>allocate(memory, "keys", 8 * sources * POSITIONS)
        self.weight_reads = <Read*>allocate(memory, "reads", self.direct.lines * sizeof(Read))
        for k in range(self.direct.lines):  # a line that finds only a row needs room to point to it
            self.weight_reads[k] = self.direct.reads[k]
            if not self.direct.has_weights[k]:
                self.weight_reads[k] = Read(<int32_t>(sources * POSITIONS), 0)
                sources += 1
        self.found = <const uint32_t**>allocate(memory, "found", 8 * sources * POSITIONS)
        self.position_memory, self.piece_memory = Growing(), Growing()
        self.state_memory, self.edge_memory = Growing(), Growing()

    cdef int64_t read(self, const TableView* table) except -2:
        """Get ready to score a table. Return a token whose characters did not decode, or -1."""
        cdef int64_t k, undecoded = -1, tokens = table.sequences[table.count], gap = 2 * self.margin
        cdef int64_t first, length = longest(table.sequences, 0, table.count)
        cdef int64_t batch = min(batch_size(self.scorer.lattice.labels, False), tokens)
        cdef const int64_t* given = self.scorer.corpus.states.offsets
        cdef int64_t* positions = <int64_t*>self.position_memory.refill(8 * (tokens + 1))
        find_positions(positions, table, gap)
        self.table, self.positions = table[0], positions
        self.pieces = <Piece*>self.piece_memory.refill(  # each token of a batch may bring a gap
            (length + gap + batch * (1 + gap)) * self.direct.plan.slots * sizeof(Piece))
        length += batch  # the most tokens in a batch
        self.state_rows = room_for(self.state_memory, length,
                                   length * self.listed.lines + (given[tokens] if given else 0))
        if self.edges is not None:
            self.edge_rows = room_for(self.edge_memory, length, length * self.edges.lines)
        for k in range(self.finder_count):
            (<TypeFinder>self.finders[k]).start(table, positions)
        for first from 0 <= first < tokens by GROUP:  # so that wide rows are read from memory once
            for k in range(self.finder_count):
                (<TypeFinder>self.finders[k]).find(table, positions, first,
                                                   min(<int64_t>GROUP, tokens - first))
        for k in range(self.finder_count):
            undecoded = max(undecoded, (<TypeFinder>self.finders[k]).finish(table, positions))
        return undecoded

    cdef void buildLattice(self, int64_t first, int64_t last) noexcept nogil:
        """Append the chains of a batch, which is the sequences [first, last)."""
        cdef int64_t s
        if self.joins:
            add_run(self, first, last)
        else:
            for s in range(first, last):
                add_run(self, s, s + 1)


cdef inline void find_positions(int64_t* out, const TableView* table, int64_t gap) noexcept:
    """Write each token's position, and then that of a sequence after the last."""
    cdef int64_t s, t, start, stop = 0, markers = 0
    for s in range(table.count):
        start, stop = stop, table.sequences[s + 1]
        for t in range(start, stop):
            out[t] = t + markers
        markers += gap if stop > start else 0
    out[stop] = stop + markers


cdef inline Rows room_for(Growing memory, int64_t tokens, int64_t rows) except *:
    cdef int64_t* offsets = <int64_t*>memory.refill(8 * (tokens + 1) + 4 * (rows + 1))
    return Rows(offsets, <int32_t*>(offsets + tokens + 1))


cdef void add_run(TableScorer self, int64_t first, int64_t last) noexcept nogil:
    """Append the chains of sequences [first, last)."""
    cdef const int64_t* sequences = self.table.sequences
    cdef Run run = Run(sequences[first], sequences[last], 0, 0)
    if run.first == run.last:
        return
    cdef int64_t margin = self.margin if self.joins else 0  # with it, no line reads outside the run
    run.origin = self.positions[run.first] - margin
    run.length = self.positions[run.last - 1] + 1 + margin - run.origin
    cdef int64_t s, k, slot = 0
    for k in range(self.finder_count):
        slot += copy_pieces(<TypeFinder>self.finders[k], self.pieces + slot, self.direct.plan.slots,
                            &run)
    cdef float* node = <float*>self.scorer.lattice.row(self.scorer.lattice.node,
                                                       self.scorer.lattice.size)
    cdef Firings given = self.scorer.corpus.states
    # The scorer is skipped if it has nothing to add. Only it can pad the wider rows of label parts.
    cdef bint lists_rows = (
        self.listed.lines or self.edges is not None or self.scorer.label_parts is not None
        or (given.offsets and given.offsets[run.last] > given.offsets[run.first]))
    if lists_rows:
        self.scorer.corpus.states = fire(self, self.listed, self.state_rows, &run, &given)
    if self.edges is not None:
        self.scorer.corpus.edges = fire(self, self.edges, self.edge_rows, &run, NULL)
    for s in range(first, last):
        if sequences[s + 1] == sequences[s]:
            continue
        if lists_rows:
            self.scorer.buildLattice(sequences[s], sequences[s + 1])
        else:
            self.scorer.lattice.add_chain(sequences[s + 1] - sequences[s])
    self.scorer.corpus.states = given
    if self.direct.lines or not lists_rows:
        sum_directly(self, node, &run, lists_rows)


cdef inline int64_t copy_pieces(TypeFinder finder, Piece* out, int64_t slots,
                                const Run* run) noexcept nogil:
    """Copy the hashes of a column's fields from its types, and return how many each has."""
    cdef int64_t p, k, count = finder.table.kept_count, length = run.length
    cdef const Type* types = finder.types + run.origin
    for k in range(count):
        for p in range(length):
            out[p * slots + k] = (<const Piece*>types[p])[k]
    return count


cdef int64_t find(TableScorer self, Lookup lookup, const Run* run, int64_t first) noexcept nogil:
    """Fill `found` for a window that starts at token `first`. Return the token after its end."""
    cdef int64_t k, start = self.positions[first], last = min(first + WINDOW, run.last)
    while self.positions[last - 1] - start >= WINDOW:
        last -= 1 + (self.positions[last - 1] - start - WINDOW) // (1 + 2 * self.margin)
    cdef int64_t count = self.positions[last - 1] + 1 - start
    lookup.find(self.found, self.keys, self.pieces, run.length, start - run.origin, count)
    for k in range(self.finder_count):
        memcpy(self.found + (lookup.count + k) * POSITIONS + NEAR - self.margin,
               (<TypeFinder>self.finders[k]).types + start - self.margin,
               (count + 2 * self.margin) * sizeof(Type))
    return last


cdef void sum_directly(TableScorer self, float* node, const Run* run, bint add) noexcept nogil:
    """Set a run's node scores to the weights of the direct lines, or add those to them."""
    cdef int64_t last, first = run.first, width = self.scorer.lattice.width
    cdef const uint32_t** found
    while first < run.last:
        last, found = find(self, self.direct, run, first), self.found - self.positions[first]
        point_to_weights(self, found, self.positions + first, last - first)
        self.scorer.kernels.sum_found(
            node, node if add else <float*>self.scorer.lattice.blank, width if add else 0, found,
            self.weight_reads, self.direct.lines, self.positions + first, last - first,
            self.scorer.lattice.labels, width)
        node, first = node + (last - first) * width, last


cdef inline void point_to_weights(TableScorer self, const uint32_t** found, const int64_t* at,
                                  int64_t count) noexcept nogil:
    """Turn the numbers of rows into pointers, for `weight_reads`, and start loading the weights.

    A missing feature gets the zeros of `blank`. A mask chooses, as a branch could not be predicted.
    """
    cdef size_t row, size = 4 * self.scorer.lattice.labels
    cdef size_t zeros = <size_t>self.scorer.lattice.blank
    cdef size_t before_first = <size_t>self.scorer.weights.values - size - zeros
    cdef int64_t k, n
    cdef Read read
    cdef const uint32_t** out
    for k in range(self.direct.lines):
        read, out = self.direct.reads[k], found + self.weight_reads[k].place
        if not self.direct.has_weights[k]:
            for n in range(count):
                row = found[read.place + at[n]][read.word]
                row = zeros + ((before_first + row * size) & -<size_t>(row != 0))
                out[at[n]] = <uint32_t*>row
                prefetch_row(<char*>row, size)
        elif size > 32:  # or else the weights came with their record
            for n in range(count):
                prefetch_row(<char*>(out[at[n]] + read.word), size)


cdef inline void prefetch_row(const char* row, size_t size) noexcept nogil:
    """Start loading a row, or its start if it is long. A loop would take longer than the loads."""
    prefetch(row)
    prefetch(row + size - 1)
    if size > CACHE_LINE + 4:
        prefetch(row + CACHE_LINE)
    if size > 2 * CACHE_LINE + 4:
        prefetch(row + 2 * CACHE_LINE)
    if size > 3 * CACHE_LINE + 4:
        prefetch(row + 3 * CACHE_LINE)


cdef Firings fire(TableScorer self, Lookup lookup, Rows out, const Run* run,
                  const Firings* given) noexcept nogil:
    """List the rows of a run's features in the template's order.

    For node features, `given` is those of the corpus; for edge features it is NULL.
    """
    cdef int64_t t, k, last, fired = 0, first = run.first, lines = lookup.lines
    cdef const uint32_t** found
    cdef const Read* reads = lookup.reads
    cdef bint has_others = given != NULL and given.offsets != NULL
    cdef uint32_t row
    out.offsets[0] = 0
    while first < run.last:
        last = find(self, lookup, run, first)
        for t in range(first, last):
            found = self.found + self.positions[t] - self.positions[first]
            for k in range(lines):
                row = found[reads[k].place][reads[k].word]
                out.rows[fired] = <int32_t>row - 1
                fired += row != 0  # a branch here would often be mispredicted
            if has_others:
                for k in range(given.offsets[t], given.offsets[t + 1]):
                    out.rows[fired] = given.rows[k]
                    fired += 1
            out.offsets[t + 1 - run.first] = fired
        first = last
    return Firings(out.offsets - run.first, out.rows, NULL)
