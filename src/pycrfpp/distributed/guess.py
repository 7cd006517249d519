"""A start that saves rounds: the mean of the models that the shards train alone.

Each shard takes its share of the penalty, so that the shards' objectives add up to the whole.
"""

from dataclasses import replace
from itertools import islice

import numpy as np

from pycrfpp.datasets.dataset import Dataset
from pycrfpp.datasets.layout import dense_layout
from pycrfpp.datasets.vocabulary import Vocabulary
from pycrfpp.distributed.loss import ClusterLoss, Shards
from pycrfpp.distributed.shard import Gradient, Shard
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers.loss import LocalLoss
from pycrfpp.solvers.problem import Evaluation, value_moments
from pycrfpp.support.arrays import Floats, realigned
from pycrfpp.support.threads import Workers
from pycrfpp.training.options import Options
from pycrfpp.training.solving import solve

# Rough models will do, since the shards' minima are not that of the whole.
_TOLERANCE = 1e-2
_ITERATIONS = 30


def mean_of_shards(dataset: Dataset, loss: ClusterLoss, shards: Shards, options: Options) -> Floats:
    arguments = {
        number: (dataset.vocabulary.part(rows), dataset.tokens, options)
        for number, (_, rows) in shards.items()
    }
    return loss.total(_train_alone, arguments)


def _train_alone(
    shard: Shard, sparse: Weights | None, whole: Vocabulary, tokens: int, options: Options
) -> Gradient:
    """Return the shard's term of the mean. `whole` has the counts of all `tokens`."""
    shard, sparse = realigned((shard, sparse))
    corpus, share = shard.corpus, shard.corpus.tokens / tokens
    layout = dense_layout(whole.rows, shard.labels)
    if sparse:
        layout = sparse.with_values(np.zeros(sparse.start_of(sparse.rows), np.float32))
    states, edges = (
        replace(kind, counts=np.maximum(kind.counts * share, 1))
        for kind in (whole.states, whole.edges)
    )
    vocabulary = replace(whole, states=states, edges=edges)
    options = replace(options, c=min(options.c / share, 1e9), tolerance=_TOLERANCE)
    values = np.zeros_like(layout.values)
    with Workers(shard.threads) as workers:
        loss, moments = LocalLoss(corpus, layout, workers), value_moments(corpus, layout.rows)
        sizes = len(corpus.sequences) - 1, corpus.tokens
        dataset = Dataset(vocabulary, layout, loss, corpus, *sizes, moments, {})
        steps = solve(dataset, None, options, workers, False) if len(values) else ()
        for step in islice(steps, _ITERATIONS):
            np.multiply(step.values, share, out=values)
            if step.converged:
                break
    return Evaluation(0.0, 0, 0), values.reshape(-1, 1 if sparse else shard.labels)
