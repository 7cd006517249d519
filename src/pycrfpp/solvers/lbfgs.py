"""L-BFGS (Nocedal and Wright, 2006, section 7.2), orthant-wise under L1 (Andrew and Gao, 2007).

The initial inverse Hessian is diagonal, 1 / sqrt(penalty + curvature): the full diagonal would
overcorrect, since frequent features are nearly sums of rare ones. The two-loop recursion runs on
small tables of inner products, so an iteration reads the history twice, in fused passes.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from pycrfpp.solvers import _lbfgs
from pycrfpp.solvers.problem import TINY, Evaluation, Problem, Step, Steps, fraction_done
from pycrfpp.support.arrays import Floats

PAIRS = 6
VECTORS = 2 * PAIRS + 7  # of the weights' size
_TRIALS = 25


def _in_slices(problem: Problem, kernel: Any, *arguments: Any) -> list[Any]:
    return problem.workers.over_slices(partial(kernel, *arguments), len(problem.layout.values))


class _History:
    """The last few moves s and changes of gradient y, and the direction that they give."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        size = len(problem.layout.values)
        self._moves, self._changes = np.empty((2, PAIRS, size), np.float32)
        self._diagonal = np.empty(size, np.float32)
        self._sy, self._yy = np.zeros((2, PAIRS, PAIRS))  # s[i].y[j] and y[i].D y[j]
        self._filled = 0
        self.order: list[int] = []  # slots, oldest first

    def _sum(self, kernel: Any, *arguments: Any) -> Any:
        return np.sum(_in_slices(self._problem, kernel, *arguments), axis=0)

    def _products(self, slope: Floats, change: Floats) -> Any:
        pairs = self._moves[: self._filled], self._changes[: self._filled]
        return self._sum(_lbfgs.history_products, *pairs, self._diagonal, slope, change)

    def precondition(self, values: Floats) -> None:
        problem, diagonal = self._problem, self._diagonal
        problem.loss.evaluate(problem.layout.with_values(values), diagonal, curvature=True)
        if problem.layout.offsets is None and not problem.l1:
            # Adding a constant to all of a feature's weights changes only the penalty, too slowly
            # for L-BFGS to undo. With one scale for each feature, no step goes that way.
            # Large values have small weights, so there it is harmless. They need a scale for each
            # label, or a rare label's weight can be left far out, where the loss is straight.
            labels, small = problem.layout.labels, problem.moments[1][problem.edge_rows :] <= 1
            edges, states = np.split(diagonal, [problem.edge_rows * labels])
            tables = edges.reshape(-1, labels**2), states.reshape(-1, labels)
            for table, shared in zip(tables, (True, small[:, None]), strict=True):
                np.copyto(table, np.einsum("ij->i", table)[:, None] / table.shape[1], where=shared)
        diagonal += problem.layout.per_entry(problem.l2 + np.float32(problem.l1))
        if problem.moments[1].max() > 1:
            # The root undoes only half of a large value's scale. But a few outliers make the mean
            # square far too large, so no step is left shorter than Newton's.
            squares = problem.layout.per_entry(np.maximum(problem.moments[1], 1))
            np.minimum(np.sqrt(diagonal) * np.sqrt(squares), diagonal.clip(1), out=diagonal)
        else:
            np.sqrt(diagonal, out=diagonal)
        np.reciprocal(diagonal, out=diagonal)
        for slot in self.order:
            self._yy[: self._filled, slot] = self._products(self._changes[slot], diagonal)[1]

    def remember(self, values: Floats, old: Floats, gradient: Floats, old_gradient: Floats) -> None:
        free = [slot for slot in range(PAIRS) if slot not in self.order]
        slot = free[0] if free else self.order.pop(0)
        pair = self._moves[slot], self._changes[slot]
        vectors = values, old, gradient, old_gradient
        _in_slices(self._problem, _lbfgs.differences, *vectors, self._problem.l1 > 0, *pair)
        self._filled = max(self._filled, slot + 1)
        self.order.append(slot)

    def direction(self, values: Floats, slope: Floats, out: Floats) -> float:
        """Write the direction, and return the objective's derivative along it."""
        filled, order, sy, yy = self._filled, self.order, self._sy, self._yy
        a, b = np.zeros((2, filled))
        length = 1.0
        if order:
            newest = order[-1]
            sg, yg, sy[:filled, newest], yy[:filled, newest] = self._products(
                slope, self._changes[newest]
            )
            yy[newest] = yy[:, newest]
            if not (sy[newest, newest] > 0 and yy[newest, newest] > 0):
                order.pop()  # no curvature: rounding, or a loss that is not convex
        if order:
            length = sy[order[-1], order[-1]] / yy[order[-1], order[-1]]
            for i in reversed(order):
                a[i] = (sg[i] - sy[i, :filled] @ a) / sy[i, i]
            for i in order:
                b[i] = (
                    a[i] - (length * (yg[i] - yy[i, :filled] @ a) + b @ sy[:filled, i]) / sy[i, i]
                )
        pairs = self._moves[:filled], self._changes[:filled]
        at_zero = values if self._problem.l1 else None
        combine = _lbfgs.combine_history
        return float(self._sum(combine, *pairs, self._diagonal, slope, b, -a, length, at_zero, out))


def minimise(problem: Problem, start: Floats) -> Steps:
    history, l1 = _History(problem), problem.l1
    values = start.copy()
    trial, gradient, trial_gradient, direction, slope = (np.empty_like(start) for _ in range(5))
    current = problem.evaluate(values, gradient)
    objectives = [current.value]
    next_preconditioning, uneven = 0, problem.has_large_values
    tolerance = problem.tolerance / 10 if uneven else problem.tolerance  # it may cross plateaus
    while True:
        if len(objectives) > next_preconditioning:
            history.precondition(values)
            next_preconditioning = len(objectives) + (10 if uneven else 2 * len(objectives))
        if l1:
            _in_slices(problem, _lbfgs.steepest, values, gradient, l1, slope)
        derivative = history.direction(values, slope if l1 else gradient, direction)
        length = 1.0 if history.order or derivative >= 0 else min(1, 1 / math.sqrt(-derivative))
        found = _search(
            problem, values, direction, length, current, derivative, trial, trial_gradient
        )
        if found is None:
            if not history.order:  # not even steepest descent gains what a float32 can show
                falling = len(objectives) > 100 and _gap(objectives) > max(problem.tolerance, 1e-3)
                yield Step(values, current, 1.0, converged=not falling)
                return
            history.order.clear()
            continue
        history.remember(trial, values, trial_gradient, gradient)
        values, trial, gradient, trial_gradient = trial, values, trial_gradient, gradient
        current = found
        objectives.append(current.value)
        gap = _gap(objectives)
        yield Step(values, current, fraction_done(gap, tolerance), converged=gap <= tolerance)


def _gap(objectives: list[float]) -> float:
    """Guess the relative distance to the minimum: what the last fifth of the iterations gained."""
    window = max(10, len(objectives) // 5)
    if len(objectives) <= window:
        return math.inf
    return (objectives[-1 - window] - objectives[-1]) / max(objectives[-1], TINY) / 2


def _search(
    problem: Problem,
    values: Floats,
    direction: Floats,
    length: float,
    current: Evaluation,
    derivative: float,
    trial: Floats,
    gradient: Floats,
) -> Evaluation | None:
    """Shorten the step until it gains enough, or until rounding would hide any gain."""
    for _ in range(_TRIALS):
        if not -derivative * length > 1e-9 * current.value:
            return None
        _in_slices(problem, _lbfgs.advance, values, direction, length, problem.l1 > 0, trial)
        found = problem.evaluate(trial, gradient)
        if found.value < current.value + 1e-4 * length * derivative:
            return found
        # Rounding can hide a gain in the objective, but not in its slope (Hager and Zhang, 2005).
        hidden = not problem.l1 and found.value < current.value + 1e-7 * problem.tokens
        if hidden and abs(np.einsum("i,i", gradient, direction)) < -0.9 * derivative:
            return found
        # The minimum of the parabola through what is known; a NaN takes the shortest step.
        best = -derivative * length / (2 * (found.value - current.value - derivative * length))
        length *= min(best, 0.5) if best > 0.1 else 0.1
    return None
