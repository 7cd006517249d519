"""What a solver is given, and what it gives back."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers._lbfgs import penalty
from pycrfpp.solvers.packing import PackedWeights
from pycrfpp.solvers.precise import PreciseLoss
from pycrfpp.support.arrays import Floats, Longs, Reals
from pycrfpp.support.storage import Storage
from pycrfpp.support.threads import Workers

TINY = 1e-30  # keeps a divisor or a logarithm finite
# The stopping tests assume that in no direction has the loss less than this share of the curvature
# on its diagonal. With 0 they would be the duality gap, which a weak penalty makes useless.
LEAST_CURVATURE = 0.02
USUAL_WEIGHT = 3.3  # few weights are larger, unless their feature's values are small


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
    precise: PreciseLoss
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
    cluster_solver: "Solver | None" = None  # the stochastic solver, if there is no corpus here

    @property
    def has_label_parts(self) -> bool:
        """The precise loss does not know them, so there is then no Hessian and no Newton step."""
        return isinstance(self.layout, PackedWeights) and self.layout.members is not None

    @cached_property
    def large_rows(self) -> Longs:
        """The features whose values are clearly over 1, and weigh as much as a constant would."""
        squares = self.moments[1]
        large = (squares > 2) & (squares * self.counts >= self.tokens)
        return np.flatnonzero(large & (not self.has_label_parts))

    @property
    def allowed_gap(self) -> float:
        """What a bound on the distance to the minimum must show, as a share of the objective.

        Such a bound is loose by about ten times. Float32 seldom takes it below 0.01%.
        """
        return max(10 * self.tolerance, 1e-4)

    @cached_property
    def least_curvature(self) -> float:
        """An offset, or a heavy sequence, adds to the diagonal but not to every direction.

        Float32 values have seven digits, which bounds how far an offset can go.
        """
        squares = min(max(float(self.moments[1].max()), 1), 1e14)
        return LEAST_CURVATURE / squares / self.precise.unevenness()

    def shared_by_labels(self, diagonal: Floats) -> Floats:
        """Give all of a feature's weights their mean curvature, in place.

        To shift them all together changes only the penalty, too slowly for a solver to undo. With
        one scale for each feature, no step goes that way. Large values keep a scale for each
        label, or a rare label's weight could be left far out, where the loss is straight.
        """
        if self.layout.offsets is None:
            labels, small = self.layout.labels, self.moments[1][self.edge_rows :] <= 1
            edges, states = np.split(diagonal, [self.edge_rows * labels])
            tables = edges.reshape(-1, labels**2), states.reshape(-1, labels)
            for table, shared in zip(tables, (True, small[:, None]), strict=True):
                np.copyto(table, np.einsum("ij->i", table)[:, None] / table.shape[1], where=shared)
        return diagonal

    def penalty_curvatures(self, l1_share: float = 1 / USUAL_WEIGHT) -> Floats:
        """Return, for each row, the curvature that the penalty has or acts like.

        An L1 term has none, but holds a weight of size w as a curvature of l1 / w would.
        """
        if not self.l1:
            return self.l2
        sizes = np.sqrt(np.minimum(self.moments[1], 1))
        return np.asarray(self.l2 + l1_share * self.l1 * sizes, np.float32)

    def evaluate(self, values: Reals, gradient: Reals | None = None) -> Evaluation:
        """Return the objective, in the precision of `values`. The gradient has no L1 term."""
        weights, found = self.layout.with_values(values), Evaluation(0.0, 0, 0)
        if values.dtype == np.float32:
            found = self.loss.evaluate(weights, gradient, count_errors=self.count_errors)
        else:
            if self.count_errors:
                rounded = weights.with_values(values.astype(np.float32))
                found = self.loss.evaluate(rounded, count_errors=True)
            found = found._replace(value=self.precise.precise_value(weights, gradient))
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
# If it gives up, it returns its best weights for another solver, and whether it yielded any.
Solver = Callable[[Problem], Generator[Step, None, tuple[Floats, bool]]]


def fraction_done(gap: float, tolerance: float) -> float:
    """A relative gap shrinks about geometrically, from 1 to the tolerance."""
    return min(1.0, max(0.0, math.log(max(gap, TINY)) / math.log(min(tolerance, 0.5))))
