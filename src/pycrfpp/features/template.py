"""Feature templates: CRF++'s language, parsed."""

import codecs
import os
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from pycrfpp import limits
from pycrfpp.errors import Notice, TemplateError, file_errors
from pycrfpp.text.blocks import Path, unix_lines
from pycrfpp.text.encodings import for_cells, shown, to_bytes, to_text

_MACRO = re.compile(rb"%x\[\s*([-+]?\d{1,9})\s*,\s*\+?(\d{1,9})\s*\]")
_BARE = re.compile(rb"[UB].*|[ub]\d*(:\S*)?")  # tells "b01" from a title such as "bigrams"


@dataclass(frozen=True)
class Macro:
    row: int
    column: int
    anchor: int = 0  # `row` counts from the token (0), the first token (1) or the last (-1)

    def __bytes__(self) -> bytes:
        return b"%%x[%d,%d]" % (self.row, self.column)


@dataclass(frozen=True)
class Line:
    """A feature's name is the first literal, then each macro's cell and the literal after it."""

    literals: tuple[bytes, ...]
    macros: tuple[Macro, ...]
    where: str

    @property
    def on_edges(self) -> bool:
        return self.literals[0].startswith(b"B")

    def __bytes__(self) -> bytes:
        pairs = zip(self.macros, self.literals[1:], strict=True)
        return self.literals[0] + b"".join(bytes(macro) + literal for macro, literal in pairs)

    def __str__(self) -> str:
        return f"{self.where}: {shown(bytes(self))}"


class Template:
    """A feature template, made from its text.

    >>> print(Template("u0:%x[-1, 0]/%x[0,0]\\nB"))
    U0:%x[-1,0]/%x[0,0]
    B
    """

    lines: tuple[Line, ...]  # the U lines, then the B lines

    def __init__(self, text: str | bytes, source: str = "template") -> None:
        self.text = text  # a str is encoded again if the model's encoding is not UTF-8
        self.source = source
        data = to_bytes(text, None) if isinstance(text, str) else text
        if b"\0" in data:
            raise TemplateError(f"{source}:1: a NUL byte. For UTF-16, use --encoding utf-16")
        lines = []
        numbered = enumerate(unix_lines(data.removeprefix(codecs.BOM_UTF8)).split(b"\n"), 1)
        for number, line in numbered:
            lines += _read_line(line.strip(), f"{source}:{number}")
        self._set(lines)

    def _set(self, lines: list[Line]) -> None:
        if not lines:
            raise TemplateError(f"{self.source}: no features. Add a line such as U00:%x[0,0]")
        self.lines = tuple(sorted(lines, key=lambda line: line.on_edges))
        self.columns = max((macro.column + 1 for line in lines for macro in line.macros), default=0)

    @classmethod
    def read(cls, path: Path, encoding: str | None = None) -> Self:
        """Read a template file. `encoding` is the data's, and matters only if that is UTF-16."""
        with file_errors("read the template", os.fspath(path)), open(path, "rb") as file:
            data = file.read(limits.TEMPLATE_BYTES + 1)
        limits.check(len(data), limits.TEMPLATE_BYTES, f"{os.fspath(path)}: template bytes")
        if encoding and for_cells(encoding) != encoding and b"\0" in data:
            data = data.decode(encoding, "replace").encode()
        return cls(data, os.fspath(path))

    @classmethod
    def of_model(cls, lines: Iterable[bytes]) -> Self:
        """Parse a model's lines to the byte, since its feature names were made from them."""
        template = cls.__new__(cls)
        parsed = [_parse(line, f"template line {number}") for number, line in enumerate(lines, 1)]
        template.text, template.source = b"", "the model's template"
        template._set(parsed)
        return template

    def encoded(self, encoding: str | None) -> Self:
        """Return the template with its literals in a model's encoding."""
        if isinstance(self.text, bytes) or self.text.isascii() or encoding in (None, "utf-8"):
            return self
        try:
            return type(self)(to_bytes(self.text, encoding), self.source)
        except UnicodeError as error:
            raise TemplateError(f"{self.source}: {error}") from None

    @property
    def shared_edges(self) -> list[bytes]:
        """The names of the edge features that do not read the input."""
        return [bytes(line) for line in self.lines if line.on_edges and not line.macros]

    def check_columns(self, width: int, labels: Iterable[int], data: str) -> None:
        """Refuse to read outside training rows of this width, or from their label columns."""
        labels = set(labels)
        for line in self.lines:
            for column in (macro.column for macro in line.macros):
                if column >= width or column in labels:
                    fault = "is the label" if column in labels else "is missing"
                    raise TemplateError(
                        f"{line} reads column {column}, which {fault} in {data}. "
                        f"Its rows have {width} columns, numbered from 0"
                    )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and bytes(self) == bytes(other)

    def __hash__(self) -> int:
        return hash(bytes(self))

    def __bytes__(self) -> bytes:
        return b"\n".join(map(bytes, self.lines))

    def __str__(self) -> str:
        return to_text(bytes(self), None)

    def __repr__(self) -> str:
        return f"Template({str(self)!r})"


def _read_line(text: bytes, where: str) -> list[Line]:
    """Parse a line as a person typed it."""
    if not text or text.startswith(b"#"):
        return []
    if text.startswith(b"*"):  # Wapiti's way to ask for both kinds
        return [_parse(kind + text, where) for kind in (b"U", b"B")]
    if re.search(rb"%\w+\[", text) or _BARE.fullmatch(text):
        return [_parse(text[:1].upper() + text[1:], where)]
    message = f"{where}: skipped {shown(text)}, which is not a U or B line"
    warnings.warn(message, Notice, stacklevel=3)
    return []


def _parse(text: bytes, where: str) -> Line:
    def refuse(cause: str) -> TemplateError:
        return TemplateError(f"{where}: {shown(text)}: {cause}")

    if not text.startswith((b"U", b"B")):
        raise refuse("a line starts with U (node features), B (edge features) or # (a comment)")
    parts = _MACRO.split(text)
    literals = tuple(parts[::3])
    if any(b"%" in literal for literal in literals):
        raise refuse("a macro is malformed. Write %x[ROW,COLUMN], such as %x[-1,0]")
    macros = tuple(map(Macro, map(int, parts[1::3]), map(int, parts[2::3])))
    if any(abs(macro.row) > limits.TEMPLATE_REACH for macro in macros):
        raise refuse(f"a row is further away than the limit of {limits.TEMPLATE_REACH:,}")
    return Line(literals, macros, where)
