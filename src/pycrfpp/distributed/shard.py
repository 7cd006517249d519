"""The tasks that workers run. Dask may run any of them again, and gets the same result.

A shard is read to count its features, and waits in a slot until the driver has chosen those to
keep. If it is no longer there by then, it is read again.
"""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pycrfpp.datasets.labelling import Labelling
from pycrfpp.datasets.layout import Pairs, drop_zeros, seen_pairs
from pycrfpp.datasets.raw import FeatureCounts, RawCorpus, collect
from pycrfpp.datasets.vocabulary import renumber
from pycrfpp.distributed.cluster import Slot
from pycrfpp.distributed.cutoff import Bucket, buckets_of
from pycrfpp.distributed.sources import Source, naming
from pycrfpp.errors import DataError
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.chunks import Chunk
from pycrfpp.features.corpus import Batch, Corpus
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.features.index import Index
from pycrfpp.features.items import Sizes
from pycrfpp.features.labelled import Piece, batches_of, checked_width, table_of
from pycrfpp.features.template import Template
from pycrfpp.parameters import shared_edges
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers.loss import LocalLoss
from pycrfpp.solvers.problem import Evaluation, value_moments
from pycrfpp.support.arrays import Doubles, Floats, Ints, Keys, Longs, realigned
from pycrfpp.support.schemes import sample
from pycrfpp.support.storage import Storage
from pycrfpp.support.threads import Workers
from pycrfpp.text.reader import Reader
from pycrfpp.text.strings import Strings

_TOKEN_BITS = 44  # a shard has fewer tokens, so the signatures of shards stay apart

Gradient = tuple[Evaluation, Floats | None]  # the array is None if nobody asked for it


@dataclass(eq=False)
class Read:
    """A shard that has been read, and waits for the cut-off."""

    raw: RawCorpus
    vector_sizes: Sizes
    state_keys: Keys  # of the names of its node features, which several tasks need

    def checksum(self) -> int:
        """The order of a token's features does not count: that of a set differs among processes."""
        raw = self.raw
        assert raw.corpus.labels is not None
        states = self.state_keys @ raw.states.signatures
        edges = hash_strings(raw.edges.names) @ raw.edges.signatures
        arrays = raw.corpus.sequences, raw.corpus.labels, raw.labels.text
        return int(states) + int(edges) + sum(zlib.crc32(array.data) for array in arrays)


@dataclass(frozen=True)
class ShardReader:
    """How every shard is read."""

    template: Template | None
    encoding: str | None
    files: Reader
    labels_apart: bool  # and not in the last column
    scratch: str | None
    threads: int
    width: int = 0  # of the corpus's first row, which all others must have

    def read(self, number: int, sources: tuple[Source, ...], weights: Floats | None = None) -> Read:
        featurizer = Featurizer(self.template, self.encoding)

        def batches() -> Iterator[Batch]:
            for source in sources:
                with naming(source):
                    pieces = source.pieces(self.files)
                    yield from self._batches(pieces, featurizer, workers)

        with Workers(self.threads) as workers:
            edges, storage = shared_edges(self.template), Storage(self.scratch)
            raw = collect(batches(), edges, storage, weights, salt=number << _TOKEN_BITS)
        return Read(raw, featurizer.vector_sizes, hash_strings(raw.states.names))

    def _batches(
        self, pieces: Iterable[Piece | None], featurizer: Featurizer, workers: Workers
    ) -> Iterator[Batch]:
        if self.labels_apart:
            return workers.stream(featurizer.of_chunk, (p for p in pieces if isinstance(p, Chunk)))
        return batches_of(featurizer, pieces, workers, self.width)

    def first_width(self, *sources: Source) -> int:
        """Check the first rows as local training does, and return their width; 0 if none."""
        featurizer = Featurizer(self.template, self.encoding)
        for source in sources:
            with naming(source):
                for piece in filter(None, source.pieces(self.files)):
                    table = table_of(featurizer, piece)
                    if table.tokens:
                        return checked_width(featurizer, piece, table)
        return 0


@dataclass(frozen=True)
class Origin:
    """With a shard's sources, what it takes to read the shard again."""

    reader: ShardReader
    number: int
    checksum: int

    def read_again(self, sources: tuple[Source, ...], weights: Floats | None = None) -> Read:
        found = self.reader.read(self.number, sources, weights)
        if found.checksum() != self.checksum:
            raise DataError("the training data changed while the cluster was training on it")
        return found


@dataclass(eq=False)
class Count:
    """What the driver learns of a shard."""

    labels: Strings
    states: FeatureCounts
    edges: FeatureCounts
    vector_sizes: Sizes
    given: int  # sequences, with the empty ones
    sequences: int
    tokens: int


@dataclass(eq=False)
class Share:
    """What a shard needs of the vocabulary. Its features are numbered by their places here."""

    states: Keys
    edges: Keys
    cells: Strings  # of the label column, which `labelling` maps
    labelling: Labelling
    sequence_weights: Floats | None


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


def read(slot: Slot[Read], reader: ShardReader, number: int, *sources: Source) -> int:
    """Fill the slot, and return the shard's checksum."""
    slot.content = found = reader.read(number, sources)
    return found.checksum()


def divide_counts(slot: Slot[Read], origin: Origin, buckets: int, *sources: Source) -> list[Bucket]:
    slot.content = found = slot.content or origin.read_again(sources)
    return buckets_of(found.state_keys, found.raw.states.counts, buckets)


def count(slot: Slot[Read], origin: Origin, wanted: list[Keys], *sources: Source) -> Count:
    """Of the node features, give only those with the `wanted` keys, if there is any such list."""
    slot.content = found = slot.content or origin.read_again(sources)
    raw, states = found.raw, found.raw.states
    if wanted:
        kept = np.flatnonzero(_places(found.state_keys, np.concatenate(wanted)) >= 0)
        states = FeatureCounts(
            states.names.take(kept), states.counts[kept], states.signatures[kept]
        )
    sizes = raw.given, len(raw.corpus.sequences) - 1, raw.corpus.tokens
    return Count(raw.labels, states, raw.edges, found.vector_sizes, *sizes)


def encode(
    slot: Slot[Read], origin: Origin, share: Share, with_pairs: bool, *sources: Source
) -> Shard:
    share = realigned(share)
    if share.sequence_weights is not None:
        slot.take()  # weights are matched with their sequences in reading
    found = slot.take() or origin.read_again(sources, share.sequence_weights)
    raw, states = found.raw, _places(found.state_keys, share.states)
    edges = _places(hash_strings(raw.edges.names), share.edges)
    labelling = share.labelling.take(Index.of(share.cells).find_names(raw.labels))
    corpus = renumber(raw.corpus, states, edges, len(share.edges), labelling)
    pairs = seen_pairs(corpus, len(labelling.labels)) if with_pairs else None
    drop_zeros(corpus.states)
    return Shard(corpus, len(labelling.labels), origin.reader.threads, pairs)


def pairs_of(shard: Shard) -> Pairs | None:
    return shard.pairs


def label_sample(shard: Shard) -> tuple[Ints, Longs]:
    assert shard.corpus.labels is not None
    return sample(shard.corpus.labels, shard.corpus.sequences)


def scales_of(shard: Shard, rows: int) -> Floats:
    return shard.corpus.raise_scales(np.zeros(rows, np.float32))


def sum_values(shard: Shard, rows: int) -> Doubles:
    """Return [3, rows]: the sums of each row's feature values to the powers 0, 1 and 2."""
    corpus = shard.corpus
    counts = np.bincount(corpus.states.rows, minlength=rows).astype(np.float64)
    if corpus.vector_rows is not None:
        counts[corpus.vector_rows[corpus.vector_rows >= 0]] = corpus.tokens
    means, squares = value_moments(corpus, rows)
    return np.stack([counts, counts * means, counts * squares])


def evaluate(
    shard: Shard, layout: Weights | None, values: Floats, wanted: bool, *switches: bool
) -> Gradient:
    """`values` are the shard's rows, as a matrix unless there is a sparse `layout`."""
    shard, layout, flat = realigned((shard, layout, values.reshape(-1)))
    weights = layout.with_values(flat) if layout else Weights(shard.labels, flat)
    target = np.empty_like(flat) if wanted else None
    with Workers(shard.threads) as workers:
        found = LocalLoss(shard.corpus, weights, workers).evaluate(weights, target, *switches)
    return found, None if target is None else target.reshape(values.shape)


def _places(keys: Keys, among: Keys) -> Ints:
    """Return each key's place among some distinct keys, or -1."""
    index = Index(len(among))
    index.add(among)
    return index.find(keys)
