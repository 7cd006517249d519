"""A start that saves rounds: the mean of the models that the shards train alone.

Each shard takes its share of the penalty, so that the shards' objectives add up to the whole.
"""

from dataclasses import dataclass

import numpy as np

from pycrfpp.arrays import Floats
from pycrfpp.distributed.loss import ClusterLoss, Shards
from pycrfpp.distributed.shard import Gradient, Shard
from pycrfpp.threads import Workers
from pycrfpp.training import dual
from pycrfpp.training.dataset import Dataset
from pycrfpp.training.options import Options
from pycrfpp.training.problem import Evaluation, LocalLoss, Problem, value_moments
from pycrfpp.training.storage import Storage
from pycrfpp.weights import Weights

_TOLERANCE = 1e-2  # the shards' minima are further than this from that of the whole


@dataclass(eq=False)
class _Terms:
    """The groups of a shard's rows, as the whole corpus has them."""

    sizes: Floats
    counts: Floats
    tokens: int
    options: Options


def mean_of_shards(dataset: Dataset, loss: ClusterLoss, shards: Shards, options: Options) -> Floats:
    sizes, counts = dataset.vocabulary.per_row("sizes"), dataset.vocabulary.per_row("counts")
    terms = {
        number: _Terms(sizes[rows], counts[rows], dataset.tokens, options)
        for number, (_, rows) in shards.items()
    }
    return loss.total(_train_alone, terms)


def _train_alone(shard: Shard, sparse: Weights | None, terms: _Terms) -> Gradient:
    """Return the shard's part of the mean: zeros, where the stochastic solver does not apply."""
    corpus, options, rows = shard.corpus, terms.options, len(terms.sizes)
    share = corpus.tokens / terms.tokens
    size = sparse.start_of(rows) if sparse else rows * shard.labels
    values = np.zeros(size, np.float32)
    layout = sparse.with_values(values) if sparse else Weights(shard.labels, values)
    l1 = share * options.l1_ratio / options.c
    l2 = np.float32(share * (1 - options.l1_ratio) / options.c) / terms.sizes
    with Workers(shard.threads) as workers:
        loss, moments = LocalLoss(corpus, layout, workers), value_moments(corpus, rows)
        problem = Problem(loss, layout, l1, l2, moments, _TOLERANCE, workers)
        if size and dual.applies_to(problem, corpus):
            counts = np.maximum(terms.counts * np.float32(share), np.float32(1))
            for step in dual.minimise(problem, corpus, counts, Storage(options.scratch), None):
                values = step.values * np.float32(share)
                if step.converged:
                    break
    return Evaluation(0.0, 0, 0), values.reshape(-1, 1 if sparse else shard.labels)
