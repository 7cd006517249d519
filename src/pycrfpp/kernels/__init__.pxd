# The kernels: small vector routines, and the only code that is compiled for each instruction set.
#
# Each compiled variant exports a table of them, and all other code calls through that table. A
# call costs about as much as adding two short rows, so a kernel that every token needs takes many
# rows at once.
#
# A *row* holds one number for each of L labels. In a workspace it is padded to W numbers, a whole
# number of vectors. Kernels check nothing: the caller has checked all sizes and indices.

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t


# The entries of a table of scores that are not zero, for a product `row @ exp(scores)`. Its columns
# are summed in *bundles* of four. A bundle's entries are interleaved, and padded with zeros.
cdef struct SparseTable:
    const int32_t* starts  # [bundles + 1] each bundle's first entry
    const int32_t* targets  # [bundles, 4] the columns
    const int32_t* sources  # [entries] the rows
    void* corrections  # [entries] exp(score) - 1
    const void* scores  # all of them, for a sum in which the corrections would cancel
    int64_t source_step, target_step  # in `scores`

cdef struct SparsePath:
    SparseTable tables[2]  # the shared path scores, and their transpose
    void* workspace  # [sparse_workspace(W, lanes)]

# For the lattice, in float32 or float64. rows.pxi defines and documents them.
cdef struct RowKernels:
    int64_t lanes  # numbers in a vector
    int64_t item_size  # bytes in a number
    void (*fill)(void* out, double value, int64_t size) noexcept nogil
    void (*scale)(void* out, const void* a, double factor, int64_t size) noexcept nogil
    void (*add)(void* out, const void* a, const void* b, double shift, int64_t size) noexcept nogil
    double (*multiply)(void* out, const void* a, const void* b, int64_t size) noexcept nogil
    double (*largest)(const void* a, int64_t size) noexcept nogil
    double (*exponentiate)(void* out, const void* a, double shift, int64_t size) noexcept nogil
    double (*exponentiate_rows)(void* out, const void* rows, int64_t count,
                                int64_t width) noexcept nogil
    void (*add_rows)(void* out, int64_t out_width, const void* rows, int64_t width, double factor,
                     int64_t count, int64_t labels) noexcept nogil
    void (*product)(void* out, const void* left, const void* right, const int64_t* at,
                    int64_t count, int64_t inner, int64_t width, int64_t row_step,
                    int64_t inner_step, bint add) noexcept nogil
    void (*dot_rows)(void* out, const void* rows, const void* vector, int64_t count,
                     int64_t width) noexcept nogil
    void (*log_product)(void* out, const void* left, const void* table, int64_t labels,
                        int64_t width) noexcept nogil
    void (*max_plus)(double* best, int32_t* came_from, const void* node, const void* path,
                     int64_t path_step, int64_t steps, const int32_t* sources, int64_t count,
                     int64_t labels, int64_t width) noexcept nogil
    int64_t (*leader)(const double* best, int64_t labels) noexcept nogil
    int64_t (*labels_above)(int32_t* out, const double* best, const void* margins, double floor,
                            int64_t labels) noexcept nogil
    void (*normalise_alpha)(void* alpha, double* scales, const void* potential, const void* floors,
                            const int64_t* at, int64_t count, int64_t width) noexcept nogil
    void (*normalise_beta)(void* beta, void* potential, void* marginal, const void* alpha,
                           const double* scales, bint correct, const int64_t* at, int64_t count,
                           int64_t width) noexcept nogil
    void (*transpose)(void* out, const void* table, int64_t labels, int64_t width) noexcept nogil
    void (*sparse_product)(void* out, const void* left, const SparseTable* table,
                           const int64_t* at, int64_t count, int64_t labels, int64_t width,
                           void* workspace) noexcept nogil
    void (*sum_pairs)(void* out, const void* left, const void* right, int64_t count, int64_t width,
                      const int32_t* firsts, const int32_t* seconds, int64_t pairs,
                      const void* zeros, void* workspace) noexcept nogil


cdef struct Matrix:  # a `Weights`: rows of L floats, without padding
    float* values
    const int64_t* offsets  # [rows + 1] where each row starts, or NULL if the matrix is dense
    const uint16_t* columns  # the label of each value, if the matrix is sparse
    int64_t labels
    const uint8_t* masks  # NULL, or the columns again as bits; see firings.h

cdef struct Firings:  # the features that fire at some tokens, as rows of a Matrix
    const int64_t* offsets  # [tokens + 1] each token's first entry
    const int32_t* rows
    const float* values  # NULL if all are 1

# Where a look-up left something: for position p, it starts at found[place + p][word].
cdef struct Read:
    int32_t place
    int32_t word

cdef struct Update:  # matrix[row] += value * change
    int32_t row
    float value
    const float* change  # [W]

cdef struct Proximal:  # the arrays of `ProximalWeights`
    Matrix weights
    float* unshrunk  # laid out as the weights, as are the centres
    float* centres
    float* proximal_weights  # [rows]
    float* steps  # [rows]
    const float* l2  # [rows]
    const float* gap_factors  # [rows]
    float l1

# For weights, in float32 only. weights.pxi defines and documents them.
cdef struct WeightKernels:
    void (*sum_features)(float* out, const float* initial, const Matrix* weights,
                         const Firings* firings, int64_t first, int64_t last,
                         int64_t width) noexcept nogil
    void (*sum_found)(float* out, const float* initial, int64_t initial_step,
                      const uint32_t** found, const Read* reads, int64_t lines, const int64_t* at,
                      int64_t count, int64_t labels, int64_t width) noexcept nogil
    void (*sum_tables)(float* out, const float* initial, int64_t initial_step,
                       const Matrix* weights, const int32_t* rows, int64_t count, int64_t labels,
                       int64_t width) noexcept nogil
    void (*apply_updates)(const Matrix* matrix, const Update* updates, int64_t count) noexcept nogil


cdef inline void set_number(const RowKernels* kernels, void* array, int64_t index,
                            double value) noexcept nogil:
    if kernels.item_size == sizeof(float):
        (<float*>array)[index] = <float>value
    else:
        (<double*>array)[index] = value


cdef inline int64_t sparse_workspace(int64_t width, int64_t lanes) noexcept nogil:
    """Return the numbers that the sparse kernels need: four vectors a label, on two sides."""
    return 2 * 4 * lanes * width


cdef inline const RowKernels* row_kernels(variant) except NULL:
    """Return the table of a module that `pycrfpp.kernels.variant_for` chose."""
    return <const RowKernels*>PyCapsule_GetPointer(variant.row_kernels, "RowKernels")


cdef inline const WeightKernels* weight_kernels(variant) except NULL:
    return <const WeightKernels*>PyCapsule_GetPointer(variant.weight_kernels, "WeightKernels")
