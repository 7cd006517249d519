"""MIRA as CRF++ has it, and the averaged perceptron (Collins, 2002)."""

from itertools import count
from typing import Any

import numpy as np

from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers._lbfgs import inner
from pycrfpp.solvers._margin import MistakePass
from pycrfpp.solvers.problem import Evaluation, Step, Steps, token_cost
from pycrfpp.support.arrays import Floats, Longs, offsets_of, split_evenly

VECTORS = 5  # of the weights' size: the weights, their history, two results and a temporary


class _Passes:
    def __init__(self, corpus: Corpus, weights: Weights, history: Weights | None) -> None:
        self._lengths = np.diff(corpus.sequences)
        dimensions = 0 if corpus.vectors is None else corpus.vectors.shape[1]
        firings = self._lengths * (dimensions + len(corpus.shared_edges))
        for kind in filter(None, (corpus.states, corpus.edges)):
            firings += np.diff(kind.offsets[corpus.sequences])
        self.kernel = MistakePass(corpus, weights, history, firings.max())
        self._slice = int(1e9 / token_cost(corpus, weights.labels)) + 1  # short enough for Ctrl-C
        self.errors = np.zeros(len(self._lengths), np.int64)

    def run(self, order: Longs, budgets: Any) -> tuple[int, float]:
        slices = split_evenly(offsets_of(self._lengths[order]), self._slice)
        parts = [self.kernel.run(order[start:stop], budgets, self.errors) for start, stop in slices]
        return sum(part[0] for part in parts), max((part[1] for part in parts), default=0.0)

    def evaluation(self, order: Longs, values: Floats) -> Evaluation:
        errors = self.errors[order]
        norm = inner(values, values)
        return Evaluation(norm, int(errors.sum()), int(np.count_nonzero(errors)))


def mira(corpus: Corpus, start: Weights, c: float, shrinking: int) -> Steps:
    """A sequence's updates add up to at most `c`. One that was right `shrinking` times running is
    skipped, until a pass has nothing to correct. Two such passes in a row end training.
    """
    passes = _Passes(corpus, start, None)
    budgets = np.full(len(passes.errors), c)
    if corpus.sequence_weights is not None:
        budgets *= corpus.sequence_weights
    streaks = np.zeros(len(budgets), np.int64)
    quiet_passes = 0
    while True:
        order = np.flatnonzero(streaks < shrinking)
        cut, violation = passes.run(order, budgets)
        streaks[order] = np.where(passes.errors[order], 0, streaks[order] + 1)
        quiet_passes = quiet_passes + 1 if violation <= 0 else 0
        if quiet_passes:
            streaks.fill(0)
        details = {"visited": len(order), "capped": cut, "violation": violation}
        values = start.values.copy()  # Ctrl-C may stop the next pass, which works in place
        yield Step(values, passes.evaluation(order, values), 0, details, quiet_passes == 2)


def perceptron(corpus: Corpus, start: Weights, iterations: int) -> Steps:
    history = np.zeros_like(start.values)
    passes = _Passes(corpus, start, start.with_values(history))
    random = np.random.default_rng(0)
    for iteration in count(1):
        order = random.permutation(len(passes.errors))
        passes.run(order, None)
        mean = history * np.float32(-1 / passes.kernel.seen)
        mean += start.values
        fraction = iteration / iterations
        done = fraction >= 1 or not passes.errors.any()
        yield Step(mean, passes.evaluation(order, mean), fraction, converged=done)
