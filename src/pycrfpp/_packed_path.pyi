# The methods are for Cython, and _packed_path.pxd declares them.

from typing import Any, Self, final

from pycrfpp._lattice import Lattice
from pycrfpp._parts import PartScorer

@final
class PackedPath:
    def __new__(cls, lattice: Lattice, pairs: Any, parts: PartScorer | None) -> Self: ...
