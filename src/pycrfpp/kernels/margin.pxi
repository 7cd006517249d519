# The mistake-driven trainers, MIRA and the averaged perceptron. Both decode one sequence and move
# the weights along d, the feature counts of the gold path minus those of the Viterbi path.

@cython.final
cdef class MistakePass:
    """The workspace of a trainer that updates `weights` in place.

    If `history` is given, each update is also added to it, times the number of sequences seen
    before. Then weights - history / sequences is the mean of the weights over time.
    """

    cdef object owners
    cdef Tokens tokens
    cdef Matrix weights, history
    cdef Lattice lattice
    cdef Buffers buffers
    cdef int32_t* guess
    cdef float* difference  # d, laid out as the weights; all zeros between updates
    cdef int64_t* touched  # the entries of d that were set, some more than once
    cdef float* amounts
    cdef int64_t touched_count
    cdef readonly int64_t seen

    def __cinit__(self, corpus, weights, history, int64_t most_firings):
        """`most_firings` is the largest number of feature occurrences in one sequence."""
        cdef int64_t length
        self.owners = corpus, weights, history
        self.tokens = tokens_of(corpus)
        self.weights = matrix_of(weights)
        self.history = Matrix(NULL, NULL, NULL, 0) if history is None else matrix_of(history)
        length = longest(self.tokens.sequences, 0, len(corpus.sequences) - 1)
        self.lattice = Lattice(weights.labels)
        self.lattice.reserve(&self.tokens, length)
        self.buffers = Buffers()
        self.guess = <int32_t*>self.buffers.get("guess", length * sizeof(int32_t))
        self.difference = self.buffers.floats("difference", len(weights.values))
        self.touched = <int64_t*>self.buffers.get("touched", 2 * most_firings * sizeof(int64_t))
        self.amounts = self.buffers.floats("amounts", 2 * most_firings)

    def run(self, const int64_t[::1] order, double[::1] budgets, int64_t[::1] errors):
        """Visit the sequences in `order`, and write each one's count of wrong tokens.

        Without `budgets` the step is the perceptron's. With them it is MIRA's, cut to what is
        left of the sequence's budget. Return how many steps were cut, and the largest violation
        among the others.
        """
        cdef int64_t k, s, t, first, last, wrong, cut = 0
        cdef double step, norm, violation, worst = 0
        cdef bint mira = budgets is not None, stale = True
        cdef const int32_t* gold
        with nogil:
            for k in range(order.shape[0]):
                s = order[k]
                first, last = self.tokens.sequences[s], self.tokens.sequences[s + 1]
                if stale:
                    self.lattice.load_shared_path(&self.weights, &self.tokens)
                    self.lattice.load_vector_weights(&self.weights, &self.tokens)
                self.lattice.clear()
                self.lattice.add_chain(&self.weights, &self.tokens, first, last)
                violation = -self.lattice.viterbi(self.lattice.chains, self.guess)
                gold, wrong = self.tokens.labels + first, 0
                for t in range(last - first):
                    wrong += self.guess[t] != gold[t]
                errors[s] = wrong
                stale = wrong > 0
                if wrong:
                    self.find_difference(first, last)
                    norm = self.collect()
                    step = weight_of(&self.tokens, s)
                    if mira:
                        # CRF++ adds the margin w.d where the textbook subtracts it.
                        violation += wrong + self.lattice.score(self.lattice.chains, gold)
                        step = violation / norm if violation > 0 else 0
                        if step > budgets[s]:
                            step = budgets[s]
                            cut += 1
                        else:
                            worst = max(worst, violation)
                        budgets[s] -= step
                    self.update(step)
                self.seen += 1
        return cut, worst

    cdef void find_difference(self, int64_t first, int64_t last) noexcept nogil:
        cdef const Tokens* tokens = &self.tokens
        cdef const int32_t* gold = tokens.labels + first
        cdef const int32_t* guess = self.guess
        cdef int64_t t, k, token
        self.touched_count = 0
        for t in range(last - first):
            token = first + t
            if guess[t] != gold[t]:
                for k in range(tokens.states.offsets[token], tokens.states.offsets[token + 1]):
                    self.count_state(tokens.states.rows[k], gold[t], guess[t],
                                     tokens.states.values[k] if tokens.states.values else 1)
                for k in range(tokens.dimensions):
                    if tokens.vector_rows[k] >= 0:
                        self.count_state(tokens.vector_rows[k], gold[t], guess[t],
                                         tokens.vectors[token * tokens.dimensions + k])
            if t and (guess[t] != gold[t] or guess[t - 1] != gold[t - 1]):
                for k in range(tokens.shared_edge_count):
                    self.count_edge(tokens.shared_edges[k], gold + t - 1, guess + t - 1)
                if tokens.edges.offsets:
                    for k in range(tokens.edges.offsets[token], tokens.edges.offsets[token + 1]):
                        self.count_edge(tokens.edges.rows[k], gold + t - 1, guess + t - 1)

    cdef inline void count_state(self, int64_t row, int64_t gold, int64_t guess,
                                 float value) noexcept nogil:
        self.count(row, gold, value)
        self.count(row, guess, -value)

    cdef inline void count_edge(self, int64_t row, const int32_t* gold,
                                const int32_t* guess) noexcept nogil:
        self.count(row + gold[0], gold[1], 1)
        self.count(row + guess[0], guess[1], -1)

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
