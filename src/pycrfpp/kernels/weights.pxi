# The kernels that read and write rows of weights. They follow rows.pxi, with `real` as float.
#
# Rows of weights lie scattered over a large array, so these loops wait for memory more than they
# compute. Each asks for its rows some way ahead of using them.

from libc.stdint cimport uint16_t, uint32_t

from pycrfpp.kernels cimport Firings, Matrix, Proximal, Read, Update, WeightKernels
from pycrfpp.support.memory cimport prefetch, prefetch_span

cdef extern from "reads.h" nogil:
    void sum_reads(float* out, const float* initial, int64_t initial_step, const float** found,
                   const int32_t* reads, int64_t lines, const int64_t* at, int64_t count,
                   int64_t labels, int64_t width)

cdef extern from "firings.h" nogil:
    vec v_shrunk(vec value, vec amount)
    void sum_dense_tokens(float* out, int64_t width, const float* initial, const float* matrix,
                          int64_t labels, const int64_t* offsets, int64_t tokens,
                          const int32_t* rows, const float* values, int64_t ahead)
    void step_rows(float* unshrunk, float* shrunk, int64_t labels, const float* steps, float l1,
                   const float* change, const int32_t* rows, const float* values, int64_t count)

cdef enum:
    READ_AHEAD = 160  # rows; reading one takes about 1 ns, and memory may take 150 to answer
    WRITE_AHEAD = 24  # rows; updating one takes a few times as long
    ROWS_IN_A_SUM = 64  # rows summed in float32 before the sum moves to a float64

# A probability that is divided by is taken to be at least this.
cdef float LEAST_PROBABILITY = 1e-12

# LANES zeros, a one, and more zeros: loading from the right place gives any one-hot vector.
cdef float[2 * LANES + 1] ONE_HOT
ONE_HOT[LANES] = 1


cdef inline int64_t row_start(const Matrix* matrix, int64_t row) noexcept nogil:
    return matrix.offsets[row] if matrix.offsets else row * matrix.labels


cdef inline void prefetch_rows(const Matrix* matrix, const int32_t* rows,
                               int64_t count) noexcept nogil:
    """A cache line holds 16 floats. Short rows are spelled out, as a loop would cost more."""
    cdef int64_t k, labels = matrix.labels
    if matrix.offsets:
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


cdef void apply_updates(const Matrix* target, const Update* updates, int64_t count, float factor,
                        const float* steps) noexcept nogil:
    """target[row] += factor * steps[row] * value * change, wherever the target has an entry.

    `steps` may be NULL, which stands for ones.
    """
    cdef Matrix matrix = target[0]
    cdef int64_t n, j, start, stop, labels = matrix.labels
    cdef Update update
    cdef float amount
    cdef float* row
    if not matrix.offsets and labels <= LANES:  # so short that the loop's own work counts
        for n in range(count):
            prefetch_rows(&matrix, &updates[min(n + WRITE_AHEAD, count - 1)].row, 1)
            update = updates[n]
            amount = factor * update.value * (steps[update.row] if steps else <float>1)
            row = matrix.values + update.row * labels
            v_store_first(row, v_fma(v_splat(amount), v_load(update.change),
                                     v_load_first(row, <int>labels)), <int>labels)
        return
    for n in range(count):
        prefetch_rows(&matrix, &updates[min(n + WRITE_AHEAD, count - 1)].row, 1)
        update = updates[n]
        amount = factor * update.value * (steps[update.row] if steps else <float>1)
        start, stop = row_start(&matrix, update.row), row_start(&matrix, update.row + 1)
        if stop - start == labels:
            add_scaled(matrix.values + start, update.change, amount, labels)
        else:
            for j in range(start, stop):
                matrix.values[j] += amount * update.change[matrix.columns[j]]


cdef void sum_updates(float* sums, const Update* updates, int64_t count,
                      int64_t width) noexcept nogil:
    """sums[row] += value * change, where `sums` is dense, padded and in the cache."""
    cdef int64_t n, j
    cdef Update update
    cdef float* total
    for n in range(count):
        update = updates[n]
        total = sums + update.row * width
        for j from 0 <= j < width by LANES:
            v_store(total + j,
                    v_fma(v_splat(update.value), v_load(update.change + j), v_load(total + j)))


cdef double weigh_updates(const Update* updates, int64_t count, const float* steps,
                          int64_t width) noexcept nogil:
    """Return the sum over the updates of steps[row] * |change|^2."""
    cdef int64_t n
    cdef double total = 0
    for n in range(count):
        total += steps[updates[n].row] * dot(updates[n].change, updates[n].change, width)
    return total


cdef void clear_rows(float* sums, const Update* updates, int64_t count,
                     int64_t width) noexcept nogil:
    """sums[row] = 0 for the row of each update."""
    cdef int64_t n
    for n in range(count):
        fill(sums + updates[n].row * width, 0, width)


cdef float accumulate(float* total, const float* row, float factor, int64_t width) noexcept nogil:
    """total += factor * row. Return |row|^2."""
    cdef int64_t j
    for j from 0 <= j < width by LANES:
        v_store(total + j, v_fma(v_splat(factor), v_load(row + j), v_load(total + j)))
    return dot(row, row, width)


cdef void residual_changes(float* out, float* gains, const float* marginal, const int32_t* gold,
                           const float* stored, float weight, int64_t count, int64_t labels,
                           int64_t width) noexcept nogil:
    """Compare some rows of residuals with those stored, which have no padding.

        out[n] = weight * (marginal[n] - one-hot(gold[n])) - stored[n]
        gains[n] = sum over labels of out[n]^2 / p

    p is halfway between the weighted marginal and the one that `stored` stands for, which with
    partial labels may have to be raised to 0. A negative gold label has no one in its row.
    """
    cdef int64_t n, j, hot
    cdef vec now, change, middle, total
    for n in range(count):
        total = v_splat(0)
        for j from 0 <= j < labels by LANES:
            now, hot = load(marginal, n * width + j), min(<size_t>(gold[n] - j), <size_t>LANES)
            change = v_sub(
                v_mul(v_sub(now, v_load(&ONE_HOT[LANES - hot])), v_splat(weight)),
                v_load_first(stored + n * labels + j, <int>min(<int64_t>LANES, labels - j)))
            middle = v_fma(change, v_splat(-0.5), v_mul(now, v_splat(weight)))
            middle = v_max(middle, v_mul(change, v_splat(0.5)))
            v_store(out + n * width + j, change)
            total = v_add(total, v_div(v_mul(change, change),
                                       v_max(middle, v_splat(LEAST_PROBABILITY))))
        gains[n] = v_sum(total)


cdef inline vec shrunk(vec value, float amount) noexcept nogil:
    """Soft thresholding: move towards zero by `amount`, and stop there."""
    return v_sub(value, v_max(v_min(value, v_splat(amount)), v_splat(-amount)))


cdef void shrink_rows(const Proximal* arrays, const Update* updates, int64_t count) noexcept nogil:
    """weights[row] = unshrunk[row], shrunk by l1 * steps[row], for the row of each update."""
    cdef Proximal state = arrays[0]
    cdef int64_t n, j, row, stop
    cdef int size
    cdef float amount
    for n in range(count):
        row = updates[n].row
        stop, amount = row_start(&state.weights, row + 1), state.l1 * state.steps[row]
        for j from row_start(&state.weights, row) <= j < stop by LANES:
            size = <int>min(<int64_t>LANES, stop - j)
            v_store_first(state.weights.values + j,
                          shrunk(v_load_first(state.unshrunk + j, size), amount), size)


cdef double move_centres(const Proximal* arrays, float rate, float growth, int64_t first,
                         int64_t last) noexcept nogil:
    """For some rows, move the proximal centres `rate` of the way to the weights, which follow.

    With a row's proximal weight m, its pull is m (w - centre). First m is multiplied by `growth`,
    and the centre placed so that the pull stays the same. Return the rows' part of the duality
    gap, which is the sum of gap_factors[row] * pull^2 / 2.
    """
    cdef Proximal state = arrays[0]
    cdef int64_t row, j, stop
    cdef int size
    cdef float step
    cdef vec weight, moved, offset, pull, sums = v_splat(0)
    cdef double total = 0
    for row in range(first, last):
        state.proximal_weights[row] *= growth
        step = <float>1 / (state.l2[row] + state.proximal_weights[row])
        stop = row_start(&state.weights, row + 1)
        for j from row_start(&state.weights, row) <= j < stop by LANES:
            size = <int>min(<int64_t>LANES, stop - j)
            weight = v_load_first(state.weights.values + j, size)
            offset = v_mul(v_sub(weight, v_load_first(state.centres + j, size)),
                           v_splat(1 / growth))
            v_store_first(state.centres + j, v_fma(offset, v_splat(rate - 1), weight), size)
            pull = v_mul(offset, v_splat(state.proximal_weights[row]))
            sums = v_fma(v_mul(pull, pull), v_splat(state.gap_factors[row]), sums)
            moved = v_fma(pull, v_splat(rate * step), weight)
            if state.l1:
                moved = v_fma(v_sub(v_load_first(state.unshrunk + j, size), weight),
                              v_splat(step / state.steps[row]), moved)
                v_store_first(state.unshrunk + j, moved, size)
                moved = shrunk(moved, state.l1 * step)
            v_store_first(state.weights.values + j, moved, size)
        state.steps[row] = step
        if row % ROWS_IN_A_SUM == 0:
            total, sums = total + v_sum(sums), v_splat(0)
    return (total + v_sum(sums)) / 2


cdef WeightKernels WEIGHT_KERNELS = WeightKernels(
    sum_features=sum_features, sum_tables=sum_tables, apply_updates=apply_updates,
    sum_updates=sum_updates, weigh_updates=weigh_updates, clear_rows=clear_rows,
    accumulate=accumulate, residual_changes=residual_changes, shrink_rows=shrink_rows,
    move_centres=move_centres, sum_found=sum_found,
)
weight_kernels = PyCapsule_New(&WEIGHT_KERNELS, "WeightKernels", NULL)

include "moves.pxi"
