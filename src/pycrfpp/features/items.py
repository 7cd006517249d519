"""Features without a template: tokens that are dicts, lists of strings or vectors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycrfpp import limits
from pycrfpp.errors import DataError
from pycrfpp.features._items import Walker, numerals
from pycrfpp.features.corpus import Batch, FeatureKeys
from pycrfpp.support.arrays import Floats, Longs, arange
from pycrfpp.text.encodings import shown, to_text
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import place

TRANSITIONS = b"B"  # the name of the one edge feature of a model without a template

Sizes = dict[str, int]  # of vectors, by the start of their features' names; "" for a matrix


def item_batch(
    sequences: Iterable[Any],
    encoding: str | None,
    start: int = 0,
    training: bool = False,
    sizes: Sizes | None = None,
) -> Batch:
    """Name the features of some sequences, the first of which has the number `start`.

    Features of value 0 are kept only for `training`, where they decide which weights exist.
    Vectors must have the `sizes` given, to which those of other keys are added.
    """
    walker = Walker(None if encoding == "utf-8" else encoding, training)
    walker.add_all(sequences, start)
    return batch_of(walker, encoding, start, sizes)


def batch_of(
    walker: Walker, encoding: str | None = None, start: int = 0, sizes: Sizes | None = None
) -> Batch:
    """Finish a walker, and return what it has read. The other arguments are as above."""
    starts, tokens, keys, values, has_text = walker.finish()

    def spell(chosen: Longs) -> Strings:
        text, spans = walker.pieces(chosen)
        pieces = Strings.from_spans(text, spans[:, :, 0].reshape(-1), spans[:, :, 1].reshape(-1))
        return Strings(pieces.text, pieces.offsets[::2].copy())

    batch = Batch(starts, FeatureKeys(tokens, keys, values, spell), has_text=has_text)
    if walker.vectors:
        sizes, matrices = {} if sizes is None else sizes, {}
        for stem, (places, arrays) in walker.vectors.items():
            width = sizes.setdefault(to_text(stem, encoding), arrays[0].size)
            matrices[stem] = _stack(stem, places, arrays, width, batch, start)
        add_vectors(batch, matrices, start)
    return batch


def merge_sizes(known: Sizes, found: Sizes) -> None:
    """Add to `known` the sizes of the vectors in other data, which must agree with it."""
    for stem, size in found.items():
        if known.setdefault(stem, size) != size:
            raise DataError(
                f"the vectors {stem!r} have {known[stem]} numbers in some of the data, "
                f"and {size} in the rest"
            )


def add_vectors(batch: Batch, matrices: dict[bytes, Floats], start: int) -> None:
    """Give a batch some arrays [tokens, dimensions], whose column i is the feature stem + i."""
    for stem, matrix in matrices.items():
        if (entry := first_unusable(matrix)) is not None:
            token, column = divmod(entry, matrix.shape[1])
            where = _where(batch, token, start, stem)
            raise unusable_value(f"{where}, column {column}", matrix[token, column])
    parts = list(matrices.values())
    names = [Strings(*numerals(stem, arange(matrices[stem].shape[1]))) for stem in matrices]
    if any(names):
        batch.vectors = np.hstack(parts) if len(parts) > 1 else parts[0]
        batch.vector_names = Strings.joined(names)


def unmasked(values: Any) -> NDArray[Any]:
    """Return a plain array. A masked number becomes NaN, which is later refused with its place."""
    array = np.asarray(values)
    is_subclass = isinstance(values, np.ndarray) and array is not values  # np.ma is slow to import
    if is_subclass and array.dtype.kind in "fiub" and np.ma.is_masked(values):
        return np.where(np.ma.getmask(values), np.nan, array)
    return array


def first_unusable(values: Floats) -> int | None:
    """Return the flat index of the first value that is NaN or too large."""
    if -limits.VALUE <= values.min(initial=0) <= values.max(initial=0) <= limits.VALUE:
        return None
    return int(np.argmin(np.abs(values) <= limits.VALUE))


def unusable_value(where: str, value: float) -> DataError:
    bounds = f"-{limits.VALUE:g} and {limits.VALUE:g}"
    return DataError(f"{where}: {value:g} is not a number between {bounds}")


def _stack(
    stem: bytes, tokens: list[int], arrays: list[NDArray[Any]], width: int, batch: Batch, start: int
) -> Floats:
    """Return one key's arrays as [tokens, width], with zeros for tokens without the key."""
    for token, array in zip(tokens, arrays, strict=True):
        if array.shape != (width,) or array.dtype.kind not in "fiub":
            raise DataError(
                f"{_where(batch, token, start, stem)}: wanted a vector of {width} real numbers, "
                f"not {array.dtype} of shape {array.shape}"
            )
    with np.errstate(over="ignore"):
        if set(map(type, arrays)) != {np.ndarray}:
            arrays = list(map(unmasked, arrays))
        rows = np.concatenate(arrays, dtype=np.float32).reshape(len(arrays), width)
    if len(rows) == batch.tokens:
        return rows
    matrix = np.zeros((batch.tokens, width), np.float32)
    matrix[tokens] = rows
    return matrix


def _where(batch: Batch, token: int, start: int, stem: bytes) -> str:
    return place(batch.sequences, token, start) + (f", key {shown(stem[:-1])}" if stem else "")
