"""Run the lattice over many sequences, a batch at a time. A subclass says what the scores are.

`sequences[s]` is the first token of sequence s, and `sequences[s + 1]` the token after its last.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from pycrfpp._lattice cimport Chain


cdef class Decoder:
    """One thread's decoder. A subclass sets `lattice` and defines `buildLattice`."""

    cdef void buildLattice(self, int64_t first, int64_t last) noexcept nogil:
        """Append to the lattice a chain for each of sequences [first, last) that is not empty."""

    cdef void read_more(self, int64_t sequence, int64_t chain) noexcept nogil:
        """Let a subclass read further results from a chain, once the requested ones are out."""

    cdef int reserve(self, const int64_t* sequences, int64_t first, int64_t last, bint paths_vary,
                     int64_t ranks) except -1:
        """Make room to `run` on these sequences."""
        cdef int64_t length = longest(sequences, first, last)
        cdef int64_t size = length + batch_size(self.lattice.labels, paths_vary)
        self.lattice.reserve(max(1, min(size, sequences[last] - sequences[first])), paths_vary)
        if ranks > 1:
            self.lattice.reserve_nbest(length, ranks)
        return 0

    cdef void run(self, const int64_t* sequences, int64_t first, int64_t last,
                  const Request* request) noexcept nogil:
        """Answer the request for sequences [first, last)."""
        cdef int64_t s, chain, stop
        cdef int64_t batch = batch_size(self.lattice.labels, self.lattice.path_step != 0)
        while first < last:
            stop, chain = first + 1, 0
            while stop < last and sequences[stop] - sequences[first] < batch:
                stop += 1
            self.lattice.clear()
            self.buildLattice(first, stop)
            if request.log_z or request.marginals:
                self.lattice.calcAlpha()
            if request.marginals:
                self.lattice.calcBeta()
                copy_marginals(self.lattice, request.marginals, sequences[first])
            for s in range(first, stop):
                if sequences[s + 1] == sequences[s]:
                    answer_empty(request, s)
                    continue
                answer(self.lattice, self.lattice.chains + chain, request, s, sequences[s])
                self.read_more(s, chain)
                chain += 1
            first = stop


cdef void copy_marginals(Lattice lattice, void* out, int64_t token) noexcept nogil:
    cdef int64_t t, size = lattice.labels * lattice.kernels.item_size
    for t in range(lattice.size):
        memcpy(<char*>out + (token + t) * size, lattice.row(lattice.marginal, t), size)


cdef void answer(Lattice lattice, const Chain* chain, const Request* request, int64_t sequence,
                 int64_t token) noexcept nogil:
    if request.ranks:
        lattice.nbest(chain, request.ranks, request.best + token, request.tokens,
                      request.scores + sequence * request.ranks)
    elif request.given:
        request.scores[sequence] = lattice.score(chain, request.given + token)
    if request.log_z:
        request.log_z[sequence] = chain.log_z


cdef void answer_empty(const Request* request, int64_t sequence) noexcept nogil:
    """An empty sequence has one labelling, whose score is 0."""
    cdef int64_t rank, columns = max(request.ranks, 1)
    for rank in range(columns if request.scores else 0):
        request.scores[sequence * columns + rank] = -INFINITY if rank else 0
    if request.log_z:
        request.log_z[sequence] = 0
