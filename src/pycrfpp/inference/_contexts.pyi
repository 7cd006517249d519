from typing import Self, final

from pycrfpp.parameters.weights import Weights
from pycrfpp.text.strings import Strings

@final
class ContextTable:
    def __new__(cls, prefixes: int, labels: int, capacity: int) -> Self: ...
    @property
    def size(self) -> int: ...
    @property
    def first_word(self) -> int: ...
    @property
    def step(self) -> int: ...

def index_contexts(
    names: Strings,
    places: dict[bytes, tuple[int, int]],
    widths: list[int],
    factor: int,
    base: int,
    weights: Weights | None,
) -> list[ContextTable]: ...
