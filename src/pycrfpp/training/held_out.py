"""Score weights on a dev set while training goes on."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from pycrfpp.errors import DataError, Notice, OptionError
from pycrfpp.features.chunks import paths_in
from pycrfpp.features.corpus import Batch, Corpus
from pycrfpp.features.index import distinct
from pycrfpp.features.sources import Featurizer
from pycrfpp.inference.predictor import Predictor
from pycrfpp.parameters import Parameters
from pycrfpp.support.arrays import Bools, Ints
from pycrfpp.support.labels import Markers
from pycrfpp.support.threads import Workers
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.encodings import to_text


class HeldOut:
    """Labelled data, encoded once for all models that have the features of the first one scored."""

    def __init__(self, batches: Iterable[Batch], markers: Markers) -> None:
        self._batches, self._markers = [batch for batch in batches if batch.tokens], markers
        if not self._batches:
            raise DataError("the dev set is empty")
        self._predictor: Predictor | None = None
        self._parts: list[tuple[Corpus, Bools, Ints]] = []  # with [cells, labels], [tokens] cells
        self._scored = 0

    def _encode(self, parameters: Parameters) -> Predictor:
        predictor, names = Predictor(parameters), np.array(parameters.label_names)
        for batch in self._batches:
            assert batch.labels is not None
            cells, numbers = distinct(batch.labels)
            choices = [self._markers.choices(to_text(cell, parameters.encoding)) for cell in cells]
            right = np.array([np.isin(names, some or []) for some in choices])
            self._scored += int(np.array([some is not None for some in choices])[numbers].sum())
            self._parts.append((predictor.encode(batch), right, numbers))
        self._batches.clear()
        if not self._scored:
            raise DataError("every label of the dev set is unknown")
        if not any(right.any() for _, right, _ in self._parts):
            message = "the model has none of the dev set's labels. Are they in the last column?"
            warnings.warn(message, Notice, stacklevel=2)
        return predictor

    def accuracy(self, parameters: Parameters) -> float:
        """Return the share of the tokens with a known label that are tagged right."""
        self._predictor = self._predictor or self._encode(parameters)
        predictor = self._predictor.with_weights(parameters.weights)
        hits = sum(
            int(right[numbers, predictor.decode(corpus).labels[0]].sum())
            for corpus, right, numbers in self._parts
        )
        return hits / self._scored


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
        batches = list(own.labelled(dev, labels, dialect, workers))
    except DataError as error:
        if paths_in(dev):
            raise
        raise DataError(f"in the dev set, {error}") from None
    return HeldOut(batches, markers)
