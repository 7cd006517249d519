"""Cut an encoded corpus into folds, so that cross-validation reads the data once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pycrfpp.datasets.dataset import Dataset, layout_of
from pycrfpp.datasets.layout import seen_pairs
from pycrfpp.datasets.part_layout import unpacked
from pycrfpp.datasets.raw import collect
from pycrfpp.datasets.vocabulary import Selection
from pycrfpp.errors import DataError
from pycrfpp.features.corpus import Corpus, Firings
from pycrfpp.inference._corpus_decoder import CorpusDecoder
from pycrfpp.inference.predictor import Decoded
from pycrfpp.parameters import shared_edges
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers.loss import LocalLoss
from pycrfpp.solvers.problem import value_moments
from pycrfpp.support.arrays import Bools, Floats, Longs, arange, offsets_of, spans
from pycrfpp.support.labels import as_scores
from pycrfpp.support.schemes import Tagset
from pycrfpp.support.storage import Storage
from pycrfpp.support.threads import Workers
from pycrfpp.training.fitting import Fit
from pycrfpp.training.held_out import Answers, Score
from pycrfpp.training.options import Options

_RUNS = 10  # the runs of sequences in each fold of sorted data


def folds_of(
    dataset: Dataset, count: int, options: Options, workers: Workers
) -> Iterator[tuple[Dataset, Corpus]]:
    """Yield, for each fold, what to train on and what to hold out."""
    assert dataset.corpus
    if count > dataset.sequences:
        raise DataError(
            f"the sequences ({dataset.sequences}) are too few for {count} folds. "
            "In a file, an empty line ends each"
        )
    folds = fold_numbers(dataset.corpus, count)
    for fold in range(count):
        whole = _without_counts_of(folds == fold, dataset, options, workers)
        assert whole.corpus
        rest, held = (
            _take(whole.corpus, np.flatnonzero(s)) for s in (folds != fold, folds == fold)
        )
        yield _dataset_of(rest, whole, options, workers), held


def _without_counts_of(
    held: Bools, dataset: Dataset, options: Options, workers: Workers
) -> Dataset:
    """Name the node features again, so that %known and %seen know nothing of some sequences."""
    if not (dataset.text and dataset.corpus):
        return dataset
    batches = dataset.text.batches(workers, np.repeat(held, np.diff(dataset.corpus.sequences)))
    raw = collect(batches, shared_edges(dataset.vocabulary.template), Storage(options.scratch))
    vocabulary = replace(dataset.vocabulary, states=Selection.of(raw.states, options))
    corpus = replace(dataset.corpus, states=vocabulary.renumber(raw.corpus).states)
    moments = value_moments(corpus, vocabulary.rows)
    return replace(dataset, vocabulary=vocabulary, corpus=corpus, moments=moments)


def fold_numbers(corpus: Corpus, count: int) -> Longs:
    """Return each sequence's fold.

    A fold is one run of sequences, since training on other parts of the same document would
    flatter the scores. If the data is sorted, so that such folds are unlike each other, it is cut
    into shorter runs, and each fold gets one at random from every stretch of the data.
    """
    assert corpus.labels is not None
    lengths = np.diff(corpus.sequences)
    folds = _runs(len(lengths), count)
    labels = np.maximum(corpus.labels + 1, 0).astype(np.int64)  # partial labels count as one label
    cells = labels * count + np.repeat(folds, lengths)
    table = np.bincount(cells, minlength=(labels.max() + 1) * count).reshape(-1, count)
    # The data is taken for sorted if a fold has under a third of its share of a label. A label
    # with under five tokens a fold says nothing, as chance would often do that to it.
    shares = table.mean(axis=1)
    if not np.any((shares >= 5) & (3 * table.min(axis=1) < shares)):
        return folds
    stretches = np.tile(arange(count), (_RUNS, 1))
    order = np.random.default_rng(0).permuted(stretches, axis=1).reshape(-1)
    return order[_runs(len(lengths), len(order))]


def _runs(total: int, count: int) -> Longs:
    """Return each item's run, where the runs are as nearly equal in length as can be."""
    return np.repeat(arange(count), total // count + (arange(count) < total % count))


def held_out_score(held: Corpus, fit: Fit, values: Floats, tagset: Tagset | None) -> Score:
    """Score these weights, in the layout of the fit's dataset, on the fold that it left out."""
    assert held.labels is not None
    sets = None if held.label_sets is None else held.label_sets == 0
    tagset = tagset if sets is None else None
    answers = Answers(held.labels, sets, held.sequences, tagset, held.sequence_weights)
    bounds = None if fit.permitted is None else as_scores(fit.permitted)
    weights = unpacked(fit.dataset.layout.with_values(values))
    parts = fit.dataset.vocabulary.label_parts
    decoder = CorpusDecoder(weights, 1.0, bounds, parts.members if parts else None)
    return answers.score(
        Decoded(*decoder.decode(replace(held, costs=None), 1, False, False)).labels[0]
    )


def _dataset_of(corpus: Corpus, whole: Dataset, options: Options, workers: Workers) -> Dataset:
    """Return the dataset of a part of the corpus.

    Sparse weights are chosen anew, as those of the whole corpus would reveal held-out labels.
    """
    labels = len(whole.vocabulary.labels)
    layout = layout_of(whole.vocabulary, lambda: seen_pairs(corpus, labels), options)
    part = replace(whole, corpus=corpus, sequences=len(corpus.sequences) - 1, tokens=corpus.tokens)
    return with_layout(part, layout, workers)


def with_layout(dataset: Dataset, layout: Weights, workers: Workers) -> Dataset:
    """Return the dataset with only these weights to train."""
    assert dataset.corpus
    return replace(dataset, layout=layout, loss=LocalLoss(dataset.corpus, layout, workers))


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
    """Return the features of some tokens, which must be in rising order."""
    lengths = np.diff(firings.offsets)
    taken = np.zeros(len(lengths), bool)
    taken[tokens] = True
    entries = np.repeat(taken, lengths)
    values = None if firings.values is None else firings.values[entries]
    return Firings(offsets_of(lengths[tokens]), firings.rows[entries], values)
