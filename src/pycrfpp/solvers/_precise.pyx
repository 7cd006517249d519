"""The negative log-likelihood and its gradient in float64. precise.py says when they are needed."""

cimport cython
from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int32_t, int64_t, uint16_t

import numpy as np

# exp(path) is kept above exp(-this), so that no sum of the scaled recursions can be zero.
cdef double PATH_RANGE = 300


cdef inline double dot(const double* a, const double* b, int64_t count) noexcept nogil:
    """Four running sums, so that no addition waits for the one before."""
    cdef double first = 0, second = 0, third = 0, fourth = 0
    while count >= 4:
        first, second = first + a[0] * b[0], second + a[1] * b[1]
        third, fourth = third + a[2] * b[2], fourth + a[3] * b[3]
        a, b, count = a + 4, b + 4, count - 4
    while count:
        count -= 1
        first += a[count] * b[count]
    return (first + second) + (third + fourth)


@cython.final
cdef class PreciseLikelihood:
    """A workspace for one corpus and one vector of weights."""

    cdef const int64_t[::1] sequences, state_offsets, edge_offsets, row_offsets
    cdef const int32_t[::1] state_rows, edge_rows, shared_edges, vector_rows, gold
    cdef const float[::1] state_values, sequence_weights
    cdef const float[:, ::1] vectors, label_sets, costs
    cdef const uint16_t[::1] columns
    cdef double[::1] weights, gradient
    cdef int64_t labels
    cdef double[:, ::1] node, exp_node, alpha, marginal  # [tokens of a sequence, L]
    cdef double[:, ::1] shared_path, path, exp_path, pairs, pair_totals  # [L, L]
    cdef double[::1] sums, beta, ahead, entering, leaving
    cdef double path_peak

    def __init__(self, corpus, weights, gradient):
        cdef int64_t k, i, labels = weights.labels
        self.sequences, self.gold, self.labels = corpus.sequences, corpus.labels, labels
        self.state_offsets, self.state_rows = corpus.states.offsets, corpus.states.rows
        self.state_values, self.shared_edges = corpus.states.values, corpus.shared_edges
        self.edge_offsets = corpus.edges and corpus.edges.offsets
        self.edge_rows = corpus.edges and corpus.edges.rows
        self.vectors, self.vector_rows = corpus.vectors, corpus.vector_rows
        self.label_sets, self.sequence_weights = corpus.label_sets, corpus.sequence_weights
        self.costs = corpus.costs
        self.row_offsets, self.columns = weights.offsets, weights.columns
        self.weights, self.gradient = np.require(weights.values, np.float64, "W"), gradient
        longest = np.diff(corpus.sequences).max()
        self.node, self.exp_node, self.alpha, self.marginal = np.empty((4, longest, labels))
        self.shared_path, self.path, self.exp_path, self.pairs, self.pair_totals = np.zeros(
            (5, labels, labels))
        self.sums, self.beta, self.ahead = np.empty(longest), np.empty(labels), np.empty(labels)
        for k in range(self.shared_edges.shape[0]):
            for i in range(labels):
                self.add_row(self.shared_edges[k] + i, 1, &self.shared_path[i, 0], False)
        # What a whole column or row of the shared scores has in common goes to the node scores,
        # where it may cancel. What is left is then seldom beyond PATH_RANGE.
        shared = np.asarray(self.shared_path)
        self.entering = shared.max(axis=0)
        shared -= self.entering
        self.leaving = shared.max(axis=1)
        shared -= np.asarray(self.leaving)[:, None]
        self.path[:, :] = self.shared_path
        self.exponentiate_path()

    def evaluate(self, int64_t first, int64_t last, double[:, ::1] marginals=None):
        """Return the loss of sequences [first, last), and add to the gradient if there is one.

        `marginals` [their tokens, L], if given, is filled.
        """
        cdef int64_t s, k, start, length
        cdef double weight, loss = 0
        cdef bint wanted = self.gradient is not None
        self.pair_totals[:, :] = 0
        with nogil:
            for s in range(first, last):
                start, length = self.sequences[s], self.sequences[s + 1] - self.sequences[s]
                weight = 1 if self.sequence_weights is None else self.sequence_weights[s]
                self.score_nodes(start, length, True)
                loss += weight * self.forward(start, length, False)
                if wanted or marginals is not None:
                    self.backward(start, length, weight)
                if marginals is not None:
                    k = start - self.sequences[first]
                    marginals[k:k + length, :] = self.marginal[:length, :]
                elif self.label_sets is not None:
                    self.add_nodes(start, length, weight)
                    loss -= weight * self.forward(start, length, True)
                    if wanted:
                        self.backward(start, length, -weight)
                        self.add_nodes(start, length, -weight)
                else:
                    loss -= weight * self.subtract_gold(start, length, weight)
                    self.add_nodes(start, length, weight)
            if wanted:
                self.add_totals()
        return loss

    def multiply(self, int64_t first, int64_t last, PreciseLikelihood along):
        """Add to the gradient the Hessian of sequences [first, last) times `along`'s weights."""
        cdef int64_t s, start, length, agreeing
        cdef double weight
        self.pair_totals[:, :] = 0
        with nogil:
            for s in range(first, last):
                start, length = self.sequences[s], self.sequences[s + 1] - self.sequences[s]
                weight = 1 if self.sequence_weights is None else self.sequence_weights[s]
                self.score_nodes(start, length, True)
                along.score_nodes(start, length, False)
                for agreeing in range(1 if self.label_sets is None else 2):
                    self.forward(start, length, agreeing)
                    self.differentiate(start, length, weight, along)
                    self.add_nodes(start, length, weight)
                    weight = -weight
            self.add_totals()

    cdef void add_totals(self) noexcept nogil:
        cdef int64_t k, i
        for k in range(self.shared_edges.shape[0]):
            for i in range(self.labels):
                self.add_row(self.shared_edges[k] + i, 1, &self.pair_totals[i, 0], True)

    cdef inline void add_row(self, int64_t row, double value, double* vector,
                             bint to_gradient) noexcept nogil:
        """vector += value * weights[row], or gradient[row] += value * vector."""
        cdef int64_t j, start = row * self.labels, count = self.labels
        cdef double* entries = &self.gradient[0] if to_gradient else &self.weights[0]
        if self.row_offsets is not None:
            start, count = self.row_offsets[row], self.row_offsets[row + 1] - self.row_offsets[row]
        entries += start
        if count < self.labels:
            for j in range(count):
                if to_gradient:
                    entries[j] += value * vector[self.columns[start + j]]
                else:
                    vector[self.columns[start + j]] += value * entries[j]
        elif to_gradient:
            for j in range(count):
                entries[j] += value * vector[j]
        else:
            for j in range(count):
                vector[j] += value * entries[j]

    cdef inline void add_states(self, int64_t token, double factor, double* vector,
                                bint to_gradient) noexcept nogil:
        """`add_row` for each node feature of a token."""
        cdef int64_t k
        cdef double value
        for k in range(self.state_offsets[token], self.state_offsets[token + 1]):
            value = 1 if self.state_values is None else self.state_values[k]
            self.add_row(self.state_rows[k], factor * value, vector, to_gradient)
        for k in range(0 if self.vectors is None else self.vector_rows.shape[0]):
            if self.vector_rows[k] >= 0:
                self.add_row(self.vector_rows[k], factor * self.vectors[token, k], vector,
                             to_gradient)

    cdef void score_nodes(self, int64_t start, int64_t length, bint with_costs) noexcept nogil:
        """Each token's best score is made 0, so that a huge one cannot swamp the others' digits."""
        cdef int64_t t, j
        cdef double peak
        for t in range(length):
            for j in range(self.labels):
                self.node[t, j] = (t > 0) * self.entering[j] + (t + 1 < length) * self.leaving[j]
            self.add_states(start + t, 1, &self.node[t, 0], False)
            if with_costs and self.costs is not None and self.gold[start + t] >= 0:
                for j in range(self.labels):
                    self.node[t, j] += self.costs[self.gold[start + t], j]
            peak = -INFINITY
            for j in range(self.labels):
                peak = max(peak, self.node[t, j])
            for j in range(self.labels):
                self.node[t, j] -= peak

    cdef void add_nodes(self, int64_t start, int64_t length, double weight) noexcept nogil:
        cdef int64_t t
        for t in range(0 if self.gradient is None else length):
            self.add_states(start + t, weight, &self.marginal[t, 0], True)

    cdef void exponentiate_path(self) noexcept nogil:
        cdef int64_t k
        cdef const double* path = &self.path[0, 0]
        self.path_peak = -INFINITY
        for k in range(self.labels * self.labels):
            self.path_peak = max(self.path_peak, path[k])
        for k in range(self.labels * self.labels):
            (&self.exp_path[0, 0])[k] = exp(max(path[k] - self.path_peak, -PATH_RANGE))

    cdef void score_path(self, int64_t token) noexcept nogil:
        """With B macros, set the scores of the label pairs that end at this token."""
        cdef int64_t k, i
        if self.edge_offsets is not None:
            self.path[:, :] = self.shared_path
            for k in range(self.edge_offsets[token], self.edge_offsets[token + 1]):
                for i in range(self.labels):
                    self.add_row(self.edge_rows[k] + i, 1, &self.path[i, 0], False)

    cdef void add_pairs(self, int64_t token, int64_t previous, double* row) noexcept nogil:
        """Add a row of label pairs to the gradient of the edge features at a token."""
        cdef int64_t k
        for k in range(self.labels):
            self.pair_totals[previous, k] += row[k]
        if self.edge_offsets is not None:
            for k in range(self.edge_offsets[token], self.edge_offsets[token + 1]):
                self.add_row(self.edge_rows[k] + previous, 1, row, True)

    cdef double forward(self, int64_t start, int64_t length, bint agreeing) noexcept nogil:
        """Return log Z, over all labellings or over those `agreeing` with partial labels.

        alpha[t] = exp(node[t]) * (alpha[t - 1] @ exp(path)) / sums[t], which adds up to 1.
        """
        cdef int64_t t, i, j, gold, labels = self.labels
        cdef double peak, before, total, log_z = 0
        cdef double* alpha
        for t in range(length):
            alpha, peak, gold = &self.alpha[t, 0], 0, self.gold[start + t]
            if agreeing:
                peak = -INFINITY
                for j in range(labels):
                    if (j != gold) if gold >= 0 else (self.label_sets[-1 - gold, j] != 0):
                        self.node[t, j] = -INFINITY
                    peak = max(peak, self.node[t, j])
            for j in range(labels):
                self.exp_node[t, j], alpha[j] = exp(self.node[t, j] - peak), t == 0
            if t:
                if self.edge_offsets is not None:
                    self.score_path(start + t)
                    self.exponentiate_path()
                peak += self.path_peak
                for i in range(labels):
                    before = self.alpha[t - 1, i]
                    for j in range(labels):
                        alpha[j] += before * self.exp_path[i, j]
            total = 0
            for j in range(labels):
                alpha[j] *= self.exp_node[t, j]
                total += alpha[j]
            for j in range(labels):
                alpha[j] /= total
            self.sums[t] = total
            log_z += peak + log(total)
        return log_z

    cdef void backward(self, int64_t start, int64_t length, double weight) noexcept nogil:
        """Fill `marginal`, and add `weight` times the expected label pairs to the gradient."""
        cdef int64_t t, i, j, labels = self.labels
        cdef double share
        cdef double* row = &self.pairs[0, 0]
        for j in range(labels):
            self.beta[j] = 1
        for t in range(length - 1, -1, -1):
            for j in range(labels):
                self.marginal[t, j] = self.alpha[t, j] * self.beta[j]
                self.ahead[j] = self.exp_node[t, j] * self.beta[j] / self.sums[t]
            if t and self.edge_offsets is not None:
                self.score_path(start + t)
                self.exponentiate_path()
            for i in range(labels if t else 0):
                self.beta[i] = dot(&self.exp_path[i, 0], &self.ahead[0], labels)
                if self.gradient is not None:
                    share = weight * self.alpha[t - 1, i]
                    for j in range(labels):
                        row[j] = share * self.exp_path[i, j] * self.ahead[j]
                    self.add_pairs(start + t, i, row)

    cdef void differentiate(self, int64_t start, int64_t length, double weight,
                            PreciseLikelihood d) noexcept nogil:
        """Do as `backward`, for the derivatives of the marginals along the weights of `d`.

        Each array of `d` holds the derivative of ours, by the product rule.
        """
        cdef int64_t t, i, j, best, labels = self.labels
        cdef double before, d_before, term, mean
        cdef const double* factors
        cdef const double* d_path
        cdef const double* ahead = &self.ahead[0]
        cdef const double* d_ahead = &d.ahead[0]
        cdef double* row = &self.pairs[0, 0]
        for t in range(length):
            mean = 0  # any constant may be taken off a token's scores, and this one keeps digits
            for j in range(labels):
                mean += self.alpha[t, j] * d.node[t, j]
                row[j] = 0
            if t and self.edge_offsets is not None:
                self.score_path(start + t)
                self.exponentiate_path()
                d.score_path(start + t)
            for i in range(labels if t else 0):
                before, d_before = self.alpha[t - 1, i], d.alpha[t - 1, i]
                factors, d_path = &self.exp_path[i, 0], &d.path[i, 0]
                for j in range(labels):
                    row[j] += factors[j] * (d_before + before * d_path[j])
            for j in range(labels):
                d.node[t, j] -= mean
                d.alpha[t, j] = (self.alpha[t, j] * d.node[t, j]
                                 + row[j] * self.exp_node[t, j] / self.sums[t])
        mean = 0
        for j in range(labels):
            mean += d.alpha[length - 1, j]
        for j in range(labels):
            self.beta[j], d.beta[j] = 1, -mean
        for t in range(length - 1, -1, -1):
            best = 0
            for j in range(labels):
                if self.alpha[t, j] * self.beta[j] > self.alpha[t, best] * self.beta[best]:
                    best = j
                self.marginal[t, j] = d.alpha[t, j] * self.beta[j] + self.alpha[t, j] * d.beta[j]
                term = self.exp_node[t, j] / self.sums[t]
                self.ahead[j] = term * self.beta[j]
                d.ahead[j] = term * (d.beta[j] + self.beta[j] * d.node[t, j])
            self.balance(t, best)
            if t and self.edge_offsets is not None:
                self.score_path(start + t)
                self.exponentiate_path()
                d.score_path(start + t)
            for i in range(labels if t else 0):
                before, d_before = weight * self.alpha[t - 1, i], weight * d.alpha[t - 1, i]
                factors, d_path = &self.exp_path[i, 0], &d.path[i, 0]
                for j in range(labels):
                    row[j] = d_ahead[j] + ahead[j] * d_path[j]
                self.beta[i], d.beta[i] = dot(factors, ahead, labels), dot(factors, row, labels)
                for j in range(labels):
                    row[j] = factors[j] * (d_before * ahead[j] + before * row[j])
                self.add_pairs(start + t, i, row)

    cdef inline void balance(self, int64_t t, int64_t label) noexcept nogil:
        """Set one entry so that marginal[t] adds up to 0. That keeps more digits than p - 1."""
        cdef int64_t j
        cdef double total = 0
        self.marginal[t, label] = 0
        for j in range(self.labels):
            total += self.marginal[t, j]
        self.marginal[t, label] = -total

    cdef double subtract_gold(self, int64_t start, int64_t length, double weight) noexcept nogil:
        """Turn the expectations into residuals, and return the right labelling's score."""
        cdef int64_t t, j
        cdef const int32_t* gold = &self.gold[start]
        cdef double score = 0
        for t in range(length):
            score += self.node[t, gold[t]]
            self.balance(t, gold[t])
            if t:
                self.score_path(start + t)
                score += self.path[gold[t - 1], gold[t]]
            if t and self.gradient is not None:
                for j in range(self.labels):
                    self.pairs[0, j] = -weight if j == gold[t] else 0
                self.add_pairs(start + t, gold[t - 1], &self.pairs[0, 0])
        return score
