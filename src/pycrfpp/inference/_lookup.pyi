from typing import Any, Self, final

from pycrfpp.features._keys import Plan
from pycrfpp.inference._contexts import ContextTable

MOST_SHIFT: int

@final
class Lookup:
    def __new__(
        cls,
        plan: Plan,
        tables: list[ContextTable],
        shifts: list[tuple[int, int]],
        reads: list[Any],
    ) -> Self: ...
