"""What a solver is given, and what it gives back."""

import math
from collections.abc import Generator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from pycrfpp import kernels
from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers._lbfgs import penalty
from pycrfpp.support.arrays import Floats
from pycrfpp.support.storage import Storage
from pycrfpp.support.threads import Workers

TINY = 1e-30  # keeps a divisor or a logarithm finite


class Evaluation(NamedTuple):
    value: float
    token_errors: int
    sequence_errors: int


class Loss(Protocol):
    """The negative log-likelihood of the training data, wherever that is held."""

    def evaluate(
        self,
        weights: Weights,
        target: Floats | None = None,
        curvature: bool = False,
        count_errors: bool = False,
    ) -> Evaluation:
        """Overwrite `target` with the gradient or, with `curvature`, the Hessian's diagonal."""


def token_cost(corpus: Corpus, labels: int) -> float:
    """Roughly the multiply-adds that a token takes, for sizing the threads' shares of work."""
    dimensions = 0 if corpus.vectors is None else corpus.vectors.shape[1]
    edges = 8 + len(corpus.edges.rows) / corpus.tokens if corpus.edges else 1
    return max(labels, 16) * (len(corpus.states.rows) / corpus.tokens + dimensions + edges * labels)


def value_moments(corpus: Corpus | None, rows: int) -> tuple[Floats, Floats]:
    """Return the mean and the mean square of each row's feature values."""
    if corpus is None or (corpus.states.values is None and corpus.vectors is None):
        ones = np.broadcast_to(np.float32(1), rows)
        return ones, ones
    means, squares = np.ones((2, rows), np.float32)
    states = corpus.states
    if states.values is not None:
        counts = np.bincount(states.rows, minlength=rows)
        for power, moment in enumerate((means, squares), 1):
            np.divide(
                np.bincount(states.rows, states.values**power, rows),
                counts,
                moment,
                where=counts > 0,
            )
    if corpus.vectors is not None and corpus.vector_rows is not None:
        vectors, kept = corpus.vectors, corpus.vector_rows >= 0
        means[corpus.vector_rows[kept]] = vectors.mean(axis=0)[kept]
        squares[corpus.vector_rows[kept]] = np.einsum("td,td->d", vectors, vectors)[kept] / len(
            vectors
        )
    return means, np.maximum(squares, np.float32(1e-6))


@dataclass(eq=False)
class Problem:
    """Minimise loss(w) + l1 |w| + sum over rows of l2[row] |w[row]|^2 / 2."""

    loss: Loss
    layout: Weights
    edge_rows: int  # the first rows, L for each edge feature
    l1: float
    l2: Floats  # [rows]
    counts: Floats  # [rows] how often each row's feature fires
    moments: tuple[Floats, Floats]  # [rows] the means and mean squares of the feature values
    tokens: int
    tolerance: float
    workers: Workers
    corpus: Corpus | None  # None if other machines hold it
    storage: Storage  # for arrays that grow with the corpus
    count_errors: bool = False
    watched: bool = False  # iterations are counted or scored, so each should be short

    @cached_property
    def kernels(self) -> Any:
        return kernels.for_labels(self.layout.labels)

    @property
    def has_large_values(self) -> bool:
        """Values in the hundreds often come with outliers, whose curvature comes and goes."""
        return bool(self.moments[1].max() > 1e4)

    def evaluate(self, values: Floats, gradient: Floats | None = None) -> Evaluation:
        """Return the objective. The gradient leaves out the L1 term."""
        weights = self.layout.with_values(values)
        found = self.loss.evaluate(weights, gradient, count_errors=self.count_errors)
        arguments = values, weights.offsets, weights.labels, self.l2, self.l1, gradient
        penalties = self.workers.over_slices(
            partial(penalty, *arguments), weights.rows, weights.labels
        )
        return found._replace(value=found.value + sum(penalties))


@dataclass(eq=False)
class Step:
    """The state after an iteration. `values` stays as it is until the next step is yielded."""

    values: Floats
    evaluation: Evaluation
    fraction: float = 0.0  # a guess at how much of the training is done
    details: dict[str, float] = field(default_factory=dict)
    converged: bool = False


Steps = Generator[Step, None, None]


def fraction_done(gap: float, tolerance: float) -> float:
    """A relative gap shrinks about geometrically, from 1 to the tolerance."""
    return min(1.0, max(0.0, math.log(max(gap, TINY)) / math.log(min(tolerance, 0.5))))
