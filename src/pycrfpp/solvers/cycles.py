"""The order of the stochastic solver's work. dual.py explains the method.

A *cycle* is a pass over the blocks in random order, and then some rounds of revisits to blocks that
are drawn by their part of the duality gap (Osokin et al., 2016).

The first blocks meet weights that know nothing, and so store huge residuals. Those would linger for
several cycles, and drive the centres of frequent rows far past their optimum. So training begins
with *warm-ups* on small samples, after each of which the residuals are thrown away.
"""

import math
import random

import numpy as np

from pycrfpp.solvers.problem import TINY
from pycrfpp.solvers.team import Team
from pycrfpp.support.arrays import Doubles, Longs, arange

# These were chosen together on five corpora, and the time changes little around them.
_IGNORED_TOKENS = 0.015  # a token with less than this share of the mean gap is not updated
_SETTLED_BLOCKS = 0.1  # a block with less than this share of the mean gap sits out some passes,
_SETTLED_PERIOD = 4  # and is visited in one of this many
_WARM_UPS = 1 / 128, 1 / 24, 1 / 8  # shares of the blocks
_REVISITS = 0.6  # of a pass, in each cycle
_SMALLEST_ROUND, _LARGEST_ROUND = 0.025, 0.2  # shares of the blocks
_PASS_RATE, _ROUND_RATE = 2.0, 0.6  # how far the centres move in a pass, and in the largest round
_BALANCE = 0.8  # the aim for the centres' part of the gap, over that of the stale residuals
_STRONG_L2_BALANCE = 0.5  # where the L2 term holds the rare rows, the residuals settle faster
# Under a weak penalty, the centres can outrun the blocks that are seldom visited, and the gap then
# swings. Once it has risen by this factor, no block sits out, rounds are large, and centres slower.
_RISE, _CAUTIOUS_BALANCE = 1.5, 1.5
# Under L1 a rise comes from a few hard blocks, which need the small rounds: with large ones the gap
# never closes. So there the centres only slow down, by this factor.
_L1_PACE = 0.65
# Under a weak L1 term, the first cycles' estimate of the centres' part is many times too large. To
# level it would leave the weights with nothing to hold them.
_LEAST_L1_SCALE = 0.25
# While the residuals are far out of date, they can drive the transitions to several times their
# optimum. That takes many cycles to undo, and sends the lattice to log space. So their centres have
# a bound, which grows in each cycle by a little, and by the logarithm of the gap's fall.
_FIRST_BOUND, _BOUND_GROWTH = 8.0, 0.2
_FASTEST_FALL = 12  # of the gap in a cycle; a faster one is a swing, and will not last
_BLOCK_BITS = 32  # enough to number the blocks of 100 billion tokens


class Cycles:
    """What lasts from one cycle to the next, even if the state is given other rows between them.

    `cold` says that the weights start from zero.
    """

    def __init__(self, cold: bool) -> None:
        self._random = random.Random(0)  # to import NumPy's takes as long as a small corpus does
        self._done, self._stale, self._pull = 0, 0.0, 0.0
        self._cold, self._cautious, self._pace = cold, False, 1.0

    def run(self, team: Team, enough: float) -> float:
        """Make a cycle, and return an estimate of the duality gap. End early if it is `enough`."""
        state, before = team.state, self._stale + self._pull
        if self._done:
            growth = self._growth(strong_l2=state.centred_rows < len(state.steps))
            if state.l1:
                growth = max(growth, _LEAST_L1_SCALE / state.proximal_scale)
            state.proximal_scale *= growth
            team.move_frequent_centres(0, growth)
            team.move_rare_centres(1, growth)
        else:
            self._warm_up(team)
        self._make_pass(team)
        least = before / _FASTEST_FALL
        share = _LARGEST_ROUND if self._cautious else _round_share(state.gaps.astype(float))
        for _ in range(round(_REVISITS / share)):
            if max(least, state.gaps.sum(dtype=float)) <= enough and self._measure(team) <= enough:
                break
            self._revisit(team, share)
        gap = self._measure(team)
        if 0 < gap < before:
            state.transition_bound += math.log(before / gap)
        state.transition_bound += _BOUND_GROWTH
        self._done += 1
        if self._done > 2 and gap > _RISE * before:
            self._cautious, self._pace = (False, _L1_PACE) if state.l1 else (True, 1.0)
        return max(least, gap)

    def _warm_up(self, team: Team) -> None:
        """No gaps are known yet, so each sample also gives the threshold for what follows it."""
        state, count = team.state, len(team.state.blocks)
        if self._cold:
            state.transition_bound = _FIRST_BOUND
        for share in _WARM_UPS:
            blocks = self._shuffled(arange(count))[: int(share * count)]
            if len(blocks):
                team.sweep(blocks, 0)
                tokens = np.sum(state.blocks.starts[blocks + 1] - state.blocks.starts[blocks])
                state.threshold = _IGNORED_TOKENS * state.gaps[blocks].sum(dtype=float) / tokens
                if self._cold:
                    state.restart()

    def _make_pass(self, team: Team) -> None:
        state, visits_all = team.state, self._cautious or not self._done
        unsettled = state.gaps >= (0 if visits_all else _SETTLED_BLOCKS * state.gaps.mean())
        unsettled[self._done % _SETTLED_PERIOD :: _SETTLED_PERIOD] = True
        # In the first pass the weights go too far for the centres to follow.
        rate = self._pace * _PASS_RATE if self._done else 0
        team.sweep(self._shuffled(np.flatnonzero(unsettled)), rate)
        state.threshold = _IGNORED_TOKENS * state.gaps.sum(dtype=float) / state.corpus.tokens

    def _revisit(self, team: Team, share: float) -> None:
        gaps = team.state.gaps.astype(float)
        # The smallest keys are a draw without replacement, in proportion to the gaps.
        keys = -np.log(self._uniform(len(gaps))) / (gaps + TINY)
        size = int(share * len(gaps))
        chosen = np.sort(np.argpartition(keys, size)[: size + 1])
        rate = self._pace * _ROUND_RATE * (share / _LARGEST_ROUND) ** 0.5
        team.sweep(self._shuffled(chosen), rate)

    def _uniform(self, count: int) -> Doubles:
        """Return random numbers between 0 and 1."""
        numbers: Doubles = np.frombuffer(self._random.randbytes(4 * count), "<u4") + 0.5
        return numbers / 2**32

    def _shuffled(self, blocks: Longs) -> Longs:
        """Sort the blocks with random high bits, which leave no two keys equal."""
        keys = np.frombuffer(self._random.randbytes(8 * len(blocks)), "<i8") << _BLOCK_BITS | blocks
        order: Longs = np.sort(keys) & (1 << _BLOCK_BITS) - 1
        return order

    def _measure(self, team: Team) -> float:
        self._stale = float(team.state.gaps.sum(dtype=float))
        self._pull = team.state.gap_of_centres(team.workers)
        return self._stale + self._pull

    def _growth(self, strong_l2: bool) -> float:
        """Return the factor for the proximal weights that brings the gap's parts nearer to level.

        The power and the bounds keep the change gentle, as the gap is only an estimate.
        """
        balance = _STRONG_L2_BALANCE if strong_l2 else _BALANCE
        balance = _CAUTIOUS_BALANCE if self._cautious else balance
        wanted = (balance * self._stale / (self._pull + TINY)) ** 0.35
        return float(min(max(0.5, wanted), 2)) if self._done > 1 else 1


def _round_share(gaps: Doubles) -> float:
    """Return the share of the blocks that holds most of the gap.

    Where a few blocks hold it, many small rounds do more than a few large ones.
    """
    effective = float(gaps.sum()) ** 2 / (float(np.square(gaps).sum()) + TINY)
    return min(max(_SMALLEST_ROUND, effective / len(gaps)), _LARGEST_ROUND)
