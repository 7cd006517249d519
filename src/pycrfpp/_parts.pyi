# The methods are for Cython, and _parts.pxd declares them.

from typing import Self, final

from pycrfpp._lattice import Lattice
from pycrfpp.support.arrays import Floats

@final
class PartScorer:
    def __new__(cls, lattice: Lattice, members: Floats) -> Self: ...
