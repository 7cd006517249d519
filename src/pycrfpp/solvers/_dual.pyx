"""The loop of the stochastic solver. dual.py explains the method, and DualState owns the arrays.

Blocks are taken a batch at a time. A batch has a fixed number of *parts*, and each part *owns* some
of the rows of weights. All parts go through three stages, with a barrier after each:

    propose   decode the part's blocks, find a step for each, and sum the changes to common rows
    merge     add up all parts' sums for the common rows that this one owns, which gives their
              exact curvature
    commit    take the best share of the batch's step. A part has its own rare rows in its cache,
              so it moves them itself, and the parts take turns at each owner's rows.

No sum depends on which thread runs a part. So the weights are the same to the bit with any number
of threads, and that number may change between two batches.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t

from pycrfpp._scorer cimport Residual, Scorer, firings_of, matrix_of, owner, residual_at
from pycrfpp.kernels cimport Firings, Matrix, Proximal, Update, WeightKernels, weight_kernels
from pycrfpp.solvers._barrier cimport Barrier
from pycrfpp.solvers._proposal cimport Move, Proposal
from pycrfpp.support.memory cimport allocate, allocate_floats, floats_of, prefetch_span

from pycrfpp.kernels import variant_for

cdef enum:
    MOST_PARTS = 8  # each batch is further behind the weights, the more parts it has
    STORED_ROWS = 256  # scattered at a time by `add_stored`

LARGEST_TEAM = MOST_PARTS

cdef struct Updates:
    Update* first
    int64_t count


cdef Proximal proximal_of(state) except *:
    return Proximal(
        matrix_of(state.weights), floats_of(state.unshrunk.values), floats_of(state.centres),
        floats_of(state.proximal_weights), floats_of(state.steps), floats_of(state.l2),
        floats_of(state.gap_factors), state.l1)


def move_centres(state, float rate, float growth, int64_t first, int64_t last):
    """Run the kernel of this name on rows [first, last), and return their part of the gap."""
    cdef Proximal arrays = proximal_of(state)
    cdef const WeightKernels* kernels = weight_kernels(variant_for(state.weights.labels))
    cdef double gap
    with nogil:
        gap = kernels.move_centres(&arrays, rate, growth, first, last)
    return gap


def add_stored(weights, const float[:, ::1] stored, firings, target):
    """Add to `target` the gradient that some tokens' stored residuals give their node features."""
    cdef Scorer scorer = Scorer(weights.labels, weights.members)
    cdef Firings states = firings_of(firings)
    cdef Matrix matrix = matrix_of(target)
    cdef int64_t n, count, first = 0, tokens = stored.shape[0]
    cdef int64_t labels = scorer.lattice.labels, width = scorer.lattice.width
    cdef float* rows = allocate_floats(scorer.arrays, "stored", STORED_ROWS * width)
    cdef Residual[STORED_ROWS] residuals
    with nogil:
        while first < tokens:
            count = min(<int64_t>STORED_ROWS, tokens - first)
            scorer.lattice.kernels.fill(rows, 0, count * width)
            scorer.lattice.kernels.add_rows(rows, width, &stored[first, 0], labels, 1, count,
                                            labels)
            scorer.add_parts(rows, count)
            for n in range(count):
                residuals[n] = residual_at(&states, first + n, 0, rows + n * width)
            scorer.scatter(&matrix, residuals, count, False, 0, 1)
            first += count


@cython.final
cdef class Part:
    """The workspace of part number `index`, in batches of so many `parts`."""

    cdef object state
    cdef dict arrays
    cdef int64_t index, parts, width
    cdef Proposal proposal
    cdef const WeightKernels* kernels
    cdef Proximal proximal
    cdef Matrix unshrunk  # without an L1 term, the weights themselves
    cdef Updates[MOST_PARTS] rare  # the updates of rare rows, by their owner
    cdef Update* common  # the updates of common rows
    cdef float* sums  # [common rows, W] those summed; all zeros between batches
    cdef unsigned char* in_use  # [common rows] whether a row of `sums` is listed in `summed`
    cdef Updates[MOST_PARTS] summed  # an update for each row of `sums` in use, by its owner
    cdef double common_curvature

    def __cinit__(self, state, int64_t index, int64_t parts):
        self.state, self.arrays, self.index, self.parts = state, {}, index, parts
        self.proposal = Proposal(state)
        self.kernels, self.width = &self.proposal.scorer.kernels, self.proposal.lattice.width
        self.proximal, self.unshrunk = proximal_of(state), matrix_of(state.unshrunk)
        cdef int64_t p, rows = self.proposal.common_rows
        self.sums = allocate_floats(self.arrays, "sums", rows * self.width)
        self.in_use = <unsigned char*>allocate(self.arrays, "in_use", rows)
        for p in range(parts):
            self.summed[p].first = self.updates(f"summed {p}", rows)

    def prepare(self, int64_t size, int64_t blocks, int64_t firings):
        """Make room for `size` positions in so many `blocks`, where so many features fire."""
        cdef int64_t p
        self.proposal.prepare(self.state, size, blocks)
        firings += self.proposal.shared_count * (1 + self.proposal.corpus.shared_edge_count)
        self.common = self.updates("common", firings)
        for p in range(self.parts):
            self.rare[p].first = self.updates(f"rare {p}", firings)

    cdef Update* updates(self, str name, int64_t count) except NULL:
        return <Update*>allocate(self.arrays, name, (count + 1) * sizeof(Update))

    # Whether a row is common, who owns it and whether it is new cannot be predicted. So the lists
    # below are made without branches: an entry is always stored, and counted only if it belongs.

    cdef void propose(self, const int64_t* blocks, int64_t count) noexcept nogil:
        """Find the moves of some blocks. List their updates of rare rows, and sum the others."""
        self.proposal.propose(blocks, count)
        cdef int64_t n, k, row, moves = self.proposal.count, parts = self.parts
        cdef int64_t common_rows = self.proposal.common_rows
        cdef Update* rare = self.rare[0].first
        cdef Update* common = self.common
        cdef Residual change
        cdef float length
        for n in range(moves + self.proposal.shared_count):
            if n < moves:
                change, length = self.proposal.moves[n].change, self.proposal.moves[n].length
            else:
                change, length = self.proposal.shared[n - moves], 1
            for k in range(change.count):
                row = change.rows[k] + change.shift
                rare[0] = common[0] = Update(
                    <int32_t>row, length * change.values[k] if change.values else length,
                    change.row)
                rare += row >= common_rows
                common += row < common_rows
        self.rare[0].count = rare - self.rare[0].first
        deal(self.rare, parts)
        self.summed[0].count = 0
        self.add_to_sums(self.summed, Updates(self.common, common - self.common))
        deal(self.summed, parts)

    cdef void add_to_sums(self, Updates* listed, Updates updates) noexcept nogil:
        """Add some updates to `sums`, and append the rows that come into use to `listed`."""
        cdef int64_t n, row, width = self.width
        cdef Update* end = listed.first + listed.count
        cdef unsigned char* in_use = self.in_use
        cdef float* sums = self.sums
        for n in range(updates.count):
            row = updates.first[n].row
            end[0] = Update(<int32_t>row, 1, sums + row * width)
            end += 1 - in_use[row]
            in_use[row] = 1
        listed.count = end - listed.first
        self.kernels.sum_updates(sums, updates.first, updates.count, width)

    cdef void merge(self, void** team) noexcept nogil:
        """Take over the other parts' sums for the rows that this one owns."""
        cdef int64_t n, p
        cdef Updates theirs
        cdef Updates* owned = &self.summed[self.index]
        for p in range(self.parts):
            if p != self.index:
                theirs = (<Part>team[p]).summed[self.index]
                for n in range(theirs.count):
                    prefetch_span(theirs.first[n].change, self.width * sizeof(float))
                self.add_to_sums(owned, theirs)
        self.common_curvature = self.kernels.weigh_updates(owned.first, owned.count,
                                                           self.proximal.steps, self.width)

    cdef void commit(self, float share) noexcept nogil:
        """Move the stored residuals, and the common rows that this part owns."""
        cdef int64_t n, p, labels = self.proposal.lattice.labels
        cdef const Move* move
        for n in range(self.proposal.count):
            move = self.proposal.moves + n
            self.proposal.kernels.add_rows(move.stored, labels, move.change.row, self.width,
                                           share * move.length, move.rows, labels)
        self.move_rows(self.summed[self.index], share)
        for p in range(self.parts):
            self.kernels.clear_rows(self.sums, self.summed[p].first, self.summed[p].count,
                                    self.width)
            for n in range(self.summed[p].count):
                self.in_use[self.summed[p].first[n].row] = 0

    cdef void move_rows(self, Updates updates, float share) noexcept nogil:
        self.kernels.apply_updates(&self.unshrunk, updates.first, updates.count, -share,
                                   self.proximal.steps)
        if self.proximal.l1:
            self.kernels.shrink_rows(&self.proximal, updates.first, updates.count)


cdef void deal(Updates* lists, int64_t parts) noexcept nogil:
    """Move each update in lists[0] to the list of its row's owner, keeping their order."""
    cdef int64_t n, p
    cdef Update update
    cdef Update* ends[MOST_PARTS]
    if parts == 1:
        return
    for p in range(parts):
        ends[p] = lists[p].first
    for n in range(lists[0].count):
        update = lists[0].first[n]
        p = owner(update.row, parts)
        ends[p][0] = update
        ends[p] += 1
    for p in range(parts):
        lists[p].count = ends[p] - lists[p].first


def run(list team, int64_t thread, Barrier barrier, const int64_t[::1] order,
        const int64_t[::1] bounds):
    """Do one thread's share of some batches. Return how many parts were done, by all threads.

    Part k, counting through the batches, has the blocks order[bounds[k]:bounds[k + 1]]. If the
    threads stall they stop early, all after the same batch.
    """
    cdef void* members[MOST_PARTS]
    cdef int64_t p, done = 0, parts = len(team)
    cdef int64_t first = parts * thread // barrier.threads
    cdef int64_t last = parts * (thread + 1) // barrier.threads
    cdef double waited = 0
    cdef bint going = True
    for p in range(parts):
        members[p] = <void*><Part?>team[p]
    with nogil:
        while going and done < bounds.shape[0] - 1:
            for p in range(first, last):
                (<Part>members[p]).propose(&order[0] + bounds[done + p],
                                           bounds[done + p + 1] - bounds[done + p])
            going = settle(members, parts, first, last, barrier, &waited)
            done += parts
    return done


cdef bint settle(void** team, int64_t parts, int64_t first, int64_t last, Barrier barrier,
                 double* waited) noexcept nogil:
    """Merge and commit parts [first, last) of a batch. Return whether to go on."""
    cdef int64_t p, turn
    cdef double slope = 0, curvature = 0
    if not barrier.wait(waited):
        return False
    for p in range(first, last):
        (<Part>team[p]).merge(team)
    if not barrier.wait(waited):
        return False
    for p in range(parts):
        slope += (<Part>team[p]).proposal.slope
        curvature += (<Part>team[p]).proposal.curvature + (<Part>team[p]).common_curvature
    cdef float share = <float>(slope / curvature) if slope < curvature else 1
    for p in range(first, last):
        (<Part>team[p]).commit(share)
    for turn in range(parts):
        if turn and not barrier.wait(waited):
            return False
        for p in range(first, last):
            (<Part>team[p]).move_rows((<Part>team[p]).rare[(p + turn) % parts], share)
    return barrier.wait_to_go_on(waited)
