cimport cython
from libc.stdint cimport int64_t

from pycrfpp._scorer cimport CorpusView
from pycrfpp.kernels cimport Matrix


@cython.final
cdef class Prefetcher:
    cdef const CorpusView* corpus
    cdef Matrix weights
    cdef const float* unshrunk  # NULL without an L1 term
    cdef const float* steps
    cdef const float* curvatures
    cdef const int64_t* starts
    cdef const int64_t* block_sequences
    cdef const int64_t* cuts
    cdef int64_t cached_rows, rows
    cdef const int64_t* blocks  # those of the next batch
    cdef int64_t count

    cdef void fetch_bounds(self, const int64_t* blocks, int64_t count) noexcept nogil
    cdef void fetch_tokens(self) noexcept nogil
    cdef void fetch_firings(self) noexcept nogil
    cdef void fetch_rows(self, int64_t first, int64_t last) noexcept nogil
