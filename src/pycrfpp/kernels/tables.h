/* The inner loops of the kernels in table_loops.pxi. */
#pragma once
#include "products.h"
#include "sparse.h"

/* out[:width] = row[:labels] @ table. Even and odd rows are summed apart, to halve the latency. */
INLINE void row_times_table_panel(const int vectors, real *out, const real *row, const real *table,
                                  int64_t stride, int64_t labels) {
    vec even[4], odd[4];
    int64_t i = labels & 1;
    for (int v = 0; v < vectors; v++) {
        even[v] = v_mul(v_splat(i ? row[0] : 0), v_load(table + v * LANES));
        odd[v] = v_splat(0);
    }
    for (; i < labels; i += 2)
        for (int v = 0; v < vectors; v++) {
            const real *first = table + i * stride + v * LANES;
            even[v] = v_fma(v_splat(row[i]), v_load(first), even[v]);
            odd[v] = v_fma(v_splat(row[i + 1]), v_load(first + stride), odd[v]);
        }
    for (int v = 0; v < vectors; v++) v_store(out + v * LANES, v_add(even[v], odd[v]));
}

INLINE void row_times_table(real *out, const real *row, const real *table, int64_t stride,
                            int64_t labels, int64_t width) {
    FOR_PANELS(width, LANES, 4,
               row_times_table_panel(vectors, out + column, row, table + column, stride, labels))
}

/* out[:rows] += table[:rows] @ column, where `rows` is at most `most`, and that at most LANES. */
INLINE void dot_some_rows(const int vectors, const int most, real *out, const real *table,
                          int64_t stride, int64_t rows, const real *column) {
    vec sums[LANES];
    for (int r = 0; r < LANES; r++) sums[r] = v_splat(0);
    for (int r = 0; r < most; r++) {
        sums[r] = v_mul(v_load(table), v_load(column));
        for (int v = 1; v < vectors; v++)
            sums[r] = v_fma(v_load(table + v * LANES), v_load(column + v * LANES), sums[r]);
        table += r + 1 < rows ? stride : 0; /* spare lanes repeat the last row */
    }
    v_store(out, v_add(v_load(out), v_totals(sums)));
}

INLINE void table_times_column_panel(const int vectors, real *out, const real *table,
                                     const real *column, int64_t stride, int64_t labels) {
#define SOME(most, rows) dot_some_rows(vectors, most, out, table, stride, rows, column)
    for (; labels >= LANES; labels -= LANES, out += LANES, table += LANES * stride)
        SOME(LANES, LANES);
    if (labels > LANES / 2) SOME(LANES, labels);
    else if (labels > LANES / 8) SOME(LANES / 2, labels);
    else if (labels) SOME(LANES / 8, labels);
#undef SOME
}

/* out[:labels] = table @ right. The padding of `right` is 0, and that of `out` becomes finite. */
INLINE void table_times_column(real *out, const real *table, const real *right, int64_t stride,
                               int64_t labels, int64_t width) {
    for (int64_t j = 0; j < width; j += LANES) v_store(out + j, v_splat(0));
    FOR_PANELS(width, LANES, 4, table_times_column_panel(vectors, out, table + column,
                                                         right + column, stride, labels))
}

INLINE vec exponentiate_sum_panel(const int vectors, int last, real *out, const real *initial,
                                  const real *matrix, int64_t labels, const int32_t *rows,
                                  int64_t count, vec largest) {
    vec sum[4];
    for (int v = 0; v < vectors; v++) sum[v] = v_load_first(initial + v * LANES, last);
    for (int64_t k = 0; k < count; k++) {
        const real *table = matrix + rows[k] * labels;
        for (int v = 0; v < vectors; v++)
            sum[v] = v_add(v_load_first(table + v * LANES, last), sum[v]);
    }
    for (int v = 0; v < vectors; v++) {
        largest = v_max(v_max(sum[v], v_sub(v_splat(0), sum[v])), largest);
        v_store_first(out + v * LANES, v_exp(sum[v]), last);
    }
    return largest;
}

/* See `exponentiate_sum` in table_loops.pxi. A table is one run of numbers, so no lane is wasted. */
INLINE real exponentiate_table_sum(real *out, const real *initial, const real *matrix,
                                   int64_t labels, const int32_t *rows, int64_t count) {
    const int64_t size = labels * labels;
    vec largest = v_splat(0);
    int64_t j = 0;
#define SOME(vectors, last) \
    exponentiate_sum_panel(vectors, last, out + j, initial + j, matrix + j, labels, rows, count, \
                           largest)
    for (; j + 4 * LANES <= size; j += 4 * LANES) largest = SOME(4, LANES);
    if (j + 2 * LANES <= size) largest = SOME(2, LANES), j += 2 * LANES;
    if (j + LANES <= size) largest = SOME(1, LANES), j += LANES;
    if (j < size) largest = SOME(1, (int)(size - j));
#undef SOME
    return v_largest(largest);
}

/* For each lane k of `terms` that is above its limit, and whose first + k is not `skipped`, append
 * first + k to `keys` and the term to `values`. Return how many. Both need LANES spare places. */
INLINE int64_t append_above(int32_t *keys, real *values, vec terms, vec limits, int32_t first,
                            int32_t skipped) {
#if LANES == 16
    const __m512i all = _mm512_add_epi32(
        _mm512_set1_epi32(first),
        _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
    const __mmask16 kept = _mm512_mask_cmp_ps_mask(
        _mm512_cmpneq_epi32_mask(all, _mm512_set1_epi32(skipped)), terms, limits, _CMP_GT_OQ);
    _mm512_storeu_si512(keys, _mm512_maskz_compress_epi32(kept, all));
    v_store(values, _mm512_maskz_compress_ps(kept, terms));
    return _mm_popcnt_u32(kept);
#else
    real term[LANES], limit[LANES];
    int64_t count = 0;
    v_store(term, terms), v_store(limit, limits);
    for (int k = 0; k < LANES; k++) { /* with no branch, which would often be mispredicted */
        keys[count] = first + k, values[count] = term[k];
        count += (term[k] > limit[k]) & (first + k != skipped);
    }
    return count;
#endif
}

/* out = the sum over k < count of factors[k] * table[chosen[k]]. Rows are `stride` apart. */
INLINE void sum_chosen_panel(const int vectors, real *out, const real *table, int64_t stride,
                             const int32_t *chosen, const real *factors, int64_t count) {
    vec sum[4];
    for (int v = 0; v < vectors; v++) sum[v] = v_splat(0);
    for (int64_t k = 0; k < count; k++)
        for (int v = 0; v < vectors; v++)
            sum[v] = v_fma(v_splat(factors[k]), v_load(table + chosen[k] * stride + v * LANES),
                           sum[v]);
    for (int v = 0; v < vectors; v++) v_store(out + v * LANES, sum[v]);
}

INLINE void sum_chosen(real *out, const real *table, int64_t stride, const int32_t *chosen,
                       const real *factors, int64_t count, int64_t labels) {
    FOR_PANELS(labels, LANES, 4, sum_chosen_panel(vectors, out + column, table + column, stride,
                                                  chosen, factors, count))
}

/* out[r][:LANES] += the sum over k < count of left[r][sources[k]] * tiles[k], for r < rows. */
INLINE void add_tiles(const int rows, real *out, int64_t out_width, const real *left,
                      int64_t left_width, const int32_t *sources, const real *tiles,
                      int64_t count) {
    vec sum[8];
    for (int r = 0; r < rows; r++) sum[r] = v_load(out + r * out_width);
    for (int64_t k = 0; k < count; k++)
        for (int r = 0; r < rows; r++)
            sum[r] = v_fma(v_splat(left[r * left_width + sources[k]]), v_load(tiles + k * LANES),
                           sum[r]);
    for (int r = 0; r < rows; r++) v_store(out + r * out_width, sum[r]);
}
