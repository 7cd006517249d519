from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from pycrfpp.support.arrays import Floats, Ints, Keys, Longs

@final
class KeyTable:
    def __new__(cls, numbers: int, expected: int = 0) -> Self: ...
    @property
    def size(self) -> int: ...
    def find(self, wanted: Keys) -> Ints: ...
    def number(self, keys: Keys, out: Ints) -> Longs: ...

def renumber(
    offsets: Longs,
    numbers: Ints,
    values: Floats | None,
    mapping: Ints | None,
    factor: int,
    base: int,
) -> int: ...
def tally(
    offsets: Longs, numbers: Ints, values: Floats | None, salt: int, totals: NDArray[np.uint64]
) -> None: ...
