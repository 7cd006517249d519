"""Find the spans of each sequence's best labelling, and the probability of each.

A span's probability is the sum over all labellings that have a span of just that extent and type.
Several runs of labels may spell it: if nothing forbids I-PER after O, both B-PER I-PER and I-PER
I-PER do. Given the input, the labels are a Markov chain, whose transitions are

    P(j at t | i at t - 1) = P(i at t - 1, j at t) / P(i at t - 1).

So the sum is a forward pass over the span's own tokens, in which a span must begin at the first,
go on at each of the others, and not go on after the last.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from pycrfpp._decoder cimport Request
from pycrfpp._lattice cimport Lattice
from pycrfpp.inference._corpus_decoder cimport CorpusDecoder
from pycrfpp.support.memory cimport allocate

import numpy as np


@cython.final
cdef class SpanFinder:
    """`types` has each label's type, or -1. `continues[i, j]` says that j goes on with i's span."""

    cdef CorpusDecoder decoder
    cdef Lattice lattice
    cdef const int32_t[::1] types
    cdef const uint8_t[:, ::1] continues
    cdef dict arrays
    cdef void* pairs  # [L, W]
    cdef double* mass  # [L] P(the span so far, and this label at its latest token)
    cdef double* next_mass

    def __cinit__(self, CorpusDecoder decoder, types, continues):
        cdef int64_t labels = decoder.lattice.labels, size = sizeof(double)
        self.decoder, self.lattice = decoder, decoder.lattice
        self.types, self.continues, self.arrays = types, continues, {}
        self.pairs = allocate(self.arrays, "pairs", labels * self.lattice.width * size)
        self.mass = <double*>allocate(self.arrays, "masses", 2 * labels * size)
        self.next_mass = self.mass + labels

    def find(self, corpus):
        """Return [spans, 3] with a first token, the one after the last and a type; their
        probabilities; and the score of each sequence's labelling. No sequence may be empty.
        """
        self.decoder.use_corpus(corpus, 1)
        cdef const int64_t[::1] sequences = corpus.sequences
        cdef int64_t s, t, start, first, last, count = 0, tokens = corpus.tokens
        results = np.empty((tokens, 3), np.int64), np.empty(tokens), np.empty(len(sequences) - 1)
        cdef int64_t[:, ::1] spans = results[0]
        cdef double[::1] probabilities = results[1], scores = results[2]
        cdef int32_t[::1] best = np.zeros(tokens, np.int32)
        cdef Request request = Request(1, &best[0], tokens, NULL, &scores[0], NULL, NULL)
        cdef bint has_sums
        with nogil:
            for s in range(scores.shape[0]):
                self.decoder.run(&sequences[0], s, s + 1, &request)  # its chain stays there
                first, last, has_sums = sequences[s], sequences[s + 1], False
                start = first
                for t in range(first + 1, last + 1):
                    if t < last and self.continues[best[t - 1], best[t]]:
                        continue
                    if self.types[best[start]] >= 0:
                        if not has_sums:  # most sentences have no span, and need none
                            self.lattice.calcAlpha()
                            self.lattice.calcBeta()
                            has_sums = True
                        spans[count, 0], spans[count, 1] = start, t
                        spans[count, 2] = self.types[best[start]]
                        probabilities[count] = self.probability(start - first, t - first,
                                                                spans[count, 2])
                        count += 1
                    start = t
        return results[0][:count], results[1][:count], results[2]

    cdef double probability(self, int64_t start, int64_t stop, int64_t kind) noexcept nogil:
        cdef int64_t t, j, labels = self.lattice.labels
        cdef double total = 0
        for j in range(labels):  # at the token before the span, or at the first if there is none
            self.mass[j] = self.lattice.get(self.lattice.marginal,
                                            max(start - 1, 0) * self.lattice.width + j)
        if start:
            self.step(start, False)
        for j in range(labels):
            self.mass[j] *= self.types[j] == kind
        for t in range(start + 1, stop):
            self.step(t, True)
        if stop < self.lattice.size:
            self.step(stop, False)
        for j in range(labels):
            total += self.mass[j]
        return min(total, 1)

    cdef void step(self, int64_t t, bint continuing) noexcept nogil:
        """Move the mass on to position t, by the transitions that continue a span or the others."""
        cdef int64_t i, j, labels = self.lattice.labels, width = self.lattice.width
        cdef double share
        self.lattice.pair_marginals(self.pairs, self.lattice.chains, t)
        for j in range(labels):
            self.next_mass[j] = 0
        for i in range(labels):
            share = self.lattice.get(self.lattice.marginal, (t - 1) * width + i)
            if self.mass[i] > 0 and share > 0:
                share = self.mass[i] / share
                for j in range(labels):
                    if self.continues[i, j] == continuing:
                        self.next_mass[j] += share * self.lattice.get(self.pairs, i * width + j)
        self.mass, self.next_mass = self.next_mass, self.mass
