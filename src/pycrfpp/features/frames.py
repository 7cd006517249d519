"""Data frames as sequences, with a row for each token. No library of frames is imported."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns")


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """The names of a data frame's columns, and its cells. It is much quicker to slice."""

    columns: tuple[str, ...]
    cells: NDArray[Any]  # [tokens, columns]

    @classmethod
    def of(cls, frame: Any) -> Self:
        if isinstance(frame, cls):
            return frame
        names = (name if isinstance(name, str) else str(name) for name in frame.columns)
        return cls(tuple(names), np.asarray(frame))

    @property
    def is_numeric(self) -> bool:
        return self.cells.dtype.kind in "fiub"

    @property
    def has_distinct_names(self) -> bool:
        return len(set(self.columns)) == len(self.columns)

    def records(self) -> list[dict[str, Any]]:
        """Return a feature dict for each token, as pandas' `to_dict("records")` does."""
        if not self.has_distinct_names:
            name, _ = Counter(self.columns).most_common(1)[0]
            raise ValueError(f"the data frame has two columns named {name!r}")
        if self.cells.dtype.kind in "mM":  # tolist would turn these into numbers
            raise TypeError(f"a value cannot be of type {self.cells.dtype}")
        return [dict(zip(self.columns, row, strict=True)) for row in self.cells.tolist()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.cells, dtype) if copy else np.asarray(self.cells, dtype)

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.cells)

    def __getitem__(self, index: Any) -> Any:
        cells = self.cells[index]
        return Frame(self.columns, cells) if isinstance(index, slice) else cells
