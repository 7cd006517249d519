"""Take sequences that are in memory a chunk at a time, so that a generator is never held whole."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.features.matrices import Stacked, is_matrix
from pycrfpp.support.arrays import split_evenly
from pycrfpp.text.blocks import Path

CHUNK_TOKENS = 1 << 13
_REFILLABLE = list, dict, set, deque, np.ndarray


@dataclass(slots=True)
class Chunk:
    """Some sequences in memory, the first of which has the number `start`."""

    sequences: Sequence[Any]
    start: int = 0
    labels: list[Any] | None = None

    def where(self, sequence: int) -> str:
        return f"sequence {self.start + sequence}"


def paths_in(data: Any) -> list[Path] | None:
    """Return the files that `data` names, or None if it is sequences in memory."""
    items = data if isinstance(data, list | tuple) else [data]
    return list(items) if items and all(isinstance(i, str | os.PathLike) for i in items) else None


def chunks_of(
    sequences: Iterable[Any],
    labels: Iterable[Any] | None = None,
    name: str = "labels",
    ranks: int = 1,
) -> Iterator[Chunk]:
    """`name` is what errors call the labels. Chunks are smaller if each gives many `ranks`."""
    if isinstance(sequences, str | bytes) or not isinstance(sequences, Iterable):
        raise DataError(f"expected a list of sequences, not {type(sequences).__name__}")
    if is_matrix(sequences) or hasattr(sequences, "columns"):
        raise DataError(
            "one matrix or data frame for all sequences needs their lengths: Stacked(rows, lengths)"
        )
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable | None):
        raise DataError(
            f"{name} must be a list with an entry for each sequence, not {type(labels).__name__}"
        )
    label_lists = None if labels is None else iter(_settled(labels))
    start = 0
    for part in _parts_of(sequences, max(1, CHUNK_TOKENS * 64 // max(ranks, 64))):
        chunk = Chunk(part, start)
        if label_lists is not None:
            chunk.labels = list(islice(label_lists, len(part)))
            if len(chunk.labels) < len(part):
                raise DataError(f"sequence {start + len(chunk.labels)} has no entry in {name}")
        yield chunk
        start += len(part)
    if label_lists is not None and list(islice(label_lists, 1)):
        raise DataError(f"there are more entries in {name} than sequences")


def _settled(items: Iterable[Any]) -> Iterable[Any]:
    """Copy a generator's items as they come. It may refill one object, or be a `groupby`."""
    return items if isinstance(items, list | tuple) else map(_snapshot, items)


def _snapshot(item: Any) -> Any:
    if isinstance(item, Iterator):
        return list(map(_snapshot, item))
    return item.copy() if isinstance(item, _REFILLABLE) else item


def _parts_of(sequences: Iterable[Any], size: int) -> Iterator[Sequence[Any]]:
    if isinstance(sequences, Stacked):
        for start, stop in split_evenly(sequences.offsets, size):
            yield sequences[start:stop]
        return
    part, tokens = [], 0
    for sequence in _settled(sequences):
        part.append(sequence)
        try:
            tokens += len(sequence) or 1
        except TypeError:  # a generator or a sparse matrix: a guess will do
            if isinstance(sequence, os.PathLike):
                raise DataError(
                    "give several files as a list of paths, as sorted(paths) makes"
                ) from None
            tokens += 32
        if tokens >= size:
            yield part
            part, tokens = [], 0
    if part:
        yield part
