"""Choose the solver for a dataset, and start it."""

import numpy as np

from pycrfpp.datasets.dataset import Dataset
from pycrfpp.errors import LimitError
from pycrfpp.solvers import dual, lbfgs, margin
from pycrfpp.solvers.problem import Problem, Steps
from pycrfpp.support.arrays import Floats
from pycrfpp.support.storage import Storage
from pycrfpp.support.threads import Workers
from pycrfpp.training.memory import require_memory
from pycrfpp.training.options import Options


def solve(
    dataset: Dataset, start: Floats | None, options: Options, workers: Workers, count_errors: bool
) -> Steps:
    """Yield a step an iteration, for as long as the caller wants more. `start` is used up."""
    corpus, layout, vocabulary = dataset.corpus, dataset.layout, dataset.vocabulary
    if options.algorithm != "crf":
        assert corpus  # a cluster refuses these algorithms before it reads any data
        _require(5, 0, dataset, options)
        weights = layout.with_values(np.zeros_like(layout.values) if start is None else start)
        trainer = margin.mira if options.algorithm == "mira" else margin.perceptron
        yield from trainer(corpus, weights, options)
        return
    problem = Problem(
        dataset.loss,
        layout,
        vocabulary.first_state_row,
        l1=options.l1_ratio / options.c,
        l2=np.float32((1 - options.l1_ratio) / options.c) / vocabulary.per_row("sizes"),
        moments=dataset.moments,
        tolerance=options.tolerance,
        noise=1e-7 * dataset.tokens,
        workers=workers,
        count_errors=count_errors,
        watched=bool(options.max_iterations or options.patience),
    )
    has_result = False
    if options.solver == "auto" and corpus and dual.applies_to(problem, corpus):
        stored = 0 if options.scratch else dual.stored_floats(corpus, layout.labels)
        _require(dual.VECTORS, stored, dataset, options)
        counts, storage = vocabulary.per_row("counts"), Storage(options.scratch)
        start, has_result = yield from dual.minimise(problem, corpus, counts, storage, start)
    try:
        _require(lbfgs.VECTORS, 0, dataset, options)
    except LimitError:
        if has_result:
            return  # with the best weights so far, and a warning that training stopped short
        raise
    yield from lbfgs.minimise(problem, np.zeros_like(layout.values) if start is None else start)


def _require(vectors: int, floats: int, dataset: Dataset, options: Options) -> None:
    """Check for room for a solver's vectors and other floats, the finished model and a lattice."""
    labels, corpus = dataset.layout.labels, dataset.corpus
    floats += vectors * len(dataset.layout.values) + dataset.model_weights + 8 * labels**2
    if corpus is not None:
        longest = int(np.diff(corpus.sequences).max())
        floats += longest * labels * (7 + 2 * labels * bool(corpus.edges))
    require_memory(4 * floats, dataset.vocabulary, options)
