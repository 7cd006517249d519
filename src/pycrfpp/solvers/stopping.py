"""When the stochastic solver should look at its objective, stop, or give up."""

import math

from pycrfpp.solvers.problem import TINY, Problem


class StoppingRule:
    """Judges the distance to the minimum by the gap, held against what the objective did."""

    def __init__(self, problem: Problem) -> None:
        self.tolerance = 3 * problem.tolerance  # CRF++ too stops after three changes of `eta`
        self.distance = 1.0
        # The distance is taken to be at least this share of the gap. An L1 term, or feature values
        # over 1, make the gap an estimate where it is otherwise nearly a bound.
        self._least = 0.7 + problem.l1 / (problem.l1 + problem.l2.max())
        self._least *= 3 if problem.moments[1].max() > 1 else 1
        self._share, self._lowest, self._setbacks = self._least, math.inf, 0
        self._cycle = self._halved_cycle = self._last_cycle = 0
        self._halved_gap = self._last_gap = self._last_value = math.inf

    @property
    def stalled(self) -> bool:
        return self._cycle > 30 + 2 * self._halved_cycle or self._setbacks > 5

    def is_due(self, gap: float) -> bool:
        """Note a cycle's gap, and say whether it is time to look at the objective."""
        self._cycle += 1
        if gap < self._halved_gap / 2:
            self._halved_gap, self._halved_cycle = gap, self._cycle
        promising = gap <= self._last_gap / 10 or self._share * gap <= self.tolerance * self._lowest
        return promising or not math.isfinite(gap) or self._cycle >= 4 + 1.15 * self._last_cycle

    def compare(self, gap: float, value: float) -> None:
        self._setbacks = 0 if value < self._lowest else self._setbacks + 1
        self._lowest = min(value, self._lowest)
        if self._last_cycle:
            fall = max(self._last_gap - gap, gap / 2) + TINY
            self._share = max(self._least, abs(self._last_value - value) / fall)
            self.distance = max(self._share * gap, value - self._lowest) / (self._lowest + TINY)
        self._last_cycle, self._last_gap, self._last_value = self._cycle, gap, value
