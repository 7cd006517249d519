"""Gold and predicted labels side by side: those of raw texts, and a page that shows any."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pycrfpp.analysis.scores import Scores
from pycrfpp.entities.page import Page, Passage
from pycrfpp.errors import OptionError
from pycrfpp.features.chunks import paths_in
from pycrfpp.features.index import distinct
from pycrfpp.inference.model import Model
from pycrfpp.support.arrays import Longs, offsets_of
from pycrfpp.support.schemes import SCHEMES, Tagset
from pycrfpp.support.threads import Workers
from pycrfpp.text.annotations import Example, Span, example_groups, labels_of, tokenized
from pycrfpp.text.dialect import Dialect, Needs
from pycrfpp.text.encodings import to_text
from pycrfpp.text.layouts.spans import examples_of
from pycrfpp.text.reader import Reader
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table


class Comparison(NamedTuple):
    gold: Strings  # [tokens]
    predicted: Strings
    sequences: Longs  # [sequences + 1] each one's first token
    source: Table | list[Passage] | None = None  # the tokens, or the raw texts with their spans


def compare_examples(
    model: Model, data: Any, labels: Any, dialect: Dialect, workers: Workers
) -> Iterator[Comparison]:
    """Compare spans by their offsets. The model gets the bare texts, as `Model.entities` does.

    Only for scoring are tokens then cut at the ends of the gold spans. If the model had those
    tokens, it would find entities that it cannot find in new text.
    """
    finder = model.finder
    if dialect.tokens not in (None, finder.tokenizer.unit):
        raise OptionError(f"the model splits text into {finder.tokenizer.unit}; leave out --tokens")

    def compare(examples: list[Example]) -> Comparison:
        found = finder.find([example.text for example in examples])
        passages = [f.passage._replace(gold=e.spans) for e, f in zip(examples, found, strict=True)]
        guesses = [Example(p.text, [span[:3] for span in p.found], "") for p in passages]
        tokens = tokenized(examples, finder.tokenizer)
        gold, predicted = (labels_of(tokens, each, None) for each in (examples, guesses))
        return Comparison(gold, predicted, tokens.sequences, passages)

    groups: Iterable[list[Example]] = example_groups(data, labels, dialect.label)
    if labels is None and (paths := paths_in(data)):
        cutter = Reader(paths, dialect, Needs(encoding="utf-8")).cutter
        chunks = (chunk for path in paths for chunk in cutter.read(path) if chunk)
        groups = (list(examples_of(chunk, "utf-8", dialect.label).values()) for chunk in chunks)
    return workers.stream(compare, filter(None, groups))


def page_of(parts: Sequence[Comparison], scores: Scores, encoding: str | None) -> Page:
    passages: list[Passage] = []
    for part in parts:
        if isinstance(part.source, list):
            passages += part.source
        elif part.source is None or not (scores.scheme or scores.labels.keys() == {"O"}):
            raise OptionError("a page needs tokens, and labels that mark spans, as B-PER and O do")
        else:
            passages += _passages(part, part.source, scores, encoding)
    return Page(passages)


def _passages(
    part: Comparison, table: Table, scores: Scores, encoding: str | None
) -> Iterator[Passage]:
    """Yield each sequence as a text, with spaces between its tokens unless they are characters."""
    words = [to_text(word, encoding) for word in table.column(0)]
    space = "" if all(len(word) == 1 for word in words) else " "
    offsets = offsets_of([len(word) + len(space) for word in words])
    tagset = Tagset(list(scores.labels), SCHEMES[scores.scheme or "BIO"])
    numbers = {label: number for number, label in enumerate(tagset.labels)}

    def spans_of(labels: Strings) -> list[list[Span]]:
        names, places = distinct(labels)
        numbered = np.array([numbers[to_text(name, encoding)] for name in names], np.int32)
        types, starts, stops = tagset.spans(numbered[places], part.sequences, scores.strict)
        owners = np.searchsorted(part.sequences, starts, "right") - 1
        origins = offsets[part.sequences[owners]]
        columns = owners, offsets[starts] - origins, offsets[stops] - len(space) - origins, types
        found: list[list[Span]] = [[] for _ in part.sequences[1:]]
        for owner, start, stop, kind in np.transpose(columns).tolist():
            found[owner].append((start, stop, tagset.types[kind]))
        return found

    bounds = pairwise(part.sequences.tolist())
    for (a, b), gold, found in zip(
        bounds, spans_of(part.gold), spans_of(part.predicted), strict=True
    ):
        yield Passage(space.join(words[a:b]), [(*span, None) for span in found], gold)
