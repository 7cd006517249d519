"""Wapiti's regular expressions, compiled to the bit masks that _derive.pyx runs."""

import re
from typing import TypedDict

from pycrfpp import limits
from pycrfpp.errors import TemplateError
from pycrfpp.features.characters import CLASSES, KINDS

_ITEM = re.compile(r"(\\.|.)([*?]?)", re.DOTALL)


class Pattern(TypedDict):
    """Items are numbered from the last, which is bit 1. Bit 0 stands for the pattern's end."""

    first: int  # the first item's bit
    optional: int  # the items with ?
    repeated: int  # the items with *
    literal: int  # the items that are one given character
    codes: list[int]  # [64] that character, by bit number
    by_kind: list[int]  # [16] the classes and dots that take a character of each kind
    at_start: bool
    at_end: bool


def compile_pattern(text: str) -> Pattern:
    items = _ITEM.findall(text.removeprefix("^"))
    at_end = items[-1:] == [("$", "")]
    items = items[:-1] if at_end else items
    if len(items) > limits.PATTERN_ITEMS:
        limit = f"{limits.PATTERN_ITEMS} characters or classes"
        raise TemplateError(f"a regular expression is over the limit of {limit}")
    codes, by_kind = [0] * 64, [0] * 16
    repeats, literal = {"": 0, "?": 0, "*": 0}, 0
    for number, (item, repeat) in enumerate(reversed(items), 1):
        if item in ("*", "?"):
            raise TemplateError(f"{item} has nothing to repeat. For the character, write \\{item}")
        repeats[repeat] |= 1 << number
        kinds = _kinds_taken(item)
        for kind in kinds:
            by_kind[KINDS.index(kind)] |= 1 << number
        if not kinds:
            literal |= 1 << number
            codes[number] = ord(item[-1])
    return Pattern(
        first=1 << len(items),
        optional=repeats["?"],
        repeated=repeats["*"],
        literal=literal,
        codes=codes,
        by_kind=by_kind,
        at_start=text.startswith("^"),
        at_end=at_end,
    )


def _kinds_taken(item: str) -> set[str]:
    """Return the kinds of character that a class or a dot takes, or none for a literal."""
    if item == ".":
        return set(KINDS)
    name = item[1:]
    if name.isupper() and name.lower() in CLASSES:
        return set(KINDS) - CLASSES[name.lower()]
    return CLASSES.get(name, set())
