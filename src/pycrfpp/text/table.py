"""Some sequences of tokens, as spans of one buffer. Files and data in memory both give these."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from pycrfpp import limits
from pycrfpp.errors import DataError
from pycrfpp.support.arrays import Bools, Bytes, Floats, Ints, Longs
from pycrfpp.text import _cells, _rows, _tokens
from pycrfpp.text.encodings import shown
from pycrfpp.text.strings import Strings


@dataclass(slots=True, eq=False)
class Skipped:
    """The lines of a column file that are not tokens, for tagging to print again."""

    lines: Strings  # each with its line end
    places: Longs  # rising: 2 t is just before token t, and 2 t + 1 just after it


@dataclass(slots=True, eq=False)
class Table:
    """A row of cells for each token. In labelled data, the last cell of a row is its label."""

    text: Bytes
    cells: Ints  # [cells, 2] the start and end of each in `text`
    rows: Ints  # [tokens + 1] each token's first cell
    sequences: Longs  # [sequences + 1] each sequence's first token
    has_text: bool = False  # some cell is beyond ASCII, and came from a str or a named encoding
    source: str | None = None  # the file, or None for data in memory
    start: int = 0  # the number of the first line in a file, or of the first sequence in memory
    lines: Ints | None = None  # [tokens] each token's line, counted from `start`
    # Where marks such as -DOCSTART- end a document, as rising counts of the sequences before
    # them. 0 parts this table from the one before it. None if the table has no such mark.
    document_ends: Longs | None = None
    values: Floats | None = None  # [cells] if the cells are features, each with a value
    label_columns: tuple[int, ...] = ()  # other columns than the last that give the label away
    original: "Table | None" = None  # the same tokens with all their columns, if some were chosen
    skipped: Skipped | None = None

    def __post_init__(self) -> None:
        if len(self.rows) > limits.SEQUENCE_TOKENS:
            lengths = np.diff(self.sequences)
            where = self.where(int(self.sequences[lengths.argmax()]))
            limits.check(
                int(lengths.max()), limits.SEQUENCE_TOKENS, f"{where}: tokens in a sequence"
            )

    @classmethod
    def of(cls, sequences: Iterable[Any], encoding: str | None = None, start: int = 0) -> Self:
        return cls(*_tokens.pack(sequences, encoding, start), start=start)

    @property
    def tokens(self) -> int:
        return len(self.rows) - 1

    def row(self, token: int) -> list[bytes]:
        spans = self.cells[self.rows[token] : self.rows[token + 1]].tolist()
        return [self.text[start:stop].tobytes() for start, stop in spans]

    def column(self, index: int) -> Strings:
        """Return a column that every row has. A negative index counts from each row's end."""
        spans = self.cells[(self.rows[1:] if index < 0 else self.rows[:-1]) + index]
        return Strings.from_spans(self.text, spans[:, 0], spans[:, 1])

    def select(self, columns: Sequence[int]) -> Self:
        """Return a table of some columns, which every row has. Negative ones count from the end."""
        cells = _rows.select(self.cells, self.rows, np.array(columns, np.int32))
        rows = np.arange(self.tokens + 1, dtype=np.int32) * np.int32(len(columns))
        return replace(self, cells=cells, rows=rows, original=self, values=None)

    def without(self, dropped: Bools, breaks: Bools | None = None) -> Self:
        """Drop some rows. A sequence also ends before each row of `breaks`, dropped or not."""
        cells, rows, sequences, lines = _rows.drop(self, dropped, breaks)
        return replace(self, cells=cells, rows=rows, sequences=sequences, lines=lines)

    def split(self, items: list[Any]) -> list[list[Any]]:
        """Divide an item for each token among the sequences."""
        return [items[start:stop] for start, stop in pairwise(self.sequences.tolist())]

    def where(self, token: int) -> str:
        if self.lines is not None:
            return f"{self.source}:{self.start + int(self.lines[token])}"
        return place(self.sequences, token, self.start)

    def uniform_width(self, expected: int | None = None) -> int:
        """Return the number of columns, which labelled data needs to be the same in every row."""
        fewest, most = _cells.width_range(self.rows)
        if fewest == most and expected in (None, most):
            return most
        widths = np.diff(self.rows)
        usual = expected or int(np.bincount(widths).argmax())
        raise self.width_error(int(np.argmax(widths != usual)), f"the other rows have {usual}")

    def require_columns(self, count: int, needed_by: str = "the model needs") -> None:
        if _cells.width_range(self.rows)[0] < count:
            token = int(np.argmax(np.diff(self.rows) < count))
            raise self.width_error(token, f"{needed_by} {count}")

    def width_error(self, token: int, expectation: str) -> "WidthError":
        row = self.row(token)
        found = f"{len(row)} column" + "s" * (len(row) != 1)
        error = WidthError(
            f"{self.where(token)}: {shown(b' '.join(row))} has {found}, but {expectation}"
        )
        error.table, error.token = self, token
        return error


class WidthError(DataError):
    """A row has the wrong number of columns. For a file, the diagnostics add the likely remedy."""

    table: Table
    token: int

    def __reduce__(self) -> tuple[Any, ...]:
        return DataError, self.args  # a worker sends the message, and not the table


def place(sequences: Longs, token: int, first_sequence: int = 0) -> str:
    """Say where a token of data in memory is, by its indices."""
    sequence = int(np.searchsorted(sequences, token, "right")) - 1
    return f"sequence {first_sequence + sequence}, token {token - int(sequences[sequence])}"
