# Fused passes over the solvers' long vectors. Each call does the slice [start, stop), a piece at a
# time so that every vector is read from memory once. Sums are float32 in a piece, float64 across.

cdef enum:
    PIECE = 1024


cdef inline double dot(const float* a, const float* b, int64_t count) noexcept nogil:
    cdef vec even = v_splat(0), odd = v_splat(0)
    cdef int64_t j = 0
    cdef float total
    while j + 2 * LANES <= count:
        even = v_fma(v_load(a + j), v_load(b + j), even)
        odd = v_fma(v_load(a + j + LANES), v_load(b + j + LANES), odd)
        j += 2 * LANES
    total = v_sum(v_add(even, odd))
    while j < count:
        total += a[j] * b[j]
        j += 1
    return total


def squared_norm(const float[::1] values):
    cdef double total = 0
    cdef int64_t start = 0, size = values.shape[0]
    with nogil:
        while start < size:
            total += dot(&values[start], &values[start], min(<int64_t>PIECE, size - start))
            start += PIECE
    return total


def penalty(weights, const float[::1] l2, float l1, gradient, int64_t start, int64_t stop):
    """Return l1 |w| + l2[row] w^2 / 2 over some rows. Add the L2 part's slope to any `gradient`."""
    cdef Matrix matrix = matrix_of(weights)
    cdef float* slopes = <float*>floats_of(gradient)
    cdef double total = 0
    cdef int64_t row, j, last
    cdef int count
    cdef vec w, slope, sums = v_splat(0)
    with nogil:
        for row in range(start, stop):
            j, last = row_start(&matrix, row), row_start(&matrix, row + 1)
            while j < last:
                count = <int>min(<int64_t>LANES, last - j)
                w = v_load_first(matrix.values + j, count)
                slope = v_mul(w, v_splat(l2[row]))
                sums = v_add(sums, v_fma(v_max(w, v_sub(v_splat(0), w)), v_splat(2 * l1),
                                         v_mul(slope, w)))
                if slopes:
                    v_store_first(slopes + j, v_add(v_load_first(slopes + j, count), slope), count)
                j += LANES
            if row % 32 == 0:
                total, sums = total + v_sum(sums), v_splat(0)
    return (total + v_sum(sums)) / 2


def steepest(const float[::1] weights, const float[::1] gradient, float l1, float[::1] out,
             int64_t start, int64_t stop):
    """out = the smallest subgradient of the objective with its L1 term (Andrew and Gao, 2007)."""
    cdef int64_t j
    cdef float low, high
    with nogil:
        for j in range(start, stop):
            low = gradient[j] + (l1 if weights[j] > 0 else -l1)
            high = gradient[j] + (-l1 if weights[j] < 0 else l1)
            out[j] = (low if low > 0 else 0) + (high if high < 0 else 0)


def differences(const float[::1] weights, const float[::1] old_weights, const float[::1] gradient,
                const float[::1] old_gradient, bint free_only, float[::1] move, float[::1] change,
                int64_t start, int64_t stop):
    """With `free_only`, ignore the change of gradient at weights that did not move."""
    cdef int64_t j
    cdef float step, rise
    with nogil:
        for j in range(start, stop):
            step, rise = weights[j] - old_weights[j], gradient[j] - old_gradient[j]
            move[j], change[j] = step, 0 if free_only & (step == 0) else rise


def history_products(const float[:, ::1] moves, const float[:, ::1] changes,
                     const float[::1] diagonal, const float[::1] slope, const float[::1] change,
                     int64_t start, int64_t stop):
    """For each pair (s, y), return s.g, y.Dg, s.c and y.Dc, for `slope` g and `change` c."""
    cdef float[PIECE] scaled_slope
    cdef float[PIECE] scaled_change
    cdef int64_t i, j, count
    products = np.zeros((4, moves.shape[0]))
    cdef double[:, ::1] out = products
    with nogil:
        while start < stop:
            count = min(<int64_t>PIECE, stop - start)
            for j in range(count):
                scaled_slope[j] = diagonal[start + j] * slope[start + j]
                scaled_change[j] = diagonal[start + j] * change[start + j]
            for i in range(moves.shape[0]):
                out[0, i] += dot(&moves[i, start], &slope[start], count)
                out[1, i] += dot(&changes[i, start], scaled_slope, count)
                out[2, i] += dot(&moves[i, start], &change[start], count)
                out[3, i] += dot(&changes[i, start], scaled_change, count)
            start += count
    return products


def combine_history(const float[:, ::1] moves, const float[:, ::1] changes,
                    const float[::1] diagonal, const float[::1] slope,
                    const double[::1] move_factors, const double[::1] change_factors,
                    float length, const float[::1] weights, float[::1] out, int64_t start,
                    int64_t stop):
    """out = -length D (g + changes' combination) - moves' combination. Return out.g.

    If `weights` are given, one that is zero may only move downhill.
    """
    cdef float[PIECE] piece
    cdef int64_t i, j, count
    cdef double total = 0
    cdef bint keep_signs = weights is not None
    with nogil:
        while start < stop:
            count = min(<int64_t>PIECE, stop - start)
            memcpy(piece, &slope[start], count * sizeof(float))
            for i in range(moves.shape[0]):
                add_scaled(piece, &changes[i, start], change_factors[i], count)
            for j in range(count):
                piece[j] *= -length * diagonal[start + j]
            for i in range(moves.shape[0]):
                add_scaled(piece, &moves[i, start], -move_factors[i], count)
            if keep_signs:
                for j in range(count):
                    piece[j] = piece[j] if (
                        (weights[start + j] != 0) | (piece[j] * slope[start + j] < 0)) else 0
            memcpy(&out[start], piece, count * sizeof(float))
            total += dot(piece, &slope[start], count)
            start += count
    return total


def advance(const float[::1] weights, const float[::1] direction, float length, bint stop_at_zero,
            float[::1] out, int64_t start, int64_t stop):
    """out = weights + length * direction. With `stop_at_zero`, no weight changes its sign."""
    cdef int64_t j
    cdef float value, floor = 0 if stop_at_zero else -INFINITY
    with nogil:
        for j in range(start, stop):
            value = weights[j] + length * direction[j]
            out[j] = 0 if value * weights[j] < floor else value
