"""Names for the array types that the compiled code takes, and helpers for offset arrays."""

from dataclasses import fields, is_dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Bools = NDArray[np.bool_]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Keys = NDArray[np.uint64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Reals = NDArray[Any]  # float32 or float64


def arange(*bounds: int) -> Longs:
    """`np.arange` in 64 bits. On Windows, NumPy 1's default integer has only 32."""
    return np.arange(*bounds, dtype=np.int64)


def offsets_of(lengths: object) -> Longs:
    """Return where each of some consecutive runs starts, and where the last one ends."""
    sizes = np.asarray(lengths)
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=offsets[1:])
    return offsets


def spans(starts: Longs, lengths: Longs) -> Longs:
    """Return range(start, start + length) for each pair, end to end."""
    offsets = offsets_of(lengths)
    return arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def split_evenly(offsets: Longs, size: int) -> list[tuple[int, int]]:
    """Group consecutive runs so that each group has about `size` elements."""
    cuts = np.searchsorted(offsets[:-1], arange(offsets[0] + size, offsets[-1], size))
    bounds = sorted({0, *cuts.tolist(), len(offsets) - 1})
    return list(pairwise(bounds))


def realigned(value: Any) -> Any:
    """Return an array, or a tuple or dataclass of arrays, with any misaligned ones copied.

    The kernels need aligned items, and Dask gives arrays that start anywhere in a message.
    """
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else value.copy()
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{f.name: realigned(getattr(value, f.name)) for f in fields(value)})
    return tuple(map(realigned, value)) if type(value) is tuple else value
