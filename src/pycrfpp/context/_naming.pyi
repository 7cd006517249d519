from typing import Any, final

from pycrfpp.features._alphabet import Alphabet
from pycrfpp.support.arrays import Bytes, Ints, Longs
from pycrfpp.text.strings import Strings

@final
class Namer:
    def __new__(
        cls,
        lines: Ints,
        steps: Ints,
        literals: Strings,
        padding: int,
        alphabet: Alphabet,
        columns: list[Any],
    ) -> Namer: ...
    def names(
        self, sequences: Longs, is_capital: Bytes, links: Ints
    ) -> tuple[Longs, Bytes, Longs]: ...

def find_capitals(words: Strings, alphabet: Alphabet) -> Bytes: ...
def link_occurrences(words: Ints, is_capital: Bytes, sequences: Longs, horizons: Longs) -> Ints: ...
