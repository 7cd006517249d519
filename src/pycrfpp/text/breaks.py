"""The classes of characters that decide where words and sentences break.

They follow the properties Word_Break and Sentence_Break of Unicode Standard Annex 29. Python has
no table of those, so they are derived from the general category, as the annex derives them.
"""

import unicodedata
from enum import IntFlag, auto


class Class(IntFlag):
    """_tokenizer.pyx repeats these bits."""

    KNOWN = auto()  # set for every character, so that 0 can mean "not looked up yet"
    SPACE = auto()
    NEWLINE = auto()
    PARAGRAPH = auto()
    LETTER = auto()  # of a script that puts spaces between its words
    LOWER = auto()
    UPPER = auto()
    DIGIT = auto()
    CONNECTOR = auto()  # such as the underscore
    EXTEND = auto()  # a combining mark, or a character that only formats
    MID_LETTER = auto()  # stays in a word between two letters
    MID_NUMBER = auto()  # and between two digits
    REGIONAL = auto()  # two of these make a flag
    TERMINAL = auto()  # may end a sentence
    CLOSE = auto()  # a quotation mark or closing bracket, which may follow a terminal
    CONTINUE = auto()  # such as a comma, with which no sentence begins


_LISTED = {
    Class.NEWLINE: "\n\v\r\x85\u2028",
    Class.PARAGRAPH: "\f\u2029",
    # Apostrophes and the colon are left out here. A tokenizer's `joiners` may put them back.
    Class.MID_LETTER: ".\u00b7\u0387\u05f4\u2024\u2027\ufe52\uff0e",
    Class.MID_NUMBER: ".,;\u037e\u0589\u060c\u060d\u066b\u066c\u2024\u2044\ufe52\uff0e",
    Class.TERMINAL: ".!?\u0589\u061f\u06d4\u0964\u0965\u104b\u1362\u1367\u17d4\u203c\u203d\u2047"
    "\u2048\u2049\u3002\uff01\uff1f\uff61",
    Class.CLOSE: "\"'",
    Class.CONTINUE: ",:;\u055d\u060c\u3001\uff0c\uff1a\uff1b\uff64",
}
_CATEGORIES = {
    "Ll": Class.LOWER,
    "Lu": Class.UPPER,
    "Lt": Class.UPPER,
    "Nd": Class.DIGIT,
    "Pc": Class.CONNECTOR,
    "Cc": Class.SPACE,
    **dict.fromkeys(("Mn", "Mc", "Me", "Cf"), Class.EXTEND),
    **dict.fromkeys(("Pe", "Pf", "Pi"), Class.CLOSE),
}
# How the names of letters begin in the scripts that have no spaces. Each such letter is a token.
_UNSPACED = (
    *("CJK ", "IDEOGRAPHIC ", "HANGZHOU ", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA"),
    *("THAI ", "LAO ", "KHMER ", "MYANMAR ", "TAI LE ", "NEW TAI LUE ", "TAI THAM ", "TAI VIET "),
)
_ZERO_WIDTH_SPACE = "\u200b"
_SKIN_TONES, _REGIONS = range(0x1F3FB, 0x1F400), range(0x1F1E6, 0x1F200)


def class_of(character: str) -> int:
    if character == _ZERO_WIDTH_SPACE:
        return Class.KNOWN | Class.SPACE
    category = unicodedata.category(character)
    found = Class.KNOWN | _CATEGORIES.get(category, 0)
    is_letter = category[0] == "L" or category == "Nl"
    for each, holds in {
        Class.SPACE: character.isspace(),
        Class.LETTER: is_letter and not unicodedata.name(character, "CJK ").startswith(_UNSPACED),
        Class.EXTEND: ord(character) in _SKIN_TONES,
        Class.REGIONAL: ord(character) in _REGIONS,
        **{each: character in listed for each, listed in _LISTED.items()},
    }.items():
        found |= each if holds else 0
    return found
