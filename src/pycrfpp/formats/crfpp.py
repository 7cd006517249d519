"""What CRF++'s binary and text formats have in common: ids, and what they cannot hold."""

import numpy as np

from pycrfpp.arrays import Floats, Ints
from pycrfpp.errors import ModelError
from pycrfpp.features.index import Index
from pycrfpp.features.template import Template
from pycrfpp.parameters import Outline, Parameters
from pycrfpp.text.encodings import shown
from pycrfpp.text.strings import Strings
from pycrfpp.weights import Weights

VERSION = 100
_REACH = 8
_MOST_WEIGHTS = 2**31 - 1


def refuse_unfit(parameters: Outline | Parameters) -> None:
    """Refuse a model that CRF++ would read differently, or not at all."""
    if parameters.template is None:
        raise _refusal("it has no template")
    for line in parameters.template.lines:
        if any(abs(macro.row) > _REACH for macro in line.macros):
            raise _refusal(f"{line} reads beyond {_REACH} rows")
        if any(not bytes(macro).startswith(b"%x[") or macro.anchor for macro in line.macros):
            raise _refusal(f"{line} has a macro other than %x[ROW,COLUMN]")
    if parameters.permitted is not None:
        raise _refusal("it has constraints")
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


def names_and_ids(parameters: Parameters) -> tuple[Strings, Ints]:
    """Return every feature's name, and the index of its first weight in the dense matrix."""
    labels = len(parameters.labels)
    edge_rows = np.arange(len(parameters.edges)) * labels
    rows = np.concatenate(
        [edge_rows, np.arange(parameters.first_state_row, parameters.weights.rows)]
    )
    return Strings.joined([parameters.edges, parameters.states]), (rows * labels).astype(np.int32)


def parameters_of(
    labels: list[bytes], lines: list[bytes], names: Strings, ids: Ints, weights: Floats
) -> Parameters:
    """Check what a file holds, and copy its weights into our order."""
    count = len(labels)
    if not count or len(weights) % count or not names.lengths().all():
        raise ModelError("its labels, features and weights do not fit each other")
    on_edges = names.text[names.offsets[:-1]] == ord("B")
    states, edges = np.flatnonzero(~on_edges), np.flatnonzero(on_edges)
    first_rows, total = ids // count, len(weights) // count
    if len(states) + len(edges) * count > total:
        raise ModelError("it has fewer weights than its features need")
    edge_rows = first_rows[edges, None].astype(np.int64) + np.arange(count)
    rows = np.concatenate([edge_rows.reshape(-1), first_rows[states]])
    if (
        (first_rows * count != ids).any()
        or rows.min(initial=0) < 0
        or rows.max(initial=-1) >= total
    ):
        raise ModelError("a feature's id is outside the weights")
    lines, names = _without_returns(lines, names)
    return Parameters(
        tuple(labels),
        Template.of_model(lines),
        names.take(states),
        names.take(edges),
        Weights(count, weights).take(rows),
    )


def _without_returns(lines: list[bytes], names: Strings) -> tuple[list[bytes], Strings]:
    """Drop the carriage returns that CRF++ took from Windows files, since our reader drops them.

    They stay if they tell two features apart.
    """
    if not names.first_with(b"\r"):
        return lines, names
    stripped = Strings.of(name.replace(b"\r", b"") for name in names)
    if Index.of(stripped).size < len(stripped):
        return lines, names
    return [line.replace(b"\r", b"") for line in lines], stripped
