from typing import Self, final

from pycrfpp.features._keys import Plan
from pycrfpp.features._table import KeyTable
from pycrfpp.text.strings import Strings

MOST_SHIFT: int

@final
class Lookup:
    def __new__(
        cls,
        plan: Plan,
        tables: list[KeyTable],
        shifts: list[tuple[int, int]],
        reads: list[tuple[int, int, int]],
    ) -> Self: ...

def index_contexts(
    names: Strings, places: dict[bytes, tuple[int, int]], widths: list[int], factor: int, base: int
) -> list[KeyTable]: ...
