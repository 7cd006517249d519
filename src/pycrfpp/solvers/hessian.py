"""The Hessian of the features with large values, which preconditions the solvers.

Raw measurements are often nearly collinear: a latitude with the constant feature, or a token's
start with its end. No diagonal scaling cures that, but the inverse of their joint Hessian does. It
is estimated from a sample of tokens, each taken as if it were alone in its sequence.

The weights are divided into *groups*, each with a dense Hessian. Few weights make one group. Many
make a group for each label.
"""

from collections.abc import Callable

import numpy as np

from pycrfpp.solvers import _hessian
from pycrfpp.solvers.precise import SamplePlan
from pycrfpp.solvers.problem import TINY, Problem
from pycrfpp.support.arrays import Bools, Doubles, Longs, Reals, arange, spans

_ONE_GROUP = 400  # weights; beyond this, building one Hessian for all costs more than it saves
_MOST_FEATURES = 1024  # factoring takes cubic time
_MOST_NUMBERS = 1 << 24  # in all the Hessians together
_COMPANIONS = 4  # the strongest other features join in, since an offset is collinear with them
_OUTLIER = 100  # times the geometric mean of a feature's values, or the median sequence weight
# This share of the diagonal is added, so that rounding in the gradient causes no long step.
_JITTER = {np.dtype(np.float32): 1e-10, np.dtype(np.float64): 1e-14}


class _Group:
    """Some weights, with the Cholesky factor of the Hessian of those that are free to move."""

    def __init__(self, places: Longs, matrix: Doubles, least: Doubles) -> None:
        self.places, self._matrix, self._least = places, matrix, least
        matrix[np.diag_indices_from(matrix)] += least
        self._free: Longs | None = None

    def solve(self, vectors: Doubles, free: Longs) -> Doubles:
        """Return the inverse Hessian times each row of `vectors` [n, free]."""
        if self._free is None or not np.array_equal(free, self._free):
            self._free, self._root = free, self._matrix[np.ix_(free, free)]
            _hessian.factor(self._root, self._least[free])
        vectors = np.array(vectors, np.float64, order="C")
        _hessian.solve(self._root, vectors)
        return vectors

    def keep_signs(self, step: Doubles, values: Doubles, signs: Doubles, free: Longs) -> Doubles:
        """Bend a step of the free weights so that none passes zero, as an L1 term requires.

        Simply to stop one weight at zero would unbalance those that are collinear with it. So go
        until the first reaches zero, hold it there, let the others make up for it, and go on.
        """
        done, held = np.zeros_like(step), np.zeros(len(step), bool)
        responses: list[tuple[int, Doubles]] = []  # how all weights move when a held one does
        while (passing := np.flatnonzero(((values + step) * signs < 0) & ~held)).size:
            times = -(values + done)[passing] / ((step - done)[passing] - TINY * signs[passing])
            first = passing[times.argmin()]
            done += times.min() * (step - done)
            response = self.solve(np.eye(1, len(step), first), free)[0]
            for earlier, other in responses:
                response -= other * response[earlier]
            response[held], held[first] = 0, True
            if response[first] > 0:
                responses.append((first, response / response[first]))
                step = step - responses[-1][1] * (values + step)[first]
            step[held] = -values[held]
        return step


class Hessian:
    """`entries` are the places of its weights among all. Its own vectors have just those."""

    def __init__(self, problem: Problem) -> None:
        self._problem, layout = problem, problem.layout
        squares, large = problem.moments[1], problem.large_rows
        strengths = problem.counts * squares.astype(np.float64)
        strengths[: problem.edge_rows] = 0
        most = min(_MOST_FEATURES, int((_MOST_NUMBERS / layout.labels) ** 0.5))
        ranked = np.argsort(-strengths, kind="stable")[: min(len(large) + _COMPANIONS, most)]
        rows = np.sort(ranked[strengths[ranked] > 0])
        lengths = layout.row_lengths()[rows]
        self.entries = spans(np.array([layout.start_of(row) for row in rows], np.int64), lengths)
        self._columns = np.repeat(arange(len(rows)), lengths)
        self._labels = layout.take(rows).cells() % layout.labels
        self._whole_rows = np.flatnonzero(np.repeat(lengths == layout.labels, lengths))
        # An L1 term has no curvature. A little keeps the step finite where the loss has none.
        self._penalties: Reals = np.repeat(problem.penalty_curvatures(0.03)[rows], lengths)
        tokens = 1000 + 4 * len(rows)  # a covariance needs a few times as many tokens as columns
        limits = np.full(len(rows), np.inf, np.float32)
        counts = problem.counts[rows]
        self._plan = SamplePlan(rows, counts, squares[rows], limits, tokens / problem.tokens)
        self._groups: list[_Group] = []
        self.has_outliers = False

    def measure(self, values: Reals, penalties: Doubles | None = None) -> None:
        """Estimate the Hessian at these weights. `penalties` replaces the penalty's curvatures."""
        if penalties is not None:
            self._penalties = penalties
        problem = self._problem
        self._sample = sample = problem.precise.sample(
            problem.layout.with_values(values), self._plan
        )
        sizes = np.abs(sample.values)
        if np.isinf(self._plan.limits[0]):
            fired = np.einsum("t,td->d", 1 / sample.chances, sizes > 0)
            logs = np.einsum("t,td->d", 1 / sample.chances, np.log(np.maximum(sizes, 1)))
            self._plan.limits[:] = _OUTLIER * np.exp(logs / (fired + TINY))
        beyond = sizes > self._plan.limits
        self._weights = sample.weights / sample.chances
        usual = np.median(sample.weights[sample.weights > 0]) if sample.weights.any() else 0
        self._outliers = beyond.any(axis=1) | (sample.weights > _OUTLIER * usual)
        self._division = self._divide(np.asarray(beyond.any(axis=0)))
        self.has_outliers = bool(self._outliers.any())
        # A label that is ruled out at every token has no curvature, and its step no bound. So
        # each token but an outlier is given a hundredth of the mean doubt, spread over all labels.
        doubts = np.einsum("tj,tj->t", sample.marginals, 1 - sample.marginals)
        doubt = (doubts * self._weights).sum() / (self._weights.sum() + TINY)
        blend = np.where(self._outliers, 0, 0.01 * doubt)[:, None]
        marginals = (1 - blend) * sample.marginals + blend / problem.layout.labels
        self._groups, self._shifts = self._build(marginals, self._weights, _JITTER[values.dtype])

    def _divide(self, has_outliers: Bools) -> list[Longs]:
        """An outlier ties the weights of its feature for different labels to each other."""
        keys = self._labels.copy()
        if len(keys) <= _ONE_GROUP:
            keys[:] = -1
        elif np.count_nonzero(has_outliers[self._columns]) <= _ONE_GROUP:
            keys[has_outliers[self._columns]] = -1
        order = np.lexsort((self._labels, keys))
        self._by_label = keys >= 0
        return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)

    def _build(
        self, marginals: Doubles, weights: Doubles, jitter: float, share: float = 1
    ) -> tuple[list[_Group], Doubles]:
        """Return the groups of penalty + share * Hessian, and each weight's curvature in a shift.

        To shift all the weights of a feature together changes nothing but the penalty.
        """
        groups, least = [], np.empty(len(self.entries))
        for places in self._division:
            columns, labels = self._columns[places], self._labels[places]
            matrix = _hessian.build(self._sample.values, marginals, weights, columns, labels)
            least[places] = self._penalties[places] + jitter * matrix.diagonal()
            groups.append(_Group(places, matrix * share, least[places]))
        return groups, least

    def solve(self, vectors: Reals, free: Bools | None = None) -> Doubles:
        """Return the inverse Hessian of the `free` weights times each row of `vectors`."""
        return self._solve(self._groups, self._shifts, vectors, free)

    def _solve(
        self, groups: list[_Group], shifts: Doubles, vectors: Reals, free: Bools | None
    ) -> Doubles:
        out, free = np.zeros(vectors.shape), np.ones(len(shifts), bool) if free is None else free
        for group in groups:
            own = np.flatnonzero(free[group.places])
            out[:, group.places[own]] = group.solve(vectors[:, group.places[own]], own)
        # A group for one label cannot see that a shift is cheap, so shifts get their own step.
        rows = self._whole_rows.reshape(-1, self._problem.layout.labels)
        rows = rows[(free & self._by_label)[rows].all(axis=1)]
        out[:, rows] += (vectors[:, rows].sum(2, float) / shifts[rows].sum(1))[:, :, None]
        return out

    def keep_signs(self, step: Doubles, values: Reals, slope: Reals, free: Bools) -> Doubles:
        """Return the step, bent so that no weight passes zero or leaves it uphill."""
        signs, out = np.where(values, np.sign(values), -np.sign(slope)), np.zeros_like(step)
        for group in self._groups:
            places = group.places[own := np.flatnonzero(free[group.places])]
            out[places] = group.keep_signs(step[places], values[places], signs[places], own)
        return out

    def centre(self, values: Doubles) -> None:
        """Shift each feature's weights to where the penalty is about least, in place.

        That changes no probability. But rounding makes solvers drift that way, and a common part
        times a large value takes up the digits of the scores.
        """
        rows = self.entries[self._whole_rows].reshape(-1, self._problem.layout.labels)
        own = np.sort(values[rows], axis=1)
        shifts = own.mean(axis=1)
        if self._problem.l1:  # |w| is least anywhere between the two middle weights
            shifts = np.clip(0, own[:, (own.shape[1] - 1) // 2], own[:, own.shape[1] // 2])
        values[rows] -= shifts[:, None]

    def gap_bound(self, share: float, free: Bools | None = None) -> Callable[[Reals], float]:
        """Return a function from a gradient to the most that these weights could gain.

        It assumes that the loss keeps `share` of its curvature. An outlier's is left out, because
        the slightest move can end it.
        """
        weights = np.where(self._outliers, 0, self._weights)
        # Less than 1e-13 of the diagonal would let float32's rounding fail the test.
        groups, shifts = self._build(self._sample.marginals, weights, 1e-13, share)
        return lambda slope: float(
            (self._solve(groups, shifts, slope[None], free) * slope).sum() / 2
        )
