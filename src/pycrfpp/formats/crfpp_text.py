"""CRF++'s text model: a header, labels, template lines, `ID NAME` lines and the weights.

An empty line stands between the five blocks.
"""

import codecs
import re
from typing import BinaryIO

import numpy as np

from pycrfpp.errors import ModelError
from pycrfpp.formats import _lines, _trie, crfpp, padding
from pycrfpp.parameters import Outline, Parameters
from pycrfpp.text.strings import Strings

_START = b"version:"
_HEAD = re.compile(
    rb"version:[ \t]*%d\ncost-factor:.*\nmaxid:[ \t]*(?P<weights>\d{1,10})\nxsize:.*\n\n"
    rb"(?P<labels>(?:.+\n)++)\n(?P<lines>(?:.+\n)++)\n" % crfpp.VERSION
)
_WEIGHTS_AT_ONCE = 1 << 15


def recognises(head: bytes) -> bool:
    return head.removeprefix(codecs.BOM_UTF8).startswith(_START)


def refuse_unfit(parameters: Outline | Parameters) -> None:
    crfpp.refuse_unfit(parameters)
    crfpp.refuse_byte(parameters, b"\n", "a line break")


def write(parameters: Parameters, file: BinaryIO) -> None:
    parameters = padding.converted(parameters, wapiti=False)
    assert parameters.template
    weights = parameters.weights.matrix().reshape(-1)
    if not len(weights):  # CRF++ takes a count of 0, here and for the columns, to be missing
        weights = np.zeros(len(parameters.labels), np.float32)
    header = b"version: %d\ncost-factor: 1\nmaxid: %d\nxsize: %d"
    header %= crfpp.VERSION, len(weights), max(parameters.template.columns, 1)
    for block in (header, b"\n".join(parameters.labels), bytes(parameters.template)):
        file.write(block + b"\n\n")
    names, ids = crfpp.Features.joined(crfpp.features_of(parameters))
    file.write(_lines.format_features(names, ids, _trie.sorted_order(names)).data)
    file.write(b"\n")
    for start in range(0, len(weights), _WEIGHTS_AT_ONCE):
        file.write(_lines.format_weights(weights[start : start + _WEIGHTS_AT_ONCE]).data)


def read(data: memoryview, threads: int | None = None) -> Parameters:
    if bytes(data[:3]) == codecs.BOM_UTF8:
        data = data[3:]
    if re.match(rb".*\r\n", data):  # saved on Windows; elsewhere a CR is part of a name
        data = memoryview(bytes(data).replace(b"\r\n", b"\n"))
    head = _HEAD.match(data)
    if not head:
        raise ModelError(
            f"it does not begin with a version {crfpp.VERSION} header, labels and a "
            "template, each followed by an empty line"
        )
    if 2 * int(head["weights"]) > len(data):
        raise ModelError("it is cut short")
    labels, lines = (bytes(head[block]).split(b"\n")[:-1] for block in ("labels", "lines"))
    text = np.frombuffer(data, np.uint8)
    ids, starts, stops, end = _lines.parse_features(text, head.end())
    weights = _lines.parse_weights(text, end, int(head["weights"]))
    on_edges = text[starts] == ord("B")
    states, edges = (
        crfpp.Features(Strings.from_spans(text, starts[kind], stops[kind]), ids[kind])
        for kind in (~on_edges, on_edges)
    )
    return crfpp.parameters_of(labels, lines, states, edges, weights, threads)
