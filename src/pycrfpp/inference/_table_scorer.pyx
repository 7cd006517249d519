"""From a table's cells to scores, by the plans of lookup.py. No feature's name is ever made."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from pycrfpp._decoder cimport longest
from pycrfpp._lattice cimport Chain
from pycrfpp._scorer cimport Scorer
from pycrfpp.features._hashing cimport Piece, piece_of
from pycrfpp.inference._lookup cimport NEAR, POSITIONS, WINDOW, Lookup
from pycrfpp.inference._types cimport Type, TypeFinder
from pycrfpp.kernels cimport Firings, Read
from pycrfpp.support.memory cimport allocate, prefetch, prefetch_span
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._tokens cimport TableView, cell_at

cdef enum:
    CACHED_SLOTS = 1 << 18  # up to so many, a table's rows take a megabyte or two


@cython.final
cdef class TableScorer:
    """One thread's workspace, which finds each sequence's features and hands them to a scorer.

    Any node features that the scorer's corpus already has are counted too. Their values must be 1.
    """

    def __cinit__(self, lookups, Scorer scorer):
        cdef dict memory = {}
        cdef list finders = [TypeFinder(table, scorer) for table in lookups.types]
        self.scorer, self.states, self.edges = scorer, lookups.states, lookups.edges
        self.owners = memory, finders
        self.copied_count, self.finder_count = len(lookups.copied), len(finders)
        cdef int32_t* copied = <int32_t*>allocate(memory, "copied", 4 * self.copied_count)
        cdef int64_t k, sources = self.states.count + self.finder_count
        for k in range(self.copied_count):
            copied[k] = lookups.copied[k]
        self.copied = copied
        self.finders = <PyObject**>allocate(memory, "finders", 8 * self.finder_count)
        for k in range(self.finder_count):
            self.finders[k] = <PyObject*>finders[k]
        if self.edges is not None:
            sources = max(sources, self.edges.count)
        self.found = <const uint32_t**>allocate(memory, "found", 8 * sources * POSITIONS)
        self.keys = <uint64_t*>allocate(memory, "keys", 8 * sources * POSITIONS)
        self.piece_memory, self.state_memory, self.edge_memory = Growing(), Growing(), Growing()

    cdef int64_t read(self, const TableView* table) except -2:
        """Get ready to score a table. Return a token whose characters did not decode, or -1."""
        cdef int64_t k, undecoded = -1, length = longest(table.sequences, 0, table.count)
        cdef const int64_t* given = self.scorer.corpus.states.offsets
        cdef int64_t others = given[table.sequences[table.count]] if given else 0
        self.table = table[0]
        self.sums_directly = (
            self.scorer.lattice.width == self.scorer.lattice.kernels.lanes and not others
            and self.scorer.weights.offsets == NULL and self.scorer.label_parts is None
            and self.edges is None)
        self.pieces = <Piece*>self.piece_memory.refill(
            length * self.states.plan.slots * sizeof(Piece))
        self.state_rows = room_for(self.state_memory, length, length * self.states.lines + others)
        if self.edges is not None:
            self.edge_rows = room_for(self.edge_memory, length, length * self.edges.lines)
        for k in range(self.finder_count):
            undecoded = max(undecoded, (<TypeFinder>self.finders[k]).read(table))
        return undecoded

    cdef const Chain* buildLattice(self, int64_t first, int64_t last) noexcept nogil:
        """Append the chain of the sequence that is the tokens [first, last)."""
        cdef Firings given = self.scorer.corpus.states
        cdef const Chain* chain
        cdef int64_t k
        find_pieces(self, first, last)
        if self.sums_directly:
            chain = sum_directly(self, first, last)
        else:
            self.scorer.corpus.states = fire(self, self.states, self.state_rows, first, last,
                                             &given)
            if self.edges is not None:
                self.scorer.corpus.edges = fire(self, self.edges, self.edge_rows, first, last, NULL)
            chain = self.scorer.buildLattice(first, last)
            self.scorer.corpus.states = given
        for k in range(self.finder_count):
            add_sums(self.scorer, <TypeFinder>self.finders[k], chain, first)
        return chain


cdef inline Rows room_for(Growing memory, int64_t tokens, int64_t rows) except *:
    cdef int64_t* offsets = <int64_t*>memory.refill(8 * (tokens + 1) + 4 * (rows + 1))
    return Rows(offsets, <int32_t*>(offsets + tokens + 1))


cdef inline void find_pieces(TableScorer self, int64_t first, int64_t last) noexcept nogil:
    """Get the hash of each cell, copied or derived, that contexts are composed from."""
    cdef int64_t t, k, slot = self.copied_count, slots = self.states.plan.slots
    cdef TableView table = self.table
    cdef Piece* out = self.pieces
    cdef const int32_t* span
    for t in range(first, last):
        for k in range(slot):
            span = cell_at(&table, t, self.copied[k])
            out[(t - first) * slots + k] = piece_of(table.text, span[0], span[1])
    for k in range(self.finder_count):
        slot += copy_pieces(<TypeFinder>self.finders[k], out + slot, slots, first, last)


cdef inline int64_t copy_pieces(TypeFinder finder, Piece* out, int64_t slots, int64_t first,
                                int64_t last) noexcept nogil:
    """Copy the pieces that a column's types hold, and return how many each has."""
    cdef int64_t t, k, count = finder.table.kept_count, start = finder.table.first_piece
    cdef const Type* types = finder.types
    for k in range(count):
        for t in range(first, last):
            out[(t - first) * slots + k] = (<const Piece*>(types[t] + start))[k]
    for k in range(finder.table.sum_count):
        for t in range(first, min(last, first + WINDOW)):
            prefetch_span((<const float**>types[t])[k], 4 * finder.table.labels)
    return count


cdef inline Type type_at(TypeFinder finder, int64_t first, int64_t length,
                         int64_t at) noexcept nogil:
    """Return the type at a position of a sequence, or of the marker just outside it."""
    if at < 0:
        return finder.markers[NEAR + at]
    return finder.types[first + at] if at < length else finder.markers[NEAR + at - length]


cdef inline void find(TableScorer self, Lookup lookup, int64_t first, int64_t length, int64_t start,
                      int64_t count) noexcept nogil:
    """Fill `found` for a window of the sequence that begins at token `first`."""
    cdef int64_t k
    lookup.find(self.found, self.keys, self.pieces, length, start, count)
    for k in range(self.finder_count if lookup is self.states else 0):
        list_types(<TypeFinder>self.finders[k], self.found + (lookup.count + k) * POSITIONS, first,
                   length, start, count)


cdef inline void list_types(TypeFinder finder, Type* out, int64_t first, int64_t length,
                            int64_t start, int64_t count) noexcept nogil:
    """Write the types of a window, with NEAR more on each side."""
    cdef int64_t k
    memcpy(out + NEAR, finder.types + first + start, count * sizeof(Type))
    for k in range(NEAR):
        out[k] = type_at(finder, first, length, start - NEAR + k)
        out[NEAR + count + k] = type_at(finder, first, length, start + count + k)


cdef inline void prefetch_rows(TableScorer self, int64_t count) noexcept nogil:
    """Start loading the rows that a window found in tables too large for the cache."""
    cdef const float* weights = self.scorer.weights.values
    cdef int64_t k, t, probe, labels = self.scorer.weights.labels
    cdef const uint32_t** found = self.found
    cdef Read read
    for k in range(self.states.lines):
        read = self.states.reads[k]
        probe = read.place // POSITIONS
        if probe < self.states.count and self.states.probes[probe].slots.capacity > CACHED_SLOTS:
            for t in range(count):
                prefetch(weights + (<int64_t>found[read.place + t][read.word] - 1) * labels)


cdef const Chain* sum_directly(TableScorer self, int64_t first, int64_t last) noexcept nogil:
    """Append a chain whose only scores are those of the template's rows, each of one vector."""
    cdef int64_t count, start = 0, length = last - first
    cdef const Chain* chain = self.scorer.lattice.add_chain(length)
    while start < length:
        count = min(<int64_t>WINDOW, length - start)
        find(self, self.states, first, length, start, count)
        prefetch_rows(self, count)
        self.scorer.kernels.sum_found(
            <float*>self.scorer.lattice.row(self.scorer.lattice.node, chain.start + start),
            <float*>self.scorer.lattice.blank, &self.scorer.weights, self.found, self.states.reads,
            self.states.lines, count)
        start += count
    return chain


cdef Firings fire(TableScorer self, Lookup lookup, Rows out, int64_t first, int64_t last,
                  const Firings* given) noexcept nogil:
    """List the rows of a sequence's features in the template's order, a window at a time.

    For node features, `given` is those of the corpus; for edge features it is NULL.
    """
    cdef int64_t t, k, count, fired = 0, start = 0, length = last - first, lines = lookup.lines
    cdef const uint32_t** found = self.found
    cdef const Read* reads = lookup.reads
    cdef bint has_others = given != NULL and given.offsets != NULL
    cdef uint32_t row
    out.offsets[0] = 0
    while start < length:
        count = min(<int64_t>WINDOW, length - start)
        find(self, lookup, first, length, start, count)
        for t in range(start, start + count):
            for k in range(lines):
                row = found[reads[k].place + t - start][reads[k].word]
                out.rows[fired] = <int32_t>row - 1
                fired += row != 0  # a branch here would often be mispredicted
            if has_others:
                for k in range(given.offsets[first + t], given.offsets[first + t + 1]):
                    out.rows[fired] = given.rows[k]
                    fired += 1
            out.offsets[t + 1] = fired
        start += count
    return Firings(out.offsets - first, out.rows, NULL)


cdef inline void add_sums(Scorer scorer, TypeFinder finder, const Chain* chain,
                          int64_t first) noexcept nogil:
    """Add to each node the weights that were summed ahead for the types around it."""
    cdef int64_t k, t, length = chain.stop - chain.start, labels = finder.table.labels
    cdef Type summed
    for k in range(finder.table.sum_count):
        for t in range(length):
            summed = type_at(finder, first, length, t + finder.table.sums[k].offset)
            scorer.lattice.kernels.add_rows(
                scorer.lattice.row(scorer.lattice.node, chain.start + t), 0,
                (<const float**>summed)[k], 0, 1, 1, labels)
