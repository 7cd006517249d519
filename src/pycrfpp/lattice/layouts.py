"""The ways in which a caller may arrange a batch, to and from the one that the engine reads.

The engine reads *packed* arrays: the tokens of all sequences end to end, with a row for each.
"""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycrfpp.errors import DataError
from pycrfpp.support.arrays import Bools, Longs, arange, offsets_of

Array = NDArray[Any]
Shape = tuple[int, ...]


def numbers(name: str, value: Any) -> Array:
    """Return `value` as an array of real numbers or booleans."""
    if hasattr(value, "filled"):  # the conversion would drop the mask without a word
        raise DataError(f"{name} is a masked array: fill it, or pass `mask` for the tokens")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise DataError(f"{name} is not a rectangular array") from error
    if array.dtype.kind not in "fiub":
        raise DataError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def shaped(name: str, value: Any, shape: Shape) -> Array:
    array = numbers(name, value)
    if array.shape != shape:
        raise DataError(f"{name} must have the shape {shape}, not {array.shape}")
    return array


class Layout(ABC):
    sequences: Longs  # the first packed row of each sequence, and then the number of rows

    @abstractmethod
    def item_axes(self, name: str, value: Any) -> int:
        """Return how many axes `value` has after those that select a token."""

    @abstractmethod
    def pack(self, name: str, value: Any, item: Shape) -> Array:
        """Return a packed, contiguous copy of `value`, which has one such item for each token."""

    @abstractmethod
    def unpack(self, packed: Array, padding: int) -> Any:
        """Arrange packed rows as the caller's scores were."""

    def unpack_labellings(self, packed: Array) -> Any:
        """Unpack labellings[n, tokens], so that each sequence has [n, its tokens]."""
        return self.unpack(packed.T, -1).swapaxes(-1, -2)

    def per_sequence(self, values: Array) -> Any:
        return values

    def place(self, row: int) -> str:
        """Say where a packed row came from, for a message."""
        sequence = int(np.searchsorted(self.sequences, row, "right")) - 1
        return f"sequence {sequence}, token {self._position(sequence, row)}"

    def _position(self, sequence: int, row: int) -> int:
        return int(row - self.sequences[sequence])


class Packed(Layout):
    """[tokens, ...], with the sequences end to end."""

    def __init__(self, lengths: Any) -> None:
        self.sequences = offsets_of(lengths)

    def item_axes(self, name: str, value: Any) -> int:
        return numbers(name, value).ndim - 1

    def pack(self, name: str, value: Any, item: Shape) -> Array:
        return shaped(name, value, (int(self.sequences[-1]), *item)).copy()

    def unpack(self, packed: Array, padding: int) -> Any:
        return packed


class Single(Packed):
    """[tokens, ...] of one sequence, whose results have no axis for the batch."""

    def per_sequence(self, values: Array) -> Any:
        return values[0]


class Padded(Layout):
    """[sequences, positions, ...], of which a mask selects the tokens."""

    def __init__(self, mask: Bools) -> None:
        self._mask, self.sequences = mask, offsets_of(mask.sum(1))
        self._rows = mask.ravel().nonzero()[0]  # `take` with these is faster than the mask

    def item_axes(self, name: str, value: Any) -> int:
        return numbers(name, value).ndim - 2

    def pack(self, name: str, value: Any, item: Shape) -> Array:
        array = shaped(name, value, self._mask.shape + item)
        return array.reshape(self._mask.size, *item).take(self._rows, 0)

    def unpack(self, packed: Array, padding: int) -> Any:
        item = packed.shape[1:]
        if len(packed) < self._mask.size:
            padded = np.full((self._mask.size, *item), padding, packed.dtype)
            padded[self._rows] = packed
            packed = padded
        return packed.reshape(self._mask.shape + item)

    def _position(self, sequence: int, row: int) -> int:
        return int(self._rows[row] % self._mask.shape[1])


class Ragged(Layout):
    """A list with an array [tokens, ...] for each sequence."""

    def __init__(self, lengths: list[int]) -> None:
        self._lengths, self.sequences = lengths, offsets_of(lengths)

    def item_axes(self, name: str, value: Any) -> int:
        if not hasattr(value, "__len__"):
            raise DataError(f"{name} must be a list with an array for each sequence")
        return next((a.ndim - 1 for part in value if (a := numbers(name, part)).size), 0)

    def pack(self, name: str, value: Any, item: Shape) -> Array:
        if len(value) != len(self._lengths):
            raise DataError(f"{name} must have {len(self._lengths)} sequences, not {len(value)}")
        parts = [
            shaped(f"{name}[{number}]", part, (length, *item))
            for number, (part, length) in enumerate(zip(value, self._lengths, strict=True))
            if length or np.size(part)  # an empty list has no shape or type to check
        ]
        if not parts:
            return np.zeros((0, *item), np.asarray(value[0]).dtype if len(value) else float)
        return np.ascontiguousarray(np.concatenate(parts))

    def unpack(self, packed: Array, padding: int) -> Any:
        return [packed[start:stop] for start, stop in pairwise(self.sequences.tolist())]

    def unpack_labellings(self, packed: Array) -> Any:
        return [part.T for part in self.unpack(packed.T, -1)]


def layout_of(node: Any, lengths: Any, mask: Any) -> Layout:
    """Return the layout that the node scores and their lengths or mask describe."""
    if isinstance(node, list | tuple) and lengths is None and mask is None:
        parts = [numbers("node", part) for part in node]
        if all(part.ndim == 2 or part.shape == (0,) for part in parts):
            return Ragged([len(part) for part in parts])
    shape = numbers("node", node).shape
    if len(shape) not in (2, 3):
        raise DataError(
            f"node must be [tokens, labels], [sequences, tokens, labels] or a list of the first, "
            f"but has the shape {shape}"
        )
    if mask is not None:
        if lengths is not None or len(shape) == 2:
            raise DataError("mask needs a node with three axes, and takes the place of lengths")
        return Padded(_checked_mask(shaped("mask", mask, shape[:2])))
    if lengths is None:
        return Single(shape[:1]) if len(shape) == 2 else Padded(np.ones(shape[:2], bool))
    lengths = numbers("lengths", lengths)
    if lengths.ndim != 1 or (lengths.size and lengths.dtype.kind not in "iu"):
        raise DataError("lengths must be a list of whole numbers")
    if lengths.size and not 0 <= lengths.min() <= lengths.max() <= shape[-2]:
        raise DataError(f"lengths must be from 0 to {shape[-2]}, as node has the shape {shape}")
    if len(shape) == 3:
        return Padded(arange(shape[1]) < shaped("lengths", lengths, shape[:1])[:, None])
    lengths = lengths.astype(np.int64)
    if lengths.sum() != shape[0]:
        raise DataError(f"lengths add up to {lengths.sum()}, but node has {shape[0]} tokens")
    return Packed(lengths)


def _checked_mask(mask: Array) -> Bools:
    chosen = mask.astype(bool)
    if mask.dtype.kind != "b" and (chosen != mask).any():
        raise DataError("mask must hold only 1 or True for a token, and 0 or False elsewhere")
    return chosen
