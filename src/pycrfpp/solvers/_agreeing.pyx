"""For partial labels in the stochastic solver: decode the labellings that agree with the data.

Their marginals q take the place of the labels, so a token's residual is p - q, where p are the
marginals of all labellings.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from pycrfpp._lattice cimport Chain, Lattice
from pycrfpp._scorer cimport Scorer, matrix_of
from pycrfpp.support.memory cimport allocate, allocate_floats


@cython.final
cdef class AgreeingLabellings:
    """A second lattice beside a `Proposal`'s. All positions have the same path scores."""

    def __cinit__(self, corpus, weights):
        self.scorer = Scorer(weights.labels, weights.members, weights.pairs)
        self.scorer.use_corpus(corpus)
        self.scorer.weights = matrix_of(weights)

    cdef int reserve(self, int64_t size) except -1:
        cdef dict arrays = self.scorer.arrays
        self.scorer.lattice.reserve(size, False)
        self.likeliest = <int32_t*>allocate(arrays, "likeliest", size * sizeof(int32_t))
        self.no_labels = <int32_t*>allocate(arrays, "no_labels", size * sizeof(int32_t))
        self.sums = allocate_floats(arrays, "sums", size * self.scorer.lattice.labels)
        memset(self.no_labels, 0xFF, size * sizeof(int32_t))
        return 0

    cdef void decode(self, Lattice free, const int64_t* chain_tokens) noexcept nogil:
        """Copy the scores of the `free` lattice, whose chain c starts at token chain_tokens[c].

        The caller has loaded the path scores of this `scorer`.
        """
        cdef int64_t c, t, j, best, labels = free.labels, width = free.width
        cdef const int32_t* gold
        cdef const float* marginal
        cdef const Chain* chain
        self.scorer.lattice.clear()
        memcpy(self.scorer.lattice.node, free.node, free.size * width * sizeof(float))
        for c in range(free.count):
            chain = self.scorer.lattice.add_chain(free.chains[c].stop - free.chains[c].start)
            gold = self.scorer.corpus.labels + chain_tokens[c]
            self.scorer.forbid_disagreeing(chain, gold)
            memcpy(self.likeliest + chain.start, gold, (chain.stop - chain.start) * sizeof(int32_t))
        self.scorer.lattice.calcAlpha()
        self.scorer.lattice.calcBeta()
        for t in range(free.size):
            if self.likeliest[t] < 0:
                marginal, best = <float*>self.scorer.lattice.marginal + t * width, 0
                for j in range(labels):
                    best = j if marginal[j] > marginal[best] else best
                self.likeliest[t] = <int32_t>best

    cdef const float* add_marginals(self, const float* stored, int64_t start, int64_t stop,
                                    float weight) noexcept nogil:
        """Return stored + weight * q at positions [start, stop), in rows without padding."""
        cdef int64_t labels = self.scorer.lattice.labels, width = self.scorer.lattice.width
        memcpy(self.sums, stored, (stop - start) * labels * sizeof(float))
        self.scorer.lattice.kernels.add_rows(
            self.sums, labels, <float*>self.scorer.lattice.marginal + start * width, width, weight,
            stop - start, labels)
        return self.sums
