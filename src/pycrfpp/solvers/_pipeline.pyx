"""The loop of the stochastic solver. dual.py explains the method, and DualState owns the arrays.

Blocks are taken a *batch* at a time, in three stages:

    gather    sum the weights of the batch's features into scores
    propose   decode the blocks, find a step for each, and move their residuals
    follow    let the weights follow those moves

Only the first and the last use the weights, and threads take *turns* for them. The *depth* is how
many batches are under way at once. In turn k, the weights follow batch k - depth, and then batch k
is gathered. The same thread goes on to propose batch k, while others have their turns. So a batch's
rare rows stay in one core's cache.

The order of the turns is fixed, and so the weights are the same to the bit whichever thread takes
which. Threads may therefore join and leave at any time.

A step's length comes from an estimate of its curvature. To *check* a batch is to find the true
curvature, from how far following it changes the scores of the moving tokens. That corrects the
estimate for later batches, and a batch that overshot is partly taken back. A check takes about half
as long as a batch, so most batches go without one for as long as the checks find nothing wrong.
"""

cimport cython
from cpython.time cimport perf_counter
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from pycrfpp.solvers._batch_sums cimport BatchSums
from pycrfpp.solvers._proposal cimport Proposal
from pycrfpp.support.counters cimport Counter, current, increment, wait_for
from pycrfpp.support.memory cimport int64s_of, writable

import numpy as np

cdef enum:
    MOST_AHEAD = 4  # the turns are about 40% of the work, so more threads would only wait
    WARY_TURNS = 3  # times the depth; so many batches are checked after one that was too long,
    CHECK_PERIOD = 8  # and then one in so many times the depth
    LAST_BATCHES = 4  # and these of a sweep, since no later batch may come to mend them

GREATEST_DEPTH = MOST_AHEAD

# A batch's *best share* is the multiple of its moves that would gain most. At a half it gains
# nothing, and at 0.7 four fifths of what it could.
cdef double TOO_LONG = 0.7  # below this, the next batches are all checked
cdef double FAR_TOO_LONG = 0.55  # below this, the rest is also taken back
cdef double CAUTION_RATE = 0.1  # how far one check moves the caution, since each is noisy
# Under L1 few weights may move at first, but a step that makes others move must not be too long.
cdef double LEAST_CAUTION = 0.1
cdef double LARGEST_SURPRISE = 10  # a larger factor between a check and the caution is an outlier
cdef double MARGIN_SECONDS = 5e-4  # by which threads may fall behind, as their caches start cold

cdef struct Guard:  # the contents of `DualState.guard`
    double caution  # the true curvature of the weights over its estimate, in recent checks
    double calm  # the batches since a check last found one too long

cdef struct Slot:  # for the batches whose numbers have the same remainder
    void* proposal  # of the latest
    double kept  # the moves that the weights have kept of it, as a multiple of those that it lists
    Counter proposed


@cython.final
cdef class Pipeline:
    """A batch's proposal is needed until the last that was gathered before it has been followed.

    So there are twice as many slots as `depth`, and each thread has a proposal for each slot.
    """

    cdef object state, order, bounds
    cdef list proposals  # [threads * slot_count]
    cdef BatchSums sums
    cdef Guard* guard
    cdef const int64_t* blocks
    cdef const int64_t* starts  # [batches + 1] each batch's first place in `blocks`
    cdef int64_t depth, slot_count, batches, first_of_last
    cdef readonly int64_t turns
    cdef Counter claimed, finished  # turns
    cdef Slot slots[2 * MOST_AHEAD]

    def __cinit__(self, state, BatchSums sums, int64_t depth, int64_t threads):
        self.state, self.sums, self.guard = state, sums, <Guard*>writable(state.guard, 8)
        self.depth, self.slot_count, self.proposals = depth, 2 * depth if depth > 1 else 1, []
        rooms = [{} for _ in range(self.slot_count)]
        for _ in range(threads):
            first = Proposal(state, rooms[0])
            self.proposals += [first] + [Proposal(state, room, first) for room in rooms[1:]]

    def start(self, order, bounds, int64_t size, bint ends_sweep):
        """Batch k has the blocks order[bounds[k]:bounds[k + 1]], of at most `size` positions."""
        cdef int64_t slot, blocks = np.diff(bounds).max()
        cdef Proposal proposal
        for proposal in self.proposals:
            proposal.prepare(self.state, size, blocks)
        self.order, self.bounds = order, bounds
        self.blocks, self.starts = int64s_of(order), int64s_of(bounds)
        self.batches = len(bounds) - 1
        self.turns = self.batches + self.depth
        self.first_of_last = self.batches - LAST_BATCHES * ends_sweep
        self.claimed.value = self.finished.value = 0
        for slot in range(self.slot_count):
            self.slots[slot].proposed.value = 0

    def run(self, int64_t thread, int64_t stop, double pace=INFINITY):
        """Take turns until `stop` of them are claimed, or they take over `pace` seconds each."""
        cdef void* own[2 * MOST_AHEAD]
        cdef int64_t k, stride, first = current(&self.claimed.value), last = first - 1
        cdef double began = perf_counter()
        for k in range(self.slot_count):
            own[k] = <void*>self.proposals[thread * self.slot_count + k]
        with nogil:
            while last + 1 < stop:
                k = increment(&self.claimed.value) - 1
                if k >= self.turns:
                    break
                stride, last = k - last, k
                self.work(k, <Proposal>own[k % self.slot_count], stride)
                if perf_counter() - began > MARGIN_SECONDS + pace * (k + 1 - first):
                    break

    cdef void work(self, int64_t k, Proposal proposal, int64_t stride) noexcept nogil:
        """Take turn k, and propose batch k. This thread's next is likely to be `stride` later."""
        cdef int64_t earlier = k - self.depth, later = min(k + stride, self.batches - 1)
        cdef Slot* slot = self.slot(k)
        if earlier >= 0:
            wait_for(&self.slot(earlier).proposed, earlier // self.slot_count + 1)
        wait_for(&self.finished, k)
        if earlier >= 0:
            self.follow(earlier)
        cdef float caution = <float>self.guard.caution
        if k < self.batches:
            slot.proposal, slot.kept = <void*>proposal, 1
            proposal.gather(self.blocks + self.starts[k], self.starts[k + 1] - self.starts[k])
        increment(&self.finished.value)
        if k < self.batches:
            proposal.prefetcher.fetch_bounds(self.blocks + self.starts[later],
                                             self.starts[later + 1] - self.starts[later])
            proposal.propose(caution)
            increment(&slot.proposed.value)

    cdef inline Slot* slot(self, int64_t k) noexcept nogil:
        return &self.slots[k % self.slot_count]

    cdef void follow(self, int64_t k) noexcept nogil:
        cdef void* proposal = self.slot(k).proposal
        cdef int64_t calm = <int64_t>self.guard.calm
        self.guard.calm += 1
        if not (calm < WARY_TURNS * self.depth or calm % (CHECK_PERIOD * self.depth) == 0
                or k >= self.first_of_last):
            self.apply(<Proposal>proposal)
            return
        cdef double own = (<Proposal>proposal).score(), shared = self.score_unseen(k)
        self.apply(<Proposal>proposal)
        self.check(k, <Proposal>proposal, own - (<Proposal>proposal).score(),
                   shared - self.score_unseen(k))

    cdef void apply(self, Proposal proposal) noexcept nogil:
        self.sums.begin()
        proposal.move_weights()
        self.sums.finish()

    cdef double score_unseen(self, int64_t k) noexcept nogil:
        """Score the moves that the weights followed after batch k was gathered."""
        cdef int64_t earlier
        cdef double total = 0
        for earlier in range(max(k - self.depth + 1, 0), k):
            total += self.slot(earlier).kept * (<Proposal>self.slot(earlier).proposal).score()
        return total

    cdef void check(self, int64_t k, Proposal proposal, double own, double shared) noexcept nogil:
        """Following batch k has lowered its `own` score, and that of the unseen moves by `shared`.

        The first is its true curvature. The second, as a Hessian is symmetric, is also how much of
        its slope the unseen moves had already used up.
        """
        cdef Guard* guard = self.guard
        if not (proposal.weight_curvature > 0 and own > 0):
            return
        cdef double ratio = (own + 2 * shared) / proposal.weight_curvature
        cdef double best = max(proposal.slope - shared, 0) / (proposal.entropy_curvature + own)
        ratio = min(max(ratio, LEAST_CAUTION), LARGEST_SURPRISE * guard.caution)
        guard.caution += CAUTION_RATE * (ratio - guard.caution)
        if best < TOO_LONG:
            guard.calm = 0
        if best < FAR_TOO_LONG:
            proposal.take_back(<float>(1 - best))
            self.apply(proposal)
            self.slot(k).kept = best / (best - 1)
