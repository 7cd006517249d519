"""The stochastic solver on a cluster. Read solvers/dual.py first.

The weights follow from the stored residuals and the centres, as they do on one machine. Each of the
K workers visits the blocks of its shard with a K-th of the penalty and of the proximal term. That
moves its copy of the weights K times as far as its residuals call for, as if the other shards did
the same. The mean of the copies is then exactly right for all the residuals together. This is
CoCoA+ (Ma et al., 2015).

After each mean the centres move to the new weights, which makes it a form of consensus ADMM (Boyd
et al., 2011), with the proximal weights for that method's penalty parameter. If they are too small
the shards disagree, and if too large all move slowly. So they are rescaled to keep the two parts of
the duality gap level. The stale residuals' part is measured at the mean, for at its own copy each
shard would hide the disagreement.

The frequent rows are the slowest to settle, but they are few. So a *round*, which is one pass over
every shard, is cut into *stretches*. The frequent rows are averaged after each stretch, and their
centres move with momentum. The other rows are averaged once, at the end of the round.

A worker's residuals are lost with it. Every step is repeatable, so they are rebuilt by making all
the rounds again, and the model is the same as if nothing had happened.
"""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from itertools import count, islice

import numpy as np

from pycrfpp.distributed.cluster import Future, Slot
from pycrfpp.distributed.shard import Gradient
from pycrfpp.distributed.shard_solver import (
    STRETCHES,
    ShardSolver,
    StateLostError,
    Whole,
    begin,
    take_turn,
)
from pycrfpp.distributed.tree import Leaf, Tree
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers import dual
from pycrfpp.solvers.dual_state import ProximalWeights
from pycrfpp.solvers.problem import TINY, Evaluation, Problem, Step, fraction_done
from pycrfpp.solvers.stopping import StoppingRule
from pycrfpp.support.arrays import Floats

# These were chosen together on five corpora, and the rounds change little around them.
_FREQUENT = 30  # a row that fires more often is averaged after every stretch
_FIRST_GROWTH = 3.0  # shards need larger proximal weights than one machine does
_RARE_RATE = 1.5  # how far the other rows' centres move in a round; near 2 they swing to and fro
_MOMENTUM = 0.6  # the share of a frequent row's last move that its centre makes again
_FIRST_MOMENTUM = 5  # the stretch at which that starts; earlier moves are too large to repeat
_RISE = 1.2  # a gap that grows by this factor shows that the centres overshot
# Centres that overshoot pull with almost no force for a round, while the minimum is still far off.
# So their part of the gap is trusted to fall by only this factor in a round.
_FASTEST_FALL = 5
_BALANCE = 2.5  # the aim for the centres' part of the gap, over that of the stale residuals
_LEAST_GROWTH, _MOST_GROWTH = 0.7, 2.0  # the first rounds' large pulls soon pass by themselves
_ATTEMPTS = 6  # where workers are lost this often, L-BFGS is better: it never has to start again


class _Solvers:
    """The driver's handle on the shards' solvers, for one attempt."""

    def __init__(self, tree: Tree, problem: Problem) -> None:
        self._tree, self._turns, cluster = tree, count(), tree.cluster
        cluster.settle()
        self._slots, futures = {}, []
        for leaf, _ in tree.leaves:
            slot = self._slots[leaf.home] = cluster.submit(leaf.home, Slot)
            own = slot, leaf.shard, leaf.layout, Whole.of(problem, leaf.rows, len(tree.leaves))
            futures.append(cluster.submit(leaf.home, begin, *own, pinned=True))
        applies, partial, cut_shares = zip(*cluster.results(futures), strict=True)
        self.apply, self.have_partial_labels = all(applies), any(partial)
        self.cut_share = max(cut_shares)

    def call(
        self,
        method: Callable[..., Gradient],
        *arguments: object,
        values: Floats | None = None,
        target: Floats | None = None,
    ) -> Evaluation:
        """Call a method of each `ShardSolver`, with its rows of any `values` first."""
        cluster, turn = self._tree.cluster, next(self._turns)
        if not cluster.has_all_homes():
            raise StateLostError

        def submit(leaf: Leaf, own: Future) -> Future:
            task = self._slots[leaf.home], turn, method, *([] if own is None else [own]), *arguments
            return cluster.submit(leaf.home, take_turn, *task, pinned=True)

        units = None if values is None else self._tree.units(values)
        return self._tree.exchange(submit, units, target)

    def evaluate(
        self,
        weights: Weights,
        target: Floats | None = None,
        curvature: bool = False,
        count_errors: bool = False,
    ) -> Evaluation:
        """Serve as the loss of the weights that were sent last, without sending them again."""
        assert target is None
        return self.call(ShardSolver.evaluate, count_errors)


def minimise(tree: Tree, problem: Problem) -> Generator[Step, None, tuple[Floats, bool]]:
    """Yield the best weights so far, and return as `dual.minimise` does."""
    best, yielded = np.zeros(len(problem.layout.values), np.float32), 0
    for _ in range(_ATTEMPTS):
        try:
            for step in islice(_attempt(tree, problem), yielded, None):
                best, yielded = step.values, yielded + 1
                yield step
        except StateLostError:
            continue
        break
    return best, yielded > 0


def _attempt(tree: Tree, problem: Problem) -> Iterator[Step]:
    """Start from zero, and yield a step whenever the objective is computed."""
    solvers = _Solvers(tree, problem)
    if not solvers.apply:
        return
    problem = replace(problem, loss=solvers)
    state, rule = ProximalWeights(problem), StoppingRule(problem, solvers.cut_share)
    best, lowest = np.zeros_like(state.centres), Evaluation(math.inf, 0, 0)
    for gap, pull in _rounds(solvers, problem, state):
        due = rule.is_due(gap)
        if rule.stalled:
            return
        if not (due or problem.watched):
            continue
        found = problem.evaluate(state.weights.values)
        if not math.isfinite(found.value):
            return
        if found.value < lowest.value:
            best[:], lowest = state.weights.values, found
        if due:
            if rule.is_near(gap):  # the small sample may have been a lucky one
                gap = solvers.call(ShardSolver.confirm_gap).value + pull
            rule.compare(gap + (state.gap_of_outliers() if state.l1 else 0), found.value)
        near = rule.distance <= rule.tolerance
        certain = near and not solvers.have_partial_labels
        certain = certain and dual.is_certain(problem, state, lowest.value)
        yield Step(best, lowest, fraction_done(rule.distance, rule.tolerance), converged=certain)
        if near:
            return


class _Centres:
    """Moves the frequent rows' centres in the driver's copy of the weights."""

    def __init__(self, problem: Problem, state: ProximalWeights) -> None:
        self._state, edges = state, problem.edge_rows
        count = edges + int(np.count_nonzero(problem.counts[edges:] > _FREQUENT))
        self.frequent, self.rare = range(count), range(count, len(state.steps))
        self.frequent_values = slice(state.weights.start_of(count))
        self._last_move = np.zeros_like(state.centres[self.frequent_values])

    def move_frequent(self, momentum: float) -> None:
        """Move their centres to the weights, and further if they went the same way last time.

        Only `unshrunk` follows, which is what the workers are sent.
        """
        state, values, rows = self._state, self.frequent_values, slice(len(self.frequent))
        move = state.weights.values[values] - state.centres[values]
        move += np.where(move * self._last_move > 0, momentum * self._last_move, np.float32(0))
        state.centres[values] += move
        following = state.proximal_weights[rows] * state.steps[rows]
        state.unshrunk.values[values] += state.weights.per_entry(following) * move
        self._last_move = move


def _rounds(
    solvers: _Solvers, problem: Problem, state: ProximalWeights
) -> Iterator[tuple[float, float]]:
    """After each round, yield an estimate of the duality gap, and the centres' part of that."""
    centres, values = _Centres(problem, state), state.unshrunk.values
    change, frequent = np.empty_like(values), values[centres.frequent_values]
    rate, growth, momentum, last_gap = 0.0, _FIRST_GROWTH, _MOMENTUM, math.inf
    trusted = 0.0
    for done in count():
        # The workers will do the same with their copies.
        state.move_centres(problem.workers, centres.frequent, 0, growth)
        state.move_centres(problem.workers, centres.rare, rate, growth)
        for stretch in range(STRETCHES):
            centres.move_frequent(momentum if done * STRETCHES + stretch >= _FIRST_MOMENTUM else 0)
            summed = change if stretch == STRETCHES - 1 else change[: len(frequent)]
            solvers.call(ShardSolver.visit, stretch, rate, growth, values=frequent, target=summed)
            values[: len(summed)] += summed
            state.shrink()
        stale = solvers.call(ShardSolver.receive, values=values).value
        pull = state.gap_of_centres(problem.workers)
        trusted = max(pull, trusted / _FASTEST_FALL)
        yield stale + trusted, trusted
        if done > 2 and stale + pull > _RISE * last_gap:
            momentum /= 2
        # The power and the bounds keep the change gentle, as the gap is only an estimate.
        wanted = min(max(_LEAST_GROWTH, (_BALANCE * stale / (pull + TINY)) ** 0.35), _MOST_GROWTH)
        # The first round goes too far for its gap to be a guide, or for the centres to go past it.
        rate, growth = (_RARE_RATE, wanted) if done else (1.0, 1.0)
        last_gap = stale + pull
