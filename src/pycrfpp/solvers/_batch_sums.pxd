cimport cython
from libc.stdint cimport int64_t

from pycrfpp.kernels cimport Proximal, RowKernels
from pycrfpp.kernels.dual cimport DualKernels


cdef struct Feature:
    int64_t first_row, last_row
    int64_t start, size  # its entries in the matrix
    float* earlier  # [size] what those were before the batch


@cython.final
cdef class BatchSums:
    cdef dict arrays
    cdef const Proximal* proximal
    cdef const RowKernels* kernels
    cdef const DualKernels* dual
    cdef Feature* features
    cdef int64_t count

    cdef void begin(self, int64_t thread, int64_t threads) noexcept nogil
    cdef void finish(self, int64_t thread, int64_t threads) noexcept nogil
