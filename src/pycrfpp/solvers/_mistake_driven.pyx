"""The loop of the mistake-driven trainers: the perceptron, MIRA, PA and AROW.

Each decodes one sequence and, if some labels are wrong, moves the weights along d: the feature
counts of the right labelling less those of Viterbi's. They differ in the size of that step, which
docs/mathematics.md gives for each.
"""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

import numpy as np

from pycrfpp._decoder cimport longest
from pycrfpp._lattice cimport Chain, Lattice
from pycrfpp._scorer cimport CorpusView, Scorer, matrix_of, weight_of
from pycrfpp.kernels cimport Matrix
from pycrfpp.support.memory cimport allocate, allocate_floats

cdef enum Kind:
    PERCEPTRON, MIRA, PASSIVE_AGGRESSIVE, AROW

cdef dict KINDS = {"perceptron": PERCEPTRON, "mira": MIRA, "pa": PASSIVE_AGGRESSIVE, "arow": AROW}


@cython.final
cdef class MistakePass:
    """The workspace of a trainer that updates `weights` in place.

    If `history` is given, each update is also added to it, times the number of sequences seen
    before. Then weights - history / sequences is the mean of the weights over time.
    """

    cdef object owners
    cdef dict arrays
    cdef Scorer scorer
    cdef const CorpusView* corpus
    cdef Matrix weights, history
    cdef Lattice lattice
    cdef int32_t* predicted
    cdef float* difference  # d, laid out as the weights; all zeros between updates
    cdef int64_t* touched  # the entries of d that were set, some more than once
    cdef float* amounts
    cdef int64_t touched_count
    cdef Kind kind
    cdef double c, gamma
    cdef int pa_type
    cdef bint error_sensitive
    cdef float[::1] variances  # AROW's, laid out as the weights
    cdef double[::1] budgets  # what is left of the sum that MIRA's steps may have on each sequence
    cdef readonly int64_t seen  # the sequences visited so far
    # Totals, which the caller resets before each iteration:
    cdef public double loss  # as CRFsuite reports it
    cdef public int64_t capped  # MIRA's steps that were cut to the budget
    cdef public double violation  # the largest that MIRA met in its other steps

    def __cinit__(self, corpus, weights, history, int64_t most_firings, options):
        """`most_firings` is the largest number of feature occurrences in one sequence."""
        cdef int64_t length
        self.owners = corpus, weights, history
        self.arrays, self.scorer = {}, Scorer(weights.labels)
        self.scorer.use_corpus(corpus)
        self.lattice, self.corpus = self.scorer.lattice, &self.scorer.corpus
        self.weights = self.scorer.weights = matrix_of(weights)
        self.history = matrix_of(history)
        length = longest(self.corpus.sequences, 0, len(corpus.sequences) - 1)
        self.lattice.reserve(length, corpus.edges is not None)
        self.predicted = <int32_t*>allocate(self.arrays, "predicted", length * sizeof(int32_t))
        self.difference = allocate_floats(self.arrays, "difference", len(weights.values))
        self.touched = <int64_t*>allocate(self.arrays, "touched",
                                          2 * most_firings * sizeof(int64_t))
        self.amounts = allocate_floats(self.arrays, "amounts", 2 * most_firings)
        self.kind, self.c, self.gamma = KINDS[options.algorithm], options.c, options.gamma
        self.pa_type, self.error_sensitive = options.pa_type, options.error_sensitive
        if self.kind == AROW:
            self.variances = np.full(len(weights.values), options.variance, np.float32)
        if self.kind == MIRA:
            scales = 1.0 if corpus.sequence_weights is None else corpus.sequence_weights
            self.budgets = np.full(len(corpus.sequences) - 1, self.c) * scales

    def run(self, const int64_t[::1] order, int64_t[::1] errors):
        """Visit the sequences in `order`, and write each one's count of wrong tokens."""
        cdef int64_t k, s, t, first, last, wrong
        cdef double best
        cdef bint stale = True  # whether the weights have changed since the scorer read them
        cdef const int32_t* gold
        cdef const Chain* chain
        with nogil:
            for k in range(order.shape[0]):
                s = order[k]
                first, last = self.corpus.sequences[s], self.corpus.sequences[s + 1]
                if stale:
                    self.scorer.load_shared_path()
                    self.scorer.load_vector_weights()
                self.lattice.clear()
                chain = self.scorer.buildLattice(first, last)
                best = self.lattice.viterbi(chain, self.predicted)
                gold, wrong = self.corpus.labels + first, 0
                for t in range(last - first):
                    wrong += self.predicted[t] != gold[t]
                errors[s] = wrong
                stale = wrong > 0
                if wrong:
                    self.find_difference(first, last)
                    self.learn(s, wrong, 0 if self.kind == PERCEPTRON
                               else best - self.lattice.score(chain, gold))
                self.seen += 1

    cdef void learn(self, int64_t s, int64_t wrong, double lead) noexcept nogil:
        """Step along d. `lead` is how much higher Viterbi's labelling scores than the right one."""
        cdef double norm = self.collect(), weight = weight_of(self.corpus, s), cost
        if self.kind == MIRA:  # CRF++ subtracts the lead where the textbook adds it
            self.update(self.mira_step(s, wrong - lead, norm))
        elif self.kind == PERCEPTRON:
            self.update(weight)
            self.loss += weight * wrong / (self.corpus.sequences[s + 1] - self.corpus.sequences[s])
        elif weight and self.kind == PASSIVE_AGGRESSIVE:
            cost = lead + (sqrt(wrong) if self.error_sensitive else 1)
            self.update(self.passive_aggressive_step(cost, norm, self.c * weight))
            self.loss += weight * cost
        elif weight:
            self.arow_update(lead + wrong, self.gamma / weight)
            self.loss += weight * (lead + wrong)

    cdef double mira_step(self, int64_t s, double violation, double norm) noexcept nogil:
        cdef double step = violation / norm if violation > 0 else 0
        if step > self.budgets[s]:
            step = self.budgets[s]
            self.capped += 1
        else:
            self.violation = max(self.violation, violation)
        self.budgets[s] -= step
        return step

    cdef double passive_aggressive_step(self, double cost, double norm, double c) noexcept nogil:
        """Crammer et al. (2006). If the norm is 0, d has no entries and the step goes unused."""
        if self.pa_type == 2:
            return cost / (norm + 0.5 / c)
        return min(c, cost / norm) if self.pa_type == 1 else cost / norm

    cdef void arow_update(self, double cost, double gamma) noexcept nogil:
        """Crammer, Kulesza and Dredze (2009), with a diagonal covariance."""
        cdef double amount, variance, spread = gamma
        cdef int64_t k
        for k in range(self.touched_count):
            spread += <double>self.amounts[k] * self.amounts[k] * self.variances[self.touched[k]]
        for k in range(self.touched_count):
            amount, variance = self.amounts[k], self.variances[self.touched[k]]
            self.weights.values[self.touched[k]] += cost / spread * variance * amount
            self.variances[self.touched[k]] = variance / (1 + variance * amount * amount / gamma)

    cdef void find_difference(self, int64_t first, int64_t last) noexcept nogil:
        cdef const CorpusView* corpus = self.corpus
        cdef const int32_t* gold = corpus.labels + first
        cdef const int32_t* predicted = self.predicted
        cdef int64_t t, k, token
        self.touched_count = 0
        for t in range(last - first):
            token = first + t
            if predicted[t] != gold[t]:
                for k in range(corpus.states.offsets[token], corpus.states.offsets[token + 1]):
                    self.count_state(corpus.states.rows[k], gold[t], predicted[t],
                                     corpus.states.values[k] if corpus.states.values else 1)
                for k in range(corpus.dimensions):
                    if corpus.vector_rows[k] >= 0:
                        self.count_state(corpus.vector_rows[k], gold[t], predicted[t],
                                         corpus.vectors[token * corpus.dimensions + k])
            if t and (predicted[t] != gold[t] or predicted[t - 1] != gold[t - 1]):
                for k in range(corpus.shared_edge_count):
                    self.count_edge(corpus.shared_edges[k], gold + t - 1, predicted + t - 1)
                if corpus.edges.offsets:
                    for k in range(corpus.edges.offsets[token], corpus.edges.offsets[token + 1]):
                        self.count_edge(corpus.edges.rows[k], gold + t - 1, predicted + t - 1)

    cdef inline void count_state(self, int64_t row, int64_t gold, int64_t predicted,
                                 float value) noexcept nogil:
        self.count(row, gold, value)
        self.count(row, predicted, -value)

    cdef inline void count_edge(self, int64_t row, const int32_t* gold,
                                const int32_t* predicted) noexcept nogil:
        self.count(row + gold[0], gold[1], 1)
        self.count(row + predicted[0], predicted[1], -1)

    cdef inline void count(self, int64_t row, int64_t label, float value) noexcept nogil:
        cdef int64_t entry = row * self.weights.labels + label
        if self.weights.offsets:
            for entry in range(self.weights.offsets[row], self.weights.offsets[row + 1]):
                if self.weights.columns[entry] == label:
                    break
            else:
                return
        self.difference[entry] += value
        self.touched[self.touched_count] = entry
        self.touched_count += 1

    cdef double collect(self) noexcept nogil:
        """Move d to the lists `touched` and `amounts`, each entry once. Return |d|^2."""
        cdef int64_t k, entry, kept = 0
        cdef double total = 0
        for k in range(self.touched_count):
            entry = self.touched[k]
            self.touched[kept], self.amounts[kept] = entry, self.difference[entry]
            total += <double>self.amounts[kept] * self.amounts[kept]
            kept += self.difference[entry] != 0
            self.difference[entry] = 0
        self.touched_count = kept
        return total

    cdef void update(self, double step) noexcept nogil:
        cdef int64_t k
        for k in range(self.touched_count):
            self.weights.values[self.touched[k]] += step * self.amounts[k]
            if self.history.values:
                self.history.values[self.touched[k]] += step * self.seen * self.amounts[k]
