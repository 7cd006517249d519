"""Load the data of the stochastic solver's next blocks, while it computes on the present ones.

Blocks come in random order, so nearly all that they need is in main memory. Each address is known
only when an earlier load has arrived: a block's bounds, then its tokens, then their firings, and
then those rows of weights. So there are four calls, between which the caller does other work.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t

from pycrfpp._scorer cimport matrix_of
from pycrfpp.kernels cimport Firings, Matrix
from pycrfpp.kernels.dual cimport mask_bytes
from pycrfpp.support.memory cimport CACHE_LINE, floats_of, int64s_of, prefetch, prefetch_span

cdef enum:
    CACHED_WEIGHTS = 1 << 16  # so many of the most frequent stay in any second-level cache
    LISTED = 512  # rows at a time
    MOST_LINES = 4  # of a row; by then the CPU has seen the pattern and fetches by itself


@cython.final
cdef class Prefetcher:
    """The caller sets `corpus`, and keeps the state alive."""

    def __cinit__(self, state):
        self.weights, self.rows = matrix_of(state.weights), state.weights.rows
        self.unshrunk = floats_of(state.unshrunk.values if state.l1 else None)
        self.steps, self.curvatures = floats_of(state.steps), floats_of(state.curvatures)
        self.starts, self.cuts = int64s_of(state.blocks.starts), int64s_of(state.blocks.cuts)
        self.block_sequences = int64s_of(state.blocks.sequences)
        self.cached_rows = state.weights.rows_of(CACHED_WEIGHTS)
        if len(state.weights.values) <= 4 * CACHED_WEIGHTS:  # the rest is then seldom far away
            self.cached_rows = self.rows

    cdef void fetch_bounds(self, const int64_t* blocks, int64_t count) noexcept nogil:
        cdef int64_t k
        self.blocks, self.count = blocks, count
        for k in range(count):
            prefetch(self.starts + blocks[k])
            prefetch(self.cuts + blocks[k])
            prefetch(self.block_sequences + blocks[k])

    cdef void fetch_tokens(self) noexcept nogil:
        cdef int64_t k, first, size
        for k in range(self.count):
            first = self.starts[self.blocks[k]]
            size = self.starts[self.blocks[k] + 1] - first
            prefetch_span(self.corpus.states.offsets + first, (size + 1) * sizeof(int64_t))
            prefetch_span(self.corpus.labels + first, size * sizeof(int32_t))
            prefetch_span(self.curvatures + first, size * sizeof(float))
            prefetch(self.corpus.sequences + self.block_sequences[self.blocks[k]])

    cdef void fetch_firings(self) noexcept nogil:
        cdef const Firings* states = &self.corpus.states
        cdef int64_t k, first, size
        for k in range(self.count):
            first = states.offsets[self.starts[self.blocks[k]]]
            size = states.offsets[self.starts[self.blocks[k] + 1]] - first
            prefetch_span(states.rows + first, size * sizeof(int32_t))
            if states.values:
                prefetch_span(states.values + first, size * sizeof(float))

    cdef void fetch_rows(self, int64_t first, int64_t last) noexcept nogil:
        """Load the rows that blocks[first:last] need, except those that stay in the cache."""
        cdef const Firings* states = &self.corpus.states
        cdef int32_t[LISTED] rows
        cdef int64_t b, k, start, stop, count, cached_rows = self.cached_rows
        for b in range(first, min(last, self.count) if cached_rows < self.rows else first):
            start = states.offsets[self.starts[self.blocks[b]]]
            stop = states.offsets[self.starts[self.blocks[b] + 1]]
            while start < stop:
                count = 0
                for k in range(start, min(start + LISTED, stop)):  # with no branch
                    rows[count] = states.rows[k]
                    count += states.rows[k] >= cached_rows
                start += LISTED
                for k in range(count):
                    prefetch(self.steps + rows[k])
                fetch_values(&self.weights, self.weights.values, rows, count)
                if self.unshrunk:
                    fetch_values(&self.weights, self.unshrunk, rows, count)


cdef inline void fetch_values(const Matrix* layout, const float* values, const int32_t* rows,
                              int64_t count) noexcept nogil:
    """A load of a short row's first few numbers waits for all that its vector would cover."""
    cdef int64_t k, j, labels = layout.labels, line = CACHE_LINE // sizeof(float)
    cdef int64_t vector = 8 if labels <= 8 else 16
    if layout.offsets:
        for k in range(count):
            prefetch(values + layout.offsets[rows[k]])
            if layout.masks:
                prefetch(values + layout.offsets[rows[k]] + vector)
                prefetch(layout.masks + rows[k] * mask_bytes(labels))
            else:
                prefetch(layout.columns + layout.offsets[rows[k]])
        return
    for j from 0 <= j < min(labels, MOST_LINES * line) by line:
        for k in range(count):
            prefetch(values + rows[k] * labels + j)
    for k in range(0 if labels in (4, 8, 16) else count):  # the row may end in one more line
        prefetch(values + rows[k] * labels + max(labels, vector) - 1)
