"""A start that saves rounds: the mean of the models that the shards train alone.

Each shard takes its share of the penalty, so that the shards' objectives add up to the whole.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from pycrfpp.datasets.layout import dense_layout
from pycrfpp.distributed.loss import ClusterLoss, Shards
from pycrfpp.distributed.shard import Gradient, Shard
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers.choice import minimise
from pycrfpp.solvers.loss import LocalLoss
from pycrfpp.solvers.precise import LocalPreciseLoss
from pycrfpp.solvers.problem import Evaluation, Problem, value_moments
from pycrfpp.support.arrays import Floats, realigned
from pycrfpp.support.storage import Storage
from pycrfpp.support.threads import Workers

# Rough models will do, since the shards' minima are not that of the whole.
_TOLERANCE = 1e-2
_ITERATIONS = 30


class _Whole(NamedTuple):
    """What a shard needs of the whole problem. The arrays have the shard's rows alone."""

    edge_rows: int
    l1: float
    l2: Floats
    counts: Floats
    tokens: int
    storage: Storage


def mean_of_shards(loss: ClusterLoss, shards: Shards, problem: Problem) -> Floats:
    arguments = {}
    for number, (_, rows) in shards.items():
        edge_rows = int(np.searchsorted(rows, problem.edge_rows))
        own = problem.l2[rows], problem.counts[rows]
        arguments[number] = [_Whole(edge_rows, problem.l1, *own, problem.tokens, problem.storage)]
    return loss.total(_train_alone, arguments)


def _train_alone(shard: Shard, sparse: Weights | None, whole: _Whole) -> Gradient:
    """Return the shard's term of the mean."""
    shard, sparse = realigned((shard, sparse))
    corpus, share = shard.corpus, shard.corpus.tokens / whole.tokens
    layout = dense_layout(len(whole.l2), shard.labels)
    if sparse:
        layout = sparse.with_values(np.zeros(sparse.start_of(sparse.rows), np.float32))
    values = np.zeros_like(layout.values)
    with Workers(shard.threads) as workers:
        problem = Problem(
            LocalLoss(corpus, layout, workers),
            LocalPreciseLoss(corpus),
            layout,
            whole.edge_rows,
            l1=whole.l1 * share,
            l2=whole.l2 * share,
            counts=np.maximum(whole.counts * share, 1),
            moments=value_moments(corpus, layout.rows),
            tokens=corpus.tokens,
            tolerance=_TOLERANCE,
            workers=workers,
            corpus=corpus,
            storage=whole.storage,
        )
        for step in islice(minimise(problem), _ITERATIONS if len(values) else 0):
            np.multiply(step.values, share, out=values)
            if step.converged:
                break
    return Evaluation(0.0, 0, 0), values.reshape(-1, 1 if sparse else shard.labels)
