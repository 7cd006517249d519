# C views of `Weights` and `Corpus`. Python has checked them, and the caller keeps them alive.

cdef struct Matrix:
    float* values
    const int64_t* offsets  # NULL if dense
    const uint16_t* columns
    int64_t labels

cdef struct Firings:
    const int64_t* offsets  # NULL if there are none
    const int32_t* rows
    const float* values  # NULL if all are 1

cdef struct Tokens:
    const int64_t* sequences
    Firings states
    Firings edges
    const int32_t* shared_edges
    int64_t shared_edge_count
    const float* vectors
    const int32_t* vector_rows
    int64_t dimensions
    const float* bonus
    const int32_t* labels
    const float* label_sets
    const float* sequence_weights


cdef inline const float* floats_of(array) except? NULL:
    return <const float*>address(array, 4)


cdef inline const int32_t* int32s_of(array) except? NULL:
    return <const int32_t*>address(array, 4)


cdef inline const int64_t* int64s_of(array) except? NULL:
    return <const int64_t*>address(array, 8)


cdef Matrix matrix_of(weights) except *:
    return Matrix(<float*>floats_of(weights.values), int64s_of(weights.offsets),
                  <const uint16_t*>address(weights.columns, 2), weights.labels)


cdef Firings firings_of(firings) except *:
    if firings is None:
        return Firings(NULL, NULL, NULL)
    return Firings(int64s_of(firings.offsets), int32s_of(firings.rows), floats_of(firings.values))


cdef Tokens tokens_of(corpus) except *:
    return Tokens(
        int64s_of(corpus.sequences), firings_of(corpus.states), firings_of(corpus.edges),
        int32s_of(corpus.shared_edges), len(corpus.shared_edges),
        floats_of(corpus.vectors), int32s_of(corpus.vector_rows),
        0 if corpus.vectors is None else len(corpus.vector_rows),
        floats_of(corpus.bonus), int32s_of(corpus.labels), floats_of(corpus.label_sets),
        floats_of(corpus.sequence_weights),
    )


cdef inline float weight_of(const Tokens* tokens, int64_t sequence) noexcept nogil:
    return tokens.sequence_weights[sequence] if tokens.sequence_weights else 1


cdef inline int64_t row_start(const Matrix* matrix, int64_t row) noexcept nogil:
    return matrix.offsets[row] if matrix.offsets else row * matrix.labels


cdef inline void prefetch_rows(const Matrix* matrix, const int32_t* rows,
                               int64_t count) noexcept nogil:
    cdef int64_t k, labels = matrix.labels, size = max(labels, <int64_t>LANES) * sizeof(float)
    if matrix.offsets:
        for k in range(count):
            prefetch(matrix.values + matrix.offsets[rows[k]])
            prefetch(matrix.columns + matrix.offsets[rows[k]])
    elif labels <= 4:
        for k in range(count):
            prefetch(matrix.values + rows[k] * labels)
    else:
        for k in range(count):
            prefetch_span(matrix.values + rows[k] * labels, size)


cdef inline void gather(float* out, const Matrix* matrix, const int32_t* rows, const float* values,
                        int64_t count, int64_t shift) noexcept nogil:
    """out += sum over k of values[k] * matrix[rows[k] + shift]."""
    cdef int64_t k, j, start, stop, labels = matrix.labels
    cdef float value
    if not matrix.offsets:
        sum_rows(out, matrix.values + shift * labels, labels, rows, values, count)
        return
    for k in range(count):
        start, stop = matrix.offsets[rows[k] + shift], matrix.offsets[rows[k] + shift + 1]
        value = values[k] if values else 1
        if stop - start == labels:
            add_scaled(out, matrix.values + start, value, labels)
        else:
            for j in range(start, stop):
                out[matrix.columns[j]] += value * matrix.values[j]


cdef inline void add_to_row(const Matrix* matrix, int64_t row, const float* change,
                            float factor) noexcept nogil:
    """matrix[row] += factor * change, wherever the matrix has an entry."""
    cdef int64_t j, start, stop, labels = matrix.labels
    if not matrix.offsets:
        add_scaled(matrix.values + row * labels, change, factor, labels)
        return
    start, stop = matrix.offsets[row], matrix.offsets[row + 1]
    if stop - start == labels:
        add_scaled(matrix.values + start, change, factor, labels)
    else:
        for j in range(start, stop):
            matrix.values[j] += factor * change[matrix.columns[j]]
