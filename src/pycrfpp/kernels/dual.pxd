# The kernels of the stochastic solver, in float32. moves.pxi defines and documents them, and
# solvers/dual.py explains the method.

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t

from pycrfpp.kernels cimport Firings, Matrix, Proximal


# A change to one row of stored residuals, and the features whose weights must follow it:
# for k < count, weights[rows[k] + shift] -= step * values[k] * change.
cdef struct Move:
    float* change  # [W]
    float* stored  # [L]
    const int32_t* rows
    const float* values  # NULL if all are 1
    int32_t count
    int32_t shift  # for edge features, the previous label
    float curvature  # about the sum over its features of step * value^2

cdef struct DualKernels:
    void (*sum_cached_features)(float* out, const float* initial, const Matrix* weights,
                                const Firings* firings, int64_t first, int64_t last,
                                int64_t width) noexcept nogil
    void (*residual_changes)(float* out, float* gains, const float* marginal, const int32_t* gold,
                             const float* stored, float weight, int64_t count, int64_t labels,
                             int64_t width) noexcept nogil
    float (*weigh_moves)(const Move* moves, int64_t count, float overlap,
                         int64_t width) noexcept nogil
    void (*move_residuals)(const Move* moves, int64_t count, float length, int64_t labels,
                           int64_t width) noexcept nogil
    void (*move_weights)(const Proximal* arrays, const Move* moves, int64_t count) noexcept nogil
    void (*shrink_rows)(const Proximal* arrays, int64_t first, int64_t last) noexcept nogil
    double (*score_moves)(const Matrix* weights, const Move* moves, int64_t count, float* scratch,
                          int64_t width) noexcept nogil
    double (*weigh_pulls)(const Proximal* arrays, int64_t first, int64_t last) noexcept nogil
    void (*move_centres)(const Proximal* arrays, float rate, float growth, int64_t first,
                         int64_t last) noexcept nogil


cdef inline const DualKernels* dual_kernels(variant) except NULL:
    """Return the table of a module that `pycrfpp.kernels.variant_for` chose."""
    return <const DualKernels*>PyCapsule_GetPointer(variant.dual_kernels, "DualKernels")


cdef inline int64_t mask_bytes(int64_t labels) noexcept nogil:
    """Return the size of a sparse row's mask, for at most 64 labels. firings.h describes masks."""
    return 1 << (labels > 8) + (labels > 16) + (labels > 32)
