"""Take a sequence from Python's tokens to its labels in one compiled call."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from pycrfpp._decoder cimport Request
from pycrfpp._scorer cimport CorpusView
from pycrfpp.features._items cimport Walker
from pycrfpp.features._table cimport find_numbers
from pycrfpp.inference._corpus_decoder cimport CorpusDecoder
from pycrfpp.inference._table_scorer cimport TableScorer
from pycrfpp.kernels cimport Firings
from pycrfpp.support.memory cimport floats_of, int32s_of
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._tokens cimport TableView, Tokens, view_of
from pycrfpp.text.naming cimport names_of

import numpy as np

from pycrfpp import limits
from pycrfpp.errors import DataError

cdef object FLOAT32 = np.dtype(np.float32)
cdef int64_t MOST_TOKENS = limits.SEQUENCE_TOKENS
cdef enum:
    WALKER_BYTES = 1 << 16  # a walker keeps the dict keys that it has hashed, up to this many bytes


@cython.final
cdef class ModelDecoder(CorpusDecoder):
    """A decoder that can also find the features itself, if the corpus has a `table`."""

    def __cinit__(self):
        self.rows, self.labels, self.scores = Growing(), Growing(), Growing()
        self.runs, self.gaps = Growing(), Growing()

    cdef int use_corpus(self, corpus, int64_t ranks) except -1:
        cdef TableView view
        table = getattr(corpus, "table", None)
        self.reads_table, self.undecoded = False, -1
        if table is None:
            return CorpusDecoder.use_corpus(self, corpus, ranks)
        view = view_of(table)
        self.scorer.use_corpus(corpus)
        return self.use_table(&view, ranks)

    cdef int use_table(self, const TableView* table, int64_t ranks) except -1:
        self.prepare(table.count, self.table_scorer.edges is not None, ranks)
        self.reads_table, self.undecoded = True, self.table_scorer.read(table)
        return 0

    cdef void add_features(self, int64_t first, int64_t last) noexcept nogil:
        if self.reads_table:
            self.table_scorer.buildLattice(first, last)
        else:
            CorpusDecoder.add_features(self, first, last)

    cdef Request request_best(self, int64_t count, int64_t tokens) except *:
        """Ask for the best labellings of some sequences, in the decoder's own memory."""
        return Request(1, <int32_t*>self.labels.refill(4 * tokens), tokens, NULL,
                       <double*>self.scores.refill(8 * count), NULL, NULL)


cdef class Tagger:
    """The compiled part of `Predictor`, whose Python methods it calls for all that is rare.

    `columns` is how many the template reads, or -1 if there is no template. `takes_str` says that
    a str may stand for a sequence, and `takes_text` that the model's names are known to be in the
    encoding that a str is given.
    """

    def __init__(self, tuple names, shared_edges, int64_t columns, int64_t first_state_row,
                 str encoding, bint is_constrained):
        self.idle, self.names, self.shared_edges = [], names, shared_edges
        self.shared_rows, self.shared_count = int32s_of(shared_edges), len(shared_edges)
        self.columns, self.first_state_row = columns, first_state_row
        self.encoding = None if encoding == "utf-8" else encoding
        self.is_constrained = is_constrained

    cpdef ModelDecoder take_decoder(self, double factor, bint for_tables):
        """Return a decoder for this call alone, which multiplies all scores by `factor`."""
        cdef ModelDecoder decoder = self.idle.pop() if self.idle else self.new_decoder()
        decoder.set_factor(factor)
        if for_tables and decoder.table_scorer is None:
            decoder.table_scorer = TableScorer(self.lookups, decoder.scorer)
            decoder.tokens = Tokens(self.encoding)
        return decoder

    cpdef give_back(self, ModelDecoder decoder):
        """Let later calls use a decoder. One whose call failed is simply dropped."""
        self.idle.append(decoder)

    def tag(self, sequence, bint marginals=False):
        """Return the best labelling, or the marginals; None if the input needs the general way."""
        if self.columns < 0:
            return tag_items(self, sequence, marginals) if isinstance(sequence, list) else None
        if isinstance(sequence, str) and not self.takes_str:
            return None
        cdef ModelDecoder decoder = self.take_decoder(1, True)
        decoder.tokens.clear()
        decoder.tokens.add_numbered(sequence, 0)
        cdef TableView table = decoder.tokens.view()
        cdef Request request = decoder.request_best(1, decoder.tokens.count)
        array = ask_for_marginals(self, &request) if marginals else None
        self.decode_tokens(decoder, decoder.tokens, &table, NULL, &request)
        return result(self, decoder, &request, array)

    cdef int decode_tokens(self, ModelDecoder decoder, Tokens tokens, const TableView* table,
                           const float* bonus, const Request* request) except -1:
        """Answer a request for a view of some tokens. With constraints, it needs a rank."""
        if (tokens.fewest_cells < self.columns or tokens.count > MOST_TOKENS
                or (tokens.has_text and not self.takes_text)):
            self.check_tokens(tokens)
        use_sequences(self, decoder, table.sequences)
        if self.reads_context:
            if decoder.context_rows is None:
                decoder.context_offsets, decoder.context_rows = Growing(), Growing()
            self.find_context_rows(tokens, decoder.context_offsets, decoder.context_rows)
            decoder.scorer.corpus.states = Firings(<int64_t*>decoder.context_offsets.start,
                                                   <int32_t*>decoder.context_rows.start, NULL)
        decoder.scorer.corpus.bonus = bonus
        decoder.use_table(table, request.ranks)
        return finish(self, decoder, tokens, table.count, request)


cdef inline void use_sequences(Tagger tagger, ModelDecoder decoder,
                               const int64_t* sequences) noexcept:
    cdef CorpusView* corpus = &decoder.scorer.corpus
    memset(corpus, 0, sizeof(CorpusView))
    corpus.sequences = sequences
    corpus.shared_edges, corpus.shared_edge_count = tagger.shared_rows, tagger.shared_count


cdef inline int finish(Tagger tagger, ModelDecoder decoder, Tokens tokens, int64_t count,
                       const Request* request) except -1:
    cdef int64_t s
    decoder.answer(count, request)
    if decoder.undecoded >= 0:
        tagger.notice_undecoded(tokens, decoder.undecoded)
    for s in range(count if tagger.is_constrained else 0):
        if request.scores[s * request.ranks] == -INFINITY:
            raise DataError(f"sequence {s}: no labelling meets the constraints")
    return 0


cdef inline ask_for_marginals(Tagger tagger, Request* request):
    """Change a request for the best labelling, and return the array that it will fill."""
    array = np.empty((request.tokens, len(tagger.names)), FLOAT32)
    request.marginals, request.ranks = floats_of(array), tagger.is_constrained
    return array


cdef inline result(Tagger tagger, ModelDecoder decoder, const Request* request, marginals):
    """Return any marginals, or else the names of the best labels, and give the decoder back."""
    found = names_of(tagger.names, request.best, request.tokens) if marginals is None else marginals
    tagger.idle.append(decoder)
    return found


cdef tag_items(Tagger tagger, sequence, bint marginals):
    """Tag a list of feature dicts, or of lists of names. Return None if it has vectors."""
    if tagger.feature_numbers is None:
        tagger.feature_numbers = tagger.states.table
    cdef ModelDecoder decoder = tagger.take_decoder(1, False)
    if decoder.walker is None or decoder.walker.text.size > WALKER_BYTES:
        decoder.walker = Walker(tagger.encoding, False)
    cdef Walker walker = decoder.walker
    cdef int64_t length = walker.read_alone(sequence)
    if walker.vectors or (walker.has_text and not tagger.takes_text):
        walker.keep_first(0)
        tagger.idle.append(decoder)
        return None
    cdef int64_t t, k, start = 0, kept = 0, count = walker.keys.size // 8
    cdef int64_t* offsets = <int64_t*>walker.token_offsets.start
    cdef float* values = <float*>walker.values.start
    cdef int32_t* rows = <int32_t*>decoder.rows.refill(4 * count)
    cdef int32_t number
    find_numbers(&tagger.feature_numbers.slots, <uint64_t*>walker.keys.start, rows, count)
    for t in range(1, length + 1):  # drop the features that the model lacks
        for k in range(start, offsets[t]):
            number = rows[k]
            rows[kept], values[kept] = number + <int32_t>tagger.first_state_row, values[k]
            kept += number >= 0
        start, offsets[t] = offsets[t], kept
    use_sequences(tagger, decoder, <int64_t*>walker.sequence_offsets.start)
    if not walker.has_values:
        values = NULL
    decoder.scorer.corpus.states = Firings(offsets, rows, values)
    decoder.reads_table, decoder.undecoded = False, -1
    decoder.prepare(1, False, 1)
    cdef Request request = decoder.request_best(1, length)
    array = ask_for_marginals(tagger, &request) if marginals else None
    finish(tagger, decoder, None, 1, &request)
    return result(tagger, decoder, &request, array)
