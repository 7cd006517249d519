# The kernels of the lattice. The including file defines `real` as float or double.
#
# Arrays come as void*, so that one table type serves both precisions. A `size` or a `width` is a
# whole number of vectors. `out` may be one of the inputs, except in the products.

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t, int64_t

from pycrfpp.kernels cimport RowKernels, SparseTable

cdef extern from "products.h" nogil:
    enum: LANES
    ctypedef struct vec:
        pass
    vec v_load(const real* source)
    vec v_load_first(const real* source, int count)
    void v_store(real* target, vec a)
    void v_store_first(real* target, vec a, int count)
    vec v_splat(real value)
    vec v_add(vec a, vec b)
    vec v_sub(vec a, vec b)
    vec v_mul(vec a, vec b)
    vec v_div(vec a, vec b)
    vec v_max(vec a, vec b)
    vec v_min(vec a, vec b)
    vec v_fma(vec a, vec b, vec c)
    vec v_exp(vec a)
    real v_sum(vec a)
    real v_largest(vec a)
    void product(void* out, const void* left, const void* right, const int64_t* at, int64_t count,
                 int64_t inner, int64_t width, int64_t row_step, int64_t inner_step,
                 bint add) noexcept
    void max_plus(double* best, int32_t* came_from, const void* node, const void* path,
                  int64_t path_step, int64_t steps, const int32_t* sources, int64_t count,
                  int64_t labels, int64_t width) noexcept
    int64_t leader(const double* best, int64_t labels) noexcept
    int64_t labels_above(int32_t* out, const double* best, const void* margins, double floor,
                         int64_t labels) noexcept

cdef extern from "sparse.h" nogil:
    void transpose(void* out, const void* table, int64_t labels, int64_t width) noexcept
    void multiply_sparse(void* out, const void* left, const int64_t* at, int64_t count,
                         int64_t labels, int64_t width, const int32_t* starts,
                         const int32_t* targets, const int32_t* sources, const real* corrections,
                         const real* scores, int64_t source_step, int64_t target_step,
                         real* workspace)
    void sum_pairs(void* out, const void* left, const void* right, int64_t count, int64_t width,
                   const int32_t* firsts, const int32_t* seconds, int64_t pairs, const void* zeros,
                   void* workspace) noexcept


cdef inline real* item(const void* array, int64_t index) noexcept nogil:
    return <real*>array + index


cdef inline vec load(const void* array, int64_t index) noexcept nogil:
    return v_load(item(array, index))


cdef inline void fill(void* out, double value, int64_t size) noexcept nogil:
    cdef int64_t j
    for j from 0 <= j < size by LANES:
        v_store(item(out, j), v_splat(<real>value))


cdef inline void scale(void* out, const void* a, double factor, int64_t size) noexcept nogil:
    """out = factor * a."""
    cdef int64_t j
    for j from 0 <= j < size by LANES:
        v_store(item(out, j), v_mul(load(a, j), v_splat(<real>factor)))


cdef void add(void* out, const void* a, const void* b, double shift, int64_t size) noexcept nogil:
    """out = a + b + shift."""
    cdef int64_t j
    for j from 0 <= j < size by LANES:
        v_store(item(out, j), v_add(v_add(load(a, j), load(b, j)), v_splat(<real>shift)))


cdef inline double multiply(void* out, const void* a, const void* b, int64_t size) noexcept nogil:
    """out = a * b. Return its sum."""
    cdef vec term, total = v_splat(0)
    cdef int64_t j
    for j from 0 <= j < size by LANES:
        term = v_mul(load(a, j), load(b, j))
        v_store(item(out, j), term)
        total = v_add(total, term)
    return v_sum(total)


cdef inline real dot(const void* a, const void* b, int64_t size) noexcept nogil:
    cdef vec total = v_splat(0)
    cdef int64_t j
    for j from 0 <= j < size by LANES:
        total = v_fma(load(a, j), load(b, j), total)
    return v_sum(total)


cdef inline double largest(const void* a, int64_t size) noexcept nogil:
    cdef vec best = v_splat(-INFINITY)
    cdef int64_t j
    for j from 0 <= j < size by LANES:
        best = v_max(load(a, j), best)
    return v_largest(best)


cdef inline double exponentiate(void* out, const void* a, double shift,
                                int64_t size) noexcept nogil:
    """out = exp(a - shift), or 0 where that is NaN. Return its sum."""
    cdef vec term, total = v_splat(0)
    cdef int64_t j
    for j from 0 <= j < size by LANES:
        term = v_exp(v_sub(load(a, j), v_splat(<real>shift)))
        v_store(item(out, j), term)
        total = v_add(total, term)
    return v_sum(total)


cdef double exponentiate_rows(void* out, const void* rows, int64_t count,
                              int64_t width) noexcept nogil:
    """out[n] = exp(rows[n] - max(rows[n])). Return the sum of those maxima."""
    cdef double peak, peaks = 0
    cdef int64_t n
    for n in range(count):
        peak = largest(item(rows, n * width), width)
        exponentiate(item(out, n * width), item(rows, n * width), peak, width)
        peaks += peak
    return peaks


cdef inline void add_scaled(real* out, const real* row, real factor, int64_t size) noexcept nogil:
    """out[:size] += factor * row[:size], for any size."""
    cdef int64_t j = 0
    cdef int rest
    while j + LANES <= size:
        v_store(out + j, v_fma(v_splat(factor), v_load(row + j), v_load(out + j)))
        j += LANES
    if j < size:
        rest = <int>(size - j)
        v_store_first(out + j, v_fma(v_splat(factor), v_load_first(row + j, rest),
                                     v_load_first(out + j, rest)), rest)


cdef void add_rows(void* out, int64_t out_width, const void* rows, int64_t width, double factor,
                   int64_t count, int64_t labels) noexcept nogil:
    """out[n, :labels] += factor * rows[n, :labels]. Neither array needs padding."""
    cdef int64_t n
    for n in range(count):
        add_scaled(item(out, n * out_width), item(rows, n * width), <real>factor, labels)


cdef void dot_rows(void* out, const void* rows, const void* vector, int64_t count,
                   int64_t width) noexcept nogil:
    """out[n] = rows[n] . vector, for n < count."""
    cdef int64_t n
    for n in range(count):
        item(out, n)[0] = dot(item(rows, n * width), vector, width)


cdef void log_product(void* out, const void* left, const void* table, int64_t labels,
                      int64_t width) noexcept nogil:
    """out[j] = log sum over i < labels of exp(left[i] + table[i, j])."""
    cdef int64_t i, j
    cdef vec peak, total, term
    cdef real[LANES] totals
    for j from 0 <= j < width by LANES:
        peak, total = v_splat(-INFINITY), v_splat(0)
        for i in range(labels):
            peak = v_max(v_add(v_splat(item(left, i)[0]), load(table, i * width + j)), peak)
        for i in range(labels):
            term = v_add(v_splat(item(left, i)[0]), load(table, i * width + j))
            total = v_add(total, v_exp(v_sub(term, peak)))
        v_store(item(out, j), peak)
        v_store(totals, total)
        for i in range(LANES):
            if totals[i] > 0:  # or else the peak is minus infinity
                item(out, j + i)[0] += <real>log(totals[i])


cdef void normalise_alpha(void* alpha, double* scales, const void* potential, const void* floors,
                          const int64_t* at, int64_t count, int64_t width) noexcept nogil:
    """Finish a forward step: for each t in `at`, alpha[t] *= potential[t] * scales[t].

    scales[t] is set so that the row sums to 1, or to 0 if an entry was below its floor.
    """
    cdef int64_t j, k
    cdef real* row
    cdef real factor
    cdef vec shortfall
    for k in range(count):
        row, shortfall = item(alpha, at[k] * width), v_splat(0)
        for j from 0 <= j < width by LANES:
            shortfall = v_max(v_sub(load(floors, j), v_load(row + j)), shortfall)
        factor = <real>1 / <real>multiply(row, row, item(potential, at[k] * width), width)
        if v_largest(shortfall) > 0:
            factor = 0
        scale(row, row, factor, width)
        scales[at[k]] = factor


cdef void normalise_beta(void* beta, void* potential, void* marginal, const void* alpha,
                         const double* scales, bint correct, const int64_t* at, int64_t count,
                         int64_t width) noexcept nogil:
    """Finish a backward step. For each t in `at`:

        marginal[t] = alpha[t] * beta[t]
        potential[t] *= beta[t] * scales[t]

    With `correct`, beta[t] is first rescaled so that the marginals sum to exactly 1.
    """
    cdef int64_t j, k, start
    cdef vec term, factor
    for k in range(count):
        start, factor = at[k] * width, v_splat(<real>scales[at[k]])
        if correct:
            scale(item(beta, start), item(beta, start),
                  <real>1 / dot(item(beta, start), item(alpha, start), width), width)
        for j from start <= j < start + width by LANES:
            term = load(beta, j)
            v_store(item(marginal, j), v_mul(term, load(alpha, j)))
            v_store(item(potential, j), v_mul(load(potential, j), v_mul(term, factor)))


cdef void sparse_product(void* out, const void* left, const SparseTable* table, const int64_t* at,
                         int64_t count, int64_t labels, int64_t width,
                         void* workspace) noexcept nogil:
    """out[t] = left[t] @ exp(the table's scores), for t in at[:count]."""
    multiply_sparse(out, left, at, count, labels, width, table.starts, table.targets, table.sources,
                    item(table.corrections, 0), item(table.scores, 0), table.source_step,
                    table.target_step, item(workspace, 0))


cdef RowKernels ROW_KERNELS = RowKernels(
    lanes=LANES, item_size=sizeof(real), fill=fill, scale=scale, add=add, multiply=multiply,
    largest=largest, exponentiate=exponentiate, exponentiate_rows=exponentiate_rows,
    add_rows=add_rows, product=product, dot_rows=dot_rows,
    log_product=log_product, max_plus=max_plus, normalise_alpha=normalise_alpha,
    normalise_beta=normalise_beta, transpose=transpose, sparse_product=sparse_product,
    sum_pairs=sum_pairs, leader=leader, labels_above=labels_above,
)
row_kernels = PyCapsule_New(&ROW_KERNELS, "RowKernels", NULL)
