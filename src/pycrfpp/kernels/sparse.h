/* The products of a lattice whose path scores are mostly zero.
 *
 * A sparse table has no rows that could be added as vectors. So LANES rows of the lattice are first
 * transposed, which gives one vector for each label, and then each entry of the table is one
 * multiply-add for all those rows.
 */
#pragma once
#include "vectors.h"

/* Interleave a and b: `low` gets their first halves and `high` their second. */
INLINE void v_zip(vec a, vec b, vec *low, vec *high) {
#if LANES == 1
    *low = a, *high = b;
#elif LANES == 16
    const __m512i first = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    *low = _mm512_permutex2var_ps(a, first, b);
    *high = _mm512_permutex2var_ps(a, _mm512_add_epi32(first, _mm512_set1_epi32(8)), b);
#elif LANES == 8
    const vec even = _mm256_unpacklo_ps(a, b), odd = _mm256_unpackhi_ps(a, b);
    *low = _mm256_permute2f128_ps(even, odd, 0x20), *high = _mm256_permute2f128_ps(even, odd, 0x31);
#elif defined(X86)
    *low = _mm_unpacklo_ps(a, b), *high = _mm_unpackhi_ps(a, b);
#else
    *low = vzip1q_f32(a, b), *high = vzip2q_f32(a, b);
#endif
}

INLINE void zip_tile(vec *tile) {
    vec next[LANES + 1];
    for (int r = 0; r < LANES / 2; r++)
        v_zip(tile[r], tile[r + LANES / 2], &next[2 * r], &next[2 * r + 1]);
    for (int r = 0; r < LANES; r++) tile[r] = next[r];
}

/* Transpose a square tile. Each round of zips rotates the bits of an entry's index by one. */
INLINE void transpose_tile(vec *tile) {
    if (LANES > 1) zip_tile(tile), zip_tile(tile);
    if (LANES > 4) zip_tile(tile);
    if (LANES > 8) zip_tile(tile);
}

INLINE void fold(const int half, vec *sums) {
    for (int r = 0; r < half; r++) {
        vec low, high;
        v_zip(sums[r], sums[r + half], &low, &high);
        sums[r] = v_add(low, high);
    }
}

/* Return the vector whose lane r is the total of sums[r]. This spoils `sums`. The halvings are
 * spelled out, since GCC would keep a loop over them, and `sums` in memory. */
INLINE vec v_totals(vec *sums) {
    fold(LANES / 2, sums), fold(LANES / 4, sums), fold(LANES / 8, sums), fold(LANES / 16, sums);
    return sums[0];
}

/* out[j * step + r] = rows[r][j], for r < LANES and j < width. */
static void rows_to_lanes(real *out, int64_t step, const real *const *rows, int64_t width) {
    for (int64_t j = 0; j < width; j += LANES) {
        vec tile[LANES];
        for (int r = 0; r < LANES; r++) tile[r] = v_load(rows[r] + j);
        transpose_tile(tile);
        for (int r = 0; r < LANES; r++) v_store(out + (j + r) * step, tile[r]);
    }
}

/* rows[r][j] = lanes[j * LANES + r], for r < LANES and j < width. */
static void lanes_to_rows(real *const *rows, const real *lanes, int64_t width) {
    for (int64_t j = 0; j < width; j += LANES) {
        vec tile[LANES];
        for (int r = 0; r < LANES; r++) tile[r] = v_load(lanes + (j + r) * LANES);
        transpose_tile(tile);
        for (int r = 0; r < LANES; r++) v_store(rows[r] + j, tile[r]);
    }
}

#define BUNDLE 4 /* columns that are summed side by side, to hide the latency of a multiply-add */

/* A sum that is below this share of the total has lost more than 5 bits to cancellation. */
#define LEAST_SHARE (1.0 / 32)

/* The sum over i < labels of lanes[i] * exp(scores[i * step]), whose terms are all positive. */
static vec sum_directly(const real *lanes, const real *scores, int64_t step, int64_t labels) {
    vec sum = v_splat(0);
    for (int64_t i = 0; i < labels; i++) {
        const real score = scores[i * step];
        sum = v_fma(v_splat(score ? (real)exp(score) : 1), v_load(lanes + i * LANES), sum);
    }
    return sum;
}

/* out[t] = left[t] @ exp(scores), for t in at[:count]. kernels/__init__.pxd describes the table.
 *
 * exp(scores) is all ones plus a sparse correction, so
 *
 *     out[t, j] = sum over i of left[t, i] + sum over entries (i, j) of left[t, i] * correction
 */
static void multiply_sparse(void *out, const void *left, const int64_t *at, int64_t count,
                            int64_t labels, int64_t width, const int32_t *starts,
                            const int32_t *targets, const int32_t *sources, const real *corrections,
                            const real *scores, int64_t source_step, int64_t target_step,
                            real *workspace) {
    real *const before = workspace, *const after = workspace + width * LANES;
    for (int64_t first = 0; first < count; first += LANES) {
        const real *inputs[LANES];
        real *outputs[LANES];
        for (int r = 0; r < LANES; r++) { /* spare lanes repeat the last row */
            const int64_t t = at[first + r < count ? first + r : count - 1];
            inputs[r] = (const real *)left + t * width, outputs[r] = (real *)out + t * width;
        }
        rows_to_lanes(before, LANES, inputs, width);
        vec total = v_splat(0), least = v_splat(INFINITY);
        for (int64_t i = 0; i < width; i += LANES) { /* in two levels, which rounds less */
            vec some = v_splat(0);
            for (int r = 0; r < LANES; r++) some = v_add(some, v_load(before + (i + r) * LANES));
            total = v_add(total, some);
        }
        for (int64_t b = 0; b * BUNDLE < labels; b++) {
            vec sum[BUNDLE];
            for (int c = 0; c < BUNDLE; c++) sum[c] = total;
            for (int64_t k = starts[b]; k < starts[b + 1]; k += BUNDLE)
                for (int c = 0; c < BUNDLE; c++)
                    sum[c] = v_fma(v_splat(corrections[k + c]),
                                   v_load(before + (int64_t)sources[k + c] * LANES), sum[c]);
            for (int c = 0; c < BUNDLE; c++)
                v_store(after + (int64_t)targets[b * BUNDLE + c] * LANES, sum[c]);
            least = v_min(least, v_min(v_min(sum[0], sum[1]), v_min(sum[2], sum[3])));
        }
        const vec floor = v_mul(total, v_splat((real)LEAST_SHARE));
        if (v_largest(v_sub(floor, least)) > 0)
            for (int64_t j = 0; j < labels; j++)
                if (v_largest(v_sub(floor, v_load(after + j * LANES))) > 0)
                    v_store(after + j * LANES,
                            sum_directly(before, scores + j * target_step, source_step, labels));
        for (int64_t j = labels; j < width; j++) v_store(after + j * LANES, v_splat(0));
        lanes_to_rows(outputs, after, width);
    }
}

#define DEPTH 4 /* vectors for each label: more share one sum across lanes, fewer fit the cache */

INLINE void add_pair_sums(const int depth, real *out, const real *left, const real *right,
                          const int32_t *firsts, const int32_t *seconds, int64_t pairs) {
    for (int64_t k = 0; k < pairs; k += LANES) {
        vec sums[LANES];
        for (int r = 0; r < LANES; r++) {
            const real *a = left + (int64_t)firsts[k + r] * depth * LANES;
            const real *b = right + (int64_t)seconds[k + r] * depth * LANES;
            sums[r] = v_mul(v_load(a), v_load(b));
            for (int d = 1; d < depth; d++)
                sums[r] = v_fma(v_load(a + d * LANES), v_load(b + d * LANES), sums[r]);
        }
        v_store(out + k, v_add(v_load(out + k), v_totals(sums)));
    }
}

/* out[k] += sum over t < count of left[t, firsts[k]] * right[t, seconds[k]], for k < pairs.
 * `pairs` is a whole number of vectors, and `zeros` is a row of them. */
static void sum_pairs(void *out, const void *left, const void *right, int64_t count, int64_t width,
                      const int32_t *firsts, const int32_t *seconds, int64_t pairs,
                      const void *zeros, void *workspace) {
    real *const lanes[2] = {(real *)workspace, (real *)workspace + width * DEPTH * LANES};
    const real *const sides[2] = {(const real *)left, (const real *)right};
    for (int64_t first = 0; first < count; first += DEPTH * LANES) {
        const int64_t wanted = (count - first + LANES - 1) / LANES;
        const int depth = wanted < DEPTH ? (int)wanted : DEPTH;
        for (int side = 0; side < 2; side++)
            for (int d = 0; d < depth; d++) {
                const real *rows[LANES];
                for (int r = 0; r < LANES; r++) {
                    const int64_t t = first + d * LANES + r;
                    rows[r] = t < count ? sides[side] + t * width : (const real *)zeros;
                }
                rows_to_lanes(lanes[side] + d * LANES, depth * LANES, rows, width);
            }
#define ADD(n) add_pair_sums(n, (real *)out, lanes[0], lanes[1], firsts, seconds, pairs)
        if (depth == 1) ADD(1);
        else if (depth == 2) ADD(2);
        else if (depth == 3) ADD(3);
        else ADD(DEPTH);
#undef ADD
    }
}

/* out[j, i] = table[i, j], for i and j < labels. Both have `labels` rows of `width` numbers, and
 * the padding of `out` becomes 0. */
static void transpose(void *out, const void *table, int64_t labels, int64_t width) {
    for (int64_t i = 0; i < labels; i += LANES)
        for (int64_t j = 0; j < labels; j += LANES) {
            vec tile[LANES];
            for (int r = 0; r < LANES; r++)
                tile[r] = i + r < labels ? v_load((const real *)table + (i + r) * width + j)
                                         : v_splat(0);
            transpose_tile(tile);
            for (int r = 0; r < LANES; r++)
                if (j + r < labels) v_store((real *)out + (j + r) * width + i, tile[r]);
        }
}
