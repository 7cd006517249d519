"""Build and list the double-array trie (Aoe, 1989) in which CRF++ keeps feature names.

A node is known by its base b. Its child for byte c is unit b + c + 1, and its end of name is unit
b. Either has check == b. A child's `base` is the next node; an end's is -1 - the name's id.
"""

cimport cython
from libc.stdint cimport UINT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from pycrfpp.errors import ModelError

cdef enum:
    CODES = 257  # the end of a name, and each byte
    MOST_UNITS = (1 << 29) - 2 * CODES  # the file gives the trie's size in bytes in 32 bits
    LOOK_BACK = 32  # holes further behind the last placement are given up
    BATCH = 1024  # units that are searched for ends of names at once
    RECENT = 4096  # nodes whose names are remembered while listing
    SHORT = 32

cdef enum:
    LISTED
    FULL
    DAMAGED

cdef struct Unit:
    int32_t base
    int32_t check

cdef struct Name:
    uint64_t word  # the eight bytes around the current depth, so that sorting stays in the cache
    uint32_t start  # in the builder's text, where a NUL ends each name
    int32_t id

cdef struct Branch:  # names [first, last) share `depth` bytes, and hang from `unit`
    int32_t first
    int32_t last
    int32_t depth
    int32_t unit


@cython.final
cdef class Builder:
    cdef uint8_t* text
    cdef Unit* units
    cdef uint8_t* taken  # by base
    cdef Name* names
    cdef Name* spare
    cdef Branch* stack
    cdef int64_t cursor, top, capacity, pending

    cdef int64_t place(self, const uint16_t* codes, int64_t count) noexcept nogil:
        """Claim an unused base at which these rising codes are all free. Return it, or 0."""
        cdef int64_t k, base, position
        while self.units[self.cursor].check:
            self.cursor += 1
        position = self.cursor
        while position < self.capacity:
            base = position - codes[0]
            if not (self.taken[base] | self.units[position].check):
                for k in range(1, count):
                    if self.units[base + codes[k]].check:
                        break
                else:
                    self.taken[base] = True
                    for k in range(count):
                        self.units[base + codes[k]].check = <int32_t>base
                    self.cursor = max(self.cursor, position - LOOK_BACK)
                    self.top = max(self.top, base)
                    return base
            position += 1
        return 0

    cdef bint add_tail(self, const Name* name, int64_t depth, int64_t unit) noexcept nogil:
        """Add the rest of a name that shares no more bytes with any other."""
        cdef const uint8_t* text = self.text + name.start + depth
        cdef uint16_t code = 1
        cdef int64_t base
        while code:
            code, text = text[0] + (text[0] > 0), text + 1
            base = self.place(&code, 1)
            if not base:
                return False
            self.units[unit].base = <int32_t>base
            unit = base + code
        self.units[unit].base = -1 - name.id
        return True

    cdef void sort(self, Branch branch) noexcept nogil:
        """Order a branch's names by their code at its depth."""
        cdef Name* names = self.names + branch.first
        cdef int64_t i, j, count = branch.last - branch.first, depth = branch.depth
        cdef int32_t[CODES + 1] starts
        cdef Name name
        cdef bint in_order = True
        if depth % 8 == 0:
            for i in range(count):
                memcpy(&names[i].word, self.text + names[i].start + depth, 8)
        for i in range(1, count):
            if code_of(names + i, depth) < code_of(names + i - 1, depth):
                in_order = False
                break
        if in_order:
            return
        if count < 24:
            for i in range(1, count):
                name, j = names[i], i
                while j and code_of(names + j - 1, depth) > code_of(&name, depth):
                    names[j] = names[j - 1]
                    j -= 1
                names[j] = name
            return
        memset(starts, 0, sizeof(starts))
        for i in range(count):
            starts[code_of(names + i, depth) + 1] += 1
        for i in range(CODES):
            starts[i + 1] += starts[i]
        for i in range(count):
            j = code_of(names + i, depth)
            self.spare[starts[j]] = names[i]
            starts[j] += 1
        memcpy(names, self.spare, count * sizeof(Name))

    cdef bint add_branch(self, Branch branch) noexcept nogil:
        cdef uint16_t[CODES] codes
        cdef int32_t[CODES + 1] starts
        cdef int64_t i, base, count = 1
        self.sort(branch)
        codes[0], starts[0] = code_of(self.names + branch.first, branch.depth), branch.first
        for i in range(branch.first + 1, branch.last):
            if code_of(self.names + i, branch.depth) != codes[count - 1]:
                codes[count], starts[count] = code_of(self.names + i, branch.depth), <int32_t>i
                count += 1
        starts[count] = branch.last
        base = self.place(codes, count)
        self.units[branch.unit].base = <int32_t>base
        for i in range(count - 1, -1, -1):
            if codes[i]:
                self.stack[self.pending] = Branch(starts[i], starts[i + 1], branch.depth + 1,
                                                  <int32_t>(base + codes[i]))
                self.pending += 1
            else:
                self.units[base].base = -1 - self.names[starts[i]].id
        return base > 0

    cdef void load(self, int64_t first, int64_t start, const uint8_t[::1] text,
                   const int64_t[::1] offsets, const int32_t[::1] ids) noexcept nogil:
        """Set the names from `first` on, whose text goes from `start` on."""
        cdef int64_t i
        for i in range(ids.shape[0]):
            memcpy(self.text + start, &text[offsets[i]], offsets[i + 1] - offsets[i])
            self.names[first + i] = Name(0, <uint32_t>start, ids[i])
            start += offsets[i + 1] - offsets[i] + 1

    cdef bint build(self, int32_t count) noexcept nogil:
        cdef Branch branch
        self.cursor, self.units[0].base = CODES, 1
        self.stack[0], self.pending = Branch(0, count, 0, 0), count > 0
        while self.pending:
            self.pending -= 1
            branch = self.stack[self.pending]
            if not (self.add_tail(self.names + branch.first, branch.depth, branch.unit)
                    if branch.last - branch.first == 1 else self.add_branch(branch)):
                return False
        return True


cdef inline uint16_t code_of(const Name* name, int64_t depth) noexcept nogil:
    cdef uint8_t byte = (<const uint8_t*>&name.word)[depth & 7]
    return byte + (byte > 0)


def build(kinds):
    """Return int32[units, 2], with spare units for CRF++.

    Each kind is names and their ids. The names are distinct, and hold no NUL.
    """
    return built(kinds)[0]


def sorted_order(names):
    """Return the indices of distinct names in bytewise order, which building a trie finds."""
    return built([(names, np.arange(len(names), dtype=np.int32))])[1].copy()


cdef tuple built(kinds):
    cdef Builder builder = Builder()
    cdef int32_t count = sum([len(names) for names, _ in kinds])
    cdef int64_t first = 0, start = 0, size = count + sum([len(names.text) for names, _ in kinds])
    cdef bint fits = False
    cdef int32_t[:, ::1] units
    cdef uint8_t[::1] taken
    cdef uint64_t[:, :, ::1] work = np.empty((3, count + 1, 2), np.uint64)
    cdef uint8_t[::1] text = np.zeros(size + 8, np.uint8)
    builder.text = &text[0]
    builder.names, builder.spare = <Name*>&work[0, 0, 0], <Name*>&work[1, 0, 0]
    builder.stack = <Branch*>&work[2, 0, 0]
    for names, ids in kinds:
        builder.load(first, start, names.text, names.offsets, ids)
        first, start = first + len(names), start + len(names.text) + len(names)
    builder.capacity = size // 2 + 4 * CODES
    while not fits:  # untouched pages cost nothing, so the first size is nearly always enough
        if builder.capacity == MOST_UNITS or text.shape[0] > UINT32_MAX:
            raise ModelError("the feature names are too many for CRF++'s 32-bit trie")
        builder.capacity = min(3 * builder.capacity, <int64_t>MOST_UNITS)
        units = np.zeros((builder.capacity + 2 * CODES, 2), np.int32)
        taken = np.zeros(builder.capacity, np.uint8)
        builder.units, builder.taken = <Unit*>&units[0, 0], &taken[0]
        with nogil:
            fits = builder.build(count)
    order = np.asarray(work).view(np.int32)[0, :count, 3]
    return np.asarray(units)[:builder.top + 2 * CODES], order


def find_owners(const int32_t[:, ::1] units, int32_t[::1] owners, int64_t start, int64_t stop):
    """For units [start, stop), set owners[base] to one more than the unit that has that base."""
    cdef int64_t i, base, size = units.shape[0]
    with nogil:
        for i in range(start, stop):
            base = units[i, 0]
            owners[base if (0 < base) & (base < size) else 0] = <int32_t>(i + 1)


cdef struct Prefix:  # a node, and where a name that passes through it was written
    const uint8_t* text
    int32_t node
    int32_t length

cdef struct Listing:
    uint8_t* text
    int64_t* offsets
    int32_t* ids
    int64_t count


def list_names(const int32_t[:, ::1] units, const int32_t[::1] owners, int64_t start, int64_t stop,
               int64_t room):
    """Return the text, offsets and ids of the names that end in units [start, stop): first of
    the node features, then of the edge features. Return None if either has over `room` bytes.

    Each name is walked from its end towards the root, but only as far as a node that a recent
    name passed through. The rest is copied from that name.
    """
    cdef uint8_t[:, ::1] text = np.empty((2, room + SHORT), np.uint8)
    cdef int64_t[:, ::1] offsets = np.empty((2, stop - start + 1), np.int64)
    cdef int32_t[:, ::1] ids = np.empty((2, stop - start + 1), np.int32)
    cdef int32_t[::1] trail = np.empty(units.shape[0], np.int32)
    cdef int32_t[BATCH] ends
    cdef Prefix[RECENT] recent
    cdef Listing[2] listings
    cdef int64_t i, count
    cdef int outcome = LISTED
    memset(recent, 0, sizeof(recent))
    for i in range(2):
        offsets[i, 0], listings[i] = 0, Listing(&text[i, 0], &offsets[i, 0], &ids[i, 0], 0)
    start = max(start, 1)
    with nogil:
        while start < stop and outcome == LISTED:
            count = 0
            for i in range(start, min(start + BATCH, stop)):
                ends[count] = <int32_t>i
                count += (units[i, 1] == i) & (units[i, 0] < 0)
            for i in range(count):
                if outcome == LISTED:
                    outcome = list_name(<const Unit*>&units[0, 0], &owners[0], units.shape[0],
                                        ends[i], &trail[0], recent, listings, room)
            start += BATCH
    if outcome == DAMAGED:
        raise ModelError("its trie is damaged")
    if outcome == FULL:
        return None
    return [(np.asarray(text)[i, :offsets[i, listings[i].count]],
             np.asarray(offsets)[i, :listings[i].count + 1],
             np.asarray(ids)[i, :listings[i].count]) for i in range(2)]


cdef inline int list_name(const Unit* units, const int32_t* owners, int64_t size, int32_t end,
                          int32_t* trail, Prefix* recent, Listing* listings,
                          int64_t room) noexcept nogil:
    cdef int64_t unit, steps = 0, length = 0
    cdef uint32_t node = end
    cdef const uint8_t* known = NULL
    cdef uint8_t[SHORT] short_prefix
    while recent[node % RECENT].node != <int32_t>node and owners[node] != 1:
        unit = owners[node] - 1
        node = units[unit].check if unit > 0 else 0
        if not node or not 0 < unit - node <= 256 or steps == size:  # or it runs in a circle
            return DAMAGED
        trail[steps] = <int32_t>unit
        steps += 1
    if recent[node % RECENT].node == <int32_t>node:
        known, length = recent[node % RECENT].text, recent[node % RECENT].length
    elif not steps:
        return DAMAGED
    cdef bint on_edges = (known[0] if known else trail[steps - 1] - node - 1) == c"B"
    cdef Listing* listing = listings + on_edges
    cdef int64_t offset = listing.offsets[listing.count]
    cdef uint8_t* out = listing.text + offset
    if offset + length + steps > room:
        return FULL
    if length > SHORT:
        memcpy(out, known, length)
    elif known:  # a copy of fixed size needs no branch, but may overlap what it reads
        memcpy(short_prefix, known, SHORT)
        memcpy(out, short_prefix, SHORT)
    while steps:
        steps, length = steps - 1, length + 1
        out[length - 1], node = <uint8_t>(trail[steps] - node - 1), units[trail[steps]].base
        recent[node % RECENT] = Prefix(out, node, <int32_t>length)
    listing.ids[listing.count] = -1 - units[end].base
    listing.count += 1
    listing.offsets[listing.count] = offset + length
    return LISTED
