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

from pycrfpp.kernels cimport row_kernels
from pycrfpp.kernels.dual cimport dual_kernels
from pycrfpp.solvers._dual cimport proximal_of
from pycrfpp.support.memory cimport allocate_floats

from pycrfpp.kernels import variant_for


@cython.final
cdef class BatchSums:
    """Covers two ranges of rows. The caller keeps the state alive."""

    def __cinit__(self, state, edge_rows, node_rows):
        cdef int64_t n, start, size
        variant = variant_for(state.weights.labels)
        self.kernels, self.dual = row_kernels(variant), dual_kernels(variant)
        self.arrays, self.proximal = {}, proximal_of(state)
        for n, rows in enumerate((edge_rows, node_rows)):
            start = state.weights.start_of(rows.start)
            size = state.weights.start_of(rows.stop) - start
            self.rows[n] = Rows(rows.start, rows.stop, self.proximal.unshrunk + start,
                                allocate_floats(self.arrays, str(n), size), size)

    cdef void begin(self) noexcept nogil:
        cdef Rows rows
        for rows in self.rows:
            memcpy(rows.earlier, rows.values, rows.size * sizeof(float))
            memset(rows.values, 0, rows.size * sizeof(float))

    cdef void finish(self) noexcept nogil:
        cdef Rows rows
        for rows in self.rows:
            self.kernels.add_rows(rows.values, 0, rows.earlier, 0, 1, 1, rows.size)
            self.dual.shrink_rows(&self.proximal, rows.first, rows.last)
