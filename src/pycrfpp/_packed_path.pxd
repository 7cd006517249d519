# The shared path scores when only some label pairs have a weight. solvers/packing.py describes
# the *packed* form of those weights, in which their expectations are given too: N numbers for the
# label pairs and then Q x Q for pairs of parts, cut into rows of L that are padded to W.

cimport cython
from libc.stdint cimport int32_t, int64_t

from pycrfpp._lattice cimport Lattice
from pycrfpp._parts cimport PartScorer
from pycrfpp.kernels cimport Firings, SparsePath, WeightKernels


@cython.final
cdef class PackedPath:
    cdef object owner
    cdef dict arrays
    cdef Lattice lattice
    cdef const WeightKernels* kernels
    cdef int64_t count, padded_count, rows  # N, N in whole vectors, and the packed rows
    cdef const int64_t* offsets  # [L + 1] the first pair with each previous label
    cdef const int32_t* previous  # [N]
    cdef const int32_t* following  # [N]
    cdef float* flat  # expectations before they are cut into rows
    cdef float* table  # [L, W] for the dense products

    # For the sparse products
    cdef SparsePath sparse
    cdef const int32_t* places[2]  # [N] where each pair is in the forward and the backward table
    cdef float* potentials  # [N] exp(weight)
    cdef float* zeros  # [W]

    # For pairs of parts
    cdef PartScorer parts
    cdef int64_t part_count  # Q
    cdef Firings parts_of_label, labels_of_part  # for the first Q parts, with their factors
    cdef float* part_rows  # [Q, W]
    cdef float* part_pairs  # [Q, parts.width]

    cdef int use_bundles(self, int direction, bundles) except -1
    cdef void set_beam(self, float threshold) noexcept nogil
    cdef void load(self, const float* weights) noexcept nogil
    cdef void load_parts(self, const float* weights) noexcept nogil
    cdef void load_sparse(self, const float* weights) noexcept nogil
    cdef void expect(self, float* out, int64_t first, int64_t last,
                     const float* weights) noexcept nogil
    cdef void expect_sparse(self, int64_t first, int64_t last, const float* weights) noexcept nogil
    cdef void expect_dense(self, int64_t first, int64_t last, const float* weights) noexcept nogil
    cdef void add_pair(self, float* out, int64_t i, int64_t j, float amount) noexcept nogil
    cdef void add_at(self, float* out, int64_t index, float amount) noexcept nogil
