import numpy as np
from numpy.typing import NDArray

from pycrfpp.support.arrays import Floats, Ints, Keys, Longs

def find(table: NDArray[np.uint32], wanted: Keys) -> Ints: ...
def insert(table: NDArray[np.uint32], size: int, keys: Keys, out: Ints) -> Longs: ...
def rehash(old: NDArray[np.uint32], new: NDArray[np.uint32]) -> None: ...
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
