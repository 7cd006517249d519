"""Score weights on a dev set while training goes on."""

from collections.abc import Iterable

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.features.corpus import Batch
from pycrfpp.features.index import distinct
from pycrfpp.labels import Markers
from pycrfpp.parameters import Parameters
from pycrfpp.predictor import Predictor
from pycrfpp.text.encodings import to_text


class HeldOut:
    """Labelled data, encoded once for all models that have the features of the first one scored."""

    def __init__(self, batches: Iterable[Batch], markers: Markers) -> None:
        self._batches, self._markers = list(batches), markers
        if not any(batch.tokens for batch in self._batches):
            raise DataError("the dev set is empty")
        self._predictor: Predictor | None = None

    def _encode(self, parameters: Parameters) -> Predictor:
        predictor, self._parts = Predictor(parameters), []
        for batch in self._batches:
            assert batch.labels is not None
            cells, numbers = distinct(batch.labels)
            choices = [self._markers.choices(to_text(cell, parameters.encoding)) for cell in cells]
            right = np.array([np.isin(parameters.label_names, some or []) for some in choices])
            scored = np.array([some is not None for some in choices], bool)[numbers]
            self._parts.append((predictor.encode(batch), right, numbers, int(scored.sum())))
        self._batches.clear()
        return predictor

    def accuracy(self, parameters: Parameters) -> float:
        """Return the share of the tokens with a known label that are tagged right."""
        self._predictor = self._predictor or self._encode(parameters)
        predictor = self._predictor.with_weights(parameters.weights)
        hits = sum(
            int(right[numbers, predictor.decode(corpus).labels[0]].sum())
            for corpus, right, numbers, scored in self._parts
            if scored
        )
        return hits / max(1, sum(part[3] for part in self._parts))
