from libc.stdint cimport int32_t, int64_t

from pycrfpp._lattice cimport Chain, Lattice


# What to find out about S sequences with T tokens in all. An output that is NULL is not computed.
cdef struct Request:
    int64_t ranks  # how many of the best labellings; may be 0
    int32_t* best  # out [ranks, T]
    int64_t tokens  # T
    const int32_t* given  # in [T], or NULL: a labelling to score, if there are no ranks
    double* scores  # out [S, max(ranks, 1)] of those labellings
    double* log_z  # out [S]
    void* marginals  # out [T, L], in the lattice's precision


cdef class Decoder:
    cdef readonly Lattice lattice

    cdef void buildLattice(self, int64_t first, int64_t last) noexcept nogil
    cdef void read_more(self, int64_t sequence, int64_t chain) noexcept nogil
    cdef int reserve(self, const int64_t* sequences, int64_t first, int64_t last, bint paths_vary,
                     int64_t ranks) except -1
    cdef void run(self, const int64_t* sequences, int64_t first, int64_t last,
                  const Request* request) noexcept nogil


cdef inline int64_t batch_size(int64_t labels, bint paths_vary) noexcept nogil:
    """Return how many positions to put in a lattice at once.

    256 give the products enough rows, and still fit the cache. With many labels, more must share
    each reading of the path scores. Chains whose paths vary share nothing.
    """
    return 1 if paths_vary else max(256, 2 * labels)


cdef inline int64_t longest(const int64_t* sequences, int64_t first, int64_t last) noexcept nogil:
    cdef int64_t s, length = 0
    for s in range(first, last):
        length = max(length, sequences[s + 1] - sequences[s])
    return length
