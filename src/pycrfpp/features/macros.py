"""The macros of a template line: which cell each reads, and what it makes of it."""

import re
from dataclasses import dataclass

from pycrfpp import limits
from pycrfpp.errors import TemplateError
from pycrfpp.features.patterns import compile_pattern, wapiti_may_overshoot
from pycrfpp.text.encodings import to_text

# What may follow each macro's column. A capital first letter puts the result in lower case.
_ARGUMENTS = {
    **dict.fromkeys(("x", "X", "lower", "type"), ("",)),
    **dict.fromkeys(("prefix", "Prefix", "suffix", "Suffix"), (",LENGTH",)),
    **dict.fromkeys(("t", "T", "m", "M"), (',"REGEX"',)),
    **dict.fromkeys(("shape", "cluster", "elsewhere"), ("", ",LENGTH")),
    **dict.fromkeys(("capital", "seen", "known"), ("",)),
    "ngram": (",LENGTH",),
    "lexicon": ("", ',"NAME"'),
}
# The package `context` expands the lines that have any of these macros.
CONDITIONS = ("capital", "elsewhere")  # they write nothing, and say where the line is read
SEVERAL_VALUES = ("ngram", "lexicon")  # the line gives a feature for each value
LISTED = ("cluster", "seen", "known")  # they look the word up in the model's resources
CONTEXT_MACROS = (*CONDITIONS, *SEVERAL_VALUES, *LISTED)
WAPITI_MACROS = ("x", "X", "t", "T", "m", "M")
WAPITI_REACH = 5  # Wapiti has one marker for all rows this far outside the sequence, or further
_NAME = re.compile(rb"%([A-Za-z]*)")
_BRACKETS = re.compile(
    rb"""\[ \s* (?P<anchor>@?) (?P<row>[-+]?\d{1,9}) \s* , \s* \+? (?P<column>\d{1,9}) \s*
    (?: , \s* (?P<length>\d{1,9}) \s*
      | , \s* " (?P<pattern> (?: [^"\\] | \\. )*?
                 (?: (?<=[\x80-\xff]) \\ )?  # in Shift JIS, GBK and Big5 it may end a character
                ) " \s*
    )? \]""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Function:
    """What a macro makes of its cell."""

    name: str = "x"
    length: int | None = None
    pattern: bytes | None = None  # a regular expression, or the name of a lexicon


@dataclass(frozen=True)
class Macro:
    row: int
    column: int
    # Where `row` counts from: this token (0), or with an @ the first token (1) or the last (-1).
    anchor: int = 0
    function: Function = Function()

    @property
    def copies(self) -> bool:
        return self.function.name == "x"

    def __bytes__(self) -> bytes:
        function = self.function
        parts = [b"@" * abs(self.anchor) + b"%d,%d" % (self.row + self.anchor, self.column)]
        parts += [] if function.length is None else [b"%d" % function.length]
        parts += [] if function.pattern is None else [b'"%s"' % function.pattern]
        return b"%%%s[%s]" % (function.name.encode(), b",".join(parts))


def marker(distance: int, wapiti: bool) -> bytes:
    """Return what stands for the row this far after a sequence's end, or before its start."""
    if not wapiti:
        return b"_B%+d" % distance
    if abs(distance) < WAPITI_REACH:
        return b"_x%+d" % distance
    return b"_x-#" if distance < 0 else b"_x+#"


def check_for_wapiti(macro: Macro) -> None:
    """Refuse a macro that Wapiti lacks, or whose result there we could not reproduce."""
    name, pattern = macro.function.name, macro.function.pattern
    if name not in WAPITI_MACROS:
        raise TemplateError(f"Wapiti has no %{name}. Its macros are %x, %t and %m")
    if name in "mM" and pattern and wapiti_may_overshoot(to_text(pattern, "ascii")):
        raise TemplateError(
            "Wapiti's %m returns text from beyond the match if a ? has to give its character "
            "back, as it may here. Write the expression without that ?"
        )


def read_macro(text: bytes, start: int) -> tuple[Macro, int]:
    """Parse the macro at a percent sign. Return it, and where it ends."""
    head = _NAME.match(text, start)
    assert head
    name = head[1].decode()
    if name not in _ARGUMENTS:
        known = ", ".join(f"%{name}" for name in _ARGUMENTS if name.islower())
        raise TemplateError(f"%{name[:20]} is not a macro. The macros are {known}")
    found = _BRACKETS.match(text, head.end())
    if not found or _argument_of(found, name) not in _ARGUMENTS[name]:
        forms = " or ".join(f"%{name}[ROW,COLUMN{rest}]" for rest in _ARGUMENTS[name])
        raise TemplateError(f"a macro is malformed. Write {forms}")

    function = Function(name, int(found["length"]) if found["length"] else None, found["pattern"])
    if function.length == 0 and name != "elsewhere":
        raise TemplateError(f"the length in %{name} must be at least 1")
    if function.pattern is not None and name != "lexicon":
        compile_pattern(to_text(function.pattern, None))  # so that a fault gets its file and line
    row = int(found["row"])
    if abs(row) > limits.TEMPLATE_REACH:
        raise TemplateError(f"a row is further away than the limit of {limits.TEMPLATE_REACH:,}")
    if found["anchor"] and not row:
        raise TemplateError("there is no row @0. The first token is @1, and the last is @-1")
    if name in CONDITIONS and row:
        raise TemplateError(f"%{name} is about the token itself, so its row must be 0")
    anchor = (1 if row > 0 else -1) if found["anchor"] else 0
    return Macro(row - anchor, int(found["column"]), anchor, function), found.end()


def _argument_of(found: re.Match[bytes], name: str) -> str:
    if found["pattern"] is None:
        return ",LENGTH" if found["length"] else ""
    return ',"NAME"' if name == "lexicon" else ',"REGEX"'
