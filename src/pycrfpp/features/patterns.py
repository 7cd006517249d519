"""Wapiti's regular expressions, compiled to the bit masks that _derive.pyx runs."""

import re
from typing import TypedDict

from pycrfpp import limits
from pycrfpp.errors import TemplateError
from pycrfpp.features.characters import CLASSES, KINDS, kind_of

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


def _items_of(text: str) -> tuple[list[tuple[str, str]], bool]:
    """Return each character or class with its * or ?, and whether the expression ends with $."""
    items = _ITEM.findall(text.removeprefix("^"))
    at_end = items[-1:] == [("$", "")]
    return items[:-1] if at_end else items, at_end


def compile_pattern(text: str) -> Pattern:
    items, at_end = _items_of(text)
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


def wapiti_may_overshoot(text: str) -> bool:
    """Whether Wapiti's %m could return more than the match, as with `a?a` on "ab".

    If the rest of the expression fails after an optional item took a character, Wapiti tries again
    without that character, but still counts what the failed attempt had read. The second attempt
    can succeed only if some item that may come next also takes that character.
    """
    items, at_end = _items_of(text)
    for number, (item, repeat) in enumerate(items):
        rest = items[number + 1 :]
        repeats = [each for _, each in rest]
        if repeat == "?" and ("" in repeats or (at_end and "*" in repeats)):
            following = rest[: repeats.index("") + 1] if "" in repeats else rest
            if any(_overlap(item, other) for other, _ in following):
                return True
    return False


def _overlap(first: str, second: str) -> bool:
    """Whether two items take some character in common."""
    first_kinds, second_kinds = _kinds_taken(first), _kinds_taken(second)
    if not first_kinds and not second_kinds:
        return first[-1] == second[-1]
    return bool((first_kinds or {kind_of(first[-1])}) & (second_kinds or {kind_of(second[-1])}))


def _kinds_taken(item: str) -> set[str]:
    """Return the kinds of character that a class or a dot takes, or none for a literal."""
    if item == ".":
        return set(KINDS)
    name = item[1:]
    if name.isupper() and name.lower() in CLASSES:
        return set(KINDS) - CLASSES[name.lower()]
    return CLASSES.get(name, set())
