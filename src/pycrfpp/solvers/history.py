"""The direction of L-BFGS (Nocedal and Wright, 2006), and its preconditioner.

The two-loop recursion runs on small tables of inner products, so an iteration reads the history
only twice. Its initial inverse Hessian is a diagonal D, except for the features with large values,
which hessian.py covers.
"""

from functools import partial
from typing import Any

import numpy as np

from pycrfpp.solvers import _lbfgs
from pycrfpp.solvers.problem import LEAST_CURVATURE, TINY, Problem
from pycrfpp.support.arrays import Bools, Doubles, Floats

PAIRS = 6  # as in CRFsuite; more save few iterations, and each pair is two vectors


def in_slices(problem: Problem, kernel: Any, *arguments: Any) -> list[Any]:
    return problem.workers.over_slices(partial(kernel, *arguments), len(problem.layout.values))


class History:
    """The last few moves s and changes of gradient y, and the direction that they give."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        size = len(problem.layout.values)
        self._moves, self._changes = np.empty((2, PAIRS, size), np.float32)
        self._diagonal = np.empty(size, np.float32)
        self._sy, self._yy = np.zeros((2, PAIRS, PAIRS))  # s[i].y[j] and y[i].D y[j]
        self._filled, self._scale = 0, 1.0
        self.hessian = None
        if len(problem.large_rows):
            from pycrfpp.solvers.hessian import Hessian

            self.hessian = Hessian(problem)
        self.order: list[int] = []  # the slots of the pairs, oldest first

    def _sum(self, kernel: Any, *arguments: Any) -> Any:
        return np.sum(in_slices(self._problem, kernel, *arguments), axis=0)

    def _products(self, slope: Floats, change: Floats) -> Any:
        pairs = self._moves[: self._filled], self._changes[: self._filled]
        return self._sum(_lbfgs.history_products, *pairs, self._diagonal, slope, change)

    def _free(self, values: Floats, slope: Floats) -> Bools:
        """Under L1, a weight rests at zero unless the loss pulls harder than the penalty."""
        free: Bools = (values != 0) | (slope != 0) | (not self._problem.l1)
        return free

    def precondition(self, values: Floats, slope: Floats) -> float:
        """Measure the curvature anew, and return how far above its minimum the objective may be.

        That is g.(penalty + share * Hessian)^-1 g / 2, for the smallest subgradient g and the
        problem's `least_curvature`.
        """
        problem, diagonal, gap = self._problem, self._diagonal, 0.0
        problem.loss.evaluate(problem.layout.with_values(values), diagonal, curvature=True)
        bounds = diagonal * np.float32(problem.least_curvature)
        bounds += problem.layout.per_entry(problem.penalty_curvatures())
        self._invert(diagonal)
        if hessian := self.hessian:
            hessian.measure(values)
            own = slope[hessian.entries]
            gap = hessian.gap_bound(LEAST_CURVATURE, self._free(values[hessian.entries], own))(own)
            diagonal[hessian.entries], bounds[hessian.entries] = 0, np.inf
        for slot in self.order:
            change = self._changes[slot]
            self._yy[: self._filled, slot] = self._products(change, change)[1]
        return gap + _lbfgs.inner(np.divide(slope, bounds, out=bounds), slope) / 2

    def _invert(self, diagonal: Floats) -> None:
        """Turn the Hessian's diagonal into D, which is 1 / sqrt(penalty + curvature).

        Without the root it would overcorrect, since frequent features are nearly sums of rare ones.
        """
        problem, layout, squares = self._problem, self._problem.layout, self._problem.moments[1]
        if not problem.l1:
            problem.shared_by_labels(diagonal)
        penalties = layout.per_entry(problem.penalty_curvatures(1))
        if squares.min() == squares.max() == 1:
            diagonal += penalties
            np.reciprocal(np.sqrt(diagonal, out=diagonal), out=diagonal)
        else:  # the root is taken of the curvature that values of 1 would have
            roots = np.sqrt(diagonal / layout.per_entry(squares) + penalties)
            np.divide(roots, diagonal + penalties, out=diagonal)

    def remember(self, values: Floats, old: Floats, gradient: Floats, old_gradient: Floats) -> None:
        free = [slot for slot in range(PAIRS) if slot not in self.order]
        slot = free[0] if free else self.order.pop(0)
        pair = self._moves[slot], self._changes[slot]
        vectors = values, old, gradient, old_gradient
        in_slices(self._problem, _lbfgs.differences, *vectors, self._problem.l1 > 0, *pair)
        self._filled = max(self._filled, slot + 1)
        self.order.append(slot)

    def direction(self, values: Floats, slope: Floats, out: Floats) -> float:
        """Write the direction, and return the objective's derivative along it."""
        filled, order, hessian = self._filled, self.order, self.hessian
        sy, yy = self._sy[:filled, :filled], self._yy[:filled, :filled]
        sg, yg = np.zeros((2, filled))
        moves, changes = self._moves[:filled], self._changes[:filled]
        if order:
            newest = order[-1]
            sg, yg, sy[:, newest], yy[:, newest] = self._products(slope, changes[newest])
            yy[newest] = yy[:, newest]
            if not sy[newest, newest] > 0:
                order.pop()  # no curvature: rounding, or a loss that is not convex
            elif yy[newest, newest] > 0:
                self._rescale(newest)
        yg, yy = self._scale * yg, self._scale * yy
        if hessian:
            entries = hessian.entries
            free = self._free(values[entries], slope[entries])
            vectors = np.vstack([changes[:, entries], slope[entries]])
            solved = hessian.solve(vectors, free)
            products = np.einsum("in,jn->ij", vectors[:-1], solved)
            yg, yy = yg + products[:, -1], yy + products[:, :-1]
        # The two parts of H0 overlap, so their sum is scaled to fit the newest pair too.
        fit = 1.0
        if hessian and order:
            fit = float(
                np.clip(sy[order[-1], order[-1]] / (yy[order[-1], order[-1]] + TINY), 0.1, 1)
            )
        a, b = _two_loops(order, sg, fit * yg, sy, fit * yy)
        at_zero = values if self._problem.l1 else None
        derivative = self._sum(
            _lbfgs.combine_history,
            *(moves, changes, self._diagonal, slope, b, -a, fit * self._scale, at_zero, out),
        )
        if hessian:
            step = fit * np.einsum("i,in", np.append(a, -1), solved)
            step -= np.einsum("i,in", b, moves[:, entries])
            if self._problem.l1:
                step = hessian.keep_signs(step, values[entries], slope[entries], free)
            out[entries] = step
            derivative = _lbfgs.inner(out, slope)
        return float(derivative)

    def _rescale(self, slot: int) -> None:
        """Scale D so that it fits the newest pair. The Hessian's part has its true scale."""
        product = self._sy[slot, slot]
        if self.hessian:
            move, change = (v[slot, self.hessian.entries] for v in (self._moves, self._changes))
            product = min(product, product - _lbfgs.inner(move, change))
        if product > 0:
            self._scale = product / self._yy[slot, slot]


def _two_loops(
    order: list[int], sg: Doubles, yg: Doubles, sy: Doubles, yy: Doubles
) -> tuple[Doubles, Doubles]:
    """Return a and b, for the direction -H0 (g - a.y) - b.s. `yg` and `yy` include H0."""
    a, b = np.zeros((2, len(sg)))
    for i in reversed(order):
        a[i] = (sg[i] - sy[i] @ a) / sy[i, i]
    for i in order:
        b[i] = a[i] - (yg[i] - yy[i] @ a + b @ sy[:, i]) / sy[i, i]
    return a, b
