/* The two products that need their sums in registers.
 *
 * Each works on a panel of a few vectors. The panel's size is a constant at each call, so the
 * compiler unrolls the loops over it; Cython cannot express that.
 */
#pragma once
#include "vectors.h"

#define PANEL (LANES == 16 ? 4 : 3) /* 4 rows of this many vectors fit the register file */

/* Run `call` for each panel of `width` columns, with `column` and a constant `vectors` set. */
#define FOR_PANELS(width, lanes, most, call)                                  \
    for (int64_t column = 0; column < (width); column += (most) * (lanes)) {  \
        const int64_t rest = (width) - column;                                \
        if (rest <= (lanes)) { const int vectors = 1; call; }                 \
        else if (rest <= 2 * (lanes)) { const int vectors = 2; call; }        \
        else if (rest <= 3 * (lanes)) { const int vectors = 3; call; }        \
        else { const int vectors = (most); call; }                            \
    }

INLINE void product_tile(const int rows, const int vectors, real *out, const real *left,
                         const real *right, const int64_t *at, int64_t first, int64_t inner,
                         int64_t width, int64_t row_step, int64_t inner_step, int add) {
    vec sum[4][4];
    const real *source[4];
    real *target[4];
    for (int r = 0; r < rows; r++) {
        const int64_t row = at ? at[first + r] : first + r;
        source[r] = left + row * row_step;
        target[r] = out + row * width;
        for (int v = 0; v < vectors; v++)
            sum[r][v] = add ? v_load(target[r] + v * LANES) : v_splat(0);
    }
    for (int64_t k = 0; k < inner; k++)
        for (int r = 0; r < rows; r++) {
            const vec factor = v_splat(source[r][k * inner_step]);
            for (int v = 0; v < vectors; v++)
                sum[r][v] = v_fma(factor, v_load(right + k * width + v * LANES), sum[r][v]);
        }
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++) v_store(target[r] + v * LANES, sum[r][v]);
}

/* out[r, :] = sum over k < inner of left[r * row_step + k * inner_step] * right[k, :], or with
 * `add` +=. That is for r in at[:rows], or for r < rows if `at` is NULL. The rows of `out` and
 * `right` are padded to `width`. A row's result does not depend on which others come with it. */
static void product(void *out, const void *left, const void *right, const int64_t *at,
                    int64_t rows, int64_t inner, int64_t width, int64_t row_step,
                    int64_t inner_step, int add) {
#define TILE(n) product_tile(n, vectors, (real *)out + column, (const real *)left,       \
                             (const real *)right + column, at, r, inner, width, row_step, \
                             inner_step, add)
    FOR_PANELS(width, LANES, PANEL, {
        int64_t r = 0;
        for (; r + 4 <= rows; r += 4) TILE(4);
        if (r + 2 <= rows) { TILE(2); r += 2; }
        if (r < rows) TILE(1);
    })
#undef TILE
}

INLINE void max_plus_panel(const int vectors, double *out, int32_t *came_from, const double *before,
                           const real *path, const real *node, const int32_t *sources,
                           int64_t count, int64_t width) {
    wide best[4], winner[4];
    for (int v = 0; v < vectors; v++) best[v] = w_splat(-INFINITY), winner[v] = w_splat(0);
    for (int64_t n = 0; n < count; n++) {
        const int64_t i = sources ? sources[n] : n;
        for (int v = 0; v < vectors; v++) {
            const wide step = w_load_reals(path + i * width + v * WIDE_LANES);
            const wide score = w_add(w_splat(before[i]), step);
            winner[v] = w_if_above(score, best[v], w_splat((double)i), winner[v]);
            best[v] = w_max(score, best[v]);
        }
    }
    for (int v = 0; v < vectors; v++) {
        w_store(out + v * WIDE_LANES, w_add(best[v], w_load_reals(node + v * WIDE_LANES)));
        w_store_ints(came_from + v * WIDE_LANES, winner[v]);
    }
}

#if defined(__AVX2__) && WIDE_LANES == 4
/* max_plus for up to four labels and a shared path, as in word segmentation. Each step waits for
 * the last, so the row stays in a register, and the maxima are taken in pairs. */
static void max_plus_4(double *best, int32_t *came_from, const real *node, const real *path,
                       int64_t steps, int64_t labels, int64_t width) {
    wide from[4], row = w_load(best - width);
    for (int i = 0; i < 4; i++)
        from[i] = i < labels ? w_load_reals(path + i * width) : w_splat(-INFINITY);
    for (int64_t at = 0; at < steps * width; at += width) {
#define SCORE(i) w_add(_mm256_permute4x64_pd(row, i * 0x55), from[i])
        const wide a = SCORE(0), b = SCORE(1), c = SCORE(2), d = SCORE(3);
#undef SCORE
        const wide low = w_max(b, a), high = w_max(d, c);
        row = w_add(w_max(high, low), w_load_reals(node + at));
        w_store(best + at, row);
        w_store_ints(came_from + at, w_if_above(high, low, w_if_above(d, c, w_splat(3), w_splat(2)),
                                                w_if_above(b, a, w_splat(1), w_splat(0))));
    }
}
#endif

/* Viterbi's recurrence in float64, for t < steps and j < labels:
 *
 *     best[t, j] = node[t, j] + max over i of (best[t - 1, i] + path[t * path_step + i * width + j])
 *
 * came_from[t, j] is the first i that gives the maximum. i is in sources[:count], or i < count if
 * `sources` is NULL. All rows are padded to `width`. */
static void max_plus(double *best, int32_t *came_from, const void *node, const void *path,
                     int64_t path_step, int64_t steps, const int32_t *sources, int64_t count,
                     int64_t labels, int64_t width) {
#if defined(__AVX2__) && WIDE_LANES == 4
    if (labels <= 4 && !sources && !path_step) {
        max_plus_4(best, came_from, (const real *)node, (const real *)path, steps, labels, width);
        return;
    }
#endif
    if (sources && count == 1 && steps == 1) { /* one label often leaves the others no chance */
        const int64_t i = sources[0];
        const wide before = w_splat(best[i - width]), winner = w_splat((double)i);
        for (int64_t j = 0; j < labels; j += WIDE_LANES) {
            const wide score = w_add(before, w_load_reals((const real *)path + i * width + j));
            w_store(best + j, w_add(score, w_load_reals((const real *)node + j)));
            w_store_ints(came_from + j, winner);
        }
        return;
    }
    for (int64_t t = 0; t < steps; t++, best += width, came_from += width)
        FOR_PANELS(labels, WIDE_LANES, 4,
                   max_plus_panel(vectors, best + column, came_from + column, best - width,
                                  (const real *)path + t * path_step + column,
                                  (const real *)node + t * width + column, sources, count, width))
}

#ifdef _MSC_VER
#include <intrin.h>
INLINE int lowest_bit(uint64_t bits) { unsigned long at; _BitScanForward64(&at, bits); return at; }
#else
#define lowest_bit __builtin_ctzll
#endif

/* Return the first label with the highest score in a row of Viterbi's table. */
static int64_t leader(const double *best, int64_t labels) {
    wide peaks = w_splat(-INFINITY);
    for (int64_t j = 0; j < labels; j += WIDE_LANES) peaks = w_max(w_load(best + j), peaks);
    const wide peak = w_splat(w_largest(peaks));
    for (int64_t first = 0;; first += 64) {
        uint64_t below = 0;
        for (int64_t j = 0; j < 64 && first + j < labels; j += WIDE_LANES)
            below |= (uint64_t)w_above(peak, w_load(best + first + j)) << j;
        if (~below) return first + lowest_bit(~below);
    }
}

/* List in `out` the labels i with best[i] + margins[i] > floor, and return how many there are. */
static int64_t labels_above(int32_t *out, const double *best, const void *margins, double floor,
                            int64_t labels) {
    int64_t count = 0;
    for (int64_t first = 0; first < labels; first += 64) {
        uint64_t above = 0;
        for (int64_t j = 0; j < 64 && first + j < labels; j += WIDE_LANES) {
            const wide margin = w_load_reals((const real *)margins + first + j);
            above |= (uint64_t)w_above(w_add(w_load(best + first + j), margin), w_splat(floor)) << j;
        }
        for (; above; above &= above - 1) out[count++] = (int32_t)(first + lowest_bit(above));
    }
    return count;
}
