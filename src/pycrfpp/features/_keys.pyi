from typing import Self, final

from pycrfpp.support.arrays import Bytes, Ints, Keys, Longs
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table

def hash_strings(strings: Strings) -> Keys: ...

@final
class Plan:
    def __new__(
        cls,
        columns: Ints,
        first_steps: Ints,
        steps: Ints,
        literals: Strings,
        reach: int,
        on_edges: bool,
    ) -> Self: ...
    @property
    def lines(self) -> int: ...
    def keys(self, table: Table) -> tuple[Longs, Keys]: ...
    def spell(self, table: Table, chosen: Longs) -> tuple[Bytes, Longs]: ...
