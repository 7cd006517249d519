"""The two forms that every kind of input takes: features by name, then features by row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pycrfpp.features import _table
from pycrfpp.support.arrays import Floats, Ints, Keys, Longs
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

_STRIDE = 1 << 16  # values at a time, where a temporary copy of them all would be large


@dataclass(slots=True, eq=False)
class FeatureKeys:
    """The features that fire at some tokens, as keys. Looking them up gives `Firings`."""

    offsets: Longs  # [tokens + 1] each token's first key
    keys: Keys
    values: Floats | None  # None if all are 1
    spell: Callable[[Longs], Strings]  # the names of the keys at some rising indices


@dataclass(slots=True, eq=False)
class Batch:
    """Some sequences, with their features named. Templates and dicts both make these."""

    sequences: Longs  # [sequences + 1] each sequence's first token
    states: FeatureKeys  # node features
    edges: FeatureKeys | None = None  # edge features that read the input
    vectors: Floats | None = None  # [tokens, dimensions] a dense matrix of node features
    vector_names: Strings | None = None  # [dimensions]
    labels: Strings | None = None  # [tokens]
    has_text: bool = False  # some name came from a str beyond ASCII
    table: Table | None = None  # the cells, if a template made the features

    @property
    def tokens(self) -> int:
        return len(self.states.offsets) - 1


@dataclass(slots=True, eq=False)
class Firings:
    """The features that fire at some tokens, as rows of the weight matrix."""

    offsets: Longs  # [tokens + 1] each token's first entry
    rows: Ints
    values: Floats | None  # None if all are 1

    def renumber(self, mapping: Ints | None, factor: int, base: int) -> "Firings":
        """Turn row n into base + factor * mapping[n], in place, and drop the negative ones."""
        kept = _table.renumber(self.offsets, self.rows, self.values, mapping, factor, base)
        self.rows = self.rows[:kept]
        self.values = None if self.values is None else self.values[:kept]
        return self


@dataclass(slots=True, eq=False)
class Corpus:
    """All that the scorer knows of the input. An edge feature is given by the first of its rows."""

    sequences: Longs  # [sequences + 1] each sequence's first token
    states: Firings  # node features
    edges: Firings | None  # edge features that read the input
    shared_edges: Ints  # edge features that fire at every token but the first
    vectors: Floats | None = None  # [tokens, dimensions]
    vector_rows: Ints | None = None  # [dimensions], negative where the model has no such feature
    bonus: Floats | None = None  # [tokens, labels] added to the node scores in decoding
    labels: Ints | None = None  # [tokens] a label, or -1 - k for row k of `label_sets`
    label_sets: Floats | None = None  # [sets, labels] 0 where allowed, else minus infinity
    sequence_weights: Floats | None = None
    # [right label, label] added to the node scores in training, for the softmax-margin loss
    costs: Floats | None = None

    @property
    def tokens(self) -> int:
        return len(self.states.offsets) - 1

    def raise_scales(self, scales: Floats) -> Floats:
        """Raise each row's scale, in place, to the largest absolute value of its node feature."""
        states = self.states
        for start in range(0, len(states.rows), _STRIDE):
            part = slice(start, start + _STRIDE)
            values = np.float32(1) if states.values is None else np.abs(states.values[part])
            np.maximum.at(scales, states.rows[part], values)
        if self.vectors is not None and self.vector_rows is not None:
            largest = np.maximum(self.vectors.max(0, initial=0), -self.vectors.min(0, initial=0))
            known = self.vector_rows >= 0
            np.maximum.at(scales, self.vector_rows[known], largest[known])
        return scales
