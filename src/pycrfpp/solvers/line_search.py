"""Find the length of a step that meets the Wolfe conditions (Nocedal and Wright, 2006)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pycrfpp.support.arrays import Reals


class Point(NamedTuple):
    """The objective and its derivative, at some length along a direction."""

    length: float
    value: float
    derivative: float


def safe_length(values: Reals, step: Reals) -> float:
    """Return 1, or less if the step would take a weight far beyond the largest, and beyond 10.

    A step that long has met no curvature, and can gain while it ruins the other weights.
    """
    return min(1.0, max(10.0, float(np.abs(values).max())) / float(np.abs(step).max() or 1))


def search(
    probe: Callable[[float], Point], origin: Point, length: float, noise: float, trials: int
) -> Point | None:
    """Return the point that was probed last, or None if no length gains anything.

    `length` is tried first. `noise` is how far rounding can move the objective.
    """
    low, high = origin, None
    for _ in range(trials if origin.derivative < 0 else 0):
        point = probe(length)
        # 1e-4 and 0.9 are the usual constants. Rounding can hide a gain in the objective, but
        # not in its derivative (Hager and Zhang, 2005).
        gains = point.value < origin.value + 1e-4 * length * origin.derivative
        hidden = point.value < origin.value + noise and point.derivative < -0.9 * origin.derivative
        if not (gains or hidden):
            high = point
        elif point.derivative > 0.9 * origin.derivative:
            return point
        else:
            low = point
        length = 4 * length if high is None else _between(low, high)
    return probe(low.length) if low.value < origin.value else None


def _between(low: Point, high: Point) -> float:
    """Guess where the minimum lies, between a step that is too short and one that is too long."""
    width = high.length - low.length
    excess = high.value - low.value - low.derivative * width  # over the tangent at `low`
    rise = (high.derivative - low.derivative) * width
    if not (0 < excess < math.inf):
        return low.length + 0.1 * width
    share = -low.derivative * width / (2 * excess)  # the minimum of a parabola
    if rise > excess and not 0.35 < excess / rise < 0.65:
        share = 1 - excess / rise  # no parabola, but a kink: where the two tangents cross
    return low.length + width * min(max(share, 0.01), 0.999)
