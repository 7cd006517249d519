"""The moves of one batch: decode its blocks, and find how far each should move.

dual.py explains the method. Let d be a block's residuals as the model now gives them, less those
stored. If the stored ones move by x d, the dual objective gains about slope x - curvature x^2 / 2:

    slope     = sum over tokens and labels of d^2 / p, over the length of the token's run of errors
    curvature = slope + sum over rows of step[row] * |d summed over the row's tokens|^2

So the best length is x = slope / curvature. The sum over rows is only estimated here:

    caution * (sum over tokens of curvatures[token] * |d|^2 + overlap * |d summed over tokens|^2)

The first term is exact for rows that fire once in a batch, and the second stands for those that
tokens share. _pipeline.pyx measures the true sum for whole batches, and sets the *caution* to it.
With macros on B lines, _edge_moves.pyx adds the terms of the edge features.
"""

cimport cython
from libc.math cimport INFINITY, fabsf, logf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from pycrfpp._lattice cimport Chain
from pycrfpp._scorer cimport Residual, Scorer, matrix_of, weight_of
from pycrfpp.kernels cimport Firings
from pycrfpp.kernels.dual cimport Move, dual_kernels
from pycrfpp.solvers._agreeing cimport AgreeingLabellings
from pycrfpp.solvers._dual cimport proximal_of
from pycrfpp.solvers._edge_moves cimport EdgeMoves
from pycrfpp.solvers._prefetcher cimport Prefetcher
from pycrfpp.support.memory cimport allocate, allocate_floats, floats_of, int64s_of, prefetch_span

# A message's entries are within this of its largest. exp(-30) is above the lattice's floor, so a
# message alone never sends a chain to log space.
cdef float MESSAGE_RANGE = 30
cdef float LEAST_ERROR = 1e-5  # added to a probability of error that is divided by


@cython.final
cdef class Proposal:
    """Proposals of one thread share the lattices of a `sibling`. Only their moves outlast those.

    Proposals that are never needed at the same time share the `room` for their edges' moves.
    """

    def __cinit__(self, state, dict room, Proposal sibling=None):
        if sibling is None:
            self.scorer = Scorer(state.weights.labels, state.weights.members, state.weights.pairs)
            self.scorer.use_corpus(state.corpus)
            self.scorer.weights = matrix_of(state.weights)
            self.prefetcher = Prefetcher(state)
            if state.corpus.label_sets is not None:
                self.agreeing = AgreeingLabellings(state.corpus, state.weights)
        else:
            self.scorer, self.prefetcher = sibling.scorer, sibling.prefetcher
            self.agreeing = sibling.agreeing
        self.arrays, self.proximal = {}, proximal_of(state)
        self.lattice, self.corpus = self.scorer.lattice, &self.scorer.corpus
        self.kernels, self.dual = &self.lattice.kernels, dual_kernels(self.lattice.variant)
        self.prefetcher.corpus = self.corpus
        self.scorer.kernels.sum_features = self.dual.sum_cached_features
        if state.corpus.edges:
            self.edges = EdgeMoves(self.scorer, state, room)
        self.starts, self.cuts = int64s_of(state.blocks.starts), int64s_of(state.blocks.cuts)
        self.block_sequences = int64s_of(state.blocks.sequences)
        self.messages, self.new_messages = floats_of(state.messages), floats_of(state.new_messages)
        self.residuals = floats_of(state.residuals)
        self.pair_residuals = floats_of(state.pair_residuals)
        self.gaps, self.steps = floats_of(state.gaps), floats_of(state.steps)
        cdef int64_t labels = self.lattice.labels, width = self.lattice.width
        cdef int64_t dimensions = self.corpus.dimensions
        self.scores = allocate_floats(self.arrays, "scores", width)
        self.table = allocate_floats(self.arrays, "table",
                                     max(labels, self.scorer.pair_rows) * width)
        self.pairs = allocate_floats(self.arrays, "pairs", labels * width)
        self.vectors = allocate_floats(self.arrays, "vectors", dimensions * width)
        self.shared = <Residual*>allocate(self.arrays, "shared",
                                          (labels + dimensions) * sizeof(Residual))
        self.shared_count = self.scorer.list_shared(self.shared, self.pairs, self.vectors)
        if self.edges is not None and self.corpus.shared_edge_count:  # it moves their rows too
            self.shared_count -= labels

    cdef int prepare(self, state, int64_t size, int64_t blocks) except -1:
        """Make room for `size` positions in this many blocks, and read the state's figures."""
        cdef dict arrays = self.arrays
        cdef int64_t width = self.lattice.width
        cdef int64_t rows = size + self.scorer.pair_rows * blocks
        self.scorer.reserve(size, True)
        if self.edges is not None:
            self.edges.prepare(state, size, blocks)
        if self.agreeing is not None:
            self.agreeing.reserve(size)
        self.moves = <Move*>allocate(arrays, "moves", (rows + 1 + self.shared_count) * sizeof(Move))
        self.table_moves = <TableMove*>allocate(arrays, "table_moves", blocks * sizeof(TableMove))
        self.changes = allocate_floats(arrays, "changes", rows * width)
        self.gains = allocate_floats(arrays, "gains", size)
        self.runs = allocate_floats(arrays, "runs", 2 * size)
        self.right_pairs = <double*>allocate(arrays, "right_pairs", size * sizeof(double))
        self.chain_weights = allocate_floats(arrays, "chain_weights", size)
        self.chain_tokens = <int64_t*>allocate(arrays, "chain_tokens", size * sizeof(int64_t))
        self.block_chains = <int64_t*>allocate(arrays, "firsts", (blocks + 1) * sizeof(int64_t))
        self.moving_vectors = allocate_floats(arrays, "moving", size * self.corpus.dimensions)
        self.moving_changes = allocate_floats(arrays, "moving_changes", size * width)
        self.threshold = state.threshold
        if self.scorer.packed is not None:
            self.scorer.packed.set_beam(self.threshold)
        self.curvatures, self.overlap = floats_of(state.curvatures), state.overlap
        return 0

    cdef void gather(self, const int64_t* blocks, int64_t count) noexcept nogil:
        """Score some blocks. Nothing that `propose` then does reads the weights."""
        cdef int64_t k
        self.blocks, self.block_count = blocks, count
        if self.agreeing is not None:
            self.agreeing.scorer.load_shared_path()
        self.scorer.load_shared_path()
        self.scorer.load_vector_weights()
        self.lattice.clear()
        for k in range(count):
            self.block_chains[k] = self.lattice.count
            self.add_block(blocks[k])
        self.block_chains[count] = self.lattice.count

    cdef void propose(self, float caution) noexcept nogil:
        """Find the blocks' moves. The prefetcher has been told which blocks come next."""
        cdef int64_t k, count = self.block_count
        cdef int64_t width = self.lattice.width, dimensions = self.corpus.dimensions
        cdef const int64_t* blocks = self.blocks
        self.prefetcher.fetch_tokens()
        if self.edges is not None:
            self.edges.prefetch_tokens(self.prefetcher.blocks, self.prefetcher.count)
        self.lattice.calcAlpha()
        self.prefetcher.fetch_firings()
        if self.edges is not None:
            self.edges.clear()
            self.edges.prefetch_features(self.prefetcher.blocks, self.prefetcher.count)
        self.prefetch_residuals(blocks[0])
        self.lattice.calcBeta()
        if self.agreeing is not None:
            self.agreeing.decode(self.lattice, self.chain_tokens)
        self.count = self.table_count = self.moving_count = 0
        self.slope = self.entropy_curvature = self.weight_curvature = 0
        self.free_row = self.changes + self.lattice.size * width
        self.kernels.fill(self.pairs, 0, self.scorer.pair_rows * width)
        for k in range(count):
            self.prefetch_residuals(blocks[min(k + 1, count - 1)])
            self.propose_block(blocks[k], self.block_chains[k], self.block_chains[k + 1], caution)
            self.prefetcher.fetch_rows(k, k + 1)
        self.prefetcher.fetch_rows(count, self.prefetcher.count)
        self.kernels.product(self.vectors, self.moving_vectors, self.moving_changes, NULL,
                             dimensions, self.moving_count, width, 1, dimensions, False)
        self.list_shared()

    cdef void list_shared(self) noexcept nogil:
        cdef int64_t n
        cdef Residual shared
        self.stored_count = self.count
        for n in range(self.shared_count if self.count else 0):
            shared = self.shared[n]
            self.moves[self.count] = Move(shared.row, NULL, shared.rows, NULL, shared.count,
                                          shared.shift, 0)
            self.count += 1

    cdef void move_weights(self) noexcept nogil:
        self.dual.move_weights(&self.proximal, self.moves, self.count)
        if self.edges is not None:
            self.edges.move_weights()

    cdef double score(self) noexcept nogil:
        """Return the sum over the moves of each change times the score that the weights give it."""
        cdef double edges = 0 if self.edges is None else self.edges.score()
        return edges + self.dual.score_moves(&self.proximal.weights, self.moves, self.count,
                                             self.scores, self.lattice.width)

    cdef void take_back(self, float share) noexcept nogil:
        """Turn the moves into those that undo this share of them."""
        cdef int64_t n, labels = self.lattice.labels, width = self.lattice.width
        self.dual.move_residuals(self.moves, self.stored_count, -share, labels, width)
        if self.edges is not None:
            self.edges.take_back(share)
        for n in range(self.table_count):
            self.kernels.add_rows(self.table_moves[n].stored, labels, self.table_moves[n].change,
                                  width, -share * self.table_moves[n].length,
                                  self.scorer.pair_rows, labels)
        for n in range(self.stored_count, self.count):
            self.kernels.scale(self.moves[n].change, self.moves[n].change, -share, width)

    cdef void prefetch_residuals(self, int64_t block) noexcept nogil:
        cdef int64_t first = self.starts[block], labels = self.lattice.labels
        cdef int64_t table = self.scorer.pair_rows * labels
        prefetch_span(self.residuals + first * labels,
                      (self.starts[block + 1] - first) * labels * sizeof(float))
        if self.edges is not None:
            self.edges.prefetch_pairs(block)
        elif self.corpus.shared_edge_count:
            prefetch_span(self.pair_residuals + block * table, table * sizeof(float))

    # A block that begins inside a sequence also holds the token before the cut. That token's log
    # marginal is the sum of two messages, as in belief propagation: message 2 * cut comes from the
    # left of the cut, and 2 * cut + 1 from the right.

    cdef void add_block(self, int64_t block) noexcept nogil:
        cdef int64_t c, sequence = self.block_sequences[block], labels = self.lattice.labels
        cdef int64_t first = self.starts[block] - (self.cuts[block] >= 0)
        cdef int64_t chains = self.lattice.count, position = self.lattice.size
        cdef void* head = self.lattice.row(self.lattice.node, position)
        self.scorer.add_chains(first, self.starts[block + 1], sequence)
        for c in range(chains, self.lattice.count):
            self.chain_weights[c] = weight_of(self.corpus, sequence + c - chains)
            self.chain_tokens[c] = first + self.lattice.chains[c].start - position
        if self.cuts[block] >= 0:
            memcpy(head, self.messages + 2 * self.cuts[block] * labels, labels * sizeof(float))
        if self.cuts[block + 1] >= 0:
            self.kernels.add_rows(self.lattice.row(self.lattice.node, self.lattice.size - 1), 0,
                                  self.messages + (2 * self.cuts[block + 1] + 1) * labels, 0, 1, 1,
                                  labels)

    cdef void send(self, int64_t boundary, int64_t side, int64_t position) noexcept nogil:
        """Renew one side's message: the log marginal, less the message from the other side."""
        cdef int64_t j, labels = self.lattice.labels, message = 2 * self.cuts[boundary] + side
        cdef const float* marginal = <float*>self.lattice.row(self.lattice.marginal, position)
        cdef const float* other = self.messages + (message ^ 1) * labels
        cdef float* out = self.new_messages + message * labels
        cdef float peak = -INFINITY
        for j in range(labels):
            out[j] = logf(marginal[j]) - other[j] if marginal[j] > 0 else -INFINITY
            peak = max(peak, out[j])
        for j in range(labels):
            out[j] = max(out[j] - peak, -MESSAGE_RANGE)

    cdef void propose_block(self, int64_t block, int64_t first, int64_t last,
                            float caution) noexcept nogil:
        """List the moves of the block in chains [first, last), and find their length.

        One length serves the whole block, since lengths that differ along a chain can diverge.
        """
        cdef int64_t n, nodes, before = self.count, rows = self.scorer.pair_rows
        cdef int64_t labels = self.lattice.labels, width = self.lattice.width
        cdef float length, curvature, slope = self.compare_nodes(block, first, last)
        cdef float* pairs = NULL
        cdef bint noisy = False
        if self.cuts[block] >= 0:
            self.send(block, 1, self.lattice.chains[first].start)
        if self.cuts[block + 1] >= 0:
            self.send(block + 1, 0, self.lattice.chains[last - 1].stop - 1)
        if self.edges is not None:
            self.gaps[block] += self.edges.noise(block)
            noisy = self.edges.is_noisy(block)
        if self.count == before and not noisy:
            return
        nodes = self.count
        curvature = self.dual.weigh_moves(self.moves + before, nodes - before, self.overlap, width)
        if self.edges is not None:
            self.edges.compare(block, first, last, self.chain_tokens, self.chain_weights)
            slope, curvature = slope + self.edges.slope, curvature + self.edges.curvature
            if not slope:
                return
        elif self.corpus.shared_edge_count:  # all rows of an edge feature have the same step
            pairs = self.compare_pairs(block, first, last)
            curvature += self.steps[self.corpus.shared_edges[0]] * <float>self.kernels.multiply(
                self.table, pairs, pairs, rows * width)
        length = slope / (slope + caution * curvature)
        self.slope += length * slope
        self.entropy_curvature += length * length * slope
        self.weight_curvature += length * length * curvature
        self.dual.move_residuals(self.moves + before, self.count - before, length, labels, width)
        if self.edges is not None:
            self.edges.accept(length)
        if pairs:
            self.kernels.add_rows(self.pairs, 0, pairs, 0, length, 1, rows * width)
            self.table_moves[self.table_count - 1].length = length
            self.kernels.add_rows(self.table_moves[self.table_count - 1].stored, labels, pairs,
                                  width, length, rows, labels)
        for n in range(before, nodes if self.corpus.dimensions else 0):
            self.add_moving_vector(self.moves + n)

    cdef float compare_nodes(self, int64_t block, int64_t first, int64_t last) noexcept nogil:
        """Set the block's gap, list a move for each token that matters, and return the slope."""
        cdef int64_t c, t, start, token, count = self.count
        cdef int64_t labels = self.lattice.labels, width = self.lattice.width
        cdef const Chain* chain
        cdef const int32_t* gold
        cdef const float* stored
        cdef float gain, gap = 0, slope = 0, threshold = self.threshold
        cdef Firings states = self.corpus.states  # copies, which no store can change
        cdef Move* moves = self.moves
        cdef float* changes = self.changes
        cdef float* gains = self.gains
        cdef float* residuals = self.residuals
        cdef const float* runs = self.runs
        cdef const float* curvatures = self.curvatures
        for c in range(first, last):
            chain = self.lattice.chains + c
            token = self.chain_tokens[c] - chain.start  # position t holds token + t
            start = chain.start + (c == first and self.cuts[block] >= 0)
            gold, stored = self.corpus.labels + token, self.residuals + (token + start) * labels
            if self.agreeing is None:
                self.measure_runs(chain, gold)
            else:
                self.measure_runs(chain, self.agreeing.likeliest)
                gold = self.agreeing.no_labels
                stored = self.agreeing.add_marginals(stored, start, chain.stop,
                                                     self.chain_weights[c])
            self.dual.residual_changes(
                self.changes + start * width, self.gains + start,
                <float*>self.lattice.marginal + start * width, gold + start, stored,
                self.chain_weights[c], chain.stop - start, labels, width)
            self.scorer.add_parts(self.changes + start * width, chain.stop - start)
            for t in range(start, chain.stop):  # with no branch, which would often be mispredicted
                gain = gains[t] / runs[t]
                gap += gain
                gain *= <float>(gain > threshold)
                slope += gain
                moves[count] = move_at(&states, token + t, changes + t * width,
                                       residuals + (token + t) * labels, curvatures[token + t])
                count += gain > threshold
        self.gaps[block], self.count = gap / 2, count
        return slope

    cdef float* compare_pairs(self, int64_t block, int64_t first, int64_t last) noexcept nogil:
        """List the move of a block's one table of label pairs, and return its change."""
        cdef int64_t c, rows = self.scorer.pair_rows
        cdef int64_t labels = self.lattice.labels, width = self.lattice.width
        cdef float* stored = self.pair_residuals + block * rows * labels
        cdef float* out = self.free_row
        cdef const Chain* chain
        self.scorer.expect_pairs(out, first, last, self.chain_weights)
        if self.agreeing is None:
            for c in range(first, last):
                chain = self.lattice.chains + c
                self.scorer.subtract_pairs(out, self.corpus.labels + self.chain_tokens[c],
                                           chain.stop - chain.start, self.chain_weights[c])
        else:
            self.agreeing.scorer.expect_pairs(self.table, first, last, self.chain_weights)
            self.kernels.add_rows(out, 0, self.table, 0, -1, 1, rows * width)
        self.kernels.add_rows(out, width, stored, labels, -1, rows, labels)
        self.table_moves[self.table_count] = TableMove(out, stored, 0)
        self.table_count += 1
        self.free_row += rows * width
        return out

    cdef void measure_runs(self, const Chain* chain, const int32_t* gold) noexcept nogil:
        """runs[t] = the expected length of the run of wrong labels through t, if t is wrong.

        Tokens that go wrong together have the entropy of one. Errors are taken to be a Markov
        chain, so the run to the left is 1 + P(t - 1 is wrong | t is wrong) * the run at t - 1.
        """
        cdef int64_t t, width = self.lattice.width
        cdef float* runs = self.runs
        cdef float* onward = self.runs + self.lattice.size  # P(t + 1 is wrong | t is wrong)
        cdef const float* marginal = <float*>self.lattice.marginal
        cdef float wrong, both, inverse, right = 0, left = 1
        cdef float wrong_before = <float>1 - marginal[chain.start * width + gold[chain.start]]
        cdef float inverse_before = <float>1 / (fabsf(wrong_before) + LEAST_ERROR)
        self.lattice.marginals_of_pairs(self.right_pairs + chain.start, chain, gold + chain.start)
        runs[chain.start] = 1
        for t in range(chain.start + 1, chain.stop):
            wrong = <float>1 - marginal[t * width + gold[t]]
            inverse = <float>1 / (fabsf(wrong) + LEAST_ERROR)
            both = wrong + wrong_before - <float>1 + <float>self.right_pairs[t - 1]
            both = min(both, min(wrong, wrong_before))
            both = (both + fabsf(both)) * <float>0.5  # not below 0, and with no branch
            runs[t] = left = <float>1 + left * (both * inverse)
            onward[t - 1] = both * inverse_before
            wrong_before, inverse_before = wrong, inverse
        for t in range(chain.stop - 2, chain.start - 1, -1):
            right = onward[t] * (<float>1 + right)
            runs[t] += right

    cdef void add_moving_vector(self, const Move* move) noexcept nogil:
        cdef int64_t width = self.lattice.width, dimensions = self.corpus.dimensions
        cdef int64_t token = (move.stored - self.residuals) // self.lattice.labels
        memcpy(self.moving_vectors + self.moving_count * dimensions,
               self.corpus.vectors + token * dimensions, dimensions * sizeof(float))
        self.kernels.scale(self.moving_changes + self.moving_count * width, move.change, 1, width)
        self.moving_count += 1


cdef inline Move move_at(const Firings* firings, int64_t token, float* change, float* stored,
                         float curvature) noexcept nogil:
    cdef int64_t start = firings.offsets[token]
    cdef const float* values = firings.values + start if firings.values else NULL
    return Move(change, stored, firings.rows + start, values,
                <int32_t>(firings.offsets[token + 1] - start), 0, curvature)
