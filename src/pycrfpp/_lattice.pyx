"""The lattice: scores go in, and out come alpha and beta, expectations, best labellings, samples.

_lattice.pxd defines the terms and gives each array's shape. The recurrences are those of Sutton
and McCallum (2012), section 4.1, and the scaling is that of their section 4.3.
"""

cimport cython
from libc.math cimport INFINITY, exp, isfinite, log
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from pycrfpp._agenda cimport Hypothesis, pop, push
from pycrfpp._beam cimport Beam, add_pairs_in_beam, step_in_beam
from pycrfpp._contenders cimport Contenders, find_contenders
from pycrfpp.kernels cimport row_kernels
from pycrfpp.kernels.tables cimport Table, table_kernels
from pycrfpp.support.memory cimport allocate

from pycrfpp import limits
from pycrfpp.kernels import variant_for

# The scaled recursion loses terms below 1e-38, or in float64 below 1e-308. If every entry of
# alpha[t - 1] @ exp(path) is above the floor, a lost term is at most 1e-38 / floor^2 of any later
# sum, which is less than a rounding error. A chain where one is not is done again in log space.
cdef double FLOAT32_FLOOR = 1e-15, FLOAT64_FLOOR = 1e-140
# Scale factors are multiplied up, to save logarithms, while the next cannot overflow the product.
cdef double LARGEST_PRODUCT = 1e150

cdef enum:
    CORRECTION_STEPS = 8  # beta is renormalised this often, or rounding errors would add up
    PRUNING_LABELS = 12  # with more, it pays Viterbi to drop hopeless predecessors first


@cython.final
cdef class Lattice:
    """One thread's workspace for chains over this many labels. A row has room for `columns`."""

    def __cinit__(self, int64_t labels, bint float64=False, int64_t columns=0):
        self.variant = variant_for(labels, float64)
        self.kernels = row_kernels(self.variant)[0]
        self.table_kernels = table_kernels(self.variant)[0]
        cdef int64_t j, lanes = self.kernels.lanes
        cdef int64_t width = (max(labels, columns) + lanes - 1) // lanes * lanes
        cdef int64_t row = width * self.kernels.item_size
        self.labels, self.width, self.arrays = labels, width, {}
        self.blank = allocate(self.arrays, "blank", row)
        self.floors = allocate(self.arrays, "floors", row)
        self.scratch = allocate(self.arrays, "scratch", row)
        self.shared_path = allocate(self.arrays, "shared_path", labels * row)
        self.transposed_potential = allocate(self.arrays, "transposed_potential", labels * row)
        self.contenders = Contenders(
            &self.kernels, labels, width, self.shared_path,
            allocate(self.arrays, "margins", (labels + 3) * row),
            <double*>allocate(self.arrays, "lowest", labels * sizeof(double)),
            <int64_t*>allocate(self.arrays, "leads", labels * sizeof(int64_t)),
            <int32_t*>allocate(self.arrays, "found", 2 * width * sizeof(int32_t)), False)
        self.beam = Beam(0, &self.kernels, &self.table_kernels, labels, width,
                         self.contenders.found, <float*>allocate(self.arrays, "beam", 2 * row),
                         NULL)
        for j in range(labels):
            self.put(self.floors, j, FLOAT64_FLOOR if float64 else FLOAT32_FLOOR)
        for j in range(labels, width):
            self.put(self.blank, j, -INFINITY)

    cdef int reserve(self, int64_t size, bint paths_vary) except -1:
        """Make room for `size` positions. Pages that a job does not touch cost no memory."""
        cdef int64_t item = self.kernels.item_size, rows = size * self.width
        cdef int64_t path_step = self.labels * self.width if paths_vary else 0
        cdef int64_t tables = size * path_step if paths_vary else self.labels * self.width
        if size <= self.capacity and path_step == self.path_step:
            return 0
        limits.check(rows * (5 * item + sizeof(double) + sizeof(int32_t))
                     + 2 * size * path_step * item,
                     limits.LATTICE_BYTES, "bytes of one sequence's lattice")
        self.capacity = self.potentials_ready = 0
        self.chains = <Chain*>allocate(self.arrays, "chains", size * sizeof(Chain))
        self.positions = <int64_t*>allocate(self.arrays, "positions", size * sizeof(int64_t))
        self.remaining = <int64_t*>allocate(self.arrays, "remaining", size * sizeof(int64_t))
        self.beam.crowded = <int64_t*>allocate(self.arrays, "crowded", size * sizeof(int64_t))
        self.node = allocate(self.arrays, "node", rows * item)
        self.path = allocate(self.arrays, "path", tables * item) if paths_vary else self.shared_path
        self.path_potential = allocate(self.arrays, "path_potential", tables * item)
        self.tables = <Table*>allocate(self.arrays, "tables", size * sizeof(Table))
        self.potential = allocate(self.arrays, "potential", rows * item)
        self.alpha = allocate(self.arrays, "alpha", rows * item)
        self.beta = allocate(self.arrays, "beta", rows * item)
        self.marginal = allocate(self.arrays, "marginal", rows * item)
        self.alpha_scale = <double*>allocate(self.arrays, "alpha_scale", size * sizeof(double))
        self.beta_scale = <double*>allocate(self.arrays, "beta_scale", size * sizeof(double))
        self.best = <double*>allocate(self.arrays, "best", rows * sizeof(double))
        self.came_from = <int32_t*>allocate(self.arrays, "came_from", rows * sizeof(int32_t))
        self.capacity, self.path_step = size, path_step
        return 0

    cdef int reserve_nbest(self, int64_t length, int64_t ranks) except -1:
        """Make room to list so many labellings of a chain of this length."""
        self.agenda = <Hypothesis*>allocate(self.arrays, "agenda",
                                            length * ranks * sizeof(Hypothesis))
        return 0

    # Building

    cdef void clear(self) noexcept nogil:
        """Remove all chains. The shared path scores stay."""
        self.size = self.count = 0

    cdef void set_shared_path(self, const void* path) noexcept nogil:
        """Copy path[L, L]. Pass NULL after writing to `shared_path` in place."""
        if path:
            copy_padded(self, self.shared_path, path, self.labels)
        self.potentials_ready = self.contenders.ready = False
        self.sparse = NULL

    cdef Chain* add_chain(self, int64_t length) noexcept nogil:
        """Append a chain of one position or more, whose scores the caller writes in place."""
        self.chains[self.count] = Chain(self.size, self.size + length, 0, False, False)
        self.size += length
        self.count += 1
        return self.chains + self.count - 1

    cdef Chain* buildLattice(self, const void* node, const void* path,
                             int64_t length) noexcept nogil:
        """Append a chain with a copy of node[length, L].

        `path` is [length - 1, L, L] if the paths vary, and else it is not read.
        """
        cdef Chain* chain = self.add_chain(length)
        copy_padded(self, self.row(self.node, chain.start), node, length)
        if self.path_step:
            copy_padded(self, self.table(self.path, chain.start + 1), path,
                        (length - 1) * self.labels)
        return chain

    cdef double score(self, const Chain* chain, const int32_t* labels) noexcept nogil:
        """Return the sum over t of node[t, y[t]] + path[t, y[t - 1], y[t]], for y = labels."""
        cdef int64_t t, k, width = self.width
        cdef double step, total = self.get(self.node, chain.start * width + labels[0])
        for t in range(chain.start + 1, chain.stop):
            k = t - chain.start
            if chain.potentials_given:
                step = log(self.path_potential_at(t, labels[k - 1], labels[k]))
            else:
                step = self.get(self.table(self.path, t), labels[k - 1] * width + labels[k])
            total += step + self.get(self.node, t * width + labels[k])
        return total

    # Alpha and beta in log space: the definition, at L x L exponentials a position

    cdef void log_alpha(self, Chain* chain) noexcept nogil:
        """alpha[t, j] = node[t, j] + log sum over i of exp(alpha[t - 1, i] + path[t, i, j]).

        Each row's largest entry is moved to `alpha_scale`, so a long chain loses no digits.
        """
        cdef int64_t t, width = self.width
        cdef void* row = NULL
        chain.in_log_space, chain.log_z = True, 0
        for t in range(chain.start, chain.stop):
            row = self.row(self.alpha, t)
            if t == chain.start:
                self.kernels.fill(row, 0, width)
            else:
                self.kernels.log_product(row, self.row(self.alpha, t - 1),
                                         self.table(self.path, t), self.labels, width)
            self.alpha_scale[t] = add_node(self, row, row, t)
            self.alpha_scale[t] += remove_peak(self, row)
            chain.log_z += self.alpha_scale[t]
        chain.log_z += log(self.kernels.exponentiate(self.scratch, row, 0, width))

    cdef void log_beta(self, const Chain* chain) noexcept nogil:
        """beta[t - 1, i] = log sum over j of exp(path[t, i, j] + node[t, j] + beta[t, j]).

        The marginals at t are the softmax of alpha[t] + beta[t].
        """
        cdef int64_t t, i, width = self.width
        cdef void* terms = self.scratch
        cdef void* row
        cdef double peak, node_peak = 0
        for t in range(chain.stop - 1, chain.start - 1, -1):
            row = self.row(self.beta, t)
            self.kernels.scale(row, self.blank, 1, width)
            for i in range(self.labels if t < chain.stop - 1 else 0):
                self.kernels.add(terms, self.row(self.table(self.path, t + 1), i),
                                 self.row(self.potential, t + 1), 0, width)
                peak = self.kernels.largest(terms, width)
                self.put(row, i, peak + log(self.kernels.exponentiate(terms, terms, peak, width)))
            self.beta_scale[t] = node_peak + remove_peak(self, row)
            node_peak = add_node(self, self.row(self.potential, t), row, t)
            softmax_of_sum(self, self.row(self.marginal, t), row, self.row(self.alpha, t), 1)

    # The same with a scale factor for each position, at L exponentials and a matrix product. All
    # chains advance in step, so that with a shared path each step is one product.

    cdef void calcAlpha(self) noexcept nogil:
        """Set alpha and each chain's log_z, in log space wherever scaling would not be exact.

            alpha[t] = (alpha[t - 1] @ exp(path[t])) * exp(node[t]) * alpha_scale[t]
            log Z = -(sum over t of log alpha_scale[t])
        """
        cdef int64_t c, t, running = self.count, labels = self.labels, width = self.width
        cdef const void* previous = self.row(self.alpha, -1)
        cdef Chain* chain
        cdef double factor
        for c in range(self.count):
            chain = self.chains + c
            chain.log_z = exponentiate_scores(self, chain)
            self.kernels.fill(self.row(self.alpha, chain.start), 1, width)
            self.positions[c], self.remaining[c] = chain.start, chain.stop - chain.start
        while running:
            self.kernels.normalise_alpha(self.alpha, self.alpha_scale, self.potential, self.floors,
                                         self.positions, running, width)
            running = advance(self, running, 1)
            if self.path_step:
                self.table_kernels.forward(self.alpha, previous, self.tables, self.positions,
                                           running, labels, width)
            else:
                step_shared(self, self.alpha, previous, running, False)
        for c in range(self.count):
            chain, factor = self.chains + c, 1
            for t in range(chain.start, chain.stop):
                factor *= self.alpha_scale[t]
                if not 1 / LARGEST_PRODUCT < factor < LARGEST_PRODUCT or t == chain.stop - 1:
                    chain.log_z, factor = chain.log_z - log(factor), 1
            chain.in_log_space = False
            if not isfinite(chain.log_z):  # some scale factor is 0: its row fell below the floor
                self.log_alpha(chain)

    cdef void calcBeta(self) noexcept nogil:
        """Set beta and the marginals. Call it once after calcAlpha.

            beta[t - 1] = exp(path[t]) @ (exp(node[t]) * beta[t] * alpha_scale[t])
            marginal[t] = alpha[t] * beta[t]
        """
        cdef int64_t c, running = 0, step = 0, labels = self.labels, width = self.width
        cdef const Chain* chain
        for c in range(self.count):
            chain = self.chains + c
            if chain.in_log_space:
                self.log_beta(chain)
                continue
            self.kernels.fill(self.row(self.beta, chain.stop - 1), 1, width)
            self.positions[running] = chain.stop - 1
            self.remaining[running] = chain.stop - chain.start
            running += 1
        while running:
            step += 1
            self.kernels.normalise_beta(
                self.beta, self.potential, self.marginal, self.alpha, self.alpha_scale,
                step % CORRECTION_STEPS == 0, self.positions, running, width)
            running = advance(self, running, -1)
            if self.path_step:
                self.table_kernels.backward(self.beta, self.row(self.potential, 1), self.tables + 1,
                                            self.positions, running, labels, width)
            else:
                step_shared(self, self.beta, self.row(self.potential, 1), running, True)

    # Expectations of label pairs, after calcBeta. With `potential` as calcBeta leaves it,
    #
    #     P(i at t - 1, j at t) = alpha[t - 1, i] * exp(path[t, i, j]) * potential[t, j]

    cdef void pair_marginals(self, void* out, const Chain* chain, int64_t t) noexcept nogil:
        """out[L, W] = P(label i at t - 1, label j at t), for a t after the chain's start."""
        cdef int64_t i
        if chain.in_log_space:
            for i in range(self.labels):
                log_pair_marginals(self, self.row(out, i), t, i)
        else:
            self.table_kernels.outer_product(out, self.row(self.alpha, t - 1), self.potentials(t),
                                             self.row(self.potential, t), self.labels, self.width)

    cdef void marginals_of_pairs(self, double* out, const Chain* chain,
                                 const int32_t* labels) noexcept nogil:
        """out[k] = P(labels[k] and labels[k + 1] at their positions in the chain)."""
        cdef int64_t k, t, i, j, width = self.width
        cdef double step
        for k in range(chain.stop - chain.start - 1):
            t, i, j = chain.start + k + 1, labels[k], labels[k + 1]
            if chain.in_log_space:
                log_pair_marginals(self, self.scratch, t, i)
                out[k] = self.get(self.scratch, j)
            else:
                step = (exp(self.get(self.path, i * width + j)) if self.sparse
                        else self.path_potential_at(t, i, j))
                out[k] = (self.get(self.alpha, (t - 1) * width + i) * step
                          * self.get(self.potential, t * width + j))

    cdef void calcExpectation(self, void* out, int64_t first, int64_t last,
                              const float* weights) noexcept nogil:
        """out[L, W] = the expected counts of label pairs in chains [first, last).

        Chain c counts weights[c] times, or once if `weights` is NULL. The path must be shared.
        Then the sum over t is one matrix product, exp(path) * (alpha[:-1].T @ potential[1:]).
        This spoils `potential`, so it is the last thing to ask of these chains' pairs.
        """
        cdef int64_t c, t, i, labels = self.labels, width = self.width
        cdef int64_t start = self.chains[first].start  # of a run of scaled chains
        cdef const Chain* chain
        cdef void* rows
        self.kernels.fill(out, 0, labels * width)
        for c in range(first, last):
            chain = self.chains + c
            if chain.in_log_space:
                start = chain.stop
                continue
            rows = self.row(self.potential, chain.start)
            self.kernels.fill(rows, 0, width)  # no pair leads into a chain
            if weights and weights[c] != 1:
                self.kernels.scale(rows, rows, weights[c], (chain.stop - chain.start) * width)
            if c + 1 == last or chain[1].in_log_space:
                add_pair_sums(self, out, start, chain.stop - 1)
        self.kernels.multiply(out, out, self.path_potential, labels * width)
        for c in range(first, last):
            chain = self.chains + c
            for t in range(chain.start + 1, chain.stop if chain.in_log_space else 0):
                for i in range(labels):
                    log_pair_marginals(self, self.scratch, t, i)
                    self.kernels.add_rows(self.row(out, i), 0, self.scratch, 0,
                                          weights[c] if weights else 1, 1, width)

    cdef void sample(self, const Chain* chain, const double* uniform, int32_t* out) noexcept nogil:
        """Draw a labelling after calcAlpha, using a number in [0, 1) for each position.

        From the end backwards, P(i at t | j at t + 1) is in proportion to
        alpha[t, i] * exp(path[t + 1, i, j]).
        """
        cdef int64_t t, i, k, width = self.width
        cdef void* odds = self.scratch
        cdef double rest
        for t in range(chain.stop - 1, chain.start - 1, -1):
            k = t - chain.start
            self.kernels.fill(odds, not chain.in_log_space, width)
            for i in range(self.labels if t + 1 < chain.stop else 0):
                self.put(odds, i, self.get(self.table(self.path, t + 1), i * width + out[k + 1])
                         if chain.in_log_space else self.path_potential_at(t + 1, i, out[k + 1]))
            if chain.in_log_space:
                rest = uniform[k]
                softmax_of_sum(self, odds, odds, self.row(self.alpha, t), 1)
            else:
                rest = uniform[k] * self.kernels.multiply(odds, odds, self.row(self.alpha, t),
                                                          width)
            out[k] = 0
            for i in range(self.labels):
                if rest >= 0 and self.get(odds, i) > 0:  # rounding cannot pick a forbidden label
                    out[k], rest = <int32_t>i, rest - self.get(odds, i)

    # The best labellings

    cdef double viterbi(self, const Chain* chain, int32_t* out) noexcept nogil:
        """Write the best labelling, and return its score.

            best[t, j] = node[t, j] + max over i of (best[t - 1, i] + path[t, i, j])

        As in CRF++, the sums are in float64 and the lowest label wins a tie.
        """
        cdef int64_t t, j, labels = self.labels, width = self.width, last = chain.stop - 1
        for j in range(chain.start * width, (chain.start + 1) * width):
            self.best[j] = self.get(self.node, j)
        if self.path_step or labels <= PRUNING_LABELS:
            t = chain.start + 1
            self.kernels.max_plus(
                self.best + t * width, self.came_from + t * width, self.row(self.node, t),
                self.table(self.path, t), self.path_step, chain.stop - t, NULL, labels, labels,
                width)
        else:
            for t in range(chain.start + 1, chain.stop):
                self.kernels.max_plus(
                    self.best + t * width, self.came_from + t * width, self.row(self.node, t),
                    self.path, 0, 1, self.contenders.found,
                    find_contenders(&self.contenders, self.best + (t - 1) * width), labels, width)
        out[last - chain.start] = <int32_t>self.kernels.leader(self.best + last * width, labels)
        backtrack(self, chain, out, last - 1, False)
        return self.best[last * width + out[last - chain.start]]

    cdef void nbest(self, const Chain* chain, int64_t ranks, int32_t* out, int64_t rank_step,
                    double* scores) noexcept nogil:
        """Write the labelling of rank r to out[r * rank_step:], and its score to scores[r].

        A rank that does not exist scores minus infinity. This is the backward A* search of Soong
        and Huang (1991). Viterbi's table is an exact heuristic, so each hypothesis taken from the
        agenda is the next best labelling. Each pushes only its runner-up at each position, so a
        rank costs O(length * L).
        """
        cdef int64_t rank, t, last = chain.stop - 1
        cdef int32_t* labels = out
        cdef Hypothesis top
        for rank in range(ranks):
            scores[rank] = -INFINITY
        scores[0] = self.viterbi(chain, out)
        self.agenda_size = 0
        for rank in range(1, ranks):
            for t in range(chain.start, last + 1):
                push_runner_up(self, chain, labels, t, rank - 1, scores[rank - 1])
            if not self.agenda_size:
                break
            top = pop(self.agenda, &self.agenda_size)
            labels, last = out + rank * rank_step, top.position
            memcpy(labels, out + top.parent * rank_step,
                   (chain.stop - chain.start) * sizeof(int32_t))
            labels[last - chain.start] = top.label
            backtrack(self, chain, labels, last - 1, True)
            scores[rank] = top.score


cdef void copy_padded(Lattice lattice, void* out, const void* rows, int64_t count) noexcept nogil:
    """out[count, W] = rows[count, L], with their padding."""
    cdef int64_t n, size = lattice.labels * lattice.kernels.item_size
    cdef int64_t padding = lattice.width * lattice.kernels.item_size - size
    for n in range(count):
        memcpy(lattice.row(out, n), <const char*>rows + n * size, size)
        memcpy(<char*>lattice.row(out, n) + size, <const char*>lattice.blank + size, padding)


cdef double remove_peak(Lattice lattice, void* row) noexcept nogil:
    """Subtract a row's largest entry from it, and return that."""
    cdef double peak = lattice.kernels.largest(row, lattice.width)
    if peak > -INFINITY:
        lattice.kernels.add(row, row, lattice.blank, -peak, lattice.width)
    return peak


cdef double add_node(Lattice lattice, void* out, const void* row, int64_t t) noexcept nogil:
    """out = row + node[t] - the largest score of node[t]. Return that score.

    It is taken away first, since adding a huge score would round away the digits of `row`.
    """
    lattice.kernels.scale(lattice.scratch, lattice.row(lattice.node, t), 1, lattice.width)
    cdef double peak = remove_peak(lattice, lattice.scratch)
    lattice.kernels.add(out, row, lattice.scratch, 0, lattice.width)
    return peak


cdef void softmax_of_sum(Lattice lattice, void* out, const void* a, const void* b,
                         double total) noexcept nogil:
    """out = exp(a + b), scaled to sum to `total`; or zeros if all of it is forbidden."""
    cdef int64_t width = lattice.width
    lattice.kernels.add(out, a, b, 0, width)
    cdef double found = lattice.kernels.exponentiate(out, out, lattice.kernels.largest(out, width),
                                                     width)
    lattice.kernels.scale(out, out, total / found if found else 0, width)


cdef inline void log_pair_marginals(Lattice lattice, void* out, int64_t t,
                                    int64_t i) noexcept nogil:
    """out[j] = P(i at t - 1) * P(j at t | i at t - 1), for a chain in log space."""
    cdef double before = lattice.get(lattice.marginal, (t - 1) * lattice.width + i)
    if before > 0:
        softmax_of_sum(lattice, out, lattice.row(lattice.table(lattice.path, t), i),
                       lattice.row(lattice.potential, t), before)
    else:
        lattice.kernels.fill(out, 0, lattice.width)


cdef double exponentiate_scores(Lattice lattice, const Chain* chain) noexcept nogil:
    """Set a chain's potentials, each row or table scaled to a peak of 1. Return the log scale."""
    cdef int64_t t, labels = lattice.labels, width = lattice.width
    cdef int64_t steps = chain.stop - chain.start - 1
    cdef double peaks = lattice.kernels.exponentiate_rows(
        lattice.row(lattice.potential, chain.start), lattice.row(lattice.node, chain.start),
        steps + 1, width)
    if chain.potentials_given or lattice.sparse:
        return peaks
    if lattice.path_step:
        for t in range(chain.start + 1, chain.stop):
            lattice.tables[t] = Table(lattice.table(lattice.path_potential, t), width)
        return peaks + lattice.kernels.exponentiate_rows(
            lattice.table(lattice.path_potential, chain.start + 1),
            lattice.table(lattice.path, chain.start + 1), steps, lattice.path_step)
    if not lattice.potentials_ready:
        lattice.path_peak = lattice.kernels.exponentiate_rows(
            lattice.path_potential, lattice.shared_path, 1, labels * width)
        lattice.kernels.transpose(lattice.transposed_potential, lattice.path_potential, labels,
                                  width)
        lattice.potentials_ready = True
    return peaks + steps * lattice.path_peak


cdef inline void step_shared(Lattice lattice, void* out, const void* rows, int64_t running,
                             bint transposed) noexcept nogil:
    """out[t] = rows[t] @ exp(shared path), or its transpose, for each running chain's position."""
    cdef int64_t labels = lattice.labels, width = lattice.width
    cdef const void* table = lattice.transposed_potential if transposed else lattice.path_potential
    if lattice.sparse:
        lattice.kernels.sparse_product(
            out, rows, &lattice.sparse.tables[transposed], lattice.positions, running, labels,
            width, lattice.sparse.workspace)
    elif lattice.beam.limit:
        step_in_beam(&lattice.beam, <float*>out, <float*>rows,
                     <float*>lattice.row(lattice.alpha, 1 if transposed else -1),
                     <const float*>table, lattice.positions, running)
    else:
        lattice.kernels.product(out, rows, table, lattice.positions, running, labels, width, width,
                                1, False)


cdef void add_pair_sums(Lattice lattice, void* out, int64_t start, int64_t stop) noexcept nogil:
    """out[i] += the sum over t in [start, stop) of alpha[t, i] * potential[t + 1]."""
    cdef void* left = lattice.row(lattice.alpha, start)
    cdef void* right = lattice.row(lattice.potential, start + 1)
    if not (lattice.beam.limit and add_pairs_in_beam(
            &lattice.beam, <float*>out, <float*>left, <float*>right, stop - start)):
        lattice.kernels.product(out, left, right, NULL, lattice.labels, stop - start, lattice.width,
                                1, lattice.width, True)


cdef inline int64_t advance(Lattice lattice, int64_t running, int64_t direction) noexcept nogil:
    """Move the running chains on by a position, drop those that end, and count the rest."""
    cdef int64_t k, left, kept = 0
    cdef int64_t* positions = lattice.positions
    cdef int64_t* remaining = lattice.remaining
    for k in range(running):
        left = remaining[k] - 1
        positions[kept], remaining[kept] = positions[k] + direction, left
        kept += left > 0  # a branch here would often be mispredicted
    return kept


cdef inline const void* scores_onward(Lattice lattice, const Chain* chain, const int32_t* labels,
                                      int64_t t, int64_t* stride) noexcept nogil:
    """Return the column of path scores into the label that `labels` has at t + 1, and its stride.

    At the chain's end it is a column of zeros.
    """
    if t + 1 == chain.stop:
        stride[0] = 0
        return lattice.blank
    stride[0] = lattice.width
    return (<const char*>lattice.table(lattice.path, t + 1)
            + labels[t + 1 - chain.start] * lattice.kernels.item_size)


cdef void backtrack(Lattice lattice, const Chain* chain, int32_t* labels, int64_t last,
                    bint until_met) noexcept nogil:
    """Fill the positions up to `last` with the best way into the labels after it.

    With `until_met` they hold some best way already, which is right from where the two meet.
    """
    cdef int64_t t, start = chain.start, width = lattice.width
    cdef int32_t label = labels[last + 1 - start]
    for t in range(last, start - 1, -1):
        label = lattice.came_from[(t + 1) * width + label]
        if until_met and labels[t - start] == label:
            break
        labels[t - start] = label


cdef inline void push_runner_up(Lattice lattice, const Chain* chain, const int32_t* labels,
                                int64_t t, int64_t rank, double score) noexcept nogil:
    """Push the labelling that follows `labels` after t, and has the next best label at t."""
    cdef int64_t i, stride, winner = 0, current = labels[t - chain.start]
    cdef const void* onward = scores_onward(lattice, chain, labels, t, &stride)
    cdef const double* best = lattice.best + t * lattice.width
    cdef double value, top = -INFINITY
    cdef double ceiling = best[current] + lattice.get(onward, current * stride)
    for i in range(lattice.labels):
        value = best[i] + lattice.get(onward, i * stride)
        if (value > top) & ((value < ceiling) | ((value == ceiling) & (i > current))):
            top, winner = value, i
    if top > -INFINITY:
        push(lattice.agenda, &lattice.agenda_size,
             Hypothesis(score - (ceiling - top), t, <int32_t>rank, <int32_t>winner))
