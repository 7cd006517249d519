cimport cython
from libc.stdint cimport int32_t, int64_t

from pycrfpp._decoder cimport Request
from pycrfpp.features._items cimport Walker
from pycrfpp.features._table cimport KeyTable
from pycrfpp.inference._corpus_decoder cimport CorpusDecoder
from pycrfpp.inference._table_scorer cimport TableScorer
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._tokens cimport TableView, Tokens


@cython.final
cdef class ModelDecoder(CorpusDecoder):
    cdef TableScorer table_scorer  # made on first need
    cdef bint reads_table  # in the call at hand
    cdef readonly int64_t undecoded  # a token of the last table that did not decode, or -1
    cdef Tokens tokens
    cdef Walker walker
    cdef Growing rows, labels, scores, runs, gaps  # memory for the call at hand
    cdef Growing context_offsets, context_rows  # the features of context lines

    cdef int use_table(self, const TableView* table, int64_t ranks) except -1
    cdef Request request_best(self, int64_t count, int64_t tokens) except *


cdef class Tagger:
    cdef list idle  # the decoders that no call is using
    cdef tuple names
    cdef object shared_edges
    cdef const int32_t* shared_rows
    cdef int64_t shared_count, columns, first_state_row
    cdef str encoding
    cdef bint is_constrained
    cdef KeyTable feature_numbers  # of a model without a template
    cdef public bint takes_str, takes_text, reads_context

    cpdef ModelDecoder take_decoder(self, double factor, bint for_tables)
    cpdef give_back(self, ModelDecoder decoder)
    cdef int decode_tokens(self, ModelDecoder decoder, Tokens tokens, const TableView* table,
                           const float* bonus, const Request* request) except -1
