from libc.stdint cimport int64_t

from pycrfpp._decoder cimport Decoder, Request
from pycrfpp._scorer cimport Scorer


cdef class CorpusDecoder(Decoder):
    cdef object owners
    cdef Scorer scorer
    cdef const float* bounds
    cdef readonly double factor
    cdef bint path_loaded

    cpdef int set_factor(self, double factor) except -1
    cdef int use_corpus(self, corpus, int64_t ranks) except -1
    cdef int prepare(self, int64_t count, bint paths_vary, int64_t ranks) except -1
    cdef void add_features(self, int64_t first, int64_t last) noexcept nogil
    cdef void answer(self, int64_t count, const Request* request) noexcept
