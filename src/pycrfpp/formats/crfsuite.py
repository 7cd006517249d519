"""CRFsuite's models. After a header come five chunks, each with a name and a size:

    FEAT    the weights, each with its attribute (a node feature) or previous label, and its label
    CQDB    the labels, in the string table of _cqdb.pyx
    CQDB    the attributes
    LFRF    for each label, the numbers of the weights of the transitions from it
    AFRF    for each attribute, the numbers of its weights

CRFsuite tags with the last two, but they only repeat the first, so we do not read them. The file
has no checksum.
"""

import struct
from typing import BinaryIO

import numpy as np

from pycrfpp.errors import ModelError
from pycrfpp.formats import _cqdb
from pycrfpp.parameters import Outline, Parameters, shared_edges
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Bytes, Longs, arange, offsets_of
from pycrfpp.text.encodings import shown, to_bytes, to_text
from pycrfpp.text.strings import Strings

MAGIC = b"lCRF"
VERSION = 100
# The magic, the size, the kind of model, the version, a field that is always 0, the numbers of
# labels and of attributes, and the offsets of the five chunks.
_HEADER = struct.Struct("<4sI4sI4xII5I")
KIND = b"FOMC"  # first-order Markov chain
_CHUNKS = (b"FEAT", b"CQDB", b"CQDB", b"LFRF", b"AFRF")
_FEATURE = np.dtype([("on_edge", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])
_LIST_HEADER = struct.Struct("<4sII")  # of FEAT, LFRF and AFRF: the name, the size and the count
_LARGEST_FILE = 2**32 - 1  # offsets have 32 bits
_SPARE_LABELS = 2  # LFRF has unused offsets, once meant for the start and the end of a sequence
_WEIGHTS_AT_ONCE = 1 << 16  # written at a time, so that their records are never held whole


def recognises(head: bytes) -> bool:
    return head.startswith(MAGIC)


def read(data: memoryview, threads: int | None = None) -> Parameters:
    if len(data) < _HEADER.size:
        raise ModelError("it is cut short")
    _, size, kind, version, label_count, attribute_count, *starts = _HEADER.unpack_from(data)
    if (kind, version) != (KIND, VERSION):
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
    numbers = arange(count)
    starts = _words(chunk, array + 4 * numbers)
    sizes = _words(chunk, starts + 4)
    bounds = _cqdb.FIRST_RECORD + offsets_of(sizes + 8)  # they must lie end to end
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
    if len(chunk) != _LIST_HEADER.size + count * _FEATURE.itemsize:
        raise ModelError("the number of its weights does not fit their size")
    features = chunk[_LIST_HEADER.size :].view(_FEATURE)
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


def refuse_unfit(parameters: Outline | Parameters) -> None:
    """Refuse a model with which CRFsuite would give other labels."""
    if parameters.template is not None:
        raise _refusal("it has a template, and CRFsuite takes only ready-made features")
    if parameters.permitted is not None:
        raise _refusal("it has constraints")
    if parameters.label_parts:
        raise _refusal("its labels have parts")
    if name := first_with_nul(parameters):
        raise _refusal(f"{shown(name)} holds a NUL, where CRFsuite would end the name")


def first_with_nul(parameters: Outline | Parameters) -> bytes | None:
    return Strings.of(parameters.labels).first_with(b"\0") or parameters.states.first_with(b"\0")


def _refusal(cause: str) -> ModelError:
    return ModelError(f"CRFsuite's format cannot hold this model: {cause}. Use our own format")


class Contents:
    """What a model's file holds, and where. Like CRFsuite, it leaves out weights that are zero."""

    def __init__(self, parameters: Parameters) -> None:
        parameters = parameters.without_zeros()
        self.labels, self.attributes = Strings.of(parameters.labels), parameters.states
        if parameters.encoding not in (None, "utf-8"):  # the file cannot record another
            self.labels, self.attributes = (
                Strings.of(to_bytes(to_text(name, parameters.encoding), None) for name in names)
                for names in (self.labels, self.attributes)
            )
        self.weights = parameters.weights
        self.first_state_row = parameters.first_state_row
        lengths = self.weights.row_lengths()
        self.per_attribute = lengths[self.first_state_row :]
        self.per_label = np.zeros(len(self.labels), np.int64)
        self.per_label[: self.first_state_row] = lengths[: self.first_state_row]

        sizes = [
            _LIST_HEADER.size + _FEATURE.itemsize * len(self.weights.values),
            _cqdb.size_of(self.labels),
            _cqdb.size_of(self.attributes),
            _references_size(self.per_label, _SPARE_LABELS),
            _references_size(self.per_attribute, 0),
        ]
        self.gap = -sum(sizes[:3]) % 4  # the references start at a multiple of four
        sizes[2] += self.gap
        *self.starts, self.size = (_HEADER.size + offsets_of(sizes)).tolist()


def write(parameters: Parameters, file: BinaryIO) -> None:
    contents = Contents(parameters)
    if contents.size > _LARGEST_FILE:
        raise _refusal(f"it would take {contents.size:,} bytes, and the limit is 4 GiB")
    counts = len(contents.labels), len(contents.attributes)
    file.write(_HEADER.pack(MAGIC, contents.size, KIND, VERSION, *counts, *contents.starts))
    _write_weights(contents, file)
    file.write(_cqdb.build(contents.labels).data)
    file.write(_cqdb.build(contents.attributes).data)
    file.write(bytes(contents.gap))
    first = int(contents.per_attribute.sum())  # the number of the first transition's weight
    _write_references(file, b"LFRF", contents.starts[3], contents.per_label, first, _SPARE_LABELS)
    _write_references(file, b"AFRF", contents.starts[4], contents.per_attribute, 0)


def _write_weights(contents: Contents, file: BinaryIO) -> None:
    """Write the attributes' weights and then the transitions', as CRFsuite does."""
    weights, size = contents.weights, contents.starts[1] - contents.starts[0]
    assert weights.columns is not None
    file.write(_LIST_HEADER.pack(b"FEAT", size, len(weights.values)))
    for on_edge, counts, first in (
        (False, contents.per_attribute, int(contents.per_label.sum())),
        (True, contents.per_label, 0),
    ):
        sources = np.repeat(np.arange(len(counts), dtype=np.uint32), counts)
        for start in range(0, len(sources), _WEIGHTS_AT_ONCE):
            part = sources[start : start + _WEIGHTS_AT_ONCE]
            entries = slice(first + start, first + start + len(part))
            records = np.empty(len(part), _FEATURE)
            records["on_edge"], records["source"] = on_edge, part
            records["label"], records["weight"] = weights.columns[entries], weights.values[entries]
            file.write(records.view(np.uint8).data)


def _references_size(counts: Longs, spare: int) -> int:
    return _LIST_HEADER.size + 4 * (2 * len(counts) + spare + int(counts.sum()))


def _write_references(
    file: BinaryIO, name: bytes, start: int, counts: Longs, first: int, spare: int = 0
) -> None:
    """Write the offset of each source's list, then the lists: a count and that many numbers.

    The chunk is at `start` in the file, and the weights' numbers begin with `first`.
    """
    firsts, slots = offsets_of(counts), len(counts) + spare
    numbers = np.arange(first, first + firsts[-1], dtype="<u4")
    offsets = start + _LIST_HEADER.size + 4 * (slots + firsts[:-1] + arange(len(counts)))
    file.write(_LIST_HEADER.pack(name, _references_size(counts, spare), slots))
    file.writelines([offsets.astype("<u4").data, bytes(4 * spare)])
    file.write(np.insert(numbers, firsts[:-1], counts).data)
