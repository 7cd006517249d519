"""Find the node features that pass the cut-off, with no help from the driver.

Most features do not pass, and merging all their names on the driver would take longer than reading
the shards. So the keys of the names are divided into buckets, and each bucket's counts are added
up on a worker.
"""

from operator import getitem

import numpy as np

from pycrfpp.datasets.raw import FeatureCounts
from pycrfpp.distributed.cluster import Cluster, Future
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.index import Index
from pycrfpp.support.arrays import Keys, Longs, realigned

MOST_BUCKETS = 16  # there is a task for each bucket of each shard

Bucket = tuple[Keys, Longs]  # some features and their counts


def buckets_of(features: FeatureCounts, buckets: int) -> list[Bucket]:
    keys = hash_strings(features.names)
    numbers = (keys >> np.uint64(24)).astype(np.uint8) % np.uint8(buckets)
    chosen = (np.flatnonzero(numbers == number) for number in range(buckets))
    return [(keys[some], features.counts[some]) for some in chosen]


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
    size = sum(len(keys) for keys, _ in parts)
    index, totals, distinct = Index(size), np.zeros(size, np.int64), []
    for keys, counts in realigned(parts):
        numbers, firsts = index.add(keys)
        totals[numbers] += counts
        distinct.append(keys[firsts])
    found: Keys = np.concatenate(distinct)
    passing = np.flatnonzero(totals >= cutoff)
    return found[passing if len(passing) or not size else [totals.argmax()]]
