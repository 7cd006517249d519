"""The threads that run the stochastic solver's passes. dual.py explains the method."""

import math
from typing import Any

import numpy as np

from pycrfpp.solvers.dual_state import DualState
from pycrfpp.solvers.problem import Problem, token_cost
from pycrfpp.support.arrays import Longs, offsets_of

_LARGEST_TEAM = 8  # each batch is further behind the weights, the more threads share it


class Team:
    """Runs the kernels over blocks, with a result that depends only on the number of threads."""

    def __init__(self, problem: Problem, state: DualState) -> None:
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
