"""From features to scores, and from residuals back to features. _scorer.pxd defines the terms."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from pycrfpp._edge_tables cimport EdgeTables
from pycrfpp._lattice cimport Chain, Lattice
from pycrfpp._packed_path cimport PackedPath
from pycrfpp._parts cimport PartScorer
from pycrfpp.kernels cimport Firings, Matrix, Update, weight_kernels
from pycrfpp.kernels.dual cimport mask_bytes
from pycrfpp.support.memory cimport allocate_floats, floats_of, int32s_of, int64s_of

cdef enum:
    UPDATES = 1024  # listed at a time, which takes 16 KB of the stack


def masks_of(weights):
    """Return the masks of some sparse weights, with at most 64 labels."""
    cdef Matrix matrix = matrix_of(weights)
    cdef int64_t row, j, rows = weights.rows, size = mask_bytes(matrix.labels)
    masks = bytearray(rows * size + 1)
    cdef unsigned char* out = masks
    with nogil:
        for row in range(rows):
            for j in range(matrix.offsets[row], matrix.offsets[row + 1]):
                out[row * size + matrix.columns[j] // 8] |= 1 << matrix.columns[j] % 8
    return masks


@cython.final
cdef class Scorer:
    """One thread's lattice, with the weights and the corpus that give its scores.

    `columns` are those of the weights. `members` and `pairs` are as in `PackedWeights`.
    """

    def __cinit__(self, int64_t columns, members=None, pairs=None):
        cdef int64_t labels = columns if members is None else members.shape[1]
        self.lattice, self.arrays = Lattice(labels, False, columns), {}
        self.kernels = weight_kernels(self.lattice.variant)[0]
        if members is not None:
            self.label_parts = PartScorer(self.lattice, members)
        if pairs is not None:
            self.packed = PackedPath(self.lattice, pairs, self.label_parts)
        self.pair_rows = labels if pairs is None else pairs.rows

    cdef int use_corpus(self, corpus) except -1:
        self.corpus = CorpusView(
            int64s_of(corpus.sequences), firings_of(corpus.states), firings_of(corpus.edges),
            int32s_of(corpus.shared_edges), len(corpus.shared_edges),
            floats_of(corpus.vectors), int32s_of(corpus.vector_rows),
            0 if corpus.vectors is None else len(corpus.vector_rows),
            floats_of(corpus.bonus), int32s_of(corpus.labels), floats_of(corpus.label_sets),
            floats_of(corpus.sequence_weights), floats_of(corpus.costs),
        )
        if self.corpus.dimensions:
            self.vector_weights = allocate_floats(self.arrays, "vector_weights",
                                                  self.corpus.dimensions * self.lattice.width)
        return 0

    cdef int reserve(self, int64_t size, bint only_sums) except -1:
        """Make room for `size` positions. `only_sums` promises that Viterbi will not be run."""
        cdef bint paths_vary = self.corpus.edges.offsets != NULL
        self.lattice.reserve(size, paths_vary)
        if not (paths_vary and only_sums):
            self.edge_tables = None
            return 0
        if self.edge_tables is None:
            self.edge_tables = EdgeTables(self.lattice)
        return self.edge_tables.reserve()

    # Some weights serve every token, and are copied ahead. Load them whenever the weights change.

    cdef void load_shared_path(self) noexcept nogil:
        """Sum the tables of the edge features that fire everywhere."""
        if self.packed is not None:
            self.packed.load(self.weights.values)
            return
        cdef float* path = <float*>self.lattice.shared_path
        self.kernels.sum_tables(path, empty_row(self), 0, &self.weights, self.corpus.shared_edges,
                                self.corpus.shared_edge_count, self.lattice.labels,
                                self.lattice.width)
        if self.label_parts is not None:
            self.label_parts.add_to_labels(path, self.lattice.labels)
        self.lattice.set_shared_path(NULL)
        if self.edge_tables is not None:
            self.edge_tables.load_shared()

    cdef void load_vector_weights(self) noexcept nogil:
        cdef int64_t d, width = self.lattice.width
        cdef int64_t[2] offsets
        cdef float* row
        cdef Firings feature
        for d in range(self.corpus.dimensions):
            offsets[0], offsets[1] = 0, self.corpus.vector_rows[d] >= 0
            feature = Firings(&offsets[0], self.corpus.vector_rows + d, NULL)
            row = self.vector_weights + d * width
            self.lattice.kernels.fill(row, 0, width)
            self.kernels.sum_features(row, row, &self.weights, &feature, 0, 1, width)

    cdef Chain* buildLattice(self, int64_t first, int64_t last) noexcept nogil:
        """Append to the lattice the chain of tokens [first, last), which is not empty.

            node[t, j]    = sum over the node features f at t of value * weights[f, j]
            path[t, i, j] = sum over the edge features e at t of weights[e + i, j]

        As in CRF++, the sums are in float32 and in the template's order.
        """
        cdef Chain* chain = self.lattice.add_chain(last - first)
        cdef int64_t t, width = self.lattice.width, dimensions = self.corpus.dimensions
        cdef int64_t labels = self.lattice.labels
        cdef const Firings* edges = &self.corpus.edges
        cdef float* node = <float*>self.lattice.node + chain.start * width
        self.kernels.sum_features(node, empty_row(self), &self.weights, &self.corpus.states, first,
                                  last, width)
        if dimensions:
            self.lattice.kernels.product(
                node, self.corpus.vectors + first * dimensions, self.vector_weights, NULL,
                last - first, dimensions, width, dimensions, 1, True)
        if self.label_parts is not None:
            self.label_parts.add_to_labels(node, last - first)
        for t in range(first, last if self.corpus.costs else first):
            if self.corpus.labels[t] >= 0:
                self.lattice.kernels.add_rows(
                    node + (t - first) * width, 0,
                    self.corpus.costs + self.corpus.labels[t] * labels, 0, 1, 1, labels)
        if self.edge_tables is not None and self.edge_tables.give_potentials(chain, &self.weights,
                                                                             edges, first):
            return chain
        for t in range(first + 1, last if edges.offsets else 0):
            self.kernels.sum_tables(
                <float*>self.lattice.table(self.lattice.path, chain.start + t - first),
                <float*>self.lattice.shared_path, width, &self.weights,
                edges.rows + edges.offsets[t], edges.offsets[t + 1] - edges.offsets[t], labels,
                width)
        return chain

    cdef void add_chains(self, int64_t first, int64_t last, int64_t sequence) noexcept nogil:
        """As buildLattice, for tokens that start in this sequence and may run on into others.

        Each sequence gets a chain. With a shared path, one call sums the features of them all,
        which lets it load their rows far ahead.
        """
        cdef int64_t stop
        if not self.corpus.edges.offsets:
            self.lattice.size = self.buildLattice(first, last).start
            self.lattice.count -= 1
        while first < last:
            stop = min(last, self.corpus.sequences[sequence + 1])
            if self.corpus.edges.offsets:
                self.buildLattice(first, stop)
            else:
                self.lattice.add_chain(stop - first)
            first, sequence = stop, sequence + 1

    cdef void forbid_disagreeing(self, const Chain* chain, const int32_t* gold) noexcept nogil:
        """Leave in a chain only the labellings that agree with its partial labels."""
        cdef int64_t k, labels = self.lattice.labels
        cdef float* row
        cdef float score
        for k in range(chain.stop - chain.start):
            row = <float*>self.lattice.row(self.lattice.node, chain.start + k)
            if gold[k] < 0:
                self.lattice.kernels.add_rows(
                    row, 0, self.corpus.label_sets + (-1 - gold[k]) * labels, 0, 1, 1, labels)
            else:
                score = row[gold[k]]
                self.lattice.kernels.fill(row, -INFINITY, self.lattice.width)
                row[gold[k]] = score

    cdef void add_parts(self, float* residuals, int64_t count) noexcept nogil:
        """Complete some tokens' residuals: if the labels have parts, fill in those columns."""
        if self.label_parts is not None:
            self.label_parts.sum_over_labels(residuals, count)

    cdef void expect_pairs(self, float* out, int64_t first, int64_t last,
                           const float* weights) noexcept nogil:
        """out[R, W] = the lattice's calcExpectation, laid out as the shared edge weights are."""
        if self.packed is not None:
            self.packed.expect(out, first, last, weights)
        else:
            self.lattice.calcExpectation(out, first, last, weights)

    cdef void subtract_pairs(self, float* out, const int32_t* labels, int64_t length,
                             float weight) noexcept nogil:
        """Subtract from out[R, W] the label pairs of one labelling, each `weight` times."""
        cdef int64_t t, width = self.lattice.width
        for t in range(1, length):
            if self.packed is not None:
                self.packed.add_pair(out, labels[t - 1], labels[t], -weight)
            else:
                out[labels[t - 1] * width + labels[t]] -= weight

    cdef int64_t list_shared(self, Residual* out, float* pairs, float* vectors) noexcept nogil:
        """List at most L + D residuals for the features of every token, and return how many.

        pairs[R, W] is the sum for the shared edge features, and vectors[D, W] for the dense ones.
        """
        cdef int64_t k, count = 0, width = self.lattice.width
        for k in range(self.corpus.dimensions):
            if self.corpus.vector_rows[k] >= 0:
                out[count] = Residual(vectors + k * width, self.corpus.vector_rows + k, NULL, 1, 0)
                count += 1
        for k in range(self.pair_rows if self.corpus.shared_edge_count else 0):
            out[count] = Residual(pairs + k * width, self.corpus.shared_edges, NULL,
                                  <int32_t>self.corpus.shared_edge_count, <int32_t>k)
            count += 1
        return count

    cdef void scatter(self, const Matrix* target, const Residual* residuals, int64_t count,
                      bint squared, int64_t part, int64_t parts) noexcept nogil:
        """Add residuals to those rows of their features that this part owns.

        Each row gets its terms in the order of the list, however many parts there are. With
        `squared`, the features' values are squared.
        """
        cdef Update[UPDATES] updates
        cdef int64_t n, k, listed = 0
        cdef Residual residual
        cdef Update update
        for n in range(count):
            residual = residuals[n]
            update = Update(0, 1, residual.row)
            for k in range(residual.count):
                update.row = residual.rows[k] + residual.shift
                if residual.values:
                    update.value = residual.values[k] * (residual.values[k] if squared else 1)
                updates[listed] = update
                listed += parts == 1 or owner(update.row, parts) == part
                if listed == UPDATES:
                    self.kernels.apply_updates(target, updates, listed)
                    listed = 0
        self.kernels.apply_updates(target, updates, listed)


cdef inline const float* empty_row(Scorer scorer) noexcept nogil:
    """Return the row that sums of weights start from. Parts' scores go where the padding is."""
    if scorer.label_parts is None:
        return <float*>scorer.lattice.blank
    return scorer.label_parts.zeros
