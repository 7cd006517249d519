"""Build the tables of contexts, and probe them. lookup.py has the terms, and makes the plans."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from pycrfpp.features._hashing cimport Piece, key_of, scattered
from pycrfpp.features._keys cimport Plan
from pycrfpp.features._table cimport KEY_WORDS, KeyTable, Slots, finish_probes, home, probe
from pycrfpp.kernels cimport Read
from pycrfpp.support.memory cimport address, int64s_of

import numpy as np

from pycrfpp.errors import ModelError

MOST_SHIFT = NEAR

cdef enum:
    SAMPLE = 8192  # names, which give each large table's size to within a few percent
    AHEAD = 32  # names between asking for a slot and filling it
    SMALL_TABLE = 4 << 20  # bytes, up to which a table is made emptier, for shorter probes


@cython.final
cdef class Lookup:
    """Finds the rows of some template lines.

    Line k of the plan is probed in tables[k], for the offsets from shifts[k][0] to shifts[k][1].
    Each of `reads` is a probe, an offset and a number in its slots; or else -1 - k for table of
    types k, an offset and a word in its types. `found` holds the probes' results, then the types.
    """

    def __cinit__(self, Plan plan, list tables, list shifts, list reads):
        cdef int64_t k, source, shift, word
        self.plan, self.count, self.lines = plan, len(tables), len(reads)
        probes, places = bytearray(self.count * sizeof(Probe)), bytearray(self.lines * sizeof(Read))
        self.owners = tables, probes, places
        self.probes, self.reads = <Probe*><char*>probes, <Read*><char*>places
        for k, (first, last) in enumerate(shifts):
            self.probes[k] = Probe((<KeyTable?>tables[k]).slots, first, last - first)
        for k, (source, shift, word) in enumerate(reads):
            if source < 0:
                source, shift = self.count - 1 - source, shift + NEAR
            else:
                shift, word = shift - self.probes[source].first, KEY_WORDS + word
            self.reads[k] = Read(<int32_t>(source * POSITIONS + shift), <int32_t>word)

    cdef void find(self, const uint32_t** found, uint64_t* keys, const Piece* cells, int64_t length,
                   int64_t start, int64_t count) noexcept nogil:
        """Set found[probes, POSITIONS] for a window of a sequence. `keys` has room for as many.

        All the slots are asked for before any is read.
        """
        cdef int64_t k, i, at
        cdef Slots slots
        for k in range(self.count):
            at, slots = k * POSITIONS, self.probes[k].slots
            self.plan.compose(keys + at, k, cells, length, start + self.probes[k].first,
                              count + self.probes[k].span)
            for i in range(at, at + count + self.probes[k].span):
                found[i] = home(&slots, keys[i])
        for k in range(self.count):
            finish_probes(&self.probes[k].slots, keys + k * POSITIONS, found + k * POSITIONS,
                          count + self.probes[k].span)


cdef struct Entry:  # where a name belongs
    uint64_t key  # of its context
    int32_t table  # -1 if it has none of the prefixes, so that no line can spell it
    int32_t number


@cython.final
@cython.internal
cdef class Splitter:
    """Splits names into their prefixes and their contexts."""

    cdef object owners
    cdef const uint8_t* text
    cdef const int64_t* offsets
    cdef KeyTable prefixes
    cdef const int64_t* lengths  # of the prefixes
    cdef int64_t length_count, size

    def __cinit__(self, names, dict places):
        cdef uint32_t* slot
        cdef bytes prefix
        lengths = np.array(sorted(set(map(len, places))), np.int64)
        self.owners, self.size = (names, lengths), len(names.text)
        self.prefixes = KeyTable(2, 32 * len(places))  # so empty that a probe takes one step
        self.text, self.offsets = <uint8_t*>address(names.text, 1), int64s_of(names.offsets)
        self.lengths, self.length_count = int64s_of(lengths), len(lengths)
        for prefix, (table, number) in places.items():
            slot = self.prefixes.insert(prefix_key(prefix, 0, len(prefix), len(prefix))) + KEY_WORDS
            slot[0], slot[1] = table + 1, number

    cdef inline Entry entry(self, int64_t name) noexcept nogil:
        cdef int64_t k, middle, start = self.offsets[name], stop = self.offsets[name + 1]
        cdef const uint32_t* slot
        for k in range(self.length_count):
            middle = start + self.lengths[k]
            if middle <= stop:
                slot = KEY_WORDS + probe(&self.prefixes.slots,
                                         prefix_key(self.text, start, middle, self.size))
                if slot[0]:
                    return Entry(key_of(self.text, middle, stop), slot[0] - 1, slot[1])
        return Entry(0, -1, 0)


cdef inline uint64_t prefix_key(const uint8_t* text, int64_t start, int64_t stop,
                                int64_t size) noexcept nogil:
    """Most prefixes are short enough to be their own keys, with a high bit that no hash has."""
    cdef uint64_t word = 0
    if stop - start > 7:
        return key_of(text, start, stop)
    if start + 8 <= size:
        memcpy(&word, text + start, 8)
    else:
        memcpy(&word, text + start, stop - start)
    return word & ~(<uint64_t>-1 << 8 * (stop - start)) | <uint64_t>(64 + stop - start) << 56


def index_contexts(names, dict places, list widths, int64_t factor, int64_t base):
    """Return tables with these many numbers in a slot, from contexts to rows of weights.

    `places` gives each prefix's table, and its number in a slot. Name n has the row
    base + factor * n.
    """
    cdef Splitter splitter = Splitter(names, places)
    cdef list tables = [KeyTable(width, size) for width, size in
                        zip(widths, expected_sizes(splitter, len(names), widths))]
    cdef int64_t name, count = len(names)
    cdef Entry[AHEAD] waiting
    cdef Entry* entry
    cdef uint32_t* row
    for name in range(count + AHEAD):
        entry = &waiting[name % AHEAD]
        if name >= AHEAD and entry.table >= 0:
            row = slot_for(<KeyTable>tables[entry.table], entry.key) + KEY_WORDS + entry.number
            if row[0]:
                raise ModelError("two features of the model have the same name")
            row[0] = <uint32_t>(base + factor * (name - AHEAD) + 1)
        entry.table = -1
        if name < count:
            entry[0] = splitter.entry(name)
        if entry.table >= 0:
            home(&(<KeyTable>tables[entry.table]).slots, entry.key)
    return tables


cdef inline uint32_t* slot_for(KeyTable table, uint64_t key) except NULL:
    table.make_room(1)
    return table.insert(key)


cdef list expected_sizes(Splitter splitter, int64_t count, list widths):
    """A table has at least as many contexts as its commonest prefix has names, and seldom more."""
    cdef int64_t k, step = count // SAMPLE + 1
    cdef int64_t[:, ::1] seen = np.zeros((len(widths), max(widths, default=0)), np.int64)
    cdef Entry entry
    for k in range(count // step):  # from random places, since the prefixes may come in turn
        entry = splitter.entry(k * step + (scattered(k) >> 32) % step)
        if entry.table >= 0:
            seen[entry.table, entry.number] += step
    least = np.max(seen, axis=1, initial=0)
    ample = np.maximum(2 * least, np.sum(seen, axis=1))
    is_small = 8 * ample * (KEY_WORDS + np.array(widths)) <= SMALL_TABLE
    return np.where(is_small, ample, least).tolist()
