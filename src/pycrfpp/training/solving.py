"""Translate the options of training into a problem for the solvers, and start them."""

from functools import partial
from typing import cast

import numpy as np

from pycrfpp.datasets.dataset import Dataset
from pycrfpp.solvers import choice
from pycrfpp.solvers.precise import LocalPreciseLoss, PreciseLoss
from pycrfpp.solvers.problem import Problem, Steps
from pycrfpp.support.arrays import Floats
from pycrfpp.support.storage import Storage
from pycrfpp.support.threads import Workers
from pycrfpp.training.memory import require_memory
from pycrfpp.training.options import Options


def solve(
    dataset: Dataset, start: Floats | None, options: Options, workers: Workers, count_errors: bool
) -> Steps:
    """Yield a step an iteration, for as long as the caller wants more. `start` is overwritten."""
    corpus, layout, vocabulary = dataset.corpus, dataset.layout, dataset.vocabulary
    reserve = partial(_reserve, dataset, options)
    if options.algorithm != "crf":
        from pycrfpp.solvers import mistake_driven

        assert corpus  # a cluster refuses these algorithms before it reads any data
        reserve(mistake_driven.VECTORS * len(layout.values))
        weights = layout.with_values(np.zeros_like(layout.values) if start is None else start)
        return mistake_driven.train(corpus, weights, options)
    problem = Problem(
        dataset.loss,
        LocalPreciseLoss(corpus) if corpus else cast(PreciseLoss, dataset.loss),  # a cluster's
        layout,
        vocabulary.first_state_row,
        l1=options.l1_ratio / options.c,
        l2=np.float32((1 - options.l1_ratio) / options.c) / vocabulary.per_row("sizes"),
        counts=vocabulary.per_row("counts"),
        moments=dataset.moments,
        tokens=dataset.tokens,
        tolerance=options.tolerance,
        workers=workers,
        corpus=corpus,
        storage=Storage(options.scratch),
        count_errors=count_errors,
        watched=bool(options.max_iterations or options.patience),
        cluster_solver=dataset.cluster_solver,
    )
    return choice.minimise(problem, start, options.solver == "auto", reserve)


def _reserve(dataset: Dataset, options: Options, floats: int) -> None:
    """Check for room for a solver's floats, the finished model and the longest lattice."""
    labels, corpus = dataset.layout.labels, dataset.corpus
    # A lattice has about 8 tables of label pairs and 7 rows a token, and with B macros two more
    # tables a token.
    floats += dataset.model_weights + 8 * labels**2
    if corpus is not None:
        longest = int(np.diff(corpus.sequences).max())
        floats += longest * labels * (7 + 2 * labels * bool(corpus.edges))
    require_memory(4 * floats, dataset.vocabulary, options)
