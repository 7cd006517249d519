from typing import Any, final

from pycrfpp.features._table import KeyTable
from pycrfpp.support.arrays import Bytes, Ints, Keys, Longs
from pycrfpp.text._tokens import Tokens
from pycrfpp.text.table import Table

@final
class Namer:
    def __new__(cls, plan: Any) -> Namer: ...
    def find_keys(
        self, table: Table, horizons: Longs | None, given: dict[int, Ints] | None
    ) -> tuple[Longs, Keys]: ...
    def find_rows(
        self, tokens: Tokens, index: KeyTable, first_row: int, offsets: Any, rows: Any
    ) -> None: ...
    def spell(
        self,
        table: Table,
        horizons: Longs | None,
        given: dict[int, Ints] | None,
        offsets: Longs,
        wanted: Longs,
    ) -> tuple[Bytes, Longs]: ...
