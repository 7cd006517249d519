"""CRF++'s binary model: a header, labels, template lines, a trie of names, and the weights."""

import struct
from typing import BinaryIO

import numpy as np

from pycrfpp.errors import ModelError
from pycrfpp.formats import _trie, crfpp, padding
from pycrfpp.parameters import Parameters
from pycrfpp.support.arrays import Bytes, Ints, Longs
from pycrfpp.support.threads import Workers
from pycrfpp.text.strings import Strings

_HEADER = struct.Struct("<IidIII")  # version, type, cost factor, weights, columns, trie bytes
_SIZE = struct.Struct("<I")

refuse_unfit = crfpp.refuse_unfit


def recognises(head: bytes) -> bool:
    return head.startswith(struct.pack("<Ii", crfpp.VERSION, 0))


def write(parameters: Parameters, file: BinaryIO) -> None:
    parameters = padding.converted(parameters, wapiti=False)
    assert parameters.template
    trie = _trie.build(crfpp.features_of(parameters))
    weights = parameters.weights.matrix()
    labels = b"".join(label + b"\0" for label in parameters.labels)
    lines = b"".join(bytes(line) + b"\0" for line in parameters.template.lines)
    lines += bytes(-(len(labels) + len(lines)) % 4)
    columns = parameters.template.columns
    file.write(_HEADER.pack(crfpp.VERSION, 0, 1.0, weights.size, columns, trie.nbytes))
    file.writelines([_SIZE.pack(len(labels)), labels, _SIZE.pack(len(lines)), lines])
    file.writelines([trie.reshape(-1).data, weights.reshape(-1).data])


def read(data: memoryview, threads: int | None = None) -> Parameters:
    position = 0

    def take(size: int) -> memoryview:
        nonlocal position
        position += size
        if position > len(data):
            raise ModelError("it is cut short")
        return data[position - size : position]

    def take_strings() -> list[bytes]:
        return [item for item in bytes(take(*_SIZE.unpack(take(4)))).split(b"\0") if item]

    *_, weight_count, _, trie_size = _HEADER.unpack(take(_HEADER.size))
    labels, lines = take_strings(), take_strings()
    trie, weights = take(trie_size), take(4 * weight_count)
    if position != len(data) or not trie_size or trie_size % 8:
        raise ModelError("its size is not what its header says")
    units = np.require(np.frombuffer(trie, np.int32), requirements="A").reshape(-1, 2)
    states, edges = _list_trie(units, threads)
    values = np.frombuffer(weights, np.float32)
    return crfpp.parameters_of(labels, lines, states, edges, values, threads)


def _list_trie(units: Ints, threads: int | None = None) -> list[crfpp.Features]:
    """Return the node features and the edge features."""
    return [
        crfpp.Features.joined([crfpp.Features(Strings(*names), ids) for *names, ids in kind])
        for kind in zip(*_list_parts(units, threads), strict=True)
    ]


def _list_parts(units: Ints, threads: int | None) -> list[list[tuple[Bytes, Longs, Ints]]]:
    owners = np.zeros(len(units), np.int32)

    def list_part(start: int, stop: int) -> list[tuple[Bytes, Longs, Ints]]:
        for bytes_per_unit in (16, 256):  # the second is for names that share very long prefixes
            room = bytes_per_unit * (stop - start) + (1 << 24)
            if found := _trie.list_names(units, owners, start, stop, room):
                return found
        raise ModelError("its feature names are too long for the size of its trie")

    with Workers(threads) as workers:
        workers.over_slices(lambda *part: _trie.find_owners(units, owners, *part), len(units))
        return workers.over_slices(list_part, len(units), most=workers.count)  # a join would copy
