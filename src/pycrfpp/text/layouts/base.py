"""What the reader asks of a layout, and the helpers that layouts share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycrfpp.errors import OptionError
from pycrfpp.support.arrays import Bytes, Ints, arange
from pycrfpp.text.dialect import Dialect, Needs
from pycrfpp.text.encodings import for_cells, shown, to_bytes
from pycrfpp.text.files import FileChunk
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

Chunks = Iterator[FileChunk | None]


class Layout:
    """How one file is read. It does not change after `begin`, so threads share it.

    `all_chunks` reads all the caller's files again, except pipes. It is for the rare question
    that the start of a file cannot settle.
    """

    header: Sequence[bytes] = ()  # the names of the file's columns, if it has any

    def __init__(self, dialect: Dialect, needs: Needs, all_chunks: Callable[[], Chunks]) -> None:
        self.dialect, self.needs = dialect, needs
        self.encoding = needs.encoding or for_cells(dialect.encoding)  # that of the chunks
        self._all_chunks = all_chunks

    @staticmethod
    def filler(dialect: Dialect) -> bytes | None:
        """Return the bytes of a line that is sure to end a sequence; None if any line may."""
        return None

    def begin(self, head: FileChunk) -> None:
        """Learn what the file's first chunk says about the rest."""

    def regroup(self, chunks: Chunks) -> Chunks:
        """Move the cuts between chunks, if `filler` cannot put them at the ends of sequences."""
        return chunks

    def table(self, chunk: FileChunk) -> Table:
        """Return the tokens. Each row has its columns, then the labels that `needs` asks for."""
        raise NotImplementedError

    def write(self, chunk: FileChunk, table: Table, labels: Strings) -> Bytes | bytes:
        """Return the chunk with a predicted label for each token of its table."""
        raise NotImplementedError

    def find_column(self, name: str, source: str) -> int:
        """Return the column that an option gives by its number, or by its name in the header."""
        if name.isascii() and name.isdecimal() and len(name) < 10:  # so that it is an int32
            return int(name)
        if (index := self.index_of(name, self.header)) is not None:
            return index
        names = ", ".join(map(shown, self.header[:20]))
        reason = f"It has {names}" if names else "It has no header, so give a number from 0"
        raise OptionError(f"{source} has no column {name!r}. {reason}")

    def index_of(self, name: str, cells: Sequence[bytes]) -> int | None:
        """Find a name among some cells: as it is, or else in any letter case."""
        try:
            wanted = to_bytes(name, self.encoding)
        except UnicodeError:
            return None
        if wanted in cells:
            return cells.index(wanted)
        return next((at for at, cell in enumerate(cells) if cell.lower() == wanted.lower()), None)


def grid_table(text: Bytes, cells: Ints, sequences: Any, lines: Ints, chunk: FileChunk) -> Table:
    """Make a table from cells [tokens, columns, 2]."""
    rows = np.arange(len(cells) + 1, dtype=np.int32) * np.int32(cells.shape[1])
    flat = np.ascontiguousarray(cells).reshape(-1, 2)
    return Table(text, flat, rows, sequences, False, chunk.source, chunk.line, lines)


def splice(text: bytes, starts: NDArray[Any], stops: NDArray[Any], *parts: Strings) -> Bytes:
    """Replace each of some rising spans of a text. Each of the `parts` gives it a string."""
    step = len(parts) + 1
    spans = np.empty((len(starts) * step + 1, 2), np.int64)  # of what is kept, and what is new
    spans[0, 0], spans[step::step, 0] = 0, stops
    spans[:-1:step, 1], spans[-1, 1] = starts, len(text)
    buffers = [np.frombuffer(text, np.uint8)]
    for number, part in enumerate(parts, 1):
        offsets = part.offsets + sum(map(len, buffers))
        spans[number::step, 0], spans[number::step, 1] = offsets[:-1], offsets[1:]
        buffers.append(part.text)
    return Strings.from_spans(np.concatenate(buffers), *spans.T).text


def repeated(byte: bytes, count: int) -> Strings:
    return Strings(np.full(count, ord(byte), np.uint8), arange(count + 1))
