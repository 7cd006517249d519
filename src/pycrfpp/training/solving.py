"""Choose the solver for a dataset, and start it."""

import numpy as np

from pycrfpp.arrays import Floats
from pycrfpp.errors import OptionError
from pycrfpp.threads import Workers
from pycrfpp.training import lbfgs, margin
from pycrfpp.training.dataset import Dataset
from pycrfpp.training.memory import require_memory
from pycrfpp.training.options import Options
from pycrfpp.training.problem import Problem, Steps


def solve(
    dataset: Dataset, start: Floats | None, options: Options, workers: Workers, count_errors: bool
) -> Steps:
    """Yield a step an iteration, for as long as the caller wants more. `start` is used up."""
    corpus, layout = dataset.corpus, dataset.layout
    if options.algorithm != "crf":
        if corpus is None:
            raise OptionError(
                f"{options.algorithm} visits one sequence at a time; it cannot be distributed"
            )
        _require_vectors(5, dataset, options)
        weights = layout.with_values(np.zeros_like(layout.values) if start is None else start)
        trainer = margin.mira if options.algorithm == "mira" else margin.perceptron
        return trainer(corpus, weights, options)
    l2 = np.float32((1 - options.l1_ratio) / options.c) / dataset.vocabulary.per_row("sizes")
    l1 = options.l1_ratio / options.c
    problem = Problem(dataset.loss, layout, l1, l2, options.tolerance, workers, count_errors)
    _require_vectors(lbfgs.VECTORS, dataset, options)
    return lbfgs.minimise(problem, np.zeros_like(layout.values) if start is None else start)


def _require_vectors(count: int, dataset: Dataset, options: Options) -> None:
    """Check for room for the solver's vectors, the finished model and a lattice."""
    labels, corpus = dataset.layout.labels, dataset.corpus
    floats = count * len(dataset.layout.values) + dataset.model_weights + 5 * labels**2
    if corpus is not None:
        floats += int(np.diff(corpus.sequences).max()) * labels * (7 + labels * bool(corpus.edges))
    require_memory(4 * floats, dataset.vocabulary, options)
