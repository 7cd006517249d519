"""Merge the shards' counts into one vocabulary, and give each shard its share of that."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pycrfpp.datasets.options import DataOptions
from pycrfpp.datasets.raw import FeatureCounts, Namer, checked_weights, refuse_weightless
from pycrfpp.datasets.vocabulary import Selection, Vocabulary
from pycrfpp.distributed.shard import Count, Share
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.features.items import merge_sizes
from pycrfpp.parameters import weight_rows
from pycrfpp.support.arrays import Ints, Keys, Longs, offsets_of
from pycrfpp.support.storage import Storage
from pycrfpp.text.strings import Strings


class _Part(NamedTuple):
    """What the driver keeps of a shard's count, once that is merged."""

    states: Ints  # the numbers of its features in the merged counts
    edges: Ints
    given: int
    tokens: int


class _Merger:
    """Adds up feature counts in the shards' order, so names come in the order of local training."""

    def __init__(self, storage: Storage) -> None:
        self._namer = Namer(storage)
        self._counts, self._signatures = np.zeros(0, np.int64), np.zeros(0, np.uint64)

    def add(self, counts: FeatureCounts) -> Ints:
        numbers = self._namer.number_names(counts.names)
        for totals, part in ((self._counts, counts.counts), (self._signatures, counts.signatures)):
            totals.resize(len(self._namer), refcheck=False)
            totals[numbers] += part
        return numbers

    def finish(self) -> FeatureCounts:
        return FeatureCounts(self._namer.finish(), self._counts, self._signatures)


class _Groups:
    """Features of one group fire together, so a shard that has one of them has their leader."""

    def __init__(self, counts: FeatureCounts, selection: Selection) -> None:
        self._mapping = selection.mapping()
        self._keys = hash_strings(counts.names.take(selection.leaders))

    def used_by(self, features: Ints) -> tuple[Ints, Keys]:
        """Return the rising groups of some features, and the keys of their leaders."""
        groups = self._mapping[features]
        groups = np.sort(groups[groups >= 0])
        return groups, self._keys[groups]


class Survey:
    """Takes the shards' counts in their order, and keeps none of them whole."""

    def __init__(self, featurizer: Featurizer, options: DataOptions) -> None:
        self._featurizer, self._options = featurizer, options
        storage = Storage(options.scratch)
        self._mergers = [_Merger(storage), _Merger(storage)]
        # In memory, since tasks carry them, and Dask's log of tasks would keep a scratch file open.
        self._labels = Namer(Storage())
        self._parts: list[_Part] = []
        self.sequences = self.tokens = 0

    def add(self, count: Count) -> None:
        merge_sizes(self._featurizer.vector_sizes, count.vector_sizes)
        self._labels.number_names(count.labels)
        numbers = self._mergers[0].add(count.states), self._mergers[1].add(count.edges)
        self._parts.append(_Part(*numbers, count.given, count.tokens))
        self.sequences += count.sequences
        self.tokens += count.tokens

    @cached_property
    def cells(self) -> Strings:
        """The distinct cells of the label column, once all counts are in."""
        return self._labels.finish()

    def finish(
        self, weights: Iterable[float] | None
    ) -> tuple[Vocabulary, Iterator[tuple[int, Share, Longs]]]:
        """Also give, for each shard that has tokens, its number, its share and its rising rows."""
        states, edges = (self._mergers.pop(0).finish() for _ in range(2))
        cells, featurizer = self.cells, self._featurizer
        vocabulary = Vocabulary.of(
            featurizer.template, featurizer.encoding, cells, states, edges, self._options
        )
        kinds = _Groups(states, vocabulary.states), _Groups(edges, vocabulary.edges)
        shape = len(vocabulary.edges.sizes), len(vocabulary.labels)
        starts = offsets_of([part.given for part in self._parts])
        checked = None if weights is None else checked_weights(weights, starts[-1])
        refuse_weightless(checked)

        def share(number: int, part: _Part) -> tuple[int, Share, Longs]:
            state_groups, state_keys = kinds[0].used_by(part.states)
            edge_groups, edge_keys = kinds[1].used_by(part.edges)
            own = None if checked is None else checked[starts[number] : starts[number + 1]]
            found = Share(state_keys, edge_keys, cells, vocabulary.labelling, own)
            return number, found, weight_rows(state_groups, edge_groups, *shape)

        return vocabulary, (share(n, part) for n, part in enumerate(self._parts) if part.tokens)
