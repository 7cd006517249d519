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
from pycrfpp.solvers.cycles import Cycles
from pycrfpp.solvers.dual_state import DualState
from pycrfpp.solvers.loss import LocalLoss
from pycrfpp.solvers.precise import LocalPreciseLoss
from pycrfpp.solvers.problem import Evaluation, Problem
from pycrfpp.solvers.team import Team
from pycrfpp.support.arrays import Floats, Longs, arange, realigned
from pycrfpp.support.storage import Storage
from pycrfpp.support.threads import Workers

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
        self._problem, self._shards, self._cycles = problem, shards, Cycles()
        self._state = state = DualState(problem)
        # Each shard takes an equal share of the penalty and of the proximal term.
        state.l1, state.l2 = state.l1 / shards, state.l2 / np.float32(shards)
        state.proximal_weights /= shards
        state.steps *= shards
        self._width = state.weights.labels if state.weights.offsets is None else 1

    def cycle(self, workers: Workers, rate: float, growth: float) -> Gradient:
        """Move the centres and make a cycle. Return this shard's term of the mean change."""
        state = self._state
        team = Team(self._on(workers), state)
        team.move_centres(range(len(state.steps)), rate, growth)
        change = state.unshrunk.values.copy()
        self._cycles.visit(team, moving=False)
        np.subtract(state.unshrunk.values, change, out=change)
        change /= self._shards
        return _NO_VALUE, change.reshape(-1, self._width)

    def receive(self, workers: Workers, unshrunk: Floats, first: int, stride: int) -> Gradient:
        """Take the weights that all shards agree on, and measure the gap there."""
        self._state.unshrunk.values[:] = unshrunk.reshape(-1)
        self._state.shrink()
        return self.stale_gap(workers, first, stride)

    def stale_gap(self, workers: Workers, first: int, stride: int) -> Gradient:
        """Estimate the residuals' part of the gap from one block in each `stride`."""
        probe = copy.copy(self._state)
        probe.threshold = np.inf  # so no token moves
        probe.gaps = np.zeros_like(probe.gaps)
        probe.messages, probe.new_messages = probe.messages.copy(), probe.new_messages.copy()
        stride = min(stride, len(probe.gaps))
        blocks = arange(len(probe.gaps))[first % stride :: stride].copy()
        Team(self._on(workers), probe).sweep(blocks, 0)
        return Evaluation(stride * float(probe.gaps.sum(dtype=float)), 0, 0), None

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
) -> tuple[bool, bool]:
    """Return whether the solver applies to this shard, and whether it has partial labels."""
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
    if applies := len(layout.values) > 0 and dual.applies_to(problem, corpus):
        slot.content = ShardSolver(problem, whole.shards)
    return applies, corpus.label_sets is not None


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
