cimport cython
from libc.stdint cimport int32_t, int64_t

from pycrfpp._lattice cimport Lattice
from pycrfpp._scorer cimport CorpusView, Scorer
from pycrfpp.kernels cimport Matrix


# Label i followed by label j, at token n of a block, has the key (n << CELL_BITS) + i * L + j.
cdef struct Pair:
    int32_t key
    float value  # a residual, or a change in one

cdef struct Sample:  # a block's stored pairs, by rising key
    Pair* pairs
    int32_t count, capacity
    bint has_grown  # so `pairs` came from malloc
    float noise  # what the sampling adds to the duality gap
    float raised  # how many pairs of an average token were raised to the floor

cdef struct Change:
    int32_t key
    float stored
    float wanted  # the residual that the model now gives, after sampling

cdef struct BlockMove:
    int64_t block
    int64_t first, last  # its changes
    float length
    float floor
    float old_noise, new_noise  # of the stored sample, and of the one that was drawn


@cython.final
cdef class EdgeResiduals:
    cdef dict arrays
    cdef int64_t blocks
    cdef const int64_t* starts  # [blocks + 1] each block's first token
    cdef Sample* samples  # [blocks]
    cdef float* uniform  # [DRAWS + L * L + W] numbers between 0 and 1
    cdef bint out_of_memory


@cython.final
cdef class EdgeMoves:
    cdef dict arrays, room
    cdef Scorer scorer
    cdef Lattice lattice
    cdef const CorpusView* corpus
    cdef EdgeResiduals stored

    # Views of `DualState`, which documents them
    cdef Matrix weights, unshrunk
    cdef const float* steps
    cdef const float* curvatures
    cdef float l1, threshold, overlap, gap_factor

    # The moves of a batch. The block after the last is the one that was compared.
    cdef BlockMove* blocks
    cdef int64_t count
    cdef Change* changes
    cdef float* amounts  # for each change, what the weights have yet to follow
    cdef float slope, curvature  # of the block that was compared

    # The workspace
    cdef int64_t size  # L * L, in whole vectors
    cdef int32_t* keys  # of a block's new sample
    cdef float* values
    cdef float* token_sums  # of a block's changes
    cdef float* pair_sums  # [size]
    cdef float* table  # [L, W]
    cdef float* ones  # [W]
    cdef int32_t* rows  # [2 W]
    cdef int32_t* features  # the first rows of one token's features

    cdef int prepare(self, state, int64_t size, int64_t blocks) except -1
    cdef void clear(self) noexcept nogil
    cdef float noise(self, int64_t block) noexcept nogil
    cdef bint is_noisy(self, int64_t block) noexcept nogil
    cdef void prefetch_tokens(self, const int64_t* blocks, int64_t count) noexcept nogil
    cdef void prefetch_features(self, const int64_t* blocks, int64_t count) noexcept nogil
    cdef void prefetch_pairs(self, int64_t block) noexcept nogil
    cdef void compare(self, int64_t block, int64_t first, int64_t last, const int64_t* chain_tokens,
                      const float* chain_weights) noexcept nogil
    cdef void accept(self, float length) noexcept nogil
    cdef void take_back(self, float share) noexcept nogil
    cdef double score(self) noexcept nogil
    cdef void move_weights(self) noexcept nogil
