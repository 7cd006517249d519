"""The weights that are trained when labels have parts, and how a model's weights follow from them.

A node feature has a weight for each label that it occurs with, and for each part of those labels.
If those are many, it has a weight for them all.
A shared transition has a weight for each pair of labels that occurs, and for every pair of parts:
that is how agreement in case or gender carries over to pairs of tags that training never saw.
"""

import math

import numpy as np

from pycrfpp.datasets.layout import Pairs, layout_of_cells, summed
from pycrfpp.datasets.options import DataOptions
from pycrfpp.parameters.label_parts import LabelParts
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers.packing import LabelPairs, PackedWeights
from pycrfpp.support.arrays import Floats, Longs, arange, offsets_of, spans

# A pair of parts adds this much of its weight to a score, so its penalty is stronger: dozens of
# them add up in each transition. It was chosen on held-out data.
_PAIR_FACTOR = np.float32(0.5)
_MOST_PAIRED = 256  # parts; with more, their pairs would cost as much as the lattice does
# A feature that has these shares of the parts, or of the labels, gets them all. It can then count
# against the others, and a full row is quicker to add. Lower shares scored worse on held-out data.
_MANY_PARTS, _MANY_LABELS = 1 / 8, 1 / 4
_FEW = 16  # weights, which are never many


def layout_with_parts(
    own: Weights,
    seen: Pairs,
    parts: LabelParts,
    edge_rows: int,
    options: DataOptions,
    one_path: bool,
) -> PackedWeights:
    """Add the parts' columns to `own`, the layout for whole labels.

    With `one_path`, the first L rows are the only edge feature, and give every position's path.
    """
    labels, columns = own.labels, own.labels + len(parts)
    rows, label = np.divmod(seen[0], labels)
    sizes = parts.table.sum(axis=0)
    counts = np.where(rows >= edge_rows, sizes[label], 0)
    numbers = np.nonzero(parts.table.T)[1][spans(offsets_of(sizes)[label], counts)]
    cells = np.repeat(rows * columns + labels, counts) + numbers
    cells, sums = summed([(cells, np.repeat(seen[1], counts))])
    rows, label = np.divmod(own.cells(), labels)
    own_cells = rows * columns + label
    if options.pair_cutoff is None:
        cells = _filled(cells, range(labels, columns), columns, _MANY_PARTS, edge_rows)
        own_cells = _filled(own_cells, range(labels), columns, _MANY_LABELS, edge_rows)
    else:
        cells = cells[sums >= options.pair_cutoff]
    cells = np.sort(np.append(own_cells, cells), kind="stable")
    layout, pairs = layout_of_cells(cells, own.rows, columns), None
    if one_path:
        table = layout.take(arange(labels))
        room = math.isqrt(labels**2 - len(table.values))  # the packed rows must fit in the L rows
        paired = parts.members[: min(room, _MOST_PAIRED)]
        pairs = LabelPairs.of(table, paired * _PAIR_FACTOR)
    return PackedWeights.with_pairs(layout, pairs, parts.members)


def _filled(cells: Longs, some: range, columns: int, share: float, edge_rows: int) -> Longs:
    """The cells are all in `some` columns. A node feature that has this share of those gets all."""
    rows = cells // columns
    is_full = np.bincount(rows) >= max(share * len(some), _FEW)
    is_full[:edge_rows] = False
    full = np.flatnonzero(is_full)[:, None] * columns + arange(some.start, some.stop)
    return np.append(cells[~is_full[rows]], full)


def unpacked(packed: Weights) -> Weights:
    """Return the weights as a model has them, with no pairs of parts.

    The row of each previous label gets a weight for each part, which sums the pairs of parts.
    """
    if not isinstance(packed, PackedWeights):
        return packed
    labels, pairs = packed.label_count, packed.pairs
    assert packed.offsets is not None and packed.columns is not None
    values, offsets, columns = packed.values, packed.offsets, packed.columns
    if pairs:
        part_pairs = values[pairs.count : pairs.size].reshape(pairs.parts, pairs.parts)
        sums = np.einsum("pi,pq->iq", pairs.factors, part_pairs)
        ends = np.repeat(pairs.offsets[1:], pairs.parts)
        numbers = np.tile(labels + arange(pairs.parts), labels)
        head = np.insert(pairs.following[: pairs.count], ends, numbers).astype(np.uint16)
        columns = np.append(head, columns[pairs.size :])
        paths = np.insert(values[: pairs.count], ends, sums.ravel())
        values = np.append(paths, values[pairs.size :])
        starts = pairs.offsets[:-1] + pairs.parts * arange(labels)
        offsets = np.append(starts, offsets[labels:] + len(head) - pairs.size)
    return Weights(packed.labels, values, offsets, columns)


def packed_values(weights: Weights, layout: Weights) -> Floats:
    """Undo `unpacked`. Of the pairs of parts that give the same scores, take the smallest."""
    values, pairs = weights.values, layout.pairs if isinstance(layout, PackedWeights) else None
    if not pairs or not pairs.parts:
        return values
    assert weights.columns is not None
    labels, end = pairs.labels, weights.start_of(pairs.labels)
    head, is_own = values[:end], weights.columns[:end] < labels
    sums = head[~is_own].reshape(labels, pairs.parts)
    # The factors lack full rank, and NumPy 1's default `rcond` takes rounding error for rank.
    part_pairs = np.linalg.lstsq(pairs.factors.T.astype(np.float64), sums, rcond=None)[0]
    return np.concatenate([head[is_own], part_pairs.ravel(), values[end:]], dtype=np.float32)
