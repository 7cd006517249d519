/* Add up the rows of weights that tagging has found. See `sum_found` in weights.pxi. */
#pragma once
#include "products.h"

/* Sum `size` columns, from `column` on, for a few tokens. A read is a place and a word. As in
 * sum_rows, the last of several vectors overlaps the one before it. */
INLINE void sum_reads_tile(const int tokens, const int vectors, float *out, const float *initial,
                           int64_t initial_step, const float **found, const int32_t *reads,
                           int64_t lines, const int64_t *at, int64_t width, int64_t column,
                           const int64_t size) {
#define AT(v) (column + (v + 1 < vectors || !v ? v * LANES : size - LANES))
    vec sum[4][4];
    for (int n = 0; n < tokens; n++)
        for (int v = 0; v < vectors; v++) sum[n][v] = v_load(initial + n * initial_step + AT(v));
    for (const int32_t *read = reads; read < reads + 2 * lines; read += 2)
        for (int n = 0; n < tokens; n++) {
            const float *row = (found + read[0])[at[n]] + read[1];
            for (int v = 0; v < vectors; v++) {
                const vec term = vectors > 1 ? v_load(row + AT(v))
                                             : v_load_first(row + column, (int)size);
                sum[n][v] = v_add(term, sum[n][v]);
            }
        }
    for (int n = 0; n < tokens; n++)
        for (int v = 0; v < vectors; v++) v_store(out + n * width + AT(v), sum[n][v]);
#undef AT
}

INLINE void sum_reads(float *out, const float *initial, int64_t initial_step, const float **found,
                      const int32_t *reads, int64_t lines, const int64_t *at, int64_t count,
                      int64_t labels, int64_t width) {
#define TILE(tokens, vectors, column, size)                                                     \
    sum_reads_tile(tokens, vectors, out + n * width, initial + n * initial_step, initial_step, \
                   found, reads, lines, at + n, width, column, size)
    int64_t n = 0;
    /* With short rows, four tokens share the work of a read. Two sizes need no mask. */
    if (labels == 4 && LANES >= 4)
        for (; n + 4 <= count; n += 4) TILE(4, 1, 0, 4);
    else if (labels == LANES)
        for (; n + 4 <= count; n += 4) TILE(4, 1, 0, LANES);
    else if (labels < LANES)
        for (; n + 4 <= count; n += 4) TILE(4, 1, 0, labels);
    for (; n < count; n++) {
        const int64_t last = width - LANES; /* the vector with the padding */
        v_store(out + n * width + last, v_load(initial + n * initial_step + last));
        FOR_PANELS(labels, LANES, 4,
                   TILE(1, vectors, column, rest < vectors * LANES ? rest : vectors * LANES))
    }
#undef TILE
}
