"""CRF++'s text model: a header, labels, template lines, `ID NAME` lines and the weights.

An empty line stands between the five sections.
"""

import codecs
import re
from typing import BinaryIO

import numpy as np

from pycrfpp.errors import ModelError
from pycrfpp.formats import _lines, _trie, crfpp, padding
from pycrfpp.parameters import Outline, Parameters
from pycrfpp.support.arrays import offsets_of, spans
from pycrfpp.text.strings import Strings

_START = b"version:"
_HEAD = re.compile(
    rb"version:[ \t]*%d\ncost-factor:.*\nmaxid:[ \t]*(?P<weights>\d{1,10})\nxsize:.*\n\n"
    rb"(?P<labels>(?:.+\n)++)\n(?P<lines>(?:.+\n)++)\n" % crfpp.VERSION
)
_WEIGHTS_AT_ONCE = 1 << 15  # under a megabyte of text


def recognises(head: bytes) -> bool:
    return head.removeprefix(codecs.BOM_UTF8).startswith(_START)


def refuse_unfit(parameters: Outline | Parameters) -> None:
    crfpp.refuse_unfit(parameters)
    crfpp.refuse_byte(parameters, b"\n", "a line break")


def write(parameters: Parameters, file: BinaryIO) -> None:
    parameters = padding.converted(parameters, wapiti=False)
    assert parameters.template
    matrix, labels = parameters.weights.matrix(), len(parameters.labels)
    names, places = crfpp.Features.joined(crfpp.features_of(parameters))
    # Features are numbered in the order of their names. CRF++ does that after a cut-off, and some
    # readers, such as HanLP's, rely on it and ignore the ids.
    order = _trie.sorted_order(names)
    row_counts = np.where(order < len(parameters.edges), labels, 1)
    rows = spans(places[order].astype(np.int64) // labels, row_counts)
    ids = np.empty_like(places)
    ids[order] = offsets_of(row_counts)[:-1] * labels
    if not len(rows):  # CRF++ takes a count of 0, here and for the columns, to be missing
        matrix, rows = np.zeros((1, labels), np.float32), np.zeros(1, np.int64)
    header = b"version: %d\ncost-factor: 1\nmaxid: %d\nxsize: %d"
    header %= crfpp.VERSION, matrix.size, max(parameters.template.columns, 1)
    for section in (header, b"\n".join(parameters.labels), bytes(parameters.template)):
        file.write(section + b"\n\n")
    file.writelines([_lines.format_features(names, ids, order).data, b"\n"])
    for start in range(0, len(rows), step := 1 + _WEIGHTS_AT_ONCE // labels):
        weights = matrix.take(rows[start : start + step], axis=0)
        file.write(_lines.format_weights(weights.reshape(-1)).data)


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
    labels, lines = (bytes(head[name]).split(b"\n")[:-1] for name in ("labels", "lines"))
    text = np.frombuffer(data, np.uint8)
    ids, starts, stops, end = _lines.parse_features(text, head.end())
    weights = _lines.parse_weights(text, end, int(head["weights"]))
    on_edges = text[starts] == ord("B")
    states, edges = (
        crfpp.Features(Strings.from_spans(text, starts[kind], stops[kind]), ids[kind])
        for kind in (~on_edges, on_edges)
    )
    return crfpp.parameters_of(labels, lines, states, edges, weights, threads)
