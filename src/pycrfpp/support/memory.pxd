# Raw memory for the compiled modules. All of this is inline, so nothing is imported at run time.

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t

cdef extern from * nogil:
    """
    #ifdef __GNUC__
    static inline void pycrfpp_prefetch(const void *address) {
        __builtin_prefetch(address);
        __asm__ volatile(""); /* or GCC deletes a function that does nothing else */
    }
    #elif defined(_M_X64)
    #include <xmmintrin.h>
    #define pycrfpp_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
    #else
    #define pycrfpp_prefetch(address) ((void)0)
    #endif
    """
    # Start loading memory that will be needed soon. The address need not be valid.
    void prefetch "pycrfpp_prefetch" (const void* address)

cdef enum:
    CACHE_LINE = 64  # bytes
    LONGEST_PREFETCH = 4096  # bytes; by then the CPU has seen the pattern and fetches by itself


cdef inline void prefetch_span(const void* start, int64_t size) noexcept nogil:
    """Start loading `size` bytes."""
    cdef int64_t offset = 0
    size = min(size, <int64_t>LONGEST_PREFETCH)
    while offset < size:
        prefetch(<const char*>start + offset)
        offset += CACHE_LINE
    prefetch(<const char*>start + size - 1)


cdef inline void* buffer_start(array, Py_ssize_t item_size, int flags) except? NULL:
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, flags)
    cdef void* start = view.buf
    cdef Py_ssize_t found = view.itemsize
    PyBuffer_Release(&view)
    if found != item_size:
        raise TypeError(f"expected items of {item_size} bytes, not {found}")
    return start


cdef inline void* address(array, Py_ssize_t item_size) except? NULL:
    """Return the start of a contiguous array, which the caller keeps alive, or NULL for None.

    A typed memoryview would also check the type, but setting up some twenty of them adds a sixth
    to the time that a short sentence takes to tag.
    """
    return buffer_start(array, item_size, PyBUF_SIMPLE)


cdef inline void* writable(array, Py_ssize_t item_size) except? NULL:
    """As `address`, but refuse an array that is read-only."""
    return buffer_start(array, item_size, PyBUF_WRITABLE)


cdef inline float* floats_of(array) except? NULL:
    return <float*>address(array, sizeof(float))


cdef inline int32_t* int32s_of(array) except? NULL:
    return <int32_t*>address(array, sizeof(int32_t))


cdef inline int64_t* int64s_of(array) except? NULL:
    return <int64_t*>address(array, sizeof(int64_t))


cdef inline void* allocate(dict owner, str name, int64_t size) except NULL:
    """Return `size` bytes that start at a cache line, and that `owner` holds under `name`.

    New memory is zeroed, and costs nothing until it is touched. Asking again gives the same
    memory, unless it has to grow, and then its contents are lost.
    """
    array = owner.get(name)
    if array is None or len(array) < size + CACHE_LINE:
        from numpy import zeros
        array = owner[name] = zeros(size + CACHE_LINE, "u1")
    return <void*>((<size_t>address(array, 1) + CACHE_LINE - 1) & ~<size_t>(CACHE_LINE - 1))


cdef inline float* allocate_floats(dict owner, str name, int64_t count) except NULL:
    return <float*>allocate(owner, name, count * sizeof(float))
