"""A spaCy pipeline component that sets `doc.ents`.

    nlp.add_pipe("pycrfpp", config={"model": "people.crf"})

spaCy finds it by an entry point, so a program that loads such a pipeline need not import this.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import minibatch

from pycrfpp.entities.balance import span_tagset
from pycrfpp.entities.results import Entity
from pycrfpp.errors import Error, ModelError
from pycrfpp.formats import native
from pycrfpp.inference.model import Model, load

_FILE = "model.crf"  # in the component's folder of a saved pipeline


class EntityRecognizer:
    """Adds a model's entities to those that a document has, with `span._.probability`.

    The model reads the text with its own tokenizer. An entity that ends inside one of spaCy's
    tokens is widened to it, and one that overlaps an earlier entity is left out.
    """

    def __init__(self, path: str | None = None) -> None:
        self.model: Model | None = None
        self._fault = 'no model was given, as in add_pipe("pycrfpp", config={"model": path})'
        try:
            self.model = load(path) if path else None
        except Error as error:
            # A saved pipeline's configuration still names the file, which may be gone by now.
            # `from_disk` is about to load the pipeline's own copy.
            self._fault = str(error)

    def _loaded(self) -> Model:
        if self.model is None:
            raise ModelError(self._fault)
        return self.model

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(span_tagset(self.model.parameters).types) if self.model else ()

    def __call__(self, doc: Doc) -> Doc:
        return _with_entities(doc, self._loaded().entities(doc.text))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        # spaCy has its own processes, so one thread.
        for batch in minibatch(docs, batch_size):  # type: ignore[no-untyped-call, unused-ignore]
            found = self._loaded().entities_many([doc.text for doc in batch], threads=1)
            yield from map(_with_entities, batch, found)

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)
        self._loaded().save(Path(path, _FILE))

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        self.model = load(Path(path, _FILE))
        return self

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        return native.to_bytes(self._loaded().parameters)

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        self.model = load(data)
        return self


def _with_entities(doc: Doc, entities: Iterable[Entity]) -> Doc:
    if not Span.has_extension("probability"):  # here, so that it is also set in other processes
        Span.set_extension("probability", default=None)
    spans = list(doc.ents)
    taken = {token.i for span in spans for token in span}
    for entity in entities:
        span = doc.char_span(
            entity.start, entity.stop, entity.type or "SPAN", alignment_mode="expand"
        )
        if span and taken.isdisjoint(tokens := range(span.start, span.end)):
            span._.probability = entity.probability
            spans.append(span)
            taken.update(tokens)
    doc.set_ents(spans)
    return doc


@Language.factory(
    "pycrfpp",
    default_config={"model": None},
    assigns=["doc.ents", "token.ent_iob", "token.ent_type"],
)
def make_component(nlp: Language, name: str, model: str | None) -> EntityRecognizer:
    return EntityRecognizer(model)
