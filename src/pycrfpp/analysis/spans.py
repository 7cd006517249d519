"""Read spans off labels as conlleval does, which also gives ill-formed labellings a meaning."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.support.arrays import Ints, Longs
from pycrfpp.support.labels import split_label

_PREFIXES, _OPENING, _CLOSING = map(frozenset, ("BIMELSU", "BSU", "ELSU"))
_NUMBERED = re.compile(r"[BM]\d")


class Span(NamedTuple):
    """The tokens [start:stop]. The type is "" if the labels are bare, as B, M, E and S are."""

    type: str
    start: int
    stop: int


class SpanReader:
    """What each of some labels says about spans. A label without a known prefix is outside all."""

    def __init__(self, labels: Sequence[str]) -> None:
        parts = [split_label(label) for label in labels]
        if "E" in labels:  # finer schemes for words number their middles: B B2 B3 M E
            parts = [
                ("M" if _NUMBERED.fullmatch(prefix) else prefix, kind) for prefix, kind in parts
            ]
        self.prefixes = [prefix for prefix, _ in parts]
        self.inside, self._opens, self._closes = (
            np.array([prefix in some for prefix in self.prefixes], bool)
            for some in (_PREFIXES, _OPENING, _CLOSING)
        )
        self.types = sorted({kind for prefix, kind in parts if prefix in _PREFIXES})
        numbers = {kind: number for number, kind in enumerate(self.types)}
        self._kinds = np.where(self.inside, [numbers.get(kind, -1) for _, kind in parts], -1)

    def find(self, labels: Ints, sequences: Longs) -> tuple[Longs, Longs, Longs]:
        """Return each span's type, start and stop, given the number of each token's label."""
        kinds = self._kinds[labels]
        breaks = np.zeros(len(labels) + 1, bool)  # no span runs from token t - 1 into token t
        breaks[1:-1] = kinds[1:] != kinds[:-1]
        breaks[:-1] |= self._opens[labels]
        breaks[1:] |= self._closes[labels]
        breaks[sequences] = True
        cuts = np.flatnonzero(breaks)
        starts, stops = cuts[:-1], cuts[1:]
        inside = kinds[starts] >= 0
        return kinds[starts[inside]], starts[inside], stops[inside]


def spans(labels: Iterable[str]) -> list[Span]:
    """Return the spans of one sequence, whose labels are in BIO, BIOES, BILOU or BMES.

    >>> spans(["B-PER", "I-PER", "O", "B-LOC"])
    [Span(type='PER', start=0, stop=2), Span(type='LOC', start=3, stop=4)]
    """
    labels = list(labels)
    if not all(isinstance(label, str) for label in labels):
        raise DataError("spans takes the labels of one sequence, each a str")
    reader = SpanReader(labels)
    found = reader.find(np.arange(len(labels), dtype=np.int32), np.array([0, len(labels)]))
    rows = zip(*(part.tolist() for part in found), strict=True)
    return [Span(reader.types[kind], start, stop) for kind, start, stop in rows]
