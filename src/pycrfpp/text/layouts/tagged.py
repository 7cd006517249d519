"""What tagging prints for a column file: each row ends with its gold and its predicted label.

With -v, a label has its probability after a slash, and a heading stands over each sequence. With
-n, the heading has a rank too, and only rank 0 counts.
"""

import re

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.text import _rows
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.files import FileChunk
from pycrfpp.text.layouts.columns import Columns
from pycrfpp.text.sample import Sample, lines_of
from pycrfpp.text.table import Table

_HEADING = re.compile(rb"^# (?:(\d+) )?\d\.\d{6}$", re.MULTILINE)
_MARGINAL = re.compile(rb"/\d\.\d{6}$")
_MARGINAL_BYTES = len("/0.123456")
_ECHOED = re.compile(rb'"?[#<]|.*-DOCSTART-')  # with the quotes or the commas that it came with


class TaggedColumns(Columns):
    def _choose(self, source: str, width: int) -> None:
        dialect = self.dialect
        if dialect.sequence_id and self.header:  # tagging puts an empty line after each sequence
            self.sequence_id = self.find_column(dialect.sequence_id, source)
        if dialect.label:
            self.label = self.find_column(dialect.label, source)

    @staticmethod
    def filler(dialect: Dialect) -> bytes | None:
        return None if dialect.sequence_id and dialect.header else dialect.separator or b" \t\r"

    def table(self, chunk: FileChunk) -> Table:
        table = self.split(chunk, 0)
        is_headed = b"# " in chunk.text and _HEADING.search(chunk.text) is not None
        table = self.tokens(chunk, self._best_ranks(chunk, table) if is_headed else table)
        if not table.tokens:
            return table
        sample = Sample(chunk, table)
        usual = next(row for row in sample.rows if len(row) == sample.width)
        marginals = sum(bool(is_headed and _MARGINAL.search(cell)) for cell in usual)
        predicted = -max(marginals, 1)
        gold = predicted - 1 if self.label < 0 else self.label
        table = self._without_echoes(chunk, table, sample, predicted)
        needed = max(self.label, 0) + 1 - predicted
        table.require_columns(needed, "a gold and a predicted label need")
        table = table.select([gold, predicted])
        if marginals:
            starts, stops = table.cells[1::2].T
            stops[:] = np.maximum(starts, stops - _MARGINAL_BYTES)
            if (bare := table.text[stops] != ord("/")).any():
                where = table.where(int(bare.argmax()))
                raise DataError(f"{where}: the label has no probability, though others do")
        return table

    def _best_ranks(self, chunk: FileChunk, table: Table) -> Table:
        dropped = np.zeros(table.tokens, bool)
        rows = np.flatnonzero(table.text[table.cells[table.rows[:-1], 0]] == ord("#"))
        stops = table.sequences[np.searchsorted(table.sequences, rows, "right")]
        for row, stop, line in zip(rows, stops, lines_of(chunk, table, rows), strict=True):
            if heading := _HEADING.match(line):
                if row + 1 == stop:
                    raise DataError(f"{table.where(int(row))}: expected a heading and then tokens")
                dropped[row : stop if (heading[1] or b"").strip(b"0") else row + 1] = True
        return table.without(dropped)

    def _without_echoes(
        self, chunk: FileChunk, table: Table, sample: Sample, predicted: int
    ) -> Table:
        """Drop the lines that tagging only echoed. Other odd rows must end with two labels."""
        is_odd = np.diff(table.rows) != sample.width
        tabs = sample.lines[list(map(len, sample.rows)).index(sample.width)].count(b"\t")
        title = 0  # the number of rows, at the file's start, before the first that tagging wrote
        if chunk.line == 1 and not self.dialect.verbatim:
            is_written = [
                len(row) > -predicted and b"\t" in line
                for row, line in zip(sample.rows, sample.lines, strict=True)
            ]
            if 2 * sum(is_written) > len(is_written):
                title = is_written.index(True)
                is_odd[:title] = True
        odd = np.flatnonzero(is_odd)
        if not len(odd):
            return table
        usual = [row for row in sample.rows[title:] if len(row) == sample.width > -predicted]
        golds = {row[predicted - 1] for row in usual} | {row[predicted] for row in usual}
        dropped = np.zeros(table.tokens, bool)
        rows, lines = _rows.rows_of(table, odd), lines_of(chunk, table, odd)
        for at, row, line in zip(odd.tolist(), rows, lines, strict=True):
            if len(row) > -predicted and (
                row[predicted - 1] in golds
                or row[predicted - 1] == row[predicted]
                or (tabs and line.count(b"\t") == tabs)
                or (self.label >= 0 and at >= title and not _ECHOED.match(line))
            ):
                continue
            if at >= title and not _ECHOED.match(line):
                raise table.width_error(at, f"the other rows have {sample.width}")
            dropped[at] = True
        return table.without(dropped)
