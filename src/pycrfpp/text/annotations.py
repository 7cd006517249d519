"""Raw texts with spans marked by character offsets, and the labelled tokens that they become."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from pycrfpp.errors import DataError
from pycrfpp.support.arrays import Longs, spans
from pycrfpp.text.encodings import to_bytes
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table
from pycrfpp.text.tokenizer import BATCH_CHARACTERS, Tokenizer, Tokens

Span = tuple[int, int, str]  # start, stop and type

# The keys of Prodigy, of doccano's versions, of spaCy, and of our own output.
_TEXT_KEYS = ("text", "data")
_SPAN_KEYS = ("spans", "label", "labels", "entities", "ents", "annotations")
_PARTS_OF_SPAN = (("start", "start_offset"), ("end", "end_offset", "stop"), ("label", "type"))


class Example(NamedTuple):
    text: str
    spans: Sequence[Span]  # in order, and none overlaps another
    where: str  # for errors


def is_example(value: Any) -> bool:
    """Whether this is an example, rather than a sequence of tokens."""
    if isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[0], str):
        marked = value[1]
        return isinstance(marked, Mapping) or (
            isinstance(marked, list | tuple) and not any(isinstance(x, str | bytes) for x in marked)
        )
    return isinstance(value, Mapping) and isinstance(value.get("text"), str)


def are_examples(data: Any) -> bool:
    """Whether data in memory is a list of examples, which then needs no `layout`."""
    return isinstance(data, list | tuple) and bool(data) and is_example(data[0])


def example_groups(data: Any, labels: Any, key: str | None) -> Iterator[list[Example]]:
    """Read examples that are in memory, and yield the accepted ones a few at a time."""
    if labels is not None or isinstance(data, Mapping) or not isinstance(data, Iterable):
        raise DataError("the layout spans takes a list of examples, which hold their own spans")
    group, size = [], 0
    for number, value in enumerate(data):
        if example := example_of(value, f"example {number}", key):
            group.append(example)
            size += len(example.text)
        if size >= BATCH_CHARACTERS:
            yield group
            group, size = [], 0
    if group:
        yield group


def text_of(value: Mapping[str, Any], where: str) -> str:
    text = _first(value, _TEXT_KEYS)
    if not isinstance(text, str):
        keys = ", ".join(map(repr, value)) or "none"
        raise DataError(f"{where}: there is no string under the key 'text'. The keys are {keys}")
    return text


def example_of(value: Any, where: str, key: str | None = None) -> Example | None:
    """Read a dict, or a pair of a text and its spans. Return None if its annotator refused it."""
    if not isinstance(value, Mapping):
        if not is_example(value):
            raise DataError(f"{where}: expected a dict with a 'text', or a pair (text, spans)")
        given = value[1] if isinstance(value[1], Mapping) else {key or "spans": value[1]}
        value = {**given, "text": value[0]}
    if value.get("answer", "accept") in ("reject", "ignore"):
        return None
    text = text_of(value, where)
    keys = [key] if key else _SPAN_KEYS
    found = [each for each in keys if isinstance(value.get(each), list | tuple) and value[each]]
    if len(found) > 1:
        raise DataError(f"{where}: {found[0]!r} and {found[1]!r} have spans. Choose with --label")
    if not found:
        _refuse_unread(value, where, key)
    marked = sorted(_span_of(each, text, where) for name in found for each in value[name])
    for before, after in pairwise(marked):
        if after[0] < before[1]:
            both = " and ".join(
                f"{text[a:b]!r:.60} ({t}, {a} to {b})" for a, b, t in (before, after)
            )
            raise DataError(f"{where}: the spans {both} overlap")
    return Example(text, marked, where)


def _first(value: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((value[key] for key in keys if key in value), None)


def _parts_of(span: Any) -> Sequence[Any]:
    if isinstance(span, Mapping):
        return [_first(span, keys) for keys in _PARTS_OF_SPAN]
    if hasattr(span, "stop") and hasattr(span, "type"):  # an Entity
        return span.start, span.stop, span.type
    return span if isinstance(span, list | tuple) and len(span) == 3 else (None, None, None)


def _refuse_unread(value: Mapping[str, Any], where: str, key: str | None) -> None:
    """An example with no spans is fine, unless they are under a key that we do not read."""
    for name, each in value.items():
        if key and name in (key, *_SPAN_KEYS):
            continue  # the user chose among these
        if isinstance(each, list) and each:
            start, stop, kind = _parts_of(each[0])
            if isinstance(start, int) and isinstance(stop, int) and isinstance(kind, str):
                raise DataError(f"{where}: to read the spans under {name!r}, use --label {name}")
        elif name == "spans" and each:
            raise DataError(f"{where}: 'spans' must be a list, not {each!r:.60}")


def _span_of(span: Any, text: str, where: str) -> Span:
    start, stop, kind = _parts_of(span)
    is_named = (isinstance(kind, str) and kind.strip()) or isinstance(kind, Integral)
    if not (isinstance(start, Integral) and isinstance(stop, Integral) and is_named):
        raise DataError(f"{where}: {span!r:.80} is not a span, with a start, an end and a label")
    start, stop = int(start), int(stop)
    if not 0 <= start < stop <= len(text):
        raise DataError(
            f"{where}: the span from {start} to {stop} is empty, or is not within the text's "
            f"{len(text)} characters"
        )
    if isinstance(span, Mapping):
        if span.get("answer", "accept") != "accept":
            raise DataError(f"{where}: the span {text[start:stop]!r:.60} was not accepted")
        if isinstance(quoted := span.get("text"), str) and quoted != text[start:stop]:
            raise DataError(
                f"{where}: the span {quoted!r:.60} has the offsets of {text[start:stop]!r:.60}. "
                "Offsets must count characters, and not bytes or UTF-16 units"
            )
    return start, stop, unicodedata.normalize("NFC", str(kind).strip())


def _offsets(tokens: Tokens, examples: Sequence[Example]) -> Longs:
    """Return [spans, 2]: where all the examples' spans are in the tokens' text."""
    origins = tokens.origins.tolist()
    pairs = [
        (origin + start, origin + stop)
        for origin, example in zip(origins, examples, strict=False)
        for start, stop, _ in example.spans
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)


def _covered(tokens: Tokens, offsets: Longs) -> tuple[Longs, Longs]:
    """Return each span's first token, and the token after its last."""
    starts, stops = tokens.spans.T
    return np.searchsorted(stops, offsets[:, 0], "right"), np.searchsorted(starts, offsets[:, 1])


def tokenized(examples: Sequence[Example], tokenizer: Tokenizer) -> Tokens:
    """Split the texts so that every span is whole tokens of one sentence."""
    tokens = tokenizer.split([example.text for example in examples])
    offsets, bounds = _offsets(tokens, examples), tokens.spans.reshape(-1)
    cuts = np.unique(offsets)
    inside = np.searchsorted(bounds, cuts)
    cuts = cuts[(inside % 2 == 1) & (inside == np.searchsorted(bounds, cuts, "right"))]
    pieces = np.sort(np.concatenate([bounds, cuts, cuts])).reshape(-1, 2)
    sequences = np.searchsorted(pieces[:, 0], tokens.spans[tokens.sequences[:-1], 0])
    tokens = replace(tokens, spans=pieces)
    firsts, lasts = _covered(tokens, offsets)
    if (is_blank := firsts >= lasts).any():
        number = int(tokens.texts_of(offsets[is_blank.argmax(), :1])[0])
        start, stop = offsets[is_blank.argmax()] - tokens.origins[number]
        raise DataError(f"{examples[number].where}: the span from {start} to {stop} is only space")
    sequences = np.setdiff1d(sequences, spans(firsts + 1, lasts - firsts - 1))
    return replace(tokens, sequences=np.append(sequences, len(pieces)))


def labels_of(tokens: Tokens, examples: Sequence[Example], encoding: str | None) -> Strings:
    """Return the label of each token, in the scheme BIO."""
    firsts, lasts = _covered(tokens, _offsets(tokens, examples))
    names, types, chosen = [b"O"], dict[str, int](), []
    for example in examples:
        for *_, kind in example.spans:
            if kind not in types:
                types[kind] = len(names)
                try:
                    names += [to_bytes(f"{mark}-{kind}", encoding) for mark in "BI"]
                except UnicodeError as error:
                    raise DataError(f"{example.where}: the label {kind!r}: {error}") from None
            chosen.append(types[kind])
    numbers, lengths = np.zeros(len(tokens.spans), np.int64), lasts - firsts
    numbers[spans(firsts, lengths)] = np.repeat(np.array(chosen, np.int64) + 1, lengths)
    numbers[firsts] -= 1
    return Strings.of(names).take(numbers)


def labelled_table(
    examples: Sequence[Example], tokenizer: Tokenizer, encoding: str | None
) -> tuple[Table, Longs]:
    """Return a table of tokens and labels, and the number of each token's example."""
    tokens = tokenized(examples, tokenizer)
    words, labels = tokens.table(encoding), labels_of(tokens, examples, encoding)
    ends = labels.offsets + len(words.text)
    cells = np.column_stack([words.cells, ends[:-1], ends[1:]]).astype(np.int32).reshape(-1, 2)
    text = np.concatenate([words.text, labels.text])
    table = replace(words, text=text, cells=cells, rows=2 * words.rows)
    return table, tokens.texts_of(tokens.spans[:, 0])
