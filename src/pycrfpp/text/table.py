"""Some sequences of tokens, as spans of one buffer, and the checks on their shape."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pycrfpp import limits
from pycrfpp.errors import DataError
from pycrfpp.support.arrays import Bytes, Ints, Longs
from pycrfpp.text import _cells
from pycrfpp.text.encodings import shown
from pycrfpp.text.strings import Strings


@dataclass(slots=True, eq=False)
class Table:
    text: Bytes
    cells: Ints  # [cells, 2] the start and end of each in `text`
    rows: Ints  # [tokens + 1] each token's first cell
    sequences: Longs  # [sequences + 1] each sequence's first token
    has_text: bool = False  # some cell is beyond ASCII, and came from a str or a named encoding
    source: str | None = None  # the file, or None for data in memory
    start: int = 0  # the number of the first line in a file, or of the first sequence in memory
    lines: Ints | None = None  # [tokens] each token's line, counted from `start`
    split_at_spaces: bool = False
    header: Sequence[bytes] = ()  # the row that was skipped, in a file's first table

    def __post_init__(self) -> None:
        if len(self.rows) > limits.SEQUENCE_TOKENS:
            lengths = np.diff(self.sequences)
            where = self.where(int(self.sequences[lengths.argmax()]))
            limits.check(
                int(lengths.max()), limits.SEQUENCE_TOKENS, f"{where}: tokens in a sequence"
            )

    @classmethod
    def of(cls, sequences: Iterable[Any], encoding: str | None = None, start: int = 0) -> Self:
        codec = None if encoding == "utf-8" else encoding
        return cls(*_cells.pack(sequences, codec, start), start=start)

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

    def where(self, token: int) -> str:
        if self.lines is not None:
            return f"{self.source}:{self.start + int(self.lines[token])}"
        return place(self.sequences, token, self.start)

    def uniform_width(self, expected: int | None = None) -> int:
        """Return the number of columns, which training needs to be the same in every row."""
        fewest, most = _cells.width_range(self.rows)
        if fewest == most and expected in (None, most):
            return most
        widths = np.diff(self.rows)
        usual = expected or int(np.bincount(widths).argmax())
        raise self.refusal(int(np.argmax(widths != usual)), f"the other rows have {usual}", usual)

    def require_columns(self, count: int) -> None:
        """Check rows that are to be tagged. They may have more columns than the model reads."""
        fewest, most = _cells.width_range(self.rows)
        if fewest < count:
            token = int(np.argmax(np.diff(self.rows) < count))
            raise self.refusal(token, f"the model needs {count}", most)
        if self.split_at_spaces and fewest < most:  # a token that is a space leaves such a row
            short = (np.diff(self.rows) < most) & self._indented()
            if short.any():
                raise self.refusal(int(short.argmax()), f"others have {most}", most)
        at_start = self.source and self.start == 1  # later, it is only a list of numbers
        if at_start and fewest == 1 and self.tokens >= 3 and self.apparent_delimiter():
            raise self.refusal(0, "it seems to hold several", most)

    def refusal(self, token: int, expectation: str, usual: int) -> DataError:
        """Make the error for a row with the wrong number of columns, with its likely remedy."""
        row = self.row(token)
        found = f"{len(row)} column" + "s" * (len(row) != 1)
        message = f"{self.where(token)}: {shown(b' '.join(row))} has {found}, but {expectation}"
        if self.source is None:
            return DataError(message)
        if delimiter := self.apparent_delimiter():
            remedy = f"For a file with {delimiter}s between columns, use --delimiter {delimiter}"
        elif self.split_at_spaces and len(row) < usual and self._indented()[token]:
            remedy = "If its token is a space, use --delimiter tab"
        elif row[0].startswith(b"#") and len(row) != usual:
            remedy = "If it is a comment, remove it; for a CoNLL-U file, use --conllu FIELD"
        elif len(row) == usual:
            remedy = "Add the missing columns"
        elif self.split_at_spaces and len(row) > usual and self._has_tab_and_space(token):
            remedy = "If a cell holds a space, use --delimiter tab"
        elif token == 0 and self.start == 1 and not self.header:
            remedy = "If it is a title, remove it"
        elif self.split_at_spaces:
            remedy = "Mend the row, or use --delimiter tab if cells hold spaces or are empty"
        else:
            remedy = "Mend the row. Empty cells at the end of a row do not count"
        return DataError(f"{message}. {remedy}")

    def _has_tab_and_space(self, token: int) -> bool:
        start, stop = self.cells[self.rows[token], 0], self.cells[self.rows[token + 1] - 1, 1]
        line = self.text[start:stop].tobytes()
        return b"\t" in line and b" " in line

    def _indented(self) -> Any:
        starts = self.cells[self.rows[:-1], 0]
        return (starts > 0) & (self.text[starts - 1] != ord("\n"))

    def apparent_delimiter(self) -> str | None:
        """Name the delimiter that all of the first rows hold, if they are mostly single cells."""
        first = b" ".join(self.row(0))
        for name, byte in (("semicolon", b";"), ("comma", b",")):  # a comma may be a decimal one
            if byte in first and len(first) > 1:
                rows = [self.row(token) for token in range(min(self.tokens, 50))]
                single = sum(len(row) == 1 for row in rows)
                if 2 * single > len(rows) and all(byte in b"".join(row) for row in rows):
                    return name
        return None


def place(sequences: Longs, token: int, first_sequence: int = 0) -> str:
    """Say where a token of data in memory is, by its indices."""
    sequence = int(np.searchsorted(sequences, token, "right")) - 1
    return f"sequence {first_sequence + sequence}, token {token - int(sequences[sequence])}"
