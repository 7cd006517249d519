# The lattice's methods are for Cython, and _lattice.pxd declares them. Python has `lattice`.

from types import ModuleType
from typing import Self, final

@final
class Lattice:
    def __new__(cls, labels: int, float64: bool = False, columns: int = 0) -> Self: ...
    @property
    def variant(self) -> ModuleType: ...
    @property
    def labels(self) -> int: ...
    @property
    def width(self) -> int: ...
