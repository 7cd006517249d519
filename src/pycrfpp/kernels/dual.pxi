# The stochastic passes. training/dual.py explains the method and owns the arrays.
#
# A team of threads takes a batch of blocks at a time, in three stages with a barrier after each:
#
#     propose   each thread decodes its own blocks, and sizes a step for each
#     sum       each thread adds up the proposals for the common rows that it owns
#     commit    all take the same share of the proposals, each into what it owns
#
# Along a step d the dual is about slope * x - curvature * x^2 / 2, with
#
#     slope     = sum over tokens and labels of d^2 / p, over the length of the token's run
#     curvature = slope + sum over rows of step[row] * |d summed over the row's tokens|^2

cdef float MESSAGE_RANGE = 30

cdef struct Proposal:  # one thread's part of a batch
    int64_t token_count
    int64_t* tokens  # those whose stored residuals move
    float* nodes  # [token_count, W] by how much
    int64_t block_count
    int64_t* blocks
    float* block_pairs  # [block_count, L, W]
    float* pairs  # [L, W] their sum
    float* vectors  # [D, W] the dense features times `nodes`
    double slope
    double curvature  # without that of the common rows
    double common_curvature  # of the common rows that this thread owns

cdef struct Update:  # row += value * change
    int32_t row
    float value
    const float* change


cdef extern from "barrier.h" nogil:
    ctypedef struct Meeting:
        int64_t team
    bint meet(Meeting* meeting)
    void cancel(Meeting* meeting)


@cython.final
cdef class Barrier:
    cdef Meeting meeting

    def __cinit__(self, int64_t team):
        self.meeting.team = team

    def cancel(self):
        cancel(&self.meeting)


@cython.final
cdef class DualWorker:
    cdef object state
    cdef Tokens tokens
    cdef Matrix weights
    cdef Matrix raw  # the weights before the L1 term shrinks them; without one, the weights
    cdef float l1
    cdef const int64_t* starts  # of the blocks
    cdef const int64_t* block_sequences
    cdef const int64_t* cuts
    cdef const float* messages
    cdef float* new_messages
    cdef float* residuals
    cdef float* pair_residuals
    cdef float* gaps
    cdef const float* steps
    cdef const float* shares
    cdef int64_t common_rows
    cdef float threshold, vector_stiffness, vector_overlap

    cdef Lattice lattice
    cdef Buffers buffers
    cdef Proposal proposal
    cdef Proposal** team
    cdef float* chain_weights
    cdef int64_t* chain_tokens
    cdef int64_t* block_chains
    cdef float* runs
    cdef float* total  # [W]
    cdef float* one_hot  # [2 W] zeros, with a one at W
    cdef float* moving_vectors  # [token_count, D]
    cdef Update* rare_updates
    cdef Update* common_updates
    cdef float* common  # [common_rows, W]
    cdef int32_t* touched
    cdef unsigned char* is_touched
    cdef int64_t rare_count, touched_count

    def __cinit__(self, state):
        cdef int64_t labels = state.weights.labels, width = padded(labels)
        cdef Buffers buffers = Buffers()
        self.state, self.buffers, self.lattice = state, buffers, Lattice(labels)
        self.tokens, self.weights = tokens_of(state.corpus), matrix_of(state.weights)
        self.raw, self.l1 = matrix_of(state.raw), state.l1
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
        self.total = buffers.floats("total", width)
        self.one_hot = buffers.floats("one_hot", 2 * width)
        self.one_hot[width] = 1
        self.common = buffers.floats("common", self.common_rows * width)
        self.touched = <int32_t*>buffers.get("touched", (self.common_rows + 1) * sizeof(int32_t))
        self.is_touched = <unsigned char*>buffers.get("is_touched", self.common_rows)
        self.proposal.pairs = buffers.floats("pairs", labels * width)
        self.proposal.vectors = buffers.floats("vectors", self.tokens.dimensions * width)

    def prepare(self, list team, int64_t size, int64_t blocks, int64_t firings):
        """Make room for parts of `size` positions in `blocks`, and batches of `firings`."""
        cdef Buffers buffers = self.buffers
        cdef int64_t member, width = self.lattice.width
        self.lattice.reserve(&self.tokens, size)
        self.chain_weights = buffers.floats("chain_weights", size)
        self.chain_tokens = <int64_t*>buffers.get("chain_tokens", size * sizeof(int64_t))
        self.block_chains = <int64_t*>buffers.get("block_chains", (blocks + 1) * sizeof(int64_t))
        self.runs = buffers.floats("runs", 2 * size)
        self.moving_vectors = buffers.floats("moving_vectors", size * self.tokens.dimensions)
        self.rare_updates = <Update*>buffers.get("rare", (firings + 1) * sizeof(Update))
        self.common_updates = <Update*>buffers.get("updates", (firings + 1) * sizeof(Update))
        self.proposal.tokens = <int64_t*>buffers.get("tokens", size * sizeof(int64_t))
        self.proposal.nodes = buffers.floats("nodes", size * width)
        self.proposal.blocks = <int64_t*>buffers.get("blocks", blocks * sizeof(int64_t))
        self.proposal.block_pairs = buffers.floats("block_pairs",
                                                   blocks * self.lattice.labels * width)
        self.team = <Proposal**>buffers.get("team", len(team) * sizeof(Proposal*))
        for member in range(len(team)):
            self.team[member] = &(<DualWorker>team[member]).proposal
        self.threshold = self.state.threshold
        self.vector_stiffness, self.vector_overlap = self.state.vector_stiffness

    def run(self, int64_t rank, Barrier barrier, const int64_t[::1] order,
            const int64_t[::1] parts):
        """Visit blocks order[parts[p]:parts[p + 1]] for p = rank, rank + team, and so on."""
        cdef int64_t member, part = rank, team = barrier.meeting.team
        cdef double slope, curvature
        with nogil:
            while part < parts.shape[0] - 1:
                self.propose(&order[0] + parts[part], parts[part + 1] - parts[part])
                if not meet(&barrier.meeting):
                    break
                self.sum_common_rows(rank, team)
                if not meet(&barrier.meeting):
                    break
                slope = curvature = 0
                for member in range(team):
                    slope += self.team[member].slope
                    curvature += self.team[member].curvature + self.team[member].common_curvature
                self.commit(<float>(slope / curvature) if slope < curvature else 1)
                if not meet(&barrier.meeting):
                    break
                part += team

    cdef void propose(self, const int64_t* blocks, int64_t count) noexcept nogil:
        cdef Proposal* proposal = &self.proposal
        cdef int64_t k, width = self.lattice.width, dimensions = self.tokens.dimensions
        self.lattice.load_shared_path(&self.weights, &self.tokens)
        self.lattice.load_vector_weights(&self.weights, &self.tokens)
        self.lattice.clear()
        self.prefetch_blocks(blocks, count)
        for k in range(count):
            self.block_chains[k] = self.lattice.count
            self.add_block(blocks[k])
        self.block_chains[count] = self.lattice.count
        self.lattice.forward()
        self.prefetch_residuals(blocks[0])
        self.lattice.backward()
        proposal.token_count = proposal.block_count = 0
        proposal.slope = proposal.curvature = 0
        fill(proposal.pairs, 0, self.lattice.labels * width)
        for k in range(count):
            if k + 1 < count:
                self.prefetch_residuals(blocks[k + 1])
            self.propose_block(blocks[k], self.block_chains[k], self.block_chains[k + 1])
        if dimensions:
            for k in range(proposal.token_count):
                memcpy(self.moving_vectors + k * dimensions,
                       self.tokens.vectors + proposal.tokens[k] * dimensions,
                       dimensions * sizeof(float))
            product(proposal.vectors, self.moving_vectors, proposal.nodes, NULL, dimensions,
                    proposal.token_count, width, 1, dimensions, False)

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
        cdef Proposal* proposal = &self.proposal
        cdef int64_t n, before = proposal.token_count
        cdef int64_t labels = self.lattice.labels, width = self.lattice.width
        cdef float* change
        cdef float* pairs = proposal.block_pairs + proposal.block_count * labels * width
        cdef float distance, length, rare = 0, common = 0
        cdef float[3] stiffness
        cdef float slope = self.compare_tokens(block, first, last)
        if self.cuts[block] >= 0:
            self.send(block, 1, self.lattice.chains[first].start)
        if self.cuts[block + 1] >= 0:
            self.send(block + 1, 0, self.lattice.chains[last - 1].stop - 1)
        if proposal.token_count == before:
            return
        self.prefetch_steps(before)
        if self.tokens.shared_edge_count:
            common += self.compare_pairs(pairs, block, first, last)
        fill(self.total, 0, width)
        for n in range(before, proposal.token_count):
            change = proposal.nodes + n * width
            self.sum_steps(proposal.tokens[n], stiffness)
            distance = multiply_rows(self.lattice.scratch, change, change, width)
            rare += distance * stiffness[0]
            common += distance * stiffness[1]
            add_scaled(self.total, change, sqrtf(stiffness[2]), width)
        common += multiply_rows(self.total, self.total, self.total, width)
        length = slope / (slope + rare + common)
        proposal.slope += length * slope
        proposal.curvature += length * length * (slope + rare)
        change = proposal.nodes + before * width
        scale(change, change, length, (proposal.token_count - before) * width)
        if self.tokens.shared_edge_count:
            scale(pairs, pairs, length, labels * width)
            add_scaled(proposal.pairs, pairs, 1, labels * width)
            proposal.blocks[proposal.block_count] = block
            proposal.block_count += 1

    cdef float compare_tokens(self, int64_t block, int64_t first, int64_t last) noexcept nogil:
        """Set the block's gap, add the tokens that matter to the proposal, and return the slope."""
        cdef Proposal* proposal = &self.proposal
        cdef int64_t c, t, token, count = proposal.token_count, width = self.lattice.width
        cdef const Chain* chain
        cdef float gain, gap = 0, slope = 0
        for c in range(first, last):
            chain = self.lattice.chains + c
            token = self.chain_tokens[c] - chain.start
            self.measure_runs(chain, self.tokens.labels + token)
            for t in range(chain.start + (c == first and self.cuts[block] >= 0), chain.stop):
                gain = self.compare_token(proposal.nodes + count * width, token + t, t,
                                          self.chain_weights[c]) / self.runs[t]
                gap += gain
                slope += gain * <float>(gain > self.threshold)
                proposal.tokens[count] = token + t
                count += gain > self.threshold
        self.gaps[block], proposal.token_count = gap / 2, count
        return slope

    cdef inline void prefetch_steps(self, int64_t start) noexcept nogil:
        cdef const Firings* states = &self.tokens.states
        cdef int64_t n, k, token
        for n in range(start, self.proposal.token_count):
            token = self.proposal.tokens[n]
            for k in range(states.offsets[token], states.offsets[token + 1]):
                prefetch(self.steps + states.rows[k])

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
            inverse, both = 1 / (fabsf(wrong) + <float>1e-5), min(wrong, wrong_before)
            if not chain.in_log_space:
                both = min(both, wrong + wrong_before - 1 + (
                    self.lattice.alpha[(t - 1) * width + gold[t - 1]]
                    * self.lattice.factors[gold[t - 1] * width + gold[t]]
                    * self.lattice.carry[t * width + gold[t]]))
            both = (both + fabsf(both)) / 2
            runs[t] = left = 1 + left * (both * inverse)
            onward[t - 1] = both * inverse_before
            wrong_before, inverse_before = wrong, inverse
        for t in range(chain.stop - 2, chain.start - 1, -1):
            right = onward[t] * (1 + right)
            runs[t] += right

    cdef inline float compare_token(self, float* out, int64_t token, int64_t t,
                                    float weight) noexcept nogil:
        """out = the token's residual now, less the stored one. Return the sum of out^2 / p."""
        cdef int64_t j = 0, labels = self.lattice.labels, width = self.lattice.width
        cdef const float* gold = self.one_hot + width - self.tokens.labels[token]
        cdef vec stored, marginal, change, middle, total = v_splat(0)
        while j < width:
            stored = v_load_first(self.residuals + token * labels + j,
                                  <int>min(<int64_t>LANES, labels - j))
            marginal = v_load(self.lattice.marginal + t * width + j)
            change = v_sub(v_mul(v_sub(marginal, v_load(gold + j)), v_splat(weight)), stored)
            middle = v_fma(change, v_splat(-0.5), v_mul(marginal, v_splat(weight)))
            v_store(out + j, change)
            total = v_add(total, v_div(v_mul(change, change), v_max(middle, v_splat(1e-12))))
            j += LANES
        return v_sum(total)

    cdef inline void sum_steps(self, int64_t token, float* out) noexcept nogil:
        """Sum the steps of a token's rare rows, and of its common rows in two parts: that which
        another token is not expected to share, and that which it is.
        """
        cdef const Firings* states = &self.tokens.states
        cdef int64_t k, row
        cdef float step, every = 0, common = 0, shared = 0
        for k in range(states.offsets[token], states.offsets[token + 1]):
            row = states.rows[k]
            step = self.steps[row] * (states.values[k] * states.values[k] if states.values else 1)
            every += step
            common += step * <float>(row < self.common_rows)
            shared += step * self.shares[min(row, self.common_rows)]
        out[0] = fabsf(every - common)
        out[1] = common - shared + self.vector_stiffness
        out[2] = shared + self.vector_overlap

    cdef float compare_pairs(self, float* out, int64_t block, int64_t first,
                             int64_t last) noexcept nogil:
        """out = the block's residual of label pairs, less the stored one. Return its curvature."""
        cdef int64_t c, t, i, labels = self.lattice.labels, width = self.lattice.width
        cdef const float* stored = self.pair_residuals + block * labels * labels
        cdef const int32_t* gold
        cdef float total = 0
        prefetch_span(stored, labels * labels * sizeof(float))
        self.lattice.expect_pairs(out, first, last, self.chain_weights)
        for c in range(first, last):
            gold = self.tokens.labels + self.chain_tokens[c]
            for t in range(1, self.lattice.chains[c].stop - self.lattice.chains[c].start):
                out[gold[t - 1] * width + gold[t]] -= self.chain_weights[c]
        for i in range(labels):
            add_scaled(out + i * width, stored + i * labels, -1, labels)
        for i in range(labels):
            total += self.steps[self.tokens.shared_edges[0] + i] * multiply_rows(
                self.total, out + i * width, out + i * width, width)
        return total

    cdef void sum_common_rows(self, int64_t rank, int64_t team) noexcept nogil:
        """Sort the batch's updates of this thread's rows into rare and common, and sum the latter.

        Which is which cannot be predicted, so the sorting has no branches.
        """
        cdef const Firings* states = &self.tokens.states
        cdef const Proposal* proposal
        cdef int64_t member, n, k, i, row, token, rare = 0, common = 0, width = self.lattice.width
        cdef Update update
        cdef bint owned
        cdef double curvature = 0
        self.touched_count = 0
        for member in range(team):
            proposal = self.team[member]
            for n in range(proposal.token_count):
                token = proposal.tokens[n]
                for k in range(states.offsets[token], states.offsets[token + 1]):
                    row = states.rows[k]
                    update = Update(<int32_t>row, states.values[k] if states.values else 1,
                                    proposal.nodes + n * width)
                    self.rare_updates[rare] = self.common_updates[common] = update
                    owned = owner(row, team) == rank
                    rare += owned & (row >= self.common_rows)
                    common += owned & (row < self.common_rows)
            for k in range(self.tokens.dimensions):
                row = self.tokens.vector_rows[k]
                if row >= 0 and owner(row, team) == rank:
                    self.add_common(row, proposal.vectors + k * width, 1)
            for k in range(self.tokens.shared_edge_count):
                for i in range(self.lattice.labels):
                    row = self.tokens.shared_edges[k] + i
                    if owner(row, team) == rank:
                        self.add_common(row, proposal.pairs + i * width, 1)
        for n in range(common):
            update = self.common_updates[n]
            self.add_common(update.row, update.change, update.value)
        for n in range(self.touched_count):
            row = self.touched[n]
            curvature += self.steps[row] * multiply_rows(self.total, self.common + row * width,
                                                         self.common + row * width, width)
        self.rare_count, self.proposal.common_curvature = rare, curvature

    cdef inline void add_common(self, int64_t row, const float* change, float value) noexcept nogil:
        add_scaled(self.common + row * self.lattice.width, change, value, self.lattice.width)
        self.touched[self.touched_count] = <int32_t>row
        self.touched_count += not self.is_touched[row]
        self.is_touched[row] = True

    cdef void commit(self, float length) noexcept nogil:
        cdef const Proposal* proposal = &self.proposal
        cdef const Update* update
        cdef int64_t n, i, row, labels = self.lattice.labels, width = self.lattice.width
        for n in range(proposal.token_count):
            add_scaled(self.residuals + proposal.tokens[n] * labels, proposal.nodes + n * width,
                       length, labels)
        for n in range(proposal.block_count):
            for i in range(labels):
                add_scaled(self.pair_residuals + (proposal.blocks[n] * labels + i) * labels,
                           proposal.block_pairs + (n * labels + i) * width, length, labels)
        for n in range(self.touched_count):
            row = self.touched[n]
            self.move_row(row, self.common + row * width, length)
            fill(self.common + row * width, 0, width)
            self.is_touched[row] = False
        for n in range(self.rare_count):
            update = self.rare_updates + n
            self.move_row(update.row, update.change, length * update.value)

    cdef inline void move_row(self, int64_t row, const float* change, float factor) noexcept nogil:
        add_to_row(&self.raw, row, change, -factor * self.steps[row])
        if self.l1:
            shrink_row(&self.weights, self.raw.values, row, self.l1 * self.steps[row])


cdef inline int64_t owner(int64_t row, int64_t team) noexcept nogil:
    """Rows are dealt out in sixteens, so that two threads seldom write to one cache line."""
    return (((row >> 4) * 40503) & 0xFFFF) * team >> 16


cdef inline vec shrunk(vec raw, float amount) noexcept nogil:
    return v_sub(raw, v_max(v_min(raw, v_splat(amount)), v_splat(-amount)))


cdef inline void shrink_row(const Matrix* weights, const float* raw, int64_t row,
                            float amount) noexcept nogil:
    cdef int64_t j = row_start(weights, row), last = row_start(weights, row + 1)
    cdef int count
    while j < last:
        count = <int>min(<int64_t>LANES, last - j)
        v_store_first(weights.values + j, shrunk(v_load_first(raw + j, count), amount), count)
        j += LANES


def drift(state, float rate, float growth, int64_t start, int64_t stop):
    """For some rows, move the anchors by `rate` of the way to the weights, which follow them.

    First multiply the rows' inertia by `growth`, keeping the weights and the pull of the anchors.
    Return the rows' part of the duality gap, the sum of pull^2 / (2 curvature).
    """
    cdef Matrix weights = matrix_of(state.weights)
    cdef float* raw = <float*>floats_of(state.raw.values)
    cdef float* anchors = <float*>floats_of(state.anchors)
    cdef float[::1] inertia = state.inertia, steps = state.steps
    cdef const float[::1] l2 = state.l2, softness = state.softness
    cdef float step, l1 = state.l1
    cdef int64_t row, j, last
    cdef int count
    cdef vec weight, moved, slack, sums = v_splat(0)
    cdef double total = 0
    with nogil:
        for row in range(start, stop):
            inertia[row] *= growth
            step = 1 / (l2[row] + inertia[row])
            j, last = row_start(&weights, row), row_start(&weights, row + 1)
            while j < last:
                count = <int>min(<int64_t>LANES, last - j)
                weight = v_load_first(weights.values + j, count)
                slack = v_mul(v_sub(weight, v_load_first(anchors + j, count)), v_splat(1 / growth))
                v_store_first(anchors + j, v_fma(slack, v_splat(rate - 1), weight), count)
                slack = v_mul(slack, v_splat(inertia[row]))
                sums = v_fma(v_mul(slack, slack), v_splat(softness[row]), sums)
                moved = v_fma(slack, v_splat(rate * step), weight)
                if l1:
                    moved = v_fma(v_sub(v_load_first(raw + j, count), weight),
                                  v_splat(step / steps[row]), moved)
                    v_store_first(raw + j, moved, count)
                    moved = shrunk(moved, l1 * step)
                v_store_first(weights.values + j, moved, count)
                j += LANES
            steps[row] = step
            if row % 64 == 0:
                total, sums = total + v_sum(sums), v_splat(0)
    return (total + v_sum(sums)) / 2
