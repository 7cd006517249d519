"""Turn a template's context lines into the tables that _naming.pyx follows."""

from typing import NamedTuple, TypeVar

import numpy as np

from pycrfpp.context.resources import Listing, Resources
from pycrfpp.features._derive import Deriver
from pycrfpp.features._table import KeyTable
from pycrfpp.features.macros import CONDITIONS, LISTED, Function, Macro, marker
from pycrfpp.features.patterns import compile_pattern
from pycrfpp.features.template import Line, Template
from pycrfpp.support.arrays import Ints
from pycrfpp.text.encodings import to_text

PLACES = (b"S", b"B", b"I", b"E")  # a token's place in a lexicon's name
LOWER = Function("lower")
T = TypeVar("T")


class Source(NamedTuple):
    """A function of one column. It follows a recipe, or looks the cell up among some words."""

    column: int  # among `Plan.columns`
    recipe: int = -1  # among those of `Plan.deriver`
    lower: int = -1  # the source that gives the cell in lower case
    words: KeyTable | None = None
    constants: Ints | None = None  # [1 + words] the value of an unlisted word, then of each word
    tries_own_case: bool = False  # before the lower case


class Step(NamedTuple):
    """One macro, and the literal after it."""

    row: int
    anchor: int  # as in `Macro`
    source: int
    ngram: int  # the length of its n-grams, or 0 for whole values
    matcher: int  # for %lexicon, a place in `Plan.matched`, and else -1
    lexicon: int  # the only one that it reads, or -1
    literal: int


class Plan:
    """Literals, markers and the entries of lists are all numbers of `constants`.

    A row of `lines` has a first literal, a range of `steps`, whether only capitalised tokens get
    the feature, and for %elsewhere a chain, or else -1. A row of `chains` has the source whose
    value makes two tokens the same word, or -1 if all are, and whether only capitalised ones count.
    """

    def __init__(self, template: Template, resources: Resources, encoding: str) -> None:
        self.lexicons, self._resources, self._encoding = resources.lexicons, resources, encoding
        self._titles = list(self.lexicons.titles) if self.lexicons else []
        self.columns = [template.word_column]  # those that are read
        self.matched: list[int] = []  # the sources in which the lexicons' names are sought
        self.constants: list[bytes] = []
        self.sources: list[Source] = []
        self.numbers: dict[tuple[int, Function], int] = {}  # of the sources
        self.first_constants: dict[int, int] = {}  # of the sources that have words
        self._recipes: list[tuple[int, str, int | None, object]] = []
        self._steps: list[Step] = []
        self._chains: list[tuple[int, bool]] = []
        lines = [line for line in template.lines if line.reads_context and self._can_fire(line)]
        self.lines = np.array(list(map(self._line, lines)), np.int32).reshape(-1, 5)
        self.steps = np.array(self._steps, np.int32).reshape(-1, len(Step._fields))
        self.chains = np.array(self._chains, np.int32).reshape(-1, 2)
        self.deriver = Deriver(self._recipes or [(0, "x", None, None)], encoding)  # type: ignore[arg-type]
        reach = max((abs(step.row) for step in self._steps), default=0)
        markers = [marker(distance, False) for distance in range(-reach, reach + 1) if distance]
        self.padding = self._add(*markers) + reach  # the marker of the first row after a sequence
        self.outside = self._add(b"O", *PLACES)
        self.titled = self._add(*(t + b":" + place for t in self._titles for place in PLACES))

    def _can_fire(self, line: Line) -> bool:
        lists = {"lexicon": self.lexicons, "cluster": self._resources.clusters}
        return all(lists.get(macro.function.name, True) for macro in line.macros)

    def _add(self, *constants: bytes) -> int:
        """Return the number of the first."""
        self.constants += constants
        return len(self.constants) - len(constants)

    def _line(self, line: Line) -> tuple[int, ...]:
        first, literal = len(self._steps), self._add(line.literals[0])
        conditions: dict[str, Macro] = {}
        for macro, following in zip(line.macros, line.literals[1:], strict=True):
            if macro.function.name in CONDITIONS:  # it writes nothing, so its literals join
                conditions[macro.function.name] = macro
                before = self._steps[-1].literal if len(self._steps) > first else literal
                self.constants[before] += following
            else:
                self._steps.append(self._step(macro, following))
        chain = self._chain(conditions) if "elsewhere" in conditions else -1
        return literal, first, len(self._steps), bool(conditions), chain

    def _chain(self, conditions: dict[str, Macro]) -> int:
        column, length = conditions["elsewhere"].column, conditions["elsewhere"].function.length
        word = LOWER if length is None else Function("Prefix", length)
        source = -1 if length == 0 else self._source(column, word)
        return _place(self._chains, (source, "capital" in conditions))

    def _step(self, macro: Macro, literal: bytes) -> Step:
        name, title = macro.function.name, macro.function.pattern
        source = self._source(
            macro.column, LOWER if name in ("ngram", "lexicon") else macro.function
        )
        ngram = macro.function.length if name == "ngram" else None
        matcher, lexicon = -1, -1
        if name == "lexicon":
            matcher = _place(self.matched, source)
            if title is not None:  # a title that is missing matches nothing
                lexicon = [*self._titles, title].index(title)
        return Step(
            macro.row, macro.anchor, source, ngram or 0, matcher, lexicon, self._add(literal)
        )

    def _source(self, column: int, function: Function) -> int:
        if (column, function) in self.numbers:
            return self.numbers[column, function]
        place = _place(self.columns, column)
        if function.name in LISTED:
            lower = self._source(column, LOWER)
            source = self._listed(place, lower, function, self._resources.listing(function.name))
        else:
            pattern = function.pattern and compile_pattern(
                to_text(function.pattern, self._encoding)
            )
            source = Source(place, len(self._recipes))
            self._recipes.append((0, function.name, function.length, pattern))
        self.sources.append(source)
        return self.numbers.setdefault((column, function), len(self.sources) - 1)

    def _listed(self, column: int, lower: int, function: Function, listing: Listing) -> Source:
        first = self._add(*(value[: function.length] for value in listing.values))
        self.first_constants[len(self.sources)] = first
        constants = np.append(0, listing.numbers).astype(np.int32) + np.int32(first)
        return Source(column, -1, lower, listing.words.table, constants, function.name == "cluster")


def _place(items: list[T], item: T) -> int:
    """Return an item's index, after adding it if it is new."""
    if item not in items:
        items.append(item)
    return items.index(item)
