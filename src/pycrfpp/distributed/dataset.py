"""Make a dataset whose corpus is on a cluster. The driver sees only counts and names."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pycrfpp.arrays import Floats, Ints, Keys, Longs, offsets_of
from pycrfpp.distributed import shard as tasks
from pycrfpp.distributed.cluster import Cluster, Future, partitions_of
from pycrfpp.distributed.loss import ClusterLoss
from pycrfpp.distributed.shard import Count, Reader, Share
from pycrfpp.distributed.sources import Sequences, Span, dealt, split_files
from pycrfpp.errors import DataError, OptionError
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.items import Sizes
from pycrfpp.features.sources import Featurizer, chunks_of, paths_in
from pycrfpp.parameters import weight_rows
from pycrfpp.text.dialect import Dialect
from pycrfpp.training.dataset import Dataset, layout_of, refuse_empty
from pycrfpp.training.draft import Census, Namer, checked_weights
from pycrfpp.training.layout import Pairs, summed
from pycrfpp.training.options import Options
from pycrfpp.training.storage import Storage
from pycrfpp.training.vocabulary import Selection, Vocabulary


class _Part(NamedTuple):
    """What the driver keeps of a shard's count, once that is merged."""

    states: Ints  # the numbers of its features in the merged census
    edges: Ints
    given: int
    sequences: int
    tokens: int
    checksum: int


class _Merger:
    """Adds up censuses in the shards' order, so names come in the order of local training."""

    def __init__(self, storage: Storage) -> None:
        self._namer = Namer(storage)
        self._counts, self._signatures = np.zeros(0, np.int64), np.zeros(0, np.uint64)

    def add(self, census: Census) -> Ints:
        numbers = self._namer.number_names(census.names)
        for totals, part in ((self._counts, census.counts), (self._signatures, census.signatures)):
            totals.resize(len(self._namer), refcheck=False)
            totals[numbers] += part
        return numbers

    def finish(self) -> Census:
        return Census(self._namer.finish(), self._counts, self._signatures)


class _Groups:
    """Features of one group fire together, so a shard that has one of them has their leader."""

    def __init__(self, census: Census, selection: Selection) -> None:
        self._mapping = selection.mapping()
        self._keys = hash_strings(census.names.take(selection.leaders))

    def used_by(self, features: Ints) -> tuple[Ints, Keys]:
        """Return the rising groups of some features, and the keys of their leaders."""
        groups = self._mapping[features]
        groups = np.sort(groups[groups >= 0])
        return groups, self._keys[groups]


def cluster_dataset(
    client: Any,
    featurizer: Featurizer,
    data: Any,
    labels: Any,
    weights: Iterable[float] | None,
    dialect: Dialect,
    options: Options,
) -> Dataset:
    if options.algorithm != "crf":
        raise OptionError(
            f"{options.algorithm} visits one sequence at a time, so it cannot be distributed"
        )
    if labels is None and not featurizer.template:
        raise DataError("without a template, pass the labels: train(None, sequences, labels)")
    cluster = Cluster(client)
    template, encoding, apart = featurizer.template, featurizer.encoding, labels is not None
    reader = Reader(template, encoding, dialect, apart, options.scratch, cluster.threads)
    sources = _divide(cluster, reader, data, labels)
    for number, some in enumerate(() if apart else sources):
        if width := cluster.result(cluster.submit(number, reader.first_width, *some)):
            reader = replace(reader, width=width)
            break

    counts = [cluster.submit(n, tasks.count, reader, n, *some) for n, some in enumerate(sources)]
    storage = Storage(options.scratch)
    label_namer, mergers, parts = Namer(storage), (_Merger(storage), _Merger(storage)), []
    while counts:  # one at a time and in order, so the error raised is the corpus's first
        count: Count = cluster.result(counts.pop(0))
        label_namer.number_names(count.labels)
        _merge_sizes(featurizer.vector_sizes, count.vector_sizes)
        numbers = mergers[0].add(count.states), mergers[1].add(count.edges)
        parts.append(_Part(*numbers, count.given, count.sequences, count.tokens, count.checksum))
    tokens = sum(part.tokens for part in parts)
    refuse_empty(tokens, data)
    cells, states, edges = label_namer.finish(), mergers[0].finish(), mergers[1].finish()
    vocabulary = Vocabulary.of(template, encoding, cells, states, edges, options)
    state_table, edge_table = _Groups(states, vocabulary.states), _Groups(edges, vocabulary.edges)
    del count, mergers, states, edges

    shards, sparse = {}, not options.all_pairs
    for number, (part, own) in enumerate(zip(parts, _shared_out(weights, parts), strict=True)):
        if part.tokens:
            state_groups, state_keys = state_table.used_by(part.states)
            edge_groups, edge_keys = edge_table.used_by(part.edges)
            share = Share(state_keys, edge_keys, cells, vocabulary.labelling, own, part.checksum)
            shape = len(vocabulary.edges.sizes), len(vocabulary.labels)
            shards[number] = (
                cluster.submit(
                    number, tasks.encode, reader, number, share, sparse, *sources[number]
                ),
                weight_rows(state_groups, edge_groups, *shape),
            )
    layout = layout_of(vocabulary, lambda: _seen(cluster, shards, len(vocabulary.labels)), options)
    loss = ClusterLoss(cluster, layout, shards)
    return Dataset(vocabulary, layout, loss, None, sum(part.sequences for part in parts), tokens)


def _divide(cluster: Cluster, reader: Reader, data: Any, labels: Any) -> list[list[Any]]:
    """Return each shard's sources, or futures of them."""
    if labels is None and (paths := paths_in(data)):
        files, recoded = list(map(Span.of, paths)), bool(reader.dialect.recoding(reader.encoding))
        plan = cluster.submit(0, split_files, files, reader.dialect, recoded, cluster.shards)
        return _with_lines(cluster, cluster.result(plan))
    if not (partitions := partitions_of(data)):
        runs = dealt(list(chunks_of(data, labels)), cluster.shards)
        return [[cluster.hold(shard, Sequences(run))] for shard, run in enumerate(runs)]
    label_partitions = partitions_of(labels) or []
    if labels is not None and len(label_partitions) != len(partitions):
        raise DataError(f"the data has {len(partitions)} partitions, so the labels must have too")

    def source(shard: int, number: int) -> Future:
        own_labels = cluster.computed(label_partitions[number]) if label_partitions else None
        own = cluster.computed(partitions[number]), own_labels
        return cluster.submit(shard, Sequences.of_partition, number, *own)

    runs = dealt(list(range(len(partitions))), cluster.shards)
    return [[source(shard, number) for number in run] for shard, run in enumerate(runs)]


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


def _shared_out(weights: Iterable[float] | None, parts: list[_Part]) -> list[Floats | None]:
    if weights is None:
        return [None] * len(parts)
    offsets = offsets_of([part.given for part in parts])
    return list(np.split(checked_weights(weights, offsets[-1]), offsets[1:-1]))


def _merge_sizes(known: Sizes, found: Sizes) -> None:
    for stem, size in found.items():
        if known.setdefault(stem, size) != size:
            raise DataError(
                f"the vectors {stem!r} have {known[stem]} numbers in some of the data, "
                f"and {size} in the rest"
            )


def _seen(cluster: Cluster, shards: dict[int, tuple[Future, Longs]], labels: int) -> Pairs:
    futures = [cluster.submit(n, tasks.pairs_of, shard) for n, (shard, _) in shards.items()]
    total: list[Pairs] = []
    for _, rows in shards.values():
        cells, sums = cluster.result(futures.pop(0))
        total = [summed([*total, (rows[cells // labels] * labels + cells % labels, sums)])]
    return total[0]
