from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from pycrfpp.arrays import Bytes, Floats, Longs

_Vectors = dict[bytes, tuple[list[int], list[NDArray[Any]]]]

def read_items(
    sequences: Iterable[Any], encoding: str | None, first_sequence: int
) -> tuple[Bytes, Longs, Floats | None, Longs, Longs, _Vectors, bool]: ...
