"""Look up a batch's features in a model, and decode it. Every front end tags through this."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pycrfpp import limits
from pycrfpp.errors import DataError, ModelError, OptionError
from pycrfpp.features.chunks import Chunk
from pycrfpp.features.corpus import Batch, Corpus, FeatureKeys, Firings
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.features.index import Index
from pycrfpp.inference._corpus_decoder import CorpusDecoder
from pycrfpp.inference._tagger import ModelDecoder, Tagger
from pycrfpp.inference.lookup import Lookups, has_short_rows, plan_lookups
from pycrfpp.parameters import Parameters, shared_edges
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Doubles, Floats, Ints
from pycrfpp.support.labels import as_scores
from pycrfpp.text._output import Printer
from pycrfpp.text._tokens import Tokens
from pycrfpp.text.encodings import shown
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

_SAMPLED_NAMES = 500  # to tell whether most of a model's names decode


@dataclass(slots=True)
class Decoded:
    labels: Ints  # [ranks, tokens]
    scores: Doubles  # [sequences, ranks], minus infinity for a rank that does not exist
    log_z: Doubles  # [sequences], or None unless asked for
    marginals: Floats  # [tokens, labels], or None unless asked for

    def log_probabilities(self) -> Doubles:
        return np.minimum(self.scores - self.log_z[:, None], 0)


@dataclass(slots=True, eq=False)
class TableCorpus(Corpus):
    """A corpus whose template's features are found while it is decoded. `states` has any others."""

    table: Table | None = None


class Predictor(Tagger):
    """Safe to share, since each call has a decoder to itself."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters, template = parameters, parameters.template
        self.featurizer = Featurizer(template, parameters.encoding)
        self._labels = len(parameters.labels)
        self._first_state_row = parameters.first_state_row
        self.edges = _index_of(parameters.edges)
        shared = self.edges.find_names(shared_edges(template))
        self._shared_edges = shared[shared >= 0] * np.int32(self._labels)
        self._bounds = None if parameters.permitted is None else as_scores(parameters.permitted)
        weights = parameters.weights  # dense rows are added several times as fast
        is_small = 4 * weights.rows * weights.labels <= 8 * weights.nbytes
        is_copied = template and has_short_rows(parameters)  # into the tables of contexts
        self._weights = Weights.of(weights.matrix()) if is_small and not is_copied else weights
        super().__init__(
            parameters.label_names,
            self._shared_edges,
            template.columns if template else -1,
            self._first_state_row,
            parameters.encoding,
            self._bounds is not None,
        )
        self.takes_str = not self.featurizer.is_for_words
        self.reads_context = self.featurizer.context is not None

    @cached_property
    def states(self) -> Index:
        """The node features by their whole names. Of templates, only context lines need it."""
        return _index_of(self.parameters.states)

    @cached_property
    def lookups(self) -> Lookups:
        assert self.featurizer.expander
        return plan_lookups(self.featurizer.expander.derivation, self.parameters, self._weights)

    @cached_property
    def printer(self) -> Printer:
        return Printer(Strings.of(self.parameters.shown_labels))

    def with_weights(self, weights: Weights) -> "Predictor":
        """Return a predictor that decodes this one's corpora with other weights."""
        other = Predictor(self.parameters)
        other._weights = weights
        return other

    def new_decoder(self) -> ModelDecoder:
        return ModelDecoder(self._weights, 1.0, self._bounds, self.parameters.members)

    def of_table(self, table: Table, labelled: bool = False) -> Corpus:
        """If the table is `labelled`, its rows' last cells are labels and no features."""
        if not self.parameters.template:
            return self.encode(self.featurizer.of_table(table, labelled))
        self.featurizer.check_table(table, labelled)
        if table.has_text:
            self._require_text()
        states = _no_features(table.tokens)
        if context := self.featurizer.context:
            states = _look_up(self.states, context.features(table), 1, self._first_state_row)
        return TableCorpus(table.sequences, states, None, self._shared_edges, table=table)

    def of_rows(self, chunk: Chunk) -> Corpus:
        return self.of_table(self.featurizer.pack(chunk))

    def check_tokens(self, tokens: Tokens) -> None:
        self.of_table(Table(*tokens.packed()))

    def find_context_rows(self, tokens: Tokens, offsets: object, rows: object) -> None:
        assert self.featurizer.context
        self.featurizer.context.find_rows(
            tokens, self.states.table, self._first_state_row, offsets, rows
        )

    def notice_undecoded(self, source: Table | Tokens, token: int) -> None:
        assert self.featurizer.expander
        table = source if isinstance(source, Table) else Table(*source.packed())
        self.featurizer.expander.notice_undecoded(table, token)

    def _require_text(self) -> None:
        if self._undecodable_name:
            raise DataError(
                f"the model's text is not {self.parameters.encoding or 'UTF-8'} (one feature is "
                f"{shown(self._undecodable_name)}), so a str would match nothing. "
                "Name its encoding, as in load(path, encoding='gbk'), or pass bytes"
            )
        self.takes_text = True

    def encode(self, batch: Batch) -> Corpus:
        """Look up features that have been named, as those of dicts are."""
        if batch.has_text:
            self._require_text()
        states = _look_up(self.states, batch.states, 1, self._first_state_row)
        edges = _look_up(self.edges, batch.edges, self._labels, 0) if batch.edges else None
        corpus = Corpus(batch.sequences, states, edges, self._shared_edges)
        if batch.vector_names is not None:
            rows = self.states.find_names(batch.vector_names)
            rows[rows >= 0] += self._first_state_row
            corpus.vectors, corpus.vector_rows = batch.vectors, rows
        return corpus

    @cached_property
    def _undecodable_name(self) -> bytes | None:
        """Return an example, if most of a sample of the names beyond ASCII do not decode.

        A few may not: a script that cuts prefixes by the byte leaves half characters.
        """
        template = self.parameters.template
        if template and template.wapiti and template.transforms_cells:
            return None  # Wapiti's macros cut by the byte, so most names may hold half characters
        failed: list[bytes] = []
        sample: list[bytes] = []
        for names in (self.parameters.states, self.parameters.edges):
            for size in (1 << 12, 1 << 20):  # bytes to look at; the first is enough for most models
                stride = len(names.text) // size + 1
                spots = np.flatnonzero(names.text[::stride] > 127) * stride
                if len(spots) >= _SAMPLED_NAMES:
                    break
            spots = spots[:: len(spots) // _SAMPLED_NAMES + 1]
            sample += names.take(np.searchsorted(names.offsets, spots, "right") - 1)
        for name in sample:
            try:
                name.decode(self.parameters.encoding or "utf-8")
            except UnicodeError:
                failed.append(name)
        return failed[0] if 2 * len(failed) > len(sample) else None

    def check_ranks(self, ranks: int, length: int) -> None:
        """Refuse too long an n-best list for a sequence of this length."""
        limits.check(ranks, limits.RANKS, "n-best size")
        limits.check(ranks * length, limits.RANKED_TOKENS, "n-best size times sequence length")

    def tables(self, corpus: Corpus, factor: float = 1.0) -> tuple[Doubles, ...]:
        """Return the lattice of a single sequence, as `CorpusDecoder.tables` describes it."""
        decoder = self.take_decoder(factor, isinstance(corpus, TableCorpus))
        tables = decoder.tables(corpus)
        self.give_back(decoder)
        return tables

    def decode(
        self,
        corpus: Corpus,
        ranks: int = 1,
        *,
        normalise: bool = False,
        marginals: bool = False,
        factor: float = 1.0,
        where: Callable[[int], str] = "sequence {}".format,
    ) -> Decoded:
        """Find each sequence's best labellings or, with no ranks, score the corpus's labels."""
        if not 0 < factor <= limits.COST_FACTOR:
            limit = f"{limits.COST_FACTOR:g}"
            raise OptionError(f"the cost factor must be in (0, {limit}], not {factor}")
        if ranks > 1 and (ranks > limits.RANKS or ranks * corpus.tokens > limits.RANKED_TOKENS):
            self.check_ranks(ranks, int(np.diff(corpus.sequences).max(initial=0)))
        table = corpus.table if isinstance(corpus, TableCorpus) else None
        decoder = self.take_decoder(factor, table is not None)
        decoded = Decoded(*decoder.decode(corpus, ranks, normalise, marginals))
        if table and decoder.undecoded >= 0:
            self.notice_undecoded(table, decoder.undecoded)
        self.give_back(decoder)
        if self._bounds is not None or corpus.bonus is not None:
            totals = decoded.scores[:, 0] if ranks else decoded.log_z
            if (impossible := ~np.isfinite(totals)).any():
                sequence = int(impossible.argmax())
                raise DataError(f"{where(sequence)}: no labelling meets the constraints")
        return decoded

    def most_likely_labels(self, corpus: Corpus, marginals: Floats) -> Ints:
        """Return the labels whose marginals sum highest, of those that meet the constraints."""
        if self._bounds is None:
            return np.array(marginals.argmax(axis=1), np.int32)
        bonus = marginals
        if corpus.bonus is not None:
            bonus = marginals + as_scores(np.isfinite(corpus.bonus))
        nothing = np.empty(0, np.int32)
        bare = Corpus(corpus.sequences, _no_features(corpus.tokens), None, nothing, bonus=bonus)
        decoder = CorpusDecoder(self._weights, 1.0, self._bounds, self.parameters.members)
        return Decoded(*decoder.decode(bare, 1, False, False)).labels.reshape(-1)


def _index_of(names: Strings) -> Index:
    index = Index.of(names)
    if index.size != len(names):
        raise ModelError("two features of the model have the same name")
    return index


def _no_features(tokens: int) -> Firings:
    return Firings(np.zeros(tokens + 1, np.int64), np.empty(0, np.int32), None)


def _look_up(index: Index, features: FeatureKeys, factor: int, base: int) -> Firings:
    """Turn keys into rows. This overwrites the offsets and the values of `features`."""
    firings = Firings(features.offsets, index.find(features.keys), features.values)
    return firings.renumber(None, factor, base)
