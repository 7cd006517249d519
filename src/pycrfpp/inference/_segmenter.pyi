from collections.abc import Iterable
from typing import Any, Self, final

from pycrfpp.inference._tagger import Tagger
from pycrfpp.support.arrays import Bools, Floats

@final
class WordList:
    def __new__(cls, words: Iterable[str]) -> Self: ...
    @property
    def words(self) -> tuple[str, ...]: ...

@final
class Segmenter:
    def __new__(cls, breaks: Bools, scores: Floats) -> Self: ...
    def segment(
        self,
        tagger: Tagger,
        texts: list[str],
        words: WordList | None,
        offsets: bool,
        first_number: int,
    ) -> list[list[Any]]: ...
