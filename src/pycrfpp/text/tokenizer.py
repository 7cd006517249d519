"""Split raw text into tokens and sentences.

The rules are Unicode's (Standard Annex 29), with the changes that docs/entities.md lists. Corpora
differ on hyphens, apostrophes and the full stops of abbreviations, and a model does best on tokens
like those it was trained on. So a `Tokenizer` can take those conventions from a corpus's words.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, filterfalse
from typing import Any, Self

import numpy as np

from pycrfpp.support.arrays import Longs
from pycrfpp.text._tokenizer import Splitter, utf8_offsets
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

UNITS = ("words", "characters")
BATCH_CHARACTERS = 1 << 16  # enough to hide the cost of a call, and few enough to stay in the cache

# A corpus keeps a mark inside words if more than this share of its distinct words have it between
# letters. Even a corpus that splits at hyphens has some, as in "e-mail", so they need the most.
_JOINERS = {"-": 0.008, "/": 0.002, "&": 0.0001, "'": 0.0001}
# A corpus that splits at hyphens keeps none in names such as "Rolls-Royce", so fewer of those tell.
_NAME_HYPHEN_SHARE = 0.002
_LAST_HYPHEN_SHARE = 0.0005  # of words that end in one, as the Dutch "Midden- en Oost-Europa" has
_PREFIX_SHARE = 0.005  # the same for the marks that begin @names and #tags
_CLITIC_SHARE = 0.003  # a clitic is split off unless this share of the words have it attached
_CLITIC = re.compile(r"(?m)^(?:n?'[^\W\d]{1,2}|[^\W\d]{1,5}')$")  # such as 's, n't and l'
_ABBREVIATION = re.compile(r"(?m)^(?:(?:[^\W\d]{1,10}\.){1,4}|\d\d?\.)$")  # or an ordinal
_FEWEST_ABBREVIATIONS = 3  # fewer may be mistakes in a corpus that splits off full stops
_STOP_WEIGHT = 2  # a word without its stop is seldom before one, so it must be this much commoner
_SHORT_WORD = 3  # letters
_CHARACTER_SHARE = 0.9  # of single characters, among the distinct tokens of a model of characters
_PARAGRAPH = "\u2029"  # between two texts, it ends both a token and a sentence


@dataclass(frozen=True)
class Tokenizer:
    """Words in these fields are in lower case, and have the plain apostrophe."""

    unit: str = "words"
    joiners: str = ""  # marks that stay inside a word, besides Unicode's
    prefixes: str = ""  # marks that stay at the start of a word
    clitics: tuple[str, ...] = ()  # the starts and ends of words that are tokens of their own
    whole: frozenset[str] = frozenset()  # abbreviations, and words that only seem to have a clitic
    keeps_stops: bool = False  # whether an abbreviation has its full stop
    keeps_hyphens: bool = False  # whether a word has a hyphen that ends it

    @classmethod
    def learned(cls, words: Collection[str]) -> Self:
        """Return the tokenizer that follows a corpus with these distinct tokens.

        They may be a mapping, to how often each occurs.
        """
        if list(map(len, words)).count(1) > _CHARACTER_SHARE * len(words):
            return cls("characters")
        with_marks = list(filterfalse(str.isalnum, words))
        marked = sorted(set(map(_plain, with_marks)))
        text = "\n".join(marked)

        def share(pattern: str) -> float:
            return len(re.findall(pattern, text)) / max(len(words), 1)

        clitics, whole = [], _abbreviations(_ABBREVIATION.findall(text), words)
        keeps_stops = sum(word[:-1].isalpha() for word in whole) >= _FEWEST_ABBREVIATIONS
        for clitic in _CLITIC.findall(text):
            hosts = [word for word in marked if clitic in word and _boundary(word, clitic)]
            if len(hosts) <= _CLITIC_SHARE * len(words):
                clitics.append(clitic)
                whole += hosts
        # A line counts once, and a web address not at all.
        inside = r"(?m)^[^\W\d]+{}[^\W\d]"
        joiners = {mark for mark, most in _JOINERS.items() if share(inside.format(mark)) > most}
        joiners |= {"'", "\u2019"} if clitics or "'" in joiners else set()
        names = sum("-" in word and word.istitle() and word[-1].isalpha() for word in with_marks)
        joiners |= {"-"} if names > _NAME_HYPHEN_SHARE * len(words) else set()
        keeps_hyphens = "-" in joiners and share(r"(?m)^[^\W\d]+-$") > _LAST_HYPHEN_SHARE
        prefixes = "".join(mark for mark in "#@" if share(rf"(?m)^{mark}\w") > _PREFIX_SHARE)
        clitics.sort(key=len, reverse=True)  # n't before 't
        marks = "".join(sorted(joiners)), prefixes
        return cls("words", *marks, (*clitics,), frozenset(whole), keeps_stops, keeps_hyphens)

    @property
    def record(self) -> dict[str, Any]:
        """What a model keeps, in the types of JSON."""
        return vars(self) | {"clitics": list(self.clitics), "whole": sorted(self.whole)}

    @classmethod
    def of_record(cls, record: Any) -> Self | None:
        """Return None for what is no record. It comes from a file, and may be anything."""
        usual = cls().record
        if not isinstance(record, dict) or record.get("unit") not in UNITS:
            return None
        record = {"keeps_hyphens": False} | record
        if any(type(record.get(name)) is not type(value) for name, value in usual.items()):
            return None
        lists: dict[str, Any] = {
            "clitics": tuple(map(str, record["clitics"])),
            "whole": frozenset(map(str, record["whole"])),
        }
        return cls(**{name: record[name] for name in usual} | lists)

    def clitic_boundary(self, word: str) -> int:
        """Return where to split a word that has an apostrophe, or 0."""
        plain = _plain(word)
        if plain in self.whole or len(plain) != len(word):
            return 0
        return next(filter(None, (_boundary(plain, clitic) for clitic in self.clitics)), 0)

    def split(self, texts: Sequence[str]) -> "Tokens":
        text = _PARAGRAPH.join(texts)
        origins = np.array(
            [0, *accumulate(len(each) + len(_PARAGRAPH) for each in texts)], np.int64
        )
        return Tokens(text, origins, *Splitter(text, self).split())


def _plain(word: str) -> str:
    return word.lower().replace("\u2019", "'")


def _abbreviations(dotted: list[str], words: Collection[str]) -> list[str]:
    """Leave out the ordinary words whose full stop the corpus now and then failed to split off.

    Those are commoner without it. With no counts, take the longer words that also occur so.
    """
    counts, wanted = Counter[str](), {*dotted, *(word[:-1] for word in dotted)}
    for word in words:
        if (plain := word.lower()) in wanted:
            counts[plain] += words[word] if isinstance(words, Mapping) else 1
    if isinstance(words, Mapping):
        return [word for word in dotted if _STOP_WEIGHT * counts[word] >= counts[word[:-1]]]
    return [word for word in dotted if len(word) <= _SHORT_WORD + 1 or not counts[word[:-1]]]


def _boundary(word: str, clitic: str) -> int:
    if clitic.endswith("'"):
        return len(clitic) if word.startswith(clitic) and word != clitic else 0
    return len(word) - len(clitic) if word.endswith(clitic) else 0


@dataclass(frozen=True, eq=False)
class Tokens:
    """The tokens and sentences of some texts. Offsets count the characters of `text`."""

    text: str  # all the texts, with a separator between them
    origins: Longs  # [texts + 1] where each begins
    spans: Longs  # [tokens, 2] each token's start and stop
    sequences: Longs  # [sentences + 1] each sentence's first token

    def texts_of(self, offsets: Longs) -> Longs:
        """Return the number of the text that holds each of these characters."""
        return self.origins.searchsorted(offsets, "right") - 1

    @property
    def documents(self) -> Longs:
        """The first sentence of each text that has any."""
        if len(self.origins) == 2:  # one text, which is often short
            return np.zeros(min(len(self.spans), 1), np.int64)
        owners = self.texts_of(self.spans[self.sequences[:-1], 0])
        return np.flatnonzero(np.diff(owners, prepend=-1))

    def sentences(self, first: int, last: int) -> Self:
        """Return the sentences [first, last), with the same offsets."""
        sequences = self.sequences[first : last + 1]
        spans = self.spans[sequences[0] : sequences[-1]]
        return replace(self, spans=spans, sequences=sequences - sequences[0])

    def table(self, encoding: str | None) -> Table:
        """Return a table of one column, in which each text is a document.

        A character that the encoding lacks becomes a question mark. No model in that encoding has
        seen it either.
        """
        start, stop = (self.spans[0, 0], self.spans[-1, 1]) if len(self.spans) else (0, 0)
        part, offsets = self.text[start:stop], self.spans - start
        if encoding in (None, "utf-8"):
            text = np.frombuffer(part.encode("utf-8", "replace"), np.uint8)
            cells = utf8_offsets(part, offsets.reshape(-1)).reshape(-1, 2)
        else:
            words = Strings.of(part[a:b].encode(encoding, "replace") for a, b in offsets.tolist())
            text = words.text
            cells = np.column_stack([words.offsets[:-1], words.offsets[1:]]).astype(np.int32)
        rows = np.arange(len(cells) + 1, dtype=np.int32)
        return Table(
            text, cells, rows, self.sequences, not part.isascii(), document_ends=self.documents
        )
