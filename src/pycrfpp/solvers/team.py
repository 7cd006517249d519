"""Run the stochastic solver's passes on as many threads as pay. dual.py explains the method.

How the blocks are grouped depends only on the corpus. So the weights do not depend on the number of
threads, which may therefore follow the machine's load. _pipeline.pyx defines batches and turns.
"""

import math
import time

import numpy as np

from pycrfpp.solvers._batch_sums import BatchSums
from pycrfpp.solvers._pipeline import GREATEST_DEPTH, Pipeline
from pycrfpp.solvers.blocks import SHORTEST
from pycrfpp.solvers.dual_state import DualState
from pycrfpp.solvers.problem import Problem, token_cost
from pycrfpp.support.arrays import Longs, arange, offsets_of

# The batches under way hold about this factor times the square root of the corpus's tokens. In a
# larger corpus the common rows move more slowly, and can wait longer for an update.
_AHEAD_FACTOR = 0.6
_SMALLEST_BATCH = 96  # tokens: enough for the matrix products
_LARGEST_BATCH = 1024  # tokens: within the cache
_USUAL_BATCH = 512  # smaller ones would leave more than two threads too little between their turns
_TABLE_FLOATS = 1 << 22  # with B macros, in the tables of label pairs that a batch's tokens have
# Multiply-adds. A shorter pass is over too soon to share among threads, so it has only one batch
# under way, with which training also takes fewer passes.
_SHARED_PASS = 1e8
# With more edge features a token, the turns are nearly all the work, and threads would only wait.
_MANY_TABLES = 8
_SLICE = 2e9  # multiply-adds between returns to Python, so that Ctrl-C is prompt
# The sparse products have a sequence in each lane, and lanes stand idle unless the sequences end
# together. So this many blocks at a time are sorted by length.
_SORTED = 128
_CENTRE_MOVES = 4  # in a pass, so that the centres follow the weights smoothly
_SUMMED_FIRINGS = 10  # in a batch, which repay the time that it takes to set a feature aside
_FIRST_REST, _LONGEST_REST = 0.03, 3.0  # seconds on one thread after the others did not pay
# Threads pay only if they beat one alone, which on a busy machine or on distant cores they may not.
# So once in a period, some turns are made alone and timed, after a few that fill the caches.
_TIMING_PERIOD, _UNTIMED_TURNS = 1000, GREATEST_DEPTH
# The median of a few runs counts. One that lost its CPU would make the slowest threads seem to pay.
_TIMED_RUNS, _TIMED_TURNS = 3, 4
_WAKING_SECONDS = 3e-4  # a shorter visit would be nearly over before another thread joined it


def _batch_sums(problem: Problem, state: DualState, batch_tokens: int) -> BatchSums:
    """Without B macros, a batch's changes to the transitions are already one sum."""
    edges = problem.edge_rows
    often = problem.counts[: state.frequent_rows] * batch_tokens >= _SUMMED_FIRINGS * problem.tokens
    ends = np.flatnonzero(often) + 1
    edge_rows = range(ends[ends <= edges].max(initial=0) if state.corpus.edges else 0)
    return BatchSums(state, edge_rows, range(edges, ends.max(initial=edges)))


class Team:
    def __init__(self, problem: Problem, state: DualState) -> None:
        self.workers, self.state = problem.workers, state
        corpus, labels = state.corpus, state.weights.labels
        cost, ahead = token_cost(corpus, labels), _AHEAD_FACTOR * math.sqrt(corpus.tokens)
        depth = min(max(2, int(ahead / _USUAL_BATCH)), GREATEST_DEPTH)
        least = max(_SMALLEST_BATCH, state.weights.batch_tokens)
        self._batch_tokens = max(least, min(int(ahead / depth), _LARGEST_BATCH))
        if corpus.edges:
            most = max(SHORTEST, _TABLE_FLOATS // labels**2)
            self._batch_tokens = min(self._batch_tokens, most)
        many_tables = corpus.edges and len(corpus.edges.rows) > _MANY_TABLES * corpus.tokens
        depth = 1 if many_tables or cost * corpus.tokens < _SHARED_PASS else depth
        self._threads = min(depth, self.workers.count)
        sums = _batch_sums(problem, state, self._batch_tokens)
        self._pipeline = Pipeline(state, sums, depth, self._threads)
        self._alone_until, self._rest = 0.0, _FIRST_REST
        self._pace_alone, self._turns_to_timing = 0.0, 0  # the first is in seconds a turn
        self._slice_tokens = _SLICE / cost
        self._lengths = np.diff(state.blocks.starts)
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
            self._visit(blocks, ends_sweep=blocks is slices[-1])
            state.messages[:] = state.new_messages

    def move_frequent_centres(self, rate: float, growth: float = 1) -> None:
        rare, stop = self.state.rare_edges, self.state.frequent_rows
        for rows in (range(rare.start), range(rare.stop, stop)) if rare else (range(stop),):
            self.state.move_centres(self.workers, rows, rate, growth)

    def move_rare_centres(self, rate: float, growth: float) -> None:
        for rows in self.state.rare_edges, range(self.state.frequent_rows, self.state.centred_rows):
            self.state.move_centres(self.workers, rows, rate, growth)

    def _visit(self, order: Longs, ends_sweep: bool) -> None:
        if self._longest is not None:
            order = order[np.lexsort((self._longest[order], arange(len(order)) // _SORTED))]
        offsets = offsets_of(self._lengths[order])
        bounds = np.flatnonzero(np.diff(offsets[:-1] // self._batch_tokens, prepend=-1))
        bounds = np.append(bounds, len(order))
        sizes = np.diff(offsets[bounds] + bounds)  # a block may hold one token more
        self._pipeline.start(order, bounds, sizes.max(), ends_sweep)
        if self._threads > 1 and time.perf_counter() >= self._alone_until:
            left = self._pipeline.turns - self._time_alone(len(sizes))
            self._turns_to_timing -= left
            if left * self._pace_alone > _WAKING_SECONDS:
                self._run_together(left)
        self._pipeline.run(0, self._pipeline.turns)

    def _time_alone(self, batches: int) -> int:
        """If it is time to find the pace of one thread, make some turns, and return how many."""
        turns = min(_TIMED_TURNS, (batches - _UNTIMED_TURNS) // _TIMED_RUNS)
        if self._turns_to_timing > 0 or turns < 1:
            return 0
        stops, times = [_UNTIMED_TURNS + run * turns for run in range(_TIMED_RUNS + 1)], []
        for stop in stops:
            self._pipeline.run(0, stop)
            times.append(time.perf_counter())
        self._pace_alone = float(np.sort(np.diff(times))[_TIMED_RUNS // 2]) / turns
        self._turns_to_timing = _TIMING_PERIOD
        return stops[-1]

    def _run_together(self, left: int) -> None:
        """The other threads leave as soon as all together fall behind the pace of one."""
        run, turns, began = self._pipeline.run, self._pipeline.turns, time.perf_counter()
        others = [
            self.workers.submit(run, thread, turns, self._pace_alone)
            for thread in range(1, self._threads)
        ]
        run(0, turns)
        for other in others:
            if not other.cancel():
                other.result()
        self._note(paid=time.perf_counter() - began < self._pace_alone * left)

    def _note(self, paid: bool) -> None:
        """Rest the other threads if they were slower than one alone.

        That may cost a few time slices. The rests grow while that recurs, so that on a busy machine
        it costs little in all, and shrink again as the threads succeed.
        """
        if paid:
            self._rest = max(self._rest / 2, _FIRST_REST)
        else:
            self._alone_until = time.perf_counter() + self._rest
            self._rest, self._turns_to_timing = min(3 * self._rest, _LONGEST_REST), 0
