"""The tasks that workers run. None changes its arguments, so Dask may run any of them again.

A shard is read twice: once to count its features, and once to encode those that were kept.
"""

import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from pycrfpp.arrays import Floats, Ints, Keys
from pycrfpp.distributed.sources import Source
from pycrfpp.errors import DataError, Error
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.corpus import Batch, Corpus
from pycrfpp.features.index import Index
from pycrfpp.features.sources import Chunk, Featurizer
from pycrfpp.features.template import Template
from pycrfpp.parameters import shared_edges
from pycrfpp.text.blocks import Block
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table
from pycrfpp.threads import Workers
from pycrfpp.training.draft import Census, Draft, collect
from pycrfpp.training.labelling import Labelling
from pycrfpp.training.layout import Pairs, drop_zeros, seen_pairs
from pycrfpp.training.problem import Evaluation, LocalLoss
from pycrfpp.training.storage import Storage
from pycrfpp.training.vocabulary import renumber
from pycrfpp.weights import Weights

Gradient = tuple[Evaluation, Floats | None]  # the array is None if nobody asked for it


@dataclass(frozen=True)
class Reader:
    """How every shard is read."""

    template: Template | None
    encoding: str | None
    dialect: Dialect
    labels_apart: bool  # and not in the last column
    scratch: str | None
    threads: int
    width: int = 0  # of the corpus's first row, which all others must have

    def draft(self, number: int, sources: tuple[Source, ...], weights: Floats | None) -> Draft:
        featurizer = Featurizer(self.template, self.encoding)
        with Workers(self.threads) as workers:
            batches = (b for source in sources for b in self._read(source, featurizer, workers))
            edges, storage = shared_edges(self.template), Storage(self.scratch)
            return collect(batches, edges, storage, weights, salt=number << 44)

    def _read(self, source: Source, featurizer: Featurizer, workers: Workers) -> Iterator[Batch]:
        def batches(source: Source) -> Iterator[Batch]:
            pieces = source.pieces(self.dialect, self.encoding)
            if self.labels_apart:
                chunks = (piece for piece in pieces if isinstance(piece, Chunk))
                return workers.stream(featurizer.of_chunk, chunks)
            # The first row that is read sets the width, so a row of the right one goes ahead.
            ahead = [Chunk([[[b"_"] * self.width]])] if self.width else []
            found = featurizer.of_pieces(chain(ahead, pieces), self.dialect, workers)
            return islice(found, len(ahead), None)

        try:
            yield from batches(source)
        except Error as error:
            source.explain(error, self.dialect, lambda again: deque(batches(again), 0))

    def first_width(self, *sources: Source) -> int:
        """Check the first rows as local training does, and return their width; 0 if none."""
        featurizer = Featurizer(self.template, self.encoding)
        for source in sources:
            batches = self._read(source, featurizer, Workers(1))
            for batch, piece in zip(
                batches, source.pieces(self.dialect, self.encoding), strict=True
            ):
                if batch.tokens and isinstance(piece, Block):
                    return self.dialect.table(piece).uniform_width()
                if batch.tokens and isinstance(piece, Chunk):
                    return Table.of(piece.sequences, self.encoding).uniform_width()
        return 0


@dataclass(eq=False)
class Count:
    """What the driver learns of a shard."""

    labels: Strings
    states: Census
    edges: Census
    given: int  # sequences, with the empty ones
    sequences: int
    tokens: int
    checksum: int


@dataclass(eq=False)
class Share:
    """What a shard needs of the vocabulary. Its features are numbered by their places here."""

    states: Keys
    edges: Keys
    cells: Strings  # of the label column, which `labelling` maps
    labelling: Labelling
    sequence_weights: Floats | None
    checksum: int


@dataclass(eq=False)
class Shard:
    corpus: Corpus
    labels: int
    threads: int
    pairs: Pairs | None  # that occur in it, if the weights are sparse

    def __sizeof__(self) -> int:
        """Dask weighs this before it moves a shard, or spills it to disk."""
        corpus = self.corpus
        firings = [f for f in (corpus.states, corpus.edges) if f]
        arrays = [a for f in firings for a in (f.offsets, f.rows, f.values)]
        return sum(a.nbytes for a in (*arrays, corpus.labels, corpus.vectors) if a is not None)


def count(reader: Reader, number: int, *sources: Source) -> Count:
    draft = reader.draft(number, sources, None)
    sizes = draft.given, len(draft.corpus.sequences) - 1, draft.corpus.tokens
    return Count(draft.labels, draft.states, draft.edges, *sizes, _checksum(draft))


def encode(reader: Reader, number: int, share: Share, with_pairs: bool, *sources: Source) -> Shard:
    draft = reader.draft(number, sources, share.sequence_weights)
    if _checksum(draft) != share.checksum:
        raise DataError("the training data changed while the cluster was training on it")
    states, edges = _places(draft.states, share.states), _places(draft.edges, share.edges)
    labelling = share.labelling.take(Index.of(share.cells).find_names(draft.labels))
    corpus = renumber(draft.corpus, states, edges, len(share.edges), labelling)
    pairs = seen_pairs(corpus, len(labelling.labels)) if with_pairs else None
    drop_zeros(corpus.states)
    return Shard(corpus, len(labelling.labels), reader.threads, pairs)


def pairs_of(shard: Shard) -> Pairs | None:
    return shard.pairs


def evaluate(
    shard: Shard, layout: Weights | None, values: Floats, wanted: bool, *switches: bool
) -> Gradient:
    """`values` are the shard's rows, as a matrix unless there is a sparse `layout`."""
    flat = values.reshape(-1)
    weights = layout.with_values(flat) if layout else Weights(shard.labels, flat)
    target = np.empty_like(flat) if wanted else None
    with Workers(shard.threads) as workers:
        found = LocalLoss(shard.corpus, weights, workers).evaluate(weights, target, *switches)
    return found, None if target is None else target.reshape(values.shape)


def _places(census: Census, keys: Keys) -> Ints:
    index = Index(len(keys))
    index.add(keys)
    return index.find_names(census.names)


def _checksum(draft: Draft) -> int:
    """The order of a token's features does not count: that of a set differs among processes."""
    assert draft.corpus.labels is not None
    total = sum(int(hash_strings(c.names) @ c.signatures) for c in (draft.states, draft.edges))
    arrays = draft.corpus.sequences, draft.corpus.labels, draft.labels.text
    return total + sum(zlib.crc32(array.data) for array in arrays)
