"""Find the features of some template lines. lookup.py has the terms, and makes the plans."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from pycrfpp.features._hashing cimport Piece
from pycrfpp.features._keys cimport Plan
from pycrfpp.inference._contexts cimport (ContextTable, check_records, find_records,
                                          start_searches)
from pycrfpp.kernels cimport Read
from pycrfpp.support.memory cimport allocate

MOST_SHIFT = NEAR


@cython.final
cdef class Lookup:
    """Line k of the plan is probed in tables[k], for the offsets from shifts[k][0] to shifts[k][1].

    contexts.py describes the `reads`. They become places in an array `found`, which has a row of
    POSITIONS pointers to records for each probe, and then one for each column's types.
    """

    def __cinit__(self, Plan plan, list tables, list shifts, list reads):
        cdef int64_t k, source, shift, word
        cdef dict memory = {}
        self.plan, self.count, self.lines = plan, len(tables), len(reads)
        self.owners = tables, memory
        self.probes = <Probe*>allocate(memory, "probes", self.count * sizeof(Probe))
        self.reads = <Read*>allocate(memory, "reads", self.lines * sizeof(Read))
        self.has_weights = <bint*>allocate(memory, "has_weights", self.lines * sizeof(bint))
        for k, (first, last) in enumerate(shifts):
            self.probes[k] = Probe((<ContextTable?>tables[k]).view, first, last - first)
        for k, (source, shift, word, has_weights) in enumerate(reads):
            self.has_weights[k] = has_weights
            if source < 0:
                source, shift = self.count - 1 - source, shift + NEAR
            else:
                shift -= self.probes[source].first
            self.reads[k] = Read(<int32_t>(source * POSITIONS + shift), <int32_t>word)

    cdef void find(self, const uint32_t** found, uint64_t* keys, const Piece* cells, int64_t length,
                   int64_t start, int64_t count) noexcept nogil:
        """Set found[probes, POSITIONS] for a window of a sequence. `keys` has room for as many."""
        cdef int64_t k
        cdef const Probe* probes = self.probes
        for k in range(self.count):
            self.plan.compose(keys + k * POSITIONS, k, cells, length, start + probes[k].first,
                              count + probes[k].span)
            start_searches(&probes[k].table, keys + k * POSITIONS, found + k * POSITIONS,
                           count + probes[k].span)
        for k in range(self.count):
            find_records(&probes[k].table, keys + k * POSITIONS, found + k * POSITIONS,
                         count + probes[k].span)
        for k in range(self.count):
            check_records(&probes[k].table, keys + k * POSITIONS, found + k * POSITIONS,
                          count + probes[k].span)
