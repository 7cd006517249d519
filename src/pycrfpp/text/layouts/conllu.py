"""CoNLL-U (https://universaldependencies.org/format.html) and CoNLL-U Plus.

A word's columns are its fields from FORM to MISC, then any others. Comments, multiword tokens and
empty nodes are not words. Tagging puts the predictions in the label's field.
"""

import re

import numpy as np

from pycrfpp.errors import DataError, OptionError
from pycrfpp.support.arrays import Bytes, Ints
from pycrfpp.text import _conllu
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.encodings import to_bytes
from pycrfpp.text.files import FileChunk
from pycrfpp.text.layouts.base import Layout, grid_table, splice
from pycrfpp.text.sample import ROWS, are_span_labels
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

FIELDS = (b"form", b"lemma", b"upos", b"xpos", b"feats", b"head", b"deprel", b"deps", b"misc")
GLOBAL_COLUMNS = re.compile(rb"\s*+# ?global\.columns *=([^\n]++)")
_WORD = re.compile(rb"^[ \t]*+\d++\t[^\n]*+", re.MULTILINE)


class Conllu(Layout):
    @staticmethod
    def filler(dialect: Dialect) -> bytes | None:
        return b" \t\r"

    def begin(self, head: FileChunk) -> None:
        dialect, needs = self.dialect, self.needs
        if needs.labels == "tagged":
            raise DataError("tagged output needs both labels, and CoNLL-U has only one. Use -m")
        if declared := GLOBAL_COLUMNS.match(head.text):
            fields = declared[1].lower().split()
        else:
            word = _WORD.search(head.text)
            extras = range(len(FIELDS), word[0].strip().count(b"\t") if word else 0)
            fields = [b"id", *FIELDS, *(b"%d" % column for column in extras)]
        self.header = [*FIELDS, *(name for name in fields if name not in (b"id", *FIELDS))]
        self._numbered = fields[:1] == [b"id"]

        name, self._key = dialect.label or dialect.conllu or "", b""
        if name.lower().startswith(("misc:", "feats:")) and self.index_of(name, fields) is None:
            name, _, key = name.partition(":")
            self._key = to_bytes(key, self.encoding) + b"="
        label = self.find_column(name, head.source)
        every = len(self.header) if needs.columns is None else max(len(FIELDS), needs.width)
        chosen = [self.find_column(name, head.source) for name in dialect.column_names]
        for column in (*chosen, label):
            if column >= len(self.header) or self.header[column] not in fields:
                raise OptionError(
                    f"{head.source} has no column {column}. FORM is 0 and MISC is 8, and its "
                    f"fields are {b' '.join(fields).decode(errors='replace')}"
                )
        chosen = chosen or list(range(min(every, len(self.header))))
        self._label_columns = tuple(at for at, column in enumerate(chosen) if column == label)
        names = [self.header[column] for column in (*chosen, label)]
        self._columns = np.array([fields.index(n) if n in fields else -1 for n in names], np.int32)
        self._fields = max(len(fields) if declared else len(FIELDS) + 1, max(self._columns) + 1)
        self._outside = self._label_without_key(head) if self._key else b"_"

    def _label_without_key(self, head: FileChunk) -> bytes:
        """It is O if the labels are spans, and else _. The first labels in any file tell which."""
        if self.needs.known_labels:
            return b"O" if b"O" in self.needs.known_labels else b"_"
        pattern = re.compile(rb"[\t|]%s([^|\t\n]*+)" % re.escape(self._key))
        values = pattern.findall(head.text, 0, ROWS * 100) or pattern.findall(head.text)
        for chunk in () if values else filter(None, self._all_chunks()):
            if values := pattern.findall(chunk.text):
                break
        if not values and self.needs.labels == "gold":
            key = self._key[:-1].decode(errors="replace")
            raise DataError(f"{head.source}: no word has the key {key!r}. Is it spelled so?")
        return b"O" if set(values) == {b"O"} or are_span_labels(values) else b"_"

    def _split(self, chunk: FileChunk) -> tuple[Table, Ints]:
        """Return the table, whose rows end with the label's whole field, and those fields."""
        cells, sequences, lines, ends = _conllu.split(
            chunk, self._columns, self._fields, self._numbered
        )
        text = np.frombuffer(chunk.text + b"_" + self._outside, np.uint8)
        table = grid_table(text, cells, sequences, lines, chunk)
        table.document_ends = np.unique(ends) if len(ends) else None
        table.label_columns = self._label_columns
        return table, cells[:, -1]

    def table(self, chunk: FileChunk) -> Table:
        table, fields = self._split(chunk)
        if self._key:
            values = _conllu.find_values(table.text, fields, self._key)
            values[values[:, 0] < 0] = len(table.text) - 1, len(table.text)
            fields[:] = values
        return table

    def write(self, chunk: FileChunk, table: Table, labels: Strings) -> Bytes:
        if not self._key:
            return splice(chunk.text, *table.cells[table.rows[1:] - 1].T, labels)
        # A word that lacks the key gets it, unless its label is the one that needs no key.
        _, fields = self._split(chunk)
        starts, stops = _conllu.find_values(table.text, fields, self._key).T
        lacks = starts < 0
        is_outside = labels.lengths() == 1
        is_outside[is_outside] = labels.text[labels.offsets[:-1][is_outside]] == self._outside[0]
        is_blank = (fields[:, 1] - fields[:, 0] == 1) & (table.text[fields[:, 0]] == ord("_"))
        is_blank |= fields[:, 1] == fields[:, 0]
        starts = np.where(lacks, np.where(is_blank, fields[:, 0], fields[:, 1]), starts)
        stops = np.where(lacks, fields[:, 1], stops)
        changed = np.flatnonzero(~(lacks & is_outside))
        keys = Strings.of([b"", b"|" + self._key, self._key]).take(lacks * (1 + is_blank))
        return splice(
            chunk.text, starts[changed], stops[changed], keys.take(changed), labels.take(changed)
        )
