"""L-BFGS in float32, orthant-wise under L1 (Andrew and Gao, 2007).

It has converged when the objective has stopped falling and the gradient shows that little is left
to gain. history.py gives the directions, and the bound on what is left.
"""

import math
from collections.abc import Generator

import numpy as np

from pycrfpp.solvers import _lbfgs
from pycrfpp.solvers.history import PAIRS, History, in_slices
from pycrfpp.solvers.line_search import Point, safe_length, search
from pycrfpp.solvers.problem import TINY, Problem, Step, fraction_done
from pycrfpp.support.arrays import Floats

VECTORS = 2 * PAIRS + 8  # arrays as large as the weights, which this solver allocates
_TRIALS = 12  # lengths for one step; a smooth objective seldom needs three


def minimise(problem: Problem, start: Floats) -> Generator[Step, None, Floats]:
    """Yield a step an iteration. If it cannot converge, return the weights for another solver."""
    history, l1, values = History(problem), problem.l1, start.copy()
    trial, gradient, trial_gradient, direction, slope = (np.empty_like(start) for _ in range(5))
    current = tried = problem.evaluate(values, gradient)
    objectives, stuck = [current.value], False
    noise = 1e-7 * problem.tokens  # how far rounding can move the loss: float32 has seven digits
    next_refresh = next_test = level_since = probes = 0

    def probe(length: float) -> Point:
        nonlocal tried, probes
        in_slices(problem, _lbfgs.advance, values, direction, length, l1 > 0, trial)
        tried, probes = problem.evaluate(trial, trial_gradient), probes + 1
        parts = in_slices(problem, _lbfgs.slope_along, trial, trial_gradient, l1, direction)
        return Point(length, tried.value, sum(parts))

    while True:
        count, recent = len(objectives), _recent_gain(objectives)
        level = recent <= problem.tolerance
        level_since = level_since if level else count
        if l1:
            in_slices(problem, _lbfgs.steepest, values, gradient, l1, slope)
        if stuck or count > next_refresh or (level and count > next_test):
            gap = history.precondition(values, slope if l1 else gradient)
            # Far enough inside the bound, there is no need to wait for the objective to level off.
            allowed = problem.allowed_gap if level or stuck else problem.tolerance / 10
            if gap <= allowed * current.value:
                yield Step(values, current, 1.0, converged=True)
                return values
            # The curvature changes ever more slowly, and each measurement costs a pass or two.
            next_refresh = 2 * count if history.hessian else 3 * count
            next_test = count + 2 + count // 10
        if count > 1 and not stuck:
            yield Step(values, current, fraction_done(recent, problem.tolerance))
        # Give up if the objective has long been level, if few steps have the right length, or if
        # the objective is so small that rounding hides what is left to gain.
        hopeless = count > 2 * level_since + 10 or probes > 2 * count + 2 * _TRIALS
        hopeless |= (level or stuck) and noise > problem.allowed_gap * current.value
        if hopeless or (stuck and not history.order):
            return values
        if stuck:
            history.order.clear()
        derivative = history.direction(values, slope if l1 else gradient, direction)
        length = 1.0 if history.order or derivative >= 0 else min(1, 1 / math.sqrt(-derivative))
        if history.hessian:
            length = min(length, safe_length(values, direction))
        stuck = not search(probe, Point(0, current.value, derivative), length, noise, _TRIALS)
        if not stuck:
            history.remember(trial, values, trial_gradient, gradient)
            values, trial, gradient, trial_gradient = trial, values, trial_gradient, gradient
            current = tried
            objectives.append(min(current.value, objectives[-1]))  # rounding can raise it


def _recent_gain(objectives: list[float]) -> float:
    """Return half of the objective's recent fall, as a share of its value.

    The fall is that of the last fifth of the iterations, or of the last ten if those are more.
    """
    window = max(10, len(objectives) // 5)
    if len(objectives) <= window:
        return math.inf
    return (objectives[-1 - window] - objectives[-1]) / max(objectives[-1], TINY) / 2
