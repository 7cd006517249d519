"""The methods of CRFPP.Tagger that programs call for each token and each sequence."""

from cpython.unicode cimport PyUnicode_Decode
from libc.math cimport INFINITY, exp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memchr

from pycrfpp._decoder cimport Request, longest
from pycrfpp.inference._tagger cimport ModelDecoder, Tagger
from pycrfpp.support.memory cimport floats_of
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._output cimport Printer, Results
from pycrfpp.text._tokens cimport TableView, Tokens

from pycrfpp import limits
from pycrfpp.errors import DataError
from pycrfpp.text.encodings import to_bytes
from pycrfpp.text.files import unix_lines

cdef int64_t MOST_RANKS = limits.RANKS, RANKED_TOKENS = limits.RANKED_TOKENS
cdef enum:
    RANK_GROWTH = 10  # an n-best list that runs out is made again, this many times as long


cdef class LineTagger:
    """Holds one sequence, which is added a line at a time, and what has been found out about it.

    `parse` finds only the best labelling. Probabilities and further labellings are computed when
    they are first asked for. A subclass gives `_refuse_row`, `_refuse_text` and `_penalty_scores`.
    """

    cdef Tagger tagger
    cdef Printer printer
    cdef bytes codec
    cdef readonly Tokens _tokens
    cdef public dict _penalties  # by token and label, or None
    cdef int64_t list_size, verbosity  # the options
    cdef double factor

    # The last parse
    cdef int64_t[2] sequence  # 0, and how many of the tokens it had
    cdef readonly double _parsed_factor  # 0 if there was none
    cdef readonly object _bonus
    cdef public object _lattice  # the subclass's copy of it, or None
    cdef int64_t ranks, rank, next_rank  # how many are listed, the one at hand, and next()'s
    cdef bint has_log_z, has_marginals
    cdef Growing labels, scores, log_z, marginals, text

    def __cinit__(self):
        self.labels, self.scores, self.log_z = Growing(), Growing(), Growing()
        self.marginals, self.text, self._tokens = Growing(), Growing(), Tokens(None)

    def _open(self, Tagger tagger not None, Printer printer not None):
        self.tagger, self.printer, self._tokens = tagger, printer, Tokens(tagger.encoding)
        self.codec = (tagger.encoding or "utf-8").encode()
        self.clear()

    def _set_options(self, int64_t nbest, int64_t verbose, double factor):
        self.list_size, self.verbosity, self.factor = nbest, verbose, factor

    # Input

    def add(self, line):
        """Add a token's columns. A row with too few is not added, and gives False."""
        try:
            if self._tokens.add_line(line, self.opened().columns):
                return True
        except UnicodeError as error:
            raise DataError(f"token {self._tokens.count}: {error}") from None
        return self._refuse_row(line)

    cpdef bint clear(self) except -1:
        self._tokens.clear()
        self._penalties = self._bonus = None
        self.start(0)
        self._parsed_factor = 0
        return True

    def size(self):
        return self._tokens.count

    # Running

    def parse(self, text=None):
        """Label the rows that were added or, given a text, return what crf_test prints for it."""
        if text is not None:
            return self.parse_text(text)
        self._bonus = self._penalty_scores() if self._penalties else None
        self._tokens.view_as_one()
        self.start(self._tokens.count)
        self.decode_parsed(1, False, False)
        return True

    cdef inline Tagger opened(self):
        if self.tagger is None:
            raise RuntimeError("the tagger has no model")
        return self.tagger

    cdef inline void start(self, int64_t tokens) noexcept:
        self.sequence[1], self._parsed_factor, self._lattice = tokens, self.factor, None
        self.ranks = self.rank = self.next_rank = self.has_log_z = self.has_marginals = 0

    cdef int decode(self, const TableView* table, int64_t ranks, bint normalise,
                    bint with_marginals) except -1:
        cdef Tagger tagger = self.opened()
        cdef int64_t tokens = table.sequences[table.count]
        if ranks > MOST_RANKS or ranks * tokens > RANKED_TOKENS:
            tagger.check_ranks(ranks, longest(table.sequences, 0, table.count))
        self.ranks = 0  # until the new ones are there
        cdef Request request = Request(
            ranks, <int32_t*>self.labels.refill(4 * ranks * tokens), tokens, NULL,
            <double*>self.scores.refill(8 * ranks * table.count), NULL, NULL)
        if normalise:
            request.log_z = <double*>self.log_z.refill(8 * table.count)
        if with_marginals:
            request.marginals = self.marginals.refill(4 * tokens * len(tagger.names))
        cdef ModelDecoder decoder = tagger.take_decoder(self._parsed_factor, True)
        tagger.decode_tokens(decoder, self._tokens, table, floats_of(self._bonus), &request)
        tagger.idle.append(decoder)
        self.ranks = ranks
        self.has_log_z |= normalise
        self.has_marginals |= with_marginals
        return 0

    cdef int decode_parsed(self, int64_t ranks, bint normalise, bint with_marginals) except -1:
        """Decode the tokens of the last parse, without any that were added since."""
        if not self._parsed_factor:
            raise IndexError("nothing has been parsed. Call parse() first")
        cdef TableView table = self._tokens.view()
        table.sequences, table.count = &self.sequence[0], 1
        return self.decode(&table, max(ranks, self.ranks, 1), normalise, with_marginals)

    cdef parse_text(self, str text):
        """The tagger is left with the text's first sequence, at the last rank printed."""
        cdef Tokens tokens = self._tokens
        self.clear()
        tokens.has_text = tokens.text.add_text(text, tokens.encoding)
        if tokens.text.size and memchr(tokens.text.start, c"\r", tokens.text.size):
            tokens.text.size = 0
            tokens.text.add_text(unix_lines(to_bytes(text, tokens.encoding)), None)
        tokens.split_text()
        if tokens.fewest_cells < self.opened().columns:
            return self._refuse_text()
        cdef TableView table = tokens.view()
        cdef int64_t _rank, ranks = max(self.list_size, 1)
        cdef bint headed = self.list_size or self.verbosity
        self.start(0)
        self.decode(&table, ranks, headed, self.verbosity > 0)
        cdef Results results = Results(ranks, <int32_t*>self.labels.start, NULL, NULL, NULL,
                                       self.list_size > 0, self.verbosity > 1)
        if headed:
            results.scores, results.log_z = <double*>self.scores.start, <double*>self.log_z.start
        if self.verbosity:
            results.marginals = <float*>self.marginals.start
        cdef uint8_t* out = <uint8_t*>self.text.refill(
            self.printer.most_bytes(&table, tokens.text.size, &results))
        cdef int64_t size = self.printer.put(out, &table, tokens.text.size, &results, NULL) - out
        self.sequence[1] = table.sequences[1] if table.count else 0
        if table.count != 1:
            tokens.keep_first(self.sequence[1])
            self.start(tokens.count)
            self.decode_parsed(ranks, False, False)
        for _rank in range(self.list_size):
            self.next()
        return PyUnicode_Decode(<char*>out, size, self.codec, "surrogateescape")

    cpdef bint next(self) except -1:
        """Move to the next-best labelling. The first call after `parse` gives the best."""
        cdef int64_t ranks, rank = self.next_rank
        if not self.sequence[1]:
            return False
        if rank >= self.ranks or (self.ranks < self.list_size and rank == 0):
            ranks = self.list_size if rank < self.list_size else RANK_GROWTH * rank
            ranks = max(rank + 1, min(ranks, MOST_RANKS, RANKED_TOKENS // self.sequence[1]))
            self.decode_parsed(ranks, not self.has_log_z, False)
        if rank and (<double*>self.scores.start)[rank] == -INFINITY:
            return False
        self.rank, self.next_rank = rank, rank + 1
        return True

    # Results. Here i is a token, and y is a label's number.

    cdef inline int64_t token(self, int64_t i) except -1:
        if not (self.ranks and -self.sequence[1] <= i < self.sequence[1]):
            raise IndexError(f"token {i} is not among those that were parsed")
        return i + self.sequence[1] if i < 0 else i

    cdef inline int32_t label(self, int64_t i) except -1:
        return (<int32_t*>self.labels.start)[self.rank * self.sequence[1] + self.token(i)]

    def y(self, int64_t i):
        return self.label(i)

    def y2(self, int64_t i):
        cdef int32_t label = self.label(i)
        return self.tagger.names[label]

    def prob(self, i=None, y=None):
        """The probability of the labelling, of token i's label in it, or of label y at token i."""
        cdef double log_z
        if i is None:
            log_z = self.find_log_z()
            return exp(min((<double*>self.scores.start)[self.rank] - log_z, 0))
        cdef int64_t token = self.token(i), count = len(self.tagger.names)
        cdef int64_t label = self.label(token) if y is None else y
        if not -count <= label < count:
            raise IndexError(f"there is no label {y}")
        if not self.has_marginals:
            self.decode_parsed(1, True, True)
        return (<float*>self.marginals.start)[token * count + (label + count) % count]

    def Z(self):
        """The logarithm of the sum of all labellings' potentials."""
        return self.find_log_z()

    cdef double find_log_z(self) except? -1:
        if not (self.has_log_z and self.ranks):
            self.decode_parsed(1, True, False)
        return (<double*>self.log_z.start)[0]

    def _parsed_size(self):
        return self.sequence[1]
