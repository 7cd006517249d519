"""Read CRFsuite's models: a list of weights, and a string table each for labels and attributes.

The file also has hash tables and lists of references, which only repeat those. It has no checksum.
"""

import struct

import numpy as np

from pycrfpp.errors import ModelError
from pycrfpp.parameters import Parameters, shared_edges
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Bytes, Longs, offsets_of
from pycrfpp.text.strings import Strings

MAGIC = b"lCRF"
VERSION = 100
_HEADER = struct.Struct("<4xI4sI4xII5I")  # size, kind, version, labels, attributes, five offsets
_CHUNKS = (b"FEAT", b"CQDB", b"CQDB", b"LFRF", b"AFRF")
_FEATURE = np.dtype([("on_edge", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])
_FIRST_FEATURE = 12
_FIRST_RECORD = 24 + 256 * 8  # a string table's header, and the places of its hash tables


def recognises(head: bytes) -> bool:
    return head.startswith(MAGIC)


def read(data: memoryview, threads: int | None = None) -> Parameters:
    if len(data) < _HEADER.size:
        raise ModelError("it is cut short")
    size, kind, version, label_count, attribute_count, *starts = _HEADER.unpack_from(data)
    if (kind, version) != (b"FOMC", VERSION):
        raise ModelError(f"it is not a first-order chain in format version {VERSION}")
    if size != len(data):
        raise ModelError(f"it should have {size:,} bytes but has {len(data):,}")
    file = np.frombuffer(data, np.uint8)
    features, labels, attributes, *_ = (
        _chunk(file, start, name) for start, name in zip(starts, _CHUNKS, strict=True)
    )
    label_names = tuple(_strings(labels, label_count, "labels"))
    states = _strings(attributes, attribute_count, "attributes")
    weights = _weights(features, label_count, attribute_count)
    return Parameters(label_names, None, states, shared_edges(None), weights)


def _words(chunk: Bytes, starts: Longs | list[int]) -> Longs:
    """Return the 32-bit numbers at some offsets, which need not be aligned."""
    places = np.asarray(starts, np.int64)
    if places.max(initial=0) + 4 > len(chunk):
        raise ModelError("an offset points outside its part of the file")
    words = np.ndarray(len(chunk) - 3, "<u4", chunk, strides=1)
    return words[places].astype(np.int64)


def _chunk(file: Bytes, start: int, name: bytes) -> Bytes:
    (size,) = _words(file, [start + 4]).tolist()
    if file[start : start + 4].tobytes() != name or start + size > len(file):
        raise ModelError(f"its {name.decode()} part is missing or cut short")
    return file[start : start + size]


def _strings(chunk: Bytes, count: int, what: str) -> Strings:
    """A record is its number, its length, and its text with a NUL. An array gives their places."""
    damaged = ModelError(f"its table of {what} is damaged")
    (array,) = _words(chunk, [20]).tolist()
    if array + 4 * count > len(chunk):
        raise damaged
    numbers = np.arange(count)
    starts = _words(chunk, array + 4 * numbers)
    sizes = _words(chunk, starts + 4)
    bounds = _FIRST_RECORD + offsets_of(sizes + 8)  # end to end, so none is longer than the file
    if (
        bounds[-1] > len(chunk)
        or not (sizes.all() and np.array_equal(starts, bounds[:-1]))
        or not np.array_equal(_words(chunk, starts), numbers)
        or chunk[bounds[1:] - 1].any()
    ):
        raise damaged
    return Strings.from_spans(chunk, starts + 8, bounds[1:] - 1)


def _weights(chunk: Bytes, labels: int, attributes: int) -> Weights:
    """The file has the attributes' weights, then the transitions', each in order of source."""
    (count,) = _words(chunk, [8]).tolist()
    if len(chunk) != _FIRST_FEATURE + count * _FEATURE.itemsize:
        raise ModelError("the number of its weights does not fit their size")
    features = chunk[_FIRST_FEATURE:].view(_FEATURE)
    features = np.roll(features, np.count_nonzero(features["on_edge"]))
    on_edge, sources = features["on_edge"], features["source"].astype(np.int64)
    rows = np.where(on_edge, sources, sources + labels)
    if (
        (on_edge > 1).any()
        or (sources >= np.where(on_edge, labels, attributes)).any()
        or (features["label"] >= labels).any()
        or (np.diff(rows) < 0).any()
    ):
        raise ModelError("a weight is out of order, or has no label or attribute")
    with np.errstate(over="ignore", invalid="ignore"):  # Parameters refuses what is not finite
        values = features["weight"].astype(np.float32)
    offsets = offsets_of(np.bincount(rows, minlength=labels + attributes))
    return Weights(labels, values, offsets, features["label"].astype(np.uint16))
