"""The negative log-likelihood, its gradient and its Hessian in float64.

precise.py says when they are needed. The sums over labellings are those of a float64 `Lattice`,
whose rows have no padding.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.string cimport memcpy

from pycrfpp._lattice cimport Chain, Lattice
from pycrfpp.kernels cimport RowKernels

import numpy as np

# Dividing by a smaller marginal could overflow, and such a label adds nothing to any sum.
cdef double LEAST_MARGINAL = 1e-300

cdef enum:
    SHORT_CHAIN = 3  # up to this length, calcExpectation takes more passes than pair_marginals do


@cython.final
cdef class PreciseMatrix:
    """Float64 numbers laid out as some `Weights`, with the features of a corpus that select rows.

    The `add_` methods add the rows to their last argument, or with `scatter` add it to the rows.
    """

    cdef const int64_t[::1] state_offsets, edge_offsets, row_offsets
    cdef const int32_t[::1] state_rows, edge_rows, shared_edges, vector_rows
    cdef const float[::1] state_values
    cdef const float[:, ::1] vectors
    cdef const uint16_t[::1] columns
    cdef double[::1] values
    cdef int64_t labels
    cdef bint scatter

    def __init__(self, corpus, layout, values, bint scatter):
        self.state_offsets, self.state_rows = corpus.states.offsets, corpus.states.rows
        self.state_values, self.shared_edges = corpus.states.values, corpus.shared_edges
        self.edge_offsets = corpus.edges and corpus.edges.offsets
        self.edge_rows = corpus.edges and corpus.edges.rows
        self.vectors, self.vector_rows = corpus.vectors, corpus.vector_rows
        self.row_offsets, self.columns = layout.offsets, layout.columns
        self.values, self.labels, self.scatter = values, layout.labels, scatter

    cdef inline void add_row(self, int64_t row, double factor, double* vector) noexcept nogil:
        cdef int64_t j, start = row * self.labels, count = self.labels
        if self.row_offsets is not None:
            start, count = self.row_offsets[row], self.row_offsets[row + 1] - self.row_offsets[row]
        cdef double* entries = &self.values[0] + start
        if count < self.labels:
            for j in range(count):
                if self.scatter:
                    entries[j] += factor * vector[self.columns[start + j]]
                else:
                    vector[self.columns[start + j]] += factor * entries[j]
        elif self.scatter:
            for j in range(count):
                entries[j] += factor * vector[j]
        else:
            for j in range(count):
                vector[j] += factor * entries[j]

    cdef void add_states(self, int64_t token, double factor, double* vector) noexcept nogil:
        """vector[L] and the node features of a token."""
        cdef int64_t k
        cdef double value
        for k in range(self.state_offsets[token], self.state_offsets[token + 1]):
            value = 1 if self.state_values is None else self.state_values[k]
            self.add_row(self.state_rows[k], factor * value, vector)
        for k in range(0 if self.vectors is None else self.vector_rows.shape[0]):
            if self.vector_rows[k] >= 0:
                self.add_row(self.vector_rows[k], factor * self.vectors[token, k], vector)

    cdef void add_edges(self, int64_t token, double factor, double* table) noexcept nogil:
        """table[L, L] and the edge features that the B macros give a token."""
        cdef int64_t k, i
        for k in range(self.edge_offsets[token], self.edge_offsets[token + 1]):
            for i in range(self.labels):
                self.add_row(self.edge_rows[k] + i, factor, table + i * self.labels)

    cdef void add_shared_edges(self, double* table) noexcept nogil:
        """table[L, L] and the edge features that fire everywhere."""
        cdef int64_t k, i
        for k in range(self.shared_edges.shape[0]):
            for i in range(self.labels):
                self.add_row(self.shared_edges[k] + i, 1, table + i * self.labels)


@cython.final
cdef class PreciseScorer:
    """The node and path scores that some weights give, summed in float64."""

    cdef PreciseMatrix weights
    cdef double[:, ::1] shared_path  # [L, L]
    cdef double[::1] entering, leaving  # [L] moved from the shared path to the node scores

    def __init__(self, corpus, weights):
        values = np.require(weights.values, np.float64, "W")
        self.weights = PreciseMatrix(corpus, weights, values, False)
        self.shared_path = shared = np.zeros((weights.labels, weights.labels))
        self.weights.add_shared_edges(&self.shared_path[0, 0])
        # What a whole column or row of the shared scores has in common goes to the node scores,
        # where it may cancel. The lattice then seldom has to work in log space, which is slow.
        self.entering = entering = shared.max(axis=0)
        shared -= entering
        self.leaving = leaving = shared.max(axis=1)
        shared -= leaving[:, None]

    cdef void score_node(self, double* out, int64_t token, bint first, bint last) noexcept nogil:
        """Set out[L], for a token that may be the first or the last of its sequence."""
        cdef int64_t j
        for j in range(self.weights.labels):
            out[j] = (not first) * self.entering[j] + (not last) * self.leaving[j]
        self.weights.add_states(token, 1, out)

    cdef const double* score_path(self, double* table, int64_t token) noexcept nogil:
        """Return the scores of the label pairs that end at a token. B macros fill table[L, L]."""
        if self.weights.edge_offsets is None:
            return &self.shared_path[0, 0]
        memcpy(table, &self.shared_path[0, 0],
               self.weights.labels * self.weights.labels * sizeof(double))
        self.weights.add_edges(token, 1, table)
        return table


@cython.final
cdef class PreciseLikelihood:
    """A workspace for one corpus and one vector of weights, whose labels have no parts.

    The lattice holds one sequence at a time, so its position t is the token `start + t`.
    """

    cdef object corpus
    cdef Lattice lattice
    cdef RowKernels kernels
    cdef PreciseScorer scorer
    cdef PreciseMatrix gradient  # None if it is not wanted
    cdef const int64_t[::1] sequences
    cdef const int32_t[::1] gold
    cdef const float[::1] sequence_weights
    cdef const float[:, ::1] label_sets, costs
    cdef int64_t labels, start, length
    cdef double[:, ::1] pairs, pair_totals, d_path  # [L, L]
    cdef double[:, ::1] d_node, prefix  # [N, L], for `multiply`
    cdef double[::1] suffix, onward  # [L], for `multiply`

    def __init__(self, corpus, weights, gradient):
        self.corpus, self.lattice = corpus, Lattice(weights.labels, True)
        self.kernels, self.labels = self.lattice.kernels, self.lattice.labels
        assert self.lattice.width == self.labels
        self.scorer = PreciseScorer(corpus, weights)
        if gradient is not None:
            self.gradient = PreciseMatrix(corpus, weights, gradient, True)
        self.sequences, self.gold, self.costs = corpus.sequences, corpus.labels, corpus.costs
        self.label_sets, self.sequence_weights = corpus.label_sets, corpus.sequence_weights
        longest = np.diff(corpus.sequences).max()
        self.lattice.reserve(longest, corpus.edges is not None)
        self.lattice.set_shared_path(&self.scorer.shared_path[0, 0])
        self.pairs, self.pair_totals, self.d_path = np.zeros((3, self.labels, self.labels))
        self.d_node, self.prefix = np.zeros((2, longest, self.labels))
        self.suffix, self.onward = np.zeros((2, self.labels))

    def evaluate(self, int64_t first, int64_t last):
        """Return the loss of sequences [first, last), and add to the gradient if there is one."""
        cdef int64_t s
        cdef double weight, loss = 0
        cdef Chain* chain
        with nogil:
            for s in range(first, last):
                chain, weight = self.buildLattice(s), self.weight_of(s)
                self.lattice.calcAlpha()
                if self.label_sets is None:
                    loss += weight * (chain.log_z
                                      - self.lattice.score(chain, &self.gold[self.start]))
                    self.add_expectations(weight, &self.gold[self.start])
                else:
                    loss += weight * chain.log_z
                    self.add_expectations(weight, NULL)
                    self.forbid_disagreeing()
                    self.lattice.calcAlpha()
                    loss -= weight * chain.log_z
                    self.add_expectations(-weight, NULL)
            self.add_pair_totals()
        return loss

    def find_marginals(self, int64_t first, int64_t last, double[:, ::1] out):
        """Fill out[tokens, L] for sequences [first, last)."""
        cdef int64_t s
        with nogil:
            for s in range(first, last):
                self.buildLattice(s)
                self.lattice.calcAlpha()
                self.lattice.calcBeta()
                memcpy(&out[self.start - self.sequences[first], 0], self.marginal(0),
                       self.length * self.labels * sizeof(double))

    def multiply(self, int64_t first, int64_t last, vector):
        """Add to the gradient the Hessian of sequences [first, last) times `vector`'s weights."""
        cdef PreciseScorer along = PreciseScorer(self.corpus, vector)
        cdef int64_t s
        with nogil:
            for s in range(first, last):
                self.buildLattice(s)
                self.add_derivatives(self.weight_of(s), along)
                if self.label_sets is not None:
                    self.forbid_disagreeing()
                    self.add_derivatives(-self.weight_of(s), along)
            self.add_pair_totals()

    cdef inline double weight_of(self, int64_t sequence) noexcept nogil:
        return 1 if self.sequence_weights is None else self.sequence_weights[sequence]

    cdef inline double* marginal(self, int64_t t) noexcept nogil:
        return <double*>self.lattice.marginal + t * self.labels

    cdef Chain* buildLattice(self, int64_t sequence) noexcept nogil:
        """Each token's best score is made 0, so that a huge one cannot swamp the others' digits."""
        cdef int64_t t, j, token
        cdef double* node
        self.start = self.sequences[sequence]
        self.length = self.sequences[sequence + 1] - self.start
        self.lattice.clear()
        for t in range(self.length):
            node, token = <double*>self.lattice.node + t * self.labels, self.start + t
            self.scorer.score_node(node, token, t == 0, t + 1 == self.length)
            for j in range(self.labels if self.costs is not None and self.gold[token] >= 0 else 0):
                node[j] += self.costs[self.gold[token], j]
            self.kernels.add(node, node, self.lattice.blank,
                             -self.kernels.largest(node, self.labels), self.labels)
            if t:
                self.scorer.score_path(<double*>self.lattice.table(self.lattice.path, t), token)
        return self.lattice.add_chain(self.length)

    cdef void forbid_disagreeing(self) noexcept nogil:
        """Leave in the lattice only the labellings that agree with the partial labels."""
        cdef int64_t t, j, gold
        for t in range(self.length):
            gold = self.gold[self.start + t]
            for j in range(self.labels):
                if (j != gold) if gold >= 0 else (self.label_sets[-1 - gold, j] != 0):
                    (<double*>self.lattice.node)[t * self.labels + j] = -INFINITY

    cdef void add_expectations(self, double weight, const int32_t* gold) noexcept nogil:
        """After calcAlpha, add to the gradient the expected counts, less those of `gold` if any."""
        if self.gradient is None:
            return
        cdef int64_t t
        self.lattice.calcBeta()
        if self.lattice.path_step or self.length <= SHORT_CHAIN:
            for t in range(1, self.length):
                self.lattice.pair_marginals(&self.pairs[0, 0], self.lattice.chains, t)
                if gold:
                    self.pairs[gold[t - 1], gold[t]] -= 1
                self.add_pairs(t, weight)
        else:
            self.lattice.calcExpectation(&self.pairs[0, 0], 0, 1, NULL)
            for t in range(1, self.length if gold else 0):
                self.pairs[gold[t - 1], gold[t]] -= 1
            self.add_pairs(0, weight)
        for t in range(self.length):
            if gold:
                balance(self.marginal(t), self.labels, gold[t])
            self.gradient.add_states(self.start + t, weight, self.marginal(t))

    cdef inline void add_pairs(self, int64_t t, double weight) noexcept nogil:
        """Add `pairs` to the gradient of the edge features at t, and to `pair_totals`."""
        self.kernels.add_rows(&self.pair_totals[0, 0], 0, &self.pairs[0, 0], 0, weight, 1,
                              self.labels * self.labels)
        if self.lattice.path_step:
            self.gradient.add_edges(self.start + t, weight, &self.pairs[0, 0])

    cdef void add_pair_totals(self) noexcept nogil:
        if self.gradient is not None:
            self.gradient.add_shared_edges(&self.pair_totals[0, 0])
            self.kernels.fill(&self.pair_totals[0, 0], 0, self.labels * self.labels)

    # The Hessian's product. Let D be the score that the vector gives a labelling, less its mean.
    # Along the vector, the derivative of a probability P(A) is P(A) E[D | A]. Given the label at t,
    # the labels before it and those after it are independent. So E[D | j at t] is the sum of
    #
    #     prefix[t, j] = d_node[t, j] + E[prefix[t - 1, i] + d_path[t, i, j] | j at t]
    #     suffix[t, i] = E[d_path[t + 1, i, j] + d_node[t + 1, j] + suffix[t + 1, j] | i at t]
    #
    # These need only the lattice's marginals, so they also hold for a chain in log space.

    cdef void find_prefixes(self, PreciseScorer along) noexcept nogil:
        """Set `d_node` and `prefix`, less a constant for each row that makes `prefix` average 0."""
        cdef int64_t t, i, j, labels = self.labels
        cdef double* d_node
        cdef double* prefix
        cdef const double* marginal
        cdef const double* d_path
        cdef const double* pairs
        cdef double before, node_mean, path_mean
        for t in range(self.length):
            d_node, prefix, marginal = &self.d_node[t, 0], &self.prefix[t, 0], self.marginal(t)
            along.score_node(d_node, self.start + t, t == 0, t + 1 == self.length)
            self.kernels.fill(prefix, 0, labels)
            if t:
                self.lattice.pair_marginals(&self.pairs[0, 0], self.lattice.chains, t)
                d_path = along.score_path(&self.d_path[0, 0], self.start + t)
                for i in range(labels):
                    before, pairs = self.prefix[t - 1, i], &self.pairs[i, 0]
                    for j in range(labels):
                        prefix[j] += pairs[j] * (before + d_path[j])
                    d_path += labels
            node_mean = path_mean = 0
            for j in range(labels):
                node_mean, path_mean = node_mean + marginal[j] * d_node[j], path_mean + prefix[j]
            for j in range(labels):
                d_node[j] = (d_node[j] - node_mean) - path_mean
                prefix[j] = d_node[j] + prefix[j] / max(marginal[j], LEAST_MARGINAL)

    cdef void add_derivatives(self, double weight, PreciseScorer along) noexcept nogil:
        """Add to the gradient the derivative of the expected counts along some weights."""
        cdef int64_t t, i, j, best, labels = self.labels
        cdef double* suffix = &self.suffix[0]
        cdef double* onward = &self.onward[0]
        cdef double* marginal
        cdef const double* d_path
        cdef double total
        self.lattice.calcAlpha()
        self.lattice.calcBeta()
        self.find_prefixes(along)
        self.kernels.fill(suffix, 0, labels)
        for t in range(self.length - 1, -1, -1):
            marginal, best = self.marginal(t), 0
            for j in range(labels):
                best = j if marginal[j] > marginal[best] else best
            for j in range(labels):
                onward[j] = self.d_node[t, j] + suffix[j]
                marginal[j] *= self.prefix[t, j] + suffix[j]  # no later step reads this row
            balance(marginal, labels, best)
            self.gradient.add_states(self.start + t, weight, marginal)
            if t:
                self.lattice.pair_marginals(&self.pairs[0, 0], self.lattice.chains, t)
                d_path = along.score_path(&self.d_path[0, 0], self.start + t)
                for i in range(labels):
                    total = derive_pairs(&self.pairs[i, 0], self.prefix[t - 1, i],
                                         d_path + i * labels, onward, labels)
                    suffix[i] = total / max(self.marginal(t - 1)[i], LEAST_MARGINAL)
                self.add_pairs(t, weight)


cdef inline double derive_pairs(double* pairs, double prefix, const double* d_path,
                                const double* onward, int64_t labels) noexcept nogil:
    """pairs *= prefix + d_path + onward. Return the old pairs . (d_path + onward)."""
    cdef int64_t j
    cdef double first, second, even = 0, odd = 0  # two sums, so no addition waits for the last
    for j in range(0, labels - 1, 2):
        first = pairs[j] * (d_path[j] + onward[j])
        second = pairs[j + 1] * (d_path[j + 1] + onward[j + 1])
        pairs[j], pairs[j + 1] = first + pairs[j] * prefix, second + pairs[j + 1] * prefix
        even, odd = even + first, odd + second
    if labels % 2:
        j = labels - 1
        first = pairs[j] * (d_path[j] + onward[j])
        pairs[j], even = first + pairs[j] * prefix, even + first
    return even + odd


cdef inline void balance(double* row, int64_t labels, int64_t label) noexcept nogil:
    """Set one entry so that the row adds up to 0. That keeps more digits than p - 1 does."""
    cdef int64_t j
    cdef double total = 0
    row[label] = 0
    for j in range(labels):
        total += row[j]
    row[label] = -total
