"""Cut a file or a pipe into chunks of whole sequences: unpacked, decoded, with Unix line ends."""

import codecs
import os
import re
import select
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from pycrfpp import limits
from pycrfpp.errors import DataError, FileError, file_errors
from pycrfpp.text._cells import count_lines, last_break

Path = str | os.PathLike[str]
Pieces = Iterator[bytes | None]  # None says that the next piece, from a pipe, may be slow to come

CHUNK_BYTES = 1 << 18  # what is made from a chunk of this size stays in the CPU's caches
SIGNATURE_BYTES = 10  # enough to tell each kind of compression
_SIGNATURES = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<lzma>\xfd7zXZ\0)"
    rb"|(?P<zip>PK(?:\x03\x04|\x05\x06))"
)
_QUOTED_EMPTY_ROW = re.compile(rb'""(?<=\n"")(?:[\t,;]"")++\n')
_TAIL_BYTES = 1 << 12  # a few sentences
_MOST_HELD = 1 << 12  # bytes of carriage returns and tabs that wait for what follows them


@dataclass(frozen=True, slots=True)
class FileChunk:
    text: bytes  # ends with a line feed
    source: str
    line: int  # the number of its first line

    def error(self, offset: int, cause: str) -> DataError:
        """Make the error for the line that holds this byte."""
        line = self.line + self.text.count(b"\n", 0, offset)
        return DataError(f"{self.source}:{line}: {cause}")

    def decoded(self, encoding: str) -> str:
        try:
            return self.text.decode(encoding)
        except UnicodeDecodeError as error:
            raise self.error(error.start, _wrong_encoding(encoding)) from None


@dataclass(frozen=True)
class Cutter:
    """Turns the bytes of a file into chunks."""

    filler: bytes | None  # a chunk ends with a line of these bytes alone; if None, with any line
    encoding: str | None = None  # of the file, if it is known
    target: str | None = None  # of the chunks, if that is another
    first_rows: int = 1  # the fewest in a file's first chunk, so that a header is seen with a row
    size: int = CHUNK_BYTES

    def read(self, path: Path) -> Iterator[FileChunk | None]:
        """Yield chunks, and None before waiting on a pipe. The path "-" is standard input."""
        source = "<stdin>" if path == "-" else os.fspath(path)
        with file_errors("read", source), ExitStack() as stack:
            if path == "-" and not sys.stdin:
                raise FileError("cannot read standard input: it is closed")
            file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            yield from self.cut(_read_pieces(file, source, self.size), source)

    def read_range(self, path: str, start: int, stop: int, line: int) -> Iterator[FileChunk | None]:
        """Read some bytes of a plain file. They start a sequence, at the line with this number."""
        with file_errors("read", path), open(path, "rb") as file:
            file.seek(start)
            sizes = (min(self.size, stop - at) for at in range(start, stop, self.size))
            yield from self.cut(map(file.read, sizes), path, line)

    def cut(self, pieces: Pieces, source: str, line: int = 1) -> Iterator[FileChunk | None]:
        """Cut a stream of bytes, which begins at line `line` of `source`."""
        pending, marked = bytearray(), False
        line_start = 0  # where the last, unfinished line of `pending` begins
        end = 0  # of the next chunk, which waits in case the rest of the file can join it
        try:
            for piece in _unix_lines(self._recoded(pieces) if self.target else pieces):
                if end and piece != b"":
                    chunk = self._chunk(bytes(pending[:end]), source, line, marked)
                    del pending[:end]
                    line, line_start, end = line + count_lines(chunk.text), line_start - end, 0
                    yield chunk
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
                        f"{source}:{line}: a NUL byte, so this is not plain text. For a UTF-16 "
                        "file, use --encoding utf-16. Unpack an archive of several files"
                    )
                if len(pending) - line_start > limits.LINE_BYTES:
                    where = f"{source}:{line + count_lines(pending[:line_start])}: line bytes"
                    limits.check(len(pending) - line_start, limits.LINE_BYTES, where)
                if b"\n" not in piece:
                    continue
                end = self._end(pending, line_start, line)
                line_start = pending.rfind(b"\n") + 1
                check_sequence_bytes(len(pending) - end, source, line)
        except UnicodeError as error:
            line += pending.count(b"\n") + _lines_before(error)
            raise self._undecodable(error, source, line) from None
        if pending:
            text = bytes(pending) + b"\n" * (pending[-1] != ord("\n"))
            yield self._chunk(text, source, line, marked)

    def _end(self, pending: bytearray, line_start: int, line: int) -> int:
        """Return where a chunk may end, or 0."""
        if self.filler is None:
            end = pending.rfind(b"\n") + 1
        else:
            end = last_break(pending, line_start, self.filler)
            for start in (max(line_start, len(pending) - _TAIL_BYTES), line_start):
                rows = () if end else _QUOTED_EMPTY_ROW.finditer(pending, start)
                end = max((row.end() for row in rows), default=end)
        if line > 1 or not 0 < end <= CHUNK_BYTES:
            return end
        rest = bytes(pending[:end])
        for _ in range(self.first_rows):
            _, found, rest = rest.lstrip((self.filler or b"") + b"\n").partition(b"\n")
            if not found:
                return 0
        return end

    def _chunk(self, text: bytes, source: str, line: int, marked: bool) -> FileChunk:
        """`marked` says that the file starts with UTF-8's byte-order mark."""
        if text.isascii():
            return FileChunk(text, source, line)
        # Joining files leaves these at the starts of sequences. One byte is far quicker to find.
        if codecs.BOM_UTF8[:1] in text and codecs.BOM_UTF8 in text:
            start = b"^" if self.filler is None else rb"\A|^[%s]*+\n" % re.escape(self.filler)
            mark = rb"(?m)(%s)%s(?![ \t])" % (start, codecs.BOM_UTF8)  # unless it is a token
            text = re.sub(mark, rb"\1", text)
        if self.encoding and not self.target:
            if marked and self.encoding != "utf-8":
                raise DataError(
                    f"{source}:1: it starts with UTF-8's byte-order mark, but would be read as "
                    f"{self.encoding}. Use --encoding utf-8"
                )
            try:
                text.decode(self.encoding)
            except UnicodeError as error:
                raise self._undecodable(error, source, line + _lines_before(error)) from None
        return FileChunk(text, source, line)

    def _recoded(self, pieces: Pieces) -> Pieces:
        assert self.encoding and self.target
        decoder = codecs.getincrementaldecoder(self.encoding)()
        for number, piece in enumerate(pieces):
            text = "" if piece is None else decoder.decode(piece)
            yield piece and (text if number else text.removeprefix("\ufeff")).encode(self.target)
        yield decoder.decode(b"", final=True).encode(self.target)

    def _undecodable(self, error: UnicodeError, source: str, line: int) -> DataError:
        if isinstance(error, UnicodeEncodeError):
            character = error.object[error.start]
            return DataError(f"{source}:{line}: the model's {self.target} has no {character!r}")
        return DataError(f"{source}:{line}: {_wrong_encoding(self.encoding)}")


def _wrong_encoding(encoding: str | None) -> str:
    return f"this is not {encoding} text. Name the file's encoding with --encoding (encoding=)"


def check_sequence_bytes(size: int, source: str, line: int) -> None:
    if size > limits.SEQUENCE_BYTES:
        limits.check(size, limits.SEQUENCE_BYTES, f"{source}:{line}: sequence bytes")


def compression_of(head: bytes) -> str | None:
    """Return "gzip", "bz2", "lzma" or "zip", if a file's first bytes say so."""
    signature = _SIGNATURES.match(head)
    return signature and signature.lastgroup


def _read_pieces(file: Any, source: str, size: int) -> Pieces:
    """Yield about `size` bytes at a time. From a pipe, yield what has come and then None."""
    compression, is_piped = compression_of(file.peek(SIGNATURE_BYTES)), is_pipe(file)
    faults: tuple[type[Exception], ...] = ()
    if compression:
        from lzma import LZMAError
        from zipfile import BadZipFile

        # zipfile raises RuntimeError for a password or an unknown method, and ValueError for a
        # name or an offset that is damaged.
        faults = EOFError, OSError, RuntimeError, ValueError, zlib.error, LZMAError, BadZipFile
    try:
        stream = _unpacked(file, compression) if compression else file
        read = stream.read1 if is_piped else stream.read
        while piece := read(size):
            while is_piped and len(piece) < size and _has_input(file) and (more := read(size)):
                piece += more
            yield piece
            if is_piped and not _has_input(file):
                yield None
    except faults as error:
        raise DataError(f"{source}: the {compression} file cannot be unpacked: {error}") from None


def _unpacked(file: Any, compression: str) -> Any:
    if compression != "zip":
        return import_module(compression).open(file)
    from zipfile import ZipFile

    if is_pipe(file):
        raise ValueError("its index is at its end, so it cannot come from a pipe. Give its path")
    archive = ZipFile(file)
    names = [name for name in archive.namelist() if not re.search(r"/$|__MACOSX/|\.DS_Store", name)]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise ValueError("it is a workbook or a document. Save it as CSV or as text")
    if len(names) != 1:
        raise ValueError(f"it holds {len(names)} files, and only a zip of one file is read")
    return archive.open(names[0])


def is_pipe(file: Any) -> bool:
    """Whether an open file can be read only once, as a pipe or a terminal can."""
    if os.name == "nt":  # there a pipe says that it is seekable
        with suppress(OSError):  # a file in memory has no descriptor
            return not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    return not file.seekable()


def _has_input(pipe: Any) -> bool:
    """Whether a read would return at once. On Windows, `select` cannot tell."""
    return os.name == "posix" and bool(select.select([pipe], [], [], 0)[0])


def _lines_before(error: UnicodeError) -> int:
    if isinstance(error, UnicodeDecodeError):
        return error.object[: error.start].decode(error.encoding, "replace").count("\n")
    return error.object.count("\n", 0, error.start) if isinstance(error, UnicodeEncodeError) else 0


def _unix_lines(pieces: Pieces) -> Pieces:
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
