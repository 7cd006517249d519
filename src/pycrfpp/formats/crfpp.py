"""What CRF++'s binary and text formats have in common: ids, and what they cannot hold."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pycrfpp.errors import ModelError
from pycrfpp.features.index import Index
from pycrfpp.features.template import Template
from pycrfpp.formats import padding
from pycrfpp.parameters import Outline, Parameters
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Floats, Ints, Longs, arange
from pycrfpp.support.threads import Workers
from pycrfpp.text.encodings import shown
from pycrfpp.text.strings import Strings

VERSION = 100
_REACH = 8  # CRF++ has the markers _B-1 and _B+1 for only this many rows
_MOST_WEIGHTS = 2**31 - 1  # its ids are 32-bit integers
_ROWS_AT_ONCE = 1 << 15  # keeps the temporary arrays of a copy small


class Features(NamedTuple):
    names: Strings
    ids: Ints  # the index of each one's first weight; never negative

    @classmethod
    def joined(cls, parts: Sequence["Features"]) -> Self:
        names, ids = zip(*parts, strict=True)
        return cls(Strings.joined(names), np.concatenate(ids))


def refuse_unfit(parameters: Outline | Parameters) -> None:
    """Refuse a model that CRF++ would read differently, or not at all."""
    if parameters.template is None:
        raise _refusal("it has no template")
    for line in parameters.template.lines:
        if any(abs(macro.row) > _REACH for macro in line.macros):
            raise _refusal(f"{line} reads beyond {_REACH} rows")
        if any(not bytes(macro).startswith(b"%x[") or macro.anchor for macro in line.macros):
            raise _refusal(f"{line} has a macro other than %x[ROW,COLUMN]")
    if parameters.template.wapiti and (cause := padding.obstacle(parameters.template)):
        raise _refusal(cause)
    if parameters.permitted is not None:
        raise _refusal("it has constraints")
    if parameters.label_parts:
        raise _refusal("its labels have parts")
    labels = len(parameters.labels)
    if (len(parameters.states) + len(parameters.edges) * labels) * labels > _MOST_WEIGHTS:
        raise _refusal(f"it has over {_MOST_WEIGHTS:,} weights")
    if b"" in parameters.labels:
        raise _refusal("a label is empty")
    refuse_byte(parameters, b"\0", "a NUL")


def refuse_byte(parameters: Outline | Parameters, byte: bytes, what: str) -> None:
    for strings in (Strings.of(parameters.labels), parameters.states, parameters.edges):
        if name := strings.first_with(byte):
            raise _refusal(f"{shown(name)} holds {what}")


def _refusal(cause: str) -> ModelError:
    return ModelError(f"CRF++'s formats cannot hold this model: {cause}. Use our own format")


def features_of(parameters: Parameters) -> list[Features]:
    """Return the edge features and the node features, with their places in the dense matrix."""
    labels = len(parameters.labels)
    middle, end = parameters.first_state_row * labels, parameters.weights.rows * labels
    return [
        Features(parameters.edges, np.arange(0, middle, labels**2, dtype=np.int32)),
        Features(parameters.states, np.arange(middle, end, labels, dtype=np.int32)),
    ]


def parameters_of(
    labels: list[bytes],
    lines: list[bytes],
    states: Features,
    edges: Features,
    weights: Floats,
    threads: int | None,
) -> Parameters:
    """Check what a file holds, and copy its weights into our order."""
    count = len(labels)
    if not count or len(weights) % count:
        raise ModelError("its labels and weights do not fit each other")
    matrix, first_state_row = weights.reshape(-1, count), len(edges.ids) * count
    if first_state_row + len(states.ids) > len(matrix):
        raise ModelError("it has fewer weights than its features need")
    ordered = np.empty((first_state_row + len(states.ids), count), np.float32)

    def copy_rows(ids: Ints | Longs, out: Floats) -> None:
        for start in range(0, len(ids), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            rows = ids[part] // count
            if (rows * count != ids[part]).any() or rows.max() >= len(matrix):
                raise ModelError("a feature's id is outside the weights")
            matrix.take(rows, axis=0, out=out[part], mode="clip")

    def copy_states(start: int, stop: int) -> None:
        copy_rows(states.ids[start:stop], ordered[first_state_row:][start:stop])

    edge_ids = edges.ids[:, None] + arange(count) * count
    copy_rows(edge_ids.reshape(-1), ordered[:first_state_row])
    with Workers(threads) as workers:
        workers.over_slices(copy_states, len(states.ids))
    lines, names = _without_returns(lines, [states.names, edges.names])
    return Parameters(
        tuple(labels), Template.of_model(lines), names[0], names[1], Weights.of(ordered)
    )


def _without_returns(lines: list[bytes], kinds: list[Strings]) -> tuple[list[bytes], list[Strings]]:
    """Drop the carriage returns that CRF++ took from Windows files, since our reader drops them.

    They stay if they tell two features apart.
    """
    if not any(names.first_with(b"\r") for names in kinds):
        return lines, kinds
    stripped = [names.without(b"\r") for names in kinds]
    if any(Index.of(names).size < len(names) for names in stripped):
        return lines, kinds
    return [line.replace(b"\r", b"") for line in lines], stripped
