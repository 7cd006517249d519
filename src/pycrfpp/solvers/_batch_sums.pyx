"""Add all of a batch's changes to a frequent feature's weights at once.

A frequent feature has a short step, so one token's change is often under the last bit of a float32
weight. Added one by one, such changes are lost, while the stored residuals keep them. The losses do
not cancel: over millions of updates they grow as large as the penalty, and the solver then finds
the minimum of another objective. So these weights are set aside while a batch is applied. Its
changes add up from zero in their place, and the sum is rounded only once.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from pycrfpp._scorer cimport owner
from pycrfpp.support.memory cimport allocate, allocate_floats


@cython.final
cdef class BatchSums:
    """`features` has each feature's rows. The caller sets `proximal` and the kernels."""

    def __cinit__(self, state, list features):
        cdef int64_t n, start, size, total = 0
        self.arrays, self.count = {}, len(features)
        self.features = <Feature*>allocate(self.arrays, "features", self.count * sizeof(Feature))
        for n, rows in enumerate(features):
            start = state.weights.start_of(rows.start)
            size = state.weights.start_of(rows.stop) - start
            self.features[n] = Feature(rows.start, rows.stop, start, size, NULL)
            total += size
        cdef float* earlier = allocate_floats(self.arrays, "earlier", total)
        for n in range(self.count):
            self.features[n].earlier = earlier
            earlier += self.features[n].size

    cdef void begin(self, int64_t thread, int64_t threads) noexcept nogil:
        """Put zeros in place of those unshrunk weights that belong to this thread."""
        cdef Feature feature
        cdef float* values = self.proximal.unshrunk
        for feature in self.features[:self.count]:
            if owner(feature.first_row, threads) == thread:
                memcpy(feature.earlier, values + feature.start, feature.size * sizeof(float))
                memset(values + feature.start, 0, feature.size * sizeof(float))

    cdef void finish(self, int64_t thread, int64_t threads) noexcept nogil:
        """Add the earlier weights to the sums."""
        cdef Feature feature
        for feature in self.features[:self.count]:
            if owner(feature.first_row, threads) == thread:
                self.kernels.add_rows(self.proximal.unshrunk + feature.start, 0, feature.earlier, 0,
                                      1, 1, feature.size)
                self.dual.shrink_rows(self.proximal, feature.first_row, feature.last_row)
