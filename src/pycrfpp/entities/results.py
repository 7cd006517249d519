"""What `Model.entities` returns."""

from collections.abc import Iterable
from typing import NamedTuple

from pycrfpp.entities.page import Page, Passage


class Entity(NamedTuple):
    """A span of a text. It is `text[start:stop]`, where offsets count characters."""

    text: str
    start: int
    stop: int
    type: str
    probability: float  # that the text has a span of just this extent and this type


class Entities(list[Entity]):
    """The entities of `text`, in order. A notebook shows the text with them highlighted."""

    def __init__(self, entities: Iterable[Entity] = (), text: str = "") -> None:
        super().__init__(entities)
        self.text = text

    @property
    def passage(self) -> Passage:
        return Passage(self.text, [(e.start, e.stop, e.type, e.probability) for e in self])

    def _repr_html_(self) -> str:
        return Page([self.passage])._repr_html_()
