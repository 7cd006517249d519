"""One table of potentials for each context of edge features. See _edge_tables.pxd."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcmp, memcpy

from pycrfpp._lattice cimport LARGEST_UNSCALED, Chain, Lattice
from pycrfpp.kernels cimport Firings, Matrix
from pycrfpp.kernels.tables cimport Table
from pycrfpp.support.memory cimport CACHE_LINE, allocate, allocate_floats, prefetch_span

cdef enum:
    KEPT_FLOATS = 1 << 16  # of tables may outlast a batch, which leaves most of a cache to weights
    CACHED_WEIGHTS = 1 << 16  # the first, which are those of the commonest edge features


@cython.final
cdef class EdgeTables:
    """One thread's tables, for a lattice whose paths vary."""

    def __cinit__(self, Lattice lattice):
        cdef int64_t labels = lattice.labels, line = CACHE_LINE // sizeof(float)
        self.arrays, self.lattice = {}, lattice
        self.size = ((labels - 1) * labels + lattice.width + line - 1) // line * line
        self.shared = allocate_floats(self.arrays, "shared", self.size)

    cdef int reserve(self) except -1:
        """Make room for as many positions as the lattice has."""
        cdef int64_t capacity = self.lattice.capacity + KEPT_FLOATS // self.size
        self.count = self.capacity = 0
        self.mask = (4 << (<object>capacity).bit_length()) - 1  # so that collisions are few
        self.tables = allocate_floats(self.arrays, "tables", capacity * self.size)
        self.tokens = <int64_t*>allocate(self.arrays, "tokens", capacity * sizeof(int64_t))
        self.slots = <int32_t*>allocate(self.arrays, "slots", (self.mask + 1) * sizeof(int32_t))
        self.capacity = capacity
        return 0

    cdef void load_shared(self) noexcept nogil:
        """Copy the lattice's shared path scores, and forget the tables of the old weights."""
        cdef int64_t i, labels = self.lattice.labels
        for i in range(labels):
            memcpy(self.shared + i * labels, self.lattice.row(self.lattice.shared_path, i),
                   labels * sizeof(float))
        self.count = 0

    cdef bint give_potentials(self, Chain* chain, const Matrix* weights, const Firings* edges,
                              int64_t first) noexcept nogil:
        """Give them to the newest chain, which starts at token `first`, and return True.

        If a score is too large to be exponentiated without scaling, return False.
        """
        cdef int64_t t, token, k, count, table
        cdef const int32_t* rows
        cdef int32_t* slot
        cdef uint32_t key
        if not chain.start and self.count > self.capacity - self.lattice.capacity:
            self.count = 0
        for t in range(chain.start + 1, chain.stop):
            token, key = first + t - chain.start, 0
            rows = edges.rows + edges.offsets[token]
            count = edges.offsets[token + 1] - edges.offsets[token]
            for k in range(count):
                key += <uint32_t>rows[k] * <uint32_t>rows[k]
            slot = self.slots + ((key * <uint32_t>2654435761U) >> 12 & self.mask)  # Knuth's hash
            table = slot[0]
            if table >= self.count or not has_context(edges, self.tokens[table], rows, count):
                table = self.count
                if t + 1 < chain.stop and not weights.offsets:
                    prefetch_weights(weights, edges, token + 1)
                if not fill_table(self, self.tables + table * self.size, weights, rows, count):
                    return False
                self.tokens[table], slot[0] = token, <int32_t>table
                self.count += 1
            self.lattice.tables[t] = Table(self.tables + table * self.size, self.lattice.labels)
        chain.potentials_given = True
        return True


cdef inline bint has_context(const Firings* edges, int64_t token, const int32_t* rows,
                             int64_t count) noexcept nogil:
    cdef int64_t start = edges.offsets[token]
    if edges.offsets[token + 1] - start != count:
        return False
    if count == 1:  # the usual case of a repeated context, and not worth a call
        return edges.rows[start] == rows[0]
    return not memcmp(edges.rows + start, rows, count * sizeof(int32_t))


cdef inline void prefetch_weights(const Matrix* weights, const Firings* edges,
                                  int64_t token) noexcept nogil:
    cdef int64_t k, labels = weights.labels
    for k in range(edges.offsets[token], edges.offsets[token + 1]):
        if edges.rows[k] * labels > CACHED_WEIGHTS:
            prefetch_span(weights.values + edges.rows[k] * labels, labels * labels * sizeof(float))


cdef inline bint fill_table(EdgeTables self, float* out, const Matrix* weights,
                            const int32_t* rows, int64_t count) noexcept nogil:
    """Set the potentials of one context, and return whether its scores were small enough."""
    cdef int64_t k, i, n, labels = self.lattice.labels
    cdef const float* initial = self.shared
    if weights.offsets:
        memcpy(out, self.shared, labels * labels * sizeof(float))
        for k in range(count):
            for i in range(labels):
                for n in range(weights.offsets[rows[k] + i], weights.offsets[rows[k] + i + 1]):
                    out[i * labels + weights.columns[n]] += weights.values[n]
        initial, count = out, 0
    return self.lattice.table_kernels.exponentiate_sum(out, initial, weights.values, labels, rows,
                                                       count) <= LARGEST_UNSCALED
