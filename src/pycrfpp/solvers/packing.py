"""Pack the weights of label pairs, where only some pairs have one.

The solvers handle the shared transitions as L rows of L numbers: each block of tokens stores such a
table, and each batch sums them. With hundreds of labels, few pairs ever occur. Their N weights
already lie side by side in a sparse matrix, so the same values can be read as N / L full rows,
followed by empty ones. That *packed* view changes only the matrix's offsets and columns.

With labels that have parts, Q x Q weights for the pairs of the first Q parts follow the N.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pycrfpp._scorer import masks_of
from pycrfpp.features.corpus import Corpus, Firings
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Floats, Ints, Longs, arange, offsets_of

_BUNDLE = 4  # as in kernels/sparse.h
_WIDEST_VECTOR = 16  # floats
_MASK_BITS = 64  # the most that a row's mask has
# The sparse products transpose their rows, and do not fill their vectors. So they win only with
# many labels, of whose pairs a small share has a weight.
_FEWEST_LABELS, _LARGEST_SHARE = 64, 1 / 8
_TOKENS_A_ROW = 4  # summing a row of a packed table costs about as much as a few tokens do
_FULL_VECTORS = 320  # tokens, whose sequences fill most of a vector; more would need more passes


class Bundles(NamedTuple):
    """The structure of a `SparseTable`, which kernels/__init__.pxd describes."""

    starts: Ints
    targets: Ints
    sources: Ints
    places: Ints  # [N] where each pair is in `sources`

    @classmethod
    def of(cls, sources: Ints, targets: Ints, labels: int) -> Self:
        lengths = np.bincount(targets, minlength=labels)
        ranked = np.argsort(-lengths, kind="stable")  # so a bundle's columns need little padding
        starts = _BUNDLE * offsets_of(lengths[ranked[::_BUNDLE]])
        bundle, column = np.divmod(np.argsort(ranked)[targets], _BUNDLE)
        depth = np.argsort(np.argsort(targets, kind="stable")) - offsets_of(lengths)[targets]
        places = starts[bundle] + _BUNDLE * depth + column
        placed = np.zeros(starts[-1], np.int32)
        placed[places] = sources
        # The last bundle is filled up with column L, which is padding.
        ranked = np.append(ranked, np.full(-labels % _BUNDLE, labels))
        return cls(*(array.astype(np.int32) for array in (starts, ranked, placed, places)))


@dataclass(frozen=True, eq=False)
class LabelPairs:
    """Which pairs of labels have a weight, and how the pairs of parts add to their scores."""

    offsets: Longs  # [L + 1] the first pair with each previous label
    previous: Ints  # [N], and then zeros up to a whole vector
    following: Ints
    factors: Floats  # [Q, L] of each part in a previous label, or 0 if the label lacks it

    @classmethod
    def of(cls, table: Weights, factors: Floats | None = None) -> Self:
        """`table` is the sparse matrix [previous label, label]."""
        assert table.offsets is not None
        padding = 0, -len(table.values) % _WIDEST_VECTOR
        sides = np.divmod(table.cells(), table.labels)
        previous, following = (np.pad(side.astype(np.int32), padding) for side in sides)
        factors = np.zeros((0, table.rows), np.float32) if factors is None else factors
        return cls(table.offsets, previous, following, factors)

    @property
    def labels(self) -> int:
        return len(self.offsets) - 1

    @property
    def count(self) -> int:
        return int(self.offsets[-1])

    @property
    def parts(self) -> int:
        return len(self.factors)

    @property
    def size(self) -> int:
        return self.count + self.parts**2

    @property
    def rows(self) -> int:
        return -(-self.size // self.labels)

    @cached_property
    def bundles(self) -> tuple[Bundles, Bundles] | None:
        """The tables of the forward and the backward product, if the sparse products pay."""
        if self.parts or not _is_sparse(self.count, self.labels):
            return None
        sides = self.previous[: self.count], self.following[: self.count]
        return Bundles.of(*sides, self.labels), Bundles.of(*sides[::-1], self.labels)

    @cached_property
    def labels_of_part(self) -> Firings:
        return _firings(self.factors)

    @cached_property
    def parts_of_label(self) -> Firings:
        return _firings(self.factors.T)


def _is_sparse(pairs: int, labels: int) -> bool:
    return labels >= _FEWEST_LABELS and 0 < pairs <= _LARGEST_SHARE * labels**2


def _firings(matrix: Floats) -> Firings:
    rows, columns = np.nonzero(matrix)
    offsets = offsets_of(np.bincount(rows, minlength=len(matrix)))
    return Firings(offsets, columns.astype(np.int32), matrix[rows, columns])


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class PackedWeights(Weights):
    """Weights as the solvers' kernels read them, with what a `Scorer` must know of them."""

    pairs: LabelPairs | None = None  # None if the rows of label pairs are not packed
    members: Floats | None = None  # [P, L] if the last P columns are parts; see _parts.pxd
    masks: bytearray | None = None  # the columns of sparse rows as bits; see kernels/firings.h

    @classmethod
    def of_layout(cls, layout: Weights, corpus: Corpus | None) -> "PackedWeights":
        """Return a view of the same values, which is packed if that pays."""
        if isinstance(layout, PackedWeights):
            return layout
        labels, pairs = layout.labels, None
        if corpus and has_one_path(corpus) and _is_sparse(layout.start_of(labels), labels):
            pairs = LabelPairs.of(layout.take(arange(labels)))
        packed = cls.with_pairs(layout, pairs)
        if layout.offsets is not None and labels <= _MASK_BITS:
            return replace(packed, masks=masks_of(packed))
        return packed

    @classmethod
    def with_pairs(
        cls, layout: Weights, pairs: LabelPairs | None, members: Floats | None = None
    ) -> Self:
        """Pack the first L rows of `layout`, and make room after them for any pairs of parts."""
        values, offsets, columns = layout.values, layout.offsets, layout.columns
        if pairs:
            assert offsets is not None and columns is not None
            starts = np.minimum(arange(pairs.labels) * pairs.labels, pairs.size)
            offsets = np.append(starts, offsets[pairs.labels :] + pairs.parts**2)
            packed = (arange(pairs.size) % pairs.labels).astype(np.uint16)
            columns = np.append(packed, columns[pairs.count :])
            values = np.zeros(len(columns), np.float32) if pairs.parts else values
        return cls(layout.labels, values, offsets, columns, pairs=pairs, members=members)

    def without_zeros(self) -> Self:
        """The packed weights all stay, since their places say which pairs they are for."""
        kept = self.values != 0
        kept[: self.pairs.size if self.pairs else 0] = True
        found = Weights.without_zeros(self.with_values(kept.astype(np.float32)))
        return replace(found, values=self.values[kept], pairs=self.pairs, members=self.members)

    @property
    def label_count(self) -> int:
        """L, where `labels` counts the columns."""
        return self.labels if self.members is None else self.members.shape[1]

    @property
    def pair_rows(self) -> int:
        """The rows of a table of label pairs that are in use."""
        return self.pairs.rows if self.pairs else self.label_count

    @property
    def path_rows(self) -> int:
        """The rows' worth of work that loading the path scores or counting label pairs takes."""
        return self.pairs.rows if self.pairs and self.pairs.bundles else self.label_count

    @property
    def block_tokens(self) -> int:
        """The fewest tokens that should share a table of label pairs in the stochastic solver."""
        if not self.pairs:
            return self.label_count  # the stored table is then no larger than the tokens' rows
        return max(_TOKENS_A_ROW * self.pairs.rows, self.path_rows // 4)

    @property
    def batch_tokens(self) -> int:
        """The fewest tokens that should share one loading of the path scores."""
        return max(self.path_rows, _FULL_VECTORS if self.pairs and self.pairs.bundles else 0)


def has_one_path(corpus: Corpus) -> bool:
    """Whether the first L rows of weights give every position's path scores."""
    return corpus.edges is None and corpus.shared_edges.tolist() == [0]
