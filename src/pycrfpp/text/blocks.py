"""Cut a file or a pipe into blocks of whole sequences, with Unix line ends."""

import codecs
import os
import re
import select
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from pycrfpp import limits
from pycrfpp.errors import DataError, FileError, file_errors
from pycrfpp.text._cells import count_lines, last_break

Path = str | os.PathLike[str]
BLOCK_BYTES = 1 << 18  # what is made from a block this size stays in the CPU's caches
GZIP_MAGIC = b"\x1f\x8b"
_MOST_HELD = 1 << 12


@dataclass(frozen=True, slots=True)
class Block:
    text: bytes  # ends with a line feed
    source: str
    line: int  # the number of its first line
    marked: bool = False  # its file starts with UTF-8's byte-order mark


def read_blocks(
    path: Path, filler: bytes, recode: tuple[str, str] | None, size: int = BLOCK_BYTES
) -> Iterator[Block | None]:
    """Yield blocks that end with a line of `filler` bytes, and None before waiting on a pipe.

    The path "-" is standard input. `recode` is the file's encoding and the one wanted.
    """
    source = "<stdin>" if path == "-" else os.fspath(path)
    with file_errors("read", source), ExitStack() as stack:
        if path == "-" and not sys.stdin:
            raise FileError("cannot read standard input: it is closed")
        file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        yield from cut_blocks(_read_pieces(file, source, size), source, filler, recode)


def cut_blocks(
    pieces: Iterator[bytes | None],
    source: str,
    filler: bytes,
    recode: tuple[str, str] | None,
    line: int = 1,
) -> Iterator[Block | None]:
    """Cut a stream of bytes, which begins at line `line` of `source`, into blocks."""
    pending, marked = bytearray(), False
    line_start = 0  # where the last, unfinished line of `pending` begins
    try:
        for piece in _unix_lines(_recoded(pieces, *recode) if recode else pieces):
            if piece is None:
                yield None
                continue
            searched = len(pending)
            pending += piece
            if line == 1 and searched < 3 and pending.startswith(codecs.BOM_UTF8):
                pending, marked = pending[3:], True
            if b"\0" in piece:
                line += pending.count(b"\n", 0, pending.index(b"\0"))
                raise DataError(
                    f"{source}:{line}: a NUL byte, so this is not plain text. "
                    "For a UTF-16 file, use --encoding utf-16. Unpack any archive but gzip"
                )
            if len(pending) - line_start > limits.LINE_BYTES:
                where = f"{source}:{line + count_lines(pending[:line_start])}"
                limits.check(len(pending) - line_start, limits.LINE_BYTES, f"{where}: line bytes")
            if b"\n" not in piece:
                continue
            end = last_break(pending, line_start, filler)
            # A file's first block keeps its first row, which may be a header.
            if end and (line > 1 or end > BLOCK_BYTES or pending[:end].strip(filler + b"\n")):
                block = Block(_unmarked(bytes(pending[:end]), filler), source, line, marked)
                del pending[:end]
                line += count_lines(block.text)
                yield block
            line_start = pending.rfind(b"\n") + 1
            if len(pending) > limits.SEQUENCE_BYTES:
                limits.check(
                    len(pending), limits.SEQUENCE_BYTES, f"{source}:{line}: sequence bytes"
                )
    except UnicodeError as error:
        line += pending.count(b"\n") + _lines_before(error)
        raise DataError(f"{source}:{line}: {error}. Is the encoding right?") from None
    if pending:
        text = bytes(pending) + b"\n" * (pending[-1] != ord("\n"))
        yield Block(_unmarked(text, filler), source, line, marked)


def _unmarked(text: bytes, filler: bytes) -> bytes:
    """Drop the byte-order marks that joining files leaves at the starts of sequences."""
    if text.isascii() or codecs.BOM_UTF8 not in text:  # the first is much quicker
        return text
    start = rb"(?m)(\A|^[%s]*+\n)" % re.escape(filler)
    return re.sub(start + codecs.BOM_UTF8 + rb"(?![ \t])", rb"\1", text)  # unless it is a token


def _read_pieces(file: Any, source: str, size: int) -> Iterator[bytes | None]:
    """Yield about `size` bytes at a time. From a pipe, yield what has come and then None."""
    stream = file
    if file.peek(2)[:2] == GZIP_MAGIC:
        import gzip

        stream = gzip.GzipFile(fileobj=file)
    is_pipe = not file.seekable()
    read = stream.read1 if is_pipe else stream.read
    try:
        while piece := read(size):
            while is_pipe and len(piece) < size and _has_input(file) and (more := read(size)):
                piece += more
            yield piece
            if is_pipe and not _has_input(file):
                yield None
    except (EOFError, zlib.error) as error:
        raise DataError(f"{source}: the gzip file is damaged: {error}") from None


def _has_input(pipe: Any) -> bool:
    return os.name == "posix" and bool(select.select([pipe], [], [], 0)[0])


def _recoded(pieces: Iterator[bytes | None], source: str, target: str) -> Iterator[bytes | None]:
    decoder = codecs.getincrementaldecoder(source)()
    for number, piece in enumerate(pieces):
        text = "" if piece is None else decoder.decode(piece)
        yield piece and (text if number else text.removeprefix("\ufeff")).encode(target)
    yield decoder.decode(b"", final=True).encode(target)


def _lines_before(error: UnicodeError) -> int:
    if isinstance(error, UnicodeDecodeError):
        return error.object[: error.start].decode(error.encoding, "replace").count("\n")
    return error.object.count("\n", 0, error.start) if isinstance(error, UnicodeEncodeError) else 0


def _unix_lines(pieces: Iterator[bytes | None]) -> Iterator[bytes | None]:
    held = b""  # what a carriage return means depends on the bytes after it
    for piece in pieces:
        if piece is not None:
            text = held + piece
            end = text.find(b"\r", max(len(text.rstrip(b"\r\t")), len(text) - _MOST_HELD))
            piece, held = (text, b"") if end < 0 else (text[:end], text[end:])
            piece = unix_lines(piece)
        yield piece


def unix_lines(text: bytes) -> bytes:
    """Make each line end a line feed. A carriage return between pasted columns is left alone."""
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n")
    return re.sub(rb"\r(?!\t++[^\r])", b"\n", text) if b"\r" in text else text
