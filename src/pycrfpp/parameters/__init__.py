"""Everything that a model consists of. Trainers and file formats make this; Model uses it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from pycrfpp import limits, migration
from pycrfpp.errors import ModelError
from pycrfpp.features.items import TRANSITIONS
from pycrfpp.features.template import Template
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Bools, Floats, Longs, arange
from pycrfpp.text.encodings import to_text
from pycrfpp.text.strings import Strings

if TYPE_CHECKING:
    from pycrfpp.context.resources import Resources
    from pycrfpp.parameters.label_parts import LabelParts


class Outline(NamedTuple):
    """A model without its weights, which is known before training."""

    labels: tuple[bytes, ...]
    template: Template | None
    states: Strings
    edges: Strings
    permitted: Bools | None
    label_parts: "LabelParts | None" = None


@dataclass(frozen=True, eq=False)
class Parameters:
    """A model's labels, features and weights. They are checked once, and then are read-only.

    The weights are a matrix with a column for each of the L labels. With E edge features, edge
    feature e has the rows e * L + previous label, and node feature s has the row E * L + s.
    """

    labels: tuple[bytes, ...]
    template: Template | None  # None if tokens bring their own features
    states: Strings  # the names of the node features
    edges: Strings
    weights: Weights
    encoding: str | None = None  # None if nobody said, and then UTF-8 is assumed
    permitted: Bools | None = None  # [L + 2, L] transitions, then first labels, then last labels
    training: Mapping[str, Any] = field(default_factory=dict)  # a record that JSON can hold
    # [states] the largest absolute value that each node feature had in training. It is None if
    # nobody recorded it, and with a template, whose features all have the value 1.
    scales: Floats | None = None
    compressed: bool = False  # whether our format stores it compressed, which loses nothing
    label_parts: "LabelParts | None" = None  # if given, each has a column after the labels'

    def __post_init__(self) -> None:
        count = len(self.labels)
        if not count or len(set(self.labels)) < count:
            raise ModelError("the labels are missing, or one is repeated")
        limits.check(count, limits.LABELS, "labels")
        self.weights.check()
        rows = self.first_state_row + len(self.states)
        limits.check(rows, limits.ROWS, "rows of weights")
        if self.label_parts and self.label_parts.table.shape[1] != count:
            raise ModelError("the labels' parts do not fit the labels")
        if (self.weights.rows, self.weights.labels) != (rows, count + len(self.label_parts or ())):
            raise ModelError("the number of weights does not fit the features and labels")
        if self.permitted is not None and self.permitted.shape != (count + 2, count):
            raise ModelError("the constraints do not fit the labels")
        if self.scales is not None:
            usable = (self.scales >= 0) & (self.scales <= limits.VALUE)
            if self.scales.shape != (len(self.states),) or not usable.all():
                raise ModelError("the scales do not fit the features")
        weights = self.weights
        owned = [self.permitted, self.scales, weights.values, weights.offsets, weights.columns]
        for array in owned + [a for s in (self.states, self.edges) for a in (s.text, s.offsets)]:
            if array is not None:
                array.flags.writeable = False

    # Only release 0.1.0 pickled this class. `Model` converts what such a pickle holds.
    __setstate__ = migration.Released.__setstate__

    @property
    def resources(self) -> "Resources | None":
        return self.template.resources if self.template else None

    @property
    def first_state_row(self) -> int:
        return len(self.edges) * len(self.labels)

    @property
    def shown_labels(self) -> tuple[bytes, ...]:
        """The labels without the carriage return that CRF++ takes from Windows files."""
        return tuple(label.rstrip(b"\r") for label in self.labels) if self.template else self.labels

    @property
    def label_names(self) -> tuple[str, ...]:
        return tuple(to_text(label, self.encoding) for label in self.shown_labels)

    @property
    def members(self) -> Floats | None:
        """[parts, labels] 1 where a label has a part; None if labels have no parts."""
        return self.label_parts.members if self.label_parts else None

    def label_weights(self, rows: Longs) -> Weights:
        """Return what some rows add to each label's score, which includes the label's parts."""
        weights = self.weights.take(rows)
        return (
            Weights.of(self.label_parts.scores(weights.matrix())) if self.label_parts else weights
        )

    def keep(self, states: Longs, edges: Longs) -> Self:
        """Return the model with only these features."""
        rows = weight_rows(states, edges, len(self.edges), len(self.labels))
        return replace(
            self,
            states=self.states.take(states),
            edges=self.edges.take(edges),
            weights=self.weights.take(rows),
            scales=None if self.scales is None else self.scales[states],
        )

    def without_zeros(self) -> Self:
        """Return the same model without its weights, and features, that are exactly zero."""
        sparse = replace(self, weights=self.weights.without_zeros())
        used = sparse.weights.row_lengths() > 0
        edges = used[: self.first_state_row].reshape(-1, len(self.labels)).any(axis=1)
        return sparse.keep(np.flatnonzero(used[self.first_state_row :]), np.flatnonzero(edges))


def weight_rows(states: Any, edges: Any, edge_count: int, labels: int) -> Longs:
    """Return the rows of some edge features and then of some node features."""
    edge_rows = np.asarray(edges, np.int64)[:, None] * labels + arange(labels)
    return np.concatenate([edge_rows.reshape(-1), np.asarray(states) + edge_count * labels])


def shared_edges(template: Template | None) -> Strings:
    """Return the names of the edge features that fire at every token but the first."""
    return Strings.of([TRANSITIONS] if template is None else template.shared_edges)
