"""What macros know of a character.

Saved models depend on every value here, since their feature names were made with them. A new
meaning needs a new macro.
"""

import unicodedata
from contextlib import suppress

_LETTERS = ("upper", "lower", "han", "hannumeral", "hiragana", "katakana", "hangul", "letter")
KINDS = (*_LETTERS, "mark", "digit", "number", "punctuation", "symbol", "space", "other")

# The kinds in each class of a regular expression. On ASCII they are C's isalpha and the rest.
CLASSES = {
    "a": {*_LETTERS, "mark"},
    "d": {"digit"},
    "l": {"lower"},
    "p": {"punctuation", "symbol"},
    "s": {"space"},
    "u": {"upper"},
    "w": {*_LETTERS, "mark", "digit"},
}

_SHAPES = dict.fromkeys(_LETTERS, b"x") | {"upper": b"A", "lower": b"a", "digit": b"0", "mark": b""}
_CASES_AND_DIGITS = {"Lu": "upper", "Lt": "upper", "Ll": "lower", "Nd": "digit"}
_GROUPS = {"M": "mark", "N": "number", "P": "punctuation", "S": "symbol", "Z": "space"}
HAN_NUMERALS = "\u3007零一二三四五六七八九十百千万萬亿億两兩"
# A Chinese or Korean text soon meets thousands of these. Apart from the numerals, the characters of
# each range differ in nothing that macros know.
UNIFORM_RANGES = ("\u4e00\u9fff", "\uac00\ud7a3")
_SCRIPTS = {  # by how a letter's name starts, since Unicode never changes a name
    "han": ("CJK ", "IDEOGRAPHIC "),
    "hiragana": ("HIRAGANA",),
    "katakana": ("KATAKANA", "HALFWIDTH KATAKANA"),
    "hangul": ("HANGUL", "HALFWIDTH HANGUL"),
}


def kind_of(character: str) -> str:
    category = unicodedata.category(character)
    if character in HAN_NUMERALS:
        return "hannumeral"
    if character in "\t\n\v\f\r":
        return "space"
    if category in ("Lo", "Lm"):
        name = unicodedata.name(character, "")
        return next((kind for kind in _SCRIPTS if name.startswith(_SCRIPTS[kind])), "letter")
    return _CASES_AND_DIGITS.get(category) or _GROUPS.get(category[0], "other")


def describe(data: bytes, encoding: str) -> tuple[int, int, bytes, bytes] | None:
    """Return the code point, kind, lower case and shape of the character that `data` spells.

    Return None if it spells none. Lower case is one character for one, where the encoding has it.
    """
    try:
        text = data.decode(encoding)
    except UnicodeError:
        return None
    if not text:
        return None
    character, lower = text[0], data  # a few Japanese and Hong Kong codes add a mark to a letter
    if character.lower() != character:
        with suppress(UnicodeError):
            lower = (character.lower()[0] + text[1:]).encode(encoding)
    kind = kind_of(character)
    return ord(character), KINDS.index(kind), lower, _SHAPES.get(kind, data)
