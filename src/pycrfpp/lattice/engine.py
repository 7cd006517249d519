"""Run the compiled lattice on packed scores: divide the work, and lend each thread a workspace.

There are S sequences, with T tokens in all and L labels. All arrays are contiguous and aligned.
"""

from typing import NamedTuple

import numpy as np

from pycrfpp.kernels import variant_for
from pycrfpp.lattice._arrays import ArrayDecoder
from pycrfpp.support.arrays import Doubles, Ints, Longs, Reals, split_evenly
from pycrfpp.support.threads import Workers

# A token costs about as much as L * L + _TOKEN_OVERHEAD multiplications. A task has enough of those
# to take about a millisecond, so that starting a thread for it pays.
_TOKEN_OVERHEAD = 512
_TASK_WORK = 1 << 24
_TASK_TOKENS_PER_LABEL = 8  # at least, since a task also copies and sums tables of L * L numbers

# Making a workspace takes longer than decoding a small batch, so a few small ones are kept.
_KEPT_WORKSPACES = 8
_KEPT_BYTES = 4 << 20
_idle: dict[object, ArrayDecoder] = {}


class Scores(NamedTuple):
    sequences: Longs  # [S + 1]
    node: Reals  # [T, L]
    path: Reals  # [L, L] or [T, L, L]
    start: Reals | None  # [L]
    end: Reals | None  # [L]


class Job(NamedTuple):
    """What to compute. Each output that is not None gets filled."""

    log_z: Doubles | None = None  # out [S]
    given: Ints | None = None  # in [T] a labelling to score
    best: Ints | None = None  # out [ranks, T]
    scores: Doubles | None = None  # out [S] of `given`, or [S, ranks] of `best`
    marginals: Reals | None = None  # out [T, L]; with `weights`, the gradient of the node scores
    weights: Doubles | None = None  # in [S]: differentiate log P(given), or without that log Z
    pairs: Reals | None = None  # out [T, L, L], zeroed: the gradient of each token's path scores
    uniform: Doubles | None = None  # in [draws, T]
    samples: Ints | None = None  # out [draws, T], which needs `log_z`


def run(scores: Scores, job: Job, threads: int | None) -> Doubles | None:
    """Do the job. With weights, return [L + 2, L]: the gradient of a shared path, start and end.

    The tasks do not depend on the number of threads, and so neither does their sum.
    """
    tokens, labels = scores.node.shape
    float64 = scores.node.itemsize == 8
    kind = labels, variant_for(labels, float64)

    def solve(task: tuple[int, int]) -> Doubles | None:
        totals = None if job.weights is None else np.zeros((labels + 2, labels))
        decoder = _idle.pop(kind, None) or ArrayDecoder(labels, float64)
        decoder.solve(scores, job, totals, *task)
        if decoder.nbytes <= _KEPT_BYTES:
            if len(_idle) >= _KEPT_WORKSPACES:
                _idle.clear()
            _idle[kind] = decoder
        return totals

    size = max(_TASK_WORK // (labels * labels + _TOKEN_OVERHEAD), _TASK_TOKENS_PER_LABEL * labels)
    if tokens <= size:
        return solve((0, len(scores.sequences) - 1))
    with Workers(threads) as workers:
        parts = workers.map(solve, split_evenly(scores.sequences, size))
    return None if job.weights is None else np.asarray(sum(p for p in parts if p is not None))
