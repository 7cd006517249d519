cimport cython
from libc.stdint cimport int64_t

from pycrfpp.kernels cimport Proximal, RowKernels
from pycrfpp.kernels.dual cimport DualKernels


cdef struct Rows:
    int64_t first, last
    float* values  # their unshrunk weights
    float* earlier  # what those were before the batch
    int64_t size  # of both


@cython.final
cdef class BatchSums:
    cdef dict arrays
    cdef Proximal proximal
    cdef const RowKernels* kernels
    cdef const DualKernels* dual
    cdef Rows[2] rows  # of edge features, and of node features

    cdef void begin(self) noexcept nogil
    cdef void finish(self) noexcept nogil
