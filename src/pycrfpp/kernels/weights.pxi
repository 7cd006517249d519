# The kernels that read and write rows of weights. They follow rows.pxi, with `real` as float.
#
# Rows of weights lie scattered over a large array, so these loops wait for memory more than they
# compute. Each asks for its rows some way ahead of using them.

from libc.stdint cimport uint8_t, uint16_t, uint32_t

from pycrfpp.kernels cimport Firings, Matrix, Read, Update, WeightKernels
from pycrfpp.kernels.dual cimport mask_bytes
from pycrfpp.support.memory cimport prefetch, prefetch_span

cdef extern from "reads.h" nogil:
    void sum_reads(float* out, const float* initial, int64_t initial_step, const float** found,
                   const int32_t* reads, int64_t lines, const int64_t* at, int64_t count,
                   int64_t labels, int64_t width)

cdef extern from "firings.h" nogil:
    enum: READS_MASKS
    void prepare_masks()
    vec v_shrunk(vec value, vec step, float l1)
    void sum_rows(float* out, const float* initial, const float* matrix, int64_t labels,
                  const int32_t* rows, const float* values, int64_t count)
    void sum_masked_rows(float* out, const float* initial, const float* weights,
                         const int64_t* offsets, const uint8_t* masks, int64_t labels,
                         const int32_t* rows, const float* values, int64_t count, int64_t shift)
    void step_masked_rows(float* unshrunk, float* shrunk, const int64_t* offsets,
                          const uint8_t* masks, int64_t labels, const float* steps, float l1,
                          const float* change, const int32_t* rows, const float* values,
                          int64_t count, int64_t shift)
    void sum_dense_tokens(float* out, int64_t width, const float* initial, const float* matrix,
                          int64_t labels, const int64_t* offsets, int64_t tokens,
                          const int32_t* rows, const float* values, int64_t ahead)
    void add_to_row(float* row, const float* change, float amount, int64_t labels)
    void step_rows(float* unshrunk, float* shrunk, int64_t labels, const float* steps, float l1,
                   const float* change, const int32_t* rows, const float* values, int64_t count)

prepare_masks()

cdef enum:
    READ_AHEAD = 160  # rows; reading one takes about 1 ns, and memory may take 150 to answer
    WRITE_AHEAD = 64  # rows; updating one takes a few times as long


cdef inline int64_t row_start(const Matrix* matrix, int64_t row) noexcept nogil:
    return matrix.offsets[row] if matrix.offsets else row * matrix.labels


cdef inline void prefetch_rows(const Matrix* matrix, const int32_t* rows,
                               int64_t count) noexcept nogil:
    """A cache line holds 16 floats. Short rows are spelled out, as a loop would cost more."""
    cdef int64_t k, labels = matrix.labels
    if matrix.masks:
        for k in range(count):
            prefetch(matrix.values + matrix.offsets[rows[k]])
            prefetch(matrix.values + matrix.offsets[rows[k]] + LANES)
            prefetch(matrix.masks + rows[k] * mask_bytes(labels))
    elif matrix.offsets:
        for k in range(count):
            prefetch(matrix.values + matrix.offsets[rows[k]])
            prefetch(matrix.columns + matrix.offsets[rows[k]])
    elif labels <= 4:  # such a row seldom crosses a cache line
        for k in range(count):
            prefetch(matrix.values + rows[k] * labels)
    elif labels <= 16:  # in two lines at most
        for k in range(count):
            prefetch(matrix.values + rows[k] * labels)
            prefetch(matrix.values + rows[k] * labels + max(labels, <int64_t>LANES) - 1)
    elif labels <= 32:
        for k in range(count):
            prefetch(matrix.values + rows[k] * labels)
            prefetch(matrix.values + rows[k] * labels + 16)
            prefetch(matrix.values + rows[k] * labels + labels - 1)
    else:
        for k in range(count):
            prefetch_span(matrix.values + rows[k] * labels, labels * sizeof(float))


cdef inline void gather_dense(float* out, const float* initial, const float* matrix, int64_t labels,
                              const int32_t* rows, const float* values, int64_t count,
                              int64_t width) noexcept nogil:
    """out = initial + sum over k of values[k] * matrix[rows[k]]."""
    v_store(out + width - LANES, v_load(initial + width - LANES))  # the padding
    sum_rows(out, initial, matrix, labels, rows, values, count)


cdef void gather_sparse(float* out, const float* initial, const Matrix* matrix, const int32_t* rows,
                        const float* values, int64_t count, int64_t shift,
                        int64_t width) noexcept nogil:
    """out = initial + sum over k of values[k] * matrix[rows[k] + shift]."""
    cdef int64_t k, j, start, stop, labels = matrix.labels
    cdef float value
    if READS_MASKS and matrix.masks and values:
        sum_masked_rows(out, initial, matrix.values, matrix.offsets, matrix.masks, labels, rows,
                        values, count, shift)
        return
    if READS_MASKS and matrix.masks:  # compiled apart, without the multiplications
        sum_masked_rows(out, initial, matrix.values, matrix.offsets, matrix.masks, labels, rows,
                        NULL, count, shift)
        return
    scale(out, initial, 1, width)
    for k in range(count):
        start, stop = matrix.offsets[rows[k] + shift], matrix.offsets[rows[k] + shift + 1]
        value = values[k] if values else 1
        if stop - start == labels:
            add_scaled(out, matrix.values + start, value, labels)
        else:
            for j in range(start, stop):
                out[matrix.columns[j]] += value * matrix.values[j]


cdef void sum_features(float* out, const float* initial, const Matrix* weights,
                       const Firings* firings, int64_t first, int64_t last,
                       int64_t width) noexcept nogil:
    """out[t - first] = initial + the sum of value * weights[row] over the firings at token t."""
    sum_tokens(out, initial, weights, firings, first, last, width, True)


cdef inline void sum_tokens(float* out, const float* initial, const Matrix* weights,
                            const Firings* firings, int64_t first, int64_t last, int64_t width,
                            bint prefetches) noexcept nogil:
    cdef Matrix matrix = weights[0]  # copies, which the compiler knows that no store changes
    cdef Firings at = firings[0]
    cdef int64_t t, count, start = at.offsets[first], end = at.offsets[last]
    cdef int64_t ahead = READ_AHEAD if prefetches else 0
    prefetch_rows(&matrix, at.rows + start, min(ahead, end - start))
    if not matrix.offsets:
        sum_dense_tokens(out, width, initial, matrix.values, matrix.labels, at.offsets + first,
                         last - first, at.rows, at.values, ahead)
        return
    for t in range(first, last):
        start, count = at.offsets[t], at.offsets[t + 1] - at.offsets[t]
        if prefetches:
            prefetch_rows(&matrix, at.rows + start + ahead, min(count, end - start - ahead))
        gather_sparse(out + (t - first) * width, initial, &matrix, at.rows + start,
                      at.values + start if at.values else NULL, count, 0, width)


cdef void sum_found(float* out, const float* initial, int64_t initial_step, const uint32_t** found,
                    const Read* reads, int64_t lines, const int64_t* at, int64_t count,
                    int64_t labels, int64_t width) noexcept nogil:
    """out[n] = initial[n * initial_step:] + the row of weights that each read finds at at[n]."""
    sum_reads(out, initial, initial_step, <const float**>found, <const int32_t*>reads, lines, at,
              count, labels, width)


cdef void sum_tables(float* out, const float* initial, int64_t initial_step, const Matrix* weights,
                     const int32_t* rows, int64_t count, int64_t labels,
                     int64_t width) noexcept nogil:
    """out[i] = initial[i * initial_step:] + sum over k of weights[rows[k] + i], for each label i.

    That adds up the L x L tables of some edge features.
    """
    cdef Matrix matrix = weights[0]
    cdef int64_t i
    for i in range(labels):
        if matrix.offsets:
            gather_sparse(out + i * width, initial + i * initial_step, &matrix, rows, NULL, count,
                          i, width)
        else:
            gather_dense(out + i * width, initial + i * initial_step,
                         matrix.values + i * matrix.labels, matrix.labels, rows, NULL, count, width)


cdef void apply_updates(const Matrix* target, const Update* updates, int64_t count) noexcept nogil:
    """target[row] += value * change, wherever the target has an entry."""
    cdef Matrix matrix = target[0]
    cdef int64_t n, j, start, stop, labels = matrix.labels
    cdef Update update
    for n in range(count):
        prefetch_rows(&matrix, &updates[min(n + WRITE_AHEAD, count - 1)].row, 1)
        update = updates[n]
        start, stop = row_start(&matrix, update.row), row_start(&matrix, update.row + 1)
        if stop - start == labels:
            add_to_row(matrix.values + start, update.change, update.value, labels)
        else:
            for j in range(start, stop):
                matrix.values[j] += update.value * update.change[matrix.columns[j]]


cdef WeightKernels WEIGHT_KERNELS = WeightKernels(
    sum_features=sum_features, sum_tables=sum_tables, apply_updates=apply_updates,
    sum_found=sum_found,
)
weight_kernels = PyCapsule_New(&WEIGHT_KERNELS, "WeightKernels", NULL)
