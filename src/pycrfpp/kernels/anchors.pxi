# The passes over whole rows in the stochastic solver. See solvers/dual.py.

cdef inline vec shrunk(vec raw, float amount) noexcept nogil:
    return v_sub(raw, v_max(v_min(raw, v_splat(amount)), v_splat(-amount)))


cdef inline void shrink_row(const Matrix* weights, const float* raw, int64_t row,
                            float amount) noexcept nogil:
    cdef int64_t j = row_start(weights, row), last = row_start(weights, row + 1)
    cdef int count
    while j < last:
        count = <int>min(<int64_t>LANES, last - j)
        v_store_first(weights.values + j, shrunk(v_load_first(raw + j, count), amount), count)
        j += LANES


def drift(state, float rate, float growth, int64_t start, int64_t stop):
    """For some rows, move the anchors by `rate` of the way to the weights, which follow them.

    First multiply the rows' inertia by `growth`, keeping the weights and the pull of the anchors.
    Return the rows' part of the duality gap, the sum of pull^2 / (2 curvature).
    """
    cdef Matrix weights = matrix_of(state.weights)
    cdef float* raw = <float*>floats_of(state.raw.values)
    cdef float* anchors = <float*>floats_of(state.anchors)
    cdef float[::1] inertia = state.inertia, steps = state.steps
    cdef const float[::1] l2 = state.l2, softness = state.softness
    cdef float step, l1 = state.l1
    cdef int64_t row, j, last
    cdef int count
    cdef vec weight, moved, slack, sums = v_splat(0)
    cdef double total = 0
    with nogil:
        for row in range(start, stop):
            inertia[row] *= growth
            step = 1 / (l2[row] + inertia[row])
            j, last = row_start(&weights, row), row_start(&weights, row + 1)
            while j < last:
                count = <int>min(<int64_t>LANES, last - j)
                weight = v_load_first(weights.values + j, count)
                slack = v_mul(v_sub(weight, v_load_first(anchors + j, count)), v_splat(1 / growth))
                v_store_first(anchors + j, v_fma(slack, v_splat(rate - 1), weight), count)
                slack = v_mul(slack, v_splat(inertia[row]))
                sums = v_fma(v_mul(slack, slack), v_splat(softness[row]), sums)
                moved = v_fma(slack, v_splat(rate * step), weight)
                if l1:
                    moved = v_fma(v_sub(v_load_first(raw + j, count), weight),
                                  v_splat(step / steps[row]), moved)
                    v_store_first(raw + j, moved, count)
                    moved = shrunk(moved, l1 * step)
                v_store_first(weights.values + j, moved, count)
                j += LANES
            steps[row] = step
            if row % 64 == 0:
                total, sums = total + v_sum(sums), v_splat(0)
    return (total + v_sum(sums)) / 2
