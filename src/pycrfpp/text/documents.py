"""Move the cuts between a file's chunks, so that no document is in two of them."""

from collections.abc import Callable, Iterator

import numpy as np

from pycrfpp.text.files import FileChunk
from pycrfpp.text.table import Table

# A longer document is taken in pieces, so that one mark atop a huge file does not fill the memory.
LONGEST_DOCUMENT = 1 << 22  # bytes


def whole_documents(
    chunks: Iterator[FileChunk | None], table_of: Callable[[FileChunk], Table]
) -> Iterator[tuple[FileChunk, bool] | None]:
    """Yield chunks, each with whether a mark came before it, and None before waiting on a pipe.

    Until the first mark, nothing is held back.
    """
    held: list[FileChunk] = []
    marked = False
    for chunk in chunks:
        if chunk is None:
            yield None
            continue
        table = table_of(chunk)
        if table.document_ends is not None:
            before, chunk = _cut(chunk, table, int(table.document_ends[-1]))
            yield from _joined([*held, before], marked)
            held, marked = [], True
        held.append(chunk)
        if not marked or sum(len(each.text) for each in held) > LONGEST_DOCUMENT:
            yield from _joined(held, marked)
            held = []
    yield from _joined(held, marked)


def _joined(chunks: list[FileChunk], marked: bool) -> Iterator[tuple[FileChunk, bool]]:
    if text := b"".join(chunk.text for chunk in chunks):
        yield FileChunk(text, chunks[0].source, chunks[0].line), marked


def _cut(chunk: FileChunk, table: Table, sequences: int) -> tuple[FileChunk, FileChunk]:
    """Cut after so many sequences and the empty lines that follow them."""
    lines = offset = 0
    if sequences:
        assert table.lines is not None
        ends = np.flatnonzero(np.frombuffer(chunk.text, np.uint8) == ord("\n")) + 1
        lines = int(table.lines[table.sequences[sequences] - 1]) + 1
        while lines < len(ends) and chunk.text[ends[lines - 1] : ends[lines]].isspace():
            lines += 1
        offset = int(ends[lines - 1])
    return (
        FileChunk(chunk.text[:offset], chunk.source, chunk.line),
        FileChunk(chunk.text[offset:], chunk.source, chunk.line + lines),
    )
