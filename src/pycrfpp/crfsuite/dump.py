"""A model as CRFsuite shows it: weights in dicts, or as text."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pycrfpp.errors import ModelError
from pycrfpp.formats import crfsuite
from pycrfpp.inference.model import Model
from pycrfpp.parameters.transitions import transition_weights
from pycrfpp.support.arrays import arange
from pycrfpp.text.encodings import to_text

PairWeights = dict[tuple[str, str], float]

_DECIMALS = 6  # of a weight in a dump, which python-crfsuite's `info` parses
_OFFSETS = ("off_features", "off_labels", "off_attrs", "off_labelrefs", "off_attrrefs")


@dataclass
class ParsedDump:
    """What `Tagger.info` returns. Numbers in the first three are strings, as in python-crfsuite."""

    header: dict[str, str]  # the fields of the model's file in CRFsuite's format
    labels: dict[str, str]  # {label: its number}
    attributes: dict[str, str]  # {attribute: its number}
    transitions: PairWeights  # {(label, next label): weight}
    state_features: PairWeights  # {(attribute, label): weight}


def state_features(model: Model) -> PairWeights:
    """Return the weights of the node features, without the zeros."""
    parameters, labels = model.parameters.without_zeros(), model.labels
    names = [to_text(name, parameters.encoding) for name in parameters.states]
    weights = parameters.label_weights(parameters.first_state_row + arange(len(names)))
    rows, columns = np.divmod(weights.cells(), len(labels))
    entries = zip(rows.tolist(), columns.tolist(), weights.values.tolist(), strict=True)
    return {(names[row], labels[column]): weight for row, column, weight in entries}


def transitions(model: Model) -> PairWeights:
    """Return the weights of the edge features that do not read the input, without the zeros."""
    total, labels = transition_weights(model.parameters), model.labels
    return {(labels[i], labels[j]): float(total[i, j]) for i, j in np.argwhere(total).tolist()}


def parsed_dump(model: Model) -> ParsedDump:
    if model.template is not None:
        raise ModelError("CRFsuite has no view of a model with a template. Use pycrfpp.inspect")
    contents = crfsuite.Contents(model.parameters)
    fields = {
        "magic": crfsuite.MAGIC.decode(),
        "size": contents.size,
        "type": crfsuite.KIND.decode(),
        "version": crfsuite.VERSION,
        "num_features": 0,  # CRFsuite never fills it in
        "num_labels": len(contents.labels),
        "num_attrs": len(contents.attributes),
    }
    header = {name: str(value) for name, value in fields.items()}
    header |= {name: f"0x{at:X}" for name, at in zip(_OFFSETS, contents.starts, strict=True)}
    labels, attributes = (
        {to_text(name, None): str(number) for number, name in enumerate(names)}
        for names in (contents.labels, contents.attributes)
    )
    on_edges, on_nodes = (
        {pair: round(weight, _DECIMALS) for pair, weight in weights.items()}
        for weights in (transitions(model), state_features(model))
    )
    return ParsedDump(header, labels, attributes, on_edges, on_nodes)


def dump_lines(info: ParsedDump) -> Iterator[str]:
    def weights(kind: int, pairs: PairWeights) -> Iterator[str]:
        return (f"({kind}) {a} --> {b}: {weight:f}" for (a, b), weight in pairs.items())

    sections = {
        "FILEHEADER": (f"{name}: {value}" for name, value in info.header.items()),
        "LABELS": (f"{number:>5}: {name}" for name, number in info.labels.items()),
        "ATTRIBUTES": (f"{number:>5}: {name}" for name, number in info.attributes.items()),
        "TRANSITIONS": weights(1, info.transitions),
        "STATE_FEATURES": weights(0, info.state_features),
    }
    for title, lines in sections.items():
        yield f"{title} = {{\n"
        yield from (f"  {line}\n" for line in lines)
        yield "}\n\n"
