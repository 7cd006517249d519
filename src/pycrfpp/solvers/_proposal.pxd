cimport cython
from libc.stdint cimport int32_t, int64_t

from pycrfpp._lattice cimport Chain, Lattice
from pycrfpp._scorer cimport CorpusView, Residual, Scorer
from pycrfpp.kernels cimport Proximal, RowKernels
from pycrfpp.kernels.dual cimport DualKernels, Move
from pycrfpp.solvers._agreeing cimport AgreeingLabellings
from pycrfpp.solvers._edge_moves cimport EdgeMoves
from pycrfpp.solvers._prefetcher cimport Prefetcher


cdef struct TableMove:  # of a block's table of label pairs: stored += length * change
    const float* change  # [R, W]
    float* stored  # [R, L]
    float length


@cython.final
cdef class Proposal:
    cdef dict arrays
    cdef Scorer scorer
    cdef Lattice lattice
    cdef AgreeingLabellings agreeing  # None if all labels are known
    cdef EdgeMoves edges  # None unless some edge features read the input
    cdef Prefetcher prefetcher
    cdef const CorpusView* corpus
    cdef const RowKernels* kernels
    cdef const DualKernels* dual

    # Views of `DualState` and of its `Blocks`, which document them
    cdef Proximal proximal
    cdef const int64_t* starts
    cdef const int64_t* block_sequences
    cdef const int64_t* cuts
    cdef const float* messages
    cdef float* new_messages
    cdef float* residuals
    cdef float* pair_residuals
    cdef float* gaps
    cdef const float* steps
    cdef const float* curvatures
    cdef float threshold, overlap

    cdef const int64_t* blocks  # of the batch
    cdef int64_t block_count

    # The result. A move's change has its length in it, and the stored residuals have it already.
    cdef Move* moves  # first `stored_count` of them, and then those of the features of every token
    cdef int64_t count, stored_count
    cdef TableMove* table_moves
    cdef int64_t table_count
    # If the moves were x times as long, the dual objective would gain about
    # x * slope - x^2 * (entropy_curvature + caution * weight_curvature) / 2.
    cdef double slope, entropy_curvature, weight_curvature

    # The workspace, for N positions
    cdef float* changes  # [N, W], and after those the rows of label pairs
    cdef float* free_row  # where the next row of label pairs goes
    cdef float* gains  # [N] each token's part of the slope, times the length of its run of errors
    cdef float* runs  # [2 N]
    cdef double* right_pairs  # [N]
    cdef float* chain_weights
    cdef int64_t* chain_tokens  # each chain's first token
    cdef int64_t* block_chains  # each block's first chain
    cdef float* scores  # [W]
    cdef float* table  # [L, W]
    cdef float* pairs  # [L, W] the sum of the blocks' changes for the shared edge features
    cdef float* vectors  # [D, W] the change for the dense features
    cdef float* moving_vectors  # [moving_count, D] the dense features of the tokens that move
    cdef float* moving_changes  # [moving_count, W]
    cdef int64_t moving_count
    cdef Residual* shared  # [L + D] the rows of `pairs` and `vectors`, with their features
    cdef int64_t shared_count

    cdef int prepare(self, state, int64_t size, int64_t blocks) except -1
    cdef void gather(self, const int64_t* blocks, int64_t count) noexcept nogil
    cdef void propose(self, float caution) noexcept nogil
    cdef void move_weights(self) noexcept nogil
    cdef double score(self) noexcept nogil
    cdef void take_back(self, float share) noexcept nogil

    cdef void prefetch_residuals(self, int64_t block) noexcept nogil
    cdef void add_block(self, int64_t block) noexcept nogil
    cdef void send(self, int64_t boundary, int64_t side, int64_t position) noexcept nogil
    cdef void propose_block(self, int64_t block, int64_t first, int64_t last,
                            float caution) noexcept nogil
    cdef float compare_nodes(self, int64_t block, int64_t first, int64_t last) noexcept nogil
    cdef float* compare_pairs(self, int64_t block, int64_t first, int64_t last) noexcept nogil
    cdef void measure_runs(self, const Chain* chain, const int32_t* gold) noexcept nogil
    cdef void add_moving_vector(self, const Move* move) noexcept nogil
    cdef void list_shared(self) noexcept nogil
