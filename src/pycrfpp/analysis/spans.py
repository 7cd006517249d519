"""The spans that lists of labels mark, and the same spans in another scheme."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.support.arrays import Ints, offsets_of
from pycrfpp.support.schemes import SCHEMES, Tagset, candidates, detect, scheme_named


class Span(NamedTuple):
    """The tokens [start:stop]. The type is "" if the labels are bare, as B, M, E and S are."""

    type: str
    start: int
    stop: int


def spans(labels: Iterable[str], scheme: str | None = None, *, strict: bool = False) -> list[Span]:
    """Return the spans of one sequence. `strict` drops those that are ill-formed in `scheme`.

    >>> spans(["B-PER", "I-PER", "O", "B-LOC"])
    [Span(type='PER', start=0, stop=2), Span(type='LOC', start=3, stop=4)]
    """
    if strict and scheme is None:
        raise DataError("strict needs a scheme here, as one sequence is too little to tell it by")
    names, numbers = _numbered(list(labels), "spans takes the labels of one sequence, each a str")
    tagset = _tagset(names, scheme if scheme is None else scheme_named(scheme).name)
    found = tagset.spans(numbers, np.array([0, len(numbers)], np.int64), strict)
    rows = zip(*(part.tolist() for part in found), strict=True)
    return [Span(tagset.types[kind], start, stop) for kind, start, stop in rows]


def convert_labels(
    labels: Iterable[Sequence[str]], to: str, scheme: str | None = None
) -> list[list[str]]:
    """Write the spans of some sequences in the scheme `to`. Their own is detected or named.

    >>> convert_labels([["B-PER", "I-PER", "O", "B-LOC"]], "BIOES")
    [['B-PER', 'E-PER', 'O', 'S-LOC']]
    """
    target, lists = scheme_named(to), list(labels)
    expected = "convert_labels takes a list of labels for each sequence"
    if any(isinstance(each, str) or not isinstance(each, Iterable) for each in lists):
        raise DataError(expected)
    names, numbers = _numbered(list(chain.from_iterable(lists)), expected)
    sequences = offsets_of(np.array([len(each) for each in lists], np.int64))
    if set(names) <= {"O"}:
        return [list(each) for each in lists]
    tagset = Tagset.named(names, scheme) if scheme else detect(names, numbers, sequences)
    if tagset is None:
        raise DataError("the labels do not seem to mark spans. If they do, name their scheme")
    new_names, numbers = tagset.convert(numbers, sequences, target)
    flat = [new_names[number] for number in numbers.tolist()]
    return [flat[start:stop] for start, stop in pairwise(sequences.tolist())]


def _numbered(labels: list[str], expected: str) -> tuple[tuple[str, ...], Ints]:
    if not all(isinstance(label, str) for label in labels):
        raise DataError(expected)
    numbers = {name: number for number, name in enumerate(sorted(set(labels)))}
    return tuple(numbers), np.array([numbers[label] for label in labels], np.int32)


@lru_cache(maxsize=1024)  # callers loop over sequences, which share few sets of labels
def _tagset(names: tuple[str, ...], scheme: str | None) -> Tagset:
    if scheme:
        return Tagset.named(names, scheme) if len(names) > 1 else Tagset(names, SCHEMES[scheme])
    return next(iter(candidates(names)), None) or Tagset(names, SCHEMES["BIO"])
