"""Decode an encoded corpus with a model's weights."""

from libc.stdint cimport int32_t, int64_t

from pycrfpp._decoder cimport Decoder, Request
from pycrfpp._lattice cimport Chain
from pycrfpp._scorer cimport Scorer, matrix_of
from pycrfpp.support.memory cimport address, floats_of, int32s_of

import numpy as np

# Handing the GIL to a waiting thread and back takes tens of microseconds, so a brief call keeps it.
# Work is counted in the time that one label takes at one token, which is a few nanoseconds.
cdef enum:
    LOOKUP_WORK = 20  # to find a token's features
    BRIEF_WORK = 40_000  # about 100 microseconds


cdef class CorpusDecoder(Decoder):
    """One thread's decoder for one model.

    Scores are multiplied by `factor`. `bounds` is None, or scores [L + 2, L] to add to the path
    scores, to each first token and to each last token. All corpora have the same shared edges.
    `members` is [P, L] if the labels have parts.
    """

    def __init__(self, weights, double factor, bounds, members=None):
        self.owners = weights, bounds
        self.scorer = Scorer(weights.labels, members)
        self.scorer.weights, self.lattice = matrix_of(weights), self.scorer.lattice
        self.bounds, self.factor = floats_of(bounds), factor

    cpdef int set_factor(self, double factor) except -1:
        self.path_loaded &= factor == self.factor
        self.factor = factor
        return 0

    cdef int use_corpus(self, corpus, int64_t ranks) except -1:
        self.scorer.use_corpus(corpus)
        return self.prepare(len(corpus.sequences) - 1, corpus.edges is not None, ranks)

    cdef int prepare(self, int64_t count, bint paths_vary, int64_t ranks) except -1:
        """Get ready to decode the scorer's corpus, which has so many sequences."""
        cdef int64_t labels = self.lattice.labels, width = self.lattice.width
        cdef void* path = self.lattice.shared_path
        self.reserve(self.scorer.corpus.sequences, 0, count, paths_vary, ranks)
        self.scorer.load_vector_weights()
        if not self.path_loaded:
            self.scorer.load_shared_path()
            if self.bounds:
                self.lattice.kernels.add_rows(path, width, self.bounds, labels, 1, labels, labels)
            if not self.lattice.path_step:
                self.lattice.kernels.scale(path, path, self.factor, labels * width)
            self.path_loaded = True
        return 0

    cdef void add_features(self, int64_t first, int64_t last) noexcept nogil:
        """Append the chains of sequences [first, last), with the scores of their features."""
        cdef const int64_t* sequences = self.scorer.corpus.sequences
        cdef int64_t s
        for s in range(first, last):
            if sequences[s + 1] > sequences[s]:
                self.scorer.buildLattice(sequences[s], sequences[s + 1])

    cdef void buildLattice(self, int64_t first, int64_t last) noexcept nogil:
        self.add_features(first, last)
        cdef int64_t c, labels = self.lattice.labels, width = self.lattice.width
        cdef int64_t size = self.lattice.size, token = self.scorer.corpus.sequences[first]
        cdef void* node = self.lattice.node
        cdef void* path = self.lattice.path
        cdef Chain chain
        if self.factor != 1:
            self.lattice.kernels.scale(node, node, self.factor, size * width)
            self.lattice.kernels.scale(path, path, self.factor, size * self.lattice.path_step)
        if self.scorer.corpus.bonus:
            self.lattice.kernels.add_rows(node, width, self.scorer.corpus.bonus + token * labels,
                                          labels, 1, size, labels)
        for c in range(self.lattice.count if self.bounds else 0):
            chain = self.lattice.chains[c]
            self.lattice.kernels.add_rows(  # two rows, for the first token and the last
                self.lattice.row(node, chain.start), (chain.stop - chain.start - 1) * width,
                self.bounds + labels * labels, labels, 1, 2, labels)

    cdef void answer(self, int64_t count, const Request* request) noexcept:
        """Run on all the sequences, and let other threads work meanwhile if that takes long."""
        cdef int64_t passes = request.ranks + (request.log_z != NULL) + (request.marginals != NULL)
        if passes * request.tokens * (self.lattice.labels + LOOKUP_WORK) < BRIEF_WORK:
            self.run(self.scorer.corpus.sequences, 0, count, request)
        else:
            with nogil:
                self.run(self.scorer.corpus.sequences, 0, count, request)

    def decode(self, corpus, int64_t ranks, bint normalise, bint with_marginals):
        """Return labels [ranks, T], their scores [S, ranks], log Z [S] and marginals [T, L].

        The last two are None unless asked for. With no ranks, score the corpus's own labels.
        """
        self.use_corpus(corpus, ranks)
        cdef const int64_t* sequences = self.scorer.corpus.sequences
        cdef int64_t count = len(corpus.sequences) - 1, tokens = sequences[count]
        best = np.empty((ranks, tokens), np.int32)
        scores = np.empty((count, max(ranks, 1)), np.float64)
        log_z = np.empty(count, np.float64) if normalise else None
        marginals = np.empty((tokens, self.lattice.labels), np.float32) if with_marginals else None
        cdef Request request = Request(
            ranks, int32s_of(best), tokens, self.scorer.corpus.labels, <double*>address(scores, 8),
            <double*>address(log_z, 8), floats_of(marginals))
        self.answer(count, &request)
        return best, scores, log_z, marginals

    def tables(self, corpus):
        """Return node, path, log alpha, log beta and Viterbi's table for a single sequence.

        `path` is [1, L, L] if it is shared and else [T, L, L]. Alpha includes the node's own
        score and beta does not.
        """
        self.use_corpus(corpus, 1)
        lattice = self.lattice
        cdef int64_t length = corpus.tokens, labels = lattice.labels, width = lattice.width
        cdef int64_t paths = length if lattice.path_step else 1
        best = np.empty(length, np.int32)
        cdef int32_t* best_out = int32s_of(best)
        with nogil:
            lattice.clear()
            self.buildLattice(0, 1)
            lattice.log_alpha(lattice.chains)
            lattice.log_beta(lattice.chains)
            lattice.viterbi(lattice.chains, best_out)
        alpha_offset = np.cumsum(copy_of(lattice.alpha_scale, np.float64, length, 1), axis=0)
        beta_offset = np.cumsum(copy_of(lattice.beta_scale, np.float64, length, 1)[::-1], axis=0)
        tables = (
            copy_of(lattice.node, np.float32, length, width),
            copy_of(lattice.path, np.float32, paths * labels, width).reshape(paths, labels, width),
            copy_of(lattice.alpha, np.float32, length, width) + alpha_offset,
            copy_of(lattice.beta, np.float32, length, width) + beta_offset[::-1],
            copy_of(lattice.best, np.float64, length, width),
        )
        return tuple([table[..., :labels] for table in tables])


cdef copy_of(const void* rows, kind, int64_t count, int64_t width):
    """Return an array [count, width] of the lattice in float64."""
    cdef Py_ssize_t size = count * width * np.dtype(kind).itemsize
    return np.frombuffer((<const char*>rows)[:size], kind).reshape(count, width).astype(np.float64)
