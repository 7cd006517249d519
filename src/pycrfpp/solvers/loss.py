"""The negative log-likelihood of a corpus in this process, and its gradient."""

import math
from functools import partial
from typing import Any

import numpy as np

from pycrfpp import kernels
from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers.problem import Evaluation, token_cost
from pycrfpp.support.arrays import Floats, split_evenly
from pycrfpp.support.threads import Workers


class LocalLoss:
    """Each thread takes fixed slices and has its own gradient, so every sum has a fixed order."""

    def __init__(self, corpus: Corpus, layout: Weights, workers: Workers) -> None:
        labels, self._workers = layout.labels, workers
        work = token_cost(corpus, labels) * corpus.tokens
        # A thread must have more to do than to wake up, and to clear and add its gradient.
        threads = int(max(1, min(workers.count, work / (4e6 + len(layout.values)))))
        rounds = math.ceil(work / threads / 1e9)  # a slice ends soon enough for Ctrl-C
        slices = split_evenly(corpus.sequences, corpus.tokens // (threads * rounds) + 1)
        self._shares = [slices[thread::threads] for thread in range(min(threads, len(slices)))]
        likelihood = kernels.for_labels(labels).Likelihood
        self._workspaces = [likelihood(corpus, labels) for _ in self._shares]
        self._private: list[Floats] = []

    def evaluate(
        self,
        weights: Weights,
        target: Floats | None = None,
        curvature: bool = False,
        count_errors: bool = False,
    ) -> Evaluation:
        if target is not None and not self._private:
            self._private = [np.empty_like(target) for _ in self._shares[1:]]

        def run(thread: int) -> Any:
            totals, own = np.zeros(3), None
            if target is not None:
                own = weights.with_values([target, *self._private][thread])
                own.values.fill(0)
            for first, last in self._shares[thread]:
                if not self._workers.stopping.is_set():
                    workspace = self._workspaces[thread]
                    totals += workspace.evaluate(weights, first, last, own, curvature, count_errors)
            return totals

        def add_up(total: Floats, start: int, stop: int) -> None:
            for private in self._private:
                total[start:stop] += private[start:stop]

        loss, tokens, sequences = np.sum(self._workers.map(run, range(len(self._shares))), axis=0)
        if target is not None and self._private:
            self._workers.over_slices(partial(add_up, target), len(target))
        return Evaluation(float(loss), int(tokens), int(sequences))
