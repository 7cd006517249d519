"""Features without a template: tokens that are dicts or lists of strings."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycrfpp import limits
from pycrfpp.arrays import Longs
from pycrfpp.errors import DataError
from pycrfpp.features._items import read_items
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.corpus import Batch, Mentions
from pycrfpp.text.encodings import shown
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import place

TRANSITIONS = b"B"  # the name of the one edge feature of a model without a template


def item_batch(sequences: Iterable[Any], encoding: str | None, start: int = 0) -> Batch:
    """Name the features of some sequences, the first of which has the number `start`."""
    codec = None if encoding == "utf-8" else encoding
    text, offsets, values, tokens, starts, arrays, has_text = read_items(sequences, codec, start)
    names = Strings(text, offsets)
    batch = Batch(starts, Mentions(tokens, hash_strings(names), values, names.take))
    batch.has_text = has_text
    if arrays:
        blocks = {name: _stack(name, *found, starts, start) for name, found in arrays.items()}
        batch.vector_names = Strings.of(
            b"%s%d" % (name, i) for name, block in blocks.items() for i in range(block.shape[1])
        )
        batch.vectors = np.hstack(list(blocks.values()))
    return batch


def _stack(
    name: bytes, tokens: list[int], arrays: list[NDArray[Any]], sequences: Longs, start: int
) -> NDArray[np.float32]:
    """Return one key's arrays as [tokens, dimensions], with zeros for tokens without the key."""

    def refuse(token: int, cause: str) -> DataError:
        return DataError(f"{place(sequences, token, start)}, key {shown(name[:-1])}: {cause}")

    block = np.zeros((sequences[-1], arrays[0].size), np.float32)
    with np.errstate(over="ignore"):
        for token, array in zip(tokens, arrays, strict=True):
            if array.shape != block.shape[1:] or array.dtype.kind not in "fiub":
                found = f"{array.dtype} of shape {array.shape}"
                raise refuse(token, f"wanted a vector of {block.shape[1]} numbers, not {found}")
            block[token] = array
    usable = (np.abs(block) <= limits.VALUE).all(axis=1)
    if not usable.all():
        raise refuse(int(usable.argmin()), f"a value is NaN or beyond {limits.VALUE:g} in size")
    return block
