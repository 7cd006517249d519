"""Make a dataset whose corpus is on a cluster. The driver never holds the features."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from pycrfpp.datasets.dataset import Dataset, layout_of, refuse_empty
from pycrfpp.datasets.layout import Pairs, summed
from pycrfpp.datasets.options import DataOptions
from pycrfpp.distributed import consensus
from pycrfpp.distributed import shard as tasks
from pycrfpp.distributed.cluster import Cluster, Future, Slot, partitions_of
from pycrfpp.distributed.cutoff import MOST_BUCKETS, frequent_keys
from pycrfpp.distributed.loss import ClusterLoss
from pycrfpp.distributed.shard import Origin, ShardReader
from pycrfpp.distributed.sources import Sequences, Span, dealt, split_files
from pycrfpp.distributed.survey import Survey
from pycrfpp.distributed.tree import Shards, Tree
from pycrfpp.features.chunks import chunks_of, paths_in
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.features.labelled import needs_of, require_template
from pycrfpp.solvers.problem import value_moments
from pycrfpp.support.arrays import Floats, realigned
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.reader import Reader


def cluster_dataset(
    client: Any,
    featurizer: Featurizer,
    data: Any,
    labels: Any,
    weights: Iterable[float] | None,
    dialect: Dialect,
    options: DataOptions,
) -> Dataset:
    if labels is None:
        require_template(featurizer, dialect)
    cluster = Cluster(client)
    template, encoding, apart = featurizer.template, featurizer.encoding, labels is not None
    paths = [] if apart else [Span.of(path).path for path in paths_in(data) or ()]
    files = Reader(paths, dialect, needs_of(featurizer))
    reader = ShardReader(template, encoding, files, apart, options.scratch, cluster.threads)
    sources = _divide(cluster, reader, data, labels)
    for number, some in enumerate(() if apart else sources):
        if width := cluster.result(cluster.submit(number, reader.first_width, *some)):
            reader = replace(reader, width=width)
            break

    slots = [cluster.submit(number, Slot) for number in range(len(sources))]
    reads = [cluster.submit(n, tasks.read, slots[n], reader, n, *s) for n, s in enumerate(sources)]
    # One at a time and in order, so the error raised is the corpus's first.
    origins = [Origin(reader, number, cluster.result(read)) for number, read in enumerate(reads)]

    def submit(number: int, task: Callable[..., object], *arguments: object) -> Future:
        own = slots[number], origins[number], *arguments, *sources[number]
        return cluster.submit(number, task, *own)

    numbers, wanted = range(len(sources)), []
    if options.cutoff > 1:
        buckets = min(len(sources), MOST_BUCKETS)
        divided = (submit(number, tasks.divide_counts, buckets) for number in numbers)
        wanted = frequent_keys(cluster, list(divided), buckets, options.cutoff)
    counts = [submit(number, tasks.count, wanted) for number in numbers]
    survey = Survey(featurizer, options)
    while counts:  # one at a time, so the driver never holds them all
        survey.add(realigned(cluster.result(counts.pop(0))))
    refuse_empty(survey.tokens, data)
    vocabulary, shares = survey.finish(weights)
    shards = {}
    for number, share, rows in shares:
        shards[number] = submit(number, tasks.encode, share, not options.all_pairs), rows
    layout = layout_of(vocabulary, lambda: _seen(cluster, shards, len(vocabulary.labels)), options)
    tree = Tree(cluster, layout, shards)
    # The features of a template all have the value 1.
    moments = (
        value_moments(None, layout.rows) if template else _moments(cluster, shards, layout.rows)
    )
    sizes = survey.sequences, survey.tokens
    if not template:
        vocabulary.scales = _scales(cluster, shards, layout.rows)
    first = next(iter(shards))
    sample = cluster.result(cluster.submit(first, tasks.label_sample, shards[first][0]))
    return Dataset(
        vocabulary,
        layout,
        ClusterLoss(tree),
        None,
        *sizes,
        moments,
        featurizer.vector_sizes,
        partial(consensus.minimise, tree),
        dialect,
        sample,
    )


def _divide(cluster: Cluster, reader: ShardReader, data: Any, labels: Any) -> list[list[Any]]:
    """Return each shard's sources, or futures of them."""
    if reader.files.paths:
        plan = cluster.submit(0, split_files, reader.files, cluster.shards)
        return _with_lines(cluster, cluster.result(plan))
    if not (partitions := partitions_of(data, labels)):
        runs = dealt(list(chunks_of(data, labels)), cluster.shards)
        return [[cluster.hold(shard, Sequences(run))] for shard, run in enumerate(runs)]
    numbered = [(number, *pair) for number, pair in enumerate(partitions)]
    return dealt(cluster.compute_each(Sequences.of_partition, numbered), cluster.shards)


def _with_lines(cluster: Cluster, shards: list[list[Span]]) -> list[list[Span]]:
    """Give each span its first line's number, by counting the lines of the span before it."""
    placed = [(shard, span) for shard, spans in enumerate(shards) for span in spans]
    counts = [
        cluster.submit(shard, Span.count_lines, before)
        for (shard, before), (_, span) in pairwise(placed)
        if span.start
    ]
    lines, line = iter(cluster.results(counts)), 1
    numbered: list[list[Span]] = [[] for _ in shards]
    for shard, span in placed:
        line = line + next(lines) if span.start else 1
        numbered[shard].append(replace(span, line=line))
    return numbered


def _seen(cluster: Cluster, shards: Shards, labels: int) -> Pairs:
    futures = [cluster.submit(n, tasks.pairs_of, shard) for n, (shard, _) in shards.items()]
    total: list[Pairs] = []
    for _, rows in shards.values():
        cells, sums = cluster.result(futures.pop(0))
        total = [summed([*total, (rows[cells // labels] * labels + cells % labels, sums)])]
    return total[0]


def _scales(cluster: Cluster, shards: Shards, rows: int) -> Floats:
    futures = [
        cluster.submit(number, tasks.scales_of, shard, len(own))
        for number, (shard, own) in shards.items()
    ]
    scales = np.zeros(rows, np.float32)
    for _, own in shards.values():
        scales[own] = np.maximum(scales[own], cluster.result(futures.pop(0)))
    return scales


def _moments(cluster: Cluster, shards: Shards, rows: int) -> tuple[Floats, Floats]:
    futures = [
        cluster.submit(number, tasks.sum_values, shard, len(own))
        for number, (shard, own) in shards.items()
    ]
    sums = np.zeros((3, rows))
    for _, own in shards.values():
        sums[:, own] += cluster.result(futures.pop(0))
    means, squares = np.divide(sums[1:], sums[0], np.ones((2, rows), np.float32), where=sums[0] > 0)
    return means, squares
