cimport cython
from libc.stdint cimport int32_t, int64_t


@cython.final
cdef class Growing:
    """An array that is filled from the front. Its sizes are in bytes."""

    cdef bytearray owner
    cdef char* start
    cdef Py_ssize_t size, capacity

    cdef int grow(self, Py_ssize_t size) except -1
    cdef int add_text(self, text, str encoding) except -1
    cdef array(self, dtype)
    cdef copy(self, dtype)

    cdef inline void* extend(self, Py_ssize_t size) except NULL:
        """Add `size` bytes and return their address, which holds until the next call."""
        if self.size + size >= self.capacity:
            self.grow(self.size + size)
        self.size += size
        return self.start + self.size - size

    cdef inline void* refill(self, Py_ssize_t size) except NULL:
        """Discard the contents, and return the address of `size` bytes to be written."""
        self.size = 0
        return self.extend(size)

    cdef inline int add_int32(self, int32_t value) except -1:
        (<int32_t*>self.extend(4))[0] = value
        return 0

    cdef inline int add_int64(self, int64_t value) except -1:
        (<int64_t*>self.extend(8))[0] = value
        return 0
