"""The weight matrix: one row of labels for a node feature, and L rows for an edge feature."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pycrfpp import limits
from pycrfpp.errors import ModelError
from pycrfpp.support.arrays import Floats, Longs, arange, offsets_of, spans


@dataclass(frozen=True, slots=True, eq=False)
class Weights:
    """A float32 matrix with `labels` columns, dense or in compressed sparse rows."""

    labels: int
    values: Floats  # flat, row after row
    offsets: Longs | None = None  # [rows + 1] if sparse
    columns: NDArray[np.uint16] | None = None  # rising within a row

    @classmethod
    def of(cls, matrix: NDArray[Any]) -> Self:
        return cls(matrix.shape[1], np.ascontiguousarray(matrix, np.float32).reshape(-1))

    @property
    def rows(self) -> int:
        return len(self.values) // self.labels if self.offsets is None else len(self.offsets) - 1

    @property
    def nbytes(self) -> int:
        return sum(a.nbytes for a in (self.values, self.offsets, self.columns) if a is not None)

    def with_values(self, values: Floats) -> Self:
        return replace(self, values=values)

    def start_of(self, row: int) -> int:
        return row * self.labels if self.offsets is None else int(self.offsets[row])

    def per_entry(self, per_row: NDArray[Any]) -> NDArray[Any]:
        """Repeat each row's value for each of its weights. `per_row` may stop before the end."""
        if self.offsets is None:
            return np.repeat(per_row, self.labels)
        return np.repeat(per_row, np.diff(self.offsets[: len(per_row) + 1]))

    def row_lengths(self) -> Longs:
        return np.full(self.rows, self.labels) if self.offsets is None else np.diff(self.offsets)

    def rows_of(self, entries: Longs) -> Longs:
        if self.offsets is None:
            return entries // self.labels
        return np.searchsorted(self.offsets, entries, "right") - 1

    def cells(self) -> Longs:
        """Return row * labels + column for each entry."""
        if self.columns is None:
            return arange(len(self.values))
        cells: Longs = self.per_entry(arange(self.rows) * self.labels)
        cells += self.columns
        return cells

    def matrix(self) -> Floats:
        """Return the weights as [rows, labels]; a view if they are dense."""
        if self.columns is None:
            return self.values.reshape(-1, self.labels)
        matrix = np.zeros((self.rows, self.labels), np.float32)
        matrix.reshape(-1)[self.cells()] = self.values
        return matrix

    def take(self, rows: NDArray[Any]) -> Self:
        if self.offsets is None or self.columns is None:
            return self.of(self.matrix().take(rows, axis=0))
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        entries = spans(starts, lengths)
        return type(self)(
            self.labels, self.values[entries], offsets_of(lengths), self.columns[entries]
        )

    def zeros_of(self, rows: NDArray[Any]) -> Self:
        """Return weights of zero with the columns of some rows. No value is read."""
        if self.offsets is None:
            return type(self)(self.labels, np.zeros(len(rows) * self.labels, np.float32))
        return self.with_values(np.broadcast_to(np.float32(0), len(self.values))).take(rows)

    def without_zeros(self) -> Self:
        """Return the sparse form of the entries that are not zero."""
        kept = np.flatnonzero(self.values != 0)
        starts = arange(self.rows + 1) * self.labels if self.offsets is None else self.offsets
        columns = kept % self.labels if self.columns is None else self.columns[kept]
        offsets = np.searchsorted(kept, starts)
        return type(self)(self.labels, self.values[kept], offsets, columns.astype(np.uint16))

    def check(self) -> None:
        """Check everything that the compiled code relies on, since it checks no bounds itself."""
        values, offsets, columns = self.values, self.offsets, self.columns
        with np.errstate(invalid="ignore"):  # NumPy 1 warns of a signalling NaN, which is refused
            least, most = float(values.min(initial=0)), float(values.max(initial=0))
        if not -limits.WEIGHT <= least <= most <= limits.WEIGHT:
            raise ModelError(f"a weight is not a number within {limits.WEIGHT:g} of zero")
        if offsets is None or columns is None:
            if offsets is not None or columns is not None or len(values) % self.labels:
                raise ModelError("the weights do not fill whole rows")
            return
        if (
            offsets[0]
            or (np.diff(offsets) < 0).any()
            or not offsets[-1] == len(values) == len(columns)
        ):
            raise ModelError("the rows of the sparse weights do not add up")
        rising = np.ones(len(columns) + 1, bool)
        rising[1:-1] = columns[1:] > columns[:-1]
        rising[offsets] = True
        if columns.max(initial=0) >= self.labels or not rising.all():
            raise ModelError("the labels of the sparse weights are out of order or out of range")
