"""Build and search the tables of contexts, which _contexts.pxd describes."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from pycrfpp._scorer cimport matrix_of
from pycrfpp.features._hashing cimport key_of, quick_key, scattered
from pycrfpp.features._table cimport KEY_WORDS, KeyTable, Slots, probe, stored_in
from pycrfpp.kernels cimport Matrix
from pycrfpp.support.memory cimport address, allocate, int64s_of, prefetch

import numpy as np

from pycrfpp.errors import ModelError

cdef enum:
    SPREAD = 3  # entries of the index for each record that there is room for
    SPARE = 1 << 14  # more entries, which cost a small table little and shorten its searches
    SAMPLE = 4096  # names, which give each large table's size to within a few percent
    BATCH = 64  # names whose entries are asked for before any is read


@cython.final
cdef class ContextTable:
    """Has the rows of so many prefixes or, if `labels` is not 0, that many weights for each."""

    def __cinit__(self, int64_t prefixes, int64_t labels, int64_t capacity):
        self.first_word, self.step = 4 if labels else PRESENT + 1, labels or 1
        self.view.words = self.first_word + prefixes * self.step
        self.reserve(capacity)

    cdef int reserve(self, int64_t capacity) except -1:
        """Make room for so many contexts. Room that is never filled costs no memory."""
        cdef Contexts old = self.view, new = self.view
        cdef dict arrays = {}
        cdef int64_t number
        cdef uint64_t key
        new.entries = min(SPREAD * capacity + min(8 * capacity, <int64_t>SPARE), 2 ** 32 - 1)
        new.number_mask = 2 ** int(capacity).bit_length() - 1
        new.index = <uint32_t*>allocate(arrays, "index", 4 * new.entries)
        memset(new.index, 0, 4 * new.entries)  # or a page would fault when read, and when written
        new.records = <uint32_t*>allocate(arrays, "records", 4 * new.words * (capacity + 1))
        if self.size:
            memcpy(new.records, old.records, 4 * old.words * (self.size + 1))
        for number in range(1, self.size + 1):
            key = stored_in(new.records + number * new.words)
            search(&new, key)[0] = tag_of(&new, key) | <uint32_t>number
        self.view, self.arrays, self.capacity = new, arrays, capacity
        return 0


cdef inline uint32_t* home(const Contexts* table, uint64_t key) noexcept nogil:
    return table.index + ((scattered(key) >> 32) * <uint64_t>table.entries >> 32)


cdef inline uint32_t tag_of(const Contexts* table, uint64_t key) noexcept nogil:
    """A tag is never 0, so an entry up to `number_mask` is empty."""
    return (<uint32_t>key * 0x9E3779B1U | 0x80000000U) & ~table.number_mask


cdef inline uint32_t* next_entry(const Contexts* table, const uint32_t* entry) noexcept nogil:
    return table.index if entry + 1 == table.index + table.entries else <uint32_t*>entry + 1


cdef inline uint32_t* record_of(const Contexts* table, uint32_t entry) noexcept nogil:
    return table.records + (entry & table.number_mask) * table.words


cdef inline bint may_end(const Contexts* table, uint32_t entry, uint32_t tag) noexcept nogil:
    return min(entry, entry ^ tag) <= table.number_mask


cdef inline uint32_t* search(const Contexts* table, uint64_t key) noexcept nogil:
    """Return the key's entry, or the empty one where it belongs."""
    cdef uint32_t* entry = home(table, key)
    cdef uint32_t tag = tag_of(table, key)
    while entry[0] and (entry[0] ^ tag > table.number_mask
                        or stored_in(record_of(table, entry[0])) != key):
        entry = next_entry(table, entry)
    return entry


# Many keys are searched in three steps, each of which starts loading what the next one reads.

cdef void start_searches(const Contexts* view, const uint64_t* keys, const uint32_t** found,
                         int64_t count) noexcept nogil:
    """Set found[i] to the first entry that keys[i] may have."""
    cdef Contexts table = view[0]  # a copy, which the compiler knows that no store changes
    cdef int64_t i
    for i in range(count):
        found[i] = home(&table, keys[i])
        prefetch(found[i])


cdef void find_records(const Contexts* view, const uint64_t* keys, const uint32_t** found,
                       int64_t count) noexcept nogil:
    """Move found[i] on to the first record whose entry fits keys[i], or to record 0.

    How far a search goes cannot be predicted, and a wrong guess costs more than the search. So all
    the keys take one step at a time, and those that have not ended stay on a list.
    """
    cdef Contexts table = view[0]
    cdef int32_t[MOST_KEYS] running
    cdef int64_t i, j, size, left = 0
    for i in range(count):
        running[left] = <int32_t>i
        left += not may_end(&table, found[i][0], tag_of(&table, keys[i]))
    while left:
        size, left = left, 0
        for j in range(size):
            running[left] = i = running[j]
            found[i] = next_entry(&table, found[i])
            left += not may_end(&table, found[i][0], tag_of(&table, keys[i]))
    for i in range(count):
        found[i] = record_of(&table, found[i][0])
        prefetch(found[i])
        prefetch(found[i] + table.words - 1)


cdef void check_records(const Contexts* view, const uint64_t* keys, const uint32_t** found,
                        int64_t count) noexcept nogil:
    """Search again for the few keys whose entry proves to be another key's."""
    cdef Contexts table = view[0]
    cdef int64_t i
    for i in range(count):
        if min(stored_in(found[i]) ^ keys[i], <uint64_t>(found[i] - table.records)):
            found[i] = record_of(&table, search(&table, keys[i])[0])


# Building

cdef struct Place:  # where a name belongs
    uint64_t key  # of its context
    int32_t table  # -1 if it has none of the prefixes, so that no line can spell it
    int32_t prefix  # its number in the table

cdef struct Splitter:  # splits names into their prefixes and their contexts
    const uint8_t* text
    const int64_t* offsets
    Slots prefixes  # their tables plus 1, and their numbers
    const int64_t* lengths  # of the prefixes
    int64_t length_count


cdef inline Place place_of(const Splitter* names, int64_t name) noexcept nogil:
    cdef int64_t k, middle, start = names.offsets[name], stop = names.offsets[name + 1]
    cdef const uint32_t* slot
    for k in range(names.length_count):
        middle = start + names.lengths[k]
        if middle <= stop:
            slot = KEY_WORDS + probe(&names.prefixes, quick_key(names.text, start, middle))
            if slot[0]:
                return Place(key_of(names.text, middle, stop), slot[0] - 1, slot[1])
    return Place(0, -1, 0)


def index_contexts(names, dict places, list widths, int64_t factor, int64_t base, weights):
    """Return tables with these many prefixes. `places` has each prefix's table and number.

    Name n has the row base + factor * n. If `weights` are given, the tables hold those rows.
    """
    cdef KeyTable prefixes = KeyTable(2, 32 * len(places))  # so empty that a probe takes one step
    cdef uint32_t* slot
    cdef bytes prefix
    for prefix, (table, number) in places.items():
        slot = prefixes.insert(quick_key(prefix, 0, len(prefix))) + KEY_WORDS
        slot[0], slot[1] = table + 1, number
    lengths = np.array(sorted(set(map(len, places))), np.int64)
    cdef Splitter splitter = Splitter(<uint8_t*>address(names.text, 1), int64s_of(names.offsets),
                                      prefixes.slots, int64s_of(lengths), len(lengths))
    cdef Matrix matrix = matrix_of(weights)
    cdef int64_t k, first, count = len(names)
    cdef list tables = [ContextTable(width, matrix.labels, size) for width, size in
                        zip(widths, expected_sizes(&splitter, count, widths))]
    cdef Place[BATCH] batch
    for first from 0 <= first < count by BATCH:
        for k in range(min(<int64_t>BATCH, count - first)):
            batch[k] = place_of(&splitter, first + k)
            if batch[k].table >= 0:
                prefetch(home(&(<ContextTable>tables[batch[k].table]).view, batch[k].key))
        for k in range(min(<int64_t>BATCH, count - first)):
            if batch[k].table >= 0:
                add(<ContextTable>tables[batch[k].table], batch[k], &matrix,
                    base + factor * (first + k))
    return tables


cdef inline int add(ContextTable table, Place place, const Matrix* weights, int64_t row) except -1:
    if table.size == table.capacity:
        table.reserve(2 * table.capacity)
    cdef uint32_t* entry = search(&table.view, place.key)
    if not entry[0]:
        table.size += 1
        entry[0] = tag_of(&table.view, place.key) | <uint32_t>table.size
        memcpy(record_of(&table.view, entry[0]), &place.key, 8)
    cdef uint32_t* record = record_of(&table.view, entry[0])
    if record[PRESENT] >> place.prefix & 1:
        raise ModelError("two features of the model have the same name")
    record[PRESENT] |= 1 << place.prefix
    record += table.first_word + place.prefix * table.step
    cdef int64_t j
    if not weights.labels:
        record[0] = <uint32_t>(row + 1)
    elif weights.offsets:
        for j in range(weights.offsets[row], weights.offsets[row + 1]):
            (<float*>record)[weights.columns[j]] = weights.values[j]
    else:
        for j in range(weights.labels):
            (<float*>record)[j] = weights.values[row * weights.labels + j]
    return 0


cdef list expected_sizes(const Splitter* splitter, int64_t count, list widths):
    """A table has at least as many contexts as its commonest prefix has names, and seldom twice."""
    cdef int64_t k, step = count // SAMPLE + 1
    cdef int64_t[:, ::1] seen = np.zeros((len(widths), max(widths, default=0)), np.int64)
    cdef Place place
    for k in range(count // step):  # from random places, since the prefixes may come in turn
        place = place_of(splitter, k * step + (scattered(k) >> 32) % step)
        if place.table >= 0:
            seen[place.table, place.prefix] += step
    likely = np.minimum(2 * np.max(seen, axis=1, initial=0), np.sum(seen, axis=1))
    return (likely + likely // 8 + 4 * step + 8).tolist()
