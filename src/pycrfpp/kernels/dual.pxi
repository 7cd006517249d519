# Stochastic passes. training/dual.py explains the method and owns the arrays.

cdef extern from "barrier.h" nogil:
    bint meet(int64_t* state, int64_t team)

cdef float MESSAGE_RANGE = 30

cdef struct Changes:  # what one thread wants added to the weights
    int64_t count
    int64_t* tokens
    float* nodes  # [count, W]
    float* pairs  # [L, W]
    float* vectors  # [D, W]


@cython.final
cdef class DualWorker:
    """One member of a team that updates the weights a batch of blocks at a time."""

    cdef object owner
    cdef Tokens tokens
    cdef Matrix weights
    cdef Lattice lattice
    cdef Buffers buffers
    cdef const int64_t* blocks
    cdef const int64_t* block_sequences
    cdef const int64_t* cuts
    cdef const float* messages
    cdef float* new_messages
    cdef float* residuals
    cdef float* pair_residuals
    cdef const float* stiffness
    cdef const float* steps
    cdef float* gaps
    cdef float* chain_weights
    cdef int64_t* chain_tokens
    cdef int64_t* block_chains
    cdef float* runs
    cdef float* pairs
    cdef float* work
    cdef float* one_hot  # [2 W] zeros, with a one at W
    cdef float threshold
    cdef const float* knobs
    cdef Changes changes
    cdef Changes** team

    def __cinit__(self, state, int64_t size):
        cdef int64_t labels = state.weights.labels, width = padded(labels)
        self.owner = state
        self.tokens, self.weights = tokens_of(state.corpus), matrix_of(state.weights)
        self.blocks = int64s_of(state.blocks)
        self.block_sequences = int64s_of(state.block_sequences)
        self.cuts = int64s_of(state.cuts)
        self.messages = floats_of(state.messages)
        self.new_messages = <float*>floats_of(state.new_messages)
        self.residuals = <float*>floats_of(state.residuals)
        self.pair_residuals = <float*>floats_of(state.pair_residuals)
        self.stiffness, self.steps = floats_of(state.stiffness), floats_of(state.steps)
        self.gaps = <float*>floats_of(state.gaps)
        self.knobs = floats_of(state.knobs)
        self.lattice = Lattice(labels)
        self.lattice.reserve(&self.tokens, size)
        self.buffers = Buffers()
        self.chain_weights = self.buffers.floats("chain_weights", size)
        self.chain_tokens = <int64_t*>self.buffers.get("chain_tokens", size * sizeof(int64_t))
        self.block_chains = <int64_t*>self.buffers.get("block_chains", (size + 1) * sizeof(int64_t))
        self.runs = self.buffers.floats("runs", 2 * size)
        self.pairs = self.buffers.floats("pairs", labels * width)
        self.work = self.buffers.floats("work", 3 * width)
        self.one_hot = self.buffers.floats("one_hot", 2 * width)
        self.one_hot[width] = 1
        self.changes = Changes(
            0, <int64_t*>self.buffers.get("tokens", size * sizeof(int64_t)),
            self.buffers.floats("nodes", size * width),
            self.buffers.floats("pair_changes", labels * width),
            self.buffers.floats("vectors", self.tokens.dimensions * width),
        )

    def run(self, list team, int64_t rank, int64_t[::1] barrier, const int64_t[::1] order,
            const int64_t[::1] parts, float threshold):
        """Visit blocks order[parts[p]:parts[p + 1]] for p = rank, rank + len(team), and so on."""
        cdef int64_t member, part = rank, size = len(team)
        self.team = <Changes**>self.buffers.get("team", size * sizeof(Changes*))
        for member in range(size):
            self.team[member] = &(<DualWorker>team[member]).changes
        self.threshold = threshold
        with nogil:
            while part < parts.shape[0] - 1:
                self.propose(&order[0] + parts[part], parts[part + 1] - parts[part])
                if not meet(&barrier[0], size):
                    break
                for member in range(size):
                    self.apply(self.team[member], rank, size)
                if not meet(&barrier[0], size):
                    break
                part += size

    cdef void propose(self, const int64_t* blocks, int64_t count) noexcept nogil:
        cdef int64_t k, width = self.lattice.width
        self.lattice.load_shared_path(&self.weights, &self.tokens)
        self.lattice.load_vector_weights(&self.weights, &self.tokens)
        self.lattice.clear()
        for k in range(count):
            self.block_chains[k] = self.lattice.count
            self.add_block(blocks[k])
        self.block_chains[count] = self.lattice.count
        self.lattice.forward()
        self.lattice.backward()
        self.changes.count = 0
        fill(self.changes.pairs, 0, self.lattice.labels * width)
        fill(self.changes.vectors, 0, self.tokens.dimensions * width)
        for k in range(count):
            self.update_block(blocks[k], self.block_chains[k], self.block_chains[k + 1])

    cdef inline int64_t message(self, int64_t boundary, int64_t side) noexcept nogil:
        """Where the message from the left (0) or the right (1) of a cut is kept."""
        return (2 * self.cuts[boundary] + side) * self.lattice.labels

    cdef void add_block(self, int64_t block) noexcept nogil:
        cdef int64_t sequence = self.block_sequences[block], labels = self.lattice.labels
        cdef int64_t first = self.blocks[block] - (self.cuts[block] >= 0), last
        cdef int64_t stop = self.blocks[block + 1], width = self.lattice.width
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
        """At the token before a cut, the log marginal is the sum of the two messages."""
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

    cdef void update_block(self, int64_t block, int64_t first, int64_t last) noexcept nogil:
        cdef int64_t c, t, token, before = self.changes.count
        cdef const Chain* chain
        cdef float gap = 0, total = 0
        if self.cuts[block] >= 0:
            self.send(block, 1, self.lattice.chains[first].start)
        if self.cuts[block + 1] >= 0:
            self.send(block + 1, 0, self.lattice.chains[last - 1].stop - 1)
        for c in range(first, last):
            chain = self.lattice.chains + c
            token = self.chain_tokens[c] - chain.start
            self.measure_runs(chain, self.tokens.labels + token)
            for t in range(chain.start + (c == first and self.cuts[block] >= 0), chain.stop):
                gap += self.update_token(token + t, t, self.chain_weights[c])
        self.gaps[block] = gap
        if self.tokens.shared_edge_count and self.changes.count > before:
            self.update_pairs(block, first, last)

    cdef void measure_runs(self, const Chain* chain, const int32_t* gold) noexcept nogil:
        """runs[t] = the expected length of the run of wrong labels through t, if t is wrong."""
        cdef int64_t t, width = self.lattice.width
        cdef float* runs = self.runs
        cdef float* onward = self.runs + self.lattice.size
        cdef float wrong, both, right = 0
        cdef float wrong_before = 1 - self.lattice.marginal[chain.start * width + gold[chain.start]]
        runs[chain.start] = 1
        for t in range(chain.start + 1, chain.stop):
            wrong = 1 - self.lattice.marginal[t * width + gold[t]]
            both = min(wrong, wrong_before)
            if not chain.in_log_space:
                both = min(both, wrong + wrong_before - 1 + (
                    self.lattice.alpha[(t - 1) * width + gold[t - 1]]
                    * self.lattice.factors[gold[t - 1] * width + gold[t]]
                    * self.lattice.carry[t * width + gold[t]]))
            both = max(both, 0)
            runs[t] = 1 + runs[t - 1] * (both / (max(wrong, 0) + <float>1e-5))
            onward[t - 1] = both / (max(wrong_before, 0) + <float>1e-5)
            wrong_before = wrong
        for t in range(chain.stop - 2, chain.start - 1, -1):
            right = onward[t] * (1 + right)
            runs[t] += right

    cdef inline float update_token(self, int64_t token, int64_t t, float weight) noexcept nogil:
        """Move a token's stored marginal towards the model's. Return its share of the gap."""
        cdef int64_t j = 0, labels = self.lattice.labels, width = self.lattice.width
        cdef int64_t d, dimensions = self.tokens.dimensions
        cdef int count
        cdef const float* marginal = self.lattice.marginal + t * width
        cdef const float* target = self.one_hot + width - self.tokens.labels[token]
        cdef float* stored = self.residuals + token * labels
        cdef float* change = self.changes.nodes + self.changes.count * width
        cdef float run = 1 + self.knobs[0] * (self.runs[t] - 1)
        cdef vec stiffness = v_splat(weight * run * (
            self.knobs[1] * self.stiffness[2 * token] + (run - 1 + self.knobs[2]) * self.stiffness[2 * token + 1]))
        cdef vec old, new, error, size, damping
        cdef vec errors = v_splat(0), sizes = v_splat(0), squares = v_splat(0)
        while j < width:
            count = <int>min(<int64_t>LANES, labels - j)
            old = v_add(v_load_first(stored + j, count), v_load(target + j))
            new = v_load(marginal + j)
            error = v_sub(new, old)
            size = v_fma(v_min(new, old), v_splat(self.knobs[3]), v_mul(v_max(new, old), v_splat(1 - self.knobs[3])))
            damping = v_div(v_splat(1), v_fma(stiffness, size, v_splat(1)))
            squares = v_fma(error, error, squares)
            error, size = v_mul(error, damping), v_mul(size, damping)
            v_store(change + j, error)
            v_store(self.work + j, size)
            errors, sizes = v_add(errors, error), v_add(sizes, size)
            j += LANES
        cdef float distance = v_sum(squares)
        if not distance > self.threshold:
            return 0
        cdef vec shift = v_splat(-v_sum(errors) / v_sum(sizes))
        j, squares = 0, v_splat(0)
        while j < width:
            count = <int>min(<int64_t>LANES, labels - j)
            error = v_fma(shift, v_load(self.work + j), v_load(change + j))
            v_store_first(stored + j, v_add(v_load_first(stored + j, count), error), count)
            v_store(change + j, v_mul(error, v_splat(weight)))
            squares = v_fma(error, error, squares)
            j += LANES
        for d in range(dimensions):
            add_scaled(self.changes.vectors + d * width, change,
                       self.tokens.vectors[token * dimensions + d], width)
        self.changes.tokens[self.changes.count] = token
        self.changes.count += 1
        return weight * (distance if self.knobs[4] else v_sum(squares))

    cdef void update_pairs(self, int64_t block, int64_t first, int64_t last) noexcept nogil:
        cdef int64_t c, t, i, j, labels = self.lattice.labels, width = self.lattice.width
        cdef float* stored = self.pair_residuals + block * labels * labels
        cdef const int32_t* gold
        cdef int count
        cdef vec old, change, damping = v_splat(self.knobs[5])
        self.lattice.expect_pairs(self.pairs, first, last, self.chain_weights)
        for c in range(first, last):
            gold = self.tokens.labels + self.chain_tokens[c]
            for t in range(1, self.lattice.chains[c].stop - self.lattice.chains[c].start):
                self.pairs[gold[t - 1] * width + gold[t]] -= self.chain_weights[c]
        for i in range(labels):
            j = 0
            while j < labels:
                count = <int>min(<int64_t>LANES, labels - j)
                old = v_load_first(stored + i * labels + j, count)
                change = v_mul(v_sub(v_load(self.pairs + i * width + j), old), damping)
                v_store_first(stored + i * labels + j, v_add(old, change), count)
                v_store(self.changes.pairs + i * width + j,
                        v_add(v_load(self.changes.pairs + i * width + j), change))
                j += LANES

    cdef void apply(self, const Changes* changes, int64_t rank, int64_t team) noexcept nogil:
        """Add a member's changes to the rows that this member owns."""
        cdef const Firings* states = &self.tokens.states
        cdef int64_t n, k, i, row, width = self.lattice.width
        for n in range(changes.count):
            for k in range(states.offsets[changes.tokens[n]], states.offsets[changes.tokens[n] + 1]):
                row = states.rows[k]
                if owner(row, team) == rank:
                    add_to_row(&self.weights, row, changes.nodes + n * width,
                               -self.steps[row] * (states.values[k] if states.values else 1))
        for k in range(self.tokens.dimensions):
            row = self.tokens.vector_rows[k]
            if row >= 0 and owner(row, team) == rank:
                add_to_row(&self.weights, row, changes.vectors + k * width, -self.steps[row])
        for k in range(self.tokens.shared_edge_count):
            for i in range(self.lattice.labels):
                row = self.tokens.shared_edges[k] + i
                if owner(row, team) == rank:
                    add_to_row(&self.weights, row, changes.pairs + i * width, -self.steps[row])


cdef inline int64_t owner(int64_t row, int64_t team) noexcept nogil:
    """Rows are dealt out in sixteens, so that two threads seldom write to one cache line."""
    return (((row >> 4) * 40503) & 0xFFFF) * team >> 16


def sum_over_features(corpus, const float[:, ::1] per_row, float[:, ::1] out):
    """out[token] = the sum over its node features of value^2 * per_row[row], for two columns."""
    cdef Tokens tokens = tokens_of(corpus)
    cdef int64_t t, k, row
    cdef float value, first, second
    with nogil:
        for t in range(out.shape[0]):
            first = second = 0
            for k in range(tokens.states.offsets[t], tokens.states.offsets[t + 1]):
                row = tokens.states.rows[k]
                value = tokens.states.values[k] * tokens.states.values[k] if tokens.states.values else 1
                first, second = first + value * per_row[row, 0], second + value * per_row[row, 1]
            for k in range(tokens.dimensions):
                row, value = tokens.vector_rows[k], tokens.vectors[t * tokens.dimensions + k]
                if row >= 0:
                    first += value * value * per_row[row, 0]
                    second += value * value * per_row[row, 1]
            out[t, 0], out[t, 1] = first, second


def drift(float[::1] weights, float[::1] anchors, const float[::1] pulls, float rate):
    """Move each anchor towards its weight, which follows by its `pull` of that distance."""
    cdef int64_t j
    cdef float move
    with nogil:
        for j in range(anchors.shape[0]):
            move = rate * (weights[j] - anchors[j])
            anchors[j] += move
            weights[j] += pulls[j] * move
