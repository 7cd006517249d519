"""The negative log-likelihood of a corpus in this process, and its gradient."""

import math
from functools import partial

from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers._likelihood import Likelihood
from pycrfpp.solvers.packing import PackedWeights
from pycrfpp.solvers.problem import Evaluation, token_cost
from pycrfpp.support.arrays import Floats, split_evenly
from pycrfpp.support.threads import Workers

_SMALLEST_SLICE = 4e6  # multiply-adds: a thread must have more to do than to wake up
_LARGEST_SLICE = 1e9  # multiply-adds, so that Ctrl-C is prompt
_SLICE_RESIDUALS = 1 << 19  # floats, so that they are still in a cache when they are scattered


class LocalLoss:
    """The corpus is cut into slices, whatever the number of threads.

    In each round, every thread evaluates one slice, and then adds all of that round's residuals to
    its own rows of the gradient. So each sum has one order, and there is one copy of the gradient.
    """

    def __init__(self, corpus: Corpus, layout: Weights, workers: Workers) -> None:
        self._layout = layout = PackedWeights.of_layout(layout, corpus)
        labels, self._workers = layout.labels, workers
        work = token_cost(corpus, labels) * corpus.tokens
        residuals = corpus.tokens * max(labels, 8) * (1 + labels * bool(corpus.edges))
        count = max(work / _LARGEST_SLICE, residuals / _SLICE_RESIDUALS)
        count = 8 * math.ceil(count / 8)  # whole rounds on two, four or eight threads
        # Each slice also has to prepare the path scores.
        most = corpus.tokens / (4 * layout.path_rows)
        count = int(max(1, min(count, work / _SMALLEST_SLICE, most)))
        self._slices = split_evenly(corpus.sequences, corpus.tokens // count + 1)
        threads = min(workers.count, len(self._slices))
        self._workspaces = [Likelihood(corpus, layout) for _ in range(threads)]

    def evaluate(
        self,
        weights: Weights,
        target: Floats | None = None,
        curvature: bool = False,
        count_errors: bool = False,
    ) -> Evaluation:
        threads, found = len(self._workspaces), []
        weights = self._layout.with_values(weights.values)

        def evaluate(job: tuple[Likelihood, tuple[int, int]]) -> tuple[float, int, int]:
            return job[0].evaluate(weights, *job[1], target is not None, curvature, count_errors)

        def scatter(workspaces: list[Likelihood], gradient: Weights, part: int) -> None:
            for workspace in workspaces:
                workspace.scatter(gradient, part, threads)

        if target is not None:
            self._workers.over_slices(lambda start, stop: target[start:stop].fill(0), len(target))
        for first in range(0, len(self._slices), threads):
            slices = self._slices[first : first + threads]
            workspaces = self._workspaces[: len(slices)]
            found += self._workers.map(evaluate, zip(workspaces, slices, strict=True))
            if target is not None:
                gradient = weights.with_values(target)
                self._workers.map(partial(scatter, workspaces, gradient), range(threads))
        return Evaluation(*map(sum, zip(*found, strict=True)))
