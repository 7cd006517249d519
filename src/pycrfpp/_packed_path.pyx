"""From packed weights to path scores, and from expectations back. See _packed_path.pxd."""

cimport cython
from libc.math cimport fabsf
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from pycrfpp._lattice cimport LARGEST_UNSCALED, Chain, Lattice
from pycrfpp._parts cimport PartScorer
from pycrfpp.kernels cimport Firings, Matrix, SparseTable, sparse_workspace, weight_kernels
from pycrfpp.support.memory cimport allocate_floats, floats_of, int32s_of, int64s_of

# A beam costs about 30 times its size in each token's objective, which this keeps near a tenth of
# the duality gap. So the beam closes as the solver converges.
cdef float BEAM_SHARE = 0.25


@cython.final
cdef class PackedPath:
    """One thread's view of a `LabelPairs`. `parts` is None unless pairs of parts have weights."""

    def __cinit__(self, Lattice lattice, pairs, PartScorer parts):
        cdef int64_t lanes = lattice.kernels.lanes
        cdef int64_t i, labels = lattice.labels, width = lattice.width
        self.owner, self.arrays, self.lattice, self.parts = pairs, {}, lattice, parts
        self.kernels = weight_kernels(lattice.variant)
        self.count, self.rows, self.part_count = pairs.count, pairs.rows, pairs.parts
        self.padded_count = (self.count + lanes - 1) // lanes * lanes
        self.offsets = int64s_of(pairs.offsets)
        self.previous, self.following = int32s_of(pairs.previous), int32s_of(pairs.following)
        self.flat = allocate_floats(self.arrays, "flat", self.rows * labels + lanes)
        self.table = allocate_floats(self.arrays, "table", labels * width)
        self.zeros = allocate_floats(self.arrays, "zeros", width)
        for i in range(labels):
            memcpy(lattice.row(lattice.shared_path, i), lattice.blank, width * sizeof(float))
        if self.part_count:
            self.parts_of_label = firings_of(pairs.parts_of_label)
            self.labels_of_part = firings_of(pairs.labels_of_part)
            self.part_rows = allocate_floats(self.arrays, "part_rows", self.part_count * width)
            self.part_pairs = allocate_floats(self.arrays, "pairs", self.part_count * parts.width)
        elif pairs.bundles:
            self.potentials = allocate_floats(self.arrays, "potentials", self.padded_count)
            self.sparse.workspace = allocate_floats(self.arrays, "workspace",
                                                    sparse_workspace(width, lanes))
            self.use_bundles(0, pairs.bundles[0])
            self.use_bundles(1, pairs.bundles[1])

    cdef int use_bundles(self, int direction, bundles) except -1:
        cdef int64_t width = self.lattice.width
        self.places[direction] = int32s_of(bundles.places)
        self.sparse.tables[direction] = SparseTable(
            int32s_of(bundles.starts), int32s_of(bundles.targets), int32s_of(bundles.sources),
            allocate_floats(self.arrays, f"corrections {direction}", len(bundles.sources)),
            self.lattice.shared_path, 1 if direction else width, width if direction else 1)
        return 0

    cdef void set_beam(self, float threshold) noexcept nogil:
        """Allow inexact steps, if the stochastic solver ignores a token's gap below `threshold`."""
        if self.part_count:  # the likeliest label has at least 1 / L, and must stay
            self.lattice.beam.limit = min(BEAM_SHARE * threshold, <float>0.5 / self.lattice.labels)

    cdef void load(self, const float* weights) noexcept nogil:
        """Set the lattice's shared path scores."""
        cdef float* path = <float*>self.lattice.shared_path
        cdef int64_t k, width = self.lattice.width
        cdef bint small = True
        self.lattice.set_shared_path(NULL)
        if self.part_count:
            self.load_parts(weights + self.count)
            for k in range(self.count):
                path[self.previous[k] * width + self.following[k]] += weights[k]
            return
        for k in range(self.count):
            path[self.previous[k] * width + self.following[k]] = weights[k]
            small &= fabsf(weights[k]) <= LARGEST_UNSCALED
        if small and self.potentials:
            self.load_sparse(weights)

    cdef void load_parts(self, const float* weights) noexcept nogil:
        """path = parts_of_label[L, Q] @ weights[Q, Q] @ members[Q, L]."""
        cdef int64_t width = self.lattice.width, count = self.part_count
        cdef Matrix rows = Matrix(self.part_rows, NULL, NULL, width, NULL)
        self.lattice.kernels.product(self.part_rows, weights, self.parts.members, NULL, count,
                                     count, width, count, 1, False)
        self.kernels.sum_features(<float*>self.lattice.shared_path, <float*>self.lattice.blank,
                                  &rows, &self.parts_of_label, 0, self.lattice.labels, width)

    cdef void load_sparse(self, const float* weights) noexcept nogil:
        cdef int64_t k
        cdef float* forward = <float*>self.sparse.tables[0].corrections
        cdef float* backward = <float*>self.sparse.tables[1].corrections
        memcpy(self.flat, weights, self.count * sizeof(float))
        self.lattice.kernels.exponentiate(self.potentials, self.flat, 0, self.padded_count)
        for k in range(self.count):
            forward[self.places[0][k]] = backward[self.places[1][k]] = self.potentials[k] - 1
        self.lattice.sparse = &self.sparse

    cdef void expect(self, float* out, int64_t first, int64_t last,
                     const float* weights) noexcept nogil:
        """As the lattice's calcExpectation, but packed."""
        cdef int64_t r, labels = self.lattice.labels, width = self.lattice.width
        cdef int64_t size = self.count + self.part_count * self.part_count
        memset(self.flat, 0, self.rows * labels * sizeof(float))
        if self.lattice.sparse:
            self.expect_sparse(first, last, weights)
        else:
            self.expect_dense(first, last, weights)
        memset(self.flat + size, 0, (self.rows * labels - size) * sizeof(float))
        for r in range(self.rows):
            memcpy(out + r * width, self.flat + r * labels, labels * sizeof(float))
            memset(out + r * width + labels, 0, (width - labels) * sizeof(float))

    cdef void expect_sparse(self, int64_t first, int64_t last, const float* weights) noexcept nogil:
        """flat[k] = exp(weight[k]) * sum over t of alpha[t - 1, i] * potential[t, j]."""
        cdef int64_t c, size, width = self.lattice.width
        cdef int64_t start = self.lattice.chains[first].start
        cdef const Chain* chain
        cdef void* rows
        cdef bint all_scaled = True
        for c in range(first, last):
            chain = self.lattice.chains + c
            all_scaled &= not chain.in_log_space
            rows = self.lattice.row(self.lattice.potential, chain.start)
            size = (chain.stop - chain.start) * width
            if not chain.in_log_space:
                self.lattice.kernels.fill(rows, 0, width)  # no pair leads into a chain
                if weights and weights[c] != 1:
                    self.lattice.kernels.scale(rows, rows, weights[c], size)
        for c in range(first, last):
            chain = self.lattice.chains + c
            if chain.in_log_space:
                start = chain.stop
            elif c + 1 == last or chain[1].in_log_space:
                self.lattice.kernels.sum_pairs(
                    self.flat, self.lattice.row(self.lattice.alpha, start),
                    self.lattice.row(self.lattice.potential, start + 1), chain.stop - start - 1,
                    width, self.previous, self.following, self.padded_count, self.zeros,
                    self.sparse.workspace)
        self.lattice.kernels.multiply(self.flat, self.flat, self.potentials, self.padded_count)
        for c in range(first, first if all_scaled else last):
            if self.lattice.chains[c].in_log_space:
                self.expect_dense(c, c + 1, weights)

    cdef void expect_dense(self, int64_t first, int64_t last, const float* weights) noexcept nogil:
        cdef int64_t k, width = self.lattice.width, count = self.part_count
        cdef Matrix table = Matrix(self.table, NULL, NULL, width, NULL)
        self.lattice.calcExpectation(self.table, first, last, weights)
        for k in range(self.count):
            self.flat[k] += self.table[self.previous[k] * width + self.following[k]]
        if not count:
            return
        self.kernels.sum_features(self.part_rows, self.zeros, &table, &self.labels_of_part, 0,
                                  count, width)
        self.parts.sum_into(self.part_pairs, self.part_rows, count)
        for k in range(count):
            memcpy(self.flat + self.count + k * count, self.part_pairs + k * self.parts.width,
                   count * sizeof(float))

    cdef void add_pair(self, float* out, int64_t i, int64_t j, float amount) noexcept nogil:
        """Count label i followed by label j."""
        cdef int64_t a, b, p, q, middle, low = self.offsets[i], high = self.offsets[i + 1]
        cdef const Firings* parts = &self.parts_of_label
        while low < high:
            middle = (low + high) // 2
            if self.following[middle] == j:
                self.add_at(out, middle, amount)
                break
            low, high = (middle + 1, high) if self.following[middle] < j else (low, middle)
        if not self.part_count:
            return
        for a in range(parts.offsets[i], parts.offsets[i + 1]):
            for b in range(parts.offsets[j], parts.offsets[j + 1]):
                p, q = parts.rows[a], parts.rows[b]
                self.add_at(out, self.count + p * self.part_count + q, amount * parts.values[a]
                            * self.parts.members[q * self.lattice.width + j])

    cdef inline void add_at(self, float* out, int64_t index, float amount) noexcept nogil:
        cdef int64_t labels = self.lattice.labels
        out[index // labels * self.lattice.width + index % labels] += amount


cdef Firings firings_of(firings) except *:
    return Firings(int64s_of(firings.offsets), int32s_of(firings.rows), floats_of(firings.values))
