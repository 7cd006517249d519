cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Barrier:
    cdef readonly int64_t threads
    cdef int64_t arrivals, cancelled, stalls
    cdef double began

    cdef bint wait(self, double* waited) noexcept nogil
    cdef bint wait_to_go_on(self, double* waited) noexcept nogil
