"""Divide training data among shards, in order, without reading it."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import IO, Any, NoReturn, Self

from pycrfpp.errors import DataError, Error, OptionError, file_errors
from pycrfpp.features.sources import Chunk, chunks_of
from pycrfpp.text.blocks import BLOCK_BYTES, Block, Path, cut_blocks
from pycrfpp.text.dialect import Dialect

_GZIP = b"\x1f\x8b"
_GZIP_RATIO = 5  # about what column files shrink by; it only balances the shards


@dataclass(frozen=True)
class Span:
    """Whole sequences of a file: the bytes from `start` to `stop`, or all if `stop` is None."""

    path: str  # absolute, since a worker has a working folder of its own
    start: int = 0
    stop: int | None = None
    line: int = 2  # of `start`, if that is not 0. It is counted only for an error's message

    @classmethod
    def of(cls, path: Path) -> Self:
        if path == "-":
            raise OptionError("a cluster cannot read standard input. Give it files")
        return cls(os.path.abspath(path))

    def pieces(self, dialect: Dialect, encoding: str | None) -> Iterator[Block | Chunk | None]:
        if self.stop is None:
            return dialect.blocks([self.path], encoding)
        return self._blocks(self.stop, dialect)

    def _blocks(self, stop: int, dialect: Dialect) -> Iterator[Block | None]:
        with file_errors("read", self.path), open(self.path, "rb") as file:
            file.seek(self.start)
            sizes = (min(BLOCK_BYTES, stop - at) for at in range(self.start, stop, BLOCK_BYTES))
            line = self.line if self.start else 1
            yield from cut_blocks(map(file.read, sizes), self.path, dialect.filler, None, line)

    def explain(self, error: Error, dialect: Dialect, read: Callable[[Self], object]) -> NoReturn:
        """Raise the error that `read` met again, with its true line number."""
        if self.start:
            before = replace(self, start=0)._blocks(self.start, dialect)
            read(replace(self, line=1 + sum(block.text.count(b"\n") for block in before if block)))
        raise error


@dataclass(frozen=True)
class Sequences:
    """Sequences in memory."""

    chunks: list[Chunk]
    partition: int | None = None

    @classmethod
    def of_partition(cls, number: int, sequences: Any, labels: Any) -> Self:
        try:
            return cls(list(chunks_of(sequences, labels)), number)
        except DataError as error:
            raise DataError(f"partition {number}: {error}") from None

    def pieces(self, dialect: Dialect, encoding: str | None) -> Iterator[Block | Chunk | None]:
        return iter(self.chunks)

    def explain(self, error: Error, dialect: Dialect, read: Callable[[Self], object]) -> NoReturn:
        if self.partition is None:
            raise error
        raise type(error)(f"partition {self.partition}: {error}") from None


Source = Span | Sequences


def dealt(items: list[Any], shards: int) -> list[list[Any]]:
    """Give each shard a run of the items."""
    bounds = [-(-len(items) * shard // shards) for shard in range(shards + 1)]
    return [items[start:stop] for start, stop in pairwise(bounds)]


def split_files(
    files: list[Span], dialect: Dialect, recoded: bool, shards: int
) -> list[list[Span]]:
    """Give each shard about the same number of bytes. A worker does this, as it sees the files."""
    measures = [_measure(file.path) for file in files]
    share = max(1.0, sum(size for size, _ in measures) / shards)
    parts: list[list[Span]] = [[] for _ in range(shards)]
    before = 0
    for file, (size, zipped) in zip(files, measures, strict=True):
        if zipped or recoded:  # neither can be read from its middle
            spans = [(file, before + size / 2)]
        else:
            cuts = [int(shard * share) - before for shard in range(1, shards)]
            ends = _sequence_ends(file.path, [cut for cut in cuts if 0 < cut < size], dialect)
            spans = [
                (Span(file.path, start, stop), before + (start + stop) / 2)
                for start, stop in pairwise(sorted({0, *ends, size}))
            ]
        for span, middle in spans:
            parts[min(int(middle / share), shards - 1)].append(span)
        before += size
    return parts


def _measure(path: str) -> tuple[int, bool]:
    """Return about how many bytes of text a file has, and whether it is gzipped."""
    with file_errors("read", f"{path} on a worker"):
        size = os.path.getsize(path)
        if not os.path.isfile(path):
            raise OptionError(f"{path} is not a regular file, which a cluster needs")
        with open(path, "rb") as file:
            zipped = file.read(len(_GZIP)) == _GZIP
    return size * (_GZIP_RATIO if zipped else 1), zipped


def _sequence_ends(path: str, cuts: list[int], dialect: Dialect) -> list[int]:
    """Move each of some rising cuts on to the end of a line that ends a sequence."""
    empty_line = re.compile(b"\n[%s]*+\r*+\n" % re.escape(dialect.filler))
    ends = [0]
    with file_errors("read", path), open(path, "rb") as file:
        for cut in cuts:
            if cut > ends[-1]:
                ends.append(_search(file, cut, empty_line))
    return ends


def _search(file: IO[bytes], start: int, pattern: re.Pattern[bytes]) -> int:
    """Return the end of a match, or of the file. One that two reads share may be passed over."""
    file.seek(start)
    while piece := file.read(BLOCK_BYTES):
        if match := pattern.search(piece):
            return start + match.end()
        start += len(piece)
    return start
