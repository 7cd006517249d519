"""What the first rows of a table have in common, against which an odd row can be judged."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from pycrfpp.support.arrays import Longs, arange
from pycrfpp.text import _rows
from pycrfpp.text.files import FileChunk
from pycrfpp.text.table import Table

ROWS = 200  # several sentences, and little work beside splitting a chunk
_CELLS = 50 * ROWS  # fewer rows are taken if they are very wide
MANY_ROWS = 20  # from here on, a cell of a shape that no label has is unlikely to be a label
_SPAN_LABEL = re.compile(rb"O|[BIESLUM](?:[-_].+)?|.+-[BIESLU]")
_SHAPES = [re.compile(pattern) for pattern in (rb"[a-z]", rb"[0-9]", rb"[\x80-\xff]")]


class Sample:
    """The first rows of a table. `label` is the column of the labels, if the rows have any."""

    def __init__(
        self, chunk: FileChunk, table: Table, label: int = -1, tokens: Longs | None = None
    ) -> None:
        self.chunk, self.table, self.label = chunk, table, label
        self.tokens = arange(min(table.tokens, ROWS)) if tokens is None else tokens[:ROWS]
        cells = np.cumsum(table.rows[self.tokens + 1] - table.rows[self.tokens])
        self.tokens = self.tokens[: np.searchsorted(cells, _CELLS) + 1]
        self.rows = _rows.rows_of(table, self.tokens)
        self.widths = Counter(map(len, self.rows))
        self.width = max(self.widths, key=lambda width: (self.widths[width], width), default=0)

    @cached_property
    def lines(self) -> list[bytes]:
        return lines_of(self.chunk, self.table, self.tokens)

    @cached_property
    def has_tabs(self) -> bool | None:
        """Whether tabs part the cells; None if only some rows have them."""
        answers = {b"\t" in line.strip() for line in self.lines}
        return answers.pop() if len(answers) == 1 else None

    def column(self, index: int) -> list[bytes]:
        return [row[index] for row in self.rows if index < len(row)]

    def label_of(self, row: list[bytes]) -> bytes:
        return row[self.label if self.label < len(row) else -1]

    @cached_property
    def labels(self) -> set[bytes]:
        return set(self.column(self.label))

    @cached_property
    def is_numbered(self) -> bool:
        """Whether every row starts with a digit, as it does if the tokens are numbered."""
        return all(row[0][:1].isdigit() for row in self.rows)

    @cached_property
    def has_spans(self) -> bool:
        return are_span_labels(self.labels)

    @cached_property
    def _shapes(self) -> set[tuple[bool, ...]]:
        return set(map(_shape, self.labels))

    def could_be_label(self, cell: bytes) -> bool:
        return cell in self.labels or (self.has_spans and bool(_SPAN_LABEL.fullmatch(cell)))

    def is_foreign(self, cell: bytes, rows: int = MANY_ROWS) -> bool:
        """Whether a cell is surely no label: it is a word among B-PER and O, or among NN and VB.

        Unless the labels are spans, it takes this many `rows` to tell.
        """
        if self.could_be_label(cell) or not any(_shape(cell)):
            return False
        return self.has_spans or (len(self.rows) >= rows and _shape(cell) not in self._shapes)


def _shape(cell: bytes) -> tuple[bool, ...]:
    return tuple(bool(pattern.search(cell)) for pattern in _SHAPES)


def are_span_labels(cells: Iterable[bytes]) -> bool:
    """Whether all are such as O, B-PER or E, and they can hardly be anything else."""
    labels = set(cells)
    if not all(map(_SPAN_LABEL.fullmatch, labels)):
        return False
    return any(len(label) > 2 for label in labels) or (
        b"B" in labels and bool(labels & {b"I", b"E"})
    )


def lines_of(chunk: FileChunk, table: Table, tokens: Longs) -> list[bytes]:
    """Return the lines of some rows, as the file has them, without their line ends."""
    spans = _rows.line_spans(chunk.text, table.cells[table.rows[tokens], 0])
    return [chunk.text[start : stop - 1] for start, stop in spans.tolist()]
