"""Explain which features chose a token's label over its rival, the next likeliest label."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pycrfpp.analysis.columns import aligned
from pycrfpp.errors import ModelError
from pycrfpp.features.chunks import Chunk
from pycrfpp.features.corpus import Batch, Corpus, Firings
from pycrfpp.inference.model import Model, require_model
from pycrfpp.support.arrays import arange
from pycrfpp.support.settings import require_count
from pycrfpp.support.terminal import printable
from pycrfpp.text.encodings import to_text


@dataclass(frozen=True)
class Explanation:
    """Why one token got its label. Print it for a report.

    A feature's contribution is its score for the label minus its score for the rival, while the
    other tokens keep their labels. The contributions of all features sum to `margin`.
    """

    label: str
    probability: float
    rival: str  # the likeliest other label
    rival_probability: float
    margin: float
    features: list[tuple[str, float]]  # names and contributions, by falling absolute value

    def __str__(self) -> str:
        heading = (
            f"{self.label} ({self.probability:.1%}) over {self.rival} "
            f"({self.rival_probability:.1%}) by {self.margin:.3f}"
        )
        rows = aligned((f"{contribution:+9.3f}", name) for name, contribution in self.features)
        return f"{printable(heading)}\n{rows}".rstrip()


def explain(model: Model, sequence: Any, top: int | None = 5) -> list[Explanation]:
    """Explain each token's label by its `top` features, or with None by all."""
    require_model(model)
    batch = model.predictor.featurizer.of_chunk(Chunk([sequence]), model.vector_sizes)
    explainer = Explainer(model, batch, top)
    return [explainer.explain(token) for token in range(len(explainer.labels))]


class Explainer:
    """Tags a batch, and then explains any of its tokens."""

    def __init__(self, model: Model, batch: Batch, top: int | None) -> None:
        if top is not None:
            require_count("top", top)
        if len(model.labels) < 2:
            raise ModelError("the model has one label, so there is no choice to explain")
        self._names, self._parameters, self._top = model.labels, model.parameters, top
        self._corpus = model.predictor.encode(batch)
        decoded = model.predictor.decode(self._corpus, marginals=True)
        self.labels, self._marginals = decoded.labels[0], decoded.marginals
        self._boundaries = set(batch.sequences.tolist())

    def explain(self, token: int) -> Explanation:
        label, marginals = int(self.labels[token]), self._marginals[token]
        rival = int(np.where(arange(len(marginals)) == label, -1, marginals).argmax())
        contributions: dict[str, float] = defaultdict(float)  # a feature may fire twice
        for name, contribution in self._contributions(token, label, rival):
            contributions[name] += contribution
        ranked = sorted(contributions.items(), key=lambda item: -abs(item[1]))
        return Explanation(
            self._names[label],
            float(marginals[label]),
            self._names[rival],
            float(marginals[rival]),
            sum(contributions.values()),
            ranked[: self._top],
        )

    def _contributions(self, token: int, label: int, rival: int) -> Iterator[tuple[str, float]]:
        parameters, corpus = self._parameters, self._corpus

        def weights(rows: Any) -> Any:
            return parameters.label_weights(np.array(rows, np.int64)).matrix()

        states = _states(corpus, token)
        for (row, value), scores in zip(states, weights([s[0] for s in states]), strict=True):
            name = to_text(parameters.states[row - parameters.first_state_row], parameters.encoding)
            yield name, value * float(scores[label] - scores[rival])
        if token not in self._boundaries:
            before = int(self.labels[token - 1])
            for name, row, value in self._edges(token):
                (scores,) = weights([row + before])
                yield (
                    f"{name} (after {self._names[before]})",
                    value * float(scores[label] - scores[rival]),
                )
        if token + 1 not in self._boundaries:
            after = int(self.labels[token + 1])
            for name, row, value in self._edges(token + 1):
                ours, theirs = weights([row + label, row + rival])[:, after]
                yield f"{name} (before {self._names[after]})", value * float(ours - theirs)

    def _edges(self, token: int) -> Iterator[tuple[str, int, float]]:
        parameters, corpus = self._parameters, self._corpus
        shared = [(row, 1.0) for row in corpus.shared_edges.tolist()]
        for row, value in shared + (_fired(corpus.edges, token) if corpus.edges else []):
            name = parameters.edges[row // len(self._names)]
            yield to_text(name, parameters.encoding), row, value


def _states(corpus: Corpus, token: int) -> list[tuple[int, float]]:
    states = _fired(corpus.states, token)
    if corpus.vectors is not None and corpus.vector_rows is not None:
        dense = zip(corpus.vector_rows.tolist(), corpus.vectors[token].tolist(), strict=True)
        states += [(row, value) for row, value in dense if row >= 0]
    return states


def _fired(firings: Firings, token: int) -> list[tuple[int, float]]:
    entries = slice(firings.offsets[token], firings.offsets[token + 1])
    rows = firings.rows[entries].tolist()
    values = [1.0] * len(rows) if firings.values is None else firings.values[entries].tolist()
    return list(zip(rows, values, strict=True))
