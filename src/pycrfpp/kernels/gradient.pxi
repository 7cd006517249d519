# The negative log-likelihood and its gradient.
#
#     loss     = log Z - log Z(labellings that agree with the data)
#     gradient = expected feature counts - their expectation over those labellings
#
# With every label known, the second terms are the score and the counts of one path.

cdef float NEGLIGIBLE = 1e-9  # a label this unlikely adds nothing to a float32 count


@cython.final
cdef class Likelihood:
    """One thread's workspace for the loss over a training corpus, which has no empty sequence."""

    cdef object corpus
    cdef Tokens tokens
    cdef Matrix weights, target
    cdef Lattice lattice
    cdef Buffers buffers
    cdef bint curvature
    cdef float* chain_weights
    cdef int32_t* guess
    cdef float* free_marginal  # [N, W] with partial labels, what `expect` left before they counted
    cdef float* pairs  # [L, W] for one batch
    cdef float* pair_totals  # [L, W] for the edge features that fire everywhere
    cdef float* vector_totals  # [D, W]
    cdef double loss
    cdef int64_t token_errors, sequence_errors

    def __cinit__(self, corpus, int64_t labels):
        cdef int64_t width = padded(labels)
        self.corpus = corpus
        self.tokens = tokens_of(corpus)
        self.lattice = Lattice(labels)
        self.buffers = Buffers()
        self.pairs = self.buffers.floats("pairs", labels * width)
        self.pair_totals = self.buffers.floats("pair_totals", labels * width)
        self.vector_totals = self.buffers.floats("vector_totals", self.tokens.dimensions * width)

    def evaluate(self, weights, int64_t first, int64_t last, target=None, bint curvature=False,
                 bint count_errors=False):
        """Return the loss, wrong tokens and wrong sequences of sequences [first, last).

        Add the gradient to `target`, which is laid out as `weights`. With `curvature`, add
        instead an estimate of the Hessian's diagonal, the sum of value^2 p (1 - p).
        """
        cdef Lattice lattice = self.lattice
        cdef const Tokens* tokens = &self.tokens
        cdef int64_t batch = batch_size(tokens, lattice.labels), stop = first
        cdef int64_t size = longest(tokens.sequences, first, last) + batch
        self.weights = matrix_of(weights)
        self.target = Matrix(NULL, NULL, NULL, 0) if target is None else matrix_of(target)
        self.curvature = curvature
        self.loss = self.token_errors = self.sequence_errors = 0
        lattice.reserve(tokens, size)
        self.chain_weights = self.buffers.floats("chain_weights", size)
        self.guess = <int32_t*>self.buffers.get("guess", size * sizeof(int32_t))
        if tokens.label_sets:
            self.free_marginal = self.buffers.floats("free_marginal", size * lattice.width)
        with nogil:
            lattice.load_shared_path(&self.weights, tokens)
            lattice.load_vector_weights(&self.weights, tokens)
            fill(self.pair_totals, 0, lattice.labels * lattice.width)
            fill(self.vector_totals, 0, tokens.dimensions * lattice.width)
            while stop < last:
                first = stop
                lattice.clear()
                while stop < last and lattice.size < batch:
                    self.chain_weights[lattice.count] = weight_of(tokens, stop)
                    lattice.add_chain(&self.weights, tokens, tokens.sequences[stop],
                                      tokens.sequences[stop + 1])
                    stop += 1
                if count_errors:
                    self.count_errors(tokens.sequences[first])
                self.add_batch(tokens.sequences[first])
            if self.target.values:
                self.add_totals()
        return self.loss, self.token_errors, self.sequence_errors

    cdef void count_errors(self, int64_t origin) noexcept nogil:
        cdef int64_t c, t, wrong
        cdef const Chain* chain
        cdef const int32_t* gold = self.tokens.labels + origin
        for c in range(self.lattice.count):
            chain, wrong = self.lattice.chains + c, 0
            self.lattice.viterbi(chain, self.guess + chain.start)
            for t in range(chain.start, chain.stop):
                if gold[t] >= 0:
                    wrong += self.guess[t] != gold[t]
                else:
                    wrong += self.allowed(gold[t])[self.guess[t]] != 0
            self.token_errors += wrong
            self.sequence_errors += wrong > 0

    cdef inline const float* allowed(self, int32_t label) noexcept nogil:
        return self.tokens.label_sets + (-1 - label) * self.lattice.labels

    cdef void add_batch(self, int64_t origin) noexcept nogil:
        """Add the terms of the chains in the lattice, whose first token is `origin`."""
        cdef int64_t c
        cdef const int32_t* gold = self.tokens.labels + origin
        cdef const Chain* chain
        if not self.tokens.label_sets:
            for c in range(self.lattice.count):
                chain = self.lattice.chains + c
                self.loss -= self.chain_weights[c] * self.lattice.score(chain, gold + chain.start)
        self.expect(origin, <const int32_t*>NULL if self.curvature or self.tokens.label_sets
                    else gold)
        if self.tokens.label_sets and not self.curvature:
            self.subtract_agreeing(origin, gold)
        if self.target.values:
            self.add_nodes(origin)

    cdef void subtract_agreeing(self, int64_t origin, const int32_t* gold) noexcept nogil:
        """Take off the terms of the labellings that agree with partial labels."""
        cdef int64_t c, t, j, labels = self.lattice.labels, width = self.lattice.width
        cdef float* row
        for t in range(self.lattice.size):
            row = self.lattice.node + t * width
            if gold[t] < 0:
                add_scaled(row, self.allowed(gold[t]), 1, labels)
            else:
                for j in range(labels):
                    row[j] = row[j] if j == gold[t] else -INFINITY
        for c in range(self.lattice.count):
            self.chain_weights[c] *= -1
        memcpy(self.free_marginal, self.lattice.marginal, self.lattice.size * width * sizeof(float))
        self.expect(origin, NULL)
        add_scaled(self.lattice.marginal, self.free_marginal, 1, self.lattice.size * width)

    cdef void expect(self, int64_t origin, const int32_t* gold) noexcept nogil:
        """Add log Z to the loss, and the expected label pairs less those of `gold` to the target.

        The lattice's marginals become the same difference for single labels.
        """
        cdef int64_t c, t, width = self.lattice.width
        cdef const Chain* chain
        self.lattice.forward()
        for c in range(self.lattice.count):
            self.loss += self.chain_weights[c] * self.lattice.chains[c].log_z
        if not self.target.values:
            return
        self.lattice.backward()
        if not self.lattice.path_step and self.tokens.shared_edge_count:
            self.lattice.expect_pairs(self.pairs, 0, self.lattice.count, self.chain_weights)
            add_scaled(self.pair_totals, self.pairs, 1, self.lattice.labels * width)
        for c in range(self.lattice.count):
            chain = self.lattice.chains + c
            for t in range(chain.start + 1, chain.stop):
                if self.lattice.path_step:
                    self.add_edges(chain, origin + t, t, gold, self.chain_weights[c])
                elif gold:
                    self.pair_totals[gold[t - 1] * width + gold[t]] -= self.chain_weights[c]
            for t in range(chain.start, chain.stop):
                self.to_residual(self.lattice.marginal + t * width, gold[t] if gold else -1,
                                 self.chain_weights[c])

    cdef void add_nodes(self, int64_t origin) noexcept nogil:
        """Add what `expect` left in the marginals to the node features."""
        cdef int64_t d, t, width = self.lattice.width, dimensions = self.tokens.dimensions
        cdef const int64_t* ahead
        for t in range(self.lattice.size):
            if t + 2 < self.lattice.size:
                ahead = self.tokens.states.offsets + origin + t + 2
                prefetch_rows(&self.target, self.tokens.states.rows + ahead[0], ahead[1] - ahead[0])
            self.scatter(&self.tokens.states, origin + t, 0, self.lattice.marginal + t * width)
        if dimensions and self.curvature:
            for t in range(self.lattice.size):
                for d in range(dimensions):
                    add_scaled(self.vector_totals + d * width, self.lattice.marginal + t * width,
                               self.tokens.vectors[(origin + t) * dimensions + d] ** 2, width)
        elif dimensions:
            product(self.vector_totals, self.tokens.vectors + origin * dimensions,
                    self.lattice.marginal, NULL, dimensions, self.lattice.size, width, 1,
                    dimensions, True)

    cdef void add_edges(self, const Chain* chain, int64_t token, int64_t t, const int32_t* gold,
                        float weight) noexcept nogil:
        """Add the label pairs at one position to the edge features that fire there."""
        cdef int64_t i, width = self.lattice.width
        cdef bint is_gold
        for i in range(self.lattice.labels):
            is_gold = gold and gold[t - 1] == i
            if not is_gold and self.lattice.marginal[(t - 1) * width + i] <= NEGLIGIBLE:
                continue
            self.lattice.pair_marginals(self.pairs, chain, t, i)
            self.to_residual(self.pairs, gold[t] if is_gold else -1, weight)
            add_scaled(self.pair_totals + i * width, self.pairs, 1, width)
            self.scatter(&self.tokens.edges, token, i, self.pairs)

    cdef inline void to_residual(self, float* row, int64_t gold, float weight) noexcept nogil:
        cdef int64_t j
        if gold >= 0:
            row[gold] -= 1
        if self.curvature:
            for j in range(self.lattice.labels):
                row[j] *= fabsf(<float>1 - row[j])
        if weight != 1:
            scale(row, row, weight, self.lattice.width)

    cdef inline void scatter(self, const Firings* firings, int64_t token, int64_t shift,
                             const float* residual) noexcept nogil:
        cdef int64_t k
        cdef float value = 1
        for k in range(firings.offsets[token], firings.offsets[token + 1]):
            if firings.values:
                value = firings.values[k] * (firings.values[k] if self.curvature else 1)
            add_to_row(&self.target, firings.rows[k] + shift, residual, value)

    cdef void add_totals(self) noexcept nogil:
        cdef int64_t k, i, width = self.lattice.width
        for k in range(self.tokens.shared_edge_count):
            for i in range(self.lattice.labels):
                add_to_row(&self.target, self.tokens.shared_edges[k] + i,
                           self.pair_totals + i * width, 1)
        for k in range(self.tokens.dimensions):
            if self.tokens.vector_rows[k] >= 0:
                add_to_row(&self.target, self.tokens.vector_rows[k],
                           self.vector_totals + k * width, 1)
