"""The first pass over training data: number each name as it comes, a batch at a time."""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.features import _table
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.corpus import Batch, Corpus, FeatureKeys, Firings
from pycrfpp.features.index import Index
from pycrfpp.support.arrays import Floats, Ints, Keys, Longs, offsets_of
from pycrfpp.support.storage import Storage
from pycrfpp.text.strings import Strings


@dataclass(eq=False)
class FeatureCounts:
    """Every feature of one kind that was seen.

    A feature's *signature* is a hash of where it fires, and with what values. So features with the
    same signature can train as one. Both counts and signatures add up over the parts of a corpus.
    """

    names: Strings
    counts: Longs
    signatures: Keys


@dataclass(eq=False)
class RawCorpus:
    """A corpus whose features and labels are numbered in the order first seen."""

    corpus: Corpus
    labels: Strings
    states: FeatureCounts
    edges: FeatureCounts
    given: int  # the number of sequences, counting the empty ones that `corpus` leaves out


class Namer:
    """Numbers features by their keys. A name's string is built only when its key is new."""

    def __init__(self, storage: Storage) -> None:
        self._index = Index()
        self._text, self._offsets = storage.spool(np.uint8), storage.spool(np.int64)
        self._offsets.append([0])

    def __len__(self) -> int:
        return self._index.size

    def number(self, keys: Keys, spell: Callable[[Longs], Strings]) -> Ints:
        numbers, firsts = self._index.add(keys)
        if len(firsts):
            names = spell(firsts)
            self._offsets.append(names.offsets[1:] + self._text.size)
            self._text.append(names.text)
        return numbers

    def number_names(self, names: Strings) -> Ints:
        return self.number(hash_strings(names), names.take)

    def finish(self) -> Strings:
        del self._index
        return Strings(self._text.finish(), self._offsets.finish())


class _Collector:
    """Gathers the firings of one kind of feature, node or edge, from all the batches."""

    def __init__(self, storage: Storage) -> None:
        self.namer = Namer(storage)
        self._offsets, self._rows = storage.spool(np.int64), storage.spool(np.int32)
        self._values = storage.spool(np.float32)
        self._offsets.append([0])

    def add(self, features: FeatureKeys) -> None:
        if features.values is not None:
            self._fill_values()
            self._values.append(features.values)
        self._offsets.append(features.offsets[1:] + self._rows.size)
        self._rows.append(self.namer.number(features.keys, features.spell))

    def _fill_values(self) -> None:
        self._values.append(np.ones(self._rows.size - self._values.size, np.float32))

    def finish(
        self, salt: int, everywhere: Ints, counts: Longs | int
    ) -> tuple[Firings, FeatureCounts]:
        """Return the firings, and each feature's count and signature.

        The features in `everywhere`, such as a bare B, have no firings. They get these `counts`.
        """
        values = None
        if self._values.size:
            self._fill_values()
            values = self._values.finish()
        firings = Firings(self._offsets.finish(), self._rows.finish(), values)
        names = self.namer.finish()
        totals = np.zeros((len(names), 2), np.uint64)
        _table.tally(firings.offsets, firings.rows, values, salt, totals)
        features = FeatureCounts(names, totals[:, 0].view(np.int64), totals[:, 1])
        np.add.at(features.counts, everywhere, counts)
        # A signature's lowest bit is not compared, and names such as v0 and v1 differ only there.
        features.signatures[everywhere] += hash_strings(names.take(everywhere)) << np.uint64(1)
        return firings, features


class _Vectors:
    """Gathers the batches' dense vectors, with no second copy if all have the same features."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._values = storage, storage.spool(np.float32)
        self._parts: list[tuple[slice, Ints]] = []  # the tokens and the features of each

    def add(self, start: int, features: Ints, matrix: Floats) -> None:
        self._values.append(matrix)
        self._parts.append((slice(start, start + len(matrix)), features))

    def finish(self, tokens: int) -> tuple[Ints, Floats]:
        """Return the features, and their values as [tokens, features]."""
        values, parts = self._values.finish(), [features for _, features in self._parts]
        rows = np.array(sorted({row for part in parts for row in part.tolist()}), np.int32)
        if len(values) == tokens * len(rows) and all(np.array_equal(p, rows) for p in parts):
            return rows, values.reshape(tokens, len(rows))
        vectors = self._storage.zeros((tokens, len(rows)), np.float32)
        for span, features in self._parts:
            shape = span.stop - span.start, len(features)
            matrix, values = np.split(values, [shape[0] * shape[1]])
            vectors[span, np.searchsorted(rows, features)] = matrix.reshape(shape)
        return rows, vectors


def collect(
    batches: Iterable[Batch],
    shared_edges: Strings,
    storage: Storage,
    weights: Iterable[float] | None = None,
    salt: int = 0,
) -> RawCorpus:
    """`salt` must differ, by more than their tokens, between the parts of one corpus."""
    states, edges, label_namer = _Collector(storage), _Collector(storage), Namer(storage)
    labels, lengths = storage.spool(np.int32), storage.spool(np.int64)
    dense = _Vectors(storage)
    shared = edges.namer.number_names(shared_edges)
    edges_read_input = False
    for batch in batches:
        assert batch.labels is not None
        if batch.vectors is not None and batch.vector_names is not None:
            dense.add(labels.size, states.namer.number_names(batch.vector_names), batch.vectors)
        states.add(batch.states)
        if batch.edges:
            edges.add(batch.edges)
            edges_read_input = True
        labels.append(label_namer.number_names(batch.labels))
        lengths.append(np.diff(batch.sequences))
    given = lengths.finish()
    sequences, tokens = offsets_of(given[given > 0]), labels.size
    vector_rows, vectors = dense.finish(tokens)
    state_firings, state_counts = states.finish(salt, vector_rows, tokens)
    edge_firings, edge_counts = edges.finish(salt, shared, tokens - len(sequences) + 1)
    corpus = Corpus(sequences, state_firings, edge_firings if edges_read_input else None, shared)
    corpus.labels = labels.finish()
    if len(vector_rows):
        corpus.vectors, corpus.vector_rows = vectors, vector_rows
    if weights is not None:
        corpus.sequence_weights = checked_weights(weights, len(given))[given > 0]
    return RawCorpus(corpus, label_namer.finish(), state_counts, edge_counts, len(given))


def refuse_weightless(weights: Floats | None) -> None:
    if weights is not None and not weights.any():
        raise DataError("every sequence has the weight 0, so there is nothing to train on")


def checked_weights(weights: Iterable[float], count: int) -> Floats:
    if isinstance(weights, Mapping | Set):
        raise DataError("the sequence weights must be a list, in the order of the sequences")
    try:
        array = np.array(list(weights), np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"the sequence weights are not numbers: {error}") from None
    if array.shape != (count,):
        raise DataError(f"there are {count} sequences but {array.size} weights")
    if not (usable := (array >= 0) & (array <= 1e9)).all():
        wrong = usable.argmin()
        raise DataError(f"sequence {wrong}: its weight {array[wrong]} is not between 0 and 1e9")
    return array.astype(np.float32)
