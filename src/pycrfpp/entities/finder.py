"""From raw text to entities: tokenize as the model was trained, decode, and go back to offsets."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from pycrfpp.entities._spans import SpanFinder
from pycrfpp.entities.balance import span_tagset
from pycrfpp.entities.results import Entities, Entity
from pycrfpp.errors import DataError, ModelError
from pycrfpp.inference.predictor import Predictor
from pycrfpp.parameters import Parameters
from pycrfpp.support.arrays import split_evenly
from pycrfpp.support.threads import Workers
from pycrfpp.text.encodings import to_text
from pycrfpp.text.tokenizer import BATCH_CHARACTERS, Tokenizer, Tokens

# A longer text is decoded in pieces, which bounds the memory. Each piece is then a document.
_MOST_TOKENS = 1 << 17


class Finder:
    """Finds one model's entities. Threads may share it."""

    def __init__(self, predictor: Predictor) -> None:
        parameters, template = predictor.parameters, predictor.parameters.template
        if not template or template.columns > 1:
            has = f"reads {template.columns} columns" if template else "takes feature dicts"
            raise ModelError(
                f"raw text gives only tokens, and this model {has}. Train with a template that "
                "reads only column 0, such as the built-in 'entities'"
            )
        self._predictor, self.tokenizer = predictor, tokenizer_of(parameters)
        tagset = span_tagset(parameters)
        self._type_names, self._tables = tagset.types, tagset.continuations()
        self._last: tuple[object, SpanFinder] | None = None  # a decoder, and its finder of spans

    def find_many(self, texts: Iterable[str], threads: int | None) -> Iterator[Entities]:
        with Workers(threads) as workers:
            for batch in workers.stream(self.find, _batches(texts)):
                yield from batch

    def find(self, texts: Sequence[str]) -> list[Entities]:
        for text in texts:
            if not isinstance(text, str):
                raise DataError(f"a text must be a str, not {type(text).__name__}")
        tokens, found = self.tokenizer.split(texts), [Entities((), text) for text in texts]
        for piece in _pieces(tokens):
            for number, start, stop, kind, probability in self._spans(piece):
                name = self._type_names[kind]
                found[number].append(
                    Entity(texts[number][start:stop], start, stop, name, probability)
                )
        return found

    def _spans(self, tokens: Tokens) -> Iterator[tuple[int, int, int, int, float]]:
        """Yield the number of a text, offsets in it, the number of a type, and a probability."""
        predictor = self._predictor
        corpus = predictor.of_table(tokens.table(predictor.parameters.encoding))
        decoder = predictor.take_decoder(1.0, True)
        if (last := self._last) is None or last[0] is not decoder:
            self._last = last = decoder, SpanFinder(decoder, *self._tables)
        spans, probabilities, scores = last[1].find(corpus)
        predictor.give_back(decoder)
        if not np.isfinite(scores).all():
            start = tokens.spans[tokens.sequences[np.isfinite(scores).argmin()], 0]
            sentence = tokens.text[start : start + 40]
            raise DataError(f"no labelling of {sentence!r} meets the model's constraints")
        if not len(spans):
            return iter(())
        starts, stops = tokens.spans[spans[:, 0], 0], tokens.spans[spans[:, 1] - 1, 1]
        numbers = tokens.texts_of(starts)
        origins = tokens.origins[numbers]
        columns = numbers, starts - origins, stops - origins, spans[:, 2], probabilities
        return zip(*(column.tolist() for column in columns), strict=True)


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise DataError(f"expected a list of texts, not {type(texts).__name__}")
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += len(text) + 1 if isinstance(text, str) else 0
        if size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _pieces(tokens: Tokens) -> Iterator[Tokens]:
    """Cut the long texts at places that do not depend on which others are in the batch."""
    if len(tokens.spans) <= _MOST_TOKENS:
        yield from [tokens] if len(tokens.spans) else []
        return
    for first, last in pairwise([*tokens.documents.tolist(), len(tokens.sequences) - 1]):
        for start, stop in split_evenly(tokens.sequences[first : last + 1], _MOST_TOKENS):
            yield tokens.sentences(first + start, first + stop)


def tokenizer_of(parameters: Parameters) -> Tokenizer:
    """Return the tokenizer that a model records, or else one that suits the words it knows."""
    recorded = Tokenizer.of_record(parameters.training.get("tokenizer"))
    return recorded or Tokenizer.learned(_known_words(parameters))


def _known_words(parameters: Parameters) -> set[str]:
    """Take the words from the names of the features of a line that reads just a token."""
    lines = [
        line
        for line in (parameters.template.lines if parameters.template else ())
        if [(m.column, m.function.name.lower()) for m in line.macros]
        in ([(0, "x")], [(0, "lower")])
        and not line.on_edges
    ]
    if not lines:
        return set()
    before, after = min(lines, key=lambda line: abs(line.macros[0].row)).literals
    names = parameters.states
    numbers = np.flatnonzero(names.lengths() > len(before) + len(after))
    for at, byte in reversed(list(enumerate(before))):  # the last bytes tell most
        numbers = numbers[names.text[names.offsets[numbers] + at] == byte]
    words = (name[len(before) : len(name) - len(after)] for name in names.take(numbers))
    return {to_text(word, parameters.encoding) for word in words if not word.startswith(b"_B")}
