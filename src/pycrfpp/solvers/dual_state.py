"""The arrays of the stochastic solver. dual.py explains the method."""

import math
from functools import partial
from typing import Any

import numpy as np

from pycrfpp.solvers._dual import move_centres, sum_steps, weigh_pulls
from pycrfpp.solvers._edge_moves import EdgeResiduals
from pycrfpp.solvers.blocks import Blocks
from pycrfpp.solvers.packing import PackedWeights
from pycrfpp.solvers.problem import TINY, USUAL_WEIGHT, Problem
from pycrfpp.support.arrays import Floats
from pycrfpp.support.threads import Workers

_FREQUENT = 50  # if a row fires more often, its centre moves during a pass, and not only after it
_RARE = 10  # a row that fires no more often may do without a proximal term
_NEEDLESS = 1.5  # it does if its proximal weight would be under this many times the L2 term's
_DRIFT = 4  # the factor by which the steps may change before the curvatures are estimated again
_COMMON = 1e-3  # rows that fire at this share of the tokens are likely to repeat in a batch


def _aligned_zeros(size: int) -> Floats:
    """They start at a cache line, so that no row of 4, 8 or 16 weights lies in two lines."""
    room = np.zeros(size + 16, np.float32)
    return room[-room.__array_interface__["data"][0] % 64 // 4 :][:size]


def _proximal_weights(l1: float, l2: Any, counts: Any, squares: Any) -> Any:
    """Near the geometric mean of the penalty's curvature and the data's.

    This is only where they start: `Cycles` rescales them.
    """
    return 0.2 * np.sqrt(l2 + np.float32(l1)) * counts**0.4 * squares


def needs_all_centres(problem: Problem) -> bool:
    """Whether the L2 term is too weak to hold the rare rows by itself."""
    l2 = problem.l2.max()
    is_weak = _proximal_weights(problem.l1, l2, _RARE, 1) >= _NEEDLESS * l2
    return bool(is_weak or problem.moments[1].max() > 1)


class ProximalWeights:
    """The arrays that belong to rows. A cluster's driver has only these.

    Without `all_centres`, rare rows get no proximal term. Most rows are rare, so that saves much of
    the memory, and the time to move their centres.
    """

    def __init__(self, problem: Problem, all_centres: bool = True) -> None:
        self._all_centres = all_centres
        self.proximal_scale = 1.0  # how far the proximal weights have been rescaled
        self.use_rows(problem)

    def use_rows(self, problem: Problem) -> None:
        """Start weights and centres of zero for the rows of a problem on the same tokens."""
        layout = PackedWeights.of_layout(problem.layout, problem.corpus)
        self.l1, self.l2 = problem.l1, problem.l2
        self.centres = _aligned_zeros(len(layout.values))
        self.weights = self.unshrunk = layout.with_values(_aligned_zeros(len(self.centres)))
        if self.l1:  # the weights as they would be without it
            self.unshrunk = layout.with_values(_aligned_zeros(len(self.centres)))
        self._describe_rows(problem)

    def _describe_rows(self, problem: Problem) -> None:
        """Edge rows come first, and then node rows, each by falling count."""
        edges, tokens, counts = problem.edge_rows, problem.tokens, problem.counts
        means, self._squares = problem.moments
        self.centred_rows = len(counts)
        if not self._all_centres:
            self.centred_rows = edges + int(np.count_nonzero(counts[edges:] > _RARE))
        counts, l2, squares = (a[: self.centred_rows] for a in (counts, self.l2, self._squares))
        counts = counts.copy()
        self.frequent_rows = edges + int(np.count_nonzero(counts[edges:] > _FREQUENT))
        self.rare_edges = range(np.count_nonzero(counts[:edges] > _FREQUENT), edges)
        common = edges + np.count_nonzero(counts[edges:] >= tokens * _COMMON)
        # For each edge feature, the share of the tokens at which it fires.
        self._edge_features = slice(0, edges, self.weights.label_count)
        self._edge_shares = counts[self._edge_features] / np.float32(tokens)
        # A row follows one label. But a feature that reads the input favours a few of its rows.
        many = edges > self.weights.label_count
        counts[:edges] = 1 + counts[:edges] / (4 if many else 4 * self.weights.labels)
        # For each common node feature, the square of its mean value over all tokens.
        self._mean_squared = np.square(counts[:common] / np.float32(tokens) * means[:common])
        self._mean_squared[:edges] = 0
        self.proximal_weights = _proximal_weights(self.l1, l2, counts, squares)
        self.proximal_weights *= self.proximal_scale
        self.steps = self.l2.copy()
        self.steps[: self.centred_rows] += self.proximal_weights
        np.reciprocal(self.steps, out=self.steps)
        # A row's part of the gap is gap_factors * pull^2 / 2, where the pull is the proximal weight
        # times (weight - centre). Large values add to a row's curvature, so its part is smaller.
        curvature = l2 + np.float32(self.l1 / USUAL_WEIGHT)
        self.gap_factors = 1 / (curvature * np.sqrt(np.maximum(squares, 1)))

    def move_centres(self, workers: Workers, rows: range, rate: float, growth: float = 1) -> None:
        """Scale some rows' proximal weights by `growth`, and move their centres."""

        def move(start: int, stop: int) -> None:
            move_centres(self, rate, growth, rows.start + start, rows.start + stop)

        if rate or growth != 1:
            workers.over_slices(move, len(rows), self.weights.labels)

    def gap_of_centres(self, workers: Workers) -> float:
        weigh = partial(weigh_pulls, self)
        return sum(workers.over_slices(weigh, self.centred_rows, self.weights.labels))

    def gap_of_outliers(self) -> float:
        """Return what `gap_factors` miss under L1, where a rare feature's weight is very large.

        The loss is flat so far out. Only the L1 term draws the weight back, and it has far to go.
        """
        start, stop = map(self.weights.start_of, (self.frequent_rows, self.centred_rows))
        entries = start + np.flatnonzero(np.abs(self.weights.values[start:stop]) > USUAL_WEIGHT)
        rows, weights = self.weights.rows_of(entries), self.weights.values[entries].astype(float)
        pulls = self.proximal_weights[rows] * (weights - self.centres[entries])
        factors = 1 / (self.l2[rows] + self.l1 / np.abs(weights))
        return float(np.sum(pulls**2 * (factors - self.gap_factors[rows]))) / 2

    def shrink(self, rows: int | None = None) -> None:
        """Set the weights from `unshrunk`, in all rows or in so many."""
        if self.l1:
            limit = self.weights.per_entry(self.l1 * self.steps[:rows])
            values, weights = (a.values[: len(limit)] for a in (self.unshrunk, self.weights))
            np.clip(values, -limit, limit, out=weights)
            np.subtract(values, weights, out=weights)


class DualState(ProximalWeights):
    """The dual variables, which belong to tokens, and the weights, which follow from them."""

    def __init__(self, problem: Problem, all_centres: bool = True) -> None:
        super().__init__(problem, all_centres)
        corpus, storage, layout = self.corpus, problem.storage, self.weights
        labels = layout.label_count
        known = None if corpus.label_sets is None else corpus.labels
        size = 0 if corpus.edges else layout.block_tokens
        self.blocks = blocks = Blocks.of(corpus.sequences, size, known)
        self.residuals = storage.zeros((corpus.tokens, labels), np.float32)
        # A table of label pairs for each block or, with B macros, a sample of them for each token.
        self.edge_residuals = corpus.edges and EdgeResiduals(blocks.starts, labels, storage)
        self.most_edge_features = np.diff(corpus.edges.offsets).max() if corpus.edges else 0
        tables = 0 if corpus.edges else len(blocks) * bool(len(corpus.shared_edges))
        self.pair_residuals = storage.zeros((tables, layout.pair_rows * labels), np.float32)
        self.messages = np.zeros((2 * blocks.cuts.max() + 2, labels), np.float32)  # two for a cut
        self.new_messages = np.zeros_like(self.messages)
        self.gaps = np.zeros(len(blocks), np.float32)  # each block's, when it was last visited
        self.threshold = 0.0  # a token with a smaller part of the gap is left as it is
        self.curvatures = storage.zeros((corpus.tokens,), np.float32)  # see _proposal.pyx
        self.edge_curvatures = storage.zeros((corpus.tokens * bool(corpus.edges),), np.float32)
        self.overlap = self.edge_overlap = self.edge_gap_factor = 0.0
        self.transition_bound = math.inf  # `Cycles` sets it
        self.guard = np.array([1.0, 0.0])  # a `Guard` of _pipeline.pyx

    def use_rows(self, problem: Problem) -> None:
        assert problem.corpus
        self.corpus = problem.corpus
        super().use_rows(problem)
        self._estimated_at = math.inf  # the sum of the common rows' steps

    def restart(self) -> None:
        """Forget all residuals, but keep what the frequent rows have learnt, in their centres."""
        frequent = slice(self.weights.start_of(self.frequent_rows))
        self.centres[frequent] = self.weights.values[frequent]
        for array in (self.residuals, self.pair_residuals, self.unshrunk.values):
            array.fill(0)
        if self.edge_residuals:
            self.edge_residuals.scale(0)
        following = self._following(self.frequent_rows)
        self.unshrunk.values[frequent] = self.centres[frequent] * following
        self.shrink()

    def restrain_transitions(self) -> None:
        """Bring the centres of the shared transitions within `transition_bound` of zero."""
        rows = 0 if self.corpus.edges else self.rare_edges.stop
        centres = self.centres[: self.weights.start_of(rows)]
        excess = centres - centres.clip(-self.transition_bound, self.transition_bound)
        if excess.any():
            centres -= excess
            self.unshrunk.values[: len(excess)] -= excess * self._following(rows)
            self.shrink(rows)

    def _following(self, rows: int) -> Floats:
        """Return how far each weight of the first rows moves for a unit move of its centre."""
        return self.weights.per_entry(self.proximal_weights[:rows] * self.steps[:rows])

    def estimate_curvatures(self) -> None:
        """Set `curvatures` and `overlap`, unless the steps have changed little since last time."""
        steps = self.steps[: len(self._mean_squared)]
        total = float(steps.sum(dtype=float)) + TINY
        if not 1 / _DRIFT < total / self._estimated_at < _DRIFT:
            self._estimated_at, self.overlap = total, float(np.sum(steps * self._mean_squared))
            rows = np.empty(0, np.int32) if (known := self.corpus.vector_rows) is None else known
            rows = rows[rows >= 0]
            dense = float(np.sum(self.steps[rows] * self._squares[rows]))  # at a usual token
            sum_steps(self.corpus.states, self.steps, dense, self.curvatures)
            if self.corpus.edges:
                steps, shares = self.steps[self._edge_features], self._edge_shares
                self.edge_overlap = float(np.sum(steps * shares**2))
                self.edge_gap_factor = float(np.sum(self.gap_factors[self._edge_features] * shares))
                sum_steps(self.corpus.edges, self.steps, 0, self.edge_curvatures)
