"""Newton's method in float64, which finishes the problems that are too hard for float32.

Each step solves Hessian * step = -gradient by preconditioned conjugate gradients (Nocedal and
Wright, 2006). Half of -gradient.step, the Newton decrement, is the gain that is left.

An L1 term |w| is smoothed to sqrt(w^2 + width^2), with a width that shrinks as the steps converge.
Its curvature comes from a running estimate of each weight's sign, which keeps weights from
overshooting zero (Chan, Golub and Mulet, 1999).
"""

import math
from dataclasses import replace

import numpy as np

from pycrfpp.solvers._lbfgs import inner
from pycrfpp.solvers.hessian import Hessian
from pycrfpp.solvers.line_search import Point, safe_length, search
from pycrfpp.solvers.problem import (
    LEAST_CURVATURE,
    TINY,
    Evaluation,
    Problem,
    Step,
    Steps,
    fraction_done,
)
from pycrfpp.support.arrays import Doubles, Floats, Reals

VECTORS = 40  # of the weights' size in float32
_PRODUCTS = 250  # with the Hessian, for one step
_TRIALS = 60  # lengths for one step; the kink that an outlier makes takes many to find
_IDLE = 50  # steps without gain; an outlier can hold its feature still for log(its size) steps
_MARGIN = 0.03  # of the tolerance: the decrement is too low where the curvature is fading
_WEAK = 1e-3  # a penalty's curvature, under which weights can grow into the hundreds
_NARROW = 2e-4  # weights that belong at zero are about a width from it, and must be easy to tell
_ROUNDING = 5e-4  # the share of the objective that storing the weights as float32 may cost
_NUDGES = 30  # tries at a better rounding, each of which costs a pass


class _Smoothed:
    """The objective with a smooth L1 term."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._smooth = problem, replace(problem, l1=0, count_errors=False)
        # Large values have small weights, so their widths are smaller too.
        self._units = problem.layout.per_entry(np.maximum(problem.moments[1], 1) ** -0.5)
        self.width = 0.01
        self._signs = np.zeros(len(self._units))

    @property
    def widths(self) -> Doubles:
        widths: Doubles = self._units * np.float64(self.width)
        return widths

    def evaluate(self, values: Doubles, gradient: Doubles) -> float:
        value, l1 = self._smooth.evaluate(values, gradient).value, self._problem.l1
        if l1:
            sizes = np.hypot(values, self.widths)
            gradient += l1 * values / sizes
            value += l1 * float((sizes - self.widths).sum())
        return value

    def error(self, values: Doubles) -> float:
        """The duality gap that the smoothing leaves."""
        sizes = np.abs(values)
        return self._problem.l1 * inner(sizes, 1 - sizes / np.hypot(values, self.widths))

    def curvatures(self, values: Doubles) -> Doubles:
        """Of the penalty."""
        problem, sizes = self._problem, np.hypot(values, self.widths)
        bends = np.maximum(1 - self._signs * values / sizes, (self.widths / sizes) ** 2) / sizes
        curvatures: Doubles = problem.layout.per_entry(problem.l2) + problem.l1 * bends
        return curvatures

    def follow(self, values: Doubles, step: Doubles) -> float:
        """Update the signs, and return what the weights that are held near zero could gain.

        A sign beyond 1 means that the loss pulls harder than the L1 term. The smooth term is so
        curved there that the decrement overlooks it.
        """
        problem, sizes = self._problem, np.hypot(values, self.widths)
        signs = (values + (1 - self._signs * values / sizes) * step) / sizes
        self._signs = np.clip(signs, -1, 1)
        pulls = problem.l1 * (signs - self._signs)
        return inner(pulls, pulls / problem.layout.per_entry(problem.penalty_curvatures())) / 2


class _System:
    """The Newton equations at some weights."""

    def __init__(
        self, problem: Problem, hessian: Hessian | None, values: Reals, penalties: Doubles
    ) -> None:
        self._problem, self._hessian, self._penalties = problem, hessian, penalties
        self._weights, layout = problem.layout.with_values(values), problem.layout
        diagonal = np.empty(len(values), np.float32)
        problem.loss.evaluate(layout.with_values(values.astype(np.float32)), diagonal, True)
        self._bounds = penalties + problem.least_curvature * diagonal
        # As in history.py, a root keeps a frequent feature from counting for its whole curvature.
        units = problem.shared_by_labels(diagonal) / layout.per_entry(problem.moments[1])
        roots = np.sqrt(1 + units / layout.per_entry(problem.penalty_curvatures(1)))
        self._diagonal = 1 / (penalties + diagonal / roots)
        if hessian:
            hessian.measure(values, penalties[hessian.entries])
            self._bounds[hessian.entries] = np.inf
            self._large_gain = hessian.gap_bound(LEAST_CURVATURE)

    def _precondition(self, vector: Doubles) -> Doubles:
        out: Doubles = self._diagonal * vector
        if hessian := self._hessian:
            out[hessian.entries] = hessian.solve(vector[None, hessian.entries])[0]
        return out

    def _most_gain(self, slope: Doubles) -> float:
        """Bound what a slope could gain, as the stopping test of L-BFGS does."""
        large = self._large_gain(slope[self._hessian.entries]) if self._hessian else 0
        return large + inner(slope, slope / self._bounds) / 2

    def solve(self, gradient: Doubles, goal: float) -> tuple[Doubles, float]:
        """Return the step, and the most that an exact one could gain.

        The step is rough, unless that is what it takes to tell if the gain is under `goal`.
        """
        step, residual, product = np.zeros_like(gradient), -gradient, np.empty_like(gradient)
        direction = scaled = self._precondition(residual)
        size = first_size = inner(residual, scaled)
        gain, unsolved, held = 0.0, math.inf, 0.0
        if self._hessian and self._hessian.has_outliers:  # what an outlier's curvature may hide
            held = LEAST_CURVATURE * self._large_gain(gradient[self._hessian.entries])
        for count in range(1, _PRODUCTS + 1):
            self._problem.precise.multiply(self._weights, direction, product)
            product += self._penalties * direction
            if not (curvature := inner(direction, product)) > 0:  # partial labels, or no gradient
                return (step, gain + unsolved + held) if gain else (direction, size + held)
            step += size / curvature * direction
            residual -= size / curvature * product
            gain += (latest := size**2 / curvature / 2)
            scaled, previous = self._precondition(residual), size
            size = inner(residual, scaled)
            unsolved = self._most_gain(residual)
            # The test of Nash and Sofer (1990), once the residual is ten times smaller.
            enough = gain > goal and count * latest < 0.1 * gain and size < 0.01 * first_size
            enough |= count >= _PRODUCTS // 5 and gain > 100 * goal  # far off, a rough step will do
            if (enough and unsolved < 10 * gain) or unsolved <= max(goal, held) / 2:
                break
            direction = scaled + size / previous * direction
        return step, gain + unsolved + held


def minimise(problem: Problem, start: Floats) -> Steps:
    """Yield the best weights so far after each step, until they converge or cannot improve."""
    if problem.has_label_parts:
        return
    hessian = Hessian(problem) if len(problem.large_rows) else None
    objective, values = _Smoothed(problem), _shrunk(problem, start.astype(np.float64))
    if hessian:
        hessian.centre(values)
    gradient, trial_gradient, trial = np.empty((3, len(values)))
    value, damping, idle = objective.evaluate(values, gradient), 0.0, 0
    # A weak penalty lets tokens with large values saturate. Until they have, their curvature hides
    # a gain from the decrement, so ever more exact steps must bring the gradient itself down.
    curvatures = problem.penalty_curvatures()
    strict = hessian is not None and bool(curvatures.max() < _WEAK)
    best = Step(start, problem.evaluate(start.astype(np.float64)))

    def probe(length: float) -> Point:
        np.add(values, length * step, out=trial)
        return Point(length, objective.evaluate(trial, trial_gradient), inner(trial_gradient, step))

    while True:
        goal, error = max(problem.tolerance, 1e-9) * abs(value), objective.error(values)
        system = _System(problem, hessian, values, objective.curvatures(values) + damping)
        step, gap = system.solve(gradient, max(_MARGIN * goal / 2 ** (idle * strict), error))
        gap += objective.follow(values, step)
        sharp = error <= goal and (objective.width <= _NARROW or not problem.l1)
        settled = gap <= _MARGIN * goal
        if strict:  # the duality gap itself
            slack = inner(gradient, gradient / problem.layout.per_entry(curvatures)) / 2
            settled &= slack <= problem.allowed_gap * value
        if sharp and not damping and (settled or (gap <= goal and idle >= _IDLE // 2)):
            yield _last_step(problem, hessian, values, objective.widths)
            return
        if idle >= _IDLE:
            return
        origin, noise = Point(0, value, inner(gradient, step)), 1e-15 * (problem.tokens + value)
        found = search(probe, origin, safe_length(values, step), noise, _TRIALS)
        # A long step that had to be cut went where the loss is straight. Damping keeps the next
        # from going so far (Levenberg, 1944).
        if found and found.length < 0.3 and np.abs(step).max() > 10 and gap > goal:
            damping = max(4 * damping, -origin.derivative / inner(step, step))
        else:
            damping = damping / 10 if gap > goal else 0
        idle = 0 if found and value - found.value > goal / 100 else idle + (1 if found else 10)
        if found:
            values[:], gradient[:], value = trial, trial_gradient, found.value
        if gap <= max(goal, error) and not sharp:
            objective.width /= 10
            value, idle = objective.evaluate(values, gradient), 0
        rounded = values.astype(np.float32)
        if (exact := problem.evaluate(rounded.astype(np.float64))).value < best.evaluation.value:
            best = Step(rounded, exact, fraction_done(gap / (abs(value) + TINY), problem.tolerance))
        yield best


def _shrunk(problem: Problem, values: Doubles) -> Doubles:
    """Rounding can lead a solver in float32 far out, from where Newton's steps would be slow."""
    value = problem.evaluate(values).value
    while (smaller := problem.evaluate(values / 2).value) < value:
        values, value = values / 2, smaller
    return values


def _last_step(problem: Problem, hessian: Hessian | None, values: Doubles, widths: Doubles) -> Step:
    """Make the weights those of a model: float32, and under L1 with exact zeros."""
    lowest = problem.evaluate(values).value
    if hessian:
        hessian.centre(centred := values.copy())
        if problem.evaluate(centred).value <= lowest * (1 + problem.tolerance):
            values = centred
    for reach in (30, 3, 0.3) if problem.l1 else ():  # in widths
        sparse = np.where(np.abs(values) < reach * widths, 0, values)
        if problem.evaluate(sparse).value <= lowest * (1 + problem.tolerance):
            values = sparse
            break
    goal = lowest + _ROUNDING * abs(lowest)
    rounded, found = _rounded(problem, values, goal)
    return Step(rounded, found, 1.0, converged=found.value <= goal)


def _rounded(problem: Problem, exact: Doubles, goal: float) -> tuple[Floats, Evaluation]:
    """Round to float32. Then move single weights to their next value, while above the goal."""
    values, (gradient, trial_gradient) = exact.astype(np.float32), np.empty((2, len(exact)))
    found = problem.evaluate(values.astype(np.float64), gradient)
    tried: list[int] = []
    for _ in range(_NUDGES):
        if found.value <= goal:
            break
        gains = np.abs(gradient * np.spacing(values))
        gains[tried] = 0
        entry, trial = int(gains.argmax()), values.copy()
        trial[entry] = np.nextafter(trial[entry], np.float32(-np.inf * np.sign(gradient[entry])))
        tried.append(entry)
        nudged = problem.evaluate(trial.astype(np.float64), trial_gradient)
        if nudged.value < found.value:
            values, found, tried = trial, nudged, []
            gradient, trial_gradient = trial_gradient, gradient
    return values, found
