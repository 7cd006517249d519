# Tagging: run the lattice over the sequences of a corpus.

@cython.final
cdef class Decoder:
    """One thread's decoder for one model.

    Scores are multiplied by `factor`. `bounds` is None, or scores [L + 2, L] to add to the path
    matrix, to each first token and to each last token. All corpora have the same shared edges.
    """

    cdef object owners
    cdef Matrix weights
    cdef Lattice lattice
    cdef const float* bounds
    cdef readonly double factor
    cdef bint loaded

    def __cinit__(self, weights, double factor, bounds):
        self.owners = weights, bounds
        self.weights = matrix_of(weights)
        self.bounds = floats_of(bounds)
        self.factor = factor
        self.lattice = Lattice(weights.labels)

    cdef int prepare(self, const Tokens* tokens, int64_t size) except -1:
        cdef Lattice lattice = self.lattice
        cdef int64_t i, labels = lattice.labels
        lattice.reserve(tokens, size)
        lattice.load_vector_weights(&self.weights, tokens)
        if not self.loaded:
            lattice.load_shared_path(&self.weights, tokens)
            for i in range(labels if self.bounds else 0):
                add_scaled(lattice.shared_path + i * lattice.width, self.bounds + i * labels, 1,
                           labels)
            if not lattice.path_step:
                scale(lattice.path, lattice.path, self.factor, labels * lattice.width)
            self.loaded = True
        return 0

    cdef void add(self, const Tokens* tokens, int64_t sequence) noexcept nogil:
        cdef int64_t labels = self.lattice.labels, width = self.lattice.width
        cdef int64_t first = tokens.sequences[sequence], last = tokens.sequences[sequence + 1]
        cdef float* node = self.lattice.node + self.lattice.size * width
        cdef float* path = self.lattice.path_into(self.lattice.size)
        self.lattice.add_chain(&self.weights, tokens, first, last)
        if self.factor != 1:
            scale(node, node, self.factor, (last - first) * width)
            scale(path, path, self.factor, (last - first) * self.lattice.path_step)
        if tokens.bonus:
            add_to_tokens(node, tokens.bonus + first * labels, last - first, labels, width)
        if self.bounds:
            add_scaled(node, self.bounds + labels * labels, 1, labels)
            add_scaled(node + (last - first - 1) * width, self.bounds + (labels + 1) * labels, 1,
                       labels)

    def decode(self, corpus, int64_t ranks, bint normalise, bint with_marginals):
        """Return labels [ranks, T], their scores [S, ranks], log Z [S] and marginals [T, L].

        The last two are None unless asked for. With no ranks, score the corpus's own labels.
        """
        cdef Tokens tokens = tokens_of(corpus)
        cdef Lattice lattice = self.lattice
        cdef int64_t count = len(corpus.sequences) - 1, total = tokens.sequences[count]
        cdef int64_t s, t, first, stop = 0, labels = lattice.labels, columns = max(ranks, 1)
        cdef int64_t length = longest(tokens.sequences, 0, count)
        cdef const Chain* chain
        best = np.empty((ranks, total), np.int32)
        scores = np.empty((count, columns), np.float64)
        log_z = np.zeros(count, np.float64) if normalise else None
        marginals = np.empty((total, labels), np.float32) if with_marginals else None
        cdef int32_t* best_out = <int32_t*>address(best, 4)
        cdef double* scores_out = <double*>address(scores, 8)
        cdef double* log_z_out = <double*>address(log_z, 8)
        cdef float* marginal = <float*>floats_of(marginals)
        self.prepare(&tokens, max(1, min(total, length + batch_size(&tokens, labels))))
        if ranks > 1:
            lattice.reserve_ranks(length, ranks)
        with nogil:
            while stop < count:
                first = stop
                lattice.clear()
                while stop < count and lattice.size < batch_size(&tokens, labels):
                    if tokens.sequences[stop + 1] > tokens.sequences[stop]:
                        self.add(&tokens, stop)
                    stop += 1
                if normalise or with_marginals:
                    lattice.forward()
                if with_marginals:
                    lattice.backward()
                    for t in range(lattice.size):
                        memcpy(marginal + (tokens.sequences[first] + t) * labels,
                               lattice.marginal + t * lattice.width, labels * sizeof(float))
                chain = lattice.chains
                for s in range(first, stop):
                    t = tokens.sequences[s]
                    if tokens.sequences[s + 1] == t:  # an empty sequence has one labelling
                        for t in range(columns):
                            scores_out[s * columns + t] = -INFINITY if t else 0
                        continue
                    if ranks:
                        lattice.nbest(chain, ranks, best_out + t, total, scores_out + s * columns)
                    else:
                        scores_out[s] = lattice.score(chain, tokens.labels + t)
                    if normalise:
                        log_z_out[s] = chain.log_z
                    chain += 1
        return best, scores, log_z, marginals

    def tables(self, corpus):
        """Return node, path, log alpha, log beta and Viterbi's table for a single sequence.

        `path` is [1, L, L] if it is shared and else [T, L, L]. Alpha includes the node's own
        score and beta does not.
        """
        cdef Tokens tokens = tokens_of(corpus)
        cdef Lattice lattice = self.lattice
        cdef int64_t length = tokens.sequences[1], labels = lattice.labels, width = lattice.width
        cdef int32_t[::1] best = np.empty(length, np.int32)
        self.prepare(&tokens, length)
        with nogil:
            lattice.clear()
            self.add(&tokens, 0)
            lattice.log_forward(lattice.chains)
            lattice.log_backward(lattice.chains)
            lattice.viterbi(lattice.chains, &best[0])
        alpha_offset = np.cumsum(copy_rows(lattice.alpha_scale, length, 1, 1), axis=0)
        beta_offset = np.cumsum(copy_rows(lattice.beta_scale, length, 1, 1)[::-1], axis=0)[::-1]
        paths = length if lattice.path_step else 1
        return (
            copy_rows(lattice.node, length, labels, width),
            copy_rows(lattice.path, paths * labels, labels, width).reshape(paths, labels, labels),
            copy_rows(lattice.alpha, length, labels, width) + alpha_offset,
            copy_rows(lattice.beta, length, labels, width) + beta_offset,
            np.array(<double[:length, :width]>lattice.best)[:, :labels],
        )


cdef copy_rows(float* rows, int64_t count, int64_t labels, int64_t width):
    return np.asarray(<float[:count, :width]>rows)[:, :labels].astype(np.float64)


cdef inline void add_to_tokens(float* node, const float* scores, int64_t count, int64_t labels,
                               int64_t width) noexcept nogil:
    cdef int64_t t
    for t in range(count):
        add_scaled(node + t * width, scores + t * labels, 1, labels)


cdef inline int64_t batch_size(const Tokens* tokens, int64_t labels) noexcept nogil:
    """Positions to put in a lattice at once. With many labels, more must share each product."""
    return 1 if tokens.edges.offsets else max(256, 2 * labels)


cdef int64_t longest(const int64_t* sequences, int64_t first, int64_t last) noexcept nogil:
    cdef int64_t s, length = 0
    for s in range(first, last):
        length = max(length, sequences[s + 1] - sequences[s])
    return length
