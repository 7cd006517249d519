"""A model's facts, its strongest features and its transitions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pycrfpp.analysis.columns import aligned
from pycrfpp.inference.model import Model, require_model
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.label_parts import LabelParts
from pycrfpp.parameters.transitions import transition_weights
from pycrfpp.solvers.options import SolverOptions
from pycrfpp.support.arrays import Floats, Longs, arange, offsets_of
from pycrfpp.support.settings import require_count
from pycrfpp.support.terminal import printable
from pycrfpp.text.encodings import to_text

_Column = tuple[Longs, Floats]  # the node features that have a weight in it, and those weights


@dataclass(frozen=True)
class Inspection:
    """What `inspect` finds. Print it for a report."""

    facts: Mapping[str, Any]
    strongest: Mapping[str, list[tuple[str, float]]]  # for each label, node features and weights
    likeliest: list[tuple[str, str, float]]  # transitions: a label, the next, and the weight
    unlikeliest: list[tuple[str, str, float]]  # of those that are not forbidden
    template: str | None
    training: Mapping[str, Any]
    # If the labels have parts, the same for each part. A label's weights include its parts'.
    strongest_for_parts: Mapping[str, list[tuple[str, float]]] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        """Return everything in types that JSON can hold."""
        return dict(vars(self))

    def __str__(self) -> str:
        options = self.training.get("options")
        facts = {**self.facts, **self.training, **(options if isinstance(options, dict) else {})}
        unused = SolverOptions.unused_by(facts.get("algorithm"))
        parts = [
            "\n".join(
                printable(f"{name.replace('_', ' '):<19} {_shown(value)}")
                for name, value in facts.items()
                if isinstance(value, str | int | float) and name not in unused
            )
        ]
        if self.template:
            parts.append("\n".join(["template", *map(printable, self.template.split("\n"))]))
        sections = {f"strongest features for {label}": top for label, top in self.strongest.items()}
        for part, features in self.strongest_for_parts.items():
            sections[f"strongest features for the part {part}"] = features
        for title, top in (("likeliest", self.likeliest), ("unlikeliest", self.unlikeliest)):
            sections[f"{title} transitions"] = [(f"{a} -> {b}", weight) for a, b, weight in top]
        for title, section in sections.items():
            if section:
                rows = [(f"{weight:+8.3f}", name) for name, weight in section]
                parts.append(f"{printable(title)}\n{aligned(rows)}")
        return "\n\n".join(parts)


def _shown(value: str | float) -> str:
    if isinstance(value, str | bool):
        return str(value)
    return f"{value:,}" if isinstance(value, int) else f"{value:g}"


def inspect(model: Model, top: int = 10) -> Inspection:
    """Return the model's facts, and the `top` features for each label and transitions."""
    require_model(model)
    require_count("top", top)
    parameters, labels = model.parameters, model.labels
    encoding, permitted = parameters.encoding, parameters.permitted
    facts = {
        "labels": len(labels),
        "node_features": len(parameters.states),
        "edge_features": len(parameters.edges),
        "weights": len(parameters.weights.values),
        "nonzero_weights": int(np.count_nonzero(parameters.weights.values)),
        "constraints": 0 if permitted is None else int(np.count_nonzero(~permitted)),
        "encoding": encoding,
    }

    def strongest_of(names: Sequence[str], columns: Iterable[_Column]) -> dict[str, Any]:
        return {
            name: [
                (to_text(parameters.states[features[at]], encoding), float(values[at]))
                for at in _largest(values, top)
                if values[at] > 0
            ]
            for name, (features, values) in zip(names, columns, strict=True)
        }

    if parts := parameters.label_parts:
        facts["shared_parts"], columns = len(parts), list(_columns(parameters))
        strongest = strongest_of(labels, _with_parts(columns, parts, len(parameters.states)))
        for_parts = strongest_of(parts.names, columns[len(labels) :])
    else:
        strongest, for_parts = strongest_of(labels, _columns(parameters)), {}
    matrix = transitions(model).reshape(-1)
    possible = np.flatnonzero(np.isfinite(matrix) & (matrix != 0))
    likeliest, unlikeliest = (
        [
            (labels[pair // len(labels)], labels[pair % len(labels)], float(matrix[pair]))
            for pair in possible[_largest(sign * matrix[possible], top)]
        ]
        for sign in (1, -1)
    )
    template = to_text(bytes(parameters.template), encoding) if parameters.template else None
    return Inspection(facts, strongest, likeliest, unlikeliest, template, model.training, for_parts)


def transitions(model: Model) -> Floats:
    """Return the score [label, next label] that holds at every token; -inf where forbidden."""
    require_model(model)
    matrix, permitted = transition_weights(model.parameters), model.parameters.permitted
    if permitted is not None:
        matrix[~permitted[: len(matrix)]] = -np.inf
    return matrix


def _with_parts(columns: list[_Column], parts: LabelParts, states: int) -> Iterator[_Column]:
    """Yield, for each label, the sum of its own column and its parts'."""
    for label, has_part in enumerate(parts.table.T):
        total = np.zeros(states, np.float32)
        for column in (label, *(parts.table.shape[1] + np.flatnonzero(has_part))):
            features, values = columns[column]
            total[features] += values
        features = np.flatnonzero(total > 0)
        yield features, total[features]


def _columns(parameters: Parameters) -> Iterator[_Column]:
    """Yield the column of each label, and then of each part."""
    weights, first_row = parameters.weights, parameters.first_state_row
    if weights.columns is None:
        features = arange(len(parameters.states))
        yield from ((features, column) for column in weights.matrix()[first_row:].T)
        return
    first = weights.start_of(first_row)
    columns = weights.columns[first:]
    bounds = offsets_of(np.bincount(columns, minlength=weights.labels))
    for entries in np.split(first + np.argsort(columns, kind="stable"), bounds[1:-1]):
        yield weights.rows_of(entries) - first_row, weights.values[entries]


def _largest(values: Floats, count: int) -> Longs:
    """Return the indices of the largest values, largest first. Equal values keep their order."""
    if not 0 < count < len(values):
        return np.argsort(-values, kind="stable")[:count]
    values = np.ascontiguousarray(values)
    places = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return places[np.argsort(-values[places], kind="stable")[:count]]
