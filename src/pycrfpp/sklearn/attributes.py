"""A model as sklearn-crfsuite shows it: weights in dicts, and a log of training."""

from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np

from pycrfpp.inference.model import Model
from pycrfpp.parameters.transitions import transition_weights
from pycrfpp.support.arrays import Floats
from pycrfpp.text.encodings import to_text

PairWeights = dict[tuple[str, str], float]


@dataclass(frozen=True)
class TrainingLog:
    """Each iteration has its "num" and "loss", and with a dev set its "item_accuracy_float"."""

    iterations: list[dict[str, float]]

    @property
    def last_iteration(self) -> dict[str, float] | None:
        return self.iterations[-1] if self.iterations else None


class Attributes:
    """The fitted attributes of a `CRF`. The dicts are large, so they are built on first use."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def by_label(self, marginals: Floats) -> list[dict[str, float]]:
        return list(map(dict, map(zip, repeat(self.model.labels), marginals.tolist())))

    @cached_property
    def states(self) -> PairWeights:
        parameters, labels = self.model.parameters.without_zeros(), self.model.labels
        names = [to_text(name, parameters.encoding) for name in parameters.states]
        weights = parameters.weights.take(parameters.first_state_row + np.arange(len(names)))
        rows, columns = np.divmod(weights.cells(), len(labels))
        entries = zip(rows.tolist(), columns.tolist(), weights.values.tolist(), strict=True)
        return {(names[row], labels[column]): weight for row, column, weight in entries}

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.states))

    @cached_property
    def transitions(self) -> PairWeights:
        parameters, labels = self.model.parameters, self.model.labels
        total = transition_weights(parameters)
        return {(labels[i], labels[j]): float(total[i, j]) for i, j in np.argwhere(total).tolist()}

    @cached_property
    def log(self) -> TrainingLog:
        record = self.model.training
        losses = record.get("objectives", ())
        iterations = [{"num": number, "loss": loss} for number, loss in enumerate(losses, 1)]
        for iteration, accuracy in zip(iterations, record.get("dev_accuracies", ()), strict=False):
            iteration["item_accuracy_float"] = accuracy
        return TrainingLog(iterations)
