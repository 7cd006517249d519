# The lattice: scores in, and out come alpha and beta, expectations, Viterbi and n-best.
# kernels/_engine.pyx includes this file, and is compiled once for each instruction set.
#
# A lattice holds several chains end to end, N positions in all. With L labels, every row is
# padded to W floats, and a padding score is minus infinity.
#
#     node[N, W]                  the score of label j at position t
#     path[L, W] or [N, L, W]     the score of label i at t - 1 followed by j at t
#
# docs/mathematics.md derives the recurrences; see also Sutton and McCallum (2012), section 4.1.

# The scaled recursion loses terms below 1e-38. Such a term is at most 1e-38 / FLOOR^2 of a later
# sum if no predicted value falls under FLOOR. A chain where one does is redone in log space.
cdef float FLOOR = 1e-15

cdef enum:
    ROWS_AHEAD = 64  # rows of weights on their way from memory

cdef struct Chain:
    int64_t start
    int64_t stop
    double log_z
    double pending  # a factor of Z whose logarithm is not yet in log_z
    bint in_log_space


@cython.final
cdef class Lattice:
    """One thread's workspace. Call `reserve` with the GIL; the rest needs none."""

    cdef Buffers buffers
    cdef int64_t labels, width, size, count
    cdef int64_t capacity, path_step, dimensions
    cdef Chain* chains
    cdef int64_t* running  # the chains still running at one step, and their positions
    cdef int64_t* positions
    cdef float* blank  # [W] zero scores, with their padding
    cdef float* scratch  # [W]
    cdef float* shared_path  # [L, W]
    cdef float* vector_weights  # [D, W]
    cdef float* node
    cdef float* path
    cdef bint factors_ready
    cdef float path_peak
    cdef float* shared_factors  # [L, W] exp(shared_path - path_peak)
    cdef float* factors_transposed
    cdef float* factors  # shaped as `path`: its exponentials, over the largest of each table
    cdef float* alpha  # [N, W] scaled to sum to 1, or logs whose largest is 0
    cdef float* beta
    cdef float* carry  # [N, W] exp(node), and after the backward pass that times beta
    cdef float* marginal  # [N, W]
    cdef float* alpha_scale  # [N] the factor applied to a row, or the log taken from it
    cdef float* beta_scale
    cdef double* best  # [N, W] Viterbi's table
    cdef bint ranges_ready
    cdef float* ranges  # [2, L] the highest and the lowest shared path score from each label
    cdef int32_t* contenders  # [L]
    cdef Detour* heap
    cdef int64_t heap_size

    def __cinit__(self, int64_t labels):
        cdef int64_t j, width = padded(labels)
        self.labels, self.width = labels, width
        self.buffers = Buffers()
        self.blank = self.buffers.floats("blank", width)
        self.scratch = self.buffers.floats("scratch", width)
        self.shared_path = self.buffers.floats("shared_path", labels * width)
        self.shared_factors = self.buffers.floats("shared_factors", labels * width)
        self.factors_transposed = self.buffers.floats("factors_transposed", labels * width)
        self.ranges = self.buffers.floats("ranges", 2 * labels)
        self.contenders = <int32_t*>self.buffers.get("contenders", labels * sizeof(int32_t))
        for j in range(labels, width):
            self.blank[j] = -INFINITY

    cdef int reserve(self, const Tokens* tokens, int64_t size) except -1:
        """Make room for `size` positions. Pages that a job does not touch cost no memory."""
        cdef int64_t width = self.width
        cdef int64_t path_step = self.labels * width if tokens.edges.offsets else 0
        if tokens.dimensions > self.dimensions:
            self.vector_weights = self.buffers.floats("vector_weights", tokens.dimensions * width)
            self.dimensions = tokens.dimensions
        if size <= self.capacity and path_step == self.path_step:
            return 0
        limits.check(size * (28 * width + 8 * path_step), limits.LATTICE_BYTES,
                     "bytes of one sequence's lattice")
        self.capacity = 0
        self.chains = <Chain*>self.buffers.get("chains", size * sizeof(Chain))
        self.running = <int64_t*>self.buffers.get("running", size * sizeof(int64_t))
        self.positions = <int64_t*>self.buffers.get("positions", size * sizeof(int64_t))
        self.node = self.buffers.floats("node", size * width)
        self.path, self.factors = self.shared_path, self.shared_factors
        if path_step:
            self.path = self.buffers.floats("path", size * path_step)
            self.factors = self.buffers.floats("factors", size * path_step)
        self.alpha = self.buffers.floats("alpha", size * width)
        self.beta = self.buffers.floats("beta", size * width)
        self.carry = self.buffers.floats("carry", size * width)
        self.marginal = self.buffers.floats("marginal", size * width)
        self.alpha_scale = self.buffers.floats("alpha_scale", size)
        self.beta_scale = self.buffers.floats("beta_scale", size)
        self.best = <double*>self.buffers.get("best", size * width * sizeof(double))
        self.capacity, self.path_step = size, path_step
        return 0

    # Building

    cdef void load_shared_path(self, const Matrix* weights, const Tokens* tokens) noexcept nogil:
        """Sum the edge features that fire everywhere. Call it whenever the weights change."""
        cdef int64_t i
        for i in range(self.labels):
            scale(self.shared_path + i * self.width, self.blank, 1, self.width)
            gather(self.shared_path + i * self.width, weights, tokens.shared_edges, NULL,
                   tokens.shared_edge_count, i)
        self.factors_ready = self.ranges_ready = False

    cdef void load_vector_weights(self, const Matrix* weights, const Tokens* tokens) noexcept nogil:
        cdef int64_t d
        for d in range(tokens.dimensions):
            fill(self.vector_weights + d * self.width, 0, self.width)
            if tokens.vector_rows[d] >= 0:
                gather(self.vector_weights + d * self.width, weights, tokens.vector_rows + d,
                       NULL, 1, 0)

    cdef inline void clear(self) noexcept nogil:
        self.size = self.count = 0

    cdef void add_chain(self, const Matrix* weights, const Tokens* tokens, int64_t first,
                        int64_t last) noexcept nogil:
        """Append the scores of tokens [first, last), which is not empty."""
        cdef int64_t t, i, start, width = self.width
        cdef const Firings* states = &tokens.states
        cdef const Firings* edges = &tokens.edges
        cdef float* node = self.node + self.size * width
        cdef float* row
        cdef int64_t goal, fetched = states.offsets[first]
        for t in range(first, last):
            row, start = node + (t - first) * width, states.offsets[t]
            goal = min(states.offsets[t + 1] + ROWS_AHEAD, states.offsets[last])
            prefetch_rows(weights, states.rows + fetched, goal - fetched)
            fetched = goal
            scale(row, self.blank, 1, width)
            gather(row, weights, states.rows + start,
                   states.values + start if states.values else NULL,
                   states.offsets[t + 1] - start, 0)
        if tokens.dimensions:
            product(node, tokens.vectors + first * tokens.dimensions, self.vector_weights, NULL,
                    last - first, tokens.dimensions, width, tokens.dimensions, 1, True)
        if edges.offsets:
            for t in range(first + 1, last):
                row, start = self.path_into(self.size + t - first), edges.offsets[t]
                memcpy(row, self.shared_path, self.path_step * sizeof(float))
                for i in range(self.labels):
                    gather(row + i * width, weights, edges.rows + start, NULL,
                           edges.offsets[t + 1] - start, i)
        self.chains[self.count] = Chain(self.size, self.size + last - first, 0, 1, False)
        self.size += last - first
        self.count += 1

    cdef inline float* path_into(self, int64_t t) noexcept nogil:
        return self.path + t * self.path_step

    cdef inline float* factors_into(self, int64_t t) noexcept nogil:
        return self.factors + t * self.path_step

    cdef double score(self, const Chain* chain, const int32_t* labels) noexcept nogil:
        """The score of one labelling of a chain."""
        cdef int64_t t, k
        cdef double total = self.node[chain.start * self.width + labels[0]]
        for t in range(chain.start + 1, chain.stop):
            k = t - chain.start
            total += (<double>self.path_into(t)[labels[k - 1] * self.width + labels[k]]
                      + self.node[t * self.width + labels[k]])
        return total

    # Alpha and beta in log space: the definition

    cdef void log_forward(self, Chain* chain) noexcept nogil:
        """alpha[t, j] = node[t, j] + log sum over i of exp(alpha[t - 1, i] + path[i, j])."""
        cdef int64_t t, j, width = self.width
        cdef float* row = self.alpha
        chain.in_log_space = True
        chain.log_z = 0
        for t in range(chain.start, chain.stop):
            row = self.alpha + t * width
            if t == chain.start:
                fill(row, 0, width)
            else:
                self.log_product(row, row - width, self.path_into(t))
            add_rows(row, row, self.node + t * width, 0, width)
            self.alpha_scale[t] = largest(row, width)
            chain.log_z += self.alpha_scale[t]
            if self.alpha_scale[t] > -INFINITY:
                for j in range(self.labels):
                    row[j] -= self.alpha_scale[t]
        chain.log_z += log(exponentiate(self.scratch, row, 0, width))

    cdef inline void log_product(self, float* out, const float* left,
                                 const float* path) noexcept nogil:
        cdef int64_t i, j = 0, width = self.width
        cdef vec peak, total, term
        while j < width:
            peak, total = v_splat(-INFINITY), v_splat(0)
            for i in range(self.labels):
                peak = v_max(v_add(v_splat(left[i]), v_load(path + i * width + j)), peak)
            for i in range(self.labels):
                term = v_add(v_splat(left[i]), v_load(path + i * width + j))
                total = v_add(total, v_exp(v_sub(term, peak)))
            v_store(out + j, peak)
            v_store(self.scratch + j, total)
            j += LANES
        for j in range(self.labels):
            out[j] += log_or_minus_infinity(self.scratch[j])

    cdef void log_backward(self, const Chain* chain) noexcept nogil:
        """beta[t - 1, i] = log sum over j of exp(path[i, j] + node[t, j] + beta[t, j])."""
        cdef int64_t t, i, width = self.width
        cdef float* terms = self.scratch
        cdef float* row
        cdef float peak
        for t in range(chain.stop - 1, chain.start - 1, -1):
            row = self.beta + t * width
            scale(row, self.blank, 1, width)
            if t < chain.stop - 1:
                for i in range(self.labels):
                    add_rows(terms, self.path_into(t + 1) + i * width,
                             self.carry + (t + 1) * width, 0, width)
                    peak = largest(terms, width)
                    row[i] = peak + log_or_minus_infinity(exponentiate(terms, terms, peak, width))
            self.beta_scale[t] = largest(row, width)
            add_rows(row, row, self.blank, -self.beta_scale[t], width)
            add_rows(self.carry + t * width, row, self.node + t * width, 0, width)
            add_rows(terms, row, self.alpha + t * width, 0, width)
            peak = largest(terms, width)
            scale(self.marginal + t * width, terms, 1 / exponentiate(terms, terms, peak, width),
                  width)

    # The same, with one log offset factored out of each position. All chains advance in step, so
    # that with a shared path each step is one matrix product.

    cdef void prepare_factors(self) noexcept nogil:
        cdef int64_t i, j, width = self.width
        self.path_peak = largest(self.shared_path, self.labels * width)
        exponentiate(self.factors, self.shared_path, self.path_peak, self.labels * width)
        for i in range(self.labels):
            for j in range(self.labels):
                self.factors_transposed[j * width + i] = self.factors[i * width + j]
        self.factors_ready = True

    cdef inline void step_forward(self, int64_t count) noexcept nogil:
        """alpha[t] = alpha[t - 1] @ factors[t], at the positions of the running chains."""
        cdef int64_t k, t, labels = self.labels, width = self.width
        cdef float peak
        if not self.path_step:
            product(self.alpha, self.alpha - width, self.factors, self.positions, count, labels,
                    width, width, 1, False)
            return
        for k in range(count):
            t = self.positions[k]
            peak = largest(self.path_into(t), self.path_step)
            exponentiate(self.factors_into(t), self.path_into(t), peak, self.path_step)
            self.chains[self.running[k]].log_z += peak
            product(self.alpha, self.alpha - width, self.factors_into(t), &t, 1, labels, width,
                    width, 1, False)

    cdef inline void step_backward(self, int64_t count) noexcept nogil:
        """beta[t] = factors[t + 1] @ carry[t + 1], at the positions of the running chains."""
        cdef int64_t k, t, i, width = self.width
        if not self.path_step:
            product(self.beta, self.carry + width, self.factors_transposed, self.positions, count,
                    self.labels, width, width, 1, False)
            return
        for k in range(count):
            t = self.positions[k]
            fill(self.beta + t * width, 0, width)
            for i in range(self.labels):
                self.beta[t * width + i] = multiply_rows(
                    self.scratch, self.factors_into(t + 1) + i * width,
                    self.carry + (t + 1) * width, width)

    cdef inline int64_t keep_running(self, int64_t count, int64_t step,
                                     bint backwards) noexcept nogil:
        """Keep the scaled chains that are longer than `step`, and set their positions."""
        cdef int64_t k, kept = 0
        cdef const Chain* chain
        for k in range(count):
            self.running[kept] = self.running[k] if step else k
            chain = self.chains + self.running[kept]
            self.positions[kept] = chain.stop - 1 - step if backwards else chain.start + step
            kept += (step < chain.stop - chain.start) & (not chain.in_log_space)
        return kept

    cdef void scaled_forward(self) noexcept nogil:
        """alpha[t] is proportional to (alpha[t - 1] @ exp(path)) * exp(node[t])."""
        cdef int64_t c, k, t, j, step = 0, count = self.count, width = self.width
        cdef Chain* chain
        cdef float* row
        cdef float peak, total
        cdef double peaks
        cdef vec floor, shortfall
        for c in range(count):
            chain = self.chains + c
            peaks = 0 if self.path_step else <double>self.path_peak * (chain.stop - chain.start - 1)
            for t in range(chain.start, chain.stop):
                peak = largest(self.node + t * width, width)
                exponentiate(self.carry + t * width, self.node + t * width, peak, width)
                peaks += peak
            chain.log_z, chain.pending, chain.in_log_space = peaks, 1, not isfinite(peaks)
            fill(self.alpha + chain.start * width, 1, width)
        while True:
            count = self.keep_running(count, step, False)
            if not count:
                break
            if step:
                self.step_forward(count)
            for k in range(count):
                chain, t = self.chains + self.running[k], self.positions[k]
                row, shortfall, j = self.alpha + t * width, v_splat(0), 0
                while j < width:
                    floor = v_add(v_splat(FLOOR), v_load(self.blank + j))  # none for the padding
                    shortfall = v_max(v_sub(floor, v_load(row + j)), shortfall)
                    j += LANES
                chain.in_log_space = v_largest(shortfall) > 0
                total = multiply_rows(row, row, self.carry + t * width, width)
                self.alpha_scale[t] = 1 / total
                scale(row, row, 1 / total, width)
                chain.pending *= total
                if step % 16 == 15:  # FLOOR ** 16 is still a float64
                    chain.log_z += log(chain.pending)
                    chain.pending = 1
            step += 1

    cdef void scaled_backward(self) noexcept nogil:
        """beta[t - 1] = exp(path) @ (exp(node[t]) * beta[t]), under alpha's scale factors."""
        cdef int64_t k, t, step = 0, count = self.count, width = self.width
        cdef float* row
        while True:
            count = self.keep_running(count, step, True)
            if not count:
                break
            if step:
                self.step_backward(count)
            for k in range(count):
                t = self.positions[k]
                row = self.beta + t * width
                if not step:
                    fill(row, 1, width)
                elif step % 8 == 0:  # or rounding errors would add up along a long chain
                    scale(row, row, 1 / multiply_rows(self.scratch, row, self.alpha + t * width,
                                                      width), width)
                multiply_rows(self.marginal + t * width, row, self.alpha + t * width, width)
                scale(row, row, self.alpha_scale[t], width)
                multiply_rows(self.carry + t * width, self.carry + t * width, row, width)
            step += 1

    cdef void forward(self) noexcept nogil:
        """Set each chain's log_z, by the scaled recursion wherever that is exact."""
        cdef int64_t c
        if not (self.path_step or self.factors_ready):
            self.prepare_factors()
        self.scaled_forward()
        for c in range(self.count):
            if self.chains[c].in_log_space:
                self.log_forward(self.chains + c)
            else:
                self.chains[c].log_z += log(self.chains[c].pending)

    cdef void backward(self) noexcept nogil:
        """Set the marginals. Call it after `forward`."""
        cdef int64_t c
        self.scaled_backward()
        for c in range(self.count):
            if self.chains[c].in_log_space:
                self.log_backward(self.chains + c)

    # Expectations of label pairs

    cdef inline void pair_marginals(self, float* out, const Chain* chain, int64_t t,
                                    int64_t i) noexcept nogil:
        """out[j] = P(label i at t - 1, label j at t)."""
        cdef int64_t width = self.width
        cdef float before = self.marginal[(t - 1) * width + i]
        if not chain.in_log_space:
            scale(out, self.factors_into(t) + i * width, self.alpha[(t - 1) * width + i], width)
            multiply_rows(out, out, self.carry + t * width, width)
        elif before > 0:
            add_rows(out, self.path_into(t) + i * width, self.carry + t * width, 0, width)
            scale(out, out, before / exponentiate(out, out, largest(out, width), width), width)
        else:
            fill(out, 0, width)

    cdef inline float pair_marginal(self, const Chain* chain, int64_t t, int64_t i,
                                    int64_t j) noexcept nogil:
        cdef int64_t width = self.width
        if not chain.in_log_space:
            return (self.alpha[(t - 1) * width + i] * self.factors_into(t)[i * width + j]
                    * self.carry[t * width + j])
        self.pair_marginals(self.scratch, chain, t, i)
        return self.scratch[j]

    cdef void expect_pairs(self, float* out, int64_t first, int64_t last,
                           const float* weights) noexcept nogil:
        """out[L, W] = expected label pair counts in chains [first, last), each times its weight.

        It needs a shared path, and spoils `carry`.
        For scaled chains it is exp(path) * (alpha[:-1].T @ carry[1:]).
        """
        cdef int64_t c, t, i, start = self.chains[first].start, width = self.width
        cdef const Chain* chain
        fill(out, 0, self.labels * width)
        for c in range(first, last):
            chain = self.chains + c
            if chain.in_log_space:
                start = chain.stop
                continue
            fill(self.carry + chain.start * width, 0, width)
            if weights[c] != 1:
                scale(self.carry + chain.start * width, self.carry + chain.start * width,
                      weights[c], (chain.stop - chain.start) * width)
            if c + 1 == last or chain[1].in_log_space:
                product(out, self.alpha + start * width, self.carry + (start + 1) * width, NULL,
                        self.labels, chain.stop - start - 1, width, 1, width, True)
        multiply_rows(out, out, self.factors, self.labels * width)
        for c in range(first, last):
            if self.chains[c].in_log_space:
                for t in range(self.chains[c].start + 1, self.chains[c].stop):
                    for i in range(self.labels):
                        self.pair_marginals(self.scratch, self.chains + c, t, i)
                        add_scaled(out + i * width, self.scratch, weights[c], width)

    # Viterbi and n-best

    cdef double viterbi(self, const Chain* chain, int32_t* out) noexcept nogil:
        """best[t, j] = node[t, j] + max over i of (best[t - 1, i] + path[i, j]), in float64.

        Write the best labelling and return its score. The lowest label wins a tie.
        """
        cdef int64_t t, j, width = self.width, last = chain.stop - 1
        cdef bint prunes = self.labels > 3 * LANES and not self.path_step
        cdef double* row
        if prunes and not self.ranges_ready:
            self.prepare_ranges()
        for j in range(self.labels):
            self.best[chain.start * width + j] = self.node[chain.start * width + j]
        for t in range(chain.start + 1, chain.stop):
            row = self.best + t * width
            if prunes:
                max_plus(row, row - width, self.path, self.node + t * width, self.contenders,
                         self.find_contenders(row - width), self.labels, width)
            else:
                max_plus(row, row - width, self.path_into(t), self.node + t * width, NULL,
                         self.labels, self.labels, width)
        self.backtrack(chain, out, last, False)
        return self.best[last * width + out[last - chain.start]]

    cdef void prepare_ranges(self) noexcept nogil:
        cdef int64_t i
        cdef const float* row
        for i in range(self.labels):
            row = self.path + i * self.width
            self.ranges[i] = largest(row, self.width)
            scale(self.scratch, row, -1, self.width)
            memcpy(self.scratch + self.labels, self.blank + self.labels,
                   (self.width - self.labels) * sizeof(float))
            self.ranges[self.labels + i] = -largest(self.scratch, self.width)
        self.ranges_ready = True

    cdef inline int64_t find_contenders(self, const double* best) noexcept nogil:
        """List the labels whose best step onward is no worse than another label's worst."""
        cdef int64_t i, count = 0
        cdef double floor = -INFINITY
        for i in range(self.labels):
            floor = max(floor, best[i] + self.ranges[self.labels + i])
        for i in range(self.labels):
            self.contenders[count] = <int32_t>i
            count += best[i] + self.ranges[i] >= floor
        return count

    cdef inline const float* onward(self, const Chain* chain, const int32_t* labels, int64_t t,
                                    int64_t* step) noexcept nogil:
        """The path scores from each label at t into the label that `labels` has at t + 1."""
        if t + 1 == chain.stop:
            step[0] = 0
            return self.blank
        step[0] = self.width
        return self.path_into(t + 1) + labels[t + 1 - chain.start]

    cdef void backtrack(self, const Chain* chain, int32_t* labels, int64_t last,
                        bint rejoins) noexcept nogil:
        """Fill positions up to `last` with the best way into the labels after it.

        With `rejoins` they hold a best way already, which is right from where the two meet.
        """
        cdef int64_t t, i, step, winner
        cdef double value, top
        cdef const float* onward
        for t in range(last, chain.start - 1, -1):
            onward, top, winner = self.onward(chain, labels, t, &step), -INFINITY, 0
            for i in range(self.labels):
                value = self.best[t * self.width + i] + onward[i * step]
                winner = i if value > top else winner
                top = value if value > top else top
            if rejoins and labels[t - chain.start] == winner:
                break
            labels[t - chain.start] = <int32_t>winner

    cdef int reserve_ranks(self, int64_t length, int64_t ranks) except -1:
        self.heap = <Detour*>self.buffers.get("heap", length * ranks * sizeof(Detour))
        return 0

    cdef void nbest(self, const Chain* chain, int64_t ranks, int32_t* out, int64_t rank_step,
                    double* scores) noexcept nogil:
        """Backward A*. Rank r goes to out[r * rank_step:]. Missing ranks score minus infinity.

        A hypothesis is expanded lazily: it pushes only its next-best label at each position.
        """
        cdef int64_t rank, t, last = chain.stop - 1
        cdef int32_t* labels = out
        cdef Detour detour
        for rank in range(ranks):
            scores[rank] = -INFINITY
        scores[0] = self.viterbi(chain, out)
        self.heap_size = 0
        for rank in range(1, ranks):
            for t in range(chain.start, last + 1):
                self.push_runner_up(chain, labels, t, rank - 1, scores[rank - 1])
            if not self.heap_size:
                break
            detour = pop_detour(self.heap, &self.heap_size)
            labels, last = out + rank * rank_step, detour.position
            memcpy(labels, out + detour.parent * rank_step,
                   (chain.stop - chain.start) * sizeof(int32_t))
            labels[last - chain.start] = detour.label
            self.backtrack(chain, labels, last - 1, True)
            scores[rank] = detour.score

    cdef inline void push_runner_up(self, const Chain* chain, const int32_t* labels, int64_t t,
                                    int64_t rank, double score) noexcept nogil:
        cdef int64_t i, step, winner = 0, current = labels[t - chain.start]
        cdef const float* onward = self.onward(chain, labels, t, &step)
        cdef const double* best = self.best + t * self.width
        cdef double value, top = -INFINITY, ceiling = best[current] + onward[current * step]
        for i in range(self.labels):
            value = best[i] + onward[i * step]
            if (value > top) & ((value < ceiling) | ((value == ceiling) & (i > current))):
                top, winner = value, i
        if top > -INFINITY:
            push_detour(self.heap, &self.heap_size,
                        Detour(score - (ceiling - top), t, <int32_t>rank, <int32_t>winner))


cdef inline float log_or_minus_infinity(float value) noexcept nogil:
    return logf(value) if value > 0 else -INFINITY
