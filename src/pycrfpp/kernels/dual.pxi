# The stochastic passes. solvers/dual.py explains the method and owns the arrays.
#
# A team of threads takes a batch of blocks at a time, in three stages with a barrier after each:
#
#     propose   each thread decodes its own blocks, sizes a step for each, and sums its changes to
#               the common rows
#     merge     each thread takes over the others' sums for the common rows that it owns, which
#               gives their exact curvature
#     commit    all take the best share of the batch's step. A thread has its own rare rows in its
#               cache, so it moves them itself, and the threads take turns at each owner's range.

cdef extern from "barrier.h" nogil:
    ctypedef struct Meeting:
        int64_t team
    bint meet(Meeting* meeting)
    void cancel(Meeting* meeting)

cdef struct Update:  # row += value * change
    int32_t row
    float value
    const float* change

cdef struct Rows:
    int32_t* rows
    int64_t count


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
    cdef int64_t width
    cdef Update* rare
    cdef int64_t rare_count
    cdef Update* spare
    cdef float* sums  # [common rows, W] all zeros between batches
    cdef unsigned char* in_use  # [common rows]
    cdef Rows proposed, owned
    cdef int32_t* theirs
    cdef double common_curvature

    def __cinit__(self, state):
        self.state, self.proposal, self.buffers = state, Proposal(state), Buffers()
        self.raw, self.l1, self.width = matrix_of(state.raw), state.l1, self.proposal.lattice.width
        cdef int64_t rows = self.proposal.common_rows
        self.sums = self.buffers.floats("sums", rows * self.width)
        self.in_use = <unsigned char*>self.buffers.get("in_use", rows)
        self.proposed.rows = <int32_t*>self.buffers.get("proposed", (rows + 1) * sizeof(int32_t))
        self.theirs = <int32_t*>self.buffers.get("theirs", (rows + 1) * sizeof(int32_t))
        self.owned.rows = <int32_t*>self.buffers.get("owned", (rows + 1) * sizeof(int32_t))

    def prepare(self, list team, int64_t size, int64_t blocks, int64_t firings):
        """Make room for parts of `size` positions in `blocks`, and with so many `firings`."""
        cdef int64_t member, room = (firings + 1) * sizeof(Update)
        self.proposal.prepare(self.state, size, blocks)
        self.rare = <Update*>self.buffers.get("rare", room)
        self.spare = <Update*>self.buffers.get("spare", room)
        self.team = <void**>self.buffers.get("team", len(team) * sizeof(void*))
        for member in range(len(team)):
            self.team[member] = <void*><DualWorker?>team[member]

    def run(self, int64_t rank, Barrier barrier, const int64_t[::1] order,
            const int64_t[::1] parts):
        """Visit blocks order[parts[p]:parts[p + 1]] for p = rank, rank + team, and so on."""
        cdef int64_t part = rank
        with nogil:
            while part < parts.shape[0] - 1:
                self.proposal.propose(&order[0] + parts[part], parts[part + 1] - parts[part])
                self.sort_proposal(self.proposal)
                if not self.settle(rank, &barrier.meeting):
                    break
                part += barrier.meeting.team

    cdef bint settle(self, int64_t rank, Meeting* meeting) noexcept nogil:
        """Merge and commit the team's proposals. Return False if the work was cancelled."""
        cdef int64_t member, turn, team = meeting.team
        cdef double slope = 0, curvature = 0
        if not meet(meeting):
            return False
        self.owned.count = select_owned(self.owned.rows, self.proposed, rank, team)
        for member in range(team):
            if member != rank:
                self.merge(<DualWorker>self.team[member], rank, team)
            slope += (<DualWorker>self.team[member]).proposal.slope
            curvature += (<DualWorker>self.team[member]).proposal.curvature
        self.measure_common()
        if not meet(meeting):
            return False
        for member in range(team):
            curvature += (<DualWorker>self.team[member]).common_curvature
        cdef float length = <float>(slope / curvature) if slope < curvature else 1
        self.commit(length)
        for turn in range(team):
            self.commit_rare(length, (rank + turn) % team, team)
            if not meet(meeting):
                return False
        return True

    # Whether a row is common, and who owns it, cannot be predicted. So the lists below are written
    # without branches: an entry is always stored, and the end moves on only if it belongs.

    cdef void sort_proposal(self, Proposal proposal) noexcept nogil:
        """List the updates of rare rows, and sum those of common rows."""
        cdef const Tokens* tokens = &proposal.tokens
        cdef Update* rare = self.rare
        cdef Update* common = self.spare
        cdef int64_t n, k, row, width = self.width, common_rows = proposal.common_rows
        cdef Rows proposed = Rows(self.proposed.rows, 0)
        cdef Move move
        for n in range(proposal.count):
            move = proposal.moves[n]
            for k in range(move.count):
                row = move.rows[k] + move.shift
                rare.row = common.row = <int32_t>row
                rare.value = common.value = move.values[k] if move.values else 1
                rare.change = common.change = proposal.changes + n * width
                rare += row >= common_rows
                common += row < common_rows
        self.rare_count = rare - self.rare
        for n in range(common - self.spare):
            common = self.spare + n
            self.add_to_sums(&proposed, common.row, common.change, common.value)
        for k in range(tokens.dimensions):
            if tokens.vector_rows[k] >= 0:
                self.add_to_sums(&proposed, tokens.vector_rows[k], proposal.vectors + k * width, 1)
        for k in range(tokens.shared_edge_count):
            for n in range(self.raw.labels):
                self.add_to_sums(&proposed, tokens.shared_edges[k] + n, proposal.pairs + n * width,
                                 1)
        self.proposed.count = proposed.count

    cdef inline void add_to_sums(self, Rows* used, int64_t row, const float* change,
                                 float value) noexcept nogil:
        cdef int64_t j = 0, width = self.width
        cdef float* total = self.sums + row * width
        used.rows[used.count] = <int32_t>row
        used.count += not self.in_use[row]
        self.in_use[row] = True
        while j < width:
            v_store(total + j, v_fma(v_splat(value), v_load(change + j), v_load(total + j)))
            j += LANES

    cdef void merge(self, DualWorker member, int64_t rank, int64_t team) noexcept nogil:
        """Take over another member's sums for the rows that this thread owns."""
        cdef int64_t n, count = select_owned(self.theirs, member.proposed, rank, team)
        for n in range(count):
            prefetch_span(member.sums + self.theirs[n] * self.width, self.width * sizeof(float))
        for n in range(count):
            self.add_to_sums(&self.owned, self.theirs[n],
                             member.sums + self.theirs[n] * self.width, 1)

    cdef void measure_common(self) noexcept nogil:
        cdef int64_t n, row
        cdef const float* total
        cdef double curvature = 0
        for n in range(self.owned.count):
            row = self.owned.rows[n]
            total = self.sums + row * self.width
            curvature += self.proposal.steps[row] * multiply_rows(self.proposal.total, total, total,
                                                                  self.width)
        self.common_curvature = curvature

    cdef void commit(self, float length) noexcept nogil:
        cdef int64_t n, width = self.width
        for n in range(self.proposal.count):
            add_scaled(self.proposal.moves[n].stored, self.proposal.changes + n * width, length,
                       self.raw.labels)
        for n in range(self.owned.count):
            prefetch_rows(&self.raw, self.owned.rows + min(n + 8, self.owned.count - 1), 1)
            self.move_row(self.owned.rows[n], self.sums + self.owned.rows[n] * width, length)
        self.clear_sums(self.proposed)
        self.clear_sums(self.owned)

    cdef void commit_rare(self, float length, int64_t rank, int64_t team) noexcept nogil:
        """Move this thread's rare rows in the range that `rank` owns."""
        cdef Update* updates = self.rare
        cdef int64_t n, count = self.rare_count
        if team > 1:
            updates, count = self.spare, 0
            for n in range(self.rare_count):
                updates[count] = self.rare[n]
                count += owner(self.rare[n].row, team) == rank
        for n in range(count):
            prefetch_rows(&self.raw, &updates[min(n + 8, count - 1)].row, 1)
            self.move_row(updates[n].row, updates[n].change, length * updates[n].value)

    cdef inline void clear_sums(self, Rows used) noexcept nogil:
        cdef int64_t n
        for n in range(used.count):
            fill(self.sums + used.rows[n] * self.width, 0, self.width)
            self.in_use[used.rows[n]] = False

    cdef inline void move_row(self, int64_t row, const float* change, float factor) noexcept nogil:
        cdef float step = self.proposal.steps[row]
        add_to_row(&self.raw, row, change, -factor * step)
        if self.l1:
            shrink_row(&self.proposal.weights, self.raw.values, row, self.l1 * step)


cdef inline int64_t owner(int64_t row, int64_t team) noexcept nogil:
    """Rows are dealt out in sixteens, so that two threads seldom write to one cache line."""
    return (((row >> 4) * 40503) & 0xFFFF) * team >> 16


cdef inline int64_t select_owned(int32_t* out, Rows some, int64_t rank,
                                 int64_t team) noexcept nogil:
    cdef int64_t n, count = 0
    for n in range(some.count):
        out[count] = some.rows[n]
        count += owner(some.rows[n], team) == rank
    return count
