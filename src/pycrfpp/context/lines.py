"""Expand a template's context lines: those with a macro that is not a function of one cell."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pycrfpp.context import _naming
from pycrfpp.context.resources import MOST_COUNTED, Counts, Resources
from pycrfpp.features._alphabet import Alphabet
from pycrfpp.features._derive import Deriver
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.corpus import Mentions
from pycrfpp.features.index import Index
from pycrfpp.features.macros import CONDITIONS, CONTEXT_MACROS, Function, Macro, marker
from pycrfpp.features.patterns import compile_pattern
from pycrfpp.features.template import Line, Template
from pycrfpp.support.arrays import Bools, Bytes, Ints, Keys, Longs, arange, offsets_of, spans
from pycrfpp.text.encodings import to_text
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

Source = tuple[int, Function]  # a column, and what a macro makes of it
_OWN, _LOWER = Function("x"), Function("lower")
_MARKS = (b"S", b"B", b"I", b"E")  # a token's place in a lexicon's name
# What %seen gives for each count: the power of two that is not above it.
_SEEN = Strings.of(b"%d" % (1 << count.bit_length() >> 1) for count in range(MOST_COUNTED + 1))

# Training hides the document from one run of sequences in four, so that the model also learns to
# do without. On Dutch news, that gains 0.9 of F1 on lone sentences and loses nothing on documents.
_HIDDEN_EVERY = 4
_HIDDEN_RUN = 200  # sequences; most documents are shorter, and so are hidden whole or not at all


class Values(NamedTuple):
    """What one macro gives at each token. Value v is the span spans[v * stride] of the text."""

    text: Bytes
    spans: Ints
    stride: int = 1
    offsets: Longs | None = None  # [tokens + 1] each token's first value; None if each has one

    @classmethod
    def chosen(cls, strings: Strings, numbers: Any, offsets: Longs | None = None) -> "Values":
        bounds = np.column_stack([strings.offsets[:-1], strings.offsets[1:]]).astype(np.int32)
        return cls(strings.text, bounds.take(numbers, axis=0), 1, offsets)


class Context:
    """Names the features of the context lines. Threads may share one.

    In `training`, some documents are hidden, and %seen does not count the token that it is at.
    """

    def __init__(self, template: Template, encoding: str | None, training: bool = False) -> None:
        self.resources, self.training = template.resources or Resources(), training
        lines = [line for line in template.lines if line.reads_context and self._can_fire(line)]
        macros = [macro for line in lines for macro in line.macros]
        self.word_column = template.word_column
        self._sources = list(dict.fromkeys(_source(m) for m in macros if not _is_condition(m)))
        # The derived table has the functions of one cell, and what the other macros start from.
        needed = {(self.word_column, _OWN), (self.word_column, _LOWER)}
        for column, function in self._sources:
            is_plain = function.name not in CONTEXT_MACROS
            needed |= {(column, each) for each in ([function] if is_plain else [_OWN, _LOWER])}
        self.derived = {source: n for n, source in enumerate(sorted(needed, key=lambda s: s[0]))}
        encoding = encoding or "utf-8"
        recipes = [
            (column, f.name, f.length, f.pattern and compile_pattern(to_text(f.pattern, encoding)))
            for column, f in self.derived
        ]
        self.deriver, self.alphabet = Deriver(recipes, encoding), Alphabet(encoding)  # type: ignore[arg-type]
        self._plan = self._planned(lines)

    def _can_fire(self, line: Line) -> bool:
        lists = {"lexicon": self.resources.lexicons, "cluster": self.resources.clusters}
        return all(lists.get(macro.function.name, True) for macro in line.macros)

    def _planned(self, lines: list[Line]) -> tuple[Ints, Ints, Strings, int]:
        """Return the first arguments of a `Namer`."""
        rows, steps, literals = [], list[tuple[int, ...]](), list[bytes]()
        for line in lines:
            names = {macro.function.name for macro in line.macros}
            bounds = len(steps), len(steps) + len(line.macros)
            rows.append((len(literals), *bounds, "capital" in names, "elsewhere" in names))
            for number, macro in enumerate(line.macros, len(literals) + 1):
                column = -1 if _is_condition(macro) else self._sources.index(_source(macro))
                ngram = macro.function.length if macro.function.name == "ngram" else None
                steps.append((macro.row, macro.anchor, column, ngram or 0, number))
            literals += line.literals
        reach = max((abs(step[0]) for step in steps), default=0)
        markers = [marker(distance, False) for distance in range(-reach, reach + 1) if distance]
        tables = (np.array(each, np.int32).reshape(-1, 5) for each in (rows, steps))
        return next(tables), next(tables), Strings.of(literals + markers), len(literals) + reach

    def mentions(self, table: Table) -> Mentions:
        """Return the features of a table that holds whole documents."""
        work = _Work(self, table)
        is_capital = _naming.find_capitals(work.strings(self.word_column, _OWN), self.alphabet)
        words, _ = Index(table.tokens).add(work.keys(self.word_column, _LOWER))
        links = _naming.link_occurrences(words, is_capital, table.sequences, self._horizons(table))
        columns = [work.values(*source) for source in self._sources]
        namer = _naming.Namer(*self._plan, self.alphabet, columns)
        offsets, text, ends = namer.names(table.sequences, is_capital, links)
        names = Strings(text, ends)
        return Mentions(offsets, hash_strings(names), None, names.take)

    def _horizons(self, table: Table) -> Longs:
        """Return for each sequence the first token of its document."""
        firsts, starts = table.sequences[:-1], table.document_ends
        if starts is None or not len(starts) or not self.resources.documents:
            return firsts
        numbers = arange(len(firsts))
        documents = np.searchsorted(starts, numbers, "right") - 1
        is_alone = documents < 0  # before the first mark
        horizons = table.sequences[starts[documents]]
        if self.training:
            # A document's length stands in for a random number, and is the same however the
            # data was cut into tables.
            lengths = np.diff(table.sequences[starts], append=table.tokens)[documents]
            runs, places = np.divmod(numbers - starts[documents], _HIDDEN_RUN)
            is_alone |= (lengths + runs) % _HIDDEN_EVERY == 0
            horizons = table.sequences[np.maximum(numbers - places, 0)]
        return np.where(is_alone, firsts, horizons)

    def learned(self, tables: Iterable[Table]) -> Resources:
        """Return the resources, with what is to be known of these training tables."""
        columns = {column for column, function in self._sources if function.name == "seen"}
        words, documents = [Strings.of([])], False
        for table in tables:
            if table.document_ends is not None:
                lengths = np.diff(table.document_ends, append=len(table.sequences) - 1)
                documents |= bool((lengths > 1).any())
            for column in columns:
                work = _Work(self, table)
                words.append(work.strings(column, _OWN).take(np.flatnonzero(work.is_lower(column))))
        joined = Strings.joined(words)
        counts = Counts.of(joined, np.ones(len(joined))) if columns else None
        return replace(self.resources, counts=counts, documents=documents)


def interleaved(first: Mentions, second: Mentions) -> Mentions:
    """Give each token its features from `first` and then from `second`. Neither has values."""
    places = arange(len(second.keys)) + np.repeat(first.offsets[1:], np.diff(second.offsets))
    is_first = np.ones(len(first.keys) + len(places), bool)
    is_first[places] = False
    keys = np.empty(len(is_first), np.uint64)
    keys[is_first], keys[places] = first.keys, second.keys

    def spell(chosen: Longs) -> Strings:
        own, before = is_first[chosen], np.searchsorted(places, chosen)
        names = Strings.joined([first.spell((chosen - before)[own]), second.spell(before[~own])])
        return names.take(np.where(own, np.cumsum(own), own.sum() + np.cumsum(~own)) - 1)

    return Mentions(first.offsets + second.offsets, keys, None, spell)


def _is_condition(macro: Macro) -> bool:
    return macro.function.name in CONDITIONS


def _source(macro: Macro) -> Source:
    return macro.column, _LOWER if macro.function.name == "ngram" else macro.function


class _Work:
    """What the macros make of one table. What several of them need is computed once."""

    def __init__(self, context: Context, table: Table) -> None:
        self.context, self.resources, self.table = context, context.resources, table
        self._strings: dict[Source, Strings] = {}
        self._keys: dict[Source, Keys] = {}
        self._paths: dict[int, NDArray[Any]] = {}
        self._matches: dict[int, Ints] = {}

    @cached_property
    def _derived(self) -> Table:
        return Table(*self.context.deriver.derive(self.table)[:3], self.table.sequences)

    def strings(self, column: int, function: Function) -> Strings:
        if (source := (column, function)) not in self._strings:
            self._strings[source] = self._derived.column(self.context.derived[source])
        return self._strings[source]

    def keys(self, column: int, function: Function) -> Keys:
        if (source := (column, function)) not in self._keys:
            self._keys[source] = hash_strings(self.strings(*source))
        return self._keys[source]

    def is_lower(self, column: int) -> Bools:
        result: Bools = self.keys(column, _OWN) == self.keys(column, _LOWER)
        return result

    def values(self, column: int, function: Function) -> Values:
        if function.name == "seen":
            return self._seen(column)
        if function.name == "cluster":
            return self._cluster(column, function.length)
        if function.name == "lexicon":
            return self._lexicon(column, function.pattern)
        derived, numbers = self._derived, self.context.derived
        return Values(derived.text, derived.cells[numbers[column, function] :], len(numbers))

    def _seen(self, column: int) -> Values:
        counts = np.zeros(self.table.tokens, np.uint8)
        if self.resources.counts:
            counts = self.resources.counts.find(self.keys(column, _LOWER))
        if self.context.training:  # or no training token in lower case would look new
            counts -= self.is_lower(column)
        return Values.chosen(_SEEN, counts)

    def _cluster(self, column: int, length: int | None) -> Values:
        clusters = self.resources.clusters
        assert clusters
        if column not in self._paths:
            words = self.strings(column, _OWN), self.strings(column, _LOWER)
            self._paths[column] = clusters.paths_of(*words)
        values = Values.chosen(clusters.paths, self._paths[column])
        if length:
            np.minimum(values.spans[:, 1], values.spans[:, 0] + length, out=values.spans[:, 1])
        return values

    def _lexicon(self, column: int, title: bytes | None) -> Values:
        """Give a token its place in each name that covers it, or else O."""
        lexicons, tokens = self.resources.lexicons, self.table.tokens
        assert lexicons
        if column not in self._matches:
            words, sequences = self.strings(column, _LOWER), self.table.sequences
            self._matches[column] = lexicons.matches(words, sequences, self.context.alphabet)
        matches, titles = self._matches[column].astype(np.int64), list(lexicons.titles)
        if title is not None:
            matches = matches[matches[:, 2] == (titles.index(title) if title in titles else -1)]
        starts, stops, owners = matches.T
        covered = spans(starts, stops - starts)
        starts, stops, owners = (np.repeat(each, stops - starts) for each in matches.T)
        is_first, is_last = covered == starts, covered == stops - 1
        marks = np.where(is_first, ~is_last, 2 + is_last)
        names = [b"O"] + [(b"" if title else t + b":") + mark for t in titles for mark in _MARKS]
        uncovered = np.flatnonzero(np.bincount(covered, minlength=tokens) == 0)
        codes = covered * len(names) + 1 + owners * len(_MARKS) + marks
        places, numbers = np.divmod(np.union1d(codes, uncovered * len(names)), len(names))
        offsets = offsets_of(np.bincount(places, minlength=tokens))
        return Values.chosen(Strings.of(names), numbers, offsets)
