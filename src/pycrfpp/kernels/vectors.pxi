# Operations on rows of floats that are padded to whole vectors.

cdef extern from "prefetch.h" nogil:
    void prefetch(const void* address)

cdef extern from "products.h" nogil:
    enum: LANES
    ctypedef struct vec:
        pass
    vec v_load(const float* source)
    vec v_load_first(const float* source, int count)
    void v_store(float* target, vec a)
    void v_store_first(float* target, vec a, int count)
    vec v_splat(float value)
    vec v_add(vec a, vec b)
    vec v_sub(vec a, vec b)
    vec v_mul(vec a, vec b)
    vec v_div(vec a, vec b)
    vec v_max(vec a, vec b)
    vec v_min(vec a, vec b)
    vec v_fma(vec a, vec b, vec c)
    vec v_exp(vec a)
    float v_sum(vec a)
    float v_largest(vec a)
    void product(float* out, const float* left, const float* right, const int64_t* at,
                 int64_t rows, int64_t inner, int64_t width, int64_t row_step,
                 int64_t inner_step, bint add)
    void sum_rows(float* out, const float* matrix, int64_t width, const int32_t* rows,
                  const float* values, int64_t count)
    void max_plus(double* out, const double* left, const float* right, const float* bias,
                  const int32_t* rows, int64_t count, int64_t labels, int64_t width)


cdef inline int64_t padded(int64_t count) noexcept nogil:
    return (count + LANES - 1) // LANES * LANES


cdef inline void prefetch_span(const void* start, int64_t size) noexcept nogil:
    """Start loading some bytes, or the first few cache lines of many."""
    cdef int64_t offset = 0
    size = min(size, <int64_t>4096)
    while offset < size:
        prefetch(<const char*>start + offset)
        offset += 64
    prefetch(<const char*>start + size - 1)


cdef inline void fill(float* row, float value, int64_t width) noexcept nogil:
    cdef int64_t j = 0
    while j < width:
        v_store(row + j, v_splat(value))
        j += LANES


cdef inline void scale(float* out, const float* row, float factor, int64_t width) noexcept nogil:
    cdef int64_t j = 0
    while j < width:
        v_store(out + j, v_mul(v_load(row + j), v_splat(factor)))
        j += LANES


cdef inline void add_scaled(float* out, const float* row, float factor,
                            int64_t count) noexcept nogil:
    """out[:count] += factor * row[:count]. Neither needs padding."""
    cdef int64_t j = 0
    cdef int rest
    while j + LANES <= count:
        v_store(out + j, v_fma(v_splat(factor), v_load(row + j), v_load(out + j)))
        j += LANES
    if j < count:
        rest = <int>(count - j)
        v_store_first(out + j, v_fma(v_splat(factor), v_load_first(row + j, rest),
                                     v_load_first(out + j, rest)), rest)


cdef inline float largest(const float* row, int64_t width) noexcept nogil:
    cdef vec best = v_splat(-INFINITY)
    cdef int64_t j = 0
    while j < width:
        best = v_max(v_load(row + j), best)
        j += LANES
    return v_largest(best)


cdef inline void add_rows(float* out, const float* a, const float* b, float shift,
                          int64_t width) noexcept nogil:
    """out = a + b + shift."""
    cdef int64_t j = 0
    while j < width:
        v_store(out + j, v_add(v_add(v_load(a + j), v_load(b + j)), v_splat(shift)))
        j += LANES


cdef inline float exponentiate(float* out, const float* row, float shift,
                               int64_t width) noexcept nogil:
    """out = exp(row - shift). Return its sum."""
    cdef vec term, total = v_splat(0)
    cdef int64_t j = 0
    while j < width:
        term = v_exp(v_sub(v_load(row + j), v_splat(shift)))
        v_store(out + j, term)
        total = v_add(total, term)
        j += LANES
    return v_sum(total)


cdef inline float multiply_rows(float* out, const float* a, const float* b,
                                int64_t width) noexcept nogil:
    """out = a * b. Return its sum."""
    cdef vec term, total = v_splat(0)
    cdef int64_t j = 0
    while j < width:
        term = v_mul(v_load(a + j), v_load(b + j))
        v_store(out + j, term)
        total = v_add(total, term)
        j += LANES
    return v_sum(total)


@cython.final
cdef class Buffers:
    """Owns the zeroed, cache-aligned memory of one workspace."""

    cdef dict arrays

    def __cinit__(self):
        self.arrays = {}

    cdef void* get(self, str name, int64_t size) except NULL:
        """Return `size` bytes. Memory under this name moves, and is lost, only when it grows."""
        cdef unsigned char[::1] view
        array = self.arrays.get(name)
        if array is None or len(array) < size + 64:
            array = self.arrays[name] = np.zeros(size + 64, np.uint8)
        view = array
        return <void*>((<size_t>&view[0] + 63) & ~<size_t>63)

    cdef float* floats(self, str name, int64_t count) except NULL:
        return <float*>self.get(name, count * sizeof(float))
