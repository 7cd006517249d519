"""Which (feature, label) pairs get a weight: all, or as in CRFsuite those that occur."""

from typing import Any

import numpy as np

from pycrfpp.arrays import Doubles, Longs, offsets_of, split_evenly
from pycrfpp.features.corpus import Corpus, Firings
from pycrfpp.training.options import Options
from pycrfpp.weights import Weights

_ENTRIES = 1 << 21  # counted at a time

Pairs = tuple[Longs, Doubles]  # rising cells (row * labels + label), and each one's summed values


def summed(parts: list[Pairs]) -> Pairs:
    cells, places = np.unique(np.concatenate([part[0] for part in parts]), return_inverse=True)
    return cells, np.bincount(places, np.concatenate([part[1] for part in parts]), len(cells))


def seen_pairs(corpus: Corpus, labels: int) -> Pairs:
    """Return the pairs that occur at tokens whose label is known, with their summed values."""
    assert corpus.labels is not None
    gold, lengths = corpus.labels, np.diff(corpus.sequences)
    weights = corpus.sequence_weights
    weights = None if weights is None else np.repeat(weights, lengths)
    pairs = np.append(-1, gold[:-1] * labels + gold[1:]).astype(np.int32)
    pairs[1:][(gold[1:] < 0) | (gold[:-1] < 0)] = -1
    pairs[corpus.sequences[:-1]] = -1
    parts = _count(corpus.states, gold, weights, labels)
    if corpus.edges:
        parts += _count(corpus.edges, pairs, weights, labels)
    known = pairs >= 0
    cells, sums = summed(
        [(pairs[known], np.ones(known.sum()) if weights is None else weights[known])]
    )  # type: ignore[list-item]
    parts += [(cells + int(row) * labels, sums) for row in corpus.shared_edges]
    if corpus.vectors is not None and corpus.vector_rows is not None:
        kept = corpus.vector_rows >= 0
        for label in range(labels):
            chosen = gold == label
            scales = np.ones(chosen.sum(), np.float32) if weights is None else weights[chosen]
            sums = (scales @ corpus.vectors[chosen])[kept]
            parts.append((corpus.vector_rows[kept].astype(np.int64) * labels + label, sums))
    return summed(parts)


def _count(firings: Firings, columns: Any, weights: Any, labels: int) -> list[Pairs]:
    parts = []
    for first, last in split_evenly(firings.offsets, _ENTRIES):
        entries = slice(firings.offsets[first], firings.offsets[last])
        lengths = np.diff(firings.offsets[first : last + 1])
        column = np.repeat(columns[first:last], lengths)
        values = np.ones(len(column)) if firings.values is None else firings.values[entries]
        if weights is not None:
            values = values * np.repeat(weights[first:last], lengths)
        cells, known = firings.rows[entries] * np.int64(labels) + column, column >= 0
        parts.append(summed([(cells[known], values[known])]))  # type: ignore[list-item]
    return parts


def dense_layout(rows: int, labels: int) -> Weights:
    """Return weights of zero that take no memory."""
    return Weights(labels, np.broadcast_to(np.float32(0), rows * labels))


def sparse_layout(
    seen: Pairs, rows: int, labels: int, first_state_row: int, options: Options
) -> Weights:
    cells, sums = seen
    least = -np.inf if options.pair_cutoff is None else options.pair_cutoff
    kept = []
    for sparse, first, last in (
        (options.sparse_in_edges, 0, first_state_row * labels),
        (options.sparse, first_state_row * labels, rows * labels),
    ):
        within = (first <= cells) & (cells < last)
        if sparse or least > 0:
            kept.append(cells[within & (sums >= least)])
        else:
            kept.append(np.delete(np.arange(first, last), cells[within & (sums < least)] - first))
    row_of, columns = np.divmod(np.concatenate(kept), labels)
    offsets = offsets_of(np.bincount(row_of, minlength=rows))
    return Weights(labels, np.zeros(len(columns), np.float32), offsets, columns.astype(np.uint16))
