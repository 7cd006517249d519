# The scorer stands between features and the lattice. One way, it adds up the weights of each
# token's features into scores. The other way, it adds each token's residual to those weights.
#
# A *residual* is a row of L numbers: a token's marginals less its right label, or a change in that.
# Python has checked all the arrays here, and the caller keeps them alive.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

from pycrfpp._edge_tables cimport EdgeTables
from pycrfpp._lattice cimport Chain, Lattice
from pycrfpp._packed_path cimport PackedPath
from pycrfpp._parts cimport PartScorer
from pycrfpp.kernels cimport Firings, Matrix, WeightKernels
from pycrfpp.support.memory cimport address, floats_of, int32s_of, int64s_of


cdef struct CorpusView:  # a `Corpus`, which documents each field; None is NULL
    const int64_t* sequences
    Firings states
    Firings edges
    const int32_t* shared_edges
    int64_t shared_edge_count
    const float* vectors
    const int32_t* vector_rows
    int64_t dimensions
    const float* bonus
    const int32_t* labels
    const float* label_sets
    const float* sequence_weights
    const float* costs

# A residual with the features that it belongs to:
# for k < count, matrix[rows[k] + shift] += values[k] * row.
cdef struct Residual:
    float* row  # [W]
    const int32_t* rows
    const float* values  # NULL if all are 1
    int32_t count
    int32_t shift  # for edge features, the previous label


@cython.final
cdef class Scorer:
    cdef Lattice lattice
    cdef WeightKernels kernels
    cdef Matrix weights
    cdef CorpusView corpus
    cdef dict arrays
    cdef float* vector_weights  # [D, W] those of the D dense features
    cdef PartScorer label_parts  # None unless the labels have parts
    cdef PackedPath packed  # None unless the weights of label pairs are packed
    cdef EdgeTables edge_tables  # None unless the paths vary and no best labelling is wanted
    cdef int64_t pair_rows  # R, the rows of a table of the shared label pairs: L unless packed

    cdef int use_corpus(self, corpus) except -1
    cdef int reserve(self, int64_t size, bint only_sums) except -1
    cdef void load_shared_path(self) noexcept nogil
    cdef void load_vector_weights(self) noexcept nogil
    cdef Chain* buildLattice(self, int64_t first, int64_t last) noexcept nogil
    cdef void add_chains(self, int64_t first, int64_t last, int64_t sequence) noexcept nogil
    cdef void forbid_disagreeing(self, const Chain* chain, const int32_t* gold) noexcept nogil
    cdef void add_parts(self, float* residuals, int64_t count) noexcept nogil
    cdef void expect_pairs(self, float* out, int64_t first, int64_t last,
                           const float* weights) noexcept nogil
    cdef void subtract_pairs(self, float* out, const int32_t* labels, int64_t length,
                             float weight) noexcept nogil
    cdef int64_t list_shared(self, Residual* out, float* pairs, float* vectors) noexcept nogil
    cdef void scatter(self, const Matrix* target, const Residual* residuals, int64_t count,
                      bint squared, int64_t part, int64_t parts) noexcept nogil


cdef inline Matrix matrix_of(weights) except *:
    """Return the view of a `Weights`, or one whose values are NULL for None."""
    if weights is None:
        return Matrix(NULL, NULL, NULL, 0, NULL)
    return Matrix(floats_of(weights.values), int64s_of(weights.offsets),
                  <const uint16_t*>address(weights.columns, sizeof(uint16_t)), weights.labels,
                  <const uint8_t*>address(getattr(weights, "masks", None), 1))


cdef inline Firings firings_of(firings) except *:
    if firings is None:
        return Firings(NULL, NULL, NULL)
    return Firings(int64s_of(firings.offsets), int32s_of(firings.rows), floats_of(firings.values))


cdef inline float weight_of(const CorpusView* corpus, int64_t sequence) noexcept nogil:
    return corpus.sequence_weights[sequence] if corpus.sequence_weights else 1


cdef inline Residual residual_at(const Firings* firings, int64_t token, int64_t shift,
                                 float* row) noexcept nogil:
    cdef int64_t start = firings.offsets[token]
    cdef const float* values = firings.values + start if firings.values else NULL
    return Residual(row, firings.rows + start, values,
                    <int32_t>(firings.offsets[token + 1] - start), <int32_t>shift)


cdef inline int64_t owner(int64_t row, int64_t parts) noexcept nogil:
    """Deal the rows of a matrix among some parts, so that threads can write to it at once.

    Sixteen rows stay together, and so two threads seldom share a cache line. 40503 is 2^16 over
    the golden ratio, which spreads neighbours evenly (Knuth's multiplicative hash).
    """
    return (((row >> 4) * 40503) & 0xFFFF) * parts >> 16
