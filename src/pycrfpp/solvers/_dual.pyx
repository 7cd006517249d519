"""The loop of the stochastic solver. dual.py explains the method, and DualState owns the arrays.

Blocks are taken a batch at a time. A batch has a fixed number of *portions*, and two stages, with a
barrier after each:

    propose   each portion decodes its blocks, finds a step for each, and moves their residuals
    follow    the weights follow those moves, portion after portion. Each thread has its own rows.

A step's length comes from an estimate of its curvature. To *check* a batch is to find the true
curvature, from how far the moves changed their own tokens' scores. That corrects the estimate for
later batches, and a batch that overshot is partly taken back. A check takes a fifth of the time of
a batch, so most batches go without one for as long as the checks find nothing wrong.

No sum depends on which thread runs a portion or has a row. So the weights are the same to the bit
with any number of threads, and that number may change between two batches.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t

from pycrfpp._scorer cimport firings_of, matrix_of, owner
from pycrfpp.kernels cimport Firings, Proximal
from pycrfpp.kernels.dual cimport DualKernels, Move, dual_kernels
from pycrfpp.solvers._barrier cimport Barrier
from pycrfpp.solvers._batch_sums cimport BatchSums
from pycrfpp.solvers._proposal cimport Proposal
from pycrfpp.support.memory cimport allocate, allocate_floats, floats_of, prefetch, writable

from pycrfpp.kernels import variant_for

cdef enum:
    MOST_PORTIONS = 8  # each batch is further behind the weights, the more portions it has
    AHEAD = 160  # firings, which covers the time that memory takes to answer
    WARY_BATCHES = 3  # so many are checked after one that was too long,
    CHECK_PERIOD = 8  # and then one in this many
    LAST_BATCHES = 4  # these too, since no later batch may come to mend what they overshot

LARGEST_TEAM = MOST_PORTIONS

# A batch's *best share* is the multiple of its moves that would gain most. At a half it gains
# nothing, and at 0.7 four fifths of what it could.
cdef double TOO_LONG = 0.7  # below this, the next batches are all checked
cdef double FAR_TOO_LONG = 0.55  # below this, the rest is also taken back
cdef double CAUTION_RATE = 0.1  # how far one check moves the caution, since each is noisy
# Under L1 few weights may move at first, but a step that makes others move must not be too long.
cdef double LEAST_CAUTION = 0.1
cdef double LARGEST_SURPRISE = 10  # a larger factor between a check and the caution is an outlier

cdef struct Guard:  # the contents of `DualState.guard`
    double caution  # the true curvature of the weights over its estimate, in recent checks
    double calm  # the batches since a check last found one too long


cdef Proximal proximal_of(state) except *:
    return Proximal(
        matrix_of(state.weights), floats_of(state.unshrunk.values), floats_of(state.centres),
        floats_of(state.proximal_weights), floats_of(state.steps), floats_of(state.l2),
        floats_of(state.gap_factors), state.l1)


def move_centres(state, float rate, float growth, int64_t first, int64_t last):
    """Run the kernel of this name on rows [first, last), and return their part of the gap."""
    cdef Proximal arrays = proximal_of(state)
    cdef const DualKernels* kernels = dual_kernels(variant_for(state.weights.labels))
    cdef double gap
    with nogil:
        gap = kernels.move_centres(&arrays, rate, growth, first, last)
    return gap


def sum_steps(firings, const float[::1] steps, float least, float[::1] out):
    """out[t] = least + the sum of steps[row] * value^2 over the firings at token t."""
    cdef Firings at = firings_of(firings)
    cdef int64_t t, k, last = at.offsets[out.shape[0]] - 1
    cdef float total, value
    with nogil:
        for t in range(out.shape[0]):
            total = least
            for k in range(at.offsets[t], at.offsets[t + 1]):
                prefetch(&steps[at.rows[min(k + AHEAD, last)]])
                value = at.values[k] if at.values else 1
                total += steps[at.rows[k]] * value * value
            out[t] = total


@cython.final
cdef class Portion:
    """The workspace of one portion of each batch. `summed` are the features of its BatchSums."""

    cdef object state
    cdef dict arrays
    cdef Proposal proposal
    cdef BatchSums sums
    cdef Proximal proximal
    cdef Guard* guard
    cdef float* scratch  # [W]
    cdef double fall  # in a check, how far the moves' scores fell; that is their true curvature
    # For the moves of any portion, with only the features of one thread's rows
    cdef Move* own_moves
    cdef int32_t* own_rows
    cdef float* own_values

    def __cinit__(self, state, list summed):
        self.state, self.arrays, self.proposal = state, {}, Proposal(state)
        self.proximal, self.guard = proximal_of(state), <Guard*>writable(state.guard, 8)
        self.sums = BatchSums(state, summed)
        self.sums.proximal = &self.proximal
        self.sums.kernels, self.sums.dual = self.proposal.kernels, self.proposal.dual
        self.scratch = allocate_floats(self.arrays, "scratch", self.proposal.lattice.width)

    def prepare(self, int64_t size, int64_t blocks, int64_t firings):
        """Make room for `size` positions in so many `blocks`, where so many features fire."""
        cdef int64_t moves = self.proposal.prepare(self.state, size, blocks)
        firings += 1 + self.proposal.shared_count * (1 + self.proposal.corpus.shared_edge_count)
        self.own_moves = <Move*>allocate(self.arrays, "moves", moves * sizeof(Move))
        self.own_rows = <int32_t*>allocate(self.arrays, "rows", firings * sizeof(int32_t))
        self.own_values = allocate_floats(self.arrays, "values", firings)

    cdef double score(self) noexcept nogil:
        cdef double edges = 0 if self.proposal.edges is None else self.proposal.edges.score()
        return edges + self.proposal.dual.score_moves(
            &self.proximal.weights, self.proposal.moves, self.proposal.count, self.scratch,
            self.proposal.lattice.width)

    cdef void measure_fall(self) noexcept nogil:
        self.fall -= self.score()

    cdef void follow(self, Proposal other, int64_t thread, int64_t threads) noexcept nogil:
        """Apply the moves of some portion to one thread's rows of weights."""
        cdef int64_t n, k, row, listed = 0, first
        cdef int32_t* rows = self.own_rows
        cdef float* values = self.own_values
        cdef Move move
        for n in range(other.count if threads > 1 else 0):
            move, first = other.moves[n], listed
            for k in range(move.count):  # with no branch, which would often be mispredicted
                rows[listed] = row = move.rows[k]
                if move.values:
                    values[listed] = move.values[k]
                listed += owner(row + move.shift, threads) == thread
            move.rows, move.count = rows + first, <int32_t>(listed - first)
            move.values = values + first if move.values else NULL
            self.own_moves[n] = move
        other.dual.move_weights(&self.proximal, self.own_moves if threads > 1 else other.moves,
                                other.count)
        if other.edges is not None:
            self.proposal.edges.follow(other.edges, thread, threads)


cdef struct Member:  # one thread's view of a team
    void** team
    int64_t count  # of the portions
    int64_t first, last  # the portions that this thread runs
    int64_t thread
    double waited  # seconds, at barriers


def run(list portions, int64_t thread, Barrier barrier, const int64_t[::1] order,
        const int64_t[::1] bounds):
    """Do one thread's share of some batches. Return how many portions were done, by all threads.

    Portion k, counting through the batches, has the blocks order[bounds[k]:bounds[k + 1]]. If the
    threads stall they stop early, all after the same batch.
    """
    cdef void* team[MOST_PORTIONS]
    cdef int64_t p, k, later, done = 0, count = len(portions), total = bounds.shape[0] - 1
    cdef Member me = Member(&team[0], count, count * thread // barrier.threads,
                            count * (thread + 1) // barrier.threads, thread, 0)
    cdef bint checked, going = True
    for p in range(count):
        team[p] = <void*><Portion?>portions[p]
    cdef Guard guard = (<Portion>team[0]).guard[0]  # every thread keeps the same copy
    with nogil:
        while going and done < total:
            checked = guard.calm < WARY_BATCHES or <int64_t>guard.calm % CHECK_PERIOD == 0
            checked |= total - done <= LAST_BATCHES * count
            guard.calm += 1
            for p in range(me.first, me.last):
                k, later = done + p, done + (p + 1 if p + 1 < me.last else count + me.first)
                if later >= total:
                    later = k
                (<Portion>team[p]).proposal.prefetcher.fetch_bounds(
                    &order[0] + bounds[later], bounds[later + 1] - bounds[later])
                (<Portion>team[p]).proposal.propose(
                    &order[0] + bounds[k], bounds[k + 1] - bounds[k], <float>guard.caution)
                if checked:
                    (<Portion>team[p]).fall = (<Portion>team[p]).score()
            going = (follow(&me, barrier) and (not checked or check(&me, barrier, &guard))
                     and barrier.wait_to_go_on(&me.waited))
            done += count
    if thread == 0:
        (<Portion>team[0]).guard[0] = guard
    return done


cdef bint follow(Member* me, Barrier barrier) noexcept nogil:
    """Wait for all portions' moves, and apply them. Return False if the barrier was cancelled."""
    cdef int64_t p
    if not barrier.wait(&me.waited):
        return False
    (<Portion>me.team[me.first]).sums.begin(me.thread, barrier.threads)
    for p in range(me.count):
        (<Portion>me.team[me.first]).follow((<Portion>me.team[p]).proposal, me.thread,
                                            barrier.threads)
    (<Portion>me.team[me.first]).sums.finish(me.thread, barrier.threads)
    return True


cdef bint check(Member* me, Barrier barrier, Guard* guard) noexcept nogil:
    """Measure the batch's curvature, and act on it. Return False if the barrier was cancelled."""
    cdef int64_t p
    cdef double slope = 0, entropy = 0, estimate = 0, measured = 0, ratio, best
    if not barrier.wait(&me.waited):
        return False
    for p in range(me.first, me.last):
        (<Portion>me.team[p]).measure_fall()
    if not barrier.wait(&me.waited):
        return False
    for p in range(me.count):
        slope += (<Portion>me.team[p]).proposal.slope
        entropy += (<Portion>me.team[p]).proposal.entropy_curvature
        estimate += (<Portion>me.team[p]).proposal.weight_curvature
        measured += (<Portion>me.team[p]).fall
    if not (estimate > 0 and measured > 0):
        return True
    ratio = min(max(measured / estimate, LEAST_CAUTION), LARGEST_SURPRISE * guard.caution)
    guard.caution += CAUTION_RATE * (ratio - guard.caution)
    best = slope / (entropy + measured)
    if best < TOO_LONG:
        guard.calm = 0
    if best >= FAR_TOO_LONG:
        return True
    for p in range(me.first, me.last):
        (<Portion>me.team[p]).proposal.take_back(<float>(1 - best))
    return follow(me, barrier)
