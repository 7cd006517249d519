# The stochastic passes. training/dual.py explains the method and owns the arrays.
#
# A team of threads takes a batch of blocks at a time, in three stages with a barrier after each:
#
#     propose   each thread decodes its own blocks, and sizes a step for each
#     sum       each thread adds up the proposals for the common rows that it owns, which gives
#               their exact curvature
#     commit    all take the best share of the proposals, each into what it owns

cdef extern from "barrier.h" nogil:
    ctypedef struct Meeting:
        int64_t team
    bint meet(Meeting* meeting)
    void cancel(Meeting* meeting)

cdef struct Update:  # row += value * change
    int32_t row
    float value
    const float* change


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
    cdef Proposal proposal
    cdef void** team  # each a DualWorker, which the caller keeps alive
    cdef Buffers buffers
    cdef Matrix raw  # the weights before the L1 term shrinks them; without one, the weights
    cdef float l1
    cdef int64_t width, rare_count, touched_count
    cdef Update* rare_updates
    cdef Update* common_updates
    cdef float* common  # [common rows, W]
    cdef int32_t* touched
    cdef unsigned char* is_touched
    cdef double common_curvature

    def __cinit__(self, state):
        self.state, self.proposal, self.buffers = state, Proposal(state), Buffers()
        self.raw, self.l1, self.width = matrix_of(state.raw), state.l1, self.proposal.lattice.width
        cdef int64_t rows = self.proposal.common_rows
        self.common = self.buffers.floats("common", rows * self.width)
        self.touched = <int32_t*>self.buffers.get("touched", (rows + 1) * sizeof(int32_t))
        self.is_touched = <unsigned char*>self.buffers.get("is_touched", rows)

    def prepare(self, list team, int64_t size, int64_t blocks, int64_t firings):
        """Make room for parts of `size` positions in `blocks`, and batches of `firings`."""
        cdef int64_t member
        self.proposal.prepare(self.state, size, blocks)
        self.rare_updates = <Update*>self.buffers.get("rare", (firings + 1) * sizeof(Update))
        self.common_updates = <Update*>self.buffers.get("updates", (firings + 1) * sizeof(Update))
        self.team = <void**>self.buffers.get("team", len(team) * sizeof(void*))
        for member in range(len(team)):
            self.team[member] = <void*><DualWorker?>team[member]

    def run(self, int64_t rank, Barrier barrier, const int64_t[::1] order,
            const int64_t[::1] parts):
        """Visit blocks order[parts[p]:parts[p + 1]] for p = rank, rank + team, and so on."""
        cdef int64_t member, part = rank, team = barrier.meeting.team
        cdef double slope, curvature
        with nogil:
            while part < parts.shape[0] - 1:
                self.proposal.propose(&order[0] + parts[part], parts[part + 1] - parts[part])
                if not meet(&barrier.meeting):
                    break
                self.rare_count = self.touched_count = 0
                slope = curvature = 0
                for member in range(team):
                    self.take_up((<DualWorker>self.team[member]).proposal, rank, team)
                    slope += (<DualWorker>self.team[member]).proposal.slope
                    curvature += (<DualWorker>self.team[member]).proposal.curvature
                self.measure_common()
                if not meet(&barrier.meeting):
                    break
                for member in range(team):
                    curvature += (<DualWorker>self.team[member]).common_curvature
                self.commit(<float>(slope / curvature) if slope < curvature else 1)
                if not meet(&barrier.meeting):
                    break
                part += team

    cdef void take_up(self, Proposal proposal, int64_t rank, int64_t team) noexcept nogil:
        """List a proposal's updates of this thread's rare rows, and sum those of its common ones.

        Which is which cannot be predicted, so the sorting has no branches.
        """
        cdef const Tokens* tokens = &self.proposal.tokens
        cdef Update* rare = self.rare_updates + self.rare_count
        cdef Update* common = self.common_updates
        cdef int64_t n, k, i, row, width = self.width, common_rows = proposal.common_rows
        cdef Move move
        cdef bint owned
        for n in range(proposal.count):
            move = proposal.moves[n]
            for k in range(move.count):
                row = move.rows[k] + move.shift
                rare.row = common.row = <int32_t>row
                rare.value = common.value = move.values[k] if move.values else 1
                rare.change = common.change = proposal.changes + n * width
                owned = team == 1 or owner(row, team) == rank
                rare += owned & (row >= common_rows)
                common += owned & (row < common_rows)
        self.rare_count = rare - self.rare_updates
        for n in range(common - self.common_updates):
            common = self.common_updates + n
            self.add_common(common.row, common.change, common.value)
        for k in range(tokens.dimensions):
            row = tokens.vector_rows[k]
            if row >= 0 and owner(row, team) == rank:
                self.add_common(row, proposal.vectors + k * width, 1)
        for k in range(tokens.shared_edge_count):
            for i in range(self.raw.labels):
                row = tokens.shared_edges[k] + i
                if owner(row, team) == rank:
                    self.add_common(row, proposal.pairs + i * width, 1)

    cdef inline void add_common(self, int64_t row, const float* change, float value) noexcept nogil:
        cdef float* total = self.common + row * self.width
        cdef int64_t j = 0, width = self.width
        self.touched[self.touched_count] = <int32_t>row
        self.touched_count += not self.is_touched[row]
        self.is_touched[row] = True
        while j < width:
            v_store(total + j, v_fma(v_splat(value), v_load(change + j), v_load(total + j)))
            j += LANES

    cdef void measure_common(self) noexcept nogil:
        cdef int64_t n
        cdef const float* total
        cdef double curvature = 0
        for n in range(self.touched_count):
            total = self.common + self.touched[n] * self.width
            curvature += self.proposal.steps[self.touched[n]] * multiply_rows(
                self.proposal.total, total, total, self.width)
        self.common_curvature = curvature

    cdef void commit(self, float length) noexcept nogil:
        cdef const Update* update
        cdef int64_t n, row, width = self.width
        for n in range(self.proposal.count):
            add_scaled(self.proposal.moves[n].stored, self.proposal.changes + n * width, length,
                       self.raw.labels)
        for n in range(self.touched_count):
            prefetch_rows(&self.raw, self.touched + min(n + 8, self.touched_count - 1), 1)
            row = self.touched[n]
            self.move_row(row, self.common + row * width, length)
            fill(self.common + row * width, 0, width)
            self.is_touched[row] = False
        for n in range(self.rare_count):
            prefetch_rows(&self.raw, &self.rare_updates[min(n + 8, self.rare_count - 1)].row, 1)
            update = self.rare_updates + n
            self.move_row(update.row, update.change, length * update.value)

    cdef inline void move_row(self, int64_t row, const float* change, float factor) noexcept nogil:
        cdef float step = self.proposal.steps[row]
        add_to_row(&self.raw, row, change, -factor * step)
        if self.l1:
            shrink_row(&self.proposal.weights, self.raw.values, row, self.l1 * step)


cdef inline int64_t owner(int64_t row, int64_t team) noexcept nogil:
    """Rows are dealt out in sixteens, so that two threads seldom write to one cache line."""
    return (((row >> 4) * 40503) & 0xFFFF) * team >> 16
