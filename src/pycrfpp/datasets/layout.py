"""Which (feature, label) pairs get a weight: all, or as in CRFsuite those that occur."""

import numpy as np

from pycrfpp.datasets import _pairs
from pycrfpp.datasets.options import DataOptions
from pycrfpp.features.corpus import Corpus, Firings
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import (
    Bools,
    Doubles,
    Floats,
    Ints,
    Longs,
    arange,
    offsets_of,
    spans,
    split_evenly,
)

_ENTRIES = 1 << 23  # firings that are counted at a time, which bounds the temporary arrays

Pairs = tuple[Longs, Doubles]  # rising cells (row * labels + label), and each one's summed values


def summed(parts: list[Pairs]) -> Pairs:
    cells, places = np.unique(np.concatenate([part[0] for part in parts]), return_inverse=True)
    sums = np.bincount(places, np.concatenate([part[1] for part in parts]), len(cells))
    return cells, sums.astype(np.float64, copy=False)


def seen_pairs(corpus: Corpus, labels: int) -> Pairs:
    """Return the pairs that occur at labelled tokens, with their summed values.

    A vector's values are not frequencies, so its pairs all occur, and pass every cut-off.
    """
    assert corpus.labels is not None
    gold, weights = corpus.labels, None
    if corpus.sequence_weights is not None:
        weights = np.repeat(corpus.sequence_weights, np.diff(corpus.sequences))
        gold = np.where(weights > 0, gold, np.int32(-1))
    steps = np.full(len(gold), -1, np.int32)  # previous label * labels + label
    np.copyto(steps[1:], gold[:-1] * labels + gold[1:], where=(gold[:-1] >= 0) & (gold[1:] >= 0))
    steps[corpus.sequences[:-1]] = -1
    parts = _count(corpus.states, gold, weights, labels)
    if corpus.edges:
        parts += _count(corpus.edges, steps, weights, labels)
    known = steps >= 0
    sums = np.bincount(steps[known], None if weights is None else weights[known])
    cells = np.flatnonzero(sums)
    parts += [(cells + int(row) * labels, sums[cells].astype(float)) for row in corpus.shared_edges]
    if corpus.label_sets is not None:
        parts += _pairs_of_sets(corpus, corpus.label_sets == 0, weights)
    if corpus.vector_rows is not None:
        rows = corpus.vector_rows[corpus.vector_rows >= 0].astype(np.int64)
        cells = (rows[:, None] * labels + arange(labels)).reshape(-1)
        parts.append((cells, np.full(len(cells), np.inf)))
    return summed([(np.empty(0, np.int64), np.empty(0)), *parts])


def _pairs_of_sets(corpus: Corpus, allowed: Bools, weights: Floats | None) -> list[Pairs]:
    """The labels of a set share its values equally. A wholly unknown label makes no pairs.

    Each set is counted as if it were one more label, and then spread over its members.
    """
    assert corpus.labels is not None
    labels, is_set = allowed.shape[1], corpus.labels < 0
    members = [np.array([label]) for label in range(labels)]
    members += [np.flatnonzero(row & ~row.all()) for row in allowed]
    choices = np.where(is_set, labels - 1 - corpus.labels, corpus.labels)
    counted = np.ones(corpus.tokens, bool) if weights is None else weights > 0
    columns = np.where(is_set & counted, choices, np.int32(-1))
    parts = _spread(_count(corpus.states, columns, weights, len(members)), members, labels)

    counted[corpus.sequences[:-1]] = False
    tokens = np.flatnonzero(counted & (is_set | np.roll(is_set, 1)))
    if not len(tokens):
        return parts
    codes = choices[tokens - 1].astype(np.int64) * len(members) + choices[tokens]
    codes, numbers = np.unique(codes, return_inverse=True)
    steps = [
        np.add.outer(members[before] * labels, members[after]).reshape(-1)
        for before, after in zip(*np.divmod(codes, len(members)), strict=True)
    ]
    sums = np.bincount(numbers, None if weights is None else weights[tokens]).astype(float)
    found = [(int(row) * len(steps) + arange(len(steps)), sums) for row in corpus.shared_edges]
    if corpus.edges:
        columns = np.full(corpus.tokens, -1, np.int32)
        columns[tokens] = numbers
        found += _count(corpus.edges, columns, weights, len(steps))
    return parts + _spread(found, steps, labels)


def _spread(parts: list[Pairs], members: list[Longs], labels: int) -> list[Pairs]:
    """Share the sum of each cell row * len(members) + k among row * labels + members[k]."""
    offsets, columns = offsets_of(list(map(len, members))), np.concatenate(members)
    spread = []
    for cells, sums in parts:
        rows, sets = np.divmod(cells, len(members))
        sizes = np.diff(offsets)[sets]
        cells = np.repeat(rows * labels, sizes) + columns[spans(offsets[sets], sizes)]
        spread.append((cells, np.repeat(sums / np.maximum(sizes, 1), sizes)))
    return spread


def _count(firings: Firings, columns: Ints, weights: Floats | None, labels: int) -> list[Pairs]:
    parts, rows = [], int(firings.rows.max(initial=0)) + 1
    for first, last in split_evenly(firings.offsets, _ENTRIES):
        tokens = first + np.flatnonzero(columns[first:last] >= 0)
        keys = columns[tokens]  # short keys are sorted in linear time
        tokens = tokens[keys.astype(np.min_scalar_type(keys.max(initial=0))).argsort(kind="stable")]
        parts.append(_pairs.sum_pairs(firings, tokens, columns, weights, rows, labels))
    return parts


def drop_zeros(firings: Firings) -> None:
    """Remove the firings of value 0, which matter to the layout but not to any solver."""
    if firings.values is not None:
        kept, all_ones = _pairs.drop_zeros(firings.offsets, firings.rows, firings.values)
        firings.rows = firings.rows[:kept]
        firings.values = None if all_ones else firings.values[:kept]


def dense_layout(rows: int, labels: int) -> Weights:
    """Return weights of zero that take no memory."""
    return Weights(labels, np.broadcast_to(np.float32(0), rows * labels))


def sparse_layout(
    seen: Pairs, rows: int, labels: int, first_state_row: int, options: DataOptions
) -> Weights:
    """A pair that does not occur has a sum of 0, so a cut-off above 0 drops it too."""
    cells, sums = seen
    least = -np.inf if options.pair_cutoff is None else options.pair_cutoff
    kept = []
    for sparse, first, last in (
        (options.sparse_in_edges, 0, first_state_row * labels),
        (options.sparse_in_nodes, first_state_row * labels, rows * labels),
    ):
        within = (first <= cells) & (cells < last)
        if sparse or least > 0:
            kept.append(cells[within & (sums >= least)])
        else:
            kept.append(np.delete(arange(first, last), cells[within & (sums < least)] - first))
    if sum(map(len, kept)) == rows * labels:
        return dense_layout(rows, labels)
    return layout_of_cells(np.concatenate(kept), rows, labels)


def layout_of_cells(cells: Longs, rows: int, labels: int) -> Weights:
    """Return sparse weights of zero, in the rising cells row * labels + column."""
    row_of, columns = np.divmod(cells, labels)
    offsets = offsets_of(np.bincount(row_of, minlength=rows))
    return Weights(labels, np.zeros(len(columns), np.float32), offsets, columns.astype(np.uint16))
