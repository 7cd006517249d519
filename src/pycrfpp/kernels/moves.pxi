# The kernels of the stochastic solver, which dual.pxd declares. They follow weights.pxi.

from pycrfpp.kernels cimport Proximal
from pycrfpp.kernels.dual cimport DualKernels, Move

cdef enum:
    ROWS_IN_A_SUM = 64  # rows summed in float32 before the sum moves to a float64

# A probability that is divided by is taken to be at least this.
cdef float LEAST_PROBABILITY = 1e-12

# LANES zeros, a one, and more zeros: loading from the right place gives any one-hot vector.
cdef float[2 * LANES + 1] ONE_HOT
ONE_HOT[LANES] = 1


cdef void sum_cached_features(float* out, const float* initial, const Matrix* weights,
                              const Firings* firings, int64_t first, int64_t last,
                              int64_t width) noexcept nogil:
    """As sum_features, where the caller has already asked for the rows."""
    sum_tokens(out, initial, weights, firings, first, last, width, False)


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


cdef float weigh_moves(const Move* moves, int64_t count, float overlap,
                       int64_t width) noexcept nogil:
    """Return the sum of curvature * |change|^2, plus overlap * |the sum of the changes|^2."""
    cdef int64_t n, j
    cdef vec change, total, squares = v_splat(0)
    for j from 0 <= j < width by LANES:
        total = v_splat(0)
        for n in range(count):
            change = v_load(moves[n].change + j)
            total = v_add(total, change)
            squares = v_add(squares, v_mul(v_mul(change, change), v_splat(moves[n].curvature)))
        squares = v_fma(v_mul(total, total), v_splat(overlap), squares)
    return v_sum(squares)


cdef void move_residuals(const Move* moves, int64_t count, float length, int64_t labels,
                         int64_t width) noexcept nogil:
    """For each move, change *= length, and then stored += change."""
    cdef int64_t n
    for n in range(count):
        scale(moves[n].change, moves[n].change, length, width)
        add_scaled(moves[n].stored, moves[n].change, 1, labels)


cdef void move_weights(const Proximal* arrays, const Move* moves, int64_t count) noexcept nogil:
    """Let the weights follow some moves, in their order.

    Under L1 it is `unshrunk` that follows, and the weights are shrunk from it by l1 * step.
    """
    cdef Proximal state = arrays[0]  # a copy, which the compiler knows that no store changes
    cdef int64_t n, labels = state.weights.labels
    cdef Move move
    cdef float* shrunk = state.weights.values if state.l1 else NULL
    cdef int64_t start
    for n in range(count):
        move = moves[n]
        start = move.shift * labels
        # Each common case has a call of its own, and so is compiled without the others' tests.
        if READS_MASKS and state.weights.masks and move.values:
            step_masked_rows(state.unshrunk, shrunk, state.weights.offsets, state.weights.masks,
                             labels, state.steps, state.l1, move.change, move.rows, move.values,
                             move.count, move.shift)
        elif READS_MASKS and state.weights.masks:
            step_masked_rows(state.unshrunk, shrunk, state.weights.offsets, state.weights.masks,
                             labels, state.steps, state.l1, move.change, move.rows, NULL,
                             move.count, move.shift)
        elif state.weights.offsets:
            step_sparse_rows(&state, &move)
        elif move.values:
            step_rows(state.unshrunk + start, shrunk + start if shrunk else NULL, labels,
                      state.steps + move.shift, state.l1, move.change, move.rows, move.values,
                      move.count)
        elif shrunk:
            step_rows(state.unshrunk + start, shrunk + start, labels, state.steps + move.shift,
                      state.l1, move.change, move.rows, NULL, move.count)
        else:
            step_rows(state.unshrunk + start, NULL, labels, state.steps + move.shift, 0,
                      move.change, move.rows, NULL, move.count)


cdef void step_sparse_rows(const Proximal* state, const Move* move) noexcept nogil:
    cdef int64_t k, j, row, start, stop, labels = state.weights.labels
    cdef float* unshrunk = state.unshrunk
    cdef const float* change = move.change
    cdef const uint16_t* columns = state.weights.columns
    cdef float amount
    for k in range(move.count):
        row = move.rows[k] + move.shift
        start, stop = state.weights.offsets[row], state.weights.offsets[row + 1]
        amount = -state.steps[row] * (move.values[k] if move.values else <float>1)
        if stop - start == labels:
            add_scaled(unshrunk + start, change, amount, labels)
        else:
            for j in range(start, stop):
                unshrunk[j] += amount * change[columns[j]]
        shrink_rows(state, row, row + 1)


cdef inline void shrink_rows(const Proximal* state, int64_t first, int64_t last) noexcept nogil:
    """Set some rows' weights from `unshrunk`. Without an L1 term the two are one array."""
    cdef int64_t row, j, stop
    cdef int size
    for row in range(first, last if state.l1 else first):
        stop = row_start(&state.weights, row + 1)
        for j from row_start(&state.weights, row) <= j < stop by LANES:
            size = <int>min(<int64_t>LANES, stop - j)
            v_store_first(state.weights.values + j, v_shrunk(
                v_load_first(state.unshrunk + j, size), v_splat(state.steps[row]), state.l1), size)


cdef double score_moves(const Matrix* weights, const Move* moves, int64_t count, float* scratch,
                        int64_t width) noexcept nogil:
    """Return the sum over the moves of change . (the sum of its features' weights)."""
    cdef Matrix matrix = weights[0]
    cdef int64_t n
    cdef Move move
    cdef double total = 0
    for n in range(count):
        move = moves[n]
        fill(scratch, 0, width)
        if matrix.offsets:
            gather_sparse(scratch, scratch, &matrix, move.rows, move.values, move.count, move.shift,
                          width)
        elif move.values:
            sum_rows(scratch, scratch, matrix.values + move.shift * matrix.labels, matrix.labels,
                     move.rows, move.values, move.count)
        else:
            sum_rows(scratch, scratch, matrix.values + move.shift * matrix.labels, matrix.labels,
                     move.rows, NULL, move.count)
        total += dot(scratch, move.change, width)
    return total


cdef double weigh_pulls(const Proximal* state, int64_t first, int64_t last) noexcept nogil:
    """Return some rows' part of the duality gap: the sum of gap_factors[row] * pull^2 / 2.

    With a row's proximal weight m, its pull is m (w - centre).
    """
    cdef int64_t row, j, stop
    cdef int size
    cdef vec pull, sums = v_splat(0)
    cdef double total = 0
    for row in range(first, last):
        stop = row_start(&state.weights, row + 1)
        for j from row_start(&state.weights, row) <= j < stop by LANES:
            size = <int>min(<int64_t>LANES, stop - j)
            pull = v_mul(v_sub(v_load_first(state.weights.values + j, size),
                               v_load_first(state.centres + j, size)),
                         v_splat(state.proximal_weights[row]))
            sums = v_fma(v_mul(pull, pull), v_splat(state.gap_factors[row]), sums)
        if row % ROWS_IN_A_SUM == 0:
            total, sums = total + v_sum(sums), v_splat(0)
    return (total + v_sum(sums)) / 2


cdef void move_centres(const Proximal* arrays, float rate, float growth, int64_t first,
                       int64_t last) noexcept nogil:
    """For some rows, move the proximal centres `rate` of the way to the weights, which follow.

    First the proximal weights are multiplied by `growth`, and the centres placed so that the pulls
    stay the same.
    """
    cdef Proximal state = arrays[0]
    cdef int64_t row, j, stop
    cdef int size
    cdef float step
    cdef vec weight, moved, offset, pull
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
            moved = v_fma(pull, v_splat(rate * step), weight)
            if state.l1:
                moved = v_fma(v_sub(v_load_first(state.unshrunk + j, size), weight),
                              v_splat(step / state.steps[row]), moved)
                v_store_first(state.unshrunk + j, moved, size)
                moved = v_shrunk(moved, v_splat(step), state.l1)
            v_store_first(state.weights.values + j, moved, size)
        state.steps[row] = step


cdef DualKernels DUAL_KERNELS = DualKernels(
    sum_cached_features=sum_cached_features, residual_changes=residual_changes,
    weigh_moves=weigh_moves, move_residuals=move_residuals, move_weights=move_weights,
    shrink_rows=shrink_rows, score_moves=score_moves, weigh_pulls=weigh_pulls,
    move_centres=move_centres,
)
dual_kernels = PyCapsule_New(&DUAL_KERNELS, "DualKernels", NULL)
