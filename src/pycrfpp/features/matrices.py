"""Features as the columns of a NumPy array or a SciPy sparse matrix, with a row for each token."""

import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.features._items import numerals
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.corpus import Batch, FeatureKeys
from pycrfpp.features.frames import Frame, is_frame
from pycrfpp.features.items import Sizes, add_vectors, first_unusable, unmasked, unusable_value
from pycrfpp.support.arrays import Longs, offsets_of
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import place


class Stacked(Sequence[Any]):
    """Sequences whose tokens lie end to end in `rows`, and have these `lengths`.

    `rows` is a 2-D array or a SciPy sparse matrix, whose column j is the feature named str(j).
    It may also be a data frame, whose features are named by its columns, or a flat list, such as
    that of all labels.

    >>> list(Stacked(["B", "I", "O"], [2, 1]))
    [['B', 'I'], ['O']]
    """

    def __init__(self, rows: Any, lengths: Sequence[int] | Longs) -> None:
        sizes = np.asarray(lengths)
        self.rows = rows.tocsr() if is_sparse(rows) else rows
        if is_frame(rows):
            self.rows = Frame.of(rows)
        elif hasattr(rows, "__array__"):
            self.rows = unmasked(rows)
        count = rows.shape[0] if is_sparse(rows) else len(rows)
        if sizes.ndim != 1 or (len(sizes) and (sizes.dtype.kind not in "iu" or sizes.min() < 0)):
            raise DataError("the lengths must be a list of whole numbers that are not negative")
        if (total := sum(sizes.tolist())) != count:
            raise DataError(f"the lengths add up to {total}, but there are {count} rows")
        self.offsets = offsets_of(sizes)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Any]:
        return (self.rows[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    def __getitem__(self, index: int | slice) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self.rows[self.offsets[chosen] : self.offsets[chosen + 1]]
        if chosen.step != 1 or not chosen:
            return [self[number] for number in chosen]
        offsets = self.offsets[chosen.start : chosen.stop + 1]
        return Stacked(self.rows[offsets[0] : offsets[-1]], np.diff(offsets))


def is_sparse(value: Any) -> bool:
    """Whoever has a sparse matrix has imported SciPy, and nobody else should wait for it."""
    return "scipy.sparse" in sys.modules and hasattr(value, "tocsr")


def is_matrix(value: Any) -> bool:
    dense = isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype.kind in "fiub"
    return dense or is_sparse(value)


def matrix_batch(sequences: Sequence[Any], start: int, sizes: Sizes) -> Batch | None:
    """Name the features of sequences that make one matrix of numbers. Return None for others."""
    if isinstance(sequences, list) or not isinstance(sequences, Stacked):  # the first is quick
        if not sequences or type(sequences[0]) is list:
            return None
        if is_sparse(sequences[0]):
            sequences = _stack_sparse(sequences, start)
        elif all(map(is_frame, sequences)) and (stacked := _stack_frames(sequences, "" in sizes)):
            sequences = stacked
        else:
            return None
    rows, starts, names = sequences.rows, sequences.offsets, None
    if isinstance(rows, Frame):
        if "" not in sizes:  # or else the model knows columns only by their numbers
            plain_names = rows.has_distinct_names and "".join(rows.columns).isascii()
            if not (rows.is_numeric and plain_names):
                return None  # it is read as dicts, which also encodes the names
            names = Strings.of(map(str.encode, rows.columns))
        rows = rows.cells
    elif not hasattr(rows, "dtype") or rows.dtype.kind in "OSU":
        return None
    if rows.ndim != 2 or rows.dtype.kind not in "fiub":
        raise DataError(f"wanted a matrix of real numbers, not {rows.dtype} of shape {rows.shape}")
    if names is None and sizes.setdefault("", rows.shape[1]) != rows.shape[1]:
        raise DataError(f"sequence {start}: wanted {sizes['']} columns, not {rows.shape[1]}")
    with np.errstate(over="ignore"):
        if is_sparse(rows):
            return Batch(starts, _feature_keys(rows, starts, start))
        matrix = np.require(rows, np.float32, ["C", "A", "E"])
    if names and first_unusable(matrix) is not None:
        return None  # read as dicts, the error names the column
    no_keys, no_names = np.empty(0, np.uint64), Strings.of([])
    batch = Batch(
        starts, FeatureKeys(np.zeros(len(matrix) + 1, np.int64), no_keys, None, no_names.take)
    )
    if names:
        batch.vectors, batch.vector_names = matrix, names
    else:
        add_vectors(batch, {b"": matrix}, start)
    return batch


def _stack_frames(sequences: Sequence[Any], by_position: bool) -> Stacked | None:
    """Join data frames that have the same columns, if those are numbers or have to be."""
    frames: list[Frame] = []
    for frame in map(Frame.of, sequences):
        frames.append(frame)
        if by_position and len(frame.columns) != len(frames[0].columns):
            raise DataError("the model takes numbered columns, so all frames must be equally wide")
        if not by_position and not (frame.is_numeric and frame.columns == frames[0].columns):
            return None
    cells = np.concatenate([frame.cells for frame in frames])
    return Stacked(Frame(frames[0].columns, cells), list(map(len, frames)))


def _stack_sparse(sequences: Sequence[Any], start: int) -> Stacked:
    from scipy.sparse import vstack

    width = sequences[0].shape[-1]
    for number, matrix in enumerate(sequences, start):
        if not is_sparse(matrix) or matrix.shape[1:] != (width,):
            raise DataError(f"sequence {number}: wanted a sparse matrix with {width} columns")
    rows = vstack(sequences, format="csr") if len(sequences) > 1 else sequences[0]
    return Stacked(rows, [matrix.shape[0] for matrix in sequences])


def _feature_keys(matrix: Any, sequences: Longs, start: int) -> FeatureKeys:
    offsets = matrix.indptr.astype(np.int64)
    values = matrix.data[: offsets[-1]].astype(np.float32)
    if (entry := first_unusable(values)) is not None:
        where = place(sequences, int(np.searchsorted(offsets, entry, "right")) - 1, start)
        raise unusable_value(f"{where}, column {matrix.indices[entry]}", values[entry])
    names = Strings(*numerals(b"", matrix.indices[: len(values)].astype(np.int64)))
    if offsets[0] or len(names) != offsets[-1] or (np.diff(offsets) < 0).any():
        raise DataError("the row offsets of the sparse matrix do not fit its entries")
    return FeatureKeys(
        offsets, hash_strings(names), None if (values == 1).all() else values, names.take
    )
