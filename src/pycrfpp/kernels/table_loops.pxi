# The kernels that tables.pxd declares. They follow rows.pxi.

from pycrfpp.kernels.tables cimport PairDraw, Table, TableKernels, Tiles

cdef extern from "tables.h" nogil:
    void row_times_table(real* out, const real* row, const real* table, int64_t stride,
                         int64_t labels, int64_t width)
    void table_times_column(real* out, const real* table, const real* column, int64_t stride,
                            int64_t labels, int64_t width)
    real exponentiate_table_sum(real* out, const real* initial, const real* matrix, int64_t labels,
                                const int32_t* rows, int64_t count)
    int64_t append_above(int32_t* keys, real* values, vec terms, vec limits, int32_t first,
                         int32_t skipped)
    void sum_chosen(real* out, const real* table, int64_t stride, const int32_t* chosen,
                    const real* factors, int64_t count, int64_t labels)
    void add_tiles(int rows, real* out, int64_t out_width, const real* left, int64_t left_width,
                   const int32_t* sources, const real* tiles, int64_t count)


cdef void forward(void* out, const void* rows, const Table* tables, const int64_t* at,
                  int64_t count, int64_t labels, int64_t width) noexcept nogil:
    """out[t] = rows[t] @ tables[t], for t in at[:count]. The padding of `out` is not zero."""
    cdef int64_t t
    for t in at[:count]:
        row_times_table(item(out, t * width), item(rows, t * width), item(tables[t].values, 0),
                        tables[t].stride, labels, width)


cdef void backward(void* out, const void* rows, const Table* tables, const int64_t* at,
                   int64_t count, int64_t labels, int64_t width) noexcept nogil:
    """out[t] = tables[t] @ rows[t], for t in at[:count]. The padding of `out` is not zero."""
    cdef int64_t t
    for t in at[:count]:
        table_times_column(item(out, t * width), item(tables[t].values, 0), item(rows, t * width),
                           tables[t].stride, labels, width)


cdef void outer_product(void* out, const void* left, Table table, const void* right,
                        int64_t labels, int64_t width) noexcept nogil:
    """out[i, j] = left[i] * table[i, j] * right[j], for i < labels."""
    cdef int64_t i, j
    for i in range(labels):
        for j from 0 <= j < width by LANES:
            v_store(item(out, i * width + j), v_mul(v_mul(
                v_splat(item(left, i)[0]), load(table.values, i * table.stride + j)),
                load(right, j)))


cdef double exponentiate_sum(void* out, const void* initial, const void* matrix, int64_t labels,
                             const int32_t* rows, int64_t count) noexcept nogil:
    """out = exp(initial + the sum over k of the L rows of `matrix` that start at rows[k]).

    Nothing is padded. Return the largest absolute value that was exponentiated.
    """
    return exponentiate_table_sum(item(out, 0), item(initial, 0), item(matrix, 0), labels, rows,
                                  count)


cdef int64_t draw_pairs(int32_t* keys, void* values, const PairDraw* source, int32_t* rows,
                        int64_t labels, int64_t width) noexcept nogil:
    """List a sample of some pairs by rising key, with their probabilities. Return how many it has.

    A probability p under the floor is listed with a chance of p / floor. The rows are sampled
    first in the same way, so that few are computed; a row under the floor is scaled up to it.
    `rows` is a workspace, and it and both lists need W spare places.
    """
    cdef PairDraw pairs = source[0]
    cdef int64_t i, j, chosen = 0, count = 0
    cdef real weight = <real>pairs.weight, floor = <real>pairs.floor
    cdef vec factor
    for j from 0 <= j < width by LANES:
        chosen += append_above(
            rows + chosen, item(values, 0), v_mul(load(pairs.row_sums, j), v_splat(weight)),
            v_mul(load(pairs.uniform, labels * labels + j), v_splat(floor)), <int32_t>j, -1)
    for i in rows[:chosen]:
        factor = v_splat(item(pairs.left, i)[0] * max(weight, floor / item(pairs.row_sums, i)[0]))
        for j from 0 <= j < labels by LANES:
            count += append_above(
                keys + count, item(values, count),
                v_mul(factor, v_mul(load(pairs.table.values, i * pairs.table.stride + j),
                                    load(pairs.right, j))),
                v_mul(load(pairs.uniform, i * labels + j), v_splat(floor)),
                <int32_t>(pairs.first_key + i * labels + j), pairs.skipped_key)
    return count


cdef int64_t list_above(int32_t* out, void* values, const void* row, double limit,
                        int64_t labels) noexcept nogil:
    """List the labels whose entries are over a limit, with those entries, and return how many.

    The row's padding is 0, and both lists need W spare places.
    """
    cdef int64_t j, count = 0
    for j from 0 <= j < labels by LANES:
        count += append_above(out + count, item(values, count), load(row, j), v_splat(<real>limit),
                              <int32_t>j, -1)
    return count


cdef void sum_chosen_rows(void* out, const void* table, const int32_t* chosen, const void* factors,
                          int64_t count, int64_t labels, int64_t width) noexcept nogil:
    """out = the sum over k < count of factors[k] * table[chosen[k]], whose padding is 0."""
    cdef int64_t used = (labels + LANES - 1) // LANES * LANES
    sum_chosen(item(out, 0), item(table, 0), width, chosen, item(factors, 0), count, labels)
    fill(item(out, used), 0, width - used)


cdef void add_tiled_product(void* out, int64_t out_width, const void* left, int64_t left_width,
                            const Tiles* right, int64_t count) noexcept nogil:
    """out[n] += left[n] @ right, for n < count."""
    cdef int64_t column, first, tiles, n = 0
    cdef real* target
    while n < count:
        for column in range(right.columns):
            first, target = right.starts[column], item(out, n * out_width + column * LANES)
            tiles = right.starts[column + 1] - first
            if n + 8 <= count:  # so many sums hide the latency of a multiply-add
                add_tiles(8, target, out_width, item(left, n * left_width), left_width,
                          right.rows + first, item(right.values, first * LANES), tiles)
            else:
                add_tiles(1, target, out_width, item(left, n * left_width), left_width,
                          right.rows + first, item(right.values, first * LANES), tiles)
        n += 8 if n + 8 <= count else 1


cdef TableKernels TABLE_KERNELS = TableKernels(
    forward=forward, backward=backward, outer_product=outer_product,
    exponentiate_sum=exponentiate_sum, draw_pairs=draw_pairs, list_above=list_above,
    sum_chosen=sum_chosen_rows, add_tiled_product=add_tiled_product,
)
table_kernels = PyCapsule_New(&TABLE_KERNELS, "TableKernels", NULL)
