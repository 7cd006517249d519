"""Wapiti's models, which are text.

    #mdl#TYPE#WEIGHTS                    older files have no TYPE
    #rdr#PATTERNS/LAST_COLUMN/MAXENT     older files have no MAXENT; then the template's lines
    #qrk#LABELS                          then the labels
    #qrk#FEATURES                        then the features' names, which Wapiti calls observations
    INDEX=WEIGHT                         for each weight that is not zero

With L labels, the features own consecutive runs of indices: L for a name that starts with `u`,
L * L for `b`, and both runs for `*`. Our names start with `U` and `B`, and a `*` feature becomes
two, `U*...` and `B*...`, just as a `*` line of a template does.
"""

import codecs
import re
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from pycrfpp import limits
from pycrfpp.errors import ModelError
from pycrfpp.features.template import WAPITI_LINE, Template
from pycrfpp.formats import _wapiti, padding
from pycrfpp.parameters import Outline, Parameters
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Bools, Bytes, Floats, Longs, offsets_of
from pycrfpp.text.encodings import shown
from pycrfpp.text.strings import Strings

_MEMM, _CRF = 1, 2  # the types of model. Type 0, maximum entropy, is decoded as a CRF is.
_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?#mdl#(?:(?P<type>[012])#)?(?P<weights>\d{1,18})\r?\n"
    rb"#rdr#(?P<patterns>\d{1,9})/\d{1,10}(?:/(?P<maxent>[01]))?\r?\n"
)
_LIST = re.compile(rb"#qrk#(\d{1,18})\r?\n")
_OCTAL_ROW = re.compile(rb"%\w\[@?\s*[-+]?0\d\d")  # Wapiti reads 010 as eight
_CASE_BIT = 0x20  # is set in a small ASCII letter, and not in its capital
_WHITE_SPACE = b" \t\n\v\f\r"  # what Wapiti splits a row at
_WEIGHTS_AT_ONCE = 1 << 16  # written at a time, so that the file's text is never held whole


def recognises(head: bytes) -> bool:
    return head.removeprefix(codecs.BOM_UTF8).startswith(b"#mdl#")


def read(data: memoryview, threads: int | None = None) -> Parameters:
    header = _HEADER.match(data)
    if not header:
        raise ModelError("it does not begin with a #mdl# line and a #rdr# line")
    if int(header["type"] or _CRF) == _MEMM:
        raise ModelError("it is a MEMM, which is normalised at each token, and not a CRF")
    if header["maxent"] == b"1" or not int(header["patterns"]):
        raise ModelError("it was trained on ready-made features (--me, or no --pattern)")
    text = np.frombuffer(data, np.uint8)
    patterns, end = _strings(text, header.end(), int(header["patterns"]))
    labels, end = _counted_strings(text, end, "labels")
    names, end = _counted_strings(text, end, "features")
    indices, values = _wapiti.parse_weights(text, end, int(header["weights"]))
    if not len(labels):
        raise ModelError("it has no labels")
    limits.check(len(labels), limits.LABELS, "labels")
    features = _features(names, len(labels), indices, values)
    return Parameters(tuple(labels), _template(patterns), *features)


def _strings(text: Bytes, start: int, count: int) -> tuple[Strings, int]:
    starts, stops, end = _wapiti.parse_strings(text, start, count)
    return Strings.from_spans(text, starts, stops), end


def _counted_strings(text: Bytes, start: int, what: str) -> tuple[Strings, int]:
    found = _LIST.match(text.data, start)
    if not found:
        raise ModelError(f"the #qrk# line that starts its {what} is missing")
    return _strings(text, found.end(), int(found[1]))


def _template(patterns: Strings) -> Template:
    limits.check(len(patterns), limits.TEMPLATE_LINES, "template lines")
    starts = {pattern[:2] for pattern in patterns}
    if starts & {b"u*", b"b*"} and any(start.startswith(b"*") for start in starts):
        raise ModelError("it has patterns that start with * and others that start with u* or b*")
    lines = [WAPITI_LINE]
    for pattern in patterns:
        if pattern[:1] not in b"ub*":
            raise ModelError(f"the pattern {shown(pattern)} does not start with u, b or *")
        if _OCTAL_ROW.search(pattern):
            raise ModelError(f"the pattern {shown(pattern)} has a row in octal")
        if pattern.startswith(b"*"):
            lines += [b"U" + pattern, b"B" + pattern]
        else:
            lines.append(pattern[:1].upper() + pattern[1:])
    return Template.of_model(lines)


def _features(
    names: Strings, labels: int, indices: Longs, values: Floats
) -> tuple[Strings, Strings, Weights]:
    """Return the node features, edge features and weights. Features with no weight are left out."""
    kinds = names.text[names.offsets[:-1]]
    if not np.isin(kinds, list(b"ub*")).all():
        raise ModelError("a feature does not start with u, b or *")
    on_nodes, on_edges = kinds != ord("b"), kinds != ord("u")
    first_rows = offsets_of(on_nodes + on_edges * labels)
    rows, columns = np.divmod(indices, labels)
    if (np.diff(indices) <= 0).any() or rows.max(initial=-1) >= first_rows[-1]:
        raise ModelError("a weight is out of order, or belongs to no feature")

    owners = np.searchsorted(first_rows, rows, "right") - 1
    previous = rows - first_rows[owners] - on_nodes[owners]  # the previous label, or -1 on a node
    is_edge: Bools = previous >= 0
    edges, edge_numbers = np.unique(owners[is_edge], return_inverse=True)
    states, state_numbers = np.unique(owners[~is_edge], return_inverse=True)
    first_state_row = len(edges) * labels
    limits.check(first_state_row + len(states), limits.ROWS, "rows of weights")
    new_rows = np.concatenate(
        [edge_numbers * labels + previous[is_edge], first_state_row + state_numbers]
    )
    order = np.argsort(~is_edge, kind="stable")
    offsets = offsets_of(np.bincount(new_rows, minlength=first_state_row + len(states)))
    weights = Weights(labels, values[order], offsets, columns[order].astype(np.uint16))
    return _our_names(names.take(states), b"U"), _our_names(names.take(edges), b"B"), weights


def _our_names(names: Strings, kind: bytes) -> Strings:
    """Put `kind` in place of a name's `u` or `b`, and in front of its `*`."""
    starred = names.text[names.offsets[:-1]] == ord("*")
    text = np.insert(names.text, names.offsets[:-1][starred], 0)
    offsets = names.offsets + offsets_of(starred)
    text[offsets[:-1]] = ord(kind)
    return Strings(text, offsets)


def refuse_unfit(parameters: Outline | Parameters) -> None:
    """Refuse a model that Wapiti would not read, or with which it could give other labels."""
    template = parameters.template
    if template is None:
        raise _refusal("it has no template")
    if parameters.permitted is not None:
        raise _refusal("it has constraints")
    if parameters.label_parts:
        raise _refusal("its labels have parts")
    if not template.wapiti and (cause := padding.obstacle(template)):
        raise _refusal(f"{cause}. Train with --format wapiti, which reads templates as Wapiti does")
    for label in parameters.labels:
        if label.split() != [label.rstrip(b"\r")] or b"\0" in label:
            raise _refusal(f"the label {shown(label)} is empty, or holds white space or a NUL")
    for names in (parameters.states, parameters.edges):
        if name := names.first_with(b"\0"):
            raise _refusal(f"{shown(name)} holds a NUL")
        if name := _first_with_spaced_token(names, template):
            raise _refusal(f"{shown(name)} is from a token with white space, which Wapiti splits")


def _first_with_spaced_token(names: Strings, template: Template) -> bytes | None:
    """Find a name with more white space than any template line could have given it."""
    for byte in _WHITE_SPACE:
        if names.first_with(bytes([byte])):
            most = max(b"".join(line.literals).count(byte) for line in template.lines)
            counts = np.diff(np.searchsorted(np.flatnonzero(names.text == byte), names.offsets))
            if counts.max() > most:
                return names[int(counts.argmax())]
    return None


def _refusal(cause: str) -> ModelError:
    return ModelError(f"Wapiti could not reproduce this model: {cause}")


def write(parameters: Parameters, file: BinaryIO) -> None:
    if not parameters.weights.values.all():  # as after L1: most names may then be left out
        parameters = parameters.without_zeros()
    parameters = padding.converted(parameters, wapiti=True)
    template, weights = parameters.template, parameters.weights
    assert template
    file.write(b"#mdl#%d#%d\n" % (_CRF, len(weights.values)))
    file.write(b"#rdr#%d/%d/0\n" % (len(template.lines), max(template.columns - 1, 0)))
    file.write(_wapiti.format_strings(_their_names(Strings.of(map(bytes, template.lines)))).data)
    # With the edge features first, a weight's index is its place in our dense matrix.
    names = _their_names(Strings.joined([parameters.edges, parameters.states]))
    if not len(names):  # Wapiti refuses a model with no feature
        names = Strings.of([b"u"])
    for strings in (Strings.of(parameters.shown_labels), names):
        file.write(b"#qrk#%d\n" % len(strings))
        file.write(_wapiti.format_strings(strings).data)
    indices = weights.cells()
    for start in range(0, len(indices), _WEIGHTS_AT_ONCE):
        part = slice(start, start + _WEIGHTS_AT_ONCE)
        file.write(_wapiti.format_weights(indices[part], weights.values[part]).data)


def _their_names(names: Strings) -> Strings:
    text = names.text.copy()
    text[names.offsets[:-1]] |= _CASE_BIT
    return replace(names, text=text)
