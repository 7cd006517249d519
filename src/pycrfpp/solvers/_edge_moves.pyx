"""The stochastic solver's moves for edge features that read the input.

Such features need each token's own residuals of label pairs. That is L x L numbers, of which nearly
all are tiny. Yet the tiny ones cannot be left out: they are all positive, so their sum over a
corpus is large. So a token stores a *sample* of its pairs. A probability p that is under some
`floor` is raised to the floor with a chance of p / floor, and is else zero. Every sum over tokens
is then right on average. The draws depend only on the token and the pair, so the sample settles
when the model does. The right pair is not stored, since a token's residuals sum to zero.

An error d in a feature's gradient adds d^2 / (2 * the curvature of its penalty) to the duality gap.
The *noise* of a block is that sum for its sample, and counts towards its gap. The floor falls with
the gap, which keeps the noise a small share of it. So the minimum is that of the exact objective.
"""

cimport cython
from libc.math cimport sqrtf
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from pycrfpp._lattice cimport Chain
from pycrfpp._scorer cimport Scorer, matrix_of
from pycrfpp.kernels cimport Firings, Matrix
from pycrfpp.kernels.dual cimport mask_bytes
from pycrfpp.kernels.tables cimport PairDraw, Table
from pycrfpp.support.memory cimport (
    address, allocate, allocate_floats, floats_of, int64s_of, prefetch, prefetch_span)

import numpy as np

cdef enum:
    DRAW_BITS = 12
    DRAWS = 1 << DRAW_BITS  # uniform numbers, which are few enough to stay in the first cache
    USUAL_PAIRS = 12  # for a token; a block that needs more moves to memory of its own
    CELL_BITS = 20  # room for MOST_LABELS^2 pairs, and in the rest of a key for a block's tokens
    CELL_MASK = (1 << CELL_BITS) - 1

MOST_LABELS = 512  # with more, the tables of a batch's tokens could take gigabytes
TOKEN_FLOATS = 2 * USUAL_PAIRS + 1

# A token's noise aims for this share of the threshold under which its marginals would not move.
cdef float NOISE_SHARE = 0.6
cdef float FIRST_THRESHOLD = 1e-4  # before any gap is known; about that of a third cycle
cdef float LOWEST_FLOOR = 1e-9  # a smaller residual adds nothing to a float32 weight
cdef float HIGHEST_FLOOR = 0.02  # so few pairs are over it that a higher one would save no time


@cython.final
cdef class EdgeResiduals:
    """The stored pairs of all tokens. Block b has the tokens from starts[b] to starts[b + 1]."""

    def __cinit__(self, starts, int64_t labels, storage):
        cdef int64_t b, tokens = starts[len(starts) - 1]
        draws = (np.random.default_rng(0).permutation(DRAWS) + 0.5) / DRAWS
        self.arrays = {
            "starts": starts,
            "pairs": storage.zeros((tokens, USUAL_PAIRS), np.int64),
            "uniform": np.resize(draws.astype(np.float32), DRAWS + (labels + 4) ** 2),  # padded
        }
        cdef Pair* pairs = <Pair*>address(self.arrays["pairs"], sizeof(Pair))
        self.starts, self.uniform = int64s_of(starts), floats_of(self.arrays["uniform"])
        self.samples = <Sample*>allocate(self.arrays, "samples", len(starts) * sizeof(Sample))
        self.blocks = len(starts) - 1
        for b in range(self.blocks):
            self.samples[b].pairs = pairs + USUAL_PAIRS * self.starts[b]
            self.samples[b].capacity = USUAL_PAIRS * <int32_t>(self.starts[b + 1] - self.starts[b])

    def __dealloc__(self):
        cdef int64_t b
        for b in range(self.blocks):
            if self.samples[b].has_grown:
                free(self.samples[b].pairs)

    def scale(self, float factor):
        """Multiply all the residuals by a factor."""
        cdef int64_t b, k
        for b in range(self.blocks):
            for k in range(self.samples[b].count):
                self.samples[b].pairs[k].value *= factor


@cython.final
cdef class EdgeMoves:
    """The moves of one batch, whose chains are in the `scorer`'s lattice.

    Each token may have L x L changes. So the room for them is in `room`, which others may share.
    """

    def __cinit__(self, Scorer scorer, state, dict room):
        cdef int64_t labels = scorer.lattice.labels, width = scorer.lattice.width
        cdef int64_t k, lanes = scorer.lattice.kernels.lanes
        self.arrays, self.lattice, self.corpus = {}, scorer.lattice, &scorer.corpus
        self.scorer, self.room = scorer, room
        self.stored, self.l1 = state.edge_residuals, state.l1
        self.weights, self.unshrunk = matrix_of(state.weights), matrix_of(state.unshrunk)
        self.steps = floats_of(state.steps)
        self.size = (labels * labels + lanes - 1) // lanes * lanes
        self.pair_sums = allocate_floats(self.arrays, "pair_sums", self.size)
        self.table = allocate_floats(self.arrays, "table", labels * width)
        self.ones = allocate_floats(self.arrays, "ones", width)
        self.rows = <int32_t*>allocate(self.arrays, "rows", 2 * width * sizeof(int32_t))
        features = state.most_edge_features + self.corpus.shared_edge_count
        self.features = <int32_t*>allocate(self.arrays, "features", features * sizeof(int32_t))
        for k in range(self.corpus.shared_edge_count):
            self.features[k] = self.corpus.shared_edges[k]
        self.lattice.kernels.fill(self.ones, 1, width)

    cdef int prepare(self, state, int64_t size, int64_t blocks) except -1:
        """Make room for `size` positions in this many blocks."""
        cdef dict arrays = self.arrays
        cdef int64_t pairs = (size + 1) * self.size  # at most; few are ever touched
        if self.stored.out_of_memory:
            raise MemoryError("there is no room for the residuals of the edge features")
        self.blocks = <BlockMove*>allocate(arrays, "blocks", blocks * sizeof(BlockMove))
        self.changes = <Change*>allocate(self.room, "changes", pairs * sizeof(Change))
        self.amounts = allocate_floats(self.room, "amounts", pairs)
        self.keys = <int32_t*>allocate(self.scorer.arrays, "drawn keys", pairs * sizeof(int32_t))
        self.values = allocate_floats(self.scorer.arrays, "drawn values", pairs)
        self.token_sums = allocate_floats(arrays, "token_sums", size)
        self.threshold, self.gap_factor = state.threshold or FIRST_THRESHOLD, state.edge_gap_factor
        self.curvatures, self.overlap = floats_of(state.edge_curvatures), state.edge_overlap
        return 0

    cdef void clear(self) noexcept nogil:
        self.count = 0

    cdef float noise(self, int64_t block) noexcept nogil:
        return self.stored.samples[block].noise

    cdef bint is_noisy(self, int64_t block) noexcept nogil:
        """Whether a finer sample is worth drawing, even if no token's marginals have changed."""
        cdef int64_t tokens = self.stored.starts[block + 1] - self.stored.starts[block]
        return self.stored.samples[block].noise > self.threshold * tokens

    # As in _prefetcher.pyx, each of these needs what the one before has loaded.

    cdef void prefetch_tokens(self, const int64_t* blocks, int64_t count) noexcept nogil:
        cdef int64_t block, first, size
        for block in blocks[:count]:
            first = self.stored.starts[block]
            size = self.stored.starts[block + 1] - first
            prefetch_span(self.corpus.edges.offsets + first, (size + 1) * sizeof(int64_t))
            prefetch_span(self.curvatures + first, size * sizeof(float))
            prefetch(self.stored.samples + block)

    cdef void prefetch_features(self, const int64_t* blocks, int64_t count) noexcept nogil:
        cdef int64_t block, first, size
        for block in blocks[:count]:
            first = self.corpus.edges.offsets[self.stored.starts[block]]
            size = self.corpus.edges.offsets[self.stored.starts[block + 1]] - first
            prefetch_span(self.corpus.edges.rows + first, size * sizeof(int32_t))

    cdef void prefetch_pairs(self, int64_t block) noexcept nogil:
        cdef const Sample* sample = self.stored.samples + block
        prefetch_span(sample.pairs, sample.count * sizeof(Pair))

    cdef void compare(self, int64_t block, int64_t first, int64_t last, const int64_t* chain_tokens,
                      const float* chain_weights) noexcept nogil:
        """List the changes of the block in chains [first, last), with their slope and curvature.

        The slope is only the gain from less noise, since that of the nodes counts all the rest.
        """
        cdef int64_t c, t, count = 0, raised = 0
        cdef int64_t start = self.stored.starts[block], stop = self.stored.starts[block + 1]
        cdef int64_t listed = self.blocks[self.count - 1].last if self.count else 0
        cdef Sample* sample = self.stored.samples + block
        cdef const Chain* chain
        cdef float* values = self.values
        cdef float floor = sqrtf(2 * NOISE_SHARE * self.threshold
                                 / (self.gap_factor * max(sample.raised, <float>1)))
        floor = min(max(floor, LOWEST_FLOOR), HIGHEST_FLOOR)
        for c in range(first, last):
            chain = self.lattice.chains + c
            for t in range(chain.start + 1, chain.stop):
                count += draw(self, count, chain, t, chain_tokens[c] + t - chain.start, start,
                              chain_weights[c], floor)
        for t in range(count):
            raised += values[t] <= floor
            values[t] = max(values[t], floor)
        count = merge(self.changes + listed, self.keys, values, count, sample)
        cdef float noise = self.gap_factor * raised * floor * floor / 2
        self.blocks[self.count] = BlockMove(block, listed, listed + count, 0, floor, sample.noise,
                                            noise)
        sample.raised = <float>raised / (stop - start)
        self.slope = 2 * max(sample.noise - noise, <float>0)
        self.curvature = curvature_of(self, self.changes + listed, count, start, stop)

    cdef void accept(self, float length) noexcept nogil:
        """Move the block that was last compared this share of the way."""
        cdef BlockMove* move = self.blocks + self.count
        if make_room(self.stored, move.block, move.last - move.first):
            move.length = length
            store(self, move, 1, 1)
            self.count += 1

    cdef void take_back(self, float share) noexcept nogil:
        """Turn the moves into those that undo this share of them."""
        cdef int64_t b
        for b in range(self.count):
            store(self, self.blocks + b, 1 - share, -share)

    cdef double score(self) noexcept nogil:
        """Return the sum over the moves of each amount times the score of its pair."""
        return visit(self, False)

    cdef void move_weights(self) noexcept nogil:
        visit(self, True)


cdef inline int64_t right_cell(EdgeMoves self, int64_t token) noexcept nogil:
    return self.corpus.labels[token - 1] * self.lattice.labels + self.corpus.labels[token]


cdef inline int64_t draw(EdgeMoves self, int64_t count, const Chain* chain, int64_t t,
                         int64_t token, int64_t start, float weight, float floor) noexcept nogil:
    """Append to `count` drawn pairs a sample of the wrong pairs into position t. Count those."""
    # 2654435761 is 2^32 over the golden ratio, which spreads neighbours evenly (Knuth's hash).
    cdef uint32_t mixed = <uint32_t>token * <uint32_t>2654435761U
    cdef int32_t key = <int32_t>(token - start) << CELL_BITS
    mixed = (mixed ^ mixed >> 15) * <uint32_t>2654435761U
    cdef PairDraw pairs = PairDraw(
        self.lattice.row(self.lattice.alpha, t - 1), self.lattice.potentials(t),
        self.lattice.row(self.lattice.potential, t), self.lattice.row(self.lattice.marginal, t - 1),
        self.stored.uniform + (mixed >> (32 - DRAW_BITS)), weight, floor, key,
        key + <int32_t>right_cell(self, token))
    if chain.in_log_space:
        self.lattice.pair_marginals(self.table, chain, t)
        pairs.left = pairs.right = self.ones
        pairs.table = Table(self.table, self.lattice.width)
    return self.lattice.table_kernels.draw_pairs(self.keys + count, self.values + count, &pairs,
                                                 self.rows, self.lattice.labels, self.lattice.width)


cdef inline int64_t merge(Change* out, int32_t* keys, const float* values, int64_t count,
                          const Sample* sample) noexcept nogil:
    """List the pairs that are in a new sample or in the stored one, and return how many.

    There is no branch on the keys, which would often be mispredicted.
    """
    cdef int64_t new = 0, old = 0, merged = 0
    cdef Pair stored
    cdef bint is_new, is_old
    keys[count] = INT32_MAX
    while old < sample.count:
        stored = sample.pairs[old]
        is_new, is_old = keys[new] <= stored.key, stored.key <= keys[new]
        out[merged] = Change(min(keys[new], stored.key), stored.value * is_old,
                             values[new] * is_new)
        new, old, merged = new + is_new, old + is_old, merged + 1
    for new in range(new, count):
        out[merged] = Change(keys[new], 0, values[new])
        merged += 1
    return merged


cdef inline float curvature_of(EdgeMoves self, const Change* changes, int64_t count, int64_t start,
                               int64_t stop) noexcept nogil:
    """Estimate the curvature of some changes to tokens [start, stop), as _proposal.pyx does."""
    cdef int64_t token
    cdef float step, own = 0
    cdef float* token_sums = self.token_sums
    cdef float* pair_sums = self.pair_sums
    cdef const float* curvatures = self.curvatures + start
    cdef Change change
    memset(token_sums, 0, (stop - start) * sizeof(float))
    self.lattice.kernels.fill(pair_sums, 0, self.size)
    for change in changes[:count]:
        step = change.wanted - change.stored
        own += curvatures[change.key >> CELL_BITS] * step * step
        token_sums[change.key >> CELL_BITS] += step
        pair_sums[change.key & CELL_MASK] += step
    for token in range(max(start, 1), stop):
        step = token_sums[token - start]
        own += curvatures[token - start] * step * step
        pair_sums[right_cell(self, token)] -= step
    return own + self.overlap * <float>self.lattice.kernels.multiply(pair_sums, pair_sums,
                                                                     pair_sums, self.size)


cdef void store(EdgeMoves self, const BlockMove* move, float share, float factor) noexcept nogil:
    """Store a block's residuals after this share of its move. Its amounts are `factor` moves."""
    cdef Sample* sample = self.stored.samples + move.block
    cdef Pair* pairs = sample.pairs
    cdef float* amounts = self.amounts
    cdef int64_t k, kept = 0
    cdef Change change
    cdef float amount, value, length = move.length, floor = move.floor
    cdef bint leaves
    for k in range(move.first, move.last):
        change = self.changes[k]
        # A residual that has left the sample goes all the way, once little of it would be left.
        leaves = (change.wanted == 0) & (4 * (1 - length) * change.stored < floor)
        amount = (change.wanted - change.stored) * max(length, <float>leaves)
        amounts[k], value = factor * amount, change.stored + share * amount
        pairs[kept] = Pair(change.key, value)
        kept += value != 0
    cdef float old = 1 - share * length
    sample.noise = move.new_noise + old * old * (move.old_noise - move.new_noise)
    sample.count = <int32_t>kept


cdef bint make_room(EdgeResiduals stored, int64_t block, int64_t count) noexcept nogil:
    """Let a block hold `count` pairs, if there is memory. The pairs that it has are lost."""
    cdef Sample* sample = stored.samples + block
    if count <= sample.capacity:
        return True
    cdef int64_t capacity = count + count // 2
    cdef Pair* pairs = <Pair*>malloc(capacity * sizeof(Pair))
    if not pairs:
        stored.out_of_memory = True
        return False
    if sample.has_grown:
        free(sample.pairs)
    sample.pairs, sample.capacity, sample.has_grown = pairs, <int32_t>capacity, True
    return True


cdef inline double visit(EdgeMoves self, bint moving) noexcept nogil:
    """Do `visit_pair` for each of the amounts, and for each token's right pair."""
    cdef const Change* changes = self.changes
    cdef const float* amounts = self.amounts
    cdef int64_t b, k, last, place, token, count
    cdef float total
    cdef double score = 0
    for b in range(self.count):
        k, last = self.blocks[b].first, self.blocks[b].last
        while k < last:
            place = changes[k].key >> CELL_BITS
            token = self.stored.starts[self.blocks[b].block] + place
            count, total = list_features(self, token), 0
            while k < last and changes[k].key >> CELL_BITS == place:
                score += visit_pair(self, count, changes[k].key & CELL_MASK, amounts[k], moving)
                total += amounts[k]
                k += 1
            score += visit_pair(self, count, right_cell(self, token), -total, moving)
    return score


cdef inline int64_t list_features(EdgeMoves self, int64_t token) noexcept nogil:
    """List a token's edge features after the shared ones, and return how many there are in all."""
    cdef const Firings* edges = &self.corpus.edges
    cdef int64_t k, count = self.corpus.shared_edge_count
    for k in range(edges.offsets[token], edges.offsets[token + 1]):
        self.features[count] = edges.rows[k]
        count += 1
    return count


cdef inline double visit_pair(EdgeMoves self, int64_t count, int64_t cell, float amount,
                              bint moving) noexcept nogil:
    """Return `amount` times the listed features' score for a pair or, if `moving`, take their
    steps times `amount` from its weights."""
    cdef int64_t row, entry, labels = self.lattice.labels
    cdef const float* steps = self.steps
    cdef float* unshrunk = self.unshrunk.values
    cdef float value, limit
    cdef double score = 0
    if moving and not (self.weights.offsets or self.l1):
        for row in self.features[:count]:
            unshrunk[row * labels + cell] -= steps[row] * amount
        return 0
    cdef int64_t previous = cell // labels, label = cell % labels
    cdef float spare = 0  # stands in for a weight that a sparse matrix lacks, to save a branch
    cdef float* weight
    cdef float* moved
    for row in self.features[:count]:
        entry = entry_of(&self.weights, row + previous, label)
        weight = self.weights.values + entry if entry >= 0 else &spare
        if not moving:
            score += weight[0]
            continue
        moved = unshrunk + entry if entry >= 0 else &spare
        moved[0] = value = moved[0] - steps[row] * amount
        if self.l1:
            limit = self.l1 * steps[row]
            weight[0] = value - max(min(value, limit), -limit)
    return score * amount


cdef inline int64_t entry_of(const Matrix* matrix, int64_t row, int64_t column) noexcept nogil:
    """Return where a weight is in the matrix's values, or -1 if it has no such weight."""
    cdef int64_t k, middle, low, high, size = mask_bytes(matrix.labels)
    cdef uint64_t mask = 0
    if not matrix.offsets:
        return row * matrix.labels + column
    low, high = matrix.offsets[row], matrix.offsets[row + 1]
    if matrix.masks:  # keep the bits up to this column's, which becomes the highest
        for k in range(size):
            mask |= <uint64_t>matrix.masks[row * size + k] << 8 * k
        mask <<= 63 - column
        return (low + count_bits(mask)) * <int64_t>(mask >> 63) - 1
    while low < high:
        middle = (low + high) // 2
        if matrix.columns[middle] == column:
            return middle
        low, high = (middle + 1, high) if matrix.columns[middle] < column else (low, middle)
    return -1


cdef inline int64_t count_bits(uint64_t bits) noexcept nogil:
    """Add up neighbouring bits, then twos, then fours, and then all the bytes."""
    bits -= bits >> 1 & 0x5555555555555555ULL
    bits = (bits & 0x3333333333333333ULL) + (bits >> 2 & 0x3333333333333333ULL)
    return <int64_t>(((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0FULL) * 0x0101010101010101ULL >> 56)
