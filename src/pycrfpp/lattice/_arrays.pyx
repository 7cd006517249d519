"""The decoder whose scores are given as arrays. engine.py describes them, and calls this."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from pycrfpp._decoder cimport Decoder, Request
from pycrfpp._lattice cimport Chain, Lattice
from pycrfpp.support.memory cimport address, allocate, int32s_of, int64s_of, writable


def first_invalid(scores, double limit):
    """Return the flat index of the first score that is NaN or above the limit, or else -1."""
    cdef int64_t found, size = scores.size, item = scores.itemsize
    cdef const void* values = address(scores, item)
    with nogil:
        found = (search(<const float*>values, size, <float>limit) if item == sizeof(float)
                 else search(<const double*>values, size, limit))
    return found


cdef int64_t search(const cython.floating* values, int64_t size,
                    cython.floating limit) noexcept nogil:
    cdef int64_t n
    cdef int invalid = 0
    for n in range(size):  # a loop without an early exit can be vectorised
        invalid |= not values[n] <= limit
    for n in range(size if invalid else 0):
        if not values[n] <= limit:
            return n
    return -1


@cython.final
cdef class ArrayDecoder(Decoder):
    """One thread's decoder for S packed sequences, with T tokens in all and L labels.

    A void* points to numbers in the lattice's precision. An output that is NULL is not computed.
    """

    cdef Request request
    cdef const int64_t* sequences  # [S + 1]
    cdef const char* node  # [T, L]
    cdef const char* path  # [L, L], or [T, L, L] for the step into each token
    cdef const void* start  # [L], or NULL
    cdef const void* end  # [L], or NULL
    cdef const double* weights  # [S] of each sequence in the gradient, or NULL for no gradient
    cdef char* pairs  # out [T, L, L], zeroed: the gradient of each token's own path scores
    cdef double* totals  # out [L + 2, L], zeroed: that of a shared path, of start and of end
    cdef int64_t draws
    cdef const double* uniform  # [draws, T] numbers in [0, 1)
    cdef int32_t* samples  # out [draws, T]
    cdef void* table  # [L, W] scratch

    def __cinit__(self, int64_t labels, bint float64):
        self.lattice = Lattice(labels, float64)

    @property
    def nbytes(self):
        """The size of the workspace."""
        return sum([len(array) for array in self.lattice.arrays.values()])

    def solve(self, scores, job, totals, int64_t first, int64_t last):
        """Fill the arrays of a `Job` for sequences [first, last) of some `Scores`."""
        cdef Lattice lattice = self.lattice
        cdef int64_t item = lattice.kernels.item_size
        cdef bint paths_vary = scores.path.ndim == 3
        self.sequences = int64s_of(scores.sequences)
        self.node = <const char*>address(scores.node, item)
        self.path = <const char*>address(scores.path, item)
        self.start, self.end = address(scores.start, item), address(scores.end, item)
        self.request = Request(
            ranks=0 if job.best is None else len(job.best),
            best=<int32_t*>writable(job.best, sizeof(int32_t)),
            tokens=len(scores.node),
            given=int32s_of(job.given),
            scores=<double*>writable(job.scores, sizeof(double)),
            log_z=<double*>writable(job.log_z, sizeof(double)),
            marginals=writable(job.marginals, item),
        )
        self.weights = <const double*>address(job.weights, sizeof(double))
        self.pairs = <char*>writable(job.pairs, item)
        self.totals = <double*>writable(totals, sizeof(double))
        self.draws = 0 if job.samples is None else len(job.samples)
        self.uniform = <const double*>address(job.uniform, sizeof(double))
        self.samples = <int32_t*>writable(job.samples, sizeof(int32_t))
        self.reserve(self.sequences, first, last, paths_vary, self.request.ranks)
        if self.weights:
            self.table = allocate(lattice.arrays, "table", lattice.labels * lattice.width * item)
        with nogil:
            if not paths_vary:
                lattice.set_shared_path(self.path)
            self.run(self.sequences, first, last, &self.request)

    cdef void buildLattice(self, int64_t first, int64_t last) noexcept nogil:
        cdef int64_t sequence
        for sequence in range(first, last):
            if self.sequences[sequence + 1] > self.sequences[sequence]:
                self.add_chain(sequence)

    cdef void add_chain(self, int64_t sequence) noexcept nogil:
        cdef int64_t token = self.sequences[sequence], labels = self.lattice.labels
        cdef int64_t row = labels * self.lattice.kernels.item_size
        cdef const Chain* chain = self.lattice.buildLattice(
            self.node + token * row,
            self.path + (token + 1) * labels * row if self.lattice.path_step else NULL,
            self.sequences[sequence + 1] - token)
        if self.start:
            self.lattice.kernels.add_rows(self.lattice.row(self.lattice.node, chain.start), 0,
                                          self.start, 0, 1, 1, labels)
        if self.end:
            self.lattice.kernels.add_rows(self.lattice.row(self.lattice.node, chain.stop - 1), 0,
                                          self.end, 0, 1, 1, labels)

    cdef void read_more(self, int64_t sequence, int64_t number) noexcept nogil:
        cdef const Chain* chain = self.lattice.chains + number
        cdef int64_t n, at, token = self.sequences[sequence], ranks = self.request.ranks
        for n in range(ranks):
            if self.request.scores[sequence * ranks + n] == -INFINITY:
                erase(self.request.best + n * self.request.tokens + token, chain)
        for n in range(self.draws):
            at = n * self.request.tokens + token
            if chain.log_z == -INFINITY:
                erase(self.samples + at, chain)
            else:
                self.lattice.sample(chain, self.uniform + at, self.samples + at)
        if self.weights:
            differentiate(self, self.lattice, sequence, number)


cdef void erase(int32_t* labels, const Chain* chain) noexcept nogil:
    """Mark a labelling that does not exist."""
    cdef int64_t k
    for k in range(chain.stop - chain.start):
        labels[k] = -1


cdef void differentiate(ArrayDecoder decoder, Lattice lattice, int64_t sequence,
                        int64_t number) noexcept nogil:
    """Write the weighted gradient of one sequence. That of the nodes replaces the marginals.

        gradient of log Z = expected counts
        gradient of log P(given labels) = observed counts - expected counts
    """
    cdef const Chain* chain = lattice.chains + number
    cdef const int32_t* given = decoder.request.given
    cdef int64_t t, i, j, labels = lattice.labels, width = lattice.width
    cdef int64_t row = labels * lattice.kernels.item_size
    cdef int64_t first = decoder.sequences[sequence], last = decoder.sequences[sequence + 1] - 1
    cdef void* nodes = decoder.request.marginals
    cdef double* totals = decoder.totals
    cdef double weight = decoder.weights[sequence]
    if given and decoder.request.scores[sequence] == -INFINITY:
        weight = 0  # the log-probability stays minus infinity, whatever the other scores do
    cdef double factor = -weight if given else weight

    multiply(lattice, <char*>nodes + first * row, factor, (last + 1 - first) * labels)
    if decoder.pairs:
        for t in range(first + 1, last + 1):
            lattice.pair_marginals(decoder.table, chain, chain.start + t - first)
            lattice.kernels.add_rows(decoder.pairs + t * labels * row, labels, decoder.table, width,
                                     factor, labels, labels)
    else:
        lattice.calcExpectation(decoder.table, number, number + 1, NULL)
        for i in range(labels):
            for j in range(labels):
                totals[i * labels + j] += factor * lattice.get(decoder.table, i * width + j)

    for t in range(first, last + 1 if given else 0):
        increase(lattice, nodes, t * labels + given[t], weight)
        if t > first and decoder.pairs:
            increase(lattice, decoder.pairs + t * labels * row, given[t - 1] * labels + given[t],
                     weight)
        elif t > first:
            totals[given[t - 1] * labels + given[t]] += weight

    for j in range(labels):
        totals[labels * labels + j] += lattice.get(nodes, first * labels + j)
        totals[(labels + 1) * labels + j] += lattice.get(nodes, last * labels + j)


cdef inline void increase(Lattice lattice, void* array, int64_t index, double step) noexcept nogil:
    lattice.put(array, index, lattice.get(array, index) + step)


cdef void multiply(Lattice lattice, void* array, double factor, int64_t size) noexcept nogil:
    """array[:size] *= factor, for any size."""
    cdef int64_t n, whole = size - size % lattice.kernels.lanes
    lattice.kernels.scale(array, array, factor, whole)
    for n in range(whole, size):
        lattice.put(array, n, factor * lattice.get(array, n))
