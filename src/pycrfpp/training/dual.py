"""The default solver: stochastic dual coordinate ascent, around anchors that drift.

Each block of tokens stores its residual, the marginals that it last settled on less its labels.
With G the feature sums of the stored residuals, the weights are always the minimum of

    G.w + l1 |w| + l2 w^2 / 2 + inertia (w - anchor)^2 / 2.

A visit moves a block's residual towards what the model now predicts, by the step that is best for
the dual objective, so there is no learning rate (Shalev-Shwartz and Zhang, 2013; for CRFs, Le
Priol et al., 2018). Frequent features would make those steps tiny, so their rows get inertia. The
anchors drift to the weights, which removes the last term in the end, as in a proximal point method.

The duality gap has a part from stale residuals, which more inertia shrinks faster, and a part from
the anchors' pull, which less does. The inertia is rescaled to keep the two in balance.
"""

import copy
import math
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from pycrfpp.features.corpus import Corpus
from pycrfpp.support.arrays import Floats, Longs, offsets_of
from pycrfpp.training.blocks import Blocks
from pycrfpp.training.gauge import Gauge
from pycrfpp.training.problem import TINY, Evaluation, Problem, Step, fraction_done, token_cost
from pycrfpp.training.storage import Storage

VECTORS = 4  # of the weights' size
_EDGE_FLOATS = 1 << 28  # residuals that B macros may always take: 1 GiB
_FREQUENT = 10  # the anchors of rows that fire more often drift all through a pass
_COMMON = 1e-3  # rows that fire at this share of the tokens are likely to repeat in a batch
_REVISITS = (0.2, 0.2, 0.2)  # after a pass, these shares of the blocks are drawn by their gaps
_IGNORED = 0.04  # a token with less than this share of the mean gap is not updated
_LARGEST_TEAM = 8  # each batch is further behind the weights, the more threads share it


def applies_to(problem: Problem, corpus: Corpus) -> bool:
    """Partial labels have no concave dual, and the dual needs a penalty to speak of.

    With B macros the residuals are kept only if they are small, or smaller than L-BFGS's history.
    """
    affordable = max(_EDGE_FLOATS, 15 * len(problem.layout.values))
    if corpus.edges and stored_floats(corpus, problem.layout.labels) > affordable:
        return False
    return corpus.label_sets is None and bool(problem.l1 + problem.l2.max() > 1e-5)


def stored_floats(corpus: Corpus, labels: int) -> int:
    """At most how many residuals are stored. B macros need a table of label pairs a token."""
    return corpus.tokens * labels * (1 + (labels if corpus.edges else 1))


class _State:
    """The arrays that the kernels work on."""

    def __init__(self, problem: Problem, corpus: Corpus, counts: Floats, storage: Storage) -> None:
        layout, labels = problem.layout, problem.layout.labels
        self.corpus, self.l1, self.l2 = corpus, problem.l1, problem.l2
        self.anchors = np.zeros(len(layout.values), np.float32)
        self.weights = layout.with_values(np.zeros_like(self.anchors))
        self.raw = layout.with_values(np.zeros_like(self.anchors)) if self.l1 else self.weights
        self.blocks = blocks = Blocks.of(corpus.sequences, labels)
        self.residuals = storage.zeros((corpus.tokens, labels), np.float32)
        tables = corpus.tokens if corpus.edges else len(blocks) * bool(len(corpus.shared_edges))
        self.pair_residuals = storage.zeros((tables, labels**2), np.float32)
        self.messages = np.zeros((2 * blocks.cuts.max() + 2, labels), np.float32)
        self.new_messages = np.zeros_like(self.messages)
        self.gaps = np.zeros(len(blocks), np.float32)
        self.threshold = 0.0  # a token with a smaller part of the gap is left as it is
        self._describe_rows(problem, counts)

    def _describe_rows(self, problem: Problem, counts: Floats) -> None:
        """Edge rows come first, and then node rows by falling count."""
        edges, tokens = problem.edge_rows, self.corpus.tokens
        means, self._squares = problem.moments
        self.frequent_rows = edges + int(np.count_nonzero(counts[edges:] > _FREQUENT))
        common = edges + np.count_nonzero(counts[edges:] >= tokens * _COMMON)
        counts[:edges] = 1 + 0.5 * counts[:edges] / self.weights.labels  # each follows one label
        # The share of the tokens that have each common row, and then a zero for all rare rows.
        shares = counts[:common] / tokens * (means**2 / self._squares)[:common]
        self.shares = np.append(np.clip(shares, 1e-20, 1), np.float32(0))
        # Near the geometric mean of the penalty's curvature and the data's. This is only where
        # it starts: `_cycles` rescales it.
        self.inertia = 0.15 * np.sqrt(self.l2 + np.float32(self.l1)) * counts**0.4 * self._squares
        self.steps = 1 / (self.l2 + self.inertia)
        # A row's part of the gap is softness * pull^2 / 2. Large values make a row stiffer.
        curvature = self.l2 + np.float32(0.3 * self.l1)
        self.softness = 1 / (curvature * np.sqrt(np.maximum(self._squares, 1)))

    @property
    def vector_stiffness(self) -> tuple[float, float]:
        """What the dense features of a usual token add to its own steps and to its shared ones."""
        if self.corpus.vector_rows is None:
            return 0, 0
        rows = self.corpus.vector_rows[self.corpus.vector_rows >= 0]
        steps = self.steps[rows] * self._squares[rows]
        return float(steps @ (1 - self.shares[rows])), float(steps @ self.shares[rows])


class _Team:
    """Runs the kernels over blocks, with a result that depends only on the number of threads."""

    def __init__(self, problem: Problem, state: _State) -> None:
        self._problem, self._state = problem, state
        cost = token_cost(state.corpus, state.weights.labels)
        worthwhile = int(cost * state.corpus.tokens / 1e7)
        size = max(1, min(problem.workers.count, _LARGEST_TEAM, worthwhile))
        self._members = [problem.kernels.DualWorker(state) for _ in range(size)]
        # Tokens for each thread between updates. More tokens in all make the common rows slower to
        # move, so a larger corpus bears a longer wait.
        share = int(0.8 * math.sqrt(state.corpus.tokens) / max(size, 2))
        self._batch = max(128, state.weights.labels, min(share, 1024))
        self._slice_tokens = 1e9 * size / cost  # a slice ends soon enough for Ctrl-C
        self._lengths = np.diff(state.blocks.starts)
        self._firings = np.diff(state.corpus.states.offsets[state.blocks.starts])
        if edges := state.corpus.edges:
            self._firings += state.weights.labels * np.diff(edges.offsets[state.blocks.starts])

    def sweep(self, order: Longs, drift: float) -> None:
        """Visit these blocks, while the frequent rows' anchors go `drift` of the way."""
        state, tokens = self._state, self._lengths[order].sum()
        slices = min(len(order), max(1, round(4 * drift), math.ceil(tokens / self._slice_tokens)))
        for part in np.array_split(order, slices):
            if drift:
                self.drift(range(state.frequent_rows), drift / slices)
            self._visit(part)
            state.messages[:] = state.new_messages

    def drift(self, rows: range, rate: float, growth: float = 1) -> float:
        """Move some rows' anchors, scale their inertia, and return their part of the gap."""

        def move(start: int, stop: int) -> Any:
            kernel = self._problem.kernels.drift
            return kernel(self._state, rate, growth, rows.start + start, rows.start + stop)

        return float(
            sum(self._problem.workers.over_slices(move, len(rows), self._state.weights.labels))
        )

    def _visit(self, order: Longs) -> None:
        members, offsets = self._members, offsets_of(self._lengths[order])
        parts = np.flatnonzero(np.diff(offsets[:-1] // self._batch, prepend=-1))
        parts = np.append(parts, [len(order)] * (1 + -len(parts) % len(members)))
        blocks = np.diff(parts).max()
        firings = np.diff(offsets_of(self._firings[order])[parts]).max()
        for member in members:
            member.prepare(members, np.diff(offsets[parts]).max() + blocks, blocks, firings)
        barrier = self._problem.kernels.Barrier(len(members))
        try:
            self._problem.workers.map(
                lambda rank: members[rank].run(rank, barrier, order, parts), range(len(members))
            )
        finally:
            barrier.cancel()  # after Ctrl-C, nobody may be left waiting


def _start_from(problem: Problem, state: _State, start: Floats) -> None:
    """Set the residuals and anchors for which these are the weights."""
    layout, values = problem.layout, state.weights.values
    values[:] = start
    # A pass with tiny steps into a spare array stores the residuals, and leaves G there.
    probe, tiny = copy.copy(state), np.float32(2**-50)
    probe.l1, probe.raw = 0, layout.with_values(np.zeros_like(start))
    probe.steps = np.full_like(state.steps, tiny)
    for _ in range(2 if state.blocks.cuts.max() >= 0 else 1):
        _Team(problem, probe).sweep(np.arange(len(state.blocks)), 0)
    sums = probe.raw.values / -tiny
    # Residuals from another C or other data would fling the rare rows far. Keep the share of them
    # that best explains those rows' weights.
    slopes = layout.per_entry(state.l2) * values
    rare = slice(layout.start_of(state.frequent_rows), None)
    active = sums[rare] * (values[rare] != 0)
    explained = -np.einsum("i,i", active, slopes[rare] + state.l1 * np.sign(values[rare]))
    share = np.float32(np.clip(explained / (problem.kernels.squared_norm(active) + TINY), 0, 1))
    for array in (sums, state.residuals, state.pair_residuals):
        array *= share
    slopes += sums
    problem.kernels.steepest(values, slopes, state.l1, state.anchors, 0, len(values))
    if state.l1:
        state.raw.values[:] = values + (state.anchors - slopes) * layout.per_entry(state.steps)
    state.anchors /= layout.per_entry(state.inertia)
    state.anchors += values


def _cycles(problem: Problem, state: _State) -> Iterator[float]:
    """Make a pass and its revisits, again and again. Yield an estimate of the duality gap."""
    team, random, count = _Team(problem, state), np.random.default_rng(0), len(state.blocks)
    frequent, rare = range(state.frequent_rows), range(state.frequent_rows, len(state.steps))
    rare_pull, rate = 0.0, 0.0  # the first cycle moves too far for the anchors to follow
    while True:
        team.sweep(random.permutation(count), rate)
        state.threshold = _IGNORED * state.gaps.sum(dtype=float) / state.corpus.tokens
        for share in _REVISITS:  # a draw without replacement, in proportion to the gaps
            keys = random.exponential(size=count) / (state.gaps.astype(float) + TINY)
            chosen = np.sort(np.argpartition(keys, size := int(share * count))[: size + 1])
            team.sweep(random.permutation(chosen), 1.5 * share * rate)
        stale, pull = float(state.gaps.sum(dtype=float)), team.drift(frequent, 0) + rare_pull
        yield stale + pull
        growth = min(max(0.5, (1.5 * stale / (pull + TINY)) ** 0.35), 2) if rate else 1
        team.drift(frequent, 0, growth)
        rare_pull, rate = team.drift(rare, 1, growth), 1.0


def minimise(
    problem: Problem, corpus: Corpus, counts: Floats, storage: Storage, start: Floats | None
) -> Generator[Step, None, tuple[Floats, bool]]:
    """Yield the best weights so far. If progress stalls, or the end is in doubt, return them for
    another solver, and whether any were yielded.

    Each iteration ends with the exact objective, which costs a pass. So unless the problem is
    `watched`, one lasts until the gap has fallen tenfold.
    """
    state = _State(problem, corpus, counts, storage)
    best, lowest = np.zeros_like(state.anchors), Evaluation(math.inf, 0, 0)
    if start is not None:
        best, lowest = start, problem.evaluate(start)
        _start_from(problem, state, start)
    gauge, yielded = Gauge(problem), False
    for gap in _cycles(problem, state):
        due = gauge.is_due(gap)
        if gauge.stalled:
            break
        if due or problem.watched:
            found = problem.evaluate(state.weights.values)
            if not math.isfinite(found.value):
                break
            if found.value < lowest.value:
                best[:], lowest = state.weights.values, found
            if due:
                gauge.compare(gap, found.value)
            done = fraction_done(gauge.distance, gauge.tolerance)
            near = gauge.distance <= gauge.tolerance
            yield Step(best, lowest, done, converged=near and not problem.has_large_values)
            yielded = True
            if near:  # an outlier holds its feature still, and hides that part of the gap
                break
    return best, yielded
