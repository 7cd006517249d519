"""Find the node features that pass the cut-off, with no help from the driver.

Most features do not pass, and merging all their names on the driver would take longer than reading
the shards. So the keys of the names are divided into buckets, and each bucket's counts are added
up on a worker.
"""

from operator import getitem

import numpy as np

from pycrfpp.distributed.cluster import Cluster, Future
from pycrfpp.features.index import Index
from pycrfpp.support.arrays import Keys, Longs, realigned

MOST_BUCKETS = 16  # there is a task for each bucket of each shard

Bucket = tuple[Keys, Longs]  # some features and their counts


def buckets_of(keys: Keys, counts: Longs, buckets: int) -> list[Bucket]:
    numbers = keys.view(np.uint8)[3::8] % np.uint8(buckets)  # a byte from the middle of each key
    chosen = (np.flatnonzero(numbers == number) for number in range(buckets))
    return [(keys[some], counts[some]) for some in chosen]


def frequent_keys(
    cluster: Cluster, divided: list[Future], buckets: int, cutoff: int
) -> list[Future]:
    """`divided` has each shard's buckets. Return the keys in each bucket that pass."""
    parts = [
        [cluster.submit(shard, getitem, each, number) for shard, each in enumerate(divided)]
        for number in range(buckets)
    ]
    return [cluster.submit(number, _passing, cutoff, *some) for number, some in enumerate(parts)]


def _passing(cutoff: int, *parts: Bucket) -> Keys:
    """If none passes, return the commonest, so that an error can say how often that fires."""
    parts = realigned(parts)
    # To pass, a feature must have at least an even share of the cut-off in one of the shards.
    keys, totals = _totals(parts, -(-cutoff // len(parts)))
    if (totals >= cutoff).any():
        return keys[totals >= cutoff]
    keys, totals = _totals(parts, 0)
    return keys[[totals.argmax()]] if len(keys) else keys


def _totals(parts: tuple[Bucket, ...], least: int) -> Bucket:
    """Add up the counts of the features that fire at `least` so often in some part."""
    candidates: Keys = np.concatenate([keys[counts >= least] for keys, counts in parts])
    index = Index(len(candidates))
    _, firsts = index.add(candidates)
    totals = np.zeros(len(firsts), np.int64)
    for keys, counts in parts:
        numbers = index.find(keys)
        found = np.flatnonzero(numbers >= 0)
        totals[numbers[found]] += counts[found]
    return candidates[firsts], totals
