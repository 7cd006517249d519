"""Expand a template's context lines: those with a macro that is not a function of one cell."""

from typing import Any, NamedTuple

import numpy as np

from pycrfpp.context._naming import Namer
from pycrfpp.context.plan import Plan
from pycrfpp.context.resources import Resources
from pycrfpp.features._table import KeyTable
from pycrfpp.features.corpus import FeatureKeys
from pycrfpp.features.template import Template
from pycrfpp.support.arrays import Bools, Ints, Longs, arange
from pycrfpp.text._tokens import Tokens
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table


class View(NamedTuple):
    """How a table is to be seen. Training hides some of what tagging would know."""

    # [sequences] the first token of each one's document, or None if each is a document of its own
    horizons: Longs | None
    given: dict[int, Ints] | None = None  # [tokens] the constants that some sources give instead


class Context:
    """Names the features of the context lines. Threads may share one."""

    def __init__(self, template: Template, encoding: str | None) -> None:
        self.resources = template.resources or Resources()
        self.plan = Plan(template, self.resources, encoding or "utf-8")
        self._idle: list[Namer] = []  # those that no call is using

    def _take(self) -> Namer:
        try:
            return self._idle.pop()
        except IndexError:
            return Namer(self.plan)

    def features(self, table: Table, view: View | None = None) -> FeatureKeys:
        """Return the features of a table that holds whole documents."""
        seen, namer = view or View(self._horizons(table)), self._take()
        offsets, keys = namer.find_keys(table, *seen)
        self._idle.append(namer)

        def spell(chosen: Longs) -> Strings:
            namer = self._take()
            names = Strings(*namer.spell(table, *seen, offsets, chosen))
            self._idle.append(namer)
            return names

        return FeatureKeys(offsets, keys, None, spell)

    def find_rows(self, tokens: Tokens, index: KeyTable, first_row: int, *buffers: Any) -> None:
        """The quick way to tag a few tokens. See `Namer.find_rows`."""
        namer = self._take()
        namer.find_rows(tokens, index, first_row, *buffers)
        self._idle.append(namer)

    def _horizons(self, table: Table) -> Longs | None:
        if table.document_ends is None or not self.resources.documents or len(table.sequences) == 2:
            return None
        numbers = arange(len(table.sequences) - 1)
        horizons: Longs = table.sequences[np.maximum.accumulate(numbers * begins_document(table))]
        return horizons


def begins_document(table: Table) -> Bools:
    """Return which sequences are the first of a document. Those before any mark each are."""
    count, marks = len(table.sequences) - 1, table.document_ends
    begins = np.ones(count + 1, bool)
    if marks is not None and len(marks):
        begins[marks[0] :] = False
        begins[marks] = True
    return begins[:count]


def interleaved(first: FeatureKeys, second: FeatureKeys) -> FeatureKeys:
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

    return FeatureKeys(first.offsets + second.offsets, keys, None, spell)
