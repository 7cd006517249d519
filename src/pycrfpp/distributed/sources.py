"""Divide training data among shards, in order, without reading it."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import IO, Any, Self

from pycrfpp.errors import Error, OptionError, file_errors
from pycrfpp.features.chunks import Chunk, chunks_of
from pycrfpp.text.files import CHUNK_BYTES, SIGNATURE_BYTES, Path, compression_of, unix_lines
from pycrfpp.text.reader import FilePiece, Reader

_COMPRESSION_RATIO = 5  # about what column files shrink by; it only balances the shards


@dataclass(frozen=True)
class Span:
    """Whole sequences of a file: the bytes from `start` to `stop`, or all if `stop` is None."""

    path: str  # absolute, since a worker has a working folder of its own
    start: int = 0
    stop: int | None = None
    line: int = 1  # the number of the line at `start`

    @classmethod
    def of(cls, path: Path) -> Self:
        if path == "-":
            raise OptionError("a cluster cannot read standard input. Give it files")
        return cls(os.path.abspath(path))

    def pieces(self, reader: Reader) -> Iterator[FilePiece | Chunk | None]:
        span = () if self.stop is None else (self.start, self.stop, self.line)
        return replace(reader).pieces_of(self.path, *span)  # a task leaves its arguments alone

    def count_lines(self) -> int:
        assert self.stop is not None
        lines = 0
        with file_errors("read", self.path), open(self.path, "rb") as file:
            file.seek(self.start)
            while piece := file.read(min(CHUNK_BYTES, self.stop - file.tell())):
                piece += file.readline(self.stop - file.tell())  # so no line end is cut in two
                lines += unix_lines(piece).count(b"\n")
        return lines


@dataclass(frozen=True)
class Sequences:
    """Sequences in memory."""

    chunks: list[Chunk]
    partition: int | None = None

    @classmethod
    def of_partition(cls, number: int, sequences: Any, labels: Any) -> Self:
        with _in_partition(number):
            return cls(list(chunks_of(sequences, labels)), number)

    def pieces(self, reader: Reader) -> Iterator[FilePiece | Chunk | None]:
        return iter(self.chunks)


Source = Span | Sequences


def naming(source: Source) -> AbstractContextManager[None]:
    """Make the errors of reading a source say which it is. Those of a file do already."""
    if isinstance(source, Sequences) and source.partition is not None:
        return _in_partition(source.partition)
    return nullcontext()


@contextmanager
def _in_partition(number: int) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"partition {number}: {error}") from None


def dealt(items: list[Any], shards: int) -> list[list[Any]]:
    """Give each shard a run of the items."""
    bounds = [-(-len(items) * shard // shards) for shard in range(shards + 1)]
    return [items[start:stop] for start, stop in pairwise(bounds)]


def split_files(reader: Reader, shards: int) -> list[list[Span]]:
    """Give each shard about the same number of bytes. A worker does this, as it sees the files."""
    files = list(map(Span.of, reader.paths))
    measures = [_measure(file.path) for file in files]
    share = max(1.0, sum(size for size, _ in measures) / shards)
    parts: list[list[Span]] = [[] for _ in range(shards)]
    before = 0
    for file, (size, head) in zip(files, measures, strict=True):
        if not reader.can_divide(head):
            spans = [(file, before + size / 2)]
        else:
            cuts = [int(shard * share) - before for shard in range(1, shards)]
            inside = [cut for cut in cuts if 0 < cut < size]
            ends = _sequence_ends(file.path, inside, reader.cutter.filler)
            spans = [
                (Span(file.path, start, stop), before + (start + stop) / 2)
                for start, stop in pairwise(sorted({0, *ends, size}))
            ]
        for span, middle in spans:
            parts[min(int(middle / share), shards - 1)].append(span)
        before += size
    return parts


def _measure(path: str) -> tuple[int, bytes]:
    """Return about how many bytes of text a file has, and its first few bytes."""
    with file_errors("read", f"{path} on a worker"):
        size = os.path.getsize(path)
        if not os.path.isfile(path):
            raise OptionError(f"{path} is not a regular file, which a cluster needs")
        with open(path, "rb") as file:
            head = file.read(SIGNATURE_BYTES)
    return size * (_COMPRESSION_RATIO if compression_of(head) else 1), head


def _sequence_ends(path: str, cuts: list[int], filler: bytes | None) -> list[int]:
    """Move each of some rising cuts on to the end of a line that ends a sequence."""
    end = re.compile(b"\n" if filler is None else b"\n[%s]*+\r*+\n" % re.escape(filler))
    ends = [0]
    with file_errors("read", path), open(path, "rb") as file:
        for cut in cuts:
            if cut > ends[-1]:
                ends.append(_search(file, cut, end))
    return ends


def _search(file: IO[bytes], start: int, pattern: re.Pattern[bytes]) -> int:
    """Return the end of a match, or of the file. One that two reads share may be passed over."""
    file.seek(start)
    while piece := file.read(CHUNK_BYTES):
        if match := pattern.search(piece):
            return start + match.end()
        start += len(piece)
    return start
