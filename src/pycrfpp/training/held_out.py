"""Score a model on labelled data that it was not trained on: a dev set or a fold."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from pycrfpp.errors import DataError, OptionError, warn
from pycrfpp.features.chunks import paths_in
from pycrfpp.features.corpus import Batch, Corpus
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.features.index import distinct
from pycrfpp.features.labelled import labelled_batches
from pycrfpp.inference.predictor import Predictor
from pycrfpp.parameters import Parameters
from pycrfpp.support.arrays import Bools, Floats, Ints, Longs, offsets_of
from pycrfpp.support.labels import Markers
from pycrfpp.support.schemes import Tagset, detect
from pycrfpp.support.threads import Workers
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.encodings import to_text


@dataclass(frozen=True)
class Score:
    """Counts of tokens and of spans, in which each counts as its sequence's weight."""

    right_tokens: float = 0
    tokens: float = 0
    right_spans: float = 0
    predicted_spans: float = 0
    gold_spans: float = 0

    def __add__(self, other: "Score") -> "Score":
        return Score(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def accuracy(self) -> float:
        return self.right_tokens / (self.tokens or 1)

    @property
    def f1(self) -> float | None:
        spans = self.predicted_spans + self.gold_spans
        return 2 * self.right_spans / spans if self.gold_spans else None

    @property
    def merit(self) -> tuple[float, float]:
        """What models are ranked by. Where spans are rare, accuracy alone favours finding none."""
        return self.f1 or 0, self.accuracy

    @property
    def finds_almost_nothing(self) -> bool:
        """Whether the model predicts under a tenth as many spans as there are.

        A solver first learns to call every token O, and may take many iterations to get past that.
        """
        return 10 * self.predicted_spans < self.gold_spans


@dataclass(frozen=True, eq=False)
class Tagging:
    """The right label and the predicted one for each token, as indices into `labels`."""

    labels: list[str]  # the model's, then those that only the data has
    gold: Ints  # negative for a partial label
    predicted: Ints
    sequences: Longs  # [sequences + 1] each sequence's first token


class Answers:
    """The right labels of some sequences, in the form that `Corpus` has them.

    A label below zero is a partial one: -1 - k stands for row k of `sets`, [sets, labels]. Spans
    are scored if there is a `tagset`, which needs whole labels.
    """

    def __init__(
        self,
        gold: Ints,
        sets: Bools | None,
        sequences: Longs,
        tagset: Tagset | None,
        weights: Floats | None = None,
    ) -> None:
        self._gold, self._sets, self._sequences, self._tagset = gold, sets, sequences, tagset
        self._partial = np.flatnonzero(gold < 0)
        self._weights = np.ones(len(gold))  # of tokens
        if weights is not None:
            self._weights *= np.repeat(weights, np.diff(sequences))
        if sets is not None:  # a token that may have any label is not scored
            self._weights[self._partial] *= (~sets).sum(axis=1)[-1 - gold[self._partial]] > 0
        self._spans = tagset.spans(gold, sequences) if tagset else None

    def score(self, predicted: Ints) -> Score:
        right, partial = predicted == self._gold, self._partial
        if self._sets is not None:
            right[partial] = self._sets[-1 - self._gold[partial], predicted[partial]]
        counted: list[Any] = [right, slice(None)]
        if self._tagset and self._spans:
            found = self._tagset.spans(predicted, self._sequences)
            _, matched = found.placed_in(self._spans)
            counted += [found.starts[matched], found.starts, self._spans.starts]
        return Score(*(float(self._weights[tokens].sum()) for tokens in counted))


class HeldOut:
    """A dev set. It is encoded once, so all the models scored must have the same features."""

    def __init__(self, batches: Iterable[Batch], markers: Markers) -> None:
        self._batches, self._markers = [batch for batch in batches if batch.tokens], markers
        if not self._batches:
            raise DataError("the dev set is empty")
        self._encoded: tuple[Predictor, list[Corpus], Answers] | None = None
        self.last: Tagging | None = None  # what the last model to be scored made of it

    def score(self, parameters: Parameters, tagset: Tagset | None) -> Score:
        """`tagset` is that of the training labels, if it is known."""
        if not self._encoded:
            predictor = Predictor(parameters)
            corpora = [predictor.encode(batch) for batch in self._batches]
            self._encoded = predictor, corpora, self._answers(parameters, tagset)
            self._batches.clear()
        predictor, corpora, answers = self._encoded
        predictor = predictor.with_weights(parameters.weights)
        predicted = np.concatenate([predictor.decode(corpus).labels[0] for corpus in corpora])
        assert self.last
        self.last = replace(self.last, predicted=predicted)
        return answers.score(predicted)

    def _answers(self, parameters: Parameters, tagset: Tagset | None) -> Answers:
        # Labels that the model lacks are numbered after its own, and so are never predicted.
        numbers = {name: number for number, name in enumerate(parameters.label_names)}
        sets: list[list[str] | None] = []

        def number_of(cell: bytes) -> int:
            choices = self._markers.choices(to_text(cell, parameters.encoding))
            if choices and len(choices) == 1:
                return numbers.setdefault(choices[0], len(numbers))
            sets.append(choices)
            return -len(sets)

        parts = []
        for batch in self._batches:
            assert batch.labels is not None
            cells, places = distinct(batch.labels)
            parts.append(np.array([number_of(cell) for cell in cells], np.int32)[places])
        gold, names = np.concatenate(parts), list(numbers)
        if gold.max() < 0 and not any(sets):
            raise DataError("every label of the dev set is unknown")
        own = parameters.label_names
        allowed = np.array([np.isin(own, some or own) for some in sets]) if sets else None
        if not (np.any((gold >= 0) & (gold < len(own))) or any({*s} & {*own} for s in sets if s)):
            warn("the model has none of the dev set's labels. Are they in the last column?")
        sequences = offsets_of(np.concatenate([np.diff(b.sequences) for b in self._batches]))
        self.last = Tagging(names, gold, gold[:0], sequences)
        if sets:
            return Answers(gold, allowed, sequences, None)
        tagset = Tagset(names, tagset.scheme) if tagset else detect(names, gold, sequences)
        return Answers(gold, None, sequences, tagset)


def read_dev(
    featurizer: Featurizer,
    dev: Any,
    labels: Any,
    dialect: Dialect,
    markers: Markers,
    workers: Workers,
) -> HeldOut | None:
    """`featurizer` has read the training data, whose sizes of vectors the dev set must have."""
    if dev is None:
        if labels is not None:
            raise OptionError("dev_labels are the labels of dev, which is missing")
        return None
    own = Featurizer(featurizer.template, featurizer.encoding, featurizer.vector_sizes)
    try:
        batches = list(labelled_batches(own, dev, labels, dialect, workers))
    except DataError as error:
        if paths_in(dev):
            raise
        raise DataError(f"in the dev set, {error}") from None
    return HeldOut(batches, markers)
