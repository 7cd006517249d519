# The scorer's methods are for Cython, and _scorer.pxd declares them.

from typing import Any, Self, final

from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import Floats

@final
class Scorer:
    def __new__(cls, columns: int, members: Floats | None = None, pairs: Any = None) -> Self: ...

def masks_of(weights: Weights) -> bytearray: ...
