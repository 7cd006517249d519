"""The mistake-driven trainers: the passes over the data, and when they stop.

MIRA is as CRF++ has it. The averaged perceptron (Collins, 2002), passive-aggressive training (PA)
and AROW are as CRFsuite has them.
"""

from itertools import count

import numpy as np

from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers._lbfgs import inner
from pycrfpp.solvers._mistake_driven import MistakePass
from pycrfpp.solvers.options import SolverOptions
from pycrfpp.solvers.problem import Evaluation, Step, Steps, token_cost
from pycrfpp.support.arrays import Floats, Longs, arange, offsets_of, split_evenly

VECTORS = 5  # of the weights' size: the weights, their history or variances, d and two results


class _Passes:
    def __init__(
        self, corpus: Corpus, weights: Weights, history: Weights | None, options: SolverOptions
    ) -> None:
        self._lengths = np.diff(corpus.sequences)
        dimensions = 0 if corpus.vectors is None else corpus.vectors.shape[1]
        firings = self._lengths * (dimensions + len(corpus.shared_edges))
        for kind in filter(None, (corpus.states, corpus.edges)):
            firings += np.diff(kind.offsets[corpus.sequences])
        self.kernel = MistakePass(corpus, weights, history, firings.max(), options)
        self._slice = int(1e9 / token_cost(corpus, weights.labels)) + 1  # short enough for Ctrl-C
        self.errors = np.zeros(len(self._lengths), np.int64)

    def run(self, order: Longs) -> None:
        self.kernel.loss = self.kernel.violation = self.kernel.capped = 0
        for start, stop in split_evenly(offsets_of(self._lengths[order]), self._slice):
            self.kernel.run(order[start:stop], self.errors)

    def evaluation(self, order: Longs, values: Floats) -> Evaluation:
        errors = self.errors[order]
        norm = inner(values, values)
        return Evaluation(norm, int(errors.sum()), int(np.count_nonzero(errors)))


def train(corpus: Corpus, start: Weights, options: SolverOptions) -> Steps:
    """Yield the weights after each pass over the data. `start` is overwritten."""
    if options.algorithm == "mira":
        return _mira(corpus, start, options)
    return _shuffled_passes(corpus, start, options)


def _mira(corpus: Corpus, weights: Weights, options: SolverOptions) -> Steps:
    """Visit the sequences in order, and skip those that were right `shrinking` times running.

    They all come back after a pass that has nothing to correct. Two such passes in a row end
    the training.
    """
    passes = _Passes(corpus, weights, None, options)
    kernel, streaks = passes.kernel, np.zeros(len(passes.errors), np.int64)
    quiet_passes = 0
    while True:
        order = np.flatnonzero(streaks < options.shrinking)
        passes.run(order)
        streaks[order] = np.where(passes.errors[order], 0, streaks[order] + 1)
        quiet_passes = quiet_passes + 1 if kernel.violation <= 0 else 0
        if quiet_passes:
            streaks.fill(0)
        details = {"visited": len(order), "capped": kernel.capped, "violation": kernel.violation}
        values = weights.values.copy()  # Ctrl-C may stop the next pass, which works in place
        yield Step(values, passes.evaluation(order, values), 0, details, quiet_passes == 2)


def _shuffled_passes(corpus: Corpus, weights: Weights, options: SolverOptions) -> Steps:
    averages = options.averaging and options.algorithm != "arow"
    history = weights.with_values(np.zeros_like(weights.values)) if averages else None
    passes = _Passes(corpus, weights, history, options)
    kernel, sequences = passes.kernel, len(passes.errors)
    iterations = options.iteration_limit
    random = np.random.default_rng(0)
    for iteration in count(1):
        order = random.permutation(arange(sequences))
        passes.run(order)
        steps, fraction = kernel.seen, iteration / iterations
        done = fraction >= 1 or kernel.loss < options.min_loss * sequences
        if not done and not passes.errors.any():
            # The other passes would change no weight, so we can tell the mean without them.
            done, steps = True, iterations * sequences
        if history is None:
            values = weights.values.copy()
        else:
            values = history.values * np.float32(-1 / steps)
            values += weights.values
        details = {"loss": kernel.loss}
        yield Step(values, passes.evaluation(order, values), fraction, details, done)
