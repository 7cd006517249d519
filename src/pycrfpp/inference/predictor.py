"""Look up a batch's features in a model, and decode it. Every front end tags through this."""

import copy
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pycrfpp import limits
from pycrfpp.errors import DataError, ModelError, OptionError
from pycrfpp.features.corpus import Batch, Corpus, Firings, Mentions
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.features.index import Index
from pycrfpp.inference._corpus_decoder import CorpusDecoder
from pycrfpp.parameters import Parameters, shared_edges
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Doubles, Floats, Ints
from pycrfpp.support.labels import as_scores
from pycrfpp.text.encodings import shown


@dataclass(slots=True)
class Decoded:
    labels: Ints  # [ranks, tokens]
    scores: Doubles  # [sequences, ranks], minus infinity for a rank that does not exist
    log_z: Doubles  # [sequences], or None unless asked for
    marginals: Floats  # [tokens, labels], or None unless asked for

    def log_probabilities(self) -> Doubles:
        return np.minimum(self.scores - self.log_z[:, None], 0)


class Predictor:
    """Safe to share: all that changes is each thread's own decoder."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.featurizer = Featurizer(parameters.template, parameters.encoding)
        self.states, self.edges = Index.of(parameters.states), Index.of(parameters.edges)
        if (self.states.size, self.edges.size) != (len(parameters.states), len(parameters.edges)):
            raise ModelError("two features of the model have the same name")
        self._labels = len(parameters.labels)
        self._first_state_row = parameters.first_state_row
        shared = self.edges.find_names(shared_edges(parameters.template))
        self._shared_edges = shared[shared >= 0] * np.int32(self._labels)
        self._bounds = None if parameters.permitted is None else as_scores(parameters.permitted)
        self._local = threading.local()
        weights = parameters.weights  # dense rows are added several times as fast
        small = 4 * weights.rows * weights.labels <= 8 * weights.nbytes
        self._weights = Weights.of(weights.matrix()) if small else weights

    def with_weights(self, weights: Weights) -> "Predictor":
        """Return a predictor for the same features that shares this one's index."""
        other = copy.copy(self)
        other._weights, other._local = weights, threading.local()
        return other

    def encode(self, batch: Batch) -> Corpus:
        if batch.has_text and self._undecodable_name:
            raise DataError(
                f"the model's text is not {self.parameters.encoding or 'UTF-8'} (one feature is "
                f"{shown(self._undecodable_name)}), so a str would match nothing. "
                "Name its encoding, as in load(path, encoding='gbk'), or pass bytes"
            )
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
            stride = len(names.text) // 2**20 + 1
            spots = np.flatnonzero(names.text[::stride] > 127) * stride
            spots = spots[:: len(spots) // 500 + 1]
            sample += names.take(np.searchsorted(names.offsets, spots, "right") - 1)
        for name in sample:
            try:
                name.decode(self.parameters.encoding or "utf-8")
            except UnicodeError:
                failed.append(name)
        return failed[0] if 2 * len(failed) > len(sample) else None

    def decoder(self, factor: float = 1.0) -> Any:
        """Return this thread's kernel workspace, which multiplies all scores by `factor`."""
        decoder = getattr(self._local, "decoder", None)
        if decoder is None or decoder.factor != factor:
            if not 0 < factor <= limits.COST_FACTOR:
                limit = f"{limits.COST_FACTOR:g}"
                raise OptionError(f"the cost factor must be in (0, {limit}], not {factor}")
            decoder = CorpusDecoder(self._weights, factor, self._bounds)
            self._local.decoder = decoder
        return decoder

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
        if ranks > 1:
            limits.check(ranks, limits.RANKS, "n-best size")
            if ranks * corpus.tokens > limits.RANKED_TOKENS:
                size = ranks * int(np.diff(corpus.sequences).max())
                limits.check(size, limits.RANKED_TOKENS, "n-best size times sequence length")
        decoded = Decoded(*self.decoder(factor).decode(corpus, ranks, normalise, marginals))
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
        featureless = Firings(np.zeros(corpus.tokens + 1, np.int64), nothing, None)
        bare = Corpus(corpus.sequences, featureless, None, nothing, bonus=bonus)
        decoder = CorpusDecoder(self._weights, 1.0, self._bounds)
        return Decoded(*decoder.decode(bare, 1, False, False)).labels.reshape(-1)


def _look_up(index: Index, mentions: Mentions, factor: int, base: int) -> Firings:
    """This uses up the mentions: their offsets and values are compacted in place."""
    firings = Firings(mentions.offsets, index.find(mentions.keys), mentions.values)
    return firings.renumber(None, factor, base)
