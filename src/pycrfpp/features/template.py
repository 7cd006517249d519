"""Feature templates: CRF++'s language and Wapiti's, parsed into lines."""

import codecs
import copy
import os
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pycrfpp import limits, migration
from pycrfpp.errors import Notice, TemplateError, file_errors
from pycrfpp.features.builtin import BUILT_IN
from pycrfpp.features.macros import (
    CONDITIONS,
    CONTEXT_MACROS,
    SEVERAL_VALUES,
    Macro,
    check_for_wapiti,
    read_macro,
)
from pycrfpp.text.encodings import for_cells, shown, to_bytes, to_text
from pycrfpp.text.files import Path, unix_lines

if TYPE_CHECKING:
    from pycrfpp.context.resources import Resources

WAPITI_LINE = b"#!wapiti"  # as a template's first line, it asks for Wapiti's rules
ENTITIES_LINE = b"#!entities"  # as the first line, it asks for the defaults that suit entities
_MOST_SEVERAL = 2  # macros with several values in a line, whose features are their product
_MODEL_BYTES = 4 * limits.TEMPLATE_BYTES  # a * line is saved twice, and may have been UTF-16
_MOST_NOTICES = 5  # of skipped lines
_BARE = re.compile(rb"[UB].*|[ub*]\d*(:\S*)?(\s+#.*)?")  # tells "b01" from a title: "bigrams"
_CRFPP_LINE = re.compile(rb"[UB][^%]*(%x\[-?\d+,\d+\][^%]*)*")
_MACRO_OR_END = re.compile(rb"%|\Z")
_MACRO_OR_COMMENT_OR_END = re.compile(rb"%|(?<!\s)\s+#|\Z")
# Wapiti takes +, [a-z], | and {2} as plain characters, which people who write them seldom mean.
_OTHER_DIALECT = re.compile(rb"(\\[A-Za-z]|(?<!\\)[.\]])\+|(?<!\\)(\[\w-\w|\{\d)|\w\|\w")


@dataclass(frozen=True)
class Line:
    """A feature's name is the first literal, then each macro's cell and the literal after it."""

    literals: tuple[bytes, ...]
    macros: tuple[Macro, ...]
    where: str

    @property
    def on_edges(self) -> bool:
        return self.literals[0].startswith(b"B")

    @property
    def reads_context(self) -> bool:
        return any(macro.function.name in CONTEXT_MACROS for macro in self.macros)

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

    __module__ = "pycrfpp"  # so that pickles use the public name

    lines: tuple[Line, ...]  # the U lines, then the B lines
    wapiti = False  # whether macros treat bytes, and rows outside the sequence, as in Wapiti
    for_entities = False  # whether its first line is #!entities
    resources: "Resources | None" = None  # what its context macros read; training sets this

    def __init__(
        self, text: str | bytes, source: str = "template", *, wapiti: bool = False
    ) -> None:
        self.text = text  # a str is encoded again if the model's encoding is not UTF-8
        self.source = source
        if not isinstance(text, str | bytes):
            raise TemplateError("Template takes the text. For a file, use Template.read(path)")
        data = _encode(text, None, source) if isinstance(text, str) else text
        limits.check(len(data), limits.TEMPLATE_BYTES, f"{source}: template bytes")
        if b"\0" in data:
            raise TemplateError(f"{source}:1: a NUL byte. For UTF-16, use --encoding utf-16")
        texts = unix_lines(data.removeprefix(codecs.BOM_UTF8)).split(b"\n")
        self.wapiti = wapiti or texts[0].strip() == WAPITI_LINE
        self.for_entities = texts[0].strip() == ENTITIES_LINE and not self.wapiti
        if self.wapiti:  # where a comment may start anywhere
            texts = [text.partition(b"#")[0] for text in texts]
        self._set(_read_lines(texts, source))

    def _set(self, lines: list[Line]) -> None:
        if not lines:
            raise TemplateError(f"{self.source}: no features. Add a line such as U00:%x[0,0]")
        limits.check(len(lines), limits.TEMPLATE_LINES, f"{self.source}: template lines")
        for line in lines if self.wapiti else ():
            try:
                for macro in line.macros:
                    check_for_wapiti(macro)
            except TemplateError as error:
                raise TemplateError(f"{line}: {error}") from None
        context = [line for line in lines if line.reads_context]
        self.reads_context, self.word_column = bool(context), _checked_word_column(context)
        self.lines = tuple(sorted(lines, key=lambda line: line.on_edges))
        self.columns = max((macro.column + 1 for line in lines for macro in line.macros), default=0)

    @classmethod
    def read(cls, path: Path, encoding: str | None = None, *, wapiti: bool = False) -> Self:
        """Read a template file, or if there is none, the built-in template of that name.

        `encoding` is the data's, and matters only if that is UTF-16. `wapiti` has the effect of a
        first line `#!wapiti`: the features are then exactly those that Wapiti would make.
        """
        if path in BUILT_IN and not os.path.isfile(path):
            return cls(BUILT_IN[os.fspath(path)], f"built-in template {path}", wapiti=wapiti)
        with file_errors("read the template", os.fspath(path)), open(path, "rb") as file:
            data = file.read(limits.TEMPLATE_BYTES + 1)
        limits.check(len(data), limits.TEMPLATE_BYTES, f"{os.fspath(path)}: template bytes")
        if encoding and for_cells(encoding) != encoding and b"\0" in data:
            data = data.decode(encoding, "replace").encode()
        return cls(data, os.fspath(path), wapiti=wapiti)

    @classmethod
    def of_model(cls, lines: Iterable[bytes]) -> Self:
        """Parse a model's lines to the byte, since its feature names were made from them."""
        template = cls.__new__(cls)
        template.text, template.source = b"", "the model's template"
        parsed, size = [], 0
        for number, line in enumerate(lines, 1):
            size += len(line)
            limits.check(size, _MODEL_BYTES, f"{template.source}: template bytes")
            if (number, line) == (1, WAPITI_LINE):
                template.wapiti = True
            elif (number, line) == (1, ENTITIES_LINE):
                template.for_entities = True
            else:
                parsed.append(_parse(line, f"template line {number}"))
        template._set(parsed)
        return template

    def encoded(self, encoding: str | None) -> Self:
        """Return the template with its literals in a model's encoding."""
        if self.text.isascii() or encoding in (None, "utf-8"):
            return self
        if isinstance(self.text, bytes) and not self.text.startswith(codecs.BOM_UTF8):
            for line in self.lines:
                _require_encoding(line, encoding)
            return self
        text = to_text(self.text, None) if isinstance(self.text, bytes) else self.text
        text = text.removeprefix("\ufeff")
        template = type(self)(_encode(text, encoding, self.source), self.source, wapiti=self.wapiti)
        return template.with_resources(self.resources)

    def with_resources(self, resources: "Resources | None") -> Self:
        template = copy.copy(self)
        template.resources = resources
        return template

    def with_line(self, text: bytes) -> Self:
        template = copy.copy(self)
        template.text = b""  # its lines are in the model's encoding already
        template._set([*self.lines, _parse(text, "an added line")])
        return template

    def without_context(self) -> Self:
        """Return the lines whose macros each read one cell. There may be none."""
        if not self.reads_context:
            return self
        template = copy.copy(self)
        template.lines = tuple(line for line in self.lines if not line.reads_context)
        template.reads_context = False
        return template

    def uses(self, macro: str) -> bool:
        return any(each.function.name == macro for line in self.lines for each in line.macros)

    @property
    def reads_characters(self) -> bool:
        """Whether some macro splits its cell into characters, and so depends on the encoding."""
        return self.transforms_cells and not self.wapiti

    @property
    def transforms_cells(self) -> bool:
        """Whether some macro does more than copy its cell."""
        return not all(macro.copies for line in self.lines for macro in line.macros)

    @property
    def saved_lines(self) -> list[bytes]:
        """The lines from which `of_model` makes this template again."""
        first = [WAPITI_LINE] * self.wapiti + [ENTITIES_LINE] * self.for_entities
        return first + [bytes(line) for line in self.lines]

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

    def __getstate__(self) -> dict[str, Any]:
        lines = [(bytes(line), line.where) for line in self.lines]
        state = {"text": self.text, "source": self.source, "lines": lines, "wapiti": self.wapiti}
        return state | {"for_entities": self.for_entities, "resources": self.resources}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migration.template_state(state)
        self.text, self.source = state["text"], state["source"]
        self.wapiti = state.get("wapiti", False)
        self.for_entities, self.resources = state.get("for_entities", False), state.get("resources")
        self._set([_parse(text, where) for text, where in state["lines"]])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and bytes(self) == bytes(other)

    def __hash__(self) -> int:
        return hash(bytes(self))

    def __bytes__(self) -> bytes:
        return b"\n".join(self.saved_lines)

    def __str__(self) -> str:
        return to_text(bytes(self), None)

    def __repr__(self) -> str:
        return f"Template({str(self)!r})"


def _checked_word_column(lines: list[Line]) -> int:
    """Check the context lines, and return the column that %capital, %elsewhere and %known read."""
    columns = set()
    for line in lines:
        columns |= {m.column for m in line.macros if m.function.name in (*CONDITIONS, "known")}
        names = [macro.function.name for macro in line.macros]
        if line.on_edges:
            name = next(name for name in names if name in CONTEXT_MACROS)
            raise TemplateError(f"{line}: %{name} is for U lines only")
        if sum(name in SEVERAL_VALUES for name in names) > _MOST_SEVERAL:
            raise TemplateError(
                f"{line}: a line may have only {_MOST_SEVERAL} of %ngram and %lexicon"
            )
        if len(columns) > 1:
            raise TemplateError(f"{line}: %capital, %elsewhere and %known must all read one column")
    return min(columns, default=0)


def _encode(text: str, encoding: str | None, source: str) -> bytes:
    try:
        return to_bytes(text, encoding)
    except UnicodeError as error:
        raise TemplateError(f"{source}: {error}") from None


def _require_encoding(line: Line, encoding: str | None) -> None:
    """Refuse a line that is not in the data's encoding, or a pattern that may as well be UTF-8."""
    patterns = b"".join(macro.function.pattern or b"" for macro in line.macros)
    is_ambiguous = not patterns.isascii() and _decodes(patterns, "utf-8")
    if is_ambiguous or not _decodes(bytes(line), encoding):
        raise TemplateError(
            f"{line.where}: this line does not seem to be in {encoding}, as the data is. Save the "
            "template in that, or in UTF-8 with a byte-order mark"
        )


def _decodes(data: bytes, encoding: str | None) -> bool:
    try:
        data.decode(encoding or "utf-8")
    except UnicodeError:
        return False
    return True


def _read_lines(texts: list[bytes], source: str) -> list[Line]:
    lines, skipped = [], 0
    for number, text in enumerate(map(bytes.strip, texts), 1):
        if not text or text.startswith((b"#", b"//", b";")):
            continue
        if re.search(rb"%\w+\[", text) or _BARE.fullmatch(text):
            lines += _read_line(text, f"{source}:{number}")
        elif (skipped := skipped + 1) <= _MOST_NOTICES:
            message = f"{source}:{number}: skipped {shown(text)}, which is not a U or B line"
            warnings.warn(message, Notice, stacklevel=3)
    if skipped > _MOST_NOTICES:
        message = f"{source}: skipped {skipped:,} lines in all. Is it a template?"
        warnings.warn(message, Notice, stacklevel=3)
    return lines


def _read_line(text: bytes, where: str) -> list[Line]:
    """Parse a line as a person typed it."""
    comments = not _CRFPP_LINE.fullmatch(text)  # to CRF++, a # is part of the feature's name
    if text.startswith(b"*"):  # Wapiti's way to ask for both kinds
        lines = [_parse(kind + text, where, comments) for kind in (b"U", b"B")]
    else:
        lines = [_parse(text[:1].upper() + text[1:], where, comments)]
    patterns = [m.function.pattern for m in lines[0].macros if m.function.name != "lexicon"]
    if any(_OTHER_DIALECT.search(pattern or b"") for pattern in patterns):
        message = f"{where}: {shown(text)}: + [ ] | {{ }} only match themselves here, as in Wapiti"
        warnings.warn(f"{message}. If you mean that, put \\ before them", Notice, stacklevel=4)
    return lines


def _parse(text: bytes, where: str, comments: bool = False) -> Line:
    literal_end = _MACRO_OR_COMMENT_OR_END if comments else _MACRO_OR_END
    literals, macros, start = [], [], 0
    try:
        if not text.startswith((b"U", b"B")):
            raise TemplateError(
                "a line starts with U (node features), B (edge features), * (both) or # (a comment)"
            )
        while found := literal_end.search(text, start):
            literals.append(text[start : found.start()])
            if found[0] != b"%":
                break
            macro, start = read_macro(text, found.start())
            macros.append(macro)
    except TemplateError as error:
        raise TemplateError(f"{where}: {shown(text)}: {error}") from None
    return Line(tuple(literals), tuple(macros), where)
