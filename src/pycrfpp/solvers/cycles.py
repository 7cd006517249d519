"""The order of the stochastic solver's work. dual.py explains the method.

A *cycle* is a pass over the blocks in random order, and then some rounds of revisits to blocks that
are drawn by their part of the duality gap (Osokin et al., 2016).
"""

import numpy as np

from pycrfpp.solvers.problem import TINY
from pycrfpp.solvers.team import Team
from pycrfpp.support.arrays import Doubles, Longs

# These were chosen together on five corpora, and the time changes little around them.
_IGNORED_TOKENS = 0.015  # a token with less than this share of the mean gap is not updated
_SETTLED_BLOCKS = 0.1  # a block with less than this share of the mean gap sits out some passes,
_SETTLED_PERIOD = 4  # and is visited in one of this many
_FIRST_STRETCHES = 1 / 256, 1 / 32, 1 / 4  # where they end, as shares of the pass
_REVISITS = 0.6  # of a pass, in each cycle
_SMALLEST_ROUND, _LARGEST_ROUND = 0.025, 0.2  # shares of the blocks
_PASS_RATE, _ROUND_RATE = 2.0, 0.6  # how far the centres move in a pass, and in the largest round
_FIRST_PACE = 0.3  # of that, in the first revisits: the first pass leaves the weights far out
_BALANCE = 0.8  # the aim for the centres' part of the gap, over that of the stale residuals
# Under a weak penalty, the centres can outrun the blocks that are seldom visited, and the gap then
# swings. Once it has risen by this factor, no block sits out, rounds are large, and centres slower.
_RISE, _CAUTIOUS_BALANCE = 1.5, 1.5


class Cycles:
    """What lasts from one cycle to the next, even if the state is given other rows between them."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._done, self._stale, self._pull, self._rare_pull = 0, 0.0, 0.0, 0.0
        self._cautious = False

    def run(self, team: Team) -> float:
        """Make a cycle, and return an estimate of the duality gap."""
        state = team.state
        if self._done:
            growth = self._growth()
            state.proximal_scale *= growth
            team.move_frequent_centres(0, growth)
            self._rare_pull = team.move_rare_centres(1, growth)
        self.visit(team, 1 if self._done else _FIRST_PACE)
        before = self._stale + self._pull
        self._stale = float(state.gaps.sum(dtype=float))
        self._pull = team.move_frequent_centres(0) + self._rare_pull
        self._cautious |= self._done > 2 and self._stale + self._pull > _RISE * before
        return self._stale + self._pull

    def visit(self, team: Team, moving: float) -> None:
        """Make a cycle's pass and revisits, with the frequent rows' centres `moving` so fast."""
        state, count = team.state, len(team.state.blocks)
        unsettled = state.gaps >= (0 if self._cautious else _SETTLED_BLOCKS * state.gaps.mean())
        unsettled[self._done % _SETTLED_PERIOD :: _SETTLED_PERIOD] = True
        order = self._random.permutation(np.flatnonzero(unsettled))
        if self._done:
            team.sweep(order, _PASS_RATE * moving)
        else:
            _first_pass(team, order)
        state.threshold = _IGNORED_TOKENS * state.gaps.sum(dtype=float) / state.corpus.tokens
        share = _LARGEST_ROUND if self._cautious else _round_share(state.gaps.astype(float))
        size, rate = int(share * count), _ROUND_RATE * (share / _LARGEST_ROUND) ** 0.5
        for _ in range(round(_REVISITS / share)):
            # The smallest keys are a draw without replacement, in proportion to the gaps.
            keys = self._random.exponential(size=count) / (state.gaps.astype(float) + TINY)
            chosen = np.sort(np.argpartition(keys, size)[: size + 1])
            team.sweep(self._random.permutation(chosen), rate * moving)
        self._done += 1

    def _growth(self) -> float:
        """Return the factor for the proximal weights that brings the gap's parts nearer to level.

        The power and the bounds keep the change gentle, as the gap is only an estimate.
        """
        balance = _CAUTIOUS_BALANCE if self._cautious else _BALANCE
        wanted = (balance * self._stale / (self._pull + TINY)) ** 0.35
        return float(min(max(0.5, wanted), 2)) if self._done > 1 else 1


def _first_pass(team: Team, order: Longs) -> None:
    """No gaps are known yet, so each stretch of the pass gives the threshold for the next."""
    state = team.state
    for blocks in np.split(order, [int(share * len(order)) for share in _FIRST_STRETCHES]):
        if len(blocks):
            team.sweep(blocks, 0)
            tokens = np.sum(state.blocks.starts[blocks + 1] - state.blocks.starts[blocks])
            state.threshold = _IGNORED_TOKENS * state.gaps[blocks].sum(dtype=float) / tokens


def _round_share(gaps: Doubles) -> float:
    """Return the share of the blocks that holds most of the gap.

    Where a few blocks hold it, many small rounds do more than a few large ones.
    """
    effective = float(gaps.sum()) ** 2 / (float(np.square(gaps).sum()) + TINY)
    return min(max(_SMALLEST_ROUND, effective / len(gaps)), _LARGEST_ROUND)
