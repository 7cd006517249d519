"""When the stochastic solver should look at its objective, stop, or give up."""

import math

from pycrfpp.solvers.problem import TINY, Problem

_FEW_ROWS = 20  # tokens for each row of weights, beyond which passes of L-BFGS are hard to beat
_NOISE = 3  # tolerances; near the minimum the objective wanders by so much, which is no setback
_LARGE_SQUARE = 1e3  # values beyond about 30 are better served by the Hessian that L-BFGS uses


class StoppingRule:
    """Estimates the distance to the minimum as the duality gap times a factor.

    The factor grows if the objective has fallen by more than the gap did, for then the gap was
    too small. `cut_share` is the share of the blocks that begin inside a sequence.
    """

    def __init__(self, problem: Problem, cut_share: float) -> None:
        self.tolerance = 3 * problem.tolerance  # CRF++ too stops after three changes of `eta`
        self.distance = 1.0  # as a share of the objective
        # Under L2 the gap is nearly a bound, and the true distance is about 0.7 of it. An L1 term,
        # or feature values over 1, make it only an estimate, which needs a margin. So do cuts and
        # partial labels: the gap takes the messages, and the marginals that stand in for labels, as
        # fixed, which they are not.
        l1_share = problem.l1 / (problem.l1 + problem.l2.max())
        self._least_factor = 0.7 + 1.3 * max(l1_share**2, cut_share)
        self._least_factor *= 8 if problem.corpus and problem.corpus.label_sets is not None else 1
        self._least_factor *= 3 if problem.moments[1].max() > 1 else 1
        self._factor, self._lowest, self._setbacks = self._least_factor, math.inf, 0
        few_rows = problem.layout.rows * _FEW_ROWS < problem.tokens
        self._impatient = few_rows or problem.moments[1].max() > _LARGE_SQUARE
        self._gaps: list[float] = []  # of each cycle
        self._halved_cycle = self._last_cycle = 0
        self._halved_gap = self._last_gap = self._last_value = math.inf

    @property
    def stalled(self) -> bool:
        """Whether L-BFGS would now be quicker.

        With few features or large values, it is if five cycles do not halve the gap. Otherwise
        this solver leads by far, unless the gap stops halving or the objective keeps rising.
        """
        gaps = self._gaps
        slow = self._impatient and len(gaps) > 5 and gaps[-1] > gaps[-6] / 2
        return slow or len(gaps) > 30 + 2 * self._halved_cycle or self._setbacks > 5

    @property
    def enough(self) -> float:
        """The largest gap that would seem small enough, or 0 if no objective is known yet."""
        return float(self.tolerance * self._lowest / self._factor) if self._last_cycle else 0.0

    def is_near(self, gap: float) -> bool:
        return gap <= self.enough

    def is_due(self, gap: float) -> bool:
        """Note a cycle's gap, and say whether it is time to look at the objective.

        It is when the gap has fallen tenfold or seems small enough, or when the cycles have grown
        by about 15% since the last look. The first cycle's objective would tell nothing.
        """
        self._gaps.append(gap)
        if gap < self._halved_gap / 2:
            self._halved_gap, self._halved_cycle = gap, len(self._gaps)
        overdue = len(self._gaps) >= 4 + 1.15 * self._last_cycle
        fallen = self.is_near(gap) or gap <= self._last_gap / 10
        return (fallen and len(self._gaps) > 1) or overdue or not math.isfinite(gap)

    def compare(self, gap: float, value: float) -> None:
        """Note the objective, and update `distance`."""
        is_setback = value > self._lowest * (1 + _NOISE * self.tolerance)
        self._setbacks = self._setbacks + 1 if is_setback else 0
        self._lowest = min(value, self._lowest)
        if self._last_cycle:
            fall = max(self._last_gap - gap, gap / 2) + TINY
            self._factor = max(self._least_factor, abs(self._last_value - value) / fall)
            distance = max(self._factor * gap, value - self._lowest)
            self.distance = distance / (abs(self._lowest) + TINY)
        self._last_cycle, self._last_gap, self._last_value = len(self._gaps), gap, value
