"""The one reader of files: from paths to tables, by way of a layout and the diagnostics."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.support.settings import refuse_unknown
from pycrfpp.text import _cells, diagnostics
from pycrfpp.text.dialect import Dialect, Needs
from pycrfpp.text.documents import whole_documents
from pycrfpp.text.encodings import for_cells
from pycrfpp.text.files import CHUNK_BYTES, Cutter, FileChunk, Path, compression_of, is_pipe
from pycrfpp.text.layouts import layout_for
from pycrfpp.text.layouts.base import Chunks, Layout
from pycrfpp.text.table import Table


@dataclass(slots=True)
class FilePiece:
    """A chunk, with the layout of its file. Making its table is a task for any thread."""

    layout: Layout
    chunk: FileChunk
    _table: Table | None = None
    in_document: bool = False  # a mark before the chunk has begun a document
    ignores_documents: bool = False

    @property
    def table(self) -> Table:
        if self._table is None:
            layout, chunk = self.layout, self.chunk
            with diagnostics.remedies(layout, chunk):
                self._table = table = layout.table(chunk)
                diagnostics.check_rows(layout, chunk, table)
            table.has_text = layout.dialect.encoding is not None and not chunk.text.isascii()
            if self.ignores_documents:
                table.document_ends = None
            elif self.in_document:
                ends = table.document_ends
                table.document_ends = np.union1d([0], [0] if ends is None else ends)
        return self._table


@dataclass
class Reader:
    paths: Sequence[Path]
    dialect: Dialect
    needs: Needs = field(default_factory=Needs)
    chunk_bytes: int = CHUNK_BYTES
    other_labels: diagnostics.OtherLabels | None = None  # is set while reading

    @property
    def cutter(self) -> Cutter:
        dialect = self.dialect
        target = self.needs.encoding or for_cells(dialect.encoding)
        encoding = dialect.encoding or target
        filler = layout_for(dialect, self.needs).filler(dialect)
        first_rows = 1 + bool(
            dialect.layout_name == "columns" and (dialect.header or dialect.names)
        )
        return Cutter(
            filler, encoding, None if target == encoding else target, first_rows, self.chunk_bytes
        )

    def can_divide(self, head: bytes) -> bool:
        """Whether `pieces_of` can read a range of a file that starts with these bytes."""
        return not (compression_of(head) or self.cutter.target or self.dialect.sequence_id)

    def pieces(self) -> Iterator[FilePiece | None]:
        """Yield the files in pieces, and None before waiting on a pipe."""
        for path in self.paths:
            yield from self.pieces_of(path)

    def pieces_of(self, path: Path, *span: int) -> Iterator[FilePiece | None]:
        """Read one file. With a `span` of start, stop and first line, read only those bytes."""
        chunks = self.cutter.read(path)
        head = next(chunks, False)
        while head is None:
            yield None
            head = next(chunks, False)
        if not isinstance(head, FileChunk):
            return
        kind = layout_for(self.dialect, self.needs)
        diagnostics.check_text(head, self.dialect, self.needs)
        layout = kind(self.dialect, self.needs, self._all_chunks)
        with diagnostics.remedies(layout, head):
            layout.begin(head)
        chunks = self.cutter.read_range(os.fspath(path), *span) if span else chain([head], chunks)
        is_examined = bool(span and span[0])
        for piece in self._pieces(path, layout, layout.regroup(chunks)):
            if piece and not is_examined and piece.table.tokens:
                is_examined, is_first = True, path == self.paths[0]
                found = diagnostics.examine(layout, piece.chunk, piece.table, is_first)
                self.other_labels = self.other_labels or found
            yield piece

    def _pieces(self, path: Path, layout: Layout, chunks: Chunks) -> Iterator[FilePiece | None]:
        wanted = self.dialect.documents
        if wanted is None and self.needs.documents:
            # Whoever feeds a tagger through a pipe may wait for each answer before sending more.
            wanted = self.needs.labels in ("gold", "tagged") or not _is_pipe(path)
        if self.needs.documents and wanted and self.dialect.layout != "spans":  # a document a line
            for found in whole_documents(chunks, lambda chunk: FilePiece(layout, chunk).table):
                yield found and FilePiece(layout, found[0], in_document=found[1])
        else:
            for chunk in chunks:
                yield FilePiece(layout, chunk, ignores_documents=wanted is False) if chunk else None

    def _all_chunks(self) -> Chunks:
        for path in filter(os.path.isfile, self.paths):
            yield from self.cutter.read(path)


def _is_pipe(path: Path) -> bool:
    return is_pipe(sys.stdin.buffer) if path == "-" else not os.path.isfile(path)


def read(
    path: Path | Sequence[Path], *, labelled: bool = True, **options: Any
) -> tuple[list[list[Any]], list[list[str]]]:
    """Return the sequences of some files, and a list of labels for each.

    Both are as `train` and `Model.tag_many` take them. A token is a list of its columns, without
    the label; in the layout "crfsuite", it is a dict from each attribute to its value. The options
    are those for reading files, such as `layout`, `columns` and `label`. With `labelled=False`
    the rows need no label, and the list of labels is empty.
    """
    dialect = Dialect.take(options)
    refuse_unknown(options)
    paths = [path] if isinstance(path, str | os.PathLike) else path
    if not (
        isinstance(paths, list | tuple) and all(isinstance(p, str | os.PathLike) for p in paths)
    ):
        raise DataError(f"expected a path or a list of paths, not {type(path).__name__}")
    reader = Reader(paths, dialect, Needs("gold" if labelled else "none"))
    sequences: list[list[Any]] = []
    labels: list[list[str]] = []
    encoding = for_cells(dialect.encoding) or "utf-8"
    for piece in filter(None, reader.pieces()):
        table = piece.table
        if (
            not labelled
            and dialect.layout_name in ("conllu", "segmented", "slashed")
            and table.tokens
        ):
            table = table.select(range(max(table.uniform_width() - 1, 1)))
        tokens, some = _cells.decode_rows(table, encoding, labelled)
        sequences += table.split(tokens)
        labels += table.split(some) if labelled else []
    return sequences, labels
