# The lattice of a linear-chain CRF. It knows only scores: no features, weights or solvers.
# Other Cython code may `cimport` it; docs/lattice.md has an example.
#
# A *chain* is one sequence. A lattice holds several chains end to end, N positions in all, so that
# they can share matrix products. With L labels, each row is padded to W numbers. The numbers are
# floats or doubles, as chosen when the lattice is made, so arrays of them are declared void*.
#
#     node[t, j]       the score of label j at position t
#     path[t, i, j]    the score of label i at t - 1 followed by label j at t
#
# Minus infinity forbids a label or a transition, and is also the score of the padding. No score
# may be NaN or plus infinity. Nothing here checks a size or an index.

cimport cython
from libc.stdint cimport int32_t, int64_t

from pycrfpp._agenda cimport Hypothesis
from pycrfpp._beam cimport Beam
from pycrfpp._contenders cimport Contenders
from pycrfpp.kernels cimport RowKernels, SparsePath, set_number
from pycrfpp.kernels.tables cimport Table, TableKernels

cdef enum:
    # Path scores within this of zero may be exponentiated without scaling. A term that underflows
    # is then at most 1e-38 * exp(4 * 15) = 1e-12 of any later sum.
    LARGEST_UNSCALED = 15


cdef struct Chain:
    int64_t start  # its first position
    int64_t stop  # the position after its last
    double log_z  # set by calcAlpha; minus infinity if every labelling is forbidden
    bint in_log_space  # alpha and beta hold logarithms, since scaling would have lost terms
    # The paths vary, and the caller has set `tables` in place of `path`. No score is beyond
    # LARGEST_UNSCALED. Such a chain has sums and samples, but no best labellings.
    bint potentials_given


@cython.final
cdef class Lattice:
    cdef readonly object variant  # the module of the kernels
    cdef RowKernels kernels
    cdef TableKernels table_kernels
    cdef dict arrays  # owns all the memory below
    cdef readonly int64_t labels, width  # L and W
    cdef int64_t capacity, size  # the positions reserved, and those in use
    cdef int64_t count  # of the chains
    cdef Chain* chains

    # Scores
    cdef void* node  # [N, W]
    cdef void* shared_path  # [L, W] the path scores if all positions have the same
    cdef void* path  # [N, L, W] if each position has its own, and else `shared_path`
    cdef int64_t path_step  # L * W or 0: the numbers between one position's table and the next
    cdef void* blank  # [W] scores of zero, with their padding

    # Sums over labellings
    cdef void* alpha  # [N, W] rows that sum to 1, or logarithms whose largest is 0
    cdef void* beta  # [N, W]
    cdef void* marginal  # [N, W] P(label j at t), set by calcBeta
    cdef double* alpha_scale  # [N] the factor applied to a row, or the logarithm taken from it
    cdef double* beta_scale  # [N] the logarithm taken from a row, in log space only
    cdef void* potential  # [N, W] exp(node), and after calcBeta that times beta; or their logs
    cdef void* path_potential  # shaped as `path`: exp(path - the largest score of the table)
    cdef Table* tables  # [N] if the paths vary: where the potentials of each position are
    cdef void* transposed_potential  # [L, W] for a shared path
    cdef double path_peak  # the largest shared path score
    cdef bint potentials_ready
    # The shared path again, if it is mostly zeros; else NULL. Set it after `set_shared_path`. It
    # replaces `path_potential`, so pair_marginals, calcExpectation and sample are then not for
    # scaled chains. _packed_path.pyx has their expectations.
    cdef const SparsePath* sparse
    cdef Beam beam  # set its limit to make the products with a shared path quick, but inexact
    cdef void* floors  # [W]
    cdef void* scratch  # [W]
    cdef int64_t* positions  # [N] where each chain that is still running stands
    cdef int64_t* remaining  # [N] and how many steps it has left

    # The best labellings
    cdef double* best  # [N, W] Viterbi's table
    cdef int32_t* came_from  # [N, W] the label before, on the best way to each
    cdef Contenders contenders
    cdef Hypothesis* agenda
    cdef int64_t agenda_size

    # With the GIL
    cdef int reserve(self, int64_t size, bint paths_vary) except -1
    cdef int reserve_nbest(self, int64_t length, int64_t ranks) except -1

    # Building
    cdef void clear(self) noexcept nogil
    cdef void set_shared_path(self, const void* path) noexcept nogil
    cdef Chain* add_chain(self, int64_t length) noexcept nogil
    cdef Chain* buildLattice(self, const void* node, const void* path,
                             int64_t length) noexcept nogil

    # Inference
    cdef double score(self, const Chain* chain, const int32_t* labels) noexcept nogil
    cdef void calcAlpha(self) noexcept nogil
    cdef void calcBeta(self) noexcept nogil
    cdef void calcExpectation(self, void* out, int64_t first, int64_t last,
                              const float* weights) noexcept nogil
    cdef void log_alpha(self, Chain* chain) noexcept nogil
    cdef void log_beta(self, const Chain* chain) noexcept nogil
    cdef void pair_marginals(self, void* out, const Chain* chain, int64_t t) noexcept nogil
    cdef void marginals_of_pairs(self, double* out, const Chain* chain,
                                 const int32_t* labels) noexcept nogil
    cdef void sample(self, const Chain* chain, const double* uniform, int32_t* out) noexcept nogil
    cdef double viterbi(self, const Chain* chain, int32_t* out) noexcept nogil
    cdef void nbest(self, const Chain* chain, int64_t ranks, int32_t* out, int64_t rank_step,
                    double* scores) noexcept nogil

    cdef inline void* row(self, const void* array, int64_t t) noexcept nogil:
        """Return row t of a padded array."""
        return <char*>array + t * self.width * self.kernels.item_size

    cdef inline void* table(self, const void* array, int64_t t) noexcept nogil:
        """Return the [L, W] table of `path` or `path_potential` for the step into position t."""
        return <char*>array + t * self.path_step * self.kernels.item_size

    cdef inline Table potentials(self, int64_t t) noexcept nogil:
        """Return exp(path[t]), up to a factor, for a chain that is not in log space."""
        return self.tables[t] if self.path_step else Table(self.path_potential, self.width)

    cdef inline double path_potential_at(self, int64_t t, int64_t i, int64_t j) noexcept nogil:
        cdef Table table = self.potentials(t)
        return self.get(table.values, i * table.stride + j)

    cdef inline double get(self, const void* array, int64_t index) noexcept nogil:
        if self.kernels.item_size == sizeof(float):
            return (<const float*>array)[index]
        return (<const double*>array)[index]

    cdef inline void put(self, void* array, int64_t index, double value) noexcept nogil:
        set_number(&self.kernels, array, index, value)
