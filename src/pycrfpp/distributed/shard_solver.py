"""A worker's part of the stochastic solver. consensus.py explains the method."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pycrfpp.datasets.layout import dense_layout
from pycrfpp.distributed.cluster import Slot
from pycrfpp.distributed.shard import Gradient, Shard
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers import dual
from pycrfpp.solvers.dual_state import DualState
from pycrfpp.solvers.loss import LocalLoss
from pycrfpp.solvers.precise import LocalPreciseLoss
from pycrfpp.solvers.problem import TINY, Evaluation, Problem
from pycrfpp.solvers.team import Team
from pycrfpp.support.arrays import Doubles, Floats, Longs, arange, realigned
from pycrfpp.support.storage import Storage
from pycrfpp.support.threads import Workers

STRETCHES = 2  # of a round; more would save few rounds, and each costs an exchange
_REVISITS = 0.12  # the share of the blocks that are visited again after a stretch
_FIRST_BLOCKS = 1 / 32  # the share of the very first stretch that is made with no threshold
_IGNORED_TOKENS = 0.04  # a token with less than this share of the mean gap is not updated
_SAMPLE_SHARE, _SAMPLE_BLOCKS = 1 / 8, 4000  # the gap is estimated on the smaller of these
_CONFIRMING_BLOCKS = 30_000  # and on this many before training ends
_NO_VALUE = Evaluation(0.0, 0, 0)


class StateLostError(Exception):
    """A worker no longer has the residuals that the weights follow from."""


class Whole(NamedTuple):
    """What a shard needs of the whole problem. The arrays have the shard's rows alone."""

    edge_rows: int
    l1: float
    l2: Floats
    counts: Floats
    moments: tuple[Floats, Floats] | None  # None if all are 1
    tokens: int
    storage: Storage
    shards: int

    @classmethod
    def of(cls, problem: Problem, rows: Longs, shards: int) -> "Whole":
        means, squares = problem.moments
        moments = (
            None if (means == 1).all() and (squares == 1).all() else (means[rows], squares[rows])
        )
        return cls(
            edge_rows=int(np.searchsorted(rows, problem.edge_rows)),
            l1=problem.l1,
            l2=problem.l2[rows],
            counts=problem.counts[rows],
            moments=moments,
            tokens=problem.tokens,
            storage=problem.storage,
            shards=shards,
        )


class ShardSolver:
    """Holds a shard's residuals, and its copy of the weights and centres of its rows."""

    def __init__(self, problem: Problem, shards: int) -> None:
        self.turn = 0  # how many tasks have used it
        self._problem, self._shards = problem, shards
        self._state = state = DualState(problem)
        # Each shard takes an equal share of the penalty and of the proximal term.
        state.l1, state.l2 = state.l1 / shards, state.l2 / np.float32(shards)
        state.proximal_weights /= shards
        state.steps *= shards
        self._width = state.weights.labels if state.weights.offsets is None else 1
        self._agreed = np.zeros_like(state.centres)  # `unshrunk`, less this shard's unsent changes
        self._random = np.random.default_rng(0)
        order = self._random.permutation(arange(len(state.blocks)))
        self.cut_share = state.blocks.cut_share
        self._stretches = np.array_split(order, STRETCHES)

    def visit(
        self, workers: Workers, frequent: Floats, stretch: int, rate: float, growth: float
    ) -> Gradient:
        """Take the frequent rows' weights, and make a stretch of the pass.

        Before the first stretch, move the centres as the driver did. Return this shard's term of
        the mean change: of all rows after the last stretch, and else of the frequent rows.
        """
        state, values = self._state, self._state.unshrunk.values
        team = Team(self._on(workers), state)
        if stretch == 0:
            state.move_centres(workers, range(len(state.steps)), rate, growth)
            self._agreed[:] = values
        values[: frequent.size] = self._agreed[: frequent.size] = frequent.reshape(-1)
        state.shrink()
        order = self._random.permutation(self._stretches[stretch])
        # At first there is no gap from which to set the threshold, so a few blocks go ahead.
        for blocks in np.split(order, [] if self.turn else [int(_FIRST_BLOCKS * len(order))]):
            self._sweep(team, blocks)
        if self.turn >= STRETCHES:  # after the first round, when every block has its gap
            self._sweep(team, self._random.permutation(self._draw(_REVISITS, 0)[0]))
        sent = slice(None if stretch == STRETCHES - 1 else frequent.size)
        change = values[sent] - self._agreed[sent]
        change /= self._shards
        return _NO_VALUE, change.reshape(-1, self._width)

    def _sweep(self, team: Team, blocks: Longs) -> None:
        """Visit some blocks, and set the threshold from all the gaps that are known by then."""
        state = self._state
        if len(blocks):
            team.sweep(blocks, 0)
            tokens = int(np.diff(state.blocks.starts)[state.gaps > 0].sum())
            state.threshold = _IGNORED_TOKENS * state.gaps.sum(dtype=float) / max(tokens, 1)

    def _draw(self, share: float, evenness: float) -> tuple[Longs, Doubles]:
        """Draw up to about this share of the blocks. Return them, and the chances that they had.

        A block's chance is in proportion to its last gap, plus `evenness` times the mean gap.
        """
        gaps = self._state.gaps.astype(float) + TINY
        chances = np.minimum(share * (gaps / gaps.mean() + evenness) / (1 + evenness), 1)
        blocks = np.flatnonzero(self._random.random(len(gaps)) < chances)
        return blocks, chances[blocks]

    def receive(self, workers: Workers, unshrunk: Floats) -> Gradient:
        """Take the weights that all shards agree on, and estimate the gap there."""
        self._state.unshrunk.values[:] = unshrunk.reshape(-1)
        self._state.shrink()
        return self._stale_gap(workers, min(_SAMPLE_SHARE, _SAMPLE_BLOCKS / len(self._state.gaps)))

    def confirm_gap(self, workers: Workers) -> Gradient:
        """Measure the gap again, on a larger sample: all the blocks, unless they are very many."""
        return self._stale_gap(workers, _CONFIRMING_BLOCKS / len(self._state.gaps))

    def _stale_gap(self, workers: Workers, share: float) -> Gradient:
        """Estimate the residuals' part of the gap from a sample, and leave them as they are.

        Under a weak penalty a few blocks hold most of the gap, and an even sample would miss them.
        So blocks are drawn by their last gaps, and each counts in inverse proportion to its chance.
        """
        blocks, chances = self._draw(share, 1)
        probe = copy.copy(self._state)
        probe.threshold = np.inf  # so no token moves
        probe.messages, probe.new_messages = probe.messages.copy(), probe.new_messages.copy()
        if len(blocks):
            Team(self._on(workers), probe).sweep(blocks, 0)
        return Evaluation(float(np.sum(probe.gaps[blocks] / chances)), 0, 0), None

    def evaluate(self, workers: Workers, count_errors: bool) -> Gradient:
        weights = self._state.weights
        loss = LocalLoss(self._state.corpus, weights, workers)
        return loss.evaluate(weights, count_errors=count_errors), None

    def _on(self, workers: Workers) -> Problem:
        self._problem.workers = workers  # a pool lasts for one task
        return self._problem

    @property
    def threads(self) -> int:
        return self._problem.workers.count


def begin(
    slot: Slot[ShardSolver], shard: Shard, sparse: Weights | None, whole: Whole
) -> tuple[bool, bool, float]:
    """Return whether the solver applies to this shard, whether it has partial labels, and the
    share of its blocks that begin inside a sequence."""
    shard, sparse, arrays = realigned((shard, sparse, (whole.l2, whole.counts, whole.moments)))
    corpus, (l2, counts, moments) = shard.corpus, arrays
    layout, ones = dense_layout(len(l2), shard.labels), np.broadcast_to(np.float32(1), len(l2))
    if sparse:
        layout = sparse.with_values(np.zeros(sparse.start_of(sparse.rows), np.float32))
    workers = Workers(shard.threads)
    problem = Problem(
        LocalLoss(corpus, layout, workers),
        LocalPreciseLoss(corpus),
        layout,
        whole.edge_rows,
        l1=whole.l1,
        l2=l2,
        counts=counts,
        moments=moments or (ones, ones),
        tokens=whole.tokens,
        tolerance=0,  # the driver decides when to stop
        workers=workers,
        corpus=corpus,
        storage=whole.storage,
    )
    if not (len(layout.values) and dual.applies_to(problem, corpus)):
        return False, False, 0
    slot.content = solver = ShardSolver(problem, whole.shards)
    return True, corpus.label_sets is not None, solver.cut_share


def take_turn(
    slot: Slot[ShardSolver], turn: int, method: Callable[..., Gradient], *arguments: object
) -> Gradient:
    """Call a method of the shard's solver. It changes the solver, so it must not run twice."""
    solver = slot.take()
    if solver is None or solver.turn != turn:
        raise StateLostError
    with Workers(solver.threads) as workers:
        result = method(solver, workers, *arguments)
    solver.turn += 1
    slot.content = solver
    return result
