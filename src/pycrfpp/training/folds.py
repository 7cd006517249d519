"""Cut an encoded corpus into folds, so that cross-validation reads and indexes the data once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pycrfpp import kernels
from pycrfpp.datasets.dataset import Dataset, layout_of
from pycrfpp.datasets.layout import seen_pairs
from pycrfpp.errors import DataError
from pycrfpp.features.corpus import Corpus, Firings
from pycrfpp.inference.predictor import Decoded
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers.loss import LocalLoss
from pycrfpp.support.arrays import Bools, Longs, offsets_of, spans
from pycrfpp.support.labels import as_scores
from pycrfpp.support.threads import Workers
from pycrfpp.training.options import Options


def folds_of(
    dataset: Dataset, count: int, options: Options, workers: Workers
) -> Iterator[tuple[Dataset, Corpus]]:
    """Yield what to train on and what to hold out.

    A fold is a run of sequences, since neighbours from one document would flatter the scores.
    """
    assert dataset.corpus
    if count > dataset.sequences:
        raise DataError(
            f"the sequences ({dataset.sequences}) are too few for {count} folds. "
            "In a file, an empty line ends each"
        )
    numbers = np.arange(dataset.sequences)
    for held in np.array_split(numbers, count):
        rest = _take(dataset.corpus, np.delete(numbers, held))
        yield _dataset_of(rest, dataset, options, workers), _take(dataset.corpus, held)


def count_right(corpus: Corpus, weights: Weights, permitted: Bools | None) -> tuple[float, float]:
    """Return how many tokens are tagged right, and of how many whose label is not wholly open.

    Each counts as its sequence's weight.
    """
    assert corpus.labels is not None
    bounds = None if permitted is None else as_scores(permitted)
    decoder = kernels.for_labels(weights.labels).Decoder(weights, 1.0, bounds)
    predicted = Decoded(*decoder.decode(corpus, 1, False, False)).labels[0]
    right, scored = predicted == corpus.labels, corpus.labels >= 0
    if corpus.label_sets is not None:
        open_tokens = ~scored
        allowed, sets = corpus.label_sets == 0, -1 - corpus.labels[open_tokens]
        scored[open_tokens] = ~allowed.all(axis=1)[sets]
        right[open_tokens] = allowed[sets, predicted[open_tokens]]
    sums = np.add.reduceat([right & scored, scored], corpus.sequences[:-1], axis=1, dtype=float)
    if corpus.sequence_weights is not None:
        sums *= corpus.sequence_weights
    return float(sums[0].sum()), float(sums[1].sum())


def _dataset_of(corpus: Corpus, whole: Dataset, options: Options, workers: Workers) -> Dataset:
    """A sparse layout is made anew, as the whole's would give away the held-out labels."""
    layout = layout_of(whole.vocabulary, lambda: seen_pairs(corpus, whole.layout.labels), options)
    return replace(
        whole,
        layout=layout,
        loss=LocalLoss(corpus, layout, workers),
        corpus=corpus,
        sequences=len(corpus.sequences) - 1,
        tokens=corpus.tokens,
    )


def _take(corpus: Corpus, sequences: Longs) -> Corpus:
    assert corpus.labels is not None
    lengths, weights = np.diff(corpus.sequences)[sequences], corpus.sequence_weights
    tokens = spans(corpus.sequences[sequences], lengths)
    return replace(
        corpus,
        sequences=offsets_of(lengths),
        states=_take_firings(corpus.states, tokens),
        edges=corpus.edges and _take_firings(corpus.edges, tokens),
        vectors=None if corpus.vectors is None else corpus.vectors[tokens],
        labels=corpus.labels[tokens],
        sequence_weights=None if weights is None else weights[sequences],
    )


def _take_firings(firings: Firings, tokens: Longs) -> Firings:
    """`tokens` are rising."""
    lengths = np.diff(firings.offsets)
    taken = np.zeros(len(lengths), bool)
    taken[tokens] = True
    entries = np.repeat(taken, lengths)
    values = None if firings.values is None else firings.values[entries]
    return Firings(offsets_of(lengths[tokens]), firings.rows[entries], values)
