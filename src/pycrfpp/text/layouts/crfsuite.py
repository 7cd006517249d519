r"""CRFsuite's data files: a token a line, with its label and then its attributes, between tabs.

An attribute is a name, or a name, a colon and a value. In a name, \: is a colon and \\ a backslash.
Tagging adds the prediction as a last field.
"""

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.support.arrays import Bytes
from pycrfpp.text import _crfsuite
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.files import FileChunk
from pycrfpp.text.layouts.base import Layout, repeated, splice
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table


class Crfsuite(Layout):
    @staticmethod
    def filler(dialect: Dialect) -> bytes | None:
        return b" \t\r"

    def table(self, chunk: FileChunk) -> Table:
        if (at := (b"\n" + chunk.text).find(b"\n@weight:")) >= 0:
            raise chunk.error(at, "give the weights of sequences with --weights (weights=)")
        labelled, tagged = self.needs.labelled, self.needs.labels == "tagged"
        text, cells, rows, sequences, lines, values = _crfsuite.split(chunk, labelled, tagged)
        table = Table(text, cells, rows, sequences, False, chunk.source, chunk.line, lines)
        if labelled:
            labels = cells[rows[1:] - 1]
            if (is_empty := labels[:, 0] == labels[:, 1]).any():
                raise DataError(f"{table.where(int(is_empty.argmax()))}: the label is empty")
        if tagged:
            table.require_columns(2, "a gold and a predicted label need")
            return table.select([-1, -2])
        table.values = values
        return table

    def write(self, chunk: FileChunk, table: Table, labels: Strings) -> Bytes:
        assert table.lines is not None
        ends = np.flatnonzero(np.frombuffer(chunk.text, np.uint8) == ord("\n"))[table.lines]
        return splice(chunk.text, ends, ends, repeated(b"\t", table.tokens), labels)
