from typing import Self, final

from pycrfpp.features._derive import Deriver
from pycrfpp.inference._lookup import Lookup
from pycrfpp.support.arrays import Ints

@final
class TypeTable:
    def __new__(
        cls,
        column: int,
        deriver: Deriver | None,
        lookup: Lookup,
        kept: Ints,
        literals: list[bytes],
        sums: Ints,
        evidence: Ints,
        markers: list[bytes],
        known: int,
        others: int,
        labels: int,
    ) -> Self: ...
    @property
    def first_row(self) -> int: ...
    @property
    def first_sum(self) -> int: ...
    def __len__(self) -> int: ...

@final
class TypeFinder: ...
