/* Read and write the rows of weights of the features that fire at a token.
 *
 * A token's sum, or the change that it makes, stays in registers while its features' rows go by.
 * As in products.h, the shape of a panel is a constant at each call, so the loops over it unroll.
 */
#pragma once
#include <string.h>

#include "products.h"

/* Run `call` for each panel of a dense row, with `column`, `size` and a constant `vectors` set.
 * `size` too is a constant where the panel is one whole vector, or half of one with AVX2. */
#define FOR_DENSE_PANELS(labels, call)                                                    \
    FOR_PANELS(labels, LANES, 4, {                                                        \
        if (vectors == 1 && rest == LANES) { const int size = LANES; call; }              \
        else if (vectors == 1 && LANES == 8 && rest == 4) { const int size = 4; call; }   \
        else { const int size = (int)(rest < vectors * LANES ? rest : vectors * LANES); call; } \
    })
/* Where a panel's vector v starts. The last overlaps the one before it: see v_load_first. */
#define AT(v) (v + 1 < vectors || !v ? v * LANES : size - LANES)
#define LOAD(p, v) (vectors > 1 || size == LANES ? v_load((p) + AT(v)) : v_load_first(p, size))
#define STORE(p, v, a) \
    (vectors > 1 || size == LANES ? (void)v_store((p) + AT(v), a) : (void)v_store_first(p, a, size))

/* Soft thresholding: move towards zero by step * l1, and stop there. */
INLINE vec v_shrunk(vec value, vec step, real l1) {
    return v_sub(value, v_max(v_min(value, v_mul(step, v_splat(l1))), v_mul(step, v_splat(-l1))));
}

INLINE void prefetch_panel(const int vectors, int size, const real *row) {
    for (int j = 0; j < vectors * LANES; j += 16) pycrfpp_prefetch(row + j); /* 16 floats in a line */
    if (size != 4) pycrfpp_prefetch(row + (size < LANES ? LANES : size) - 1);
}

INLINE void sum_panel(const int vectors, int size, real *out, const real *initial,
                      const real *matrix, int64_t labels, const int32_t *rows, const real *values,
                      int64_t count, const int prefetches, const int32_t *later) {
    vec sum[4];
    for (int v = 0; v < vectors; v++) sum[v] = v_load(initial + AT(v));
    for (int64_t k = 0; k < count; k++) {
        const real *row = matrix + rows[k] * labels;
        if (prefetches) prefetch_panel(vectors, size, matrix + later[k] * labels);
        for (int v = 0; v < vectors; v++)
            sum[v] = values ? v_fma(v_splat(values[k]), LOAD(row, v), sum[v])
                            : v_add(LOAD(row, v), sum[v]);
    }
    for (int v = 0; v < vectors; v++) v_store(out + AT(v), sum[v]);
}

/* out[:labels] = initial + sum over k of values[k] * matrix[rows[k]], added in that order.
 * `out` and `initial` are padded to whole vectors and `matrix` is not. NULL values are ones. */
INLINE void sum_rows(real *out, const real *initial, const real *matrix, int64_t labels,
                     const int32_t *rows, const real *values, int64_t count) {
    FOR_DENSE_PANELS(labels, sum_panel(vectors, size, out + column, initial + column,
                                       matrix + column, labels, rows, values, count, 0, NULL))
}

/* sum_rows for some tokens, of which token t has the firings from offsets[t] on. While one is added,
 * the row that is `ahead` firings later starts to load, unless `ahead` is 0. */
static void sum_dense_tokens(real *out, int64_t width, const real *initial, const real *matrix,
                             int64_t labels, const int64_t *offsets, int64_t tokens,
                             const int32_t *rows, const real *values, int64_t ahead) {
    const int64_t last_ahead = ahead ? offsets[tokens] - ahead : -1;
    for (int64_t t = 0; t < tokens; t++) /* the padding */
        v_store(out + (t + 1) * width - LANES, v_load(initial + width - LANES));
#define SUM(values, prefetches)                                                                   \
    sum_panel(vectors, size, out + t * width + column, initial + column, matrix + column, labels, \
              rows + offsets[t], values, offsets[t + 1] - offsets[t], prefetches,                 \
              rows + offsets[t] + ahead)
    FOR_DENSE_PANELS(labels, {
        int64_t t = 0;
        for (; values && t < tokens; t++) SUM(values + offsets[t], offsets[t + 1] <= last_ahead);
        for (; t < tokens && offsets[t + 1] <= last_ahead; t++) SUM(NULL, 1);
        for (; t < tokens; t++) SUM(NULL, 0);
    })
#undef SUM
}

/* row[:labels] += amount * change. `change` is padded and `row` is not. */
INLINE void add_to_row(real *row, const real *change, real amount, int64_t labels) {
    FOR_DENSE_PANELS(labels, {
        vec sum[4];
        for (int v = 0; v < vectors; v++)
            sum[v] = v_fma(v_splat(amount), v_load(change + column + AT(v)), LOAD(row + column, v));
        for (int v = 0; v < vectors; v++) STORE(row + column, v, sum[v]);
    })
}

INLINE void step_panel(const int vectors, int size, real *unshrunk, real *shrunk, int64_t labels,
                       const real *steps, real l1, const real *change, const int32_t *rows,
                       const real *values, int64_t count) {
    vec downhill[4], moved[4];
    for (int v = 0; v < vectors; v++) downhill[v] = v_sub(v_splat(0), v_load(change + AT(v)));
    for (int64_t k = 0; k < count; k++) {
        const int64_t start = rows[k] * labels;
        const vec step = v_splat(steps[rows[k]]);
        const vec amount = values ? v_mul(step, v_splat(values[k])) : step;
        for (int v = 0; v < vectors; v++)
            moved[v] = v_fma(amount, downhill[v], LOAD(unshrunk + start, v));
        for (int v = 0; v < vectors; v++) STORE(unshrunk + start, v, moved[v]);
        for (int v = 0; v < (shrunk ? vectors : 0); v++)
            STORE(shrunk + start, v, v_shrunk(moved[v], step, l1));
    }
}

/* unshrunk[rows[k]] -= steps[rows[k]] * values[k] * change, for each k in turn. Unless `shrunk` is
 * NULL, its same rows become those of `unshrunk`, shrunk by l1 times their steps. */
INLINE void step_rows(real *unshrunk, real *shrunk, int64_t labels, const real *steps, real l1,
                      const real *change, const int32_t *rows, const real *values, int64_t count) {
    FOR_DENSE_PANELS(labels, step_panel(vectors, size, unshrunk + column,
                                        shrunk ? shrunk + column : NULL, labels, steps, l1,
                                        change + column, rows, values, count))
}

/* Sparse rows of at most 64 labels may have *masks*, with a bit for each label that has a weight.
 * Where vectors can be permuted, such a row takes no loop over its entries, and so no branch that
 * would be mispredicted. Those CPUs define:
 *
 *     v_spread(p, bits)        the next reals from p in the lanes of the bits, and zeros elsewhere
 *     v_squeeze(a, bits)       the lanes of the bits, moved to the front
 *     v_load_some(p, n) and v_store_some(p, a, n), as v_load_first but for 0 <= n <= LANES
 */
#if LANES == 16
#define READS_MASKS 1
#define v_spread(p, bits) _mm512_maskz_expandloadu_ps((__mmask16)(bits), p)
#define v_squeeze(a, bits) _mm512_maskz_compress_ps((__mmask16)(bits), a)
#define v_load_some v_load_first
#define v_store_some v_store_first
static void prepare_masks(void) {}

#elif LANES == 8
#define READS_MASKS 1
static int32_t SPREADS[256][8], SQUEEZES[256][8]; /* the lane that each lane is taken from */
static const int32_t ONES_THEN_ZEROS[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
#define LOAD_INTS(p) _mm256_loadu_si256((const __m256i *)(p))
#define v_load_some(p, n) _mm256_maskload_ps(p, LOAD_INTS(ONES_THEN_ZEROS + 8 - (n)))
#define v_store_some(p, a, n) _mm256_maskstore_ps(p, LOAD_INTS(ONES_THEN_ZEROS + 8 - (n)), a)
#define v_spread(p, bits) \
    _mm256_permutevar8x32_ps(v_load_some(p, _mm_popcnt_u32(bits)), LOAD_INTS(SPREADS[bits]))
#define v_squeeze(a, bits) _mm256_permutevar8x32_ps(a, LOAD_INTS(SQUEEZES[bits]))

static void prepare_masks(void) {
    for (int bits = 0; bits < 256; bits++)
        for (int lane = 0, count = 0; lane < 8; lane++) {
            SPREADS[bits][lane] = bits >> lane & 1 ? count : 7; /* lane 7 is then not loaded */
            if (bits >> lane & 1) SQUEEZES[bits][count++] = lane;
        }
}

#else
#define READS_MASKS 0
#define sum_masked_rows(...) ((void)0)
#define step_masked_rows(...) ((void)0)
static void prepare_masks(void) {}
#endif

#if READS_MASKS
/* A row's mask is an integer of 1, 2, 4 or 8 bytes, the fewest that have a bit for each label.
 * Run `call` with that size and the row's number of vectors as the constants `bytes` and `vectors`. */
#define SHAPE(b, v, call) { const int bytes = b, vectors = v; call; }
#define WITH_SHAPE(labels, call)                                     \
    if (labels <= 8) SHAPE(1, 1, call)                               \
    else if (labels <= 16) SHAPE(2, 16 / LANES, call)                \
    else if (labels <= 24) SHAPE(4, LANES == 8 ? 3 : 2, call)        \
    else if (labels <= 32) SHAPE(4, 32 / LANES, call)                \
    else if (LANES == 16 && labels <= 48) SHAPE(8, 3, call)          \
    else SHAPE(8, (int)(labels + LANES - 1) / LANES, call)

INLINE uint64_t mask_of(const int bytes, const uint8_t *masks, int64_t row) {
    uint64_t bits = 0;
    memcpy(&bits, masks + row * bytes, bytes);
    return bits;
}
#define BITS(v) ((unsigned)(bits >> v * LANES) & ((1u << LANES) - 1))
#define COUNT(v) (int64_t)_mm_popcnt_u32(BITS(v))

/* As sum_rows, with rows[k] + shift in place of rows[k]. */
INLINE void sum_masked_rows(real *out, const real *initial, const real *weights,
                            const int64_t *offsets, const uint8_t *masks, int64_t labels,
                            const int32_t *rows, const real *values, int64_t count,
                            int64_t shift) {
    vec sum[64 / LANES];
    WITH_SHAPE(labels, {
        for (int v = 0; v < vectors; v++) sum[v] = v_load(initial + v * LANES);
        for (int64_t k = 0; k < count; k++) {
            const uint64_t bits = mask_of(bytes, masks + shift * bytes, rows[k]);
            const real *row = weights + (offsets + shift)[rows[k]];
            for (int v = 0; v < vectors; row += COUNT(v), v++) {
                const vec term = v_spread(row, BITS(v));
                sum[v] = values ? v_fma(v_splat(values[k]), term, sum[v]) : v_add(term, sum[v]);
            }
        }
        for (int v = 0; v < vectors; v++) v_store(out + v * LANES, sum[v]);
    })
}

INLINE void step_masked(const int bytes, const int vectors, real *unshrunk, real *shrunk,
                        const int64_t *offsets, const uint8_t *masks, const real *steps, real l1,
                        const real *change, const int32_t *rows, const real *values,
                        int64_t count) {
    vec downhill[64 / LANES], moved[64 / LANES];
    for (int v = 0; v < vectors; v++) downhill[v] = v_sub(v_splat(0), v_load(change + v * LANES));
    for (int64_t k = 0; k < count; k++) {
        const int64_t row = rows[k];
        const uint64_t bits = mask_of(bytes, masks, row);
        const vec step = v_splat(steps[row]);
        const vec amount = values ? v_mul(step, v_splat(values[k])) : step;
        /* All vectors are loaded first, since a load waits for any store that it overlaps. */
        int64_t start = offsets[row], at = start;
        for (int v = 0; v < vectors; at += COUNT(v), v++)
            moved[v] = v_fma(amount, v_squeeze(downhill[v], BITS(v)),
                             v_load_some(unshrunk + at, COUNT(v)));
        for (int v = 0; v < vectors; start += COUNT(v), v++) {
            v_store_some(unshrunk + start, moved[v], COUNT(v));
            if (shrunk) v_store_some(shrunk + start, v_shrunk(moved[v], step, l1), COUNT(v));
        }
    }
}

/* As step_rows. */
INLINE void step_masked_rows(real *unshrunk, real *shrunk, const int64_t *offsets,
                             const uint8_t *masks, int64_t labels, const real *steps, real l1,
                             const real *change, const int32_t *rows, const real *values,
                             int64_t count, int64_t shift) {
    WITH_SHAPE(labels, step_masked(bytes, vectors, unshrunk, shrunk, offsets + shift,
                                   masks + shift * bytes, steps + shift, l1, change, rows, values,
                                   count))
}
#undef SHAPE
#undef WITH_SHAPE
#undef BITS
#undef COUNT
#endif

#undef AT
#undef LOAD
#undef STORE
