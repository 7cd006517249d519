from typing import final

from pycrfpp.features.patterns import Pattern
from pycrfpp.support.arrays import Bytes, Ints
from pycrfpp.text.table import Table

@final
class Deriver:
    def __new__(
        cls, recipes: list[tuple[int, str, int | None, Pattern | None]], encoding: str
    ) -> Deriver: ...
    def derive(self, table: Table) -> tuple[Bytes, Ints, Ints, int]: ...

@final
class Speller: ...
