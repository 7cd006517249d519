"""A token a line, with white space or a delimiter between its cells, as CRF++ has it."""

from codecs import BOM_UTF8
from dataclasses import replace

import numpy as np

from pycrfpp.errors import DataError, OptionError
from pycrfpp.support.arrays import Bools, Bytes, arange
from pycrfpp.text import _cells, _delimited, _rows
from pycrfpp.text.dialect import Dialect
from pycrfpp.text.files import FileChunk, check_sequence_bytes
from pycrfpp.text.layouts import skipping
from pycrfpp.text.layouts.base import Chunks, Layout
from pycrfpp.text.sample import ROWS, Sample, lines_of
from pycrfpp.text.table import Table

_TITLE_ROWS = 20  # the most that are passed over in the search for a header
_HEAD_LINES = 2 * ROWS  # enough for a sample, with its comments and empty lines
_TAIL_BYTES = 1 << 12  # where the search for a chunk's last sequence starts


class Columns(Layout):
    @staticmethod
    def filler(dialect: Dialect) -> bytes | None:
        return None if dialect.sequence_id else dialect.separator or b" \t\r"

    def begin(self, head: FileChunk) -> None:
        dialect, needs = self.dialect, self.needs
        self.chosen: list[int] | None = None  # the columns that are given, without the label's
        self.label = -1
        self.sequence_id: int | None = None
        self._sample: Sample | None = None
        self._repeats: list[list[bytes]] = []  # the header, then the rows above it, upwards
        # Blank cells at the end of a delimited row are dropped, but for this many.
        self._kept = 0 if needs.labelled else max(needs.width, 1)
        hint = dialect.separator and head.text.startswith(
            b"sep=%s\n" % dialect.separator
        )  # Excel's
        self._heading_lines = self._hint_lines = int(bool(hint))
        if dialect.verbatim and not (dialect.header or dialect.choices or needs.labels == "gold"):
            return
        *lines, _ = head.text.split(b"\n", _HEAD_LINES)
        if any(line.strip() for line in lines):
            head = replace(head, text=b"\n".join([b"", *lines[1:]] if hint else lines) + b"\n")
        table = self.split(head, 0)
        names = dialect.names
        if dialect.header or (names and needs.labels != "tagged"):
            self._find_header(head, table, names)
        assert table.lines is not None
        is_token = table.lines >= self._heading_lines
        if not dialect.verbatim and (kinds := _rows.classify(table, 0)) is not None:
            is_token &= kinds == 0
        if self.header:
            is_token[_rows.find_rows(table, [*self.header], BOM_UTF8)] = False
        self._sample = Sample(head, table, tokens=np.flatnonzero(is_token))
        if names and self.header and not dialect.verbatim:
            self.header = self._aligned(head, self._sample)
        if dialect.choices:
            self._choose(head.source, self.width or needs.width + 2)
            self._sample.label = self.label
        if self.width == 1 or self._header_is_data():
            self._repeats = []

    @property
    def width(self) -> int:
        """The number of cells in most of the file's first tokens, or 0 if it is not known."""
        return self._sample.width if self._sample else 0

    def _header_is_data(self) -> bool:
        sample = self._sample
        return bool(self.header and sample and sample.label_of([*self.header]) in sample.labels)

    def _aligned(self, head: FileChunk, sample: Sample) -> list[bytes]:
        """Return the header with a name over each column, where it has more or fewer cells."""
        header, width = [*self.header], sample.width
        line = head.text.split(b"\n", self._heading_lines)[self._heading_lines - 1]
        if len(header) == width or not width:
            return header
        if not self.dialect.separator and line.count(b"\t") + 1 == width:
            return [name.strip(b' "') for name in line.split(b"\t")]  # empty, or with spaces
        if header[0] == b"#" and len(header) > width:  # the header is a comment
            return header[-width:]
        is_padded = self.dialect.separator and line.endswith(self.dialect.separator)
        if len(header) == width - 1 and sample.is_numbered and not is_padded:
            return [b"", *header]  # R does not name its column of row numbers
        return header

    def _find_header(self, head: FileChunk, table: Table, names: list[str]) -> None:
        """The header is the first row, unless that is a title or a comment."""
        if not table.tokens:
            return
        tokens = arange(min(table.tokens, _TITLE_ROWS))
        rows, lines = _rows.rows_of(table, tokens), lines_of(head, table, tokens)
        named = [
            at
            for at, row in enumerate(rows)
            if any(self.index_of(name, row) is not None for name in names)
        ]
        if names and not (named or self.dialect.header):
            return
        wide = [at for at in named if len(rows[at]) > 1 and not lines[at].startswith(b"# ")]
        whole = [at for at in wide if all(self.index_of(n, rows[at]) is not None for n in names)]
        at = (whole or wide or named)[0] if named else self._below_title(head, table, rows)
        assert table.lines is not None
        self.header, self._heading_lines = rows[at], int(table.lines[at]) + 1
        if not self.dialect.verbatim:
            self._repeats = rows[at::-1]
        elif self.dialect.separator and len(rows[0]) == 1 and len(table.cells) > table.tokens:
            raise table.width_error(0, "a header has as many as the rows under it")

    def _below_title(self, head: FileChunk, table: Table, rows: list[list[bytes]]) -> int:
        """Return the header's row. A title is passed over only for a row that is no token."""
        label = self.dialect.label
        column = int(label) if label and label.isdecimal() else -1
        at = 0
        for below in range(1, 0 if self.dialect.verbatim else len(rows)):
            # The rows just below may be more of the title, so the later half speaks for the data.
            later = arange((below + table.tokens + 1) // 2, table.tokens)
            copies = _rows.find_rows(table, rows[below], BOM_UTF8)
            sample = Sample(head, table, column, np.setdiff1d(later, copies).astype(np.int64))
            label_below = sample.label_of(rows[below])
            if not sample.rows or sample.width == 1 or sample.could_be_label(label_below):
                break
            is_narrow = self.dialect.separator and len(rows[at]) == 1
            is_unlike = len(rows[at]) != sample.width or below in table.sequences
            is_unlike |= rows[at][0].startswith(b"#") or sample.has_spans
            if not (is_narrow or (is_unlike and sample.is_foreign(label_below, 0))):
                break
            at = below
        return at

    def _choose(self, source: str, width: int) -> None:
        dialect, needs = self.dialect, self.needs
        if dialect.sequence_id:
            self.sequence_id = self.find_column(dialect.sequence_id, source)
        if dialect.label:  # a file to tag may lack the column that it names
            named = self.index_of(dialect.label, self.header) is not None
            if needs.labelled or named or dialect.label.isdecimal():
                self.label = self.find_column(dialect.label, source)
        elif needs.labelled and self.header and dialect.separator:
            self.label = max(len(self.header), width) - 1  # or an empty label would go unseen
        if dialect.columns:
            self.chosen = [self.find_column(name, source) for name in dialect.column_names]
        else:
            last = width - (needs.labelled and self.label < 0)
            others = [at for at in range(last) if at not in (self.label, self.sequence_id)]
            self.chosen = others if needs.columns is None else others[: max(needs.width, 1)]
        if needs.labelled and self.label in self.chosen:
            raise OptionError(f"column {self.label} of {source} is the label, and is in --columns")
        self._kept = 1 + max([*self.chosen, self.label if needs.labelled else 0])

    def split(self, chunk: FileChunk, kept: int) -> Table:
        """Return every row that is not empty, with all its cells."""

        def delimited(separator: bytes) -> Table:
            arrays = _delimited.split(chunk, separator[0], kept, not dialect.verbatim)
            return Table(*arrays[:4], False, chunk.source, chunk.line, arrays[4])

        dialect = self.dialect
        if dialect.separator:
            return delimited(dialect.separator)
        text = np.frombuffer(chunk.text, np.uint8)
        cells, rows, sequences, lines = _cells.split(text)
        table = Table(text, cells, rows, sequences, False, chunk.source, chunk.line, lines)
        if not (dialect.verbatim or dialect.delimiter) and _delimited.is_quoted(table):
            return delimited(b"\t" if b"\t" in chunk.text else b" ")
        return table

    def table(self, chunk: FileChunk) -> Table:
        table = self.tokens(chunk, self.split(chunk, self._kept))
        if self.chosen is not None:
            return self._selected(table, self.chosen)
        if self.needs.labels == "gold" and table.tokens:
            table.uniform_width(self.width or None)
        elif self.needs.labels != "gold":
            table.require_columns(self.needs.width + self.needs.labelled)
        return table

    def tokens(self, chunk: FileChunk, table: Table) -> Table:
        """Skip the rows that are no tokens, and end sequences where their column says."""
        actions = None
        if not self.dialect.verbatim:
            word, is_spaced = (self.chosen or [0])[0], not self.dialect.separator
            actions = skipping.actions_for(chunk, table, word, self.label, self._sample, is_spaced)
        is_echoed = np.ones(table.tokens, bool)
        if self._repeats or (chunk.line == 1 and self._heading_lines):
            actions = np.zeros(table.tokens, np.uint8) if actions is None else actions
            self._mark_headings(chunk, table, actions, is_echoed)
        if self.chosen and self.dialect.separator:
            for token in self._spacers(table, self.chosen[0]):
                actions = np.zeros(table.tokens, np.uint8) if actions is None else actions
                actions[token], is_echoed[token] = skipping.END_SEQUENCE, False
        if actions is not None:
            is_printed = self.needs.labels in ("none", "pins")
            table = skipping.skip(chunk, table, actions, is_echoed if is_printed else None)
        if self.sequence_id is not None:
            table.require_columns(self.sequence_id + 1, "--sequence-id needs")
            starts = _rows.changes(table, self.sequence_id)
            starts[table.sequences[:-1]] = True
            ends = table.document_ends
            firsts = None if ends is None else table.sequences[ends]
            table.sequences = np.append(np.flatnonzero(starts), table.tokens)
            table.document_ends = None if firsts is None else table.sequences.searchsorted(firsts)
        return table

    def _mark_headings(self, chunk: FileChunk, table: Table, actions: Bytes, echoed: Bools) -> None:
        """Mark the header and its title, at the file's start and where files were joined."""
        assert table.lines is not None
        if chunk.line == 1:
            heading = table.lines[: _TITLE_ROWS + 1]
            count = int(np.count_nonzero(heading < self._heading_lines))
            actions[:count] = np.maximum(actions[:count], skipping.END_SEQUENCE)
            echoed[: self._hint_lines] = echoed[max(count - 1, 0) : count] = False
        if not self._repeats:
            return
        for header in _rows.find_rows(table, self._repeats[0], BOM_UTF8):
            actions[header], echoed[header] = skipping.END_SEQUENCE, False
            for above, cells in zip(range(header - 1, -1, -1), self._repeats[1:], strict=False):
                first, *rest = table.row(above)
                if [first.removeprefix(BOM_UTF8), *filter(None, rest)] == [*filter(None, cells)]:
                    actions[above] = max(actions[above], skipping.END_SEQUENCE)

    def _spacers(self, table: Table, word: int) -> list[int]:
        """Find the empty rows of a data frame, which have nothing but their index."""
        if not word:
            return []
        cells = table.cells[np.minimum(table.rows[:-1] + word, table.rows[1:] - 1)]
        empty = np.flatnonzero(cells[:, 0] == cells[:, 1]).tolist()
        return [token for token in empty if not any(table.row(token)[1:])]

    def _selected(self, table: Table, chosen: list[int]) -> Table:
        needed = max(chosen, default=-1) + 1
        if not self.needs.labelled:
            table.require_columns(needed, "the chosen columns need")
            return table.select(chosen)
        needed = needed + 1 if self.label < 0 else max(needed, self.label + 1)
        table.require_columns(needed, "the chosen columns and the label need")
        table = table.select([*chosen, self.label])
        labels = table.cells[len(chosen) :: len(chosen) + 1]
        if self.dialect.separator and (is_empty := labels[:, 0] == labels[:, 1]).any():
            raise DataError(
                f"{table.where(int(is_empty.argmax()))}: the label, in column {self.label}, is "
                "empty. Fill it in, or name another column with --label"
            )
        return table

    def regroup(self, chunks: Chunks) -> Chunks:
        return chunks if self.sequence_id is None else self._at_sequence_ids(chunks)

    def _at_sequence_ids(self, chunks: Chunks) -> Chunks:
        """Hold back each chunk's last sequence, which may go on in the next."""
        held, source, line = bytearray(), "", 0
        for chunk in chunks:
            if chunk is None:
                yield None
                continue
            source, line = chunk.source, line or chunk.line
            earliest = max(0, len(held) - _TAIL_BYTES)
            held += chunk.text
            if end := self._last_sequence(held, earliest, FileChunk(b"", source, line)):
                yield FileChunk(bytes(held[:end]), source, line)
                line += _cells.count_lines(held[:end])
                del held[:end]
            check_sequence_bytes(len(held), source, line)
        if held:
            yield FileChunk(bytes(held), source, line)

    def _last_sequence(self, held: bytearray, earliest: int, place: FileChunk) -> int:
        """Return where the last sequence starts, or 0. Look at ever more of the text's end."""
        assert self.sequence_id is not None
        size = _TAIL_BYTES
        while True:
            start = held.rfind(b"\n", 0, max(earliest, len(held) - size)) + 1
            tail = replace(place, text=bytes(held[start:]), line=2 if start else place.line)
            try:
                table = self.tokens(tail, self.split(tail, self._kept))
            except DataError:  # reading the whole chunk will give this error its line
                return len(held)
            if len(table.sequences) > 2:  # cut after a token, so that comments stay with theirs
                cell = table.rows[table.sequences[-2] - 1]
                return held.index(b"\n", start + int(table.cells[cell, 0])) + 1
            if len(held) - size <= earliest:
                return 0
            size *= 4
