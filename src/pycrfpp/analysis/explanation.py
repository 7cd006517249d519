"""Explain which features chose a token's label over its rival, the next likeliest label."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pycrfpp.analysis.columns import aligned
from pycrfpp.errors import ModelError
from pycrfpp.features.chunks import Chunk
from pycrfpp.features.corpus import Batch, Firings
from pycrfpp.inference.model import Model, require_model
from pycrfpp.support.arrays import Doubles, Floats, Ints, Longs, arange, spans
from pycrfpp.support.settings import require_count
from pycrfpp.support.terminal import printable
from pycrfpp.text.encodings import to_text

_WEIGHTS = 1 << 20  # about so many are read at a time
# The kinds of contribution: of a node feature, and of an edge feature on either side of the token.
_NODE, _AFTER, _BEFORE = range(3)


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
    return list(explainer.explain(arange(len(explainer.labels))))


class _Fired(NamedTuple):
    """The features that fire at some tokens."""

    places: Longs  # among those tokens
    rows: Longs
    values: Floats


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
        self._is_first = np.zeros(batch.tokens + 1, bool)
        self._is_first[batch.sequences] = True
        firings = len(batch.states.keys) + (len(batch.edges.keys) if batch.edges else 0)
        firings += 0 if batch.vectors is None else batch.vectors.size
        self._stride = 1 + _WEIGHTS * batch.tokens // ((1 + firings) * len(model.labels))

    def explain(self, tokens: Longs) -> Iterator[Explanation]:
        for start in range(0, len(tokens), self._stride):
            yield from self._explain(tokens[start : start + self._stride])

    def _explain(self, tokens: Longs) -> Iterator[Explanation]:
        places, labels = arange(len(tokens)), self.labels[tokens]
        marginals = self._marginals[tokens]
        probabilities = marginals[places, labels]
        marginals[places, labels] = -1
        rivals = marginals.argmax(axis=1)
        # By kind and row, since a feature may fire twice.
        sums: list[dict[tuple[int, int], float]] = [defaultdict(float) for _ in places]
        for kind, fired, contributions in self._contributions(tokens, labels, rivals):
            terms = fired.places.tolist(), fired.rows.tolist(), contributions.tolist()
            for place, row, contribution in zip(*terms, strict=True):
                sums[place][kind, row] += contribution
        columns = tokens, labels, probabilities, rivals, marginals[places, rivals]
        for found, token, label, probability, rival, rival_probability in zip(
            sums, *(column.tolist() for column in columns), strict=True
        ):
            ranked = sorted(found.items(), key=lambda item: -abs(item[1]))[: self._top]
            yield Explanation(
                self._names[label],
                probability,
                self._names[rival],
                rival_probability,
                sum(found.values()),
                [(self._name(token, *key), contribution) for key, contribution in ranked],
            )

    def _contributions(
        self, tokens: Longs, labels: Ints, rivals: Longs
    ) -> Iterator[tuple[int, _Fired, Doubles]]:
        corpus = self._corpus

        def weights(rows: Longs, *columns: Longs | Ints) -> list[Floats]:
            matrix = self._parameters.label_weights(rows).matrix()
            return [matrix[arange(len(rows)), each] for each in columns]

        def at_token(kind: int, fired: _Fired, rows: Longs) -> tuple[int, _Fired, Doubles]:
            ours, theirs = weights(rows, labels[fired.places], rivals[fired.places])
            return kind, fired, np.multiply(fired.values, ours - theirs, dtype=float)

        fired = _listed(corpus.states, tokens, arange(len(tokens)))
        yield at_token(_NODE, fired, fired.rows)
        if corpus.vectors is not None and corpus.vector_rows is not None:
            known = corpus.vector_rows >= 0
            fired = _everywhere(corpus.vector_rows[known], arange(len(tokens)))
            fired = fired._replace(values=corpus.vectors[tokens][:, known].reshape(-1))
            yield at_token(_NODE, fired, fired.rows)
        for fired in self._edges(tokens):
            yield at_token(_AFTER, fired, fired.rows + self.labels[tokens[fired.places] - 1])
        for fired in self._edges(tokens + 1):
            following = self.labels[tokens[fired.places] + 1]
            (ours,) = weights(fired.rows + labels[fired.places], following)
            (theirs,) = weights(fired.rows + rivals[fired.places], following)
            yield _BEFORE, fired, np.multiply(fired.values, ours - theirs, dtype=float)

    def _edges(self, tokens: Longs) -> Iterator[_Fired]:
        """Yield the features of the edges into these tokens."""
        places = np.flatnonzero(~self._is_first[tokens])
        yield _everywhere(self._corpus.shared_edges, places)
        if self._corpus.edges:
            yield _listed(self._corpus.edges, tokens[places], places)

    def _name(self, token: int, kind: int, row: int) -> str:
        parameters = self._parameters
        if kind == _NODE:
            return to_text(parameters.states[row - parameters.first_state_row], parameters.encoding)
        name = to_text(parameters.edges[row // len(self._names)], parameters.encoding)
        if kind == _AFTER:
            return f"{name} (after {self._names[self.labels[token - 1]]})"
        return f"{name} (before {self._names[self.labels[token + 1]]})"


def _listed(firings: Firings, tokens: Longs, places: Longs) -> _Fired:
    starts = firings.offsets[tokens]
    counts = firings.offsets[tokens + 1] - starts
    entries = spans(starts, counts)
    values = (
        np.ones(len(entries), np.float32) if firings.values is None else firings.values[entries]
    )
    return _Fired(places.repeat(counts), firings.rows[entries].astype(np.int64), values)


def _everywhere(rows: Ints, places: Longs) -> _Fired:
    every = np.tile(rows.astype(np.int64), len(places))
    return _Fired(places.repeat(len(rows)), every, np.ones(len(every), np.float32))
