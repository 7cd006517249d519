# The first stage of the stochastic solver: decode some blocks, and size a step for each.
# solvers/dual.py explains the method and owns the arrays.
#
# Along a step d the dual is about slope * x - curvature * x^2 / 2, with
#
#     slope     = sum over tokens and labels of d^2 / p, over the length of the token's run
#     curvature = slope + sum over rows of step[row] * |d summed over the row's tokens|^2
#
# The last sum is estimated here, from how often rows fire, and found exactly in dual.pxi.

from libc.math cimport sqrtf

cdef float MESSAGE_RANGE = 30

cdef struct Move:  # of one stored row of residuals, and so of the weights of its features
    float* stored
    const int32_t* rows
    const float* values
    int32_t count
    int32_t shift  # for edge features, the previous label


@cython.final
cdef class Proposal:
    """One thread's part of a batch."""

    cdef Tokens tokens
    cdef Matrix weights
    cdef const int64_t* starts  # of the blocks
    cdef const int64_t* block_sequences
    cdef const int64_t* cuts
    cdef const float* messages
    cdef float* new_messages
    cdef float* residuals
    cdef float* pair_residuals  # [blocks, L, L], or with B macros [tokens, L, L]
    cdef float* gaps
    cdef const float* steps
    cdef const float* shares  # [common rows + 1] each above 0, and then a 0 for all rare rows
    cdef int64_t common_rows
    cdef float threshold, vector_stiffness, vector_overlap

    cdef int64_t count
    cdef Move* moves
    cdef float* changes  # [count, W]
    cdef float* pairs  # [L, W] the change for the edge features that fire everywhere
    cdef float* vectors  # [D, W] the change for the dense features
    cdef double slope, curvature  # the latter without that of the common rows

    cdef Lattice lattice
    cdef Buffers buffers
    cdef float* chain_weights
    cdef int64_t* chain_tokens
    cdef int64_t* block_chains
    cdef float* runs
    cdef bint* settled  # by position: the token makes no move
    cdef float* total  # [W]
    cdef float* one_hot  # [2 W] zeros, with a one at W
    cdef float* block_pairs  # [L, W]
    cdef int64_t moving_count
    cdef float* moving_vectors  # [moving_count, D] the dense features of the tokens that move
    cdef float* moving_changes  # [moving_count, W]

    def __cinit__(self, state):
        cdef int64_t labels = state.weights.labels, width = padded(labels)
        self.buffers, self.lattice = Buffers(), Lattice(labels)
        self.tokens, self.weights = tokens_of(state.corpus), matrix_of(state.weights)
        self.starts = int64s_of(state.blocks.starts)
        self.block_sequences = int64s_of(state.blocks.sequences)
        self.cuts = int64s_of(state.blocks.cuts)
        self.messages = floats_of(state.messages)
        self.new_messages = <float*>floats_of(state.new_messages)
        self.residuals = <float*>floats_of(state.residuals)
        self.pair_residuals = <float*>floats_of(state.pair_residuals)
        self.gaps = <float*>floats_of(state.gaps)
        self.steps, self.shares = floats_of(state.steps), floats_of(state.shares)
        self.common_rows = len(state.shares) - 1
        self.total = self.buffers.floats("total", width)
        self.one_hot = self.buffers.floats("one_hot", 2 * width)
        self.one_hot[width] = 1
        self.pairs = self.buffers.floats("pairs", labels * width)
        self.block_pairs = self.buffers.floats("block_pairs", labels * width)
        self.vectors = self.buffers.floats("vectors", self.tokens.dimensions * width)

    cdef int prepare(self, state, int64_t size, int64_t blocks) except -1:
        """Make room for `size` positions in this many blocks."""
        cdef Buffers buffers = self.buffers
        cdef int64_t width = self.lattice.width
        cdef int64_t moves = size + self.lattice.labels * (
            size if self.tokens.edges.offsets else blocks)
        self.lattice.reserve(&self.tokens, size)
        self.chain_weights = buffers.floats("chain_weights", size)
        self.chain_tokens = <int64_t*>buffers.get("chain_tokens", size * sizeof(int64_t))
        self.block_chains = <int64_t*>buffers.get("block_chains", (blocks + 1) * sizeof(int64_t))
        self.runs = buffers.floats("runs", 2 * size)
        self.settled = <bint*>buffers.get("settled", size * sizeof(bint))
        self.moves = <Move*>buffers.get("moves", moves * sizeof(Move))
        self.changes = buffers.floats("changes", moves * width)
        self.moving_vectors = buffers.floats("moving_vectors", size * self.tokens.dimensions)
        self.moving_changes = buffers.floats("moving_changes", size * width)
        self.threshold = state.threshold
        self.vector_stiffness, self.vector_overlap = state.vector_stiffness
        return 0

    cdef void propose(self, const int64_t* blocks, int64_t count) noexcept nogil:
        cdef int64_t k, width = self.lattice.width, dimensions = self.tokens.dimensions
        self.prefetch_blocks(blocks, count)
        self.lattice.load_shared_path(&self.weights, &self.tokens)
        self.lattice.load_vector_weights(&self.weights, &self.tokens)
        self.lattice.clear()
        for k in range(count):
            self.block_chains[k] = self.lattice.count
            self.add_block(blocks[k])
        self.block_chains[count] = self.lattice.count
        self.lattice.forward()
        self.lattice.backward()
        self.count = self.moving_count = 0
        self.slope = self.curvature = 0
        fill(self.pairs, 0, self.lattice.labels * width)
        for k in range(count):
            self.prefetch_residuals(blocks[min(k + 1, count - 1)])
            self.propose_block(blocks[k], self.block_chains[k], self.block_chains[k + 1])
        product(self.vectors, self.moving_vectors, self.moving_changes, NULL, dimensions,
                self.moving_count, width, 1, dimensions, False)

    cdef void prefetch_blocks(self, const int64_t* blocks, int64_t count) noexcept nogil:
        """Blocks come in random order, so ask for all their data before waiting for any."""
        cdef const Firings* states = &self.tokens.states
        cdef int64_t k, first, last
        for k in range(count):
            first, last = self.starts[blocks[k]], self.starts[blocks[k] + 1]
            prefetch_span(states.offsets + first, (last + 1 - first) * sizeof(int64_t))
            prefetch_span(self.tokens.labels + first, (last - first) * sizeof(int32_t))
            prefetch(self.tokens.sequences + self.block_sequences[blocks[k]])
            prefetch(self.cuts + blocks[k])
        for k in range(count):
            first = states.offsets[self.starts[blocks[k]]]
            last = states.offsets[self.starts[blocks[k] + 1]]
            prefetch_span(states.rows + first, (last - first) * sizeof(int32_t))
        if count:
            self.prefetch_residuals(blocks[0])

    cdef inline void prefetch_residuals(self, int64_t block) noexcept nogil:
        cdef int64_t first = self.starts[block], labels = self.lattice.labels
        prefetch_span(self.residuals + first * labels,
                      (self.starts[block + 1] - first) * labels * sizeof(float))

    # A block that begins inside a sequence also holds the token before the cut. That token's log
    # marginal is the sum of two messages: side 0 from the left of the cut, and 1 from the right.

    cdef inline int64_t message(self, int64_t boundary, int64_t side) noexcept nogil:
        return (2 * self.cuts[boundary] + side) * self.lattice.labels

    cdef void add_block(self, int64_t block) noexcept nogil:
        cdef int64_t sequence = self.block_sequences[block], labels = self.lattice.labels
        cdef int64_t first = self.starts[block] - (self.cuts[block] >= 0), last
        cdef int64_t stop = self.starts[block + 1], width = self.lattice.width
        cdef float* head = self.lattice.node + self.lattice.size * width
        while first < stop:
            last = min(stop, self.tokens.sequences[sequence + 1])
            self.chain_weights[self.lattice.count] = weight_of(&self.tokens, sequence)
            self.chain_tokens[self.lattice.count] = first
            self.lattice.add_chain(&self.weights, &self.tokens, first, last)
            first, sequence = last, sequence + 1
        if self.cuts[block] >= 0:
            memcpy(head, self.messages + self.message(block, 0), labels * sizeof(float))
        if self.cuts[block + 1] >= 0:
            add_scaled(self.lattice.node + (self.lattice.size - 1) * width,
                       self.messages + self.message(block + 1, 1), 1, labels)

    cdef void send(self, int64_t boundary, int64_t side, int64_t position) noexcept nogil:
        cdef int64_t j, labels = self.lattice.labels
        cdef const float* marginal = self.lattice.marginal + position * self.lattice.width
        cdef const float* other = self.messages + self.message(boundary, 1 - side)
        cdef float* out = self.new_messages + self.message(boundary, side)
        cdef float peak = -INFINITY
        for j in range(labels):
            out[j] = log_or_minus_infinity(marginal[j]) - other[j]
            peak = max(peak, out[j])
        for j in range(labels):
            out[j] = max(out[j] - peak, -MESSAGE_RANGE)

    cdef void propose_block(self, int64_t block, int64_t first, int64_t last) noexcept nogil:
        """Size the step of the block in chains [first, last), and add it to the proposal.

        One length serves the whole block. Lengths that differ along a chain can diverge.
        """
        cdef int64_t n, k, nodes, before = self.count
        cdef int64_t labels = self.lattice.labels, width = self.lattice.width
        cdef float length, rare = 0, common = 0, slope = self.compare_nodes(block, first, last)
        if self.cuts[block] >= 0:
            self.send(block, 1, self.lattice.chains[first].start)
        if self.cuts[block + 1] >= 0:
            self.send(block + 1, 0, self.lattice.chains[last - 1].stop - 1)
        if self.count == before:
            return
        nodes = self.count
        for n in range(before, nodes):
            self.find_features(self.moves + n)
        if self.tokens.edges.offsets:
            self.compare_edges(first, last)
        elif self.tokens.shared_edge_count:
            self.compare_pairs(block, first, last)
        fill(self.total, 0, width)
        for n in range(before, self.count):
            self.add_curvature(n, n < nodes, &rare, &common)
        common += multiply_rows(self.total, self.total, self.total, width)
        for k in range(labels if self.tokens.shared_edge_count else 0):
            common += self.steps[self.tokens.shared_edges[0] + k] * multiply_rows(
                self.total, self.block_pairs + k * width, self.block_pairs + k * width, width)
        length = slope / (slope + rare + common)
        self.slope += length * slope
        self.curvature += length * length * (slope + rare)
        scale(self.changes + before * width, self.changes + before * width, length,
              (self.count - before) * width)
        if self.tokens.shared_edge_count:
            add_scaled(self.pairs, self.block_pairs, length, labels * width)
        for n in range(before, nodes if self.tokens.dimensions else 0):
            self.add_moving_vector(n)

    cdef inline int64_t token_of(self, const Move* move) noexcept nogil:
        return (move.stored - self.residuals) // self.lattice.labels

    cdef inline void find_features(self, Move* move) noexcept nogil:
        cdef const Firings* states = &self.tokens.states
        cdef int64_t k, token = self.token_of(move), start = states.offsets[token]
        move.rows, move.values = states.rows + start, states.values
        if states.values:
            move.values += start
        move.count, move.shift = <int32_t>(states.offsets[token + 1] - start), 0
        for k in range(move.count):
            prefetch(self.steps + move.rows[k])

    cdef inline void add_moving_vector(self, int64_t n) noexcept nogil:
        cdef int64_t width = self.lattice.width, dimensions = self.tokens.dimensions
        memcpy(self.moving_vectors + self.moving_count * dimensions,
               self.tokens.vectors + self.token_of(self.moves + n) * dimensions,
               dimensions * sizeof(float))
        scale(self.moving_changes + self.moving_count * width, self.changes + n * width, 1, width)
        self.moving_count += 1

    cdef inline void add_curvature(self, int64_t n, bint is_node, float* rare,
                                   float* common) noexcept nogil:
        """Add a move's own curvature. What it is expected to share with others goes to `total`."""
        cdef const Move* move = self.moves + n
        cdef float* change = self.changes + n * self.lattice.width
        cdef int64_t k, row
        cdef float step, share, every = 0, of_common = 0, shared = 0
        if not move.count and not is_node:
            return
        for k in range(move.count):
            row = move.rows[k] + move.shift
            step = self.steps[row] * (move.values[k] * move.values[k] if move.values else 1)
            share = self.shares[min(row, self.common_rows)]
            every += step
            of_common += step * min(share * <float>1e30, <float>1)  # a comparison would branch
            shared += step * share
        step = multiply_rows(self.lattice.scratch, change, change, self.lattice.width)
        rare[0] += step * fabsf(every - of_common)
        if is_node:
            common[0] += step * (of_common - shared + self.vector_stiffness)
            add_scaled(self.total, change, sqrtf(shared + self.vector_overlap), self.lattice.width)
        else:
            common[0] += step * of_common

    cdef float compare_nodes(self, int64_t block, int64_t first, int64_t last) noexcept nogil:
        """Set the block's gap, list a move for each token that matters, and return the slope."""
        cdef int64_t c, t, token, count = self.count
        cdef int64_t labels = self.lattice.labels, width = self.lattice.width
        cdef const Chain* chain
        cdef float gain, gap = 0, slope = 0
        for c in range(first, last):
            chain = self.lattice.chains + c
            token = self.chain_tokens[c] - chain.start
            self.measure_runs(chain, self.tokens.labels + token)
            self.settled[chain.start] = False
            for t in range(chain.start + (c == first and self.cuts[block] >= 0), chain.stop):
                self.moves[count].stored = self.residuals + (token + t) * labels
                gain = self.compare(count, self.lattice.marginal + t * width,
                                    self.tokens.labels[token + t], self.chain_weights[c])
                gain /= self.runs[t]
                gap += gain
                slope += gain * <float>(gain > self.threshold)
                count += gain > self.threshold
                self.settled[t] = gain <= self.threshold
        self.gaps[block], self.count = gap / 2, count
        return slope

    cdef inline float compare(self, int64_t n, const float* marginal, int64_t gold,
                              float weight) noexcept nogil:
        """Make move n the residual now less the stored one. Return the sum of its d^2 / p.

        `gold` is W if the right labelling is not in this row.
        """
        cdef int64_t j = 0, labels = self.lattice.labels, width = self.lattice.width
        cdef const float* right = self.one_hot + width - gold
        cdef const float* stored = self.moves[n].stored
        cdef float* out = self.changes + n * width
        cdef vec now, change, middle, total = v_splat(0)
        while j < width:
            now = v_load(marginal + j)
            change = v_sub(v_mul(v_sub(now, v_load(right + j)), v_splat(weight)),
                           v_load_first(stored + j, <int>min(<int64_t>LANES, labels - j)))
            middle = v_fma(change, v_splat(-0.5), v_mul(now, v_splat(weight)))
            v_store(out + j, change)
            total = v_add(total, v_div(v_mul(change, change), v_max(middle, v_splat(1e-12))))
            j += LANES
        return v_sum(total)

    cdef void compare_pairs(self, int64_t block, int64_t first, int64_t last) noexcept nogil:
        """List the moves of a block's one table of label pairs."""
        cdef int64_t c, t, i, labels = self.lattice.labels, width = self.lattice.width
        cdef float* stored = self.pair_residuals + block * labels * labels
        cdef float* out = self.block_pairs
        cdef const int32_t* gold
        prefetch_span(stored, labels * labels * sizeof(float))
        self.lattice.expect_pairs(out, first, last, self.chain_weights)
        for c in range(first, last):
            gold = self.tokens.labels + self.chain_tokens[c]
            for t in range(1, self.lattice.chains[c].stop - self.lattice.chains[c].start):
                out[gold[t - 1] * width + gold[t]] -= self.chain_weights[c]
        for i in range(labels):
            add_scaled(out + i * width, stored + i * labels, -1, labels)
            self.moves[self.count + i].stored = stored + i * labels
            self.moves[self.count + i].count = 0
        scale(self.changes + self.count * width, out, 1, labels * width)
        self.count += labels

    cdef void compare_edges(self, int64_t first, int64_t last) noexcept nogil:
        """With B macros each token has a table of label pairs. List the rows that matter.

        A table between two settled tokens has barely changed, and is not worth fetching.
        """
        cdef const Firings* edges = &self.tokens.edges
        cdef int64_t c, t, i, token, labels = self.lattice.labels, width = self.lattice.width
        cdef const int32_t* gold = self.tokens.labels
        fill(self.block_pairs, 0, labels * width)
        for c in range(first, last):
            for t in range(self.lattice.chains[c].start + 1, self.lattice.chains[c].stop):
                if self.settled[t - 1] & self.settled[t]:
                    continue
                token = self.chain_tokens[c] + t - self.lattice.chains[c].start
                prefetch_span(self.pair_residuals + (token + 1) * labels * labels,
                              labels * labels * sizeof(float))
                for i in range(labels):
                    self.lattice.pair_marginals(self.total, self.lattice.chains + c, t, i)
                    self.moves[self.count] = Move(
                        self.pair_residuals + (token * labels + i) * labels,
                        edges.rows + edges.offsets[token], NULL,
                        <int32_t>(edges.offsets[token + 1] - edges.offsets[token]), <int32_t>i)
                    if self.compare(self.count, self.total,
                                    gold[token] if i == gold[token - 1] else width,
                                    self.chain_weights[c]) > self.threshold / labels:
                        add_scaled(self.block_pairs + i * width, self.changes + self.count * width,
                                   1, width)
                        self.count += 1

    cdef void measure_runs(self, const Chain* chain, const int32_t* gold) noexcept nogil:
        """runs[t] = the expected length of the run of wrong labels through t, if t is wrong.

        Tokens that go wrong together have the entropy of one.
        """
        cdef int64_t t, width = self.lattice.width
        cdef float* runs = self.runs
        cdef float* onward = self.runs + self.lattice.size  # P(next is wrong | this is wrong)
        cdef const float* marginal = self.lattice.marginal
        cdef float wrong, both, inverse, right = 0, left = 1
        cdef float wrong_before = 1 - marginal[chain.start * width + gold[chain.start]]
        cdef float inverse_before = 1 / (fabsf(wrong_before) + <float>1e-5)
        runs[chain.start] = 1
        for t in range(chain.start + 1, chain.stop):
            wrong = 1 - marginal[t * width + gold[t]]
            inverse = 1 / (fabsf(wrong) + <float>1e-5)
            both = self.lattice.pair_marginal(chain, t, gold[t - 1], gold[t])
            both = min(wrong + wrong_before - 1 + both, min(wrong, wrong_before))
            both = (both + fabsf(both)) / 2
            runs[t] = left = 1 + left * (both * inverse)
            onward[t - 1] = both * inverse_before
            wrong_before, inverse_before = wrong, inverse
        for t in range(chain.stop - 2, chain.start - 1, -1):
            right = onward[t] * (1 + right)
            runs[t] += right
