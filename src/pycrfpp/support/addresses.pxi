# The address of a contiguous array, which the caller keeps alive. A typed memoryview would check
# more, but setting up some twenty of them adds a sixth to the time to tag a short sentence.

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer


cdef void* address(array, Py_ssize_t item_size, int flags=PyBUF_SIMPLE) except? NULL:
    """Return NULL for None."""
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


cdef inline void* writable(array, Py_ssize_t item_size) except? NULL:
    return address(array, item_size, PyBUF_WRITABLE)
