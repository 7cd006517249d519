"""Our own format: a JSON header and aligned arrays, under a checksum. See docs/model-format.md."""

import json
import struct
import zlib
from itertools import chain, takewhile
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from pycrfpp.errors import ModelError
from pycrfpp.features.template import Template
from pycrfpp.parameters import Outline, Parameters
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Longs, offsets_of
from pycrfpp.text.encodings import for_cells
from pycrfpp.text.strings import Strings

MAGIC = b"\x89PYCRF\r\n"
VERSION = 1
_START = struct.Struct("<8sIII")  # magic, version, CRC-32 of all after this struct, header bytes
_ALIGNMENT = 64
_LENGTH_TYPES = ("|u1", "<u2", "<u4")
_TYPES = {
    **{f"{name}.text": ("|u1",) for name in ("labels", "template", "states", "edges")},
    **{f"{name}.lengths": _LENGTH_TYPES for name in ("labels", "template", "states", "edges")},
    "weights.values": ("<f4",),
    "weights.lengths": _LENGTH_TYPES,
    "weights.columns": ("<u2",),
    "permitted": ("|u1",),
    "scales.features": ("<u4",),
    "scales.values": ("<f4",),
}


def recognises(head: bytes) -> bool:
    return head.startswith(MAGIC[:6])


def refuse_unfit(parameters: Outline | Parameters) -> None:
    """This format holds every model."""


def write(parameters: Parameters, file: BinaryIO) -> None:
    file.writelines(_parts(parameters))


def to_bytes(parameters: Parameters) -> bytes:
    return b"".join(_parts(parameters))


def _parts(parameters: Parameters) -> list[Any]:
    """Return the pieces of the file, without copying the large arrays."""
    arrays, extras = _arrays(parameters), _extra_arrays(parameters)
    header = {
        "encoding": parameters.encoding,
        "training": dict(parameters.training),
        "arrays": _listed(arrays),
    }
    if extras:
        header["extra_arrays"] = _listed(extras)
    parts: list[Any] = [json.dumps(header, sort_keys=True).encode()]
    size = _START.size + len(parts[0])
    for array in (arrays | extras).values():
        parts += [bytes(-size % _ALIGNMENT), array.data]
        size += len(parts[-2]) + array.nbytes
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return [_START.pack(MAGIC, VERSION, checksum, len(parts[0])), *parts]


def _arrays(parameters: Parameters) -> dict[str, NDArray[Any]]:
    strings = {
        "labels": Strings.of(parameters.labels),
        "states": parameters.states,
        "edges": parameters.edges,
    }
    if parameters.template:
        strings["template"] = Strings.of(parameters.template.saved_lines)
    arrays: dict[str, NDArray[Any]] = {}
    for name, value in strings.items():
        arrays |= {f"{name}.lengths": _lengths(value.offsets), f"{name}.text": value.text}
    weights = parameters.weights
    arrays["weights.values"] = weights.values
    if weights.offsets is not None and weights.columns is not None:
        arrays |= {"weights.lengths": _lengths(weights.offsets), "weights.columns": weights.columns}
    if parameters.permitted is not None:
        arrays["permitted"] = parameters.permitted.reshape(-1).view(np.uint8)
    return arrays


def _extra_arrays(parameters: Parameters) -> dict[str, NDArray[Any]]:
    """Return the arrays that tagging does not need. They come last, so a reader may skip them."""
    if parameters.scales is None:
        return {}
    features = np.flatnonzero(parameters.scales != 1).astype(np.uint32)
    return {"scales.features": features, "scales.values": parameters.scales[features]}


def _listed(arrays: dict[str, NDArray[Any]]) -> list[Any]:
    return [[name, array.dtype.str, len(array)] for name, array in arrays.items()]


def _lengths(offsets: Longs) -> NDArray[Any]:
    lengths = np.diff(offsets)
    return lengths.astype(np.min_scalar_type(lengths.max(initial=0)))


def read(data: memoryview, threads: int | None = None) -> Parameters:
    if len(data) < _START.size:
        raise ModelError("it is cut short")
    magic, version, checksum, header_size = _START.unpack_from(data)
    if magic == MAGIC and version != VERSION:
        raise ModelError(f"it has format version {version}, and this release reads {VERSION}")
    if magic != MAGIC or checksum != zlib.crc32(data[_START.size :]):
        raise ModelError("its checksum is wrong, so it is damaged or cut short")
    end = _START.size + header_size
    try:
        header = dict(json.loads(bytes(data[_START.size : end])))
        arrays = {}
        extras = takewhile(lambda entry: entry[0] in _TYPES, header.get("extra_arrays", ()))
        for name, kind, count in chain(header["arrays"], extras):
            if kind not in _TYPES[name] or count < 0:
                raise ValueError(name)
            end += -end % _ALIGNMENT
            arrays[name] = np.frombuffer(data, kind, count, end)
            end += arrays[name].nbytes
        return parameters_of(header, arrays)
    except ModelError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ModelError(f"its contents are malformed ({error})") from None


def parameters_of(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Parameters:
    """Build a model from the contents of its file."""

    def strings(name: str) -> Strings:
        result = Strings(arrays[f"{name}.text"], offsets_of(arrays[f"{name}.lengths"]))
        if result.offsets[-1] != len(result.text):
            raise ModelError(f"the lengths of its {name} do not add up")
        return result

    labels = tuple(strings("labels"))
    offsets = offsets_of(arrays["weights.lengths"]) if "weights.lengths" in arrays else None
    permitted, states, scales = arrays.get("permitted"), strings("states"), None
    if "scales.features" in arrays:
        scales = np.ones(len(states), np.float32)
        scales[arrays["scales.features"]] = arrays["scales.values"]
    return Parameters(
        labels,
        Template.of_model(strings("template")) if "template.text" in arrays else None,
        states,
        strings("edges"),
        Weights(len(labels), arrays["weights.values"], offsets, arrays.get("weights.columns")),
        for_cells(header["encoding"]),
        None if permitted is None else permitted.reshape(-1, len(labels)) != 0,
        dict(header["training"]),
        scales,
    )
