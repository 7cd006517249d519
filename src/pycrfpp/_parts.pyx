"""From the scores of parts to those of labels, and back for residuals. See _parts.pxd."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from pycrfpp._lattice cimport Lattice
from pycrfpp.support.memory cimport allocate_floats

cdef enum:
    ROWS = 16  # at a time, which are still in the first cache when they are copied


@cython.final
cdef class PartScorer:
    """One thread's view of `members` [P, L], which is 0 where a label lacks a part."""

    def __cinit__(self, Lattice lattice, const float[:, ::1] members):
        cdef int64_t p, j, lanes = lattice.kernels.lanes
        self.arrays, self.lattice, self.count = {}, lattice, members.shape[0]
        self.width = (self.count + lanes - 1) // lanes * lanes
        self.members = allocate_floats(self.arrays, "members", self.count * lattice.width)
        self.transposed = allocate_floats(self.arrays, "transposed", lattice.labels * self.width)
        self.sums = allocate_floats(self.arrays, "sums", ROWS * self.width)
        self.zeros = allocate_floats(self.arrays, "zeros", lattice.width)
        for p in range(self.count):
            for j in range(lattice.labels):
                self.members[p * lattice.width + j] = members[p, j]
                self.transposed[j * self.width + p] = members[p, j]

    cdef void add_to_labels(self, float* rows, int64_t count) noexcept nogil:
        """rows[n, :L] += rows[n, L:L + P] @ members. The rest of each row becomes padding."""
        cdef int64_t n, labels = self.lattice.labels, width = self.lattice.width
        # The product reads the parts' columns while it writes them, but it adds only zeros there.
        self.lattice.kernels.product(rows, rows + labels, self.members, NULL, count, self.count,
                                     width, width, 1, True)
        for n in range(count):
            memcpy(rows + n * width + labels, <float*>self.lattice.blank + labels,
                   (width - labels) * sizeof(float))

    cdef void sum_over_labels(self, float* rows, int64_t count) noexcept nogil:
        """rows[n, L:L + P] = rows[n, :L] @ members.T."""
        cdef int64_t n, size, labels = self.lattice.labels, width = self.lattice.width
        while count:
            size = min(count, <int64_t>ROWS)
            self.lattice.kernels.product(self.sums, rows, self.transposed, NULL, size, labels,
                                         self.width, width, 1, False)
            for n in range(size):
                memcpy(rows + n * width + labels, self.sums + n * self.width,
                       self.count * sizeof(float))
            rows, count = rows + size * width, count - size
