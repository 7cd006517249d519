"""From the scores of parts to those of labels, and back for residuals. See _parts.pxd."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from pycrfpp._lattice cimport Lattice
from pycrfpp.kernels.tables cimport Tiles
from pycrfpp.support.memory cimport allocate_floats, floats_of, int32s_of

import numpy as np

cdef enum:
    ROWS = 16  # at a time, which are still in the first cache when they are copied


@cython.final
cdef class PartScorer:
    """One thread's view of `members` [P, L], which is 0 where a label lacks a part."""

    def __cinit__(self, Lattice lattice, members):
        cdef int64_t p, lanes = lattice.kernels.lanes
        self.arrays, self.lattice, self.count = {}, lattice, members.shape[0]
        self.width = (self.count + lanes - 1) // lanes * lanes
        self.members = allocate_floats(self.arrays, "members", self.count * lattice.width)
        self.tiles = tiles_of(members, lanes, self.arrays, "tiles")
        self.transposed = tiles_of(members.T, lanes, self.arrays, "transposed")
        self.sums = allocate_floats(self.arrays, "sums", ROWS * self.width)
        self.zeros = allocate_floats(self.arrays, "zeros", lattice.width)
        for p in range(self.count):
            memcpy(self.members + p * lattice.width, floats_of(members) + p * lattice.labels,
                   lattice.labels * sizeof(float))

    cdef void add_to_labels(self, float* rows, int64_t count) noexcept nogil:
        """rows[n, :L] += rows[n, L:L + P] @ members. The rest of each row becomes padding."""
        cdef int64_t n, labels = self.lattice.labels, width = self.lattice.width
        # The product reads the parts' columns while it writes them, but it adds only zeros there.
        self.lattice.table_kernels.add_tiled_product(rows, width, rows + labels, width, &self.tiles,
                                                     count)
        for n in range(count):
            memcpy(rows + n * width + labels, <float*>self.lattice.blank + labels,
                   (width - labels) * sizeof(float))

    cdef void sum_into(self, float* out, const float* rows, int64_t count) noexcept nogil:
        """out[count, width] = rows[count, :L] @ members.T."""
        self.lattice.kernels.fill(out, 0, count * self.width)
        self.lattice.table_kernels.add_tiled_product(out, self.width, rows, self.lattice.width,
                                                     &self.transposed, count)

    cdef void sum_over_labels(self, float* rows, int64_t count) noexcept nogil:
        """rows[n, L:L + P] = rows[n, :L] @ members.T."""
        cdef int64_t n, size, labels = self.lattice.labels, width = self.lattice.width
        while count:
            size = min(count, <int64_t>ROWS)
            self.sum_into(self.sums, rows, size)
            for n in range(size):
                memcpy(rows + n * width + labels, self.sums + n * self.width,
                       self.count * sizeof(float))
            rows, count = rows + size * width, count - size


cdef Tiles tiles_of(matrix, int64_t lanes, dict owner, str name) except *:
    """Return the tiles of a matrix, whose arrays `owner` holds under `name`."""
    padded = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % lanes)])
    vectors = padded.reshape(len(matrix), -1, lanes)
    columns, rows = np.nonzero(vectors.any(axis=2).T)
    starts = np.searchsorted(columns, range(vectors.shape[1] + 1)).astype(np.int32)
    starts, rows, values = owner[name] = starts, rows.astype(np.int32), vectors[rows, columns]
    return Tiles(vectors.shape[1], int32s_of(starts), int32s_of(rows), floats_of(values))
