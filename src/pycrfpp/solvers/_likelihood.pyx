"""The negative log-likelihood and its gradient (Sutton and McCallum, 2012).

    loss     = log Z - log Z(labellings that agree with the data)
    gradient = expected feature counts - their expectation over those labellings

With every label known, the second terms are the score and the feature counts of one labelling.
The gradient comes in two steps, so that threads need no copies of it: `evaluate` lists the
residuals of some sequences, and `scatter` adds them to some of the rows.
"""

cimport cython
from libc.math cimport fabsf
from libc.stdint cimport int32_t, int64_t

from pycrfpp._decoder cimport batch_size, longest
from pycrfpp._lattice cimport Chain, Lattice
from pycrfpp._scorer cimport CorpusView, Residual, Scorer, matrix_of, residual_at, weight_of
from pycrfpp.kernels cimport Matrix, RowKernels
from pycrfpp.support.memory cimport allocate, allocate_floats

cdef float NEGLIGIBLE = 1e-9  # a label this unlikely adds nothing to a float32 count


@cython.final
cdef class Likelihood:
    """One thread's workspace for the loss over a training corpus, which has no empty sequence."""

    cdef object owner
    cdef dict arrays
    cdef Scorer scorer
    cdef Lattice lattice
    cdef const CorpusView* corpus
    cdef const RowKernels* kernels
    cdef bint with_gradient, curvature
    cdef double loss
    cdef int64_t token_errors, sequence_errors

    # For the batch in the lattice
    cdef int64_t origin  # its first token
    cdef float* chain_weights
    cdef int32_t* predicted
    cdef float* pairs  # [L, W]

    # For all the sequences of one call
    cdef Residual* residuals
    cdef int64_t count
    cdef float* free_row  # where the next residuals go
    cdef float* pair_totals  # [L, W] for the edge features that fire everywhere
    cdef float* vector_totals  # [D, W] for the dense features

    def __cinit__(self, corpus, layout):
        self.owner, self.arrays = corpus, {}
        self.scorer = Scorer(layout.labels, layout.members, layout.pairs)
        self.scorer.use_corpus(corpus)
        self.lattice, self.corpus = self.scorer.lattice, &self.scorer.corpus
        self.kernels = &self.lattice.kernels
        cdef int64_t labels = self.lattice.labels, width = self.lattice.width
        self.pairs = allocate_floats(self.arrays, "pairs", labels * width)
        self.pair_totals = allocate_floats(self.arrays, "pair_totals", labels * width)
        self.vector_totals = allocate_floats(self.arrays, "vectors", self.corpus.dimensions * width)

    cdef int reserve(self, int64_t size, int64_t tokens, bint count_errors) except -1:
        """Make room for batches of `size` positions, and for the residuals of so many tokens."""
        cdef int64_t labels = self.lattice.labels
        cdef int64_t tables = (2 if self.corpus.label_sets else 1) * (
            self.corpus.edges.offsets != NULL)
        cdef int64_t rows = tokens * (1 + tables * labels) * self.with_gradient
        self.scorer.reserve(size, not count_errors)
        self.chain_weights = allocate_floats(self.arrays, "chain_weights", size)
        self.predicted = <int32_t*>allocate(self.arrays, "predicted", size * sizeof(int32_t))
        self.free_row = allocate_floats(self.arrays, "rows", rows * self.lattice.width)
        self.residuals = <Residual*>allocate(
            self.arrays, "residuals", (rows + labels + self.corpus.dimensions) * sizeof(Residual))
        return 0

    def evaluate(self, weights, int64_t first, int64_t last, bint with_gradient, bint curvature,
                 bint count_errors):
        """Return the loss, wrong tokens and wrong sequences of sequences [first, last).

        With `curvature`, the residuals are those of an estimate of the Hessian's diagonal, the sum
        of value^2 p (1 - p).
        """
        cdef Lattice lattice = self.lattice
        cdef const int64_t* sequences = self.corpus.sequences
        cdef int64_t stop, batch = batch_size(lattice.labels, self.corpus.edges.offsets != NULL)
        self.scorer.weights = matrix_of(weights)
        self.with_gradient, self.curvature = with_gradient, curvature
        self.loss = self.token_errors = self.sequence_errors = self.count = 0
        self.reserve(longest(sequences, first, last) + batch, sequences[last] - sequences[first],
                     count_errors)
        with nogil:
            self.scorer.load_shared_path()
            self.scorer.load_vector_weights()
            self.kernels.fill(self.pair_totals, 0, self.scorer.pair_rows * lattice.width)
            self.kernels.fill(self.vector_totals, 0, self.corpus.dimensions * lattice.width)
            while first < last:
                lattice.clear()
                self.origin = sequences[first]
                stop = first
                while stop < last and sequences[stop] - self.origin < batch:
                    self.chain_weights[stop - first] = weight_of(self.corpus, stop)
                    stop += 1
                self.scorer.add_chains(self.origin, sequences[stop], first)
                first = stop
                if count_errors:
                    self.count_errors()
                self.add_batch()
            self.count += self.scorer.list_shared(self.residuals + self.count, self.pair_totals,
                                                  self.vector_totals)
        return self.loss, self.token_errors, self.sequence_errors

    def scatter(self, target, int64_t part, int64_t parts):
        """Add the last evaluation's gradient to the rows of `target` that this part owns."""
        cdef Matrix matrix = matrix_of(target)
        with nogil:
            self.scorer.scatter(&matrix, self.residuals, self.count, self.curvature, part, parts)

    cdef void count_errors(self) noexcept nogil:
        cdef int64_t c, t, wrong
        cdef const Chain* chain
        cdef const int32_t* gold = self.corpus.labels + self.origin
        for c in range(self.lattice.count):
            chain, wrong = self.lattice.chains + c, 0
            self.lattice.viterbi(chain, self.predicted + chain.start)
            for t in range(chain.start, chain.stop):
                if gold[t] >= 0:
                    wrong += self.predicted[t] != gold[t]
                else:
                    wrong += self.allowed(gold[t])[self.predicted[t]] != 0
            self.token_errors += wrong
            self.sequence_errors += wrong > 0

    cdef inline const float* allowed(self, int32_t label) noexcept nogil:
        return self.corpus.label_sets + (-1 - label) * self.lattice.labels

    cdef void add_batch(self) noexcept nogil:
        """Add the terms of the chains in the lattice."""
        cdef int64_t c, t, width = self.lattice.width
        cdef const int32_t* gold = self.corpus.labels + self.origin
        cdef const Chain* chain
        cdef bint partial = self.corpus.label_sets != NULL
        cdef float* nodes = self.free_row
        if self.with_gradient:
            self.free_row += self.lattice.size * width
            self.kernels.fill(nodes, 0, self.lattice.size * width)
        for c in range(0 if partial else self.lattice.count):
            chain = self.lattice.chains + c
            self.loss -= self.chain_weights[c] * self.lattice.score(chain, gold + chain.start)
        self.expect(nodes, <const int32_t*>NULL if self.curvature or partial else gold)
        if partial and not self.curvature:
            for c in range(self.lattice.count):
                chain = self.lattice.chains + c
                self.scorer.forbid_disagreeing(chain, gold + chain.start)
                self.chain_weights[c] *= -1
            self.expect(nodes, NULL)
        if self.with_gradient:
            self.scorer.add_parts(nodes, self.lattice.size)
            for t in range(self.lattice.size):
                self.residuals[self.count + t] = residual_at(&self.corpus.states, self.origin + t,
                                                             0, nodes + t * width)
            self.count += self.lattice.size
            self.add_to_vectors(nodes)

    cdef void expect(self, float* nodes, const int32_t* gold) noexcept nogil:
        """Add log Z to the loss, and the expected counts less those of any `gold` to the gradient.

        The residuals of single labels are added to `nodes`.
        """
        cdef int64_t c, t, width = self.lattice.width
        cdef bint shared = not self.lattice.path_step and self.corpus.shared_edge_count
        cdef const Chain* chain
        cdef float* marginal = <float*>self.lattice.marginal
        self.lattice.calcAlpha()
        for c in range(self.lattice.count):
            self.loss += self.chain_weights[c] * self.lattice.chains[c].log_z
        if not self.with_gradient:
            return
        self.lattice.calcBeta()
        if shared:
            self.scorer.expect_pairs(self.pairs, 0, self.lattice.count, self.chain_weights)
            self.kernels.add(self.pair_totals, self.pair_totals, self.pairs, 0,
                             self.scorer.pair_rows * width)
        for c in range(self.lattice.count):
            chain = self.lattice.chains + c
            for t in range(chain.start + 1, chain.stop if self.lattice.path_step else 0):
                self.add_edges(chain, t, gold, self.chain_weights[c])
            if shared and gold:
                self.scorer.subtract_pairs(self.pair_totals, gold + chain.start,
                                           chain.stop - chain.start, self.chain_weights[c])
            for t in range(chain.start, chain.stop):
                self.to_residual(marginal + t * width, gold[t] if gold else -1)
            self.kernels.add_rows(nodes + chain.start * width, width,
                                  marginal + chain.start * width, width, self.chain_weights[c],
                                  chain.stop - chain.start, width)

    cdef void add_edges(self, const Chain* chain, int64_t t, const int32_t* gold,
                        float weight) noexcept nogil:
        """List the residuals of the label pairs at one position, a row for each previous label."""
        cdef int64_t i, width = self.lattice.width
        cdef const float* before = <float*>self.lattice.marginal + (t - 1) * width
        cdef bint is_gold
        self.lattice.pair_marginals(self.pairs, chain, t)
        for i in range(self.lattice.labels):
            is_gold = gold and gold[t - 1] == i
            if is_gold or before[i] > NEGLIGIBLE:
                self.to_residual(self.pairs + i * width, gold[t] if is_gold else -1)
                self.kernels.scale(self.free_row, self.pairs + i * width, weight, width)
                self.kernels.add(self.pair_totals + i * width, self.pair_totals + i * width,
                                 self.free_row, 0, width)
                self.residuals[self.count] = residual_at(&self.corpus.edges, self.origin + t, i,
                                                         self.free_row)
                self.count += 1
                self.free_row += width

    cdef inline void to_residual(self, float* row, int64_t gold) noexcept nogil:
        cdef int64_t j
        if gold >= 0:
            row[gold] -= 1
        for j in range(self.lattice.labels if self.curvature else 0):
            row[j] *= fabsf(<float>1 - row[j])

    cdef void add_to_vectors(self, const float* nodes) noexcept nogil:
        """vector_totals += vectors.T @ nodes, with the vectors squared for the curvature."""
        cdef int64_t d, t, width = self.lattice.width, dimensions = self.corpus.dimensions
        cdef const float* vectors = self.corpus.vectors + self.origin * dimensions
        if not self.curvature:
            self.kernels.product(self.vector_totals, vectors, nodes, NULL, dimensions,
                                 self.lattice.size, width, 1, dimensions, True)
            return
        for t in range(self.lattice.size):
            for d in range(dimensions):
                self.kernels.add_rows(self.vector_totals + d * width, 0, nodes + t * width, 0,
                                      vectors[t * dimensions + d] ** 2, 1, width)
