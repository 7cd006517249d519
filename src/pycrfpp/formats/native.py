"""Our own format: which arrays a model has. container.py lays them out in a file."""

import importlib
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO, Protocol, Self

import numpy as np

from pycrfpp.errors import ModelError
from pycrfpp.features.template import Template
from pycrfpp.formats import container
from pycrfpp.formats.container import Arrays, Contents, Header, narrowest, take, take_strings
from pycrfpp.parameters import Outline, Parameters
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import offsets_of
from pycrfpp.text.encodings import for_cells
from pycrfpp.text.strings import Strings


class Extension(Protocol):
    """Something that only some models have, and without which they would tag wrongly."""

    def contents(self) -> Mapping[str, Any]:
        """Return what to store: `Strings`, flat arrays of numbers, and values that JSON holds."""

    @classmethod
    def from_contents(cls, contents: dict[str, Any]) -> Self:
        """Check what a file held, and raise ModelError, ValueError or KeyError if it is wrong."""


# The optional fields of `Parameters` that are extensions, and their classes. A file's header lists
# its own under "parts", and a release that lacks one refuses the file. So a new extension needs no
# new version of the format. A class is imported only when a file has its extension.
EXTENSIONS = {
    "resources": "pycrfpp.context.resources:Resources",
    "label_parts": "pycrfpp.parameters.label_parts:LabelParts",
}

_MALFORMED = (ValueError, TypeError, LookupError, OverflowError, RecursionError, zlib.error)


def recognises(head: bytes) -> bool:
    return head.startswith(container.MAGIC[:6])


def refuse_unfit(parameters: Outline | Parameters) -> None:
    """This format holds every model."""


def write(parameters: Parameters, file: BinaryIO) -> None:
    file.writelines(_pieces(parameters))


def to_bytes(parameters: Parameters) -> bytes:
    return b"".join(_pieces(parameters))


def file_size(parameters: Parameters) -> int:
    return sum(map(len, _pieces(parameters)))


def _pieces(parameters: Parameters) -> list[Any]:
    contents: Contents = {
        "labels": Strings.of(parameters.labels),
        "states": parameters.states,
        "edges": parameters.edges,
    }
    if parameters.template:
        contents["template"] = Strings.of(parameters.template.saved_lines)
    contents |= _weight_arrays(parameters.weights, parameters.compressed)
    if parameters.permitted is not None:
        contents["permitted"] = parameters.permitted.reshape(-1).view(np.uint8)
    if parameters.scales is not None:
        features = np.flatnonzero(parameters.scales != 1).astype(np.uint32)
        contents |= {"scales.features": features, "scales.values": parameters.scales[features]}
    extensions: dict[str, Any] = {}
    for name in EXTENSIONS:
        if (extension := getattr(parameters, name)) is not None:
            extensions[name] = {}
            for key, value in sorted(extension.contents().items()):
                if isinstance(value, np.ndarray | Strings):
                    contents[f"{name}/{key}"] = value
                else:
                    extensions[name][key] = value
    header = {"encoding": parameters.encoding, "training": dict(parameters.training)}
    return container.pieces_of(header | {"parts": extensions}, contents, parameters.compressed)


def _weight_arrays(weights: Weights, compressed: bool) -> Arrays:
    arrays: Arrays = {"weights.values": weights.values}
    if compressed:
        table, codes, counts = np.unique(weights.values, return_inverse=True, return_counts=True)
        if 4 * len(table) <= len(codes):  # as after rounding; else the table saves next to nothing
            order = np.argsort(-counts, kind="stable")  # common values get one-byte codes
            codes = narrowest(np.argsort(order))[codes]
            arrays = {"weights.table": table[order], "weights.codes": codes}
    if weights.columns is not None:
        lengths = narrowest(weights.row_lengths())
        arrays |= {"weights.lengths": lengths, "weights.columns": weights.columns}
    return arrays


def read(data: memoryview, threads: int | None = None) -> Parameters:
    try:
        return parameters_of(*container.read(data))
    except ModelError:
        raise
    except _MALFORMED as error:
        raise ModelError(f"its contents are malformed ({error})") from None


def parameters_of(header: Header, arrays: Arrays, compressed: bool = False) -> Parameters:
    """Build a model from the header and the arrays of its file."""
    contents = container.contents_of(arrays)
    stored = dict(header.get("parts", {}))  # version 1 has none
    extensions = {name: _extension(name, values, contents) for name, values in stored.items()}
    labels, states = tuple(take_strings(contents, "labels")), take_strings(contents, "states")
    template = permitted = scales = None
    if "template" in contents:
        template = Template.of_model(take_strings(contents, "template"))
        template.resources = extensions.get("resources")
    extensions.pop("resources", None)
    if "permitted" in contents:
        permitted = take(contents, "permitted", "|u1").reshape(-1, len(labels)) != 0
    if "scales.features" in contents:
        scales = np.ones(len(states), np.float32)
        scales[take(contents, "scales.features")] = take(contents, "scales.values", "<f4")
    columns = len(labels) + len(extensions.get("label_parts", ()))
    edges, weights = take_strings(contents, "edges"), _weights(contents, columns)
    if contents:
        raise ValueError(f"unknown array {next(iter(contents))!r}")
    return Parameters(
        labels=labels,
        template=template,
        states=states,
        edges=edges,
        weights=weights,
        encoding=for_cells(header["encoding"]),
        permitted=permitted,
        training=dict(header["training"]),
        scales=scales,
        compressed=compressed,
        **extensions,
    )


def _extension(name: str, values: dict[str, Any], contents: Contents) -> Any:
    """Build an extension from its values in the header, and its arrays, which leave `contents`."""
    if name not in EXTENSIONS:
        raise ModelError(f"it has an extension, {name!r}, that only a later release can read")
    keys = [key for key in contents if key.startswith(f"{name}/")]
    arrays = {key.removeprefix(f"{name}/"): contents.pop(key) for key in keys}
    module, _, title = EXTENSIONS[name].partition(":")
    kind: type[Extension] = getattr(importlib.import_module(module), title)
    return kind.from_contents(dict(values) | arrays)


def _weights(contents: Contents, labels: int) -> Weights:
    if "weights.table" in contents:
        values = take(contents, "weights.table", "<f4").take(take(contents, "weights.codes"))
    else:
        values = take(contents, "weights.values", "<f4")
    offsets = columns = None
    if "weights.lengths" in contents:
        offsets = offsets_of(take(contents, "weights.lengths"))
    if "weights.columns" in contents:
        columns = take(contents, "weights.columns", "<u2")
    return Weights(labels, values, offsets, columns)
