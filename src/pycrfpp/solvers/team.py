"""Run the stochastic solver's passes on as many threads as pay. dual.py explains the method.

How the blocks are grouped depends only on the corpus. So the weights do not depend on the number of
threads, which may therefore follow the machine's load.
"""

import math
import time
from functools import partial

import numpy as np

from pycrfpp.solvers import _dual
from pycrfpp.solvers._barrier import Barrier
from pycrfpp.solvers.blocks import SHORTEST
from pycrfpp.solvers.dual_state import DualState
from pycrfpp.solvers.problem import Problem, token_cost
from pycrfpp.support.arrays import Longs, arange, offsets_of

# A batch's tokens are about this factor times the square root of the corpus's. In a larger corpus
# the common rows move more slowly, and can bear a longer wait between their updates.
_BATCH_FACTOR = 0.8
_SMALLEST_PORTION = 128  # tokens: enough for the matrix products
_LARGEST_PORTION = 1024  # tokens: within the cache
_USUAL_PORTION = 512  # smaller ones would leave more than two threads too little between barriers
_TABLE_FLOATS = 1 << 22  # with B macros, in the tables of label pairs that a portion's tokens have
# Multiply-adds. A shorter pass is over too soon to share among threads, so its batches have only
# one portion, with which it also takes fewer passes.
_SHARED_PASS = 1e8
_SLICE = 2e9  # multiply-adds between returns to Python, so that Ctrl-C is prompt
# The sparse products have a sequence in each lane, and lanes stand idle unless the sequences end
# together. So this many blocks at a time are sorted by length.
_SORTED = 128
_CENTRE_MOVES = 4  # in a pass, so that the centres follow the weights smoothly
_SUMMED_FIRINGS = 16  # in a batch, which repay the time that it takes to set a feature aside
_FIRST_REST, _LONGEST_REST = 0.03, 3.0  # seconds on one thread after the others did not pay
# Where cores are far apart, threads may lose time without ever stalling. So a few visits are made
# on one thread, to compare: one soon after the first pass, and then ever more seldom.
_FIRST_TRIAL, _TRIAL_GROWTH = 7, 6


def _summed_features(problem: Problem, state: DualState, batch: int) -> list[range]:
    """Return the rows of each feature that needs _batch_sums.pyx, for batches of so many tokens.

    Without B macros, a portion's changes to the transitions are already one sum.
    """
    edges, labels = problem.edge_rows, state.weights.label_count
    often = problem.counts[: state.frequent_rows] * batch >= _SUMMED_FIRINGS * problem.tokens
    tables = np.flatnonzero(often[:edges:labels]) * labels if state.corpus.edges else ()
    nodes = np.flatnonzero(often[edges:]) + edges
    return [range(row, row + labels) for row in tables] + [range(row, row + 1) for row in nodes]


class Team:
    def __init__(self, problem: Problem, state: DualState) -> None:
        self._workers, self.state = problem.workers, state
        corpus, labels = state.corpus, state.weights.labels
        cost, batch = token_cost(corpus, labels), _BATCH_FACTOR * math.sqrt(corpus.tokens)
        portions = 2  # a power of two, so that the usual numbers of threads divide it
        while portions < _dual.LARGEST_TEAM and batch >= 2 * portions * _USUAL_PORTION:
            portions *= 2
        least = max(_SMALLEST_PORTION, state.weights.batch_tokens)
        self._portion_tokens = max(least, min(int(batch / portions), _LARGEST_PORTION))
        if corpus.edges:
            most = max(SHORTEST, _TABLE_FLOATS // labels**2)
            self._portion_tokens = min(self._portion_tokens, most)
        portions = portions if cost * corpus.tokens >= _SHARED_PASS else 1
        summed = _summed_features(problem, state, portions * self._portion_tokens)
        self._portions = [_dual.Portion(state, summed) for _ in range(portions)]
        self._threads = min(portions, 1 << int(math.log2(self._workers.count)))
        self._alone_until, self._rest = 0.0, _FIRST_REST
        self._visits, self._next_trial, self._pace_alone = 0, _FIRST_TRIAL, math.inf
        self._slice_tokens = _SLICE / cost
        self._lengths = np.diff(state.blocks.starts)
        self._firings = np.diff(corpus.states.offsets[state.blocks.starts])
        self._longest = None  # for the sparse products, each block's longest sequence
        if state.weights.pairs and state.weights.pairs.bundles:
            self._longest = np.maximum.reduceat(np.diff(corpus.sequences), state.blocks.sequences)

    def sweep(self, order: Longs, rate: float) -> None:
        """Visit these blocks, while the frequent rows' centres go `rate` of the way."""
        state, tokens = self.state, self._lengths[order].sum()
        wanted = max(1, round(_CENTRE_MOVES * rate), math.ceil(tokens / self._slice_tokens))
        state.estimate_curvatures()
        slices = np.array_split(order, min(len(order), wanted))
        for blocks in slices:
            if rate:
                self.move_frequent_centres(rate / len(slices))
                state.restrain_transitions()
            self._visit(blocks)
            state.messages[:] = state.new_messages

    def move_frequent_centres(self, rate: float, growth: float = 1) -> float:
        rare, stop = self.state.rare_edges, self.state.frequent_rows
        runs = (range(rare.start), range(rare.stop, stop)) if rare else (range(stop),)
        return sum(self.move_centres(rows, rate, growth) for rows in runs)

    def move_rare_centres(self, rate: float, growth: float) -> float:
        runs = self.state.rare_edges, range(self.state.frequent_rows, self.state.centred_rows)
        return sum(self.move_centres(rows, rate, growth) for rows in runs if rows)

    def move_centres(self, rows: range, rate: float, growth: float = 1) -> float:
        """Move some rows' centres, scale their proximal weights, and return their gap."""

        def move(start: int, stop: int) -> float:
            first, last = rows.start + start, rows.start + stop
            return _dual.move_centres(self.state, rate, growth, first, last)

        return float(sum(self._workers.over_slices(move, len(rows), self.state.weights.labels)))

    def _visit(self, order: Longs) -> None:
        if self._longest is not None:
            order = order[np.lexsort((self._longest[order], arange(len(order)) // _SORTED))]
        offsets = offsets_of(self._lengths[order])
        bounds = np.flatnonzero(np.diff(offsets[:-1] // self._portion_tokens, prepend=-1))
        bounds = np.append(bounds, [len(order)] * (1 + -len(bounds) % len(self._portions)))
        blocks, tokens = np.diff(bounds).max(), np.diff(offsets[bounds]).max()
        firings = np.diff(offsets_of(self._firings[order])[bounds]).max()
        for portion in self._portions:
            portion.prepare(tokens + blocks, blocks, firings)  # a block may hold one token more
        self._visits += 1
        began = time.perf_counter()
        if self._visits == self._next_trial:
            self._next_trial *= _TRIAL_GROWTH
        elif self._threads > 1 and began >= self._alone_until:
            done = self._run_together(order, bounds)
            pace = (time.perf_counter() - began) / offsets[-1]
            self._note(paid=done == len(bounds) - 1 and pace < self._pace_alone)
            _dual.run(self._portions, 0, Barrier(1), order, bounds[done:])
            return
        _dual.run(self._portions, 0, Barrier(1), order, bounds)
        self._pace_alone = (time.perf_counter() - began) / offsets[-1]

    def _run_together(self, order: Longs, bounds: Longs) -> int:
        """Return how many portions were done, which is not all of them after a stall."""
        barrier = Barrier(self._threads)
        run = partial(_dual.run, self._portions, barrier=barrier, order=order, bounds=bounds)
        try:
            others = [self._workers.submit(run, thread) for thread in range(1, self._threads)]
            done = run(0)
            for other in others:
                other.result()
        finally:
            barrier.cancel()  # after Ctrl-C, nobody may be left waiting
        return done

    def _note(self, paid: bool) -> None:
        """Rest the other threads if they stalled, or were slower than one alone.

        A stall costs a few time slices. The rests grow while that recurs, so that on a busy machine
        it costs little in all, and shrink again as the threads succeed.
        """
        if paid:
            self._rest = max(self._rest / 2, _FIRST_REST)
        else:
            self._alone_until = time.perf_counter() + self._rest
            self._rest = min(3 * self._rest, _LONGEST_REST)
