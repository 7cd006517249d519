from collections.abc import Iterable
from typing import Any, final

from numpy.typing import NDArray

from pycrfpp.support.arrays import Bytes, Floats, Ints, Keys, Longs

_Vectors = dict[bytes, tuple[list[int], list[NDArray[Any]]]]

@final
class Walker:
    def __new__(cls, encoding: str | None, training: bool) -> Walker: ...
    def read(
        self, sequences: Iterable[Any], first_sequence: int
    ) -> tuple[Longs, Longs, Keys, Floats | None, _Vectors, bool]: ...
    def pieces(self, chosen: Longs) -> tuple[Bytes, Ints]: ...

def numerals(stem: bytes, numbers: Longs) -> tuple[Bytes, Longs]: ...
