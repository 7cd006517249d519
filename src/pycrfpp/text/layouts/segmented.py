"""A sentence a line, with white space between its words, as in the SIGHAN bakeoffs.

The tokens are the characters. Their labels are B, M and E in a longer word, and S for a word alone.
"""

from dataclasses import replace

import numpy as np

from pycrfpp.errors import DataError, OptionError
from pycrfpp.support.arrays import Bytes
from pycrfpp.text import _cells, _segmented
from pycrfpp.text.encodings import shown
from pycrfpp.text.files import FileChunk
from pycrfpp.text.layouts.base import Layout, grid_table
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table


class Segmented(Layout):
    def begin(self, head: FileChunk) -> None:
        if self.needs.labels == "tagged":
            raise DataError("segmented text holds one segmentation, so scoring needs a model (-m)")
        for label in self.needs.known_labels:
            if label[:1] not in b"BMIES":
                raise OptionError(
                    f"--layout segmented needs the labels B, M, E and S, and not {shown(label)}"
                )

    def table(self, chunk: FileChunk) -> Table:
        encoding = self.encoding or "utf-8"
        decoded = chunk.decoded(encoding)
        data = chunk.text if encoding == "utf-8" else decoded.encode()
        text = np.frombuffer(data + _segmented.LABELS, np.uint8)
        table = grid_table(text, *_segmented.split(data), chunk)
        if encoding == "utf-8":
            return table
        packed = Table.of([_cells.decode_cells(table, "utf-8")], encoding)
        return replace(table, text=packed.text, cells=packed.cells)

    def write(self, chunk: FileChunk, table: Table, labels: Strings) -> Bytes:
        """Give each line its words, with a space between them."""
        assert table.lines is not None
        kinds = labels.text[labels.offsets[:-1]]
        is_cut = np.isin(kinds, list(b"BS"))
        is_cut[1:] |= np.isin(kinds[:-1], list(b"ES"))
        is_cut[table.sequences[:-1]] = False
        # Before each character, and at the end, stand some line ends or else a space or nothing.
        count = _cells.count_lines(chunk.text)
        line_ends = np.diff(table.lines, prepend=0, append=count)
        text = np.concatenate([table.text, np.frombuffer(b" " + b"\n" * count, np.uint8)])
        spans = np.empty((2 * table.tokens + 1, 2), np.int64)
        spans[1::2] = table.cells[::2]
        spans[::2, 0] = len(table.text) + 1 - np.append(is_cut, False)
        spans[::2, 1] = len(table.text) + 1 + line_ends
        return Strings.from_spans(text, *spans.T).text
